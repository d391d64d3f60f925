"""Each command on a run that predicts a number, which is small and lies far from 0."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from sklearn.linear_model import Ridge

import pyro_dg
from pyro_dg.cli import main
from tests import toys
from tests.inspection.pages import Page

UNIT, ORIGIN = 1e-4, 1000.0
SMALL = {"outcome": "number", "epochs": 8, "batch_size": 32, "hidden_dim": 16, "latent_dim": 4}


def cli(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng, rows = np.random.default_rng(0), np.arange(360)
    frame = pd.DataFrame(rng.normal(size=(360, 3)), columns=["dose", "age", "noise"])
    y = 3 * frame.dose + rows % 3 / 2 + rng.normal(size=360) * np.exp(frame.dose / 2) / 2
    frame = frame.assign(domain=np.array(list("abc"))[rows % 3], group=rows % 60)
    path = tmp_path_factory.mktemp("data") / "doses.csv"
    frame.assign(target=ORIGIN + UNIT * y).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory, table):
    out = tmp_path_factory.mktemp("runs") / "doses"
    settings = SMALL | {"cross_validate": True, "learning_rate": 0.02, "dropout": 0.0}
    trained = pyro_dg.train("erm", table, test_domains="c", out=out, **settings)
    trained.decide(coverage=0.6, refer=0.2)
    return trained


def test_predict_writes_enough_digits_and_no_more(run, table):
    found, written = run.predict(table), cli("predict", run.path, table).stdout
    rows = pd.read_csv(io.StringIO(written))
    assert list(rows)[1:5] == ["value", "lower", "upper", "df"]
    assert len(written.splitlines()[1].split(",")[1].partition(".")[2]) <= 9
    np.testing.assert_allclose(rows.value - ORIGIN, found.values - ORIGIN, atol=UNIT / 1e4)
    conformal = rows[["conformal_lower", "conformal_upper"]].to_numpy()
    np.testing.assert_allclose(conformal, found.conformal_intervals, rtol=0, atol=UNIT / 1e4)
    widths = np.ptp(found.intervals, axis=1)
    assert widths[rows.refer == 1].min() > widths[rows.refer == 0].max()
    assert rows.refer.mean() == pytest.approx(0.2, abs=0.05)


def test_a_prediction_is_a_distribution(run, table):
    found = run.predict(table)
    np.testing.assert_allclose(found.distribution.cdf(found.intervals[:, 0]), 0.05, atol=1e-4)
    np.testing.assert_allclose(found.distribution.median(), found.values, rtol=0, atol=1e-12)


def test_evaluate_agrees_with_the_saved_metrics_and_with_predict(run, table):
    results, frame = run.evaluate(), pd.read_csv(table)
    test, is_test = results["test"], frame.domain == "c"
    assert test["rmse"] == pytest.approx(run.metrics["test"]["rmse"], rel=1e-4)
    assert run.evaluate(table, domains="c")["test"]["rmse"] == pytest.approx(test["rmse"], rel=1e-4)
    lower, upper = run.predict(table).conformal_intervals.T
    covered = frame.target.between(lower, upper)[is_test].mean()
    assert test["decisions"]["coverage"]["value"] == pytest.approx(covered)
    assert results["unseen"]["decisions"]["coverage"]["value"] == pytest.approx(0.6, abs=0.02)
    assert results["unseen"]["decisions"]["referred"]["value"] == pytest.approx(0.2, abs=0.02)
    assert (test["groups"], test["per_group"]["n"]) == (20, 20)
    assert f"{test['rmse']:.6f}"[:-1] in cli("evaluate", run.path).stdout


@pytest.mark.parametrize(
    "words",
    [
        ["decide", "--sensitivity", "0.9", "--positive", "1"],
        ["decide", "--coverage", "0.9", "--each-class"],
        ["predict", "TABLE", "--adapt-prior"],
        ["predict", "TABLE", "--class-prior", "1=0.5"],
    ],
)
def test_what_needs_classes_is_refused(run, table, words):
    result = cli(words[0], run.path, *(table if word == "TABLE" else word for word in words[1:]))
    assert result.exit_code == 2 and "This run predicts numbers" in result.stderr


def test_contributions_add_up_to_the_value(run, table):
    inputs = pd.read_csv(table)[:5]
    found = run.explain(inputs)
    total = found.baseline_scores + found.contributions.sum(1)
    np.testing.assert_allclose(total, run.predict(inputs).values, rtol=0, atol=UNIT / 1e3)
    assert found.overall()["top"][0]["part"] == "dose"
    np.testing.assert_allclose(
        next(found.records())["contributions"], found.contributions[0], atol=1e-9
    )


def test_an_adapted_run_exports_its_values_and_intervals_and_no_decisions(run, table, tmp_path):
    frame = pd.read_csv(table)
    adapted = run.adapt(frame[frame.domain == "c"][:5], out=tmp_path / "adapted")
    module = torch.export.load(adapted.export(tmp_path / "model.pt2")).module()
    p = module(torch.tensor(frame[["dose", "age", "noise"]].to_numpy(np.float32))).numpy()
    found = adapted.predict(table)
    np.testing.assert_allclose(p[:, 1:3], found.intervals, rtol=0, atol=UNIT / 1e3)
    assert np.abs(found.values - run.predict(table).values).mean() > UNIT / 100
    notes = json.loads((tmp_path / "model.pt2.json").read_text())
    assert notes["columns"][:3] == ["value", "lower", "upper"] and "classes" not in notes
    assert notes["decisions"] == {} and found.conformal_intervals is None
    assert "This run is adapted" in cli("decide", adapted.path, "--coverage", 0.8).stderr


def test_the_report_gives_the_error_and_draws_it_and_so_does_a_copy(run, table, tmp_path):
    page, rmse = Page(pyro_dg.report(run)), run.metrics["unseen"]["rmse"]
    assert list(page.figures)[:3] == [
        "Predicted against true",
        "Residuals and coverage by domain",
        "Coverage, and error against the share referred",
    ]
    assert {"a", "b", "c"} <= page.figures["Residuals and coverage by domain"]
    said = re.search(r"Expect a typical error of about ([\d.]+) at a new site", page.verdict)
    assert float(said[1]) == pytest.approx(rmse, rel=0.01)
    copy = pyro_dg.load(run.export(tmp_path / "copy"))
    assert said[0] in Page(pyro_dg.report(copy)).verdict
    assert cli("predict", copy.path, table).stdout == cli("predict", run.path, table).stdout


def test_a_run_that_is_no_better_than_the_mean_says_so(table, tmp_path):
    settings = ["--set", "outcome=number", "--set", "feature_columns=noise", "--epochs", "2"]
    result = cli("train", "linear", "--data", table, *settings, "--out", tmp_path)
    assert "better than the mean: its RMSE is 0.000" in result.stdout
    assert [found["kind"] for found in pyro_dg.inspect(tmp_path).summary()["diagnoses"]] == [
        "near_chance"
    ]


def test_linear_is_ridge_regression(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (60, 4))
    y = x @ [3, -2, 1, 0] + rng.normal(size=60)
    settings = {"outcome": "number", "prior_precision": 20, "val_fraction": 0, "epochs": 80}
    run = pyro_dg.train("linear", pyro_dg.from_arrays(x, y), out=tmp_path, **settings)
    scaled = (x - x.mean(0)) / x.std(0)
    exact = Ridge(alpha=20).fit(scaled, y).predict(scaled)
    np.testing.assert_allclose(run.predict(x).values, exact, atol=0.05)


def test_a_generated_image_follows_the_number(tmp_path):
    x, names, domains = toys.toy_arrays("images", 36)
    data = pyro_dg.from_arrays(x, (names == "dog") + np.linspace(0, 0.1, 36), domains)
    run = toys.train(tmp_path, "diva", data=data, outcome="number", cross_validate=False, epochs=1)
    inspector = pyro_dg.inspect(run, data)
    images = inspector.generate(x[:2], at_mean=True)
    assert images.shape[:2] == (2, 5) and not np.allclose(images[:, 0], images[:, 4])
    assert inspector.terms(data)["y"].all() and not inspector.terms(x)["y"].any()
