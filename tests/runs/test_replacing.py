"""A run is replaced only by a whole one, whatever stops the work."""

import errno
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import pyro_dg
from pyro_dg.errors import Interrupted
from pyro_dg.runs import swap
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.fit.loop import Trainer
from tests import toys

X, Y, DOMAINS = toys.toy_arrays("vectors")


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file() and p.name != ".lock"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return toys.train(tmp_path_factory.mktemp("source"), "erm", "vectors", seed=1)


@pytest.fixture
def old(source, tmp_path):
    folder = shutil.copytree(source.path, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    return folder


@pytest.fixture(scope="module")
def writers(source):
    fitted = pyro_dg.ZooClassifier("erm", epochs=1).fit(X, Y)
    return {
        "adapt": lambda out: source.adapt(X, out, overwrite=True),
        "save": lambda out: fitted.save(out, overwrite=True),
        "export": lambda out: source.export(out, overwrite=True),
        "train": lambda out: toys.train(out, "erm", "vectors", overwrite=True),
    }


def stop_at(monkeypatch, name, error):
    """As that file is about to be renamed into its place."""
    replace, copy = Path.replace, shutil.copyfile

    def failing(usual):
        def call(path, target):
            if Path(target).name == name:
                raise error
            return usual(path, target)

        return call

    monkeypatch.setattr(Path, "replace", failing(replace))
    monkeypatch.setattr(shutil, "copyfile", failing(copy))


@pytest.mark.parametrize("writer", ["adapt", "save", "export", "train"])
def test_a_full_disk_leaves_the_old_run(writer, writers, old, monkeypatch):
    before = contents(old)
    stop_at(monkeypatch, "model.safetensors", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    with pytest.raises(pyro_dg.RunError, match="No space left"):
        writers[writer](old)
    assert contents(old) == before
    monkeypatch.undo()
    writers[writer](old)
    assert contents(old)["model.safetensors"] != before["model.safetensors"] or writer == "export"
    assert sorted(p.name for p in old.glob(".*")) == [".lock"] and (old / "notes.txt").exists()


def test_a_run_that_diverges_leaves_the_old_one(old):
    before = contents(old)
    with pytest.raises(pyro_dg.RunError, match=r"not finite.*\.replacement"):
        toys.train(old, "erm", "vectors", overwrite=True, learning_rate=1e30, optimizer="sgd")
    assert contents(old) == before
    assert toys.train(old, "erm", "vectors", overwrite=True, seed=2).config.settings["seed"] == 2


@pytest.mark.parametrize("old_has_finished", [True, False])
@pytest.mark.parametrize("resumed", ["", ".replacement"])
def test_a_stopped_replacement_resumes_into_its_place(old, monkeypatch, old_has_finished, resumed):
    if not old_has_finished:
        (old / "metrics.json").unlink()
    before, step = contents(old), Trainer._step
    monkeypatch.setattr(Trainer, "_step", lambda t, index: t.signals.append(2) or step(t, index))
    with pytest.raises(Interrupted):
        toys.train(old, "erm", "vectors", overwrite=True, seed=2, ensemble=2)
    assert contents(old) == before
    monkeypatch.undo()
    run = pyro_dg.resume(old / resumed, toys.toy("vectors"))
    assert run.path == old and pyro_dg.load(old).config.settings["seed"] == 2
    assert (old / "members/2/trace.csv").exists() and not (old / ".replacement").exists()


def test_a_killed_adaptation_leaves_nothing_to_resume(source, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)  # a kill cleans nothing up
    stop_at(monkeypatch, "adaptation.json", SystemExit())
    with pytest.raises(SystemExit):
        source.adapt(X, tmp_path)
    monkeypatch.undo()
    with pytest.raises(pyro_dg.InputError, match="There is no run"):
        pyro_dg.resume(tmp_path)
    assert source.adapt(X, tmp_path).adaptation["inputs"] == len(X)


def test_a_kill_at_any_move_of_the_exchange_leaves_one_whole_run(source, old, tmp_path):
    before = contents(old)
    after = contents(source.adapt(X, tmp_path / "adapted").path) | {"notes.txt": b"mine"}
    seen = []
    for moves in count():
        folder = shutil.copytree(old, tmp_path / str(moves))
        new = shutil.copytree(tmp_path / "adapted", folder / ".copy")
        left, move = iter(range(moves)), swap._move

        def dying(*paths, left=left, move=move):
            next(left)
            move(*paths)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(swap, "_move", dying)
            try:
                swap.swap(folder, RunFolder(folder).files(), new, "metrics.json")
                break
            except StopIteration:
                pass
        assert RunFolder(folder).is_finished
        seen.append([before, after].index(contents(folder)))
    assert seen == sorted(seen) and set(seen) == {0, 1}


def test_no_link_leads_an_unfinished_exchange_out_of_its_folder(old, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (old / "members").symlink_to(tmp_path / "elsewhere")
    (old / ".incoming/members").mkdir(parents=True)
    (old / ".incoming/members/file").write_text("")
    pyro_dg.load(old)
    assert not any((tmp_path / "elsewhere").iterdir())


def test_adapting_again_and_again_keeps_the_name_short(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = source
    for shift in range(3):
        run = run.adapt(X + np.float32(shift / 100))
    assert run.path.name == f"{source.path.name}-adapted-3"
