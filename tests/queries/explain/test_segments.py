"""Where a change lies, which slopes changed, and blame on a graph that lacks an edge."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv

REGIONS = ["east", "north", "south", "west"]


def visits(rows, seed, hit=(), drop=0.15, by_region=0.0):
    rng = np.random.default_rng(seed)
    region, device = rng.choice(REGIONS, rows), rng.choice(["phone", "desk"], rows)
    chance = 0.25 + 0.1 * (device == "desk") + by_region * (region == "east") - drop * np.isin(region, hit)
    bought = rng.random(rows) < chance
    spent = 10 + 5 * bought + rng.normal(size=rows)
    return pd.DataFrame({"region": region, "device": device, "bought": bought, "spent": spent})


@pytest.fixture(scope="module", params=[0.0, 0.1], ids=["unlinked region", "region as a cause"])
def shop(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "graph.txt"
    path.write_text("device -> bought -> spent\n" + ("region -> bought" if request.param else "region"))
    return cv.fit(visits(8000, 0, by_region=request.param), path), request.param


@pytest.mark.parametrize("hit", [["west"], ["north", "west"]])
def test_the_segment_of_a_change_is_named(shop, hit):
    result, by_region = shop
    for seed in range(1, 4):
        why = result.explain(visits(3000, seed, hit, by_region=by_region), "spent")
        cause = why.to_dict()["causes"][0]
        assert (cause["column"], sorted(cause["segment"]["region"])) == ("bought", hit)
        assert cause["description"].startswith("share of True -1") and "where region is" in str(why)


def test_no_segment_is_named_for_a_change_everywhere_or_for_none(shop):
    result, by_region = shop
    news = [visits(2000, seed, hit, 0.1, by_region) for seed in range(1, 7) for hit in ([], REGIONS)]
    causes = [cause for new in news for cause in result.explain(new).to_dict()["causes"]]
    assert len(causes) >= 6 and sum(cause["segment"] is not None for cause in causes) <= 1


def test_a_segment_of_a_number_is_in_its_units_and_may_be_a_domain():
    result = cv.fit(visits(2000, 0), [("device", "bought"), ("bought", "spent")], domain="region")
    new = visits(800, 1)
    cause = result.explain(new.assign(spent=new.spent - 2 * (new.region == "south")), "spent").to_dict()["causes"][0]
    assert cause["segment"] == {"region": ["south"]}
    assert float(cause["description"].split()[1]) == pytest.approx(-2, abs=0.25)


def test_a_second_changed_slope_is_corrected_once_for_the_number_of_parents():
    def rows(count, seed, changes=(0, 0)):
        x = np.linalg.qr(np.random.default_rng(seed).standard_normal((count, 7)))[0] * count**0.5  # so z is exact
        return pd.DataFrame(x[:, :6], columns=list("abcdef")).assign(y=x.sum(axis=1) + x[:, :2] @ changes)

    result = cv.fit(rows(8000, 0), [(name, "y") for name in "abcdef"], mechanism="linear")
    for seed in range(1, 4):  # one correction for six parents asks for a z of 2.64, and two ask for 3.2
        for z, words in ((3.1, "response to a and b"), (2.2, "response to a")):
            assert result.explain(rows(400, seed, (0.4, z / 400**0.5))).causes.changed[0].endswith(words)


def test_a_missing_edge_does_not_pass_the_blame_on(tmp_path):
    def rows(count, seed, moved=0):
        price, visits, sales = np.random.default_rng(seed).standard_normal((3, count))
        price += moved
        visits -= 0.2 * price
        return pd.DataFrame({"price": price, "=visits": visits, "sales": sales + visits - 2 * price})

    cv.fit(rows(2000, 0), [("price", "=visits"), ("=visits", "sales")]).save(tmp_path / "r.json")
    result = cv.load(tmp_path / "r.json")
    why = result.explain(rows(300, 1, moved=1), "sales")
    assert dict(why.causes[["column", "contribution"]].values) == pytest.approx({"price": -2.2}, rel=0.15)
    assert "lacks price -> sales" in why.notes[0]

    new = rows(300, 2)
    result.explain(new.assign(**{"=visits": new["=visits"] + 1})).save(tmp_path / "why.csv")
    assert "\n'=visits," in (tmp_path / "why.csv").read_text()


def test_drift_in_a_series_without_a_time_column_does_not_outrank_a_fault():
    def rows(seed, fault=0):
        rng = np.random.default_rng(seed)
        memory = rng.standard_normal((300, 8)).cumsum(axis=0) + rng.normal(0, 30, 8)
        return pd.DataFrame(memory).add_prefix("memory").assign(cpu=rng.standard_normal(300) + fault)

    result = cv.fit(rows(0), nx.empty_graph(list(rows(0)), nx.DiGraph), mechanism="linear")
    assert [result.explain(rows(seed, fault=2)).causes.column[0] for seed in (1, 2, 3)] == ["cpu"] * 3
