"""The answer to "why did this change?", as figures, text and files."""

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from causalvae._errors import counted, joined
from causalvae._io.files import as_text, check_output, write_atomically, write_table
from causalvae._io.graphs.graphviz import DRAWINGS
from causalvae._io.names import plain_name, title_of
from causalvae._queries.explain.attribution import Account, Cause
from causalvae._scm.record import Record

SUFFIXES = (".html", *DRAWINGS, ".dot", ".csv", ".json")
CAUSES_SHOWN = 10
_ORDINARY_SHOWN = 3
_CAUSES_NAMED = 3  # in the opening sentence


@dataclass(frozen=True, eq=False)
class Explanation:
    """Where a change began, from `Result.explain`. Amounts are in the target's units, and intervals are 90%."""

    _account: Account
    _record: Record
    _inputs: tuple[str, ...]  # the files that `save` may not replace

    @property
    def target(self) -> str | None:
        """The column that is explained."""
        return self._account.target

    @property
    def change(self) -> float | None:
        """The target's mean in the new rows less its normal mean. For a category, of one level's share."""
        return self._account.change

    @property
    def causes(self) -> pd.DataFrame:
        """One row per column whose own mechanism changed and that reaches the target, likeliest first: column,
        contribution, unusual (a normal score), low, high, what changed, the other candidates, and p_origin, the
        share of the likely graphs that blame it."""
        return _table(self._account.causes)

    @property
    def leftover(self) -> float | None:
        """The part of the change that no cause accounts for: ordinary noise, and the model's error."""
        shares = (cause.contribution or 0.0 for cause in self._account.causes)
        return None if self.change is None else self.change - sum(shares)

    @property
    def columns(self) -> pd.DataFrame:
        """Like `causes`, for every column, most unusual first. For one row, ordinary noise has its shares here."""
        return _table(sorted(self._account.columns, key=lambda cause: -cause.unusual))

    @property
    def notes(self) -> list[str]:
        """What was ignored, and where the blame is in doubt."""
        return list(dict.fromkeys(self._account.notes))

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae explain --json` prints."""
        lists = ("causes", "elsewhere", "columns")
        plain = {f.name: getattr(self._account, f.name) for f in fields(Account) if f.name not in (*lists, "graph")}
        plain |= {name: [asdict(cause) for cause in getattr(self._account, name)] for name in lists[:2]}
        plain["columns"] = [dict(list(asdict(cause).items())[:3]) for cause in self._account.columns]
        order = ("target", "level", "row", "rows", "normal", "change", "change_interval", "causes")
        return {key: plain[key] for key in order} | {"leftover": self.leftover} | plain | {"notes": self.notes}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .html (a page), .svg, .png or .pdf (the waterfall and the paths), .dot, .csv (`causes`) or .json."""
        path = Path(path)
        check_output(path, SUFFIXES, self._inputs)
        if (suffix := path.suffix.lower()) == ".csv":
            write_table(self.causes.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell), path)
        elif suffix == ".json":
            write_atomically(path, json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n")
        else:
            from causalvae._io.pages.waterfall import content

            write_atomically(path, content(self, suffix))

    def __repr__(self) -> str:
        return "\n".join([*self._lines(), *(f"Note: {note}" for note in self.notes)])

    def _headline(self) -> str:
        account = self._account
        rows = counted(account.rows, "new row") if account.row is None else f"row {account.row}"
        if account.change is None or account.normal is None:
            return f"Where something began, in {rows}"
        what = account.target if account.level is None else f"The share of {account.target} = {account.level}"
        now = account.normal + account.change
        return f"{what} is {now:.5g} in {rows}, against {account.normal:.5g} normally: {signed(account.change)}"

    def _named(self, column: str) -> str:
        return title_of(self._record, column)

    def _answer(self) -> str:
        """What a page opens with: how much, from what level, in which rows, how sure, and where it began."""
        account = self._account
        rows = f"the {counted(account.rows, 'new row')}" if account.row is None else f"row {account.row}"
        first = [self._named(title(cause)) for cause in account.causes[:_CAUSES_NAMED]]
        if account.target is None or account.change is None or account.normal is None:
            found = f"something began at {joined(first)}" if first else "nothing changed beyond chance"
            return f"In {rows}, {found}."
        what, now = self._named(account.target), account.normal + account.change
        if account.level is None:
            verb = "averages" if account.rows > 1 else "is"
            moved = f"{what} {verb} {now:.5g}, against {account.normal:.5g} normally"
        else:
            moved = f"the share with {what} = {account.level} is {now:.1%}, against {account.normal:.1%} normally"
        change = self._amount(account.change, account.change_interval)
        return f"In {rows}, {moved}: a change of {change}. {self._origin()}"

    def _amount(self, amount: float, interval: tuple[float, float] | None) -> str:
        scale, unit = (1, "") if self._account.level is None else (100, " points")
        text = signed(scale * amount) + unit
        return f"{text} (90% interval {' to '.join(signed(scale * end) for end in interval)})" if interval else text

    def _origin(self) -> str:
        if verdict := self._verdict():
            return verdict
        cause = self._account.causes[0]
        where = " or ".join(map(self._named, [title(cause), *cause.candidates[: _CAUSES_NAMED - 1]]))
        if cause.contribution is None or cause.interval is None:
            return f"The likeliest origin is {where}."
        averaged = "" if cause.p_origin in (None, 1) else " on average over the likely graphs"
        return (
            f"The likeliest origin is {where}, which accounts for {self._amount(cause.contribution, None)}{averaged}."
        )

    def _verdict(self) -> str | None:
        account = self._account
        if account.causes:
            return None
        if account.has_moved:
            return "No column that reaches it changed beyond chance, given its causes and the number of columns."
        if account.elsewhere:
            return "Nothing that reaches it changed beyond chance."
        return "Nothing changed beyond chance."

    def _remarks(self) -> list[str]:
        account, remarks = self._account, []
        named = {cause.column for cause in account.causes}
        ordinary = [cause for cause in account.columns if cause.contribution and cause.column not in named]
        ordinary = sorted(ordinary, key=lambda cause: -abs(cause.contribution or 0))[:_ORDINARY_SHOWN]
        if ordinary and account.rows == 1:  # with more rows, these are the shares of unlikely graphs
            parts = [f"{cause.column} ({signed(cause.contribution)})" for cause in ordinary]
            remarks.append(f"Of the ordinary noise, most comes from {joined(parts)}.")
        if account.elsewhere:
            names = joined([cause.column for cause in account.elsewhere], most=5)
            remarks.append(f"Also changed, with no path to {account.target}: {names}.")
        return remarks

    def _cells(self) -> list[list[str]]:
        """The table, with its heading."""
        account, shared = self._account, self._account.change_interval is not None
        rows = [["column", "contribution", "90% interval", "unusual", "what changed"]]
        for cause in account.causes[:CAUSES_SHOWN]:
            span = "" if cause.interval is None else " to ".join(map(signed, cause.interval))
            share = signed(cause.contribution) if cause.interval else "unknown"
            others = f" (or {joined(cause.candidates, most=2)})" if cause.candidates else ""
            name = plain_name(self._record, title(cause))
            rows.append([name, share, span, f"{cause.unusual:.1f}", cause.description + _doubt(cause) + others])
        if rest := account.causes[CAUSES_SHOWN:]:
            rows.append([f"{len(rest)} more", signed(sum(cause.contribution or 0 for cause in rest)), "", "", ""])
        if not shared:
            return [[row[0], *row[3:]] for row in rows]
        return [*rows, ["left over", signed(self.leftover), "", "", ""]]

    def _lines(self) -> list[str]:
        if verdict := self._verdict():
            return [self._headline(), verdict, *self._remarks()]
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = (
            "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), what]).rstrip()
            for name, *figures, what in rows
        )
        return [self._headline(), *table, *self._remarks()]


def title(cause: Cause) -> str:
    return f"{cause.column} (hidden)" if cause.hidden and "hidden" not in cause.column.lower() else cause.column


def _doubt(cause: Cause) -> str:
    return "" if cause.p_origin in (None, 1) else f", in {cause.p_origin:.0%} of the likely graphs"


def signed(amount: float | None) -> str:
    if not amount:
        return "0"
    return f"{amount:+,.0f}" if 1000 <= abs(amount) < 1e12 else f"{amount:+.3g}"


def _table(causes: list[Cause]) -> pd.DataFrame:
    rows = [
        (
            *(c.column, c.contribution, c.unusual, *(c.interval or (None, None))),
            *(c.description, ", ".join(c.candidates), c.p_origin),
        )
        for c in causes
    ]
    names = ["column", "contribution", "unusual", "low", "high", "changed", "candidates", "p_origin"]
    return pd.DataFrame(rows, columns=names).astype(dict.fromkeys([*names[1:5], "p_origin"], float))
