"""The ways of handing over several modalities, all brought to one."""

import warnings
from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from causalvae._errors import InputError, listed, unknown_name

Views = dict[Hashable, np.ndarray]  # modality → rows × columns; an absent one is left out
Tables = dict[Hashable, Any]  # the same, as the user gave them


def is_one_table(X: Any) -> bool:
    """A list of rows is one table, and a list of tables is not."""
    if isinstance(X, list | tuple):
        return bool(X) and all(_is_row(item) for item in X)
    return sparse.issparse(X) or not isinstance(X, Mapping)  # one sparse format is a dict


def _is_row(item: Any) -> bool:
    return all(map(np.isscalar, item)) if isinstance(item, list | tuple) else getattr(item, "ndim", None) == 1


def by_modality(X: Any, modalities: Mapping[Hashable, Any] | None) -> Tables:
    """From a dict or a list of tables, or from one table and the columns of each modality."""
    if modalities is not None and not isinstance(X, Mapping):
        X = _split(X if isinstance(X, pd.DataFrame) else pd.DataFrame(X), modalities)
    elif isinstance(X, list | tuple):
        X = dict(enumerate(X))
    elif not isinstance(X, Mapping):
        raise InputError(
            "Give a list or a dict with one table per modality, or one table and modalities={name: its columns}."
        )
    return {name: table for name, table in X.items() if table is not None}


def column_names(table: Any) -> list[str] | None:
    """As in scikit-learn, only text counts as names."""
    names = list(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def check_names(tables: Tables, fitted: Mapping[Hashable, list[str] | None]) -> None:
    for name, table in tables.items():
        then, now = fitted.get(name), column_names(table)
        if then and now is None:
            warnings.warn(f"Modality {name!r} had feature names in fit, and has none now.", stacklevel=2)
        elif then and now and then != now:
            raise InputError(
                f"The feature names of modality {name!r} were {listed(then)} in fit, and are now {listed(now)}. "
                "Give the same columns in the same order."
            )


def read_views(tables: Tables) -> Views:
    views = {name: _numbers(name, view) for name, view in tables.items()}
    lengths = {name: len(view) for name, view in views.items()}
    if not views:
        raise InputError("No modality was given. At least one is needed.")
    if len(set(lengths.values())) > 1:
        raise InputError(f"The modalities have unequal rows: {lengths}. Mark an absent one with a row of NaN.")
    indexes = [(name, table.index) for name, table in tables.items() if isinstance(table, pd.DataFrame)]
    for (first, ours), (second, theirs) in pairwise(indexes):
        if not ours.equals(theirs) and set(ours) == set(theirs):
            raise InputError(
                f"Modalities {first!r} and {second!r} have the same index in different orders, and rows are paired "
                "by position. Sort both by their index, or reset it."
            )
    return views


def _split(frame: pd.DataFrame, modalities: Mapping[Hashable, Any]) -> dict[Hashable, pd.DataFrame]:
    """A modality with none of its columns in the table is absent."""
    views = {}
    for name, columns in modalities.items():
        lacking = [column for column in columns if column not in frame]
        if not lacking:
            views[name] = frame[list(columns)]
        elif len(lacking) < len(columns):
            raise unknown_name("column", str(lacking[0]), map(str, frame.columns))
    if not views:
        raise InputError(f"No modality has its columns in this table, whose columns are {listed(map(str, frame))}.")
    return views


def _numbers(name: Hashable, view: Any) -> np.ndarray:
    try:
        return check_array(view, dtype=np.float64, ensure_all_finite="allow-nan")
    except (ValueError, TypeError) as error:
        raise InputError(f"Modality {name!r} must be a dense table of numbers: {error}") from None
