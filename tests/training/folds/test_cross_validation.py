"""`cross_validate`, from training to what the run then does."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.outcomes.classes.calibration import fit_temperature
from pyro_dg.prediction.decisions.fitting import Targets, fit_rules
from pyro_dg.prediction.saved_predictions import calibration_rows, saved_splits
from pyro_dg.runs.folder import FOLDS
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.setup.experiment import Experiment

SITES = np.array(["Oslo", "Lima", "Pune", "Kobe"])
QUICK = {"epochs": 4, "batch_size": 16, "hidden_dim": 16, "latent_dim": 4, "learning_rate": 0.02}


def arrays(count=160):
    """The second feature gives the class away, but says the opposite in Lima."""
    y, d = np.arange(count) % 2, np.arange(count) // 2 % 4
    x = np.random.default_rng(0).normal(size=(count, 3))
    x[:, 0] += y
    x[:, 1] += 6 * np.where(d == 1, 1 - y, y)
    x[:, 2] += 6 * (d == 1)
    return x, np.array(["well", "ill"])[y], SITES[d]


def train(out, data=None, method="erm", **settings):
    settings = QUICK | {"test_domains": "Kobe", "cross_validate": True} | settings
    return pyro_dg.train(method, pyro_dg.from_arrays(*data or arrays()), out=out, **settings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("folds"))


def test_each_source_is_predicted_by_networks_that_never_saw_it(run):
    unseen = run.metrics["unseen"]
    assert run.metrics["test"].keys() <= unseen.keys()
    assert (unseen["held_out"], unseen["n"]) == ("domains", 120)
    assert unseen["by_domain"].keys() == unseen["adapted"]["by_domain"].keys() == {*SITES[:3]}
    assert unseen["by_domain"]["Lima"]["accuracy"] < 0.5 < unseen["familiar"]["accuracy"]
    assert [run.config.splits[name].n for name in ("train", "val")] == [120, 0]
    assert not (run.path / FOLDS).exists()


def test_the_temperature_and_the_sets_are_fitted_on_the_unseen_domains(run):
    assert run.metrics["temperature"] > 2
    rules = run.decide(coverage=0.7)
    rows = saved_splits(run.finished.folder, run.config)["unseen"]
    assert rules.sets.cutoffs["ill"] == np.sort(rows.p[np.arange(120), rows.y])[35]
    results = run.evaluate()
    assert results["unseen"]["accuracy"] == run.metrics["unseen"]["accuracy"]
    assert results["unseen"]["decisions"]["coverage"]["value"] >= 0.7
    shown = CliRunner().invoke(main, ["evaluate", str(run.path)]).output
    assert shown.startswith("Unseen domains")


def test_a_large_domain_whose_fold_had_little_to_learn_from_does_not_decide(tmp_path):
    x, y, d = arrays(800)
    is_kept = (d == "Lima") | (np.arange(800) < 80)
    found = train(tmp_path, (x[is_kept], y[is_kept], d[is_kept]), epochs=1)
    rows = calibration_rows(found.finished.folder, found.config)
    is_large = rows.domains == "Lima"
    assert is_large.mean() > 0.8
    assert rows.weights[is_large].sum() / len(rows) < 0.15

    right = np.where(is_large, 0.2, 0.7)[:, None]
    rows = replace(rows, p=np.where(np.eye(2)[rows.y], right, 1 - right))
    assert fit_rules(rows, Targets(coverage=0.8)).sets.cutoffs["ill"] == 0.7

    logits, y, even = np.tile([[2.0, 0], [0, 2.0]], (100, 1)), np.arange(200) % 2, np.ones(2) / 2
    y[40:] = np.arange(160) // 2 % 2
    weights = np.where(np.arange(200) < 40, 4.6, 0.1)
    assert fit_temperature(logits, y, even, weights) < 1 < fit_temperature(logits, y, even)


def test_the_test_domain_has_no_say(run, tmp_path):
    x, y, d = arrays()
    x[d == "Kobe"] *= -3
    y[d == "Kobe"] = "ill"
    other = train(tmp_path, (x, y, d))
    assert other.metrics["unseen"] == run.metrics["unseen"]
    assert np.array_equal(other.predict(x).p, run.predict(x).p)


def test_folds_scale_and_stop_without_their_held_out_domain(tmp_path, monkeypatch):
    trainers, begin = [], Trainer.__init__

    def noting(self, experiment: Experiment, folder):
        trainers.append(self)
        begin(self, experiment, folder)

    monkeypatch.setattr(Trainer, "__init__", noting)
    found = train(tmp_path, selection="elbo", method="hduva", epochs=1)
    assert found.evaluate()["unseen"]["n"] == 120
    trainers.clear()
    found = train(tmp_path, selection="accuracy", patience=1, epochs=20, overwrite=True)
    *folds, final = trainers
    for trainer in folds:
        splits, scaler = trainer.experiment.splits, trainer.experiment.predictor.preprocessor
        (held,) = splits.test.present_domains
        assert held not in trainer.scorer.val.present_domains
        assert (abs(scaler.shift[2]) < 0.5) == (held == "Lima")
    kept = np.median([trainer.position.best_epoch for trainer in folds])
    assert found.metrics["selected_epoch"] == final.position.epoch == kept < 20


def test_a_class_that_a_fold_lacks_counts_as_errors_and_is_named(tmp_path):
    x, y, d = arrays()
    y[np.flatnonzero(d == "Oslo")[:20]] = "odd"
    x[:, 0] = 5 * np.unique(y, return_inverse=True)[1] + x[:, 0] / 9
    found = train(tmp_path, (x[:, :1], y, d))
    assert "no training example of odd" in found.metrics["unseen"]["notes"][0]
    assert found.evaluate()["unseen"]["by_class"]["odd"]["sensitivity"] == 0
    assert 0 < found.metrics["temperature"] < 100
    assert found.decide(coverage=0.9).sets.cutoffs["odd"] > 0
    with pytest.raises(pyro_dg.InputError, match="only one domain has it"):
        found.decide(sensitivity=0.5, positive="odd")


def test_what_leaves_the_machine_names_no_domain(run, tmp_path):
    x, *_ = arrays()
    adapted = run.adapt(x[:40], tmp_path / "adapted")
    assert adapted.metrics["unseen"] is None
    assert adapted.finished.validation == run.metrics["unseen"]["familiar"]
    for number, each in enumerate([run, adapted]):
        copy = pyro_dg.load(each.export(tmp_path / str(number)))
        text = json.dumps([copy.metrics, copy.config.model_dump(mode="json")])
        assert not any(site in text for site in SITES)
        assert np.allclose(*(r.predict(x, adapt_prior=True).p for r in (copy, each)), atol=1e-5)


def test_a_start_that_has_learnt_from_the_sources_is_refused(run, tmp_path):
    with pytest.raises(pyro_dg.InputError, match="no fold would be new"):
        train(tmp_path, init_from=run.path)
