"""Kills, signals, and machines that run short of something."""

import json
import logging
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.errors import Interrupted
from pyro_dg.training import api
from pyro_dg.training.fit import finish
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.step import Stepper
from tests import toys
from tests.processes import (
    PATIENCE,
    QUICK,
    Process,
    assert_same_run,
    command,
    running,
    write_table,
)

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A command, and the run that it gives."""
    folder = tmp_path_factory.mktemp("unbroken")
    data = write_table(folder / "toy.csv")
    train = ["train", "matchdg", "--data", data, "--epochs", 4, *QUICK]
    train += ["--set", "checkpoint_seconds=0", "--set", "hidden_dim=16"]
    assert cli(*train, "--out", folder / "run").exit_code == 0
    return train, folder / "run"


def pausing_in_a_checkpoint(*arguments):
    """Halts with half of the ninth file written, until the test has done its part."""
    save_file, count = safetensors.torch.save_file, iter(range(1, 1000))

    def pausing(tensors, path, metadata):
        if next(count) == 9:
            content = safetensors.torch.save(tensors, metadata)
            path.write_bytes(content[: len(content) // 2])
            Path("paused").touch()
            wait_for(Path("go on"))
        return save_file(tensors, path, metadata)

    safetensors.torch.save_file = pausing
    command(*arguments)


def wait_for(path):
    give_up = time.monotonic() + PATIENCE
    while not path.exists():
        assert time.monotonic() < give_up
        time.sleep(0.01)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT", "SIGTERM"])
def test_a_signal_in_the_middle_of_a_checkpoint_loses_nothing(name, unbroken, tmp_path):
    (train, whole), number, run = unbroken, getattr(signal, name), tmp_path / "my run"
    child = Process(tmp_path, "train", pausing_in_a_checkpoint, *train, "--out", run)
    with running(child):
        wait_for(tmp_path / "paused")
        for second_writer in (["resume", run], [*train, "--out", run]):
            assert cli(*second_writer).exit_code == 2
        os.kill(child.process.pid, number)
        (tmp_path / "go on").touch()
        assert child.wait() == (-number if name == "SIGKILL" else 128 + number)
    if name != "SIGKILL":
        assert child.stderr.endswith(f"Stopped and saved. Continue with: pyro-dg resume '{run}'\n")
    assert "has not finished: it has no metrics.json" in cli("evaluate", run).stderr
    assert cli("resume", run).exit_code == 0
    assert_same_run(run, whole)
    assert not list(run.glob(".*.partial"))


@pytest.mark.parametrize(("owner", "function"), [(Trainer, "_score_epoch"), (finish, "_calibrate")])
def test_a_signal_after_the_last_step_stops_the_run_too(owner, function, tmp_path, monkeypatch):
    original = getattr(owner, function)

    def signalling(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=r"pyro_dg\.resume"):
        patch.setattr(owner, function, signalling)
        toys.train(tmp_path / "stopped", "erm", "vectors", epochs=1)
    pyro_dg.resume(tmp_path / "stopped", toys.toy("vectors"))
    whole = toys.train(tmp_path / "whole", "erm", "vectors", epochs=1)
    assert_same_run(tmp_path / "stopped", whole.path)


def test_ctrl_c_before_training_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(
        api, "set_up_experiment", lambda *_, **__: signal.default_int_handler(2, None)
    )
    result = cli("train", "erm", "--out", tmp_path / "run")
    assert (result.exit_code, result.stderr) == (130, "Stopped.\n")
    assert not list(tmp_path.iterdir())


def with_limit(kind, most, *arguments):
    resource.setrlimit(kind, (most, most))
    command(*arguments)


@pytest.mark.parametrize(("name", "cure"), [("config.json", "train"), ("checkpoint", "resume")])
def test_too_little_space_leaves_whole_files(name, cure, unbroken, tmp_path):
    (train, whole), run = unbroken, tmp_path / "run"
    most = next(whole.glob(f"{name}*")).stat().st_size - 200
    child = Process(
        tmp_path, "train", with_limit, resource.RLIMIT_FSIZE, most, *train, "--out", run
    )
    with running(child):
        assert child.wait() == 1
    assert f"Cannot write {run / name}" in child.stderr
    assert cure in child.stderr.rpartition("then")[2]
    assert not list(run.glob(".*.partial"))
    assert cli(*(["resume"] if cure == "resume" else [*train, "--out"]), run).exit_code == 0
    assert_same_run(run, whole)


def test_a_failed_run_says_why_until_it_is_resumed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(pyro_dg.RunError, match="batch_size"):
        patch.setattr(Stepper, "step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        toys.train(tmp_path, "erm", "vectors")
    with pytest.raises(pyro_dg.InputError, match="It failed: There is too little memory"):
        pyro_dg.load(tmp_path)
    pyro_dg.resume(tmp_path, toys.toy("vectors"))
    assert not (tmp_path / "failure.txt").exists()


def test_networks_too_large_for_memory_leave_no_folder(unbroken, tmp_path):
    result = cli(*unbroken[0], "--set", f"hidden_dim={2**50}", "--out", tmp_path / "run")
    assert result.exit_code == 1
    assert "too little memory" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_bad_input(unbroken, tmp_path):
    (tmp_path / "file").touch()
    for out in (tmp_path / "file" / "run", tmp_path / ("long" * 100)):
        result = cli(*unbroken[0], "--out", out)
        assert (result.exit_code, "Error: Cannot" in result.stderr) == (2, True)


def test_a_missing_tensorboard_is_refused_before_the_folder_is_made(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(pyro_dg.InputError, match="pip install tensorboard"):
        toys.train(tmp_path / "run", "erm", "vectors", tensorboard=True)
    assert not list(tmp_path.iterdir())


def sum_through_the_cache(name):
    def fill(array):
        Path(f"filled by {name}").touch()
        wait_for(Path("second has begun"))
        array[:] = np.arange(len(array))

    os.environ["PYRO_DG_CACHE"] = "cache"
    Path(f"{name} has begun").touch()
    return int(cached_array("numbers", (1000,), np.int64, fill).sum())


def test_two_processes_fill_one_cache_once(tmp_path):
    first, second = (Process(tmp_path, n, sum_through_the_cache, n) for n in ("first", "second"))
    with running(first, second):
        assert first.result == second.result == 499500
    assert len(list(tmp_path.glob("filled by *"))) == 1


def test_a_run_that_started_from_another_resumes_with_that_runs_scaling(tmp_path):
    first = toys.train(tmp_path / "first", "erm", data=toys.toy("vectors", seed=1))
    second = toys.train(tmp_path / "second", "erm", "vectors", init_from=first.path)
    weights = (second.path / "model.safetensors").read_bytes()
    (second.path / "metrics.json").unlink()
    pyro_dg.resume(second.path, toys.toy("vectors"))
    assert (second.path / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize("threads", [torch.get_num_threads(), 99])
def test_resuming_on_other_threads_is_warned_of(threads, tmp_path, caplog):
    toys.train(tmp_path, "erm", "vectors", epochs=1)
    (tmp_path / "metrics.json").unlink()
    config = json.loads((tmp_path / "config.json").read_text())
    config["hardware"]["threads"] = threads
    (tmp_path / "config.json").write_text(json.dumps(config))
    with caplog.at_level(logging.WARNING):
        pyro_dg.resume(tmp_path, toys.toy("vectors"))
    assert ("This run began with threads" in caplog.text) == (threads == 99)
