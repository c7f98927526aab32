"""Single cells so far out that they would be all of their column's variance."""

from dataclasses import replace

import numpy as np

from causalvae._data.table import Table

_LEAP = 20.0  # times as far from the median as the next cell
_LARGEST_SHARE = 0.005


def without_strays(table: Table) -> tuple[Table, tuple[str, ...]]:
    """The table with gaps in their place, and a note on each such column."""
    values, notes = table.values, []
    for position, (column, cells) in enumerate(zip(table.columns, table.values.T, strict=True)):
        seen = np.sort(cells[~np.isnan(cells)])
        if column.kind != "number" or len(seen) < 20:
            continue
        centre = (seen[(len(seen) - 1) // 2] + seen[len(seen) // 2]) / 2
        most = max(1, int(_LARGEST_SHARE * len(seen)))
        ends = np.concatenate([seen[: most + 1], seen[-most - 1 :]])
        farthest = np.sort(np.abs(ends - centre))[-most - 1 :]
        leaps = np.flatnonzero((farthest[1:] > _LEAP * farthest[:-1]) & (farthest[:-1] > 0))
        if len(leaps):
            stray = np.abs(cells - centre) > farthest[leaps[0]]
            values = values.copy() if values is table.values else values
            values[stray, position] = np.nan
            notes.append(
                f"Column {column.name!r} has {stray.sum()} value(s), such as {cells[stray].max():g}, over {_LEAP:g} "
                "times as far out as any other. They look like codes or slips, and were treated as gaps."
            )
    return replace(table, values=values), tuple(notes)
