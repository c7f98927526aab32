"""The columns that time and subjects add to a table: earlier steps, the calendar, factors, forecasts and levels."""

from dataclasses import replace

from causalvae._data.table import Column, Table
from causalvae._data.time.common_factors import Factors
from causalvae._data.time.forecasts import Forecasts
from causalvae._data.time.timeline import Given, Line, features


class AddedColumns:
    """The columns to add, and the edges from them that are required."""

    def __init__(self, table: Table) -> None:
        self.own, self.columns, self.given = table.columns, list[Column](), list[Given]()
        self.factors: Factors | None = None
        self.forecasts: Forecasts | None = None
        self.beside = dict[str, str]()  # for each node of a forecast, that of the value which it foretold
        self.required, self.lines = list[tuple[str, str]](), list[Line]()
        names, self._mark = [*table.nodes, *(column.name for column in table.columns), *table.left_out], "@"
        while any(self._mark in name for name in names):  # so that no added name can be one of the user's
            self._mark += "@"

    def name(self, stem: str, suffix: object) -> str:
        return f"{stem}{self._mark}{suffix}"

    def add_past(self, source: int, lag: int) -> None:
        column = self.own[source]
        block = column.block and self.name(column.block, lag)
        past = replace(column, name=self.name(column.name, lag), block=block, modality=None, indicators=())
        self.columns.append(replace(past, added="given", lag=lag, of=column.node))
        self.given.append(Given("past", source, lag))

    def add_common(self, factors: Factors, lags: list[int]) -> None:
        """Their edges are required: left to the score, faint ones drop out, bias slopes and breed false edges."""
        self.factors = factors
        for lag in lags:
            for factor in range(factors.count):
                self.columns.append(Column(self.name(self.name("", f"common_{factor + 1}"), lag), added="given"))
                self.given.append(Given("common", factor, lag))
                self.required += [(self.columns[-1].node, self.own[at].node) for at in factors.columns]

    def add_forecast(self, value: Column, source: int, lag: int, targets: list[int]) -> int:
        """Gives its position. Its edges are required, so that an edge from a shock costs what one from a value does."""
        self.columns.append(Column(self.name(value.name, "forecast"), added="given"))
        self.given.append(Given("forecast", source, lag))
        self.beside[node := self.columns[-1].node] = value.node
        self.required += [(node, self.own[target].node) for target in targets]
        return len(self.own) + len(self.columns) - 1

    def add_calendar(self, term: str, levels: tuple[str, ...], width: int, targets: list[int]) -> None:
        node, kind = self.name("", term), "category" if levels else "number"
        for part in range(width):
            name, block = (node, None) if width == 1 else (f"{node}[{part}]", node)
            self.columns.append(Column(name, kind, levels, block=block, added="given"))  # type: ignore[arg-type]
            self.given.append(Given("calendar", part, term=term))
        self.required += [(node, self.own[target].node) for target in targets]

    def add_level(self, positions: list[int]) -> None:
        own, node = features(self.own, positions), self.own[positions[0]].node
        for part, feature in enumerate(own):
            name, block = (node, None) if len(own) == 1 else (f"{node}[{part}]", self.name(node, "subject"))
            self.lines.append(Line(feature, (), (), (), level=len(self.own) + len(self.columns)))
            self.columns.append(Column(self.name(name, "subject"), block=block, added="given"))
            self.given.append(Given("level", feature[0]))
        self.required.append((self.name(node, "subject"), node))
