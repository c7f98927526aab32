"""What a saved result keeps of normal running, to hold new rows against: ranges, means, and how residuals behave."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from causalvae._data.columns.coding import Numbers
from causalvae._data.table import Column, Table
from causalvae._data.time.periods import shaken_periods
from causalvae._scm.mechanisms.mechanism import (
    QUADRATURE,
    CategoryMechanism,
    Mechanism,
    NumberMechanism,
    apply_readings,
)
from causalvae._scm.mechanisms.sample import NormalScoreTransform, Sample
from causalvae._scm.mechanisms.terms import Function
from causalvae._scm.model import SCM
from causalvae._stats.groups import sums_by
from causalvae._stats.regression import least_squares, with_constant

_MOST_ROWS = 20_000
_FEWEST_ROWS = 30  # with fewer whole families, the model's own draws describe a residual better
_KNOTS = 13
_LEAST_SCALE = 0.2  # of the usual one, where a point mass leaves a residual no spread
_LEVEL_VARIANCE = 0.02  # added to p(1 − p), so that one row of a rare level counts for at most 7 deviations
_TAIL = 0.05  # the share of rows from which a tail's power law is read
_EXACT = 1e-4  # standard units: a smaller residual is rounding
_MOST_SORT_KEYS = 4
_DIGITS = 6


def predicted(mechanism: Mechanism, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the scale of each output given the parents, as outputs × rows."""
    if isinstance(mechanism, CategoryMechanism):
        chances = mechanism.expected(sample)
        return chances, np.sqrt(chances * (1 - chances) + _LEVEL_VARIANCE)
    if mechanism.warp:
        draws = mechanism.decode(sample, QUADRATURE[:, None])
        return draws.mean(axis=0)[None], draws.std(axis=0)[None]
    return mechanism.mean(sample)[None], np.exp(mechanism.log_scale(sample))[None]


def outputs(cells: np.ndarray, levels: int) -> np.ndarray:
    """A number itself, or an indicator of each level."""
    return 1.0 * (np.arange(levels)[:, None] == cells) if levels else cells[None]


@dataclass(frozen=True)
class Usual:
    """How one output's residuals were spread. Each is divided by its scale, centred on `median` and put in `unit`s."""

    rows: int
    least_scale: float
    median: float
    unit: float  # the interquartile range, as a normal deviation
    quantiles: tuple[float, ...]
    mean: float = 0.0
    deviation: float = 1.0
    tamed_mean: float = 0.0
    tamed_deviation: float = 1.0
    size: float = 1.0  # the mean of the absolute tamed residual
    size_deviation: float = 1.0
    persistence: float = 0.0  # the correlation of one row's with the next's

    @classmethod
    def of(cls, residual: np.ndarray, scale: np.ndarray, in_order: bool, is_level: bool) -> "Usual":
        least = max(_LEAST_SCALE * float(np.sqrt(np.mean(scale**2))), _EXACT)
        scaled = residual / np.maximum(scale, least)
        low, median, high = np.quantile(scaled, [0.25, 0.5, 0.75])
        median, unit = (
            (0, 1) if is_level else (median, max((high - low) / 1.349, _LEAST_SCALE * scaled.std(), _EXACT / least))
        )
        standard = (scaled - median) / unit
        head = (
            len(residual),
            *_short([least, median, unit]),
            _short(NormalScoreTransform.to_normal(standard, _KNOTS).values),
        )
        tamed = standard if is_level else cls(*head).tamed(standard)  # type: ignore[arg-type]
        moments = [moment for part in (standard, tamed, np.abs(tamed)) for moment in (part.mean(), part.std())]
        return cls(*head, *_short([*moments, _persistence(tamed) * in_order]))  # type: ignore[arg-type]

    def tamed(self, standard: np.ndarray) -> np.ndarray:
        """The normal score of each residual's rank, where that is nearer zero: no tail is left heavier than normal.

        Beyond the rows that were seen, a tail goes on as the power law that leads to its last quantile.
        """
        warp, size = self._warp, np.abs(standard)
        score = np.abs(warp.forward(np.clip(standard, warp.values[0], warp.values[-1])))
        for side, end in ((-1, 0), (1, -1)):
            last, share = max(side * warp.values[end], 1.0), ndtr(-warp.scores[-1])
            inner = np.clip(side * warp.inverse(-side * ndtri(max(_TAIL, 4 * share))), 0.1 * last, 0.8 * last)
            power = np.log(max(_TAIL, 4 * share) / share) / np.log(last / inner)
            beyond = side * standard > last
            start = log_ndtr(-abs(warp.forward(warp.values[[end]])[0]))  # more than `share` at a point mass
            score[beyond] = -ndtri_exp(start - power * np.log(size[beyond] / last))
        return np.sign(standard) * np.minimum(size, score)

    @cached_property
    def _warp(self) -> NormalScoreTransform:
        reach = -ndtri(0.75 / self.rows)
        return NormalScoreTransform(np.array(self.quantiles), np.linspace(-reach, reach, len(self.quantiles)))


