"""Opening many image files at once."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pyro_dg.console import track

_FILES_PER_TASK = 32
_MOST_THREADS = 8


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Pillow and pydicom warn of odd metadata, and of sizes below our own limit."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")
        yield


def in_threads(work: Callable[[int], Any], count: int, title: str) -> None:
    """Call `work` on each row. Pillow lets other threads run while it decodes."""

    def run(start: int) -> None:
        for row in range(start, min(start + _FILES_PER_TASK, count)):
            work(row)

    starts = range(0, count, _FILES_PER_TASK)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(min(cores or 1, _MOST_THREADS))
    with quiet_decoders():
        try:
            done = pool.map(run, starts)
            for _ in track(done, title, len(starts)) if title else done:
                pass
        finally:
            pool.shutdown(cancel_futures=True)
