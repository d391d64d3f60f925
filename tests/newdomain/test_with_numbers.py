"""A run of numbers at a new clinic, whose scores all lie higher than its inputs tell."""

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.prediction.result_tables import adapting_in_words
from pyro_dg.training.folds.dividing import Folds

ORIGIN, OFFSET, NOISE = 1e6, 25.0, 2.0
SMALL = {"epochs": 3, "batch_size": 128, "hidden_dim": 16, "latent_dim": 4, "feature_bins": 0}


def cli(*words):
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == 0, result.output
    return result.stdout


def rmse(run, table, **options):
    return float(np.sqrt(np.mean((run.predict(table, **options).values - table.target) ** 2)))


@pytest.fixture(scope="module")
def table():
    rng, d = np.random.default_rng(0), np.arange(660) % 11
    frame = pd.DataFrame(rng.normal(size=(660, 3)), columns=["dose", "age", "weight"])
    offsets = np.r_[rng.permutation(np.linspace(-15, 15, 10)), OFFSET]
    y = ORIGIN + 10 * frame.dose + offsets[d] + rng.normal(0, NOISE, 660)
    return frame.assign(target=y, domain=np.array([*"abcdefghij", "new"])[d])


@pytest.fixture(scope="module")
def new(table):
    return table[table.domain == "new"].reset_index(drop=True)


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinics")
    table.to_csv(folder / "scores.csv", index=False)
    data = folder / "scores.csv"
    return pyro_dg.train("mixed", data, test_domains="new", out=folder / "run", **SMALL)


@pytest.fixture(scope="module")
def adapted(run, new):
    new.assign(target=new.target[:5]).to_csv(path := run.path.with_name("new.csv"), index=False)
    out = path.with_name("adapted")
    assert "offset" in cli("adapt", run.path, path, "--out", out)
    return pyro_dg.load(out)


def test_sources_are_held_out_by_default_and_give_the_intervals(run):
    metrics = run.metrics
    assert metrics["unseen"]["held_out"] == "domains"
    assert 0.9 <= metrics["unseen"]["coverage"] < 0.98
    assert metrics["unseen"]["rmse"] < 12 < metrics["unseen"]["rmse_of_the_mean"]
    assert metrics["adapting"]["error_with_labels"]["5"] < 0.4
    assert "100% with 0, " in adapting_in_words(metrics["adapting"])[0]


def test_five_labels_remove_the_offset_and_narrow_the_intervals(run, adapted, new):
    rest = new[5:]
    assert rmse(adapted, rest) < 1.75 * NOISE < 0.8 * OFFSET < rmse(run, rest)
    low, high = adapted.predict(rest).intervals.T
    assert np.mean((low < rest.target) & (rest.target < high)) > 0.75
    assert np.mean(high - low) < np.ptp(run.predict(rest).intervals, axis=1).mean() / 2
    [part] = adapted.adaptation["parts"]
    assert part["interval"][0] - 1 < OFFSET < part["interval"][1] + 1

    with_labels = pyro_dg.from_arrays(new.iloc[:, :3], new.target.where(new.index < 5))
    at_once = run.predict(with_labels, adapt=True).p
    np.testing.assert_allclose(at_once, adapted.predict(new).p, rtol=0, atol=1e-3)


def test_without_labels_or_a_gain_at_the_sources_nothing_changes(run, new):
    inputs = new.iloc[:, :3]
    np.testing.assert_allclose(run.predict(inputs, adapt=True).p, run.predict(inputs).p, 0, 1e-4)
    results = run.evaluate(adapt=True)
    assert results["adapted"]["rmse"] == pytest.approx(results["test"]["rmse"])


def test_adapting_again_keeps_the_earlier_labels(adapted, new, tmp_path):
    later = new.assign(target=new.target[5:7])[5:]
    later.to_csv(tmp_path / "later.csv", index=False)
    again = adapted.adapt(tmp_path / "later.csv", tmp_path / "again")
    assert (again.adaptation["inputs"], again.adaptation["labelled"]) == (60, 7)


def test_check_asks_for_labels_and_then_knows_the_error(run, new, tmp_path):
    new.drop(columns="target").to_csv(inputs := tmp_path / "inputs.csv", index=False)
    asked = tmp_path / "ask.csv"
    assert "expected RMSE" in cli("check", run.path, inputs, "--out", asked)
    [before] = run.check(inputs)
    assert (before.action, before.shifted) == ("label", False)
    assert before.interval[0] < run.metrics["unseen"]["rmse"] < before.interval[1]

    questions = pd.read_csv(asked)[:6]
    rows = [int(name.split("#")[1]) - 1 for name in questions.input]
    questions.assign(label=new.target[rows].to_numpy()).to_csv(asked, index=False)
    [after] = run.check(asked)
    assert (after.action, after.labelled) == ("adapt", 6)
    assert after.rmse == pytest.approx(rmse(run, new), rel=0.1)
    adapted = run.adapt(asked, tmp_path / "adapted")
    [done] = adapted.check(inputs)
    assert done.action == "use"
    assert done.interval[0] < rmse(adapted, new) < done.interval[1] < OFFSET / 2

    questions.assign(label="12 mg").to_csv(asked, index=False)
    with pytest.raises(pyro_dg.InputError, match="'12 mg' is no number"):
        run.check(asked)


