"""The codes of a user's rows."""

from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_text
from causalvae._data.columns.codes import Codes, code_names
from causalvae._data.domains import find_label
from causalvae._data.frames import encode
from causalvae._data.table import FEWEST_ROWS
from causalvae._errors import InputError
from causalvae._queries.interventions import model_of
from causalvae._queries.new_rows import domain_of_rows, missing_in
from causalvae._scm.record import Record


def block_codes(record: Record, frame: Any, domain: str | None) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"codes takes a DataFrame with the result's columns, not {type(frame).__name__}.")
    coding = model_of(record).coding
    first = {column.block: at for at, column in enumerate(record.columns) if column.block}
    if not first:
        raise InputError("This result has no blocks, so it has no codes. Make a block with --node when you learn.")
    values = encode(frame, record.columns, missing_in(record))
    codes: dict[str, np.ndarray] = {}
    groups = _rows_by_domain(record, frame, domain)
    for block, at in first.items():
        codec = coding.nodes[coding.node_of_column[at]]
        own = np.empty((len(frame), codec.size))
        for name, rows in groups.items():
            if not isinstance(codec, Codes):
                own[rows] = codec.encode(values[rows]).T
            elif isinstance(name, int):
                own[rows] = codec.encode(values[rows], np.full(len(rows), name)).T
            else:
                own[rows] = _in_new_domain(codec, values[rows][:, codec.columns], block, name)
        codes |= dict(zip(code_names(block, codec.size), own.T, strict=True))
    return pd.DataFrame(codes, index=frame.index)


def _rows_by_domain(record: Record, frame: pd.DataFrame, domain: str | None) -> dict[int | str, np.ndarray]:
    """By the position of a domain that was learned from, and by the name of a new one."""
    column = record.settings.get("domain")
    if domain is None and column not in frame:
        domain_of_rows(record, frame, None)  # which says what is lacking, if the result has domains
        return {0: np.arange(len(frame))}
    names = frame[column].map(as_text).to_numpy() if domain is None else np.full(len(frame), str(domain))
    spelling = {name: find_label(name, record.domains) or name for name in set(names.tolist())}  # 01 may mean 1
    codes, found = pd.factorize(pd.Series(names).map(spelling))
    position = {name: at for at, name in enumerate(record.domains)}
    return {position.get(name, name): np.flatnonzero(codes == code) for code, name in enumerate(found)}


def _in_new_domain(codec: Codes, cells: np.ndarray, block: str, domain: str) -> np.ndarray:
    count = int((~np.isnan(cells)).any(axis=1).sum())
    if count == 0:
        return np.full((len(cells), codec.size), np.nan)
    if count < FEWEST_ROWS:
        raise InputError(
            f"The domain {domain!r} is new, and is aligned from its own rows. That takes {FEWEST_ROWS} with the block "
            f"{block!r}, and it has {count}. Give more rows, or name a domain that was learned from."
        )
    return codec.encoder.encode_new_domain(cells)
