"""Whether the labels are classes or numbers. It is settled once, by the source examples."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.labels.classes import MINUS_ONE, with_classes
from pyro_dg.datasets.labels.numbers import DRESSED, no_number, numbers_of, with_numbers
from pyro_dg.datasets.labels.order import evidence_in
from pyro_dg.datasets.tables.cells import is_number
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.errors import InputError

_FEWEST_LEVELS = 8
_MOST_CLASSES_OF_ANY_KIND = 20
_LABELS_SAMPLED = 1000
_MOSTLY = 0.8


def with_outcome(examples: Examples, schema: TableSchema) -> Examples:
    """With the labels as the schema's outcome has them."""
    if schema.outcome == "number":
        return with_numbers(examples, schema)
    return with_classes(replace(examples, outcome="class"), schema)


def outcome_of(
    sources: Examples,
    with_inputs: Callable[[], Examples],
    draft: TableSchema,
    column: str | None,
    are_folders: bool,
) -> str:
    """`with_inputs` gives the sources as a network would get them, for labels that leave doubt."""
    numbers, odd_row = _numerals(sources, draft)
    levels, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if _are_measured(levels, counts):
        outcome: str | None = "number"
    elif _are_few_codes(levels):
        outcome = "class"
    else:
        outcome = _by_inputs(with_inputs(), levels, counts, draft)
    if outcome is None and are_folders:
        outcome = "class"
    if outcome != "class" and odd_row is not None:
        raise no_number(sources.classes[sources.y[odd_row]], sources.paths[odd_row], draft)
    if outcome is None:
        raise InputError(
            f"The label{f' {column!r}' if column else ''} has {len(levels):,} different numbers, "
            f"from {levels[0]:.12g} to {levels[-1]:.12g}, and the data does not tell whether they "
            "are amounts or the codes of classes. Use --set outcome=number or --set outcome=class."
        )
    return outcome


def with_plain_numbers(examples: Examples) -> Examples:
    """For `from_arrays`: as numbers, if the labels alone leave no doubt. Training judges anew."""
    numbers = numbers_of(list(examples.classes), TableSchema())
    counts = np.bincount(examples.y[examples.is_labelled], minlength=len(numbers))
    if not (np.isfinite(numbers).all() and _are_measured(numbers, counts)):
        return examples
    classes = tuple("-1" if name == MINUS_ONE else name for name in examples.classes)
    return replace(examples, classes=classes, outcome="number")


def _numerals(examples: Examples, schema: TableSchema) -> tuple[np.ndarray, int | None]:
    """Each label without any unit, and the first row that has a unit or a word in its place.

    NaN for all, unless most labels are numerals.
    """
    present, firsts, places = np.unique(examples.y, return_index=True, return_inverse=True)
    labels = ["" if y == UNKNOWN else examples.classes[y] for y in present.tolist()]
    some = labels[:: len(labels) // _LABELS_SAMPLED + 1]
    mark = min(".,", key=lambda m: np.isinf(numbers_of(list(map(_bare, some)), schema, m)).sum())
    numbers = numbers_of(labels, schema, mark)
    odd = [place for place in np.flatnonzero(np.isinf(numbers)) if not is_number(labels[place])]
    numbers[odd] = numbers_of([_bare(labels[place]) for place in odd], schema, mark)
    if np.isfinite(numbers).sum() < _MOSTLY * (~np.isnan(numbers)).sum():
        numbers[:] = np.nan
    return numbers[places], min(firsts[odd], default=None)


def _bare(label: str) -> str:
    return dressed["number"] if (dressed := DRESSED.fullmatch(label)) else label


def _are_measured(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Many fractions or negative numbers, or numbers that mostly occur once, as no class does."""
    are_many, has_fractions = len(levels) > _MOST_CLASSES_OF_ANY_KIND, (levels % 1).any()
    if has_fractions:
        are_rare = (counts == 1).mean() > (1 / 4 if len(levels) > 5 else 1 / 2)
        return bool(are_many or are_rare or len(levels) == 1)
    return bool(are_many and ((counts == 1).sum() > counts.sum() / 2 or (levels < 0).mean() > 0.1))


def _are_few_codes(levels: np.ndarray) -> bool:
    """Or the grades of a scale, which may have halves."""
    if len(levels) < _FEWEST_LEVELS:
        return True
    return len(levels) <= _MOST_CLASSES_OF_ANY_KIND and _are_consecutive(levels)


def _are_consecutive(levels: np.ndarray) -> bool:
    return bool(np.median(np.diff(levels)) <= 1 and not (2 * levels % 1).any())


def _by_inputs(
    sources: Examples, levels: np.ndarray, counts: np.ndarray, draft: TableSchema
) -> str | None:
    numbers = _numerals(sources, draft)[0]
    is_known = np.isfinite(numbers)
    has_order, has_classes = evidence_in(sources.take(is_known), numbers[is_known])
    # Related classes may have neighbouring codes, and each dose may have a substance of its own.
    if has_order and not (has_classes and _are_consecutive(levels)):
        return "number"
    if len(levels) <= _MOST_CLASSES_OF_ANY_KIND:
        return "class"
    # Amounts thin out gradually, give or take chance. Classes are balanced, or of any sizes.
    jumps = np.mean(np.square(np.diff(counts)) / (counts[1:] + counts[:-1]))
    is_gradual = np.mean(np.square(np.diff(counts))) < counts.var() / 2
    if has_classes:  # which may be numbered by their frequency
        has_a_peak = is_gradual and 0.1 < counts.argmax() / len(counts) < 0.9
        return None if has_a_peak and not has_order else "class"
    are_even_or_erratic = jumps < 0.2 or (jumps > 3 and not is_gradual)
    are_indices = levels[0] in (0, 1) and (np.diff(levels) == 1).all()
    if are_indices and counts.var() < 2 * counts.mean() and np.median(counts) > 2:
        return "class"  # drawn at random from even ones
    return "class" if are_even_or_erratic and np.median(counts) > 1 else None
