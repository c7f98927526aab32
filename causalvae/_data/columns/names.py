"""Columns whose names say that they are fixed before anything else in a table: age, sex, year, site and the like."""

import re

import numpy as np

from causalvae._data.columns.words import is_named_as_time
from causalvae._data.table import Column, Table
from causalvae._stats.groups import extremes_by

_TRAITS = {"age", "year", "birthyear", "yob", "cohort", "season", "month", "weekday", "latitude", "longitude"}
# These name groups, so they count only in a column of levels. As numbers they may be a count or a measurement.
_GROUPS = {
    *("sex", "gender", "race", "ethnicity", "ethnic", "nationality", "birthplace", "species", "genotype", "breed"),
    *("site", "centre", "center", "region", "country", "batch"),
}
# These name one group, so they count only in a yes/no column, with no other telling word.
_MEMBERSHIPS = {
    *("male", "female", "woman", "women", "man", "men", "girl", "boy"),
    *("white", "nonwhite", "black", "asian", "hispanic", "minority"),
}

# Words that say how a column is written, or whose it is and when, and leave its meaning alone.
_PLAIN = {
    *("is", "non", "the", "in", "at", "group", "grp", "band", "class", "cat", "category", "code", "id", "num"),
    *("y", "yr", "yrs", "years", "months", "days", "weeks", "m", "f", "std", "z", "c", "centred", "centered"),
    *("baseline", "base", "entry", "enrolment", "enrollment", "admission", "start", "interview", "survey", "study"),
    *("patient", "subject", "participant", "respondent", "person", "customer", "child", "baby", "student"),
    *("mother", "father", "mom", "mum", "dad", "maternal", "paternal", "birth", "calendar", "pre"),
}
# With one of these, the name tells when or where something happened, or how far it has come.
_OUTCOMES = {
    *("per", "last", "next", "first", "final", "since", "this", "same", "predicted", "estimated", "perceived"),
    *("death", "onset", "diagnosis", "retirement", "marriage", "graduation", "exit", "end", "dropout", "relapse"),
    *("gestational", "gest", "bone", "brain", "biological", "mental", "reading", "tumour", "tumor", "infection"),
    *("safe", "unprotected", "had", "has", "destination"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_MOST_GROUPS = 30
_DISTINCT = 0.9  # the share of rows that are their subject's only one at that time


def hinted_nodes(table: Table) -> tuple[str, ...]:
    return tuple(
        column.node
        for column, values in zip(table.columns, table.values.T, strict=True)
        if _comes_first(column, values) or _dates_the_visits(column, values, table.subject_of_row)
    )


def _dates_the_visits(column: Column, values: np.ndarray, subjects: np.ndarray | None) -> bool:
    """A time that starts at one value for most subjects, and differs in each of their rows, is no outcome."""
    if subjects is None or column.added or column.levels or not is_named_as_time(column.name):
        return False
    starts = extremes_by(subjects, values[:, None])[0]
    start_together = np.mean(starts == np.fmin.reduce(values)) > 0.5
    return bool(start_together and len(np.unique(subjects + 1j * values)) > _DISTINCT * len(values))


def _comes_first(column: Column, values: np.ndarray) -> bool:
    """The word must be what the name is about: `patient_age` and `age_group`, not `age_at_death` or `site_visits`."""
    if column.added or column.block:
        return False
    words = [word.lower() for word in _WORD.findall(column.name)]
    subject = words[: words.index("of")] if "of" in words else words  # as in `age_of_driver`
    telling = [word for word in subject if word not in _PLAIN]
    if not telling or telling[-1] not in _TRAITS | _GROUPS | _MEMBERSHIPS or _OUTCOMES.intersection(words):
        return False
    distinct = len(np.unique(values[~np.isnan(values)]))
    if telling[-1] in _MEMBERSHIPS:
        return len(telling) == 1 and distinct == 2
    if telling[-1] in _GROUPS:
        return bool(column.levels) or distinct <= _MOST_GROUPS
    # Another word before a unit of time makes it a rate or a span, as in `sales_year`.
    return telling[-1] == "age" or (len(telling) == 1 and (subject == words or words[-1] in _PLAIN))
