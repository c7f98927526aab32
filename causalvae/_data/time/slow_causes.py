"""Whether something slow and unseen moves many series, as rain moves every river, and which edges it could account for.

Such a cause adds little to any one step, so no factor of the residuals shows it. It makes the series that respond early
foretell those that respond late. The rival model gives each series a few edges, and a few weighted sums of the whole
past that estimate the cause (a reduced-rank regression). The sums take up some true edges too, so none is dropped.
"""

from dataclasses import replace

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.lags import variance_inflation
from causalvae._data.time.schedules import calendar_features, scheduled_features
from causalvae._data.time.stepwise import FALSE_ALARMS, MOST_ROWS, filled_from, residuals, stepwise
from causalvae._data.time.timeline import History
from causalvae._errors import counted
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.groups import centred
from causalvae._stats.ranks import standardised, standardised_with_gaps

_FEWEST_SERIES = 5
_MOST_PASTS, _ROWS_PER_PAST = 500, 5
_MOST_SUMS = 3
_PER_WEIGHT = 3.0  # in twice the log-likelihood; by chance, the best sum gains up to 2 for each weight and slope
_ROUNDS = 3
_RIDGE = 0.02  # of a past's variance, since the steps of a slow series are much alike
_FARTHEST = 6.0  # deviations


def with_slow_causes(table: Table, graph: CausalGraph, required: np.ndarray) -> tuple[CausalGraph, list[str]]:
    """The graph with a lower `p_link` wherever the rival has no link, if the rival fits better; and a note."""
    if not (graph.edges and (doubted := _pairs_without_a_link(table))):
        return graph, []

    def is_doubted(edge: Edge) -> bool:
        source, target = graph.position[edge.source], graph.position[edge.target]
        return (graph.nodes[source].of or edge.source, edge.target) in doubted and not required[source, target]

    if not (count := sum(map(is_doubted, graph.edges))):
        return graph, []
    edges = (edge.in_doubt() if is_doubted(edge) else edge for edge in graph.edges)
    note = (
        "Something slow and unseen seems to move these series, some sooner than others. It could account for "
        f"{counted(count, 'edge')}, whose p_link is halved. If you can measure it, add it as a column."
    )
    return replace(graph, edges=tuple(edges)), [note]


def _pairs_without_a_link(table: Table) -> set[tuple[str, str]]:
    """The (source, target) pairs that the rival does not link at any lag. There are none unless it has a sum."""
    columns = table.columns
    pasts = [at for at, column in enumerate(columns) if column.lag and not (column.levels or column.block)]
    moving = {columns[at].of for at in pasts}
    targets = [at for at, column in enumerate(columns) if column.name in moving]
    if len(targets) < _FEWEST_SERIES or len(pasts) > min(_MOST_PASTS, len(table.values) / _ROWS_PER_PAST):
        return set()
    if (choices := _Rival(table, targets, pasts).best()) is None:
        return set()
    names, linked = [columns[at].of or columns[at].name for at in (*targets, *pasts)], set[tuple[str, str]]()
    for target, chosen in enumerate(choices):
        linked |= {(names[at], names[target]) for at in chosen}
        linked |= {(names[target], names[at]) for at in chosen if at < len(targets)}
    return {(a, b) for a in names[: len(targets)] for b in names[: len(targets)] if a != b} - linked


