"""What a result can say without its rows: a regression on their moments, and what its fitted model adds to that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.regression import Regression
from causalvae._queries.effects.query import Query
from causalvae._queries.interventions import model_of
from causalvae._scm.latent.gaps import Gaussian
from causalvae._scm.moments import Basis, Moments

_CLEAR_BIAS = 3.5  # standard errors of the simulation that measured it
_CELLS = 100_000  # in one draw
_PER_ROW = 5  # drawn for each row of the data, beside whose own error the draw's is then small
_FEWEST_ROWS, _MOST_ROWS = 400, 20_000
_REGRESSION_ROWS = 5  # times as many, since a regression cannot cancel the noise between two settings
# The standard error of a correction for what was not measured, as a share of its size. It is a judgement.
_MODEL_DOUBT = 0.5


class SavedFit:
    """Estimates are curves: the mean outcome at each setting. Without moments, the model answers alone."""

    def __init__(self, query: Query) -> None:
        self._query, self._record, self._estimand, self._criteria = query, query.record, query.estimand, query.criteria
        self._graph, self._ends = query.record.graph, [query.estimand.outcome, query.estimand.cause]

    @cached_property
    def moments(self) -> Moments | None:
        """None unless they were kept, and the cause varies in them as the estimand asks."""
        moments, estimand = self._record.summaries and self._record.summaries.moments, self._estimand
        if not moments:
            return None
        start, basis = moments.bases[estimand.outcome].size, moments.bases[estimand.cause]
        own = slice(start, start + basis.lines)
        covariance = moments.pooled(self._ends, self._alike_domains(()))[0].covariance[own, own]
        move = basis(estimand.settings)[: basis.lines] @ estimand.contrast
        varies = move @ np.linalg.solve(covariance + 1e-12 * np.eye(basis.lines), move) < 1e7 * (move @ move)
        return moments if varies else None

    @cached_property
    def rows(self) -> float:
        """Those that show both the cause and the outcome."""
        if self.moments:
            return self.moments.pooled(self._ends, self._alike_domains(()))[1]
        return self._record.rows * float(np.prod([1 - self._record.gaps[at] / self._record.rows for at in self._ends]))

    def association(self, node: int) -> float:
        """The node's greatest correlation with the cause or the outcome."""
        if not self.moments:
            return 0.0
        covariance = self.moments.pooled([*self._ends, *self._query.columns([node])], {0})[0].covariance
        split, spread = sum(self.moments.bases[at].size for at in self._ends), np.sqrt(covariance.diagonal()) + 1e-30
        return float(np.abs(covariance / np.outer(spread, spread))[:split, split:].max(initial=0))

    def regression(self, adjusted: Sequence[int]) -> Regression:
        columns = [*self._ends, *adjusted]
        if self.moments:
            bases = [self.moments.bases[at] for at in columns]
            moments, rows = self.moments.pooled(columns, self._alike_domains(adjusted))
        else:
            drawn = self._draw(_REGRESSION_ROWS, None, columns)
            bases = [Basis.of(self._record.model_columns[at], drawn[:, at]) for at in columns]
            moments = Gaussian.fit(np.vstack([basis(drawn[:, at]) for basis, at in zip(bases, columns, strict=True)]))
            rows = self.rows
        return Regression.with_bends(dict(zip(columns, bases, strict=True)), moments, rows, self._estimand.settings)

    def total(self, adjusted: Sequence[int]) -> Estimate:
        """The model checks the regression only where its own graph agrees with the question and the adjustment."""
        nodes, criteria = self._query.nodes(adjusted), self._criteria
        if self._graph.reaches(criteria.outcome, criteria.cause) or not criteria.is_valid(nodes) or self.noisy(nodes):
            return self.regression(adjusted).curve()
        return self._checked(adjusted, direct=False)

    def noisy(self, nodes: Sequence[int]) -> list[str]:
        """The noisy readings that bias an adjustment: the cause's, and those of nodes that close a back door."""
        names, criteria = self._graph.names, self._criteria
        read = [node for node in (criteria.cause, *nodes) if names[node] in self._record.reading_noise]
        return [names[node] for node in read if node == criteria.cause or not criteria.closed_by(set(nodes) - {node})]

    def correction(self, nodes: Sequence[int]) -> Estimate:
        """What the model adds to an adjustment for these nodes, for hidden causes and noisy readings."""
        bias = self._compared(self._query.columns(nodes), self._simulated(direct=False))[1]
        return bias + Estimate.from_error(0 * bias.value, _MODEL_DOUBT * bias.value)

    def directs(self) -> np.ndarray:
        """Graphs × outputs: the direct effect in this graph, then in each equivalent one that may differ."""
        graph, edge, contrast = self._graph, (self._criteria.cause, self._criteria.outcome), self._estimand.contrast
        found = []
        for dag in (graph.dag, *(graph.others(edge[1]) if graph.direct_is_open(*edge) else ())):
            parents = set(np.flatnonzero(dag[:, edge[1]] & ~self._criteria.hidden).tolist())
            others = self._query.columns(parents - {edge[0]})
            if not dag[edge]:
                found.append(np.zeros(len(self._estimand.target.levels) or 1))
            elif dag is graph.dag:
                found.append(contrast @ self._checked(others, direct=True).value)
            else:
                found.append(contrast @ self.regression(others).curve().value)
        return np.array(found)

    def _checked(self, adjusted: Sequence[int], direct: bool) -> Estimate:
        truth, contrast = self._simulated(direct), self._estimand.contrast
        curve, bias = self._compared(adjusted, truth)
        if not self.moments:
            return replace(curve, value=truth.value)
        tests = bias.weighted(np.vstack([contrast, np.eye(len(contrast)) - 1 / len(contrast)]))
        return curve + bias if (np.abs(tests.value) > _CLEAR_BIAS * tests.error).any() else curve

    def _compared(self, adjusted: Sequence[int], truth: Estimate) -> tuple[Estimate, Estimate]:
        """The regression's curve, and its bias on rows drawn from the model."""
        columns, levels = [*self._ends, *adjusted], self._estimand.target.levels
        rows = self._draw(_REGRESSION_ROWS, None, columns)
        expected = self._expected(rows)
        if self.noisy(self._query.nodes(adjusted)):  # the outcome follows true values, and `expected` only readings
            outcome = rows[:, columns[:1]]
            expected = 1.0 * (outcome == np.arange(len(levels))) if levels else outcome
        curve, on_drawn = self.regression(adjusted).tried_on(rows[:, columns], expected, self._estimand.contrast)
        return curve, truth - on_drawn

    def _simulated(self, direct: bool) -> Estimate:
        """Every setting gets the same noise, so their differences have little of it.

        For a direct effect, the other causes stay as at the first of two settings, or at the middle of many.
        """
        settings, means = self._estimand.settings, []
        still = direct or not self._graph.reaches(self._criteria.cause, self._criteria.outcome)
        rows = self._draw(1, settings[(len(settings) - 1) // 2], [])
        for setting in settings:
            rows = rows if still else self._draw(1, setting, [])
            rows[:, self._estimand.cause] = setting
            means.append(self._expected(rows))
        mean = np.mean(means, axis=1)
        terms = (means - mean[:, None]).transpose(2, 0, 1) / len(rows)
        return Estimate.from_covariance(mean, terms @ terms.transpose(0, 2, 1))

    def _alike_domains(self, adjusted: Sequence[int]) -> set[int]:
        """The reference, and the domains in which this regression is the same."""
        record, graph = self._record, self._graph
        after = {graph.names[node] for node in np.flatnonzero(self._criteria.between(graph.possible))}
        read = {record.model_columns[at].node for at in (self._estimand.cause, *adjusted)}
        unlike = {s.domain for s in record.shifts if s.node in after or (s.node in read and s.kind == "reading")}
        unlike |= {domain for domain, node in record.intervened if node in after}
        return {0, *(at for at, domain in enumerate(record.domains) if domain not in unlike)}

    def _draw(self, times: int, setting: float | None, needed: list[int]) -> np.ndarray:
        criteria, dag = self._criteria, self._graph.dag
        ancestors = criteria.before_either(dag)
        count = int(np.clip(min(_CELLS / ancestors.sum(), _PER_ROW * self._record.rows), _FEWEST_ROWS, _MOST_ROWS))
        do = {} if setting is None else {self._estimand.cause: float(setting)}
        needed = [*needed, *self._query.columns(np.flatnonzero(dag[:, criteria.outcome]))]
        return model_of(self._record).sample(times * count, np.random.default_rng(0), do=do, needed=needed)

    def _expected(self, rows: np.ndarray) -> np.ndarray:
        return model_of(self._record).expected(self._estimand.outcome, rows).reshape(len(rows), -1)
