"""The report, and the notebook's view."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import Any

from causalvae._errors import InputError, counted
from causalvae._graph.graph import Edge
from causalvae._io import names, wording
from causalvae._io.graphs.looks import edge_look
from causalvae._io.graphs.sketch import unrolled_svg
from causalvae._io.graphs.tags import Tags, tags_of
from causalvae._io.names import Node, describe_nodes
from causalvae._io.pages import block_plots
from causalvae._io.pages.edge_table import HEADINGS, edge_table, panel_figures, sentence
from causalvae._io.pages.effect_page import facts, is_from
from causalvae._io.pages.panels import Panel, images_by_section
from causalvae._io.pages.plots import LEVEL_COLOURS, curve_images, history_images, numbered_levels
from causalvae._io.pages.rendering import drawing, render
from causalvae._io.reproduce import command, with_corrections
from causalvae._io.view import View
from causalvae._queries.effects import text
from causalvae._queries.experiments import experiments
from causalvae._queries.questions import Question, questions
from causalvae._scm.record import Record
from causalvae._scm.summaries import Curve

# In the order of the page. Each is templates/sections/NAME.html, and is left out if it has no text and no panel.
SECTIONS = {
    "verdict": "What the tests found",
    "notes": "Notes",
    "correct": "Correct the graph",
    "unrolled": "Step by step",
    "edges": "Edges",
    "experiments": "The next experiment",
    "hidden": "Hidden causes",
    "checks": "Model checks",
    "domains": "Domains",
    "modalities": "Modalities",
    "blocks": "Wide blocks",
    "columns": "Columns",
    "curves": "Fitted curves",
    "training": "Training",
    "reproduce": "Reproduce",
}
_MOST_ADVICE = 5  # questions, and experiments
# Each lists the plots that it has for a record, and the section that each belongs to.
PANELS: tuple[Callable[[Record], Iterable[Panel]], ...] = (block_plots.panels,)


def notebook_html(view: View) -> str:
    return render("notebook.html", view=view, drawing=drawing(view), edges=edge_table(view))


def to_html(view: View) -> str:
    record, nodes, tags = view.record, describe_nodes(view), tags_of(view)
    for effect in view.effects:
        if not is_from(effect, record):
            raise InputError(f"The effect of {effect.cause!r} on {effect.outcome!r} is from another result.")
    asked = [_for_reader(question) for question in questions(record, view.edges, _MOST_ADVICE)]
    context = {
        "view": view,
        "record": record,
        "edges": edge_table(view),
        "hidden_edges": edge_table(view, hidden=True),
        "command": command(view),
        "corrections": with_corrections(record),
        "questions": asked,
        "experiments": experiments(record, view.target)[:_MOST_ADVICE],
        "curves": _curves(view),
        "unrolled": unrolled_svg(view),
        "level_colours": LEVEL_COLOURS,
        "history": history_images(record.training.history),
    }
    bodies = {name: render(f"sections/{name}.html", **context).strip() for name in SECTIONS}
    images = images_by_section(panel for source in PANELS for panel in source(record))
    return render(
        "report.html",
        view=view,
        record=record,
        sections=[(name, SECTIONS[name], body) for name, body in bodies.items() if body or images[name]],
        images=images,
        effects=[(text.sentence(effect), effect.notes, facts(record, effect)) for effect in view.effects],
        title=", ".join(PurePath(source).name for source in record.sources if source != "-"),
        drawing=drawing(view),
        headings={name: heading.words for name, heading in HEADINGS.items()},
        graph=_graph_for_script(view, nodes, tags) | {"questions": asked},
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
        "edges": [for_script(number, edge) for number, edge in enumerate(view.all_edges)],
    }


def _for_reader(question: Question) -> dict[str, Any]:
    replies = {"Yes": question.yes, "No": question.no}
    answers = [
        {"button": reply, "words": f"{question.text} {reply}", "statements": said}
        for reply, said in replies.items()
        if said
    ]
    return {"text": question.text, "gain": f"settles {counted(len(question.edges), 'arrow')}", "answers": answers}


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
