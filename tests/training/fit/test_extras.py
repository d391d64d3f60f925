"""What every method can be given: averaged weights, an ensemble, and an integrated domain."""

import shutil

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal

import pyro_dg
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.new_domain import DomainPrior, NewDomainSettings
from pyro_dg.newdomain.adaptation.integration import marginal_classifier
from pyro_dg.newdomain.adaptation.sources import EmbeddedSources
from pyro_dg.prediction.embedding import NoEmbedding
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.selection import EpochScorer
from pyro_dg.training.fit.step import Stepper
from tests import toys

PLAIN = {"average_last": 0, "integrate_domain": 0, "selection": "last"}
ALL = {"average_last": 0.75, "integrate_domain": 0.5, "ensemble": 2}


def test_the_result_is_the_mean_of_the_last_steps_weights(tmp_path, monkeypatch):
    step, seen = Stepper.step, []

    def noting(stepper, *arguments):
        rows = step(stepper, *arguments)
        seen.append(torch.nn.utils.parameters_to_vector(stepper.networks.parameters()).detach())
        return rows

    monkeypatch.setattr(Stepper, "step", noting)
    run = toys.train(tmp_path, "erm", "vectors", **PLAIN | {"epochs": 4, "average_last": 0.4})
    mean = torch.nn.utils.parameters_to_vector(run.model.parameters())
    assert len(seen) == 12
    torch.testing.assert_close(mean, torch.stack(seen[-5:]).mean(0))
    assert not torch.allclose(mean, seen[-1])


def test_averaging_refreshes_the_statistics_and_leaves_the_training_alone(tmp_path):
    settings = PLAIN | {"learning_rate": 0.05, "epochs": 3}
    last = toys.train(tmp_path / "last", "erm", **settings)
    run = toys.train(tmp_path / "mean", "erm", **settings | {"average_last": 1})
    assert (run.path / "trace.csv").read_bytes() == (last.path / "trace.csv").read_bytes()

    layer = next(m for m in run.model.modules() if isinstance(m, torch.nn.BatchNorm2d))
    means = []
    layer.register_forward_pre_hook(lambda _, inputs: means.append(inputs[0].mean((0, 2, 3))))
    for batch in toys.prepare("erm", **settings).batches():
        run.model.logits(batch, {})
    torch.testing.assert_close(layer.running_mean, torch.stack(means).mean(0))


def test_an_ensemble_predicts_the_mean_of_members_that_differ(tmp_path):
    x = toys.toy_arrays("vectors")[0]
    alone = toys.train(tmp_path / "alone", "erm", "vectors", val_fraction=0, **PLAIN)
    run = toys.train(tmp_path / "three", "erm", "vectors", val_fraction=0, ensemble=3, **PLAIN)
    batch, predictor = run.predictor.preprocessor(x), pyro_dg.load(run.path).predictor
    models = [predictor.model, *(member["model"] for member in predictor.further_members)]
    each = np.stack([model.logits(batch, {}).softmax(-1)[0].detach() for model in models])
    assert each[0] == pytest.approx(alone.predict(x).probabilities, abs=1e-6)
    assert len(np.unique(each[:, 0, 0])) == 3
    assert run.predict(x).probabilities == pytest.approx(each.mean(0), abs=1e-6)


