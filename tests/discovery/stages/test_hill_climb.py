"""Settling where causes interact."""

import causalvae as cv
from causalvae._data.table import Column, Table
from causalvae._discovery.stages.hill_climb import add_unscreened_causes, hill_climb
from causalvae._graph.dags import changed
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.score import Scorer


def test_a_cause_that_leaves_no_trace_in_the_residual_is_found_by_refitting():
    simulation = cv.simulate(mechanism="mlp", seed=11)
    names, edges = sorted(simulation.data), simulation.truth
    data = Data.of(Table(tuple(map(Column, names)), simulation.data[names].to_numpy()), Constraints.none(len(names)))
    truth = tuple(frozenset(map(names.index, edges.source[edges.target == name])) for name in names)
    scorer, lacking = Scorer(data, data.values, False), changed(truth, {5: truth[5] - {4, 14}})
    assert 4 in truth[5] - hill_climb(scorer, lacking, [5], Monitor())[5]
    found = add_unscreened_causes(scorer, lacking, Monitor())
    assert 4 in found[5] <= truth[5] and found[:5] + found[6:] == truth[:5] + truth[6:]
