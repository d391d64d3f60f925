"""Lists of `path label` lines, one for each domain and split, as PACS is published."""

import os
import re
from pathlib import Path

from pyro_dg.console import log
from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.layouts.folders import in_order
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped, composed, list_files
from pyro_dg.datasets.tables.names import SPLITS, one_spelling
from pyro_dg.errors import InputError
from pyro_dg.files import as_text

_LIST_NAME = re.compile(r"(?P<domain>.+)_(?P<split>train|crossval|val|test)(_kfold)?\.txt", re.I)
_LINE = re.compile(r"(?P<path>.+\.\w+|\S+[/\\]\S+)\s+(?P<label>\S+)")

Parts = tuple[str, ...]


def is_split_list(file: File) -> bool:
    return bool(_LIST_NAME.fullmatch(file.name))


def read_split_lists(
    root: Path, lists: list[File], images: list[File], skipped: list[Skipped]
) -> list[Record]:
    """The listed images. A test list may repeat the others, and then only adds what they lack."""
    lines = {file: _read_lines(file) for file in lists}
    first = next((parts for rows in lines.values() for parts, _ in rows), None)
    if first is None:
        raise InputError(f"The split lists in {root} are empty. Fill them, or remove them.")
    images = images or _images_nearby(root, first, skipped)
    by_ending: dict[Parts, File] = {}
    for image in sorted(images, key=lambda image: len(image.parts)):
        parts = (composed(root.resolve().name), *image.parts)
        for start in range(len(parts)):
            by_ending.setdefault(parts[start:], image)

    records: dict[str, Record] = {}
    for file in sorted(lists, key=lambda file: _domain_and_split(file)[1] == "test"):
        domain, split = _domain_and_split(file)
        for parts, label in lines[file]:
            # A list may spell out the folders of the machine on which it was written.
            endings = (parts[start:] for start in range(max(len(parts) - 2, 1)))
            missing = File(str(root.joinpath(*parts)), parts)
            image = next((by_ending[end] for end in endings if end in by_ending), missing)
            records.setdefault(image.path, Record(image, label, domain, split=split))
    if unlisted := [image.path for image in images if image.path not in records]:
        log.warning(
            "Left out %d of %d images that no split list names, such as %s.",
            *(len(unlisted), len(images), unlisted[0]),
        )
        skipped += [Skipped(path, "in no split list") for path in unlisted]
    return in_order(_with_folder_names(list(records.values())))


def _domain_and_split(file: File) -> tuple[str, str]:
    domain, split, _ = _LIST_NAME.findall(file.name)[0]
    return domain, SPLITS[split.lower()]


def _read_lines(file: File) -> list[tuple[Parts, str]]:
    try:
        with file.open() as stream:
            text = as_text(stream.read())
    except READ_ERRORS as error:
        raise InputError(f"Cannot read {file.path}: {error}. Copy it again.") from error
    rows = []
    for number, line in enumerate(composed(text).splitlines(), start=1):
        if match := _LINE.fullmatch(line.strip()):
            parts = re.split(r"[/\\]", match["path"])
            rows.append((tuple(p for p in parts if p not in ("", ".", "..")), match["label"]))
        elif line.strip():
            raise InputError(
                f"{file.path}, line {number}: expected an image's path, a space and its label. "
                "Correct the line, or rename the file if it is not a split list."
            )
    return rows


def _images_nearby(root: Path, first: Parts, skipped: list[Skipped]) -> list[File]:
    """Lists often have a folder of their own, beside the images."""
    parent = root.resolve().parent
    for base in (parent, *sorted(parent.iterdir())):
        if os.path.isfile(base.joinpath(*first)):  # noqa: PTH113 (never raises)
            return keep_images(list_files(base, skipped), skipped)
    raise InputError(
        f"The split lists in {root} name {'/'.join(first)}, which is not there. "
        "Give a folder that holds both the lists and the images."
    )


def _with_folder_names(records: list[Record]) -> list[Record]:
    """Call classes by their folders, where folders and labels correspond one to one."""
    folders = one_spelling([(r.file.folders or ("",))[-1] for r in records], "class")
    pairs = set(zip(folders, (record.label for record in records), strict=True))
    if "" in folders or not len(pairs) == len(set(folders)) == len({label for _, label in pairs}):
        return records
    return [r._replace(label=folder) for r, folder in zip(records, folders, strict=True)]
