"""The run folder: its files, its lock, and reading and writing them safely."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor

from pyro_dg.devices import process_count
from pyro_dg.errors import DamagedRun, InputError, RunError, quoted
from pyro_dg.files import PARTIAL_SUFFIX, identity, replacing
from pyro_dg.memory import explaining_memory, is_out_of_memory
from pyro_dg.runs import swap, tensor_files

CONFIG = "config.json"
METRICS = "metrics.json"
TRACE = "trace.csv"
DOMAIN_TERMS = "domain_terms.csv"
EPOCHS = "epochs.csv"
PREDICTIONS = "predictions.csv"
MODEL = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
FAILURE = "failure.txt"
DECISIONS = "decisions.json"
REFERENCE = "reference.safetensors"
DOMAIN_PRIOR = "domain_prior.safetensors"
TEST_EMBEDDINGS = "test_embeddings.safetensors"
ADAPTATION = "adaptation.json"
EVIDENCE = "adaptation.safetensors"
ROWS = "rows.safetensors"
MEMBERS = "members"
FOLDS = ".folds"
"""The subfolder in which folds train. It goes once the run has finished."""
REPORT = "report.html"
GENERATED = "generated.png"
BOARD = "tensorboard"
BOARD_PREFIX = "events.out.tfevents."
_LOCK = ".lock"
_SECONDS_TO_SWAP = 30
_CODE_COPY = re.compile(r"(method|guide|backbone)-[0-9a-f]{12}\.py")
_FILES = (
    CONFIG,
    METRICS,
    TRACE,
    DOMAIN_TERMS,
    EPOCHS,
    PREDICTIONS,
    MODEL,
    CHECKPOINT,
    FAILURE,
    DECISIONS,
    REFERENCE,
    DOMAIN_PRIOR,
    TEST_EMBEDDINGS,
    ADAPTATION,
    EVIDENCE,
    ROWS,
)
_SIGNS_OF_DAMAGE = (OSError, ValueError, LookupError, TypeError, csv.Error, SafetensorError)


class RunFolder:
    def __init__(self, path: str | Path):
        self._given = self._absolute = Path(path).expanduser()
        self._working_dir = identity(Path())
        with suppress(OSError):  # the working directory may have been deleted
            self._absolute = self._given.absolute()

    @property
    def path(self) -> Path:
        """As it was given, unless the working directory has changed since."""
        return self._given if identity(Path()) == self._working_dir else self._absolute

    def has(self, name: str) -> bool:
        try:
            self._settle(path := self.path)
            return (path / name).is_file()
        except OSError as error:
            raise InputError(
                f"Cannot look into {self.path}: {error.strerror}. Check its name and permissions."
            ) from error

    @staticmethod
    def _settle(path: Path) -> None:
        """Wait for a process that is replacing the run, or finish the work of one that died."""
        if swap.is_unsettled(path):
            with FileLock(path / _LOCK, timeout=_SECONDS_TO_SWAP):
                swap.settle(path, METRICS)

    def files(self) -> list[Path]:
        """The run's own files that are there, with its copies of a user's code."""
        code = [path for path in self.path.glob("*.py") if _CODE_COPY.fullmatch(path.name)]
        return [*(self.path / name for name in _FILES if self.has(name)), *code]

    @classmethod
    def claims(cls, path: Path) -> bool:
        """Whether `path` is, or would be taken for, one of a run's own files."""
        name = path.name.lower()
        is_own = name in _FILES or _CODE_COPY.fullmatch(name) is not None
        in_members = any(p.name == MEMBERS and cls(p.parent).holds_run for p in path.parents[:2])
        return is_own and (in_members or cls(path.parent).holds_run)

    @property
    def holds_run(self) -> bool:
        """Judged by content, since other programs write a config.json or a trace.csv too."""
        with suppress(OSError), (self.path / TRACE).open("rb") as trace:
            if trace.readline(64).startswith(b"phase,epoch,step,site,"):
                return True
        return {"format", "method", "fingerprint"} <= self._config_if_any().keys()

    def replaced(self) -> list[Path]:
        """What overwriting deletes. A folder comes after what it holds."""
        members = [*(self.path / MEMBERS).glob("*/"), self.path / MEMBERS]
        inner = [
            RunFolder(path)
            for path in members
            if path.is_dir() and not (path.is_symlink() or members[-1].is_symlink())
        ]
        paths = [
            *self.files(),
            *(self.path / name for name in (REPORT, GENERATED)),
            *(self.path / BOARD).glob(f"{BOARD_PREFIX}*"),
            self.path / BOARD,
            *(p for run in inner for p in (*run.replaced(), run.path / _LOCK, run.path)),
        ]
        return list(filter(Path.exists, paths))

    @property
    def resume_command(self) -> str:
        """As the user can give it: in Python, if the data or a class exists only there."""
        config = self._config_if_any()
        code, unsaved = config.get("code") or {}, []
        with suppress(*_SIGNS_OF_DAMAGE):  # which resume itself will name
            unsaved = [f"{role}={code[role]['name']}" for role in code if not code[role]["file"]]
        runs_code = len(code) > len(unsaved) or "file" in (config.get("backbone_recipe") or {})
        if given := ["data"] * (config.get("data", "") is None) + unsaved:
            arguments = [repr(str(self.path)), *given, *["trust_code=True"] * runs_code]
            return f"pyro_dg.resume({', '.join(arguments)})"
        trust = " --trust-code" if runs_code else ""
        count = process_count()
        program = f"torchrun --nproc-per-node {count} -m pyro_dg" if count > 1 else "pyro-dg"
        return f"{program} resume {quoted(self.path)}{trust}"

    def _config_if_any(self) -> dict[str, Any]:
        with suppress(*_SIGNS_OF_DAMAGE):
            return dict(json.loads((self.path / CONFIG).read_bytes()))
        return {}

    @property
    def failure(self) -> str | None:
        """The error that ended the last attempt to train, if one did."""
        if not self.has(FAILURE):
            return None
        with self.reading(FAILURE) as path:
            return path.read_bytes().decode(errors="replace").strip()

    @property
    def is_finished(self) -> bool:
        """Whether `metrics.json` exists, which is written last."""
        return self.has(METRICS)

    def require_run(self) -> None:
        if not any(self.has(name) for name in _FILES):
            raise InputError(
                f"There is no run in {self.path}. Give the folder that `pyro-dg train` wrote."
            )

    def require_finished(self) -> None:
        self.require_run()
        if not self.is_finished:
            if failure := self.failure:
                raise InputError(f"The run in {self.path} has not finished. It failed: {failure}")
            raise InputError(
                f"The run in {self.path} has not finished: it has no {METRICS}. "
                f"Wait for it, or continue it with: {self.resume_command}"
            )

    def require_free(self, overwrite: bool = False) -> None:
        # The rows are written before the config, so alone they are what a crash has left.
        taken = [name for name in _FILES if name != ROWS and self.has(name)]
        if taken and not self.holds_run:
            raise InputError(
                f"{self.path} holds a {taken[0]}, but no run that could be replaced. It was left "
                "as it is. Move that file away, or choose another --out."
            )
        if taken and not overwrite:
            or_resume = f", or continue that run with: {self.resume_command}"
            raise InputError(
                f"{self.path} already holds a run ({taken[0]}), which was left as it is. "
                "Choose another --out, or replace it with --overwrite (in Python, overwrite=True)"
                f"{'.' if self.is_finished else or_resume}"
            )
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")

    def require_apart_from(self, data: Any) -> None:
        with suppress(OSError):  # if either is missing, they are not the same
            if isinstance(data, str | Path) and self.path.samefile(Path(data).expanduser()):
                raise InputError(
                    f"{self.path} holds the data, and a run's files would mix with it. "
                    "Choose another --out."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and keep other writers out. The lock dies with its process."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            swap.settle(self.path, METRICS)
        except Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Wait for it, or use another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Use a writable folder."
            ) from error
        try:
            for pattern in (f".*{PARTIAL_SUFFIX}", tensor_files.LIBRARY_SCRATCH):
                for left_by_a_crash in self.path.glob(pattern):
                    with suppress(OSError):
                        left_by_a_crash.unlink()
            yield
        finally:
            lock.release()

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Keep an error in the folder, so that a failed run can be told from a stopped one."""
        with self.writing(FAILURE) as path:
            path.unlink(missing_ok=True)
        try:
            yield
        except DamagedRun:
            raise  # training has not failed, and goes on once the file is restored
        except Exception as error:
            text = str(error) if isinstance(error, InputError | RunError) else repr(error)
            with suppress(RunError):  # the disk may be full
                self.write_bytes(FAILURE, f"{text}\n".encode(errors="backslashreplace"))
            raise

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except Exception as error:
            if is_out_of_memory(error):
                cause, cure = "there is too little memory", "Free some"
            elif isinstance(error, OSError):
                cause, cure = str(error.strerror), "Make room or fix the permissions"
            else:
                raise
            go_on = f"run: {self.resume_command}" if self.has(CONFIG) else "train again."
            raise RunError(
                f"Cannot write {self.path / name}: {cause}. The files saved so far are whole. "
                f"{cure}, then {go_on}"
            ) from error

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Whatever goes wrong in the block is blamed on this file."""
        self.require_run()
        try:
            with explaining_memory(f"Free some, so that {self.path / name} can be read."):
                yield self.path / name
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(f"Cannot read {self.path / name}. Check its permissions.") from error
        except _SIGNS_OF_DAMAGE as error:
            raise self.damaged(name, _describe(error)) from error

    def damaged(self, name: str, detail: str) -> InputError:
        state = f"is damaged ({detail})" if self.has(name) else "is missing"
        return DamagedRun(f"{self.path / name} {state}. Restore it from a copy, or train again.")

    def misfit(self, name: str) -> InputError:
        return self.damaged(name, f"its weights do not fit the networks that {CONFIG} describes")

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.writing(name) as path, replacing(path) as scratch:
            scratch.write_bytes(content)

    def write_json(self, name: str, content: Any) -> None:
        self.write_bytes(name, (json.dumps(content, indent=2) + "\n").encode())

    def read_json(self, name: str) -> dict[str, Any]:
        with self.reading(name) as path:
            return dict(json.loads(path.read_bytes()))

    def write_tensors(self, name: str, tensors: Mapping[str, Tensor], **notes: Any) -> None:
        with self.writing(name) as path, replacing(path) as scratch:
            tensor_files.write(scratch, tensors, notes)

    def read_tensors(self, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
        with self.reading(name) as path:
            return tensor_files.read(path)


class InnerFolder(RunFolder):
    """Holds the trace and checkpoint of a member or a fold, inside its run's folder."""

    def __init__(self, run: RunFolder, *names: object):
        super().__init__(run.path.joinpath(*map(str, names)))
        self.run = run

    @property
    def resume_command(self) -> str:
        return self.run.resume_command

    def require_run(self) -> None:
        self.run.require_run()


def _describe(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]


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
