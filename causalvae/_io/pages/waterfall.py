"""An explanation's pictures: a waterfall of the shares, the paths from the causes to the target, and a page of both."""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import matplotlib.image
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalvae._graph.dags import steps_to
from causalvae._io.graphs.graphviz import has_dot, label, printable, render
from causalvae._io.graphs.looks import FAINT_INK, INK, LOWERS, OUTLINE, RAISES
from causalvae._io.pages.explanation import CAUSES_SHOWN, signed, title
from causalvae._io.pages.plots import STYLE

if TYPE_CHECKING:
    from causalvae._io.pages.explanation import Explanation

_MOST_NODES = 18  # beyond which only the paths are drawn
_LETTERS = 30  # in a line of a name
_WIDTH, _BAR, _DPI = 8.0, 0.48, 160  # inches, inches, dots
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

    def embedded(svg: bytes) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    graph = embedded(render(paths_dot(explanation), ".svg")) if has_dot() and account.causes else None
    bars = embedded(_picture(explanation, ".svg", whole=False))
    return page("explanation.html", explanation=explanation, account=account, bars=bars, graph=graph)


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE, {"font.size": 9.5}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def _picture(explanation: "Explanation", suffix: str, whole: bool) -> bytes:
    """A `whole` one has the headline above the bars and, where Graphviz is installed, the paths below."""
    account, file = explanation._account, io.BytesIO()
    drawn = whole and has_dot() and bool(account.causes)
    source = paths_dot(explanation).replace("graph [", f'graph [dpi={_DPI}, size="{2 * _WIDTH},{_WIDTH}", ', 1)
    graph = matplotlib.image.imread(io.BytesIO(render(source, ".png"))) if drawn else None
    with _styled():
        figure = Figure(layout="constrained")
        heights = [0.0] if graph is None else [0.0, graph.shape[0] * min(1 / _DPI, _WIDTH / graph.shape[1])]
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
        figure.savefig(file, format=suffix[1:], dpi=_DPI, metadata={"Date": None} if suffix == ".svg" else None)
    return file.getvalue()


def _waterfall(axes: Axes, explanation: "Explanation") -> None:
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
    start = 0.0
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
    axes.set_yticks(range(len(names)), [_wrapped(name, 3) for name in names], color=INK)
    axes.set_ylim(len(names) - 0.4, -0.6)
    low, high = axes.get_xlim()
    axes.set_xlim(low, high + 0.14 * (high - low))  # room for the figures
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.ticklabel_format(axis="x", scilimits=(-4, 7))
    axes.set_xlabel(textwrap.fill(printable(legend), 80))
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
    names = list(dict.fromkeys([*graph.names, *causes]))
    candidates = {name for cause in causes.values() for name in cause.candidates}
    pasts = [(graph.position[str(node.of)], at) for at, node in enumerate(graph.nodes) if node.lag]
    arrows = graph.dag.copy()
    for pair in pasts:
        arrows[pair] = True
    target = graph.position.get(account.target or "")
    above = np.ones(len(graph.names), bool) if target is None else np.isfinite(steps_to(target, arrows))
    below = np.zeros(len(graph.names), bool)
    for name in {step for cause in causes.values() for step in (cause.column, *cause.path)} & set(graph.names):
        below |= np.isfinite(steps_to(graph.position[name], arrows.T))
    reached, everything = ({graph.names[at] for at in np.flatnonzero(mask)} for mask in (above & below, above))
    least = {*causes, *candidates, *(step for cause in causes.values() for step in cause.path)}
    shown = next((own | least for own in (everything, reached) if len(own | least) <= _MOST_NODES), least)
    direction = "TB" if np.mean([len(name) for name in shown or [""]]) > _LETTERS / 2 else "LR"
    lines = [f"graph [rankdir={direction}, nodesep=0.2, ranksep=0.35, pad=0.1]", _NODES, _EDGES]
    for number, name in enumerate(names):
        if name in shown:
            cause, lit = causes.get(name), name in reached | least
            share = f"\n{signed(cause.contribution)}" if cause and cause.interval else ""
            text = label(_wrapped(explanation._named(title(cause) if cause else name), 4) + share)
            fill = _TARGET_FILL if name == account.target else _CAUSE_FILL if cause else _PLAIN_FILL
            outline = LOWERS if cause or name in candidates else OUTLINE if lit else _PALE
            dashed = ', style="rounded,filled,dashed"' if name in candidates and not cause else ""
            colours = f'fillcolor="{fill}", color="{outline}", fontcolor="{INK if lit else FAINT_INK}"'
            lines.append(f"n{number} [label={text}, {colours}, penwidth={1 + bool(cause)}{dashed}]")
    for edge in graph.edges:
        if {edge.source, edge.target} <= shown:
            carries, head = {edge.source, edge.target} <= reached, ", dir=none" if edge.oriented_by == "none" else ""
            look = f'color="{LOWERS if carries else _PALE}", penwidth={1 + carries}{head}'
            lines.append(f"n{graph.position[edge.source]} -> n{graph.position[edge.target]} [{look}]")
    for present, past in pasts:
        if {names[present], names[past]} <= shown & reached:
            lines.append(f'n{present} -> n{past} [color="{LOWERS}", style=dashed, label=" later", fontsize=9]')
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
