import json
import os
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from PIL import Image

import pyro_dg
from pyro_dg.runs import tensor_files
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.folder import MODEL, RunFolder
from pyro_dg.training.fit import loop
from tests import toys


def test_tensors_of_any_type_and_layout_come_back(tmp_path):
    shared = torch.arange(12.0).reshape(3, 4)
    dtypes = (torch.float64, torch.bfloat16, torch.complex64, torch.uint16, torch.int8, torch.bool)
    tensors = {str(dtype): torch.arange(3).to(dtype) for dtype in dtypes}
    tensors |= {"a": shared, "b": shared, "turned": shared.T, "row": shared[1], "é": shared[:1, 2]}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    RunFolder(tmp_path).write_tensors(MODEL, tensors, note="ß")
    for read in (
        safetensors.torch.load_file(tmp_path / MODEL),
        tensor_files.read(tmp_path / MODEL)[0],
    ):
        torch.testing.assert_close(read, tensors, rtol=0, atol=0)


def test_the_stamp_follows_the_content_behind_long_notes(tmp_path):
    def written(value):
        tensors = {"a": torch.tensor(value), "b": torch.ones(2)}
        RunFolder(tmp_path).write_tensors(MODEL, tensors, long="x" * 9000, epoch=3)
        return tensor_files.stamp(tmp_path / MODEL), (tmp_path / MODEL).read_bytes()

    assert written(1.0) == written(1.0)
    assert written(1.0)[0] != written(2.0)[0]


def test_what_a_killed_write_leaves_is_removed(tmp_path):
    for name in (".tmpTC2duo", ".1f.partial", ".tmp"):
        (tmp_path / name).touch()
    with RunFolder(tmp_path).locked():
        assert [path.name for path in tmp_path.glob(".[t1]*")] == [".tmp"]


def test_tensor_files_get_the_permissions_of_other_files(tmp_path):
    before = os.umask(0o027)
    try:
        RunFolder(tmp_path).write_tensors(MODEL, {"a": torch.ones(2)})
    finally:
        os.umask(before)
    assert (tmp_path / MODEL).stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("mmap: Cannot allocate memory (12)")]
)
def test_too_little_memory_is_named_and_spoils_no_file(tmp_path, monkeypatch, error):
    def failing(*arguments):
        raise error

    folder = RunFolder(tmp_path)
    folder.write_tensors(MODEL, {"a": torch.ones(2)})
    with monkeypatch.context() as patch:
        patch.setattr(tensor_files, "_memory", failing)
        with pytest.raises(
            pyro_dg.RunError, match=r"model.safetensors: there is too little memory"
        ):
            folder.write_tensors(MODEL, {"a": torch.zeros(2)})
        with pytest.raises(pyro_dg.RunError, match="too little memory"):
            folder.read_tensors(MODEL)
    assert folder.read_tensors(MODEL)[0]["a"].tolist() == [1, 1]


def test_a_slow_disk_does_not_make_every_step_a_checkpoint(tmp_path, monkeypatch):
    clock, saved_after, step = SimpleNamespace(now=0, steps=0), [], loop.Trainer._step

    def slow_write(checkpoint, folder):
        clock.now += 15
        saved_after.append(clock.steps)

    def timed_step(trainer, index):
        clock.now, clock.steps = clock.now + 12, clock.steps + 1
        return step(trainer, index)

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Checkpoint, "write", slow_write)
    monkeypatch.setattr(loop.Trainer, "_step", timed_step)
    toys.train(tmp_path, "erm", "vectors", epochs=6)
    assert saved_after[:3] == [0, 5, 10]


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["path,label,domain"]
    for number, (x, label, domain) in enumerate(zip(*toys.toy_arrays(count=36), strict=True)):
        path = tmp_path / "data" / domain / label / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(x.transpose(1, 2, 0)).save(path)
        rows.append(f"{path if number % 4 else path.relative_to(tmp_path)},{label},{domain}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    return tmp_path


@pytest.mark.parametrize("data", ["data", "list.csv"])
def test_resuming_keeps_the_inputs_names_from_any_working_directory(pictures, data):
    run = toys.train(pictures / "run", "erm", data=data, epochs=1).path
    unbroken = (run / "predictions.csv").read_text()
    assert ",data/c/cat/4.png," in unbroken
    for place in (pictures, run, pictures.parent):
        os.chdir(place)
        (run / "metrics.json").unlink()
        pyro_dg.resume(run)
        assert (run / "predictions.csv").read_text() == unbroken
    assert json.loads((run / "config.json").read_text())["data"] == str(pictures / data)


def test_a_run_that_skipped_unreadable_files_goes_on_skipping_them(pictures):
    (pictures / "data/c/cat/torn.png").write_bytes(b"torn")
    run = toys.train("run", "erm", data="data", epochs=1, skip_unreadable=True)
    assert len(run.predict("data/c")) == run.evaluate("data", domains="c")["test"]["n"] == 12
    with pytest.raises(pyro_dg.InputError, match=r"torn\.png"):
        run.predict("data/c", skip_unreadable=False)
