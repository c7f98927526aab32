import json

import numpy as np
import pandas as pd
import pytest

import causalvae as cv


@pytest.fixture
def sites(cli, monkeypatch):
    """North and east are alike. In the south, `reading` is moved and `ward` is mostly "c"."""
    monkeypatch.setitem(cv.DannClassifier.__init__.__kwdefaults__, "steps", 200)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["signal", "reading", "other"])
    table["site"] = np.tile(["north", "east", "south"], 400)
    south = table.site == "south"
    table["ward"] = np.where(south & (rng.random(1200) < 0.5), "c", rng.choice(list("abc"), 1200))
    table["ill"] = np.where(table.signal > 0, "yes", "no")
    table.loc[south, "reading"] += 3
    table.to_csv("sites.csv", index=False)
    return table


def test_pairs_and_the_columns_behind_them(cli, sites):
    done = cli("shift", "sites.csv", "--domain", "site", "--json")
    pairs = {frozenset((pair["a"], pair["b"])): pair for pair in json.loads(done.out)["pairs"]}
    alike, apart = pairs[frozenset(("north", "east"))], pairs[frozenset(("north", "south"))]
    assert len(pairs) == 3 and alike["a_distance"] < alike["chance"] and alike["columns"] == []
    assert apart["a_distance"] > 1.6 and [column["column"] for column in apart["columns"]] == ["reading", "ward"]
    assert "within chance" in cli("shift", "sites.csv", "--domain", "site").out


def test_a_column_that_one_file_lacks_is_no_evidence(cli, sites):
    sites[sites.site == "north"].drop(columns="site").to_csv("north.csv", index=False)
    sites[sites.site == "east"].drop(columns=["site", "other"]).to_csv("east.csv", index=False)
    (pair,) = json.loads(cli("shift", "north.csv", "east.csv", "--json").out)["pairs"]
    assert (pair["a"], pair["b"], pair["not_compared"]) == ("north", "east", ["other"]) and pair["a_distance"] < 0.15


def test_labels_are_carried_without_reading_the_other_domains_labels(cli, sites):
    sites.assign(ill=sites.ill.where(sites.site == "north")).to_csv("blank.csv", index=False)
    asked = "--domain", "site", "--label", "ill", "--reference", "north"
    shown = cli("shift", "blank.csv", *asked, "-o", "blind.csv").out
    assert "vacuous" in shown and "--beta" in shown and "Accuracy" not in shown
    bounds = json.loads(cli("shift", "sites.csv", *asked, "--beta", 0.1, "-o", "seen.csv", "--json").out)["bounds"]
    blind, seen = pd.read_csv("blind.csv"), pd.read_csv("seen.csv")
    pd.testing.assert_frame_equal(blind.drop(columns="ill"), seen.drop(columns="ill"))
    np.testing.assert_allclose(seen.signal, sites.signal[sites.site != "north"])
    accuracy = (seen.predicted_ill == seen.ill).groupby(seen.site).mean()
    assert {bound["domain"]: bound["accuracy"] for bound in bounds} == pytest.approx(accuracy.to_dict())
    assert accuracy.min() > 0.9
    terms = "source_risk", "risk_sampling", "divergence", "divergence_sampling"
    assert bounds[0]["total"] == pytest.approx(0.1 + sum(bounds[0][term] for term in terms))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--domain"),
        ("--domain sit", "'site'"),
        ("--domain site -o p.csv", "--label"),
        ("--domain site --label ill", "--reference"),
        ("--domain site --label il --reference north", "'ill'"),
        ("--domain site --label ill --reference nort", "'north'"),
        ("--domain site --label site --reference north", "--label"),
        ("--domain site --label signal --reference north", "--label"),
        ("--domain site --label ill --reference north --beta 3", "--beta"),
        ("--domain site --label ill --reference north -o sites.csv", "overwritten"),
    ],
)
def test_bad_input(cli, sites, arguments, message):
    done = cli("shift", "sites.csv", *arguments.split())
    assert done.status == 2 and message in done.err
