"""The test plays both sides: a worker, and the bench that watches it."""

import time

import pytest

from pyro_dg.bench.executors import progress, worker
from pyro_dg.console import current_activity, progress_bar
from tests import toys


def test_the_bench_sees_how_far_a_workers_extraction_is(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "pyro_dg")
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_NEWS", 0.005)
    (tmp_path / "logs").mkdir()
    bar, seen = progress_bar(), []
    watcher = progress.WorkerProgress(tmp_path, {"run": "erm on pacs"}, bar)

    def train(**arguments):
        with progress_bar() as own:
            own.add_task("Extracting features", total=8, completed=2)
            deadline = time.monotonic() + 30
            while "%" not in caplog.text and time.monotonic() < deadline:
                time.sleep(0.005)
            seen.extend(caplog.messages)
        raise ArithmeticError

    monkeypatch.setattr(worker, "train", train)
    with watcher.shown():
        worker.Task("run", {"method": "erm"}, tmp_path).work("cpu")
    assert seen[0] == "erm on pacs: Extracting features (25%)"
    watcher.refresh()
    assert not bar.tasks


@pytest.mark.parametrize("content", ["", "null", '["Extr'])
def test_rows_are_of_unfinished_runs_that_have_said_something(tmp_path, content):
    folder, bar = tmp_path / "logs/progress", progress_bar()
    folder.mkdir(parents=True)
    (folder / "a").write_text(content)
    for name in ("b.folds-1", "b.folds-2", "c"):
        (folder / name).write_text('["Reading", 0.5]')
    watcher = progress.WorkerProgress(tmp_path, {name: name.upper() for name in "abc"}, bar)
    watcher.forget("b.folds-2")
    watcher.forget("c")
    watcher.refresh()
    assert [(task.description, task.percentage) for task in bar.tasks] == [("B: Reading", 50)]


def test_training_says_how_far_it_is_though_no_bar_is_drawn(tmp_path, monkeypatch):
    shares = []
    monkeypatch.setattr(
        "pyro_dg.training.fit.supervise._ProgressLines.update",
        lambda *_: shares.append(current_activity().share),
    )
    toys.train(tmp_path, "erm", "vectors")
    assert shares[0] < shares[-1]
    assert current_activity() is None
