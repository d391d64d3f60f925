"""Finding the files that a manifest means, where its cells are not simply paths from its folder."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from pyro_dg.datasets.layouts.masks import find_masks
from pyro_dg.datasets.storage.listing import File, composed
from pyro_dg.datasets.storage.suffixes import DICOM_SUFFIXES, IMAGE_SUFFIXES, SOUND_SUFFIXES
from pyro_dg.errors import InputError

MEDIA_NAME = re.compile(
    f"({'|'.join(map(re.escape, IMAGE_SUFFIXES + DICOM_SUFFIXES + SOUND_SUFFIXES))})$",
    re.IGNORECASE,
)
_FOLDER_OF_TABLES = re.compile(
    r"(?i)meta(data)?|(label|annotation|split|list|csv|table|manifest|fold)s?|info"
)
_NUMBER = re.compile(r"0*([0-9]+)(?:\.0+)?")
_MAX_ENTRIES = 500_000
"""Files and folders that are searched, unless the user has named the folder."""


def as_written(cell: str, folder: Path) -> Path:
    """The file that a cell names, though it was written on another system."""
    name = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (Path's raises on ~1.png)
    if not name.isascii():  # macOS decomposes the accents in file names
        spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        name = next((s for s in spellings if os.path.exists(folder / s)), name)  # noqa: PTH110
    return folder / name


def search(
    cells: Sequence[str], folder: Path, *, is_given: bool, most_entries: int | None = None
) -> list[list[Path]] | None:
    """For each cell, the files that it may mean. None unless at least half of them have one.

    Unless the user has given `folder`, paths may also start above it or in the working folder.
    With `most_entries`, the search ends there, and what it has not reached counts as absent.
    """
    parents = [] if is_given else folder.resolve().parents[:2]
    for base in [folder] if is_given else [folder, *parents, Path()]:
        paths = (as_written(cell, base) for cell in cells)
        if _half_found(files := [[p] if os.path.isfile(p) else [] for p in paths]):  # noqa: PTH113
            return files
    is_beside_the_files = _FOLDER_OF_TABLES.fullmatch(folder.resolve().name)
    for root in [folder, *parents[:1]] if is_beside_the_files else [folder]:
        entries = _walk(root)
        files = _matches(
            cells, islice(entries, most_entries or (None if is_given else _MAX_ENTRIES))
        )
        if not most_entries and not all(files) and next(entries, None):
            raise InputError(
                f"The table's files are not all among the first {_MAX_ENTRIES:,} in {root}. "
                "Say where they lie with --set path_root=FOLDER."
            )
        if _half_found(files):
            return files
    return None


def the_only(cell: str, files: list[Path], folder: Path) -> Path:
    """A cell without a file keeps its own name, under which it is reported as missing."""
    if len(files) > 1:
        raise InputError(
            f"{cell!r} could mean {files[0]} or {files[1]}. Say where the table's files lie with "
            "--set path_root=FOLDER, or write their paths in full."
        )
    return files[0] if files else as_written(cell, folder)


def holds_media(folder: Path, count: int) -> bool:
    """Whether so many images or sounds lie in or below a folder."""
    files = islice(_walk(folder), _MAX_ENTRIES)
    return len(list(islice((f for f in files if MEDIA_NAME.search(f.name)), count))) == count


def _half_found(files: list[list[Path]]) -> bool:
    return 2 * sum(map(bool, files)) >= len(files) > 0


def _matches(cells: Sequence[str], entries: Iterator[File]) -> list[list[Path]]:
    """The files whose paths end as a cell does, or the other way round.

    It may lack a suffix, or else the zeros that a spreadsheet strips from a number.
    """
    files = [file for file in entries if MEDIA_NAME.search(file.name)]
    masks = find_masks(files)
    by_ending: dict[tuple[str, ...], list[File]] = defaultdict(list)
    by_number: dict[str, list[File]] = defaultdict(list)
    for file in files:
        if number := _NUMBER.fullmatch(MEDIA_NAME.sub("", file.name)):
            by_number[number[1]].append(file)
        for name in (file.name, MEDIA_NAME.sub("", file.name)):
            parts = ("/", *file.folders, name)
            for start in range(len(parts)):
                by_ending[parts[start:]].append(file)

    def meant_by(cell: str) -> list[Path]:
        parts = tuple(p for p in re.split(r"[/\\]", composed(cell)) if p not in ("", ".", ".."))
        # A table may spell out the folders of the machine on which it was written.
        endings = (parts, *(("/", *parts[start:]) for start in range(len(parts))))
        found = next((by_ending[ending] for ending in endings if ending in by_ending), [])
        if not found and (number := _NUMBER.fullmatch(MEDIA_NAME.sub("", cell))):
            found = by_number.get(number[1], [])
        return [Path(file.path) for file in [f for f in found if f not in masks] or found]

    return [meant_by(cell) for cell in cells]


def _walk(root: Path) -> Iterator[File]:
    """Folders count too, so that a search of any tree can be cut short."""
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        parts = tuple(map(composed, Path(folder).relative_to(root).parts))
        for name in ("", *sorted(names)):
            yield File(str(Path(folder, name)), (*parts, composed(name)))
