"""Writing a result must cost the user neither a run nor data."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.storage.download import data_folder
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.storage.suffixes import SOUND_SUFFIXES
from pyro_dg.errors import InputError
from pyro_dg.files import PICTURE_MAKER, identity, is_stream, replacing
from pyro_dg.runs.folder import RunFolder
from pyro_dg.usercode import is_file_reference

_NEVER_DATA = (".html", ".htm", ".svg", ".pdf", ".onnx", ".pt2", ".json", ".md", ".tex")
_OUR_PREDICTIONS = re.compile(rb'(path|(domain,)?group,inputs),(label,"?p_|value,lower,)')
_HEAD_BYTES = 256


def paths_in(*given: Any) -> list[Path]:
    """The files and folders among a call's arguments, such as its inputs or "FILE.py:Class".

    A list with a string that names nothing is one of texts, and no record may hold those.
    """
    paths = []
    for each in given:
        items = each if isinstance(each, list | tuple) else [each]
        names = [str(item) for item in items if isinstance(item, str | Path)]
        names = [name.rpartition(":")[0] if is_file_reference(name) else name for name in names]
        if all(map(os.path.exists, names := list(map(os.path.expanduser, names)))):
            paths += [Path(name).absolute() for name in names]
    return paths


def data_paths(data: Any, data_dir: str | Path | None) -> list[Path]:
    if not (isinstance(data, str) and data in NAMED):
        return paths_in(data)
    with suppress(InputError):
        return paths_in(data_folder(data_dir))
    return []


def require_harmless(out: Path, sources: Iterable[Path] = ()) -> None:
    """Refuse a file of any run, a source, or a file in a source's folder that may be data."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if is_stream(out):
        raise InputError(f"{out} is a pipe or a device. Give --out the name of an ordinary file.")
    for path in (out, out.resolve()):
        if RunFolder.claims(path):
            raise InputError(f"{out} is a part of the run in its folder. Choose another --out.")
    if not out.is_file():
        return
    # A manifest may list these from anywhere.
    if _may_be_data(out) and _is_image_or_sound(File.at(out)):
        raise InputError(
            f"{out} is an image or a sound that may be data, and was left as it is. "
            "Choose another --out."
        )
    places = [out]
    if _may_be_data(out):
        places += [*Path(os.path.abspath(out)).parents, *out.resolve().parents]  # noqa: PTH100
    taken = {identity(place) for place in places} - {None}
    for source in sources:
        if identity(source) in taken:
            what = f"lies among the data in {source}" if source.is_dir() else "is data that is read"
            raise InputError(f"{out} {what}, and was left as it is. Choose another --out.")


def require_room_for_table(out: Path, sources: Iterable[Path]) -> None:
    """A table may go into a pipe."""
    if not is_stream(out):
        require_harmless(out, sources)


def require_room_for_picture(out: Path, sources: Iterable[Path]) -> None:
    require_harmless(out, sources)
    if out.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG file, but {out} is not. End its name in .png.")


def require_room_for_run(folder: RunFolder, overwrite: bool, sources: Iterable[Path]) -> None:
    """Before any work. With `overwrite`, nothing that the new run is made from may go."""
    folder.require_free(overwrite)
    doomed = [folder.path, *folder.replaced()] if overwrite and folder.holds_run else []
    taken = {identity(path) for path in doomed} - {None}
    for source in sources:
        if identity(source) in taken:
            raise InputError(
                f"The new run is made from {source}, which overwriting would delete. "
                "Choose another --out."
            )


def write_output(path: Path, content: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    return path


def _is_image_or_sound(file: File) -> bool:
    return file.suffix in SOUND_SUFFIXES or bool(keep_images([file], []))


def _may_be_data(path: Path) -> bool:
    """Anything but an earlier result, which the same command may write again."""
    if path.suffix.lower() in _NEVER_DATA:
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    is_ours = _OUR_PREDICTIONS.match(head) or f"Software\0{PICTURE_MAKER}".encode() in head
    return bool(head) and not is_ours
