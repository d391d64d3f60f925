"""What was read: the labels of each domain, and what became of a table's columns."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import UNKNOWN, Examples, indices_by
from pyro_dg.errors import listed

UNKNOWN_NAME = "(unknown)"
STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "sd": np.std,
    "lowest": np.min,
    "median": np.median,
    "highest": np.max,
}
_ASKED_FOR = ("in ignore_columns", "not in feature_columns")


def overview(dataset: Dataset) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    examples, schema = dataset.examples, dict(dataset.schema)
    skipped = defaultdict(list)
    for path, reason in dataset.skipped:
        skipped[reason].append(path)
    return {
        "n": len(examples),
        "kind": examples.kind,
        "shape": list(examples.shape),
        "window": schema.get("window"),
        "outcome": examples.outcome,
        **(_of_numbers if examples.outcome == "number" else _of_classes)(examples),
        "domains": list(examples.domains),
        "test_domains": list(dataset.settings.split.test_domains),
        "groups": len(set(examples.groups.tolist()) - {""}),
        "splits": dict(Counter(name for name in examples.splits.tolist() if name)),
        "skipped": dict(skipped),
        "label_column": dataset.label_column,
        "found_groups": list(schema["found_groups"]),
        "features": list(schema["feature_columns"]),
        "categories": {name: list(values) for name, values in schema.get("categories", {}).items()},
        "left_out": dataset.left_out,
    }


def _of_classes(examples: Examples) -> dict[str, Any]:
    """`counts` goes by domain, then by class."""
    classes = names_present(examples.y, examples.classes)
    cells = Counter(zip(examples.d.tolist(), examples.y.tolist(), strict=True))
    counts = {
        domain: {label: cells[d, y] for y, label in classes.items()}
        for d, domain in names_present(examples.d, examples.domains).items()
    }
    return {"classes": list(examples.classes), "counts": counts}


def _of_numbers(examples: Examples) -> dict[str, Any]:
    values, domains = examples.values, names_present(examples.d, examples.domains)
    by_domain = {
        domains[examples.d[rows[0]]]: _statistics(values[rows]) for rows in indices_by(examples.d)
    }
    return {"classes": [], "values": _statistics(values) | {"by_domain": by_domain}}


def _statistics(values: np.ndarray) -> dict[str, Any]:
    known = values[~np.isnan(values)]
    of_known = {name: float(of(known)) if len(known) else None for name, of in STATISTICS.items()}
    return {"n": len(values), "unknown": len(values) - len(known)} | of_known


def names_present(codes: np.ndarray, names: tuple[str, ...]) -> dict[int, str]:
    unknown = {UNKNOWN: UNKNOWN_NAME} if (codes == UNKNOWN).any() else {}
    return dict(enumerate(names)) | unknown


def columns_in_words(summary: dict[str, Any]) -> dict[str, str]:
    """Lines on the label, the features and what was left out, from an `overview`."""
    lines = {}
    if summary["outcome"] == "number" and summary["values"]["mean"] is not None:
        span = "a number from {lowest:,.6g} to {highest:,.6g}".format(**summary["values"])
        lines["Label"] = ", ".join(filter(None, (summary["label_column"], span)))
    elif summary["label_column"] and summary["outcome"] == "class":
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
        if texts := [name for name, why in summary["left_out"].items() if why == "free text"]:
            cure = "kind=text" if summary["kind"] == "vector" else "text_column=NAME,NAME"
            lines["Left out"] += f". To learn from {listed(map(repr, texts))}, use --set {cure}"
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
