"""Keeping our work apart from the program that hosts it, such as a notebook or a web server.

Pyro's handlers, its parameter store and many settings belong to the whole process. So public calls
take turns: each finds the libraries as they are when freshly imported, and puts back what the
host had.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from inspect import isfunction
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyro
import torch
from PIL import ImageFile
from pyro.params.param_store import ParamStoreDict
from pyro.poutine import runtime

Class = TypeVar("Class", bound=type)


class _Global(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], Any]
    fresh: Callable[[], Any]
    is_setting: bool = False
    """Then it is written only where it differs: torch's precisions inherit until they are."""


def _attribute(owner: Any, name: str, fresh: Callable[[], Any]) -> _Global:
    return _Global(partial(getattr, owner, name), partial(setattr, owner, name), fresh)


def _setting(read: Callable[[], Any], write: Callable[[Any], Any], default: Any) -> _Global:
    return _Global(read, write, lambda: default, is_setting=True)


def _flag(owner: Any, name: str, default: Any) -> _Global:
    return _setting(partial(getattr, owner, name), partial(setattr, owner, name), default)


def _precision(owner: Any) -> _Global:
    """A host's wish for full precision stands: without it, cuDNN's convolutions use TF32."""
    flag = _flag(owner, "fp32_precision", "none")
    return flag._replace(fresh=lambda: "ieee" if flag.read() == "ieee" else "none")


def _pandas_option(name: str, default: Any) -> _Global:
    return _setting(partial(pd.get_option, name), partial(pd.set_option, name), default)


def _put_handlers(handlers: list[Any]) -> None:
    runtime._PYRO_STACK[:] = handlers  # other modules hold this very list


def _matmul_precision() -> str:
    with suppress(RuntimeError):  # torch refuses once the host has used the newer flags
        return torch.get_float32_matmul_precision()
    return "highest"


_GLOBALS = (
    _Global(runtime._PYRO_STACK.copy, _put_handlers, list),
    _attribute(runtime._DIM_ALLOCATOR, "_stack", list),
    _attribute(pyro.get_param_store(), "__dict__", lambda: vars(ParamStoreDict())),
    # Where `pyro.settings` keeps them. It would look up their modules for each call.
    _flag(pyro.nn.module, "_MODULE_LOCAL_PARAMS", False),
    _flag(pyro.distributions.util, "_VALIDATION_ENABLED", __debug__),
    _flag(torch.distributions.Distribution, "_validate_args", __debug__),
    _flag(pyro.infer.util, "_VALIDATION_ENABLED", __debug__),
    _flag(pyro.poutine.util, "_VALIDATION_ENABLED", __debug__),
    _setting(torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    _setting(
        lambda: (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()),
        lambda modes: torch.set_anomaly_enabled(*modes),
        (False, True),
    ),
    _setting(_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    _precision(torch.backends),
    _precision(torch.backends.cudnn),  # CUDA's products inherit it too; conv and rnn are left alone
    _flag(torch.backends.cuda.matmul, "fp32_precision", "none"),
    _flag(torch.backends.mkldnn.matmul, "fp32_precision", "none"),  # type: ignore[attr-defined]
    _flag(torch.backends.mkldnn.conv, "fp32_precision", "none"),  # type: ignore[attr-defined]
    _flag(torch.backends.mkldnn, "enabled", True),
    _flag(ImageFile, "LOAD_TRUNCATED_IMAGES", False),
    _pandas_option("future.distinguish_nan_and_na", False),
)


def _swap(values: list[Any]) -> list[Any]:
    """Returns the values from before."""
    before = [each.read() for each in _GLOBALS]
    are_current = True  # until a setting is written, from which later ones may inherit
    for each, old, value in zip(_GLOBALS, before, values, strict=True):
        if not each.is_setting:
            each.write(value)
        elif (old if are_current else each.read()) != value:
            each.write(value)
            are_current = False
    return before


class _Turns:
    """One thread at a time works with the globals, and the host's values are kept meanwhile."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.next_in_line = threading.Lock()
        """Held while waiting, so that a thread that gives way cannot cut in again."""
        self.owner: int | None = None
        self.hosts: list[Any] = []

    @property
    def is_ours(self) -> bool:
        return self.owner == threading.get_ident()

    def begin(self, values: list[Any]) -> None:
        with self.next_in_line:
            self.turn.acquire()
        self.owner = threading.get_ident()
        self.hosts = _swap(values)

    def end(self) -> list[Any]:
        """Returns the values with which to begin again."""
        if not self.is_ours:  # as after Ctrl-C in the line
            return []
        try:
            return _swap(self.hosts)
        finally:
            self.owner = None
            self.turn.release()

    def forget_other_threads(self) -> None:
        self.next_in_line = threading.Lock()
        if not self.is_ours:
            self.turn, self.owner = threading.Lock(), None


_turns = _Turns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_turns.forget_other_threads)


@contextmanager
def isolated() -> Iterator[None]:
    """For a public call, as a block or a decorator."""
    fresh = [each.fresh() for each in _GLOBALS]
    with ExitStack() as stack:
        if _turns.is_ours:
            stack.callback(_swap, _swap(fresh))
        else:
            stack.callback(_turns.end)
            _turns.begin(fresh)
        stack.enter_context(_thread_defaults())
        yield


def with_isolated_methods(kind: Class) -> Class:
    """Isolate each public method that the class defines."""
    for name, member in list(vars(kind).items()):
        if isfunction(member) and not name.startswith("_"):
            setattr(kind, name, isolated()(member))
    return kind


def give_way() -> None:
    """Let a waiting thread have its turn, as between two steps of a long training."""
    if _turns.is_ours and _turns.next_in_line.locked():
        _turns.begin(_turns.end())


def _without_autocast(device: str) -> AbstractContextManager[Any]:
    is_on = torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if is_on else nullcontext()


@contextmanager
def _thread_defaults() -> Iterator[None]:
    # Blocks that are slow to enter, or that slow every operation down, only where they are needed.
    is_on_cpu = torch.get_default_device().type == "cpu"
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        _without_autocast("cpu"),
        _without_autocast("cuda"),
        nullcontext() if is_on_cpu else torch.device("cpu"),
        np.errstate(all="warn", under="ignore"),
        np.printoptions(legacy=False),
    ):
        yield
