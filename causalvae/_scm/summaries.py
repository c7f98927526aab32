"""What a saved result keeps of the data: each column's spread, each edge's curve, each resample's graph. No rows."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from causalvae._data.columns.strays import without_strays
from causalvae._data.rows import Rows
from causalvae._data.table import Column, Table, columns_by_node
from causalvae._scm.checks.baseline import Baseline
from causalvae._scm.checks.mended import Mended
from causalvae._scm.mechanisms.curves import FEWEST_IN_BIN, bins_of, local_effects
from causalvae._scm.moments import Moments
from causalvae._scm.record import Fit
from causalvae._stats.ranks import at_ranks

if TYPE_CHECKING:
    from causalvae._scm.model import SCM

MOST_ROWS = 5000
MOST_SERIES = 4
MOST_TARGETS = 200  # on a wider table, only the nodes with the strongest edges get curves
MOST_RESAMPLES = 100  # more would only swell the saved file


@dataclass(frozen=True)
class Spread:
    low: float
    high: float
    deciles: tuple[float, ...]  # the middle of each tenth of the rows: quantiles 0.05, 0.15, … 0.95


@dataclass(frozen=True)
class Series:
    """One value per bin, with what the target's other causes explain held at its average."""

    level: str | None  # the level whose probability this is; None for a number
    observed: tuple[float, ...]
    error: tuple[float, ...]  # standard errors of `observed`
    fitted: tuple[float, ...]


@dataclass(frozen=True)
class Curve:
    source: str
    target: str
    bins: tuple[float, ...] | tuple[str, ...]  # the mean of the source in each bin, or its levels
    counts: tuple[int, ...]
    series: tuple[Series, ...]


@dataclass(frozen=True)
class Resample:
    """The graph learned from half of the rows."""

    edges: list[list[int]]  # source, target, and 1 if the direction is open
    model: dict[str, Any] | None = None  # only format 1 kept it


