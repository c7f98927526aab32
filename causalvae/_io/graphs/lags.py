"""Time in drawings: lags on edges, a column's own past and calendar under its name, and the graph step by step."""

import html
from collections import defaultdict
from dataclasses import replace

import numpy as np

from causalvae._graph.graph import Edge
from causalvae._io.graphs.graphviz import printable
from causalvae._io.view import View

OWN_PAST = "past"
_CYCLES = {"year": "year", "month": "year", "quarter": "year", "weekday": "week", "day": "day"}
_MOST_UNROLLED = 60  # nodes; beyond that no line can be followed by eye
_ROW, _COLUMN, _LETTER, _DOT = 34, 110, 7.5, 6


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


def unrolled_svg(view: View) -> str | None:
    """A row for each node and a column for each step, with the edges into the present."""
    from causalvae._io.graphs.looks import FAINT_INK, INK, OUTLINE, edge_look

    linked = {name for edge in view.edges for name in (edge.source, edge.target)}
    names = [name for name in view.nodes if name in linked]
    if not view.record.in_time or not 0 < len(names) <= _MOST_UNROLLED:
        return None
    lags, left = sorted({0, *(edge.lag for edge in view.edges)}, reverse=True), _LETTER * max(map(len, names)) + 30
    x, y = (
        {lag: left + _COLUMN * at for at, lag in enumerate(lags)},
        {n: _ROW * (at + 1.3) for at, n in enumerate(names)},
    )
    parts = [_text(x[lag], 16, f"t − {lag}" if lag else "t", "middle", FAINT_INK) for lag in lags]
    for name in names:
        parts.append(_text(left - 18, y[name] + 4, name, "end", INK))
        parts += [f'<circle cx="{x[lag]}" cy="{y[name]}" r="{_DOT}" fill="none" stroke="{OUTLINE}"/>' for lag in lags]
    widest = 0.0
    for number, edge in reversed(list(enumerate(view.edges))):
        look, start, end = edge_look(edge), complex(x[edge.lag], y[edge.source]), complex(x[0], y[edge.target])
        # Within a step a line bows out to the right, and along a row it bows over the steps between.
        over = -0.5j * _ROW if x[0] - x[edge.lag] > _COLUMN else 0
        bow = over if edge.lag else 30 + 0.45 * abs(end - start)
        via, widest = (start + end) / 2 + bow, max(widest, bow.real / 2)
        heading = (end - via) / abs(end - via)
        start, tip = start + _DOT * (via - start) / abs(via - start), end - _DOT * heading
        base, wing = tip - heading * (6 + look.width if look.arrowhead else 0), 1j * heading * (2.5 + look.width / 2)
        arrow = look.as_svg(
            f"M{_at(start)}Q{_at(via)} {_at(base)}", f"{_at(tip)} {_at(base + wing)} {_at(base - wing)}"
        )
        parts.append(f'<g data-edge="{number}">{arrow}</g>')
    width, height = round(x[0] + widest + 30), round(_ROW * (len(names) + 1))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-size="13" font-family="Helvetica,Arial,sans-serif" role="img">{"".join(parts)}</svg>'
    )


def _at(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _text(x: float, y: float, text: str, anchor: str, colour: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{html.escape(printable(text))}</text>'
