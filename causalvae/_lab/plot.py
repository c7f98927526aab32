"""Error against time: one panel a family, one point a method."""

import io
import math
import textwrap
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

COLOURS = ("#999999", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "Xos^DvP"
PANELS_ACROSS = 4
SHORTEST_TIME = 1e-3


def draw_plot(table: pd.DataFrame, metric: str) -> bytes:
    """A PNG. The empty graph takes no time, so it is a line across each panel."""
    families = list(table["family"].unique())
    methods = [method for method in table["method"].unique() if method != "empty"]
    looks: dict[str, dict[str, Any]] = {
        method: {"color": colour, "marker": marker, "linestyle": "", "markersize": 8, "alpha": 0.85}
        for method, colour, marker in zip(methods, cycle(COLOURS), cycle(MARKERS))
    }
    empty_look: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}
    across = min(len(families), PANELS_ACROSS)
    down, legend_columns = math.ceil(len(families) / across), max(across, 2)
    size = (max(3.0 * across, 6), 2.5 * down + 0.5 + 0.25 * math.ceil((len(methods) + 1) / legend_columns))
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=size, layout="constrained")
        for position, family in enumerate(families):
            axes = figure.add_subplot(down, across, position + 1)
            rows = table[table["family"] == family].dropna(subset=[metric])
            seconds = rows["seconds"].clip(lower=SHORTEST_TIME)
            for method, time, value in zip(rows["method"], seconds, rows[metric], strict=True):
                if method == "empty":
                    axes.axhline(value, **empty_look)
                else:
                    axes.plot(time, value, clip_on=False, **looks[method])
            timed = table.loc[table["method"] != "empty", "seconds"].dropna().clip(lower=SHORTEST_TIME)
            axes.set(title=textwrap.fill(family, 36), xlabel="seconds to fit", ylabel=metric, xscale="log")
            axes.set_xlim(min(timed, default=0.1) / 3, max(timed, default=1) * 3)
            axes.set_ylim(0, 1.1 * max(rows[metric], default=0) or 1)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.spines[["top", "right"]].set_visible(False)
        handles = [Line2D([], [], **look) for look in (empty_look, *looks.values())]
        figure.legend(handles, ["empty", *methods], loc="outside lower center", ncols=legend_columns, frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
