"""Stata and SPSS files, whose columns and codes have labels."""

import io
import re
import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Labelled, as_text, missing_codes
from causalvae._data.read.source import File, Source, matching_any
from causalvae._data.table import check_size
from causalvae._errors import InputError, joined

_NO_ANSWER = re.compile(
    r"\b(refus\w+|declined|do(n.?t|\snot)\sknow|dk|no\s(answer|response)|not\s(answered|asked|stated|reported"
    r"|ascertained|applicable)|inapplicable|iap|n/?a|missing|unknown|prefer\snot)\b",
    re.IGNORECASE,
)

Labels = Mapping[Any, str]  # of one column, by code


def read_stata(file: File) -> Source:
    try:
        # pandas' own labelling refuses a label that two codes share, so only the pairing is taken from it.
        with pd.read_stata(io.BytesIO(file.content), convert_categoricals=False, iterator=True) as reader:
            frame, label_sets = reader.read(), reader.value_labels()  # type: ignore[attr-defined]
            set_names, titles = reader._lbllist, reader.variable_labels()  # type: ignore[attr-defined]
    except (ValueError, LookupError, OSError, OverflowError, StopIteration, struct.error) as error:
        raise InputError(f"{file.origin} is not a whole Stata file ({error}). Save it again.") from None
    check_size(file.origin, *frame.shape)
    labels = {str(name): label_sets[own] for name, own in zip(frame, set_names, strict=True) if own in label_sets}
    return _with_labels(frame, labels, titles, file)


def read_spss(file: File) -> Source:
    path = file.origin
    try:
        import pyreadstat
    except ImportError:
        raise InputError(f"{path} is an SPSS file. To read it, run: pip install 'causalvae[spss]'") from None
    try:
        about = pyreadstat.read_sav(path, metadataonly=True)[1]
        check_size(path, about.number_rows or 0, about.number_columns or 0)
        frame, about = pyreadstat.read_sav(path)
    except (pyreadstat.ReadstatError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole SPSS file ({error}). Save it again.") from None
    return _with_labels(frame, about.variable_value_labels, about.column_names_to_labels, file)


def _with_labels(
    frame: pd.DataFrame, value_labels: Mapping[str, Labels], titles: Mapping[str, str | None], file: File
) -> Source:
    """A column whose values all have labels is a category. One with a few, such as 0 for "never", holds numbers."""
    settings, names = file.settings, list(frame.columns)
    numbers, categories = matching_any(settings.continuous, names), matching_any(settings.categorical, names)
    missing, unanswered, partly = missing_codes(settings.missing, names, strict=False), [], []
    for name, written in value_labels.items():
        label_of = {code: as_text(label) for code, label in written.items() if label.strip()}
        codes, declared, gaps, answers = _sorted_codes(frame[name], label_of, missing[name])
        named = [code for code in answers if code in label_of]
        if gaps:
            frame[name] = frame[name].mask(frame[name].isin(gaps))
            unanswered.append(_described(name, gaps, label_of))
        if named and name not in numbers and (named == answers or name in categories or isinstance(named[0], str)):
            frame[name] = _categories(frame[name], [code for code in codes if code not in gaps], label_of)
        else:
            by_label = [code for code in declared if as_text(code) not in missing[name]]
            frame[name] = frame[name].map({code: label_of[code] if code in by_label else code for code in codes})
            if named and name not in numbers:
                partly.append(_described(name, named, label_of))
    notes = []
    if unanswered:
        notes.append(f"Read as gaps, since their labels say that there is no answer: {joined(unanswered)}.")
    if partly:
        notes.append(
            f"Read as numbers, since only some of their values have labels: {joined(partly)}. "
            "Pass --missing COL=CODE for a code that means a gap, or --categorical to use the labels."
        )
    labels = {name: title.strip() for name, title in titles.items() if title and title.strip() not in ("", name)}
    return Source(file.origin, frame.set_axis(range(1, len(frame) + 1)), tuple(notes), labels=labels)


def _sorted_codes(column: pd.Series, label_of: Labels, missing: set[str]) -> tuple[list[Any], ...]:
    """All codes in use; those that --missing names; those whose label says that there is no answer; and the rest."""
    codes = sorted(code for code in column.dropna().unique().tolist() if code != "")
    declared = [code for code in codes if {as_text(code), label_of.get(code)} & missing]
    gaps = _no_answers([code for code in codes if code not in declared], label_of)
    return codes, declared, gaps, [code for code in codes if code not in declared and code not in gaps]


def _no_answers(codes: list[Any], label_of: Labels) -> list[Any]:
    """Codes whose label says so and that are set apart, as 9 on a scale of five. A 3 after 1 and 2 is a level."""
    if any(isinstance(code, str) for code in codes):
        return []
    suspects = [code for code in codes if _NO_ANSWER.search(label_of.get(code, ""))]
    # The labels count too, so that a few new rows are read as the whole file was.
    others = [code for code in {*codes, *label_of} if not _NO_ANSWER.search(label_of.get(code, ""))]
    if not others:
        return suspects
    highest = max(others)
    while highest + 1 in suspects:
        highest += 1
    return [code for code in suspects if code > highest or code < min(*others, 0) or len(set(codes) - {*label_of}) > 2]


def _categories(column: pd.Series, codes: list[Any], label_of: Labels) -> pd.Categorical:
    """In the order of their codes, which is what the file's author meant by a sign or a rating."""
    uses = Counter(label_of.values())
    levels = []
    for code in codes:
        text = label_of.get(code, as_text(code))
        levels.append(Labelled(text if uses[text] <= (code in label_of) else f"{text} ({as_text(code)})", code))
    positions = pd.Index(codes).get_indexer(pd.Index(column))
    return pd.Categorical.from_codes(positions, pd.Index(np.array(levels, object), dtype=object), ordered=True)


def in_code_order(column: pd.Series) -> pd.Series:
    """Stacking files that use different codes of a labelled column makes it plain text. This gives its order back."""
    if not (column.count() and all(isinstance(cell, Labelled) for cell in column.dropna())):
        return column
    levels = sorted(column.dropna().unique(), key=lambda level: (isinstance(level.code, str), level.code))
    return column.astype(pd.CategoricalDtype(pd.Index(levels, dtype=object), ordered=True))


def _described(name: str, codes: list[Any], label_of: Labels) -> str:
    return f"{name!r} ({joined([f'{as_text(code)} is {label_of[code]!r}' for code in codes], most=3)})"
