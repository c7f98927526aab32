"""What a reader is told of a column or a node: its name in plain words, its type and its levels."""

from collections import defaultdict
from dataclasses import dataclass

from causalvae._data.columns.cells import as_number
from causalvae._data.table import Column, columns_by_node
from causalvae._data.time.forecasts import OF_A_FACTOR
from causalvae._errors import counted
from causalvae._io.view import View, ends_of
from causalvae._scm.record import Record

_NO_AND_YES = (("no", "yes"), ("n", "y"), ("false", "true"))


@dataclass(frozen=True)
class Node:
    name: str
    type: str  # a column's type, "vector" for a block of columns, or "hidden"
    modality: str | None
    linked: bool  # by an edge of the view
    shifted_in: tuple[str, ...]  # domains
    label: str | None = None


def describe_nodes(view: View) -> list[Node]:
    """The user's, then the hidden causes."""
    record = view.record
    first_column = {node: record.columns[first] for node, (first, *_) in columns_by_node(record.columns).items()}
    linked = ends_of(view.all_edges)
    shifted_in: dict[str, dict[str, None]] = defaultdict(dict)
    for shift in record.shifts:
        shifted_in[shift.node][shift.domain] = None
    return [
        Node(
            name=name,
            type="vector" if first_column[name].block else column_type(first_column[name]),
            modality=first_column[name].modality,
            linked=name in linked,
            shifted_in=tuple(shifted_in[name]),
            label=None if first_column[name].block else caption(first_column[name]),
        )
        for name in view.nodes
    ] + [Node(name, "hidden", None, name in linked, tuple(shifted_in[name])) for name in view.hidden]


def plain_name(record: Record, name: str) -> str:
    """A node that the model added, such as `@trend` or `rain@2`, in words. Any other keeps its name."""
    added = zip(record.added, record.timeline.given if record.timeline else (), strict=False)
    given = next((own for column, own in added if name in (column.name, column.node)), None)
    if given is None:
        return name
    if given.kind == "calendar":
        return f"the {given.term.replace('shape of', 'time of')}"
    if given.kind == "level":
        return f"each subject's usual {record.columns[given.source].node}"
    if given.kind == "forecast" and record.timeline and record.timeline.forecasts:
        column = record.timeline.forecasts.columns[given.source]
        what = "the shared movement" if column == OF_A_FACTOR else record.columns[column].node
        return f"what was expected of {what} ({counted(given.lag, 'step')} earlier)"
    what = record.columns[given.source].node if given.kind == "past" else f"shared movement {given.source + 1}"
    return f"{what} ({counted(given.lag, 'step')} earlier)"


def caption(column: Column) -> str | None:
    """Its label and its unit, if it has either."""
    if column.unit:
        return f"{column.label or column.name} ({column.unit})"
    return column.label


def title_of(record: Record, name: str) -> str:
    """What a page calls a column or a node: its caption, or else its name in plain words."""
    captions = (caption(column) for column in record.columns if column.name == name)
    return next(captions, None) or plain_name(record, name)


def column_type(column: Column) -> str:
    if column.kind == "number":
        return "number"
    if len(column.levels) == 2:
        return "binary"
    return "ordered category" if column.ordered else "category"


def contrast(column: Column) -> str | None:
    """Which way the signs at a binary column run, unless its levels say so. In the alphabet, "high" is below "low"."""
    levels = tuple(level.casefold() for level in column.levels)
    if len(levels) != 2 or levels in _NO_AND_YES or None not in map(as_number, levels):
        return None
    return f"{column.levels[1]} vs {column.levels[0]}"
