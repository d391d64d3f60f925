"""The handwritten digits that come with scikit-learn, coloured into three domains."""

from pathlib import Path

import numpy as np

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.in_memory import read_examples
from pyro_dg.datasets.named.colours import NESTED
from pyro_dg.datasets.settings import DataSettings

_SIDE = 16
_FULL_INK = 16


def read(root: Path, settings: DataSettings, seed: int) -> Dataset:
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
    return read_examples(NESTED.paint(grey, digits.target, parts), settings)
