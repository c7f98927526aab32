"""A synthetic control for a few treated units: synthetic difference in differences (Arkhangelsky et al. 2021).

Weights on the untreated units, the donors, match the treated units' earlier path up to a constant. So the treated
may lie above or below every donor, which the synthetic control of Abadie, Diamond and Hainmueller cannot match.
"""

from dataclasses import dataclass

import numpy as np

from causalvae._stats.sandwich import critical_value

_MOST_DONORS = 100  # the nearest before the start; the cost of the weights is cubic in them
_PLACEBOS = 200


@dataclass(frozen=True, eq=False)
class Match:
    effect: float  # the mean over the treated units' treated periods
    weights: np.ndarray  # of the donors, summing to 1
    actual: np.ndarray  # the treated units' mean in each period
    synthetic: np.ndarray
    misfit: float  # the standard deviation of the gap before the start


@dataclass(frozen=True, eq=False)
class SyntheticControl:
    match: Match
    placebos: list[Match]  # with donors in the place of the treated units
    error: float
    freedom: float
    harder: float  # how many times further from their match the treated were than the placebos, or 1
    exchangeable: bool  # each placebo is one donor, and stands for one treated unit

    def interval(self, level: float) -> np.ndarray:
        """By the rank of the treated among the placebos, which is exact; or, if they are too few, by their spread."""
        sizes = np.sort([abs(own.effect) for own in self.placebos])
        rank = int(np.ceil(level * (len(sizes) + 1) - 1e-9))
        half = critical_value(level, self.freedom) * self.error
        if self.exchangeable and rank < len(sizes) and sizes[rank - 1] > 0:
            half = sizes[rank - 1] * self.harder
        return self.match.effect + np.array([-half, half])


def simplex_weights(paths: np.ndarray, target: np.ndarray, ridge: float) -> np.ndarray:
    """The w ≥ 0 with sum 1 that minimises `|constant + paths @ w − target|² + ridge² |w|²`."""
    from scipy.optimize import nnls

    # On the simplex the loss is |M w|², and scaling the non-negative solution of [M; 1] u = [0; 1] minimises that.
    gaps = paths - target[:, None]
    matrix = gaps - gaps.mean(axis=0)
    if ridge:
        matrix = np.vstack([matrix, ridge * np.eye(paths.shape[1])])
    if not (size := np.linalg.norm(matrix, axis=0).mean()):
        return np.full(paths.shape[1], 1 / paths.shape[1])
    matrix = np.vstack([matrix / size, np.ones(paths.shape[1])])
    found = nnls(matrix, np.eye(1, len(matrix), len(matrix) - 1)[0], maxiter=30 * paths.shape[1])[0]
    return found / found.sum()


def _match_cohort(treated: np.ndarray, donors: np.ndarray, start: int) -> Match:
    actual = treated.mean(axis=0)
    distance = (donors - actual)[:, :start].std(axis=1)
    nearest = np.flatnonzero(distance <= np.sort(distance)[:_MOST_DONORS][-1]) if start > 1 else np.arange(len(donors))
    before, after = donors[nearest, :start], donors[nearest, start:]
    weights = np.zeros(len(donors))
    if start > 1:
        noise = np.diff(before).std(ddof=1)
        ridge = (len(treated) * after.shape[1]) ** 0.25 * noise * start**0.5  # equation 5 of the paper
        weights[nearest] = simplex_weights(before.T, actual[:start], ridge)
    else:
        weights[:] = 1 / len(donors)
    gap = actual - weights @ donors
    # The earlier periods count by how well they foretell the donors' later ones.
    offset = simplex_weights(before, after.mean(axis=1), 0) @ gap[:start]
    return Match(float(gap[start:].mean() - offset), weights, actual, actual - gap + offset, float(gap[:start].std()))


def match(treated: np.ndarray, donors: np.ndarray, starts: np.ndarray) -> Match:
    """Both tables are units × periods. Units that start together are matched together."""
    cohorts, sizes = np.unique(starts, return_counts=True)
    parts = [_match_cohort(treated[starts == start], donors, start) for start in cohorts]
    cells = sizes * (treated.shape[1] - cohorts)
    return Match(
        float(np.average([part.effect for part in parts], weights=cells)),
        np.average([part.weights for part in parts], axis=0, weights=cells),
        treated.mean(axis=0),
        np.average([part.synthetic for part in parts], axis=0, weights=sizes),
        float(np.average([part.misfit for part in parts], weights=cells)),
    )


def synthetic_control(treated: np.ndarray, donors: np.ndarray, starts: np.ndarray) -> SyntheticControl:
    """The error is that of placebos, scaled up if the treated units were harder to match than they."""
    found, count, rng = match(treated, donors, starts), len(donors), np.random.default_rng(0)
    donors = donors[np.lexsort(donors.T)]  # so that the draws do not depend on the units' names
    if len(treated) == 1:
        draws = list(rng.permutation(count)[:_PLACEBOS, None])
    else:
        draws = [rng.choice(count, len(treated), replace=False) for _ in range(_PLACEBOS)]
    placebos = [match(donors[drawn], np.delete(donors, drawn, axis=0), starts) for drawn in draws]
    error, misfit = np.sqrt(np.mean([(own.effect**2, own.misfit**2) for own in placebos], axis=0))
    harder = max(found.misfit / misfit, 1) if misfit else 1
    return SyntheticControl(
        found, placebos, float(error * harder), min(count, _PLACEBOS) - 1, float(harder), len(treated) == 1
    )
