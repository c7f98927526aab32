"""Shares and counterfactuals against closed forms, and blame in the awkward cases of real incidents."""

import json
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.view import view_of

EDGES = [("load", "queue"), ("disk", "queue"), ("queue", "latency"), ("load", "latency"), ("queue", "alerts")]
TOTAL = {"load": 2 * 3 + 1, "disk": -1 * 3, "queue": 3, "latency": 1}


def service(rows, seed, slope=2, scale=1, **moved):
    """Linear with normal noise. `moved` is added to the noises."""
    noise = dict(zip([*TOTAL, "alerts"], np.random.default_rng(seed).standard_normal((5, rows)), strict=True))
    e = {name: own + moved.get(name, 0) for name, own in noise.items()}
    queue = slope * e["load"] - e["disk"] + scale * e["queue"]
    latency = 50 + 3 * queue + e["load"] + e["latency"]
    return pd.DataFrame(e | {"queue": queue, "latency": latency, "alerts": queue + e["alerts"]})


@pytest.fixture(scope="module")
def normal():
    return service(4000, 0)


@pytest.fixture(scope="module")
def result(normal):
    return cv.fit(normal, EDGES)


def shares(explanation):
    return dict(explanation.causes[["column", "contribution"]].values)


def least_squares(normal, child):
    parents = [source for source, target in EDGES if target == child]
    weights = np.linalg.lstsq(np.column_stack([np.ones(len(normal)), normal[parents]]), normal[child])[0]
    return weights[0], pd.Series(weights[1:], parents)


def exact_shares(normal, new):
    """Each column's mean residual times its total effect, both by least squares."""
    fits = {name: least_squares(normal, name) for name in TOTAL}
    slopes = pd.DataFrame({name: fit[1] for name, fit in fits.items()}, index=list(TOTAL)).fillna(0)
    left = [(new[name] - fit[0] - new[fit[1].index] @ fit[1]).mean() for name, fit in fits.items()]
    return dict(zip(TOTAL, left * np.linalg.inv(np.eye(4) - slopes)[:, -1], strict=True))


@pytest.mark.parametrize("moved", [{"disk": 1}, {"load": 2, "queue": -1}, {"load": 10, "latency": 5}])
def test_shares_are_the_exact_ones_in_a_linear_model(result, normal, moved):
    new = service(500, 1, **moved)
    why, exact = result.explain(new, "latency"), exact_shares(normal, new)
    assert shares(why) == pytest.approx({name: exact[name] for name in moved}, rel=1e-4)
    assert why.change == pytest.approx(new.latency.mean() - normal.latency.mean())
    assert why.leftover == pytest.approx(sum(exact[name] for name in exact if name not in moved), abs=1e-3)


def test_one_row_is_shared_exactly_among_all_its_causes(result, normal):
    new = service(30, 2, queue=6 * (np.arange(30) == 16))
    why = result.explain(new, "latency", row=17)
    assert list(why.causes.column) == ["queue"]
    found = dict(why.columns[["column", "contribution"]].values)
    assert found == pytest.approx(exact_shares(normal, new[16:17]) | {"alerts": 0}, abs=1e-3)
    assert result.explain(new.iloc[16], "latency").to_dict()["causes"] == why.to_dict()["causes"]
    assert list(result.explain(new, row=17).causes.column) == ["queue"]
    assert "Nothing changed" in str(result.explain(new, row=2))


def test_a_changed_slope_splits_the_interaction_as_shapley_does(result):
    why = result.explain(service(4000, 3, slope=4, load=1), "latency")
    alone, together = TOTAL["load"], TOTAL["load"] + 2 * 3
    assert shares(why) == pytest.approx({"load": (alone + together) / 2, "queue": (together - alone) / 2}, abs=0.3)
    assert "response to load" in why.causes.set_index("column").changed["queue"]


