"""What makes prediction fast must change no result."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.kinds.vector_scaling import Standardizer
from pyro_dg.prediction.batching import BATCH_SIZE, fitting_size
from pyro_dg.prediction.novelty import Novelty
from pyro_dg.prediction.replaying import Traces
from pyro_dg.prediction.tracing import traced
from tests import toys


def batch_of(x):
    unknown = torch.full((1, len(x)), -1)
    return Batch(x[None], x[None], unknown, unknown.clone(), False, False)


def test_a_trace_repeats_the_operations_on_other_inputs_but_not_the_unused_ones():
    weight = torch.ones(2)

    def run(x):
        left, right = (x * weight).chunk(2, -1)
        left, _ = torch.broadcast_tensors(left, right.exp())
        both = torch.cat([left, left + x.shape[1]], dim=1)
        both[:, 0].mul_(3)
        return {"y": torch.add(both, other=x)}

    first, second = torch.randn(2, 3, 2)
    _, trace = traced(lambda: run(first), [first])
    weight += 1
    assert torch.equal(trace([second])["y"], run(second)["y"])
    assert "exp" not in [step.function.__name__ for step, _ in trace.steps]


@pytest.mark.parametrize("look", [bool, float, torch.Tensor.tolist, torch.Tensor.numpy])
def test_there_is_no_trace_of_code_that_looks_at_values(look):
    x = torch.tensor(2.0)
    outputs, trace = traced(lambda: {"y": x + 1 if look(x) else x}, [x])
    assert trace is None and outputs["y"] == 3


class Own(nn.Identity):
    pass


def test_a_users_code_hooks_and_training_mode_are_never_passed_over():
    networks = nn.Sequential(nn.Linear(1, 1), nn.Dropout())
    assert not Traces().suit(networks) and Traces().suit(networks.eval())
    assert not Traces().suit(nn.Sequential(Own()).eval())
    networks[0].register_forward_hook(lambda *_: None)
    assert not Traces().suit(networks)


def test_predictions_by_a_trace_follow_changes_to_the_networks(tmp_path):
    run = toys.train(tmp_path, "hduva", "vectors", epochs=1)
    shape, guide = run.config.data_shape, run.guide
    rows = np.random.default_rng(0).normal(size=(4, 1, *shape)).astype(np.float32)

    def check():
        by_trace = [run.predict(row) for row in rows][-1]
        assert any(run.predictor._traces._traces.values())
        with guide.register_forward_hook(lambda *_: None):
            plain = run.predict(rows[-1])
        for name in ("p", "topics", "novelty"):
            np.testing.assert_array_equal(getattr(by_trace, name), getattr(plain, name))

    check()
    guide.q_z_y.linear.bias = nn.Parameter(guide.q_z_y.linear.bias + 1)
    check()
    guide.q_s = copy.deepcopy(guide.q_s)
    guide.q_s.linear.bias.data[0] += 5
    check()
    run.predictor.novelty.styles += 1
    check()
    assert not copy.deepcopy(run.predictor)._traces._traces


def test_wider_networks_get_smaller_batches_whatever_their_weights_take():
    def size(*layers):
        networks = nn.Sequential(*layers)

        def run(batch):
            return networks(batch.x) @ layers[-1].weight[:]

        return fitting_size(run, batch_of(torch.ones(2, 8)), networks)

    assert size(nn.Linear(8, 256)) == 4 * size(nn.Linear(8, 1024), nn.Linear(1024, 64))
    assert size(nn.Linear(8, 100_000)) == BATCH_SIZE


@pytest.mark.parametrize("odd", [np.nan, -9.0, 0.5, 200.0, -200.0, 1e37])
@pytest.mark.parametrize("count", [1, 5])
def test_one_odd_cell_ends_the_short_way_of_scaling(odd, count):
    scaler = Standardizer((3,), 1)
    scaler.codes[:2, 0], scaler.knee[1], scaler.fill[:] = torch.tensor([-9.0, 0.5]), 0.5, 7.0
    scaler.lowest[0], scaler.highest[0], scaler.keeps_far[:] = -100, 100, 0
    x = 1 + torch.rand(count, 3)
    assert scaler.are_ordinary(x.numpy())
    short = scaler.views(x)[0]
    x[-1, 0] = odd
    assert not scaler.are_ordinary(x.numpy())
    short[-1, 0] = 7
    assert torch.equal(scaler.views(x)[0], short)


def test_novelty_is_exact_for_near_styles_far_from_zero(monkeypatch):
    monkeypatch.setattr("pyro_dg.prediction.novelty._DISTANCES_AT_ONCE", 50)
    novelty = Novelty()
    novelty.styles = known = 100 * torch.randn(2, 1, 4).repeat(1, 6, 1).flatten(0, 1) + 1000
    known += 0.01 * torch.randn(12, 4)
    styles = (known + 0.01 * torch.randn(12, 4)).double()
    nearest = (styles[:, None] - known).norm(dim=-1).sort().values[:, :5].mean(1)
    expected = nearest / known.var(0, correction=0).sum().sqrt()
    np.testing.assert_allclose(novelty(styles.float()[None])[0], expected, rtol=1e-4)
