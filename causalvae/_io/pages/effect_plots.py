"""The pictures of an effect: its estimates, its curve, overlap and balance."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from causalvae._io.graphs.graphviz import printable
from causalvae._io.graphs.looks import FAINT_INK, INK, LOWERS, OUTLINE, RAISES
from causalvae._io.pages.design_plots import design_panels
from causalvae._io.pages.effect_page import estimates
from causalvae._io.pages.panels import Panel, figure_for
from causalvae._io.pages.plots import LEVEL_COLOURS, as_file, axis_name, label_rows
from causalvae._queries.effects import text
from causalvae._queries.effects.effect import UNBALANCED, Effect, Reported, signed, spelled

_MOST_BALANCED = 25  # lines; the others are better balanced


def _common_panels(effect: Effect) -> Iterator[Panel]:
    if effect.horizon:  # its last point is the estimate
        yield Panel("estimates", "The change at each step, with its interval.", partial(_plot_course, effect=effect))
    else:
        draw = partial(_plot_estimates, effect=effect)
        caption = f"Each estimate with its {effect.percent} interval." if effect.total_interval else "The estimate."
        yield Panel("estimates", caption, draw, len(_forest(effect)))
    if len(effect.curve) > 1 and not isinstance(effect.curve[0][0], str):
        caption = f"The average outcome at each setting, with its {effect.percent} interval."
        yield Panel("estimates", caption, partial(_plot_curve, effect=effect))
    if "gain" in effect.series:
        caption = "The gain from treating the rows with the largest predicted effects first."
        yield Panel("estimates", caption, partial(_plot_gain, effect=effect))
    if effect.balance:
        caption = "Balance: after adjusting, each column should lie within the grey band."
        yield Panel("checks", caption, partial(_plot_balance, effect=effect), min(len(effect.balance), _MOST_BALANCED))
    if effect.overlap and effect.overlap.counts and effect.adjusted_for:
        caption = "Overlap: each group needs rows wherever the other has them."
        yield Panel("checks", caption, partial(_plot_overlap, effect=effect))


# Each lists the panels that suit an effect, for the section "estimates" or "checks". The first two make its picture.
PANELS: tuple[Callable[[Effect], Iterable[Panel]], ...] = (design_panels, _common_panels)


def panels_of(effect: Effect) -> list[Panel]:
    return [panel for source in PANELS for panel in source(effect)]


def summary_plot(effect: Effect, suffix: str) -> bytes:
    shown = panels_of(effect)[:2]
    with figure_for(*shown) as figure:
        figure.suptitle(textwrap.fill(printable(text.heading(effect)), 60 * len(shown)), color=INK)
        return as_file(figure, suffix)


def _forest(effect: Effect) -> list[tuple[str, float | None, tuple[float, float], bool]]:
    """Each line's label, estimate and interval, and whether it is an answer or only a comparison."""
    own = Reported(effect.total, effect.total_interval, 0)
    shown, lines = estimates(effect), []
    if all(found.interval != own.interval for found in effect.estimates.values()):
        shown = {"the answer": own} | shown
    for label, estimate in shown.items():
        is_answer = estimate.interval == own.interval or estimate not in effect.estimates.values()
        total, interval = text.as_risk(effect, estimate.total), text.as_risk(effect, estimate.interval)
        if isinstance(interval, dict):
            lines += [(f"{label}, {k}", total and total[k], span, is_answer) for k, span in interval.items()]
        elif interval is not None or isinstance(total, float):
            lines.append((label, total, interval or (total, total), is_answer))
    return lines


def _plot_estimates(axes: Axes, effect: Effect) -> None:
    lines = _forest(effect)
    axes.axvline(0, color=OUTLINE, linewidth=0.8)
    for place, (_, total, interval, is_answer) in enumerate(lines):
        colour = RAISES if is_answer else FAINT_INK
        if np.isfinite(interval).all():
            axes.plot(interval, [place] * 2, color=colour, linewidth=2)
        else:  # as from a weak instrument
            axes.axhline(place, color=colour, linewidth=2, linestyle="--")
        if total is not None:
            axes.plot(total, place, "o", color=colour)
        figure = "open" if total is None else signed(total)
        axes.annotate(figure, (1.02, place), xycoords=("axes fraction", "data"), va="center", color=colour)
    label_rows(axes, [axis_name(label) for label, *_ in lines], f"change in {_outcome(effect)}")
    axes.locator_params("x", nbins=5)
    axes.spines["left"].set_visible(False)


