"""Running a trainer under a progress bar, and stopping it safely on Ctrl-C or SIGTERM."""

import shlex
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import FrameType

from pyro_dg.console import log, progress_bar
from pyro_dg.errors import Interrupted
from pyro_dg.training.loop import Status, Trainer

_SECONDS_BETWEEN_LINES = 10


def supervise(trainer: Trainer) -> None:
    with _caught_signals() as signals, progress_bar() as bar:
        task = bar.add_task("Training", total=1.0)
        lines = _ProgressLines()
        for status in trainer.steps():
            if bar.disable:
                lines.update(status)
            else:
                bar.update(task, completed=status.share_done, description=_describe(status))
            if signals:
                trainer.save()
                folder = shlex.quote(str(trainer.folder.path))
                message = f"Stopped and saved. Continue with: pyro-dg resume {folder}"
                raise Interrupted(message, signals[0])


class _ProgressLines:
    """Stands in for the bar in a log file."""

    def __init__(self) -> None:
        self.started_at = self.logged_at = time.monotonic()
        self.first: Status | None = None

    def update(self, status: Status) -> None:
        now = time.monotonic()
        if self.first is None:
            self.first, self.started_at = status, now
            log.info(_describe(status))
        elif now - self.logged_at >= _SECONDS_BETWEEN_LINES:
            self.logged_at = now
            rate = (status.share_done - self.first.share_done) / (now - self.started_at)
            left = timedelta(seconds=round((1 - status.share_done) / rate))
            log.info(f"{_describe(status)}, {left} left")


def _describe(status: Status) -> str:
    phase = "" if status.phase == "main" else f"{status.phase} "
    return f"{phase}epoch {status.epoch}/{status.epochs}, loss {status.loss:.4g}"


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collect the first signal, so that the step can finish. A second one acts as usual."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def catch(number: int, frame: FrameType | None) -> None:
        caught.append(number)
        restore()

    if not is_main:
        usual.clear()  # only the main thread may handle signals
    for number in usual:
        signal.signal(number, catch)
    try:
        yield caught
    finally:
        restore()
