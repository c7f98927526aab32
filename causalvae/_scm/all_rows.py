"""The last word on a very long table: the search saw a sample, and here all rows judge each edge and set its size.

A mechanism keeps the basis functions that the sample chose, so adding or deleting a parent is a nested test on one
Gram matrix, which is summed a few rows at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from causalvae._graph.dags import Graph, Parents, changed, descendants
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.mechanisms.families import fit_category
from causalvae._scm.mechanisms.mechanism import Fitted, Mechanism, NumberMechanism
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._scm.mechanisms.terms import Function, Term
from causalvae._scm.score import Scorer

_CHUNK = 25_000  # rows; the widest mechanism's basis then takes about 50 MB
_MOST_CANDIDATES = 6  # new parents of one node
_MOST_CURVED_NODES = 100  # beyond this, screening by curves would cost more than reading the table
_SCREENING_COSINES = 3
_WEAK = 0.01  # a strength that the sample gives only roughly
_CLIP = 4.0  # standard deviations; no single row may decide an edge


@dataclass(frozen=True, eq=False)
class Refit:
    graph: Graph
    mechanisms: dict[int, Mechanism]  # by variable
    strength: np.ndarray


def refit_on_all_rows(sampled: Refit, scorer: Scorer, data: Data, monitor: Monitor) -> Refit:
    """`scorer` holds the sample, and `data` all rows."""
    graph, mechanisms, strength = sampled.graph, dict(sampled.mechanisms), sampled.strength.copy()
    members = data.coding.members
    gain, cost = _add_gains(graph, mechanisms, data, scorer.linear), data.edge_prior(scorer.floor)
    for node in np.argsort(-gain.max(axis=0), kind="stable").tolist():
        if monitor.should_stop():
            break
        monitor.report("Refitting on all rows")
        offered = (gain[:, node] > cost[:, node]) & data.allowed[:, node]
        offered[list(descendants(graph, node) | graph[node])] = False
        new = sorted(np.flatnonzero(offered).tolist(), key=lambda other: -gain[other, node])[:_MOST_CANDIDATES]
        mechanism = mechanisms[members[node][0]]
        if len(members[node]) > 1:
            continue  # a block's components keep the sample's fit
        family = _Family(data, node, [*graph[node], *new], cost[:, node])
        if family.rows <= scorer.sample_for(node).rows / 2:
            continue  # gaps leave far fewer whole rows than the sample had
        if isinstance(mechanism, NumberMechanism):
            exact = scorer.family(node, graph[node]).linear_gaussian
            retested = {parent for parent in graph[node] if exact or strength[parent, node] < _WEAK}
            mechanism, gains = _refit_number(mechanism, family, retested, new, scorer.linear)
        else:
            retested = {parent for parent in graph[node] if strength[parent, node] < _WEAK}
            mechanism, gains = _refit_category(graph[node], family, retested, new, scorer.linear)
        mechanisms[mechanism.child] = mechanism
        strength[list(gains), node] = -np.expm1(-np.maximum(list(gains.values()), 0) / family.rows)
        graph = changed(graph, {node: frozenset(data.node_of_variable[list(mechanism.parents)].tolist())})
    return Refit(graph, mechanisms, strength)


class _Family:
    """The rows that show a node and some possible parents, and in which no experiment set the node."""

    def __init__(self, data: Data, node: int, others: list[int], cost: np.ndarray) -> None:
        self.data, self.child, self.cost = data, data.coding.members[node][0], cost
        self.required = set(np.flatnonzero(data.constraints.required[:, node]).tolist())
        self._used = [self.child, *self.inputs(others), DOMAIN]
        self._at = np.flatnonzero(~(data.missing[self._used].any(axis=0) | data.intervened[data.domain_of_row, node]))
        self.rows = len(self._at)

    def inputs(self, parents: "Parents | list[int]") -> tuple[int, ...]:
        return tuple(member for parent in sorted(parents) for member in self.data.coding.members[parent])

    def samples(self, size: int = _CHUNK) -> Iterator[Sample]:
        for begin in range(0, self.rows, size):
            at = self._at[begin : begin + size]
            values = np.empty((len(self.data.variables), len(at)))  # the other variables' pages are never touched
            for variable in self._used:
                values[variable] = self.data.values[variable, at]
            yield Sample(self.data.variables, values)


def _residual(mechanism: Mechanism, sample: Sample) -> np.ndarray:
    """Outputs × rows, in units of the noise."""
    if isinstance(mechanism, NumberMechanism):
        left = sample.line(mechanism.child, mechanism.warp is not None) - mechanism.mean(sample)
        return np.clip(left * np.exp(-mechanism.log_scale(sample)), -_CLIP, _CLIP)
    return sample.line(mechanism.child, False) - mechanism.expected(sample)[1:]


def _add_gains(graph: Graph, mechanisms: dict[int, Mechanism], data: Data, linear: bool) -> np.ndarray:
    """[parent, child]: roughly what each new edge would gain."""
    cosines = 0 if linear or data.nodes > _MOST_CURVED_NODES else _SCREENING_COSINES
    variables, gram, cross, squares = range(len(data.node_of_variable)), *np.zeros((3, 1))
    for begin in range(0, data.rows, _CHUNK):
        rows = slice(begin, begin + _CHUNK)
        sample, gaps = Sample(data.variables, np.nan_to_num(data.values[:, rows])), data.missing[:, rows]
        blocks, residuals = [], []
        for v in variables:
            block = np.vstack([sample.tame(v), *(() if data.variables[v].levels else sample.cosines(v)[:cosines])])
            blocks.append(_centred(block, ~gaps[v]))
            unknown = gaps[[v, *mechanisms[v].parents]].any(axis=0)
            forced = data.intervened[data.domain_of_row[rows], data.node_of_variable[v]]
            residuals.append(_centred(_residual(mechanisms[v], sample), ~(unknown | forced)))
        basis, residual = np.vstack([*blocks, _centred(sample.line(DOMAIN, False), ~gaps[-1])]), np.vstack(residuals)
        gram, cross = gram + (basis @ basis.T).astype(float), cross + (basis @ residual.T).astype(float)
        squares = squares + (residual**2).sum(axis=1, dtype=float)
    owner = np.repeat(data.node_of_variable, [len(block) for block in blocks])
    owner = np.append(owner, np.full(len(basis) - len(owner), data.nodes))  # the domain is always given
    child = np.repeat(data.node_of_variable, [len(residual) for residual in residuals])
    gram, cross = gram + 1e-6 * data.rows * np.eye(len(owner)), cross / np.sqrt(squares / data.rows + 1e-12)
    gain = np.zeros((data.nodes, data.nodes))
    for node, parents in enumerate(graph):
        given = np.flatnonzero(np.isin(owner, [*parents, data.nodes]))
        projection = np.linalg.solve(gram[np.ix_(given, given)], gram[given])
        left = np.maximum(gram.diagonal() - (projection * gram[given]).sum(axis=0), 1e-4 * data.rows)
        agreement = cross[:, child == node] - projection.T @ cross[given][:, child == node]
        gain[:, node] = np.bincount(owner, (agreement**2 / left[:, None] - 1.5).sum(axis=1))[: data.nodes]
    return gain


def _centred(block: np.ndarray, seen: np.ndarray) -> np.ndarray:
    block = np.where(seen, block, 0).astype(np.float32)
    return np.where(seen, block - block.sum(axis=1, keepdims=True) / np.float32(max(seen.sum(), 1)), np.float32(0))


class _NestedFits:
    """One Newton step from the sample's fit of a number, with any subset of `terms`. Its own terms come first."""

    def __init__(self, mechanism: NumberMechanism, family: _Family, terms: list[Term]) -> None:
        self.terms, self._family, self._gram = terms, family, np.zeros((1, 1))
        for sample in family.samples():
            blocks = [np.ones((1, sample.rows)), *(term.features(sample) for term in terms)]
            design = np.vstack([*blocks, residual := _residual(mechanism, sample)])
            design[:-1] *= np.exp(-mechanism.log_scale(sample))
            design[-1] -= residual.mean() if mechanism.shape else 0  # the noise's shape keeps its own centre
            self._gram = self._gram + design @ design.T
        self._term_of = np.repeat(np.arange(-1, len(terms)), [len(block) for block in blocks])
        self._start = np.append(mechanism.mean.weights, np.zeros(len(self._term_of) - len(mechanism.mean.weights)))
        self._information = self._gram[:-1, :-1] + 1e-7 * np.diag(self._gram.diagonal()[:-1] + 1)
        self._deviances: dict[frozenset[int], float] = {}

    def terms_of(self, parent: int) -> set[int]:
        members = set(self._family.data.coding.members[parent])
        return {at for at, term in enumerate(self.terms) if members.intersection(term.inputs)}

    def gain(self, kept: set[int], part: set[int]) -> float:
        return self._deviance(kept - part) - self._deviance(kept)

    def surplus(self, kept: set[int], part: set[int]) -> float:
        """The gain beyond what the weights cost."""
        return float(self.gain(kept, part) - np.log(self._family.rows) * np.isin(self._term_of, list(part)).sum())

    def mean(self, kept: set[int]) -> Function:
        """With the lines joined into one term again."""
        weights, order = self._solve(kept)[0], sorted(kept, key=lambda at: self.terms[at].kind != "line")
        inputs = tuple(self.terms[at].inputs[0] for at in order if self.terms[at].kind == "line")
        return Function(
            (replace(self.terms[0], inputs=inputs), *(self.terms[at] for at in order[len(inputs) :])),
            np.concatenate([weights[self._term_of == at] for at in (-1, *order)]),
        )

    def _deviance(self, kept: set[int]) -> float:
        if (key := frozenset(kept)) not in self._deviances:
            self._deviances[key] = self._solve(kept)[1]
        return self._deviances[key]

    def _solve(self, kept: set[int]) -> tuple[np.ndarray, float]:
        """The weights and the deviance."""
        free, information, slope = np.isin(self._term_of, [-1, *kept]), self._information, self._gram[-1, :-1]
        step = np.where(free, 0, -self._start)
        step[free] = np.linalg.solve(information[np.ix_(free, free)], (slope - information @ step)[free])
        left = self._gram[-1, -1] - 2 * step @ slope + step @ information @ step
        return self._start + step, float(self._family.rows * np.log(max(left, 1e-12)))


