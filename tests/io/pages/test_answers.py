"""The pages of an explanation, a fitted graph and an effect, in a browser."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalvae as cv

pytestmark = pytest.mark.needs("chromium")
on_any_screen = pytest.mark.parametrize("tab", ["desktop", "phone"], indirect=True)
CONFOUNDERS = [f"c{k}" for k in range(8)]


def study(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(500, 8)), columns=CONFOUNDERS)
    table["dose"] = 0.5 * table.sum(axis=1) + rng.normal(size=500) + shift
    table["gain"] = 10 + 2 * table.dose + table[CONFOUNDERS].sum(axis=1) + rng.normal(size=500)
    return table


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    study(0).to_csv(folder / "data.csv", index=False)
    (folder / "k.toml").write_text('tiers = [["c*"], ["dose"]]\nafter = ["gain"]\nlabels = {gain = "Weight <gain>"}')
    return cv.learn(folder / "data.csv", mechanism="linear", hidden="off", knowledge=folder / "k.toml")


def opening(page):
    """The first sentence, which must be on the first screen of a page that does not scroll sideways."""
    box, screen = page.locator(".answer").first.bounding_box(), page.viewport_size
    assert box["y"] + box["height"] < screen["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]
    return page.locator(".answer").first.inner_text()


@on_any_screen
def test_an_explanation_opens_with_the_change_its_baseline_and_its_origin(opened, result):
    new = study(1, shift=3)
    said = opening(opened(result.explain(new, "gain")))
    now, normal = map(float, re.search(r"Weight <gain> averages ([\d.]+), against ([\d.]+)", said).groups())
    assert (now, normal) == pytest.approx((new.gain.mean(), study(0).gain.mean()), abs=0.01)
    assert "500 new rows" in said and "90% interval" in said and "origin is dose" in said


@on_any_screen
def test_a_fitted_graph_opens_with_its_verdict_and_takes_no_corrections(opened):
    page = opened(cv.fit(study(0), [("c0", "dose"), ("c0", "gain")], mechanism="linear"))
    assert re.match("The data contradict .* lacks 1 edge .* (dose and gain|gain and dose) share 90%", opening(page))
    page.locator("#edge-table tbody tr").first.click()
    assert page.locator("#correct, .choices").count() == 0


@on_any_screen
def test_an_effect_opens_with_its_sentence_and_draws_the_adjusted_columns_as_one(opened, result):
    effect = result.effect("dose", "gain", level=0.95)
    page = opened(effect)
    assert opening(page) == effect.sentence and "Weight <gain>" in page.inner_text("h1")
    assert "90%" not in page.inner_text("body") and set(effect.adjusted_for) == set(CONFOUNDERS)
    assert page.locator("#drawing .node").count() == 3 and page.locator("#drawing .edge").count() == 3


@pytest.mark.parametrize("atop_the_report", [False, True])
def test_the_commands_on_a_page_give_its_effect_again(cli, opened, result, atop_the_report):
    effect = result.effect("dose", "gain", from_=-1, to=1, level=0.8)
    page = opened(result, effects=[effect]) if atop_the_report else opened(effect)
    for line in page.inner_text("#reproduce code").splitlines():
        assert cli(*shlex.split(line)[1:]).status == 0
    again = Path("report.html" if atop_the_report else "effect.html").read_text()
    assert effect.sentence in html.unescape(again)


def test_a_report_refuses_the_effect_of_another_result(cli, result):
    effect = result.effect("dose", "gain")
    other = cv.fit(study(1), [("dose", "gain")], mechanism="linear")
    effect.save("effect.json")
    for name, own in (("same.json", result), ("other.json", other)):
        own.save(name)
    assert cli("show", "same.json", "--effect", "effect.json", "-o", "r.html").status == 0
    assert "from another result" in cli("show", "other.json", "--effect", "effect.json", "-o", "r.html").err
    with pytest.raises(cv.InputError, match="from another result"):
        other.save("r.html", effects=[effect])
