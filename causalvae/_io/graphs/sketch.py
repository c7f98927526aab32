"""SVG that needs no Graphviz: a plain layered drawing for where it is not installed, and a series step by step."""

import html
import math
from statistics import fmean

import networkx as nx

from causalvae._io.graphs import looks
from causalvae._io.graphs.graphviz import printable
from causalvae._io.graphs.tags import Tags, tags_of
from causalvae._io.names import Node, describe_nodes
from causalvae._io.view import View, ends_of

_ROW, _GAP, _HEIGHT, _LETTER, _PADDING = 46, 70, 26, 7.5, 24
_TAG_SIZE, _TAG_LETTER, _TAG_LINE = 10, 6, 11
_GOLDEN = 0.618
_MOST_UNROLLED = 60  # nodes; beyond that no line can be followed by eye
_STEP_ROW, _STEP_COLUMN, _DOT = 34, 110, 6


def sketch(view: View) -> str:
    """The same identifiers and classes as Graphviz's drawing, so that the report can work with either."""
    nodes, tags = describe_nodes(view), tags_of(view)
    width = {node.name: _width(node, tags) for node in nodes}
    layers = _layers(nodes, tags)
    row = _ROW + _TAG_LINE * max(len(tags.lines(node.name)) for node in nodes)
    height = row * max(max(map(len, layers)) + 1, round(1.3 * len(layers)))
    centre, left = {}, _GAP / 4
    for depth, layer in enumerate(layers):
        widest = max(width[name] for name in layer)
        stagger = (0.5 + depth * _GOLDEN) % 1  # so that nodes do not line up and hide the edges that pass them
        for place, name in enumerate(layer):
            centre[name] = complex(left + widest / 2, _HEIGHT + (height - 2 * _HEIGHT) * (place + stagger) / len(layer))
        left += widest + _GAP
    parts = []
    for number, edge in tags.drawn.items():
        start, end = centre[edge.source] + width[edge.source] / 2, centre[edge.target] - width[edge.target] / 2
        if end.real < start.real:  # feedback over time, which runs a little below the way there
            start, end = start - width[edge.source] + 6j, end + width[edge.target] + 6j
        elif edge.lag:  # and a little above any edge within the step
            start, end = start - 10j, end - 10j
        arrow = _arrow(start, end, looks.edge_look(edge), tags.lags.get(number))
        parts.append(f'<g id="edge{number}" class="edge">{arrow}</g>')
    for number, (node, look) in enumerate(zip(nodes, looks.node_looks(view, nodes), strict=True)):
        box = _box(node, centre[node.name], width[node.name], look, tags)
        parts.append(f'<g id="node{number}" class="node">{box}</g>')
    return _svg(parts, round(left), height)


def unrolled_svg(view: View) -> str | None:
    """A row for each node and a column for each step, with the edges into the present."""
    linked = ends_of(view.edges)
    names = [name for name in view.nodes if name in linked]
    if not view.record.in_time or not 0 < len(names) <= _MOST_UNROLLED:
        return None
    lags, left = sorted({0, *(edge.lag for edge in view.edges)}, reverse=True), _LETTER * max(map(len, names)) + 30
    x = {lag: left + _STEP_COLUMN * at for at, lag in enumerate(lags)}
    y = {name: _STEP_ROW * (at + 1.3) for at, name in enumerate(names)}
    parts = [_text(x[lag], 16, f"t − {lag}" if lag else "t", "middle", looks.FAINT_INK) for lag in lags]
    ring = f'r="{_DOT}" fill="none" stroke="{looks.OUTLINE}"'
    for name in names:
        parts.append(_text(left - 18, y[name] + 4, name, "end", looks.INK))
        parts += [f'<circle cx="{x[lag]}" cy="{y[name]}" {ring}/>' for lag in lags]
    widest = 0.0
    for number, edge in reversed(list(enumerate(view.edges))):
        start, end = complex(x[edge.lag], y[edge.source]), complex(x[0], y[edge.target])
        # Within a step a line bows out to the right, and along a row it bows over the steps between.
        over = -0.5j * _STEP_ROW if x[0] - x[edge.lag] > _STEP_COLUMN else 0
        bow = over if edge.lag else 30 + 0.45 * abs(end - start)
        widest = max(widest, bow.real / 2)
        parts.append(f'<g data-edge="{number}">{_bowed_arrow(start, end, bow, looks.edge_look(edge))}</g>')
    return _svg(parts, round(x[0] + widest + 30), round(_STEP_ROW * (len(names) + 1)), ' role="img"')


