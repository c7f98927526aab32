"""The report and the notebook's view. Their templates escape everything that they are given."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalvae._io import wording
from causalvae._io.graphs.dot import draw
from causalvae._io.graphs.graphviz import has_dot
from causalvae._io.graphs.lags import unrolled_svg
from causalvae._io.graphs.looks import key
from causalvae._io.graphs.sketch import sketch
from causalvae._io.graphs.tags import tags_of
from causalvae._io.pages.effect_page import headline
from causalvae._io.pages.panels import Panel, images_by_section
from causalvae._io.pages.plots import LEVEL_COLOURS, curve_images, history_images, numbered_levels
from causalvae._io.view import View
from causalvae._io.wording import Node, describe_nodes, figures
from causalvae._scm.record import Record

# In the order of the page. Each is templates/sections/NAME.html, and is left out if it has no text and no panel.
SECTIONS = {
    "verdict": "Test of the graph",
    "unrolled": "Step by step",
    "notes": "Notes",
    "edges": "Edges",
    "hidden": "Hidden causes",
    "checks": "Model checks",
    "domains": "Domains",
    "modalities": "Modalities",
    "columns": "Columns",
    "curves": "Fitted curves",
    "training": "Training",
    "reproduce": "Reproduce",
}
# Each lists the plots that it has for a record, and the section that each belongs to.
PANELS: tuple[Callable[[Record], Iterable[Panel]], ...] = ()


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(wording=wording, **context)


@cache
def _environment() -> Environment:
    loader = PackageLoader("causalvae._io.pages")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def inline_svg(view: View) -> str:
    """Its groups `node0`, `node1`, … and `edge0`, `edge1`, … follow the order of the view. A tagged edge has none."""
    if not has_dot():
        return sketch(view)
    document = draw(view, ".svg", key=False).decode()
    return document[document.index("<svg") :]


def notebook_html(view: View) -> str:
    return render("notebook.html", view=view, svg=inline_svg(view), key=key(view, describe_nodes(view), tags_of(view)))


def to_html(view: View) -> str:
    record, nodes = view.record, describe_nodes(view)
    context = {
        "view": view,
        "record": record,
        "curves": _curves(view),
        "unrolled": unrolled_svg(view),
        "level_colours": LEVEL_COLOURS,
        "history": history_images(record.training.history),
        "version": version("causalvae"),
    }
    bodies = {name: render(f"sections/{name}.html", **context).strip() for name in SECTIONS}
    images = images_by_section(panel for source in PANELS for panel in source(record))
    return render(
        "report.html",
        view=view,
        record=record,
        sections=[(name, SECTIONS[name], body) for name, body in bodies.items() if body or images[name]],
        images=images,
        effects=list(map(headline, view.effects)),
        title=", ".join(PurePath(source).name for source in record.sources if source != "-"),
        svg=inline_svg(view),
        key=key(view, nodes, tags_of(view)),
        graph=_graph_for_script(view, nodes),
    )


def _graph_for_script(view: View, nodes: list[Node]) -> dict[str, Any]:
    number = {node.name: k for k, node in enumerate(nodes)}
    checks = view.record.checks
    flagged = {check.node for check in checks.nodes if check.flagged} if checks else set()
    noise = {name: f"{share:.0%}" for name, share in view.record.reading_noise.items()}
    return {
        "nodes": [asdict(node) | {"flagged": node.name in flagged, "noise": noise.get(node.name)} for node in nodes],
        "edges": [
            asdict(edge) | {"source": number[edge.source], "target": number[edge.target], "figures": figures(edge)}
            for edge in view.all_edges
        ],
    }


def _curves(view: View) -> dict[int, dict[str, Any]]:
    """By the edge's place in the view."""
    summaries = view.record.summaries
    saved = {(curve.source, curve.target): curve for curve in summaries.curves} if summaries else {}
    pairs = ((view.record.graph.unfolded(edge), edge.target) for edge in view.edges)
    shown = {k: saved[pair] for k, pair in enumerate(pairs) if pair in saved}
    images = curve_images(list(shown.values()))
    return {
        k: {
            "image": image,
            "levels": [series.level for series in curve.series if series.level is not None],
            "numbered": numbered_levels(curve),
        }
        for (k, curve), image in zip(shown.items(), images, strict=True)
    }
