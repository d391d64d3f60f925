import csv
import io
import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.outcomes.classes.outcome import Classes
from tests import toys


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("pyro_dg.outcomes.classes.metrics.BOOTSTRAP_DRAWS", 150)


def cli(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Classes that overlap, and patients of three rows and one class."""
    root, rng = tmp_path_factory.mktemp("deciding"), np.random.default_rng(0)
    patients = np.arange(900) // 3
    x = rng.normal(size=(900, 2)) + 0.9 * (patients % 2)[:, None]
    lines = [
        f"{a},{b},{['well', 'ill'][k % 2]},{'abc'[k % 3]},patient-{k}"
        for (a, b), k in zip(x, patients, strict=True)
    ]
    (table := root / "cases.csv").write_text("\n".join(["u,v,label,domain,group", *lines]))
    toys.train(root / "run", "erm", data=table, val_fraction=0.4)
    return root / "run", table


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "run")


def test_saved_decisions_reach_predict_and_evaluate(run, trained):
    assert list(rows_of(cli("predict", run, trained[1]))[0]) == ["path", "label", "p_ill", "p_well"]
    words = ("--sensitivity", 0.95, "--positive", "ill", "--coverage", 0.9, "--json")
    cutoff = json.loads(cli("decide", run, *words).stdout)["threshold"]["cutoff"]
    rows = rows_of(cli("predict", run, trained[1]))
    assert cutoff < 0.4
    for row in rows:
        assert (row["decision"] == "ill") == (np.float32(row["p_ill"]) >= cutoff)
        assert row["label"] in row["set"].split("|")
        assert row["refer"] == str(int(row["set"] == "ill|well"))

    test = [(row, ["well", "ill"][n // 3 % 2]) for n, row in enumerate(rows) if n // 3 % 3 == 2]
    expected = {
        "sensitivity": np.mean([row["decision"] == y for row, y in test if y == "ill"]),
        "coverage": np.mean([y in row["set"].split("|") for row, y in test]),
        "referred": np.mean([row["refer"] == "1" for row, _ in test]),
    }
    for data in ((), ("--data", trained[1], "--test-domain", "c")):
        achieved = json.loads(cli("evaluate", run, *data, "--json").stdout)["test"]["decisions"]
        assert {name: achieved[name]["value"] for name in expected} == pytest.approx(expected)
    assert "accuracy of the rest" in cli("evaluate", run).stdout


def test_one_prediction_for_each_patient(run, trained):
    opened = pyro_dg.load(run)
    single = opened.predict(trained[1]).probabilities
    opened.decide(refer=0.2)
    result = cli("predict", run, trained[1], "--per", "group")
    assert "pyro-dg decide --per group" in result.stderr
    second = rows_of(result)[1]
    assert [second[key] for key in ("domain", "group", "inputs")] == ["b", "patient-1", "3"]
    assert float(second["p_ill"]) == pytest.approx(single[3:6, 0].mean())

    opened.decide(per="group", specificity=0.9, positive="ill")
    assert opened.predict(trained[1], per="group").decisions.shape == (300,)
    assert opened.predict(trained[1]).refer.shape == (900,)
    test = opened.evaluate()["test"]
    assert test["per_group"]["n"] == 100
    assert test["per_group"]["accuracy"] > test["accuracy"]
    with pytest.raises(pyro_dg.InputError, match="names no group"):
        opened.predict(np.zeros((2, 2)), per="group")


def test_files_are_pooled_by_folder():
    p = np.float32([[1, 0], [0, 1], [0, 1]])
    pooled = pyro_dg.Predictions(["x/1.png", "y/1.png", "x/2.png"], Classes(("a", "b")), p, {})
    assert list(pooled.pooled("folder").rows())[1:] == [
        ["x", 2, "a", 0.5, 0.5],
        ["y", 1, "b", 0, 1],
    ]


def test_a_class_prior_changes_no_decision(run, trained):
    opened = pyro_dg.load(run)
    opened.decide(sensitivity=0.9, positive="ill")
    plain, rare = (opened.predict(trained[1], class_prior=prior) for prior in (None, {"ill": 0.01}))
    assert (plain.labels != rare.labels).any()
    assert (plain.decisions == rare.decisions).all()


def test_a_refused_target_writes_nothing_and_damage_is_named(run):
    before = set(run.iterdir())
    assert cli("decide", run, "--coverage", 0.9999).exit_code == 2
    assert set(run.iterdir()) == before
    (run / "decisions.json").write_text('{"per": {"input": {"sets": 3}}}')
    result = cli("evaluate", run)
    assert result.exit_code == 2
    assert "decisions.json is damaged" in result.stderr
