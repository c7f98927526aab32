"""The drawing, in Graphviz's DOT language."""

import html
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from causalvae._export import looks
from causalvae._export.graphviz import label, printable, quoted, render
from causalvae._result import wording
from causalvae._result.nodes import Node, describe_nodes
from causalvae._result.record import Edge
from causalvae._result.view import View

_FONT = '"Helvetica,Arial,sans-serif"'
_NODE_SIZE = 'width=0.4, height=0.34, margin="0.1,0.04"'
_SMALL_GRAPH = 16  # nodes
_SHORT_NAME = 4  # letters
_MOST_LABELLED_EDGES = 40
_MOST_LAYERED_EDGES = 600  # past this, a layered layout takes minutes
_LONGEST_LINE = 48


def to_dot(view: View) -> str:
    """Its nodes and edges are exactly the result's, so other programs can read it as data."""
    return _source(view, quoted, key=True, tile_unlinked=False)


def draw(view: View, suffix: str, *, key: bool = True) -> bytes:
    # Graphviz copies whatever looks like an entity from an identifier into the SVG, which can make it ill-formed.
    source = _source(view, lambda name: quoted(name.replace("&", "&amp;")), key=key, tile_unlinked=True)
    if suffix.lower() == ".png":
        inches = round(max(20, 2 * math.sqrt(len(view.nodes))))  # at most
        source = source.replace("graph [", f'graph [dpi=144, size="{inches},{inches}", ', 1)
    return render(source, suffix)


def _source(view: View, identifier: Callable[[str], str], *, key: bool, tile_unlinked: bool) -> str:
    nodes = describe_nodes(view)
    groups, members = defaultdict(list), Counter(node.modality for node in nodes)
    for node in nodes:
        if node.modality and (node.modality != node.name or members[node.modality] > 1):  # else it names itself
            groups[node.modality].append(identifier(node.name))
    size = round(13 * _enlargement(nodes))
    lines = [
        f"graph {_attributes(_layout(view) | _caption(view, nodes, key))}",
        f'node [shape=box, style="rounded,filled", fontname={_FONT}, fontsize={size}, {_NODE_SIZE}]',
        f"edge [fontname={_FONT}, fontsize={size * 4 // 5}, arrowsize={0.75 * _enlargement(nodes) ** 0.7:.2f}]",
    ]
    # Every node is declared outside the clusters, since networkx's pydot reader does not look inside them.
    for number, (node, look) in enumerate(zip(nodes, looks.node_looks(view, nodes), strict=True)):
        lines.append(f"{identifier(node.name)} {_attributes(_node(number, node, look))}")
    for number, (modality, inside) in enumerate(groups.items()):
        frame = {
            "label": label(modality),
            "labelloc": "t",
            "labeljust": "l",
            "fontsize": size + 3,
            "style": "rounded",
        }
        frame |= {"color": f'"{looks.OUTLINE}"', "class": "modality"}
        lines += [f"subgraph cluster_{number} {{", f"  graph {_attributes(frame)}", *(f"  {m}" for m in inside), "}"]
    labelled = len(view.edges) <= _MOST_LABELLED_EDGES
    for number, edge in enumerate(view.edges):
        attributes = _attributes(_edge(number, edge, labelled))
        lines.append(f"{identifier(edge.source)} -> {identifier(edge.target)} {attributes}")
    if tile_unlinked:
        lines += [f"{identifier(a)} -> {identifier(b)} [style=invis]" for a, b in _tiling(nodes)]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"  # DoWhy refuses a graph with a name


def _enlargement(nodes: list[Node]) -> float:
    """A large drawing is shrunk to fit the page, so its text starts larger."""
    return min(2.4, max(1, len(nodes) / _SMALL_GRAPH) ** 0.4)


def _attributes(attributes: dict[str, object]) -> str:
    return "[" + ", ".join(f"{name}={value}" for name, value in attributes.items()) + "]"


