"""Notes and progress bars. They go to stderr, so that stdout holds results alone."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import Any, NamedTuple, Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

T = TypeVar("T")

log = logging.getLogger("pyro_dg")
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_is_quiet = ContextVar("is_quiet", default=False)
log.addFilter(lambda _: not _is_quiet.get())


@contextmanager
def quietly() -> Iterator[None]:
    """Without this thread's notes, for work whose notes the user has had."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def printable(text: str) -> str:
    """Spell out control characters, so that a user's names cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(cell: Any) -> str:
    """For a table. None is a dash."""
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{cell:,.3f}"
    return f"{cell:,}" if type(cell) is int else printable(str(cell))


class Activity(NamedTuple):
    description: str
    share: float | None
    """Of the work that is done, where its whole is known."""


class _Bar(Progress):
    def __enter__(self) -> Self:
        _open_bars.append(self)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        _open_bars.remove(self)
        super().__exit__(*error)


_open_bars: list[Progress] = []


def current_activity() -> Activity | None:
    """What the innermost progress bar says, whether it is drawn or not."""
    for bar in _open_bars[::-1]:
        for task in bar.tasks:
            return Activity(task.description, task.completed / task.total if task.total else None)
    return None


def progress_bar(*, visible: bool = True) -> Progress:
    """A bar with the time left. It is drawn only on a terminal or in a notebook."""
    return _Bar(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (visible and (stderr.is_terminal or stderr.is_jupyter)),
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate under a progress bar."""
    with progress_bar() as bar:
        # Rich's own `track` stops counting where the bar is not drawn, as in a bench's log.
        task = bar.add_task(printable(description), total=total or length_hint(items) or None)
        for item in items:
            yield item
            bar.advance(task)
