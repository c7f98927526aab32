"""How a lasting change of one column spreads, step by step, if every mechanism is its least-squares line."""

from collections.abc import Collection, Sequence

import numpy as np

from causalvae._data.time.timeline import Feature, Line, Timeline
from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.sandwich import critical_value

_DRAWS = 2000
_MOST_NUMBERS = 20_000_000  # in all draws of the slopes together


class ImpulseResponses:
    """Among some of the user's columns. Arrays run over draws of the slopes, and the first draw is the estimate."""

    def __init__(self, timeline: Timeline, own: int, lines: Sequence[Line], level: float) -> None:
        self._timeline, self.features = timeline, [line.target for line in lines]
        place, size = {feature: at for at, feature in enumerate(self.features)}, len(lines)
        weights = timeline.weights(lines, own)
        self._lags = max((lag for moving in weights.values() for _, lag in moving), default=0)
        count = int(np.clip(_MOST_NUMBERS // ((self._lags + 1) * size**2), 100, _DRAWS)) // 2
        # Errors from few units are themselves uncertain, as Student's t has it.
        widening = critical_value(level, max(timeline.units - 1, 1)) / critical_value(level)
        rng = np.random.default_rng(0)
        self._slopes = np.zeros((2 * count + 1, self._lags + 1, size, size))  # draws × lags × effects × causes
        # Read against an arrow, a slope rests on the noises' sizes as much as on the line's own slope.
        freedom = max(
            timeline.subjects * (timeline.steps - timeline.lags - 1) - max(len(own.inputs) for own in lines), 3
        )
        logs = np.random.default_rng(1).standard_normal((count, size)) * widening * (2 / freedom) ** 0.5
        self._noise = [line.noise for line in lines] * np.exp(np.vstack([np.zeros(size), logs, -logs]))[:, None]
        for effect, line in enumerate(lines):
            if not line.inputs:
                continue
            errors = np.sqrt(np.diag(line.covariance)) + 1e-300
            variances, axes = np.linalg.eigh(np.array(line.covariance) / errors / errors[:, None])
            normal = rng.standard_normal((count, len(errors)))
            normal /= np.sqrt((normal**2).mean(axis=0))
            deviations = widening * errors * (normal * np.sqrt(variances.clip(0)) @ axes.T)
            drawn = line.slopes + np.vstack([0 * errors, deviations, -deviations])
            for feature, slopes in zip(line.inputs, drawn.T, strict=True):
                for (source, lag), weight in weights[feature].items():
                    if source in place:
                        self._slopes[:, lag, effect, place[source]] += weight * slopes

    def of(self, columns: Collection[int]) -> list[int]:
        return [at for at, (column, _) in enumerate(self.features) if column in columns]

    def course(
        self, cause: int, change: np.ndarray, outcome: int, horizon: int, adjusted: Collection[int] | None, direct: bool
    ) -> np.ndarray:
        """Draws × steps × the outcome's features, when the cause's features are held `change` higher from step 0 on.

        With `direct`, nothing else moves. For another graph than the lines', `adjusted` names what to adjust for within
        a step.
        """
        moved, watched, slopes = self.of([cause]), self.of([outcome]), self._slopes
        moving = np.isin(np.arange(len(self.features)), watched) | (not direct)
        spreading = np.linalg.inv(np.eye(len(self.features)) - slopes[:, 0] * moving[:, None])
        impact = spreading[:, :, moved]
        if adjusted is not None:  # equivalent graphs share the covariance of the step's surprises
            whole = np.linalg.inv(np.eye(len(self.features)) - slopes[:, 0])
            covariance, given = (whole * self._noise) @ whole.transpose(0, 2, 1), [*moved, *self.of(adjusted)]
            found = covariance[:, :, given] @ pseudo_inverse(covariance[:, given][:, :, given])[0]
            impact = np.where(moving[:, None], found[:, :, : len(moved)], impact)
        slopes = slopes * moving[:, None]
        states: list[np.ndarray] = []
        for step in range(horizon + 1):
            carried = np.zeros((len(slopes), len(self.features), 1))
            for lag in range(1, min(step, self._lags) + 1):
                carried += slopes[:, lag] @ states[-lag]
            carried = spreading @ carried
            wanted = change * (step == 0 or cause not in self._timeline.walks)  # a walk changes once, and stays
            states.append(carried + impact @ (wanted[:, None] - carried[:, moved]))
        course = np.stack(states, axis=1)[:, :, watched, 0]
        return course.cumsum(axis=1) if outcome in self._timeline.walks else course


def with_edge(line: Line, features: Collection[Feature]) -> Line:
    """The line with further causes, at the slopes that each would have if it alone were added."""
    extra = [other for other in line.others if other[:2] in features]
    covariance = np.diag([0.0] * len(line.inputs) + [other[3] ** 2 for other in extra])
    covariance[: len(line.inputs), : len(line.inputs)] = np.reshape(line.covariance, (len(line.inputs),) * 2)
    inputs, slopes = (*line.inputs, *(other[:2] for other in extra)), (*line.slopes, *(other[2] for other in extra))
    return Line(line.target, inputs, slopes, tuple(map(tuple, covariance)), line.noise)
