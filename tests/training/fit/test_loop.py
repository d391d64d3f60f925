import csv
import signal
from itertools import zip_longest

import numpy as np
import pyro
import pytest
import torch

import pyro_dg
from pyro_dg.errors import Interrupted
from pyro_dg.models.erm import ERMModel
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.optimizer import FusedOptimizer, rate_factor
from pyro_dg.training.fit.selection import EpochScorer
from pyro_dg.training.fit.step import Stepper
from tests import toys


def weights(run):
    networks = {"model": run.model, "guide": run.guide}
    return {
        f"{owner}.{k}": v for owner, net in networks.items() for k, v in net.state_dict().items()
    }


def are_equal(first, second):
    return all(value.equal(weights(second)[name]) for name, value in weights(first).items())


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def on_step(monkeypatch, number, action):
    step, count = Stepper.step, iter(range(1, 1000))

    def acting(*arguments):
        if next(count) == number:
            action()
        return step(*arguments)

    monkeypatch.setattr(Stepper, "step", acting)


def test_one_seed_gives_one_result_and_leaves_the_users_random_stream_alone(tmp_path):
    torch.manual_seed(5)
    state = torch.get_rng_state()
    first = toys.train(tmp_path / "first", augment="colour")
    assert torch.get_rng_state().equal(state)
    torch.manual_seed(6)
    assert are_equal(first, toys.train(tmp_path / "again", augment="colour"))
    assert not are_equal(first, toys.train(tmp_path / "other", augment="colour", seed=1))


def test_hduva_reads_neither_test_labels_nor_domain_labels(tmp_path):
    x, y, domains = toys.toy_arrays()
    rng, in_test = np.random.default_rng(0), domains == "c"
    other_y, other_domains = y.copy(), domains.copy()
    other_y[in_test] = rng.permutation(y[in_test])
    other_domains[~in_test] = rng.permutation(domains[~in_test])

    def trained(name, method, *columns):
        return toys.train(tmp_path / name, method, data=pyro_dg.from_arrays(x, *columns))

    plain = trained("plain", "hduva", y, domains)
    assert are_equal(plain, trained("labels", "hduva", other_y, domains))
    assert are_equal(plain, trained("domains", "hduva", y, other_domains))
    diva = trained("diva", "diva", y, domains)
    assert not are_equal(diva, trained("diva-domains", "diva", y, other_domains))


def test_two_models_trained_in_turns_equal_their_solo_runs_and_spare_the_users_params(tmp_path):
    with pyro.get_param_store().scope():
        pyro.param("mine", torch.tensor(3.0))
        experiments = [toys.prepare(seed=seed) for seed in (0, 1)]
        trainers = []
        for seed, experiment in enumerate(experiments):
            (tmp_path / f"turns-{seed}").mkdir()
            trainers.append(Trainer(experiment, RunFolder(tmp_path / f"turns-{seed}")))
        assert len(list(zip_longest(*(trainer.steps() for trainer in trainers)))) == 6
        for seed, experiment in enumerate(experiments):
            solo = toys.train(tmp_path / f"solo-{seed}", seed=seed)
            assert are_equal(experiment, solo)
            solo.predict(toys.toy_arrays()[0])
        assert dict(pyro.get_param_store().items()) == {"mine": torch.tensor(3.0)}


def test_betas_rise_over_the_warm_up_and_gamma_does_not(tmp_path):
    toys.train(tmp_path, kind="vectors", epochs=3, warmup_epochs=2, beta_y=6, gamma_y=5)
    rows = table(tmp_path / "trace.csv")
    betas = [float(row["weight"]) for row in rows if row["site"] == "z_y"]
    assert betas == pytest.approx([0, 1, 2, 3, 4, 5, 6, 6, 6])
    assert {row["weight"] for row in rows if row["site"] == "y"} == {"5.0"}


def test_the_elbo_scores_every_epoch_at_the_final_weights(tmp_path):
    weights = {"beta_y": 6, "beta_x": 2, "beta_d": 3, "gamma_y": 5}
    toys.train(tmp_path, kind="vectors", selection="elbo", warmup_epochs=100, **weights)
    final = {"z_y": 6, "z_x": 2, "z_d": 3, "y": 5}
    rows = [row for row in table(tmp_path / "domain_terms.csv") if row["epoch"] == "1"]
    total = sum(final.get(r["site"], 1) * float(r["value"]) * int(r["n"]) for r in rows)
    examples = sum(int(row["n"]) for row in rows if row["site"] == "x")
    assert float(table(tmp_path / "epochs.csv")[0]["score"]) == pytest.approx(-total / examples)


def test_the_best_epoch_is_kept_and_patience_stops_the_run(tmp_path, monkeypatch):
    settings = {"schedule": "constant", "warmup_epochs": 0}
    two_epochs = toys.train(tmp_path / "two", selection="last", **settings)
    monkeypatch.setattr(
        EpochScorer, "score", lambda self, epoch, terms: [1, 5, 4, np.nan, 9][epoch - 1]
    )
    run = toys.train(tmp_path / "patient", epochs=5, patience=2, **settings)
    assert (run.metrics["selected_epoch"], run.metrics["epochs"]) == (2, 4)
    assert are_equal(pyro_dg.load(run.path), two_epochs)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "auroc"])
def test_selection_by_validation_scores_what_is_then_reported(metric, tmp_path):
    run = toys.train(tmp_path, "erm", "vectors", selection=metric, epochs=4, val_fraction=0.4)
    scores = [float(row["score"]) for row in table(tmp_path / "epochs.csv")]
    assert run.metrics["val"][metric] == pytest.approx(max(scores))