def test_filled_in_numbers_are_read_as_in_any_table(run, new, tmp_path):
    new.drop(columns="target").to_csv(inputs := tmp_path / "inputs.csv", index=False)
    run.check(inputs, out=(asked := tmp_path / "ask.csv"))
    questions = pd.read_csv(asked)[:5]

    def checked(labels, sep=",", **reading):
        questions.assign(label=labels).to_csv(asked, index=False, sep=sep)
        [found] = run.check(asked, **reading)
        return found.labelled, found.rmse

    clean = checked(["1000020.5", "1000031", "", "", ""])
    assert clean[0] == 2
    assert checked(["1000020,5", "1000031", "NA", "-999", "?"], ";") == clean
    with pytest.raises(pyro_dg.InputError, match="decimal_mark=comma"):
        checked("1,250", ";")
    assert checked("1,250", ";", decimal_mark="comma") == checked("1.25")


def test_check_sees_a_shift(run, new):
    [found] = run.check(new.iloc[:, :3].assign(age=new.age + 4))
    assert found.shifted and found.moved[0] == {"trait": "age", "way": "higher"}


def test_one_adapted_run_serves_one_domain(run, table, tmp_path):
    with pytest.raises(pyro_dg.InputError, match="predict --adapt"):
        run.adapt(run.path.with_name("scores.csv"), tmp_path / "all")


def test_an_adapted_run_is_traced_exported_and_never_tested_on_its_labels(adapted, new, tmp_path):
    assert {"spread", "noise", "u", "y"} <= set(cli("trace", adapted.path).split())
    expected, copy = adapted.predict(new).p, pyro_dg.load(adapted.export(tmp_path / "copy"))
    np.testing.assert_array_equal(copy.predict(new).p, expected)
    assert copy.check(new.iloc[:, :3])[0].rmse
    stored = torch.tensor(new.iloc[:, :3].to_numpy(), dtype=torch.float32)
    np.testing.assert_allclose(adapted.predictor(stored).detach(), expected, rtol=0, atol=1e-3)

    new.to_csv(tmp_path / "all.csv", index=False)
    assert adapted.evaluate(tmp_path / "all.csv")["test"]["n"] == len(new) - 5


def test_instruments_that_measure_the_same_samples_are_held_out_with_some_of_those():
    rng = np.random.default_rng(0)
    sample, instrument = np.arange(60) % 30, np.arange(60) // 30
    x, y = rng.normal(size=(30, 4))[sample] + rng.normal(0, 0.01, (60, 4)), rng.normal(size=30)
    data = pyro_dg.from_arrays(x, y[sample], instrument, sample)
    experiment = pyro_dg.prepare("erm", data, cross_validate=True, group_scope="data", **SMALL)
    folds = Folds.of(experiment, experiment.settings)
    assert (folds.held_out, len(folds), len(folds.scored)) == ("domains", 4, 30)
    for fold in folds:
        assert not {*fold.train.groups} & {*fold.test.groups}
        assert not {*fold.train.present_domains} & {*fold.test.present_domains}


def test_a_run_without_held_out_domains_adapts_by_the_default_prior(table, new, tmp_path):
    sources = table[table.domain != "new"]
    data = pyro_dg.from_arrays(sources.iloc[:, :3], sources.target, sources.domain)
    run = pyro_dg.train("hduva", data, out=tmp_path, val_fraction=0.3, **SMALL)
    assert "unseen" not in run.metrics and run.metrics["adapting"]["held_out"] == 0
    labelled = pyro_dg.from_arrays(new.iloc[:, :3], new.target.where(new.index < 10))
    errors = run.predict(labelled, adapt=True).values - new.target
    assert np.sqrt(np.mean(errors**2)) < rmse(run, new) / 3


def test_the_linear_head_follows_a_small_difference_far_beyond_the_training_range(tmp_path):
    rng = np.random.default_rng(0)
    baseline, y = np.r_[rng.normal(size=100), rng.normal(8, 1, 20)], rng.normal(size=120)
    x = 10 + baseline[:, None] + np.outer(y, [0.1, -0.1])
    data = pyro_dg.from_arrays(x[:100], y[:100])
    run = pyro_dg.train("erm", data, out=tmp_path, **SMALL | {"epochs": 1})
    np.testing.assert_allclose(pyro_dg.load(run.path).predict(x[100:]).values, y[100:], atol=0.15)
