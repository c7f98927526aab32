"""What a column's name says that it holds: an ID, a time, an amount, or the numbers of groups."""

import re

TIME_WORDS = {"t", "time", "timestamp", "date", "datetime", "step", "period", "wave", "visit", "session"}
TIME_WORDS |= {"year", "quarter", "month", "week", "day", "hour"}
_AMOUNTS = {"age", "years", "months", "weeks", "days", "hours", "minutes", "count", "score", "percent", "pct", "dose"}
_IDS = {"id", "uuid", "nr", "pid", "sid", "uid", "userid", "subjid", "usubjid", "patid", "patientid", "hhid", "mrn"}
_OWNERS = {"subject", "subj", "patient", "participant", "person", "respondent", "household"}
# Words that may as well name a count or a measurement, as `species`, `hospital` and `arm` do, are not among these.
_GROUPS = {"race", "ethnicity", "ethnic", "nationality", "birthplace", "religion", "marital", "occupation", "breed"}
_GROUPS |= {"site", "centre", "center", "region", "district", "country", "batch", "group", "diet"}
_LABELS = {"no", "num", "number", "code", "key", "name", "ref", "identifier", "index", "idx"}


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_named_as_id(name: str) -> bool:
    """As `patient`, `patient_no` and `id_card` are, and `patient_age` is not."""
    words = words_in(name)
    telling = [word for word in words if word not in _LABELS]
    return not _IDS.isdisjoint(words) or (bool(telling) and telling[-1] in _OWNERS and "per" not in words)


def is_named_as_amount(name: str) -> bool:
    return not _AMOUNTS.isdisjoint(words_in(name))


def is_named_as_time(name: str) -> bool:
    return not TIME_WORDS.isdisjoint(words_in(name))


def is_named_as_group(name: str) -> bool:
    """As `race`, `site_id` and `marital_status` are, and `site_visits` and `age_group` are not."""
    first, *rest = words_in(name) or [""]
    is_group = first in _GROUPS and set(rest) <= {"id", "group", "status", "type", *_LABELS}
    return is_group or (not rest and first in {"id", *_OWNERS} - {"household", "person"})  # these two may be sizes