@dataclass(frozen=True)
class Summaries:
    spreads: dict[str, Spread]  # of each number column
    curves: tuple[Curve, ...]
    resamples: tuple[Resample, ...] = ()
    moments: Moments | None = None
    baseline: Baseline | None = None
    mended: Mended | None = None  # only of a given graph that the data contradict

    def to_dict(self) -> dict[str, Any]:
        plain = asdict(Summaries(self.spreads, self.curves))
        resamples = [vars(resample) for resample in self.resamples]
        plain = {key: plain[key] for key in ("spreads", "curves")}
        plain |= {
            "baseline": self.baseline and self.baseline.to_dict(),
            "mended": self.mended and self.mended.to_dict(),
        }
        return plain | {"resamples": resamples, "moments": self.moments and self.moments.to_dict()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Summaries":
        spreads = {name: Spread(s["low"], s["high"], tuple(s["deciles"])) for name, s in saved["spreads"].items()}
        curves = tuple(_saved_curve(curve) for curve in saved["curves"])
        moments = Moments.from_dict(saved["moments"]) if saved["moments"] else None
        baseline = Baseline.from_dict(saved["baseline"]) if saved["baseline"] else None
        mended = Mended.from_dict(saved["mended"]) if saved["mended"] else None
        resamples = tuple(Resample(**resample) for resample in saved["resamples"])
        return cls(spreads, curves, resamples, moments, baseline, mended)


def _saved_curve(saved: dict[str, Any]) -> Curve:
    series = (Series(s["level"], tuple(s["observed"]), tuple(s["error"]), tuple(s["fitted"])) for s in saved["series"])
    return Curve(saved["source"], saved["target"], tuple(saved["bins"]), tuple(saved["counts"]), tuple(series))


def keep_resample(fit: Fit) -> Resample | None:
    """What the intervals of effects need from one resample."""
    if fit.model is None:
        return None
    edges = np.column_stack([*np.nonzero(fit.graph.dag), fit.graph.undirected[fit.graph.dag]])
    return Resample(edges.tolist())


def summarise(table: Table, fit: Fit, resamples: Iterable[Resample | None] = ()) -> Summaries:
    """Of the reference domain. An edge has no curve if it joins a vector-valued node or is seldom seen."""
    sample, written = fit.completed(Rows(table).sample(MOST_ROWS)), table.as_written()
    spreads = spreads_of(written)
    if fit.model is None:
        return Summaries(spreads, ())
    values = sample.values if sample.domain_of_row is None else sample.values[sample.domain_of_row == 0]
    values = np.asfortranarray(values)
    positions = list(columns_by_node(sample.columns).values())
    curves = []
    for node in sorted(np.argsort(-fit.graph.matrix("strength").max(axis=0), kind="stable")[:MOST_TARGETS]):
        target = positions[node][0]
        parents = [position for parent in np.flatnonzero(fit.graph.dag[:, node]) for position in positions[parent]]
        if parents and sample.columns[target].block is None:
            curves += _curves_into(target, parents, values, sample.columns, fit.model)
    kept, table = tuple(filter(None, resamples))[:MOST_RESAMPLES], without_strays(table)[0]
    return Summaries(
        spreads, tuple(curves), kept, Moments.of(table), Baseline.of(without_strays(written)[0], fit.model)
    )


def spreads_of(written: Table) -> dict[str, Spread]:
    return {
        column.name: _spread(written, position)
        for position, column in enumerate(written.columns)
        if column.kind == "number" and not np.isnan(written.values[:, position]).all()
    }


def _spread(table: Table, position: int) -> Spread:
    """Over all domains if the column does not vary in the reference."""
    cells = table.values[:, position]
    seen = ~np.isnan(cells)
    at_home = cells[seen & (table.domain_of_row == 0)] if table.domain_of_row is not None else cells[:0]
    cells = at_home if len(at_home) and np.ptp(at_home) else cells[seen]
    deciles = at_ranks(cells, (np.arange(10) + 0.5) / 10 * (len(cells) - 1))
    return Spread(float(cells.min()), float(cells.max()), tuple(deciles.tolist()))


def _curves_into(
    target: int, parents: list[int], values: np.ndarray, columns: tuple[Column, ...], model: "SCM"
) -> list[Curve]:
    """Partial-residual plots: the mechanism's local effects, and those plus each bin's mean residual."""

    def expected(family: np.ndarray) -> np.ndarray:
        # Column-major, so that on a wide table the columns outside the family are never touched.
        rows = np.empty((len(family), len(columns)), order="F")
        rows[:, parents] = family
        return model.expected(target, rows).reshape(len(family), -1)

    def mean_at(place: int, rows: np.ndarray, cause: np.ndarray) -> np.ndarray:
        changed = family[rows]
        changed[:, place] = cause
        return expected(changed)

    seen = ~np.isnan(values[:, [target, *parents]]).any(axis=1)
    family, outcome, levels = values[:, parents][seen], values[seen, target, None], columns[target].levels
    if len(family) < 2 * FEWEST_IN_BIN:
        return []
    means = expected(family)
    residuals = (outcome == np.arange(len(levels)) if levels else outcome) - means
    curves = []
    for place, source in enumerate(columns[parent] for parent in parents):
        bins = [] if source.block else bins_of(family[:, place], by_value=bool(source.levels))
        if len(bins) < 2:
            continue
        centres, fitted = local_effects(family[:, place], bins, partial(mean_at, place))
        counts = np.array([len(rows) for rows in bins])
        if len(parents) > 1:  # local effects give the shape, but not the height
            fitted += means[np.concatenate(bins)].mean(axis=0) - np.average(fitted, axis=0, weights=counts)
            fitted = fitted.clip(0, 1) if levels else fitted
        in_bins, starts = residuals[np.concatenate(bins)], np.cumsum(counts) - counts
        mean, square = (np.add.reduceat(in_bins**power, starts) / counts[:, None] for power in (1, 2))
        error = np.sqrt(np.maximum(square - mean**2, 0) / (counts[:, None] - 1))
        shown = [1] if len(levels) == 2 else sorted(np.argsort(-np.ptp(fitted, axis=0))[:MOST_SERIES])
        series = tuple(
            Series(levels[k] if levels else None, *(_short(part[:, k]) for part in (fitted + mean, error, fitted)))
            for k in shown
        )
        labels = tuple(source.levels[int(code)] for code in centres) if source.levels else _short(centres)
        curves.append(Curve(source.name, columns[target].name, labels, tuple(counts.tolist()), series))
    return curves


def _short(numbers: np.ndarray) -> tuple[float, ...]:
    """Rounded to about a ten-thousandth of their range, which no picture can show."""
    scale = np.ptp(numbers) or abs(numbers[0]) or 1
    digits = 4 - int(np.floor(np.log10(scale)))
    return tuple(round(number, digits) for number in numbers.tolist())
