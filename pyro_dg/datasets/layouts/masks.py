"""Telling segmentation masks from the images that they belong to."""

import re
from collections.abc import Callable
from dataclasses import replace

from pyro_dg.console import log
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.columns import MASK

_IMAGE = r"(images?|imgs?)"
_MASK_IN_NAME = re.compile(rf"[-_. ]{MASK}([-_ ]?\d{{1,2}})?$|^{MASK}[-_. ]")
_IMAGE_IN_NAME = re.compile(rf"[-_. ]{_IMAGE}$|^{_IMAGE}[-_. ]")


def without_masks(files: list[File], masks: set[File], skipped: list[Skipped]) -> list[File]:
    kept = [file for file in files if file not in masks]
    if masks:
        found = [Skipped(file.path, "the mask of another image") for file in files if file in masks]
        skipped += found
        log.warning(
            "Left out %d of %d images as masks of the others, such as %s. If they are examples, "
            "list them in a manifest.",
            *(len(found), len(files), found[0].path),
        )
    # A folder images/ that stood beside masks/ is no class.
    parents = {mask.folders[:-1] for mask in masks if _lies_in(mask, MASK)}
    return [
        replace(file, parts=(*file.folders[:-1], file.name))
        if _lies_in(file, _IMAGE) and file.folders[:-1] in parents
        else file
        for file in kept
    ]


def find_masks(files: list[File]) -> set[File]:
    """`a_mask.png` beside `a.png`, and `masks/a.png` beside `images/a.png`."""
    named = {f for f in files if _MASK_IN_NAME.search(_stem(f)) or _lies_in(f, MASK)}
    images = {_subject(file) for file in files if file not in named}
    return {file for file in named if _subject(file) in images}


def find_further_masks(files: list[File], is_drawing: Callable[[File], bool]) -> set[File]:
    """Among files without those of `find_masks`: masks of other names, and in a tree of their own.

    One that no image matches must be named like a mask and look like one, among files that do not.
    """
    named = {file for file in files if _MASK_IN_NAME.search(_stem(file))}
    plain = {file.folders: file for file in files if file not in named}
    beside_images = {file for file in named if file.folders in plain}
    masks = {f for f in beside_images if is_drawing(f) and not is_drawing(plain[f.folders])}
    images = {place for file in files for place in _places_below(file, _IMAGE)}
    return masks | {file for file in files if not images.isdisjoint(_places_below(file, MASK))}


def _places_below(file: File, folder: str) -> list[tuple[str, ...]]:
    """Its path, with a blank for a folder of such a name that has further folders."""
    return [
        (*file.folders[:level], "", *file.folders[level + 1 :], _subject(file)[-1])
        for level, name in enumerate(file.folders[:-1])
        if re.fullmatch(folder, name.casefold())
    ]


def _subject(file: File) -> tuple[str, ...]:
    """What an image and its mask have in common."""
    folders = (*file.folders[:-1], "") if _lies_in(file, f"{MASK}|{_IMAGE}") else file.folders
    return *folders, _IMAGE_IN_NAME.sub("", _MASK_IN_NAME.sub("", _stem(file)))


def _stem(file: File) -> str:
    return file.name.casefold().rpartition(".")[0] or file.name.casefold()


def _lies_in(file: File, folder: str) -> bool:
    return bool(file.folders and re.fullmatch(folder, file.folders[-1].casefold()))
