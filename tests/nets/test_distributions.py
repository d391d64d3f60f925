import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import kl_divergence

from pyro_dg.kinds.networks import Likelihood
from pyro_dg.nets.distributions import Dirichlet, DiscretizedLogistic
from pyro_dg.nets.heads import DirichletHead, NormalHead
from pyro_dg.nets.mmd import mean_pairwise_mmd
from pyro_dg.nets.settings import AutoencoderSettings

LEVELS = torch.arange(256) / 255


@pytest.mark.parametrize("loc", [0.0, 0.001, 0.37, 1.0])
@pytest.mark.parametrize("log_scale", [-7, -4.5, -3, 0])
def test_the_pixel_likelihood_sums_to_one_over_its_bins(loc, log_scale):
    pixel = DiscretizedLogistic(torch.tensor(loc), torch.tensor(math.exp(log_scale)))
    assert pixel.log_prob(LEVELS).exp().sum().item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("networks", ["compact", "paper"])
def test_the_pixel_likelihood_of_a_non_square_image_by_hand(networks):
    torch.manual_seed(0)
    likelihood = Likelihood(
        2, (3, 5, 9), AutoencoderSettings(networks=networks, log_scale=None).for_kind("image")
    )
    image = likelihood(torch.randn(1, 1, 2))
    levels = torch.randint(256, (1, 1, 3, 5, 9))
    levels[..., 0, :2] = torch.tensor([0, 255])

    expected = 0.0
    columns = (levels, image.base_dist.loc, image.base_dist.scale)
    for level, loc, scale in zip(*(c.flatten().tolist() for c in columns), strict=True):
        upper, lower = (1 / (1 + math.exp((loc - (level + h) / 255) / scale)) for h in (0.5, -0.5))
        expected += math.log((1 if level == 255 else upper) - (0 if level == 0 else lower))

    assert image.event_shape == (3, 5, 9)
    assert image.log_prob(levels / 255).item() == pytest.approx(expected, rel=1e-5)


def test_pixel_samples_follow_the_bins():
    torch.manual_seed(0)
    pixel = DiscretizedLogistic(torch.tensor(0.02), torch.tensor(0.03))
    counts = (pixel.sample((20_000,)) * 255).round().long().bincount(minlength=256)
    assert torch.allclose(counts / 20_000, pixel.log_prob(LEVELS).exp(), atol=0.01)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.sampled_from([-1e6, -50.0, 0.0, 50.0, 1e6]), min_size=4, max_size=4))
def test_heads_stay_finite_at_their_extremes(outputs):
    torch.manual_seed(0)
    for head in (DirichletHead(1, 4), NormalHead(1, 2)):
        prior = head(torch.zeros(1))
        head.linear.bias.data = torch.tensor(outputs)
        posterior = head(torch.zeros(64, 1))
        loss = kl_divergence(posterior, prior).sum() + prior.log_prob(posterior.rsample()).sum()
        loss.backward()
        assert loss.isfinite()
        assert head.linear.bias.grad.isfinite().all()


def test_the_mmd_is_zero_for_equal_rows_and_bounded_for_distant_ones():
    row = torch.zeros(4, 3)
    assert mean_pairwise_mmd(torch.stack([row, row])).item() == 0
    assert mean_pairwise_mmd(torch.stack([row, row + 100])).item() == pytest.approx(2)


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
@pytest.mark.parametrize("concentration", [0.1, 1e3, 1e4])
def test_a_topic_has_the_right_gradient_and_a_finite_density(concentration, device):
    torch.manual_seed(0)
    alpha = torch.full((3,), concentration, device=device, requires_grad=True)
    topics = Dirichlet(alpha).expand([50_000])
    draws = topics.rsample()
    draws[:, 0].mean().backward()
    assert (alpha.grad * 9 * concentration).tolist() == pytest.approx([2, -1, -1], rel=0.05)
    assert draws.dtype == torch.float32 and topics.log_prob(draws).isfinite().all()
