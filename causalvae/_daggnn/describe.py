"""A graph's fitted model, with the weight and strength of each edge."""

import numpy as np

from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._daggnn.strength import strengths
from causalvae._graph.dags import topological_order
from causalvae._learners.fit import Fit, Training
from causalvae._mechanisms.coding import Numbers
from causalvae._mechanisms.mechanism import Mechanism
from causalvae._mechanisms.model import Model
from causalvae._mechanisms.sample import DOMAIN, Sample

_SLOPE_ROWS = 1000


def mechanisms_of(scorer: Scorer, graph: Graph) -> tuple[Mechanism, ...]:
    order = topological_order(dag_of(graph))
    return tuple(fit.mechanism for node in order for fit in scorer.fit(node, graph[node], keep=True))


def describe(scorer: Scorer, graph: Graph, oriented_by: np.ndarray, training: Training) -> Fit:
    data, dag = scorer.data, dag_of(graph)
    model = Model(data.coding, data.variables, mechanisms_of(scorer, graph), data.readings)
    mechanism_of = {mechanism.child: mechanism for mechanism in model.mechanisms}
    signs = np.array(
        [n.loadings[0, 0] if isinstance(n, Numbers) and len(n.columns) == 1 else np.nan for n in data.coding.nodes]
    )
    weight, strength = np.outer(signs, signs), strengths(scorer, graph)
    for parent, node in np.argwhere(dag).tolist():
        if not np.isnan(weight[parent, node]):
            mechanism = mechanism_of[data.coding.members[node][0]]
            weight[parent, node] *= _standard_slope(mechanism, scorer.sample_for(node), data.coding.members[parent][0])
    reorder = data.coding.to_table_order
    return Fit(reorder(dag), reorder(weight), reorder(strength), reorder(oriented_by), training, model)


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
    return float((mechanism.expected(Sample(sample.variables, values)) - before) @ step / max(step @ step, 1e-12))