def _layout(view: View) -> dict[str, object]:
    common = {"fontname": _FONT, "fontcolor": f'"{looks.INK}"', "pad": 0.2, "outputorder": "edgesfirst"}
    if len(view.edges) > _MOST_LAYERED_EDGES:
        return common | {"layout": "sfdp", "overlap": "false"}
    return common | {
        "rankdir": "TB" if _runs_downwards(view.nodes) else "LR",
        "nodesep": 0.16 if len(view.nodes) <= _SMALL_GRAPH else 0.08,
        "ranksep": round(0.45 * max(1, len(view.edges) / 20) ** 0.4, 2),  # room for edges to cross between layers
        "newrank": "true",
        "nslimit": 20,
    }


def _runs_downwards(names: Sequence[str]) -> bool:
    """Many wide names pack better one above another, with the graph running from left to right."""
    return len(names) <= _SMALL_GRAPH or fmean(map(len, names)) <= _SHORT_NAME


def _caption(view: View, nodes: list[Node], key: bool) -> dict[str, object]:
    """The caveat and the key. They are not nodes, so that the graph holds nothing but the user's columns."""
    rows = []
    if caveat := wording.caveat(view):
        rows.append(f'<font color="{looks.CAUTION}">{_markup(caveat)}</font>')
    if key:
        if remark := wording.narrowing(view) if view.record.edges else "No edges were found.":
            rows.append(_markup(remark))
        phrases = [f'<font color="{colour}">{phrase}</font>' for colour, phrase in looks.key(view, nodes)]
        rows += ["  ·  ".join(phrases[start : start + 4]) for start in range(0, len(phrases), 4)]
    size = round(10 * _enlargement(nodes) ** 1.3)
    return {"label": f"< <br/>{'<br/>'.join(rows)}>", "labelloc": "b", "fontsize": size} if rows else {}


def _markup(text: str) -> str:
    return html.escape(printable(text), quote=False).replace("\\", "\\\\")


def _node(number: int, node: Node, look: looks.NodeLook) -> dict[str, object]:
    long = len(node.name) > _LONGEST_LINE
    attributes: dict[str, object] = {
        "id": f"node{number}",
        "label": label(textwrap.fill(node.name, _LONGEST_LINE * 2 // 3) if long else node.name),
        "fillcolor": f'"{look.fill}"',
        "color": f'"{look.outline}"',
        "fontcolor": f'"{look.ink}"',
    }
    if look.oval or node.type == "vector":
        attributes |= {"shape": "ellipse" if look.oval else "box3d", "style": "filled"}
    if node.shifted_in:
        attributes |= {"penwidth": look.width, "shifted": "true"}
    return attributes


def _edge(number: int, edge: Edge, labelled: bool) -> dict[str, object]:
    look = looks.edge_look(edge)
    attributes: dict[str, object] = {
        "id": f"edge{number}",
        "color": f'"{look.stroke}"',
        "penwidth": look.width,
        **({} if look.arrowhead else {"dir": "none"}),
        **({"style": "dashed"} if look.dashed else {}),
        **({} if edge.weight is None else {"slope": f"{edge.weight:.6f}"}),  # `weight` would steer the layout
        "strength": f"{edge.strength:.6f}",
        "oriented_by": edge.oriented_by,
        "support": edge.support,
    }
    if edge.stability is not None:
        attributes["stability"] = f"{edge.stability:.6f}"
        if labelled:
            attributes |= {"label": f'" {edge.stability:.0%}"', "fontcolor": f'"{look.colour}"'}
    return attributes


def _tiling(nodes: list[Node]) -> list[tuple[str, str]]:
    """Invisible edges that fold the unlinked nodes of each modality into a block, instead of one long line."""
    unlinked = defaultdict(list)
    for node in nodes:
        if not node.linked:
            unlinked[node.modality].append(node.name)
    pairs: list[tuple[str, str]] = []
    downwards = _runs_downwards([node.name for node in nodes])
    for names in unlinked.values():
        chains = math.ceil(math.sqrt(len(names)) * (1 if downwards else 1.3))
        pairs += zip(names, names[chains:], strict=False)
    return pairs
