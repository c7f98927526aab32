"""Whether the data call for hidden causes. Proposals of every kind come before this one judge.

Edges can mimic any hidden cause, and a hidden cause can patch any misfit of the score that proposed it. So edges keep
a tie, and a gain needs a second witness: the mechanisms' own score, or a graph that is plainly simpler.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from causalvae._discovery.latent.moves import MOST_NARROW, triangles_at_edges
from causalvae._discovery.latent.search import HiddenSearch
from causalvae._graph.dags import dag_of, density
from causalvae._scm.latent.graph import LatentGraph
from causalvae._scm.score import Scorer, gain

# In edges. Set on simulations with and without hidden causes: see docs/studies/hidden.py.
WORTH_KEEPING, ENOUGH = 1.25, 3.0  # for each hidden cause or noisy reading, and for any number of them
_WORTH_EXPLORING = 0.95  # one path that cancels by accident saves up to 0.9
_TRACE = 0.2
_SIMPLER = 0.75  # curves that passed for hidden causes saved at most 0.5
_SAVED_BY_MISFIT, _SAVED_BY_CHANCE = 5.0, 0.5
_COPULA_ERROR = 0.4  # a row; edges beat a true cause that is not normal by up to 0.22, in 30 such causes
_DENSITIES, _ACCIDENTS = (0.3, 0.55), 0.2
_FEW_TRIANGLES, _LONE_GAIN = 2, 0.55  # saving an edge gains 0.9, less what chance lets that edge fit
_FEW_CATEGORIES = 0.15  # of the columns that hidden causes tie together


class Evidence(NamedTuple):
    """For a graph with hidden causes, against the best without. All is counted in edges."""

    causes: int  # and noisy readings
    gain: float  # by the score that proposed it
    mechanisms: float  # by the score of mechanisms of any shape
    saved: float  # how much simpler the graph is
    exact: bool  # whether the score that proposed it describes the columns as they are
    triangles: float = np.inf  # in the graph without them; in each, two paths could cancel by accident

    def exceeds(self, margin: float) -> bool:
        witness = max(self.mechanisms, self.saved - (_SAVED_BY_CHANCE if self.exact else _SAVED_BY_MISFIT))
        return self.causes > 0 and min(self.gain, witness) > margin and (self.exact or self.saved > _SIMPLER)

    @property
    def convinces(self) -> bool:
        is_no_accident = self.triangles <= _FEW_TRIANGLES and self.saved > _SIMPLER and self.gain > _LONE_GAIN
        return self.exceeds(_worth(self.causes)) or (self.causes == 1 and is_no_accident)


def _worth(causes: int) -> float:
    return min(WORTH_KEEPING * causes, ENOUGH)


@dataclass(frozen=True)
class Judge:
    """Gathers the evidence for graphs of the linear score."""

    given: LatentGraph  # the best graph without hidden causes, by the mechanisms' score
    plain: LatentGraph  # and by the linear one
    scorer: Scorer
    bent: bool  # whether curves are the rule

    @property
    def suits_lines(self) -> bool:
        """Whether one line of each column describes most of the table."""
        return not self.bent and self.plain.score.is_mostly_smooth

    def evidence(self, found: LatentGraph, accidents: float = 1.0) -> Evidence:
        """The search gives wide causes a discount to get them started. It must not be what wins them a near tie."""
        tied = [node for node in range(found.score.nodes) if len(found.district_of[node].families) > 1]
        toll = max(min(found.discount / found.score.unit, ENOUGH), accidents * self._accidents())
        # Filled gaps overstate both the fit and the price of a column's edges.
        inflation = max((own for node, own in enumerate(found.score.inflation) if node in tied), default=1)
        return Evidence(
            causes=len(found.hidden) + len(found.noisy),
            gain=(self.plain.total - found.total) / found.score.unit / inflation - toll,
            mechanisms=self._mechanisms_gain(found),
            saved=min(self.given.links, self.plain.links) - found.links,
            exact=not self.bent and self.scorer.data.is_category[tied].sum() <= _FEW_CATEGORIES * len(tied),
            triangles=triangles_at_edges(self.given).sum() / 3,
        )

    def is_promising(self, found: LatentGraph) -> bool:
        """Narrow causes make a plain graph dense themselves, and a first pass wins back only a part of that."""
        return self.evidence(found, accidents=0.5).exceeds(_WORTH_EXPLORING)

    def has_a_trace(self, found: LatentGraph) -> bool:
        """Whether to probe further. That is cheap, and the densest plain graphs are those with the most to gain."""
        evidence = self.evidence(found, accidents=0.0)
        return bool(found.hidden) and evidence.exact and evidence.gain > _TRACE

    def where_shapes_allow(self, found: LatentGraph, search: HiddenSearch) -> LatentGraph:
        """Edges in place of each hidden pair that the noises' shapes refute, which the linear score cannot see."""
        margin = _COPULA_ERROR * self.scorer.data.rows / found.score.unit
        for hidden in found.hidden if self.scorer.nonlinear_nodes(self.given.parents) else ():
            if hidden in found.hidden and len(found.children[hidden]) == 2:
                rival = max(search.with_edges_instead(found, hidden), key=self._mechanisms_gain)
                if self._mechanisms_gain(rival) > self._mechanisms_gain(found) + margin:
                    found = rival
        return found

    def where_it_pays(self, found: LatentGraph) -> LatentGraph:
        """Plain again in each connected piece that gains too little. No piece may pay for another's hidden causes."""
        linked, nodes = dag_of(found.parents), found.score.nodes
        linked[:nodes, :nodes] |= dag_of(self.given.parents)
        count, piece_of = connected_components(linked, directed=False)
        for piece in (np.flatnonzero(piece_of == at).tolist() for at in range(count if count > 1 else 0)):
            if causes := len(found.noisy.union(found.hidden).intersection(piece)):
                change = {node: self.given.parents[node] if node < nodes else frozenset() for node in piece}
                without = found.edited(change, found.noisy.difference(piece))
                found = without if without.total < found.total + _worth(causes) * found.score.unit else found
        return found

    def where_narrow_ones_pay(self, found: LatentGraph, search: HiddenSearch) -> LatentGraph:
        """Edges in place of the narrow causes, unless those gain enough themselves: a wide one may not pay."""
        narrow, without = [place for place in found.hidden if len(found.children[place]) <= MOST_NARROW], found
        if len(narrow) == len(found.hidden):
            return found
        for place in 2 * narrow:  # a cause of three columns may come back as one of two
            without = min(search.with_edges_instead(without, place), key=lambda rival: rival.total)
        removed = len(found.hidden) - len(without.hidden)
        return without if without.total < found.total + _worth(removed) * found.score.unit else found

    def _mechanisms_gain(self, found: LatentGraph) -> float:
        """A normal copula joins the residuals of each district, and the linear score says what that gains."""
        score, scorer = found.score, self.scorer
        shown = tuple(frozenset(p for p in parents if p < score.nodes) for parents in found.parents[: score.nodes])
        copula = (score.total(shown) - found.total) * scorer.data.rows / score.features.rows
        return (gain(scorer, self.given.parents, shown) + copula) / score.unit

    def _accidents(self) -> float:
        """In a dense graph paths nearly cancel by accident, and some hidden cause can then save this many edges."""
        nodes, edges = len(self.plain.parents), self.plain.links
        return float(edges * np.interp(density(edges, nodes), _DENSITIES, (0, _ACCIDENTS)))