def test_a_spread_and_a_change_elsewhere_are_told_apart(result):
    why = result.explain(service(500, 4, scale=2, alerts=3), "latency").to_dict()
    assert [(cause["column"], cause["changed"]) for cause in why["causes"]] == [("queue", ["spread"])]
    assert [cause["column"] for cause in why["elsewhere"]] == ["alerts"]


def test_chance_seldom_gets_a_name_and_intervals_cover(result):
    named = [len(result.explain(service(rows, seed)).causes) for rows in (1, 5, 300) for seed in range(10, 25)]
    assert np.mean(np.greater(named, 0)) <= 0.1
    firsts = [result.explain(service(50, seed, disk=2), "latency").causes.iloc[0] for seed in range(15)]
    assert np.mean([first.low < 2 * TOTAL["disk"] < first.high for first in firsts]) >= 0.8
    assert np.mean([first.high - first.low for first in firsts]) == pytest.approx(2 * 1.645 * 3 / 50**0.5, rel=0.2)


@pytest.mark.parametrize("passes", [lambda x: x, np.sqrt, np.square, lambda x: 3 * np.tanh(x / 3)])
def test_a_column_that_passes_on_a_hundredfold_change_gets_no_blame(passes):
    def rows(count, factor, seed):
        a, b, c = np.random.default_rng(seed).lognormal(0, 0.4, (3, count))
        return pd.DataFrame({"db": factor * a, "api": (api := passes(factor * a) + 0.3 * b), "site": api + 0.3 * c})

    result, new = cv.fit(rows(1000, 1, 0), [("db", "api"), ("api", "site")]), rows(5, 100, 1)
    why = result.explain(new, "site")
    assert shares(why) == pytest.approx({"db": why.change}, rel=0.15)
    assert result.counterfactual(new, {"db": 1}).site.mean() == pytest.approx(
        passes(1) + 0.65, abs=0.5 + why.change / 50
    )


def test_gaps_do_not_pass_the_blame_on(result):
    new = service(600, 5, queue=3)
    why = result.explain(new.mask(np.random.default_rng(0).random(new.shape) < 0.3), "latency")
    assert shares(why) == pytest.approx({"queue": 9}, rel=0.1)
    why = result.explain(new.drop(columns="queue").assign(remark="x"), "latency")
    assert shares(why) == pytest.approx({"queue": 9}, rel=0.1)  # both its effects moved, and in step
    assert "'remark'" in why.notes[0]
    assert "no values of 'queue'" in why.notes[1]


def shop(rows, seed, chances=(0.6, 0.4, 0), errors=0, cut=1):
    rng = np.random.default_rng(seed)
    plan = rng.choice(["free", "paid", "trial"], rows, p=chances)
    units = 100 + 10 * (plan == "paid") + 50 * (plan == "trial") + rng.normal(0, 5, rows)
    price = cut * rng.uniform(9, 11, rows)
    late = units + rng.logistic(0, 4, rows) > 105
    return pd.DataFrame({"plan": plan, "units": units, "price": price, "revenue": price * units, "late": late}).assign(
        errors=errors
    )


@pytest.fixture(scope="module")
def shop_result(tmp_path_factory):
    edges = [("plan", "units"), ("units", "revenue"), ("price", "revenue"), ("units", "late")]
    cv.fit(shop(1500, 0), edges).save(path := tmp_path_factory.mktemp("shop") / "result.json")
    return cv.load(path)


def test_categories_as_causes_and_as_the_target(shop_result):
    new = shop(1500, 1, (0.1, 0.9, 0))
    assert shares(shop_result.explain(new, "revenue")) == pytest.approx({"plan": 0.5 * 10 * 10}, rel=0.1)
    why = shop_result.explain(new, "late")
    assert shares(why) == pytest.approx({"plan": why.change}, abs=0.05)
    assert why.change == pytest.approx(new.late.mean() - shop(1500, 0).late.mean())


