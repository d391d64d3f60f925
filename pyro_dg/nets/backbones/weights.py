"""Reading a local weights file safely, and fitting it to a network."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from pyro_dg.errors import InputError, summary

State = dict[str, Tensor]

_WRAPPERS = ("state_dict", "model_state_dict", "model", "model_state", "net", "module", "weights")
_HEAD = re.compile(r"(fc|head|heads|classifier)\.")


def read_weights(path: Path) -> State:
    """The tensors of a safetensors or PyTorch file, without a checkpoint's wrapping."""
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Give a .safetensors or .pth file.")
    try:
        with path.open("rb") as file:
            if file.read(9).endswith(b"{"):  # safetensors: eight bytes of length, then JSON
                return safetensors.torch.load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, or holds Python objects, which are unsafe to "
            "load. Save the tensors alone, with torch.save(model.state_dict(), FILE)."
        ) from error
    while isinstance(content, Mapping):
        wrapped = [content[key] for key in _WRAPPERS if isinstance(content.get(key), Mapping)]
        if not wrapped:
            return {str(key): value for key, value in content.items() if torch.is_tensor(value)}
        content = wrapped[0]
    raise InputError(f"{path} holds no named tensors. Save model.state_dict() in it.")


def load_weights(net: nn.Module, path: Path, name: str) -> None:
    try:
        net.load_state_dict(matching_weights(net, path, name))
    except RuntimeError as error:
        raise misfit(path, name, summary(error)) from error


def matching_weights(net: nn.Module, path: Path, name: str) -> State:
    """A file's tensors under the names that `net` gives them, less the head."""
    state, own = read_weights(path), net.state_dict()
    needed = [key for key in own if not key.endswith("num_batches_tracked")]
    first = needed[0] if needed else ""
    # Wrappers such as DataParallel put "module." or the like before every name.
    prefixes = [key.removesuffix(first) for key in state if f".{key}".endswith(f".{first}")]
    prefix = max(
        sorted(prefixes, key=len), key=lambda p: sum(p + k in state for k in needed), default=""
    )
    state = {k.removeprefix(prefix): value for k, value in state.items() if k.startswith(prefix)}
    missing = [key for key in needed if key not in state]
    check_names(path, name, own, missing, unexpected=[key for key in state if key not in own])
    return {key: state.get(key, own[key]) for key in own}


def check_names(
    source: Path | str,
    name: str,
    own: Iterable[str],
    missing: Collection[str],
    unexpected: Iterable[str],
) -> None:
    """Refuse weights that leave a tensor random, or that belong to a deeper network."""
    if missing:
        raise misfit(source, name, f"tensors such as {min(missing)} are missing")
    parts = {key.partition(".")[0] for key in own}
    extra = [key for key in unexpected if key.partition(".")[0] in parts and not _HEAD.match(key)]
    if extra:
        raise misfit(source, name, f"tensors such as {min(extra)} have no place in it")


def misfit(source: Path | str, name: str, reason: str) -> InputError:
    return InputError(
        f"The weights in {source} do not fit the backbone {name}: {reason}. "
        "Give weights of that architecture, or choose the backbone that they were made for."
    )
