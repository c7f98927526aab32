"""The ways of handing over several modalities, all brought to one."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from causalvae._errors import InputError, unknown_name

Views = dict[Hashable, np.ndarray]  # modality → rows × columns; an absent one is left out


def read_views(X: Any, modalities: Mapping[Hashable, Any] | None) -> Views:
    """From a dict or a list of tables, or from one table and the columns of each modality."""
    if modalities is not None and not isinstance(X, Mapping):
        X = _split(X if isinstance(X, pd.DataFrame) else pd.DataFrame(X), modalities)
    elif isinstance(X, list | tuple):
        X = dict(enumerate(X))
    elif not isinstance(X, Mapping):
        raise InputError(
            "Give a list or a dict with one table per modality, or one table and modalities={name: its columns}."
        )
    views = {name: _numbers(name, view) for name, view in X.items() if view is not None}
    lengths = {name: len(view) for name, view in views.items()}
    if not views:
        raise InputError("No modality was given. At least one is needed.")
    if len(set(lengths.values())) > 1:
        raise InputError(f"The modalities have unequal rows: {lengths}. Mark an absent one with a row of NaN.")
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
    return views


def _numbers(name: Hashable, view: Any) -> np.ndarray:
    try:
        return check_array(view, dtype=np.float64, ensure_all_finite="allow-nan")
    except (ValueError, TypeError) as error:
        raise InputError(f"Modality {name!r} must be a dense table of numbers: {error}") from None
