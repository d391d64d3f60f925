"""Telling segmentation masks from the images that they belong to."""

import re
from dataclasses import replace

from pyro_dg.console import log
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.columns import MASK

_IMAGE = r"(images?|imgs?)"
_MASK_IN_NAME = re.compile(rf"[-_. ]{MASK}([-_ ]?\d{{1,2}})?$|^{MASK}[-_. ]")
_IMAGE_IN_NAME = re.compile(rf"[-_. ]{_IMAGE}$|^{_IMAGE}[-_. ]")


def without_masks(files: list[File], skipped: list[Skipped]) -> list[File]:
    """Leave out `a_mask.png` beside `a.png`, and `masks/a.png` beside `images/a.png`."""
    masks = find_masks(files)
    kept = [file for file in files if file not in masks]
    if masks:
        found = [Skipped(file.path, "the mask of another image") for file in files if file in masks]
        skipped += found
        log.warning(
            "Left out %d of %d images as masks of the others, such as %s. If they are examples, "
            "list them in a manifest.",
            *(len(found), len(files), found[0].path),
        )
    plain = {file.folders for file in kept if not _MASK_IN_NAME.search(_stem(file))}
    if alone := [f for f in kept if f.folders in plain and _MASK_IN_NAME.search(_stem(f))]:
        log.warning(
            "%d of %d images are named like masks, such as %s, but count as examples, since no "
            "image matches them. If they are masks, move them away.",
            *(len(alone), len(kept), alone[0].path),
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
    """The files that are named as masks, and whose image is there too."""
    named = {f for f in files if _MASK_IN_NAME.search(_stem(f)) or _lies_in(f, MASK)}
    images = {_subject(file) for file in files if file not in named}
    return {file for file in named if _subject(file) in images}


def _subject(file: File) -> tuple[str, ...]:
    """What an image and its mask have in common."""
    folders = (*file.folders[:-1], "") if _lies_in(file, f"{MASK}|{_IMAGE}") else file.folders
    return *folders, _IMAGE_IN_NAME.sub("", _MASK_IN_NAME.sub("", _stem(file)))


def _stem(file: File) -> str:
    return file.name.casefold().rpartition(".")[0] or file.name.casefold()


def _lies_in(file: File, folder: str) -> bool:
    return bool(file.folders and re.fullmatch(folder, file.folders[-1].casefold()))
