"""A plain layered SVG for reports and notebooks where Graphviz is not installed."""

import html
import math
from statistics import fmean

import networkx as nx

from causalvae._io.graphs import looks
from causalvae._io.graphs.graphviz import printable
from causalvae._io.graphs.tags import Tags, tags_of
from causalvae._io.names import Node, describe_nodes
from causalvae._io.view import View

_ROW, _GAP, _HEIGHT, _LETTER, _PADDING = 46, 70, 26, 7.5, 24
_TAG_SIZE, _TAG_LETTER, _TAG_LINE = 10, 6, 11
_GOLDEN = 0.618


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
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left:.0f}" height="{height}" font-size="13"'
        f' viewBox="0 0 {left:.0f} {height}" font-family="Helvetica,Arial,sans-serif">{"".join(parts)}</svg>'
    )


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


def _arrow(start: complex, end: complex, look: looks.EdgeLook, lags: str | None = None) -> str:
    heading = (end - start) / abs(end - start)
    base = end - heading * (7 + look.width) if look.arrowhead else end
    wing = 1j * heading * (3 + look.width / 2)
    line = look.as_svg(f"M{_points(start)}L{_points(base)}", _points(end, base + wing, base - wing))
    at = 0.6 * start + 0.4 * end
    label = f'<text x="{at.real:.1f}" y="{at.imag - 4:.1f}" font-size="{_TAG_SIZE}" fill="{look.colour}">{lags}</text>'
    return line + label if lags else line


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
        f' stroke-width="{look.width}"{dashes}/><text x="{centre.real:.1f}" y="{top + 17.5:.1f}" text-anchor="middle"'
        f' fill="{look.ink}">{html.escape(printable(node.name))}</text>{below}'
    )
