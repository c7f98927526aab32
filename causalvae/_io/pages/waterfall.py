"""An explanation's pictures: a waterfall of the shares, the paths from the causes to the target, and a page of both."""

import io
import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import matplotlib.image
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalvae._graph.dags import steps_to
from causalvae._graph.graph import CausalGraph
from causalvae._io.graphs.graphviz import digraph, has_dot, label, printable, render
from causalvae._io.graphs.looks import FAINT_INK, INK, LOWERS, OUTLINE, RAISES
from causalvae._io.pages.explanation import CAUSES_SHOWN, signed, title
from causalvae._io.pages.plots import DPI, as_file, data_uri, label_rows, styled
from causalvae._queries.explain.attribution import Cause

if TYPE_CHECKING:
    from causalvae._io.pages.explanation import Explanation

_MOST_NODES = 18  # beyond which only the paths are drawn
_LETTERS = 30  # in a line of a name
_WIDTH, _BAR = 8.0, 0.48  # inches
_NODES = 'node [shape=box, style="rounded,filled", fontname="Helvetica,Arial,sans-serif", fontsize=11, height=0.35]'
_EDGES = 'edge [arrowsize=0.7, fontname="Helvetica,Arial,sans-serif"]'
_CAUSE_FILL, _TARGET_FILL, _PLAIN_FILL, _PALE = "#fde3d3", "#ffe9a3", "#f6f7f9", "#cfd4dc"


def content(explanation: "Explanation", suffix: str) -> bytes | str:
    account = explanation._account
    if suffix == ".dot":
        return paths_dot(explanation)
    if suffix != ".html":
        return _picture(explanation, suffix, whole=True)
    from causalvae._io.pages.rendering import render as page

    graph = data_uri(render(paths_dot(explanation), ".svg")) if has_dot() and account.causes else None
    bars = data_uri(_picture(explanation, ".svg", whole=False))
    return page("explanation.html", explanation=explanation, account=account, bars=bars, graph=graph)


def _picture(explanation: "Explanation", suffix: str, whole: bool) -> bytes:
    """A `whole` one has the headline above the bars and, where Graphviz is installed, the paths below."""
    account = explanation._account
    drawn = whole and has_dot() and bool(account.causes)
    source = paths_dot(explanation).replace("graph [", f'graph [dpi={DPI}, size="{2 * _WIDTH},{_WIDTH}", ', 1)
    graph = matplotlib.image.imread(io.BytesIO(render(source, ".png"))) if drawn else None
    with styled(9.5):
        figure = Figure(layout="constrained")
        heights = [0.0] if graph is None else [0.0, graph.shape[0] * min(1 / DPI, _WIDTH / graph.shape[1])]
        upper, *lower = figure.subfigures(len(heights), 1, squeeze=False)[:, 0]
        axes = upper.subplots()
        (_waterfall if account.change_interval else _ranking)(axes, explanation)
        heights[0] = 0.6 + _BAR * len(axes.get_yticks()) + 0.5 * whole
        figure.set_size_inches(_WIDTH, sum(heights))
        upper._subplotspec.get_gridspec().set_height_ratios(heights)  # type: ignore[attr-defined]
        if whole:
            lines = filter(None, [explanation._headline(), explanation._verdict()])
            upper.suptitle("\n".join(textwrap.fill(printable(line), 95) for line in lines), color=INK, fontsize=10.5)
        for part in lower:
            part.subplots().imshow(graph, interpolation="none").axes.set_axis_off()
        return as_file(figure, suffix)


def _bars(explanation: "Explanation") -> list[tuple[str, float, tuple[float, float] | None]]:
    """Each one's name, amount and interval."""
    account = explanation._account
    causes = [cause for cause in account.causes if cause.interval]
    bars = [
        (explanation._named(title(cause)), cause.contribution or 0.0, cause.interval) for cause in causes[:CAUSES_SHOWN]
    ]
    if rest := causes[CAUSES_SHOWN:]:
        bars.append((f"{len(rest)} more", sum(cause.contribution or 0 for cause in rest), None))
    bars += [
        ("left over", explanation.leftover or 0.0, None),
        ("whole change", account.change or 0.0, account.change_interval),
    ]
    return bars


def _waterfall(axes: Axes, explanation: "Explanation") -> None:
    account, bars, start = explanation._account, _bars(explanation), 0.0
    for place, (_, amount, interval) in enumerate(bars):
        from_end = len(bars) - 1 - place
        start = start if from_end else 0.0
        colour = (INK, OUTLINE)[from_end] if from_end < 2 else RAISES if amount > 0 else LOWERS
        axes.barh(place, amount, 0.6, start, color=colour).patches[0].sticky_edges.x.clear()  # type: ignore[union-attr]
        ends = start + np.array(interval or (amount, amount))
        axes.plot(
            ends, [place, place], color=OUTLINE if colour == INK else INK, linewidth=1.1, marker="|" if interval else ""
        )
        right = max(start, start + amount, *ends)
        axes.annotate(signed(amount), (right, place), (6, 0), textcoords="offset points", va="center", color=INK)
        start += amount
        if from_end:
            axes.plot([start, start], [place + 0.3, place + 0.7], color=OUTLINE, linewidth=0.8)
    axes.axvline(0, color=OUTLINE, linewidth=0.8, zorder=0)
    what = explanation._named(str(account.target))
    if account.level is not None:
        what = f"the share of {what} = {account.level}"
    _finish(axes, [name for name, *_ in bars], f"change in {what}, with 90% intervals")


