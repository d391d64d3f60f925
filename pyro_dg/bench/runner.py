"""A bench: a checked spec and its folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pyro_dg.bench.executors import slurm
from pyro_dg.bench.executors.local import run_locally
from pyro_dg.bench.executors.progress import WorkerProgress
from pyro_dg.bench.executors.worker import Task
from pyro_dg.bench.planning.check import check_spec
from pyro_dg.bench.planning.job import Job
from pyro_dg.bench.planning.spec import read_spec
from pyro_dg.bench.tables import formats
from pyro_dg.bench.tables.plot import plot
from pyro_dg.bench.tables.results import Results
from pyro_dg.bench.tables.summary import summarize
from pyro_dg.bench.tables.wording import WordedTable, worded_tables
from pyro_dg.console import log, progress_bar
from pyro_dg.errors import InputError
from pyro_dg.files import replacing
from pyro_dg.runs.folder import CONFIG, RunFolder
from pyro_dg.runs.outputs import paths_in, require_harmless
from pyro_dg.training.fit.interrupts import stopping_at_signals

Executor = Literal["local", "slurm"]

RESULTS = "results.csv"
_STOPPED = {
    "local": "Stopped and saved. The same command goes on from here.",
    "slurm": "Stopped watching. The jobs go on, and the same command collects them.",
}


@dataclass(frozen=True)
class Failure:
    job: Job
    error: str
    log: Path


class Bench:
    def __init__(self, spec: Path, out: Path, data_dir: Path | None, *, is_dry: bool = False):
        self.spec, self.out = read_spec(spec), out.expanduser()
        slurm.check_options(self.spec.slurm)
        if self.out.is_file() or RunFolder(self.out).has(CONFIG):
            raise InputError(f"{self.out} is a file or a single run. Give --out another folder.")
        self.results = Results(self.out / RESULTS)
        checked = check_spec(self.spec, spec.parent, data_dir, is_dry=is_dry)
        self.jobs, self.unchecked = checked.jobs, checked.unchecked
        data = {path for job in self.jobs for path in paths_in(job.arguments["data"])}
        for name in ("tables.csv", "plot.png"):
            require_harmless(self.out / name, filter(Path.is_file, data))

    @property
    def runs(self) -> list[Job]:
        """A run may count in several places, as when a method lacks a condition's setting."""
        return list({job.name: job for job in self.jobs}.values())

    @property
    def pending(self) -> list[Job]:
        return [job for job in self.runs if self.results.of(job) is None]

    def train(self, executor: Executor, parallel: int | None) -> list[Failure]:
        """Each run's row is saved as soon as it has finished."""
        with self._locked(), stopping_at_signals(_STOPPED[executor]):
            self.results = Results(self.out / RESULTS)  # another bench may have added rows
            pending = {job.name: job for job in self.pending}
            total = len(self.runs)
            log.info(f"{total - len(pending):,} of {total:,} runs are in {self.results.path}.")
            tasks = [
                Task(name, job.arguments, self.out.absolute(), job.with_bounds, job.divisions)
                for name, job in pending.items()
            ]
            if not tasks:
                return []
            ended: Any = (
                slurm.run_on_slurm(tasks, parallel, self.spec.slurm)
                if executor == "slurm"
                else run_locally(tasks, parallel)
            )
            failures, bar = [], progress_bar()
            titles = {name: str(job.place) for name, job in pending.items()}
            workers = WorkerProgress(self.out, titles, bar)
            with closing(ended), bar, workers.shown():
                progress = bar.add_task("Runs", total=len(tasks))
                numbers = count(1)
                for task, result in ended:
                    job = pending[task.name]
                    workers.forget(task.label)
                    if not task.gives_row:
                        if result.error:
                            log.warning(
                                f"{job.place}: a worker failed, and the run's last one will do its "
                                f"work. {result.error} (log: {task.file('log')})"
                            )
                        continue
                    if result.row:
                        self.results.add(job, result.row)
                        news = f"done, with {float(result.row['train_seconds']):.0f} s of training"
                    else:
                        failures.append(Failure(job, result.error, task.file("log")))
                        news = "failed"
                    log.info(f"[{next(numbers)}/{len(tasks)}] {job.place}: {news}")
                    bar.advance(progress)
            return failures

    def write_tables(self) -> list[WordedTable]:
        tables = summarize(self.spec, self.jobs, self.results)
        parts = [worded for table in tables for worded in worded_tables(table, self.spec)]
        texts = {
            "tables.md": formats.markdown(parts),
            "tables.tex": formats.latex(parts),
            "tables.csv": formats.csv(tables, self.spec),
        }
        files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
        self.out.mkdir(parents=True, exist_ok=True)
        for name, content in (files | {"plot.png": plot(tables, self.spec)}).items():
            with replacing(self.out / name) as scratch:
                scratch.write_bytes(content)
        return parts

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with RunFolder(self.out).locked():
            (self.out / "logs").mkdir(exist_ok=True)
            yield