def _refit_number(
    mechanism: NumberMechanism, family: _Family, retested: set[int], new: list[int], linear: bool
) -> tuple[Mechanism, dict[int, float]]:
    """With backward elimination. Also gives the retested parents' gains."""
    line, *others = mechanism.mean.terms
    terms = [*(replace(line, inputs=(variable,)) for variable in line.inputs), *others]
    terms += [replace(line, inputs=(variable,)) for variable in family.inputs(new)]
    curves = [] if linear else _further_curves(mechanism, family, new)
    fits = _NestedFits(mechanism, family, terms + curves)
    # A parent inside a joint term or the noise's spread was strong enough for the sample to decide.
    entangling = [*mechanism.log_scale.terms, *(term for term in others if len(term.inputs) > 1)]
    entangled = {variable for term in entangling for variable in term.inputs}
    tested = {parent for parent in {*retested, *new} if entangled.isdisjoint(family.inputs([parent]))}
    costs = {parent: family.cost[parent] for parent in sorted(tested - family.required)}
    kept = _eliminated(fits, range(len(terms), len(fits.terms)), costs)
    mean, gains = fits.mean(kept), {parent: fits.gain(kept, fits.terms_of(parent)) for parent in tested}
    return replace(mechanism, parents=tuple(sorted(set(mean.terms[0].inputs) - {DOMAIN})), mean=mean), gains


