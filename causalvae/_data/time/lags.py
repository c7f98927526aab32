"""How far back each column's past matters, by stepwise regression of every column on the past of all."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from causalvae._data.table import Table
from causalvae._data.time.schedules import constant_within
from causalvae._data.time.stepwise import FALSE_ALARMS, MOST_ROWS, carried_forward, residuals, stepwise
from causalvae._data.time.timeline import History, features, features_of
from causalvae._data.time.within import lag_correction
from causalvae._stats.groups import centred
from causalvae._stats.multiple import critical_z
from causalvae._stats.ranks import standardised

USUAL_LAGS = 3  # offered for every column where rows are plenty; deeper ones only where the search finds a use
FARTHEST = 120  # steps, up to which a single lag is looked for
_SCREENING_WORK = 5e9  # multiplications, or about a second
_FAR_FALSE_ALARMS = 1e-4  # far lags are seldom real, and one costs all the rows that lack it
_WILDEST = 0.005  # the share of rows that is drawn in, so that no single one sets a pair's price
_FEWEST_SIDE_BY_SIDE = 5  # subjects at a step, on average, for its mean to say what they share
_SHARED = 0.1  # of what a column's past leaves of it; with 30 subjects, it makes a variance four times too small
_SHARED_BY_CHANCE = 1e-4


class LagSearch:
    """Each number is offered as a line and as a bend, which shows a cause whose curve has no slope."""

    def __init__(self, table: Table, moving: list[int], calendar: np.ndarray, history: History) -> None:
        self._table, self._calendar, self._history = table, np.nan_to_num(calendar), history
        self._groups = np.zeros(len(calendar), np.intp) if table.subject_of_row is None else table.subject_of_row
        own = features(table.columns, moving)
        self._lines = np.clip(standardised(carried_forward(features_of(table.values, own))), -6, 6)
        self._regressors = np.hstack([self._lines, np.abs(self._lines[:, [level < 0 for _, level in own]])])
        self._owners = [column for column, _ in own] + [column for column, level in own if level < 0]
        self._inflation = variance_inflation(self._lines, history)
        self._steps = np.unique(np.asarray(table.step_of_row), return_inverse=True)[1]
        is_crowded = len(self._steps) >= _FEWEST_SIDE_BY_SIDE * (self._steps.max() + 1)
        self._is_panel = table.subject_of_row is not None and is_crowded
        self._is_common = constant_within(table.values, self._steps)[self._owners]  # the same for all, as rain is

    def useful(self, deepest: int, farthest: int) -> set[tuple[int, int]]:
        """The (column, lag) pairs that are kept. All are tried up to `deepest`, and promising ones up to `farthest`."""
        near = [(regressor, lag) for lag in range(1, deepest + 1) for regressor in range(len(self._owners))]
        chosen, innovations = self._select(near)
        if far := self._promising(innovations, range(deepest + 1, farthest + 1)):
            chosen |= self._select([*near, *far])[0] & set(far)
        if self._is_panel and (
            deep := {(at, lag) for at, lag in chosen if lag > USUAL_LAGS and not self._is_common[at]}
        ):
            # What befalls all subjects at one step is one case, not one for each, and fits some deep lag by chance.
            chosen -= deep - self._select([*near, *far], within_steps=True)[0]
        return {(self._owners[regressor], lag) for regressor, lag in chosen}

    def shaken_together(self) -> list[int]:
        """The columns in which the subjects of a panel share shocks, beyond the calendar and the step before."""
        rows = np.flatnonzero(self._history.has([1]))[:MOST_ROWS]
        if not (self._is_panel and len(rows)):
            return []
        is_common, groups = self._is_common[: self._lines.shape[1]], self._groups[rows]
        now, before = self._lines[rows], self._lines[self._history.before(1)[rows]]
        given = np.hstack([before, now[:, is_common], self._calendar[rows]])
        shocks = residuals(centred(now, groups), centred(given, groups))
        steps = len(np.unique(self._steps[rows]))
        if steps < 2 or (spare := len(rows) - steps - len(np.unique(groups))) < 1:
            return []
        own = (centred(shocks, self._steps[rows]) ** 2).sum(axis=0) + 1e-6 * len(rows)
        ratio = ((shocks**2).sum(axis=0) - own) / (steps - 1) / (own / spare)
        shared = (ratio - 1) / (ratio - 1 + len(rows) / steps)  # the intraclass correlation
        found = ~is_common & (shared > _SHARED) & (fdtrc(steps - 1, spare, ratio) < _SHARED_BY_CHANCE)
        return sorted({self._owners[line] for line in np.flatnonzero(found)})

    def _select(
        self, pasts: Sequence[tuple[int, int]], within_steps: bool = False
    ) -> tuple[set[tuple[int, int]], np.ndarray]:
        """Those (regressor, lag) pairs that any line needs, and what they leave of each line, with 0 in unused rows."""
        history, subjects, width = self._history, self._table.subject_of_row, self._lines.shape[1]
        rows = np.flatnonzero(history.has(sorted({lag for _, lag in pasts})))[:MOST_ROWS]
        innovations = np.zeros_like(self._lines)
        if not len(rows):
            return set(), innovations
        groups = self._groups[rows]
        x = np.column_stack([self._regressors[history.before(lag)[rows], regressor] for regressor, lag in pasts])
        y, x, calendar = (centred(part, groups) for part in (self._lines[rows], x, self._calendar[rows]))
        if within_steps:
            y, x, calendar = centred(y, self._steps[rows]), centred(x, self._steps[rows]).round(9), calendar[:, :0]
        if subjects is not None and self._table.step_of_row is not None:
            straight = [at for at, (regressor, _) in enumerate(pasts) if regressor < width]
            past_of = np.array([pasts[at] for at in straight] + [(0, 0)] * calendar.shape[1])
            given = np.hstack([x[:, straight], calendar])
            y = y + lag_correction(y, given, past_of, groups, self._table.step_of_row[rows])
        x, y = residuals(x, calendar), residuals(y, calendar)
        gram, freedom = x.T @ x, len(rows) - len(np.unique(groups)) - calendar.shape[1]
        cost, kept = 2 * np.log(len(gram) * width / FALSE_ALARMS) / within_share(groups) ** 2, set[int]()
        for line, (target, inflation) in enumerate(zip(y.T, self._inflation.diagonal(), strict=True)):
            chosen = stepwise(gram, x.T @ target, target @ target, freedom, cost * inflation)
            innovations[rows, line] = residuals(target, x[:, chosen])
            kept.update(chosen)
        return {pasts[at] for at in kept}, innovations

    def _promising(self, innovations: np.ndarray, lags: range) -> list[tuple[int, int]]:
        """For each line, the far lag of each other column that best foretells its innovations, if that is no chance."""
        rows, width = np.flatnonzero(innovations.any(axis=1)), innovations.shape[1]
        lags = lags[: int(_SCREENING_WORK / max(2 * len(rows) * width**2, 1))]
        if not (len(lags) and len(rows)):
            return []
        sources = residuals(centred(self._lines, self._groups), centred(self._calendar, self._groups))
        now = innovations[rows]
        evidence = np.zeros((len(lags), width, width))  # z², by White's errors, of source × target
        for at, lag in enumerate(lags):
            before = np.nan_to_num(self._history.earlier(sources, lag)[rows])
            evidence[at] = (before.T @ now) ** 2 / ((before**2).T @ now**2 + 1e-300)
        best, strongest = evidence.argmax(axis=0), evidence.max(axis=0)
        # A cycle that two columns follow is no delay. It shows in the target's own past about as clearly.
        bar = np.maximum(critical_z(_FAR_FALSE_ALARMS, evidence.size) ** 2, 2 * strongest.diagonal())
        return sorted({(int(source), lags[best[source, target]]) for source, target in np.argwhere(strongest > bar)})


def within_share(subjects: np.ndarray) -> float:
    """1 − 1/T: the share of rows that each subject's level leaves. Correcting lags for it costs as much again."""
    return max(1 - len(np.unique(subjects)) / len(subjects), 0.5)


