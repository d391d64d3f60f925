"""Runs that the first version saved. `saved_runs/make.py` says how."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyro_dg
from tests import toys


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).parent / "saved_runs" / f"format-1-{name}.zip", folder)
    return folder


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def assert_predicts_as_expected(run, kind, tolerance):
    header, *expected = rows(run.path / "expected.csv")
    columns, *predicted = run.predict(toys.toy_arrays(kind)[0]).rows()
    assert columns == header
    assert [row[:2] for row in predicted] == [row[:2] for row in expected]
    numbers = [np.array([row[2:] for row in table], float) for table in (predicted, expected)]
    assert numbers[0] == pytest.approx(numbers[1], abs=tolerance)


def test_a_finished_run_opens_and_predicts_the_same(tmp_path):
    run = pyro_dg.load(unpacked("finished", tmp_path), device="cpu")
    assert_predicts_as_expected(run, "images", tolerance=1e-3)
    assert run.evaluate()["test"]["accuracy"] == run.metrics["test"]["accuracy"]


def test_a_stopped_run_resumes_to_the_same_end(tmp_path, caplog):
    caplog.set_level("INFO", "pyro_dg")
    run = pyro_dg.resume(unpacked("stopped", tmp_path), toys.toy("vectors"))
    assert "from the beginning" not in caplog.text
    assert_predicts_as_expected(run, "vectors", tolerance=1e-2)
    trace, expected = (rows(tmp_path / name)[1:] for name in ("trace.csv", "expected_trace.csv"))
    assert [row[:4] for row in trace] == [row[:4] for row in expected]
    values = [float(row[4]) for row in expected]
    assert [float(row[4]) for row in trace] == pytest.approx(values, rel=1e-3, abs=1e-4)
