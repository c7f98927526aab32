"""CSV, TSV and their kin. pandas parses; this file tells it the layout and refuses rows of the wrong length."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from causalvae._data.columns.cells import as_number, could_be_number, decimal_mark, settled_mark
from causalvae._data.read import sheet
from causalvae._data.read.source import SAMPLED_ROWS, File, Source
from causalvae._data.table import check_size
from causalvae._errors import InputError, counted
from causalvae._settings import Settings

_SEPARATORS = ("\t", ";", "|", ",")  # the comma comes last, since it may be a decimal mark
_SPELLED = {"\\t": "\t", "tab": "\t", "space": " "}
# 001, or a long ID, among cells that are joined by NUL, which no text holds.
_LOSES_DIGITS = re.compile(r"\0(?:0[0-9]+|[0-9]{16,})\0")


def read_delimited(file: File) -> Source:
    with _parsing(file.origin):
        return _parse(replace(file, content=_in_utf8(file)))


def text_cells(file: File) -> list[list[str]]:
    """Every row of a small file as it stands, for one that is no table of data."""
    content = _in_utf8(file)
    with _parsing(file.origin):
        return list(_rows(content, _separator(content, file.settings)))


def _in_utf8(file: File) -> bytes:
    is_plain = file.settings.encoding is None and file.content.isascii() and b"\0" not in file.content
    return file.content if is_plain else decoded(file).encode()


def decoded(file: File) -> str:
    encoding = file.settings.encoding or "utf-8"
    try:
        if "\0" not in (text := file.content.decode(encoding)):
            return text.removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known. Common ones are cp1252, cp949 and utf-16.") from None
    except UnicodeError:
        pass
    raise InputError(
        f"{file.origin} is not {encoding} text. Save it as UTF-8, or name a table's encoding with --encoding (cp1252, "
        "cp949 or utf-16 for files from Windows). If it is a workbook or of another format, give it its usual suffix."
    )


@contextmanager
def _parsing(origin: str) -> Iterator[None]:
    try:
        yield
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{origin} cannot be parsed: {str(error).strip()}. Look for an unclosed quote.") from None


@dataclass(frozen=True)
class _Layout:
    """What the first rows show."""

    file: File
    sep: str
    header: sheet.Header
    sample: list[list[str]]  # of the data

    @classmethod
    def of(cls, file: File) -> "_Layout":
        origin, skip_rows, sep = file.origin, file.settings.skip_rows, _separator(file.content, file.settings)
        rows = list(islice(_rows(file.content, sep), (skip_rows or 0) + SAMPLED_ROWS))
        position = sheet.header_position(rows, origin, skip_rows)
        if not (sample := [row for row in rows[position + 1 :] if sheet.is_filled(row)]):
            raise InputError(f"{origin} has column names but no rows of data. Check that it was saved whole.")
        check_size(origin, file.content.count(b"\n") - position - 1, sheet.usual_width(sample))
        rows[position] = _fitted_header(rows[position], sample, origin, position)
        header = sheet.header_at(rows, position, origin, skip_rows)
        return cls(file, sep, header, [row for row in rows[header.first_row :] if sheet.is_filled(row)])

    @property
    def width(self) -> int:
        return len(self.header.names)

    def read(self, skipinitialspace: bool = True, **options: Any) -> pd.DataFrame:
        try:
            body = pd.read_csv(
                io.BytesIO(self.file.content),
                sep=self.sep,
                header=None,
                names=range(self.width),
                index_col=False,
                skiprows=self.header.first_row,
                skip_blank_lines=False,
                skipinitialspace=skipinitialspace,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError:
            self.check_row_lengths()
            raise
        # The copy joins columns of one type, which pandas then treats in one step.
        return body.copy().set_axis(body.index + self.header.first_row + 1)

    def read_as_written(self) -> pd.DataFrame:
        """Spaces at the start of a cell are kept too, unless they are separators or precede a quote."""
        ends = rb"\r\n" + re.escape(self.sep).encode()
        padded = self.sep == " " or re.search(rb'[%s] +"(?!"[^"%s])' % (ends, ends), self.file.content) is not None
        return self.read(padded, dtype=str)

    def check_row_lengths(self) -> None:
        first = self.header.first_row
        for number, row in enumerate(islice(_rows(self.file.content, self.sep), first, None), start=first + 1):
            if len(row) != self.width and sheet.is_filled(row):
                raise InputError(
                    f"Row {number} of {self.file.origin} has {counted(len(row), 'cell')} where the others have "
                    f"{self.width}; it starts with {row[0][:40]!r}. Mend or delete that row, or pass --sep if the "
                    f"separator is not {self.sep!r}."
                )


def _parse(file: File) -> Source:
    layout, content = _Layout.of(file), file.content
    if any(len(row) != layout.width for row in layout.sample):
        layout.check_row_lengths()
    labels = sheet.label_positions(layout.header.names, file.origin, file.settings)
    columns = dict(enumerate(zip(*layout.sample, strict=True)))
    as_text = {at: str for at, cells in columns.items() if at in labels or _would_be_respelled(cells)}
    sampled = (cell for at, cells in columns.items() if at not in labels for cell in cells)
    decimal = file.settings.decimal or settled_mark(sampled)
    body = layout.read(decimal=decimal or ".", dtype=as_text)
    if b'"' in content and _line_count(content) > layout.header.first_row + len(body):
        _check_quotes(layout)
    if body[layout.width - 1].isna().any():  # pandas pads short rows without a word
        layout.check_row_lengths()
    if decimal is None and (decimal := _late_decimal_mark(layout, body.drop(columns=labels))) == ",":
        body = layout.read(decimal=decimal, dtype=as_text)
    written = layout.read_as_written() if file.keep_written else None
    return sheet.tidy_source(body, layout.header, file, decimal or ".", written)


def _late_decimal_mark(layout: _Layout, body: pd.DataFrame) -> str:
    """From all rows, where the first do not show it. Between commas, 1.500 is one and a half."""
    texts = body.select_dtypes(exclude=["number", "bool"])
    if layout.sep != "," and body.select_dtypes(float).size:
        texts = layout.read(dtype=str, usecols=body.select_dtypes(exclude=["integer", "bool"]).columns)
    cells = (str(cell) for at in texts for cell in texts[at].dropna().unique())
    return decimal_mark(cells, layout.file.origin, doubted="," if layout.sep == "," else ",.")


def _would_be_respelled(cells: tuple[str, ...]) -> bool:
    """Left to itself, pandas respells TRUE, reads 001 as 1, and rounds long IDs in a column with a gap."""
    is_words = sheet.is_filled(cells) and not any(map(could_be_number, dict.fromkeys(cells)))
    return is_words or _LOSES_DIGITS.search("\0".join(["", *cells, ""])) is not None


def _line_count(content: bytes) -> int:
    return max(content.count(b"\n"), content.count(b"\r")) + (not content.endswith((b"\n", b"\r")))


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _rows(content: bytes, sep: str) -> Iterator[list[str]]:
    return (row for row, _ in _rows_and_lines(content, sep))


def _rows_and_lines(content: bytes, sep: str) -> Iterator[tuple[list[str], range]]:
    """Each row, and the numbers of the lines that it takes up."""
    reader, first = csv.reader(_lines(content), delimiter=sep, skipinitialspace=True), 1
    try:
        for row in reader:
            yield row, range(first, reader.line_num + 1)
            first = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"{error}, from line {first}") from None


def _check_quotes(layout: _Layout) -> None:
    """A quoted cell may hold line breaks. If its lines are themselves rows of the table, the quotes are strays."""
    content, origin, sep, width = layout.file.content, layout.file.origin, layout.sep, layout.width
    regular = [row for row in layout.sample if len(row) == width]
    numeric = [at for at in range(width) if 2 * sum(could_be_number(row[at]) for row in regular) > len(regular)]

    def is_row(line: str) -> bool:
        return any(
            len(cells) == width and (not numeric or any(could_be_number(cells[at].strip('"')) for at in numeric))
            for cells in (line.rstrip("\r\n").split(sep), next(csv.reader([line], delimiter=sep)))
        )

    lines = _lines(content)
    for _, numbers in _rows_and_lines(content, sep):
        own = [line for line in islice(lines, len(numbers)) if line.strip()]
        if len(own) > 1 and 2 * sum(map(is_row, own)) > len(own):
            raise InputError(
                f"A quote on line {numbers[0]} of {origin} is not closed until line {numbers[-1]}, which would make "
                'one row of them all. Delete the stray quotes, or write each as "" within a quoted cell.'
            )


def _separator(content: bytes, settings: Settings) -> str:
    """The one given, or else the one that cuts the most rows into equally many cells."""
    if settings.sep is not None:
        sep = _SPELLED.get(settings.sep, settings.sep)
        if len(sep.encode()) != 1 or sep in '"\r\n':
            raise InputError(f"--sep takes one character, 'tab' or 'space', not {settings.sep!r}.")
        return sep
    skipped = settings.skip_rows or 0

    def regularity(sep: str) -> tuple[float, bool]:
        rows = [row for row in islice(_rows(content, sep), skipped, skipped + SAMPLED_ROWS) if sheet.is_filled(row)]
        width = sheet.usual_width(rows)
        if width < 2:
            return 0, sep == ","
        regular = [row for row in rows if len(row) == width]
        return len(regular) / len(rows), any(as_number(cell) is not None for cell in regular[-1]) and sep != ","

    present = [sep for sep in _SEPARATORS if sep == "," or sep.encode() in content]
    return max(present, key=regularity) if len(present) > 1 else ","


def _fitted_header(header: list[str], sample: list[list[str]], origin: str, position: int) -> list[str]:
    """One name for each cell of a row, allowing for a separator at the ends of lines and for R's row names."""
    width = sheet.usual_width(sample)
    if not sheet.is_filled(header[width:]) and len(header) >= width:
        return header[:width]
    if len(header) < width and not any(sheet.is_filled(row[len(header) :]) for row in sample):
        return header + [""] * (width - len(header))
    first_cells = {row[0] for row in sample}
    if len(header) == width - 1 and len(first_cells) == len(sample) and _are_row_names(first_cells):
        return ["", *header]
    raise InputError(
        f"Row {position + 1} of {origin} has {counted(len(header), 'name')}, but the rows below it have "
        f"{counted(width, 'cell')}. Pass --skip-rows if it is a title, or --sep if the separator is another. "
        "Numbers with decimal commas need quotes in a comma-separated file."
    )


def _are_row_names(cells: set[str]) -> bool:
    return not any(map(could_be_number, cells)) or cells == {str(row + 1) for row in range(len(cells))}
