"""The handwritten digits that come with scikit-learn, coloured into three domains."""

from pathlib import Path

import numpy as np

from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.named.colours import NESTED
from pyro_dg.datasets.reader import Collected

_SIDE = 16
_FULL_INK = 16


def collect(root: Path, schema: ImageSchema, seed: int) -> Collected:
    """Each digit appears once. Those of a class are dealt to the six schemes in turn."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = np.rint(digits.images * (255 / _FULL_INK)).astype(np.uint8)
    grey = pixels.reshaped(small[:, None], (1, _SIDE, _SIDE), None)[:, 0]
    by_class = np.argsort(digits.target, kind="stable")
    parts = [
        (domain, scheme, np.sort(by_class[scheme :: len(NESTED.foregrounds)]))
        for domain, schemes in enumerate(NESTED.domains)
        for scheme in schemes
    ]
    return Collected(NESTED.paint(grey, digits.target, parts))
