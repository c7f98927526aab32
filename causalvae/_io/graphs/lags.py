"""Time in drawings: lags on edges, and a column's own past and calendar under its name."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from causalvae._graph.graph import Edge
from causalvae._io.view import View

OWN_PAST = "past"
_CYCLES = {"year": "year", "month": "year", "quarter": "year", "weekday": "week", "day": "day"}


def merged(drawn: dict[int, Edge]) -> tuple[dict[int, int], dict[int, str]]:
    """The line that stands for each edge, and the lines' labels.

    A pair's edges of one sign share the line of the strongest. No loop is drawn.
    """
    alike = defaultdict(list)
    for number, edge in drawn.items():
        if edge.source != edge.target:
            alike[edge.source, edge.target, np.sign(edge.weight or 0), edge.oriented_by == "none"].append(number)
    lags = {numbers[0]: sorted(drawn[number].lag for number in numbers) for numbers in alike.values()}
    lagged = {frozenset((edge.source, edge.target)) for edge in drawn.values() if edge.lag}

    def pair(number: int) -> frozenset[str]:
        return frozenset((drawn[number].source, drawn[number].target))

    labels = {number: f"lag {', '.join(map(str, own))}" for number, own in lags.items() if pair(number) in lagged}
    return {number: numbers[0] for numbers in alike.values() for number in numbers}, labels


def under_names(view: View) -> dict[str, list[tuple[str, Edge]]]:
    """For each node, a word for its own past and for each part of the calendar, with an edge to colour it by."""
    record, words = view.record, defaultdict[str, dict[str, Edge]](dict)
    for edge in view.edges:
        if edge.source == edge.target:
            words[edge.target].setdefault(OWN_PAST, edge)
    given = zip(record.added, record.timeline.given if record.timeline else (), strict=False)
    term_of = {column.node: own.term.split()[-1] for column, own in given if own.term}
    for edge in sorted((e for e in record.graph.edges if e.source in term_of), key=lambda e: term_of[e.source]):
        words[edge.target].setdefault(_CYCLES.get(term_of[edge.source], "trend"), replace(edge, weight=None))
    return {name: list(own.items()) for name, own in words.items()}
