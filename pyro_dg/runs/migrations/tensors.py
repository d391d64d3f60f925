"""A run's weights and its checkpoint, as the present format has them.

Adapting copies a config as it is, so an older format's may lie beside newer weights.
"""

from typing import Any

from torch import Tensor

from pyro_dg.kinds.vector_scaling import neutral_buffers, standard_buffers
from pyro_dg.runs import tensor_files
from pyro_dg.runs.folder import CHECKPOINT, CONFIG, MODEL, RunFolder
from pyro_dg.runs.migrations.heads import with_named_heads

Tensors = dict[str, Tensor]


def read_weights(folder: RunFolder) -> Tensors:
    tensors, _ = _read(folder, MODEL, "preprocessor.")
    return with_named_heads(_with_whole_scaling(_renamed(tensors), "preprocessor."))


def read_checkpoint(folder: RunFolder) -> tuple[Tensors, dict[str, Any]]:
    tensors, notes = _read(folder, CHECKPOINT, "scaling/")
    return _with_whole_scaling(_renamed(tensors), "scaling/"), {"history_sums": {}} | notes


def _renamed(tensors: Tensors) -> Tensors:
    """A buffer of MMLD had another name."""
    return {
        name.replace(".clusters.evening", ".clusters.balancing_weights"): tensor
        for name, tensor in tensors.items()
    }


def _with_whole_scaling(tensors: Tensors, scaling: str) -> Tensors:
    """An earlier scaling of vectors has no origins and no codes, and takes far values for gaps."""
    if (knee := tensors.get(f"{scaling}knee")) is None:
        return tensors
    return {scaling + key: values for key, values in neutral_buffers(knee.shape).items()} | tensors


def _read(folder: RunFolder, name: str, scaling: str) -> tuple[Tensors, dict[str, Any]]:
    """Format 1 may lack the checksum, and scales vectors by a shift and a scale alone."""
    if not folder.has(CONFIG) or folder.read_json(CONFIG).get("format") != 1:
        return folder.read_tensors(name)
    with folder.reading(name) as path:
        tensors, notes = tensor_files.read_unchecked(path)
        if tensor_files.CHECKSUM in notes:
            tensors, notes = tensor_files.read(path)
        shift = tensors.get(f"{scaling}shift")
        if shift is not None and shift.ndim == 1 and f"{scaling}knee" not in tensors:
            buffers = standard_buffers(shift, tensors[f"{scaling}scale"])
            tensors |= {scaling + key: values for key, values in buffers.items()}
    return tensors, notes
