"""What the default learner's stages pass on, and the loop that runs them."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from causalvae._data.table import Table
from causalvae._discovery.methods import DagGnnSettings
from causalvae._graph.dags import Graph, parents_of
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.fit import HELD_ROWS, gaussian_draw
from causalvae._scm.latent.gap_encoder import GapEncoder
from causalvae._scm.latent.hidden import Completed
from causalvae._scm.mechanisms.adaptors import Adaptors
from causalvae._scm.record import Training
from causalvae._scm.score import Scorer

if TYPE_CHECKING:
    from causalvae._discovery.directions.evidence import ArrowEvidence
    from causalvae._discovery.search.search import Found  # which loads numba

_log = logging.getLogger("causalvae.stages")


@dataclass(frozen=True, eq=False)
class State:
    """One independent part of a table, and all that is known of it so far. Hidden causes are the last nodes."""

    table: Table
    table_nodes: int  # of the whole table
    settings: DagGnnSettings
    monitor: Monitor
    rng: np.random.Generator  # for the gaps' draws, which belong to the table: a seed that moved them would move links
    everything: Data  # all rows
    scorer: Scorer  # on as many of them as the stages can afford
    graph: Graph
    warped: bool = False  # whether lines fit better on normal scores
    starts: "dict[bool, Found]" = field(default_factory=dict)  # the best linear graph on each of the two scales
    adaptors: Adaptors | None = None
    observed: Scorer | None = None  # the score from before hidden causes or true readings were drawn into it
    contested: frozenset[tuple[int, int]] = frozenset()  # arrows that an equally good graph with a hidden cause lacks
    margins: np.ndarray | None = None  # in edges, by which each link beat the graphs with hidden causes that lack it
    arrows: "ArrowEvidence | None" = None
    training: Training = field(default_factory=lambda: Training("not needed"))
    figures: dict[str, float] = field(default_factory=dict)
    encoder: tuple[GapEncoder, Data] | None = None  # with the rows that it was trained on

    @classmethod
    def of(
        cls, table: Table, table_nodes: int, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor
    ) -> "State":
        """With only the required edges, and the domains pooled."""
        rng, everything = np.random.default_rng(0), Data.of(table, constraints)
        data = everything.take(slice(HELD_ROWS)).pooled()
        scorer = Scorer(data, gaussian_draw(data, rng), settings.mechanism == "linear", settings.min_strength or 0.0)
        graph = parents_of(data.constraints.required)
        return cls(table, table_nodes, settings, monitor, rng, everything, scorer, graph)

    @property
    def data(self) -> Data:
        return self.scorer.data

    def with_latent(self, completed: Completed) -> "State":
        """With hidden causes or noisy readings, and a score whose rows hold draws of them."""
        graph, scorer, everything = completed
        adaptors = self.adaptors and self.adaptors.on(scorer.data)
        return replace(self, graph=graph, scorer=scorer, everything=everything, adaptors=adaptors, observed=self.scorer)

    def contesting(self, arrows: np.ndarray) -> "State":
        return replace(self, contested=frozenset((source, target) for source, target in np.argwhere(arrows).tolist()))


class Stage(NamedTuple):
    name: str  # by which a benchmark leaves it out
    run: Callable[[State], State]
    doing: str  # for the progress line
    after_stop: bool = False  # whether it is called even once the time is up


def run_stages(stages: Iterable[Stage], state: State) -> State:
    """Each stage's time and the number of pairs of nodes whose edge it changed go to the log."""
    for stage in stages:
        if stage.name in state.settings.without or (state.monitor.should_stop() and not stage.after_stop):
            continue
        before, started = state.graph, perf_counter()
        with state.monitor.during(stage.doing):
            state = stage.run(state)
        changed = {frozenset(edge) for edge in _edges(before) ^ _edges(state.graph)}
        _log.info("%s took %.2f s and changed %d edges", stage.name, perf_counter() - started, len(changed))
    return state


def _edges(graph: Graph) -> set[tuple[int, int]]:
    return {(parent, child) for child, parents in enumerate(graph) for parent in parents}
