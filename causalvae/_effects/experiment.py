"""One question put to one fitted model: set the cause, run the decoder, and read the outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from causalvae._effects.adjustment import Adjustment, Response
from causalvae._effects.graph import OpenGraph, steps_to
from causalvae._mechanisms.gaussian import Gaussian
from causalvae._moments import Basis
from causalvae._result.record import Record
from causalvae._table.table import Column, columns_by_node

if TYPE_CHECKING:
    from causalvae._mechanisms.model import Model

_CELLS = 100_000  # in one draw
_FEWEST_ROWS, _MOST_ROWS = 400, 20_000
_ADJUSTMENT_ROWS = 5  # times as many, since a regression cannot cancel the noise between two settings
_NO_OVERLAP = 10.0  # a standard error this many times larger means that the cause's causes explain 99% of it


@dataclass(frozen=True, eq=False)
class Question:
    """The effect is `weights` times the mean outcome at each of the cause's `settings`."""

    columns: tuple[Column, ...]
    cause: int  # positions in `columns`
    outcome: int
    settings: np.ndarray
    weights: np.ndarray


class Experiment:
    """The rows' moments answer, and the model checks them. Where a result has no moments, the model answers alone."""

    def __init__(self, question: Question, record: Record, model: "Model") -> None:
        self._question, self._record, self._model = question, record, model
        self.graph = OpenGraph(record.dag, record.undirected)
        self._positions = list(columns_by_node(question.columns).values())
        self._cause, self._outcome = (self._positions.index([at]) for at in (question.cause, question.outcome))
        self.ends = self._cause, self._outcome
        ancestors = np.isfinite(steps_to(self._outcome, self.graph.dag)) | np.isfinite(
            steps_to(self._cause, self.graph.dag)
        )
        self._rows = int(np.clip(_CELLS / ancestors.sum(), _FEWEST_ROWS, _MOST_ROWS))
        outputs, settings = len(question.columns[question.outcome].levels) or 1, len(question.settings)
        self.nothing = Response(np.zeros((settings, outputs)), np.zeros((outputs, settings, settings)))
        self._adjustments: dict[tuple[int, ...], Adjustment] = {}

    @cached_property
    def has_moments(self) -> bool:
        """Whether rows can answer: they were kept, and the cause varies in them as the question asks."""
        moments = self._record.summaries and self._record.summaries.moments
        if not moments:
            return False
        ends, basis = [self._question.outcome, self._question.cause], moments.bases[self._question.cause]
        own = slice(moments.bases[ends[0]].size, moments.bases[ends[0]].size + basis.lines)
        covariance = moments.pooled(ends, self._alike_domains(()))[0].covariance[own, own]
        move = basis(self._question.settings)[: basis.lines] @ self._question.weights
        return bool(move @ np.linalg.solve(covariance + 1e-12 * np.eye(basis.lines), move) < 1e7 * (move @ move))

    @cached_property
    def held(self) -> list[int]:
        """The nodes that the total effect is adjusted for."""
        both, fewer = (self.graph.adjustment_set(*self.ends, double) for double in (True, False))
        errors = [self._adjustment(held).response().contrast(self._question.weights)[1].max() for held in (both, fewer)]
        return fewer if errors[0] > _NO_OVERLAP * errors[1] and self.graph.reaches(*self.ends) else both

    def totals(self) -> list[Response]:
        """In this graph, and then in each equivalent one that may differ."""
        if self.graph.must_reach(self._outcome, self._cause):
            return [self.nothing]
        others = self._others(self.graph)
        if others and not self.graph.reaches(*self.ends):
            return [self.nothing, *others]
        return [self._checked(self.held, self._simulated(direct=False)), *others]

    def totals_in(self, graph: OpenGraph) -> list[Response]:
        """By regression alone, in the graph of a resample."""
        if graph.must_reach(self._outcome, self._cause):
            return [self.nothing]
        others = self._others(graph)
        own = self._adjustment(graph.adjustment_set(*self.ends)).response()
        return [self.nothing if others and not graph.reaches(*self.ends) else own, *others]

    def directs(self) -> list[Response]:
        def other_causes(dag: np.ndarray) -> list[int]:
            return [node for node in np.flatnonzero(dag[:, self._outcome]).tolist() if node != self._cause]

        edge, dag = (self._cause, self._outcome), self.graph.dag
        directs = [self._checked(other_causes(dag), self._simulated(direct=True)) if dag[edge] else self.nothing]
        for dag in self.graph.others(self._outcome) if self.graph.direct_is_open(*edge) else ():
            directs.append(self._adjustment(other_causes(dag)).response() if dag[edge] else self.nothing)
        return directs

    def rows_behind(self) -> float:
        """The rows that show both the cause and the outcome, and that an estimate can use."""
        record, ends = self._record, [self._question.outcome, self._question.cause]
        if record.summaries and record.summaries.moments and self.has_moments:
            return record.summaries.moments.pooled(ends, self._alike_domains(()))[1]
        return record.rows * float(np.prod([1 - record.gaps[at] / record.rows for at in ends]))

    def _others(self, graph: OpenGraph) -> list[Response]:
        dags = graph.others(self._cause) if graph.total_is_open(*self.ends) else []
        graphs = (OpenGraph(dag, np.zeros_like(dag)) for dag in dags)
        return [
            self._adjustment(one.adjustment_set(*self.ends)).response() if one.reaches(*self.ends) else self.nothing
            for one in graphs
        ]

    def _checked(self, held: list[int], truth: Response) -> Response:
        columns = self._columns(held)
        family = [at for node in np.flatnonzero(self.graph.dag[:, self._outcome]) for at in self._positions[node]]
        rows = self._draw(_ADJUSTMENT_ROWS * self._rows, None, [*columns, *family])
        response = self._adjustment(held).checked(rows[:, columns], self._expected(rows), truth, self._question.weights)
        return response if self.has_moments else Response(truth.mean, response.covariance, response.freedom)

    def _simulated(self, direct: bool) -> Response:
        """Every setting gets the same noise, so their differences have little of it.

        For a direct effect, the other causes stay as at the first of two settings, or at the middle of many.
        """
        question, means = self._question, []
        still = direct or not self.graph.reaches(*self.ends)
        rows = self._draw(self._rows, question.settings[(len(question.settings) - 1) // 2], [question.outcome])
        for setting in question.settings:
            rows = rows if still else self._draw(self._rows, setting, [question.outcome])
            rows[:, question.cause] = setting
            means.append(self._expected(rows))
        return Response.of_rows(np.array(means))

    def _adjustment(self, held: list[int]) -> Adjustment:
        if tuple(held) not in self._adjustments:
            columns, summaries = self._columns(held), self._record.summaries
            if summaries and summaries.moments and self.has_moments:
                bases = [summaries.moments.bases[at] for at in columns]
                moments, rows = summaries.moments.pooled(columns, self._alike_domains(tuple(held)))
            else:
                drawn = self._draw(_ADJUSTMENT_ROWS * self._rows, None, columns)
                bases = [Basis.of(self._question.columns[at], drawn[:, at]) for at in columns]
                moments = Gaussian.fit(np.vstack([b(drawn[:, at]) for b, at in zip(bases, columns, strict=True)]))
                rows = self.rows_behind()
            self._adjustments[tuple(held)] = Adjustment(bases, moments, rows, self._question.settings)
        return self._adjustments[tuple(held)]

    def _alike_domains(self, held: tuple[int, ...]) -> set[int]:
        """The reference, and the domains in which this regression is the same."""
        record, below = self._record, np.isfinite(steps_to(self._cause, self.graph.possible.T))
        on_the_way = below & np.isfinite(steps_to(self._outcome, self.graph.possible))
        after = {record.nodes[node] for node in (*np.flatnonzero(on_the_way), self._outcome)} - {
            record.nodes[self._cause]
        }
        read = {record.nodes[node] for node in (self._cause, *held)}
        unlike = {s.domain for s in record.shifts if s.node in after or (s.node in read and s.kind == "reading")}
        unlike |= {domain for domain, node in record.intervened if node in after}
        return {0, *(at for at, domain in enumerate(record.domains) if domain not in unlike)}

    def _columns(self, held: list[int]) -> list[int]:
        return [self._question.outcome, self._question.cause, *(at for node in held for at in self._positions[node])]

    def _draw(self, count: int, setting: float | None, needed: list[int]) -> np.ndarray:
        do = {} if setting is None else {self._question.cause: float(setting)}
        return self._model.sample(count, np.random.default_rng(0), do=do, needed=needed)

    def _expected(self, rows: np.ndarray) -> np.ndarray:
        return self._model.expected(self._question.outcome, rows).reshape(len(rows), -1)
