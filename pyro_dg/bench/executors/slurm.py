"""Running tasks as Slurm job arrays, through submitit."""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from time import sleep
from typing import Any

from pyro_dg.allocator import keep_freed_memory
from pyro_dg.bench.executors.spreading import spread
from pyro_dg.bench.executors.worker import Stage, Task, TaskResult
from pyro_dg.console import log
from pyro_dg.errors import InputError, Interrupted, import_extra, unknown_name

OPTIONS = (
    "account", "additional_parameters", "comment", "constraint", "cpus_per_task", "exclude",
    "gpus_per_node", "gres", "job_name", "mail_type", "mail_user", "mem", "nodelist", "partition",
    "qos", "setup", "signal_delay_s", "time",
)  # fmt: skip
_SECONDS_BETWEEN_POLLS = 5.0

_DEFAULTS = {"job_name": "pyro-dg", "time": 60, "cpus_per_task": 2, "signal_delay_s": 90}
_PASS_CPUS_ON = 'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"'
"""In Slurm 22.05 to 23.02, srun does not inherit sbatch's --cpus-per-task."""
_MOST_TIME_OUTS = 200
_LONGEST_ARRAY = 1000  # under Slurm's default MaxArraySize
_TOO_MANY = re.compile("job array specification|MaxSubmit|submit limit")
"""How sbatch refuses an array for its length, or for the number of jobs in the queue."""
_POLLS_FOR_A_SLOW_DISK = 36  # NFS may hide a new file for a minute, and longer under load
_WORK = {
    Stage.WHOLE: "runs",
    Stage.BEGIN: "beginnings of runs",
    Stage.FOLDS: "sets of folds",
    Stage.FINISH: "ends of runs",
}

Arrays = defaultdict[str, set[str]]
"""For the name of a run, the arrays that hold its tasks."""


def check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in OPTIONS:
            cure = "Any other option of sbatch goes in additional_parameters."
            raise InputError(f"{unknown_name('key in [slurm]:', name, OPTIONS)} {cure}")
        if name == "time" and not (type(value) is int and value > 0):
            raise InputError(f"time in [slurm] cannot be {value!r}. Give minutes, such as 120.")
        if name == "setup" and not isinstance(value, list):
            raise InputError('setup in [slurm] is a list of commands, such as ["module load x"].')
    time, delay = ({**_DEFAULTS, **options}[name] for name in ("time", "signal_delay_s"))
    if type(delay) is not int or not 0 <= delay < 60 * time:
        raise InputError(
            f"A job of {time} min cannot requeue itself {delay!r} s before its end. In [slurm], "
            "give more time, or a whole number of fewer seconds as signal_delay_s."
        )


def run_on_slurm(
    tasks: Sequence[Task], jobs: int | None, options: Mapping[str, Any]
) -> Iterator[tuple[Task, TaskResult]]:
    """Yield each task as it ends. One that an earlier bench has queued is not submitted again."""
    if not shutil.which("sbatch"):
        raise InputError(
            "There is no sbatch here. Run this on a login node of the cluster, "
            "or use --executor local."
        )
    if (queue := _queue()) is None:
        raise InputError("Slurm does not answer. See whether `squeue` works, and try again.")
    queued, new, arrays = [], [], _arrays_in(queue, tasks[0].out)
    for task in sorted(spread(tasks, jobs or _LONGEST_ARRAY), key=lambda task: task.stage):
        if _job_id(task) in queue:
            queued.append(task)
        elif (result := task.take_result()) and result.row:
            yield task, result
        elif task.gives_row or not arrays[task.name]:  # or two might train the same fold
            new.append(task)
    while queued or new:
        taken = _submit_what_fits(new, jobs, options, arrays, can_wait=bool(queued))
        if taken < len(new):
            log.info(f"Slurm takes no more jobs now. {len(new) - taken:,} jobs will follow these.")
        yield from _watch(queued + new[:taken])
        queued, new = [], new[taken:]


