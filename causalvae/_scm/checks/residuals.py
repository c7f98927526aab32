"""Is the model wrong, and which edges could that account for? A right one leaves noise that depends on nothing."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import chdtrc

from causalvae._data.rows import Rows
from causalvae._data.table import Table, columns_by_node
from causalvae._data.time.periods import shaken_periods
from causalvae._graph.dags import Graph, dag_of
from causalvae._scm.checks.in_time import could_be_linked, repeated_cells
from causalvae._scm.record import Fit
from causalvae._scm.score import Scorer
from causalvae._stats.bases import cosine_basis, rank_basis
from causalvae._stats.dependence import Blocks
from causalvae._stats.gram import odds_of
from causalvae._stats.groups import centred
from causalvae._stats.multiple import bonferroni
from causalvae._stats.ranks import mid_ranks

FALSE_ALARMS = 0.02  # the share of nodes that may be flagged when the model is right
SMALLEST_DEPENDENCE = 0.1  # with many rows, every real table departs a little from every model
COSINES = 3
MOST_ROWS = 5000
MOST_WORK = 1_000_000_000  # rows × columns²
FEWEST_ROWS = 30
MOST_FLAGS = 200
_COSINES = 5
CLEAR_DEPENDENCE = 25.0  # chance passes this for one pair in 500
_UNSEEN_MISFIT = 5.0  # under half an edge's cost, so it touches only edges that more rows than the sample's found
# Set on the Sachs, light-tunnel and SynTReN data, as the largest that leave the simulations' true edges clear.
_FULL_ROUTE = 1 / 3
_READING_NOISE = 0.01  # as a share of a column's variance


@dataclass(frozen=True)
class NodeCheck:
    """Each p is corrected for the number of partners of its kind, and is None if there was nothing to test."""

    node: str
    p_parents: float | None
    p_residuals: float | None
    flagged: bool

    @property
    def sentence(self) -> str:
        if self.flagged:
            return "The residual is not independent noise."
        return "Not tested." if self.p_parents is None and self.p_residuals is None else "No sign of misfit."


@dataclass(frozen=True)
class Flag:
    """`parent`: the residual of `node` depends on its parent `other`. `residual`: on the residual of `other`."""

    node: str
    other: str
    kind: Literal["parent", "residual"]
    dependence: float  # on the scale of a correlation
    p: float

    @property
    def sentence(self) -> str:
        if self.kind == "parent":  # the edge may be open, so `other` is not called a cause
            return (
                f"What the model leaves of {self.node} still depends on {self.other}, from which it is predicted: "
                "a missing mechanism, a reversed arrow or a hidden common cause is likely."
            )
        return (
            f"What the model leaves of {self.node} and of {self.other} moves together: "
            "a hidden common cause or a missing edge is likely."
        )


@dataclass(frozen=True)
class Checks:
    nodes: tuple[NodeCheck, ...]
    flags: tuple[Flag, ...]  # strongest first, at most MOST_FLAGS
    rows: int  # that were tested

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Checks":
        nodes = tuple(NodeCheck(**node) for node in saved["nodes"])
        return cls(nodes, tuple(Flag(**flag) for flag in saved["flags"]), saved["rows"])


def check_model(table: Table, fit: Fit) -> Checks | None:
    """A χ² test on the correlations between two columns' rank cosines, for every pair of columns.

    The cosines follow a column's level, spread and skew, whatever its units or outliers. A category's residual is drawn
    from within its level's share of the predicted probability.
    """
    if fit.model is None:
        return None
    width = len(table.columns) + len(fit.added)
    table = sample = fit.completed(Rows(table).sample(int(np.clip(MOST_WORK / width**2, 500, MOST_ROWS))))
    positions = columns_by_node(table.columns)
    noise = np.array(fit.model.residuals(sample.values, sample.domain_of_row))
    for domain, node in table.intervened:
        forced = np.flatnonzero(sample.domain_of_row == table.domains.index(domain))
        noise[forced[:, None], positions[node]] = np.nan

    index = {node: place for place, node in enumerate(positions)}
    node_of = np.array([index[column.node] for column in table.columns])
    is_parent = fit.graph.dag[np.ix_(node_of, node_of)].T  # [a column, its parent]
    unlinked = (node_of[:, None] != node_of) & ~is_parent & ~is_parent.T
    if table.timeline:
        unlinked &= could_be_linked(table)
        noise[repeated_cells(sample)] = np.nan
        noise = noise if (periods := shaken_periods(sample)) is None else centred(noise, periods)
    residuals = _cosines(noise)
    p_reading, on_reading = _test(residuals, _cosines(sample.values), is_parent)
    p_residual, on_residual = _test(residuals, residuals, is_parent | unlinked)
    # A hidden common cause shows best in the parent's own residual, where the parent's causes do not dilute it.
    p_parent = 2 * np.fmin(p_reading, p_residual)
    # Each kind gets half of the false alarms, so that unrelated columns do not blunt the tests against parents.
    p_parent = bonferroni(p_parent, 2 * is_parent.sum(axis=1, keepdims=True))
    p_residual = bonferroni(p_residual, 2 * (width - 1))
    to_parent = np.where(is_parent, p_parent, np.nan), np.maximum(on_reading, on_residual)
    to_residual = np.where(unlinked, p_residual, np.nan), on_residual

    strongest: dict[tuple[int, int], Flag] = {}
    flagged = np.zeros(width, dtype=bool)
    shown = np.array([column.added != "hidden" for column in table.columns])  # the others hold only draws
    kinds: tuple[Literal["parent", "residual"], ...] = ("parent", "residual")
    for kind, (p, dependence) in zip(kinds, (to_parent, to_residual), strict=True):
        failed = (p < FALSE_ALARMS) & (dependence >= SMALLEST_DEPENDENCE)
        failed &= shown & shown[:, None]
        flagged |= failed.any(axis=1)
        pairs = np.argwhere(failed if kind == "parent" else np.triu(failed))
        for a, b in pairs[np.argsort(-dependence[tuple(pairs.T)], kind="stable")[:MOST_FLAGS]]:
            flag = Flag(table.columns[a].node, table.columns[b].node, kind, _short(dependence[a, b]), _short(p[a, b]))
            strongest.setdefault((node_of[a], node_of[b]), flag)
    nodes = (
        NodeCheck(node, _smallest(to_parent[0][rows]), _smallest(to_residual[0][rows]), bool(flagged[rows].any()))
        for node, rows in positions.items()
        if not table.columns[rows[0]].added
    )
    flags = sorted(strongest.values(), key=lambda flag: -flag.dependence)
    return Checks(tuple(nodes), tuple(flags[:MOST_FLAGS]), len(sample.values))


def _cosines(values: np.ndarray) -> Blocks:
    return Blocks([cosine_basis(ranks, COSINES) for ranks in mid_ranks(values).T])


def _test(a: Blocks, b: Blocks, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns × columns of p-values, NaN where untested, and of dependence."""
    statistic, freedom, rows = a.chi_squares(b)
    tested = wanted & (rows >= FEWEST_ROWS) & (freedom > 0)
    p, dependence = np.full(wanted.shape, np.nan), np.zeros(wanted.shape)
    p[tested] = chdtrc(freedom[tested], statistic[tested])
    dependence[tested] = np.sqrt(np.clip((statistic - freedom)[tested] / rows[tested], 0, 1))
    return p, dependence