def _svg(parts: list[str], width: int, height: int, more: str = "") -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-size="13" font-family="Helvetica,Arial,sans-serif"{more}>{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: str, anchor: str, colour: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{html.escape(printable(text))}</text>'


def _width(node: Node, tags: Tags) -> float:
    below = (_TAG_LETTER * len(" ".join(text for text, _ in line)) for line in tags.lines(node.name))
    return max([_LETTER * len(node.name), *below]) + _PADDING * (1 + (node.name in tags.of_cause))


def _layers(nodes: list[Node], tags: Tags) -> list[list[str]]:
    """Causes before effects, each node near its causes, and the unlinked nodes last."""
    graph = nx.DiGraph([(edge.source, edge.target) for edge in tags.drawn.values() if not edge.lag])
    for edge in (edge for edge in tags.drawn.values() if edge.lag):
        graph.add_nodes_from((edge.source, edge.target))
        if not nx.has_path(graph, edge.target, edge.source):
            graph.add_edge(edge.source, edge.target)
    graph.add_nodes_from(tags.of_cause)
    modality = {node.name: node.modality or "" for node in nodes}
    layers: list[list[str]] = []
    level: dict[str, float] = {}
    for generation in nx.topological_generations(graph):
        near = {name: fmean([level[cause] for cause in graph.predecessors(name)] or [0]) for name in generation}
        layers.append(sorted(generation, key=lambda name: (modality[name], near[name])))
        level |= {name: (place + 0.5) / len(generation) for place, name in enumerate(layers[-1])}
    unlinked = sorted((node.name for node in nodes if node.name not in graph), key=modality.__getitem__)
    depth = max([math.ceil(math.sqrt(2 * len(unlinked))), *map(len, layers)])
    return layers + [unlinked[start : start + depth] for start in range(0, len(unlinked), depth)]


def _points(*points: complex) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)


def _arrow(start: complex, end: complex, look: looks.EdgeLook, lags: str | None) -> str:
    heading = (end - start) / abs(end - start)
    base = end - heading * (7 + look.width) if look.arrowhead else end
    wing = 1j * heading * (3 + look.width / 2)
    line = look.as_svg(f"M{_points(start)}L{_points(base)}", _points(end, base + wing, base - wing))
    at = 0.6 * start + 0.4 * end
    label = f'<text x="{at.real:.1f}" y="{at.imag - 4:.1f}" font-size="{_TAG_SIZE}" fill="{look.colour}">{lags}</text>'
    return line + label if lags else line


def _bowed_arrow(start: complex, end: complex, bow: complex, look: looks.EdgeLook) -> str:
    """From the rim of one dot to that of another."""
    via = (start + end) / 2 + bow
    heading = (end - via) / abs(end - via)
    start, tip = start + _DOT * (via - start) / abs(via - start), end - _DOT * heading
    base, wing = tip - heading * (6 + look.width if look.arrowhead else 0), 1j * heading * (2.5 + look.width / 2)
    return look.as_svg(f"M{_points(start)}Q{_points(via, base)}", _points(tip, base + wing, base - wing))


def _box(node: Node, centre: complex, width: float, look: looks.NodeLook, tags: Tags) -> str:
    lines = tags.lines(node.name)
    height = _HEIGHT + _TAG_LINE * len(lines)
    top, dashes = centre.imag - height / 2, ' stroke-dasharray="5,3"' if look.dashed else ""
    below = "".join(
        f'<text x="{centre.real:.1f}" y="{top + 18.5 + _TAG_LINE * number:.1f}" text-anchor="middle"'
        f' font-size="{_TAG_SIZE}">'
        + " ".join(
            f'<tspan fill="{looks.tag_colour(edge)}">{html.escape(printable(text))}</tspan>' for text, edge in line
        )
        + "</text>"
        for number, line in enumerate(lines, 1)
    )
    return (
        f'<rect x="{centre.real - width / 2:.1f}" y="{top:.1f}" width="{width}"'
        f' height="{height}" rx="{width / 2 if look.oval else 6}" fill="{look.fill}" stroke="{look.outline}"'
        f' stroke-width="{look.width}"{dashes}/>{_text(centre.real, top + 17.5, node.name, "middle", look.ink)}{below}'
    )
