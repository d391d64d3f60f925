"""The run folder: its files, its lock, and reading and writing them safely."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout
from torch import Tensor

from pyro_dg.errors import InputError, RunError
from pyro_dg.files import PARTIAL_SUFFIX, replacing

CONFIG = "config.json"
METRICS = "metrics.json"
TRACE = "trace.csv"
DOMAIN_TERMS = "domain_terms.csv"
EPOCHS = "epochs.csv"
PREDICTIONS = "predictions.csv"
MODEL = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
_FILES = (CONFIG, METRICS, TRACE, DOMAIN_TERMS, EPOCHS, PREDICTIONS, MODEL, CHECKPOINT)


class RunFolder:
    def __init__(self, path: str | Path):
        self.path = Path(path).expanduser()

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    @property
    def is_finished(self) -> bool:
        """The metrics are written last."""
        return self.has(METRICS)

    def require_run(self) -> None:
        if not any(self.has(name) for name in _FILES):
            raise InputError(
                f"There is no run in {self.path}. Give the folder that `pyro-dg train` wrote."
            )

    def require_finished(self) -> None:
        self.require_run()
        if not self.is_finished:
            raise InputError(
                f"The run in {self.path} has not finished: it has no {METRICS}. "
                f"Wait for it, or continue it with: pyro-dg resume {self.path}"
            )

    def require_free(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if taken := [name for name in _FILES if self.has(name)]:
            raise InputError(
                f"{self.path} already holds a run ({taken[0]}), which was left as it is. "
                f"Choose another --out, or continue that run with: pyro-dg resume {self.path}"
            )

    def require_foreign(self, out: Path, inputs: Iterable[Path] = ()) -> None:
        """Refuse an output file that would replace a file of the run, or an input."""
        if out.is_dir():
            raise InputError(f"{out} is a folder. Give --out the name of a file.")
        precious = [*inputs, *(self.path / name for name in _FILES)]
        if out.resolve() in [path.resolve() for path in precious]:
            raise InputError(f"{out} is an input or a part of the run. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and keep other writers out. The lock dies with its process."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Wait for it, or use another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Use a writable folder."
            ) from error
        try:
            for left_by_a_crash in self.path.glob(f".*{PARTIAL_SUFFIX}"):
                left_by_a_crash.unlink()
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except OSError as error:
            raise RunError(
                f"Cannot write {self.path / name}: {error.strerror}. The files saved so far are "
                f"whole. Make room or fix the permissions, then run: pyro-dg resume {self.path}"
            ) from error

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Whatever goes wrong in the block is blamed on this file."""
        self.require_run()
        try:
            yield self.path / name
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise self.damaged(name, str(error)) from error

    def damaged(self, name: str, detail: str) -> InputError:
        state = f"is damaged ({detail.splitlines()[0]})" if self.has(name) else "is missing"
        return InputError(f"{self.path / name} {state}. Restore it from a copy, or train again.")

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.writing(name) as path, replacing(path) as scratch:
            scratch.write_bytes(content)

    def write_json(self, name: str, content: Any) -> None:
        self.write_bytes(name, (json.dumps(content, indent=2) + "\n").encode())

    def read_json(self, name: str) -> dict[str, Any]:
        with self.reading(name) as path:
            return dict(json.loads(path.read_bytes()))

    def write_tensors(self, name: str, tensors: Mapping[str, Tensor], notes: Any = None) -> None:
        # Copies, since safetensors refuses the tensors that two phases share.
        copies = {
            key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()
        }
        self.write_bytes(name, safetensors.torch.save(copies, {"notes": json.dumps(notes)}))

    def read_tensors(self, name: str) -> tuple[dict[str, Tensor], Any]:
        with self.reading(name) as path, safetensors.safe_open(path, "pt") as file:
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            return tensors, json.loads((file.metadata() or {})["notes"])


def fresh_folder(name: str) -> RunFolder:
    """Create `runs/NAME`, or `runs/NAME-2` and so on if that exists."""
    number = 1
    while True:
        path = Path("runs") / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            number += 1
        except OSError as error:
            raise InputError(
                f"Cannot create {path}: {error.strerror}. Name a writable folder with --out."
            ) from error
        else:
            return RunFolder(path)
