"""The drawing in Graphviz's DOT language."""

import html
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from statistics import fmean

from causalvae._graph.dags import walk
from causalvae._graph.graph import Edge
from causalvae._io import verdict, wording
from causalvae._io.graphs import looks
from causalvae._io.graphs.graphviz import digraph, label, printable, quoted, render
from causalvae._io.graphs.tags import Tags, no_tags, tags_of
from causalvae._io.names import Node, describe_nodes
from causalvae._io.view import View

_FONT = '"Helvetica,Arial,sans-serif"'
_NODE_SIZE = 'width=0.4, height=0.34, margin="0.1,0.04"'
_SMALL_GRAPH = 16  # nodes
_SHORT_NAME = 4  # letters
_MOST_LABELLED_EDGES = 40
_MOST_LAYERED_EDGES = 600  # past this, a layered layout takes minutes
_LONGEST_LINE = 48
_HEAD = 0.2  # inches for each unit of arrowsize, with the outline and a margin


def to_dot(view: View) -> str:
    """Its nodes and edges are exactly the result's, so other programs can read it as data."""
    return _source(view, quoted, key=True, picture=False)


def draw(view: View, suffix: str, *, key: bool = True) -> bytes:
    # Graphviz copies whatever looks like an entity from an identifier into the SVG, which can make it ill-formed.
    source = _source(view, lambda name: quoted(name.replace("&", "&amp;")), key=key, picture=True)
    if suffix.lower() == ".png":
        inches = round(max(20, 2 * math.sqrt(len(view.nodes))))  # at most
        source = source.replace("graph [", f'graph [dpi=144, size="{inches},{inches}", ', 1)
    return render(source, suffix)


def _source(view: View, identifier: Callable[[str], str], *, key: bool, picture: bool) -> str:
    """Only a `picture` may leave edges out, or add invisible ones."""
    nodes, tags = describe_nodes(view), tags_of(view) if picture else no_tags(view)
    size = round(13 * _enlargement(nodes))
    edges = _drawn_edges(view, tags, picture)
    layout = _layout(view, list(edges.values()))
    lines = [
        f"graph {_attributes(layout | (_caption(view, nodes, tags) if key else {}))}",
        f'node [shape=box, style="rounded,filled", fontname={_FONT}, fontsize={size}, {_NODE_SIZE}]',
        f"edge [fontname={_FONT}, fontsize={size * 4 // 5}, arrowsize={0.75 * _enlargement(nodes) ** 0.7:.2f}]",
    ]
    # Every node is declared outside the clusters, since networkx's pydot reader does not look inside them.
    for number, (node, look) in enumerate(zip(nodes, looks.node_looks(view, nodes), strict=True)):
        lines.append(f"{identifier(node.name)} {_attributes(_node(number, node, look, tags, size))}")
    lines += _clusters(nodes, identifier, size, _runs_downwards(view.nodes))
    for number, edge in tags.drawn.items():
        lines.append(f"{identifier(edge.source)} -> {identifier(edge.target)} {_attributes(edges[number])}")
    if picture:
        lines += [f"{identifier(a)} -> {identifier(b)} [{marks}]" for a, b, marks in _added_edges(view, nodes, tags)]
    return digraph(lines)


def _drawn_edges(view: View, tags: Tags, picture: bool) -> dict[int, dict[str, object]]:
    """The attributes of each, by its number."""
    labelled, edges = len(tags.drawn) <= _MOST_LABELLED_EDGES, {}
    for number, edge in tags.drawn.items():
        own = _edge(number, edge, labelled, tags.lags.get(number)) | ({"lag": edge.lag} if view.record.in_time else {})
        edges[number] = own | (_drawn_only(view, edge) if picture else {})
    return edges


def _clusters(nodes: list[Node], identifier: Callable[[str], str], size: int, downwards: bool) -> Iterator[str]:
    """A frame around each modality. Graphviz lets edges cross its title, so that keeps away from where heads arrive."""
    groups, members = defaultdict(list), Counter(node.modality for node in nodes)
    for node in nodes:
        if node.modality and (node.modality != node.name or members[node.modality] > 1):  # else it names itself
            groups[node.modality].append(f"  {identifier(node.name)}")
    side = "b" if downwards else "t"
    look = f'labelloc={side}, labeljust=l, fontsize={size}, style=rounded, color="{looks.OUTLINE}", class=modality'
    for number, (modality, inside) in enumerate(groups.items()):
        yield from [f"subgraph cluster_{number} {{", f"  graph [label={label(modality)}, {look}]", *inside, "}"]


