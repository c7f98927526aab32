"""How small and how large a table may be."""

from causalvae._errors import InputError

FEWEST_ROWS = 10
MOST_ROWS = 5_000_000
MOST_COLUMNS = 5_000
MOST_CELLS = 100_000_000
MOST_BYTES = 2_000_000_000


def check_size(origin: str, rows: int, columns: int, so_far: bool = False) -> None:
    """With `so_far`, the rest of the file has not been counted."""
    has = "has at least" if so_far else "has"
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{origin} {has} {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep the columns that matter. "
            "If each row is a variable, transpose the table."
        )
    if rows > MOST_ROWS:
        raise InputError(f"{origin} {has} {rows:,} rows, and the limit is {MOST_ROWS:,}. Use a random sample of them.")
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{origin} {has} {rows:,} rows of {columns:,} columns, and the limit is {MOST_CELLS:,} cells. "
            "Use a random sample of the rows."
        )


def check_bytes(origin: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{origin} is over the limit of {MOST_BYTES / 1e9:g} GB. Use a random sample of its rows.")
