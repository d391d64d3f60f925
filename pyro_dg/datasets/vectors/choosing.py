"""Which columns are features, and which values their categories have, judged on the sources."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import mean

import numpy as np

from pyro_dg.datasets.examples import Examples, natural_order
from pyro_dg.datasets.tables.cells import is_missing_number, is_number, missing_among
from pyro_dg.datasets.tables.columns import Columns, TableSchema, loose
from pyro_dg.datasets.tables.dates import holds_dates
from pyro_dg.datasets.tables.names import folded
from pyro_dg.datasets.vectors import leaks
from pyro_dg.datasets.vectors.encoding import TRUTH_OF, TRUTHS
from pyro_dg.datasets.vectors.part import words_of
from pyro_dg.datasets.vectors.spellings import key_of_column
from pyro_dg.errors import InputError

MOST_LEVELS = 100
MOST_NAMED_LEVELS = 1000
_MAX_WORDS_PER_LEVEL = 4
_SAMPLE_SIZE = 200
_FREE_TEXT_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_NUMBER_WITH_UNIT = re.compile(
    r"[-+\u2212(]?([$\u20ac\u00a3] ?-?\d[\d.,]*\)?"
    r"|\d[\d.,]*(\s?[%\u20ac\u00b0]\w?|\s[^\W\d]\S{0,5}))"
)


def choose_features(
    sources: Examples, schema: TableSchema, name: str, unfit: Mapping[str, str]
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]], dict[str, str]]:
    """The features, the values of those that are categories, and why the others are left out."""
    columns = Columns(name, sources.features, schema)
    wanted = [columns.index(name) for name in schema.feature_columns]
    as_text = {columns.index(name) for name in schema.category_columns if columns.matches(name)}
    features, categories, left_out = [], {}, {}
    for place in wanted or range(len(sources.features)):
        column, reason = sources.features[place], None
        if place in columns.ignored and not wanted:
            reason = "in ignore_columns"
        elif column in unfit and not wanted:
            reason = unfit[column]
        elif column in sources.levels or place in as_text:
            counts = _value_counts(sources, place)
            reason = (
                None
                if place in as_text and counts
                else _why_not_categorical(column, counts, name, len(sources))
            )
            if reason and wanted and counts and len(counts) > 1:
                raise InputError(
                    f"In {name}, {column!r} cannot be a feature: it holds {reason}. Take it out of "
                    "feature_columns, or name it in category_columns too, or in text_column."
                )
            if not reason:
                categories[column] = _levels(counts)
        elif not wanted and holds_dates(column, sources.store[:, place], sources.rows):
            reason = "dates"
        if reason:
            left_out[column] = reason
        else:
            features.append(column)
    if not wanted:
        left_out |= leaks.leaking_features(sources, features, schema.keep_recodings)
        features = [column for column in features if column not in left_out]
        categories = {column: categories[column] for column in features if column in categories}
        leaks.warn_of_strong_features(sources, features)
    return tuple(features), categories, left_out


def _value_counts(sources: Examples, place: int) -> dict[str, int]:
    """How often each value occurs, under its commonest spelling."""
    codes, words = words_of(sources, place)
    spelt, missing = Counter[str](), missing_among(words)
    for word, count in zip(words, np.bincount(codes[sources.rows]).tolist(), strict=False):
        if count and word not in missing:
            spelt[word] += count
    key = key_of_column(codes[sources.rows], words, sources)
    spellings: dict[str, str] = {}
    counts = Counter[str]()
    for word in sorted(spelt, key=lambda word: (-spelt[word], word)):
        counts[spellings.setdefault(key(word), word)] += spelt[word]
    return dict(counts.most_common())


def _why_not_categorical(column: str, counts: dict[str, int], name: str, rows: int) -> str | None:
    """Why a column of text holds no categories, if it does not."""
    words = list(counts)[:_SAMPLE_SIZE]
    if all(map(is_missing_number, words)):
        return "no values in the sources"
    if _are_booleans(words):
        return None
    if holds_dates(column, words):
        return "dates"
    if (
        loose(column) in _FREE_TEXT_COLUMNS
        or mean(len(w.split()) for w in words) > _MAX_WORDS_PER_LEVEL
    ):
        return "free text"
    if len(counts) <= min(MOST_LEVELS, sum(counts.values()) / 2):
        is_checkbox = sum(counts.values()) < rows  # one mark, and empty cells
        return None if len(counts) > 1 or is_checkbox else "one value in the sources"
    if mean(bool(_NUMBER_WITH_UNIT.fullmatch(word)) for word in words) > 0.5:
        word = next(word for word in words if _NUMBER_WITH_UNIT.fullmatch(word))
        raise InputError(
            f"{name}, column {column!r}: {word!r} is not a number. Save the numbers without their "
            "unit, or leave the column out with --set ignore_columns=NAME."
        )
    if mean(map(is_number, words)) > 0.5 and not all(map(is_number, words)):
        return f"numbers mixed with text such as {next(w for w in words if not is_number(w))!r}"
    return "identifiers or free text"


def _levels(counts: dict[str, int]) -> tuple[str, ...]:
    words = list(counts)[:MOST_NAMED_LEVELS]
    return TRUTHS if _are_booleans(words) else tuple(sorted(words, key=natural_order))


def _are_booleans(words: Sequence[str]) -> bool:
    return {TRUTH_OF.get(folded(word)) for word in words} == set(TRUTHS)