class _Rival:
    """Lines from one Gram matrix: of the series, and then of their pasts. Sums are columns of weights on those."""

    def __init__(self, table: Table, targets: list[int], pasts: list[int]) -> None:
        timeline, history = table.timeline, History.of(table)
        assert timeline and history
        added = enumerate(timeline.given, len(table.columns) - len(timeline.given))
        common = table.values[:, [at for at, given in added if given.kind == "common"]]
        terms = {given.term for given in timeline.given}
        calendar = (own for term, own in calendar_features(table).items() if term in terms)
        domains = np.zeros(len(table.values), np.intp) if table.domain_of_row is None else table.domain_of_row
        cells, beside = (
            standardised_with_gaps(centred(part, domains)[:MOST_ROWS])
            for part in (table.values[:, [*targets, *pasts]], np.hstack([common, scheduled_features(table), *calendar]))
        )
        beside = np.nan_to_num(beside)
        cells = standardised(residuals(filled_from(cells.clip(-_FARTHEST, _FARTHEST), beside), beside))
        self._gram, self._rows, self._count = cells.T @ cells, len(cells), len(targets)
        self._inflation = variance_inflation(table.values[:, targets], history).diagonal()
        self._cost = 2 * np.log(len(pasts) * len(targets) / FALSE_ALARMS)
        self._pasts = np.arange(self._count, len(self._gram))
        of = np.array([table.columns[at].of for at in pasts])
        self._own_pasts = [self._pasts[of == table.columns[at].name] for at in targets]

    def best(self) -> list[np.ndarray] | None:
        """Each series' inputs beside as many sums as pay for themselves, or None if not even one does.

        The other series' present is offered too, or a measured cause that acts within a step would pass for a sum.
        """
        everything, found = np.arange(len(self._gram)), None
        least = self._score(self._gram, self._choices(self._gram, everything))
        for count in range(1, min(_MOST_SUMS, self._count // _FEWEST_SERIES) + 1):
            gram = self._beside(self._sums(count))
            choices = self._choices(gram, everything)
            if (score := self._score(gram, choices) + _PER_WEIGHT * count * len(gram)) >= least:
                break
            least, found = score, choices
        return found

    def _sums(self, count: int) -> np.ndarray:
        """In turn with the edges, and at first with none but those from each series' own past."""
        pasts, gram, choices = self._pasts, self._gram, self._own_pasts
        inverse = np.linalg.inv(gram[np.ix_(pasts, pasts)] + _RIDGE * self._rows * np.eye(len(pasts)))
        sums = np.zeros((len(gram), count))
        for _ in range(_ROUNDS):
            left = np.eye(len(gram), self._count)  # what the edges leave of each series, in deviations of its noise
            for target, chosen in enumerate(choices):
                slopes, squares = _line(gram, target, chosen)
                left[chosen, target] = -slopes
                left[:, target] /= np.sqrt(squares)
            cross = self._gram[pasts] @ left
            sums[pasts] = inverse @ cross @ np.linalg.eigh(cross.T @ inverse @ cross)[1][:, -count:]
            gram = self._beside(sums)
            choices = self._choices(gram, pasts)
        return sums

    def _beside(self, sums: np.ndarray) -> np.ndarray:
        """The Gram matrix of what the sums leave."""
        shared = self._gram @ sums
        return self._gram - shared @ pseudo_inverse(sums.T @ shared)[0] @ shared.T

    def _choices(self, gram: np.ndarray, offered: np.ndarray) -> list[np.ndarray]:
        choices = []
        for target, cost in enumerate(self._cost * self._inflation):
            own = offered[offered != target]
            choices.append(
                own[stepwise(gram[np.ix_(own, own)], gram[own, target], gram[target, target], self._rows, cost)]
            )
        return choices

    def _score(self, gram: np.ndarray, choices: list[np.ndarray]) -> float:
        """Lower is better. A series whose volatility varies counts for less."""
        squares = [_line(gram, target, chosen)[1] for target, chosen in enumerate(choices)]
        return float((self._rows * np.log(squares) / self._inflation).sum() + self._cost * sum(map(len, choices)))


def _line(gram: np.ndarray, target: int, inputs: np.ndarray) -> tuple[np.ndarray, float]:
    """The slopes, and the sum of squares that they leave."""
    slopes = pseudo_inverse(gram[np.ix_(inputs, inputs)])[0] @ gram[inputs, target] if len(inputs) else np.zeros(0)
    return slopes, max(gram[target, target] - slopes @ gram[inputs, target], 1e-9)
