"""A graph's fitted model, with the weight and strength of each edge."""

from dataclasses import replace

import numpy as np

from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._graph.dags import topological_order
from causalvae._learners.fit import Fit, Training
from causalvae._mechanisms.coding import Levels, Numbers
from causalvae._mechanisms.mechanism import Mechanism
from causalvae._mechanisms.model import Model
from causalvae._mechanisms.sample import DOMAIN, Sample
from causalvae._table.table import Table, columns_by_node

_SLOPE_ROWS = 1000


def mechanisms_of(scorer: Scorer, graph: Graph) -> tuple[Mechanism, ...]:
    order = topological_order(dag_of(graph))
    return tuple(fit.mechanism for node in order for fit in scorer.fit(node, graph[node], keep=True))


def describe(
    scorer: Scorer,
    graph: Graph,
    mechanism_of: dict[int, Mechanism],
    strength: np.ndarray,
    oriented_by: np.ndarray,
    doubtful: np.ndarray,
    training: Training,
) -> Fit:
    data, dag = scorer.data, dag_of(graph)
    members = data.coding.members
    mechanisms = tuple(mechanism_of[member] for node in topological_order(dag) for member in members[node])
    signs = np.array([_sign(node) for node in data.coding.nodes])
    weight = np.outer(signs, signs)
    for parent, node in np.argwhere(dag & ~np.isnan(weight)).tolist():
        weight[parent, node] *= _standard_slope(
            mechanism_of[members[node][0]], scorer.sample_for(node), members[parent][0]
        )
    dag, weight, strength, oriented_by, doubtful = map(
        data.coding.to_table_order, (dag, weight, strength, oriented_by, doubtful)
    )
    model = Model(data.coding, data.variables, mechanisms, data.readings)
    return Fit(dag, weight, strength, oriented_by, training, model, doubtful=doubtful)


def joined(table: Table, parts: list[np.ndarray], fits: list[Fit]) -> Fit:
    """One fit from those of the table's independent parts. Training and its figures are the largest part's."""
    if len(fits) == 1:
        return fits[0]

    def matrix(name: str) -> np.ndarray:
        whole = np.zeros((len(table.nodes),) * 2, getattr(fits[0], name).dtype)
        for part, fit in zip(parts, fits, strict=True):
            whole[np.ix_(part, part)] = getattr(fit, name)
        return whole

    of_node = list(columns_by_node(table.columns).values())
    columns = [sorted(at for node in part for at in of_node[node]) for part in parts]
    model = Model.joined([fit.model for fit in fits if fit.model], parts, columns)
    main = max(fits, key=lambda fit: (fit.training.ending != "not needed", len(fit.dag)))
    shifts = sorted((s for fit in fits for s in fit.shifts), key=lambda s: (table.domains.index(s.domain), s.node))
    matrices = {name: matrix(name) for name in ("dag", "weight", "strength", "oriented_by", "doubtful")}
    return replace(main, **matrices, model=model, shifts=tuple(shifts))  # type: ignore[arg-type]


def _sign(node: Numbers | Levels) -> float:
    """Whether the variable rises with the user's column. A yes/no column rises from its first level to its second."""
    if isinstance(node, Levels):
        return 1.0 - 2 * node.order[0] if node.levels == 2 else np.nan
    return node.loadings[0, 0] if len(node.columns) == 1 else np.nan


def _standard_slope(mechanism: Mechanism, sample: Sample, parent: int) -> float:
    """In the reference domain, like curves and effects, or else in the first where both ends vary."""
    ends, rows = sample.values[[parent, mechanism.child]], np.arange(sample.rows)
    by_domain = (np.flatnonzero(sample.codes(DOMAIN) == domain) for domain in range(sample.variables[DOMAIN].levels))
    rows = next((own for own in by_domain if len(own) and np.ptp(ends[:, own], axis=1).all()), rows)
    cause, effect = ends[:, rows].std(axis=1) + 1e-9
    return _average_slope(mechanism, sample, rows[:_SLOPE_ROWS], parent) * float(cause / effect)


def _average_slope(mechanism: Mechanism, sample: Sample, rows: np.ndarray, parent: int) -> float:
    """Between values that the parent really takes: a slope at a point can be wild at the ends or between counts."""
    inputs = [*mechanism.parents, DOMAIN]
    values = np.empty((len(sample.values), len(rows)))
    values[inputs] = sample.values[inputs][:, rows]
    before, step = mechanism.expected(Sample(sample.variables, values)), np.roll(values[parent], 1) - values[parent]
    values[parent] = np.roll(values[parent], 1)
    change = np.atleast_2d(mechanism.expected(Sample(sample.variables, values)) - before)[-1]
    return float(change @ step / max(step @ step, 1e-12))
