"""From what the user knows, and what the table cannot show, to `Constraints`.

Tiers and forbidden edges may name columns that `--ignore` leaves out. A column inside a block stands for that node.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.cuts import find_cuts
from causalvae._data.columns.formula import Formula
from causalvae._data.columns.presence import never_together
from causalvae._data.columns.survival import read_pair
from causalvae._data.table import Table
from causalvae._errors import InputError, is_pattern, listed, matching, unknown_name
from causalvae._graph.dags import reachable
from causalvae._graph.knowledge import ROLES, Constraints, Role, Rule, Statements, Tier, arrow, read_knowledge
from causalvae._settings import Settings

_MOST_REPORTED = 10


class NodeFinder:
    """A column of a vector or of a joined category stands for that node. One that was left out stands for none."""

    def __init__(self, table: Table) -> None:
        position = {node: k for k, node in enumerate(table.nodes)}
        self._node_of: dict[str, int | None] = {
            **dict.fromkeys(table.left_out),
            **{name: position[column.node] for column in table.columns for name in (column.name, *column.indicators)},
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
        mentions += [(role.name, role.where) for role in statements.roles]
        mentions += [(caption.name, caption.where) for caption in statements.captions]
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


@dataclass(frozen=True)
class _Edges:
    """Every edge from one of `causes` to one of `effects`."""

    causes: list[int]
    effects: list[int]
    where: str


def gather(settings: Settings) -> Statements:
    """What the knowledge files and the flags say."""
    flags = Statements(
        forbidden=tuple(arrow(text, f"--forbid {text!r}") for text in settings.forbid),
        required=tuple(arrow(text, f"--require {text!r}") for text in settings.require),
        roles=tuple(Role(kind, name, f"--{kind} {name!r}") for kind in ROLES for name in getattr(settings, kind)),
    )
    ends = (Role("after", read_pair(text).time, f"--survival {text!r}") for text in settings.survival)
    flags = replace(flags, roles=(*flags.roles, *ends))
    files = {path: read_knowledge(path) for path in settings.knowledge}
    if len(tiered := [path for path, filed in files.items() if filed.tiers]) > 1:
        raise InputError(f"--knowledge: {listed(tiered)} each have tiers. Put all the tiers in one file.")
    return reduce(Statements.joined, [*files.values(), flags])


def has_knowledge(settings: Mapping[str, Any]) -> bool:
    """Whether a result's saved settings rule edges in or out: those that `gather` reads, and experiments."""
    return any(map(settings.get, ("knowledge", "forbid", "require", *ROLES, "survival", "intervened")))


def with_randomised(table: Table, statements: Statements) -> Table:
    """With the columns that were assigned by chance marked, so that no hidden cause is given to them."""
    finder = NodeFinder(table)
    chance = {table.nodes[node] for node in _role_members(statements.roles, "randomised", finder)}
    if not chance:
        return table
    return replace(table, columns=tuple(replace(column, randomised=column.node in chance) for column in table.columns))


def with_captions(table: Table, statements: Statements) -> Table:
    """With the labels and units of the knowledge files, in the place of any that the table brought."""
    columns = {column.name: column for column in table.columns}
    for caption in statements.captions:
        for name in matching(caption.name, columns):
            words: dict[str, Any] = {caption.field: caption.text}
            columns[name] = replace(columns[name], **words)
    return replace(table, columns=tuple(columns.values()))


def resolve(
    statements: Statements, table: Table, formulas: list[Formula] | None = None
) -> tuple[Constraints, list[str]]:
    """The constraints, and notes on them."""
    finder, nodes = NodeFinder(table), table.nodes
    finder.check_names(statements)
    members = _tier_members(statements.tiers, finder, nodes)
    forbidden = _against_tiers(statements.tiers, members) + _into_set_nodes(table)
    forbidden += _against_roles(statements.roles, finder, nodes)
    for rule in statements.forbidden:
        cause, effect = finder.ends(rule)
        forbidden.append(_Edges(finder.nodes(cause), finder.nodes(effect), rule.where))
    required = _required(statements, finder)
    constraints = Constraints(~_matrix(forbidden, len(nodes)) & ~never_together(table), _matrix(required, len(nodes)))
    np.fill_diagonal(constraints.allowed, False)
    if required:
        _check_agreement(constraints, forbidden, required, nodes)
        _check_acyclic(constraints.required, required, nodes)
    notes = _impose_formulas(constraints, table, find_formulas(table) if formulas is None else formulas)
    if members and (free := [node for k, node in enumerate(nodes) if not any(k in tier for tier in members)]):
        notes.append(f"In no tier, so free to cause or follow any column: {listed(free)}.")
    return constraints, notes


def _impose_formulas(constraints: Constraints, table: Table, formulas: list[Formula]) -> list[str]:
    """Make each computed column an effect of its inputs alone, in place, unless the user's knowledge is against it."""
    overruled = []
    directed = [formula.columns for formula in formulas if formula.directed]
    for columns in [*directed, *(cut.columns for cut in find_cuts(table))]:
        target, *inputs = (table.nodes.index(table.columns[column].node) for column in columns)
        if constraints.allowed[inputs, target].all() and not reachable(constraints.required)[target, inputs].any():
            constraints.required[inputs, target] = True
            constraints.allowed[:, target] = constraints.required[:, target]
        else:
            overruled.append(table.nodes[target])
    if not overruled:
        return []
    return [
        f"Computed, but not taken as an effect of its inputs, since your knowledge rules that out: {listed(overruled)}."
    ]


