"""From the names and values that a user gives to those of the model, and rows drawn with such values set."""

import math
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_number, as_text
from causalvae._data.domains import find_label
from causalvae._data.frames import decode, encode
from causalvae._data.table import Column
from causalvae._errors import InputError, listed, unknown_name
from causalvae._queries.stepping import draw_series
from causalvae._scm.record import Record

if TYPE_CHECKING:
    from causalvae._scm.model import SCM


def model_of(record: Record) -> "SCM":
    if record.model is None:
        raise InputError("This result holds a graph but no fitted model. Learn it again and save it as .json.")
    return record.model


def position_of(name: Any, record: Record) -> int:
    position = outcome_position(name, record)
    if block := record.columns[position].block:
        raise InputError(
            f"{name!r} belongs to the vector-valued node {block!r}, and cannot be set or explained alone. "
            "Learn again without its --node to ask that."
        )
    return position


def outcome_position(name: Any, record: Record) -> int:
    """A block's column can be measured, though it cannot be set."""
    names, name = [column.name for column in record.columns], str(name)
    if name in record.nodes and name not in names:
        ends = (end for link in record.block_links for end in (link.source, link.target) if end.node == name)
        members = [own for end in ends for own, _ in end.carriers] or [c.name for c in record.columns if c.node == name]
        raise InputError(
            f"{name!r} is a vector-valued node, which has no single value. An outcome can be one of its columns, "
            f"such as {listed(list(dict.fromkeys(members))[:3])}."
        )
    if name not in names:
        raise unknown_name("column", name, record.nodes)
    return names.index(name)


def value_of(given: Any, column: Column) -> float:
    """A number, or the code of a level."""
    if column.kind == "number":
        number = float(given) if isinstance(given, Real) else as_number(as_text(given))
        if number is None or not math.isfinite(number):
            raise InputError(f"Column {column.name!r} holds numbers, so it cannot be set to {given!r}.")
        return number
    code_of = dict.fromkeys(column.pooled, len(column.levels) - 1) | {t: k for k, t in enumerate(column.levels)}
    level = find_label(as_text(given), list(code_of))
    if level is None:
        error = unknown_name("level", as_text(given), code_of)
        raise InputError(f"Column {column.name!r}: {error} Its levels are {listed(column.levels)}.")
    return code_of[level]


def beyond_the_data(value: float, column: Column, record: Record) -> str | None:
    """A warning, if the model has seen nothing like this value."""
    spread = record.summaries.spreads.get(column.name) if record.summaries else None
    # The spread of a random walk is that of its changes.
    walks = [record.columns[at] for at in record.timeline.walks] if record.timeline else []
    if spread is None or spread.low <= value <= spread.high or column in walks:
        return None
    where = "the reference domain" if record.domains else "the data"
    return (
        f"{value:g} is outside the range of {column.name} in {where} ({spread.low:g} to {spread.high:g}), "
        "so the answer is an extrapolation."
    )


def draw_rows(record: Record, n: int, do: Mapping[str, Any] | None, seed: int) -> pd.DataFrame:
    for name, number in (("n", n), ("seed", seed)):
        if not isinstance(number, Integral) or isinstance(number, bool) or number < (name == "n"):
            raise InputError(f"{name} takes a whole number of {int(name == 'n')} or more, not {number!r}.")
    if not isinstance(do, Mapping | None):
        raise InputError(f"do takes a dict from column to value, such as {{'dose': 2}}, not {do!r}.")
    model, values = model_of(record), {}
    for name, given in by_category(do or {}, record).items():
        position = position_of(name, record)
        values[position] = value_of(given, record.columns[position])
        warn_of_setting(position, [values[position]], record)
    if record.timeline:
        return draw_series(record, model, int(n), values, int(seed))
    drawn = model.sample(int(n), np.random.default_rng(seed), do=values)
    return decode(drawn[:, : len(record.columns)], record.columns)


def warn_of_setting(position: int, values: list[float], record: Record) -> None:
    column, graph = record.columns[position], record.graph
    if warning := next(filter(None, (beyond_the_data(value, column, record) for value in values)), None):
        warnings.warn(warning, stacklevel=4)
    if others := [graph.names[node] for node in np.flatnonzero(graph.loose[graph.position[column.name]])]:
        warnings.warn(
            f"The data do not say which way {column.name!r} is linked with {listed(others)}. These rows follow "
            "the directions in `edges`; settle them with require= or forbid=.",
            stacklevel=4,
        )


def by_category(do: Mapping[str, Any], record: Record) -> dict[str, Any]:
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
