"""Which columns respond to earlier shocks: the moving-average terms of a series, by iterated regression.

An effect may take up only what was new in its cause, or the cause may be read with noise. With values alone to choose
from, the cause's own causes then get edges to the effect, at ever longer lags. Shocks are not seen, so each round takes
the residuals of the round before for them.
"""

from typing import NamedTuple

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.added_columns import AddedColumns
from causalvae._data.time.forecasts import LONGEST_MEMORY, OF_A_FACTOR, Forecasts
from causalvae._data.time.lags import variance_inflation
from causalvae._data.time.stepwise import FALSE_ALARMS, MOST_ROWS, filled_from, residuals, stepwise
from causalvae._data.time.timeline import History, features, features_of
from causalvae._stats.gaps import nan_mean
from causalvae._stats.regression import least_squares, with_constant

_ROUNDS = 5
_MOST_INPUTS = 1000  # for time's sake
_ROWS_PER_TERM = 10
_MARGIN = 0.5  # of a term's cost. Two paths cancel by accident too, so shocks must clearly beat values.
_FADED = 0.05  # of an error in a forecast, by the end of the longest memory


def add_forecasts(added: AddedColumns, wide: Table, history: History) -> None:
    """Gives each column what was foretold of the causes whose shocks it needs. `wide` has all else that was added."""
    if len(wide.columns) > _MOST_INPUTS:
        return
    terms = _Terms(wide, history)
    if terms.targets and (slopes := _Search(terms).run()) is not None:
        terms.add_to(added, slopes)


class _Shock(NamedTuple):
    series: int  # a place among the targets, or after them among the common factors
    lag: int
    value: int  # the input that holds the same series at the same lag


class _Standardised:
    """With 0 in the gaps."""

    def __init__(self, values: np.ndarray) -> None:
        self.seen, self.means = ~np.isnan(values), nan_mean(values)
        spreads = np.sqrt(nan_mean((values - self.means) ** 2))
        self.scales = np.where(spreads > 0, spreads, 1)
        self.cells = np.nan_to_num(values - self.means) / self.scales


