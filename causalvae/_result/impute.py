"""Filling a table's gaps from a fitted model."""

from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from causalvae._errors import InputError, unknown_name
from causalvae._result.record import Record
from causalvae._settings import Settings
from causalvae._table.coding import encode, encode_domains, fill
from causalvae._table.combine import Combined, combine


def impute(record: Record, frame: pd.DataFrame, domain: str | list[str] | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The filled table, and the uncertainty of each cell of the model's columns."""
    if record.model is None:
        raise InputError("This result holds no fitted model, so it cannot fill gaps. Learn it again, to the end.")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"impute takes a DataFrame with the columns that were learned, not {type(frame).__name__}.")
    missing = tuple(record.settings.get("missing", ()))
    values = encode(frame, record.columns, missing)
    filled, uncertainty = record.model.impute(values, _domain_of_row(record, frame, domain))
    spread = pd.DataFrame(uncertainty, index=frame.index, columns=[column.name for column in record.columns])
    return fill(frame, filled, record.columns, missing), spread


def impute_files(
    record: Record, paths: list[str], reading: dict[str, Any], domain: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Files are joined or stacked as for learning, and those that were learned from are read the same way again."""
    if set(paths) <= set(record.sources):
        reading = {option: record.settings.get(option) if given is None else given for option, given in reading.items()}
    joining = ("id", "domain", "ignore") if len(paths) > 1 else ()
    keys = {option: value for option, value in record.settings.items() if option in joining}
    combined = combine(paths, Settings(**reading, **keys))
    frame = combined.frame.reset_index(drop=True)
    if combined.modality_of and keys.get("id"):
        frame[keys["id"]] = _ids(combined, keys["id"])
    if domain is None and record.domains and "domain" not in record.settings:  # domains are named after their files
        if combined.files is not None:
            return impute(record, frame, [combined.files.texts[code] for code in combined.files.codes])
        if PurePath(paths[0]).stem in record.domains:
            domain = PurePath(paths[0]).stem
    return impute(record, frame, domain)


def _ids(combined: Combined, key: str) -> np.ndarray:
    ids = np.empty(len(combined.frame), dtype=object)
    for source, rows in combined.parts:
        ids[rows >= 0] = source.frame[key].to_numpy(dtype=object)[rows[rows >= 0]]
    return ids


def _domain_of_row(record: Record, frame: pd.DataFrame, domain: str | list[str] | None) -> np.ndarray | None:
    if not record.domains:
        if domain is not None:
            raise InputError("This result was learned without domains. Drop the domain.")
        return None
    if domain is not None:
        names = list(domain) if isinstance(domain, list) else [str(domain)] * len(frame)
        position = {name: k for k, name in enumerate(record.domains)}
        for name in dict.fromkeys(names):
            if name not in position:
                raise unknown_name("domain", name, record.domains)
        return np.array([position[name] for name in names], dtype=int)
    column = record.settings.get("domain")
    if column is None or column not in map(str, frame.columns):
        keep = f"Keep the column {column!r} in the table, or name" if column else "Name"
        raise InputError(
            f"Domains differ, so filling needs to know where the rows come from. {keep} their domain with "
            f"--from-domain (domain= in Python): {', '.join(record.domains)}."
        )
    return encode_domains(frame, column, record.domains)
