"""Where named data sets lie, and fetching those that are missing."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from io import BufferedRandom
from pathlib import Path
from time import sleep

import platformdirs

from pyro_dg.console import log, progress_bar
from pyro_dg.datasets.storage.cache import cache_dir
from pyro_dg.errors import InputError, MissingData
from pyro_dg.files import replacing

_TIMEOUT_SECONDS = 20
_FRUITLESS_TRIES = 3
_WORTH_RETRYING = (408, 416, 429, 500, 502, 503, 504)
_is_offline = ContextVar("is_offline", default=False)


@dataclass(frozen=True)
class Download:
    name: str
    urls: tuple[str, ...]
    """Mirrors, tried in turn."""
    sha256: str


def data_folder(data_dir: str | Path | None) -> Path:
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
    target = root / folder if _is_writable(root / folder) else _spare_folder() / folder
    problems = []
    for url in download.urls:
        log.info("Downloading %s to %s", url, target)
        try:
            target.mkdir(parents=True, exist_ok=True)
            with replacing(target / download.name) as scratch, scratch.open("w+b") as file:
                _receive_whole(url, file, download)
            return target / download.name
        except (OSError, ValueError) as error:
            problems.append(_describe(error))
    problem = "; ".join(dict.fromkeys(problems))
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


class _WrongChecksum(ValueError):
    pass


def _receive_whole(url: str, file: BufferedRandom, download: Download) -> None:
    """Tries again for as long as that gets further, and a few times more."""
    import requests

    furthest, fruitless = 0, 0
    while True:
        try:
            _receive_the_rest(url, file, download.name)
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() == download.sha256:
                return
            raise _WrongChecksum
        except (requests.RequestException, _WrongChecksum) as error:
            status = _status(error)
            if status == 416 or isinstance(error, _WrongChecksum):
                file.truncate(file.seek(0))
            fruitless = 0 if file.tell() > furthest else fruitless + 1
            furthest = max(furthest, file.tell())
            if fruitless == _FRUITLESS_TRIES or status not in (None, *_WORTH_RETRYING):
                raise
            log.info("Trying again: %s.", _describe(error))
            sleep(2**fruitless)


def _receive_the_rest(url: str, file: BufferedRandom, name: str) -> None:
    import requests

    headers = {"Accept-Encoding": "identity"}
    if file.tell():
        headers["Range"] = f"bytes={file.tell()}-"
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        if response.status_code != 206:  # the server sends the whole file
            file.truncate(file.seek(0))
        length = response.headers.get("Content-Length", "")
        with progress_bar() as bar:
            task = bar.add_task(name, total=file.tell() + int(length) if length.isdigit() else None)
            for chunk in response.iter_content(2**16):
                file.write(chunk)
                bar.update(task, completed=file.tell())


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _describe(error: Exception) -> str:
    """Without the library's own words, which may hold the password of a proxy."""
    from requests import RequestException, exceptions

    if isinstance(error, _WrongChecksum):
        return "what arrived has the wrong checksum"
    # Our own addresses are well formed, so one that cannot be parsed is a proxy's.
    if isinstance(error, exceptions.ProxyError | ValueError) or _status(error) == 407:
        return "the proxy cannot be used (check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY)"
    if isinstance(error, exceptions.SSLError):
        return (
            "no secure connection (TLS) could be made (if your network has certificates of its "
            "own, point REQUESTS_CA_BUNDLE at them)"
        )
    if status := _status(error):
        return f"the server answered {status}"
    if isinstance(error, RequestException):
        return "no connection, or a broken one"
    return getattr(error, "strerror", None) or str(error)


def _spare_folder() -> Path:
    return cache_dir() / "downloads"


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
