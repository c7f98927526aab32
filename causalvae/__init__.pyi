# Written by tests/write_stub.py, from __init__.py and the fields of Settings. Do not edit.

import os
from collections.abc import Iterable
from typing import Any, Literal

from causalvae._effect import Effect
from causalvae._errors import InputError
from causalvae._estimators import DagGnn, DagGnn2019, Notears, NotearsMlp
from causalvae._io.pages.drivers import Drivers
from causalvae._io.pages.explanation import Explanation
from causalvae._lab.evaluation import Evaluation, evaluate
from causalvae._lab.simulation import Simulation, simulate
from causalvae._learn import Names, Pairs
from causalvae._result import Result, load
from causalvae.cml._classifier import CmlClassifier
from causalvae.dann._classifier import DannClassifier

__all__ = [
    "CmlClassifier",
    "DagGnn",
    "DagGnn2019",
    "DannClassifier",
    "Drivers",
    "Effect",
    "Evaluation",
    "Explanation",
    "InputError",
    "Notears",
    "NotearsMlp",
    "Result",
    "Simulation",
    "evaluate",
    "fit",
    "learn",
    "load",
    "simulate",
]

def fit(
    data: Any,
    graph: Any,
    *,
    hidden: Names = (),
    target: str | None = None,
    seed: int = 0,
    mechanism: Literal["auto", "linear"] | None = None,
    ignore: Names = (),
    categorical: Names = (),
    continuous: Names = (),
    missing: Pairs | float | Iterable[float] = (),
    survival: Pairs = (),
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    randomised: Names = (),
    knowledge: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = (),
    bootstrap: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    time: Names = (),
    subject: Names = (),
    domain: str | None = None,
    reference: str | None = None,
    intervened: Pairs = (),
    modality: Pairs = (),
    id: str | None = None,
    node: Pairs = (),
) -> Result:
    """Fit a graph of your own, and test whether the data contradict it. The answer is the result's `verdict`.

    Nothing is added to the graph or taken from it. Columns that it omits are left out.

    Args:
        data: Anything that `learn` takes.
        graph: Anything that `evaluate` takes, such as a list of (cause, effect) pairs, a networkx graph or a file.
        hidden: Nodes of the graph that were not measured.
        target: Show only this column's causes and effects, direct or not. The model stays whole.
        seed: Seed of training, the search for hidden causes, resampling, and the draws for censored cells, for shares
            and for gaps under a given graph (default 0). The search over orders does not follow it, nor do the draws
            for gaps in learning.
        mechanism: linear is faster, and fits straight lines only.
        ignore: Leave out a column, or a pattern such as 'rna_*'.
        categorical: Treat numbers as the codes of levels.
        continuous: Keep a column as the numbers that it holds.
        missing: A value that stands for a gap, in one column or in all. Each is "[COL=]VALUE".
        survival: A time to an event, and the column that says whether the event was seen. Each is "TIME=EVENT".
        sep: The character between cells.
        decimal: The decimal mark, . or , where every number could be read both ways, like 1,234.
        encoding: The text encoding, such as cp1252.
        skip_rows: Lines above the header. A title needs this only if it is as wide as the table.
        sheet: The sheet of an Excel file.
        randomised: Assigned by chance: it has no cause, seen or hidden.
        knowledge: A file of tiers and edges, in TOML or Tetrad's format.
        bootstrap: Repeat on this many resamples, to give each edge its stability.
        jobs: Resamples to run at once; -1 for every core.
        scheduler: Run the resamples on this Dask cluster.
        time: The column of dates or steps, or several, as in 'year,quarter'. Edges then have a lag.
        subject: The column that says whose row each is: a patient, a school, a machine. If IDs start again at each
            site, name the site too.
        domain: The column that names each row's domain.
        reference: The domain that shifts are measured against (default: the largest, or the first file).
        intervened: A column that was set by experiment in a domain. Each is "DOMAIN=COL".
        modality: The columns of a modality, as in 'rna=rna_*'. Each is "NAME=PATTERN".
        id: The column that joins one file to another.
        node: Make a block of columns one node. A modality or a joined file needs only its name. Each is
            "NAME[=PATTERN]".

    Raises:
        InputError: The data, the graph or an option cannot be used. The message names it and the remedy.
    """

