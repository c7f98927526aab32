"""How nodes and edges look in every drawing, and the key that explains it."""

import math
from dataclasses import dataclass
from itertools import cycle

from causalvae._graph.graph import Edge
from causalvae._io.graphs.tags import Tags
from causalvae._io.names import Node
from causalvae._io.view import View
from causalvae._scm.checks.verdict import Finding

# Blue and vermilion stay apart under every common colour blindness.
RAISES, LOWERS, UNSIGNED = "#1f66b0", "#cf4418", "#6b7280"
INK, FAINT_INK, OUTLINE, SHIFTED = "#1f2430", "#6b7280", "#9aa3b2", "#a8700a"
CAUTION, MISSING = "#9a3412", "#b5179e"
HIDDEN, _HIDDEN_FILL = "#6d3fb3", "#f1ebfb"
_PLAIN_FILL, _TARGET_FILL = "#f6f7f9", "#ffe9a3"
_MODALITY_FILLS = ("#dcebf9", "#dff2df", "#f3e3f5", "#fde8d7", "#d9f2f0", "#f1f0cf", "#fadfe4", "#e4e2fa")
SURE_LINK = 0.8  # the chance or stability under which a line is dashed
_LEANING = 0.65  # the chance from which an open edge shows its likelier direction: about two to one
_FAINT = 0.35  # of the colour, on white; by eye, the palest at which the thinnest line still shows its sign
_SLOPED = 0.002  # of the strength; a change of spread alone has a slope of either sign by chance


@dataclass(frozen=True)
class EdgeLook:
    colour: str
    width: float
    dashed: bool
    arrowhead: bool
    leaning: bool  # the direction is open, so the head is hollow
    faint: bool

    @property
    def stroke(self) -> str:
        """Mixed with white, not transparent, so that a line does not show through its own arrowhead."""
        share = _FAINT if self.faint else 1
        return "#" + bytes(round(255 - share * (255 - part)) for part in bytes.fromhex(self.colour[1:])).hex()

    def as_svg(self, path: str, head: str) -> str:
        """Given the line's path and the points of its arrowhead."""
        dashes = ' stroke-dasharray="5,3"' if self.dashed else ""
        line = f'<path d="{path}" fill="none" stroke="{self.stroke}" stroke-width="{self.width}"{dashes}/>'
        fill = "white" if self.leaning else self.stroke
        return f'{line}<polygon points="{head}" fill="{fill}" stroke="{self.stroke}"/>' if self.arrowhead else line


@dataclass(frozen=True)
class NodeLook:
    fill: str
    outline: str
    width: float
    ink: str
    oval: bool
    dashed: bool


def sign_of(edge: Edge) -> int:
    weight = edge.weight or 0
    return 0 if weight**2 <= _SLOPED * edge.strength else 1 if weight > 0 else -1


def edge_look(edge: Edge) -> EdgeLook:
    leaning = edge.oriented_by == "none" and (edge.p_arrow or 0) >= _LEANING
    return EdgeLook(
        colour={1: RAISES, -1: LOWERS, 0: UNSIGNED}[sign_of(edge)],
        width=round(0.5 + 3.5 * math.sqrt(max(edge.strength, 0)), 2),  # the root of a partial R² is a correlation
        dashed=any(chance is not None and chance < SURE_LINK for chance in (edge.p_link, edge.stability)),
        arrowhead=leaning or edge.oriented_by != "none",
        leaning=leaning,
        faint=edge.support == "doubtful",
    )


def node_looks(view: View, nodes: list[Node]) -> list[NodeLook]:
    modalities = dict.fromkeys(column.modality for column in view.record.columns if column.modality)
    fills: dict[str | None, str] = dict(zip(modalities, cycle(_MODALITY_FILLS)))

    def look(node: Node) -> NodeLook:
        hidden = node.type == "hidden"
        fill = _HIDDEN_FILL if hidden else fills.get(node.modality, _PLAIN_FILL)
        return NodeLook(
            fill=_TARGET_FILL if node.name == view.target else fill,
            outline=SHIFTED if node.shifted_in else HIDDEN if hidden else OUTLINE,
            width=3 if node.shifted_in else 1.6 if hidden else 1,
            ink=HIDDEN if hidden else INK if node.linked or not view.all_edges else FAINT_INK,
            oval=node.type not in ("number", "vector"),
            dashed=hidden,
        )

    return list(map(look, nodes))


def tag_colour(edge: Edge | None) -> str:
    return FAINT_INK if edge is None else edge_look(edge).stroke


def key(view: View, nodes: list[Node], tags: Tags) -> list[tuple[str, str]]:
    """A colour and a phrase for each convention that this drawing uses."""
    looks = [edge_look(edge) for edge in tags.drawn.values()]
    colours = {edge_look(edge).colour for edge in view.all_edges}
    tag = next(iter(tags.of_cause.values()), "")
    judged = [verdict_marks(view, edge) for edge in view.edges]
    entries = [
        (RAISES in colours, RAISES, "blue: raises"),
        (LOWERS in colours, LOWERS, "red: lowers"),
        (UNSIGNED in colours, UNSIGNED, "grey: no single sign"),
        (bool(looks), INK, "wider: stronger"),
        (any(look.leaning for look in looks), INK, "hollow head: the likelier way, but open"),
        (not all(look.arrowhead for look in looks), INK, "no head: could point either way"),
        (any(look.dashed for look in looks), INK, f"dashed: link under {SURE_LINK:.0%} sure"),
        (any(look.faint for look in looks), INK, "faint: a poor fit could explain it"),
        (any(node.type not in ("number", "vector", "hidden") for node in nodes), INK, "oval: category"),
        (bool(missing_edges(view)), MISSING, "dotted: missing edge, with its strength"),
        (any("label" in marks for marks in judged), CAUTION, "×: not needed"),
        (any("arrowhead" in marks for marks in judged), INK, "hollow head: reversible"),
        (bool(tags.lags), INK, "lag: steps from cause to effect"),
        (bool(tags.in_time), INK, "under a name: its own past, trend and cycles"),
        (bool(view.hidden), HIDDEN, "dashed oval: hidden cause"),
        (bool(tag), HIDDEN, f"{tag} under a name: an arrow from {tag}"),
        (any(node.shifted_in for node in nodes), SHIFTED, "gold border: shifted between domains"),
    ]
    return [(colour, phrase) for used, colour, phrase in entries if used]


def missing_edges(view: View) -> list[Finding]:
    missing = view.record.verdict.missing if view.record.verdict else ()
    return [finding for finding in missing if finding.source in view.nodes and finding.target in view.nodes]


def hollow_head(edge: Edge) -> dict[str, object]:
    """Graphviz outlines a head with the line's own width, which would fill one of the usual size."""
    return {"arrowhead": "empty", "arrowsize": round(0.7 + 0.3 * edge_look(edge).width, 2)}


def verdict_marks(view: View, edge: Edge) -> dict[str, object]:
    """The marks of `fit`'s verdict on an edge."""
    verdict, pair = view.record.verdict, (edge.source, edge.target)
    marks = hollow_head(edge) if verdict and pair in verdict.reversible else {}
    if verdict and any(pair == (finding.source, finding.target) for finding in verdict.needless):
        marks |= {"label": '" ×"', "fontcolor": f'"{CAUTION}"'}
    return marks
