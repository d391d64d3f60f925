"""The errors that users see. Each message names a cause and a cure."""

import difflib
import importlib
import re
import shlex
import sys
from collections.abc import Iterable
from types import ModuleType

_MOST_NAMES_LISTED = 20


class InputError(ValueError):
    """Bad input. The command line exits with 2."""


class MissingData(InputError):
    """A named data set that is not on this computer."""


class DamagedRun(InputError):
    """A file of a run's folder is missing, or is not as it was written."""


class RunError(RuntimeError):
    """A run that failed after it began. The command line exits with 1."""


class Interrupted(KeyboardInterrupt):
    """A run that a signal stopped, after it had saved a checkpoint."""

    def __init__(self, message: str, signal_number: int):
        super().__init__(message)
        self.signal_number = signal_number


def explain(error: Exception, if_unexpected: str) -> str:
    """Any error in words for a user."""
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is too little memory. Use less data, or a lower batch_size or image_size."
    if isinstance(error, OSError) and error.strerror:
        place = f" ({error.filename2 or error.filename})" if error.filename else ""
        return f"{error.strerror}{place}. Check the path, its permissions and the free space."
    return f"{type(error).__name__}: {error}{if_unexpected}"


def summary(error: Exception) -> str:
    """A library's error, on one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt `kind` of thing, with the nearest right name."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed(by_folded.values())}.")


def listed(names: Iterable[str], most: int = _MOST_NAMES_LISTED) -> str:
    """Names joined by commas, cut short when there are many."""
    names = list(names)
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def quoted(argument: object) -> str:
    """One argument of a suggested command, as this platform's shell needs it."""
    text = str(argument)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w%+=:./\\-]+", text):
        return text
    # cmd knows only double quotes, and `list2cmdline` sets none around & or ^. A quote within is
    # doubled, as are the backslashes before any quote.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", text) + '"'


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"{purpose} needs {package}, which is not installed. Run: pip install {package}"
        ) from error