def test_all_three_together_resume_adapt_and_export(tmp_path, monkeypatch):
    save, broken = Trainer.save, []

    def save_and_copy(trainer):
        save(trainer)
        if (trainer.position.epoch, trainer.position.step) == (1, 1):
            broken.append(shutil.copytree(tmp_path / "whole", tmp_path / f"broken-{len(broken)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "save", save_and_copy)
        run = toys.train(tmp_path / "whole", "hduva", "vectors", checkpoint_seconds=0, **ALL)
    assert len(broken) == 2
    for folder in broken:
        pyro_dg.resume(folder, toys.toy("vectors"))
        for name in ("model.safetensors", "members/2/trace.csv"):
            assert (folder / name).read_bytes() == (run.path / name).read_bytes()

    x, y, domains = toys.toy_arrays("vectors")
    adapted = pyro_dg.load(run.adapt(x[domains == "c"], out=tmp_path / "adapted").path)
    predictions = adapted.predict(x[domains == "c"])
    assert np.mean(predictions.labels == y[domains == "c"]) > 0.8
    exported = torch.export.load(adapted.export(tmp_path / "model.pt2")).module()
    p = exported(torch.tensor(x[domains == "c"])).numpy()
    assert p == pytest.approx(predictions.probabilities, abs=1e-4)


def test_the_marginal_classifier_is_bayes_rule_with_both_effects_integrated_out():
    rng, settings = np.random.default_rng(0), NewDomainSettings(temperature=1)
    basis, mu, e = rng.normal(size=(4, 4)), rng.normal(size=(3, 4)), rng.normal(size=(5, 4))
    (shared, own), shares = rng.uniform(0, 3, (2, 4)), np.array([0.2, 0.3, 0.5])
    weight, bias = marginal_classifier(DomainPrior(basis, mu, shared, own, shares, settings))
    joint = [multivariate_normal(m, 1 + shared + own).pdf(e @ basis) for m in mu] * shares[:, None]
    assert softmax(e @ weight.T + bias, 1) == pytest.approx((joint / joint.sum(0)).T)


def test_integrating_reads_no_validation_example(tmp_path):
    x, y, domains = toys.toy_arrays("vectors")
    settings = PLAIN | {"integrate_domain": 0.5, "val_domains": "b"}
    heads = []
    for shift in (0, 1):
        data = pyro_dg.from_arrays(x + shift * (domains == "b")[:, None], y, domains)
        run = toys.train(tmp_path / str(shift), "erm", data=data, **settings)
        heads.append(run.predictor.integrated.state_dict())
    assert all(value.equal(heads[1][name]) for name, value in heads[0].items())


def test_erm_trains_on_its_own_guesses_but_a_model_that_may_trip_over_them_does_not():
    class Strict(ERMModel):
        def forward(self, batch):
            assert batch.has_all_labels
            super().forward(batch)

    class Own(pyro_dg.ERM):
        model = Strict

    few = {"labels_per_class": 5}
    assert len(toys.prepare("erm", **few).splits.train) == 38
    assert len(toys.prepare("erm", self_training=None, **few).splits.train) == 10
    assert len(toys.prepare(Own, **few).splits.train) == 10


NORMALIZING = """
from torch import nn

def build():
    trained, fresh = nn.BatchNorm2d(3), nn.BatchNorm2d(3)
    trained.running_var.fill_(4)
    return nn.Sequential(trained, fresh, nn.Flatten())
"""


@pytest.mark.parametrize("keeps", [True, False])
def test_fine_tuning_keeps_the_statistics_that_a_backbone_has_learnt(keeps, tmp_path):
    (tmp_path / "net.py").write_text(NORMALIZING)
    settings = {"backbone": f"{tmp_path}/net.py:build", "image_size": 12, "average_last": 0.5}
    run = toys.train(tmp_path / "run", "erm", keep_statistics=keeps, **settings)
    trained, fresh = (m for m in run.model.modules() if isinstance(m, torch.nn.BatchNorm2d))
    assert (trained.running_var.tolist() == [4, 4, 4]) == keeps
    assert fresh.running_var.tolist() != [1, 1, 1]
    assert trained.weight.tolist() != [1, 1, 1]


@pytest.mark.parametrize(
    ("features", "smallest", "expected"),
    [(100, 24, (True, 0.5)), (100, 1, (False, 0.5)), (99, 24, (False, 0))],
)
def test_wide_vectors_get_the_extras_but_repeat_no_tiny_domain(features, smallest, expected):
    domains = np.repeat(["a", "b", "c"], [40, smallest, 4])
    x = np.random.default_rng(0).normal(size=(len(domains), features))
    data = pyro_dg.from_arrays(x, np.arange(len(x)) % 2, domains)
    training = toys.prepare("erm", data=data, val_fraction=0).settings.training
    assert (training.balance_domains, training.integrate_domain) == expected


def test_a_run_that_cannot_integrate_says_so_and_is_kept(tmp_path, monkeypatch, caplog):
    def without_embedding(*_, **__):
        raise NoEmbedding("The networks give none.")

    monkeypatch.setattr(EmbeddedSources, "of", without_embedding)
    run = toys.train(tmp_path / "run", "erm", "vectors", integrate_domain=0.5)
    assert "predicts without integrate_domain" in caplog.text
    assert len(pyro_dg.load(run.path).predict(toys.toy_arrays("vectors")[0]).labels) == 72


def test_a_run_that_stops_before_its_averaging_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(EpochScorer, "score", lambda self, epoch, terms: -epoch)
    toys.train(tmp_path, "erm", "vectors", epochs=8, patience=1, average_last=0.25)
    assert "no weights were averaged" in caplog.text
