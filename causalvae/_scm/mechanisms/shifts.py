"""The fewest shifts that explain how each domain's regressions differ from the reference's.

With a gain `a` and an offset `b` on each reading, a scale `s` and a mean `μ` on each noise, and a gain `γ` per edge:

    Δ log slope(i → j) = a_j − a_i + γ_ij      Δ log σ_j = a_j + s_j      Δ intercept_j = μ_j + b_j − Σ_i w_ij b_i

The first axis of every array is the domain, and the reference comes first.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from causalvae._stats.groups import means_by

# Equations with unit noise in a few of the unknowns: which ones, and domains × equations × (those, then the observed).
Block = tuple[list[int], np.ndarray]
_FEWEST_SPARE_ROWS = 8
_OTHER_UNITS = 5.0  # a ratio of spreads; under it, the error of a slope's ratio is near enough as it is
_ALIKE = 2.0  # a ratio of standardised slopes
_CLEAR_SLOPE = 3.0  # standard errors


def sparse_solutions(blocks: list[Block], prices: np.ndarray) -> tuple[np.ndarray, float]:
    """The unknowns of each domain, shaped like `prices`, and the sum of all misfits and prices paid."""
    solutions, cost, size = np.zeros(prices.shape), 0.0, prices.shape[1] + 1
    if not blocks:
        return solutions, cost
    columns = (np.array([*unknowns, size - 1]) for unknowns, _ in blocks)
    cells = np.concatenate([(size * own[:, None] + own).ravel() for own in columns])
    products = np.hstack([(rows.transpose(0, 2, 1) @ rows).reshape(len(prices), -1) for _, rows in blocks])
    for domain, own in enumerate(products):
        gram = np.bincount(cells, own, size * size).reshape(size, size)
        solutions[domain], paid = _stepwise(gram, prices[domain])
        cost += paid
    return solutions, cost


def _stepwise(swept: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, float]:
    """Selection by sweeps, in place, on the Gram matrix of the design and then the observed."""
    count = len(prices)
    smallest = 1e-7 * swept.diagonal()[:count] + 1e-12
    chosen = np.zeros(count, bool)
    for _ in range(4 * count):
        pivots = np.abs(swept.diagonal()[:count])
        worth = swept[-1, :count] ** 2 / np.maximum(pivots, 1e-300)
        saving = np.where(chosen, prices - worth, np.where(pivots > smallest, worth - prices, -1))
        step = int(np.argmax(np.where(chosen & (saving > 1e-6), np.inf, saving)))  # deletions first
        if saving[step] <= 1e-6:
            break
        if not chosen[step]:  # of additions that explain the same, the smallest: rounding should not decide
            step = int(np.argmax(pivots * (~chosen & (saving > max(saving[step] - 1e-4, 0)))))
        pivot, column = swept[step, step], swept[step].copy()
        touched = np.flatnonzero(column)
        swept[np.ix_(touched, touched)] -= np.outer(column[touched], column[touched]) / pivot
        swept[step] = swept[:, step] = column / abs(pivot)
        swept[step, step], chosen[step] = -1 / pivot, not chosen[step]
    return np.where(chosen, swept[-1, :count], 0), float(swept[-1, -1] + prices[chosen].sum())


def means_by_domain(values: np.ndarray, domain_of_row: np.ndarray, domains: int) -> np.ndarray:
    """Domains × features, from features × rows. Gaps are skipped, and a domain without a value gets 0."""
    means = np.nan_to_num(means_by(domain_of_row, values.T)) if len(domain_of_row) else np.empty((0, len(values)))
    return np.pad(means, ((0, domains - len(means)), (0, 0)))


def varies_by_domain(values: np.ndarray, domain_of_row: np.ndarray, domains: int) -> np.ndarray:
    """Whether one feature takes two values or more in each domain."""
    seen, one = ~np.isnan(values), np.zeros(domains)
    values, domain = values[seen], domain_of_row[seen]
    one[domain] = values
    return np.bincount(domain[values != one[domain]], minlength=domains) > 0


@dataclass(frozen=True, eq=False)
class Local:
    """One number's regression on its parents' contributions, in each domain."""

    child: int
    parents: list[int]
    steepness: np.ndarray  # of each contribution in its parent, in all domains; 0 for a category
    compared: np.ndarray  # whether both this domain and the reference have the rows for it; if not, the rest is filler
    slopes: np.ndarray
    covariance: np.ndarray
    input_means: np.ndarray
    input_spreads: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    sigma: np.ndarray
    rows: np.ndarray
    kurtosis: np.ndarray
    lean: np.ndarray  # a robust skew of the residuals, in standard errors of one row

    @classmethod
    def fit(
        cls, child: int, parents: list[int], steepness: np.ndarray, values: np.ndarray, domain: np.ndarray, domains: int
    ) -> "Local":
        """`values` is the contributions and then the child, × rows. A row with a gap is left out."""
        whole = ~np.isnan(values).any(axis=0)
        values, domain, size = values[:, whole], domain[whole], len(parents)
        rows = np.bincount(domain, minlength=domains)
        fitted = (rows >= size + _FEWEST_SPARE_ROWS) & varies_by_domain(values[-1], domain, domains)
        rows = np.where(fitted, rows, size + _FEWEST_SPARE_ROWS)

        def mean(row: np.ndarray) -> np.ndarray:
            return np.bincount(domain, row, domains) / rows

        means = np.array([mean(row) for row in values])
        centred = values - means[:, domain]
        moments = np.empty((domains, size + 1, size + 1))
        for one, other in zip(*np.tril_indices(size + 1), strict=True):
            moments[:, one, other] = moments[:, other, one] = mean(centred[one] * centred[other])
        moments[~fitted] = np.eye(size + 1)
        inverse = np.linalg.inv(moments[:, :-1, :-1] + 1e-9 * np.eye(size))
        slopes = np.einsum("dij,dj->di", inverse, moments[:, :-1, -1])
        residual = centred[-1] - (slopes[domain].T * centred[:-1]).sum(axis=0)
        sigma = np.where(fitted, np.maximum(np.sqrt(mean(residual**2) * rows / (rows - size - 1)), 1e-9), 1)
        standard = residual / sigma[domain]
        bounded = np.tanh(standard / 2)
        lean = bounded - standard * mean(bounded * standard)[domain]
        lean_spread = np.sqrt(np.maximum(mean(lean**2) - mean(lean) ** 2, 0))
        return cls(
            child,
            parents,
            steepness,
            compared=fitted & fitted[0] & (np.arange(domains) > 0),
            slopes=slopes,
            covariance=(sigma**2 / rows)[:, None, None] * inverse,
            input_means=means[:-1].T,
            input_spreads=np.sqrt(moments.diagonal(0, 1, 2)[:, :-1]),
            mean=means[-1],
            spread=np.sqrt(moments[:, -1, -1]),
            sigma=sigma,
            rows=rows,
            kurtosis=mean((standard**2) ** 2),
            lean=mean(lean) / (lean_spread + 1e-9),
        )

    @cached_property
    def scale_equations(self) -> np.ndarray:
        """With unit noise. The columns are a_j, s_j, each a_i, each γ_ij, and what was observed."""
        size = len(self.parents)
        equations = np.zeros((len(self.rows), size + 1, 2 * size + 3))
        variance = np.maximum(self.kurtosis - 1, 1.5) / (4 * self.rows)
        equations[:, 0, :2], equations[:, 0, -1] = 1, np.log(self.sigma / self.sigma[0])
        equations[:, 0] /= np.sqrt(variance + variance[0])[:, None]
        units = self._slope_units()
        first, second = self.slopes[0] + 1e-9, self.slopes / units + 1e-9
        ratio = np.log(np.clip(second / first, 0.05, 20))  # a slope that changed its sign counts as nearly gone
        usual = np.where(np.abs(ratio) > 1e-6, (second - first) / (ratio + 1e-12), first)  # the logarithmic mean
        covariance = self.covariance / (units[:, :, None] * units[:, None])
        relative = (covariance[0] + covariance) / (usual[:, :, None] * usual[:, None])
        relative[~self.compared] = np.eye(size)
        whiten = np.linalg.inv(np.linalg.cholesky(relative + 1e-9 * np.eye(size) * (1 + relative)))
        equations[:, 1:, 0], equations[:, 1:, -1] = 1, ratio + np.log(units)
        equations[:, 1:, 2:-1] = np.hstack([np.diag(-1.0 * (self.steepness != 0)), np.eye(size)])
        equations[:, 1:] = whiten @ equations[:, 1:]
        return equations * self.compared[:, None, None]

    def _slope_units(self) -> np.ndarray:
        """The factor by which other units, at either end, would have changed each slope; or 1.

        It is taken out first, since the log of a ratio of slopes has a simple error only where that ratio is near 1.
        """
        per_input = self.spread[:, None] / (self.input_spreads + 1e-12)
        factor = per_input / per_input[0]
        is_large = np.abs(np.log(factor)) > np.log(_OTHER_UNITS)
        left = self.slopes / factor / (self.slopes[0] + 1e-9)
        accounts = (left > 1 / _ALIKE) & (left < _ALIKE)
        is_clear = self.slopes**2 > _CLEAR_SLOPE**2 * self.covariance.diagonal(0, 1, 2)
        return np.where(is_large & accounts & is_clear & is_clear[0] & self.compared[:, None], factor, 1)

    def mean_equation(self, log_gain: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """With unit noise. The columns are b_j, μ_j, each b_i, and what was observed."""
        travel = self.input_means / self.parent_gains(log_gain) - self.input_means[0]
        gain = np.exp(log_gain[:, self.child])
        variance = self.sigma[0] ** 2 / self.rows[0] + (self.sigma / gain) ** 2 / self.rows
        error = np.sqrt(variance + (travel @ self.covariance[0] * travel).sum(axis=1))
        observed = self.mean / gain - self.mean[0] - (slopes * travel).sum(axis=1)
        equation = np.column_stack([np.ones((len(gain), 2)), -slopes * self.steepness, observed])
        return (equation * (self.compared / error)[:, None])[:, None]

    def parent_gains(self, log_gain: np.ndarray) -> np.ndarray:
        return np.exp(log_gain[:, self.parents] * (self.steepness != 0))


@dataclass(frozen=True, eq=False)
class Differences:
    """Domains × variables."""

    log_gain: np.ndarray
    offset: np.ndarray  # in the reference's units, after the gain is undone
    noise_log_scale: np.ndarray
    noise_mean: np.ndarray
    slope_change: np.ndarray  # the largest among the variable's edges, for one standard deviation of the parent
    cost: float


def explain(fitted: list[Local], bent: np.ndarray, prices: np.ndarray) -> Differences:
    """`bent` marks the readings already known to differ, whose gain and offset come almost free.

    `prices` is what one shift must gain in each domain.
    """
    count, price = bent.shape[1], prices[:, None]
    reading_price = np.where(bent, 1.0, price + 0.01)  # where the two cannot be told apart, call it noise
    ends = 2 * count + np.cumsum([0, *(len(local.parents) for local in fitted)])
    edges = [list(range(begin, end)) for begin, end in pairwise(ends)]
    nodes = [[local.child, count + local.child, *local.parents] for local in fitted]
    blocks: list[Block] = [(n + e, local.scale_equations) for local, n, e in zip(fitted, nodes, edges, strict=True)]
    all_prices = np.hstack([reading_price, price.repeat(count, 1), (price + 2).repeat(ends[-1] - 2 * count, 1)])
    scales, cost = sparse_solutions(blocks, all_prices)
    log_gain, noise_log_scale = scales[:, :count], scales[:, count : 2 * count]
    slope_change, blocks = np.zeros(bent.shape), []
    for local, own_nodes, own_edges in zip(fitted, nodes, edges, strict=True):
        gains = local.parent_gains(log_gain)
        true = local.slopes * gains / np.exp(log_gain[:, [local.child]])
        slopes = np.where(scales[:, own_edges], true, local.slopes[0])
        # Only over the narrower range is the slope known in both domains.
        spread = np.minimum(local.input_spreads[0], local.input_spreads / gains)
        slope_change[:, local.child] = (np.abs(slopes - local.slopes[0]) * spread).max(axis=1, initial=0)
        blocks.append((own_nodes, local.mean_equation(log_gain, slopes)))
    all_prices = np.hstack([np.where(log_gain, 1.0, reading_price), np.where(noise_log_scale, price / 2, price)])
    means, more = sparse_solutions(blocks, all_prices)
    return Differences(log_gain, means[:, :count], noise_log_scale, means[:, count:], slope_change, cost + more)