def test_a_level_never_seen_gets_the_blame_for_what_follows_it(shop_result):
    why = shop_result.explain(shop(300, 2, (0.3, 0.2, 0.5)), "revenue")
    assert shares(why) == pytest.approx({"plan": why.change}, rel=0.1)
    assert why.causes.changed[0] == "new level 'trial'"


def test_a_product_holds_for_combinations_never_seen(shop_result):
    new = shop(200, 3, cut=0.2)
    assert shares(shop_result.explain(new, "revenue")) == pytest.approx({"price": -8 * 104}, rel=0.02)
    with pytest.warns(UserWarning, match="outside the range"):
        assert shop_result.counterfactual(new, {"price": 30}).revenue.to_numpy() == pytest.approx(
            30 * new.units, rel=1e-4
        )


def test_a_column_that_was_constant_is_named():
    result = cv.fit(service(300, 0).assign(errors=0, region="west"), EDGES)
    new = service(5, 1).assign(errors=[0, 0, 7, 9, 9], region="west")
    for target in ("latency", None, "errors"):
        why = result.explain(new, target)
        assert (list(why.causes.column), why.causes.changed[0]) == (
            ["errors"],
            "was always 0; now 7 and more in 3 rows",
        )
    assert why.change == 5


def marked(result, **marks):
    graph = result._record.graph
    graph = replace(graph, edges=tuple(replace(edge, **marks) for edge in graph.edges))
    return cv.Result(view_of(replace(result._record, graph=graph)))


@pytest.mark.parametrize("edge", [("disk", "queue"), ("queue", "disk")])
def test_an_open_edge_is_turned_to_the_fewest_changes_and_both_ends_are_named(normal, edge):
    result = marked(cv.fit(normal[["disk", "queue"]], [edge]), oriented_by="none")
    why = result.explain(service(2000, 6, disk=2)[["disk", "queue"]], "queue")
    assert shares(why) == pytest.approx({"disk": -2}, rel=0.1)
    assert why.causes.candidates[0] == "queue"


def test_a_learned_direction_yields_to_one_change_but_a_given_one_does_not(normal):
    given, new = cv.fit(normal[["disk", "queue"]], [("queue", "disk")]), service(2000, 6, disk=2)[["disk", "queue"]]
    assert set(given.explain(new).causes.column) == {"disk", "queue"}
    why = marked(given, oriented_by="data").explain(new)
    assert (list(why.causes.column), why.causes.candidates[0]) == (["disk"], "queue")


def test_a_doubtful_edge_names_its_other_end(result):
    why = marked(result, support="doubtful").explain(service(500, 7, disk=2), "queue")
    assert (list(why.causes.column), why.causes.candidates[0]) == (["disk"], "queue")


def test_rows_are_held_against_their_own_domain():
    sites = pd.concat([service(800, 0).assign(site="a"), service(800, 1, queue=2).assign(site="b")])
    result, new = cv.fit(sites, EDGES, domain="site", reference="a"), service(400, 2, queue=2)
    assert result.explain(new.assign(site="b"), "latency").causes.empty
    assert result.explain(new, "latency", domain="b").change == pytest.approx(0, abs=1.5)
    why = result.explain(new, "latency")
    assert why.change == pytest.approx(6, abs=1.5)
    assert len(why.causes)
    assert "reference domain" in why.notes[0]


def test_counterfactuals_are_the_exact_ones_in_a_linear_model(result, normal):
    rows = service(40, 8, disk=np.arange(40) / 4).set_axis(np.arange(40)[::-1]).assign(remark="kept")
    rows.loc[3, "alerts"] = np.nan
    expected = rows.assign(load=1.5)
    for name in ("queue", "latency", "alerts"):
        slopes = least_squares(normal, name)[1]
        expected[name] += (expected[slopes.index] - rows[slopes.index]) @ slopes
    pd.testing.assert_frame_equal(result.counterfactual(rows, do={"load": 1.5}), expected, atol=1e-4)
    pd.testing.assert_frame_equal(result.counterfactual(rows, {"load": rows.load[::-1]}), rows, atol=1e-4)


