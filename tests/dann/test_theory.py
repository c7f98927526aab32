import math

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.tree import DecisionTreeClassifier

from causalvae import InputError
from causalvae.dann import ben_david_bound, h_divergence, proxy_a_distance


def two_samples(rows=800, columns=4):
    return np.random.default_rng(0).normal(size=(2, rows, columns))


def test_h_divergence_of_thresholds_is_twice_the_largest_kolmogorov_distance():
    a, b = two_samples()
    a, b = a.round(1), (b[:130] - [0, 0.4, 0, 0]).round(1)
    expected = 2 * max(stats.ks_2samp(x, y).statistic for x, y in zip(a.T, b.T, strict=True))
    assert h_divergence(a, b) == pytest.approx(expected) == h_divergence(b, a)


def test_a_rich_class_separates_alike_samples_but_not_on_held_out_rows():
    a, b = two_samples()
    assert h_divergence(a, b, classifier=DecisionTreeClassifier(random_state=0)) == 2
    assert proxy_a_distance(a, b) < 0.12


@pytest.mark.parametrize("gap", [0.5, 1.5, 3, 12])
def test_a_distance_of_two_normals_is_that_of_the_bayes_classifier(gap):
    a, b = two_samples()
    assert proxy_a_distance(a, b + np.array([gap, 0, 0, 0])) == pytest.approx(4 * stats.norm.cdf(gap / 2) - 2, abs=0.12)


@pytest.mark.parametrize("change", ["spread", "shape", "correlation"])
def test_a_distance_sees_more_than_means(change):
    a, b = two_samples()
    b[:, 0] = {
        "spread": 2 * b[:, 0],
        "shape": -np.log(stats.norm.cdf(b[:, 0])) - 1,
        "correlation": 0.8 * b[:, 1] + 0.6 * b[:, 0],
    }[change]
    assert proxy_a_distance(a, b) > 0.35


def test_unequal_sizes_and_gaps_are_no_evidence():
    a, b = (sample @ np.triu(np.ones((4, 4))) for sample in two_samples(rows=3000))
    a[np.random.default_rng(1).random(a.shape) < 0.4] = b[:, 3] = np.nan
    untouched = a.copy()
    assert proxy_a_distance(a, b[:600]) < 0.15
    np.testing.assert_array_equal(a, untouched)


def test_sparse_and_wide_samples_give_the_dense_answer():
    a, b = np.random.default_rng(0).poisson(0.1, (2, 60, 250))
    b[:, :30] *= 0
    assert proxy_a_distance(sparse.coo_matrix(a), sparse.csc_array(b)) == proxy_a_distance(a, b) > 0.3


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (np.ones((9, 2)), np.ones((9, 3)), "same columns"),
        ([1, 2], [1, 2], "4 rows"),
        ([np.inf] * 5, [1] * 5, "infinity"),
    ],
)
def test_unusable_samples_are_refused(a, b, message):
    with pytest.raises(InputError, match=message):
        proxy_a_distance(a, b)


def test_the_bound_term_by_term():
    terms = {"source_risk": 0.05, "divergence": 0.1, "vc_dimension": 3, "beta": 0.02, "delta": 4 / math.e**5}
    bound = ben_david_bound(rows=15_000, **terms)  # 2m/d = 10⁴ and log(4/δ) = 5
    assert (bound.risk_sampling, bound.divergence_sampling) == pytest.approx((0.097476, 0.186565), abs=1e-6)
    assert bound.total == pytest.approx(0.454041, abs=1e-5)
    assert not bound.vacuous and "vacuous" not in str(bound)
    assert "vacuous" in str(ben_david_bound(rows=200, **terms))
    with pytest.raises(InputError, match="vc_dimension"):
        ben_david_bound(rows=2, **terms)
