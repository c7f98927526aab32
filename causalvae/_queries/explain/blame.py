"""Which nodes changed, under the graph that needs the fewest changes, and who else might have under its rivals."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice, permutations

import numpy as np
from scipy.special import logit, ndtri, stdtr

from causalvae._graph.dags import is_dag, reachable, steps_to, topological_order
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._queries.explain.changes import Finding, examine, novelty
from causalvae._queries.explain.filling import Filled
from causalvae._queries.explain.incident import given_columns
from causalvae._queries.explain.links import shows_link, with_link
from causalvae._queries.explain.normal import Law, Normal, threshold
from causalvae._queries.explain.replay import Past
from causalvae._scm.mechanisms.families import fit_category, fit_number
from causalvae._scm.mechanisms.mechanism import NumberMechanism
from causalvae._scm.mechanisms.sample import DOMAIN
from causalvae._stats.multiple import corrected_z

_MOST_SUSPECTS = 12  # whose open edges are turned
_MOST_RIVALS = 16  # graphs for each
_MOST_UNUSUAL = 999.0
_SURE = 0.95  # the chance of an arrow, from which it is not turned as an open one is
_BETTER = 2.0  # in squared normal scores: what a turned graph must save to replace the result's own


def _opened(graph: CausalGraph) -> CausalGraph:
    """With every arrow open that has a fair chance of pointing the other way."""
    edges = (replace(e, oriented_by="none") if (e.p_arrow or 1) < _SURE else e for e in graph.edges)
    return replace(graph, edges=tuple(edges))


def _causes(dag: np.ndarray, node: int) -> tuple[int, ...]:
    return tuple(np.flatnonzero(dag[:, node]).tolist())


class Blame:
    """Nodes are positions in the graph. `graph` is the result's, with edges turned or added as the new rows say."""

    def __init__(self, normal: Normal, rows: Filled, pasts: list[Past]) -> None:
        self.normal, self.rows, self.pasts = normal, rows, pasts
        self.graph = self._opened = _opened(normal.record.graph)
        self._laws = {(v, _causes(self.graph.dag, normal.node_of[v])): law for v, law in normal.laws.items()}
        self._findings: dict[Law, Finding] = {}
        self._scores: dict[Law, float] = {}  # of a node, by its first member's law
        self.members: dict[int, list[int]] = {}
        for variable in normal.laws:
            self.members.setdefault(normal.node_of[variable], []).append(variable)
        untested = {normal.node_of[past.variable] for past in pasts}  # a change there is its source's
        self.tested = [node for node in sorted(self.members) if node not in untested]
        self.least = threshold(len(self.tested))
        self.overruled: list[tuple[int, int]] = []  # edges that had a direction, and were reversed all the same
        self.added: list[tuple[int, int]] = []  # edges that only the new rows show
        # The calendar always moves on, and not by chance. It counts as changed only where that moves the target.
        self.calendar = {normal.node_of[normal.variable_of(at)] for at in given_columns(normal.record, "calendar")}
        # The same holds for the common factors' past, which is only read off the columns' own.
        self.common = {normal.node_of[normal.variable_of(at)] for at in given_columns(normal.record, "common")}
        forecasts = {normal.node_of[normal.variable_of(at)] for at in given_columns(normal.record, "forecast")}
        self.common |= forecasts - untested  # those that no column moves
        self.calendar |= self.common
        self.suspects: set[int] = set()  # count as changed on less evidence
        if normal.is_series and not normal.record.graph_is_given:
            self._drop_drift()
        self._turn_edges()

    def under(self, dag: np.ndarray) -> "Blame":
        """With the arrows of `dag`, and the links that the new rows add to it. Mechanisms and tests are shared."""
        other = copy(self)
        other.added, other.suspects = [], set()
        other._adopt(dag)
        if not self.normal.record.graph_is_given:
            other._add_links()
        return other

    def _turn_edges(self) -> None:
        for _ in range(_MOST_SUSPECTS):
            changed = self.changed()[:_MOST_SUSPECTS]
            best = max((dag for node in changed for dag in self._turned(node)), key=self._saving, default=None)
            if best is None or self._saving(best) < _BETTER:
                pair, best = max(self._reversed(changed), key=lambda own: self._saving(own[1]), default=((0, 0), None))
                if best is None or self._saving(best) < self.least**2 / 2:
                    break
                self.overruled.append(pair)
            self._adopt(best)

    def _add_links(self) -> None:
        """A learned graph lacks the links that were faint in normal running. One is added where it saves a change."""
        normal, names, changed = self.normal, self.graph.names, self.changed()
        below = np.flatnonzero(reachable(self.arrows())[changed].any(axis=0)).tolist()
        moved = {node for node in changed + below if node < len(normal.record.nodes)}
        single = {node: v for node, (v, *others) in self.members.items() if node in moved and not others}
        numbers = {node: v for node, v in single.items() if not normal.laws[v].levels}
        for node in (node for node in changed[:_MOST_SUSPECTS] if node in numbers):
            dag, v = self.graph.dag.copy(), numbers[node]
            barred = {name for causes, effects in normal.record.barred if names[node] in effects for name in causes}
            is_free = np.isinf(steps_to(node, dag.T)) & ~dag[:, node] & ~np.isin(names, list(barred))
            if law := with_link(self.law(v), self.rows, [numbers[other] for other in numbers if is_free[other]]):
                dag[cause := normal.node_of[law.parents[-1]], node] = True
                self._laws[v, _causes(dag, node)] = law
                if not self.has_changed(node, dag):
                    self._adopt(dag)
                    self.added.append((cause, node))

    def law(self, variable: int, dag: np.ndarray | None = None) -> Law:
        causes = _causes(self.graph.dag if dag is None else dag, self.normal.node_of[variable])
        if (variable, causes) not in self._laws:
            self._laws[variable, causes] = self._refitted(variable, causes)
        return self._laws[variable, causes]

    def has_law(self, node: int, dag: np.ndarray) -> bool:
        """Whether the node's mechanism under `dag` is fitted already."""
        return (self.members[node][0], _causes(dag, node)) in self._laws

    def can_refit(self, node: int) -> bool:
        v, *others = self.members[node]
        is_own = node < len(self.normal.record.nodes) and self.rows.seen[v].any()
        return not others and not self.normal.laws[v].is_power_law and (is_own or self.graph.nodes[node].hidden)

    def laws(self) -> dict[int, Law]:
        """Causes first."""
        return {v: self.law(v) for node in topological_order(self.graph.dag) for v in self.members[node]}

    def finding(self, variable: int) -> Finding:
        return self._finding(self.law(variable)) if self.normal.node_of[variable] in self.tested else Finding()

    def unusual(self, node: int, dag: np.ndarray | None = None) -> float:
        if (law := self.law(self.members[node][0], dag)) not in self._scores:
            self._scores[law] = self._score(self.members[node], dag)
        return self._scores[law]

    def _score(self, members: list[int], dag: np.ndarray | None) -> float:
        score = max(self._finding(self.law(v, dag)).unusual for v in members)
        if (worth := self.normal.independent_rows(members[0], members[0])) < self.normal.record.rows:
            score = -ndtri(max(stdtr(max(worth - 1, 1), -score), 1e-300))  # its usual spread is known from that few
        return min(corrected_z(score, len(members)), _MOST_UNUSUAL)

    def changed(self) -> list[int]:
        """The most unusual first."""
        return sorted((node for node in self.tested if self.has_changed(node)), key=lambda node: -self.unusual(node))

    def arrows(self, dag: np.ndarray | None = None) -> np.ndarray:
        """With one more from each node to its own past."""
        arrows = (self.graph.dag if dag is None else dag).copy()
        for past in self.pasts:
            arrows[self.normal.node_of[past.source], self.normal.node_of[past.variable]] = True
        return arrows

    def rivals(self, node: int, target: int | None) -> dict[str, list[int]]:
        """Nodes that another graph would blame as well or instead, by why that graph is possible.

        Open arrows count only in a result without likely graphs, since those weigh them.
        """

        def blamed(dag: np.ndarray, nodes: set[int]) -> set[int]:
            steps = np.zeros(len(dag)) if target is None else steps_to(target, self.arrows(dag))
            return {other for other in nodes if np.isfinite(steps[other]) and self.has_changed(other, dag)}

        changed, found = set(self.changed()), dict[int, str]()
        now = blamed(self.graph.dag, changed)
        is_weighed = self.normal.record.has_chances
        for why, dags in (("doubtful", self._pruned(node)), ("open", () if is_weighed else self._turned(node))):
            for dag in dags:
                touched = set(self._differing(dag))
                near = touched if why == "doubtful" else {n for n in touched if self.graph.loose[node, n]}
                found |= dict.fromkeys(blamed(dag, near) - now - {node}, why)
        if target is not None and not is_weighed:  # those that changed, and that open edges could put above this one
            possible = steps_to(node, self.graph.possible)
            found |= {other: "open" for other in changed - now if np.isfinite(possible[other])}
        return {why: [other for other in found if found[other] == why] for why in ("open", "doubtful")}

    def _drop_drift(self) -> None:
        """Two columns that drift look linked. An edge stays if the independent rows that it rests on still show it."""
        dag, strength = self.graph.dag.copy(), self.graph.matrix("strength")
        for target in np.flatnonzero(dag.any(axis=0)).tolist():
            pruned = self.graph.dag.copy()
            for source in np.flatnonzero(dag[:, target]).tolist():
                worth = self.normal.independent_rows(self.members[source][0], self.members[target][0])
                shows = shows_link(strength[source, target], worth, self.least)
                pruned[source, target] = shows or worth == self.normal.record.rows
            if self._can_refit(pruned):
                dag[:, target] = pruned[:, target]
        self._adopt(dag)

    def has_changed(self, node: int, dag: np.ndarray | None = None) -> bool:
        """A level that was never seen is a change in itself, unless rare ones were always turning up."""
        if node in self.calendar:
            return node in self.suspects
        v = self.members[node][0]
        is_new = self.normal.laws[v].levels > 0 and "new level" in self.finding(v).scores and not self._rare_levels(v)
        return is_new or self.unusual(node, dag) > (threshold(1) if node in self.suspects else self.least)

    def _rare_levels(self, variable: int) -> int:
        return len(self.normal.record.model_columns[self.normal.column_of(variable)].pooled)

    def _finding(self, law: Law) -> Finding:
        if law not in self._findings:
            v = law.mechanism.child
            finding = examine(law, self.rows, self._categories(self.normal.node_of[v], law))
            is_new = self.rows.values[v, self.rows.seen[v]] == law.levels
            if law.levels and is_new.any():
                score = novelty(is_new, law.rows, self._rare_levels(v), self.normal.is_series)
                finding = replace(finding, scores=finding.scores | {"new level": score})
            self._findings[law] = finding
        return self._findings[law]

    def _categories(self, node: int, law: Law) -> list[int]:
        """Those that may mark a segment. One that the node may act on goes with its noise even in normal running."""
        normal, descendants = self.normal, np.isfinite(steps_to(node, self._opened.possible.T))
        own = (v for v, other in normal.laws.items() if other.levels and normal.node_of[v] < len(normal.record.nodes))
        found = [v for v in own if v in law.parents or not descendants[normal.node_of[v]]]
        return [*found, DOMAIN] if np.ptp(self.rows.values[DOMAIN]) else found

    def _refitted(self, variable: int, causes: tuple[int, ...]) -> Law:
        """To rows drawn from the result's model, which stand for the normal ones under any equivalent graph."""
        normal, parents = self.normal, tuple(sorted(v for node in causes for v in self.members[node]))
        own = normal.laws[variable].mechanism
        mechanisms = [normal.laws[v].mechanism for v in (variable, *parents)]
        linear = all(len(m.mean.terms) == 1 for m in mechanisms if isinstance(m, NumberMechanism))
        if isinstance(own, NumberMechanism):
            fitted = fit_number(normal.many, variable, parents, own.warp is not None, linear)
        else:
            fitted = fit_category(normal.many, variable, parents, linear)
        return Law(normal, fitted.mechanism, refitted=True)

    def _differing(self, dag: np.ndarray) -> list[int]:
        return np.flatnonzero((dag != self.graph.dag).any(axis=0)).tolist()

    def _can_refit(self, dag: np.ndarray) -> bool:
        return all(map(self.can_refit, self._differing(dag)))

    def _turned(self, node: int) -> Iterator[np.ndarray]:
        others = self.graph.others(node) if self.graph.loose[node].any() else ()
        return islice(filter(self._can_refit, others), _MOST_RIVALS)

    def _reversed(self, changed: list[int]) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        """Each edge between two changed nodes reversed, with their parents pooled (Shachter 1986).

        Between lines with normal noise that fits the normal data as well, so only their sparsity spoke for the edge.
        """
        laws, by = self.normal.laws, self.graph.matrix("oriented_by", "")
        plain = [node for node in changed if laws[self.members[node][0]].is_linear_gaussian]
        for source, target in permutations(plain, 2):
            if by[source, target] in ("data", "none") and (target, source) not in self.overruled:
                dag = self.graph.dag.copy()
                dag[source, target] = False
                dag[:, [source, target]] = dag[:, [source, target]].any(axis=1, keepdims=True)
                dag[target, source] = True
                if is_dag(dag) and self._can_refit(dag):
                    yield (source, target), dag

    def _pruned(self, node: int) -> Iterator[np.ndarray]:
        """The graph without each doubtful edge that carries this node's change."""
        below = np.isfinite(steps_to(node, self.graph.dag.T))
        doubtful = (self.graph.matrix("support", "") == "doubtful") & below[:, None]
        for source, target in np.argwhere(doubtful)[:_MOST_RIVALS]:
            dag = self.graph.dag.copy()
            dag[source, target] = False
            yield from filter(self._can_refit, [dag])

    def _saving(self, dag: np.ndarray) -> float:
        """A change costs as much as the least that would show it, so fewer changes win (sparse mechanism shift).

        An arrow costs what the earlier data said against it. Both are in twice the log odds.
        """
        nodes = self._differing(dag)
        now, then = (
            sum(min(self.unusual(node, own), self.least) ** 2 for node in nodes) + self._against[own].sum()
            for own in (self.graph.dag, dag)
        )
        return float(now - then)

    @cached_property
    def _against(self) -> np.ndarray:
        chance = np.clip(np.nan_to_num(self.normal.record.graph.matrix("p_arrow"), nan=0.5), 0.5, _SURE)
        return np.maximum(2 * logit(chance).T - _BETTER, 0)  # every turn must save that much in any case

    def _adopt(self, dag: np.ndarray) -> None:
        names, edges = self.graph.names, {frozenset((edge.source, edge.target)): edge for edge in self.graph.edges}
        arrows = ((names[source], names[target]) for source, target in np.argwhere(dag))
        kept = (replace(edges.get(frozenset(pair), Edge(*pair)), source=pair[0], target=pair[1]) for pair in arrows)
        self.graph = replace(self.graph, edges=tuple(kept))
