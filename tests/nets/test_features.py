import pytest
import torch

from pyro_dg.nets.features import FeatureEmbedding, Whitening


def embedding_of(x, bins=8):
    torch.manual_seed(0)
    layer = FeatureEmbedding(x.shape[1], bins, dim=1)
    layer.fit(x)
    with torch.no_grad():
        layer.lines.zero_()
        layer.rises.fill_(1.0)
    return layer


def test_equal_rises_give_a_feature_s_rank_whatever_its_distribution():
    even = torch.linspace(0, 1, 900)
    x = torch.stack([even, (6 * even).exp()], 1)
    ranks = embedding_of(x)(x).detach()
    assert ranks[:, 0] == pytest.approx(ranks[:, 1], abs=0.06)
    assert ranks[[0, 450, -1], 0] == pytest.approx([-2, 0, 2], abs=0.01)


def test_between_two_recurring_values_the_function_is_a_line_and_not_a_step():
    x = torch.stack([torch.arange(100) >= 97, torch.zeros(100)], 1).float()
    between = embedding_of(x)(torch.tensor([[0, 0], [0.25, 1], [1, 2]])).detach()
    assert between[:, 0] == pytest.approx([-2, -1, 2])
    assert between[:, 1] == pytest.approx([-2] * 3)  # a constant feature has no bends


@pytest.mark.parametrize("count", [3, 200])
def test_whitening_inverts_the_root_of_the_covariance_with_its_ridge(count):
    torch.manual_seed(0)
    x = torch.randn(count, 5) @ torch.randn(5, 5)
    layer = Whitening(5, ridge=0.1)
    layer.fit(x)
    covariance = x.T @ x / count + 0.1 * torch.eye(5)
    assert layer(layer(covariance)) == pytest.approx(torch.eye(5), abs=1e-4)
