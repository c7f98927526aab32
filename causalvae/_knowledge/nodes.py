"""The nodes that a name or a pattern stands for."""

from causalvae._errors import InputError, unknown_name
from causalvae._knowledge.statements import Rule, Statements
from causalvae._table.names import is_pattern, matching
from causalvae._table.table import Table

_MOST_REPORTED = 10


class NodeFinder:
    """A column of a vector-valued node stands for that node. A column that was left out stands for none."""

    def __init__(self, table: Table) -> None:
        position = {node: k for k, node in enumerate(table.nodes)}
        self._node_of: dict[str, int | None] = {
            **dict.fromkeys(table.left_out),
            **{column.name: position[column.node] for column in table.columns},
            **position,
        }

    def is_exact(self, name: str) -> bool:
        return name in self._node_of or name.strip() in self._node_of

    def nodes(self, name: str) -> list[int]:
        found = {self._node_of[match] for match in matching(name, self._node_of)}
        return sorted(node for node in found if node is not None)

    def ends(self, rule: Rule) -> tuple[str, str]:
        """The reading that names the most columns."""
        return max(rule.readings, key=lambda ends: sum(bool(matching(end, self._node_of)) for end in ends))

    def check_names(self, statements: Statements) -> None:
        """Report every unknown name at once, so that a file is mended in one pass."""
        mentions = [(name, tier.where) for tier in statements.tiers for name in tier.names]
        mentions += [
            (end, rule.where) for rule in statements.forbidden + statements.required for end in self.ends(rule)
        ]
        unknown: dict[str, str] = {}
        for name, where in mentions:
            if not matching(name, self._node_of):
                unknown.setdefault(name.strip(), where)
        if not unknown:
            return
        lines = [f"{where}: {self._problem(name)}" for name, where in list(unknown.items())[:_MOST_REPORTED]]
        if len(unknown) == 1:
            raise InputError(lines[0])
        heading = f"The knowledge has {len(unknown)} names that the table lacks. Correct or delete them:"
        raise InputError("\n  ".join([heading, *lines]))

    def _problem(self, name: str) -> str:
        if is_pattern(name):
            return f"The pattern {name!r} matches no column."
        return str(unknown_name("column", name, self._node_of))
