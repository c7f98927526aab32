"""The search start: the best graph when every mechanism is a sum of a few features of each parent."""

import numpy as np

from causalvae._discovery.search.search import Found, search
from causalvae._discovery.search.state import Problem
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.latent.gaps import lines_with_gaps
from causalvae._scm.latent.hidden import feature_covariance
from causalvae._scm.mechanisms.sample import Sample
from causalvae._stats.gram import inverse_root, partial_r_squared
from causalvae._stats.regression import least_squares

SEED = 0  # it decides among tied graphs, from which later stages reach other links, so `--seed` must not move it
_COSINES = 7
_FAINT_REACH = 2.0  # in z
_FAINT_BY_ACCIDENT = 2  # edges; paths that nearly cancel leave a few even where every effect is strong
_TRUE_TO_FALSE = 3.0  # not 1, since the search picks its order to suit false edges too
_CURVE_EVIDENCE = 26.0  # a chi-square on `_COSINES` degrees of freedom passes this once in 2000


def node_lines(data: Data, warped: bool) -> list[np.ndarray]:
    lines = lines_with_gaps(data.variables, data.values, warped)
    return [np.vstack([lines[member] for member in members]) for members in data.coding.members]


def gram_problem(
    data: Data,
    lines: list[np.ndarray],
    floor: float,
    cosines: dict[int, np.ndarray] | None = None,
    curved: np.ndarray | None = None,
) -> Problem:
    """`curved` [parent, child] marks the edges that may use the parent's `cosines`."""
    blocks = [
        np.vstack([line, cosines[node]]) if cosines and node in cosines else line for node, line in enumerate(lines)
    ]
    own, sizes = np.array([len(line) for line in lines]), np.array([len(block) for block in blocks])
    covariance = feature_covariance(data, blocks, own)
    scale = np.sqrt(np.maximum(covariance.diagonal(), 1e-12))
    covariance /= scale
    covariance /= scale[:, None]
    np.fill_diagonal(covariance, covariance.diagonal() + 1e-9)
    width = data.allowed.T * (own if curved is None else np.where(curved.T, sizes, own)).astype(np.int16)
    feature_cost = 0.5 * np.log(data.rows) * own[:, None] * data.inflation
    return Problem(
        gram=covariance,
        first=np.cumsum(sizes) - sizes,
        own=own,
        width=np.ascontiguousarray(width, np.int16),
        required=np.ascontiguousarray(data.constraints.required.T),
        edge_cost=np.ascontiguousarray(data.edge_cost(floor) - 0.5 * np.log(data.rows) * data.inflation),
        feature_cost=np.ascontiguousarray(feature_cost),
        rows=float(data.rows),
    )


def kicks_for(nodes: int) -> int:
    """Small graphs can afford many kicks a node; a kick's cost grows with the graph."""
    return int(np.clip(3e6 / nodes**2, 2 * nodes, 40 * nodes))


def linear_start(data: Data, warped: bool, floor: float, monitor: Monitor) -> Found:
    return search(gram_problem(data, node_lines(data, warped), floor), kicks_for(data.nodes), SEED, monitor)


def curved_start(data: Data, sample: Sample, linear: Found, warped: bool, floor: float, monitor: Monitor) -> Found:
    """Search on from `linear` with smooth features, for the pairs whose linear residuals show a curve."""
    if monitor.should_stop():
        return linear
    lines = node_lines(data, warped)
    cosines = {
        node: np.where(data.missing[member], np.nan, sample.cosines(member)[:_COSINES])
        for node, (member, *others) in enumerate(data.coding.members)
        if not others and not data.variables[member].levels
    }
    curved = _curve_evidence(data, sample, linear.dag, warped, list(cosines)) > _CURVE_EVIDENCE + 2 * np.log(data.nodes)
    if curved.sum() <= data.nodes // 100 or monitor.should_stop():
        return linear
    bent = curved.any(axis=0) | curved.any(axis=1)
    near = linear.dag | linear.dag.T | curved | curved.T
    curved = near | (near.astype(np.float32) @ near.astype(np.float32) > 0) if data.nodes <= 200 else near
    curved &= bent[:, None] | bent
    cosines = {node: features for node, features in cosines.items() if curved[node].any()}
    problem = gram_problem(data, lines, floor, cosines, curved)
    return search(problem, min(kicks_for(data.nodes) // 4, 8 * data.nodes), SEED, monitor, linear)


def _curve_evidence(data: Data, sample: Sample, dag: np.ndarray, warped: bool, numbers: list[int]) -> np.ndarray:
    """[parent, child]: the chi-square for the parent's cosines against the child's linear residual."""
    lines = [
        data.within_domains(np.vstack([sample.line(m, warped) for m in members])) for members in data.coding.members
    ]
    residuals = np.empty((data.nodes, data.rows), np.float32)
    for child, line in enumerate(lines):
        design = np.vstack([np.ones(data.rows), *(lines[parent] for parent in np.flatnonzero(dag[:, child]))])
        residual = least_squares(design.T, line[0]).residuals
        residuals[child] = residual / (residual.std() + 1e-9)
    evidence = np.zeros(dag.shape)
    for parent in numbers:
        features = np.vstack(
            [np.ones(data.rows), lines[parent], sample.cosines(data.coding.members[parent][0])[:_COSINES]]
        )
        root = inverse_root(features @ features.T, 1e-6 * data.rows)
        orthonormal = (root[2:] @ features).astype(np.float32)
        evidence[parent] = ((orthonormal @ residuals.T) ** 2).sum(axis=0)
    return evidence * data.allowed


def searched_again(problem: Problem, dag: np.ndarray, fixed: list[int], monitor: Monitor) -> np.ndarray:
    """From `dag`. The edges at `fixed` nodes, whose mechanisms the problem cannot express, stay as they are."""
    is_fixed = np.isin(range(len(dag)), fixed)
    problem = problem._replace(
        width=problem.width * (dag.T | ~is_fixed[:, None]),
        required=problem.required | (dag.T & (is_fixed | is_fixed[:, None])),
    )
    return search(problem, kicks_for(len(dag)) // 2, SEED, monitor, Found.of(dag)).dag


def faint_edge_discount(data: Data, problem: Problem, dag: np.ndarray) -> float:
    """Let the cost of an edge follow from the graph: where many edges barely paid it, more lie just under it.

    In units of z, the root of an edge's gain, true edges near the limit are taken to be as dense as just above it.
    The new limit is where they outnumber chance's by `_TRUE_TO_FALSE`.
    """
    cost, faint = float(np.median(data.edge_cost(0.0))), 0
    for child in np.flatnonzero(dag.any(axis=0) & ~data.is_category):
        parents = np.flatnonzero(dag[:, child])
        family = [problem.first[parent] + at for parent in parents for at in range(problem.own[parent])]
        family.append(problem.first[child])
        shares = partial_r_squared(problem.gram[np.ix_(family, family)], problem.own[parents].tolist())
        faint += int((np.sqrt(-data.rows * np.log1p(-shares)) < np.sqrt(cost) + _FAINT_REACH).sum())
    if faint <= _FAINT_BY_ACCIDENT * (1 + dag.sum() / 50):
        return 0.0
    density = (faint - _FAINT_BY_ACCIDENT) / _FAINT_REACH
    unlinked = max((data.allowed | data.allowed.T).sum() / 2 - dag.sum(), 1)
    limit = max(2 * np.log(_TRUE_TO_FALSE * unlinked * np.sqrt(2 / np.pi) / density), np.log(data.rows) + 2)
    return float(max(cost - limit, 0))
