"""Helpers that write small image data sets."""

import zipfile
import zlib

import numpy as np
from PIL import Image

TREE = [f"{d}/{c}/{d}{c}{n}.png" for d in "AB" for c in ("cat", "dog") for n in range(2)]


def noise(name, shape=(8, 8, 3)):
    """Pixels that depend on the name alone."""
    return np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, shape, np.uint8)


def write(root, names):
    """An image for each name, whose pixels follow from the file's own name."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(path.name)).save(path, format="PNG")
    return root


def zipped(folder, target, prefix=""):
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, prefix + path.relative_to(folder).as_posix())
    return target


def names(examples, column):
    """Each example's class ("y") or domain ("d") by name."""
    known = (*(examples.classes if column == "y" else examples.domains), "")
    return [known[code] for code in getattr(examples, column)]


COLOUR, GREY = noise("colour", (12, 12, 3)), noise("grey", (12, 12))
GREY[0, :2] = 0, 255
