"""One question put to one result: regression adjustment on the moments of its rows, checked by its model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from causalvae._data.table import Column, columns_by_node
from causalvae._graph.dags import is_dag, steps_to
from causalvae._graph.graph import CausalGraph
from causalvae._queries.effects.identify import BackDoors
from causalvae._scm.latent.gaps import Gaussian
from causalvae._scm.moments import Basis
from causalvae._scm.record import Record

if TYPE_CHECKING:
    from causalvae._scm.model import SCM

_BEND_COST = 3.0  # for each knot, in twice the log-likelihood; chance pays for five knots once in a hundred
_CLEAR_BIAS = 3.5  # standard errors of the simulation that measured it
_CELLS = 100_000  # in one draw
_PER_ROW = 5  # drawn for each row of the data, beside whose own error the draw's is then small
_FEWEST_ROWS, _MOST_ROWS = 400, 20_000
_ADJUSTMENT_ROWS = 5  # times as many, since a regression cannot cancel the noise between two settings
_NO_OVERLAP = 10.0  # a standard error this many times larger means that the cause's causes explain 99% of it
# The standard error of a correction for what was not measured, as a share of its size. It is a judgement: the interval
# then reaches most of the way back to the uncorrected estimate.
_MODEL_DOUBT = 0.5


@dataclass(frozen=True, eq=False)
class Response:
    """The mean outcome at each setting of the cause. Outputs are a number, or the chance of each level."""

    mean: np.ndarray  # settings × outputs
    covariance: np.ndarray  # outputs × settings × settings
    freedom: float = np.inf

    def contrast(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A weighted sum over the settings, and its standard error."""
        return weights @ self.mean, np.sqrt(np.maximum(weights @ self.covariance @ weights, 0))

    def __add__(self, other: "Response") -> "Response":
        """Of independent estimates."""
        return Response(self.mean + other.mean, self.covariance + other.covariance, min(self.freedom, other.freedom))

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Response":
        """The mean of settings × rows × outputs."""
        centred = (rows - rows.mean(axis=1, keepdims=True)).transpose(2, 0, 1)
        return cls(rows.mean(axis=1), centred @ centred.transpose(0, 2, 1) / rows.shape[1] ** 2)


class Adjustment:
    """A least-squares regression of the outcome on the cause and the held columns, each with bends where they pay.

    `bases` are of the outcome, the cause and the held columns, in the order of their functions in `moments`.
    """

    def __init__(self, bases: list[Basis], moments: Gaussian, rows: float, settings: np.ndarray) -> None:
        self._bases, self._moments, self._rows, self._settings = bases, moments, rows, settings
        self._starts = np.cumsum([0, *(basis.size for basis in bases)])
        outcome, cause, *held = (list(range(at, at + b.lines)) for at, b in zip(self._starts, bases, strict=False))
        self._outcome, self._inputs = outcome, [*cause, *(at for own in held for at in own)]
        for place, basis in enumerate(bases[1:], start=1):
            bends = list(range(self._starts[place] + basis.lines, self._starts[place + 1]))
            others = [at for at in self._inputs if not self._starts[1] <= at < self._starts[2]]
            # Double selection again: a held column's bends count if they explain the outcome or the cause.
            if self._pays(outcome, self._inputs, bends) or (place > 1 and self._pays(cause, others, bends)):
                self._inputs += bends

    def response(self) -> Response:
        mean, covariance = self._moments.mean, self._moments.covariance
        precision, freedom = self._precision(covariance, self._inputs), max(self._rows - len(self._inputs) - 1, 1)
        slopes, moves = precision @ covariance[np.ix_(self._inputs, self._outcome)], self._moves(mean)
        left = (
            covariance[np.ix_(self._outcome, self._outcome)] - covariance[np.ix_(self._outcome, self._inputs)] @ slopes
        )
        offset, units = self._units()
        variances = np.maximum(np.diag(units.T @ left @ units), 0) / freedom
        spread = variances[:, None, None] * (1 + moves @ precision @ moves.T)
        return Response(offset + (mean[self._outcome] + moves @ slopes) @ units, spread, freedom)

    def checked(
        self, drawn: np.ndarray, expected: np.ndarray, truth: Response, weights: np.ndarray
    ) -> tuple[Response, Response]:
        """The response, and what to add for all that the fitted model knows and an additive regression does not.

        The same regression is run on rows `drawn` from the model, where `truth` is known, and `expected` is each row's
        mean outcome. That shows its bias from interactions and fine curves, and how uneven noise changes its error.
        """
        response, features = self.response(), np.vstack([b(x) for b, x in zip(self._bases, drawn.T, strict=True)])
        mean, (offset, units) = features.mean(axis=1), self._units()
        inputs = features[self._inputs] - mean[self._inputs, None]
        precision = self._precision(inputs @ inputs.T / len(drawn), list(range(len(inputs))))
        influence = (1 + self._moves(mean) @ precision @ inputs) / len(drawn)  # settings × rows

        def residual(outcome: np.ndarray) -> np.ndarray:
            return outcome - outcome.mean(axis=0) - inputs.T @ (precision @ (inputs @ outcome) / len(drawn))

        def sandwich(outcome: np.ndarray) -> np.ndarray:
            return np.array([(influence * left**2) @ influence.T for left in residual(outcome).T])

        noisy = offset + features[self._outcome].T @ units
        even = (residual(noisy) ** 2).mean(axis=0) * ((weights @ influence) ** 2).sum()
        uneven = np.where(even > 0, weights @ sandwich(noisy) @ weights / (even + 1e-300), 1)
        response = replace(response, covariance=response.covariance * uneven[:, None, None])
        return response, Response(truth.mean - influence @ expected, truth.covariance + sandwich(expected))

    def _moves(self, mean: np.ndarray) -> np.ndarray:
        """Settings × inputs: how far each setting moves the cause's functions from their mean."""
        moves, own = np.zeros((len(self._settings), len(mean))), slice(*self._starts[1:3])
        moves[:, own] = self._bases[1](self._settings).T - mean[own]
        return moves[:, self._inputs]

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """The offset and matrix that turn the outcome's lines into outputs."""
        basis = self._bases[0]
        if not basis.levels:
            return np.array([basis.centre]), np.array([[basis.scale]])
        return np.eye(basis.levels)[0], np.column_stack([-np.ones(basis.lines), np.eye(basis.lines)])

    def _pays(self, targets: list[int], inputs: list[int], bends: list[int]) -> bool:
        def left(given: list[int]) -> np.ndarray:
            covariance = self._moments.covariance
            across = covariance[np.ix_(given, targets)]
            explained = (across * (self._precision(covariance, given) @ across)).sum(axis=0)
            return np.maximum(covariance.diagonal()[targets] - explained, 1e-12)

        spare = self._rows - len(inputs) - len(bends)
        gain = spare * np.log(left(inputs) / left(inputs + bends)).sum() if bends else 0
        return bool(gain > _BEND_COST * len(bends) * len(targets))

    @staticmethod
    def _precision(covariance: np.ndarray, among: list[int]) -> np.ndarray:
        return np.linalg.inv(covariance[np.ix_(among, among)] + 1e-11 * np.eye(len(among)))


