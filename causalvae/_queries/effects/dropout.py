"""Weights for gaps in the cause or the outcome that depend on a column which is not adjusted for.

Patients who do badly at an interim visit may miss the last one. Adjusting for that visit would hide the effect, so it
enters only each row's chance of being seen (Robins, Rotnitzky and Zhao 1995).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from causalvae._queries.effects.estimators.estimator import FEWEST, RAREST, Sample
from causalvae._queries.effects.estimators.nuisance import CrossFit
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.rows import UserRows
from causalvae._stats.multiple import bonferroni
from causalvae._stats.regression import least_squares, with_constant
from causalvae._stats.sandwich import quadratic_form

_MOSTLY_SEEN = 0.9  # of the rows with the gap, in which a column must be seen to say anything of them
_FALSE_ALARM = 0.05  # over all columns
_MOST_PREDICTORS = 5
_MOST_ROWS = 20_000  # for choosing them
_MOSTLY_HOPELESS = 0.5  # of the rows with the gap, as where only those who work have a wage


@dataclass(frozen=True, eq=False)
class Dropout:
    predictors: list[int]  # the columns that foretell the gaps, beyond those adjusted for
    weights: np.ndarray  # 0 in a row with a gap


def find_dropout(query: Query, rows: UserRows, adjusted: Sequence[int], sample: Sample) -> Dropout | None:
    """First the outcome's gaps, and then the cause's among the rest. None where the estimator's own weights will do."""
    cause, outcome = query.estimand.cause, query.estimand.outcome
    among, steps = rows.used, []
    for end in (outcome, cause):
        lost = among & np.isnan(rows.cells[end])
        if lost.any():
            shown = [at for at in range(len(query.record.columns)) if _is_shown(rows, at, lost) and at not in adjusted]
            given = np.vstack([sample.inputs, *(rows.inputs(at) for at in shown if at == cause)])
            predictors = _predictors(rows, [at for at in shown if at != cause], given, among, lost)
            steps.append((among, lost, given, predictors))
        among = among & ~lost
    if not (columns := sorted({at for *_, predictors in steps for at in predictors})):
        return None
    weights = 1.0 * among
    for before, lost, given, predictors in steps:
        inputs = np.vstack([given, *map(rows.inputs, predictors)])
        chance = CrossFit(inputs, sample.weights * before, sample.folds)(1.0 * ~lost)
        rarest = RAREST * np.mean(~lost[before])
        if np.mean(chance[lost] < rarest) > _MOSTLY_HOPELESS:
            return None
        weights /= np.maximum(chance, rarest)
    return Dropout(columns, weights)


def _is_shown(rows: UserRows, at: int, lost: np.ndarray) -> bool:
    return bool(np.mean(~np.isnan(rows.cells[at][lost])) >= _MOSTLY_SEEN)


def _predictors(
    rows: UserRows, candidates: list[int], given: np.ndarray, among: np.ndarray, lost: np.ndarray
) -> list[int]:
    """By a score test of each candidate, beyond what is `given`."""
    some = np.flatnonzero(among)[:: 1 + among.sum() // _MOST_ROWS]
    if lost[some].sum() < FEWEST or len(some) < 2 * len(given):
        return []
    design, tests = with_constant(given[:, some].T), {}
    left = least_squares(design, 1.0 * lost[some]).residuals
    for at in (at for at in candidates if len(rows.inputs(at))):
        scores = least_squares(design, rows.inputs(at)[:, some].T).residuals.T * left
        statistic, rank = quadratic_form(scores.sum(axis=1), scores @ scores.T)
        tests[at] = float(chdtrc(rank, statistic))
    clear = [at for at, p in tests.items() if bonferroni(p, len(tests)) < _FALSE_ALARM]
    return sorted(clear, key=tests.__getitem__)[:_MOST_PREDICTORS]
