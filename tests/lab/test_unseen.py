"""Simulated hidden causes and noisy readings, and how a benchmark scores them."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._lab.cases import find_cases
from causalvae._lab.methods import find_methods
from causalvae._lab.trial import Trial, _f1_hidden, run_trial
from causalvae._run import run


def residuals(simulation, with_hidden):
    """Of each column, on its true causes."""
    data = simulation.data.join(simulation.hidden_scores)
    edges = pd.concat([simulation.truth, simulation.hidden.set_axis(["source", "target"], axis=1)][: 1 + with_hidden])
    designs = {name: data[edges.source[edges.target == name]].assign(one=1.0) for name in simulation.data}
    return pd.DataFrame({name: data[name] - x @ np.linalg.lstsq(x, data[name])[0] for name, x in designs.items()})


def largest_correlation(frame):
    return np.abs(np.triu(frame.corr(), 1)).max()


def test_the_stated_hidden_causes_are_all_that_the_graph_lacks():
    simulation = cv.simulate(rows=10_000, hidden=3, wide=1)
    reach = simulation.hidden.groupby("hidden").size()
    assert reach.iloc[:3].between(2, 5).all() and 10 <= reach.iloc[3] <= 16
    assert (
        largest_correlation(residuals(simulation, True))
        < 0.04
        < 0.3
        < largest_correlation(residuals(simulation, False))
    )
    assert simulation.truth[["source", "target"]].equals(cv.simulate().truth[["source", "target"]])


def test_ratings_follow_their_trait_alone_even_where_mechanisms_are_curved():
    simulation = cv.simulate(nodes=14, rows=3000, traits=2, mechanism="gp", categorical=0.5)
    ratings = simulation.data.select_dtypes("integer")
    assert ratings.shape[1] == 10 and set(np.unique(ratings)) == {1, 2, 3, 4, 5}
    assert not set(ratings) & {*simulation.truth.source, *simulation.truth.target}
    for trait, column in simulation.hidden[simulation.hidden.column.isin(ratings.columns)].to_numpy():
        assert abs(simulation.hidden_scores[trait].corr(ratings[column])) > 0.35
    assert len(simulation.truth) + len(simulation.hidden) - 10 + len(simulation.hidden_edges) == 2 * 6
    with pytest.raises(cv.InputError, match="takes 25 columns"):
        cv.simulate(traits=5)


def test_reading_noise_has_the_stated_share_and_is_not_passed_on():
    clean, noisy = (cv.simulate(nodes=6, rows=20_000, reading_noise=share) for share in (0, 0.4))
    noise = noisy.data - clean.data
    assert (noise.var() / noisy.data.var()).to_dict() == pytest.approx(noisy.reading_noise, abs=0.01)
    assert all(0.2 <= share <= 0.4 for share in noisy.reading_noise.values()) and largest_correlation(noise) < 0.03


def test_pairs_that_share_a_cause_are_scored(result_with):
    real = pd.DataFrame({"hidden": ["h"] * 3, "column": list("abc")})
    edges = [("u", "a", 1, 0.5, "data"), ("u", "b", 1, 0.5, "data")]
    assert _f1_hidden(result_with("abc", edges, hidden=["u"]), real) == 0.5
    ends = pd.DataFrame([[0, 1, 0], [1, 0, 1], [0, 2, 0]], list("abc"), list("abc"))  # a <-> b <-o c
    assert _f1_hidden(ends, real) == 0.5


def test_a_written_case_keeps_its_hidden_causes(cli, tmp_path):
    assert cli("simulate", "-o", "case", "--nodes", 6, "--hidden", 2).status == 0
    (case,) = find_cases([str(tmp_path / "case")], 1)
    assert case.load().hidden.to_numpy().tolist() == cv.simulate(nodes=6, hidden=2).hidden.to_numpy().tolist()
    assert run_trial(Trial(case, find_methods([])[0], 0, run))["f1_hidden"] == 0
    assert cli("simulate", "-o", "case", "--overwrite").status == 0 and not (tmp_path / "case/hidden.csv").exists()


def test_fci_is_a_peer():
    pytest.importorskip("causallearn")
    (case,) = find_cases(["hidden-few:nodes=10,edges_per_node=0.5,hidden=2"], 1)
    row = run_trial(Trial(case, find_methods(["fci"])[-1], 0, run))
    assert row["recall"] > 0.5 and "f1_hidden" in row