def test_validation_never_falls_back_on_training_data():
    with pytest.raises(pyro_dg.InputError, match="selection=last"):
        toys.prepare("erm", val_fraction=0, selection="accuracy")


@pytest.mark.parametrize(("method", "score"), [("erm", "accuracy"), ("hduva", "elbo")])
def test_the_last_epoch_is_kept_unless_a_patience_needs_a_score(method, score):
    assert toys.prepare(method).settings.training.selection == "last"
    assert toys.prepare(method, patience=3).settings.training.selection == score


def test_schedules():
    assert [rate_factor("one-cycle", at) for at in (0, 0.25, 0.625, 1)] == pytest.approx(
        [0.04, 1, 0.5, 0]
    )
    assert [rate_factor("step", at) for at in (0.79, 0.8)] == [1, 0.1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_and_names_the_resume_command(number, tmp_path, monkeypatch):
    handler = signal.getsignal(number)
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=r"pyro_dg\.resume"):
        on_step(patch, 5, lambda: signal.raise_signal(number))
        toys.train(tmp_path / "stopped", kind="vectors")
    assert signal.getsignal(number) == handler
    position = Checkpoint.read(RunFolder(tmp_path / "stopped")).position
    assert (position.epoch, position.step) == (1, 2)
    with pytest.raises(pyro_dg.InputError, match="has not finished"):
        pyro_dg.load(tmp_path / "stopped")
    with pytest.raises(pyro_dg.InputError, match="data has changed"):
        pyro_dg.resume(tmp_path / "stopped", toys.toy("vectors", seed=1))
    resumed = pyro_dg.resume(tmp_path / "stopped", toys.toy("vectors"))
    assert are_equal(resumed, toys.train(tmp_path / "whole", kind="vectors"))


@pytest.mark.parametrize(
    ("fault", "term"),
    [("loss", lambda zero: zero.log()), ("gradient", lambda zero: zero.sqrt())],
)
def test_a_value_that_is_not_finite_names_its_site_and_step(fault, term, tmp_path, monkeypatch):
    forward, is_broken = ERMModel.forward, []

    def with_trap(self, batch):
        forward(self, batch)
        pyro.factor("trap", term(self.classifier.linear.bias.sum() * 0 + (not is_broken)))

    monkeypatch.setattr(ERMModel, "forward", with_trap)
    on_step(monkeypatch, 5, lambda: is_broken.append(True))
    with pytest.raises(pyro_dg.RunError, match=f"The {fault} at site 'trap' .* in step 5"):
        toys.train(tmp_path, "erm", "vectors", checkpoint_seconds=0)
    checkpoint = Checkpoint.read(RunFolder(tmp_path))
    assert (checkpoint.position.epoch, checkpoint.position.step) == (1, 1)
    assert all(value.isfinite().all() for value in checkpoint.networks.values())
    assert table(tmp_path / "trace.csv")[-1]["step"] == "4"


def test_a_new_run_can_start_from_a_finished_one(tmp_path):
    first = toys.train(tmp_path / "first", kind="vectors")
    second = toys.train(
        tmp_path / "second", kind="vectors", init_from=first.path, learning_rate=1e-30, seed=1
    )
    assert are_equal(first, second)
    with pytest.raises(pyro_dg.InputError, match="Use its method"):
        toys.train(tmp_path / "third", "erm", "vectors", init_from=first.path)


@pytest.mark.parametrize(("balance", "expected"), [(False, 0.25), (True, 0.5)])
def test_the_stored_class_prior_is_the_one_that_was_sampled(balance, expected, tmp_path):
    data = toys.toy("vectors", count=144)
    data = data.take((data.y == 0) | (data.rows // 6 % 3 == 0))
    run = toys.train(tmp_path, "erm", data=data, balance_classes=balance)
    prior = pyro_dg.load(run.path).predict(data).class_prior
    assert prior["dog"] == pytest.approx(expected, abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("method", ["hduva", "whduva", "diva", "vbcls", "matchdg", "jigen"])
def test_a_run_trained_on_a_gpu_predicts_the_same_on_a_cpu(method, tmp_path):
    run = toys.train(tmp_path, method, device="cuda", augment="flips,crops,stain,colour")
    x = toys.toy_arrays()[0]
    on_cpu = pyro_dg.load(tmp_path, device="cpu").predict(x)
    assert on_cpu.probabilities == pytest.approx(run.predict(x).probabilities, abs=1e-2)


def test_a_step_without_any_gradient_changes_nothing():
    experiment = toys.prepare("erm")
    optimizer = FusedOptimizer(experiment.model, experiment.settings.training)
    optimizer()
    assert optimizer.skipped == 0 and optimizer.tensors() == {}


def test_a_last_step_that_diverges_leaves_no_result(tmp_path):
    with pytest.raises(pyro_dg.RunError, match="predictions on the val split are not finite"):
        toys.train(tmp_path, "erm", "vectors", epochs=1, batch_size=64, learning_rate=1e30)
    assert not (tmp_path / "model.safetensors").exists()


def test_augmentation_is_phased_in_over_its_warm_up(tmp_path, monkeypatch):
    step, shares = Stepper.step, []

    def noting(stepper, batch, key):
        shares.append((batch.x != batch.x_aug).flatten(2).any(-1).float().mean().item())
        return step(stepper, batch, key)

    monkeypatch.setattr(Stepper, "step", noting)
    settings = {"augment": "stain", "augment_warmup_steps": 4, "batch_size": 200, "epochs": 6}
    toys.train(tmp_path, "erm", data=toys.toy(count=360), **settings)
    assert shares == pytest.approx([0.25, 0.5, 0.75, 1, 1, 1], abs=0.1)
    assert shares[3:] == [1, 1, 1]
