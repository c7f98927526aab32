"""Train DANN on the reference domain's labels, and predict them in each other domain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalvae._data.table import Table
from causalvae._errors import InputError
from causalvae._monitor import Progress
from causalvae._queries.distances import as_numbers
from causalvae.dann._theory import Bound, ben_david_bound, proxy_a_distance

HELD_OUT = 5  # one labelled row in this many measures the source risk
FEWEST_LABELS = 20


@dataclass(frozen=True)
class Transfer:
    domain: str
    bound: Bound
    accuracy: float | None  # on this domain's own labels, if it has any; training never sees them


def transfer_labels(
    table: Table, label: str, *, beta: float, seed: int, device: str, report: Progress
) -> tuple[list[Transfer], np.ndarray]:
    """Each other domain's outcome, and rows × levels probabilities that are NaN in the reference.

    Gaps take the reference's mean. The bound is for linear rules on the hidden layer, but takes its divergence from the
    nonlinear proxy, so it is no guarantee.
    """
    from causalvae.dann._classifier import DannClassifier

    position = label_position(table, label)
    labels, x = table.values[:, position], as_numbers(table, leaving_out=label)[0]
    labelled = np.flatnonzero((table.domain_of_row == 0) & ~np.isnan(labels))
    train, held_out = _split(labelled, labels, np.random.default_rng(seed))
    probabilities = np.full((len(x), len(table.columns[position].levels)), np.nan)
    transfers = []
    for number, domain in enumerate(table.domains[1:], start=1):
        report(f"Adapting to {domain}", (number - 1) / (len(table.domains) - 1))
        target = np.flatnonzero(table.domain_of_row == number)
        shared = ~np.isnan(x[train]).all(axis=0) & ~np.isnan(x[target]).all(axis=0)
        if not shared.any():
            raise InputError(f"Domain {domain!r} has no column in common with the reference. Delete its rows.")
        filled = np.where(np.isnan(x), np.nanmean(np.where(shared, x[train], 0), axis=0), x)[:, shared]
        model = DannClassifier(seed=seed, device=device).fit(filled[train], labels[train].astype(int), filled[target])
        probabilities[target] = 0
        probabilities[np.ix_(target, model.classes_)] = model.predict_proba(filled[target])

        rows = min(len(held_out), len(target))
        bound = ben_david_bound(
            source_risk=1 - model.score(filled[held_out], labels[held_out].astype(int)),
            divergence=proxy_a_distance(model.features(filled[held_out]), model.features(filled[target]), seed=seed),
            rows=rows,
            vc_dimension=min(model.hidden + 1, rows),  # of a linear rule on the hidden layer
            beta=beta,
        )
        known = target[~np.isnan(labels[target])]
        accuracy = float(np.mean(probabilities[known].argmax(axis=1) == labels[known])) if len(known) else None
        transfers.append(Transfer(domain, bound, accuracy))
    return transfers, probabilities


def label_position(table: Table, label: str) -> int:
    """Refuses a label that the reference domain cannot teach."""
    names, reference = [column.name for column in table.columns], table.domains[0]
    if label not in names:
        raise InputError(f"--label {label!r} is ignored, constant, nearly empty or names the rows. Name another.")
    labels = table.values[table.domain_of_row == 0, names.index(label)]
    labels = labels[~np.isnan(labels)]
    if len(labels) < FEWEST_LABELS or len(np.unique(labels)) < 2:
        raise InputError(
            f"The reference domain {reference!r} has {len(labels)} rows with a {label!r}, in {len(np.unique(labels))} "
            f"of its levels. Training needs {FEWEST_LABELS} rows and two levels: choose another --reference."
        )
    return names.index(label)


def with_predictions(
    table: Table, frame: pd.DataFrame, label: str, probabilities: np.ndarray, files: bool
) -> pd.DataFrame:
    """The rows outside the reference as they were given, then the predictions. `files` adds each row's domain."""
    rows = np.flatnonzero(table.domain_of_row != 0)
    levels = table.columns[label_position(table, label)].levels
    added = {"domain": np.array(table.domains)[np.asarray(table.domain_of_row)[rows]]} if files else {}
    added[f"predicted_{label}"] = np.array(levels)[probabilities[rows].argmax(axis=1)]
    added |= {f"p_{level}": chances for level, chances in zip(levels, probabilities[rows].T.round(6), strict=True)}
    given = frame.iloc[rows].reset_index(drop=True)
    for name, values in added.items():
        while name in given:
            name += "_"
        given = pd.concat([given, pd.Series(values, name=name)], axis=1)
    return given


def _split(rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Stratified, and every level keeps a row to train on."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    repeats = np.flatnonzero(labels[rows][1:] == labels[rows][:-1]) + 1
    held_out = repeats[:: max(1, len(repeats) * HELD_OUT // len(rows))]
    return np.delete(rows, held_out), rows[held_out]
