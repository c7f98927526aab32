"""New rows run again through the model, with some columns set or put back to normal, and the Shapley shares of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from causalvae._queries.explain.changes import Finding
from causalvae._queries.explain.normal import Law, threshold
from causalvae._stats.ranks import normal_quantiles
from causalvae._stats.regression import least_squares

_MOST_NOISE = 5.0  # deviations; what lies beyond is carried as a plain amount, which no cause's scale multiplies
_ORDINARY = 3.0  # deviations of noise, or standard errors of a slope
_MOST_EXACT = 5  # players whose orders are all tried
_ORDERS = 12  # otherwise, each also taken backwards
_ROWS_WANTED, _MOST_ROWS = 2000, 300_000  # in each coalition, and in all
_CELLS_AT_ONCE = 8_000_000
_SETTLED = 1e-7


@dataclass(frozen=True, eq=False)
class Trace:
    """All that one variable holds in each row beyond what its causes explain."""

    law: Law
    noise: np.ndarray
    rest: np.ndarray  # what no noise gives; for a category, whether its level is new
    passed: np.ndarray  # parents × rows: how many standard errors of `Law.doubt` each parent passed on
    responses: dict[int, np.ndarray]  # the change in each slope

    @classmethod
    def of(cls, law: Law, values: np.ndarray, finding: Finding, least: float) -> "Trace":
        """`least` is the score from which a part of the finding counts."""
        v, rng, sample = law.mechanism.child, np.random.default_rng(law.mechanism.child), law.inside(values)
        if law.levels:
            sample.values[v] = values[v] * (values[v] < law.levels)
            return cls(law, law.mechanism.to_noise(sample, rng), values[v] >= law.levels, np.empty(0), {})
        (mean, unit), doubt = (part[0] for part in law.predict(values)), law.doubt(values)
        left, responses = values[v] - mean, {}
        changed = finding.responding if finding.scores.get("response", 0) > least else []
        if changed:
            lines = [law.line(values, parent) for parent in changed]
            design = np.vstack([np.ones(len(left)), *lines])
            weights = least_squares(design.T, left, unit**-2).coefficients
            parts = np.split(weights[1:], np.cumsum([len(line) for line in lines])[:-1])
            left, responses = left - weights @ design, dict(zip(changed, parts, strict=True))
        elif finding.scores.get("level", 0) > least and len(left) > 1:
            left = left - finding.level * unit
        # What is too large for noise, in a row where a cause lies far outside the data, came from that cause.
        total, odd = (doubt**2).sum(axis=0), np.abs(law.usual[0].tamed(left / unit)) > threshold(10 * len(left))
        odd |= (total > (_ORDINARY * unit) ** 2) & (not law.is_straight)
        limit = _ORDINARY * np.sqrt(total)
        passed = odd * np.clip(left, -limit, limit) * doubt / (total + unit**2)
        known = cls(law, np.empty(0), np.empty(0), passed, responses)
        sample.values[v] = values[v] - known.carried(values) - known.response(values)
        noise = np.clip(law.mechanism.to_noise(sample, rng), -_MOST_NOISE, _MOST_NOISE)
        return cls(law, noise, sample.values[v] - law.mechanism.from_noise(sample, noise), passed, responses)

    def passed_on(self, values: np.ndarray) -> np.ndarray:
        """Parents × rows. `values` may hold the rows several times over."""
        return np.tile(self.passed, values.shape[1] // self.passed.shape[1]) * self.law.doubt(values)

    def carried(self, values: np.ndarray) -> np.ndarray:
        return self.law.beyond(values) + (self.passed_on(values).sum(axis=0) if self.passed.any() else 0)

    def response(self, values: np.ndarray) -> np.ndarray | float:
        return sum(change @ self.law.line(values, parent) for parent, change in self.responses.items())

    def run(self, values: np.ndarray, normal: "Restored | None" = None) -> np.ndarray:
        times, law = values.shape[1] // len(self.noise), self.law
        off, offset = (normal.where, normal.offset) if normal else (np.zeros(1, bool), 0.0)
        noise, rest = np.tile(self.noise, times), np.tile(self.rest, times)
        if normal:
            noise = np.where(off, np.tile(normal.noise, len(noise) // len(normal.noise)), noise)
        drawn = law.mechanism.from_noise(law.inside(values), noise)
        if law.levels:
            return np.where(rest & ~off, law.levels, drawn)
        return drawn + self.carried(values) + np.where(off, offset, rest + self.response(values))


@dataclass(frozen=True, eq=False)
class Restored:
    """A variable with its normal mechanism and normal noise, in some of the rows."""

    where: np.ndarray
    noise: np.ndarray
    offset: float  # makes the mean that of normal running, whatever the draws


@dataclass(frozen=True, eq=False)
class Past:
    """A variable that holds another's value in an earlier row. A forecast is the sum of several."""

    variable: int
    source: int
    rows: np.ndarray  # the earlier row of each, or −1
    factor: float | np.ndarray  # from the source's units to its own; for a category, its code for each of the source's


