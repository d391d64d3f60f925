"""Loading `FILE.py:name` from a user's own file, and reporting what goes wrong in their code."""

import hashlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pyro_dg.errors import InputError, unknown_name

_LIBRARY_FOLDERS = (Path(__file__).parent, Path(sysconfig.get_path("stdlib")))


def is_file_reference(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def split_reference(reference: str) -> tuple[Path, str]:
    """The file and the name of `FILE.py:name`."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser()
    if not (is_file_reference(reference) and path.is_file()):
        raise InputError(f"There is no file {file}. Give its path as FILE.py:{name}.")
    return path, name


def load_object(reference: str) -> Any:
    """Execute the file of `FILE.py:name` and return what it calls `name`."""
    path, name = split_reference(reference)
    return object_in(path, path.read_bytes(), name)


def object_in(path: Path, source: bytes, name: str) -> Any:
    """Execute `source`, which was read from `path`, and return what it calls `name`."""
    module = _executed(path, source)
    if not hasattr(module, name):
        public = {key: value for key, value in vars(module).items() if not key.startswith("_")}
        own = [key for key in public if getattr(public[key], "__module__", "") == module.__name__]
        raise unknown_name(f"name in {path}:", name, own or public)
    return getattr(module, name)


def _executed(path: Path, source: bytes) -> ModuleType:
    """Runs a file once for each content and folder, so its method and guide share their classes."""
    digest = hashlib.sha256(bytes(path.resolve().parent) + source).hexdigest()
    name = f"pyro_dg_user_{digest[:12]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)  # dataclasses and pydantic look it up
        module.__file__ = str(path.absolute())
        try:
            exec(compile(source, module.__file__, "exec"), vars(module))
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, KeyboardInterrupt):
                raise
            raise InputError(
                f"{path} failed as it was loaded{explained(error)} "
                "Fix the file; --debug shows the traceback."
            ) from error
    return sys.modules[name]


@contextmanager
def blaming(what: str, *classes: type, hint: str = "") -> Iterator[None]:
    """Turn an exception into bad input that begins with `what`, if a user wrote any of `classes`.

    In the package's own classes it is a fault of ours or of the machine, and passes through.
    """
    try:
        yield
    except Exception as caught:
        error = _without_trace_table(caught)
        if isinstance(error, InputError):
            raise error from error.__cause__
        if all(kind.__module__.startswith("pyro_dg.") for kind in classes):
            raise
        raise InputError(
            f"{what}{explained(error)} {hint or 'Fix the code'}; --debug shows the traceback."
        ) from error


def _without_trace_table(error: BaseException) -> BaseException:
    """Pyro raises an error again with a table of shapes after its message."""
    while error.__cause__ and "Trace Shapes:" in str(error):
        error = error.__cause__
    return error


def explained(error: BaseException) -> str:
    """The user's last line in the traceback, and the error on one line."""
    place = ""
    for frame in traceback.extract_tb(error.__traceback__):
        if _is_the_users(Path(frame.filename)):
            line = f" ({frame.line})" if frame.line else ""
            place = f", in {Path(frame.filename).name} at line {frame.lineno}{line}"
    return f"{place}: {type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}."


def _is_the_users(file: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    is_ours = any(map(file.is_relative_to, _LIBRARY_FOLDERS))
    return not (is_installed or is_ours or file.name.startswith("<frozen"))