def _persistence(series: np.ndarray) -> float:
    """The correlation of each value with the next, if it is more than chance."""
    centred = series - series.mean() if len(series) else series
    correlation = float(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-12))
    return correlation * (correlation**2 * len(series) > 4 and correlation > 0)


def _is_series(residuals: Iterable[tuple[Usual, ...]]) -> bool:
    """Sorting makes neighbours alike too, but of independent noises each key explains shares that sum to 1 at most."""
    return sum(each[-1].persistence for each in residuals) > _MOST_SORT_KEYS


def design_effect(persistence: float, rows: int) -> float:
    """How many times the variance of a mean exceeds that of independent rows, in a first-order autoregression."""
    return min((1 + persistence) / max(1 - persistence, 1e-3), rows)


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """A number's mean as a product of powers of its parents, as revenue is of price and units.

    Curves can follow such a law through the data, but not to combinations that the data never showed.
    """

    parents: tuple[int, ...]
    zeros: np.ndarray  # each variable's standard value where its column is 0, with the child's last
    signs: np.ndarray
    weights: np.ndarray  # the log of the factor, then the powers
    terms: ClassVar[tuple[()]] = ()

    @classmethod
    def mechanism(cls, mechanism: Mechanism, model: SCM, weights: tuple[float, ...]) -> NumberMechanism:
        """The last of `weights` is the log of the noise's size."""
        law = cls(mechanism.parents, *_origins(mechanism, model), np.array(weights[:-1]))
        return NumberMechanism(mechanism.child, law.parents, law, Function((), np.array(weights[-1:])), None, None)  # type: ignore[arg-type]

    def __call__(self, sample: Sample) -> np.ndarray:
        sizes = (sample.values[list(self.parents)] - self.zeros[:-1, None]) * self.signs[:-1, None]
        powers = self.weights[1:, None]
        sign = np.where(powers % 2 == 1, np.sign(sizes), 1).prod(axis=0)
        logs = self.weights[0] + self.weights[1:] @ np.log(np.maximum(np.abs(sizes), 1e-9))
        return self.zeros[-1] + self.signs[-1] * sign * np.exp(logs)


def _origins(mechanism: Mechanism, model: SCM) -> tuple[np.ndarray, np.ndarray]:
    """NaN for a variable that is not one number column."""
    zeros, signs = np.full((2, len(mechanism.parents) + 1), np.nan)
    for at, variable in enumerate((*mechanism.parents, mechanism.child)):
        codec = model.coding.nodes[bisect(model.coding.members, variable, key=itemgetter(0)) - 1]
        if isinstance(codec, Numbers) and len(codec.columns) == 1:
            zeros[at], signs[at] = -codec.loadings[0, 0] * codec.centre[0] / codec.scale[0], codec.loadings[0, 0]
    return zeros, signs


def _power_law(mechanism: Mechanism, model: SCM, sample: Sample) -> tuple[float, ...]:
    """Its weights, if it leaves far less than the mechanism does."""
    if len(mechanism.parents) < 2 or not isinstance(mechanism, NumberMechanism) or model.readings:
        return ()
    zeros, signs = _origins(mechanism, model)
    sizes = (sample.values[[*mechanism.parents, mechanism.child]] - zeros[:, None]) * signs[:, None]
    if (positive := (sizes > 1e-4).all(axis=0)).sum() < max(sample.rows / 2, 5 * len(sizes)):
        return ()
    logs, sizes = np.log(sizes[:, positive]), sizes[-1, positive]
    powers = least_squares(with_constant(logs[:-1].T), logs[-1], sizes**2).coefficients[1:]
    powers = np.where(np.abs(powers - powers.round()) < 1e-3, powers.round(), powers)
    weights = np.append(np.average(logs[-1] - powers @ logs[:-1], weights=sizes**2), powers)
    with np.errstate(over="ignore", invalid="ignore"):
        means = PowerLaw(mechanism.parents, zeros, signs, weights)(sample), predicted(mechanism, sample)[0][0]
        left, before = ((sample.values[mechanism.child] - mean).std() for mean in means)
    return (*weights.tolist(), float(np.log(max(left, _EXACT)))) if left < before / 2 else ()


def usual_residuals(mechanism: Mechanism, sample: Sample, in_order: bool = False) -> tuple[Usual, ...]:
    mean, scale = predicted(mechanism, sample)
    levels = sample.variables[mechanism.child].levels
    residuals = outputs(sample.values[mechanism.child], levels) - mean
    return tuple(Usual.of(*pair, in_order, bool(levels)) for pair in zip(residuals, scale, strict=True))


def _in_periods(
    usual: tuple[Usual, ...], mechanism: Mechanism, sample: Sample, periods: np.ndarray
) -> tuple[Usual, ...]:
    """Rows that share a period's shock count for fewer. Each output gets the persistence of that design effect."""
    left = outputs(sample.values[mechanism.child], sample.variables[mechanism.child].levels)
    left = (left - predicted(mechanism, sample)[0]).T
    effects = (sums_by(periods, left) ** 2).sum(axis=0) / ((left**2).sum(axis=0) + 1e-300)
    alike = _short((effects - 1) / (effects + 1))
    return tuple(replace(own, persistence=max(own.persistence, least)) for own, least in zip(usual, alike, strict=True))


