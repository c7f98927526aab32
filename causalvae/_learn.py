"""`causalvae.learn`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from causalvae._result import Result
from causalvae._run import run
from causalvae._settings import Settings

Names = str | Iterable[Any]
Pairs = str | Iterable[str | tuple[Any, Any]] | Mapping[Any, Any]


def learn(
    data: Any,
    *,
    method: Literal["dag-gnn", "dag-gnn-2019", "notears", "notears-mlp"] | str = "dag-gnn",
    seed: int = 0,
    mechanism: Literal["auto", "linear"] | None = None,
    min_strength: float | None = None,
    target: str | None = None,
    time_limit: float | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threshold: float | None = None,
    standardize: bool = False,
    form: Literal["paper", "code"] | None = None,
    loss: Literal["l2", "logistic", "poisson"] | None = None,
    alpha: float | None = None,
    eta: float | None = None,
    gamma: float | None = None,
    l1: float | None = None,
    l2: float | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    ignore: Names = (),
    categorical: Names = (),
    continuous: Names = (),
    missing: Pairs | float | Iterable[float] = (),
    knowledge: str | os.PathLike[str] | None = None,
    forbid: Pairs = (),
    require: Pairs = (),
    bootstrap: int = 0,
    min_stability: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    domain: str | None = None,
    reference: str | None = None,
    intervened: Pairs = (),
    modality: Pairs = (),
    id: str | None = None,
    node: Pairs = (),
    cml: Literal["confidence", "entropy", "off"] | None = None,
) -> Result:
    """Learn a causal graph from a table. Each flag of `causalvae learn` is the option of the same name.

    A repeatable flag takes one text or a list. Where it has two parts, it also takes pairs or a dict:
    `forbid=["*->age"]`, `forbid=[("*", "age")]`, `missing={"glucose": 0}`, `modality={"rna": "rna_*"}`.

    Args:
        data: A DataFrame, an array (rows × columns, or rows × nodes × features) or a path. A list of paths or a dict
            of DataFrames is domains if they share most columns, and modalities if they share none but `id`.
        method: The default learner, or one of the published methods.
        seed: The same data, seed and device give the same result.
        mechanism: "linear" is faster, and fits straight lines only.
        min_strength: The least strength that an edge may have. By default it is set from the data.
        target: Show only this column's causes and effects. It does not change what is learned.
        time_limit: Seconds after which the best graph so far is returned.
        device: Where torch trains.
        threshold: The published methods drop weights smaller than this; 0.3 by default.
        standardize: Scale each column to unit variance for a published method.
        form: `dag-gnn-2019` as in the paper, or as in the authors' code.
        loss: The loss of `notears`.
        alpha: α in the `h(A)` of `dag-gnn-2019`; one over the number of nodes by default.
        eta: The factor by which `dag-gnn-2019` raises `c`; 10 by default.
        gamma: `c` is raised unless `h` fell to this share of its last value; 0.25 by default.
        l1: The weight of the L1 penalty: by default 0.1 in `notears`, and 0.01 in `notears-mlp`.
        l2: The weight of the L2 penalty in `notears-mlp`; 0.01 by default.
        sep: A text file's separator.
        decimal: The decimal mark, "." or ",".
        encoding: A text file's encoding; UTF-8 by default.
        skip_rows: How many rows lie above the header.
        sheet: The name of a workbook's sheet.
        ignore: Columns to leave out. Here and below, a column may be a pattern such as "rna_*".
        categorical: Columns of numbers that are categories.
        continuous: Columns that are numbers, whatever they look like.
        missing: Codes for a gap, as "VALUE" or "COL=VALUE".
        knowledge: A TOML or Tetrad file of tiers and edges.
        forbid: Edges that cannot be, as "A->B".
        require: Edges that must be.
        bootstrap: The number of resamples, which give each edge its stability.
        min_stability: Show only edges at least this stable.
        jobs: Resamples to run at once; -1 for every core.
        scheduler: The address of a Dask cluster to run them on.
        domain: The column that names each row's domain.
        reference: The domain that shifts are measured against: by default the largest, or the first file.
        intervened: Columns that were set by experiment, as "DOMAIN=COL".
        modality: Groups of columns that are present or absent together, as "NAME=PATTERN".
        id: The column that identifies a row, and joins one table to another.
        node: Blocks of columns that are each one node, as "NAME=PATTERN".
        cml: The form of the calibration loss for modalities.

    Raises:
        InputError: The data or an option cannot be used. The message names it and the remedy.
    """
    options = dict(locals())
    return run(options.pop("data"), Settings(**options))