def test_counterfactual_levels_keep_their_spelling(shop_result):
    rows = shop(400, 4, (0.5, 0.4, 0.1))
    paid = shop_result.counterfactual(rows, {"plan": "paid"})
    assert (paid.dtypes == rows.dtypes).all()
    assert (paid.units - rows.units).groupby(rows.plan).mean().to_numpy() == pytest.approx([10, 0, -40], abs=1.5)
    assert paid.late[rows.plan == "free"].ge(rows.late[rows.plan == "free"]).all()
    pd.testing.assert_frame_equal(paid[rows.plan == "paid"], rows[rows.plan == "paid"])


def test_a_hidden_cause_that_moved_is_named_and_one_of_its_effects_is_told_from_it():
    def rows(count, seed, hidden=0, a=0):
        noise = np.random.default_rng(seed).standard_normal((7, count))
        frame = pd.DataFrame(np.outer(noise[6] + hidden, [1, -1.5, 1, 2, 1, 1]) + noise[:6].T, columns=list("abcdey"))
        return frame.assign(a=frame.a + a, y=frame.y + frame.a + a)

    result = cv.fit(rows(2000, 0), [("a", "y"), *(("h", name) for name in "abcdey")], hidden=["h"])
    why = result.explain(rows(400, 1, hidden=1), "y")
    assert shares(why) == pytest.approx({"h": 2}, rel=0.2)
    assert why.to_dict()["causes"][0]["hidden"]
    for size in (1.5, 30):
        assert shares(result.explain(rows(400, 2, a=size), "y")) == pytest.approx({"a": size}, rel=0.2)
    assert result.explain(new := rows(400, 3), "y").causes.empty
    assert result.counterfactual(new, {"a": new.a / 2}).y.to_numpy() == pytest.approx(new.y - new.a / 2, abs=0.25)


def series(rows, seed, first=0, moved=0.0):
    noise, x, y = np.random.default_rng(seed).standard_normal((3, rows + 1)), np.zeros(rows + 1), np.zeros(rows + 1)
    for t, push in enumerate(np.broadcast_to(moved, rows), 1):
        x[t] = 0.6 * x[t - 1] + noise[0, t] + push
        y[t] = 0.5 * y[t - 1] + x[t - 1] + noise[1, t]
    return pd.DataFrame({"t": first + np.arange(rows), "x": x[1:], "y": y[1:], "stock": np.cumsum(y + noise[2])[1:]})


def test_a_change_is_followed_through_time():
    result = cv.learn(series(2000, 0), time="t", lags=1, mechanism="linear")
    new = series(300, 1, 2000, moved=1.0)
    why = result.explain(new.sample(frac=1, random_state=0), "y")
    assert shares(why) == pytest.approx({"x": 1 / 0.4 / 0.5}, rel=0.15)
    assert result.explain(series(300, 2, 2000), "y").causes.empty
    calm = series(300, 1, 2000)
    undone = result.counterfactual(new, {"x": calm.x})
    assert np.abs(undone.y - calm.y).max() < 0.4
    assert np.abs(undone.stock - calm.stock).max() < 0.1 * np.abs(new.stock - calm.stock).max()
    spike = series(20, 3, 2000, moved=9 * (np.arange(20) == 9))
    assert result.explain(spike, "y", row=11).causes.column[0] == "x@1"


def test_a_trend_is_put_down_to_the_calendar():
    rows = series(700, 0).drop(columns="stock").eval("y = y + t / 50")
    result = cv.learn(rows[:600], time="t", lags=1, mechanism="linear")
    assert shares(result.explain(rows[600:], "y")) == pytest.approx({"@trend": 350 / 50}, rel=0.15)
    assert result.explain(rows[600:]).causes.empty


