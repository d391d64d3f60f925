"""What holds for every method in the registry."""

import csv
import json
import shutil
from collections import defaultdict

import numpy as np
import pytest

import pyro_dg
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.step import Stepper
from pyro_dg.zoo import BUILT_IN, METHODS
from tests import toys

NAMES = sorted(BUILT_IN & set(METHODS) - {"mixed"})  # which takes no classes
ALIGNING = ("dann", "ciddg", "coral", "ccsa", "mmd-aae")
BY_ROWS = ("irm", "groupdro", "epi-fcr", "metavib")
OF_IMAGES = ("jigen", "eisnet")
EVERY_KIND = [(name, "images") for name in NAMES if name != "linear"]
EVERY_KIND += [(name, "vectors") for name in NAMES if name not in OF_IMAGES]
LEARNING = {"epochs": 6, "learning_rate": 0.02, "latent_dim": 8, "dropout": 0.05, "hidden_dim": 64}
# Rows of 8 are noisy.
FOR_SHORT_ROWS = {
    "coral": {"gamma_coral": 0.3},
    "mmd-aae": {"gamma_mmd": 0.3},
    "irm": {"gamma_irm": 2},
}


def cheapest_kind(method):
    return "images" if method in OF_IMAGES else "vectors"


@pytest.mark.parametrize(("method", "kind"), EVERY_KIND)
def test_train_save_load_resume_and_predict(method, kind, tmp_path, monkeypatch):
    settings = LEARNING | {"checkpoint_seconds": 0, "augment": "stain" if kind == "images" else ()}
    settings |= {"rematch_every": 1} if "rematch_every" in METHODS[method].model_fields else {}
    settings |= FOR_SHORT_ROWS.get(method, {})
    settings |= {"learning_rate": 0.2} if method == "linear" else {}  # it starts from zeros
    save, saves = Trainer.save, []
    phases = 2 if method in ("matchdg", "hduva-ctr", "irm") else 1
    epoch = 1 if kind == cheapest_kind(method) or phases > 1 else 4

    def save_and_copy(trainer):
        # What a crash would leave, in the middle of an epoch of each phase.
        if (trainer.position.epoch, trainer.position.step) == (epoch, 1):
            save(trainer)
            saves.append(shutil.copytree(tmp_path / "whole", tmp_path / f"broken-{len(saves)}"))

    monkeypatch.setattr(Trainer, "save", save_and_copy)
    whole = toys.train(tmp_path / "whole", method, kind, **settings)
    monkeypatch.setattr(Trainer, "save", lambda trainer: None)
    assert whole.metrics["test"]["accuracy"] >= 0.8

    assert len(saves) == phases
    for broken in saves:
        pyro_dg.resume(broken, toys.toy(kind))
        for name in ("model.safetensors", "trace.csv", "predictions.csv"):
            assert (broken / name).read_bytes() == (whole.path / name).read_bytes(), name

    x, y, domains = toys.toy_arrays(kind)
    moved = pyro_dg.load(shutil.move(whole.path, tmp_path / "moved"))
    predictions = moved.predict(x[domains == "c"])
    assert np.mean(predictions.labels == y[domains == "c"]) == moved.metrics["test"]["accuracy"]
    assert np.array_equal(predictions.probabilities, whole.predict(x[domains == "c"]).probabilities)
    moved.predict(x[domains == "c"][::-1])  # which is traced
    assert np.array_equal(predictions.probabilities, moved.predict(x[domains == "c"]).probabilities)
    assert (predictions.topics is not None) == ("hduva" in method)
    assert (predictions.novelty is not None) == ("hduva" in method or method == "diva")
    assert set(moved.predict(x, class_prior={"cat": 0}).labels) == {"dog"}
    if kind == cheapest_kind(method):
        [why] = moved.explain(x[domains == "c"][:1]).records()
        assert why["probability"] == pytest.approx(predictions.probabilities[0].max(), abs=1e-5)
    assert json.loads((moved.path / "config.json").read_text())["format"] == 4
    assert_trace_adds_up(moved.path / "trace.csv")


