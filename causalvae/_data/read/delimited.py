"""CSV, TSV and their kin. pandas parses; this file tells it the layout and refuses rows of the wrong length."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd

from causalvae._data.columns.cells import as_number, could_be_number, decimal_mark, is_long_integer, settled_mark
from causalvae._data.read import sheet
from causalvae._data.read.source import SAMPLED_ROWS, Source
from causalvae._data.table import check_size
from causalvae._errors import InputError, counted
from causalvae._settings import Settings

_SEPARATORS = ("\t", ";", "|", ",")  # the comma comes last, since it may be a decimal mark
_SPELLED = {"\\t": "\t", "tab": "\t", "space": " "}


def read_delimited(content: bytes, origin: str, settings: Settings, keep_written: bool = False) -> Source:
    encoding = settings.encoding or "utf-8"
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known. Common ones are cp1252, cp949 and utf-16.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{origin} is not {encoding} text. Name its encoding with --encoding (cp1252, cp949 or utf-16 for files "
            "from Windows), or give a file of another format its usual suffix."
        )
    content = text.encode()
    del text
    try:
        return _parse(content, origin, settings, keep_written)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{origin} cannot be parsed: {str(error).strip()}. Look for an unclosed quote.") from None


def _parse(content: bytes, origin: str, settings: Settings, keep_written: bool) -> Source:
    skipped = settings.skip_rows or 0
    sep = _separator(content, settings)
    rows = list(islice(_rows(content, sep), skipped + SAMPLED_ROWS))
    position = sheet.header_position(rows, origin, settings.skip_rows)
    header, sample = rows[position], [row for row in rows[position + 1 :] if sheet.filled(row)]
    if not sample:
        raise InputError(f"{origin} has column names but no rows of data. Check that it was saved whole.")
    width = sheet.usual_width(sample)
    check_size(origin, content.count(b"\n") - position - 1, width)
    header = _fitted_header(header, sample, origin, position)
    notes = sheet.header_notes([*rows[:position], header, *sample], position, origin, settings.skip_rows)
    if any(len(row) != width for row in sample):
        _check_row_lengths(content, sep, position, width, origin)
    labels = sheet.label_positions(header, origin, settings)
    columns = dict(enumerate(zip(*(row for row in sample if len(row) == width), strict=True)))
    sampled = [cell for at, cells in columns.items() if at not in labels for cell in cells]
    as_text = {at: str for at, cells in columns.items() if at in labels or _would_be_respelled(cells)}

    def read(**options: Any) -> pd.DataFrame:
        try:
            body = pd.read_csv(
                io.BytesIO(content),
                sep=sep,
                header=None,
                names=range(width),
                index_col=False,
                skiprows=position + 1,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError:
            _check_row_lengths(content, sep, position, width, origin)
            raise
        return body.set_axis(body.index + position + 2)

    decimal = settings.decimal or settled_mark(sampled)
    body = read(decimal=decimal or ".", dtype=as_text, skipinitialspace=True)
    lines = max(content.count(b"\n"), content.count(b"\r")) + (not content.endswith((b"\n", b"\r")))
    if lines > position + 1 + len(body):
        _check_quotes(content, sep, width, sample, origin)
    if body[width - 1].isna().any():  # pandas pads short rows without a word
        _check_row_lengths(content, sep, position, width, origin)
    if decimal is None:  # the first rows do not show it, so the rest must
        texts = body.drop(columns=labels).select_dtypes(exclude=["number", "bool"])
        decimal = decimal_mark((str(cell) for at in texts for cell in texts[at].dropna().unique()), origin)
        if decimal == ",":
            body = read(decimal=decimal, dtype=as_text, skipinitialspace=True)
    written = None
    if keep_written:  # spaces at the start of a cell are copied too, unless they are separators or precede a quote
        ends = rb"\r\n" + re.escape(sep).encode()
        padded = sep == " " or re.search(rb'[%s] +"(?!"[^"%s])' % (ends, ends), content) is not None
        written = read(dtype=str, skipinitialspace=padded)
    return sheet.tidy_source(body, header, origin, decimal, notes, labels, written)


def _would_be_respelled(cells: tuple[str, ...]) -> bool:
    """Left to itself, pandas respells TRUE, and rounds long IDs in a column with a gap."""
    is_words = any(cell.strip() for cell in cells) and not any(map(could_be_number, cells))
    return is_words or any(map(is_long_integer, cells))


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


def _check_quotes(content: bytes, sep: str, width: int, sample: list[list[str]], origin: str) -> None:
    """A quoted cell may hold line breaks. If its lines are themselves rows of the table, the quotes are strays."""
    regular = [row for row in sample if len(row) == width]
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
        rows = [row for row in islice(_rows(content, sep), skipped, skipped + SAMPLED_ROWS) if sheet.filled(row)]
        width = sheet.usual_width(rows)
        if width < 2:
            return 0, sep == ","
        regular = [row for row in rows if len(row) == width]
        return len(regular) / len(rows), any(as_number(cell) is not None for cell in regular[-1]) and sep != ","

    return max(_SEPARATORS, key=regularity)


def _fitted_header(header: list[str], sample: list[list[str]], origin: str, position: int) -> list[str]:
    """One name for each cell of a row, allowing for a separator at the ends of lines and for R's row names."""
    width = sheet.usual_width(sample)
    if not sheet.filled(header[width:]) and len(header) >= width:
        return header[:width]
    if len(header) < width and not any(sheet.filled(row[len(header) :]) for row in sample):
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


def _check_row_lengths(content: bytes, sep: str, header: int, width: int, origin: str) -> None:
    for number, row in enumerate(islice(_rows(content, sep), header + 1, None), start=header + 2):
        if len(row) != width and sheet.filled(row):
            raise InputError(
                f"Row {number} of {origin} has {counted(len(row), 'cell')} where the others have {width}; it starts "
                f"with {row[0][:40]!r}. Mend or delete that row, or pass --sep if the separator is not {sep!r}."
            )
