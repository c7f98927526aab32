"""A table of data as a file."""

import gzip
import io
from pathlib import Path

import pandas as pd

from causalvae._export.files import write_atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        content = frame.to_parquet(index=False)
    elif suffix == ".xlsx":
        content = _workbook(frame)
    else:
        tabs = path.name.lower().removesuffix(".gz").endswith((".tsv", ".txt"))
        content = frame.to_csv(index=False, sep="\t" if tabs else ",", lineterminator="\n").encode()
    write_atomically(path, gzip.compress(content, mtime=0) if suffix == ".gz" else content)


def _workbook(frame: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type == "f":  # openpyxl takes any text that begins with = for a formula
                    cell.data_type = "s"
    return content.getvalue()
