"""The picture and the page of an outcome's drivers."""

from functools import partial

from matplotlib.axes import Axes

from causalvae._io.graphs.looks import LOWERS, OUTLINE, RAISES
from causalvae._io.pages.panels import Panel, figure_for, images_by_section
from causalvae._io.pages.plots import as_file, axis_name, label_rows
from causalvae._io.pages.rendering import render
from causalvae._queries.effects.drivers import Ranking
from causalvae._queries.effects.effect import spelled

_MOST_DRAWN = 30


def picture(ranking: Ranking, suffix: str) -> bytes:
    with figure_for(_panel(ranking)) as figure:
        return as_file(figure, suffix)


def page(ranking: Ranking, cells: list[list[str]], remarks: list[str]) -> str:
    images = images_by_section([_panel(ranking)])["drivers"] if ranking.drivers else []
    return render("drivers.html", ranking=ranking, cells=cells, remarks=remarks, images=images)


def _panel(ranking: Ranking) -> Panel:
    caption = "The effect of each change, with its interval. A hollow dot may instead be an effect of the outcome."
    return Panel("drivers", caption, partial(_plot, ranking), min(len(ranking.drivers), _MOST_DRAWN))


def _plot(ranking: Ranking, axes: Axes) -> None:
    drivers, labels = ranking.drivers[:_MOST_DRAWN], []
    axes.axvline(0, color=OUTLINE, linewidth=0.8)
    for place, driver in enumerate(drivers):
        effect, total = driver.effect, driver.total
        colour = RAISES if total > 0 else LOWERS
        axes.plot(driver.interval, [place] * 2, color=colour, linewidth=2)
        axes.plot(total, place, "o", color=colour, markerfacecolor="white" if driver.is_open else colour)
        labels.append(f"{axis_name(effect.cause)}: {axis_name(f'{spelled(effect.from_)} to {spelled(effect.to)}')}")
    outcome = axis_name(ranking.outcome)
    if any(driver.level is not None for driver in drivers):
        outcome = f"the chance of {outcome}"
    label_rows(axes, labels, f"change in {outcome}")
    axes.locator_params("x", nbins=5)
    axes.spines["left"].set_visible(False)
