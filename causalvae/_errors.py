"""The error for input that the user can put right, and how options and messages name columns."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase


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


def lacking_node(name: str, usable: Iterable[str], left_out: Collection[str], notes: Iterable[str]) -> InputError:
    """The error for a node of the user's graph that the table does not supply."""
    if name in left_out:
        why = next((note for note in notes if repr(name) in note), "An option, such as --ignore or --domain, takes it.")
        return InputError(f"The graph has {name!r}, but that column is no node. {why} Remove it from the graph.")
    return InputError(
        f"The graph has a node that the table lacks. {unknown_name('column', name, [*usable, *left_out])} "
        f"If it was not measured, declare it with --hidden {shlex.quote(name)}."
        + " If it is an earlier step, name the column of time with --time."
        * ("@" in name)
    )


def spelled_as(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Each name as `known` spells it, where only capitals, spaces or underscores tell it from exactly one of those."""

    def key(name: str) -> str:
        return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()

    known, given = set(known), Counter(map(key, names))
    counts, by_key = Counter(map(key, known)), {key(name): name for name in known}
    return {name: by_key[key(name)] if counts[key(name)] == given[key(name)] == 1 else name for name in names}


def is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The names that a shell-style pattern selects. A text that is itself a name is never a pattern."""
    for exact in (pattern, pattern.strip()):
        if exact in names:
            return [exact]
    return [name for name in names if fnmatchcase(name, pattern.strip())] if is_pattern(pattern) else []


def select(pattern: str, names: Collection[str], where: str) -> list[str]:
    """Like `matching`, but selecting nothing is an error that starts with `where`."""
    if found := matching(pattern, names):
        return found
    if is_pattern(pattern):
        raise InputError(f"{where}: the pattern {pattern!r} matches no column. The columns are {listed(names)}.")
    raise InputError(f"{where}: {unknown_name('column', pattern.strip(), names)}")


def splits(text: str, joiner: str) -> list[tuple[str, str]]:
    """Every way to cut `text` in two at `joiner`, since a name may hold the joiner too."""
    return [(text[: cut.start()], text[cut.end() :]) for cut in re.finditer(re.escape(joiner), text)]


def listed(names: Iterable[str], most: int = 8) -> str:
    return joined([repr(name) for name in names], most)


def joined(parts: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    if len(parts) > most + 1:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
