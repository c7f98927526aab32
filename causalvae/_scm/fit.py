"""From any graph to its fitted model, with the weight and strength of each edge."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalvae._data.columns.strays import without_strays
from causalvae._data.table import Column, Table, columns_by_node, graph_nodes
from causalvae._graph.dags import Graph, dag_of, parents_of, topological_order
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.all_rows import Refit, refit_on_all_rows
from causalvae._scm.data import Data
from causalvae._scm.latent.gaps import Gaussian, first_draw, lines_with_gaps, redraw, rounded_as_seen
from causalvae._scm.latent.hidden import Completed, Linearised, curved_pairs
from causalvae._scm.mechanisms.adaptors import Adaptors
from causalvae._scm.mechanisms.mechanism import Mechanism
from causalvae._scm.mechanisms.weights import edge_weights
from causalvae._scm.model import SCM
from causalvae._scm.record import Fit, Training
from causalvae._scm.score import Scorer

SAMPLE_ROWS = 4000  # choose the terms of mechanisms that are not linear, for time's sake
HELD_ROWS = 20_000  # the most that a score holds, for memory's sake; further rows are read a few at a time
EM_ROUNDS = 2
_SWEEPS = 4


def mechanisms_of(scorer: Scorer, graph: Graph) -> tuple[Mechanism, ...]:
    order = topological_order(dag_of(graph))
    return tuple(mechanism for node in order for mechanism in scorer.mechanisms(node, graph[node]))


def fit(graph: CausalGraph, table: Table, linear: bool = False, seed: int = 0, monitor: Monitor | None = None) -> Fit:
    """The model of any graph over the table's nodes. Its edges get weights and strengths, and keep their marks."""
    monitor, rng = monitor or Monitor(), np.random.default_rng(seed)
    table, notes = without_strays(table)
    shown = graph.dag[: len(table.nodes), : len(table.nodes)]
    everything = Data.of(table, Constraints(shown, shown))
    data, parents = everything.take(slice(HELD_ROWS)), parents_of(everything.constraints.required)
    adaptors = Adaptors(data, monitor) if data.domains > 1 else None
    data = data.read_through(adaptors.aligning(parents)) if adaptors else data
    scorer = Scorer(data, gaussian_draw(data, rng), linear)
    scorer = scorer.head(SAMPLE_ROWS) if scorer.head(SAMPLE_ROWS).nonlinear_nodes(parents) else scorer
    if hidden := [node.name for node in graph.nodes if node.hidden]:
        parents, scorer, everything = _with_declared(graph, parents, scorer, everything, rng)
    for _ in range(EM_ROUNDS if data.missing.any() else 0):
        scorer = redrawn(scorer, parents, rng)
    found = named(describe(table, scorer, fitted(parents, scorer, everything, monitor), adaptors), hidden)
    figures = {(edge.source, edge.target): edge for edge in found.graph.edges}
    pairs = ((edge, figures[edge.source, edge.target]) for edge in graph.edges)
    edges = tuple(replace(edge, weight=own.weight, strength=own.strength) for edge, own in pairs)
    return replace(found, graph=replace(graph, edges=edges), notes=notes)


def _with_declared(
    graph: CausalGraph, shown: Graph, scorer: Scorer, everything: Data, rng: np.random.Generator
) -> Completed:
    """Hidden causes are fitted as if they acted linearly, and their mechanisms then to draws from that fit."""
    positions = np.append(scorer.data.coding.positions, np.arange(len(shown), len(graph.nodes)))
    warped = 2 * sum(scorer.family(node, parents).warped for node, parents in enumerate(shown)) > len(shown)
    linearised = Linearised(scorer, everything, warped, curved_pairs(scorer, shown, warped))
    parents = parents_of(graph.dag[np.ix_(positions, positions)])
    found = linearised.completed(linearised.score.graph(parents), list(range(len(shown), len(parents))), rng)
    dag = dag_of(parents)
    data, everything = (
        replace(own, constraints=Constraints(dag, dag)).with_variables(own.variables)
        for own in (found.scorer.data, found.everything)
    )
    return Completed(parents, found.scorer.on(data, found.scorer.sample.values), everything)


def named(found: Fit, names: list[str]) -> Fit:
    """With these names for its hidden causes."""
    name = {column.name: new for column, new in zip(found.added, names, strict=True)}
    nodes = tuple(replace(node, name=name.get(node.name, node.name)) for node in found.graph.nodes)
    edges = (
        replace(e, source=name.get(e.source, e.source), target=name.get(e.target, e.target)) for e in found.graph.edges
    )
    added = tuple(Column(new, added="hidden") for new in names)
    return replace(found, graph=CausalGraph(nodes, tuple(edges)), added=added) if names else found


def fitted(graph: Graph, scorer: Scorer, everything: Data, monitor: Monitor) -> Refit:
    """Mechanisms and strengths. Rows beyond the score's may add or delete the edges that knowledge leaves free."""
    mechanisms = {mechanism.child: mechanism for mechanism in mechanisms_of(scorer, graph)}
    sampled = Refit(graph, mechanisms, strengths(scorer, graph))
    if scorer.data.rows == everything.rows:
        return sampled
    return refit_on_all_rows(sampled, scorer, scorer.data.with_rows_of(everything), monitor)


