"""Writing files so that a crash never leaves half of one, and decoding text."""

import math
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_SUFFIX = ".partial"
PICTURE_MAKER = "pyro-dg"
"""Noted in our PNG files, which tells them from a user's images."""
_UTF16_OR_32 = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]

_FOLDERS = re.compile(r"(?:^|(?<=:))(?:~|[A-Za-z]:)?(?:[/\\].*)?[/\\](?=.)", re.DOTALL)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def identity(path: Path) -> tuple[int, int] | None:
    """The same under every name: through links, and where case does not count."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def without_folders(text: str) -> str:
    """An absolute path, also after a prefix as in hf:PATH, cut down to its last name."""
    return _FOLDERS.sub("", text)


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which `replacing` would turn into an ordinary file."""
    return path.exists() and not (path.is_file() or path.is_dir())


def encoding_of(content: bytes) -> str | None:
    """Unicode or Windows-1252, as editors and spreadsheets save text. None if it is neither.

    The library scores text as prose. Left to itself, it misreads tables with symbols such as µ or
    °, so it gets a short list, no limit on odd symbols, and no say against valid UTF-8.
    """
    from charset_normalizer import from_bytes

    candidates = _UTF16_OR_32 if b"\0" in content else ["utf_8", "cp1252"]
    matches = from_bytes(content, cp_isolation=candidates, threshold=math.inf)
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    return best.encoding if best else None


def as_text(content: bytes) -> str:
    """Empty if the content is not text."""
    encoding = encoding_of(content)
    return content.decode(encoding).removeprefix("\ufeff") if encoding else ""
