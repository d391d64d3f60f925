"""Showing what the workers are busy with. They say so through files, which a cluster shares too."""

import json
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from rich.progress import Progress, TaskID

from pyro_dg.console import Activity, current_activity, log, printable

_SECONDS_BETWEEN_NEWS = 2.0
_NEWS_BETWEEN_LINES = 30
_MOST_SHOWN = 8


@contextmanager
def reporting(out: Path, name: str) -> Iterator[None]:
    """In a worker: keep a file up to date with the progress bar that is open."""
    path = _folder(out) / name

    def write() -> None:
        with suppress(OSError):  # no reason for a run to fail
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(current_activity()))

    try:
        with _repeating(write):
            yield
    finally:
        path.unlink(missing_ok=True)


class WorkerProgress:
    """A row under `bar` for each task at work. In a log file, a line now and then instead."""

    def __init__(self, out: Path, titles: Mapping[str, str], bar: Progress):
        self.out, self.titles, self.bar = out, titles, bar
        self.ended: set[str] = set()
        self.rows: dict[str, tuple[TaskID, Activity]] = {}
        self.ages: dict[str, int] = {}

    @contextmanager
    def shown(self) -> Iterator[None]:
        shutil.rmtree(_folder(self.out), ignore_errors=True)  # what killed workers have left
        with _repeating(self.refresh):
            yield

    def forget(self, name: str) -> None:
        self.ended.add(name)

    def refresh(self) -> None:
        news = dict(islice(self._news(), _MOST_SHOWN))
        for name, (row, earlier) in list(self.rows.items()):
            # A bar's time left holds only while it fills.
            if name not in news or (news[name][1].share or 0) < (earlier.share or 0):
                self.bar.remove_task(row)
                del self.rows[name]
        for name, (title, activity) in news.items():
            text = printable(f"{title}: {activity.description}")
            row = self.rows[name][0] if name in self.rows else self.bar.add_task("", total=None)
            self.rows[name] = row, activity
            total = None if activity.share is None else 1
            self.bar.update(row, description=text, completed=activity.share, total=total)
            self.ages[name] = self.ages.get(name, -1) + 1
            if self.bar.disable and self.ages[name] % _NEWS_BETWEEN_LINES == 1:
                log.info(text + (f" ({activity.share:.0%})" if total else ""))

    def _news(self) -> Iterator[tuple[str, tuple[str, Activity]]]:
        for path in sorted(_folder(self.out).glob("*")):
            with suppress(OSError, ValueError, TypeError):  # just ended, half written, or idle
                title = self.titles.get(path.name.partition(".")[0])  # that of the task's run
                if title and path.name not in self.ended:
                    yield path.name, (title, Activity(*json.loads(path.read_text())))


def _folder(out: Path) -> Path:
    return out / "logs" / "progress"


@contextmanager
def _repeating(call: Callable[[], None]) -> Iterator[None]:
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_NEWS):
            call()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
