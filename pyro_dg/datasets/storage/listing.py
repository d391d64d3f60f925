"""The files in a folder or a zip. Zips are read in place, so no entry is ever written."""

import hashlib
import os
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple, Self

from pyro_dg.datasets.examples import natural_order
from pyro_dg.errors import InputError

MOST_ENTRY_BYTES = 10**9
MOST_ZIP_BYTES = 10**12
MOST_ZIP_RATIO = 500
"""Applies to zips that unpack to over MOST_ENTRY_BYTES. Scans with blank margins reach about 50."""

READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)

_MOST_BYTES_HASHED = 2**18
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "__pycache__"}
_SIGNS_OF_A_RUN = ("config.json", "trace.csv")
_UTF8_FLAG = 0x800


class Skipped(NamedTuple):
    """A file that was left out, and why."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class File:
    """A file on disk, in a zip or in memory."""

    path: str
    """Where it lies. An entry's path continues its zip's."""
    parts: tuple[str, ...]
    """Its folders below the place that was listed, then its own name."""
    entry: tuple[zipfile.ZipFile, zipfile.ZipInfo] | None = None
    content: bytes | None = None
    """The whole of a file that came out of another container."""

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(str(path), (composed(path.name),))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def folders(self) -> tuple[str, ...]:
        return self.parts[:-1]

    @property
    def suffix(self) -> str:
        _, dot, suffix = self.name.lower().rpartition(".")
        return dot + suffix if dot else ""

    def open(self) -> IO[bytes]:
        if self.content is not None:
            return BytesIO(self.content)
        if self.entry is None:
            return Path(self.path).open("rb")
        archive, info = self.entry
        with archive.open(info) as stream:
            return BytesIO(stream.read(info.file_size))  # Bounded, should the header lie.

    def checksum(self) -> int:
        if self.entry:
            return self.entry[1].CRC
        with self.open() as stream:
            return zlib.crc32(stream.read(MOST_ENTRY_BYTES))

    def stamp(self) -> bytes:
        """Changes whenever the content does. Large files are judged by their change time."""
        if self.content is not None:
            return hashlib.sha256(self.content).digest()
        if self.entry:
            return repr((self.entry[1].CRC, self.entry[1].file_size)).encode()
        path = Path(self.path)
        try:
            stat = path.stat()
            if stat.st_size <= _MOST_BYTES_HASHED:
                return hashlib.sha256(path.read_bytes()).digest()
        except OSError:
            return b"unreadable"
        return repr((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()


def list_files(root: Path, skipped: list[Skipped]) -> list[File]:
    """Every file at or below `root`, in natural order. Hidden and system files go to `skipped`."""
    if root.is_dir():
        files = _expand_zips(list(_walk(root, (), frozenset(), skipped)), skipped)
    elif root.suffix.lower() == ".zip":
        files = _list_zip(root, skipped)
    else:
        files = [File.at(root)]
    files = _without_runs(files, skipped)
    return sorted(files, key=lambda file: [natural_order(part) for part in file.parts])


def composed(name: str) -> str:
    """macOS stores "é" as two characters, other systems as one."""
    return unicodedata.normalize("NFC", name)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def _without_runs(files: list[File], skipped: list[Skipped]) -> list[File]:
    """A run may lie inside its own data, where its figures would pass for one more class."""
    holders = ({file.folders for file in files if file.name == name} for name in _SIGNS_OF_A_RUN)
    runs = set.intersection(*holders) - {()}
    kept = []
    for file in files:
        if any(file.folders[: len(run)] == run for run in runs):
            skipped.append(Skipped(file.path, "a file of a run"))
        else:
            kept.append(file)
    return kept


def _walk(
    folder: Path, parts: tuple[str, ...], above: frozenset[Path], skipped: list[Skipped]
) -> Iterator[File]:
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in above):
        skipped.append(Skipped(str(folder), "a link to a folder above it"))
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(
            f"Cannot read the folder {folder}: {error.strerror}. Check its permissions."
        ) from error
    for entry in entries:
        path, below = folder / entry.name, (*parts, composed(entry.name))
        if _is_clutter(entry.name):
            skipped.append(Skipped(str(path), "a hidden or system file"))
        elif entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (never raises)
            yield File(str(path), below)  # Reading it fails with its name.
        elif entry.is_dir():
            yield from _walk(path, below, above | {real}, skipped)
        elif entry.is_file():
            yield File(str(path), below)
        else:
            skipped.append(Skipped(str(path), "not a regular file"))


def _expand_zips(files: list[File], skipped: list[Skipped]) -> list[File]:
    """Put each zip's entries in its place: in a folder of its name, unless they bring their own."""
    zips = {file: _list_zip(Path(file.path), skipped) for file in files if file.suffix == ".zip"}
    tops = {file: {entry.parts[0] for entry in entries} for file, entries in zips.items()}
    uses = Counter((file.folders, top) for file, names in tops.items() for top in names)
    expanded = [file for file in files if file not in zips]
    for file, entries in zips.items():
        stem = file.name[: -len(".zip")]
        depth = max((len(entry.folders) for entry in entries), default=0)
        is_distinct = all(uses[file.folders, top] == 1 for top in tops[file])
        brings_own = tops[file] == {stem} or depth >= 3 or (depth == 2 and is_distinct)
        place = file.folders if brings_own else (*file.folders, stem)
        expanded += [replace(entry, parts=place + entry.parts) for entry in entries]
    return expanded


def _list_zip(path: Path, skipped: list[Skipped]) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)  # Stays open for as long as one of its entries lives.
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read the zip {path}: {error}. If it is incomplete, copy or download it again."
        ) from error
    _check_zip(path, archive.infolist())
    files = []
    for info in archive.infolist():
        name = _entry_name(info)
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if name.endswith("/") or not parts:
            continue
        if ".." in parts:
            skipped.append(Skipped(f"{path}/{name}", "its path leads out of the zip"))
        elif any(_is_clutter(part) for part in parts):
            skipped.append(Skipped(f"{path}/{name}", "a hidden or system file"))
        else:
            files.append(File(f"{path}/{'/'.join(parts)}", parts, (archive, info)))
    return files


def _entry_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:  # Many tools write UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode("utf-8")
    return composed(name.replace("\\", "/"))


def _check_zip(path: Path, entries: list[zipfile.ZipInfo]) -> None:
    total = sum(info.file_size for info in entries)
    allowed = min(MOST_ZIP_BYTES, max(MOST_ENTRY_BYTES, MOST_ZIP_RATIO * path.stat().st_size))
    largest = max((info.file_size for info in entries), default=0)
    if total > allowed:
        problem = f"it unpacks to {total / 1e9:,.1f} GB, over its limit of {allowed / 1e9:,.1f} GB"
    elif largest > MOST_ENTRY_BYTES:
        problem = f"an entry unpacks to over the limit of {MOST_ENTRY_BYTES / 1e9:g} GB"
    elif any(info.flag_bits & 1 for info in entries):
        problem = "it is protected by a password"
    elif {info.compress_type for info in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        problem = "it is compressed with another method than deflate"
    else:
        return
    raise InputError(
        f"Cannot read the zip {path}: {problem}. If you trust it, unpack it and give the folder."
    )
