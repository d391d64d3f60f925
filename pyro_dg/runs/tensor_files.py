"""Safetensors files with notes and a checksum. The format itself notices no changed value."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor


def serialize(tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> bytes:
    # Copies, since safetensors refuses the tensors that two phases share.
    copies = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    # All under one key: safetensors writes several in a random order, and equal runs would differ.
    signed = json.dumps({**notes, "crc32": _checksum(copies, notes)})
    return safetensors.torch.save(copies, {"notes": signed})


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safetensors.safe_open(path, "pt") as file:
        # Copies, or the file would stay mapped and could not be replaced on Windows.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        notes = dict(json.loads((file.metadata() or {})["notes"]) or {})
    if "crc32" in notes and notes.pop("crc32") != _checksum(tensors, notes):
        raise ValueError("its content does not match its checksum")
    return tensors, notes


def _checksum(tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(notes).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
