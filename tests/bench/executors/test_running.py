import os
import re
import signal
import time
from collections import Counter

import pytest
import torch

import pyro_dg
from pyro_dg.bench.executors.local import run_locally, share
from pyro_dg.bench.executors.spreading import spread
from pyro_dg.bench.executors.worker import Stage, Task
from pyro_dg.errors import InputError
from pyro_dg.runs.folder import RunFolder
from tests import processes
from tests.bench.specs import bench, checked, rows, write_spec

TROUBLE = '''
import contextlib, os, pathlib, time
import pyro_dg

def in_training_step(name, then):
    """A guide that calls `then` in a worker's steps, while the file `name` exists."""
    class Guide(pyro_dg.HierarchicalGuide):
        def forward(self, batch):
            here = pathlib.Path(__file__).parent
            if (here / name).exists() and list(here.glob("out/runs/hduva*/config.json")):
                then(here)
            return super().forward(batch)
    return Guide

def fail(here):
    raise ArithmeticError("not today")

def dawdle(here):
    (here / "began").touch()
    time.sleep(0.5)

def die_once(here):
    with contextlib.suppress(FileNotFoundError):  # another worker was faster
        (here / "trouble").unlink()
        os.kill(os.getpid(), 9)

class KilledOnce(in_training_step("trouble", die_once)): pass
class Failing(in_training_step("trouble", fail)): pass
class Killed(in_training_step("trouble", lambda here: os.kill(os.getpid(), 9))): pass
class Slow(in_training_step("trouble", dawdle)): pass
'''


def troubled(folder, guide):
    (folder / "guides.py").write_text(TROUBLE)
    (folder / "trouble").touch()
    return write_spec(
        folder, f'methods = [{{ method = "hduva", guide = "guides.py:{guide}" }}, "erm"]'
    )


def test_auto_and_the_yardsticks_are_rows_too(tmp_path):
    spec = write_spec(tmp_path, 'methods = ["auto", "extra-trees", "majority"]')
    planned = checked(spec)
    (planned.out / "logs").mkdir(parents=True)
    for job in [planned.jobs[0], *planned.jobs]:  # the first is found finished the second time
        task = Task(job.name, job.arguments, planned.out)
        task.work("cpu")
        planned.results.add(job, task.take_result().row)
    *_, auto, trees, majority = rows(tmp_path / "out/results.csv")
    run = pyro_dg.load(planned.out / auto["run"])
    assert float(auto["val_accuracy"]) == pytest.approx(run.metrics["unseen"]["accuracy"], abs=1e-5)
    assert auto["n_train"] == trees["n_train"] == "48"
    assert float(trees["test_accuracy"]) > 0.8 > float(majority["test_accuracy"])
    result = bench(spec)
    assert "3 of 3 runs" in result.output
    assert "Yardsticks: untuned" in result.output


def test_rows_are_those_of_single_runs_and_are_trained_once(tmp_path):
    spec = write_spec(tmp_path, 'methods = ["hduva", "erm"]\nseeds = 2')
    result = bench(spec, "--jobs", 2)
    assert result.exit_code == 0, result.output
    saved = {(row["method"], row["seed"]): row for row in rows(tmp_path / "out/results.csv")}
    assert sorted(saved) == [("erm", "0"), ("erm", "1"), ("hduva", "0"), ("hduva", "1")]

    alone = pyro_dg.train(**checked(spec).jobs[2].arguments, out=tmp_path / "alone")
    row = saved["hduva", "1"]
    processes.assert_same_run(alone.path, tmp_path / "out" / row["run"])
    for split in ("test", "val"):
        assert float(row[f"{split}_auroc"]) == round(alone.metrics[split]["auroc"], 5)
    assert float(row["train_elbo"]) < 0
    assert saved["erm", "1"]["train_elbo"] == ""

    before = (tmp_path / "out/results.csv").read_bytes()
    assert "4 of 4 runs are in" in bench(spec).output
    assert (tmp_path / "out/results.csv").read_bytes() == before


