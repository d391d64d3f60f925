"""`train auto`: comparing candidates, and the run that comes of it."""

import pickle
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.console import current_activity
from pyro_dg.errors import Interrupted
from pyro_dg.kinds.recipe import Candidate
from pyro_dg.kinds.vector import VectorKind
from pyro_dg.outcomes.classes.outcome import Classes
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.runs.folder import FOLDS
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.folds import comparing
from pyro_dg.training.folds.candidates import candidates_for, prepare_auto
from pyro_dg.training.folds.comparing import simplest_of_the_best
from pyro_dg.training.parallel.distributed import _require_agreement
from tests import toys

QUICK = {"test_domains": "c", "epochs": 3, "batch_size": 8}
IDLE = Candidate("idle", {"hidden_dim": 4, "learning_rate": 1e-9, "seed": 3})
SMALL = Candidate("small", {"hidden_dim": 16, "learning_rate": 0.02})
OTHER = Candidate("other", {"hidden_dim": 8, "learning_rate": 0.02, "ensemble": 2}, "hduva")
WILD = Candidate("wild", {"hidden_dim": 8, "learning_rate": 1e30})


@pytest.fixture
def offer(monkeypatch):
    """Sets the candidates. The majority is the only yardstick, unless `with_yardsticks`."""

    def set_candidates(*candidates, with_yardsticks=False):
        monkeypatch.setattr(VectorKind, "candidates", lambda *_: list(candidates))
        if not with_yardsticks:
            monkeypatch.setattr(comparing, "yardsticks_for", lambda _: ["majority"])

    return set_candidates


@pytest.fixture
def prefer_the_last(monkeypatch):
    monkeypatch.setattr(comparing, "simplest_of_the_best", lambda rows: len(rows) - 1)


def train(out, **settings):
    return pyro_dg.train("auto", toys.toy("vectors"), out=out, **QUICK | settings)


def test_the_command_leads_with_the_unseen_figure_and_shows_its_table(offer, tmp_path):
    offer(IDLE, WILD, SMALL, with_yardsticks=True)
    x, y, d = toys.toy_arrays("vectors")
    x[::7, 2], x[:, 3] = np.nan, np.where(d == "a", x[:, 3], np.nan)
    pd.DataFrame(x).add_prefix("f").assign(label=y, domain=d).to_csv(
        tmp_path / "t.csv", index=False
    )
    arguments = f"train auto --test-domain c --epochs 8 --out {tmp_path / 'run'}".split()
    result = CliRunner().invoke(main, [*arguments, "--data", str(tmp_path / "t.csv")])
    assert result.stdout.startswith("Unseen domains, each source held out in turn, in 2 folds: ")
    assert "Adapting" in result.stdout
    assert "wild: Fold 1 failed" in result.stdout

    run = pyro_dg.load(tmp_path / "run")
    rows = {row["name"]: row for row in run.metrics["candidates"]}
    (chosen,) = (row for row in rows.values() if row["chosen"])
    assert chosen["name"] == " + ".join(each.name for each in run.config.chosen_candidates)
    assert chosen["accuracy"] == run.metrics["unseen"]["accuracy"] > rows["idle"]["accuracy"]
    assert rows["idle + small"]["role"] == "average"
    assert str(tmp_path) not in rows["wild"]["failure"]
    assert rows["majority"]["accuracy"] == 0.5
    assert min(rows[name]["accuracy"] for name in ("logistic-regression", "extra-trees")) > 0.8


def test_a_tie_goes_to_the_simpler_and_a_rare_class_counts():
    y = np.r_[np.zeros(180, int), np.ones(20, int)]
    blank = np.full(200, "")
    right = Labelled(y, np.eye(2)[y], blank, blank, blank, ("a", "b"))

    def wrong_at(rows):
        p = np.eye(2)[y ^ np.isin(np.arange(200), rows)]
        return Classes(right.classes).merits(replace(right, p=p))

    assert simplest_of_the_best([wrong_at(range(10)), wrong_at(range(10, 18))]) == 0
    assert simplest_of_the_best([wrong_at(range(10)), wrong_at(range(2))]) == 1
    assert simplest_of_the_best([wrong_at(range(190, 200)), wrong_at(range(12))]) == 1


def test_an_average_of_two_methods_is_an_ordinary_run(offer, prefer_the_last, tmp_path):
    offer(SMALL, OTHER)
    run, (x, *_) = train(tmp_path / "run", epochs=1), toys.toy_arrays("vectors")
    models = [run.model, *(member["model"] for member in run.predictor.further_members)]
    assert [type(model).__name__ for model in models] == ["ERMModel", *["HDUVAModel"] * 2]
    copy = pyro_dg.load(run.export(tmp_path / "copy"))
    assert np.array_equal(copy.predict(x).p, run.predict(x).p)
    assert len(copy.check(x)) == 1
    assert len(copy.adapt(x, tmp_path / "adapted").predict(x)) == len(x)

    toys.train(tmp_path / "run", "erm", "vectors", overwrite=True)
    assert not (tmp_path / "run" / "members").exists()


