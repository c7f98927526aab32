"""The graph as SVG markup to place in a page."""

from causalvae._export.dot import draw
from causalvae._export.graphviz import has_dot
from causalvae._export.sketch import sketch
from causalvae._result.view import View


def inline_svg(view: View) -> str:
    """Its groups `node0`, `node1`, … and `edge0`, `edge1`, … follow the order of the view."""
    if not has_dot():
        return sketch(view)
    document = draw(view, ".svg", key=False).decode()
    return document[document.index("<svg") :]
