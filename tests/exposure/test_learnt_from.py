"""What a run or its `init_from` has learnt from is never scored as a test."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.errors import InputError
from tests import toys
from tests.runs.saved_runs.make import HERE

SITES = ("Oslo", "Bern", "Rome")
SMALL = {"epochs": 1, "hidden_dim": 8}


def table(seed=0, sites=SITES):
    """Each site has 40 rows, of its own patients 1 to 20."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(120, 4)).round(3), columns=list("uvwx"))
    labels = rng.choice(["ill", "well"], 60).repeat(2)
    patients = np.arange(120) // 2 % 20 + 1
    return frame.assign(label=labels, site=np.repeat(sites, 40), patient=patients)


def train(out, data, **settings):
    return pyro_dg.train("erm", data, out=out, **SMALL | settings)


def prepare(data, start, **settings):
    return pyro_dg.prepare("erm", data, init_from=start, **SMALL | settings)


def counts(results):
    return tuple((results.get(name) or {"n": 0})["n"] for name in ("test", "trained_on"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    table().to_csv(folder / "cases.csv", index=False)
    return train(folder / "run", folder / "cases.csv", test_domains="Rome")


def test_evaluate_counts_what_was_trained_on_apart(run):
    results = run.evaluate(run.config.data)
    assert counts(results) == (40, 80)
    assert results["test"]["accuracy"] == run.metrics["test"]["accuracy"]
    assert counts(run.evaluate(table().drop(columns=["site", "patient"])[::-2])) == (20, 40)
    assert counts(run.evaluate(table(), adapt=True)) == (40, 80)


def test_new_visits_of_a_known_patient_are_no_test_but_namesakes_are(run):
    assert counts(run.evaluate(table(1, ("Oslo", "Kyiv", "Lima")))) == (80, 40)
    assert counts(run.evaluate(table(1)[:40].drop(columns="site"))) == (40, 0)


@pytest.mark.parametrize(("decimals", "expected"), [(2, (120, 0)), (6, (118, 2))])
def test_one_equal_row_is_chance_if_the_numbers_are_that_round(tmp_path, decimals, expected):
    old, new = table(), table(1, ("Kyiv", "Lima", "Pune"))
    for seed, frame in enumerate((old, new)):
        frame[["u", "v"]] = np.random.default_rng(seed).normal(size=(120, 2)).round(decimals)
    new.loc[0, ["u", "v"]] = old.loc[0, ["u", "v"]]
    run = train(tmp_path / "run", old, feature_columns="u,v", group_scope="domain")
    assert counts(run.evaluate(new)) == expected


def test_the_command_says_when_nothing_is_left(run):
    arguments = ["evaluate", str(run.path), "--data", run.config.data, "--test-domain", "Oslo"]
    output = CliRunner().invoke(main, arguments).stdout
    assert "Nothing here is held out" in output and "Test" not in output


def test_a_coarse_table_is_known_as_a_whole_and_not_by_single_rows(tmp_path):
    def ticks(seed, count=300):
        rng = np.random.default_rng(seed)
        x, y = rng.integers(2, size=(count, 3)), rng.integers(2, size=count)
        return pyro_dg.from_arrays(x, y, np.arange(count) % 3)

    run = train(tmp_path, ticks(0), test_domains="2")
    assert counts(run.evaluate(ticks(0))) == (100, 200)
    assert counts(run.evaluate(ticks(1))) == (300, 0)
    assert counts(run.evaluate(ticks(1, 9))) == (9, 0)


def test_what_is_left_out_is_counted_and_stays_out(tmp_path):
    data = table().assign(patient=np.r_[np.arange(114) // 2, [0] * 6])
    run = train(tmp_path, data, test_domains="Rome")
    assert (run.metrics["not_scored"], run.metrics["test"]["n"]) == ({"test": 6}, 34)
    assert run.evaluate()["test"]["not_scored"] == 6
    assert counts(run.evaluate(data)) == (34, 86)
    (tmp_path / "metrics.json").unlink()
    assert pyro_dg.resume(tmp_path, data).metrics["not_scored"] == {"test": 6}


@pytest.mark.parametrize(
    ("data", "tested"),
    [
        (table(), "Oslo"),
        (table(1, ("oslo", "Kyiv", "Lima")), "oslo"),
        (table(0, ("A", "B", "C")).drop(columns="patient"), "A"),
        (table(0, ("A", "B", "C")).drop(columns="patient").iloc[:, ::-1], "A"),
    ],
    ids=["the same", "new examples", "renamed", "renamed, with columns in another order"],
)
def test_a_start_that_knows_the_test_is_refused(run, data, tested):
    with pytest.raises(InputError, match="has learnt from"):
        prepare(data, run.path, test_domains=tested)


def test_what_the_start_has_fitted_does_not_validate(run):
    first = prepare(table(), None, test_domains="Rome").splits.val.rows
    more = pd.concat([table(), table(1, ("Kyiv",) * 3)[:40]], ignore_index=True)
    val = prepare(more, run.path, test_domains="Rome", seed=1).splits.val
    assert val.rows[val.rows < 120].tolist() == first.tolist()
    assert (val.rows >= 120).sum() == 8


def test_a_chain_remembers_after_its_first_run_is_gone(run, tmp_path):
    first = shutil.copytree(run.path, tmp_path / "first")
    second = train(tmp_path / "second", table(1, ("Kyiv", "Lima", "Pune")), init_from=first)
    shutil.rmtree(first)
    for start in (second.path, second.export(tmp_path / "exported")):
        with pytest.raises(InputError, match="has learnt from"):
            prepare(table(), start, test_domains="Bern")
        assert counts(pyro_dg.load(start).evaluate(table())) == (40, 80)
        assert len(prepare(table(), start, test_domains="Rome").splits.test) == 40


def test_unrelated_data_may_number_its_domains_and_patients_alike(tmp_path):
    start = train(tmp_path, table(0, (0, 1, 2)))
    splits = prepare(table(1, (0, 1, 2)), start.path, test_domains="2").splits
    assert (len(splits.val), len(splits.test)) == (16, 40)


def test_labels_that_a_run_was_adapted_to_are_no_test(run, tmp_path):
    rome = table()[80:]
    partly = rome.assign(label=rome["label"].where(rome["patient"] <= 5))
    adapted = run.adapt(partly[::2], out=tmp_path)
    assert counts(adapted.evaluate(rome)) == (30, 10)
    with pytest.raises(InputError, match="has learnt from Rome"):
        prepare(table(), adapted.path, test_domains="Rome")


def test_a_run_without_its_rows_or_data_knows_its_file_by_the_validation(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "run")
    (copy / "rows.safetensors").unlink()
    config = json.loads((copy / "config.json").read_text()) | {"source_digests": []}
    (copy / "config.json").write_text(json.dumps(config))
    for seed, expected in ((0, (80, 80)), (2, (160, 0))):
        longer = pd.concat([table(seed), table(1, ("Kyiv",) * 3)[:40]])
        longer.to_csv(tmp_path / "cases.csv", index=False)
        assert counts(pyro_dg.load(copy).evaluate(tmp_path / "cases.csv")) == expected


def test_a_run_of_an_earlier_format_knows_its_data(tmp_path):
    shutil.unpack_archive(HERE / "format-3-finished.zip", tmp_path)
    assert counts(pyro_dg.load(tmp_path).evaluate(toys.toy())) == (24, 48)
    with pytest.raises(InputError, match="has learnt from a"):
        toys.prepare(init_from=tmp_path, test_domains="a")
