"""Knowledge as the user wrote it, before names are matched to columns."""

from dataclasses import dataclass

from causalvae._errors import InputError
from causalvae._table.names import splits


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
class Statements:
    tiers: tuple[Tier, ...] = ()
    forbidden: tuple[Rule, ...] = ()
    required: tuple[Rule, ...] = ()


def arrow(text: str, where: str) -> Rule:
    if not (readings := splits(text, "->")):
        raise InputError(
            f"{where}: write an edge as 'CAUSE->EFFECT', in quotes so that the shell leaves > and * alone."
        )
    return Rule(tuple(readings), where)
