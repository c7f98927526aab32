"""The two ends of each edge at a coded block, against each other."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from causalvae._io.pages.panels import Panel
from causalvae._io.pages.plots import axis_name
from causalvae._scm.block_links import BlockLink, End
from causalvae._scm.record import Record


def panels(record: Record) -> Iterator[Panel]:
    for link in record.block_links:
        caption = f"{link.source.node} and {link.target.node}: correlation {link.correlation:.2f}"
        yield Panel("blocks", caption, partial(_draw, link))


def _draw(link: BlockLink, axes: Axes) -> None:
    counts = np.array(link.counts, float).T
    extent = (*link.source.limits, *link.target.limits)
    axes.imshow(np.sqrt(counts), cmap="Blues", origin="lower", extent=extent, aspect="auto", interpolation="nearest")
    axes.grid(False)
    _label(axes.xaxis, link.source)
    _label(axes.yaxis, link.target)


def _label(axis: Axis, end: End) -> None:
    axis.set_label_text(f"code of {axis_name(end.node)}" if end.carriers else axis_name(end.node))
    if end.levels:
        axis.set_ticks(range(len(end.levels)), [level[:10] for level in end.levels])
