import pytest
import torch
from torch import nn

from pyro_dg.nets.backbones import Backbone
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.training.fit.optimizer import FusedOptimizer
from tests import toys


@pytest.mark.parametrize(
    ("kind", "stock"),
    [("adam", torch.optim.AdamW), ("sgd", lambda *a, **k: torch.optim.SGD(*a, **k, momentum=0.9))],
)
def test_steps_are_torchs_at_the_scheduled_rate_and_slower_in_a_backbone(kind, stock):
    net = nn.Sequential(nn.Flatten(), nn.Linear(3, 2))
    recipe = {"name": "tiny", "mean": [0.0] * 3, "std": [1.0] * 3}
    networks = nn.ModuleList([Backbone(net, recipe, (3, 1, 1)), nn.Linear(2, 2)])
    rates = {"learning_rate": 0.5, "backbone_lr_factor": 0.2, "schedule": "step"}
    ours = FusedOptimizer(networks, TrainingSettings(optimizer=kind, weight_decay=0.3, **rates))
    ours.set_progress(0.9)
    weights = [net[1].weight, networks[1].weight]
    copies = [weight.detach().clone().requires_grad_() for weight in weights]
    groups = [{"params": [copy], "lr": lr} for copy, lr in zip(copies, (0.01, 0.05), strict=True)]
    theirs = stock(groups, weight_decay=0.3)
    for _ in range(3):
        theirs.zero_grad()
        sum((weight - 1).square().sum() for weight in weights + copies).backward()
        ours(), theirs.step()
    torch.testing.assert_close(weights, copies)


def test_training_follows_its_schedule(tmp_path, monkeypatch):
    rates, step = [], FusedOptimizer.__call__

    def noting(self, *arguments):
        rates.append(self.rate)
        step(self)

    monkeypatch.setattr(FusedOptimizer, "__call__", noting)
    toys.train(tmp_path, "erm", "vectors", schedule="step", learning_rate=0.1, epochs=4)
    assert rates == pytest.approx([0.1] * 10 + [0.01] * 2)
