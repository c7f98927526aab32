"""Groups of columns: `--modality NAME=PATTERN` and `--node NAME=PATTERN`."""

from collections.abc import Collection, Sequence

from causalvae._errors import InputError
from causalvae._table.names import listed, select
from causalvae._table.table import Column, columns_by_node


def group_of_column(options: Sequence[str], names: Collection[str], flag: str) -> dict[str, str]:
    """A name that is given twice collects the columns of both patterns."""
    group_of: dict[str, str] = {}
    for option in options:
        group, _, pattern = (part.strip() for part in option.partition("="))
        if not group or not pattern:
            raise InputError(f"{flag} takes NAME=PATTERN, such as 'rna=rna_*', not {option!r}.")
        for name in select(pattern, names, f"{flag} {option}"):
            if group_of.setdefault(name, group) != group:
                raise InputError(
                    f"Column {name!r} is in both {flag} {group_of[name]} and {flag} {group}. Narrow a pattern."
                )
    return group_of


def check_blocks(columns: tuple[Column, ...]) -> None:
    for node, positions in columns_by_node(columns).items():
        members = [columns[position] for position in positions]
        if len({member.block for member in members}) > 1:
            raise InputError(f"--node {node} has the name of a column outside it. Give the node another name.")
        if len(modalities := {member.modality or "none" for member in members}) > 1:
            raise InputError(f"--node {node} spans the modalities {listed(sorted(modalities))}. Keep it within one.")
