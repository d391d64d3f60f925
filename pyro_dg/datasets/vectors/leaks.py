"""Columns that would flatter a result: the label in other words, and the row number."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.likeness import centred, standardized
from pyro_dg.datasets.tables.columns import could_be_the_label, loose
from pyro_dg.datasets.tables.counters import may_number_rows, numbers_rows
from pyro_dg.datasets.vectors import recodings
from pyro_dg.errors import InputError, listed, quoted

_MIN_ROWS = 20
_SAMPLE_SIZE = 2000
_HEAD_SIZE = 500
_COLUMNS_PER_BLOCK = 250
# Nearest-neighbour errors, as shares of chance's. Of two classes, about 95% and 98% are right.
_MAX_ERROR_IF_DISCRETE = 0.2
_MAX_ERROR_IF_CONTINUOUS = 0.07
_LEAST_CORRELATION = 0.99
_MIN_ROWS_TO_DOUBT_A_CAUSE = 100
"""In fewer, a real category such as an alloy may well have no exception."""


def leaking_features(
    sources: Examples, features: Sequence[str], keep_recodings: bool
) -> dict[str, str]:
    """Each with its reason. `sources` has its categories as codes, and its rows in their order."""
    reasons = dict.fromkeys(_row_numbers(sources, features), "numbers the rows")
    if keep_recodings:
        return reasons
    recoded = _recoded_numbers if sources.outcome == "number" else _recoded_classes
    others = [name for name in features if name not in reasons]
    reasons |= dict.fromkeys(recoded(sources, others), "the label in other words")
    return {name: reasons[name] for name in features if name in reasons}


def _row_numbers(sources: Examples, features: Sequence[str]) -> Iterator[str]:
    head, strata = sources.take(slice(_HEAD_SIZE)), sources.strata
    for names, places in _blocks(sources, [n for n in features if n not in sources.levels]):
        may_count = may_number_rows(head.store[head.rows, places].T, head.d, strata[:_HEAD_SIZE])
        for name, place in zip(names[may_count], places[may_count, 0], strict=True):
            if numbers_rows(sources.store[sources.rows, place], sources.d, strata):
                yield name


def _recoded_numbers(sources: Examples, features: Sequence[str]) -> Iterator[str]:
    """In another unit, on another scale, rounded, or cut into named ranges."""
    sample = _sample(sources)
    for names, places in _blocks(sources, features):
        for name, place in zip(names, places[:, 0], strict=True):
            if recodings.recodes_number(sample, place):
                yield name


def _recoded_classes(sources: Examples, features: Sequence[str]) -> list[str]:
    labelled, sample = sources.labelled(), _sample(sources)
    found, unsure = {}, []
    for names, places in _blocks(sources, features):
        is_text = np.array([name in sources.levels for name in names])
        may_recode = recodings.may_recode(sample.store[sample.rows, places], sample.y) | is_text
        for name, place in zip(names[may_recode], places[may_recode, 0], strict=True):
            if recodings.recodes_label(labelled, place):
                found[name] = place
                unsure += [name] * recodings.may_be_a_cause(labelled, place)
    for name in recodings.traits_among(labelled, list(found.values())):
        del found[name]
    others = [name for name in features if name not in found and name not in sources.levels]
    # Where no measurement tells of the class, such a category is what there is to learn from.
    if unsure and (
        len(labelled) < _MIN_ROWS_TO_DOUBT_A_CAUSE or not _tell_of_class(sample, others)
    ):
        return [name for name in found if name not in unsure]
    return list(found)


def warn_of_strong_features(sources: Examples, features: Sequence[str]) -> None:
    """Only the user knows whether such a column is measured before the label is known."""
    sample, strong = _sample(sources), []
    predicts = _predicts_number if sources.outcome == "number" else _predicts_label
    for names, columns in _blocks(sources, features) if len(sample) >= _MIN_ROWS else ():
        strong += names[predicts(sample.store[sample.rows, columns], sample.y)].tolist()
    if strong:
        log.warning(
            "%s%s nearly gives the label away. Unless it is a measurement that a new example will "
            "have, leave it out with --set ignore_columns=NAME.",
            *("Each of " if len(strong) > 1 else "", listed(map(repr, strong))),
        )


def require_one_label(features: Sequence[str], label_column: str) -> None:
    """For a label that was found by its name. Beside an outcome, a diagnosis may be a feature."""
    for name in filter(could_be_the_label, features):
        is_plain = loose(label_column).startswith(("label", "target", "class", "y"))
        if loose(label_column) == "category" or (loose(name) == "outcome" and not is_plain):
            raise InputError(
                f"Each of {label_column!r} and {name!r} could be the label. Choose one, as in "
                f"--set label_column={quoted(name)}."
            )


def _sample(sources: Examples) -> Examples:
    labelled = np.flatnonzero(sources.y != UNKNOWN)
    return sources.take(np.random.default_rng(0).permutation(labelled)[:_SAMPLE_SIZE])


def _blocks(sources: Examples, features: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some names at a time, and their places as [columns, 1]."""
    places = {name: place for place, name in enumerate(sources.features)}
    for start in range(0, len(features), _COLUMNS_PER_BLOCK):
        names = np.array(features[start : start + _COLUMNS_PER_BLOCK], object)
        yield names, np.array([places[name] for name in names])[:, None]


def _tell_of_class(sample: Examples, features: Sequence[str]) -> bool:
    """Whether the mean of any differs between the classes, far beyond chance."""
    least = 4 * (len(sample.present_classes) + np.log(len(features) + 1) + 3)
    for _, places in _blocks(sample, features):
        x = standardized(sample.store[sample.rows, places].T)
        if (len(x) * (x.var(0) - centred(x, sample.y).var(0)) > least).any():
            return True
    return False


def _predicts_number(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By the correlation of ranks. `y` rises with the number."""
    ranks = pd.DataFrame(columns.T).rank()
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = ranks.corrwith(pd.Series(y).rank()).abs()
    return ((correlations > _LEAST_CORRELATION) & (ranks.count() >= _MIN_ROWS)).to_numpy()


def _predicts_label(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether rows that are neighbours in a column nearly always share their class."""
    order, classes = np.argsort(columns, axis=1, kind="stable"), len(np.unique(y))
    ranked = np.take_along_axis(columns, order, axis=1)
    is_discrete = (ranked[:, 1:] > ranked[:, :-1]).sum(1) < 2 * classes
    max_error = np.where(is_discrete, _MAX_ERROR_IF_DISCRETE, _MAX_ERROR_IF_CONTINUOUS)
    chance = 1 - np.square(np.bincount(y) / len(y)).sum()
    # Even a perfect copy changes class between one value and the next.
    changes = (np.diff(y[order], axis=1) != 0).sum(1) - (classes - 1)
    expected = chance * (len(y) - classes)
    return (changes < max_error * expected) & (expected >= _MIN_ROWS / 4)
