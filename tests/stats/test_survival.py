import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from causalvae._stats.survival import completed, cox, uncensored


def test_cox_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300, 3))
    life, followed = rng.exponential(np.exp(inputs @ [1, -0.5, 0])), rng.exponential(2, 300)
    time, event = np.minimum(life, followed).round(1), life < followed
    slopes, errors = cox(np.unique(time, return_inverse=True)[1], event, inputs, ridge=0)
    theirs = PHReg(time, inputs, event).fit()
    np.testing.assert_allclose([slopes, errors], [theirs.params, theirs.bse], atol=1e-6)


def test_without_inputs_the_mean_is_kaplan_and_meiers_and_the_error_greenwoods():
    rng = np.random.default_rng(0)
    life, followed = np.ceil(rng.exponential(10, (2, 200)))
    time, event = np.minimum(life, followed), life <= followed
    restricted, free = uncensored(time, event, np.empty((200, 0)), 9.5, np.array([9.5]))
    theirs = SurvfuncRight(time, event)
    early = theirs.surv_times < 9.5
    assert restricted.mean() == pytest.approx(
        np.diff([0, *theirs.surv_times[early], 9.5]) @ [1, *theirs.surv_prob[early]]
    )
    assert free.mean() == pytest.approx(theirs.surv_prob[early][-1])
    assert free.std() / 200**0.5 == pytest.approx(theirs.surv_prob_se[early][-1])


def test_uncensored_rows_keep_their_own_values():
    rng = np.random.default_rng(0)
    inputs, time = rng.normal(size=(100, 2)), rng.exponential(size=100)
    restricted, free = uncensored(time, np.ones(100), inputs, 1.0, np.array([0.5]))
    np.testing.assert_allclose(restricted, np.minimum(time, 1), atol=1e-9)
    np.testing.assert_allclose(free[:, 0], time > 0.5, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_censoring_that_follows_the_inputs_leaves_no_bias(seed):
    rng = np.random.default_rng(seed)
    frail = rng.integers(2, size=20_000)
    rate = np.where(frail, 2, 0.3)
    life, followed = rng.exponential(1 / rate), rng.exponential(np.where(frail, 0.5, 10))
    arguments = np.minimum(life, followed), life < followed
    truth = np.mean((1 - np.exp(-rate)) / rate)
    assert uncensored(*arguments, frail[:, None], 1, np.empty(0))[0].mean() == pytest.approx(truth, abs=0.008)
    assert uncensored(*arguments, np.empty((20_000, 0)), 1, np.empty(0))[0].mean() > truth + 0.02
    assert completed(*arguments, frail[:, None], 1).mean() == pytest.approx(truth, abs=0.008)
