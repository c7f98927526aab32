"""Gaps: a normal distribution fitted to the seen cells by EM, and draws from the posterior under the mechanisms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalvae._scm.mechanisms.mechanism import Mechanism
from causalvae._scm.mechanisms.sample import DOMAIN, Sample, Variable
from causalvae._stats.gram import inverse_root

_BATCH = 2_000_000  # numbers in one stack of small matrices
_FEW_PARTIAL = 0.25  # of the rows


def batches(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that share a pattern of gaps, as (patterns × rows, patterns × gaps), stacked where the shapes agree."""
    patterns, pattern_of_row = np.unique(np.packbits(missing.T, axis=1), axis=0, return_inverse=True)
    rows_of = np.split(np.argsort(pattern_of_row, kind="stable"), np.cumsum(np.bincount(pattern_of_row))[:-1])
    by_shape: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]] = {}
    for rows in rows_of[: len(patterns)]:
        if len(gaps := np.flatnonzero(missing[:, rows[0]])):
            by_shape.setdefault((len(rows), len(gaps)), []).append((rows, gaps))
    for (count, width), alike in by_shape.items():
        step = max(1, _BATCH // (width * max(width, count)))
        for begin in range(0, len(alike), step):
            rows_part, gaps_part = zip(*alike[begin : begin + step], strict=True)
            yield np.array(rows_part), np.array(gaps_part)


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, rounds: int = 60) -> "Gaussian":
        """`features` is features × rows, with NaN for a gap. The result holds the expected statistics."""
        missing, rows = np.isnan(features), features.shape[1]
        if not missing.any():
            centred = features - features.mean(axis=1, keepdims=True)
            return cls(features.mean(axis=1), centred @ centred.T / rows)
        seen = np.ma.masked_array(features, missing)
        variance = seen.var(axis=1).filled(1)
        prior_rows = 0.05 if rows > 5 * len(features) else len(features) / 5  # keeps a wide table's fit invertible

        def shrunk(whole: Gaussian) -> Gaussian:
            return cls(whole.mean, (rows * whole.covariance + prior_rows * np.diag(variance)) / (rows + prior_rows))

        fit, gaps = cls(seen.mean(axis=1).filled(0), np.diag(variance)), Gaps(features)
        if missing.any(axis=0).mean() < _FEW_PARTIAL:  # then the other rows are nearly at the answer
            fit = shrunk(gaps.of_complete_rows)
        for _ in range(rounds):
            before, fit = fit, shrunk(gaps.expect(fit)[0])
            if np.abs(fit.covariance - before.covariance).max() < 0.02 / rows**0.5:  # of a standard error
                break
        return fit

    def fill(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Each row's gaps at their conditional mean or, with `rng`, at a joint draw."""
        return Gaps(features).filled(self, rng)

    def under(self, dag: np.ndarray) -> "Gaussian":
        """The nearest distribution in which each feature is a regression on its parents in `dag`."""
        covariance = self.covariance + 1e-9 * np.eye(len(dag))
        unmixing = np.eye(len(dag))
        for child in np.flatnonzero(dag.any(axis=0)):
            parents = np.flatnonzero(dag[:, child])
            unmixing[child, parents] = -np.linalg.solve(covariance[parents][:, parents], covariance[parents, child])
        mixing = np.linalg.inv(unmixing)
        return Gaussian(self.mean, mixing * ((unmixing @ covariance) * unmixing).sum(axis=1) @ mixing.T)


class Gaps:
    """Features × rows with NaN in them. Rows with gaps are grouped by pattern once, and the others summed up once."""

    def __init__(self, features: np.ndarray) -> None:
        self._features, self._has_gap = features, np.isnan(features).any(axis=0)
        self._partial = features[:, self._has_gap]
        self._batches = list(batches(np.isnan(self._partial))) if self._has_gap.any() else []

    @cached_property
    def of_complete_rows(self) -> Gaussian:
        return Gaussian.fit(self._features[:, ~self._has_gap])

    def filled(self, gaussian: Gaussian, rng: np.random.Generator | None) -> np.ndarray:
        filled = self._features.astype(float)
        filled[:, self._has_gap] = self._conditioned(gaussian.mean, _precision(gaussian)[0], rng)[0]
        return filled

    def expect(self, gaussian: Gaussian) -> tuple[Gaussian, float]:
        """The E-step: the expected statistics of whole rows, and −2 log-likelihood of the seen cells (relative)."""
        (precision, log_determinant), rows = _precision(gaussian), len(self._has_gap)
        filled, squares, deviance = self._conditioned(gaussian.mean, precision)
        filled -= gaussian.mean[:, None]
        sums, squares = filled.sum(axis=1), squares + filled @ filled.T
        if complete := rows - filled.shape[1]:
            offset = self.of_complete_rows.mean - gaussian.mean
            own = complete * (self.of_complete_rows.covariance + np.outer(offset, offset))
            sums, squares, deviance = sums + complete * offset, squares + own, deviance + np.vdot(precision, own)
        whole = Gaussian(gaussian.mean + sums / rows, (squares - np.outer(sums, sums / rows)) / rows)
        return whole, float(deviance - rows * log_determinant)

    def _conditioned(
        self, mean: np.ndarray, precision: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The rows with gaps filled, the sum of the gaps' conditional covariances, and their part of the deviance."""
        size, centred = len(mean), np.nan_to_num(self._partial - mean[:, None])
        pull, uncertainty = precision @ centred, np.zeros(size * size)
        deviance = np.vdot(centred, pull)
        for rows, gaps in self._batches:
            covariance = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
            root = np.linalg.cholesky(covariance + 1e-9 * np.eye(gaps.shape[1]))
            cells = gaps[:, :, None], rows[:, None, :]
            centred[cells] = means = -covariance @ pull[cells]
            deviance += np.vdot(means, pull[cells]) - 2 * rows.shape[1] * np.log(root.diagonal(0, 1, 2)).sum()
            if rng:
                centred[cells] += root @ rng.standard_normal(means.shape)
            else:
                pairs = (gaps[:, :, None] * size + gaps[:, None, :]).ravel()
                uncertainty += rows.shape[1] * np.bincount(pairs, covariance.ravel(), size * size)
        return centred + mean[:, None], uncertainty.reshape(size, size), float(deviance)


def _precision(gaussian: Gaussian) -> tuple[np.ndarray, float]:
    """With its log-determinant."""
    root = inverse_root(gaussian.covariance, 1e-6)
    return root.T @ root, 2 * float(np.log(root.diagonal()).sum())


def lines_with_gaps(variables: tuple[Variable, ...], values: np.ndarray, warped: bool = True) -> list[np.ndarray]:
    """Each variable's line, NaN where the variable is."""
    sample = Sample(variables, values)
    return [np.where(np.isnan(row), np.nan, sample.line(variable, warped)) for variable, row in enumerate(values)]


def values_from_lines(
    variables: tuple[Variable, ...],
    values: np.ndarray,
    lines: np.ndarray,
    rng: np.random.Generator,
    warped: bool = True,
) -> np.ndarray:
    """Fill the gaps in `values` from lines: a number is unwarped, and a level is drawn by its indicator."""
    filled, at = values.copy(), 0
    for variable, row in zip(variables, filled, strict=True):
        gaps, width = np.isnan(row), variable.levels - 1 if variable.levels else 1
        own, at = lines[at : at + width, gaps], at + width
        if variable.levels:
            chances = np.clip(np.vstack([1 - own.sum(axis=0), own]), 1e-3, 1).cumsum(axis=0)
            row[gaps] = (chances < rng.random(gaps.sum()) * chances[-1]).sum(axis=0)
        else:
            row[gaps] = variable.warp.inverse(own[0]) if warped and variable.warp else own[0]
    return filled


def first_draw(
    variables: tuple[Variable, ...], values: np.ndarray, gaussian: Gaussian, rng: np.random.Generator
) -> np.ndarray:
    """Exact for linear Gaussian data, and a start for `redraw` otherwise."""
    return values_from_lines(variables, values, gaussian.fill(np.vstack(lines_with_gaps(variables, values)), rng), rng)


def rounded_as_seen(filled: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where most seen cells tie, each draw moves to the nearest of them.

    A single draw between two counts would pass for a finer rounding step, and the ties beside it for a peak.
    """
    filled = filled.copy()
    for drawn, row in zip(filled, values, strict=True):
        gaps = np.isnan(row)
        if gaps.any() and 0 < len(seen := np.unique(row[~gaps])) < (~gaps).sum() / 2:
            drawn[gaps] = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, drawn[gaps])]
    return filled


def redraw(
    variables: tuple[Variable, ...],
    mechanisms: Sequence[Mechanism],
    filled: np.ndarray,
    missing: np.ndarray,
    sweeps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Metropolis sweeps, with `mechanisms` in causal order.

    A proposal changes one missing variable's noise and carries the change down to its missing descendants, so tightly
    linked gaps move together. It leaves the noise's own distribution as it is, so only the seen cells judge it.
    """
    filled = filled.copy()

    def family(mechanism: Mechanism, rows: np.ndarray, at: np.ndarray | slice, trial: dict[int, np.ndarray]) -> Sample:
        """Only what the mechanism reads is gathered: whole rows of a wide table would take most of the time."""
        own = rows[at]
        values = np.empty((len(filled), len(own)))
        for variable in (mechanism.child, *mechanism.parents, DOMAIN):
            values[variable] = trial[variable][at] if variable in trial else filled[variable, own]
        return Sample(variables, values)

    rows_of = {m.child: np.flatnonzero(missing[m.child]) for m in mechanisms if missing[m.child].any()}
    noise, fit_of_seen = {child: np.zeros(filled.shape[1]) for child in rows_of}, {}
    for mechanism in mechanisms:
        if (rows := rows_of.get(mechanism.child)) is not None:
            noise[mechanism.child][rows] = mechanism.encode(family(mechanism, rows, slice(None), {}), rng)
        if len(rows := np.flatnonzero(missing[list(mechanism.parents)].any(axis=0) & ~missing[mechanism.child])):
            fit_of_seen[mechanism.child] = np.zeros(filled.shape[1])
            fit_of_seen[mechanism.child][rows] = mechanism.log_density(family(mechanism, rows, slice(None), {}))
    for sweep in range(sweeps):
        stride = (1.0, 0.3)[sweep % 2]
        for position, moved in enumerate(mechanisms):
            if (rows := rows_of.get(moved.child)) is None:
                continue
            proposed = (1 - stride**2) ** 0.5 * noise[moved.child][rows] + stride * rng.standard_normal(len(rows))
            trial = {moved.child: moved.decode(family(moved, rows, slice(None), {}), proposed)}
            changed, gain, judged = {moved.child: np.ones(len(rows), bool)}, np.zeros(len(rows)), []
            for below in mechanisms[position + 1 :]:
                if changed.keys().isdisjoint(below.parents):
                    continue
                touched = np.any([changed[parent] for parent in below.parents if parent in changed], axis=0)
                absent = missing[below.child, rows]
                if len(at := np.flatnonzero(touched & absent)):
                    carried = filled[below.child, rows]
                    carried[at] = below.decode(family(below, rows, at, trial), noise[below.child][rows[at]])
                    trial[below.child], changed[below.child] = carried, touched & absent
                if len(at := np.flatnonzero(touched & ~absent)):
                    density = below.log_density(family(below, rows, at, trial))
                    gain[at] += density - fit_of_seen[below.child][rows[at]]
                    judged.append((below.child, at, density))
            taken = np.log(rng.random(len(rows))) < gain
            noise[moved.child][rows[taken]] = proposed[taken]
            for child, values in trial.items():
                filled[child, rows[taken]] = values[taken]
            for child, at, density in judged:
                fit_of_seen[child][rows[at[taken[at]]]] = density[taken[at]]
    return filled