def assert_trace_adds_up(path):
    steps = defaultdict(dict)
    with path.open() as file:
        rows = csv.DictReader(file)
        assert rows.fieldnames == ["phase", "epoch", "step", "site", "value", "weight"]
        for row in rows:
            steps[row["phase"], row["step"]][row["site"]] = float(row["value"]) * float(
                row["weight"]
            )
    assert len(steps) >= 18
    for sites in steps.values():
        assert sites.pop("loss") == pytest.approx(sum(sites.values()), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("method", [name for name in NAMES if name != "linear"])
def test_the_paper_preset_trains(method, tmp_path):
    data = toys.toy(side=(16, 16), count=36)
    run = toys.train(tmp_path, method, data=data, preset="paper", epochs=1)
    assert run.settings.method.backbone == "paper"
    assert run.metrics["test"]["n"] == 12


@pytest.mark.parametrize("method", NAMES)
def test_200_unequal_domains_and_unknown_ones_train_in_steps_of_bounded_size(
    method, caplog, tmp_path, monkeypatch
):
    x, y, _ = toys.toy_arrays(cheapest_kind(method), count=258, side=(8, 8))
    # All but the first have one class.
    domains = [""] * 8 + ["0"] * 51 + [str(d) for d in range(1, 200)]
    step, sizes = Stepper.step, []

    def measured_step(stepper, batch, key):
        sizes.append(batch.size)
        return step(stepper, batch, key)

    monkeypatch.setattr(Stepper, "step", measured_step)
    settings = {"test_domains": (), "val_fraction": 0, "selection": "last", "batch_size": 64}
    run = toys.train(
        tmp_path, method, data=pyro_dg.from_arrays(x, y, domains), epochs=1, **settings
    )
    assert len(run.model.problem.domains) == 200
    assert max(sizes) <= 64
    assert run.metrics["test"] is None
    assert np.isfinite(run.predict(x).probabilities).all()
    needs_domains = method in ("vbcls", "matchdg", "coral", "mmd-aae", *BY_ROWS)
    assert run.config.splits["train"].n == (250 if needs_domains else 258)
    assert ("unknown domain: it leaves out 8 of 258" in caplog.text) == needs_domains


@pytest.mark.parametrize("method", NAMES)
def test_one_source_domain_is_refused_by_the_methods_that_compare_domains(method):
    if method in ("whduva", "hduva-ctr", "diva", "matchdg", "crossgrad", *ALIGNING, *BY_ROWS):
        with pytest.raises(pyro_dg.InputError, match=r"at least two training domains.*only a"):
            toys.prepare(method, source_domains="a")
    else:
        experiment = toys.prepare(method, cheapest_kind(method), source_domains="a")
        assert experiment.model.problem.domains == ("a",)


@pytest.mark.parametrize("method", ["erm", "deep-all", "matchdg", "jigen"])
def test_a_baseline_refuses_selection_by_elbo(method):
    with pytest.raises(pyro_dg.InputError, match="no ELBO"):
        toys.prepare(method, selection="elbo")


@pytest.mark.parametrize("method", NAMES)
def test_unlabelled_examples_are_used_or_counted(method, caplog):
    train = toys.prepare(method, labels_per_class=5).splits.train
    uses_them = method not in ("vbcls", "matchdg", "linear")
    assert (len(train), (train.y >= 0).sum()) == (38 if uses_them else 10, 10)
    assert ("leaves out 28 of 38" in caplog.text) != uses_them


def test_jigen_refuses_vectors():
    with pytest.raises(pyro_dg.InputError, match="jigen needs images"):
        toys.prepare("jigen", "vectors")


@pytest.mark.parametrize("refused", ["jigen", "diva"])
def test_a_refusal_names_just_the_methods_that_suit_the_data(refused):
    def outcome(method):
        try:
            toys.prepare(method, "vectors", source_domains="a")
        except pyro_dg.InputError as error:
            return str(error)

    named = outcome(refused).removesuffix(".").rpartition(": ")[2].split(", ")
    assert sorted(named) == [name for name in NAMES if outcome(name) is None]


def test_jigen_without_shuffling_and_with_weight_zero_is_erm(tmp_path):
    erm = toys.train(tmp_path / "erm", "erm", augment="flips")
    jigen = toys.train(
        tmp_path / "jigen", "jigen", augment="flips", shuffled_share=0, gamma_order=0
    )
    theirs = jigen.model.state_dict()
    assert all(value.equal(theirs[name]) for name, value in erm.model.state_dict().items())


def test_the_contrastive_phase_of_hduva_ctr_trains_the_class_encoder_alone(tmp_path):
    experiment = toys.prepare("hduva-ctr")
    before = {name: p.clone() for name, p in experiment.guide.named_parameters()}
    assert next(Trainer(experiment, RunFolder(tmp_path)).steps()).phase == "contrastive"
    for name, parameter in experiment.guide.named_parameters():
        assert parameter.equal(before[name]) != name.startswith("class_encoder."), name


@pytest.mark.parametrize(
    ("side", "settings"),
    [((8, 200), {}), ((24, 128), {"preset": "paper"}), ((8, 8), {"batch_size": 2})],
)
def test_thin_images_and_tiny_batches_train(side, settings, tmp_path):
    data = toys.toy(side=side, count=13)
    run = toys.train(tmp_path, data=data, epochs=1, val_fraction=0, **settings)
    assert run.config.splits["train"].n == 9
    assert np.isfinite(run.predict(data).probabilities).all()


def test_a_class_that_training_never_saw_is_never_predicted(tmp_path):
    x, y, domains = toys.toy_arrays("vectors")
    y[np.flatnonzero(domains == "b")[0]] = "elk"
    run = toys.train(tmp_path, "erm", data=pyro_dg.from_arrays(x, y, domains), val_domains="b")
    adapted = run.predict(x, adapt_prior=True)
    assert adapted.class_prior["elk"] == adapted.probabilities[:, 2].max() == 0
    assert run.evaluate()["val"]["by_class"]["elk"]["sensitivity"] == 0
    with pytest.raises(pyro_dg.InputError, match="saw no 'elk'"):
        run.predict(x, class_prior={"elk": 1})