@pytest.mark.parametrize(("guide", "message"), [("Failing", "not today"), ("Killed", "SIGKILL")])
def test_a_failed_run_is_listed_stops_no_other_and_is_tried_again(tmp_path, guide, message):
    spec = troubled(tmp_path, guide)
    result = bench(spec)
    assert result.exit_code == 1, result.output
    assert "1 of 2 runs failed" in result.output
    assert message in result.output
    assert [row["method"] for row in rows(tmp_path / "out/results.csv")] == ["erm"]
    assert "Incomplete" in (tmp_path / "out/tables.md").read_text(encoding="utf-8")

    (tmp_path / "trouble").unlink()
    assert bench(spec).exit_code == 0
    assert [row["method"] for row in rows(tmp_path / "out/results.csv")] == ["erm", "hduva"]


def test_a_stopped_bench_resumes_to_the_same_run(tmp_path):
    spec = troubled(tmp_path, "Slow")
    spec.write_text(spec.read_text().replace("epochs = 2", "epochs = 4"))
    arguments = ("bench", spec, "--out", tmp_path / "out")
    first = processes.Process(tmp_path, "first", processes.command, *arguments)
    with processes.running(first):
        while first.process.is_alive() and not (tmp_path / "began").exists():
            time.sleep(0.02)
        os.kill(first.process.pid, signal.SIGTERM)
        assert first.wait() == 128 + signal.SIGTERM, first.stderr
    assert "The same command goes on" in first.stderr
    [run] = (tmp_path / "out/runs").iterdir()
    assert (run / "checkpoint.safetensors").exists()

    (tmp_path / "trouble").unlink()
    assert bench(spec).exit_code == 0
    alone = pyro_dg.train(**checked(spec).jobs[0].arguments, out=tmp_path / "alone")
    processes.assert_same_run(alone.path, run)


def test_folds_are_spread_and_a_killed_worker_is_made_up_for(tmp_path):
    spec = troubled(tmp_path, "KilledOnce")
    spec.write_text(spec.read_text().replace(', "erm"', "") + "cross_validate = true")
    result = bench(spec, "--jobs", 2)
    assert result.exit_code == 0, result.output
    assert "a worker failed" in result.output
    assert "[1/1]" in result.output
    [run] = (tmp_path / "out/runs").iterdir()
    logs = "".join(path.read_text() for path in tmp_path.glob("out/logs/*.folds-*.log"))
    assert re.search(r"hduva, fold \d/2, epoch 1", logs)
    alone = pyro_dg.train(**checked(spec).jobs[0].arguments, out=tmp_path / "alone")
    processes.assert_same_run(alone.path, run)


@pytest.mark.parametrize(
    ("runs", "workers", "parts"),
    [(1, 1, []), (1, 4, [4]), (1, 99, [16]), (2, 4, [2, 2]), (4, 4, []), (5, 4, [4])],
)
def test_runs_are_divided_only_where_workers_would_be_idle(tmp_path, runs, workers, parts):
    tasks = [Task(str(number), {}, tmp_path, divisions=16) for number in range(runs)]
    tasks = spread([*tasks, Task("no folds", {}, tmp_path)], workers)
    assert list(Counter(t.name for t in tasks if t.stage is Stage.FOLDS).values()) == parts
    assert sum(task.gives_row for task in tasks) == runs + 1


def test_a_run_that_is_past_its_folds_stays_whole(tmp_path):
    task = Task("run", {}, tmp_path, divisions=16)
    task.run.mkdir(parents=True)
    (task.run / "checkpoint.safetensors").touch()
    assert spread([task], 4) == [task]


def test_two_benches_do_not_share_a_folder(tmp_path):
    with RunFolder(tmp_path / "out").locked():
        result = bench(write_spec(tmp_path))
    assert result.exit_code == 2
    assert "Another process is training" in result.output


def test_jobs_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.delenv("PYRO_DG_DEVICE")
    assert [share("auto", slot, 2) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [share("cpu", 1, 2), share("cuda:1", 0, 2)] == ["cpu", "cuda:1"]
    assert share("auto", 1, 0) == "cpu"


def test_the_bench_itself_opens_no_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 100)  # in this process alone
    monkeypatch.setattr("pyro_dg.devices._try_a_kernel", lambda device: pytest.fail("opened"))
    with pytest.raises(InputError, match="cuda:99"):
        next(run_locally([Task("run", {"device": "cuda:99"}, tmp_path)], 1))
