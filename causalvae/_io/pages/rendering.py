"""What every page shares: templates that escape all that they are given, and the graph as inline SVG."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalvae._io import names, wording
from causalvae._io.graphs.dot import draw
from causalvae._io.graphs.graphviz import has_dot
from causalvae._io.graphs.looks import key
from causalvae._io.graphs.sketch import sketch
from causalvae._io.graphs.tags import tags_of
from causalvae._io.view import View


@dataclass(frozen=True)
class InlineDrawing:
    svg: str  # its groups `node0`, `node1`, … and `edge0`, `edge1`, … follow the order of the view
    key: list[tuple[str, str]]  # a colour and a phrase for each convention that it uses


def drawing(view: View) -> InlineDrawing:
    svg = draw(view, ".svg", key=False).decode() if has_dot() else sketch(view)
    return InlineDrawing(svg[svg.index("<svg") :], key(view, names.describe_nodes(view), tags_of(view)))


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    loader = PackageLoader("causalvae._io.pages")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.globals |= {"wording": wording, "names": names, "version": version("causalvae")}
    return pages
