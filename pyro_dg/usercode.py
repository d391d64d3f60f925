"""Loading `FILE.py:name` from a user's own file."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from pyro_dg.errors import InputError, unknown_name


def is_file_reference(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def load_object(reference: str) -> Any:
    """Execute the file of `FILE.py:name` and return what it calls `name`."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {file}. Give its path as FILE.py:{name}.")
    source = path.read_bytes()
    module = ModuleType(f"pyro_dg_user_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pydantic look their module up
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(
            f"{file} failed as it was loaded: {type(error).__name__}: {error}. "
            "Fix the file; --debug shows the traceback."
        ) from error
    if not hasattr(module, name):
        public = [key for key in vars(module) if not key.startswith("_")]
        raise unknown_name(f"name in {file}:", name, public)
    return getattr(module, name)
