import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalvae as cv
from causalvae._lab.recipe import MECHANISMS, NOISES
from causalvae.cli.main import run


def graph_of(simulation):
    return nx.from_pandas_edgelist(simulation.truth, create_using=nx.DiGraph)


def regress(data, target, causes):
    design = np.column_stack([data[causes], np.ones(len(data))])
    coefficients = np.linalg.lstsq(design, data[target], rcond=None)[0]
    return coefficients[:-1], data[target].to_numpy() - design @ coefficients


def parents(simulation, node):
    return list(simulation.truth.source[simulation.truth.target == node])


@pytest.mark.parametrize("graph", ["erdos-renyi", "scale-free"])
@pytest.mark.parametrize(("nodes", "per_node", "edges"), [(30, 2, 60), (20, 4, 80), (4, 9, 6), (10, 0.5, 5), (5, 0, 0)])
def test_graphs_are_dags_with_the_edges_asked_for(graph, nodes, per_node, edges):
    simulation = cv.simulate(nodes=nodes, rows=10, edges_per_node=per_node, graph=graph)
    assert len(simulation.truth) == edges
    assert nx.is_directed_acyclic_graph(graph_of(simulation))


def test_scale_free_graphs_have_hubs():
    def largest_degree(graph):
        return max(degree for _, degree in graph_of(cv.simulate(nodes=200, rows=5, graph=graph)).degree)

    assert largest_degree("scale-free") > 1.8 * largest_degree("erdos-renyi")


@pytest.mark.parametrize("units", ["arbitrary", "standard", "raw"])
def test_least_squares_recovers_the_stated_slopes(units):
    simulation = cv.simulate(nodes=6, rows=40_000, units=units, seed=3)
    for target, edges in simulation.truth.groupby("target"):
        slopes, _ = regress(simulation.data, target, list(edges.source))
        assert slopes == pytest.approx(edges.slope.to_numpy(), rel=0.06)


def test_only_raw_units_give_the_order_away():
    def share_pointing_up(key, **options):
        simulation = cv.simulate(nodes=150, rows=200, **options)
        value = key(simulation.data)
        return np.mean(value[simulation.truth.source].to_numpy() < value[simulation.truth.target].to_numpy())

    assert share_pointing_up(pd.DataFrame.var, units="raw") > 0.9
    assert 0.35 < share_pointing_up(pd.DataFrame.var) < 0.65
    assert 0.35 < share_pointing_up(lambda data: pd.Series(range(150), data.columns)) < 0.65


@pytest.mark.parametrize(
    ("mechanism", "features"),
    [
        ("paper-cos", lambda x, a: a * np.cos(x + 1)),
        ("paper-sin", lambda x, a: 2 * np.sin(a * (x + 0.5)) + a * (x + 0.5)),
    ],
)
def test_the_papers_mechanisms_leave_exactly_the_noise(mechanism, features):
    options = {"nodes": 2, "rows": 50, "units": "raw"}
    linear, bent = cv.simulate(**options), cv.simulate(**options, mechanism=mechanism)
    cause, effect, slope = linear.truth.iloc[0]
    noise = linear.data[effect] - slope * linear.data[cause]
    assert np.allclose(bent.data[effect] - features(bent.data[cause], slope), noise)


@pytest.mark.parametrize(("mechanism", "interacts"), [("gp", False), ("mlp", True)])
def test_only_mlp_parents_interact_and_both_are_nonlinear(mechanism, interacts):
    points = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [2, 0]], dtype=float)
    f = MECHANISMS[mechanism](points, np.ones(2), np.ones((1, 2)), np.random.default_rng(0))
    assert (abs(f[3] - f[2] - f[1] + f[0]) > 1e-3) == interacts
    assert abs(f[4] - 2 * f[1] + f[0]) > 1e-3


@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_standard(noise):
    sample = NOISES[noise](100_000, np.random.default_rng(0))
    assert (sample.mean(), sample.std()) == pytest.approx((0, 1), abs=0.06)


def test_the_seed_fixes_the_table_and_rows_do_not_change_the_model():
    assert cv.simulate(seed=1).data.equals(cv.simulate(seed=1).data)
    assert not cv.simulate(seed=1).truth.equals(cv.simulate(seed=2).truth)
    assert cv.simulate(rows=10, units="raw").truth.equals(cv.simulate(rows=500, units="raw").truth)


def test_awkward_readings():
    clean = cv.simulate(rows=2000)
    skewed = cv.simulate(rows=2000, skewed=0.5).data
    assert skewed.rank().equals(clean.data.rank())
    assert (skewed.skew().abs() > 1).sum() == 10
    assert (cv.simulate(rows=2000, outliers=0.01).data != clean.data).mean(axis=None) == pytest.approx(0.01, abs=0.002)
    gappy = cv.simulate(rows=2000, missing=0.15)
    assert gappy.data.isna().mean(axis=None) == pytest.approx(0.15, abs=0.01)
    assert gappy.complete.equals(clean.data)