class _Terms:
    """What the numbers are regressed on: the inputs, which are the given cells of a row, then the numbers' own shocks.

    Slopes are terms × targets, between standardised cells. A number's own shock is what common factors leave of it.
    """

    def __init__(self, wide: Table, history: History) -> None:
        timeline = wide.timeline
        assert timeline
        self.wide, self.history, own = wide, history, len(wide.columns) - len(timeline.given)
        moving = sorted({given.source for given in timeline.given if given.kind == "past"})
        self.targets = [at for at in moving if not (wide.columns[at].levels or wide.columns[at].block)]
        self._inputs = features(wide.columns, [*timeline.scheduled, *range(own, len(wide.columns))])
        given = timeline.given_of(self._inputs, own)
        self._shocks, self._of_factors = list[_Shock](), list[_Shock]()
        for at, cell in enumerate(given):
            if cell and cell.kind == "past" and cell.source in self.targets:
                self._shocks.append(_Shock(self.targets.index(cell.source), cell.lag, at))
            elif cell and cell.kind == "common":
                self._of_factors.append(_Shock(len(self.targets) + cell.source, cell.lag, at))
        self.value_of = np.array([*range(len(given)), *(shock.value for shock in self._shocks)], int)
        self.is_shock = np.arange(len(self.value_of)) >= len(given)
        # The columns' pasts are chosen among. Every line gets the calendar and the common factors.
        self.is_optional = np.array([bool(cell and cell.kind == "past") for cell in given], bool)[self.value_of]
        self._rows = history.order[:MOST_ROWS]
        values = wide.values[self._rows]
        self.x, self.y = _Standardised(features_of(values, self._inputs)), _Standardised(values[:, self.targets])
        self._scoring, self._loadings = np.zeros((2, len(self.targets), 0))  # targets × factors
        if factors := timeline.factors:
            scales, moved = self.y.scales[:, None], np.eye(own)[self.targets]
            centres, loadings = np.zeros(own), np.zeros((own, factors.count))
            centres[list(factors.columns)], loadings[list(factors.columns)] = factors.centres, factors.loadings
            self._scoring, self._loadings = factors.scores(centres + scales * moved), loadings[self.targets] / scales

    def common(self, left: np.ndarray) -> np.ndarray:
        """The common factors' part of what the lines leave of the targets."""
        return left @ self._scoring @ self._loadings.T

    def lagged(self, own: np.ndarray) -> np.ndarray:
        """Rows × shocks, from rows × targets."""
        placed = np.zeros((len(self.wide.values) + 1, len(self.targets)))  # a row that is not there has none
        placed[self._rows] = own
        return np.column_stack([placed[self.history.before(lag)[self._rows], at] for at, lag, _ in self._shocks])

    def remembering(self, slopes: np.ndarray) -> np.ndarray:
        """The targets in whose forecasts an error does not die out, so that their shocks cannot be recovered."""
        series, lags, _ = np.array(self._shocks).T
        errors = np.zeros((lags.max() + LONGEST_MEMORY, len(self.targets)))
        errors[lags.max() - 1] = 1
        for step in range(lags.max(), len(errors)):
            left = np.clip(-errors[step - lags, series] @ slopes[self.is_shock], -1e100, 1e100)
            errors[step] = left - self.common(left)
        return np.abs(errors[-lags.max() :]).max(axis=0) > _FADED

    def _on_whole_shocks(self, slopes: np.ndarray) -> dict[_Shock, np.ndarray]:
        """The slopes that are not zero, with each own shock written as the column's less those of the factors."""
        found = {shock: row for shock, row in zip(self._shocks, slopes[self.is_shock], strict=True) if row.any()}
        for factor in self._of_factors:
            loadings = self._loadings[:, factor.series - len(self.targets)]
            if alike := [shock for shock in self._shocks if shock.lag == factor.lag and shock in found]:
                found[factor] = -np.sum([loadings[shock.series] * found[shock] for shock in alike], axis=0)
        return found

    def add_to(self, added: AddedColumns, slopes: np.ndarray) -> None:
        """In the user's units, and with each shock written as a value less its forecast."""
        shocks, factors = self._on_whole_shocks(slopes), self._scoring.shape[1]
        of_shocks, _, values = np.array(list(shocks)).T
        series = np.unique(of_shocks).tolist()
        units, centres = np.append(self.y.scales, np.ones(factors)), np.append(self.y.means, np.zeros(factors))
        to_series = (np.hstack([np.eye(len(self.targets)), self._scoring]) * units)[:, series]
        on_shocks = np.array(list(shocks.values())) @ to_series / units[of_shocks, None]
        on_values = slopes[~self.is_shock] @ to_series / self.x.scales[:, None]
        on_values[values] += on_shocks
        used = np.flatnonzero(on_values.any(axis=1))
        inputs = [self._inputs[at] for at in used]
        for shock, row in shocks.items():
            value, takers = self.wide.columns[self._inputs[shock.value][0]], np.array(self.targets)[row != 0].tolist()
            inputs.append((added.add_forecast(value, series.index(shock.series), shock.lag, takers), -1))
        added.forecasts = Forecasts(
            columns=tuple(self.targets[at] if at < len(self.targets) else OF_A_FACTOR for at in series),
            centres=tuple(centres[series].tolist()),
            inputs=tuple(inputs),
            means=tuple(np.append(self.x.means[used], centres[of_shocks]).tolist()),
            slopes=tuple(map(tuple, np.vstack([on_values[used], -on_shocks]).tolist())),
        )


