"""Between the table and the linear score of hidden causes: its features, and draws of what no row shows.

With a draw for each hidden cause and for each true value behind a noisy reading, every row is whole, and mechanisms of
any shape are fitted as on any other table.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalvae._data.columns.coding import Coding, Numbers
from causalvae._graph.dags import Graph, dag_of
from causalvae._graph.knowledge import Constraints
from causalvae._scm.data import Data
from causalvae._scm.latent.districts import Features
from causalvae._scm.latent.encoder import Encoder
from causalvae._scm.latent.gaps import Gaussian
from causalvae._scm.latent.graph import LatentGraph, LatentScore
from causalvae._scm.latent.shapes import Shapes
from causalvae._scm.mechanisms.mechanism import ReadingNoise, apply_readings
from causalvae._scm.mechanisms.regression import Regression
from causalvae._scm.mechanisms.sample import DOMAIN, Sample, Variable
from causalvae._scm.mechanisms.terms import Term
from causalvae._scm.score import Scorer
from causalvae._stats.gram import inverse_root
from causalvae._stats.regression import least_squares

FEWEST_NODES = 4  # three columns fit a hidden cause and a triangle of edges equally well
_FEWEST_ROWS = 100
CURVE_COSINES = 6  # of a parent that acts through a curve
_COSINE_RIDGE = 0.1  # rows
_MOST_LEVELS = 4  # that count where a category is the effect: a district takes time by the square of its weights
_BENT_SHARE = 0.1
_CLEAR_CURVE = 2.0  # times what its cosines cost; a hidden cause that is not normal bends edges a little itself


def can_tell(nodes: int, rows: int) -> bool:
    return nodes >= FEWEST_NODES and rows >= max(_FEWEST_ROWS, 2 * nodes)


def feature_covariance(data: Data, blocks: list[np.ndarray], own: np.ndarray) -> np.ndarray:
    """Of each node's `own` lines and then its cosines, within domains. Each block is features × rows, with gaps.

    The cosines of a column with few distinct values are collinear, so they get a ridge.
    """
    is_cosine = np.concatenate([np.arange(len(block)) >= count for block, count in zip(blocks, own, strict=True)])
    covariance = Gaussian.fit(data.within_domains(np.vstack(blocks)), 20 if is_cosine.any() else 60).covariance
    return covariance + np.diag(is_cosine * _COSINE_RIDGE / data.rows)


class Completed(NamedTuple):
    """A graph with hidden causes, and a score and all rows that hold draws of them."""

    graph: Graph
    scorer: Scorer
    everything: Data


class Linearised:
    """`curved` [parent, child] marks the pairs whose edge needs more than a line."""

    def __init__(self, scorer: Scorer, everything: Data, warped: bool, curved: np.ndarray) -> None:
        self._scorer, self._warped, self._bent = scorer, warped, np.asarray(curved.any(axis=1))
        self._everything = scorer.data.with_rows_of(everything) if everything.rows > scorer.data.rows else scorer.data
        # All rows count, unless curves or gaps make them too dear.
        data = scorer.data if curved.any() or self._everything.missing.any() else self._everything
        blocks = self._blocks(data, data.values)
        for block, members in zip(blocks, data.coding.members, strict=True):
            block[:, data.missing[members[0]]] = np.nan
        sizes = np.array([len(block) for block in blocks])
        lines = sizes - CURVE_COSINES * self._bent
        own = np.where(data.is_category, np.minimum(lines, _MOST_LEVELS), lines)
        first, covariance = np.cumsum(sizes) - sizes, feature_covariance(data, blocks, lines)
        self._whitening = np.zeros_like(covariance)
        for span in (slice(at, at + size) for at, size in zip(first, sizes, strict=True)):
            self._whitening[span, span] = inverse_root(covariance[span, span] + 1e-9 * np.eye(span.stop - span.start))
        gram = self._whitening @ covariance @ self._whitening.T + 1e-8 * np.eye(len(covariance))
        size = np.where(curved, sizes[:, None], lines[:, None])
        cost = data.edge_cost(scorer.floor) + np.log(data.rows) * data.inflation * (size * own - 1)
        free = (data.allowed & ~data.constraints.required).any(axis=0) & ~data.ever_intervened
        seen = np.maximum(data.rows_together.diagonal(), 1)
        self.score = LatentScore(
            Features(gram, first.tolist(), own.tolist(), size, float(data.rows)),
            cost,
            data.allowed,
            data.constraints.required,
            may_be_confounded=free,
            may_be_noisy=free & ~data.coarse & (own == 1),
            unit=float(np.median(data.edge_cost(scorer.floor)[:, free])) if free.any() else np.log(data.rows) + 10,
            inflation=tuple(np.maximum(np.median(seen) / seen, 1).tolist()),
        )

    def shapes(self, among: np.ndarray) -> Shapes:
        """Of the nodes that `among` marks."""
        return Shapes(self._features(self._scorer.data, self._scorer.sample.values), self.score.features.first, among)

    def _features(self, data: Data, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._whitening @ data.within_domains(np.vstack(self._blocks(data, values))))

    def _blocks(self, data: Data, values: np.ndarray) -> list[np.ndarray]:
        sample = Sample(data.variables, np.nan_to_num(values))
        return [
            np.vstack(
                [
                    *(sample.line(m, self._warped) for m in members),
                    *(sample.cosines(members[0])[:CURVE_COSINES] if bent else ()),
                ]
            )
            for members, bent in zip(data.coding.members, self._bent, strict=True)
        ]

    def completed(self, found: LatentGraph, places: list[int], rng: np.random.Generator) -> Completed:
        """`places` are those of the hidden causes to keep, in their new order."""
        (data, filled), features = _all_rows(self._scorer, self._everything), self.score.features
        shown = self._features(data, filled)
        drawn = dict(zip(found.posterior[0], _draw(shown, *found.posterior[1:], rng), strict=True))
        hidden = np.array([drawn.get(features.of(place)[0], rng.standard_normal(data.rows)) for place in places])
        sample, noises = Sample(data.variables, filled), []
        for node in sorted(found.noisy):
            variable, feature = data.coding.members[node][0], features.first[node]
            warp, spread = (
                data.variables[variable].warp if self._warped else None,
                1 / self._whitening[feature, feature],
            )
            true = sample.line(variable, self._warped)[0] + spread * (drawn[feature] - shown[feature])
            filled[variable] = warp.inverse(true) if warp else true
            share = found.reading_noise(node)
            noises.append(ReadingNoise(variable, float(spread * share**0.5), warp is not None, share))
        number = {place: data.nodes + at for at, place in enumerate(places)}
        parents = found.parents + (frozenset(),) * (max(places, default=0) + 1 - len(found.parents))
        graph = tuple(frozenset(number.get(p, p) for p in parents[node]) for node in (*range(data.nodes), *places))
        return complete(self._scorer, data, graph, filled, hidden.reshape(len(places), data.rows), tuple(noises))


def encoded(
    scorer: Scorer,
    everything: Data,
    graph: Graph,
    drawn: np.ndarray,
    encoder: Encoder,
    offered: np.ndarray,
    rng: np.random.Generator,
) -> Completed:
    """`drawn` holds the hidden causes in the score's rows, and the encoder draws the rest."""
    data, filled = _all_rows(scorer, everything)
    rest = encoder.draw(Sample(data.variables, filled[:, scorer.data.rows :]), rng)
    return complete(scorer, data, graph, filled, np.hstack([drawn, rest]), (), encoder, offered)


