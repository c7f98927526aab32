"""Which edges are allowed and required among a table's columns and those that time and subjects add."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from causalvae._data.constraints import NodeFinder
from causalvae._data.table import Table
from causalvae._data.time.added_columns import AddedColumns
from causalvae._errors import InputError, matching
from causalvae._graph.knowledge import Constraints, Rule, Statements

_LAG = re.compile(r"(.*?)\s*@\s*(\d+)\s*")


@dataclass(frozen=True)
class LaggedRule:
    """A rule whose cause names a lag, as in 'rain@2->level'."""

    causes: list[int]
    lag: int
    effects: list[int]
    required: bool
    where: str


def without_lags(statements: Statements, table: Table) -> tuple[Statements, list[LaggedRule]]:
    finder, lagged, names = NodeFinder(table), [], [*table.nodes, *(column.name for column in table.columns)]

    def plain(rules: tuple[Rule, ...], required: bool) -> Iterator[Rule]:
        for rule in rules:
            cause, effect = finder.ends(rule)
            if matching(cause, names) or not (found := _LAG.fullmatch(cause)) or table.step_of_row is None:
                yield rule
                continue
            bare = Rule(((found[1], effect),), rule.where)
            finder.check_names(Statements(forbidden=(bare,)))
            if required and not int(found[2]):
                yield bare
            else:
                lagged.append(
                    LaggedRule(finder.nodes(found[1]), int(found[2]), finder.nodes(effect), required, rule.where)
                )

    rules = tuple(plain(statements.forbidden, False)), tuple(plain(statements.required, True))
    return replace(statements, forbidden=rules[0], required=rules[1]), lagged


def constraints_in_time(
    wide: Table,
    known: Constraints,
    added: AddedColumns,
    lagged: list[LaggedRule],
    computed: list[int],
    shared: list[int],
) -> Constraints:
    timeline, own, size = wide.timeline, len(known.allowed), len(wide.nodes)
    assert timeline
    position = {node: at for at, node in enumerate(wide.nodes)}
    lasting, fixed, common, formulas = (
        [position[wide.columns[at].node] for at in columns]
        for columns in (timeline.lasting, timeline.scheduled, shared, computed)
    )
    allowed, required = np.zeros((size, size), bool), np.zeros((size, size), bool)
    allowed[:own, :own], required[:own, :own] = known.allowed, known.required
    pasts = {(position[column.of], column.lag): position[column.node] for column in added.columns if column.of}
    allowed[own:, :own] = True
    for (node, _), past in pasts.items():
        allowed[past, :own] = known.allowed[node] | (np.arange(own) == node)
    for source, target in added.required:
        required[position[source], position[target]] = True
    for column, given in zip(added.columns, added.given, strict=True):
        if given.kind in ("level", "forecast"):
            allowed[position[column.node]] = False
    allowed[:, [position[column.node] for column in wide.columns if column.randomised]] = False
    allowed[:, fixed] = allowed[own:, formulas] = False
    allowed[:, lasting] &= np.isin(np.arange(size), lasting)[:, None]
    for node in common:  # it has one value a step, so no subject's row says what causes it
        allowed[:, node] &= np.arange(size) == pasts.get((node, 1))
    for rule in sorted(lagged, key=lambda rule: not rule.required):
        sources = [pasts[at, rule.lag] for at in rule.causes if (at, rule.lag) in pasts] if rule.lag else rule.causes
        cells = np.ix_(sources, rule.effects)
        if not rule.required and required[cells].any():
            raise InputError(
                f"The knowledge contradicts itself: {rule.where} forbids a required edge. Drop one of them."
            )
        (required if rule.required else allowed)[cells] = rule.required
    for forecast, value in added.beside.items():  # what is forbidden must not come in by its forecast
        required[position[forecast]] &= allowed[position[value]] | required[position[value]]
    return Constraints(allowed | required, required)
