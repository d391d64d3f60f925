"""Running trainers under one progress bar, and stopping them safely on Ctrl-C or SIGTERM."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import accumulate
from typing import Self

from pyro_dg.console import log, progress_bar
from pyro_dg.errors import Interrupted
from pyro_dg.host import give_way
from pyro_dg.training.fit.interrupts import collecting_signals
from pyro_dg.training.fit.loop import Status, Trainer

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True)
class Progress:
    """A stretch of a run's progress bar."""

    draw: Callable[[str, float], None]
    titles: tuple[str, ...] = ()
    start: float = 0.0
    length: float = 1.0

    def parts(self, weights: Sequence[float]) -> list[Self]:
        lengths = [self.length * weight / sum(weights) for weight in weights]
        starts = accumulate(lengths[:-1], initial=self.start)
        return [replace(self, start=s, length=n) for s, n in zip(starts, lengths, strict=True)]

    def titled(self, title: str) -> Self:
        return replace(self, titles=(*self.titles, title))

    def show(self, activity: str, share_done: float = 0.0) -> None:
        self.draw(", ".join([*self.titles, activity]), self.start + share_done * self.length)


UNSEEN = Progress(lambda description, share_done: None)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    with progress_bar() as bar:
        task, lines = bar.add_task("Training", total=1.0), _ProgressLines()

        def draw(description: str, share_done: float) -> None:
            bar.update(task, completed=share_done, description=description)
            if bar.disable:
                lines.update(description, share_done)

        yield Progress(draw)


def supervise(trainer: Trainer, progress: Progress) -> None:
    signals = trainer.signals
    with collecting_signals(signals):
        for status in trainer.steps():
            progress.show(_describe(status), status.share_done)
            if signals:
                trainer.save()
                break
            give_way()
    if signals:
        message = f"Stopped and saved. Continue with: {trainer.folder.resume_command}"
        raise Interrupted(message, signals[0])


class _ProgressLines:
    """Stands in for the bar in a log file."""

    def __init__(self) -> None:
        self.started_at = self.logged_at = time.monotonic()
        self.first_share: float | None = None

    def update(self, description: str, share_done: float) -> None:
        now = time.monotonic()
        if self.first_share is None:
            self.first_share, self.started_at = share_done, now
            log.info(description)
        elif now - self.logged_at >= _SECONDS_BETWEEN_LINES and share_done > self.first_share:
            self.logged_at = now
            rate = (share_done - self.first_share) / (now - self.started_at)
            log.info(f"{description}, {timedelta(seconds=round((1 - share_done) / rate))} left")


def _describe(status: Status) -> str:
    phase = "" if status.phase == "main" else f"{status.phase} "
    return f"{phase}epoch {status.epoch}/{status.epochs}, step loss {status.loss:.4g}"