def _smallest(p: np.ndarray) -> float | None:
    return None if np.isnan(p).all() else _short(np.nanmin(p))


def _short(number: float) -> float:
    return float(f"{number:.3g}")


def lack_of_fit(scorer: Scorer, graph: Graph) -> np.ndarray:
    """For each node, the score that its mechanism misses, by a χ² test of its residual against each parent."""
    missed = np.zeros(len(graph))
    for node, parents in enumerate(graph):
        if parents and not scorer.data.coarse[node] and not scorer.family(node, parents).linear_gaussian:
            sample, inputs = scorer.sample_for(node), [scorer.data.coding.members[p][0] for p in sorted(parents)]
            residual = rank_basis(scorer.residual(node, parents)[:1].T, _COSINES)[:, 0]
            products = np.tensordot(rank_basis(sample.values[inputs].T, _COSINES), residual, (0, 0))
            missed[node] = (products**2).sum(axis=(1, 2)).max() / sample.rows - _COSINES**2
    return np.where(missed > CLEAR_DEPENDENCE, missed, 0)


def doubtful_edges(scorer: Scorer, graph: Graph, strength: np.ndarray, misfit: np.ndarray) -> np.ndarray:
    """The edges that misfit at their own ends, or a little noise in the target's other causes, could account for.

    Either needs a route: the source must say much about those other causes. Then it can make up for a mechanism that
    is a little wrong, or for a cause that is read with noise.
    """
    doubtful = np.zeros(strength.shape, bool)
    for node, parents in enumerate(graph):
        if len(parents) < 2:
            continue
        screening, rows = scorer.screening(node), scorer.sample_for(node).rows
        missed = max(misfit[[node, *parents]].max(), _UNSEEN_MISFIT) / rows
        gain = scorer.family(node, frozenset()).deviance - scorer.family(node, parents).deviance
        signal = odds_of(-np.expm1(-max(gain, 0) / rows))
        for parent in parents:
            route = screening.explained(parent, parents - {parent})
            by_misfit = 2 * missed * min(route / _FULL_ROUTE, 1)
            # Noise ν in a cause leaves ν of the signal unexplained, and the source recovers ν·odds(route) of that.
            by_noise = _READING_NOISE**2 * signal * odds_of(route)
            doubtful[parent, node] = strength[parent, node] < by_misfit or odds_of(strength[parent, node]) < by_noise
    return (doubtful | _beside_untested_pairs(scorer, graph)) & ~scorer.data.constraints.required


def _beside_untested_pairs(scorer: Scorer, graph: Graph) -> np.ndarray:
    """An edge may stand in for the way through a neighbour of one end that no row shows beside the other."""
    data, dag = scorer.data, dag_of(graph)
    if not (data.missing.any() and data.never_together.any()):
        return np.zeros_like(dag)
    by_way = data.never_together.astype(np.float32) @ (dag | dag.T).astype(np.float32) > 0
    return np.asarray(dag & (by_way | by_way.T))
