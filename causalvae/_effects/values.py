"""From the names and values that a user gives to those of the model."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

from causalvae._errors import InputError, unknown_name
from causalvae._result.record import Record
from causalvae._table.cells import as_number, as_text
from causalvae._table.domains import find_label
from causalvae._table.names import listed
from causalvae._table.table import Column

if TYPE_CHECKING:
    from causalvae._mechanisms.model import Model


def model_of(record: Record) -> "Model":
    if record.model is None:
        raise InputError("This result holds a graph but no fitted model. Learn it again and save it as .json.")
    return record.model


def position_of(name: Any, record: Record) -> int:
    names, name = [column.name for column in record.columns], str(name)
    block = record.columns[names.index(name)].block if name in names else name if name in record.nodes else None
    if block is not None:
        raise InputError(
            f"{name!r} belongs to the vector-valued node {block!r}, which has no single value to set or to measure. "
            "Learn again without its --node to ask about one of its columns."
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
    if spread is None or spread.low <= value <= spread.high:
        return None
    where = "the reference domain" if record.domains else "the data"
    return (
        f"{value:g} is outside the range of {column.name} in {where} ({spread.low:g} to {spread.high:g}), "
        "so the answer is an extrapolation."
    )
