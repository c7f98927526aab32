"""The best graphs under the likelihood with noisy codes.

That likelihood is no sum over nodes, so the order search cannot maximise it. It proposes graphs instead, from the
correlations less some noise. Each is fitted and pruned, and the best is improved by turning one edge at a time.
"""

from dataclasses import dataclass

import numpy as np

from causalvae._discovery.codes.likelihood import NoisyFit, NoisyLikelihood
from causalvae._discovery.search.state import Problem
from causalvae._graph.dags import is_dag
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor

_PROPOSALS = 40
_MOST_WORK = 2e10  # about three seconds
_NEARLY_AS_GOOD = 6.0  # in score
_MOST_EXPLORED = 8
# Noise can stand in for one edge around a block, so it must cost more than one: only several such edges show it.
_NOISE_COST = 1.2


@dataclass(frozen=True, eq=False)
class Scored:
    dag: np.ndarray
    fit: NoisyFit
    score: float


class NoisySearch:
    """`owner` is each variable's node, and `cost` is nodes × nodes: what each edge must gain in deviance."""

    def __init__(
        self, likelihood: NoisyLikelihood, owner: np.ndarray, constraints: Constraints, cost: np.ndarray, unit: float
    ) -> None:
        """`unit` is the cost of an edge with one parameter."""
        self._likelihood, self._owner, self._constraints, self._cost = likelihood, owner, constraints, cost
        self._within, self._unit = np.triu(owner[:, None] == owner, 1), unit
        self._scored: dict[bytes, Scored] = {}

    def run(self, seed: int, monitor: Monitor) -> list[Scored]:
        """The graphs that were met, best first."""
        rng, shares = np.random.default_rng(seed), np.isin(range(len(self._owner)), self._likelihood.noisy)
        for number in range(_PROPOSALS):
            monitor.report("Searching the graph of the codes", number / _PROPOSALS)
            known = self._ranked()[0].fit.noise if number % 2 else np.zeros(1)
            noise = known * rng.uniform(0.5, 1.2) if known.any() else shares * rng.uniform(0, 0.6 * bool(number))
            self._pruned(self._proposal(noise, rng if number else None, monitor), noise)
            if self._is_spent(monitor, share=0.5):
                break
        explored: set[Scored] = set()
        while len(explored) < _MOST_EXPLORED * len(self._cost) and not self._is_spent(monitor):
            ranked = self._ranked()[:_MOST_EXPLORED]
            near = [one for one in ranked if one.score < ranked[0].score + _NEARLY_AS_GOOD and one not in explored]
            if not near:
                break
            explored.add(near[0])
            self._explore(near[0], monitor)
        return self._ranked()

    def score(self, dag: np.ndarray, noise: np.ndarray) -> tuple[Scored, NoisyFit]:
        """With noise in the codes or with none, whichever is better; and the fit with noise."""
        arrows, edges = self._arrows(dag), self._cost[dag].sum()
        exact, noisy = self._likelihood.exact(arrows), self._likelihood.fit(arrows, noise)
        if (paid := noisy.deviance + _NOISE_COST * self._unit) < exact.deviance:
            return Scored(dag, noisy, paid + edges), noisy
        return Scored(dag, exact, exact.deviance + edges), noisy

    def _arrows(self, dag: np.ndarray) -> np.ndarray:
        return dag[np.ix_(self._owner, self._owner)] | self._within

    def _ranked(self) -> list[Scored]:
        return sorted(self._scored.values(), key=lambda one: one.score)

    def _is_spent(self, monitor: Monitor, share: float = 1.0) -> bool:
        return self._likelihood.work > share * _MOST_WORK or monitor.should_stop()

    def _proposal(self, noise: np.ndarray, rng: np.random.Generator | None, monitor: Monitor) -> np.ndarray:
        """With `rng`, at random costs that are mostly too low, since spare edges will be pruned."""
        from causalvae._discovery.search.search import search  # numba takes half a second to load

        widths, cost = np.bincount(self._owner), self._cost
        if rng:
            cost = cost * rng.uniform(0.3, 1.5) * np.exp(0.3 * rng.standard_normal(cost.shape))
        problem = Problem(
            gram=self._likelihood.without_noise(noise),
            first=np.cumsum(widths) - widths,
            own=widths,
            width=np.ascontiguousarray(self._constraints.allowed.T * widths, np.int16),
            required=np.ascontiguousarray(self._constraints.required.T),
            edge_cost=np.ascontiguousarray(cost.T),
            feature_cost=np.zeros(cost.shape),
            rows=float(self._likelihood.rows),
        )
        self._likelihood.work += 1e4 * len(self._owner) ** 3
        seed = int(rng.integers(2**31)) if rng else 0
        return search(problem, 2 * len(widths), seed, monitor, capacity=20_000, quiet=True).dag

    def _pruned(self, dag: np.ndarray, noise: np.ndarray) -> None:
        """Delete the edge that Wald's test finds least worth its cost, for as long as there is one."""
        while (key := dag.tobytes()) not in self._scored:
            self._scored[key], fit = self.score(dag, noise)
            noise, free = fit.noise, np.argwhere(dag & ~self._constraints.required)
            sources, targets = (self._owner[ends] for ends in np.nonzero(self._arrows(dag)))
            surplus = []
            for source, target in free:
                at = np.flatnonzero((sources == source) & (targets == target))
                gain = fit.slopes[at] @ np.linalg.solve(fit.covariance[np.ix_(at, at)], fit.slopes[at])
                surplus.append(gain - self._cost[source, target])
            if min(surplus, default=np.inf) > _NEARLY_AS_GOOD:
                return
            dag = dag.copy()
            dag[tuple(free[np.argmin(surplus)])] = False

    def _explore(self, start: Scored, monitor: Monitor) -> None:
        """Turn each edge, as it stands and after giving its ends the same parents, which loses no fit."""
        allowed, required = self._constraints.allowed, self._constraints.required
        for source, target in np.argwhere(start.dag & ~required):
            deleted = start.dag.copy()
            deleted[source, target] = False
            turned = deleted.copy()
            turned[target, source] = True
            covered = turned.copy()
            covered[:, [source, target]] |= (deleted[:, source] | deleted[:, target])[:, None]
            for dag in (deleted, turned & allowed, covered & allowed):
                if is_dag(dag) and not self._is_spent(monitor):
                    self._pruned(dag, start.fit.noise)
