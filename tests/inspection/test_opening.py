import json
import shutil
from itertools import islice

import numpy as np
import pytest

import pyro_dg
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.rows import Rows
from pyro_dg.runs.saved import SavedRun
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.setup.record import config_of
from tests import toys


@pytest.fixture
def training(tmp_path, table):
    """A run that holds its lock, one step into its third epoch."""
    experiment = toys.prepare(data=table, epochs=20)
    folder = RunFolder(tmp_path / "run")
    with folder.locked():
        SavedRun(
            folder, config_of(experiment, table, None), experiment.choices, experiment.settings
        ).write()
        Rows.of(experiment.examples, experiment.as_split).write(folder)
        trainer = Trainer(experiment, folder)
        list(islice(trainer.steps(), 2 * trainer.sampler.steps + 1))
        trainer.save()
        yield trainer


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_that_is_training_is_read_from_its_checkpoint(training):
    before = contents(training.folder.path)
    inspector = pyro_dg.inspect(training.folder.path)
    live = pyro_dg.inspect(training.experiment)
    np.testing.assert_array_equal(inspector.elbo(), live.elbo())
    summary = inspector.summary()
    assert (summary["finished"], summary["epoch"], summary["diagnoses"]) == (False, 3, [])
    assert "after 2 epochs" in summary["notes"][0]
    assert contents(training.folder.path) == before


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("trace.csv", b"main,3,8,z_y,1.5,0.4\nmain,3,8,s,1.2"),
        ("trace.csv", b"main,3,8,loss,12,1"),
        ("domain_terms.csv", b'main,3,a,9,x,1.0\nmain,3,"two\nli'),
        ("domain_terms.csv", b"main,3,\xc3"),
        ("epochs.csv", b"main,3,1"),
    ],
)
def test_half_written_rows_are_left_out(training, name, rest):
    whole = pyro_dg.inspect(training.folder.path).summary(samples=1)
    with (training.folder.path / name).open("ab") as file:
        file.write(rest)
    assert pyro_dg.inspect(training.folder.path).summary(samples=1) == whole


def test_a_run_that_has_only_its_config(vector_run, tmp_path, cli):
    shutil.copy(vector_run.path / "config.json", tmp_path)
    assert pyro_dg.inspect(tmp_path).summary()["terms"] == {}
    assert "has not finished" in cli("inspect", tmp_path).stdout


def test_moved_data_is_a_note_and_can_be_pointed_at(vector_run, table, tmp_path, cli):
    run = shutil.copytree(vector_run.path, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"data": str(tmp_path / "gone.npz")}))
    [without] = json.loads(cli("inspect", run, "--json").stdout)
    [found] = json.loads(cli("inspect", run, "--json", "--data", table).stdout)
    assert without["held_out"] is None
    assert "not at hand" in without["notes"][0]
    assert without["terms"] == found["terms"]
    assert found["held_out"] == pyro_dg.inspect(vector_run).summary()["held_out"]


def test_data_from_python_is_asked_for(healthy):
    inspector = pyro_dg.inspect(healthy.folder.path)
    assert "passed from Python" in inspector.summary()["notes"][0]
    assert inspector.latents(toys.toy_arrays()[0])["z_y"].shape == (72, 4)
    with pytest.raises(pyro_dg.InputError, match="passed from Python"):
        inspector.latents("val")


def test_other_data_is_refused(healthy):
    with pytest.raises(pyro_dg.InputError, match="not the data that the run was trained on"):
        pyro_dg.inspect(healthy.folder.path, toys.toy(seed=1))


def test_a_damaged_trace_is_named(vector_run, tmp_path, cli):
    run = shutil.copytree(vector_run.path, tmp_path / "run")
    (run / "trace.csv").write_text("phase,epoch,step,site,value,weight\nmain,1,1,x,many,1\n")
    result = cli("inspect", run)
    assert result.exit_code == 2
    assert "trace.csv is damaged" in result.stderr