def _family(mechanism: Mechanism, model: SCM, values: np.ndarray, rows: np.ndarray | slice) -> Sample:
    """Only the family's variables are copied, so that the work does not grow with the table's width."""
    family = [mechanism.child, *mechanism.parents, -1]
    own = values[family][:, rows]
    taken = np.empty((len(values), own.shape[1]))
    taken[family] = own
    return Sample(model.variables, taken)


def column_means(cells: np.ndarray, column: Column) -> tuple[float, ...]:
    """A number's mean, or each level's share. Empty if no cell is seen."""
    seen = cells[~np.isnan(cells)]
    return tuple(outputs(seen, len(column.levels)).mean(axis=1).tolist()) if len(seen) else ()


def _means_by_domain(table: Table) -> tuple[tuple[tuple[float, ...], ...], ...]:
    groups = [table.domain_of_row == at for at in range(len(table.domains))] or [slice(None)]
    own = ((at, column) for at, column in enumerate(table.columns) if not column.added)
    return tuple(tuple(column_means(table.values[rows, at], column) for rows in groups) for at, column in own)


def _runs(table: Table) -> np.ndarray:
    """Rows from all over the table, in runs, so that neighbours stay neighbours."""
    kept = np.flatnonzero(np.arange(len(table.values)) // 50 % -(-len(table.values) // _MOST_ROWS) == 0)
    if keys := [key for key in (table.step_of_row, table.subject_of_row) if key is not None]:
        return np.asarray(np.lexsort(keys)[kept])
    return kept


def _encoded(table: Table, kept: np.ndarray, model: SCM) -> np.ndarray:
    """Variables × these rows."""
    values = np.full((len(kept), model.width), np.nan)
    values[:, : len(table.columns)] = table.values[kept]
    domains = None if table.domain_of_row is None else table.domain_of_row[kept]
    return apply_readings(model.readings, model.coding.encode(values, domains))


@dataclass(frozen=True)
class Baseline:
    ranges: tuple[tuple[float, ...], ...]  # of each of the model's variables; empty if it is never seen
    usual: tuple[tuple[Usual, ...], ...]  # of each variable's outputs; empty if its family is seldom seen whole
    means: tuple[tuple[tuple[float, ...], ...], ...]  # the user's columns × domains × outputs
    persistence: tuple[float, ...]  # of each variable itself
    power_laws: tuple[tuple[float, ...], ...]  # of each variable; nearly always empty
    constants: dict[str, str]  # the one value of each column that was left out for having no other

    @classmethod
    def of(cls, table: Table, model: SCM) -> "Baseline":
        in_order = table.dependent_rows is not None or table.subject_of_row is not None or table.step_of_row is not None
        kept, periods = _runs(table), shaken_periods(table)
        encoded = _encoded(table, kept, model)
        seen, usual, laws = ~np.isnan(encoded), dict[int, tuple[Usual, ...]](), dict[int, tuple[float, ...]]()
        for mechanism in model.mechanisms:
            if (whole := seen[[mechanism.child, *mechanism.parents]].all(axis=0)).sum() >= _FEWEST_ROWS:
                sample = _family(mechanism, model, encoded, whole)
                law = laws[mechanism.child] = _power_law(mechanism, model, sample)
                kept_mechanism = PowerLaw.mechanism(mechanism, model, law) if law else mechanism
                usual[mechanism.child] = usual_residuals(kept_mechanism, sample, in_order=True)
                if periods is not None:
                    usual[mechanism.child] = _in_periods(
                        usual[mechanism.child], kept_mechanism, sample, periods[kept][whole]
                    )
        if not (in_order := in_order or _is_series(usual.values())):
            usual = {v: tuple(replace(own, persistence=0.0) for own in each) for v, each in usual.items()}
        return cls(
            tuple(
                _short([np.nanmin(row), np.nanmax(row)]) if own.any() else ()
                for row, own in zip(encoded, seen, strict=True)
            ),
            tuple(usual.get(variable, ()) for variable in range(len(encoded))),
            _means_by_domain(table),
            _short(_persistence(row[own]) if in_order else 0 for row, own in zip(encoded, seen, strict=True)),
            tuple(laws.get(variable, ()) for variable in range(len(encoded))),
            dict(table.constants),
        )

    def to_dict(self) -> dict[str, Any]:
        names = Usual.__dataclass_fields__
        usual = [[[getattr(output, name) for name in names] for output in variable] for variable in self.usual]
        return vars(self) | {"usual": usual}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Baseline":
        def frozen(part: Any) -> Any:
            return tuple(map(frozen, part)) if isinstance(part, list | tuple) else part

        usual = tuple(tuple(Usual(*output) for output in variable) for variable in frozen(saved["usual"]))
        parts: dict[str, Any] = {name: frozen(part) for name, part in saved.items()}
        parts["usual"] = usual
        return cls(**parts)


def _short(numbers: Any) -> tuple[float, ...]:
    return tuple(float(f"{number:.{_DIGITS}g}") for number in numbers)
