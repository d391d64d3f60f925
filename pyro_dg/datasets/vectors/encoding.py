"""Bringing named columns into the form that a run's networks take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.tables.cells import is_missing, is_missing_number, is_number
from pyro_dg.datasets.tables.columns import Columns
from pyro_dg.datasets.vectors.part import words_of
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.datasets.vectors.spellings import key_of_levels
from pyro_dg.errors import InputError, listed, unknown_name

TRUTHS = ("false", "true")
TRUTH_OF = {
    **dict.fromkeys(("false", "no", "f", "n", "0", "falsch", "nein", "faux", "non"), "false"),
    **dict.fromkeys(("true", "yes", "t", "y", "1", "wahr", "ja", "vrai", "oui"), "true"),
}
STEPS_IN_WORDS = (
    "Give a number for each of the features, in their order, unscaled.",
    "A feature COLUMN=VALUE is 1 where that column has that value, or else 0.",
    "Letter case matters only in a column with two categories that differ in nothing else.",
    "A column of two categories has one feature. Where they are false and true, yes is true.",
    "For an empty cell, give NaN in each feature of its column, or 0 if it has one category.",
    "For a value that is not among a column's categories, give NaN if it has two, or else zeros.",
)
"""What `Encoder` does, for the user of an exported model."""
_MOST_UNSEEN_KEPT = 1000
_BLOCK_VALUES = 2**21


def input_names(schema: VectorSchema) -> tuple[str, ...]:
    """What each number of an encoded row is: a column, or COLUMN=VALUE for a category."""
    categories = schema.categories
    return tuple(
        name
        for column in schema.feature_columns
        for name in (
            [f"{column}={level}" for level in levels_with_an_input(categories[column])]
            if column in categories
            else [column]
        )
    )


def are_positions(names: Sequence[str]) -> bool:
    """Whether columns are called 0, 1, 2 and so on, as pandas calls those without names."""
    return all(name == str(place) for place, name in enumerate(names))


def require_own_numbers(names: Sequence[str], schema: VectorSchema, source: str) -> None:
    """Columns 0 to 9 for a run on 1 to 10 may be its own without their names, or lack the last."""
    wanted = set(schema.feature_columns)
    is_in_doubt = len(names) == len(wanted) and 0 < len(wanted.intersection(names)) < len(wanted)
    if is_in_doubt and are_positions(names):
        raise InputError(
            f"The columns of {source} are numbered from 0, but the run's are "
            f"{listed(schema.feature_columns)}. Give them those names, or give an array."
        )


def with_new_categories_as_gaps(inputs: np.ndarray, schema: VectorSchema) -> np.ndarray:
    """Of three or more categories, a new one is encoded as all zeros."""
    places, inputs = {name: place for place, name in enumerate(input_names(schema))}, inputs.copy()
    for column, levels in schema.categories.items():
        if len(levels) > 2:
            start = places[f"{column}={levels[0]}"]
            own = inputs[:, start : start + len(levels)]
            own[(own == 0).all(1)] = np.nan
    return inputs


class Encoder:
    """Puts the run's features in its order, with a 0 or 1 for each value of a category."""

    def __init__(self, schema: VectorSchema, source: str):
        self.schema, self.source = schema, source
        self.names = input_names(schema)
        self._unseen: dict[str, set[str]] = defaultdict(set)
        self._absent: dict[str, None] = {}

    def __call__(self, examples: Examples) -> Examples:
        examples = self._in_order(examples)
        return replace(examples, store=examples.store.astype(self.schema.dtype, copy=False))

    def _in_order(self, examples: Examples) -> Examples:
        """Columns without names can only be taken as they come."""
        if not self.names:
            if numbered := self.schema.numbered_places(examples.features):
                is_in_order = numbered == list(range(examples.shape[0]))
                store = examples.store if is_in_order else examples.store[:, numbered]
                return replace(examples, store=store, features=(), levels={})
            return examples
        if examples.features == self.names and not examples.levels:
            return examples
        require_own_numbers(examples.features, self.schema, self.source)
        is_unnamed = not examples.features or (
            are_positions(examples.features) and not self.knows_any(examples.features)
        )
        if is_unnamed and examples.shape[0]:
            fits = examples.shape == (len(self.names),)
            return replace(examples, features=self.names) if fits else examples
        places, categories = self._places(examples.features), self.schema.categories
        store = np.empty((len(examples.store), len(self.names)), self.schema.dtype)
        copied, start = {}, 0
        for name in self.schema.feature_columns:
            width = len(levels_with_an_input(categories[name])) if name in categories else 1
            inputs = store[:, start : start + width]
            if name not in places:
                inputs[:] = np.nan
            elif name in categories:
                codes, words = words_of(examples, places[name])
                self._fill(inputs, name, codes, words)
            elif (levels := examples.levels.get(examples.features[places[name]])) is not None:
                self._require_empty(name, levels)
                inputs[:] = np.nan
            else:
                copied[start] = places[name]
            start += width
        step = _BLOCK_VALUES // len(self.names) + 1
        for rows in (slice(row, row + step) for row in range(0, len(store), step)):
            store[rows, list(copied)] = examples.store[rows, list(copied.values())]
        return replace(examples, store=store, features=self.names, levels={})

    def knows_any(self, features: tuple[str, ...]) -> bool:
        columns = Columns(self.source, features, self.schema)
        return any(map(columns.matches, self.schema.feature_columns))

    def note(self) -> None:
        """Tell of the absent columns and new categories in all that was encoded."""
        if self._absent:
            log.warning("%s lacks the columns %s.", self.source, listed(self._absent))
        for name, words in self._unseen.items():
            log.warning(
                "In %s, %r has values that the sources did not have: %s. The predictions for "
                "these rows rest on the other features.",
                *(self.source, name, listed(map(repr, sorted(words)))),
            )

    def _places(self, features: tuple[str, ...]) -> dict[str, int]:
        wanted = self.schema.feature_columns
        columns = Columns(self.source, features, self.schema)
        places = {name: columns.index(name) for name in wanted if columns.matches(name)}
        absent = [repr(name) for name in wanted if name not in places]
        if 2 * len(places) < len(wanted):
            first = next(name for name in wanted if name not in places)
            hint = f" {unknown_name('feature column', first, features)}" if features else ""
            raise InputError(
                f"{self.source} lacks the columns {listed(absent)}, which are most of the "
                f"features. Add them, or correct their names.{hint}"
            )
        self._absent |= dict.fromkeys(absent)
        return places

    def _fill(self, inputs: np.ndarray, name: str, codes: np.ndarray, words: Sequence[str]) -> None:
        """A missing value is NaN. So is a new one, where all zeros would mean the first of two."""
        levels = self.schema.categories[name]
        key = key_of_levels(levels)
        known = {key(level): place for place, level in enumerate(levels)}
        if levels == TRUTHS:
            known = {word: TRUTHS.index(truth) for word, truth in TRUTH_OF.items()}
        new, missing = len(levels), len(levels) + 1
        gaps = set(filter(is_missing, words)).difference(levels)
        places = [missing if word in gaps else known.get(key(word), new) for word in words]
        is_used = np.bincount(codes, minlength=len(words)) > 0
        for word, place, used in zip(words, places, is_used, strict=True):
            if used and place == new and len(self._unseen[name]) < _MOST_UNSEEN_KEPT:
                self._unseen[name].add(word)
        rows = np.eye(len(levels) + 2, len(levels), dtype=np.float32)
        if len(levels) > 1:  # in a column of ticks, an empty cell is a no
            rows[new if len(levels) == 2 else missing :] = np.nan
        np.take(rows[:, -inputs.shape[1] :], np.array(places)[codes], axis=0, out=inputs)

    def _require_empty(self, name: str, levels: Sequence[str]) -> None:
        for word in levels:
            if not is_missing_number(word):
                word = next((w for w in levels if not (is_number(w) or is_missing_number(w))), word)
                raise InputError(
                    f"In {self.source}, {name!r} holds {word!r}, where the run had numbers. "
                    "Correct or empty such cells."
                )


def levels_with_an_input(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Two values need only one."""
    return levels[1:] if len(levels) == 2 else levels
