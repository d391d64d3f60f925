"""Whether a column is the label in other words. Examples have labels, and categories as codes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyro_dg.datasets.association import has_the_order_of
from pyro_dg.datasets.examples import UNKNOWN, Examples, number_names
from pyro_dg.datasets.storage.fingerprint import input_digests
from pyro_dg.datasets.tables.cells import is_missing

_MIN_ROWS = 20
_MAX_LOG_CHANCE = np.log(1e-6)
_MOST_CODES_PER_CLASS = 3
_MOST_CAUSES_PER_CLASS = 5
_OF_AN_OUTCOME = re.compile(r"(?i)label|class|target|diagnos|finding|outcome|result|verdict|icd")


def may_recode(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A quick look at a sample [columns, rows], for the columns that are worth `recodes_label`."""
    order, by_class = np.argsort(columns, axis=1), np.argsort(y)
    is_tie = np.diff(np.take_along_axis(columns, order, axis=1)) == 0
    gives_class = is_tie.any(1) & ~(is_tie & (np.diff(y[order]) != 0)).any(1)
    differs = np.abs(np.diff(columns[:, by_class])) > 0
    return gives_class | ~(differs & (np.diff(y[by_class]) == 0)).any(1)


def recodes_label(examples: Examples, place: int) -> bool:
    """Whether the value fixes the class or the class the value, without exception or chance."""
    values, is_text = _without_gaps(examples, place), examples.features[place] in examples.levels
    if (is_filled := ~np.isnan(values)).sum() < max(_MIN_ROWS, len(values) / 2):
        return False
    examples, values = examples.take(is_filled), values[is_filled]
    codes, y = (np.unique(each, return_inverse=True)[1] for each in (values, examples.y))
    count, classes = codes.max() + 1, y.max() + 1
    combinations = np.unique(codes * classes + y)
    if min(count, classes) < 2 or len(combinations) > max(count, classes):
        return False
    if is_text and _depends_on_case(examples, place):
        return False
    units = number_names(examples.groups)[0]
    if count > _MOST_CODES_PER_CLASS * classes:
        # A score with a threshold changes class once along its values. Codes do so all the time.
        is_score = np.count_nonzero(np.diff(combinations % classes)) <= max(count / 4, 2 * classes)
        if not is_text and (is_score or (values % 1).any() or count > len(values) / 4):
            return False
        copies = pd.factorize(np.array(input_digests(examples), object))[0]
        units = np.where(units == UNKNOWN, UNKNOWN - 1 - copies, units)
    # The rows of a person, and copies of a row, are one piece of evidence.
    is_new = ~pd.MultiIndex.from_arrays([units, codes, y]).duplicated() | (units == UNKNOWN)
    given, fixed = (codes, y) if count > classes else (y, codes)
    return _log_chance(given[is_new], fixed[is_new]) < _MAX_LOG_CHANCE


def recodes_number(examples: Examples, place: int) -> bool:
    values, is_text = _without_gaps(examples, place), examples.features[place] in examples.levels
    if (is_filled := ~np.isnan(values)).sum() < max(_MIN_ROWS, len(values) / 2):
        return False
    return has_the_order_of(values[is_filled], examples.y[is_filled], is_text=is_text)


def may_be_a_cause(examples: Examples, place: int) -> bool:
    """Whether what `recodes_label` may as well be a category that decides it, such as an alloy."""
    name, classes = examples.features[place], examples.present_classes
    if name not in examples.levels or _OF_AN_OUTCOME.search(name):
        return False
    words = _words(examples, place)
    parts = {part for word in words for part in re.split(r"[\W_]+", word.casefold())}
    names_a_class = any(len(label) > 1 and label.casefold() in parts for label in classes)
    return len(classes) < len(words) <= _MOST_CAUSES_PER_CLASS * len(classes) and not names_a_class


def traits_among(examples: Examples, places: Sequence[int]) -> list[str]:
    """Of the columns that `recodes_label`, those that describe the classes, as milk and feathers.

    Each joins some classes in its own way. Coarser labels would be nested, and the columns of a
    one-hot label would together tell every class.
    """
    names = [examples.features[place] for place in places]
    columns = {n: _without_gaps(examples, place) for n, place in zip(names, places, strict=True)}
    by_class = pd.DataFrame(columns, range(len(examples))).groupby(examples.y).first()
    counts = by_class.nunique()
    traits = [n for n in names if counts[n] < len(by_class) and not _OF_AN_OUTCOME.search(n)]
    told_apart = len(by_class[traits].drop_duplicates())
    return traits if traits and counts[traits].max() < told_apart < len(by_class) else []


def _words(examples: Examples, place: int) -> list[str]:
    levels = examples.levels[examples.features[place]]
    used = np.unique(examples.store[examples.rows, place]).astype(int)
    return [levels[code] for code in used if not is_missing(levels[code])]


def _depends_on_case(examples: Examples, place: int) -> bool:
    """Whether values such as the genotypes Aa and aa differ in class. No recoding is so."""
    levels = examples.levels[examples.features[place]]
    classes = pd.Series(examples.y).groupby(examples.store[examples.rows, place].astype(int)).min()
    words = {levels[code]: y for code, y in classes.items() if levels[code] not in examples.classes}
    meanings = {(word.casefold(), y) for word, y in words.items() if not is_missing(word)}
    return len(dict(meanings)) < len(meanings)


def _without_gaps(examples: Examples, place: int) -> np.ndarray:
    """A column's numbers or codes, with NaN where a cell is missing."""
    name, values = examples.features[place], examples.store[examples.rows, place]
    if name not in examples.levels:
        return values
    is_gap = np.array(list(map(is_missing, examples.levels[name])))
    return np.where(is_gap[values.astype(int)], np.nan, values)


def _log_chance(given: np.ndarray, fixed: np.ndarray) -> float:
    """That independent draws of `fixed` agree wherever `given` does."""
    sizes, repeats = np.unique(np.bincount(given), return_counts=True)
    log_shares = np.log(np.bincount(fixed) / len(fixed))
    return float(np.logaddexp.reduce(sizes[:, None] * log_shares, axis=1) @ repeats)
