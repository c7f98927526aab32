"""The part of the graph that an effect rests on."""

from collections import defaultdict
from dataclasses import replace

from causalvae._data.table import Column
from causalvae._graph.graph import Edge
from causalvae._io.view import View
from causalvae._io.wording import comma_list
from causalvae._queries.effects.effect import Effect
from causalvae._scm.record import Record

_MOST_APART = 3  # adjusted columns that are drawn one by one
_MOST_NAMED = 10  # in a group's box


def relevant_part(record: Record, effect: Effect) -> View:
    """The paths, and how the columns adjusted for, the instrument and the hidden causes are tied to them."""
    outcome = next(column.node for column in record.columns if column.name == effect.outcome)
    core = {effect.cause, outcome, *(node for path in effect.paths for node in path)}
    if effect.first_stage:
        core.add(effect.first_stage.instrument)
    shown = {*core, *effect.adjusted_for, *effect.hidden}
    shown |= {edge.source for edge in record.hidden_edges if edge.target in core}

    def kept(edges: tuple[Edge, ...]) -> tuple[Edge, ...]:
        return tuple(e for e in edges if {e.source, e.target} <= shown and {e.source, e.target} & core)

    nodes, hidden = (tuple(name for name in names if name in shown) for names in (record.nodes, record.hidden))
    view = View(record, nodes, kept(record.edges), outcome, hidden=hidden, hidden_edges=kept(record.hidden_edges))
    adjusted = [name for name in nodes if name not in core]
    return _grouped(view, adjusted, effect.cause) if len(adjusted) > _MOST_APART else view


def _grouped(view: View, adjusted: list[str], cause: str) -> View:
    """With one box for the columns that are tied to the cause, one for those tied to the rest, and one for both."""
    ties: dict[str, list[Edge]] = {name: [] for name in adjusted}
    for edge in view.edges:
        if edge.source in ties:
            ties[edge.source].append(edge)
        elif edge.target in ties:  # it is adjusted for, so its arrow was not taken as settled
            ties[edge.target].append(replace(edge, source=edge.target, target=edge.source, oriented_by="none"))
    by_role = defaultdict(list)
    for name, own in ties.items():
        by_role[frozenset(edge.target == cause for edge in own)].append(name)
    boxes = {f"adjusted for: {comma_list(members, _MOST_NAMED)}": members for members in by_role.values()}
    edges = [edge for edge in view.edges if edge.source not in ties and edge.target not in ties]
    for box, members in boxes.items():
        edges += _merged(box, [edge for name in members for edge in ties[name]])
    return replace(
        view,
        record=replace(view.record, columns=view.record.columns + tuple(map(Column, boxes))),
        nodes=(*(name for name in view.nodes if name not in ties), *boxes),
        edges=tuple(edges),
    )


def _merged(box: str, edges: list[Edge]) -> list[Edge]:
    """One unsigned edge to each target, as strong as the strongest, and open only if all are."""
    by_target = defaultdict(list)
    for edge in edges:
        by_target[edge.target].append(edge)
    merged = []
    for target, own in by_target.items():
        oriented_by = next((edge.oriented_by for edge in own if edge.oriented_by != "none"), "none")
        merged.append(Edge(box, target, strength=max(edge.strength for edge in own), oriented_by=oriented_by))
    return merged
