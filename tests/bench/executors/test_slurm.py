"""Against stand-ins for `sbatch` and `squeue`. The test itself plays the cluster's nodes."""

import json
import os
import pickle
import re
import subprocess

import pytest

import pyro_dg
from pyro_dg.bench.executors import slurm
from pyro_dg.bench.executors.worker import Task
from pyro_dg.errors import InputError, Interrupted
from pyro_dg.kinds.recipe import Candidate
from pyro_dg.kinds.vector import VectorKind
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.folds import comparing
from tests.bench.specs import bench, checked, rows, write_spec
from tests.processes import assert_same_run

pytest.importorskip("submitit")


class Cluster:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        (folder / "bin").mkdir()
        self.program("sbatch", f'cat "$1" >> {folder}/scripts; echo Submitted batch job 7')
        self.program("srun", "exit 1")
        self.queue()
        monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def program(self, name, body):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def queue(self, *jobs):
        self.program("squeue", f"echo {' '.join(jobs)}")

    def between_polls(self, action):
        self.monkeypatch.setattr(slurm, "sleep", lambda seconds: action())

    def run(self, job):
        path = self.folder / f"out/logs/slurm/{job}_submitted.pkl"
        pickle.loads(path.read_bytes()).result()

    def tasks(self, count, **fields):
        (self.folder / "out/logs").mkdir(parents=True, exist_ok=True)
        return [Task(f"run{number}", {}, self.folder / "out", **fields) for number in range(count)]

    def limit(self, longest, most_queued):
        """Arrays get the numbers 1, 2, ..., and their jobs end as soon as they are watched."""
        self.program(
            "sbatch",
            f"""cd {self.folder}; touch scripts queued
            last=$(sed -n 's/.*--array=0-\\([0-9]*\\).*/\\1/p' "$1"); size=$((${{last:-0}} + 1))
            [ $size -le {longest} ] || {{ echo Invalid job array specification >&2; exit 1; }}
            [ $(($(wc -l < queued) + size)) -le {most_queued} ] ||
                {{ echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }}
            seq $size >> queued; cat "$1" >> scripts
            echo Submitted batch job $(grep -c '^#!' scripts)""",
        )

        def end_all():
            (self.folder / "queued").write_text("")
            for path in self.folder.glob("out/logs/*.slurm"):
                succeed(Task(path.stem, {}, self.folder / "out"))

        self.between_polls(end_all)

    @property
    def scripts(self):
        return (self.folder / "scripts").read_text()

    @property
    def dependencies(self):
        """Of each array."""
        found = (re.search("--dependency=afterany:(.*)", s) for s in self.scripts.split("#!")[1:])
        return [match and match[1] for match in found]


def succeed(task):
    task.file("json").write_text(json.dumps({"row": {"name": task.name}}))


def results(tasks, jobs=None):
    return [(o.row or {}).get("name") for _, o in slurm.run_on_slurm(tasks, jobs, {})]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    return Cluster(tmp_path, monkeypatch)


def test_runs_go_as_one_array_and_a_lost_job_is_listed(cluster, tmp_path):
    spec = write_spec(tmp_path, tables="[slurm]\npartition = 'long'\ntime = 30")
    waiting = ["7_1"]
    cluster.between_polls(lambda: waiting and cluster.run(waiting.pop()))
    result = bench(spec, "--executor", "slurm", "--jobs", 1)
    for option in ("--array=0-1%1", "--partition=long", "--time=30", "--requeue"):
        assert f"#SBATCH {option}\n" in cluster.scripts
    assert result.exit_code == 1
    assert "Slurm job 7_0 left the queue unfinished" in result.output
    assert [row["method"] for row in rows(tmp_path / "out/results.csv")] == ["erm"]


def test_sbatch_sees_the_sites_settings_but_not_the_callers_job(cluster, tmp_path, monkeypatch):
    for name in ("SLURM_CONF", "SBATCH_ACCOUNT", "SLURM_NTASKS"):
        monkeypatch.setenv(name, "set")
    cluster.program("sbatch", 'echo "[$SLURM_CONF,$SBATCH_ACCOUNT,$SLURM_NTASKS]" >&2; exit 1')
    assert "[set,set,]" in bench(write_spec(tmp_path), "--executor", "slurm").output


def test_a_second_bench_collects_the_jobs_of_the_first(cluster, tmp_path):
    def log_out():
        raise KeyboardInterrupt

    spec = write_spec(tmp_path)
    cluster.between_polls(log_out)
    assert bench(spec, "--executor", "slurm").exit_code == 130
    cluster.run("7_0")
    cluster.queue("7_1")
    cluster.between_polls(lambda: cluster.run("7_1"))
    assert bench(spec, "--executor", "slurm").exit_code == 0
    assert cluster.scripts.count("--array") == 1
    assert [row["method"] for row in rows(tmp_path / "out/results.csv")] == ["hduva", "erm"]


