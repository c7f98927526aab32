"""Stata and SPSS files, whose codes have labels."""

import io
import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from causalvae._errors import InputError
from causalvae._settings import Settings
from causalvae._table.cells import as_text
from causalvae._table.limits import check_size
from causalvae._table.names import joined, matching
from causalvae._table.source import Source


def read_stata(content: bytes, origin: str, settings: Settings) -> Source:
    try:
        # pandas' own labelling refuses a label that two codes share, so only the pairing is taken from it.
        with pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True) as reader:
            frame, label_sets = reader.read(), reader.value_labels()  # type: ignore[attr-defined]
            set_names = reader._lbllist  # type: ignore[attr-defined]
    except (ValueError, LookupError, OSError, OverflowError, StopIteration, struct.error) as error:
        raise InputError(f"{origin} is not a whole Stata file ({error}). Save it again.") from None
    check_size(origin, *frame.shape)
    labels = {str(name): label_sets[own] for name, own in zip(frame, set_names, strict=True) if own in label_sets}
    return _with_labels(frame, labels, origin, settings)


def read_spss(path: str, settings: Settings) -> Source:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(f"{path} is an SPSS file. To read it, run: pip install 'causalvae[spss]'") from None
    try:
        about = pyreadstat.read_sav(path, metadataonly=True)[1]
        check_size(path, about.number_rows or 0, about.number_columns or 0)
        frame, about = pyreadstat.read_sav(path)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole SPSS file ({error}). Save it again.") from None
    return _with_labels(frame, about.variable_value_labels, path, settings)


def _with_labels(
    frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]], origin: str, settings: Settings
) -> Source:
    """A column whose values all have labels is a category. One with a few, such as 99 for "refused", holds numbers."""
    numbers = {name for pattern in settings.continuous for name in matching(pattern, frame.columns)}
    categories = {name for pattern in settings.categorical for name in matching(pattern, frame.columns)}
    partly = []
    for name, label_of in labels.items():
        codes = sorted(code for code in frame[name].dropna().unique().tolist() if code != "")
        named = [code for code in codes if label_of.get(code, "").strip()]
        if name in numbers or not named:
            continue
        if named == codes or name in categories or isinstance(codes[0], str):
            texts = {code: label_of.get(code, "").strip() or as_text(code) for code in codes}
            uses = Counter(texts.values())
            levels = {code: text if uses[text] == 1 else f"{text} ({as_text(code)})" for code, text in texts.items()}
            frame[name] = pd.Categorical(frame[name].map(levels), list(levels.values()))
        else:
            partly.append(f"{name!r} ({joined([f'{as_text(code)} is {label_of[code]!r}' for code in named], most=3)})")
    note = (
        f"Read as numbers, since only some of their values have labels: {joined(partly)}. "
        "Pass --missing COL=CODE for a code that means a gap, or --categorical to use the labels."
    )
    return Source(origin, frame.set_axis(range(1, len(frame) + 1)), (note,) if partly else ())
