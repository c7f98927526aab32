import inspect
import json
from dataclasses import fields

import numpy as np
import pytest

import causalvae as cv
from causalvae._monitor import Monitor
from causalvae._run import run
from causalvae._settings import Settings


def test_learn_takes_every_setting_by_keyword_and_documents_it():
    _, *options = inspect.signature(cv.learn).parameters.values()
    assert {option.name: option.default for option in options} == {f.name: f.default for f in fields(Settings)}
    assert all(option.kind is option.KEYWORD_ONLY and f" {option.name}: " in cv.learn.__doc__ for option in options)


def test_python_forms_become_the_texts_of_the_flags():
    settings = Settings(ignore=[3, "id"], missing={"a": [0, -9]}, forbid=[("a", "b"), "c->d"], seed=np.int64(4))
    assert (settings.ignore, settings.missing, settings.forbid) == (("3", "id"), ("a=0", "a=-9"), ("a->b", "c->d"))
    assert Settings(**json.loads(json.dumps(settings.to_dict()))) == settings


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "pc"}, "--method takes one of 'dag-gnn'"),
        ({"seed": 1.5}, "--seed takes a whole number"),
        ({"min_strength": 2}, "--min-strength takes a number from 0 to 1"),
        ({"time_limit": float("nan")}, "--time-limit"),
        ({"standardize": "no"}, "True or False"),
        ({"forbid": [("a", "b", "c")]}, "texts or pairs"),
        ({"threshold": 0.1}, "--threshold does not apply to --method dag-gnn"),
        ({"method": "notears", "mechanism": "linear"}, "--mechanism does not apply"),
        ({"method": "notears", "domain": "a"}, "--domain does not apply"),
        ({"method": "notears", "device": "cuda"}, "runs on the CPU"),
        ({"method": "notears-mlp", "loss": "l2"}, "use --method notears"),
        ({"min_stability": 0.5}, "Add --bootstrap"),
        ({"bootstrap": 1}, "at least 2"),
        ({"bootstrap": 5, "jobs": 0}, "--jobs"),
        ({"bootstrap": 5, "jobs": 2, "scheduler": "somewhere"}, "Drop one"),
        ({"cml": "entropy"}, "only to modalities"),
        ({"target": "A"}, "nearest is 'a'"),
        ({"target": "a", "ignore": "a"}, "not in the graph"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_an_error(options, words, chain):
    with pytest.raises(cv.InputError) as caught:
        cv.learn(chain, **options)
    assert words in str(caught.value)


def test_an_empty_graph_is_said_in_words():
    result = cv.learn(np.random.default_rng(0).normal(size=(200, 3)), mechanism="linear")
    assert result.edges.empty and any("No edges" in note for note in result.notes)
    assert any("straight lines" in note for note in result.notes)


def test_an_interrupted_run_says_so(chain):
    monitor = Monitor(progress=lambda stage, done: stage != "Reading" and monitor.interrupt())
    notes = run(chain, Settings(bootstrap=4), monitor).notes
    assert any("interrupted" in note and "best graph so far" in note for note in notes)
    assert any("Too few resamples" in note for note in notes)