def variance_inflation(values: np.ndarray, history: History) -> np.ndarray:
    """Columns × columns: by how much volatility that two columns share raises the variance of a slope between them.

    It is White's correction for one's innovation regressed on the other's last, less what chance could make of it.
    """
    now, before = (part - np.nanmean(values, axis=0) for part in (values, history.earlier(values, 1)))
    now, before = np.nan_to_num(now + 0 * before), np.nan_to_num(before + 0 * now)
    innovation = now - before * (now * before).sum(axis=0) / ((before**2).sum(axis=0) + 1e-300)
    limit = np.quantile(np.abs(innovation), 1 - _WILDEST, axis=0)
    innovation = np.clip(innovation, -limit, limit)
    innovation /= np.sqrt((innovation**2).mean(axis=0)) + 1e-300
    last, fourth, rows = np.nan_to_num(history.earlier(innovation, 1)), (innovation**4).mean(axis=0), len(innovation)
    # Normal innovations with a correlation of ρ have a ratio of 1 + 2ρ² at constant variance.
    ratio = (last**2).T @ innovation**2 / rows / (1 + 2 * (last.T @ innovation / rows) ** 2)
    ratio -= 3 * np.sqrt(np.outer(fourth, fourth) / rows)
    return np.maximum(np.maximum(ratio, ratio.T), 1)
