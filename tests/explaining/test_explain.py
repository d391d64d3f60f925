import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import expit

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.datasets.examples import Examples
from pyro_dg.explaining.explain import _sampled
from pyro_dg.runs.config import FORMAT
from tests import toys
from tests.explaining.planted import CASES, measure
from tests.runs.saved_runs.make import doubtful_signals, table_with_gaps
from tests.runs.test_saved_runs import unpacked

OFFSET = f"{Path(__file__).parents[2] / 'examples' / 'domain_offset.py'}:DomainOffset"
BACKBONE = """
import torch

def patches():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, 4), torch.nn.Tanh(), torch.nn.Flatten())
"""


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def assert_explains_predictions(run, inputs):
    why, predictions = run.explain(inputs), run.predict(inputs)
    assert (why.paths, why.answers["label"]) == (predictions.paths, predictions.labels.tolist())
    totals = why.baseline_scores + why.contributions.reshape(len(why), -1).sum(1)
    assert expit(totals) == pytest.approx(predictions.probabilities.max(1), abs=1e-4)
    assert totals == pytest.approx(why.scores, abs=1e-3)
    return why


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """The ward decides, and whether `lab` was ordered."""
    folder, rng = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)).round(1), columns=["age", "lab", "[b]$x$"])
    table["ward"], table["sex"] = rng.choice(["n", "s", "w"], 400), rng.choice(["f", "m"], 400)
    table.loc[rng.random(400) < 0.3, "lab"] = table.loc[rng.random(400) < 0.3, "age"] = None
    table["label"] = np.where((table["ward"] == "s") | table["lab"].isna(), "ill", "well")
    table.to_csv(folder / "clinic.csv", index=False)
    return pyro_dg.train("erm", folder / "clinic.csv", epochs=20, out=folder / "run"), table


@pytest.mark.parametrize("name", CASES)
def test_it_finds_what_decides_the_class(name, tmp_path):
    figures = measure(CASES[name], 0, tmp_path)
    assert figures["found"] >= 0.8 > 3 * figures["by chance"]
    assert figures.get("without data", 1) == 1


def test_it_sees_through_a_frozen_backbone(tmp_path):
    (tmp_path / "own.py").write_text(BACKBONE)
    settings = {"backbone": f"{tmp_path / 'own.py'}:patches", "freeze": True, "image_size": 12}
    run = toys.train(tmp_path / "run", "erm", **settings | {"epochs": 30})
    cat, dog = assert_explains_predictions(run, toys.toy_arrays()[0][:2]).contributions
    assert cat.shape == (5, 5)
    assert cat[:2, :2].mean() > 5 * np.abs(cat[2:]).mean()
    assert dog[-2:, -2:].mean() > 5 * np.abs(dog[:3]).mean()


@pytest.mark.parametrize(
    ("name", "first", "inputs"),
    [
        ("finished", 1, lambda: toys.toy_arrays()[0][:1]),
        ("table", 2, lambda: table_with_gaps()[:8]),
        ("adapted", 2, lambda: doubtful_signals()[45:60:10]),
        ("ensemble", 3, lambda: toys.toy_arrays("vectors")[0][:4]),
    ],
)
def test_stored_runs_of_every_format_explain_what_they_predict(name, first, inputs, tmp_path):
    for format_ in range(first, FORMAT + 1):
        run = pyro_dg.load(unpacked(format_, name, tmp_path / str(format_)))
        assert_explains_predictions(run, inputs())


def test_a_latent_of_each_domain_is_held_at_what_predict_infers(tmp_path):
    run, data = toys.train(tmp_path, OFFSET, "vectors", ensemble=2), toy_data(30)
    why = assert_explains_predictions(run, data)
    assert why.importance.argmax() == 0
    assert not np.allclose(run.explain(data.take([0, 1])).scores, why.scores[:2], atol=1e-3)


def toy_data(count):
    return toys.toy("vectors", count=count, seed=1)


