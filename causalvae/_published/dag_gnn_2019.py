"""DAG-GNN as published (Yu, Chen, Gao & Yu 2019)."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalvae._errors import InputError
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.fit import Fit
from causalvae._learners.monitor import Monitor
from causalvae._optimise.acyclicity import polynomial_h
from causalvae._optimise.adam import with_gradients
from causalvae._optimise.device import choose_device
from causalvae._optimise.lagrangian import Schedule
from causalvae._published.descent import Plan, as_tensor, train
from causalvae._published.inputs import diverged, require_one_complete_table, scale_notes
from causalvae._published.outcome import fit_from_weights
from causalvae._published.settings import DagGnn2019Settings
from causalvae._published.vae import HIDDEN_UNITS, CodeVae, PaperVae
from causalvae._standardise import standardised
from causalvae._table.table import Table, columns_by_node

METHOD = "dag-gnn-2019"
BATCH = 100
STEPS = 300
RATE = 0.01


@with_gradients()
def learn_dag_gnn_2019(table: Table, constraints: Constraints, settings: DagGnn2019Settings, monitor: Monitor) -> Fit:
    require_one_complete_table(table, METHOD)
    is_number = np.array([column.kind == "number" for column in table.columns])
    values = np.where(is_number, standardised(table.values), table.values) if settings.standardize else table.values
    features, numbers, levels = node_features(replace(table, values=values))

    device = choose_device(settings.device, work=BATCH * len(numbers) * HIDDEN_UNITS)
    rng = np.random.default_rng(settings.seed)
    network = (PaperVae if settings.form == "paper" else CodeVae)(constraints, numbers, levels, rng).to(device)
    try:
        training = train(network, as_tensor(features, device), plan_for(settings), rng, monitor)
    except FloatingPointError:
        remedy = "Lower alpha or eta." if settings.standardize else "Add --standardize."
        raise diverged(METHOD, values, remedy) from None

    history = tuple(
        {"elbo": -row["loss"], **{key: row[key] for key in ("h", "lambda", "c")}} for row in training.history
    )
    names = [column.name for column in table.columns if column.kind == "number"]
    notes = scale_notes(values[:, is_number], names, METHOD)
    training = replace(training, history=history)
    return fit_from_weights(table, constraints, network.weights(), settings.threshold, training, notes)


def plan_for(settings: DagGnn2019Settings) -> Plan:
    schedule = Schedule(rule="dag-gnn", eta=settings.eta, gamma=settings.gamma, largest_c=1e20)
    return Plan(schedule, partial(polynomial_h, alpha=settings.alpha), STEPS, BATCH, RATE)


def node_features(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `n × m × d` array, padded with zeros, and the `m × d` masks of its numbers and its one-hot levels."""
    parts = [_features_of(table, positions) for positions in columns_by_node(table.columns).values()]
    widths = np.array([part.shape[1] for part, _ in parts])
    features = np.zeros((len(table.values), len(parts), widths.max()), dtype=np.float32)
    with np.errstate(over="ignore"):  # training then stops and names the cause
        for node, (part, _) in enumerate(parts):
            features[:, node, : widths[node]] = part
    used, discrete = np.arange(widths.max()) < widths[:, None], np.array([[discrete] for _, discrete in parts])
    return features, used & ~discrete, used & discrete


def _features_of(table: Table, positions: list[int]) -> tuple[np.ndarray, bool]:
    categories = [table.columns[position] for position in positions if table.columns[position].kind == "category"]
    if not categories:
        return table.values[:, positions], False
    if len(positions) > 1:
        raise InputError(
            f"{METHOD} needs numbers in a vector-valued node, and {categories[0].name!r} is a category. "
            "Mark it as continuous, or use --method dag-gnn."
        )
    return table.values[:, positions] == np.arange(len(categories[0].levels)), True