def test_subjects_levels_belong_to_their_column():
    def visits(subjects, each, seed, moved=0):
        rng, who = np.random.default_rng(seed), np.repeat(np.arange(subjects), each)
        dose = rng.standard_normal(len(who)) + rng.standard_normal(subjects)[who]
        return pd.DataFrame(
            {
                "who": who,
                "dose": dose,
                "pain": dose + rng.uniform(-1, 1, len(who)) + rng.standard_normal(subjects)[who] + moved,
            }
        )

    result = cv.learn(visits(200, 8, 0), subject="who", require=[("dose", "pain")])
    assert shares(result.explain(visits(100, 8, 1, moved=1.5), "pain")) == pytest.approx({"pain": 1.5}, rel=0.2)
    assert sum(len(result.explain(visits(20, each, seed), "pain").causes) for each in (1, 8) for seed in range(5)) <= 1


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r, new: r.explain(new.drop(columns="latency"), "latency"), "no values of the target 'latency'"),
        (lambda r, new: r.explain(new.add_prefix("other"), "latency"), "none of the result's columns"),
        (lambda r, new: r.explain(new, "latncy"), "nearest is 'latency'"),
        (lambda r, new: r.explain(new, "latency", row=0), "5 rows, counted from 1"),
        (lambda r, new: r.explain(new[:0]), "no rows"),
        (lambda r, new: r.explain(new, domain="a"), "without domains"),
        (lambda r, new: r.counterfactual(new, {}), "do takes a dict"),
        (lambda r, new: r.counterfactual(new, {"load": [1, 2]}), "2 values for 5 rows"),
        (lambda r, new: r.counterfactual(new, {"load": "high"}), "holds numbers"),
    ],
)
def test_bad_input_is_named(result, ask, message):
    with pytest.raises(cv.InputError, match=message):
        ask(result, service(5, 0))


def test_a_result_without_a_baseline_uses_its_model(result):
    older = cv.Result(view_of(replace(result._record, summaries=None)))
    assert shares(older.explain(service(500, 1, disk=1), "latency")) == pytest.approx({"disk": -3}, rel=0.15)


@pytest.mark.needs("dot")
def test_the_command_prints_and_draws(cli, normal, tmp_path):
    odd = '<b>"$queue$ & co'
    cv.fit(
        normal[:500].rename(columns={"queue": odd}),
        pd.DataFrame(EDGES, columns=["source", "target"]).replace("queue", odd),
    ).save("r.json")
    service(100, 9, queue=3).rename(columns={"queue": odd}).to_csv("new.csv", index=False)
    files = [f"-owhy.{suffix}" for suffix in ("html", "svg", "png", "dot", "csv", "json")]
    done = cli("explain", "r.json", "new.csv", "latency", *files)
    assert done.status == 0
    assert [line.split()[0] for line in done.out.splitlines()[1:]] == ["column", odd.split()[0], "left"]
    printed = json.loads(cli("explain", "r.json", "new.csv", "latency", "--json").out)
    assert printed == json.loads((tmp_path / "why.json").read_text())
    assert printed["causes"][0]["contribution"] + printed["leftover"] == pytest.approx(printed["change"])
    assert printed["causes"][0]["path"] == [odd, "latency"]
    assert odd not in (tmp_path / "why.html").read_text()
    assert odd in set(ET.parse(tmp_path / "why.svg").getroot().itertext())
    assert cli("explain", "r.json", "new.csv", "--row", 3, "-o", "row.html").status == 0
    assert "would be overwritten" in cli("explain", "r.json", "new.csv", "-o", "new.csv").err


def test_an_arrow_yields_to_the_new_rows_only_as_far_as_its_chance_allows(normal):
    given, new = cv.fit(normal[["disk", "queue"]], [("queue", "disk")]), service(2000, 6, disk=2)[["disk", "queue"]]
    named = marked(given, oriented_by="name", p_arrow=0.9).explain(new).causes
    assert (list(named.column), named.candidates[0]) == (["disk"], "queue")
    assert len(marked(given, oriented_by="name", p_arrow=0.99).explain(new).causes) == 2
