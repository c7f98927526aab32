"""Column names in options and in messages."""

import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from causalvae._errors import InputError, unknown_name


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