def _further_curves(mechanism: NumberMechanism, family: _Family, new: list[int]) -> list[Term]:
    bent = {term.inputs[0] for term in mechanism.mean.terms if term.kind == "curve"}
    numbers = (v for v in (*mechanism.parents, *family.inputs(new)) if not family.data.variables[v].levels)
    return [Term("slow", (variable,)) for variable in numbers if variable not in bent]


def _eliminated(fits: _NestedFits, curves: range, costs: dict[int, float]) -> set[int]:
    """The terms that are left once the `curves`, and then the parents with `costs`, that do not pay are gone."""
    kept = set(range(len(fits.terms)))
    while True:
        options = [(fits.surplus(kept, {at}), {at}) for at in curves if at in kept]
        if all(surplus > 0 for surplus, _ in options):
            parts = ((fits.terms_of(parent) & kept, cost) for parent, cost in costs.items())
            options = [(fits.surplus(kept, part) - cost, part) for part, cost in parts if part]
        worst, part = min(options, key=lambda option: option[0], default=(1.0, set()))
        if worst > 0:
            return kept
        kept -= part


def _refit_category(
    parents: Parents, family: _Family, retested: set[int], new: list[int], linear: bool
) -> tuple[Mechanism, dict[int, float]]:
    (sample,), fits = family.samples(family.rows), dict[Parents, Fitted]()

    def score(option: Parents) -> float:
        if option not in fits:
            fit = fit_category(sample, family.child, family.inputs(option), linear)
            fits[option] = fit._replace(residual=np.empty(0))
        return fits[option].score + sum(family.cost[parent] for parent in option)

    score(parents)
    for other in (*new, *sorted(retested - family.required)):
        parents = min(parents, parents ^ {other}, key=score)
    tested = [parent for parent in parents if parents - {parent} in fits or parent in {*new, *retested}]
    for parent in tested:
        score(parents - {parent})
    return fits[parents].mechanism, {p: fits[parents - {p}].deviance - fits[parents].deviance for p in tested}
