"""The fewest shifts that explain how one domain's regressions differ from the reference's.

With a gain `a` and an offset `b` on each reading, a scale `s` and a mean `μ` on each noise, and a gain `γ` per edge:

    Δ log slope(i → j) = a_j − a_i + γ_ij      Δ log σ_j = a_j + s_j      Δ intercept_j = μ_j + b_j − Σ_i w_ij b_i
"""

from dataclasses import dataclass

import numpy as np

from causalvae._domains.sparse import sparse_solution

_FEWEST_SPARE_ROWS = 8


@dataclass(frozen=True, eq=False)
class Local:
    """One number's regression on its parents' contributions, in one domain."""

    parents: tuple[int, ...]
    steepness: np.ndarray  # of each contribution in its parent; 0 for a category
    slopes: np.ndarray
    covariance: np.ndarray
    input_means: np.ndarray
    input_spreads: np.ndarray
    mean: float
    sigma: float
    rows: int
    kurtosis: float
    lean: float  # a robust skew of the residuals, in standard errors of one row

    @classmethod
    def fit(
        cls, target: np.ndarray, inputs: np.ndarray, parents: tuple[int, ...], steepness: np.ndarray
    ) -> "Local | None":
        seen = ~(np.isnan(target) | np.isnan(inputs).any(axis=0))
        target, inputs, rows = target[seen], inputs[:, seen], int(seen.sum())
        if rows < len(inputs) + _FEWEST_SPARE_ROWS or not np.ptp(target):
            return None
        centred = inputs - inputs.mean(axis=1, keepdims=True)
        inverse = np.linalg.inv(centred @ centred.T + 1e-9 * rows * np.eye(len(inputs)))
        slopes = inverse @ (centred @ target)
        residual = target - target.mean() - slopes @ centred
        sigma = max(float(np.sqrt(residual @ residual / (rows - len(inputs) - 1))), 1e-9)
        standard = residual / sigma
        bounded = np.tanh(standard / 2)
        lean = bounded - standard * np.mean(bounded * standard)
        spreads, kurtosis = centred.std(axis=1), float(np.mean(standard**4))
        summary = target.mean(), sigma, rows, kurtosis, float(lean.mean() / (lean.std() + 1e-9))
        return cls(parents, steepness, slopes, sigma**2 * inverse, inputs.mean(axis=1), spreads, *summary)


Pair = tuple[Local, Local]  # in the reference, and in the other domain


@dataclass(frozen=True, eq=False)
class Differences:
    """Arrays over variables."""

    log_gain: np.ndarray
    offset: np.ndarray  # in the reference's units, after the gain is undone
    noise_log_scale: np.ndarray
    noise_mean: np.ndarray
    slope_change: np.ndarray  # the largest among the variable's edges, for one standard deviation of the parent
    cost: float


def explain(pairs: dict[int, Pair], bent: np.ndarray, price: float) -> Differences:
    """`bent` marks the readings already known to differ, whose gain and offset come almost free."""
    count = len(bent)
    reading_price = np.where(bent, 1.0, price + 0.01)  # where the two cannot be told apart, call it noise
    edges = [(child, at) for child, (reference, _) in pairs.items() for at in range(len(reference.parents))]
    prices = np.concatenate([reading_price, np.full(count, price), np.full(len(edges), price + 2)])
    solution, cost = sparse_solution(*_scale_equations(pairs, count, len(edges)), prices)
    log_gain, noise_log_scale, edge_gains = np.split(solution, [count, 2 * count])
    slope_change, moved = np.zeros(count), set()
    for (child, at), gain in zip(edges, edge_gains, strict=True):
        if gain:
            reference, other = pairs[child]
            change = _true_slopes(other, child, log_gain)[at] - reference.slopes[at]
            # Only over the narrower range is the slope known in both domains.
            spread = min(reference.input_spreads[at], (other.input_spreads / _parent_gains(other, log_gain))[at])
            slope_change[child] = max(slope_change[child], abs(change) * spread)
            moved.add((child, at))
    prices = np.concatenate([np.where(log_gain, 1.0, reading_price), np.where(noise_log_scale, price / 2, price)])
    solution, more = sparse_solution(*_mean_equations(pairs, log_gain, moved), prices)
    return Differences(log_gain, solution[:count], noise_log_scale, solution[count:], slope_change, cost + more)


def _parent_gains(local: Local, log_gain: np.ndarray) -> np.ndarray:
    return np.exp(log_gain[list(local.parents)] * (local.steepness != 0))


def _true_slopes(local: Local, child: int, log_gain: np.ndarray) -> np.ndarray:
    return local.slopes * _parent_gains(local, log_gain) / np.exp(log_gain[child])


def _scale_equations(pairs: dict[int, Pair], count: int, edges: int) -> tuple[np.ndarray, np.ndarray]:
    design, observed = np.zeros((len(pairs) + edges, 2 * count + edges)), np.zeros(len(pairs) + edges)
    edge = 0
    for row, (child, (reference, other)) in enumerate(pairs.items()):
        error = np.sqrt(sum(max(local.kurtosis - 1, 1.5) / (4 * local.rows) for local in (reference, other)))
        design[edges + row, [child, count + child]] = 1 / error
        observed[edges + row] = np.log(other.sigma / reference.sigma) / error
        if not reference.parents:
            continue
        span = np.arange(edge, edge := edge + len(reference.parents))
        first, second = reference.slopes + 1e-9, other.slopes + 1e-9
        ratio = np.log(np.clip(second / first, 0.05, 20))  # a slope that changed its sign counts as nearly gone
        size = np.where(np.abs(ratio) > 1e-6, (second - first) / (ratio + 1e-12), first)  # the logarithmic mean
        relative = (reference.covariance + other.covariance) / np.outer(size, size)
        whiten = np.linalg.inv(np.linalg.cholesky(relative + 1e-9 * np.diag(1 + relative.diagonal())))
        design[span, child] = 1
        design[span, reference.parents] -= reference.steepness != 0
        design[span, 2 * count + span] = 1
        design[span], observed[span] = whiten @ design[span], whiten @ ratio
    return design, observed


def _mean_equations(
    pairs: dict[int, Pair], log_gain: np.ndarray, moved: set[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    count = len(log_gain)
    design, observed = np.zeros((len(pairs), 2 * count)), np.zeros(len(pairs))
    for row, (child, (reference, other)) in enumerate(pairs.items()):
        changed = np.array([(child, at) in moved for at in range(len(reference.parents))], bool)
        slopes = np.where(changed, _true_slopes(other, child, log_gain), reference.slopes)
        travel = other.input_means / _parent_gains(other, log_gain) - reference.input_means
        gain = np.exp(log_gain[child])
        variance = reference.sigma**2 / reference.rows + (other.sigma / gain) ** 2 / other.rows
        error = np.sqrt(variance + travel @ reference.covariance @ travel)
        design[row, [child, count + child]] = 1 / error
        design[row, list(reference.parents)] = -slopes * reference.steepness / error
        observed[row] = (other.mean / gain - reference.mean - slopes @ travel) / error
    return design, observed
