"""The table and the knowledge as the default learner sees them: coded, and in an order of their own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalvae._data.columns.coding import Coding
from causalvae._data.rows import LEADING_ROWS, Rows
from causalvae._data.table import Table
from causalvae._graph.knowledge import Constraints
from causalvae._scm.latent.encoder import Encoder
from causalvae._scm.mechanisms.mechanism import Reading, ReadingNoise, apply_readings
from causalvae._scm.mechanisms.sample import Variable
from causalvae._scm.mechanisms.shifts import means_by_domain
from causalvae._stats.groups import group_sizes

_FEWEST_ROWS_TOGETHER = 5
_SPARSITY = 10.3  # with `log n`, chance pays for one absent edge in 30,000 at 1000 rows, and for fewer beyond
NO_TIES, ROUNDED, _COARSE_TIES = 0.0002, 0.002, 0.15  # chances that two rows are equal


@dataclass(frozen=True, eq=False)
class Data:
    """Matrices over nodes are in the coding's order."""

    coding: Coding
    as_read: np.ndarray  # variables × rows, with the domain last and NaN for a gap
    domain_of_row: np.ndarray
    domains: int
    intervened: np.ndarray  # domains × nodes
    modalities: np.ndarray  # modalities × nodes
    constraints: Constraints
    readings: tuple[Reading, ...] = ()
    is_pooled: bool = False
    given: frozenset[int] = frozenset()  # nodes that have no causes, and whose own mechanisms are of no interest
    caution: np.ndarray | float = 1.0  # by how much each pair's edge is dearer than between independent rows
    hidden: int = 0  # how many of the last nodes are hidden causes, whose cells hold draws
    reading_noise: tuple[ReadingNoise, ...] = ()  # of the variables whose cells hold draws of their true values
    encoder: Encoder | None = None  # that drew the hidden causes

    @classmethod
    def of(cls, table: Table, constraints: Constraints, most_rows: int | None = None) -> "Data":
        rows = Rows(table)
        coding, domains = rows.coding, max(len(table.domains), 1)
        intervened = np.zeros((domains, len(table.nodes)), bool)
        for name, node in table.intervened:
            intervened[table.domains.index(name), table.nodes.index(node)] = True
        coded = Constraints(coding.from_table_order(constraints.allowed), coding.from_table_order(constraints.required))
        kept = np.ascontiguousarray(rows.encoded[:, rows.balanced_order()[:most_rows]])
        of_node = [table.columns[node.columns[0]].modality for node in coding.nodes]
        modalities = np.array([[own == name for own in of_node] for name in dict.fromkeys(filter(None, of_node))])
        data = cls(coding, kept, kept[-1].astype(np.intp), domains, intervened[:, coding.positions], modalities, coded)
        if table.timeline is None:
            return data
        given = frozenset(at for at, node in enumerate(coding.nodes) if table.columns[node.columns[0]].added == "given")
        return replace(data, given=given, caution=coding.from_table_order(rows.caution))

    def read_through(self, readings: tuple[Reading, ...]) -> "Data":
        return replace(self, readings=readings)

    def log_slope(self) -> float:
        """Scores under different readings compare only after twice this is taken from each."""
        return sum(one.log_slope(self.as_read[one.variable, self.as_read[-1] == one.domain]) for one in self.readings)

    def with_rows_of(self, more: "Data") -> "Data":
        """Other rows, seen through the same readings and warps."""
        data = replace(more.pooled() if self.is_pooled else more, readings=self.readings)
        return data.with_variables(self.variables)

    def with_variables(self, variables: tuple[Variable, ...]) -> "Data":
        data = replace(self)
        vars(data)["variables"] = variables
        return data

    def within_domains(self, features: np.ndarray) -> np.ndarray:
        """Centre each feature in each domain."""
        domain = self.as_read[-1].astype(np.intp)  # all alike if the domains are pooled
        if not domain.any() and not np.isnan(features).any():
            return features - features.mean(axis=1, keepdims=True, dtype=float).astype(features.dtype)
        return features - means_by_domain(features, domain, self.domains).astype(features.dtype).T[:, domain]

    def pooled(self) -> "Data":
        """With mechanisms that are not told the domain."""
        return (
            replace(self, as_read=np.vstack([self.as_read[:-1], np.zeros(self.rows)]), is_pooled=True)
            if self.domains > 1
            else self
        )

    def take(self, rows: np.ndarray | slice) -> "Data":
        """Any leading part is a random one, since the rows are shuffled."""
        return replace(
            self, as_read=np.ascontiguousarray(self.as_read[:, rows]), domain_of_row=self.domain_of_row[rows]
        )

    @property
    def rows(self) -> int:
        return self.as_read.shape[1]

    @property
    def nodes(self) -> int:
        return len(self.coding.nodes)

    @cached_property
    def values(self) -> np.ndarray:
        """On the reference domain's scale."""
        return apply_readings(self.readings, self.as_read)

    @cached_property
    def missing(self) -> np.ndarray:
        return np.isnan(self.as_read)

    @cached_property
    def modelled_gaps(self) -> np.ndarray:
        """Those that the graph can speak to. A given node keeps its first draw, which follows all other nodes."""
        return self.missing & ~np.isin(np.append(self.node_of_variable, -1), list(self.given))[:, None]

    @cached_property
    def node_of_variable(self) -> np.ndarray:
        return np.repeat(np.arange(self.nodes), [len(members) for members in self.coding.members])

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        rng, variables = np.random.default_rng(0), []
        # A value that an experiment set says nothing about the shape of the variable's own distribution.
        forced = self.intervened & ~self.intervened.all(axis=0)
        for node, row in zip(self.node_of_variable, self.values, strict=False):
            own = ~np.isnan(row) & ~forced[self.domain_of_row, node]
            if levels := self.coding.nodes[node].levels:
                variables.append(Variable(levels))
            elif self.domains > 1 and not Variable.number(_within(row[own], self.as_read[-1, own]), rng).warp:
                variables.append(Variable())  # a mixture of normal domains only looks as if it needed a warp
            else:
                variables.append(Variable.number(row[own], rng))
        return (*variables, Variable(1 if self.is_pooled else self.domains))

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([node.levels > 0 for node in self.coding.nodes])

    @cached_property
    def ever_intervened(self) -> np.ndarray:
        return np.asarray(self.intervened.any(axis=0))

    @cached_property
    def value_counts(self) -> list[np.ndarray]:
        return [group_sizes(self.as_read[members[0], :LEADING_ROWS]) for members in self.coding.members]

    @cached_property
    def ties(self) -> np.ndarray:
        """For each node, the chance that two rows are equal."""
        return np.array([own @ (own - 1) / max(own.sum(), 1) ** 2 for own in self.value_counts])

    @cached_property
    def coarse(self) -> np.ndarray:
        """The nodes that are categories, or numbers with so many ties that no smooth noise describes them."""
        return np.asarray(self.is_category | (self.ties > _COARSE_TIES))

    @cached_property
    def rows_together(self) -> np.ndarray:
        """How many rows show each pair of nodes."""
        if not self.missing.any():
            return np.broadcast_to(float(self.rows), (self.nodes, self.nodes))
        seen = (~self.missing[[members[0] for members in self.coding.members]]).astype(float)
        return seen @ seen.T

    @cached_property
    def never_together(self) -> np.ndarray:
        """The pairs whose link no rows could show."""
        return np.asarray(self.rows_together < _FEWEST_ROWS_TOGETHER)

    @cached_property
    def inflation(self) -> np.ndarray:
        """Rows over the effective sample size of each pair: how much filled-in gaps overstate its evidence."""
        return self.caution * self.rows / np.maximum(self.rows_together, 1)

    @cached_property
    def allowed(self) -> np.ndarray:
        """What knowledge allows and the data can speak to."""
        first = self.as_read[[members[0] for members in self.coding.members]]
        varies = np.fmax.reduce(first, axis=1) > np.fmin.reduce(first, axis=1)
        testable = np.outer(varies, varies) & ~self.never_together
        return (self.constraints.allowed & testable) | self.constraints.required

    def edge_cost(self, floor: float) -> np.ndarray:
        """The least gain in twice the log-likelihood that pays for an edge with one parameter."""
        if not floor:
            return self._cost_against_chance
        return np.maximum(self._cost_against_chance, -self.rows * np.log1p(-min(floor, 1 - 1e-12)))

    @cached_property
    def _cost_against_chance(self) -> np.ndarray:
        sparsity = max(min(2 * np.log(self.rows) - 3.5, _SPARSITY), 2 * np.log(self.nodes), 3)
        cost = (np.log(self.rows) + sparsity) * self.inflation
        cost.flags.writeable = False
        return cost

    def edge_prior(self, floor: float) -> np.ndarray:
        """What an edge costs beyond its parameters, which a fit's complexity charges for."""
        cost = self.edge_cost(floor) - np.log(self.rows)
        # A category's evidence charges for every level, which leaves chance less room.
        return cost - self.is_category * min(1.1 * np.log(self.rows), _SPARSITY - 3)


def _within(values: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """Standardised in each domain."""
    group = np.unique(domain, return_inverse=True)[1]
    centred = values - (np.bincount(group, values) / np.bincount(group))[group]
    return centred / np.sqrt(np.bincount(group, centred**2) / np.bincount(group) + 1e-18)[group]