def test_a_job_is_seen_in_a_hidden_partition_and_past_the_users_filters(cluster, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    cluster.program("squeue", '[ -n "$SQUEUE_PARTITION" ] || case "$*" in *--all*) echo 7; esac')
    assert slurm._queue() == {"7"}


def test_a_result_may_show_two_minutes_after_its_job_has_ended(cluster, monkeypatch):
    [task], waits = cluster.tasks(1), []

    def sleep(seconds):
        waits.append(seconds)
        if sum(waits) > 120:
            succeed(task)

    monkeypatch.setattr(slurm, "sleep", sleep)
    assert results([task]) == ["run0"]


def test_a_job_that_was_given_up_too_soon_is_not_submitted_again(cluster):
    [task] = cluster.tasks(1)
    cluster.between_polls(lambda: None)
    assert results([task]) == [None]
    cluster.queue("7")
    cluster.between_polls(lambda: succeed(task))
    assert results([task]) == ["run0"]
    assert cluster.scripts.count("#!") == 1


@pytest.mark.parametrize(("longest", "most_queued"), [(4, 99), (99, 4)])
def test_arrays_fit_the_sites_limits_and_take_turns(cluster, longest, most_queued):
    tasks = cluster.tasks(11)
    cluster.limit(longest, most_queued)
    assert results(tasks, jobs=2) == [task.name for task in tasks]
    sizes = [int(last) + 1 for last in re.findall(r"--array=0-(\d+)%2", cluster.scripts)]
    assert sum(sizes) + cluster.scripts.count("#!") - len(sizes) == 11
    assert "--dependency=afterany:1\n" in cluster.scripts


def test_auto_is_spread_over_jobs_and_gives_the_same_run(cluster, tmp_path, monkeypatch):
    candidates = [Candidate("wild", {"learning_rate": 1e30}), Candidate("tame")]
    monkeypatch.setattr(VectorKind, "candidates", lambda *_: candidates)
    spec, work, step = write_spec(tmp_path, 'methods = "auto"'), [], Trainer._step
    monkeypatch.setattr(comparing, "yardsticks_for", lambda _: ["majority"])
    alone = pyro_dg.train(**checked(spec).jobs[0].arguments, out=tmp_path / "alone")

    def noting(trainer, index):
        work[-1].add(trainer.folder.path.name)
        return step(trainer, index)

    def run_all():
        for job in ("1", "2_1", "2_0", "3"):
            work.append(set())
            cluster.run(job)
            if job == "2_0":
                assert list(tmp_path.glob("out/runs/*/.folds/majority.safetensors"))

    monkeypatch.setattr(Trainer, "_step", noting)
    cluster.limit(99, 99)
    cluster.between_polls(run_all)
    result = bench(spec, "--executor", "slurm", "--jobs", 2)
    assert result.exit_code == 0, result.output
    [run] = (tmp_path / "out/runs").iterdir()
    # The last job meets the wild candidate's failure again, and trains on all sources.
    assert work == [set(), {"0-2", "1-2"}, {"0-1", "1-1"}, {"0-1", run.name}]
    assert_same_run(alone.path, run)
    untimed = {"train_seconds": None}
    assert pyro_dg.load(run).metrics | untimed == alone.metrics | untimed
    assert "scancel 1 2 3" in result.output


def test_a_stage_waits_for_the_earlier_ones_of_its_own_run(cluster):
    whole, divided = cluster.tasks(1)[0], cluster.tasks(2, divisions=4)[1]
    cluster.limit(2, 99)
    assert len(results([divided, whole])) == 7
    assert cluster.dependencies == [None, None, "2", "2", "2:3:4"]


def test_folds_in_the_queue_are_not_dealt_out_again(cluster):
    [task] = cluster.tasks(1, divisions=4)
    cluster.limit(99, 99)
    (task.out / "logs/run0.folds-9.slurm").write_text("40_8")
    cluster.queue("40_8")
    assert results([task]) == ["run0"]
    assert cluster.dependencies == ["40"]


def test_a_queue_that_other_work_fills_is_explained(cluster):
    cluster.limit(99, 0)
    with pytest.raises(InputError, match=r"(?s)QOSMaxSubmit.*wait until your other jobs"):
        results(cluster.tasks(3))


@pytest.mark.parametrize(
    ("program", "message"), [("sbatch", "Slurm refused the jobs"), ("squeue", "does not answer")]
)
def test_a_refusal_is_explained(cluster, tmp_path, program, message):
    cluster.program(program, "echo invalid partition >&2; exit 1")
    result = bench(write_spec(tmp_path, 'methods = "erm"'), "--executor", "slurm")
    assert result.exit_code == 2
    assert message in result.output


def test_a_job_outlives_the_announcement_of_its_end_and_asks_to_be_requeued(tmp_path, monkeypatch):
    calls, task = [], Task("run", {}, tmp_path)

    def work(self, device):
        calls.append(device)
        if len(calls) == 1:
            raise Interrupted("SIGTERM", 15)

    monkeypatch.setattr(Task, "work", work)
    again = slurm.Requeued().checkpoint(task)
    again.result()
    assert (calls, again.args) == (["auto", "auto"], (task,))


def test_srun_is_told_the_cpus_of_the_job(cluster):
    cluster.limit(10, 10)
    list(slurm.run_on_slurm(cluster.tasks(1), None, {"cpus_per_task": 6, "setup": ["A=set"]}))
    assert "#SBATCH --cpus-per-task=6\n" in cluster.scripts
    cluster.program("srun", "echo $SRUN_CPUS_PER_TASK")
    node = os.environ | {"SLURM_CPUS_PER_TASK": "6"}
    said = subprocess.check_output(["bash", "-c", f"{cluster.scripts}\necho $A"], env=node)
    assert said.split() == [b"6", b"set"]


def test_a_job_that_would_requeue_itself_at_once_is_refused():
    slurm.check_options({"time": 1, "signal_delay_s": 10})
    with pytest.raises(InputError, match="give more time"):
        slurm.check_options({"time": 1})
