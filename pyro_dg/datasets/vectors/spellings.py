"""Whether letter case tells a column's categories apart, as in the genotypes AA, Aa and aa."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import islice

import numpy as np

from pyro_dg.datasets.association import p_of_class
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.tables.names import folded

Key = Callable[[str], str]
"""Gives the same for all spellings of one category."""

_LEAST_SHARE = 0.05
_LONGEST_SYMBOL = 2
_MOST_JUDGED = 100
_TELLING_LEVEL = 1e-4


def key_of_levels(levels: Collection[str]) -> Key:
    """A run's categories show for themselves whether their case matters."""
    return _with_case if len(set(map(folded, levels))) < len(levels) else folded


def key_of_column(codes: np.ndarray, words: Sequence[str], sources: Examples) -> Key:
    """`codes` holds the place among `words` of each source's value."""
    families: dict[str, Counter[str]] = defaultdict(Counter)
    places = defaultdict(list)
    for place, count in enumerate(np.bincount(codes).tolist()):
        if count > 1:
            families[folded(words[place])][_with_case(words[place])] += count
            places[_with_case(words[place])].append(place)
    for family in islice((each for each in families.values() if len(each) > 1), _MOST_JUDGED):
        (usual, most), *others = family.most_common()
        for spelling, count in others:
            is_spelt_so, is_usual = (np.isin(codes, places[each]) for each in (spelling, usual))
            if not np.intersect1d(sources.d[is_spelt_so], sources.d[is_usual]).size:
                continue  # each site has its own habit
            if count >= _LEAST_SHARE * most and (_is_symbol(spelling) or _is_symbol(usual)):
                return _with_case
            either = is_spelt_so | is_usual
            p = p_of_class(is_spelt_so[either], sources.strata[either], sources.d[either])
            if p < _TELLING_LEVEL:
                return _with_case
    return folded


def _with_case(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).split())


def _is_symbol(spelling: str) -> bool:
    """Unlike a word, which people write as oslo, Oslo or OSLO."""
    as_words = (spelling.lower(), spelling.upper(), spelling.title(), spelling.capitalize())
    return sum(map(str.isalpha, spelling)) <= _LONGEST_SYMBOL or spelling not in as_words
