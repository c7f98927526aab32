from collections import Counter

import pytest
import torch
from scipy import stats
from torch import nn

from causalvae import cml


def test_losses_count_only_violations():
    larger, smaller = torch.tensor([0.9, 0.5, 0.6, 0.7]), torch.tensor([0.8, 0.7, 0.6, 0.8])
    assert cml.confidence_ranking_loss(larger, smaller) == pytest.approx(0.3 / 4)
    assert cml.entropy_ranking_loss(larger, smaller) == pytest.approx(0.1 / 4)
    assert cml.vrr(larger, smaller) == 0.5
    assert cml.confidence_ranking_loss(larger, smaller, where=torch.arange(4) < 2) == pytest.approx(0.1)
    assert cml.vrr(larger, smaller, where=torch.zeros(4, dtype=torch.bool)) == 0


def test_confidence_and_entropy_agree_with_scipy():
    sigma, chances = torch.tensor([0.2, 1.0, 4.0]), torch.tensor([0.7, 0.3, 0.0])
    normal = stats.norm(scale=sigma.numpy())
    assert cml.normal_confidence(sigma.log()).tolist() == pytest.approx(normal.cdf(0.5) - normal.cdf(-0.5))
    assert cml.normal_entropy(sigma.log()).tolist() == pytest.approx(normal.entropy(), abs=1e-6)
    assert cml.softmax_confidence(chances.log() + 3) == pytest.approx(0.7)
    assert cml.softmax_entropy(chances.log() + 3) == pytest.approx(stats.entropy(chances.numpy()))


def test_a_chain_removes_one_present_modality_at_a_time_in_every_order_alike():
    present = torch.tensor([[True, False, True, True]] * 3000 + [[False, True, False, False], [False] * 4])
    chain = cml.random_chain(present, generator=torch.Generator().manual_seed(0))
    assert torch.equal(chain[0], present) and not (chain[1:] & ~chain[:-1]).any()
    assert chain.sum(-1)[:, -3:].T.tolist() == [[3, 2, 1, 1], [1] * 4, [0] * 4]
    orders = Counter(map(tuple, chain[:, :3000].sum(0).tolist()))
    assert len(orders) == 6 and stats.chisquare(list(orders.values())).pvalue > 0.01


@pytest.mark.parametrize("form", ["confidence", "entropy"])
@pytest.mark.parametrize(("label", "ranked"), [(0, True), (1, False), (2, True)])
def test_the_module_skips_pairs_where_only_the_smaller_set_is_right(form, label, ranked):
    # Alone, either view is surer than their sum, which picks class 0.
    views = [torch.tensor([[4.0, 0, 0]]).expand(40, 3), torch.tensor([[0, 3.9, 0]]).expand(40, 3)]
    present, labels = torch.ones(40, 2, dtype=torch.bool), torch.full((40,), label)
    losses = [
        cml.Cml([nn.Identity()] * 2, form=form, weight=weight).loss(
            views, labels, present, generator=torch.Generator().manual_seed(0)
        )
        for weight in (0, 1)
    ]
    kept = cml.random_chain(present, generator=torch.Generator().manual_seed(0))[1, :, 1].long()
    both, alone = views[0] + views[1], torch.stack(views)[kept, torch.arange(40)]
    task = nn.functional.cross_entropy(torch.cat([both, alone]), labels.repeat(2))
    measure = cml.softmax_confidence if form == "confidence" else cml.softmax_entropy
    gaps = (measure(both) - measure(alone)).abs()
    assert losses[0] == pytest.approx(task.item())
    assert losses[1] - losses[0] == pytest.approx((gaps if ranked else gaps[kept == 0]).mean().item(), abs=1e-5)


def test_no_tensor_is_tied_to_the_cpu():
    module = cml.Cml([nn.Linear(2, 3), nn.Linear(2, 3)]).to("meta")
    x = torch.empty(5, 2, device="meta")
    assert module.loss([x, x], x[:, 0].long(), x > 0).is_meta