def _ranking(axes: Axes, explanation: "Explanation") -> None:
    account = explanation._account
    causes = (account.causes or sorted(account.columns, key=lambda cause: -cause.unusual))[:CAUSES_SHOWN]
    bars = axes.barh(
        range(len(causes)), [cause.unusual for cause in causes], 0.6, color=LOWERS if account.causes else OUTLINE
    )
    axes.bar_label(bars, fmt="%.1f", padding=6, color=INK)
    _finish(
        axes,
        [explanation._named(title(cause)) for cause in causes],
        "how unusual, given its causes (chance seldom gives over 3)",
    )


def _finish(axes: Axes, names: list[str], legend: str) -> None:
    label_rows(axes, [_wrapped(name, 3) for name in names], textwrap.fill(printable(legend), 80), color=INK)
    low, high = axes.get_xlim()
    axes.set_xlim(low, high + 0.14 * (high - low))  # room for the figures
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.ticklabel_format(axis="x", scilimits=(-4, 7))
    axes.spines["left"].set_visible(False)


def _wrapped(name: str, most: int) -> str:
    """Broken after spaces and punctuation where it can be. A name of too many lines keeps both its ends."""
    lines = [""]
    for piece in re.findall(rf"[^\W_]{{1,{_LETTERS - 2}}}[\W_]{{0,2}}|[\W_]", printable(name)):
        if len(lines[-1] + piece) > _LETTERS:
            lines.append("")
        lines[-1] += piece
    return "\n".join(map(str.strip, lines if len(lines) <= most else [*lines[: most - 1], f"…{lines[-1]}"]))


def paths_dot(explanation: "Explanation") -> str:
    """The causes and what lies between them and the target. Where there is room, its other causes are drawn faintly."""
    account = explanation._account
    graph, causes = account.graph, {cause.column: cause for cause in account.causes[:CAUSES_SHOWN]}
    candidates = {name for cause in causes.values() for name in cause.candidates}
    on_paths = {*causes, *(step for cause in causes.values() for step in cause.path)}
    ancestors, between = _ancestors_and_between(graph, on_paths, account.target)
    least = on_paths | candidates
    shown = next((own | least for own in (ancestors, between) if len(own | least) <= _MOST_NODES), least)
    direction = "TB" if np.mean([len(name) for name in shown or [""]]) > _LETTERS / 2 else "LR"
    lines = [f"graph [rankdir={direction}, nodesep=0.2, ranksep=0.35, pad=0.1]", _NODES, _EDGES]
    for number, name in enumerate(dict.fromkeys([*graph.names, *causes])):
        if name in shown:
            look = _node(explanation, name, causes.get(name), name in candidates, name in between | least)
            lines.append(f"n{number} [{look}]")
    return digraph([*lines, *_edges(graph, shown, between)])


def _pasts(graph: CausalGraph) -> list[tuple[int, int]]:
    """Each node with each of its earlier steps, through which it acts later."""
    return [(graph.position[str(node.of)], at) for at, node in enumerate(graph.nodes) if node.lag]


def _ancestors_and_between(graph: CausalGraph, origins: set[str], target: str | None) -> tuple[set[str], set[str]]:
    """The target's ancestors, or all nodes if there is none; and those of them that descend from the `origins`."""
    arrows, names = graph.dag.copy(), np.array(graph.names, object)
    for pair in _pasts(graph):
        arrows[pair] = True
    ancestors = set(names[np.isfinite(steps_to(graph.position[target], arrows))] if target in graph.position else names)
    reached = (names[np.isfinite(steps_to(graph.position[name], arrows.T))] for name in origins & set(names))
    return ancestors, ancestors & set().union(*reached)


def _node(explanation: "Explanation", name: str, cause: Cause | None, is_candidate: bool, lit: bool) -> str:
    share = f"\n{signed(cause.contribution)}" if cause and cause.interval else ""
    text = label(_wrapped(explanation._named(title(cause) if cause else name), 4) + share)
    fill = _TARGET_FILL if name == explanation.target else _CAUSE_FILL if cause else _PLAIN_FILL
    outline = LOWERS if cause or is_candidate else OUTLINE if lit else _PALE
    dashed = ', style="rounded,filled,dashed"' if is_candidate and not cause else ""
    colours = f'fillcolor="{fill}", color="{outline}", fontcolor="{INK if lit else FAINT_INK}"'
    return f"label={text}, {colours}, penwidth={1 + bool(cause)}{dashed}"


def _edges(graph: CausalGraph, shown: set[str], between: set[str]) -> Iterator[str]:
    for edge in graph.edges:
        if {edge.source, edge.target} <= shown:
            carries, head = {edge.source, edge.target} <= between, ", dir=none" if edge.oriented_by == "none" else ""
            look = f'color="{LOWERS if carries else _PALE}", penwidth={1 + carries}{head}'
            yield f"n{graph.position[edge.source]} -> n{graph.position[edge.target]} [{look}]"
    for present, past in _pasts(graph):
        if {graph.names[present], graph.names[past]} <= shown & between:
            yield f'n{present} -> n{past} [color="{LOWERS}", style=dashed, label=" later", fontsize=9]'
