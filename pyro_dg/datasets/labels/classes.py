"""The class that each label stands for, if any."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples, number_names
from pyro_dg.datasets.tables.cells import is_missing, is_number, missing_among
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.names import folded, is_stray

MINUS_ONE = "the number -1"
"""What readers of arrays call this label, until it is known to be a class or to mean unknown."""
_PUNCTUATION = re.compile(r"(?<=\w)[.,;:]+$|(?<=[^\W\d_]{2})[-_ ](?=[^\W\d_]{2})")
_QUOTED = re.compile(r"""(["'])(.+)\1""")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
"""Letters and signs as East Asian keyboards type them."""

T = TypeVar("T")


def with_minus_one_unknown(examples: Examples) -> Examples:
    """For `from_arrays`, which knows neither the settings nor the run."""
    if MINUS_ONE not in examples.classes:
        return examples
    is_minus_one = examples.y == examples.classes.index(MINUS_ONE)
    classes = tuple(name for name in examples.classes if name != MINUS_ONE)
    return replace(examples.with_classes(classes), is_minus_one=is_minus_one)


def with_minus_one_open(examples: T) -> T:
    """The reverse, for any data that is about to be read."""
    if not isinstance(examples, Examples) or examples.is_minus_one is None:
        return examples
    classes = (*examples.classes, MINUS_ONE)
    y = np.where(examples.is_minus_one[examples.rows], len(classes) - 1, examples.y)
    return replace(examples, y=y, classes=classes, is_minus_one=None)


def label_counts(examples: Examples) -> dict[str, int]:
    counts = np.bincount(examples.y[examples.is_labelled], minlength=len(examples.classes))
    return dict(zip(examples.classes, counts.tolist(), strict=True))


def with_classes(examples: Examples, schema: TableSchema) -> Examples:
    """Labels that mean unknown are taken away, and all spellings of a class become one."""
    meant = classes_of(examples, schema)
    if tuple(meant) == examples.classes:
        return examples
    codes, classes = number_names(np.array(meant))
    return replace(examples, y=np.append(codes, UNKNOWN)[examples.y], classes=classes)


def classes_of(examples: Examples, schema: TableSchema) -> list[str]:
    """For each of the examples' labels its class, or ""."""
    if schema.classes:
        return among_classes(examples.classes, schema)
    counts, unknown = label_counts(examples), set(map(folded, schema.unknown_labels))
    names = {label: "-1" if label == MINUS_ONE else label for label in counts}
    names = {label: "" if folded(name) in unknown else name for label, name in names.items()}
    if schema.labels_as_written:
        return list(names.values())
    names |= dict.fromkeys(missing_among(counts), "")
    if MINUS_ONE in names and not _is_signed([n for n in names.values() if n not in ("", "-1")]):
        names[MINUS_ONE] = ""
    usual: dict[str, str] = {}
    usual_in_any_case: dict[str, str] = {}
    for label in sorted(filter(names.get, counts), key=lambda label: (-counts[label], len(label))):
        bare = _unpunctuated(label)
        other = usual_in_any_case.setdefault(bare.casefold(), label)
        is_slip = schema.name_case != "keep" and is_stray(counts[label], counts[other])
        names[label] = names[usual.setdefault(bare, other if is_slip else label)]
    return list(names.values())


def among_classes(labels: Sequence[str], schema: TableSchema) -> list[str]:
    """As a run spells them. One that it does not know stays, unless it means unknown."""
    if set(labels) <= set(schema.classes):
        return list(labels)
    known = dict.fromkeys(map(folded, schema.unknown_labels), "")
    for key in (_loosest, folded, _unpunctuated, str):
        known |= {key(name): name for name in schema.classes}

    def meant(label: str) -> str:
        if label == MINUS_ONE:
            return known.get("-1", "")
        keys = (label, _unpunctuated(label), folded(label), _loosest(label))
        stranger = "" if is_missing(label) else label
        return next((known[key] for key in keys if key in known), stranger)

    return list(map(meant, labels))


def _is_signed(others: list[str]) -> bool:
    """Whether -1 must be a class: beside 1 alone, or among more negative numbers."""
    return others == ["1"] or any(name.startswith("-") and is_number(name) for name in others)


def _unpunctuated(label: str) -> str:
    """Without a closing full stop, quotes, or what parts words. The signs of A+ and C++ stay."""
    label = label.translate(_FULL_WIDTH)
    quoted = _QUOTED.fullmatch(label)
    return _PUNCTUATION.sub("", quoted[2] if quoted else label)


def _loosest(label: str) -> str:
    return folded(_unpunctuated(label))
