import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

import causalvae as cv
from causalvae.dann import Dann, reversal_weight, reverse_gradient
from causalvae.datasets import two_moons


def test_reversal_passes_values_and_negates_gradients():
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    reversed_ = reverse_gradient(x, 0.5)
    (reversed_**2).sum().backward()
    assert reversed_.tolist() == [1, -2] and x.grad.tolist() == [-1, 2]
    assert [reversal_weight(p) for p in (0, 0.1, 1)] == pytest.approx(np.tanh([0, 0.5, 5]))


def test_the_weight_reverses_only_the_extractors_share_of_the_domain_gradient():
    module = Dann(nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(4, 1)).double()
    source, target = torch.randn(7, 3).double(), torch.randn(2, 3).double()
    labels, parameters = torch.arange(7) % 2, [module.extractor.weight, module.domain_head.weight]
    chance = [module.domain_head(module.extractor(x)).sigmoid() for x in (source, target)]
    domain = torch.autograd.grad(-((1 - chance[0]).log().mean() + chance[1].log().mean()) / 2, parameters)
    label = torch.autograd.grad(nn.functional.cross_entropy(module(source), labels), parameters[0])
    extractor, head = torch.autograd.grad(module.loss(source, labels, target, 3), parameters)
    torch.testing.assert_close(extractor, label[0] - 3 * domain[0])
    torch.testing.assert_close(head, domain[1])


def test_no_tensor_is_tied_to_the_cpu():
    module = Dann(nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(4, 1)).to("meta")
    x = torch.empty(5, 3, device="meta")
    assert module.loss(x, torch.empty(5, dtype=torch.long, device="meta"), x, 1).is_meta


def test_reversal_carries_labels_to_turned_moons():
    source, labels, target, hidden_labels = two_moons(seed=1)
    adapted = cv.DannClassifier().fit(source, labels, X_target=target)
    plain = cv.DannClassifier(reversal=0, steps=1000).fit(source, labels, X_target=target)
    assert adapted.score(target, hidden_labels) > max(0.85, plain.score(target, hidden_labels) + 0.08)


def test_reversal_weans_the_classifier_off_a_shifted_column():
    rng = np.random.default_rng(0)
    labels = rng.choice([-1, 1], 500)
    source, target = rng.normal(size=(2, 500, 2)) + np.outer(labels, [1.5, 1])
    target[:, 1] += 2.5
    plain, adapted = (cv.DannClassifier(reversal=weight, steps=800).fit(source, labels, target) for weight in (0, 3))
    assert adapted.score(target, labels) > plain.score(target, labels) + 0.07


def test_sparse_counts_give_the_dense_answer_and_leave_the_process_alone():
    rng = np.random.default_rng(0)
    source, target = rng.poisson(0.05, (2, 300, 40)).astype(float)
    labels = np.where(source[:, :10].sum(axis=1) > 0, "good", "bad")
    state, untouched = torch.random.get_rng_state(), source.copy()
    model = cv.DannClassifier(steps=300)
    dense = model.fit(source, labels, target).predict_proba(target)
    model.fit(sparse.csc_matrix(source), labels, sparse.coo_array(target))
    np.testing.assert_allclose(model.predict_proba(sparse.csr_matrix(target)), dense, atol=1e-4)
    assert model.score(target, np.where(target[:, :10].sum(axis=1) > 0, "good", "bad")) > 0.9
    assert torch.equal(state, torch.random.get_rng_state()) and (source == untouched).all()


@pytest.mark.filterwarnings("ignore")
def test_it_follows_scikit_learns_conventions():
    results = check_estimator(cv.DannClassifier(steps=25), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 0}, "steps"),
        ({"reversal": -1}, "reversal"),
        ({"device": "tpu"}, "device"),
        ({"steps": 60, "learning_rate": 1e9}, "diverged"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(cv.InputError, match=message):
        cv.DannClassifier(**settings).fit(*two_moons()[:3])


def test_a_pipeline_transforms_the_target_rows_or_is_refused():
    source, labels, target, _ = two_moons()
    source, target = 100 * source + 50, 100 * target + 50
    scaler, model = StandardScaler().fit(source), cv.DannClassifier(steps=30)
    expected = model.fit(scaler.transform(source), labels, scaler.transform(target)).predict_proba(source / 100)
    steps = [("scale", StandardScaler()), ("dann", model)]
    nested = Pipeline([steps[0], ("search", GridSearchCV(model, {"hidden": [4]}, cv=2, error_score="raise"))])
    for pipeline, name in ((Pipeline(steps), "dann__X_target"), (nested, "search__X_target")):
        with pytest.raises(cv.InputError, match="transform_input"):
            pipeline.fit(source, labels, **{name: target})
    Pipeline([("scale", "passthrough"), steps[1]]).fit(source, labels, dann__X_target=target)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(cv.InputError, match="transform_input"):
            Pipeline(steps).fit(source, labels, X_target=target)
        routed = Pipeline(steps, transform_input=["X_target"]).fit(source, labels, X_target=target)
    np.testing.assert_array_equal(routed[-1].predict_proba(source / 100), expected)


def test_a_target_of_another_width_is_refused():
    with pytest.raises(cv.InputError, match="3 features"):
        cv.DannClassifier().fit(*two_moons()[:2], X_target=np.ones((5, 3)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is present")
def test_cuda_is_refused_without_a_gpu():
    with pytest.raises(cv.InputError, match="GPU"):
        cv.DannClassifier(device="cuda").fit(*two_moons()[:3])
