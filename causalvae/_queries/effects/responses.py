"""How a lasting change of one column spreads, step by step, if every mechanism is its least-squares line."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from causalvae._data.time.timeline import Feature, Line, Timeline

_DRAWS = 2000
_MOST_NUMBERS = 20_000_000  # in all draws of the slopes together


class Responses:
    """Among some of the user's columns. Arrays run over draws of the slopes, and the first draw is the estimate."""

    def __init__(self, timeline: Timeline, own: int, lines: Sequence[Line], tail: float) -> None:
        self._timeline, self.features = timeline, [line.target for line in lines]
        place, size = {feature: at for at, feature in enumerate(self.features)}, len(lines)
        count = int(np.clip(_MOST_NUMBERS // ((timeline.lags + 1) * size**2), 100, _DRAWS)) // 2
        # Errors from few units are themselves uncertain, as Student's t has it.
        widening, rng = stdtrit(max(timeline.units - 1, 1), 1 - tail) / ndtri(1 - tail), np.random.default_rng(0)
        self._slopes = np.zeros((2 * count + 1, timeline.lags + 1, size, size))  # draws × lags × effects × causes
        self._noise = np.array([line.noise for line in lines])
        for effect, line in enumerate(lines):
            if not line.inputs:
                continue
            errors = np.sqrt(np.diag(line.covariance)) + 1e-300
            variances, axes = np.linalg.eigh(np.array(line.covariance) / errors / errors[:, None])
            normal = rng.standard_normal((count, len(errors)))
            slips = (
                widening * errors * (normal / np.sqrt((normal**2).mean(axis=0)) * np.sqrt(variances.clip(0)) @ axes.T)
            )
            drawn = line.slopes + np.vstack([0 * errors, slips, -slips])
            for (column, level), slopes in zip(line.inputs, drawn.T, strict=True):
                given = timeline.given[column - own] if column >= own else None
                source, lag = (given.source if given.kind == "past" else -1, given.lag) if given else (column, 0)
                if (source, level) in place:
                    self._slopes[:, lag, effect, place[source, level]] = slopes

    def of(self, columns: Collection[int]) -> list[int]:
        return [at for at, (column, _) in enumerate(self.features) if column in columns]

    def course(
        self,
        cause: int,
        change: np.ndarray,
        outcome: int,
        horizon: int,
        parents: Collection[int] | None = None,
        direct: bool = False,
    ) -> np.ndarray:
        """Draws × steps × the outcome's features, when the cause's features are held `change` higher from step 0 on.

        `parents` are the cause's within a step, in a graph that fits equally well. With `direct`, nothing else moves.
        """
        held, watched, slopes = self.of([cause]), self.of([outcome]), self._slopes
        if direct:
            slopes = slopes * np.isin(np.arange(len(self.features)), watched)[:, None]
        spreading = np.linalg.inv(np.eye(len(self.features)) - slopes[:, 0])
        impact = spreading[:, :, held]
        if parents is not None:  # equivalent graphs share the covariance of the step's surprises
            covariance, given = (spreading * self._noise) @ spreading.transpose(0, 2, 1), [*held, *self.of(parents)]
            errors = np.sqrt(covariance[0].diagonal()[given]) + 1e-300
            inverse = np.linalg.pinv(covariance[:, given][:, :, given] / errors / errors[:, None], hermitian=True)
            impact = (covariance[:, :, given] @ (inverse / errors / errors[:, None]))[:, :, : len(held)]
        states: list[np.ndarray] = []
        for step in range(horizon + 1):
            carried = np.zeros((len(slopes), len(self.features), 1))
            for lag in range(1, min(step, self._timeline.lags) + 1):
                carried += slopes[:, lag] @ states[-lag]
            carried = spreading @ carried
            wanted = change * (step == 0 or cause not in self._timeline.walks)  # a walk changes once, and stays
            states.append(carried + impact @ (wanted[:, None] - carried[:, held]))
        course = np.stack(states, axis=1)[:, :, watched, 0]
        return course.cumsum(axis=1) if outcome in self._timeline.walks else course


def with_edge(line: Line, features: Collection[Feature]) -> Line:
    """The line with further causes, at the slopes that each would have if it alone were added."""
    extra = [other for other in line.others if other[:2] in features]
    covariance = np.diag([0.0] * len(line.inputs) + [other[3] ** 2 for other in extra])
    covariance[: len(line.inputs), : len(line.inputs)] = np.reshape(line.covariance, (len(line.inputs),) * 2)
    inputs, slopes = (*line.inputs, *(other[:2] for other in extra)), (*line.slopes, *(other[2] for other in extra))
    return Line(line.target, inputs, slopes, tuple(map(tuple, covariance)), line.noise)
