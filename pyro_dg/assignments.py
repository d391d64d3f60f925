"""Settings as users write them: in a TOML file, or as KEY=VALUE."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyro_dg.errors import InputError
from pyro_dg.files import as_text


def read_settings_file(path: Path) -> dict[str, Any]:
    """The flat settings in a TOML file."""
    return read_toml(path, 'epochs = 20 or selection = "last"')


def read_toml(path: Path, example: str) -> dict[str, Any]:
    try:
        return tomllib.loads(as_text(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Save it as UTF-8, with one setting a line, "
            f"such as {example}."
        ) from error


def read_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs. A value stays text unless it is a TOML list or table."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set needs KEY=VALUE, such as epochs=20, but got {assignment!r}.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        values[key.replace("-", "_")] = value if isinstance(value, list | dict) else text
    return values
