"""Sharing work among forked processes, a core each. A small network gains nothing from threads."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from pyro_dg.training.fit.interrupts import follow_parent

MOST_PROCESSES = 8
may_fork = ContextVar("may_fork", default=False)
"""Only the command line sets it: a host's other threads may hold locks that a fork would copy."""


def processes_for(tasks: int) -> int:
    # Autograd starts a thread for each GPU, and then refuses to work in a fork.
    is_safe = may_fork.get() and sys.platform == "linux" and not torch.cuda.device_count()
    return min(torch.get_num_threads(), tasks, MOST_PROCESSES) if is_safe else 1


@contextmanager
def shared_out(work: Callable[[int], None], tasks: int, processes: int) -> Iterator[Iterator[int]]:
    """Other processes call `work` with the numbers of the tasks that this one does not take.

    They are silent, and may fail: the caller must find out afterwards what is left to do.
    """
    context, threads = multiprocessing.get_context("fork"), torch.get_num_threads()
    taken = context.Value("i", 0)

    def numbers() -> Iterator[int]:
        while True:
            with taken.get_lock():
                number, taken.value = taken.value, taken.value + 1
            if number >= tasks:
                return
            yield number

    def help_out() -> None:
        follow_parent()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for number in numbers():
            work(number)

    others = []
    torch.set_num_threads(1)  # before the fork: OpenMP's threads do not outlive it
    try:
        for _ in range(processes - 1):
            (other := context.Process(target=help_out)).start()
            others.append(other)
        yield numbers()
        for other in others:
            other.join()
    finally:
        for other in others:
            other.terminate()  # upon which a fold saves itself
        for other in others:
            other.join()
        torch.set_num_threads(threads)
