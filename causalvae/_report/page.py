"""The report."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from causalvae._export.looks import key
from causalvae._report.picture import inline_svg
from causalvae._report.plots import LEVEL_COLOURS, curve_images, history_images, numbered_levels
from causalvae._report.templating import render
from causalvae._result.nodes import Node, describe_nodes
from causalvae._result.view import View
from causalvae._result.wording import figures


def to_html(view: View) -> str:
    record, nodes = view.record, describe_nodes(view)
    return render(
        "report.html",
        view=view,
        record=record,
        title=", ".join(PurePath(source).name for source in record.sources if source != "-"),
        svg=inline_svg(view),
        key=key(view, nodes),
        graph=_graph_for_script(view, nodes),
        curves=_curves(view),
        level_colours=LEVEL_COLOURS,
        history=history_images(record.training.history),
        version=version("causalvae"),
    )


def _graph_for_script(view: View, nodes: list[Node]) -> dict[str, Any]:
    number = {node.name: k for k, node in enumerate(nodes)}
    checks = view.record.checks
    flagged = {check.node for check in checks.nodes if check.flagged} if checks else set()
    return {
        "nodes": [asdict(node) | {"flagged": node.name in flagged} for node in nodes],
        "edges": [
            asdict(edge) | {"source": number[edge.source], "target": number[edge.target], "figures": figures(edge)}
            for edge in view.edges
        ],
    }


def _curves(view: View) -> dict[int, dict[str, Any]]:
    """By the edge's place in the view."""
    summaries = view.record.summaries
    saved = {(curve.source, curve.target): curve for curve in summaries.curves} if summaries else {}
    shown = {k: saved[pair] for k, edge in enumerate(view.edges) if (pair := (edge.source, edge.target)) in saved}
    images = curve_images(list(shown.values()))
    return {
        k: {
            "image": image,
            "levels": [series.level for series in curve.series if series.level is not None],
            "numbered": numbered_levels(curve),
        }
        for (k, curve), image in zip(shown.items(), images, strict=True)
    }
