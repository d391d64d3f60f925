"""Features that would flatter a result: copies of the label, and stand-ins for the row number."""

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.tables.columns import could_be_the_label
from pyro_dg.errors import listed

_FEWEST_ROWS = 20
_ROWS_JUDGED = 2000
_BLOCK = 256
# As shares of chance's confusion. Of two classes, they stand for about 95% and 98% right.
_MOST_CONFUSION_OF_A_CODE = 0.2
_MOST_CONFUSION_OF_A_MEASUREMENT = 0.07
_LEAST_ORDER = 0.95
_FEWEST_STEPS = 12


def warn_of_leaking_features(sources: Examples, features: tuple[str, ...]) -> None:
    """`sources` has its categories as codes, and its rows in the table's order."""
    places = {name: place for place, name in enumerate(sources.features)}
    labelled = np.flatnonzero(sources.y != UNKNOWN)
    drawn = sources.take(np.random.default_rng(0).permutation(labelled)[:_ROWS_JUDGED])
    store, first = sources.store, sources.rows[:_ROWS_JUDGED]
    spread_out = sources.rows[:: len(sources) // _ROWS_JUDGED + 1]
    telling, ordered = [], []
    for start in range(0, len(features), _BLOCK):
        names = np.array(features[start : start + _BLOCK], object)
        columns = np.array([places[name] for name in names])[:, None]
        if len(drawn) >= _FEWEST_ROWS:
            telling += names[_tell_the_label(store[drawn.rows, columns], drawn.y)].tolist()
        if len(sources) >= _FEWEST_ROWS:
            in_order = _count(store[first, columns]) | _trend(store[spread_out, columns])
            ordered += [name for name in names[in_order] if name not in sources.levels]
    for names_found, fault in (
        (telling, "nearly gives the label away"),
        (ordered, "follows the order of the rows"),
    ):
        if names_found:
            log.warning(
                "%s%s %s. Unless it is a measurement that a new example will have, leave it out "
                "with --set ignore_columns=NAME.",
                *(
                    "Each of " if len(names_found) > 1 else "",
                    listed(map(repr, names_found)),
                    fault,
                ),
            )


def warn_of_other_labels(features: tuple[str, ...], label_column: str) -> None:
    for name in filter(could_be_the_label, features):
        log.warning(
            "%r is taken as the label, and %r as a feature. If it is the other way round, use "
            "--set label_column=%s.",
            *(label_column, name, name),
        )


def _tell_the_label(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether rows that are neighbours in a column nearly always share their class."""
    order, classes = np.argsort(columns, axis=1, kind="stable"), len(np.unique(y))
    ranked = np.take_along_axis(columns, order, axis=1)
    is_code = (ranked[:, 1:] > ranked[:, :-1]).sum(1) < 2 * classes
    most = np.where(is_code, _MOST_CONFUSION_OF_A_CODE, _MOST_CONFUSION_OF_A_MEASUREMENT)
    chance = 1 - np.square(np.bincount(y) / len(y)).sum()
    # Even a perfect copy changes class between one value and the next.
    changes = (np.diff(y[order], axis=1) != 0).sum(1) - (classes - 1)
    expected = chance * (len(y) - classes)
    return (changes < most * expected) & (expected >= _FEWEST_ROWS / 4)


def _count(columns: np.ndarray) -> np.ndarray:
    """Whether a column nearly always steps one way, as a counter that may start again does."""
    steps = np.diff(columns.astype(float), axis=1)
    up, down = (steps > 0).sum(1), (steps < 0).sum(1)
    return np.maximum(up, down) >= np.maximum(_LEAST_ORDER * (up + down), _FEWEST_STEPS)


def _trend(columns: np.ndarray) -> np.ndarray:
    """Whether a column rises or falls with the row number, give or take some noise."""
    centred = np.ma.masked_invalid(columns.astype(float))
    centred = (centred - centred.mean(1, keepdims=True)).filled(0)
    rows = np.arange(columns.shape[1]) - (columns.shape[1] - 1) / 2
    sizes = np.linalg.norm(centred, axis=1) * np.linalg.norm(rows)
    return np.abs(centred @ rows) > _LEAST_ORDER * sizes
