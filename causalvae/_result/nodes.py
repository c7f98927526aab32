"""What there is to say about each node."""

from collections import defaultdict
from dataclasses import dataclass

from causalvae._result.view import View
from causalvae._result.wording import column_type
from causalvae._table.table import columns_by_node


@dataclass(frozen=True)
class Node:
    name: str
    type: str  # a column's type, or "vector" for a block of columns
    modality: str | None
    linked: bool  # by an edge of the view
    shifted_in: tuple[str, ...]  # domains


def describe_nodes(view: View) -> list[Node]:
    record = view.record
    first_column = {node: record.columns[first] for node, (first, *_) in columns_by_node(record.columns).items()}
    linked = {name for edge in view.edges for name in (edge.source, edge.target)}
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
        )
        for name in view.nodes
    ]
