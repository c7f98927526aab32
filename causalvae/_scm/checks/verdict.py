"""Do the data contradict a graph? Its implied independences are tested, and the edges that would mend it are named."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from causalvae._data.rows import Rows
from causalvae._data.table import Table
from causalvae._graph.dags import Graph, ancestors, changed, descendants, parents_of, separator
from causalvae._graph.equivalence import apply_meek_rules, v_structure_edges
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints
from causalvae._scm.checks.independence import Dependence, Independence

LEVEL = 0.05  # the chance that a true graph is rejected, over all of its tests together
SMALLEST_STRENGTH = 0.01  # as in the model checks: with many rows, every real table departs a little from every graph
NEEDED = 0.01  # an edge is needed if its own p is smaller
MOST_MISSING = 40  # for time's sake
CONTRADICTED = "The data contradict this graph, so an effect that is read from it may be biased."
_MOST_ROWS = 10_000  # at which an edge of the smallest strength has a χ² of 100
_MOST_WORK = 25_000_000  # rows × nodes², for time's sake


@dataclass(frozen=True)
class Finding:
    """A test of whether `target` depends on `source` once the nodes `given` are held fixed."""

    source: str
    target: str
    given: tuple[str, ...]
    strength: float
    p: float  # of a missing edge, multiplied by the number of tests
    either_way: bool = False  # a missing edge whose direction the tests do not settle


@dataclass(frozen=True)
class Verdict:
    """Whether the data contradict a graph (`contradicted`), and where."""

    tests: int  # the implied independences that were tested
    untested: int  # those that too few rows speak to
    rows: int
    missing: tuple[Finding, ...]  # worst first; at most MOST_MISSING
    needless: tuple[Finding, ...]
    reversible: tuple[tuple[str, str], ...]  # arrows that point the other way in a graph with the same independences
    arguments: tuple[str, ...] = ()  # those that gave the graph, for the command that repeats the run

    @property
    def contradicted(self) -> bool:
        return bool(self.missing)

    @property
    def faintest(self) -> float:
        """About the least strength that is found nine times in ten, in complete and independent rows."""
        needed = (ndtri(0.9) - ndtri(LEVEL / (6 * max(self.tests, 1)))) ** 2  # two tails, and three kinds of test
        return max(float(needed / (needed + self.rows)), SMALLEST_STRENGTH)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Verdict":
        missing, needless = (
            tuple(Finding(**each | {"given": tuple(each["given"])}) for each in saved[key])
            for key in ("missing", "needless")
        )
        reversible = tuple((source, target) for source, target in saved["reversible"])
        counts = int(saved["tests"]), int(saved["untested"]), int(saved["rows"])
        return cls(*counts, missing, needless, reversible, tuple(saved["arguments"]))


@dataclass(frozen=True)
class _Test:
    source: int
    target: int
    given: tuple[int, ...]
    found: Dependence | None


class _Judge:
    """The tests of graphs over a table's nodes, followed by any hidden ones."""

    def __init__(self, graph: CausalGraph, table: Table, allowed: np.ndarray) -> None:
        most = int(np.clip(_MOST_WORK / len(table.nodes) ** 2, 2000, _MOST_ROWS))
        sample = Rows(table).sample(most)
        self.rows, self.names, self._independence = len(sample.values), graph.names, Independence(sample)
        self.hidden = frozenset(at for at, node in enumerate(graph.nodes) if node.hidden)
        self.observed = [at for at in range(len(graph.nodes)) if at not in self.hidden]
        self.built_in = {graph.position[column.node] for column in table.columns if column.added and not column.lag}
        self.allowed = allowed  # among the table's nodes: nothing causes the past, for one
        self._known: dict[tuple[int, tuple[int, ...]], dict[int, Dependence | None]] = defaultdict(dict)
        self._rough: set[tuple[int, int, tuple[int, ...]]] = set()

    def implied(self, graph: Graph) -> Iterator[_Test]:
        """Each node against each that is neither its cause nor its descendant: the local Markov condition."""
        for target in self.observed:
            groups, after = defaultdict(list), descendants(graph, target)
            for source in self.observed:
                wanted = source not in after and self.allowed[source, target]
                if wanted and (given := separator(graph, target, source, self.hidden)) is not None:
                    groups[given].append(source)
            for given, sources in groups.items():
                known = self._known[target, given]
                if new := [source for source in sources if source not in known]:
                    known.update(zip(new, self._independence.test(target, new, given), strict=True))
                    if not self._independence.is_exact(new):
                        self._rough.update((source, target, given) for source in new)
                yield from (_Test(source, target, given, known[source]) for source in sources)

    def exact(self, source: int, target: int, given: tuple[int, ...]) -> _Test:
        known = self._known[target, given]
        if source not in known or (source, target, given) in self._rough:
            self._rough.discard((source, target, given))
            known[source] = self._independence.test(target, [source], given)[0]
        return _Test(source, target, given, known[source])

    def of_edge(self, graph: Graph, source: int, target: int) -> _Test | None:
        """The independence that would hold without the edge, if any would."""
        given = separator(_without(graph, source, target), target, source, self.hidden)
        return None if given is None else self.exact(source, target, given)

    def could_turn(self, graph: Graph, source: int, target: int) -> bool:
        """Whether a new edge could as well run from `target` to `source`."""
        return source not in ancestors(graph, target) and bool(self.allowed[target, source])

    def finding(self, test: _Test, tests: int = 1) -> Finding:
        assert test.found
        given = tuple(self.names[node] for node in test.given)
        figures = (float(f"{figure:.3g}") for figure in (test.found.strength, min(test.found.p * tests, 1)))
        return Finding(self.names[test.source], self.names[test.target], given, next(figures), next(figures))


