"""A Pyro model zoo for domain generalization. The names in `__all__` are the public API."""

import importlib.util
from typing import TYPE_CHECKING, Any

from pyro_dg.version import __version__ as __version__

if TYPE_CHECKING:
    from pyro_dg.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pyro-dg --help` does not wait for torch.
    if name == "__all__" or not (name.startswith("_") or _is_submodule(name)):
        api = importlib.import_module("pyro_dg.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'pyro_dg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]


def _is_submodule(name: str) -> bool:
    return importlib.util.find_spec(f"pyro_dg.{name}") is not None
