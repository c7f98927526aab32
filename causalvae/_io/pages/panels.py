"""A captioned plot on a page. A module of plots has a function that lists its panels, named in a page's `PANELS`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalvae._io.pages.plots import embedded, styled

_WIDTH, _HEIGHT, _LINE = 4.8, 2.8, 0.24  # inches


@dataclass(frozen=True)
class Panel:
    section: str  # the id of the page's section that shows it
    caption: str
    draw: Callable[[Axes], None]
    lines: int = 0  # of a plot with a line for each item, which set its height


@contextmanager
def figure_for(*panels: Panel) -> Iterator[Figure]:
    """With the panels drawn side by side."""
    height = max(1.2 + _LINE * panel.lines if panel.lines else _HEIGHT for panel in panels)
    with styled(9):
        figure = Figure(figsize=(_WIDTH * len(panels), height), layout="constrained")
        for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            panel.draw(axes)
        yield figure


def images_by_section(panels: Iterable[Panel]) -> dict[str, list[tuple[str, str]]]:
    """Each section's captions and images."""
    images = defaultdict(list)
    for panel in panels:
        with figure_for(panel) as figure:
            images[panel.section].append((panel.caption, embedded(figure.axes[0])))
    return images
