import sys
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


def test_a_resumed_run_has_each_point_once(tmp_path, table):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    experiment = toys.prepare(data=table, epochs=4, tensorboard=True, checkpoint_seconds=1e9)
    folder = RunFolder(tmp_path)
    SavedRun(
        folder, config_of(experiment, table, None), experiment.choices, experiment.settings
    ).write()
    Rows.of(experiment.examples, experiment.as_split).write(folder)
    trainer = Trainer(experiment, folder)
    steps = trainer.steps()
    list(islice(steps, 4))
    trainer.save()
    list(islice(steps, 4))  # logged, and then lost in a crash

    trace = pyro_dg.inspect(pyro_dg.resume(tmp_path)).trace
    events = reader.EventAccumulator(str(tmp_path / "tensorboard"), purge_orphaned_data=False)
    points, rows = events.Reload().Scalars("main/z_y"), trace["site"] == "z_y"
    assert [point.step for point in points] == trace["step"][rows].tolist() == list(range(1, 13))
    np.testing.assert_allclose([point.value for point in points], trace["value"][rows], rtol=1e-6)
    assert [point.step for point in events.Scalars("x by domain/a")] == [1, 2, 3, 4]


def test_a_missing_package_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(pyro_dg.InputError, match="pip install tensorboard"):
        toys.train(tmp_path, kind="vectors", tensorboard=True)
    assert not (tmp_path / "trace.csv").exists()