def _titled(effect: Effect, column: str) -> str:
    name = axis_name(effect.labels.get(column, column))
    return f"{name} ({printable(effect.units[column])})" if column in effect.units else name


def _outcome(effect: Effect) -> str:
    name = _titled(effect, effect.outcome)
    return f"the chance of {name}" if isinstance(effect.total_interval, dict) else name


def _plot_bands(axes: Axes, effect: Effect, x: Sequence[Any], values: Sequence[Any], spans: Sequence[Any]) -> None:
    """A line within its interval, or one for each level of the outcome."""
    values, spans = ([text.as_risk(effect, own) for own in figures] for figures in (values, spans))
    levels = next((list(own) for own in (*values, *spans) if isinstance(own, dict)), [None])
    for level, colour in zip(levels, cycle(LEVEL_COLOURS)):
        y, span = ([own[level] if isinstance(own, dict) else own for own in part] for part in (values, spans))
        label = level and f" {axis_name(level)}"
        axes.plot(x, np.array(y, float), "o-", color=colour, markersize=3 if len(x) < 50 else 0, label=label)
        if span:
            axes.fill_between(x, *np.transpose(span), color=colour, alpha=0.15, linewidth=0)
    if len(levels) > 1:
        axes.legend(frameon=False)


def _plot_curve(axes: Axes, effect: Effect) -> None:
    settings, means = zip(*effect.curve, strict=True)
    _plot_bands(axes, effect, settings, means, effect.curve_interval)
    axes.set(xlabel=f"if {_titled(effect, effect.cause)} were set to", ylabel=f"average of {_outcome(effect)}")


def _plot_course(axes: Axes, effect: Effect) -> None:
    axes.axhline(0, color=OUTLINE, linewidth=0.8)
    _plot_bands(axes, effect, range(len(effect.course)), effect.course, effect.course_interval)
    axes.set(xlabel=f"steps since the change, with {effect.percent} intervals", ylabel=f"change in {_outcome(effect)}")
    axes.locator_params("x", integer=True)


def _plot_gain(axes: Axes, effect: Effect) -> None:
    gain = effect.series["gain"]
    axes.plot(gain["share"], gain["gain"], color=RAISES, label="largest first")
    axes.fill_between(gain["share"], gain["low"], gain["high"], color=RAISES, alpha=0.15, linewidth=0)
    axes.plot([0, gain["share"][-1]], [0, gain["gain"][-1]], "--", color=FAINT_INK, label="at random")
    axes.set(xlabel="share of the rows that is treated", ylabel=f"change in {_outcome(effect)}")
    axes.legend(frameon=False)


def _plot_overlap(axes: Axes, effect: Effect) -> None:
    assert effect.overlap and effect.overlap.counts
    for counts, level, colour in zip(effect.overlap.counts, (effect.from_, effect.to), (LOWERS, RAISES), strict=True):
        shares, label = np.divide(counts, sum(counts)), " " + axis_name(f"{effect.cause} = {spelled(level)}")
        axes.stairs(shares, effect.overlap.bins, fill=True, alpha=0.4, color=colour, label=label)
    axes.set(xlabel=f"estimated chance of {label.strip()}", ylabel="share of the group")
    axes.legend(frameon=False)


def _plot_balance(axes: Axes, effect: Effect) -> None:
    lines = sorted(effect.balance, key=lambda line: -max(abs(line.before), abs(line.after)))[:_MOST_BALANCED]
    places = range(len(lines))
    axes.axvspan(-UNBALANCED, UNBALANCED, color=OUTLINE, alpha=0.2, linewidth=0)
    axes.plot([line.before for line in lines], places, "o", color=FAINT_INK, fillstyle="none", label="before")
    axes.plot([line.after for line in lines], places, "o", color=RAISES, label="after adjusting")
    label_rows(axes, [axis_name(line.column) for line in lines], text.imbalance(effect))
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0)