@pytest.mark.parametrize("stop_at", [14, 36])
def test_a_stopped_auto_repeats_no_step_and_spares_the_run_that_it_replaces(
    stop_at, offer, prefer_the_last, tmp_path, monkeypatch
):
    offer(IDLE, SMALL)
    shares, step = [], Trainer._step

    def counting(self, index):
        shares.append(current_activity().share)
        if len(shares) == stop_at and is_stopping:
            signal.raise_signal(signal.SIGTERM)
        return step(self, index)

    monkeypatch.setattr(Trainer, "_step", counting)
    is_stopping = False
    whole = train(tmp_path, epochs=2).metrics
    steps = len(shares)
    assert shares == sorted(shares)  # of one bar
    shares.clear()
    is_stopping = True
    with pytest.raises(Interrupted, match="resume"):
        train(tmp_path, epochs=2, overwrite=True)
    assert pyro_dg.load(tmp_path).metrics == whole
    resumed = pyro_dg.resume(tmp_path, toys.toy("vectors")).metrics
    assert len(shares) == steps
    assert resumed | {"train_seconds": 0} == whole | {"train_seconds": 0}
    assert not list(tmp_path.rglob(FOLDS))


def test_a_yardstick_that_fails_costs_no_run(offer, tmp_path):
    offer(SMALL, with_yardsticks=True)
    x, y, d = toys.toy_arrays("vectors")
    x[d == "a"] = np.nan
    run = pyro_dg.train("auto", pyro_dg.from_arrays(x, y, d), out=tmp_path, **QUICK | {"epochs": 1})
    assert [bool(row["failure"]) for row in run.metrics["candidates"]] == [False] * 2 + [True] * 3


def test_what_the_user_gives_holds_for_every_candidate(offer, tmp_path):
    offer(SMALL, replace(SMALL, name="wide", settings=SMALL.settings | {"hidden_dim": 32}))
    run = train(tmp_path, hidden_dim=6, epochs=1)
    assert [row["name"] for row in run.metrics["candidates"]] == ["small", "majority"]
    assert run.settings.method.hidden_dim == 6


@pytest.mark.parametrize("kind", ["images", "signals"])
def test_the_candidates_of_images_and_signals_differ_in_their_augmentation(kind):
    experiment = prepare_auto(toys.toy(kind), guide=None, data_dir=None, backbone="compact")
    assert sorted(bool(c.settings["augment"]) for c in candidates_for(experiment)) == [False, True]


def test_torchrun_is_refused_with_a_cure():
    experiment = toys.prepare("erm", "vectors", cross_validate=True)
    with pytest.raises(pyro_dg.InputError, match="without torchrun"):
        _require_agreement(None, experiment, None)


def test_bad_requests_name_their_cure(offer, tmp_path):
    offer(WILD)
    for settings, words in [
        ({"guide": "ladder"}, "Name a method"),
        ({"cross_validate": False}, "Leave cross_validate out"),
        ({}, "Every candidate failed.*Lower learning_rate"),
    ]:
        with pytest.raises(pyro_dg.InputError, match=words):
            train(tmp_path, **settings)


def test_the_estimator_takes_auto_even_without_domains(offer, prefer_the_last):
    offer(IDLE, SMALL)
    x, y, _ = toys.toy_arrays("vectors")
    classifier = pyro_dg.ZooClassifier("auto", epochs=1).fit(x, y)
    copy = pickle.loads(pickle.dumps(classifier))
    assert np.array_equal(copy.predict_proba(x), classifier.predict_proba(x))


def test_of_numbers_the_lowest_rmse_wins(offer, tmp_path):
    offer(
        replace(IDLE, settings=IDLE.settings | {"epochs": 1}),
        Candidate("linear", {"epochs": 25}, "linear"),
        with_yardsticks=True,
    )
    x, _, domains = toys.toy_arrays("vectors")
    data = pyro_dg.from_arrays(x, 1e6 + 2.0 * x[:, 0].astype(float) + x[:, 2], domains)
    run = pyro_dg.train("auto", data, out=tmp_path, test_domains="c")
    rows = {row["name"]: row for row in run.metrics["candidates"]}
    assert run.config.chosen_name == "linear"
    assert 1 > rows["linear"]["rmse"] != run.metrics["unseen"]["rmse"] < 1  # which is stacked
    assert rows["ridge"]["rmse"] < 1 < rows["extra-trees"]["rmse"] < rows["mean"]["rmse"]
    assert "boosting" in rows and "majority" not in rows