def learn(
    data: Any,
    *,
    target: str | None = None,
    seed: int = 0,
    method: Literal["dag-gnn", "dag-gnn-2019", "notears", "notears-mlp"] | str = "dag-gnn",
    mechanism: Literal["auto", "linear"] | None = None,
    hidden: str | None = None,
    min_strength: float | None = None,
    time_limit: float | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    ignore: Names = (),
    categorical: Names = (),
    continuous: Names = (),
    missing: Pairs | float | Iterable[float] = (),
    survival: Pairs = (),
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    before: Names = (),
    after: Names = (),
    randomised: Names = (),
    name_hints: Literal["on", "off"] | None = None,
    knowledge: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = (),
    forbid: Pairs = (),
    require: Pairs = (),
    bootstrap: int = 0,
    min_stability: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    time: Names = (),
    lags: int | None = None,
    subject: Names = (),
    domain: str | None = None,
    reference: str | None = None,
    intervened: Pairs = (),
    modality: Pairs = (),
    id: str | None = None,
    node: Pairs = (),
    cml: Literal["confidence", "entropy", "off"] | None = None,
    threshold: float | None = None,
    standardize: bool = False,
    form: Literal["paper", "code"] | None = None,
    loss: Literal["l2", "logistic", "poisson"] | None = None,
    alpha: float | None = None,
    eta: float | None = None,
    gamma: float | None = None,
    l1: float | None = None,
    l2: float | None = None,
) -> Result:
    """Learn a causal graph from a table. Each flag of `causalvae learn` is the option of the same name.

    A repeatable flag takes one text or a list. Where it has two parts, it also takes pairs or a dict:
    `forbid=["*->age"]`, `forbid=[("*", "age")]`, `missing={"glucose": 0}`, `modality={"rna": "rna_*"}`.

    Args:
        data: A DataFrame, an array (rows × columns, or rows × nodes × features) or a path. A list of paths or a dict
            of DataFrames is domains if they share most columns, and modalities if they share none but `id`.
        target: Show only this column's causes and effects, direct or not. The model stays whole.
        seed: Seed of training, the search for hidden causes, resampling, and the draws for censored cells, for shares
            and for gaps under a given graph (default 0). The search over orders does not follow it, nor do the draws
            for gaps in learning.
        method: dag-gnn (default), dag-gnn-2019, notears or notears-mlp.
        mechanism: linear is faster, and fits straight lines only.
        hidden: Look for hidden causes and noisy readings (default), do not, or fit this many hidden causes.
        min_strength: Drop edges weaker than this, from 0 to 1 (default 0).
        time_limit: Stop after this many seconds, with the best graph so far.
        device: Where torch trains.
        ignore: Leave out a column, or a pattern such as 'rna_*'.
        categorical: Treat numbers as the codes of levels.
        continuous: Keep a column as the numbers that it holds.
        missing: A value that stands for a gap, in one column or in all. Each is "[COL=]VALUE".
        survival: A time to an event, and the column that says whether the event was seen. Each is "TIME=EVENT".
        sep: The character between cells.
        decimal: The decimal mark, . or , where every number could be read both ways, like 1,234.
        encoding: The text encoding, such as cp1252.
        skip_rows: Lines above the header. A title needs this only if it is as wide as the table.
        sheet: The sheet of an Excel file.
        before: Fixed at the start: no column outside this group acts on it.
        after: Measured at the end: it acts on no column outside this group.
        randomised: Assigned by chance: it has no cause, seen or hidden.
        name_hints: Expect columns with names such as age or sex to come first (default on).
        knowledge: A file of tiers and edges, in TOML or Tetrad's format.
        forbid: Rule an edge out; * is a wildcard. Each is "A->B".
        require: Insist on an edge. Each is "A->B".
        bootstrap: Repeat on this many resamples, to give each edge its stability.
        min_stability: Show only edges at least this stable, from 0 to 1.
        jobs: Resamples to run at once; -1 for every core.
        scheduler: Run the resamples on this Dask cluster.
        time: The column of dates or steps, or several, as in 'year,quarter'. Edges then have a lag.
        lags: The most steps from cause to effect (default: chosen from the data).
        subject: The column that says whose row each is: a patient, a school, a machine. If IDs start again at each
            site, name the site too.
        domain: The column that names each row's domain.
        reference: The domain that shifts are measured against (default: the largest, or the first file).
        intervened: A column that was set by experiment in a domain. Each is "DOMAIN=COL".
        modality: The columns of a modality, as in 'rna=rna_*'. Each is "NAME=PATTERN".
        id: The column that joins one file to another.
        node: Make a block of columns one node. A modality or a joined file needs only its name. Each is
            "NAME[=PATTERN]".
        cml: Calibration loss: confidence (default), entropy or off.
        threshold: Drop weights smaller than this (default 0.3).
        standardize: Scale every column to unit variance.
        form: dag-gnn-2019 as in the paper, or as in the authors' code.
        loss: l2, logistic or poisson, for notears.
        alpha: α in `h(A)` (default: one over the number of nodes). For dag-gnn-2019.
        eta: The factor by which `c` is raised (default 10). For dag-gnn-2019.
        gamma: `c` is raised unless `h` fell to this share of its last value (default 0.25). For dag-gnn-2019.
        l1: The weight of the L1 penalty (default 0.1 in notears, and 0.01 in notears-mlp). For notears and notears-mlp.
        l2: The weight of the L2 penalty (default 0.01). For notears-mlp.

    Raises:
        InputError: The data or an option cannot be used. The message names it and the remedy.
    """
