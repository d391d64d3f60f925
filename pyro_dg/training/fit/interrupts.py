"""Ctrl-C and SIGTERM."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

from pyro_dg.errors import Interrupted


def collecting_signals(caught: list[int]) -> AbstractContextManager[None]:
    """Only note the first signal, so that a step can finish."""
    return _on_first_signal(caught.append)


def stopping_at_signals(message: str) -> AbstractContextManager[None]:
    """Raise `Interrupted` at once."""

    def stop(number: int) -> None:
        raise Interrupted(message, number)

    return _on_first_signal(stop)


def follow_parent() -> None:
    """For a worker: its parent alone stops it, or the parent's death does."""

    def stop_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    if sys.platform != "win32":
        os.setpgrp()  # or Ctrl-C would arrive twice, and the second would not wait for the save
    threading.Thread(target=stop_with_parent, daemon=True).start()


@contextmanager
def _on_first_signal(action: Callable[[int], None]) -> Iterator[None]:
    """A second signal acts as it would outside the block."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    # Only the main thread may handle signals, and a handler from outside Python cannot be put back.
    if threading.current_thread() is not threading.main_thread() or None in usual.values():
        usual.clear()

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def catch(number: int, frame: FrameType | None) -> None:
        restore()
        action(number)

    try:
        for number in usual:
            signal.signal(number, catch)
        yield
    finally:
        restore()
