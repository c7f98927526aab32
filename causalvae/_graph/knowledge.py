"""What the user knows: as written, in TOML or Tetrad's format, and as the constraints that learners enforce."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import combinations, compress, dropwhile, product
from pathlib import Path
from typing import Any

import numpy as np

from causalvae._errors import InputError, splits, unknown_name
from causalvae._graph.dags import reachable

ROLES = ("before", "after", "randomised")
_CAPTIONS = {"labels": "label", "units": "unit"}  # TOML's tables, and the field of a column that each sets
_TOML_KEYS = ("tiers", "forbid_within", "forbid", "require", *ROLES, *_CAPTIONS)
_TETRAD_SECTIONS = ("addtemporal", "tierstructure", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")
_TETRAD_HEADER = re.compile(r"/?knowledge(\s+\w+)?", re.IGNORECASE)
_TETRAD_SECTION = re.compile(rf"/?({'|'.join(_TETRAD_SECTIONS)})(?:(?<=tierstructure)\s.*)?", re.IGNORECASE)
_SPACED_NAME = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_COMMA_NAME = re.compile(r'"([^"]*)"(?=\s*(?:,|$))|([^,\s][^,]*)')

_Line = tuple[str, list[str]]  # where it stands, and its names
Barred = tuple[tuple[str, ...], tuple[str, ...]]  # no path may lead from any of the first nodes to any of the second


@dataclass(frozen=True, eq=False)
class Constraints:
    """Boolean nodes × nodes matrices. `required` is acyclic and lies within `allowed`, whose diagonal is false."""

    allowed: np.ndarray
    required: np.ndarray

    @classmethod
    def none(cls, nodes: int) -> "Constraints":
        return cls(~np.eye(nodes, dtype=bool), np.zeros((nodes, nodes), dtype=bool))

    def barred(self, names: Sequence[str]) -> tuple[Barred, ...]:
        """Every pair with no allowed path. Causes that cannot reach the same nodes, as in a tier, go together."""
        from scipy.sparse.csgraph import connected_components

        count, part = connected_components(self.allowed, connection="strong")
        causes, effects = np.nonzero(self.allowed & (part[:, None] != part))
        between = np.zeros((count, count), bool)
        between[part[causes], part[effects]] = True
        reach = reachable(between) | np.diag(np.bincount(part) > 1)
        groups: dict[tuple[str, ...], list[str]] = {}
        beyond = [tuple(compress(names, ~reached[part])) for reached in reach]
        for name, own, required in zip(names, part, reachable(self.required).T, strict=True):
            # A path back to a required ancestor would close a cycle.
            ancestors = tuple(other for other in compress(names, required) if other not in beyond[own])
            groups.setdefault(beyond[own] + ancestors, []).append(name)
        return tuple((tuple(causes), effects) for effects, causes in groups.items() if effects)


@dataclass(frozen=True)
class Rule:
    """One forbidden or required edge. Either end may be a pattern."""

    readings: tuple[tuple[str, str], ...]  # (cause, effect); several where a name holds an arrow itself
    where: str  # how messages refer to it


@dataclass(frozen=True)
class Tier:
    """Nothing in a later tier causes anything in this one."""

    names: tuple[str, ...]
    where: str
    forbid_within: bool = False
    only_next: bool = False  # its columns may cause no later tier but the next


@dataclass(frozen=True)
class Role:
    """The part that a column, or a pattern of columns, played in the study."""

    kind: str  # one of `ROLES`
    name: str
    where: str


@dataclass(frozen=True)
class Caption:
    """Words for a column, or a pattern of columns, which change nothing that is learned."""

    field: str  # "label" or "unit"
    name: str
    text: str
    where: str


@dataclass(frozen=True)
class Statements:
    tiers: tuple[Tier, ...] = ()
    forbidden: tuple[Rule, ...] = ()
    required: tuple[Rule, ...] = ()
    roles: tuple[Role, ...] = ()
    captions: tuple[Caption, ...] = ()

    @property
    def names(self) -> set[str]:
        """The names and patterns that are mentioned."""
        ends = (end for rule in self.forbidden + self.required for reading in rule.readings for end in reading)
        own = [*ends, *(name for tier in self.tiers for name in tier.names), *(role.name for role in self.roles)]
        return {name.strip() for name in own}

    def joined(self, other: "Statements") -> "Statements":
        return Statements(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))


def arrow(text: str, where: str) -> Rule:
    if not (readings := splits(text, "->")):
        raise InputError(
            f"{where}: write an edge as 'CAUSE->EFFECT', in quotes so that the shell leaves > and * alone."
        )
    return Rule(tuple(readings), where)


def read_knowledge(path: str) -> Statements:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"--knowledge: there is no file {path}. Check the path.") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"--knowledge: {path} cannot be read ({error}). Give a text file in UTF-8.") from None
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), start=1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("//")]
    lines = list(dropwhile(lambda entry: entry[1].startswith("#"), lines))  # further on, Tetrad reads # as a name
    if not lines:
        raise InputError(f"--knowledge: {path} is empty. List tiers or edges in it, or drop the option.")
    if _TETRAD_HEADER.fullmatch(lines[0][1]) or _TETRAD_SECTION.fullmatch(lines[0][1]):
        return _from_tetrad(lines, path)
    try:
        return _from_toml(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"--knowledge: {path} is not valid TOML ({error}), and a Tetrad file starts with /knowledge. "
            'In TOML, write tiers = [["age"], ["dose", "weight"]] and forbid = ["dose->weight"].'
        ) from None


def _from_toml(document: dict[str, Any], path: str) -> Statements:
    if "randomised" not in document:
        document = {"randomised" if key == "randomized" else key: value for key, value in document.items()}
    for key, value in document.items():
        if key not in _TOML_KEYS:
            raise InputError(f"{path}: {unknown_name('key', key, _TOML_KEYS)} The keys are {', '.join(_TOML_KEYS)}.")
        if key not in _CAPTIONS and not isinstance(value, list):
            raise InputError(f"{path}: {key} must be a list, in square brackets.")
        if key in ROLES and not _is_list_of_names(value):
            raise InputError(f'{path}: {key} must be a list of names, such as {key} = ["dose"].')
    tiers, closed = document.get("tiers", []), document.get("forbid_within", [])
    if not all(map(_is_list_of_names, tiers)):
        raise InputError(f'{path}: tiers must be lists of names, such as tiers = [["age"], ["dose", "weight"]].')
    if not all(number in range(1, len(tiers) + 1) for number in closed):
        raise InputError(f"{path}: forbid_within lists tiers by number, from 1 to {len(tiers)}.")

    def rules(key: str) -> tuple[Rule, ...]:
        return tuple(_toml_rule(edge, f"{key} {edge!r} in {path}") for edge in document.get(key, []))

    numbered = enumerate(tiers, start=1)
    return Statements(
        tuple(Tier(tuple(names), f"tier {number} of {path}", number in closed) for number, names in numbered),
        rules("forbid"),
        rules("require"),
        tuple(Role(kind, name, f"{kind} in {path}") for kind in ROLES for name in document.get(kind, [])),
        tuple(caption for key in _CAPTIONS for caption in _toml_captions(document.get(key, {}), key, path)),
    )


def _toml_captions(table: Any, key: str, path: str) -> list[Caption]:
    if not isinstance(table, dict) or not all(isinstance(text, str) for text in table.values()):
        raise InputError(
            f'{path}: under [{key}], write a line for each column, such as "wt.82" = "kg". '
            "Put every other key above the first heading in brackets."
        )
    return [Caption(_CAPTIONS[key], name, text, f"{key} in {path}") for name, text in table.items()]


def _is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _toml_rule(edge: Any, where: str) -> Rule:
    if _is_list_of_names(edge) and len(edge) == 2:
        return Rule(((edge[0], edge[1]),), where)
    if not isinstance(edge, str):
        raise InputError(f'{where}: write an edge as "CAUSE->EFFECT" or ["CAUSE", "EFFECT"].')
    return arrow(edge, where)


def _from_tetrad(lines: list[tuple[int, str]], path: str) -> Statements:
    """Under `addtemporal`, `1* age sex` forbids edges within tier 1, and `1-` lets it act on no later tier but 2.

    `forbiddirect` and `requiredirect` take a cause and an effect on each line, `forbiddengroup` and `requiredgroup` a
    line of causes and then a line of effects, and `tierstructure` a further order of tiers. Only `//` starts a comment.
    A name with a space is in double quotes, unless the file starts with `/knowledge comma`.
    """
    tiered: list[_Line] = []
    forbidden: list[Rule] = []
    required: list[Rule] = []
    for section, body in _tetrad_sections(lines, path):
        if section == "addtemporal":
            tiered += body
        elif section == "tierstructure":
            forbidden += _against_order(_tetrad_tiers(body, f"a tierstructure in {path}"))
        else:
            rules = _tetrad_groups(body) if section.endswith("group") else _tetrad_edges(body)
            (forbidden if section.startswith("forbid") else required).extend(rules)
    return Statements(_tetrad_tiers(tiered, path), tuple(forbidden), tuple(required))


def _tetrad_sections(lines: list[tuple[int, str]], path: str) -> list[tuple[str, list[_Line]]]:
    sections: list[tuple[str, list[_Line]]] = []
    names = _SPACED_NAME
    for number, line in lines:
        where = f"line {number} of {path}"
        if line.startswith("#"):
            where += " (only // starts a comment)"
        if heading := _TETRAD_SECTION.fullmatch(line):
            sections.append((heading[1].lower(), []))
        elif sections:
            section, body = sections[-1]
            label = line.split()[0] if section in ("addtemporal", "tierstructure") else ""
            words = [(quoted or bare).strip() for quoted, bare in names.findall(line.removeprefix(label))]
            body.append((where, list(filter(None, [label, *words]))))
        elif _TETRAD_HEADER.fullmatch(line):
            names = _COMMA_NAME if line.lower().endswith("comma") else _SPACED_NAME
        else:
            raise InputError(f"{where}: {unknown_name('section', line, _TETRAD_SECTIONS)}")
    return sections


def _tetrad_tiers(lines: list[_Line], path: str) -> tuple[Tier, ...]:
    names: dict[int, list[str]] = {}
    marks: dict[int, str] = {}
    for where, (label, *members) in lines:
        if not (parts := re.fullmatch(r"([0-9]+)([*-]*)", label)):
            raise InputError(f"{where}: a tier starts with its number, as in '1 age sex', not with {label!r}.")
        number = int(parts[1])
        names.setdefault(number, []).extend(members)
        marks[number] = marks.get(number, "") + parts[2]
    for number in [number for number in marks if "-" in marks[number]]:  # its next tier is number + 1, even if empty
        names.setdefault(number + 1, [])
        marks.setdefault(number + 1, "")
    return tuple(
        Tier(tuple(names[number]), f"tier {number} of {path}", "*" in marks[number], "-" in marks[number])
        for number in sorted(names)
    )


def _against_order(tiers: tuple[Tier, ...]) -> list[Rule]:
    """A further order of tiers, as the edges that it forbids, since a column may be in several orders."""
    for tier in tiers:
        if tier.only_next:
            raise InputError(f"{tier.where}: Tetrad takes '-' only under addtemporal. Remove it.")
    pairs = [*combinations(tiers, 2), *((tier, tier) for tier in tiers if tier.forbid_within)]
    return [Rule((edge,), early.where) for early, late in pairs for edge in product(late.names, early.names)]


def _tetrad_edges(lines: list[_Line]) -> list[Rule]:
    for where, words in lines:
        if len(words) != 2:
            raise InputError(f"{where}: an edge is two names, the cause and the effect. Quote a name with spaces.")
    return [Rule(((cause, effect),), where) for where, (cause, effect) in lines]


def _tetrad_groups(lines: list[_Line]) -> list[Rule]:
    if len(lines) % 2:
        raise InputError(f"{lines[-1][0]}: a group is a line of causes and then a line of effects. Add the effects.")
    return [
        Rule((pair,), where)
        for (where, causes), (_, effects) in zip(lines[::2], lines[1::2], strict=True)
        for pair in product(causes, effects)
    ]
