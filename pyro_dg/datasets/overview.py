"""What was read: counts by domain and class, and what became of a table's columns."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import UNKNOWN

UNKNOWN_NAME = "(unknown)"


def overview(dataset: Dataset) -> dict[str, Any]:
    """Plain values, ready for JSON. `counts` goes by domain, then by class."""
    examples, settings = dataset.examples, dataset.settings
    classes, domains = (
        names_present(examples.y, examples.classes),
        names_present(examples.d, examples.domains),
    )
    cells = Counter(zip(examples.d.tolist(), examples.y.tolist(), strict=True))
    skipped = defaultdict(list)
    for path, reason in dataset.skipped:
        skipped[reason].append(path)
    return {
        "n": len(examples),
        "kind": examples.kind,
        "shape": list(examples.shape),
        "window": settings.window,
        "classes": list(examples.classes),
        "domains": list(examples.domains),
        "test_domains": list(settings.test_domains),
        "groups": len(set(examples.groups.tolist()) - {""}),
        "splits": dict(Counter(name for name in examples.splits.tolist() if name)),
        "counts": {
            domain: {label: cells[d, y] for y, label in classes.items()}
            for d, domain in domains.items()
        },
        "skipped": dict(skipped),
        "label_column": dataset.label_column,
        "features": list(settings.feature_columns),
        "categories": {name: list(values) for name, values in (settings.categories or {}).items()},
        "left_out": dataset.left_out,
    }


def names_present(codes: np.ndarray, names: tuple[str, ...]) -> dict[int, str]:
    unknown = {UNKNOWN: UNKNOWN_NAME} if (codes == UNKNOWN).any() else {}
    return dict(enumerate(names)) | unknown
