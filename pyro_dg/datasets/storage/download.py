"""Where named data sets lie, and fetching those that are missing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from rich.progress import Progress

from pyro_dg.console import log, progress_bar
from pyro_dg.datasets.storage.cache import cache_dir
from pyro_dg.errors import InputError, MissingData

_TIMEOUT_SECONDS = 20
_is_offline = ContextVar("is_offline", default=False)


@dataclass(frozen=True)
class Download:
    name: str
    urls: tuple[str, ...]
    """Mirrors, tried in turn."""
    sha256: str


def data_folder(data_dir: Path | None) -> Path:
    """The folder given, or `PYRO_DG_DATA`, or the platform's data folder."""
    chosen = data_dir or os.environ.get("PYRO_DG_DATA")
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_data_path("pyro-dg")
    if folder.is_file():
        raise InputError(f"The data folder {folder} is a file. Give the folder that holds it.")
    return folder


def find(root: Path, *names: str) -> list[Path]:
    """Those of `names` that exist in the data folder, in any letter case, or were downloaded."""
    found = []
    for base in (root, _spare_folder()):
        for name in names:
            pattern = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in name)
            found += sorted(base.glob(pattern))
    return found


def fetch(download: Download, root: Path, folder: str) -> Path:
    """Download into `folder` of the data folder, or of the cache if that is read-only.

    The file gets its name only once its checksum is right.
    """
    if _is_offline.get():
        raise MissingData(f"{download.name} is not in {root / folder}, and would be downloaded.")
    import pooch

    target = root / folder if _is_writable(root / folder) else _spare_folder() / folder
    for url in download.urls:
        log.info("Downloading %s to %s", url, target)
        try:
            with progress_bar() as progress, _quiet_pooch():
                bar = _Bar(progress, download.name)
                get = pooch.HTTPDownloader(bar, chunk_size=2**16, timeout=_TIMEOUT_SECONDS)
                checksum = f"sha256:{download.sha256}"
                return Path(pooch.retrieve(url, checksum, download.name, target, downloader=get))
        except ValueError:
            problem = "what arrived has the wrong checksum"
        except OSError as error:
            problem = _describe(error)
    raise MissingData(
        f"{download.name} is not in {root / folder}, and downloading it failed: {problem}. "
        f"Get it from {download.urls[0]} and put it there, or point --data-dir or PYRO_DG_DATA "
        f"at a folder that holds {folder}/{download.name}."
    )


@contextmanager
def without_downloads(is_offline: bool) -> Iterator[None]:
    token = _is_offline.set(is_offline)
    try:
        yield
    finally:
        _is_offline.reset(token)


def _describe(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror or "no connection, or a broken one"


def _spare_folder() -> Path:
    return cache_dir() / "downloads"


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@contextmanager
def _quiet_pooch() -> Iterator[None]:
    import pooch

    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


class _Bar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, progress: Progress, name: str) -> None:
        self.total = 0
        self._progress, self._task = progress, progress.add_task(name)

    def update(self, count: int) -> None:
        self._progress.update(self._task, advance=count, total=self.total or None)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop_task(self._task)