def _all_rows(scorer: Scorer, everything: Data) -> tuple[Data, np.ndarray]:
    """As the score sees them. Beyond its own rows a gap holds the mean."""
    data = scorer.data.with_rows_of(everything) if everything.rows > scorer.data.rows else scorer.data
    filled = np.nan_to_num(data.values)
    filled[:, : scorer.data.rows] = scorer.sample.values
    return data, filled


def _draw(shown: np.ndarray, means: np.ndarray, covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From the posterior, with exactly its moments, so that a regression on the draw repeats the fit."""
    noise = rng.standard_normal((len(means), shown.shape[1]))
    if len(noise) and shown.shape[1] > 2 * (len(shown) + len(noise)):
        noise = least_squares(shown.T, noise.T).residuals.T
        noise = inverse_root(np.atleast_2d(np.cov(noise))) @ (noise - noise.mean(axis=1, keepdims=True))
    sizes, axes = np.linalg.eigh(covariance)
    return means @ shown + axes * np.sqrt(np.maximum(sizes, 0)) @ noise


def complete(
    scorer: Scorer,
    everything: Data,
    graph: Graph,
    filled: np.ndarray,
    hidden: np.ndarray,
    noises: tuple[ReadingNoise, ...] = (),
    encoder: Encoder | None = None,
    offered: np.ndarray | None = None,
) -> Completed:
    """`filled` and `hidden` are variables × all rows. `offered` are links that the graph may yet take."""
    data, count, members = everything, len(hidden), everything.coding.members
    centre, factor = hidden.mean(axis=1, keepdims=True), 1 / (hidden.std(axis=1, keepdims=True) + 1e-12)
    dag, width = dag_of(graph), len(data.coding.node_of_column)
    signs = np.array([0 if node.levels else np.sign(node.loadings[0, 0]) for node in data.coding.nodes])  # type: ignore[union-attr]
    effects = filled[[own[0] for own in members]] * signs[:, None]
    leaning = (((hidden - centre) @ effects.T) * dag[data.nodes :, : data.nodes]).sum(axis=1, keepdims=True)
    factor *= np.where(leaning < 0, -1, 1)  # a hidden cause rises with most of its effects
    hidden, links = (hidden - centre) * factor, dag if offered is None else dag | offered
    codecs = (Numbers((width + at,), np.zeros(1), np.ones(1), np.ones((1, 1))) for at in range(count))
    coding = Coding((*data.coding.nodes, *codecs), np.append(data.coding.positions, data.nodes + np.arange(count)))
    as_read = np.where(data.missing, np.nan, apply_readings(data.readings, filled, undo=True))

    def widened(matrix: np.ndarray, value: float = 0, both: bool = False) -> np.ndarray:
        return np.pad(matrix, ((0, count * both), (0, count)), constant_values=value) if matrix.ndim == 2 else matrix

    # A draw echoes the graph that it came from, so it may neither add links to these nodes nor take hidden causes away.
    required, allowed = widened(data.constraints.required, both=True), widened(data.constraints.allowed, 1, True)
    required[data.nodes :, : data.nodes] = dag[data.nodes :, : data.nodes]
    unseen = np.arange(len(graph)) >= data.nodes
    unseen[[data.node_of_variable[noise.variable] for noise in noises]] = True
    tied = unseen | dag[unseen].any(axis=0)
    allowed &= (links | links.T | ~(tied | tied[:, None])) & ~(required.T & unseen)
    allowed[:, data.nodes :] &= encoder is None
    whole = replace(
        data,
        coding=coding,
        as_read=np.vstack([as_read[:-1], hidden, as_read[-1:]]),
        intervened=widened(data.intervened),
        modalities=widened(data.modalities),
        constraints=Constraints(allowed | required, required),
        caution=widened(np.asarray(data.caution), 1, True),
        hidden=count,
        reading_noise=noises,
        encoder=encoder and encoder.rescaled(centre, factor),
    ).with_variables((*data.variables[:-1], *[Variable()] * count, data.variables[-1]))
    rows = scorer.data.rows
    values = np.vstack([filled[:-1, :rows], hidden[:, :rows], filled[-1:, :rows]])
    scales = scorer.scales + ((False,),) * count
    own = whole.take(slice(rows)).with_variables(whole.variables)
    return Completed(graph, Scorer(own, values, scorer.linear, scorer.floor, scales), whole)


def curved_pairs(scorer: Scorer, graph: Graph, warped: bool) -> np.ndarray:
    """The pairs whose edge clearly needs a curve, whichever way round it is."""
    data, sample = scorer.data, scorer.sample
    curved, members = np.zeros((data.nodes,) * 2, bool), data.coding.members
    numbers = ~data.is_category & [len(own) == 1 for own in members]
    for node in () if scorer.linear else scorer.nonlinear_nodes(graph):
        inputs = tuple(member for parent in sorted(graph[node]) for member in members[parent])
        left = Regression(
            sample, Term("line", (*inputs, DOMAIN), warped), sample.line(members[node][0], warped)[0]
        ).residual
        for parent in graph[node]:
            gain = ((sample.probes(members[parent][0])[1:] @ left) ** 2).sum() / (left.var() + 1e-12)
            curved[parent, node] = gain > _CLEAR_CURVE * CURVE_COSINES * np.log(sample.rows)
    return (curved | curved.T) & numbers[:, None]


def is_bent(curved: np.ndarray, graph: Graph) -> bool:
    """Whether curves are the rule in this graph, and not the exception."""
    return bool((curved & dag_of(graph)).sum() > _BENT_SHARE * sum(map(len, graph)))
