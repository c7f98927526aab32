"""The public ranking of what acts on an outcome, with its words, its plot and its page."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from causalvae._errors import joined
from causalvae._io.files import check_output, write_atomically
from causalvae._io.formats import table_to_csv
from causalvae._queries.effects.drivers import Driver, Ranking
from causalvae._queries.effects.effect import signed, spelled

SUFFIXES = (".html", ".json", ".csv", ".svg", ".png", ".pdf")
_COLUMNS = ["column", "from", "to", "level", "total", "low", "high", "p_acts", "open"]


class Drivers:
    """The columns that act on an outcome, ranked by the effect of a realistic change in each."""

    def __init__(self, ranking: Ranking, inputs: Sequence[str]) -> None:
        self._ranking, self._inputs = ranking, inputs

    @property
    def table(self) -> pd.DataFrame:
        """One row per driver, the largest effect first: the change (`from`, `to`), its `total` effect with `low` and
        `high`, the chance `p_acts` that it has a path to the outcome, and whether that may be the reverse (`open`).
        For an outcome that is a category, the figures are of the chance of `level`."""
        rows = [
            (d.effect.cause, d.effect.from_, d.effect.to, d.level, d.total, *d.interval, d.p_acts, d.is_open)
            for d in self._ranking.drivers
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    @property
    def effects(self) -> list[str]:
        """The columns that the outcome acts on."""
        return list(self._ranking.effects)

    @property
    def correlates(self) -> list[str]:
        """The columns that go with the outcome, but have no path to it and no clear effect."""
        return list(self._ranking.correlates)

    @property
    def notes(self) -> list[str]:
        """The warnings."""
        return list(self._ranking.notes)

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae drivers --json` prints."""
        keys = "from", "to", "total", "total_interval", "adjusted_for", "undecided", "design"
        drivers = [
            {"column": driver.effect.cause}
            | {key: value for key, value in driver.effect.to_dict().items() if key in keys}
            | {"p_acts": driver.p_acts, "open": driver.is_open}
            for driver in self._ranking.drivers
        ]
        return vars(self._ranking) | {"drivers": drivers}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .html (a page), .json, .csv (`table`), or the plot as .svg, .png or .pdf."""
        path = Path(path)
        check_output(path, SUFFIXES, self._inputs)
        if (suffix := path.suffix.lower()) == ".csv":
            write_atomically(path, table_to_csv(self.table))
        elif suffix == ".json":
            write_atomically(path, json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n")
        else:
            from causalvae._io.pages.drivers_plot import page, picture

            cells, ranking = self._cells(), self._ranking
            write_atomically(
                path, page(ranking, cells, self._remarks()) if suffix == ".html" else picture(ranking, suffix)
            )

    def __repr__(self) -> str:
        return "\n".join([*self._lines(), *(f"Note: {note}" for note in self.notes)])

    def _cells(self) -> list[list[str]]:
        """A header, then a row for each driver."""

        def row(driver: Driver) -> list[str]:
            effect, of = driver.effect, "" if driver.level is None else f" in the chance of {driver.level}"
            change = f"{spelled(effect.from_)} to {spelled(effect.to)}"
            figures = signed(driver.total) + of, signed(driver.interval)
            return [effect.cause + (" ?" if driver.is_open else ""), change, *figures]

        header = ["column", "change", f"effect on {self._ranking.outcome}", f"{100 * self._ranking.level:g}% interval"]
        return [header, *map(row, self._ranking.drivers)]

    def _remarks(self) -> list[str]:
        ranking, remarks = self._ranking, []
        if not ranking.drivers:
            remarks.append(f"No column was found to act on {ranking.outcome}. A weak effect may have made no edge.")
        if any(driver.is_open for driver in ranking.drivers):
            remarks.append(
                f"A column marked ? may instead follow from {ranking.outcome}; its figure holds if it does not."
            )
        if ranking.effects:
            remarks.append(f"Effects of {ranking.outcome}, not causes: {joined(ranking.effects, most=20)}.")
        if ranking.correlates:
            remarks.append(f"Correlated with it, but with no clear effect: {joined(ranking.correlates, most=20)}.")
        return remarks

    def _lines(self) -> list[str]:
        cells = self._cells() if self._ranking.drivers else []
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return [f"What acts on {self._ranking.outcome}, by the effect of a realistic change", *table, *self._remarks()]
