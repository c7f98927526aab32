"""Several causes set at once: their joint effect, each one's alone, and their interaction."""

from dataclasses import replace
from functools import partial, reduce
from itertools import combinations, product
from operator import add

import numpy as np

from causalvae._errors import InputError, joined
from causalvae._queries.effects import estimation
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.effect import spelled
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.aipw import AIPW
from causalvae._queries.effects.estimators.estimator import FEWEST, Estimator, Sample
from causalvae._queries.effects.estimators.partially_linear import PartiallyLinear
from causalvae._queries.effects.identification import Alternative, Findings, Identification
from causalvae._queries.effects.query import Estimand, Options, Query
from causalvae._queries.interventions import position_of

_MOST_CAUSES = 4  # whose 16 combinations each need rows


def identify(query: Query) -> Identification | None:
    if not query.options.also:
        return None
    estimands, outcome = _estimands(query), query.estimand.target.name
    causes, names = {own.cause for own in estimands}, [own.source.name for own in estimands]
    each = [Adjustment.of(replace(query, estimand=own)) for own in estimands]
    # What comes before one cause is adjusted for, unless it follows from another.
    later = {
        at
        for own in each
        for at in query.columns(own.query.criteria.after_the_cause(np.flatnonzero(~own.roles.likeliest)))
        if query.options.adjust is None
    }
    wanted = {at for own in each for at in own.chosen} - causes
    chosen = sorted(wanted - later)
    sets = {
        tuple(sorted((set(chosen) - set(own.chosen) | set(other.adjustment_set)) - causes - later))
        for own in each
        for other in own.alternatives
    }
    notes = []
    if between := query.names(sorted(wanted & later)):
        notes.append(f"{joined(between)} follows from one cause and acts on another, so this may be biased either way.")
    return Identification(
        "back door",
        f"It assumes that no common cause of {outcome} and any of {joined(names)} is missing from the table.",
        partial(_estimate, estimands),
        chosen,
        ("also", "before", "after", "adjust", "weights", "horizon"),
        "the columns that come before a treatment and follow from none",
        [Alternative(own, None) for own in sorted(sets) if list(own) != chosen],
        notes=notes,
    )


def _estimands(query: Query) -> list[Estimand]:
    """One for each cause."""
    estimands, record = [query.estimand], query.record
    for name in query.options.also:
        column = record.columns[position_of(name, record)]
        if len(column.levels) > 2 and not column.ordered:
            raise InputError(
                f"--also: {column.name!r} has more than two levels. Make it the cause, with --from and --to."
            )
        estimands.append(Estimand.of(record, name, query.estimand.target.name, Options(), query.required_rows))
    if len({own.cause for own in estimands}) < len(estimands) or len(estimands) > _MOST_CAUSES:
        raise InputError(f"--also takes up to {_MOST_CAUSES - 1} further causes, each of them once.")
    return estimands


class Factorial(Estimator):
    """Its total is the effect of each combination of changes against none, in the order of `product`.

    Categories get AIPW of the first cause within each combination of the others. With a number among the causes, the
    outcome is taken as linear in each, with their pairwise products.
    """

    def __init__(self, query: Query, sample: Sample, estimands: list[Estimand]) -> None:
        cells = np.array([query.required_rows.cells[own.cause] for own in estimands])
        self._changes = np.array(list(product((0, 1), repeat=len(cells))))
        self._arms: list[Estimator] = []
        coded = np.array([_coded(own, line) for own, line in zip(estimands, cells, strict=True)])
        super().__init__(sample, ~np.isnan(coded.sum(axis=0)))
        self.cause, self.cause_residuals = coded[0], self.residuals(coded[0])
        if all(own.source.levels for own in estimands) and sample.subjects is None:
            self.name = AIPW.name
            for others in product((0, 1), repeat=len(cells) - 1):
                cause = np.where(np.equal(coded[1:].T, others).all(axis=1), coded[0], np.nan)
                if min((self.usable & (cause == arm)).sum() for arm in (0, 1)) < FEWEST:
                    raise InputError("--also: too few rows have one of the combinations of these causes. Drop one.")
                self._arms.append(AIPW(replace(sample, cause=cause), np.array([0.0, 1.0])))
            self.kept = np.all([own.kept for own in self._arms], axis=0)
        else:
            self.name = PartiallyLinear.name
            self._term_residuals = np.array([self.residuals(own) for own in _with_products(coded)])
            self.outcome_residuals = sample.outcomes - self.expected(None)[0]

    @property
    def overlaps(self) -> bool:
        return all(own.overlaps for own in self._arms) and super().overlaps

    def total(self, among: np.ndarray) -> Estimate:
        if not self._arms:
            slopes = self.slopes(self._term_residuals, self.outcome_residuals, among)
            return slopes.weighted(_with_products(self._changes.T).T)
        cells, curves = np.eye(len(self._changes)), (own.curve(among & self.kept) for own in self._arms)
        placed = (curve.weighted(cells[:, at :: len(self._arms)]) for at, curve in enumerate(curves) if curve)
        return reduce(add, placed).weighted(cells - cells[0])


def _coded(estimand: Estimand, cells: np.ndarray) -> np.ndarray:
    """0 before the change and 1 after it. A change per unit starts at the mean."""
    if estimand.per_unit:
        return cells - np.nanmean(cells)
    coded = (cells - estimand.settings[0]) / estimand.step
    return np.where(np.isin(cells, estimand.settings), coded, np.nan) if estimand.source.levels else coded


def _with_products(lines: np.ndarray) -> np.ndarray:
    return np.vstack([lines, *(a * b for a, b in combinations(lines, 2))])


def _estimate(estimands: list[Estimand], query: Query, identification: Identification) -> Findings:
    query.required_rows.check([own.cause for own in estimands])
    fit = estimation.fit(query, identification.adjustment_set, partial(Factorial, estimands=estimands))
    findings, cells = estimation.with_diagnostics(query, fit), np.eye(2 ** len(estimands))
    alone = {f"{own.source.name} alone": cells[len(cells) >> place] for place, own in enumerate(estimands, start=1)}
    contrasts = alone | {"interaction": cells[-1] - sum(alone.values())}
    changes = [
        f"{own.source.name} one unit higher"
        if own.per_unit
        else "{0} set to {2} instead of {1}".format(own.source.name, *map(spelled, own.labels))
        for own in estimands[1:]
    ]
    return replace(
        findings,
        total=findings.total.weighted(cells[-1]),
        parts={name: findings.total.weighted(contrast) for name, contrast in contrasts.items()},
        baseline=None,
        scope=f"with {joined(changes)} too",
        comparisons={},
        fields={"direct": None},
    )
