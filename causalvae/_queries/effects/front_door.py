"""Identification by the front door (Pearl 1995): through mediators that the hidden confounder does not touch."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalvae._errors import joined
from causalvae._queries.effects import estimation
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.estimator import Estimator, Sample
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query


def identify(query: Query) -> Identification | None:
    """Only in a graph that the user gave: a learned one may lack the direct edge only because it was weak."""
    criteria, options = query.criteria, query.options
    if query.rows is None or not query.record.graph_is_given or options.adjust is not None:
        return None
    if criteria.closed_by(criteria.adjustment_set()) or not (found := criteria.front_door()):
        return None
    mediators, given = map(query.columns, found)
    cause, outcome, names = query.estimand.source.name, query.estimand.target.name, joined(query.names(mediators))
    assumption = (
        f"It assumes that {cause} acts on {outcome} only through {names}, on which their hidden cause does not act."
    )
    rule = "the measured causes of the treatment and of the outcome"
    return Identification("front door", assumption, partial(_estimate, mediators), given, ("weights",), rule)


class FrontDoor(Estimator):
    """The outcome is modelled on the mediators given the cause; then the cause's effect on that prediction is found.

    The model's own error is taken out to first order: its residuals' slopes on the mediators, times the cause's
    effects on them.
    """

    name = "front door"

    def __init__(self, query: Query, sample: Sample, mediators: np.ndarray) -> None:
        super().__init__(sample, ~np.isnan(sample.cause + mediators.sum(axis=0)))
        causes = query.required_rows.lines(query.estimand.cause)
        self.cause, self.cause_residuals = sample.cause, self.residuals(sample.cause)
        mediators = np.where(self.usable, mediators, np.nan)

        def given(*more: np.ndarray) -> Sample:
            inputs = [np.nan_to_num((own - np.nanmean(own)) / (np.nanstd(own) or 1)) for own in np.vstack(more)]
            return replace(sample, inputs=np.vstack([sample.inputs, inputs]), outcomes=self._seen(sample.outcomes))

        # With the cause as the model's treatment, at its expected value, the prediction is averaged over the cause.
        model = Estimator(given(mediators), self.usable)
        own, averaged = model.expected(self.cause, [self.cause - self.cause_residuals])
        self.outcome_residuals = sample.outcomes - own

        def effect_on(outcomes: np.ndarray) -> Estimator:
            return estimation.default_estimator(query, replace(sample, outcomes=self._seen(outcomes)))

        self._on_prediction, self._on_mediators = effect_on(averaged), [effect_on(own[None]) for own in mediators]
        self._onwards = Estimator(replace(given(causes), cause=mediators[0]), self.usable)
        self._mediator_residuals = np.array([self._onwards.residuals(own) for own in mediators])

    def _seen(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.usable, values, np.nan)

    def total(self, among: np.ndarray) -> Estimate:
        moves = np.array([own.total(among).value[0] for own in self._on_mediators])
        slopes = self._onwards.slopes(self._mediator_residuals, self.outcome_residuals, among)
        return self._on_prediction.total(among) + slopes.weighted(moves)


def _estimate(mediators: list[int], query: Query, identification: Identification) -> Findings:
    rows = query.required_rows
    rows.check(mediators)
    lines = np.vstack([rows.lines(at) for at in mediators])
    fit = estimation.fit(query, identification.adjustment_set, partial(FrontDoor, mediators=lines))
    findings = estimation.with_diagnostics(query, fit)
    hidden = query.criteria.confounders(query.nodes(identification.adjustment_set))
    return replace(findings, fields={"hidden": [query.record.graph.names[node] for node in hidden]})
