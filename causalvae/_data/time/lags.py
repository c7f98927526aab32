"""How far back each column's past matters, by stepwise regression of every column on the past of all."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from causalvae._data.table import Table
from causalvae._data.time.own_trends import with_own_trends
from causalvae._data.time.schedules import constant_within
from causalvae._data.time.stepwise import FALSE_ALARMS, MOST_ROWS, carried_forward, residuals, stepwise
from causalvae._data.time.timeline import History, features, features_of
from causalvae._data.time.within import lag_correction
from causalvae._stats.groups import centred, centred_two_ways, means_by
from causalvae._stats.multiple import critical_z
from causalvae._stats.ranks import standardised
from causalvae._stats.regression import with_constant

USUAL_LAGS = 3  # offered for every column where rows are plenty; deeper ones only where the search finds a use
FARTHEST = 120  # steps, up to which a single lag is looked for
_SCREENING_WORK = 5e9  # multiplications, or about a second
_FAR_FALSE_ALARMS = 1e-4  # far lags are seldom real, and one costs all the rows that lack it
_WILDEST = 0.005  # the share of rows that is drawn in, so that no single one sets a pair's price
_FEWEST_SIDE_BY_SIDE = 5  # subjects at a step, on average, for its mean to say what they share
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
        self._is_common = constant_within(table.values, self._steps)[self._owners]  # the same for all, as rain is
        is_panel, numbers = table.subject_of_row is not None and is_crowded, [at for at, level in own if level < 0]
        self.drifting = with_own_trends(table, numbers) if is_panel else ()
        self.shaken = (self._with_period_effects() or self.drifting) if is_panel else ()

    def useful(self, deepest: int, farthest: int) -> set[tuple[int, int]]:
        """The (column, lag) pairs that are kept. All are tried up to `deepest`, and promising ones up to `farthest`."""
        near = [(regressor, lag) for lag in range(1, deepest + 1) for regressor in range(len(self._owners))]
        chosen, innovations = self._select(near)
        if far := self._promising(innovations, range(deepest + 1, farthest + 1)):
            chosen |= self._select([*near, *far])[0] & set(far)
        if self.shaken and self._is_common.any():
            chosen |= self._across_periods([(at, lag) for at, lag in near if lag == 1 or self._is_common[at]])
        return {(self._owners[regressor], lag) for regressor, lag in chosen}

    def _with_period_effects(self) -> tuple[int, ...]:
        """The columns in which the subjects of a panel share shocks, beyond the calendar and the step before."""
        rows = np.flatnonzero(self._history.has([1]))[:MOST_ROWS]
        groups, periods, is_common = self._groups[rows], self._steps[rows], self._is_common[: self._lines.shape[1]]
        steps = len(np.unique(periods))
        if steps < 2 or (spare := len(rows) - steps - len(np.unique(groups))) < 1:
            return ()
        now, before = self._lines[rows], self._lines[self._history.before(1)[rows]]
        common = np.hstack([now[:, is_common], before[:, is_common], self._calendar[rows]])
        if 2 * common.shape[1] >= steps:  # so many would fit any shocks
            common = common[:, :0]
        shocks = residuals(centred(now, groups), centred(np.hstack([before[:, ~is_common], common]), groups))
        own, freedom = (centred(shocks, periods) ** 2).sum(axis=0) + 1e-6 * len(rows), steps - 1 - common.shape[1]
        ratio = ((shocks**2).sum(axis=0) - own) / max(freedom, 1) / (own / spare)
        found = ~is_common & (fdtrc(max(freedom, 1), spare, ratio) < _SHARED_BY_CHANCE)
        return tuple(sorted({self._owners[line] for line in np.flatnonzero(found)}))

    def _across_periods(self, pasts: Sequence[tuple[int, int]]) -> set[tuple[int, int]]:
        """Those of the columns that are the same for all, judged on one row for each period."""
        rows = np.flatnonzero(self._history.has(sorted({lag for _, lag in pasts})))
        if not len(rows):
            return set()
        periods = np.unique(self._steps[rows], return_inverse=True)[1]
        x = np.column_stack([self._regressors[self._history.before(lag)[rows], at] for at, lag in pasts])
        calendar = with_constant(means_by(periods, self._calendar[rows]))
        x, y = (residuals(means_by(periods, own), calendar) for own in (x, self._lines[rows]))
        freedom, cost = max(len(y) - calendar.shape[1], 1), 2 * np.log(x.shape[1] * y.shape[1] / FALSE_ALARMS)
        chosen = {pasts[at] for own in y.T for at in stepwise(x.T @ x, x.T @ own, own @ own, freedom, cost)}
        return {(at, lag) for at, lag in chosen if self._is_common[at]}

    def _select(self, pasts: Sequence[tuple[int, int]]) -> tuple[set[tuple[int, int]], np.ndarray]:
        """Those (regressor, lag) pairs that any line needs, and what they leave of each line, with 0 in unused rows."""
        history, subjects, width = self._history, self._table.subject_of_row, self._lines.shape[1]
        rows = np.flatnonzero(history.has(sorted({lag for _, lag in pasts})))[:MOST_ROWS]
        innovations = np.zeros_like(self._lines)
        if not len(rows):
            return set(), innovations
        groups = self._groups[rows]
        x = np.column_stack([self._regressors[history.before(lag)[rows], regressor] for regressor, lag in pasts])
        y, x, calendar = (centred(part, groups) for part in (self._lines[rows], x, self._calendar[rows]))
        if self.shaken:
            along, calendar = np.asarray(self._table.step_of_row)[rows] if self.drifting else None, calendar[:, :0]
            y, x = (centred_two_ways(part, groups, self._steps[rows], along) for part in (y, x))
        if subjects is not None and self._table.step_of_row is not None:
            straight = [at for at, (regressor, _) in enumerate(pasts) if regressor < width]
            past_of = np.array([pasts[at] for at in straight] + [(0, 0)] * calendar.shape[1])
            given = np.hstack([x[:, straight], calendar])
            y = y + lag_correction(y, given, past_of, groups, self._table.step_of_row[rows], bool(self.drifting))
        x, y = residuals(x, calendar), residuals(y, calendar)
        gram, freedom = x.T @ x, len(rows) - len(np.unique(groups)) - calendar.shape[1]
        cost = 2 * np.log(len(gram) * width / FALSE_ALARMS) / within_share(groups, bool(self.drifting)) ** 2
        kept = set[int]()
        for line, (target, inflation) in enumerate(zip(y.T, self._inflation.diagonal(), strict=True)):
            chosen = stepwise(gram, x.T @ target, target @ target, freedom, cost * inflation)
            innovations[rows, line] = residuals(target, x[:, chosen])
            if subjects is not None:
                is_sure = _robust_gains(x[:, chosen], target) > cost
                chosen = [at for at, sure in zip(chosen, is_sure, strict=True) if sure or pasts[at][1] <= USUAL_LAGS]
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


def _robust_gains(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each input's score test by White's errors. A deep lag costs every subject rows, so no wild few may buy one."""
    gains = np.zeros(inputs.shape[1])
    for at in range(len(gains)):
        products = residuals(np.column_stack([inputs[:, at], target]), np.delete(inputs, at, axis=1)).prod(axis=1)
        gains[at] = products.sum() ** 2 / (products @ products + 1e-300)
    return gains


def within_share(subjects: np.ndarray, with_trends: bool = False) -> float:
    """The share of rows that each subject's level leaves, and its trend. Correcting lags costs as much again."""
    return max(1 - (1 + with_trends) * len(np.unique(subjects)) / len(subjects), 0.5)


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