def _added_edges(view: View, nodes: list[Node], tags: Tags) -> Iterator[tuple[str, str, str]]:
    """Those that a given graph lacks, and invisible ones for the layout, each with its attributes."""
    for finding in looks.missing_edges(view):
        marks = f'color="{looks.MISSING}", fontcolor="{looks.MISSING}", style=dotted, penwidth=2.4, class=missing'
        marks += f', label=" {finding.strength:.2f}"' + (", dir=none" if finding.either_way else "")
        yield finding.source, finding.target, marks
    for upper, lower in _stacked(nodes, list(tags.drawn.values()), _runs_downwards(view.nodes)):
        yield upper, lower, "style=invis"


def _drawn_only(view: View, edge: Edge) -> dict[str, object]:
    """A program that reads the source would take a hollow head for a settled direction."""
    if looks.edge_look(edge).leaning:
        return {"dir": "forward"} | looks.hollow_head(edge)
    return looks.verdict_marks(view, edge)


def _enlargement(nodes: list[Node]) -> float:
    """A large drawing is shrunk to fit the page, so its text starts larger."""
    return min(2.4, max(1, len(nodes) / _SMALL_GRAPH) ** 0.4)


def _attributes(attributes: dict[str, object]) -> str:
    return "[" + ", ".join(f"{name}={value}" for name, value in attributes.items()) + "]"


def _layout(view: View, edges: list[dict[str, object]]) -> dict[str, object]:
    common = {"fontname": _FONT, "fontcolor": f'"{looks.INK}"', "pad": 0.2, "outputorder": "edgesfirst"}
    if len(edges) > _MOST_LAYERED_EDGES:
        return common | {"layout": "sfdp", "overlap": "false"}
    gap = 0.45 * max(1, len(edges) / 20) ** 0.4  # room for edges to cross between layers
    if view.record.verdict or any("label" in edge for edge in edges):  # a label stands halfway, and a head after it
        largest = max((float(str(edge.get("arrowsize", 0))) for edge in edges), default=0)
        gap = max(gap, 2 * _HEAD * largest)
    return common | {
        "rankdir": "TB" if _runs_downwards(view.nodes) else "LR",
        "nodesep": 0.16 if len(view.nodes) <= _SMALL_GRAPH else 0.08,
        "ranksep": round(gap, 2),
        "newrank": "true",
        "nslimit": 20,
    }


def _runs_downwards(names: Sequence[str]) -> bool:
    """Many wide names pack better one above another, with the graph running from left to right."""
    return len(names) <= _SMALL_GRAPH or fmean(map(len, names)) <= _SHORT_NAME


def _caption(view: View, nodes: list[Node], tags: Tags) -> dict[str, object]:
    """The caveat and the key. They are not nodes, so that the graph holds nothing but the user's columns."""
    rows = []
    if caveat := wording.caveat(view):
        rows.append(f'<font color="{looks.CAUTION}">{_markup(caveat)}</font>')
    if view.record.verdict and not view.record.verdict.contradicted:
        rows.append(_markup((verdict.outcome(view.record) or "").partition(":")[0].rstrip(".") + "."))
    if remark := wording.narrowing(view) if view.record.graph.edges else "No edges were found.":
        rows.append(_markup(remark))
    phrases = [f'<font color="{colour}">{_markup(phrase)}</font>' for colour, phrase in looks.key(view, nodes, tags)]
    rows += ["  ·  ".join(phrases[start : start + 4]) for start in range(0, len(phrases), 4)]
    size = round(10 * _enlargement(nodes) ** 1.3)
    return {"label": f"< <br/>{'<br/>'.join(rows)}>", "labelloc": "b", "fontsize": size} if rows else {}


def _markup(text: str) -> str:
    return html.escape(printable(text), quote=False).replace("\\", "\\\\")


