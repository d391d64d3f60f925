"""A method with an update of its own, and a user's own loop."""

from pathlib import Path

import pyro
import pytest
import torch
from pyro.infer import SVI

import pyro_dg
from pyro_dg.training.fit.step import Stepper
from tests import toys

FISH = f"{Path(__file__).parents[3] / 'examples' / 'fish.py'}:Fish"


def updating(update):
    return type("Mine", (pyro_dg.ERM,), {"update": update, "__module__": __name__})


def test_an_update_that_descends_is_svi(tmp_path):
    own = updating(lambda self, step, batch: step.descend(batch))
    runs = [toys.train(tmp_path / str(i), m, "vectors") for i, m in enumerate((own, "erm"))]
    torch.testing.assert_close(*(run.model.state_dict() for run in runs), rtol=0, atol=0)
    traces = [pyro_dg.inspect(run).trace["value"] for run in runs]
    assert traces[0] == pytest.approx(traces[1], rel=1e-6)


def test_fish_moves_a_part_of_the_way_through_its_domains():
    settings = {"dropout": 0, "optimizer": "sgd", "schedule": "constant", "weight_decay": 0}
    experiment = toys.prepare(FISH, "vectors", meta_rate=0.25, learning_rate=0.1, **settings)
    batch, model = next(experiment.batches()), toys.prepare(FISH, "vectors", **settings).model
    start = [parameter.detach().clone() for parameter in model.parameters()]
    with pyro_dg.devices.seeded(batch.x.device, 0):
        order = torch.randperm(2)
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), []
    for d in order:
        optimizer.zero_grad()
        losses.append(-model.classifier(model.encoder(batch.x_aug[d])).log_prob(batch.y[d]).mean())
        losses[-1].backward()
        optimizer.step()

    rows = Stepper(experiment.phases[-1], experiment.settings.training, ()).step(batch, (0,))
    expected = [a + 0.25 * (b - a) for a, b in zip(start, model.parameters(), strict=True)]
    torch.testing.assert_close(list(experiment.model.parameters()), expected)
    assert [row.value for row in rows] == pytest.approx([sum(losses).item() / 2] * 2)


def spoiling(self, step, batch):
    (step.loss(batch) + (0 * step.parameters[0].sum()).sqrt()).backward()
    step.apply()
    step.descend(batch)


@pytest.mark.parametrize(
    ("update", "error", "message"),
    [
        (lambda *_: None, pyro_dg.InputError, "Mine.update took no loss"),
        (lambda *_: 1 / 0, pyro_dg.InputError, "Mine.update failed, in test_own_steps.py"),
        (spoiling, pyro_dg.RunError, "gradient is not finite in step 1"),
    ],
)
def test_a_faulty_update_is_named(update, error, message, tmp_path):
    with pytest.raises(error, match=message):
        toys.train(tmp_path, updating(update), "vectors")


def test_a_methods_own_setting_keeps_its_name(tmp_path):
    class Mine(pyro_dg.ERM):
        kl: float = 2.0
        free_bits: float = 0.0

    run = toys.train(tmp_path, Mine, "vectors", free_bits=1, epochs=1)
    settings = pyro_dg.load(run.path, method=Mine).settings
    assert (settings.method.kl, settings.method.free_bits, settings.training.free_bits) == (2, 1, 0)


def test_a_users_loop_ends_in_a_run(tmp_path):
    x, y, domains = toys.toy_arrays("vectors")
    data = pyro_dg.from_arrays(x, y, domains)
    experiment = toys.prepare("hduva", data=data, objective="iwae", particles=2)
    torch.manual_seed(0)
    with pyro.get_param_store().scope():
        svi = SVI(*experiment.weighted(), pyro.optim.Adam({"lr": 0.03}), experiment.objective())
        for batch in (batch for epoch in range(4) for batch in experiment.batches(epoch)):
            svi.step(batch)
        run = pyro_dg.finish(experiment, tmp_path / "run")
        torch.testing.assert_close(run.guide.state_dict(), experiment.guide.state_dict())
        assert pyro_dg.finish(experiment, tmp_path / "again").metrics == run.metrics
        svi.step(batch)

    assert run.metrics["test"]["accuracy"] > 0.85
    assert (pyro_dg.load(run.path).predict(x).p == run.predict(x).p).all()
    summary = pyro_dg.inspect(run, data).summary(samples=1)
    assert summary["held_out"]["elbo"] < 0 and not summary["terms"]
    assert run.adapt(x[domains == "c"], tmp_path / "adapted").adaptation
    with pytest.raises(pyro_dg.InputError, match="overwrite"):
        pyro_dg.finish(experiment, tmp_path / "run")
    with pytest.raises(pyro_dg.InputError, match="ensemble"):
        pyro_dg.finish(toys.prepare("erm", data=data, ensemble=2), tmp_path / "more")
