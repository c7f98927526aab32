"""Small matplotlib plots, as images to embed in a page."""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalvae._io.graphs.graphviz import printable
from causalvae._io.graphs.looks import FAINT_INK, INK, OUTLINE, RAISES
from causalvae._scm.summaries import Curve

LEVEL_COLOURS = (RAISES, "#d97706", "#15803d", "#9333ea")
DPI = 160
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # text stays text, and the browser finds a font for any script
    "svg.hashsalt": "causalvae",  # the same bytes every time
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": OUTLINE,
    "axes.formatter.limits": (-4, 5),
    "axes.labelcolor": FAINT_INK,
    **{f"{axis}tick.color": FAINT_INK for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
# What fits in a plot of this size, at this font size.
_LABEL_LETTERS = 36  # side by side along an axis
_SLANTED_LETTERS = 9
_MOST_TICKS = 12
_HISTORY_TITLES = {"elbo": "ELBO", "loss": "Loss", "h": "Acyclicity h", "lambda": "Multiplier λ", "c": "Penalty c"}


def curve_images(curves: Iterable[tuple[Curve, str]]) -> list[str]:
    """Each in its colour. One figure serves them all, since building axes takes longer than drawing on them."""
    images = []
    with _axes() as axes:
        for curve, colour in curves:
            for line in list(axes.lines):
                line.remove()
            _plot_curve(axes, curve, LEVEL_COLOURS if len(curve.series) > 1 else [colour])
            images.append(embedded(axes))
    return images


def numbered_levels(curve: Curve) -> tuple[str, ...]:
    """The source's levels, if they are too long for the axis, which then numbers them from 1. None is ever cut."""
    levels = tuple(level for level in curve.bins if isinstance(level, str))
    return levels if levels and _level_labels(levels) is None else ()


def history_images(history: Sequence[dict[str, float]]) -> list[tuple[str, str]]:
    """A title and an image for each quantity that training recorded."""
    images = []
    for name in dict.fromkeys(name for solve in history for name in solve):
        values = np.array([solve.get(name, np.nan) for solve in history], dtype=float)
        with _axes() as axes:
            axes.plot(np.arange(1, len(values) + 1), values, "o-", color=RAISES, markersize=3)
            axes.set_xlabel("solve")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            positive = values[values > 0]
            if name in ("h", "lambda", "c") and len(positive) and positive.max() > 100 * positive.min():
                axes.set_yscale("log", nonpositive="mask")
                axes.yaxis.set_major_formatter("{x:.0e}")
                axes.minorticks_off()
            images.append((_HISTORY_TITLES.get(name, name), embedded(axes)))
    return images


@contextmanager
def styled(font_size: float) -> Iterator[None]:
    """Whatever style the user's own plots have."""
    with matplotlib.style.context(["default", _STYLE, {"font.size": font_size}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def _axes() -> Iterator[Axes]:
    with styled(8):
        axes = Figure(figsize=(3.2, 2.4)).add_axes((0.22, 0.26, 0.75, 0.68))
        axes.xaxis.set_label_coords(0.5, -0.16)
        axes.yaxis.set_label_coords(-0.225, 0.42)
        axes.yaxis.set_major_locator(MaxNLocator(4))
        yield axes


def _plot_curve(axes: Axes, curve: Curve, colours: Sequence[str]) -> None:
    by_level = isinstance(curve.bins[0], str)
    x = np.arange(len(curve.bins)) if by_level else np.array(curve.bins)
    for series, colour in zip(curve.series, colours, strict=False):
        observed, reach = np.array(series.observed), 2 * np.array(series.error)
        dots = INK if len(curve.series) == 1 else colour
        whiskers = np.column_stack([observed - reach, observed + reach, np.full(len(x), np.nan)]).ravel()
        axes.plot(x.repeat(3), whiskers, color=dots, alpha=0.35, linewidth=1)
        fitted: dict[str, Any] = {"linestyle": "none", "marker": "_", "markersize": 16} if by_level else {}
        axes.plot(x, series.fitted, color=colour, linewidth=1.8, markeredgewidth=1.8, **fitted)
        axes.plot(x, observed, "o", color=dots, markersize=2.5)
    axes.relim()
    axes.autoscale()
    axes.set_xlabel(axis_name(curve.source))
    axes.xaxis.set_label_coords(0.5, -0.28 if by_level else -0.16)  # levels may slant, or take two lines
    axes.set_ylabel(axis_name(curve.target if curve.series[0].level is None else f"probability ({curve.target})"))
    if by_level:
        labels, slanted = _level_labels(list(map(str, curve.bins))) or ([str(k + 1) for k in x], False)
        step = -(-len(x) // _MOST_TICKS)
        axes.set_xticks(x[::step], labels[::step])
        axes.set_xlim(-0.5, len(x) - 0.5)
    else:
        slanted = False
        axes.set_xscale("linear")  # brings back numbered ticks after a category
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params("x", labelrotation=35 if slanted else 0)


def _level_labels(levels: Sequence[str]) -> tuple[list[str], bool] | None:
    """The levels whole, and whether they must slant. None if they fit neither on two lines nor slanted."""
    labels = [printable(level) for level in levels]
    room = max(1, _LABEL_LETTERS // min(len(labels), _MOST_TICKS))
    wrapped = [textwrap.wrap(label, room, break_long_words=False) for label in labels]
    if all(len(lines) <= 2 and all(len(line) <= room for line in lines) for lines in wrapped):
        return ["\n".join(lines) for lines in wrapped], False
    return (labels, True) if max(map(len, labels)) <= _SLANTED_LETTERS else None


def axis_name(name: str) -> str:
    """A long name keeps both its ends. The caption has it whole."""
    name, half = " ".join(printable(name).split()), _LABEL_LETTERS // 2
    return name if len(name) <= _LABEL_LETTERS else f"{name[: half - 1]}…{name[-half:]}"


def embedded(axes: Axes) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    axes.figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)  # type: ignore[union-attr]
    return data_uri(_slimmed(text.getvalue()).encode())


def data_uri(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def as_file(figure: Figure, suffix: str) -> bytes:
    """With no date in it, so that the same answer gives the same bytes."""
    content, undated = io.BytesIO(), {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}.get(suffix)
    figure.savefig(content, format=suffix[1:], dpi=DPI, metadata=undated)
    return content.getvalue()


def label_rows(axes: Axes, labels: Sequence[str], x_label: str, **style: Any) -> None:
    """For a plot with a row for each item, from the top down."""
    axes.set_yticks(range(len(labels)), labels, **style)
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=x_label)


def _slimmed(svg: str) -> str:
    """About a third of the bytes: a report can hold hundreds of plots. Only the insides of tags are touched."""

    def slim_tag(tag: re.Match[str]) -> str:
        short = re.sub(r"font-family: [^;\"]+", "font-family: Helvetica,Arial,sans-serif", tag[0])
        return re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d+", r"\1", re.sub(r'^<g id="\w+"', "<g", short)))

    return re.sub(r">\n\s*<", "><", re.sub(r"<[^>]+>", slim_tag, svg[svg.index("<svg") :]))
