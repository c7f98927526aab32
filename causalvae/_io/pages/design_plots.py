"""The pictures of a design: an event study, a synthetic control, a forecast, a cutoff, or survival curves."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from causalvae._io.graphs.looks import LOWERS, OUTLINE, RAISES
from causalvae._io.pages.panels import Panel
from causalvae._io.pages.plots import axis_name
from causalvae._queries.effects.designs.charts import Chart
from causalvae._queries.effects.effect import Effect

_STYLES: dict[str, dict[str, Any]] = {
    "treated": {"color": RAISES, "linewidth": 1.5, "zorder": 3},
    "comparison": {"color": LOWERS, "linewidth": 1.5, "zorder": 2},
    "placebo": {"color": OUTLINE, "linewidth": 0.6, "alpha": 0.6, "zorder": 1},
}


def design_panels(effect: Effect) -> Iterator[Panel]:
    for chart in effect.series.get("charts", ()):
        yield Panel("estimates", chart["caption"], partial(_draw, chart=chart))


def _places(values: list[Any]) -> np.ndarray:
    return np.array(values, "datetime64[s]" if isinstance(values[0], str) else float)


def _draw(axes: Axes, chart: Chart) -> None:
    for line in chart["lines"]:
        x, style = _places(line["x"]), _STYLES[line["role"]]
        label = line["label"] and f" {axis_name(line['label'])}"  # a label that starts with _ would be hidden
        axes.plot(x, line["y"], "o" if line["points"] else "-", markersize=3.5, label=label, **style)
        if line["interval"]:
            axes.vlines(x, *line["interval"], **style)
    if chart["gaps"]:
        axes.axhline(0, color=OUTLINE, linewidth=0.8)
    if chart["mark"] is not None:
        axes.axvline(_places([chart["mark"]])[0], color=OUTLINE, linewidth=0.8, linestyle="--")
    if x.dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    else:
        axes.locator_params("x", nbins=7, integer=bool((x % 1 == 0).all()))
        axes.ticklabel_format(axis="x", useOffset=False)
    axes.set(xlabel=axis_name(chart["x_label"]), ylabel=axis_name(chart["y_label"]))
    if any(line["label"] for line in chart["lines"]):
        axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0)
