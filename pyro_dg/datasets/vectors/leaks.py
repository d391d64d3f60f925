"""Features that would flatter a result: copies of the label, and stand-ins for the row number."""

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.tables.columns import could_be_the_label
from pyro_dg.datasets.tables.counters import is_monotonic
from pyro_dg.errors import listed, quoted

_MIN_ROWS = 20
_SAMPLE_SIZE = 2000
_COLUMNS_PER_BLOCK = 256
# Nearest-neighbour errors, as shares of chance's. Of two classes, about 95% and 98% are right.
_MAX_ERROR_IF_DISCRETE = 0.2
_MAX_ERROR_IF_CONTINUOUS = 0.07
_MIN_CORRELATION = 0.95
_MIN_STEPS = 12


def warn_of_leaking_features(sources: Examples, features: tuple[str, ...]) -> None:
    """`sources` has its categories as codes, and its rows in the table's order."""
    places = {name: place for place, name in enumerate(sources.features)}
    labelled = np.flatnonzero(sources.y != UNKNOWN)
    sample = sources.take(np.random.default_rng(0).permutation(labelled)[:_SAMPLE_SIZE])
    store, first = sources.store, sources.rows[:_SAMPLE_SIZE]
    spread_out = sources.rows[:: len(sources) // _SAMPLE_SIZE + 1]
    predictive, ordered = [], []
    for start in range(0, len(features), _COLUMNS_PER_BLOCK):
        names = np.array(features[start : start + _COLUMNS_PER_BLOCK], object)
        columns = np.array([places[name] for name in names])[:, None]
        if len(sample) >= _MIN_ROWS:
            predictive += names[_predicts_label(store[sample.rows, columns], sample.y)].tolist()
        if len(sources) >= _MIN_ROWS:
            in_order = is_monotonic(store[first, columns].T, min_steps=_MIN_STEPS)
            in_order |= _correlates_with_row_number(store[spread_out, columns])
            ordered += [name for name in names[in_order] if name not in sources.levels]
    for names_found, fault in (
        (predictive, "nearly gives the label away"),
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
            *(label_column, name, quoted(name)),
        )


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


def _correlates_with_row_number(columns: np.ndarray) -> np.ndarray:
    """Whether a column rises or falls with the row number, give or take some noise."""
    centred = np.ma.masked_invalid(columns.astype(float))
    centred = (centred - centred.mean(1, keepdims=True)).filled(0)
    rows = np.arange(columns.shape[1]) - (columns.shape[1] - 1) / 2
    sizes = np.linalg.norm(centred, axis=1) * np.linalg.norm(rows)
    return np.abs(centred @ rows) > _MIN_CORRELATION * sizes