def _tier_members(tiers: tuple[Tier, ...], finder: NodeFinder, nodes: tuple[str, ...]) -> list[list[int]]:
    """A column named outright is taken from the patterns of other tiers, so "*" can stand for the rest."""
    tier_of: dict[int, int] = {}
    for exact in (False, True):
        placed: dict[int, int] = {}
        for position, tier in enumerate(tiers):
            for node in (node for name in tier.names if finder.is_exact(name) == exact for node in finder.nodes(name)):
                if "*" in tier.names and not exact:
                    tier_of.setdefault(node, position)
                elif placed.setdefault(node, position) != position:
                    first = tiers[placed[node]].where
                    raise InputError(f"{nodes[node]!r} is in both {first} and {tier.where}. Keep it in one.")
        tier_of |= placed
    return [[node for node, own in tier_of.items() if own == position] for position in range(len(tiers))]


def _against_tiers(tiers: tuple[Tier, ...], members: list[list[int]]) -> list[_Edges]:
    edges = []
    for position, (tier, own) in enumerate(zip(tiers, members, strict=True)):
        later = [node for others in members[position + 1 :] for node in others]
        edges.append(_Edges(later, own, f"{tier.where}, which no later tier may cause"))
        if tier.forbid_within:
            edges.append(_Edges(own, own, f"{tier.where}, which has no edges within it"))
        if tier.only_next:
            beyond = [node for others in members[position + 2 :] for node in others]
            edges.append(_Edges(own, beyond, f"{tier.where}, which may cause only the next tier"))
    return edges


def _role_members(roles: tuple[Role, ...], kind: str, finder: NodeFinder) -> dict[int, str]:
    """Each node with this role, and where that was said."""
    return {node: role.where for role in roles if role.kind == kind for node in finder.nodes(role.name)}


def _against_roles(roles: tuple[Role, ...], finder: NodeFinder, nodes: tuple[str, ...]) -> list[_Edges]:
    before, after, randomised = (_role_members(roles, kind, finder) for kind in ROLES)
    for node in sorted(before.keys() & after.keys()):
        raise InputError(f"{nodes[node]!r} is named by both {before[node]} and {after[node]}. Keep it in one.")
    everything = list(range(len(nodes)))
    later, earlier = ([node for node in everything if node not in group] for group in (before, after))
    return [
        *(_Edges(later, [node], where) for node, where in before.items()),
        *(_Edges([node], earlier, where) for node, where in after.items()),
        *(_Edges(everything, [node], where) for node, where in randomised.items()),
    ]


def _into_set_nodes(table: Table) -> list[_Edges]:
    """No domain shows the causes of a node that was set by experiment in all of them."""
    return [
        _Edges(list(range(len(table.nodes))), [position], f"--intervened, which sets {node!r} in every domain")
        for position, node in enumerate(table.nodes)
        if table.domains and all((domain, node) in table.intervened for domain in table.domains)
    ]


def _required(statements: Statements, finder: NodeFinder) -> list[_Edges]:
    edges = []
    for rule in statements.required:
        ends = finder.ends(rule)
        causes, effects = map(finder.nodes, ends)
        if not causes or not effects:
            raise InputError(f"{rule.where}: {ends[bool(causes)]!r} was left out of the graph, so it can have no edge.")
        if len(causes) == 1 and causes == effects:
            raise InputError(f"{rule.where}: a node cannot cause itself. Name two different ones.")
        edges.append(_Edges(causes, effects, rule.where))
    return edges


def _matrix(groups: list[_Edges], size: int) -> np.ndarray:
    matrix = np.zeros((size, size), dtype=bool)
    for group in groups:
        matrix[np.ix_(group.causes, group.effects)] = True
    np.fill_diagonal(matrix, False)
    return matrix


def _source_of(groups: list[_Edges], cause: int, effect: int) -> str | None:
    return next((group.where for group in groups if cause in group.causes and effect in group.effects), None)


def _check_agreement(
    constraints: Constraints, forbidden: list[_Edges], required: list[_Edges], nodes: tuple[str, ...]
) -> None:
    for cause, effect in np.argwhere(constraints.required & ~constraints.allowed)[:1]:
        edge = f"{nodes[cause]!r} -> {nodes[effect]!r} is required by {_source_of(required, cause, effect)}"
        if against := _source_of(forbidden, cause, effect):
            raise InputError(f"The knowledge contradicts itself: {edge}, but forbidden by {against}. Drop one of them.")
        raise InputError(f"{edge}, but no row has both columns, so it cannot be fitted. Drop the requirement.")


def _check_acyclic(matrix: np.ndarray, required: list[_Edges], nodes: tuple[str, ...]) -> None:
    try:
        TopologicalSorter({node: np.flatnonzero(causes).tolist() for node, causes in enumerate(matrix.T)}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        sources = dict.fromkeys(str(_source_of(required, *edge)) for edge in pairwise(cycle))
        raise InputError(
            f"The required edges form a cycle: {' -> '.join(nodes[node] for node in cycle)} "
            f"(from {'; '.join(sources)}). A causal graph has none, so drop one of them."
        ) from None