def describe(table: Table, scorer: Scorer, refit: Refit, adaptors: Adaptors | None, **marks: np.ndarray) -> Fit:
    """`marks` are further fields, with a value for each edge of the graph in the score's order."""
    data, dag = scorer.data, dag_of(refit.graph)
    members = data.coding.members
    mechanisms = tuple(refit.mechanisms[member] for node in topological_order(dag) for member in members[node])
    marks |= {"weight": edge_weights(scorer, dag, refit.mechanisms), "strength": refit.strength}
    # Until `named` has been called, no name of a column or of another part's hidden cause can equal these.
    added = tuple(Column(f"\0{at}\0{table.nodes[0]}", added="hidden") for at in range(data.hidden))
    nodes = graph_nodes(table.columns + added)
    graph = CausalGraph(nodes, CausalGraph.of((nodes[at] for at in data.coding.positions), dag, **marks).edges)
    encoders = (data.encoder,) if data.encoder else ()
    model = SCM(data.coding, data.variables, mechanisms, data.readings, data.reading_noise, encoders)
    names = tuple(graph.names[position] for position in data.coding.positions)
    adaptors = adaptors.on(data) if adaptors and (added or data.reading_noise) else adaptors
    shifts = tuple(s for s in adaptors.shifts(model, table.domains, names) if s.node in table.nodes) if adaptors else ()
    shares = {names[data.node_of_variable[noise.variable]]: noise.share for noise in data.reading_noise}
    return Fit(graph, Training("not needed"), model, shifts, added=added, reading_noise=shares)


def joined(table: Table, parts: list[np.ndarray], fits: list[Fit]) -> Fit:
    """One fit from those of the table's independent parts. Training and its figures are the largest part's."""
    if len(fits) == 1:
        return fits[0]
    of_node = list(columns_by_node(table.columns).values())
    columns = [sorted(at for node in part for at in of_node[node]) for part in parts]
    added = tuple(column for fit in fits for column in fit.added)
    places = [np.array([added.index(column) for column in fit.added], int) for fit in fits]
    nodes = [np.append(part, len(table.nodes) + own) for part, own in zip(parts, places, strict=True)]
    columns = [[*shown, *(len(table.columns) + own).tolist()] for shown, own in zip(columns, places, strict=True)]
    model = SCM.joined([fit.model for fit in fits if fit.model], nodes, columns)
    main = max(fits, key=lambda fit: (fit.training.ending != "not needed", len(fit.graph.nodes)))
    shifts = sorted((s for fit in fits for s in fit.shifts), key=lambda s: (table.domains.index(s.domain), s.node))
    graph = CausalGraph(graph_nodes(table.columns + added), tuple(edge for fit in fits for edge in fit.graph.edges))
    shares = {name: share for fit in fits for name, share in fit.reading_noise.items()}
    return replace(main, graph=graph, model=model, shifts=tuple(shifts), added=added, reading_noise=shares)


def gaussian_draw(data: Data, rng: np.random.Generator) -> np.ndarray:
    return next(gaussian_draws(data, rng)) if data.missing.any() else data.values


def gaussian_draws(data: Data, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The values with ever new draws in their gaps, from the normal distribution fitted by EM. It assumes no graph."""
    gaussian = Gaussian.fit(np.vstack(lines_with_gaps(data.variables, data.values)))
    while True:
        yield rounded_as_seen(first_draw(data.variables, data.values, gaussian, rng), data.values)


def redrawn(scorer: Scorer, graph: Graph, rng: np.random.Generator, start: np.ndarray | None = None) -> Scorer:
    """One step of stochastic EM: a scorer whose gaps are drawn under the graph's mechanisms."""
    data, filled = scorer.data, scorer.sample.values if start is None else start
    filled = redraw(data.variables, mechanisms_of(scorer, graph), filled, data.modelled_gaps, _SWEEPS, rng)
    return scorer.on(data, rounded_as_seen(filled, data.values))


def strengths(scorer: Scorer, graph: Graph) -> np.ndarray:
    matrix = np.zeros((len(graph), len(graph)))
    for node, parents in enumerate(graph):
        matrix[sorted(parents), node] = scorer.strengths(node, parents)
    return matrix


def drop_weak(scorer: Scorer, graph: Graph, floor: float) -> Graph:
    """Delete each node's weakest edge while it is under the floor, since the rest grow stronger without it."""
    kept = list(graph)
    for node in range(len(graph)):
        while parents := sorted(kept[node]):
            strength = np.where(scorer.data.constraints.required[parents, node], 1, scorer.strengths(node, kept[node]))
            if strength.min() >= floor:
                break
            at_once = max((strength < floor).sum() // 3, 1)  # or a crowded family would take thousands of fits
            kept[node] -= {parents[at] for at in np.argsort(strength, kind="stable")[:at_once]}
    return tuple(kept)
