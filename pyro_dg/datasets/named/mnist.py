"""MNIST, coloured as in HDUVA or rotated as in DIVA. The seed chooses the digits."""

import gzip
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.named.colours import Palette
from pyro_dg.datasets.named.copies import note_counts
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.splitting.holdout import ranks_in_class
from pyro_dg.datasets.storage.download import Download, fetch, find
from pyro_dg.datasets.storage.listing import READ_ERRORS
from pyro_dg.errors import InputError

ANGLES = (0, 15, 30, 45, 60, 75)

_DIGITS_PER_DOMAIN = 1000
_FULL_COUNT = 60_000
_MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)


def _download(name: str, sha256: str) -> Download:
    return Download(name, tuple(mirror + name for mirror in _MIRRORS), sha256)


IMAGES = _download(
    "train-images-idx3-ubyte.gz", "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
)
LABELS = _download(
    "train-labels-idx1-ubyte.gz", "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
)


def collect_coloured(palette: Palette, root: Path, schema: ImageSchema, seed: int) -> Collected:
    """Each domain has 1,000 digits of its own, and shows them in each of its schemes."""
    grey, labels = _read_mnist(root)
    order = np.random.default_rng(seed).permutation(len(grey))
    shares = np.array_split(order, len(palette.domains))
    parts = [
        (domain, scheme, np.sort(shares[domain][:_DIGITS_PER_DOMAIN]))
        for domain, schemes in enumerate(palette.domains)
        for scheme in schemes
    ]
    return Collected(palette.paint(grey, labels, parts))


def collect_rotated(root: Path, schema: ImageSchema, seed: int) -> Collected:
    """The same 100 digits of each class, turned anticlockwise by each angle."""
    grey, labels = _read_mnist(root)
    ranks = ranks_in_class(labels, np.random.default_rng(seed))
    rows = np.flatnonzero(ranks < _DIGITS_PER_DOMAIN // 10)
    pairs = [(angle, row) for angle in ANGLES for row in rows]
    turned = [Image.fromarray(grey[row]).rotate(a, Image.Resampling.BILINEAR) for a, row in pairs]
    examples = Examples.from_names(
        np.stack([np.asarray(image) for image in turned])[:, None],
        "image",
        labels=[str(labels[row]) for _, row in pairs],
        domains=[str(angle) for angle, _ in pairs],
        paths=[f"digit{row}-angle{angle}" for angle, row in pairs],
        groups=[f"digit{row}" for _, row in pairs],
    )
    return Collected(replace(examples, schemes=examples.d))


def _read_mnist(root: Path) -> tuple[np.ndarray, np.ndarray]:
    grey, labels = _read_idx(root, IMAGES, axes=3), _read_idx(root, LABELS, axes=1)
    if len(grey) != len(labels):
        raise InputError(
            f"The MNIST files in {root} hold {len(grey):,} images but {len(labels):,} labels. "
            "Delete both, and they are downloaded again."
        )
    note_counts("MNIST", {"train": len(grey)}, {"train": _FULL_COUNT})
    return grey, labels


def _read_idx(root: Path, download: Download, axes: int) -> np.ndarray:
    plain = download.name.removesuffix(".gz")
    names = (download.name, plain, plain.replace("-idx", ".idx"))
    places = [folder + name for folder in ("mnist/", "mnist/raw/", "") for name in names]
    copies = [path for path in find(root, *places) if path.is_file()]
    path = copies[0] if copies else fetch(download, root, "mnist")
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):  # Browsers unpack the file and keep its name.
            content = gzip.decompress(content)
        _, *shape = struct.unpack_from(f">{1 + axes}I", content)
        return np.frombuffer(content, np.uint8, offset=4 * (1 + axes)).reshape(shape)
    except (*READ_ERRORS, ValueError, struct.error) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it, and it is downloaded again."
        ) from error
