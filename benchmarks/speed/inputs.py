"""Made-up data of each kind. A network's time does not depend on what its inputs show."""

import numpy as np
from PIL import Image

import pyro_dg

CLASSES, DOMAINS = 4, 4
PHOTO_SIZE = (500, 375)
SHAPES = {
    "16 features": (16,),
    "800 features": (800,),
    "signals, 8x200": (8, 200),
    "images, 28x28": (3, 28, 28),
    "images, 64x64": (3, 64, 64),
}


def arrays(shape, count):
    """Inputs, labels and domains. Classes and domains differ in their means."""
    rng, y, d = np.random.default_rng(0), np.arange(count) % CLASSES, np.arange(count) // CLASSES
    d %= DOMAINS
    by_class, by_domain = (rng.normal(0, 0.2, (n, *shape)) for n in (CLASSES, DOMAINS))
    x = rng.standard_normal((count, *shape), np.float32) + (by_class[y] + by_domain[d]).astype("f")
    return (128 + 40 * x).clip(0, 255).astype(np.uint8) if len(shape) == 3 else x, y, d


def dataset(x, y, d):
    return pyro_dg.from_arrays(x, y, d, kind="signal" if x.ndim == 3 else None)


def write_photos(folder, count):
    for number, (pixels, y, d) in enumerate(zip(*arrays((3, 64, 64), count), strict=True)):
        (path := folder / f"site{d}" / f"class{y}").mkdir(parents=True, exist_ok=True)
        photo = Image.fromarray(pixels.transpose(1, 2, 0)).resize(PHOTO_SIZE)
        photo.save(path / f"{number}.jpg", quality=90)