@dataclass(frozen=True, eq=False)
class Question:
    """The effect is `weights` times the mean outcome at each of the cause's `settings`."""

    columns: tuple[Column, ...]  # the model's
    cause: int  # positions in `columns`
    outcome: int
    settings: np.ndarray
    weights: np.ndarray


def _doubted(bias: Response) -> Response:
    doubt = _MODEL_DOUBT**2 * bias.mean.T[:, :, None] * bias.mean.T[:, None, :]
    return Response(bias.mean, bias.covariance + doubt)


class Experiment:
    """The rows' moments answer, and the model checks them. Where a result has no moments, the model answers alone."""

    def __init__(self, question: Question, record: Record, model: "SCM") -> None:
        self._question, self._record, self._model = question, record, model
        self.weights = question.weights
        self.graph = record.graph
        self._positions = list(columns_by_node(question.columns).values())
        self._cause, self._outcome = (self._positions.index([at]) for at in (question.cause, question.outcome))
        self.ends = self._cause, self._outcome
        self.doors = BackDoors(self.graph, *self.ends)
        ancestors = np.isfinite(steps_to(self._outcome, self.graph.dag)) | np.isfinite(
            steps_to(self._cause, self.graph.dag)
        )
        self._rows = int(np.clip(min(_CELLS / ancestors.sum(), _PER_ROW * record.rows), _FEWEST_ROWS, _MOST_ROWS))
        outputs, settings = len(question.columns[question.outcome].levels) or 1, len(question.settings)
        self.nothing = Response(np.zeros((settings, outputs)), np.zeros((outputs, settings, settings)))
        self._family = [at for node in np.flatnonzero(self.graph.dag[:, self._outcome]) for at in self._positions[node]]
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
        both, fewer = (self.doors.adjustment_set(double) for double in (True, False))
        errors = [self._adjustment(held).response().contrast(self._question.weights)[1].max() for held in (both, fewer)]
        return fewer if errors[0] > _NO_OVERLAP * errors[1] and self.graph.reaches(*self.ends) else both

    @cached_property
    def barred(self) -> bool:
        """Whether the user ruled out every path from the cause to the outcome."""
        if self._record.verdict:  # the graph is the user's
            return bool(np.isinf(steps_to(self._outcome, self.graph.possible)[self._cause]))
        cause, outcome = (self.graph.names[end] for end in self.ends)
        return any(cause in causes and outcome in outcomes for causes, outcomes in self._record.barred)

    @property
    def is_zero(self) -> bool:
        return self.barred or self.graph.must_reach(self._outcome, self._cause)

    def if_turned(self) -> Response | None:
        """The answer if an arrow from the outcome to the cause, which only the data directed, pointed the other way."""
        turned, back = self.graph.dag.copy(), (self._outcome, self._cause)
        if self.graph.matrix("oriented_by", "")[back] != "data" or not self.has_moments:
            return None
        turned[back], turned[self.ends] = False, True
        doors = BackDoors(CausalGraph.of(self.graph.nodes, turned), *self.ends)
        return self._adjustment(doors.adjustment_set()).response() if is_dag(turned) else None

    def noisy(self, held: list[int]) -> list[str]:
        """The noisy readings that bias an adjustment: the cause's, and those of nodes that close a back door."""
        names, doors = self.graph.names, self.doors
        read = [node for node in (self._cause, *held) if names[node] in self._record.reading_noise]
        return [names[node] for node in read if node == self._cause or not doors.closed_by(set(held) - {node})]

    def correction(self, held: list[int]) -> Response | None:
        """What the model adds for hidden causes and noisy readings, if adjusting for `held` leaves any."""
        if not (self.doors.confounders(held) or self.noisy(held)):
            return None
        return _doubted(self._compared(held, self._simulated(direct=False))[1])

    def totals(self) -> list[Response]:
        """In this graph, and then in each equivalent one that may differ."""
        if self.is_zero:
            return [self.nothing]
        others = self._others(self.graph)
        if others and not self.graph.reaches(*self.ends):
            return [self.nothing, *others]
        if self.doors.untold(self.held):  # the hidden cause may account for none of the association, or all of it
            others += [self._adjustment(self.held).response(), self.nothing]
        return [self._checked(self.held, self._simulated(direct=False)), *others]

    def totals_in(self, graph: CausalGraph) -> list[Response]:
        """By regression alone, in the graph of a resample."""
        if self.barred or graph.must_reach(self._outcome, self._cause):
            return [self.nothing]
        others = self._others(graph)
        own = self._adjustment(BackDoors(graph, *self.ends).adjustment_set()).response()
        return [self.nothing if others and not graph.reaches(*self.ends) else own, *others]

    def directs(self) -> list[Response]:
        def other_causes(dag: np.ndarray) -> list[int]:
            causes = np.flatnonzero(dag[:, self._outcome] & ~self.doors.hidden).tolist()
            return [node for node in causes if node != self._cause]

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

    def other_sets(self, graph: CausalGraph) -> list[list[int] | None]:
        """What to adjust for in each equivalent graph that may differ; None where the cause has no effect."""
        dags = graph.others(self._cause) if graph.total_is_open(*self.ends) else []
        graphs = (CausalGraph.of(graph.nodes, dag) for dag in dags)
        return [BackDoors(one, *self.ends).adjustment_set() if one.reaches(*self.ends) else None for one in graphs]

    def _others(self, graph: CausalGraph) -> list[Response]:
        return [self.nothing if held is None else self._adjustment(held).response() for held in self.other_sets(graph)]

    def _checked(self, held: list[int], truth: Response) -> Response:
        response, bias = self._compared(held, truth)
        weights = self._question.weights
        tests = (bias.contrast(row) for row in (weights, *(np.eye(len(weights)) - 1 / len(weights))))
        if self.doors.confounders(held) or self.noisy(held):
            response += _doubted(bias)
        elif any((np.abs(size) > _CLEAR_BIAS * error).any() for size, error in tests):
            response += bias
        return response if self.has_moments else Response(truth.mean, response.covariance, response.freedom)

    def _compared(self, held: list[int], truth: Response) -> tuple[Response, Response]:
        columns = self._columns(held)
        rows = self._draw(_ADJUSTMENT_ROWS * self._rows, None, [*columns, *self._family])
        expected, levels = self._expected(rows), self._question.columns[columns[0]].levels
        if self.noisy(held):  # the outcome follows the true values, and `expected` knows only their readings
            outcome = rows[:, columns[:1]]
            expected = 1.0 * (outcome == np.arange(len(levels))) if levels else outcome
        return self._adjustment(held).checked(rows[:, columns], expected, truth, self._question.weights)

    def _simulated(self, direct: bool) -> Response:
        """Every setting gets the same noise, so their differences have little of it.

        For a direct effect, the other causes stay as at the first of two settings, or at the middle of many.
        """
        question, means = self._question, []
        still = direct or not self.graph.reaches(*self.ends)
        rows = self._draw(self._rows, question.settings[(len(question.settings) - 1) // 2], self._family)
        for setting in question.settings:
            rows = rows if still else self._draw(self._rows, setting, self._family)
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
        names = self.graph.names
        after = {names[node] for node in (*np.flatnonzero(on_the_way), self._outcome)} - {names[self._cause]}
        read = {names[node] for node in (self._cause, *held)}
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
