"""Notes and progress bars. They go to stderr, so that stdout holds results alone."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

T = TypeVar("T")

log = logging.getLogger("pyro_dg")
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's names cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def progress_bar(*, visible: bool = True) -> Progress:
    """A bar with the time left. It is drawn only on a terminal or in a notebook."""
    return Progress(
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
        yield from bar.track(items, total=total, description=printable(description))
