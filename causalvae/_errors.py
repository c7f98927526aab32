"""The error for input that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, column or option cannot be used. The message names it and the remedy."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped column, level or domain, with the nearest real name."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if "," in name and all(part.strip().casefold() in by_folded for part in name.split(",")):
        return InputError(f"There is no {kind} {name!r}. Name one at a time, repeating the option for each.")
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0)
    hint = f" The nearest is {by_folded[nearest[0]]!r}." if nearest else ""
    return InputError(f"There is no {kind} {name!r}.{hint}")
