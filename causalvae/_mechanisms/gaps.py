"""Draws of the missing cells from their posterior under the fitted mechanisms."""

from collections.abc import Sequence

import numpy as np

from causalvae._mechanisms.gaussian import Gaussian
from causalvae._mechanisms.mechanism import Mechanism
from causalvae._mechanisms.sample import Sample, Variable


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
    noise = {m.child: np.zeros(filled.shape[1]) for m in mechanisms if missing[m.child].any()}
    fit_of_seen = {m.child: m.log_density(Sample(variables, filled)) for m in mechanisms if noise.keys() & m.parents}
    for mechanism in mechanisms:
        if mechanism.child in noise:
            rows = missing[mechanism.child]
            noise[mechanism.child][rows] = mechanism.encode(Sample(variables, filled[:, rows]), rng)
    for sweep in range(sweeps):
        stride = (1.0, 0.3)[sweep % 2]
        for position, moved in enumerate(mechanisms):
            if moved.child not in noise:
                continue
            rows = np.flatnonzero(missing[moved.child])
            proposed = (1 - stride**2) ** 0.5 * noise[moved.child][rows] + stride * rng.standard_normal(len(rows))
            trial, changed = filled[:, rows], np.zeros((len(filled), len(rows)), bool)
            trial[moved.child], changed[moved.child] = moved.decode(Sample(variables, trial), proposed), True
            gain, judged = np.zeros(len(rows)), []
            for below in mechanisms[position + 1 :]:
                touched, absent = changed[list(below.parents)].any(axis=0), missing[below.child, rows]
                if len(at := np.flatnonzero(touched & absent)):
                    trial[below.child, at] = below.decode(Sample(variables, trial[:, at]), noise[below.child][rows[at]])
                    changed[below.child, at] = True
                if len(at := np.flatnonzero(touched & ~absent)):
                    density = below.log_density(Sample(variables, trial[:, at]))
                    gain[at] += density - fit_of_seen[below.child][rows[at]]
                    judged.append((below.child, at, density))
            taken = np.log(rng.random(len(rows))) < gain
            filled[:, rows[taken]], noise[moved.child][rows[taken]] = trial[:, taken], proposed[taken]
            for child, at, density in judged:
                fit_of_seen[child][rows[at[taken[at]]]] = density[taken[at]]
    return filled
