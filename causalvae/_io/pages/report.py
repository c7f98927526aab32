"""The report and the notebook's view. Their templates escape everything that they are given."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalvae._graph.graph import Edge
from causalvae._io import names, wording
from causalvae._io.graphs.dot import draw
from causalvae._io.graphs.graphviz import has_dot
from causalvae._io.graphs.lags import unrolled_svg
from causalvae._io.graphs.looks import edge_look, key
from causalvae._io.graphs.sketch import sketch
from causalvae._io.graphs.tags import Tags, tags_of
from causalvae._io.names import Node, describe_nodes
from causalvae._io.pages.edge_table import HEADINGS, edge_table, panel_figures, sentence
from causalvae._io.pages.effect_page import headline
from causalvae._io.pages.panels import Panel, images_by_section
from causalvae._io.pages.plots import LEVEL_COLOURS, curve_images, history_images, numbered_levels
from causalvae._io.reproduce import command, with_corrections
from causalvae._io.view import View
from causalvae._scm.record import Record
from causalvae._scm.summaries import Curve

# In the order of the page. Each is templates/sections/NAME.html, and is left out if it has no text and no panel.
SECTIONS = {
    "verdict": "What the tests found",
    "correct": "Correct the graph",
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
    return _environment().get_template(template).render(wording=wording, names=names, **context)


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
    legend = key(view, describe_nodes(view), tags_of(view))
    return render("notebook.html", view=view, svg=inline_svg(view), key=legend, edges=edge_table(view))


def to_html(view: View) -> str:
    record, nodes, tags = view.record, describe_nodes(view), tags_of(view)
    context = {
        "view": view,
        "record": record,
        "edges": edge_table(view),
        "hidden_edges": edge_table(view, hidden=True),
        "command": command(view),
        "corrections": with_corrections(record),
        "questions": [],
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
        key=key(view, nodes, tags),
        headings={name: heading.words for name, heading in HEADINGS.items()},
        graph=_graph_for_script(view, nodes, tags),
    )


def _graph_for_script(view: View, nodes: list[Node], tags: Tags) -> dict[str, Any]:
    record, place = view.record, {node.name: k for k, node in enumerate(nodes)}
    flagged = set(wording.misfits(record))
    noise = {name: f"{share:.0%}" for name, share in record.reading_noise.items()}

    def for_script(number: int, edge: Edge) -> dict[str, Any]:
        return {name: getattr(edge, name) for name in (*view.edge_columns, "lag")} | {
            "source": place[edge.source],
            "target": place[edge.target],
            "line": tags.line_of.get(number),
            "tag": None if number in tags.line_of else tags.tag_for(edge),
            "figures": panel_figures(record, edge),
            "sentence": sentence(record, edge),
        }

    return {
        "nodes": [asdict(node) | {"flagged": node.name in flagged, "noise": noise.get(node.name)} for node in nodes],
        "inTime": record.in_time,
        "questions": [],
        "edges": [for_script(number, edge) for number, edge in enumerate(view.all_edges)],
    }


def _curves(view: View) -> dict[int, dict[str, Any]]:
    """By the edge's place in the view."""
    summaries = view.record.summaries
    saved = {(curve.source, curve.target): curve for curve in summaries.curves} if summaries else {}
    pairs = ((view.record.graph.unfolded(edge), edge.target) for edge in view.edges)
    shown = {k: saved[pair] for k, pair in enumerate(pairs) if pair in saved}

    def captioned(curve: Curve, edge: Edge) -> Curve:
        source, target = (names.title_of(view.record, name) for name in (edge.source, edge.target))
        return replace(curve, source=f"{source}, earlier" if edge.lag else source, target=target)

    images = curve_images((captioned(own, view.edges[k]), edge_look(view.edges[k]).colour) for k, own in shown.items())
    return {
        k: {
            "image": image,
            "levels": [series.level for series in curve.series if series.level is not None],
            "numbered": numbered_levels(curve),
            "may_turn": len(curve.series) == 1 and not isinstance(curve.bins[0], str),
        }
        for (k, curve), image in zip(shown.items(), images, strict=True)
    }