class _Search:
    def __init__(self, terms: _Terms) -> None:
        self._terms, self._fixed, self._y = terms, np.flatnonzero(~terms.is_optional), terms.y.cells
        inputs = filled_from(np.where(terms.x.seen, terms.x.cells, np.nan), terms.x.cells[:, self._fixed])
        self._cells = np.hstack([inputs, np.zeros((len(self._y), terms.is_shock.sum()))])
        inflation = variance_inflation(terms.wide.values[:, terms.targets], terms.history).diagonal()
        self._costs = 2 * np.log(len(terms.value_of) * len(terms.targets) / FALSE_ALARMS) * inflation

    def run(self) -> np.ndarray | None:
        """The slopes, or None if values alone serve every target."""
        terms = self._terms
        slopes = self._lines(self._choices(terms.is_optional & ~terms.is_shock))
        for _ in range(_ROUNDS):
            left = (terms.y.cells - self._cells @ slopes) * terms.y.seen
            common = terms.common(left)
            self._cells[:, terms.is_shock] = terms.lagged((left - common) * terms.y.seen)
            self._y = terms.y.cells - common * terms.y.seen  # no term foretells that part, so it would only be noise
            slopes = self._best_slopes()
            if not slopes[terms.is_shock].any():
                return None
        return None if terms.remembering(slopes).any() else slopes

    def _best_slopes(self) -> np.ndarray:
        """With shocks, for each target where they pay and can be recovered."""
        terms = self._terms
        plain, mixed = self._choices(terms.is_optional & ~terms.is_shock), self._choices(terms.is_optional)
        savings = np.array([self._saving(target, plain[target], mixed[target]) for target in range(len(plain))])
        without = self._lines(plain)
        slopes = np.where(savings > _MARGIN * self._costs, self._lines(mixed), without)
        return np.where(terms.remembering(slopes), without, slopes)

    def _choices(self, offered: np.ndarray) -> list[np.ndarray]:
        """For each target, those of the offered terms that pay for themselves."""
        choices = self._stepwise(np.ones(len(self._y), bool), np.flatnonzero(offered), np.arange(self._y.shape[1]))
        for target, chosen in enumerate(choices):
            if len(chosen) and not (rows := self._shown(target, chosen)).all():  # some may only make up for gaps
                choices[target] = self._stepwise(rows, chosen, np.array([target]))[0] if rows.any() else chosen[:0]
        return choices

    def _stepwise(self, rows: np.ndarray, offered: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
        fixed = with_constant(self._cells[np.ix_(rows, self._fixed)])
        x, y = residuals(self._cells[np.ix_(rows, offered)], fixed), residuals(self._y[np.ix_(rows, targets)], fixed)
        gram, freedom, costs = x.T @ x, max(len(x) - fixed.shape[1], 1), self._costs[targets]
        lines = zip(y.T, costs, strict=True)
        return [offered[stepwise(gram, x.T @ own, own @ own, freedom, cost)] for own, cost in lines]

    def _shown(self, target: int, chosen: np.ndarray) -> np.ndarray:
        """The rows with no gap in the target or these terms. A filled gap would pass for noise in a reading."""
        return self._terms.y.seen[:, target] & self._terms.x.seen[:, self._terms.value_of[chosen]].all(axis=1)

    def _lines(self, choices: list[np.ndarray]) -> np.ndarray:
        slopes = np.zeros((self._cells.shape[1], len(choices)))
        for target, chosen in enumerate(choices):
            rows, used = self._shown(target, chosen), np.append(chosen, self._fixed)
            if len(used) and rows.sum() > _ROWS_PER_TERM * len(used):
                design = self._cells[np.ix_(rows, used)]
                slopes[used, target] = least_squares(design, self._y[rows, target]).coefficients
        return slopes

    def _saving(self, target: int, plain: np.ndarray, chosen: np.ndarray) -> float:
        """By how much `chosen` beats `plain`, in twice the log-likelihood and after the cost of their terms."""
        rows = self._shown(target, np.append(plain, chosen))
        if not self._terms.is_shock[chosen].any() or rows.sum() <= _ROWS_PER_TERM * (len(chosen) + len(self._fixed)):
            return 0.0
        designs = (self._cells[np.ix_(rows, np.append(own, self._fixed))] for own in (plain, chosen))
        before, after = ((residuals(self._y[rows, target], design) ** 2).sum() + 1e-300 for design in designs)
        return rows.sum() * np.log(before / after) + self._costs[target] * (len(plain) - len(chosen))
