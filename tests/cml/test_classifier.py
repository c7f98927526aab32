import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import causalvae as cv


def views(rows, seed):
    """Three independent readings of a class, each ±1 with unit noise in its first column."""
    rng = np.random.default_rng(seed)
    labels = rng.choice([-1, 1], rows)
    return {name: rng.normal(size=(rows, 2)) + np.outer(labels, [1, 0]) for name in ("rna", "scan", "notes")}, labels


@pytest.fixture(scope="module")
def trained():
    """No row has all three."""
    given, labels = views(3000, 0)
    for place, view in enumerate(given.values()):
        view[place::3] = np.nan
    return cv.CmlClassifier(weight=0, steps=200).fit(given, labels)


def test_each_number_of_modalities_reaches_its_bayes_accuracy(trained):
    report = trained.report(*views(3000, 1), chains=3)
    assert report.index.tolist() == [1, 2, 3] and report.pairs.tolist() == [0, 9000, 9000]
    assert report.accuracy.tolist() == pytest.approx(stats.norm.cdf(np.sqrt([1, 2, 3])), abs=0.02)
    assert report.calibration_error.max() < 0.03


def test_vrr_is_the_share_of_removals_that_raise_confidence(trained):
    given, labels = views(1000, 1)
    del given["notes"]
    both = trained.predict_proba(given).max(axis=1)
    raised = np.mean([trained.predict_proba({name: view}).max(axis=1) > both for name, view in given.items()])
    assert trained.report(given, labels).vrr[2] == pytest.approx(raised, abs=0.015)


def test_every_way_of_being_absent_is_the_same(trained):
    given, _ = views(20, 1)
    expected = trained.predict_proba({"scan": given["scan"]})
    blank = {"rna": None, "scan": given["scan"], "notes": np.full((20, 2), np.nan)}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(trained)).predict_proba(blank), expected)
    assert (trained.predict_proba({"notes": blank["notes"]}) == 0.5).all()


@pytest.mark.parametrize("form", ["confidence", "entropy"])
def test_ranking_shrinks_violations(form):
    given, labels = views(1000, 0)

    def excess(weight):
        model = cv.CmlClassifier(form=form, weight=weight, steps=100).fit(given, labels)
        fewer = model.predict_proba({**given, "rna": None}).max(axis=1)
        return np.maximum(fewer - model.predict_proba(given).max(axis=1), 0).mean()

    assert excess(100) < 0.8 * excess(0)


def test_one_table_works_with_scikit_learns_splitters_and_leaves_the_process_alone():
    given, labels = views(600, 0)
    table, state = pd.DataFrame(np.hstack(list(given.values())), columns=list("abcdef")), torch.random.get_rng_state()
    model = cv.CmlClassifier(modalities={"one": ["a", "b"], "two": ["c", "d", "e"]}, steps=50)
    assert cross_val_score(model, table, labels, cv=2).min() > 0.92
    assert 0.8 < model.fit(table, labels).score(table[["a", "b"]], labels) < 0.9
    assert torch.equal(state, torch.random.get_rng_state())


def test_columns_are_held_to_their_names():
    given, labels = views(100, 0)
    frames = {name: pd.DataFrame(view, columns=[f"{name}1", f"{name}2"]) for name, view in given.items()}
    model = cv.CmlClassifier(steps=5).fit(frames, labels)
    with pytest.raises(cv.InputError, match="'scan1' and 'scan2' in fit"):
        model.predict(frames | {"scan": frames["scan"].iloc[:, ::-1]})
    with pytest.raises(cv.InputError, match="different orders"):
        model.predict(frames | {"scan": frames["scan"][::-1]})
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(model.predict_proba(given), model.predict_proba(frames))
    with pytest.raises(cv.InputError, match="feature names"):
        model.fit(list(frames.values()), labels).predict(list(frames.values())[::-1])

    table = pd.concat(frames.values(), axis=1)
    model.set_params(modalities={name: list(frame) for name, frame in frames.items()}).fit(table, labels)
    np.testing.assert_array_equal(model.predict_proba(table.iloc[:, ::-1]), model.predict_proba(table))
    assert list(model.feature_names_in_) == list(table)


@pytest.mark.filterwarnings("ignore")
def test_it_follows_scikit_learns_conventions():
    model = cv.CmlClassifier(steps=25, learning_rate=0.02)
    results = check_estimator(model, on_fail=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []
    check_dataframe_column_names_consistency("CmlClassifier", model)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"scans": np.ones((3, 2))}, "'scan'"),
        ({"scan": np.ones((3, 5))}, "2 columns"),
        ({"scan": np.ones((3, 2)), "rna": np.ones((4, 2))}, "unequal rows"),
        ({"scan": [["a", "b"]]}, "'scan'.*numbers"),
        ({"scan": None}, "No modality"),
        (np.ones((3, 6)), "modalities="),
    ],
)
def test_bad_views_are_named(trained, given, message):
    with pytest.raises(cv.InputError, match=message):
        trained.predict(given)


@pytest.mark.parametrize("settings", [{"form": "off"}, {"weight": -1}, {"hidden": 1.5}, {"device": "tpu"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(cv.InputError, match=next(iter(settings))):
        cv.CmlClassifier(**settings).fit(*views(20, 0))
