"""Opening .npz and .mat files within a size limit, and without unpickling anything."""

import math
import zipfile
from pathlib import Path

import numpy as np

from pyro_dg.datasets.tables.formats import first_bytes
from pyro_dg.errors import InputError

MOST_UNPACKED_BYTES = 8 * 2**30
_BYTES_PER_FLOAT, _BYTES_PER_DOUBLE = 4, 8
_SPARSE_PARTS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")


def load_variables(path: Path) -> dict[str, np.ndarray]:
    if first_bytes(path, 10) == b"MATLAB 7.3":
        raise InputError(
            f"{path} is in MATLAB's v7.3 format, which cannot be read. "
            "Save it again with save(FILE, '-v7'), or as .npz."
        )
    try:
        return _load_npz(path) if path.suffix.lower() == ".npz" else _load_mat(path)
    except InputError:
        raise
    except Exception as error:  # on a damaged file, these parsers raise almost anything
        raise InputError(
            f"{path} is damaged, or is not a {path.suffix} file ({error}). Save or copy it again."
        ) from error


def _load_npz(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        members = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        _check_size(path, sum(entry.file_size for entry in members))
        variables = {
            entry.filename.removesuffix(".npy"): _read_member(path, archive, entry)
            for entry in members
        }
    if {"format", "shape", "data"} <= variables.keys():  # as scipy.sparse.save_npz writes
        others = {name: array for name, array in variables.items() if name not in _SPARSE_PARTS}
        return others | {"features": _load_sparse(path)}
    return variables


def _load_sparse(path: Path) -> np.ndarray:
    import scipy.sparse

    matrix = scipy.sparse.load_npz(path)
    _check_size(path, _BYTES_PER_FLOAT * math.prod(matrix.shape))
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # indices out of range would crash the next line
    return matrix.astype(np.float32).toarray()


def _read_member(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(entry) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0(file)
            if is_first_version
            else np.lib.format.read_array_header_2_0(file)
        )
        if dtype.hasobject:
            raise InputError(
                f"In {path}, {entry.filename.removesuffix('.npy')!r} holds pickled Python "
                "objects, which are unsafe to load. Save it with .astype(str) or .astype(float)."
            )
        _check_size(path, math.prod(shape) * max(dtype.itemsize, 1))
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _load_mat(path: Path) -> dict[str, np.ndarray]:
    import scipy.io  # slow to import, and rarely needed
    import scipy.sparse

    shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
    _check_size(path, _BYTES_PER_DOUBLE * sum(map(math.prod, shapes.values())))
    return {
        name: value.toarray() if scipy.sparse.issparse(value) else np.asarray(value)
        for name, value in scipy.io.loadmat(path).items()
        if not name.startswith("__")
    }


def _check_size(path: Path, size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 2**30:,.1f} GiB, above the limit of "
            f"{MOST_UNPACKED_BYTES / 2**30:g} GiB. Save a file for each domain, in one folder."
        )