def test_a_row_is_explained_in_the_users_own_columns_and_values(clinic):
    run, table = clinic
    rows = table[:4].assign(
        ward=["s", "n", "east", None], lab=[0.1, None, 0.1, 0.1], age=None, sex="f"
    )
    why = assert_explains_predictions(run, rows)
    assert why.axes == {"feature": ["age", "lab", "[b]$x$", "ward", "sex"]}
    records = list(why.records())
    firsts = [(own["top"][0]["part"], own["top"][0]["value"]) for own in records[:2]]
    assert firsts == [("ward", "s"), ("lab", None)]
    values = [{top["part"]: top["value"] for top in own["top"]} for own in records]
    assert [own["ward"] for own in values] == ["s", "n", "(new category)", None]
    assert (values[0]["lab"], values[0]["sex"]) == (0.1, "f")
    assert why.contributions[:, 0] == pytest.approx(0, abs=1e-5)  # its gaps told of nothing
    assert run.explain(rows[1:2]).contributions == pytest.approx(why.contributions[1:2], abs=1e-4)


def test_a_row_that_cannot_be_judged_keeps_its_flag(clinic, caplog):
    run, table = clinic
    assert run.explain(table[:2].assign(age=[0, 1e9])).flags.tolist() == ["", "out of range"]
    assert "cannot judge 1 of 2" in caplog.text


def test_what_matters_overall_needs_no_data_for_a_table_and_names_no_example(clinic, tmp_path):
    run, _ = clinic
    copy = pyro_dg.load(run.export(tmp_path / "copy"))
    for own, basis in ((run, "validation inputs"), (copy, "made-up inputs")):
        printed = json.loads(command("explain", own.path, "--json").stdout)
        assert (printed["overall"]["basis"], printed["inputs"]) == (basis, [])
        assert {top["part"] for top in printed["overall"]["top"][:2]} == {"ward", "lab"}


def test_without_their_data_signals_get_the_cure_and_it_works(tmp_path):
    run = pyro_dg.load(unpacked(FORMAT, "adapted", tmp_path / "run"))
    result = command("explain", run.path)
    assert result.exit_code == 2
    assert "Give any typical inputs" in result.stderr
    why = run.explain(doubtful_signals()[[0, -1]])
    assert next(iter(why.overall()["shares"]["channel"])) == "channel 1"
    why.save_picture(tmp_path / "why.png")


@pytest.mark.laid_out
def test_many_inputs_fill_neither_the_terminal_nor_the_picture(clinic, tmp_path):
    run, _ = clinic
    data = run.path.parent / "clinic.csv"
    lines = command("explain", run.path, data, "--out", tmp_path / "why.png").stdout.splitlines()
    assert lines[0] == "What matters overall, on 256 of 400 inputs:"
    assert lines[-1] == "These are 8 of 400 inputs. --json has them all."
    assert len(lines) < 100
    assert max(Image.open(tmp_path / "why.png").size) < 2500
    printed = json.loads(command("explain", run.path, data, "--json").stdout)
    assert [own["path"] for own in printed["inputs"]] == run.predict(data).paths


def test_a_sample_is_drawn_from_all_chunks_and_keeps_their_order():
    examples = Examples.from_names(np.arange(1000.0)[:, None], "vector")
    [sample], count = _sampled(examples.in_chunks(64), 50)
    drawn = sample.inputs()[:, 0]
    assert (count, len(drawn), sample.paths.tolist()) == (1000, 50, [f"{x:g}" for x in drawn])
    assert (np.diff(drawn) > 0).all()
    assert 400 < drawn.mean() < 600


def test_the_picture_replaces_no_image_of_the_users(tmp_path):
    run, image = unpacked(FORMAT, "finished", tmp_path / "run"), tmp_path / "cat.png"
    Image.fromarray(toys.toy_arrays()[0][0].transpose(1, 2, 0)).save(image)
    before = image.read_bytes()
    names = ("cat.png", "why.jpg", "why.png", "why.png")
    results = [command("explain", run, image, "--out", tmp_path / name) for name in names]
    assert [result.exit_code for result in results] == [2, 2, 0, 0]
    assert image.read_bytes() == before
    assert results[-1].stdout.splitlines()[1].split() == ["region", "log-odds"]
