"""The number that each label stands for, where the outcome is one."""

import math
import re
from dataclasses import replace

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.labels.classes import MINUS_ONE
from pyro_dg.datasets.tables.cells import is_missing_number, number_of, text_of
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.names import folded
from pyro_dg.errors import InputError, quoted

DRESSED = re.compile(
    r"(?P<bound>[<>\u2264\u2265]=? ?)?[~$\u20ac\u00a3\u00a5]? ?"
    r"(?P<number>[-+\u2212]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?)"
    r" ?(?:[%\u2030\u00b0$\u20ac\u00a3\u00a5+/]|[^\W\d_][^\s\d]{0,11}\d?|\u00b0[^\W\d_])?"
)
"""A number with a unit, or with a sign that makes it a bound."""

_CODES: tuple[float, ...] = (-99.0, -999.0, -9999.0, -99999.0, -99.9, -999.9, -999.25, -32768.0)
_CODES += (999.0, 9999.0, 99999.0, 999999.0, 999.9, 9999.9)
_LARGEST = 1e36


def with_numbers(examples: Examples, schema: TableSchema) -> Examples:
    """Each number has one spelling, in rising order. Labels that mean unknown are taken away."""
    if not examples.classes:
        return replace(examples, outcome="number")
    present, places = np.unique(examples.y, return_inverse=True)
    labels = ["" if y == UNKNOWN else examples.classes[y] for y in present.tolist()]
    numbers = numbers_of(labels, schema)
    is_bad = np.abs(numbers) > _LARGEST
    if is_bad.any() and not schema.has_optional_roles:
        row = is_bad[places].argmax()
        raise no_number(labels[places[row]], examples.paths[row], schema)
    is_code = np.isin(numbers, schema.missing_codes)
    if is_code.any() and not schema.is_settled:
        log.warning(
            "The outcome %s, of %d examples, lies far from all others, and is read as unknown.",
            *(labels[is_code.argmax()], is_code[places].sum()),
        )
    is_known = ~(np.isnan(numbers) | is_bad | is_code)
    distinct = np.unique(numbers[is_known])
    y = np.where(is_known, np.searchsorted(distinct, numbers), UNKNOWN)[places]
    return replace(examples, y=y, classes=tuple(map(text_of, distinct.tolist())), outcome="number")


def in_ranges(examples: Examples) -> Examples:
    """With each stratum of the numbers as a class, named by its ends."""
    values, strata = examples.values, examples.strata
    present = np.unique(strata[strata != UNKNOWN])
    ends = [(values[strata == each].min(), values[strata == each].max()) for each in present]
    names = tuple(" to ".join(f"{end:.4g}" for end in sorted(set(own))) for own in ends)
    y = np.where(strata == UNKNOWN, UNKNOWN, np.searchsorted(present, strata))
    return replace(examples, y=y, classes=names, outcome="class")


def numbers_of(labels: list[str], schema: TableSchema, mark: str = ".") -> np.ndarray:
    """NaN for a label that means unknown, and infinity for one that is no number."""
    unknown = set(map(folded, schema.unknown_labels))

    def number(label: str) -> float:
        if label == MINUS_ONE:
            return -1
        if is_missing_number(label) or (unknown and folded(label) in unknown):
            return math.nan
        return math.inf if (found := number_of(label, mark)) is None else found

    numbers = np.fromiter(map(number, labels), float, len(labels))
    codes = [code for name in unknown if (code := number_of(name, ".")) is not None]
    return np.where(np.isin(numbers, codes), np.nan, numbers)


def missing_codes(values: np.ndarray) -> tuple[float, ...]:
    """Those such as -999 that lie far from the sources' `values`. Only a new site may use them."""
    values = values[np.isfinite(values) & ~np.isin(values, _CODES)]
    if len(np.unique(values)) < 2:
        return ()
    low, high = values.min(), values.max()
    lowest = 0 if low >= 0 else low - 2 * (high - low)
    return tuple(code for code in _CODES if not lowest <= code <= high + 9 * (high - low))


def no_number(label: str, where: str, schema: TableSchema) -> InputError:
    dressed = DRESSED.fullmatch(label)
    unknown = quoted(f"unknown_labels={','.join([*schema.unknown_labels, label])}")
    if number_of(label, ".") is not None:
        fault = f"is infinite or too large. Correct it, empty the cell, or use --set {unknown}"
    elif dressed and (dressed["bound"] or label.endswith("+")):
        fault = (
            "is a bound, and no measured number. Put a number in its place, such as half the "
            f"limit of detection, or leave it unknown with --set {unknown}"
        )
    elif dressed and dressed["number"] != label:
        fault = "has a unit. Save the numbers without their unit, all in the same one"
    else:
        fault = f"is not a number. Correct it, or leave it unknown with --set {unknown}"
    as_classes = "" if schema.is_settled else " If the labels are classes, use --set outcome=class."
    return InputError(f"The outcome {label!r}, of example {where}, {fault}.{as_classes}")
