"""Which calendar terms and earlier steps a series is given, and which rows then have their past in the table."""

from collections.abc import Collection, Iterable

import numpy as np

from causalvae._data.table import FEWEST_ROWS, Table, columns_by_node
from causalvae._data.time.added_columns import AddedColumns
from causalvae._data.time.common_factors import FEWEST_COLUMNS, Factors, wide_factors
from causalvae._data.time.lag_rules import LaggedRule
from causalvae._data.time.lags import FARTHEST, USUAL_LAGS, LagSearch
from causalvae._data.time.schedules import calendar_features, scheduled_features, seasons_of
from causalvae._data.time.stepwise import carried_forward, complete_rows, residuals
from causalvae._data.time.timeline import History, calendar, calendar_levels, features, features_of
from causalvae._errors import InputError, counted, listed

_DEEPEST = 12  # up to which all lags are searched together: a year of months
_MOST_FEATURES = 2000  # in one regression, for time's sake
_CHEAP_ROWS = 0.8  # the share of rows that must be left for lags that nothing has asked for
_FEW_ROWS = 0.25  # lags that leave a smaller share are not worth suggesting


class Pasts:
    """`table` holds walks as their changes. `computed` columns follow from the present, and get no past."""

    def __init__(self, table: Table, history: History, computed: Collection[int]) -> None:
        assert table.timeline and table.timeline.clock and table.step_of_row is not None
        self._table, self._history, self._timeline, self._clock = table, history, table.timeline, table.timeline.clock
        still = {*self._timeline.lasting, *self._timeline.scheduled, *computed}
        self._moving = [at for at in range(len(table.columns)) if at not in still]
        self._nodes = list(columns_by_node(table.columns).values())
        self._series = len(np.unique(np.asarray(table.series_of_row)))
        self.notes: list[str] = []
        self.shaken: tuple[int, ...] = ()  # as in `Timeline`
        self.drifting: tuple[int, ...] = ()

    def add_to(self, added: AddedColumns, rules: list[LaggedRule], asked: int | None, common: bool) -> np.ndarray:
        """Gives the rows whose past is in the table. `asked` is --lags, and `common` asks for common factors."""
        required = [rule for rule in rules if rule.required]
        asked = self._checked(asked, max((rule.lag for rule in required), default=0))
        beside = self._add_calendar(added)
        pairs = self._candidates(beside, asked)
        pairs |= {(at, rule.lag) for rule in required for cause in rule.causes for at in self._nodes[cause]}
        for source, lag in sorted(pairs, key=lambda pair: pair[::-1]):
            added.add_past(source, lag)
        lags = sorted({lag for _, lag in pairs})
        if common and (factors := self._common_factors(sorted(pairs), beside)):
            added.add_common(factors, lags)
        rows = self._rows_with(lags)
        self.notes.insert(0, self._step_note(max(lags, default=0), rows))
        return rows

    def _rows_with(self, lags: Iterable[int]) -> np.ndarray:
        """A walk's change takes one step more."""
        extra = (0, 1) if self._timeline.walks else (0,)
        return self._history.has([lag + more for lag in (0, *lags) for more in extra])

    def _affords(self, lag: int, share: float) -> bool:
        rows = self._rows_with(range(1, lag + 1))
        spare = rows.sum() - (0 if self._table.subject_of_row is None else self._series)
        return bool(spare >= max(share * (len(rows) - self._series), FEWEST_ROWS))

    def _checked(self, asked: int | None, required: int) -> int | None:
        rows, following = len(self._table.values), int(self._history.has([1]).sum())
        if asked != 0 and following < (rows - self._series) / 3:
            raise InputError(
                f"The steps are too uneven to lag: the usual one is {self._clock.step}, but only {following:,} of "
                f"{rows:,} rows have the step before them. Average the rows over a longer step, or number them 1, 2, "
                "3, … in a column of their own and give that to --time."
            )
        if asked is not None and required > asked:
            raise InputError(
                f"An edge of lag {required} is required, which is more than --lags {asked}. Raise or drop --lags."
            )
        if asked is None and not required and self._table.subject_of_row is not None and not self._affords(1, 0):
            self.notes.append("Delayed effects were not looked for, as that takes three steps in a row of a subject.")
            asked = 0
        if not self._affords(least := max(1 if asked is None else asked, required), 0):
            remedy = "Pass fewer --lags, or bring" if least > 1 else "Pass --lags 0, or bring" if least else "Bring"
            usable, steps = self._rows_with(range(least + 1)).sum(), least + bool(self._timeline.walks)
            raise InputError(
                f"Too few steps: {counted(int(usable), 'row')} have the {counted(steps, 'step')} before them, and "
                f"learning needs {FEWEST_ROWS} beyond each subject's first. {remedy} a longer series."
            )
        return asked

    def _add_calendar(self, added: AddedColumns) -> np.ndarray:
        """Gives the features of the terms that any column follows, and of the columns that time sets."""
        table, followers = self._table, dict[str, list[int]]()
        terms, scheduled = calendar_features(table), scheduled_features(table)
        for own in (own for own in self._nodes if own[0] in self._moving):
            target = features_of(table.values, features(table.columns, own))
            for at in seasons_of(target, list(terms.values()), scheduled, self._history, table.subject_of_row):
                followers.setdefault(list(terms)[at], []).append(own[0])
        for term in (term for term in terms if term in followers):
            width = calendar(term, self._clock, np.zeros(1, int)).shape[1]
            added.add_calendar(term, calendar_levels(term, self._clock), width, followers[term])
        return np.hstack([scheduled, *(terms[term] for term in followers)])

    def _search(self, beside: np.ndarray, asked: int | None) -> tuple[set[tuple[int, int]], int]:
        """The (column, lag) pairs that matter, and the depth to which all were tried. A note says if more may."""
        table = self._table
        widest = _MOST_FEATURES // (2 * len(features(table.columns, self._moving)) or 1)
        deepest = max([1, *(lag for lag in range(2, min(_DEEPEST, widest) + 1) if self._affords(lag, 0.5))])
        if not (self._moving and self._affords(1, 0)):
            return set(), deepest
        farthest = max(deepest, min(FARTHEST, len(table.values) // self._series // 4))
        search = LagSearch(table, self._moving, beside, self._history)
        useful = search.useful(deepest, farthest)
        self.shaken, self.drifting = search.shaken, search.drifting
        found = max((lag for _, lag in useful), default=0)
        if found > asked if asked is not None else found == farthest > 1 and self._affords(2 * found, _FEW_ROWS):
            names = listed(sorted({table.columns[at].name for at, lag in useful if lag == found}), most=3)
            self.notes.append(
                f"More lags may be needed: the past of {names} still matters after {counted(found, 'step')}. "
                f"Try --lags {found if asked is not None else 2 * found}, or average the rows over a longer step."
            )
        return useful, deepest

    def _candidates(self, beside: np.ndarray, asked: int | None) -> set[tuple[int, int]]:
        """The (column, lag) pairs that the learner may use."""
        useful, deepest = self._search(beside, asked)
        if asked is not None:
            return {(at, lag) for at in self._moving for lag in range(1, asked + 1)}
        cheap = (lag for lag in range(2, min(USUAL_LAGS, deepest) + 1) if self._affords(lag, _CHEAP_ROWS))
        usual = max([1, *(min(lag, USUAL_LAGS) for _, lag in useful), *cheap])
        chosen = {(at, lag) for own in self._nodes for column, lag in useful if column in own for at in own}
        return chosen | {(at, lag) for at in self._moving for lag in range(1, usual + 1)}

    def _common_factors(self, pasts: list[tuple[int, int]], beside: np.ndarray) -> Factors | None:
        """The wide factors of what the calendar and the (column, lag) pairs in `pasts` leave of the numbers."""
        table = self._table
        pasts = [(at, lag) for at, lag in pasts if not table.columns[at].levels]
        numbers = sorted({at for at, _ in pasts if not table.columns[at].block})
        if len(numbers) < FEWEST_COLUMNS or len(pasts) > _MOST_FEATURES:
            return None
        lines = carried_forward(table.values)
        past = np.column_stack([self._history.earlier(lines[:, at], lag) for at, lag in pasts])
        now, before = complete_rows([lines[:, numbers], np.hstack([past, np.nan_to_num(beside)])], table.domain_of_row)
        if (freedom := len(now) - before.shape[1]) < 2 * len(numbers):
            return None
        return wide_factors(residuals(now, before), freedom, numbers, lines[:, numbers].mean(axis=0))

    def _step_note(self, most: int, rows: np.ndarray) -> str:
        sentences = [f"One step of {listed(self._timeline.time)} is {self._clock.step}, and lags go up to {most}."]
        if lost := len(rows) - self._series - int(self._history.has([1]).sum()):
            sentences.append(f"Steps are missing in {counted(lost, 'place')}.")
        if rows.mean() < 0.9:
            sentences.append(f"Only {int(rows.sum()):,} of the {len(rows):,} rows have all the steps before them.")
        return " ".join(sentences)