def _node(number: int, node: Node, look: looks.NodeLook, tags: Tags, size: int) -> dict[str, object]:
    name = textwrap.fill(node.name, _LONGEST_LINE * 2 // 3) if len(node.name) > _LONGEST_LINE else node.name
    below = [
        " ".join(f'<font color="{looks.tag_colour(edge)}">{_markup(text)} </font>' for text, edge in line)
        for line in tags.lines(node.name)
    ]
    small = (f'<font point-size="{size * 3 // 4}">{line}</font>' for line in below)
    attributes: dict[str, object] = {
        "id": f"node{number}",
        "label": f"<{'<br/>'.join([*map(_markup, name.splitlines()), *small])}>" if below else label(name),
        "fillcolor": f'"{look.fill}"',
        "color": f'"{look.outline}"',
        "fontcolor": f'"{look.ink}"',
    }
    if look.oval or node.type == "vector":
        attributes |= {"shape": "ellipse" if look.oval else "box3d", "style": "filled"}
    if look.dashed:  # `observed` is DoWhy's mark
        attributes |= {"style": '"filled,dashed"', "penwidth": look.width, "observed": '"no"', "type": "hidden"}
    if node.shifted_in:
        attributes |= {"penwidth": look.width, "shifted": "true"}
    return attributes


def _edge(number: int, edge: Edge, labelled: bool, lags: str | None) -> dict[str, object]:
    look = looks.edge_look(edge)
    attributes: dict[str, object] = {
        "id": f"edge{number}",
        "color": f'"{look.stroke}"',
        "penwidth": look.width,
        **({"dir": "none"} if edge.oriented_by == "none" else {}),
        **({"style": "dashed"} if look.dashed else {}),
        **({} if edge.weight is None else {"slope": f"{edge.weight:.6f}"}),  # `weight` would steer the layout
        "strength": f"{edge.strength:.6f}",
        "oriented_by": edge.oriented_by,
        "support": edge.support,
        "confounding": edge.confounding,
    }
    for name in ("stability", "p_link", "p_arrow"):
        if (value := getattr(edge, name)) is not None:
            attributes[name] = f"{value:.6f}"
    share = f"{edge.stability:.0%}" if labelled and edge.stability is not None else None
    if words := " · ".join(filter(None, [lags, share])):
        attributes |= {"label": f'"  {words}  "', "fontcolor": f'"{look.colour}"'}
    return attributes


def _stacked(nodes: list[Node], edges: list[Edge], downwards: bool) -> list[tuple[str, str]]:
    """Invisible edges that fold the separate pieces of each modality into a block, instead of one long line."""
    causes, neighbours = defaultdict(list), defaultdict(list)
    for edge in edges:
        causes[edge.target].append(edge.source)
        neighbours[edge.target].append(edge.source)
        neighbours[edge.source].append(edge.target)
    layer: dict[str, int] = {}
    try:
        order = list(TopologicalSorter({node.name: causes[node.name] for node in nodes}).static_order())
    except CycleError:  # through time
        return _stacked([node for node in nodes if node.name not in neighbours], [], downwards)
    for name in order:
        layer[name] = 1 + max((layer[cause] for cause in causes[name]), default=0)
    left, pieces = {node.name: node.modality for node in nodes}, defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.type != "hidden"):
        if node.name in left:
            piece = sorted(walk(node.name, neighbours.__getitem__), key=layer.__getitem__)
            if len({left.pop(name) for name in piece}) == 1:
                pieces[node.modality].append(piece)
    return [pair for own in pieces.values() for pair in _in_columns(own, layer, downwards)]


def _in_columns(pieces: list[list[str]], layer: dict[str, int], downwards: bool) -> Iterator[tuple[str, str]]:
    """Each piece hangs from the one before it, until a column is full."""
    room = max(math.sqrt(sum(map(len, pieces))) / (1 if downwards else 1.3), *(layer[piece[-1]] for piece in pieces))
    bottom, used = "", math.inf
    for piece in sorted(pieces, key=lambda piece: -len(piece)):
        used += layer[piece[-1]]
        if used > room:
            used = layer[piece[-1]]
        else:
            yield from ((bottom, name) for name in piece if layer[name] == 1)
        bottom = piece[-1]
