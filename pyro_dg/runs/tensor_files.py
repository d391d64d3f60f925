"""Safetensors files with notes and a checksum. The format itself notices no changed value."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

CHECKSUM = "crc32"
_STAMP_BYTES = 4096
LIBRARY_SCRATCH = ".tmp??????"
"""Matches the file that `save_file` writes first, and that a killed process leaves behind."""


def write(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """From the tensors' own memory. Only those that share it are copied, as the library demands."""
    plain, storages = {}, set()
    for name, original in tensors.items():
        tensor = original.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        plain[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    # One entry, since the library writes several in any order. The checksum leads, for `stamp`.
    metadata = {"notes": json.dumps({CHECKSUM: _checksum(plain, notes), **notes})}
    path.touch()
    mode = path.stat().st_mode  # The library ignores the umask: only the owner could read its file.
    try:
        safetensors.torch.save_file(plain, path, metadata)
    except safetensors.SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    with suppress(OSError):  # some file systems have no modes
        path.chmod(mode)


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors, notes = read_unchecked(path)
    if notes.pop(CHECKSUM) != _checksum(tensors, notes):
        raise ValueError("its content does not match its checksum")
    return tensors, notes


def read_unchecked(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safetensors.safe_open(path, "pt") as file:
        # Copies, or the file would stay mapped and could not be replaced on Windows.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        notes = dict(json.loads((file.metadata() or {})["notes"]) or {})
    return tensors, notes


def stamp(path: Path) -> bytes | None:
    """The start of the header, which holds the checksum. None if the file cannot be read."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return file.read(_STAMP_BYTES)
    return None


def _checksum(tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(notes).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(_memory(tensor), checksum)
    return checksum


def _memory(tensor: Tensor) -> memoryview:
    # Without its own strides, which torch leaves arbitrary where there is one value or none.
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data
