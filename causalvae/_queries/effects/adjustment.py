"""Choosing the adjustment set, the other sets that may be right, and the columns whose place matters most."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from causalvae._errors import InputError, listed
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.regression import Regression
from causalvae._queries.effects.estimators.saved_fit import SavedFit
from causalvae._queries.effects.identification import Alternative, Doubt
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.roles import Roles

_MOST_SLOPES, _ROWS_PER_SLOPE = 60, 5  # beyond the graph's own set; the columns least tied to either end are left out
_NO_OVERLAP = 10.0  # a standard error this many times larger means that the cause's causes explain 99% of it
_MATTERS = 0.5  # standard errors by which a column's place must move the estimate, to be named
_MOST_NAMED = 2
_CLEAR_MOVE = 2.0  # standard errors


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Sets are masks over the nodes, until `columns` spells one out."""

    query: Query
    roles: Roles
    _estimates: dict[bytes, Estimate] = field(default_factory=dict)

    @classmethod
    def of(cls, query: Query) -> "Adjustment":
        return cls(query, Roles.of(query))

    @cached_property
    def saved(self) -> SavedFit:
        return SavedFit(self.query)

    @cached_property
    def chosen(self) -> list[int]:
        """The columns to adjust for."""
        query, patterns = self.query, self.query.options.adjust
        if patterns is None:
            return self.columns(self._main(self.roles))
        columns = query.required_rows.positions(patterns, "--adjust")
        ends = {query.estimand.cause, query.estimand.outcome}
        if named := [name for name in query.names(ends.intersection(columns)) if name in patterns]:
            raise InputError(f"--adjust names {listed(named)}, which is part of the question. Leave it out.")
        return sorted({*columns, *self._always} - ends)

    @cached_property
    def modifiers(self) -> list[int]:
        """The columns by which the effect may differ between rows: any that may come before the cause.

        One whose adjustment would clearly move the average is left out, since it may follow from the cause.
        """
        if self.query.options.adjust is not None:
            return self.chosen
        nodes = self._main(self.roles)
        own, harmless = self.by_regression(nodes), nodes.copy()
        for node in np.flatnonzero(self.candidates & ~nodes):
            moved = self.by_regression(nodes | (np.arange(len(nodes)) == node)).value - own.value
            harmless[node] = (np.abs(moved) < _CLEAR_MOVE * own.error).all()
        return self.columns(harmless)

    def columns(self, nodes: np.ndarray) -> list[int]:
        return sorted({*self.query.columns(np.flatnonzero(nodes)), *self._always} - set(self.query.subject_levels))

    @cached_property
    def candidates(self) -> np.ndarray:
        """The nodes that any set may hold."""
        query, roles = self.query, self.roles
        possible = np.vstack([roles.draws, roles.resampled, roles.likeliest]).sum(axis=0) > 0
        if query.options.weights in query.record.nodes and not query.record.graph_is_given:  # they cause nothing
            possible[query.record.graph.position[query.options.weights]] = False
        if not query.record.graph_is_given:  # a label that determines the cause leaves no rows to compare
            possible[[at for at, name in enumerate(query.record.nodes) if name in query.labels]] = False
        needed = roles.by_graph.sum(axis=0) > 0
        needed[list(roles.told)] = True
        spare = np.flatnonzero(possible & ~needed)
        widths = [max(len(column.levels) - 1, 1) for column in query.record.model_columns]
        slopes = np.array([sum(widths[at] for at in query.columns([node])) for node in spare.tolist()], int)
        room = min(_MOST_SLOPES, query.record.rows // _ROWS_PER_SLOPE)
        if slopes.sum() > room:
            ranked = np.argsort([-self.saved.association(node) for node in spare.tolist()], kind="stable")
            possible[spare[ranked][slopes[ranked].cumsum() > room]] = False
        return possible

    @cached_property
    def alternatives(self) -> list[Alternative]:
        """The sets that reach furthest each way, and a large one. The rarest are passed over, as the level allows.

        The large one is there for confounders that act only through products, which the regression cannot see.
        """
        if self.query.options.adjust is not None:
            return []
        level, found = self.query.options.level, {}
        for draws in (own & self.candidates for own in (self.roles.draws, self.roles.resampled) if len(own)):
            low, high = np.transpose([self.by_regression(own).interval(level) for own in draws], (1, 2, 0))
            widest_first = np.argsort(low.min(axis=1) - high.max(axis=1), kind="stable")
            measures = [own for output in widest_first for own in (-low[output], high[output])]
            measures.insert(2, draws.sum(axis=1))
            for measure in measures:
                nodes = draws[np.argsort(measure, kind="stable")[int(np.ceil((1 + level) / 2 * (len(draws) - 1)))]]
                found[tuple(self.columns(nodes))] = self._shift(nodes)
        return [Alternative(columns, shift) for columns, shift in found.items() if list(columns) != self.chosen]

    @cached_property
    def undecided(self) -> list[Doubt]:
        if not self.alternatives:
            return []
        roles, main, users = self.roles, self._main(self.roles), len(self.query.record.nodes)
        chance = np.vstack([roles.draws, roles.resampled]).mean(axis=0)
        own = self.by_regression(main)
        sets = [main, *(np.isin(np.arange(len(main)), self.query.nodes(a.adjustment_set)) for a in self.alternatives)]

        def sway(node: int) -> float:
            """The most that adding or dropping the node moves any of these estimates, in standard errors."""
            turn = np.arange(len(main)) == node
            moves = [self.by_regression(nodes ^ turn).value - self.by_regression(nodes).value for nodes in sets]
            return float((np.abs(moves) / (own.error + 1e-300)).max())

        in_doubt = self.candidates & (np.abs(2 * chance - 1) <= self.query.options.level)
        sways = {node: sway(node) for node in np.flatnonzero(in_doubt[:users]).tolist()}
        ranked = sorted(sways, key=lambda node: -sways[node] * np.sqrt(chance[node] * (1 - chance[node])))
        named = []
        for node in [node for node in ranked if sways[node] > _MATTERS][:_MOST_NAMED]:
            sides = (self._main(roles.telling(node, before)) for before in (True, False))
            moves = (self.by_regression(nodes).value - own.value for nodes in sides)
            named.append(Doubt(self.query.record.nodes[node], float(chance[node]), tuple(moves)))
        return named

    @property
    def confounders_may_interact(self) -> bool:
        """Moments of single columns show nothing of their products, so an interval from them may be far off."""
        record = self.query.record
        if self.query.estimand.source.randomised:
            return False
        if record.graph_is_given:
            return self.candidates.sum() > 1
        return sum(self.roles.known.get(node, True) for node in range(len(record.nodes))) > 1

    @property
    def main_estimate(self) -> Estimate:
        return self.by_regression(self._main(self.roles))

    def _shift(self, nodes: np.ndarray) -> Estimate:
        """Its error is whatever this set's estimate has beyond the main one's."""
        own, main = self.by_regression(nodes), self.main_estimate
        return Estimate.from_error(own.value - main.value, np.sqrt(np.maximum(own.error**2 - main.error**2, 0)))

    def by_regression(self, nodes: np.ndarray) -> Estimate:
        """The effect by a regression on the saved moments, which is quick enough to try every set."""
        if (key := nodes.tobytes()) not in self._estimates:
            curve = self._regression.only(self.query.columns(np.flatnonzero(nodes))).curve()
            self._estimates[key] = curve.weighted(self.query.estimand.contrast)
        return self._estimates[key]

    @cached_property
    def _regression(self) -> Regression:
        return self.saved.regression(self.query.columns(np.flatnonzero(self.candidates)))

    def _main(self, roles: Roles) -> np.ndarray:
        """Without the causes of the cause alone, if they leave it no room to vary."""
        criteria, nodes = roles.criteria, roles.likeliest & self.candidates
        if not criteria.graph.reaches(criteria.cause, criteria.outcome) or not nodes.any():
            return nodes
        fewer = nodes & np.isin(np.arange(len(nodes)), criteria.adjustment_set(double=False))
        no_room = self.by_regression(nodes).error.max() > _NO_OVERLAP * self.by_regression(fewer).error.max()
        return fewer if no_room else nodes

    @cached_property
    def _always(self) -> list[int]:
        """The domain, unless the cause was set for whole domains, and the column of the subgroups."""
        rows, by, cause = self.query.rows, self.query.options.by, self.query.estimand.cause
        columns = [] if rows is None or rows.domain is None or rows.is_set_by_domain(cause) else [rows.domain]
        return columns if by is None else [*columns, self.query.other_column("by", by)]