def replay(
    traces: Mapping[int, Trace],
    rows: np.ndarray,
    pasts: Sequence[Past],
    values: np.ndarray,
    restored: Mapping[int, Restored],
) -> np.ndarray:
    """Recompute, in place, the traced variables of `values`, which holds `rows` several times over and may differ.

    With time, each pass carries the change at least one step further, until nothing moves.
    """
    count = rows.shape[1]
    for _ in range(count):
        for v, trace in traces.items():
            values[v] = trace.run(values, restored.get(v))
        updated = {past.variable: rows[past.variable] for past in pasts}
        for past in pasts:
            now, then = values[past.source].reshape(-1, count)[:, past.rows], rows[past.source, past.rows]
            if isinstance(past.factor, np.ndarray):
                own = np.where((past.rows >= 0) & (now != then), past.factor[now.astype(int)], rows[past.variable])
            else:
                own = updated[past.variable] + (past.rows >= 0) * (now - then) * past.factor
            updated[past.variable] = own
        moved = 0.0
        for v, own in updated.items():
            moved = max(moved, np.abs(own.ravel() - values[v]).max())
            values[v] = own.ravel()
        if moved < _SETTLED:
            break
    return values


def shapley(
    traces: Mapping[int, Trace],
    rows: np.ndarray,
    pasts: Sequence[Past],
    players: Sequence[Sequence[int]],
    outcome: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Players × draws × rows: what each player adds to the outcome, on average over the orders in which they change.

    A player is a group of variables (Budhathoki et al. 2021, 2022). All other variables keep each row's own noise.
    """
    count, rng = rows.shape[1], np.random.default_rng(0)
    if len(players) <= _MOST_EXACT:
        orders = list(permutations(range(len(players))))
    else:
        tries = int(np.clip(_MOST_ROWS // (4 * count * len(players)), 1, _ORDERS))
        drawn = [tuple(rng.permutation(len(players)).tolist()) for _ in range(tries)]
        orders = [order[::way] for order in drawn for way in (1, -1)]
    place: dict[frozenset[int], int] = {}
    for order in orders:
        for size in range(len(order) + 1):
            place.setdefault(frozenset(order[:size]), len(place))
    weights = np.zeros((len(players), len(place)))
    for order in orders:
        for size, player in enumerate(order):
            weights[player, [place[frozenset(order[:size])], place[frozenset(order[: size + 1])]]] += [-1, 1]
    draws = max(min(-(-_ROWS_WANTED // count), _MOST_ROWS // (count * len(place))), 2)
    block, grid = np.tile(rows, draws), normal_quantiles(draws * count)
    normal = {v: _normal_noise(traces[v], block, rng.permutation(grid)) for player in players for v in player}
    coalitions, step, outcomes = list(place), max(_CELLS_AT_ONCE // block.size, 1), []
    for some in (coalitions[begin : begin + step] for begin in range(0, len(coalitions), step)):
        restored = {
            v: Restored(np.repeat([player not in coalition for coalition in some], block.shape[1]), *normal[v])
            for player, variables in enumerate(players)
            for v in variables
        }
        outcomes.append(outcome(replay(traces, rows, pasts, np.tile(block, len(some)), restored)))
    return (weights @ np.concatenate(outcomes).reshape(len(place), -1) / len(orders)).reshape(-1, draws, count)


def _normal_noise(trace: Trace, block: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, float]:
    law = trace.law
    if law.levels:
        return noise, 0.0
    drawn = law.mechanism.from_noise(law.inside(block), noise) + law.beyond(block)
    return noise, float((law.predict(block)[0][0] - drawn).mean())