def judge(graph: CausalGraph, table: Table, constraints: Constraints) -> Verdict:
    """`graph` has the table's nodes, then any hidden ones, and its edges have their fitted strengths.

    With hidden nodes, a test holds fixed the nearest observed separator in place of the node's causes. The graph is
    contradicted if some p, times the number of tests, is under `LEVEL` at a strength of at least `SMALLEST_STRENGTH`.
    """
    tester, drawn = _Judge(graph, table, constraints.allowed), parents_of(graph.dag)
    implied = list(tester.implied(drawn))
    count = sum(test.found is not None for test in implied)
    mended, missing = _mend(tester, drawn, max(count, 1))
    # The model sees all rows, and interactions that the tests do not. What it clearly uses is needed.
    in_use = graph.matrix("strength") * len(table.values) > 2 * np.log(len(table.values))
    in_use[:, [node for node in range(len(drawn)) if mended[node] != drawn[node]]] = False
    needless = tuple(tester.finding(test) for test in _needless(tester, mended, graph.dag & ~in_use))
    fixed = v_structure_edges(graph.dag)
    seen = len(table.nodes)
    fixed[:seen, :seen] |= ~constraints.allowed.T
    loose = graph.dag & ~apply_meek_rules(graph.dag, fixed)
    pairs = [(a, b) for a, b in np.argwhere(loose).tolist() if not {a, b} & tester.hidden]
    reversible = tuple((graph.names[a], graph.names[b]) for a, b in pairs)
    return Verdict(count, len(implied) - count, tester.rows, missing, needless, reversible)


def needed_edges(graph: CausalGraph, table: Table, constraints: Constraints) -> CausalGraph:
    """The graph without the edges that these rows do not need."""
    idle = _needless(_Judge(graph, table, constraints.allowed), parents_of(graph.dag), graph.dag)
    needless = {(test.source, test.target) for test in idle}
    kept = (edge for edge in graph.edges if (graph.position[edge.source], graph.position[edge.target]) not in needless)
    return replace(graph, edges=tuple(kept))


def _mend(tester: _Judge, graph: Graph, count: int) -> tuple[Graph, tuple[Finding, ...]]:
    """One absent edge breaks many independences. So add the worst, test again, and at last drop what others cover."""

    def fails(test: _Test | None) -> bool:
        return bool(test and test.found and test.found.p * count < LEVEL and test.found.strength >= SMALLEST_STRENGTH)

    def failures(graph: Graph) -> list[_Test]:
        return sorted(filter(fails, tester.implied(graph)), key=lambda test: -_strength(test))

    def left_over(graph: Graph) -> float:
        return sum(map(_strength, failures(graph)))

    drawn = graph
    added: list[tuple[_Test, bool]] = []
    while len(added) < MOST_MISSING:
        confirmed = (tester.exact(test.source, test.target, test.given) for test in failures(graph))
        if (worst := next(filter(fails, confirmed), None)) is None:
            break
        either_way = False
        if tester.could_turn(graph, worst.source, worst.target):
            turned = replace(worst, source=worst.target, target=worst.source)
            gain = left_over(_with(graph, worst)) - left_over(_with(graph, turned))
            worst, either_way = turned if gain > 0 else worst, abs(gain) < SMALLEST_STRENGTH
        graph = _with(graph, worst)
        added.append((worst, either_way))

    findings: list[Finding] = []
    for first, either_way in reversed(added):
        test = tester.of_edge(graph, first.source, first.target)
        if _is_idle(test) and (findings or first is not added[0][0]):
            graph = _without(graph, first.source, first.target)
        else:
            findings.append(
                replace(tester.finding(test if test and fails(test) else first, count), either_way=either_way)
            )
    # Where missing edges meet, the direction of each hangs on that of the others, and only the drawn graph can fix it.
    ends = Counter(end for finding in findings for end in (finding.source, finding.target))
    for at, finding in enumerate(findings):
        source, target = map(tester.names.index, (finding.source, finding.target))
        if ends[finding.source] + ends[finding.target] > 2 and tester.could_turn(drawn, source, target):
            findings[at] = replace(finding, either_way=True)
    return graph, tuple(sorted(findings, key=lambda finding: -finding.strength))


def _needless(tester: _Judge, graph: Graph, candidates: np.ndarray) -> Iterator[_Test]:
    """One at a time, since of two causes that say the same, one is needed."""
    for target in tester.observed:
        sources = [source for source in tester.observed if candidates[source, target] and source not in tester.built_in]
        while sources:
            tests = (tester.of_edge(graph, source, target) for source in sources)
            idle = [test for test in tests if test and _is_idle(test)]
            if not idle:
                break
            yield (weakest := min(idle, key=_strength))
            graph = _without(graph, weakest.source, target)
            sources = [test.source for test in idle if test is not weakest]


def _is_idle(test: _Test | None) -> bool:
    return bool(test and test.found and test.found.p > NEEDED)


def _strength(test: _Test) -> float:
    return test.found.strength if test.found else 0


def _with(graph: Graph, test: _Test) -> Graph:
    return changed(graph, {test.target: graph[test.target] | {test.source}})


def _without(graph: Graph, source: int, target: int) -> Graph:
    return changed(graph, {target: graph[target] - {source}})
