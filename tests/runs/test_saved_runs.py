"""Runs that each release saved. `saved_runs/make.py` says how."""

import csv
import shutil

import pandas as pd
import pytest
import safetensors.torch
import torch

import pyro_dg
from pyro_dg.runs.config import FORMAT
from tests import toys
from tests.runs.saved_runs.make import HERE, doubtful_signals, table_with_gaps


def since_format(first):
    return pytest.mark.parametrize("format_", range(first, FORMAT + 1))


every_format = since_format(1)


def unpacked(format_, name, folder):
    shutil.unpack_archive(HERE / f"format-{format_}-{name}.zip", folder)
    return folder


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def assert_predicts_as_expected(run, inputs, tolerance):
    expected = pd.read_csv(run.path / "expected.csv")
    run.predict(inputs).to_csv(run.path / "predicted.csv")
    predicted = pd.read_csv(run.path / "predicted.csv")
    pd.testing.assert_frame_equal(predicted, expected, rtol=0, atol=tolerance)


@every_format
def test_a_finished_run_opens_and_predicts_the_same(format_, tmp_path):
    run = pyro_dg.load(unpacked(format_, "finished", tmp_path), device="cpu")
    assert_predicts_as_expected(run, toys.toy_arrays("images")[0], tolerance=1e-3)
    assert run.evaluate()["test"]["accuracy"] == run.metrics["test"]["accuracy"]


def test_weights_without_a_checksum_open_in_the_first_format_alone(tmp_path):
    for format_ in (1, 2):
        path = unpacked(format_, "finished", tmp_path / str(format_)) / "model.safetensors"
        weights = safetensors.torch.load(path.read_bytes())
        safetensors.torch.save_file(weights, path, {"notes": "null"})
    run = pyro_dg.load(tmp_path / "1", device="cpu")
    assert_predicts_as_expected(run, toys.toy_arrays("images")[0], tolerance=1e-3)
    with pytest.raises(pyro_dg.InputError, match="is damaged"):
        pyro_dg.load(tmp_path / "2")


@every_format
def test_a_stopped_run_resumes_to_the_same_end(format_, tmp_path, caplog):
    caplog.set_level("INFO", "pyro_dg")
    run = pyro_dg.resume(unpacked(format_, "stopped", tmp_path), toys.toy("vectors"))
    assert "from the beginning" not in caplog.text
    assert_predicts_as_expected(run, toys.toy_arrays("vectors")[0], tolerance=1e-2)
    trace, expected = (rows(tmp_path / name)[1:] for name in ("trace.csv", "expected_trace.csv"))
    assert [row[:4] for row in trace] == [row[:4] for row in expected]
    values = [float(row[4]) for row in expected]
    assert [float(row[4]) for row in trace] == pytest.approx(values, rel=1e-3, abs=1e-4)


@since_format(3)
def test_an_ensemble_predicts_the_same_and_resumes_within_its_averaging(format_, tmp_path):
    x = toys.toy_arrays("vectors")[0]
    whole = pyro_dg.load(unpacked(format_, "ensemble", tmp_path))
    assert_predicts_as_expected(whole, x, 1e-3)
    (tmp_path / "metrics.json").unlink()
    resumed = pyro_dg.resume(tmp_path, toys.toy("vectors"))
    assert resumed.predictor.integrated is not None
    # Only the networks: the axes of a prior from so few sources depend on the processor.
    weights, expected = (run.predictor.further_members.state_dict() for run in (resumed, whole))
    torch.testing.assert_close(weights, expected, atol=1e-4, rtol=0)


@since_format(2)
def test_a_run_on_a_table_keeps_its_categories_and_scaling(format_, tmp_path):
    run = pyro_dg.load(unpacked(format_, "table", tmp_path), device="cpu")
    assert_predicts_as_expected(run, table_with_gaps(), tolerance=1e-3)


@since_format(2)
def test_an_adapted_run_decides_the_same_and_can_be_checked_and_adapted_again(format_, tmp_path):
    run = pyro_dg.load(unpacked(format_, "adapted", tmp_path / "run"), device="cpu")
    assert_predicts_as_expected(run, doubtful_signals(), tolerance=1e-2)
    x, _, domains = toys.toy_arrays("signals", seed=1)
    assert run.check(x[domains == "c"])[0].accuracy > 0.8
    assert run.adapt(x[domains == "c"], out=tmp_path / "again").adaptation["inputs"] == 48