class Requeued:
    """Slurm may stop a job at any time. Its next start resumes from the run's checkpoint."""

    def __call__(self, task: Task) -> None:
        keep_freed_memory()
        while True:
            # SIGTERM only announces the end: the run saves, and goes on until it is killed.
            with suppress(Interrupted):
                return task.work(task.device)

    def checkpoint(self, task: Task) -> Any:
        """Called by submitit before a time limit or a pre-emption."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, task)


class _TooMany(InputError):
    pass


def _submit_what_fits(
    tasks: Sequence[Task],
    jobs: int | None,
    options: Mapping[str, Any],
    arrays: Arrays,
    can_wait: bool,
) -> int:
    """Returns how many Slurm took. Each site has its own limits, so a refused array is halved."""
    taken, length, submitted = 0, _LONGEST_ARRAY, dict[str, Stage]()
    if jobs:
        options = {**options, "array_parallelism": jobs}
    while part := _of_the_first_stage(tasks[taken : taken + length]):
        stage, of_its_runs = part[0].stage, set().union(*(arrays[task.name] for task in part))
        after = {array for array in of_its_runs if submitted.get(array) is not stage}
        if jobs:  # its limit holds within one array
            after.update(list(submitted)[-1:])
        try:
            array = _submit(part, options, after)
        except _TooMany:
            if not (length := len(part) // 2) and not (taken or can_wait):
                raise
            continue
        taken += len(part)
        submitted[array] = stage
        for task in part:
            arrays[task.name].add(array)
    if submitted:
        log.info(f"To end them: scancel {' '.join(submitted)}")
    return taken


def _of_the_first_stage(tasks: Sequence[Task]) -> list[Task]:
    return list(takewhile(lambda task: task.stage is tasks[0].stage, tasks))


def _submit(tasks: Sequence[Task], options: Mapping[str, Any], after: set[str]) -> str:
    """Returns the number of the array, which starts once the arrays `after` have ended."""
    submitit = import_extra("submitit", "--executor slurm")
    executor = submitit.SlurmExecutor(_slurm_folder(tasks[0]), max_num_timeout=_MOST_TIME_OUTS)
    more = {"requeue": True, **options.get("additional_parameters", {})}
    if after:
        more["dependency"] = ":".join(["afterany", *sorted(after)])
    own = {"additional_parameters": more, "setup": [_PASS_CPUS_ON, *options.get("setup", [])]}
    executor.update_parameters(**{**_DEFAULTS, **options, **own})
    # An allocation that this runs in must not pass its limits on, but the site's settings stay.
    kept = {k: v for k, v in os.environ.items() if k.startswith(("SLURM_CONF", "SBATCH_"))}
    try:
        with submitit.helpers.clean_env():
            os.environ.update(kept)
            submitted = executor.map_array(Requeued(), tasks)
    except submitit.core.utils.FailedJobError as error:
        refusal = f"Slurm refused the jobs: {str(error).strip()}\nCorrect the spec's [slurm] table"
        if _TOO_MANY.search(str(error)):
            raise _TooMany(f"{refusal}, or wait until your other jobs have ended.") from error
        raise InputError(f"{refusal}.") from error
    for task, job in zip(tasks, submitted, strict=True):
        task.file("slurm").write_text(job.job_id)
    array = submitted[0].job_id.partition("_")[0]
    log.info(f"Submitted {len(tasks):,} {_WORK[tasks[0].stage]} as Slurm job {array}.")
    return array


def _watch(tasks: Sequence[Task]) -> Iterator[tuple[Task, TaskResult]]:
    """Asks `squeue`, since submitit's own watcher needs a cluster with accounting."""
    left = {task.label: (task, _job_id(task)) for task in tasks}
    polls_absent = dict.fromkeys(left, 0)
    while left:
        sleep(_SECONDS_BETWEEN_POLLS)
        queue = _queue()
        for name, (task, job) in list(left.items()):
            if queue is not None:
                polls_absent[name] = 0 if job in queue else polls_absent[name] + 1
            if result := task.take_result():
                task.file("slurm").unlink(missing_ok=True)
            elif polls_absent[name] > _POLLS_FOR_A_SLOW_DISK:
                # Its number is kept, so that a job that turns up again is not submitted twice.
                result = TaskResult(
                    error=f"Slurm job {job} left the queue unfinished: it was cancelled or killed. "
                    f"Its output is in {_slurm_folder(task)}."
                )
            elif polls_absent[name] == 2 and queue is not None:
                log.info(f"Slurm job {job} has ended. Waiting for its result to show on the disk.")
            if result:
                del left[name]
                yield task, result


def _queue() -> set[str] | None:
    """The user's waiting and running jobs, or None if Slurm does not answer."""
    # Without --all it omits hidden partitions, and each SQUEUE_ variable is a filter or a format.
    command = ["squeue", "--all", "--noheader", "--array", "--format=%i", f"--user={os.getuid()}"]
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    answer = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
    return None if answer.returncode else set(answer.stdout.split())


def _arrays_in(queue: set[str], out: Path) -> Arrays:
    """Those of an earlier bench, which may have divided its runs in another way."""
    arrays: Arrays = defaultdict(set)
    for path in out.glob("logs/*.slurm"):
        if (job := path.read_text()) in queue:
            arrays[path.name.partition(".")[0]].add(job.partition("_")[0])
    return arrays


def _job_id(task: Task) -> str | None:
    return task.file("slurm").read_text() if task.file("slurm").exists() else None


def _slurm_folder(task: Task) -> Path:
    return task.out / "logs" / "slurm"
