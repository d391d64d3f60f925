"""Running tasks on this computer, which they share out by cores or by GPUs."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from pyro_dg.allocator import keep_freed_memory
from pyro_dg.bench.executors.spreading import spread
from pyro_dg.bench.executors.worker import Task, TaskResult
from pyro_dg.devices import choose_device, device_meant, working_gpu
from pyro_dg.training.fit.interrupts import follow_parent

# Imported once, by the server that forks the workers. Missing ones are passed over.
_PRELOADED = ["pyro_dg.bench.executors.local", "scipy.optimize"]
_PRELOADED_IF_USED = ["torchvision", "timm", "transformers.modeling_utils", "sklearn.datasets"]


def run_locally(tasks: Sequence[Task], jobs: int | None) -> Iterator[tuple[Task, TaskResult]]:
    """Yield each task as it ends. A process that dies takes only its own task with it."""
    devices = {task.device for task in tasks}
    kinds = {choose_device(device, _tried_in_another_process).type for device in devices}
    gpus = torch.cuda.device_count() if "cuda" in kinds else 0
    slots = jobs or max(1, gpus)
    threads = max(1, torch.get_num_threads() // slots)
    context, waiting = _context(), spread(tasks, slots)
    running: dict[int, tuple[Task, BaseProcess]] = {}
    try:
        while waiting or running:
            for slot in range(slots):
                if slot not in running and (task := _take_ready(waiting, running.values())):
                    task.take_result()  # an earlier bench's
                    arguments = (task, share(task.device, slot, gpus), threads, dict(os.environ))
                    process = context.Process(target=_work, args=arguments)
                    process.start()
                    running[slot] = task, process
            wait([process.sentinel for _, process in running.values()])
            for slot, (task, process) in list(running.items()):
                if not process.is_alive():
                    del running[slot]
                    yield task, task.take_result() or TaskResult(error=_death(process.exitcode))
    finally:
        for _, process in running.values():
            process.terminate()  # upon which a run saves itself
        for _, process in running.values():
            process.join()


def _take_ready(waiting: list[Task], running: Collection[tuple[Task, BaseProcess]]) -> Task | None:
    """A run's stages wait in order, so only those that are running can hold one back."""
    for place, task in enumerate(waiting):
        if not any(task.waits_for(other) for other, _ in running):
            return waiting.pop(place)
    return None


def share(device: str, slot: int, gpus: int) -> str:
    """The slots take the GPUs in turn."""
    device = device_meant(device)
    if device in ("auto", "cuda"):
        return f"cuda:{slot % gpus}" if gpus else "cpu"
    return device


def _tried_in_another_process(gpu: str) -> torch.device:
    """A GPU in exclusive mode takes one process, and a context here would lock the workers out."""
    with ProcessPoolExecutor(1, _context()) as pool:
        return pool.submit(working_gpu, gpu).result()


def _context() -> Any:
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    used = [name for name in _PRELOADED_IF_USED if name in sys.modules]  # by the plan's checks
    context.set_forkserver_preload(_PRELOADED + used)
    return context


def _work(task: Task, device: str, threads: int, environment: dict[str, str]) -> None:
    follow_parent()
    os.environ.update(environment)
    with task.file("log").open("ab") as log_file:
        for stream in (1, 2):
            os.dup2(log_file.fileno(), stream)
    torch.set_num_threads(threads)
    keep_freed_memory()
    with suppress(KeyboardInterrupt):
        task.work(device)


def _death(code: int | None) -> str:
    if code is not None and code < 0:
        return (
            f"Its process was ended by {signal.Signals(-code).name}. If memory ran out, use fewer "
            "--jobs or a lower batch_size."
        )
    return "Its process stopped before the run had finished."
