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


def _refit_number(
    mechanism: NumberMechanism, family: _Family, retested: set[int], new: list[int], linear: bool
) -> tuple[Mechanism, dict[int, float]]:
    """One Newton step from the sample's fit, with backward elimination. Also gives the retested parents' gains."""
    data, (line, *others) = family.data, mechanism.mean.terms
    terms = [*(replace(line, inputs=(variable,)) for variable in line.inputs), *others]
    old = len(terms)
    terms += [replace(line, inputs=(variable,)) for variable in family.inputs(new)]
    if not linear:
        bent = {term.inputs[0] for term in others if term.kind == "curve"}
        numbers = [v for v in (*mechanism.parents, *family.inputs(new)) if not data.variables[v].levels]
        terms += [Term("slow", (variable,)) for variable in numbers if variable not in bent]
    gram, rows = np.zeros((1, 1)), family.rows
    for sample in family.samples():
        blocks = [np.ones((1, sample.rows)), *(term.features(sample) for term in terms)]
        design = np.vstack([*blocks, residual := _residual(mechanism, sample)])
        design[:-1] *= np.exp(-mechanism.log_scale(sample))
        design[-1] -= residual.mean() if mechanism.shape else 0  # the noise's shape keeps its own centre
        gram = gram + design @ design.T
    term_of = np.repeat(np.arange(-1, len(terms)), [len(block) for block in blocks])
    start = np.append(mechanism.mean.weights, np.zeros(len(term_of) - len(mechanism.mean.weights)))
    information = gram[:-1, :-1] + 1e-7 * np.diag(gram.diagonal()[:-1] + 1)

    def solve(kept: set[int]) -> tuple[np.ndarray, float]:
        free = np.isin(term_of, [-1, *kept])
        step = np.where(free, 0, -start)
        step[free] = np.linalg.solve(information[np.ix_(free, free)], (gram[-1, :-1] - information @ step)[free])
        left = gram[-1, -1] - 2 * step @ gram[-1, :-1] + step @ information @ step
        return start + step, float(rows * np.log(max(left, 1e-12)))

    def terms_of(parent: int) -> set[int]:
        return {at for at, term in enumerate(terms) if set(term.inputs) & set(data.coding.members[parent])}

    def surplus(part: set[int], cost: float) -> float:
        return solve(kept - part)[1] - solve(kept)[1] - cost - np.log(rows) * np.isin(term_of, list(part)).sum()

    # A parent inside a joint term or the noise's spread was strong enough for the sample to decide.
    entangled = {v for term in mechanism.log_scale.terms for v in term.inputs}
    entangled |= {v for term in others if len(term.inputs) > 1 for v in term.inputs}
    tested = {parent for parent in {*retested, *new} if not entangled & set(data.coding.members[parent])}
    kept = set(range(len(terms)))
    while True:
        options = [(surplus({at}, 0), {at}) for at in kept if at >= old and terms[at].kind == "slow"]
        if not options or min(option[0] for option in options) > 0:
            optional = [parent for parent in sorted(tested - family.required) if terms_of(parent) & kept]
            options = [(surplus(terms_of(p) & kept, family.cost[p]), terms_of(p)) for p in optional]
        worst, part = min(options, key=lambda option: option[0], default=(1.0, set()))
        if worst > 0:
            break
        kept -= part
    weights, deviance = solve(kept)
    order = sorted(kept, key=lambda at: terms[at].kind != "line")
    inputs = tuple(terms[at].inputs[0] for at in order if terms[at].kind == "line")
    mean = Function(
        (replace(line, inputs=inputs), *(terms[at] for at in order[len(inputs) :])),
        np.concatenate([weights[term_of == at] for at in (-1, *order)]),
    )
    gains = {parent: solve(kept - terms_of(parent))[1] - deviance for parent in tested}
    return replace(mechanism, parents=tuple(sorted(set(inputs) - {DOMAIN})), mean=mean), gains


def _refit_category(
    parents: Parents, family: _Family, retested: set[int], new: list[int], linear: bool
) -> tuple[Mechanism, dict[int, float]]:
    (sample,), fits = family.samples(family.rows), dict[Parents, Fitted]()

    def score(option: Parents) -> float:
        if option not in fits:
            fits[option] = replace(
                fit_category(sample, family.child, family.inputs(option), linear), residual=np.empty(0)
            )
        return fits[option].score + sum(family.cost[parent] for parent in option)

    score(parents)
    for other in (*new, *sorted(retested - family.required)):
        parents = min(parents, parents ^ {other}, key=score)
    tested = [parent for parent in parents if parents - {parent} in fits or parent in {*new, *retested}]
    for parent in tested:
        score(parents - {parent})
    return fits[parents].mechanism, {p: fits[parents - {p}].deviance - fits[parents].deviance for p in tested}
