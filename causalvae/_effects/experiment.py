"""One question put to one fitted model: set the cause, run the decoder, and read the outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from causalvae._effects.adjustment import adjusted_response
from causalvae._effects.graph import OpenGraph, steps_to
from causalvae._table.table import Column, columns_by_node

if TYPE_CHECKING:
    from causalvae._mechanisms.model import Model

FEWEST_ROWS, MOST_ROWS = 400, 20_000
ADJUSTMENT_ROWS = 5  # times as many, since a regression cannot cancel the noise between two settings


@dataclass(frozen=True, eq=False)
class Question:
    """The effect is `weights` times the mean outcome at each of the cause's `settings`."""

    columns: tuple[Column, ...]
    cause: int  # positions in `columns`
    outcome: int
    settings: np.ndarray
    weights: np.ndarray


class Experiment:
    """Each answer is graphs × outputs, with this model's own graph first. `cells` bounds the size of one draw."""

    def __init__(self, question: Question, model: "Model", graph: OpenGraph, cells: int) -> None:
        self._question, self._model, self._graph = question, model, graph
        self._positions = list(columns_by_node(question.columns).values())
        self._cause, self._outcome = (self._positions.index([at]) for at in (question.cause, question.outcome))
        ancestors = np.isfinite(steps_to(self._outcome, graph.dag))
        self._has_path = ancestors[self._cause]
        self._rows = int(np.clip(cells / ancestors.sum(), FEWEST_ROWS, MOST_ROWS))
        self._nothing = np.zeros(len(question.columns[question.outcome].levels) or 1)

    @cached_property
    def response(self) -> np.ndarray:
        """Settings × outputs. Every setting gets the same noise, so their differences have little of it."""
        return np.array([self._mean_outcome(self._draw(setting)) for setting in self._question.settings])

    def totals(self) -> np.ndarray:
        totals = [self._question.weights @ self.response if self._has_path else self._nothing]
        if self._graph.total_is_open(self._cause, self._outcome):
            for dag in self._graph.others(self._cause):
                reaches = np.isfinite(steps_to(self._outcome, dag)[self._cause])
                totals.append(self._adjusted(dag[:, self._cause]) if reaches else self._nothing)
        return np.array(totals)

    def directs(self) -> np.ndarray:
        edge = self._cause, self._outcome
        directs = [self._direct() if self._graph.dag[edge] else self._nothing]
        if self._graph.direct_is_open(*edge):
            for dag in self._graph.others(self._outcome):
                directs.append(self._adjusted(dag[:, self._outcome]) if dag[edge] else self._nothing)
        return np.array(directs)

    def _direct(self) -> np.ndarray:
        """The outcome's other causes stay as they would be at the first of two settings, or the middle of many."""
        question = self._question
        rows = self._draw(question.settings[(len(question.settings) - 1) // 2])
        means = []
        for setting in question.settings:
            rows[:, question.cause] = setting
            means.append(self._mean_outcome(rows))
        return question.weights @ np.array(means)

    def _adjusted(self, parents: np.ndarray) -> np.ndarray:
        question = self._question
        holding = [at for node in np.flatnonzero(parents) if node != self._cause for at in self._positions[node]]
        ends = question.cause, question.outcome
        return question.weights @ adjusted_response(
            self._undisturbed, question.columns, *ends, holding, question.settings
        )

    @cached_property
    def _undisturbed(self) -> np.ndarray:
        ends = [self._cause, self._outcome]
        nodes = [*ends, *np.flatnonzero(self._graph.possible[:, ends].any(axis=1))]
        needed = [position for node in nodes for position in self._positions[node]]
        return self._model.sample(ADJUSTMENT_ROWS * self._rows, np.random.default_rng(0), needed=needed)

    def _draw(self, setting: float) -> np.ndarray:
        do = {self._question.cause: float(setting)}
        return self._model.sample(self._rows, np.random.default_rng(0), do=do, needed=[self._question.outcome])

    def _mean_outcome(self, rows: np.ndarray) -> np.ndarray:
        return self._model.expected(self._question.outcome, rows).reshape(len(rows), -1).mean(axis=0)
