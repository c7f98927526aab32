"""The odds of each arrow, from the model, from cues and from names.

The model speaks as far as it is trusted, and the cues for the rest. A name is a prior on top of both.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, log_expit

from causalvae._data.columns.names import hinted_nodes
from causalvae._discovery.directions import trust
from causalvae._discovery.directions.cues import Cues
from causalvae._discovery.directions.model_odds import model_odds, rough_odds
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, edge_ends
from causalvae._graph.graph import DRAWS
from causalvae._graph.orientations import Orientations, draw_orientations
from causalvae._scm.data import Data
from causalvae._scm.fit import strengths

SURE = 0.85  # the least `p_arrow` of an arrow that is claimed
NAME = 3.0  # log odds that a hinted column comes before one that is not
_CLARITIES = (-0.5, 4.0)  # beyond these, a link is no less or more sure
_NO_COLLIDER = 0.01  # how often a trusted model misses a collider
_LITTLE_TRUST = -2.0  # log odds; under this the model's say is too small to be worth refitting each reversal
_OVERRULING_TRUST = 2.0
MOSTLY_SMOOTH = 0.5
# On real measurements, such as the Tübingen pairs, the sure arrows of a model that misfits are right 4 times in 5.
_SAY_OF_MISFIT, _MOST_SAY_OF_MISFIT = 0.3, 1.2
_EXPERIMENT = 2.0  # the least log odds of trust at a column that an experiment set


@dataclass(frozen=True, eq=False)
class ArrowEvidence:
    """Matrices and vectors over the score's nodes. It speaks of any pair, so it outlasts changes to the graph."""

    signs: np.ndarray  # of fit
    cues: Cues
    by_model: np.ndarray  # [source, target]: log odds, if the model is right
    equivalent: np.ndarray  # the links that the model could point either way
    implied: np.ndarray  # the arrows that, if the model is right, follow from knowledge
    hinted: np.ndarray
    clarity: np.ndarray  # of each link as the search had it
    data: Data
    hurried: bool = False  # the time is up, and the table is wide
    _drawn: dict[tuple[bytes, bool], Orientations] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, state: State) -> "ArrowEvidence":
        scorer, graph, data, table = state.scorer, state.graph, state.data, state.table
        shown = data.nodes - data.hidden
        columns = np.array([node for node in range(shown) if node not in data.given], int)
        strength = strengths(scorer, graph)
        clear = clarity(strength, data, data.rows)
        names = hinted_nodes(table) if state.settings.name_hints == "on" else ()
        hinted = np.pad(np.isin(table.nodes, names), (0, data.hidden))[list(data.coding.positions)]
        if state.monitor.hurries(data.nodes):
            no_signs, no_cues = np.eye(len(trust.WEIGHTS))[0], Cues.none(data.nodes)
            return cls(no_signs, no_cues, *rough_odds(state), hinted, np.maximum(clear, clear.T), data, hurried=True)
        signs = trust.signs_of_fit(scorer, graph, columns, clear)
        found = Cues.of(scorer, dag_of(graph), columns, signs[trust.SMOOTH_SHARE])
        is_smooth = signs[trust.SMOOTH_SHARE] > MOSTLY_SMOOTH
        has_say = signs @ trust.WEIGHTS > _LITTLE_TRUST or is_smooth or data.ever_intervened.any()
        by_model, equivalent, implied = model_odds(state, strength, clear) if has_say else rough_odds(state)
        return cls(signs, found, by_model, equivalent, implied, hinted, np.maximum(clear, clear.T), data)

    @property
    def trust(self) -> float:
        """As log odds."""
        return float(self.signs @ trust.WEIGHTS)

    @property
    def smooth_share(self) -> float:
        return float(self.signs[trust.SMOOTH_SHARE])

    def log_odds(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of each of these arrows against its reverse, taken alone."""
        by_names = self.from_names(sources, targets)
        return by_names + self.from_rows(sources, targets, by_names)

    def from_rows(self, sources: np.ndarray, targets: np.ndarray, by_names: np.ndarray | float = 0.0) -> np.ndarray:
        """Cues largely guess at what a name says outright, so they do not count against one."""
        set_by_hand = self.data.ever_intervened[sources] | self.data.ever_intervened[targets]
        trusted = np.where(set_by_hand, max(self.trust, _EXPERIMENT), self.trust)
        by_model = self.by_model[sources, targets]
        despite_misfit = np.clip(_SAY_OF_MISFIT * by_model, -_MOST_SAY_OF_MISFIT, _MOST_SAY_OF_MISFIT)
        by_cues = self.cues.log_odds(sources, targets) + self.smooth_share * despite_misfit
        return mixed(trusted, by_model, np.where(by_cues * by_names < 0, 0, by_cues))

    def from_names(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A name gives way where a well trusted model is sure of the opposite."""
        odds = NAME * (self.hinted[sources].astype(float) - self.hinted[targets])
        opposed = self.by_model[sources, targets] * np.sign(odds) < -NAME
        return np.asarray(odds * np.where(opposed, expit(2 * (_OVERRULING_TRUST - self.trust)), 1))

    def is_ruled(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        known = self.data.constraints
        return np.asarray(known.required[sources, targets] | ~known.allowed[targets, sources])

    def is_loading(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        shown = self.data.nodes - self.data.hidden
        return (sources >= shown) & (targets < shown)

    def orientations(self, dag: np.ndarray, with_names: bool = True) -> Orientations:
        if (key := (np.packbits(dag | dag.T).tobytes(), with_names)) not in self._drawn:
            self._drawn[key] = self._draw(dag, with_names)
        return self._drawn[key].seen_from(dag)

    def _draw(self, dag: np.ndarray, with_names: bool) -> Orientations:
        ends = edge_ends(dag)
        odds = self.log_odds(*ends) if with_names else self.from_rows(*ends)
        odds[self.is_ruled(*ends) | self.is_loading(*ends)] = np.inf
        if self.hurried:  # so crude a graph has cycles in the way of most turns, and they are no evidence
            return Orientations(dag, expit(odds), np.zeros((DRAWS, len(odds)), bool))
        collider_cost = -np.log(1 - (1 - _NO_COLLIDER) * expit(self.trust))
        return draw_orientations(dag, odds, self.equivalent, collider_cost)


def mixed(trusted: np.ndarray, by_model: np.ndarray, by_cues: np.ndarray) -> np.ndarray:
    """The log odds of a mixture of two chances. All three are log odds."""
    right, wrong = (
        np.logaddexp(log_expit(trusted) + log_expit(sign * by_model), log_expit(-trusted) + log_expit(sign * by_cues))
        for sign in (1, -1)
    )
    return np.asarray(right - wrong)


def clarity(strength: np.ndarray, data: Data, rows: int) -> np.ndarray:
    """The log of each edge's gain over what an edge usually costs."""
    clear, edges = np.full(strength.shape, _CLARITIES[0], np.float32), edge_ends(strength != 0)
    gain = -rows * np.log1p(-np.minimum(strength[edges], 0.999))
    clear[edges] = np.clip(np.log(gain / data.edge_cost(0.0)[edges] + 1e-9), *_CLARITIES)
    return clear