def test_heteroscedastic_noise_follows_the_cause():
    simulation = cv.simulate(nodes=2, rows=2000, heteroscedastic=1)
    cause, effect, _ = simulation.truth.iloc[0]
    _, residual = regress(simulation.data, effect, [cause])
    assert abs(stats.spearmanr(simulation.data[cause], abs(residual)).statistic) > 0.4


def test_a_category_screens_its_children_from_its_parents():
    simulation = cv.simulate(nodes=30, rows=4000, edges_per_node=0.7, categorical=0.4, seed=1)
    data, graph = simulation.data, graph_of(simulation)
    numbers = set(data.select_dtypes("number"))
    assert len(numbers) == 18
    chains = [
        (a, b, c)
        for a, b in graph.edges
        for c in graph.successors(b)
        if b not in numbers and {a, c} <= numbers and graph.in_degree(c) == 1
    ]
    assert chains
    for a, b, c in chains:
        within = data[[a, c]] - data.groupby(b)[[a, c]].transform("mean")
        assert abs(within[a].corr(within[c])) < 0.06


@pytest.mark.parametrize("how", ["mean", "scale", "skew", "slope"])
def test_the_listed_mechanisms_shift_and_no_others(how):
    simulation = cv.simulate(nodes=8, rows=8000, domains=2, shifts=how, shifted=0.25, seed=2)
    data, later = simulation.data, (simulation.data.domain == "d1").to_numpy()
    moved = set()
    for node in data.columns[:-1]:
        _, residual = regress(data, node, parents(simulation, node))
        products = [residual, *(residual * stats.zscore(data[cause]) for cause in parents(simulation, node))]
        checks = [stats.ks_2samp(residual[later], residual[~later])]
        checks += [stats.ttest_ind(one[later], one[~later]) for one in products]
        if min(check.pvalue for check in checks) < 1e-5:
            moved.add(node)
    assert moved == set(simulation.shifts.node)
    assert len(moved) == 2


@pytest.mark.parametrize(("how", "is_affine"), [("reading", True), ("bent", False)])
def test_a_shifted_reading_changes_one_column_in_one_domain(how, is_affine):
    options = {"nodes": 6, "rows": 300, "domains": 3}
    still, shifted = cv.simulate(**options, shifts=()), cv.simulate(**options, shifts=[how])
    assert still.shifts.empty
    changed = (still.data != shifted.data).groupby(still.data.domain).any().stack()
    assert set(changed[changed].index) == set(zip(shifted.shifts.domain, shifted.shifts.node, strict=True))
    domain, node = shifted.shifts.iloc[0, :2]
    before, after = (one.data.loc[one.data.domain == domain, node] for one in (still, shifted))
    assert before.rank().equals(after.rank())
    assert (before.corr(after) > 1 - 1e-9) == is_affine


def test_modalities_are_absent_whole_and_no_row_has_all():
    simulation = cv.simulate(nodes=12, rows=2000, modalities=4, mechanism="mlp")
    seen = pd.DataFrame(
        {name: simulation.data.filter(like=name).count(axis=1) for name in simulation.options["modality"]}
    )
    assert set(seen.to_numpy().ravel()) == {0, 3}
    assert set((seen > 0).sum(axis=1)) == {2, 3}
    assert (seen == 0).mean(axis=None) == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mechanism": "lineer"}, "nearest is 'linear'"),
        ({"nodes": 1}, "--nodes"),
        ({"rows": 10.5}, "whole number"),
        ({"missing": 15}, "--missing"),
        ({"shifts": ["bend"]}, "'bent'"),
        ({"rows": 10**9}, "--rows"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(cv.InputError, match=words):
        cv.simulate(**options)


def test_the_command_writes_a_case_and_keeps_one_that_is_there(tmp_path, capsys):
    command = ["simulate", "-o", str(tmp_path / "case"), "--nodes", "5", "--rows", "40", "--seed", "4"]
    assert run([*command, "--domains", "2"]) == 0
    expected = cv.simulate(nodes=5, rows=40, seed=4, domains=2)
    for name in ("data", "truth", "shifts"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "case" / f"{name}.csv"), getattr(expected, name))
    assert json.loads((tmp_path / "case/options.json").read_text()) == expected.options
    assert run(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run([*command, "--overwrite", "--shifts", "bent"]) == 2
    assert "--domains" in capsys.readouterr().err
    assert run([*command, "--overwrite"]) == 0
    assert sorted(path.name for path in (tmp_path / "case").iterdir()) == ["data.csv", "truth.csv"]
