"""Rows drawn from the fitted model."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from causalvae._effects.graph import OpenGraph
from causalvae._effects.values import beyond_the_data, model_of, position_of, value_of
from causalvae._errors import InputError
from causalvae._result.record import Record
from causalvae._table.coding import decode, encode
from causalvae._table.names import listed


def draw_rows(record: Record, n: int, do: Mapping[str, Any] | None, seed: int) -> pd.DataFrame:
    for name, number in (("n", n), ("seed", seed)):
        if not isinstance(number, Integral) or isinstance(number, bool) or number < (name == "n"):
            raise InputError(f"{name} takes a whole number of {int(name == 'n')} or more, not {number!r}.")
    if not isinstance(do, Mapping | None):
        raise InputError(f"do takes a dict from column to value, such as {{'dose': 2}}, not {do!r}.")
    model, loose = model_of(record), OpenGraph(record.dag, record.undirected).loose
    values = {}
    for name, given in _by_category(do or {}, record).items():
        position = position_of(name, record)
        column = record.columns[position]
        values[position] = value_of(given, column)
        if warning := beyond_the_data(values[position], column, record):
            warnings.warn(warning, stacklevel=3)
        if others := [record.nodes[node] for node in np.flatnonzero(loose[record.position[column.name]])]:
            warnings.warn(
                f"The data do not say which way {column.name!r} is linked with {listed(others)}. These rows follow "
                "the directions in `edges`; settle them with require= or forbid=.",
                stacklevel=3,
            )
    return decode(model.sample(int(n), np.random.default_rng(seed), do=values), record.columns)


def _by_category(do: Mapping[str, Any], record: Record) -> dict[str, Any]:
    """Setting the 0/1 columns of a joined category sets its level."""
    do = dict(do)
    for column in record.columns:
        if column.name not in do and (given := {name: [do.pop(name)] for name in column.indicators if name in do}):
            code = encode(pd.DataFrame(given), [column])[0, 0]
            if np.isnan(code):
                raise InputError(
                    f"Setting {listed(given)} to 0 leaves several levels of {column.name!r} open. Set {column.name!r} "
                    f"to one of {listed(column.levels)}."
                )
            do[column.name] = column.levels[int(code)]
    return do
