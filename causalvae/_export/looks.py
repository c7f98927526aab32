"""How nodes and edges look in every drawing, and the key that explains it."""

import math
from dataclasses import dataclass
from itertools import cycle

from causalvae._result.nodes import Node
from causalvae._result.record import Edge
from causalvae._result.view import View

# Blue and vermilion stay apart under every common colour blindness.
RAISES, LOWERS, UNSIGNED = "#1f66b0", "#cf4418", "#6b7280"
INK, FAINT_INK, OUTLINE, SHIFTED = "#1f2430", "#6b7280", "#9aa3b2", "#a8700a"
CAUTION = "#9a3412"
_PLAIN_FILL, _TARGET_FILL = "#f6f7f9", "#ffe9a3"
_MODALITY_FILLS = ("#dcebf9", "#dff2df", "#f3e3f5", "#fde8d7", "#d9f2f0", "#f1f0cf", "#fadfe4", "#e4e2fa")
STABLE = 0.8
_FAINT = 0.35  # of the colour, on white; by eye, the palest at which the thinnest line still shows its sign
_SLOPED = 0.002  # of the strength; a U or a change of spread has an average slope of either sign by chance


@dataclass(frozen=True)
class EdgeLook:
    colour: str
    width: float
    dashed: bool
    arrowhead: bool
    faint: bool

    @property
    def stroke(self) -> str:
        """Mixed with white, not transparent, so that a line does not show through its own arrowhead."""
        share = _FAINT if self.faint else 1
        return "#" + bytes(round(255 - share * (255 - part)) for part in bytes.fromhex(self.colour[1:])).hex()


@dataclass(frozen=True)
class NodeLook:
    fill: str
    outline: str
    width: float
    ink: str
    oval: bool


def edge_look(edge: Edge) -> EdgeLook:
    weight = edge.weight or 0
    return EdgeLook(
        colour=UNSIGNED if weight**2 <= _SLOPED * edge.strength else RAISES if weight > 0 else LOWERS,
        width=round(0.5 + 3.5 * math.sqrt(max(edge.strength, 0)), 2),  # the root of a partial R² is a correlation
        dashed=edge.stability is not None and edge.stability < STABLE,
        arrowhead=edge.oriented_by != "none",
        faint=edge.support == "doubtful",
    )


def node_looks(view: View, nodes: list[Node]) -> list[NodeLook]:
    modalities = dict.fromkeys(column.modality for column in view.record.columns if column.modality)
    fills: dict[str | None, str] = dict(zip(modalities, cycle(_MODALITY_FILLS)))
    return [
        NodeLook(
            fill=_TARGET_FILL if node.name == view.target else fills.get(node.modality, _PLAIN_FILL),
            outline=SHIFTED if node.shifted_in else OUTLINE,
            width=3 if node.shifted_in else 1,
            ink=INK if node.linked or not view.edges else FAINT_INK,
            oval=node.type not in ("number", "vector"),
        )
        for node in nodes
    ]


def key(view: View, nodes: list[Node]) -> list[tuple[str, str]]:
    """A colour and a phrase for each convention that this drawing uses."""
    looks = [edge_look(edge) for edge in view.edges]
    colours = {look.colour for look in looks}
    entries = [
        (RAISES in colours, RAISES, "blue: raises"),
        (LOWERS in colours, LOWERS, "red: lowers"),
        (UNSIGNED in colours, UNSIGNED, "grey: no sign"),
        (bool(looks), INK, "wider: stronger"),
        (not all(look.arrowhead for look in looks), INK, "no arrowhead: direction open"),
        (any(look.faint for look in looks), INK, "faint: doubtful"),
        (any(look.dashed for look in looks), INK, f"dashed: stability under {STABLE:.0%}"),
        (any(node.type not in ("number", "vector") for node in nodes), INK, "oval: category"),
        (any(node.shifted_in for node in nodes), SHIFTED, "gold border: shifted between domains"),
    ]
    return [(colour, phrase) for used, colour, phrase in entries if used]
