"""What was read: counts by domain and class, and what became of a table's columns."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.errors import listed

UNKNOWN_NAME = "(unknown)"
_ASKED_FOR = ("in ignore_columns", "not in feature_columns")


def overview(dataset: Dataset) -> dict[str, Any]:
    """Plain values, ready for JSON. `counts` goes by domain, then by class."""
    examples, schema = dataset.examples, dict(dataset.schema)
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
        "window": schema.get("window"),
        "classes": list(examples.classes),
        "domains": list(examples.domains),
        "test_domains": list(dataset.settings.split.test_domains),
        "groups": len(set(examples.groups.tolist()) - {""}),
        "splits": dict(Counter(name for name in examples.splits.tolist() if name)),
        "counts": {
            domain: {label: cells[d, y] for y, label in classes.items()}
            for d, domain in domains.items()
        },
        "skipped": dict(skipped),
        "label_column": dataset.label_column,
        "found_groups": list(schema["found_groups"]),
        "features": list(schema["feature_columns"]),
        "categories": {name: list(values) for name, values in schema.get("categories", {}).items()},
        "left_out": dataset.left_out,
    }


def names_present(codes: np.ndarray, names: tuple[str, ...]) -> dict[int, str]:
    unknown = {UNKNOWN: UNKNOWN_NAME} if (codes == UNKNOWN).any() else {}
    return dict(enumerate(names)) | unknown


def columns_in_words(summary: dict[str, Any]) -> dict[str, str]:
    """Lines on the label, the features and what was left out, from an `overview`."""
    lines = {}
    if summary["label_column"]:
        lines["Label"] = f"{summary['label_column']}, with the classes {listed(summary['classes'])}"
    if summary["found_groups"]:
        lines["Groups"] = f"by {listed(summary['found_groups'])}"
    if summary["features"]:
        categories = summary["categories"]
        lines["Features"] = listed(
            f"{name} ({len(categories[name])} categories)" if name in categories else name
            for name in summary["features"]
        )
    if summary["left_out"]:
        lines["Left out"] = by_reason(summary["left_out"])
    return lines


def note_columns(summary: dict[str, Any]) -> None:
    """Only what the user did not ask to leave out is worth a warning."""
    unasked = {
        name: why
        for name, why in summary["left_out"].items()
        if why not in _ASKED_FOR and name not in summary["found_groups"]
    }
    for title, line in columns_in_words(summary | {"left_out": unasked}).items():
        (log.warning if title == "Left out" else log.info)("%s: %s", title, line)


def by_reason(left_out: dict[str, str]) -> str:
    names = defaultdict(list)
    for name, reason in left_out.items():
        names[reason].append(repr(name))
    return "; ".join(f"{listed(group)} ({reason})" for reason, group in names.items())
