import numpy as np
import pytest
import statsmodels.api as sm

from causalvae._stats.softmax import softmax_regression


@pytest.mark.parametrize(("levels", "features"), [(3, 4), (16, 10)])
def test_the_fit_and_its_evidence_match_statsmodels_with_few_weights_and_with_many(levels, features):
    rng = np.random.default_rng(levels)
    design = np.vstack([np.ones(2000), rng.normal(size=(features - 1, 2000))])
    codes = (rng.normal(0, 0.2, (levels, features)) @ design + rng.gumbel(size=(levels, 2000))).argmax(axis=0)
    ours, theirs = softmax_regression(design, np.arange(levels)[:, None] == codes, 1e-6), sm.MNLogit(codes, design.T)
    fitted = theirs.fit(disp=False)
    np.testing.assert_allclose(ours.weights, fitted.params.T, atol=0.03)
    assert ours.deviance == pytest.approx(-2 * fitted.llf, abs=0.2)
    volume = np.linalg.slogdet(-theirs.hessian(fitted.params))[1] - fitted.params.size * np.log(1e-6)
    assert ours.complexity == pytest.approx(volume, abs=0.1 * fitted.params.size)
