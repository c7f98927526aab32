"""Names that a spreadsheet shows as text instead of running them as formulas."""

import re

# Apostrophes count too, so that a name which already looks guarded comes back as it was.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def as_text(name: str) -> str:
    return f"'{name}" if _FORMULA.match(name) else name


def from_text(cell: str) -> str:
    """The exact inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
