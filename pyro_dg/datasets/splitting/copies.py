"""Telling copies of one example from inputs that are equal by chance, as in a coarse table."""

import numpy as np
import pandas as pd

from pyro_dg.datasets.association import chi_square_tail
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.splitting.settings import EqualInputs
from pyro_dg.datasets.storage.fingerprint import input_digests
from pyro_dg.datasets.tables.names import folded

_EXCESS = 3.0
"""A table holds copies if its rows recur this many times as much as chance explains."""
_EXCESS_WITH_OTHER_LABELS = 20.0
_FEW_ROWS = 12
"""So few distinct rows, each several times over, are the levels of a factor."""
_COMMON = 12
"""A row that occurs this often, and about as often as expected, is no copy in any table."""
_WORDS_OF_NO_STOCK_PHRASE = 15
_FEW_COUNTED = 5
_MOST_CUTS = 32
_NEGLIGIBLE = 1e-6
_FEW_MATCHES = 0.05
_PLAUSIBLE = 0.01


def copy_numbers(examples: Examples, equal_inputs: EqualInputs) -> np.ndarray:
    """A number that an example shares with its copies, or UNKNOWN if it has none."""
    inputs = input_numbers(examples)
    has_equal = np.bincount(inputs)[inputs] > 1
    return np.where(has_equal & ~recur_by_chance(examples, inputs, equal_inputs), inputs, UNKNOWN)


def input_numbers(examples: Examples) -> np.ndarray:
    """Equal where the inputs are, or their texts, unless those may be stock phrases."""
    inputs = np.array(input_digests(examples), object)
    if examples.texts is not None and examples.digests is not None:
        codes, texts = pd.factorize(np.array(list(map(folded, examples.texts)), object))
        is_long = np.array([len(text.split()) >= _WORDS_OF_NO_STOCK_PHRASE for text in texts], bool)
        inputs = np.where((is_long & (np.bincount(codes) < _COMMON))[codes], texts[codes], inputs)
    return pd.factorize(inputs)[0]


def recur_by_chance(
    examples: Examples, inputs: np.ndarray, equal_inputs: EqualInputs
) -> np.ndarray:
    """A mask of the examples that another may equal without being a copy.

    `inputs` are the `input_numbers`. Where none recurs, a further equal one is hardly chance.
    """
    _, firsts, counts = np.unique(inputs, return_index=True, return_counts=True)
    if equal_inputs != "auto" or (counts == 1).all():
        return np.full(len(examples), equal_inputs == "chance")
    is_blank = np.zeros(len(counts), bool)
    is_blank[counts > 1] = [_is_blank(examples.store[r]) for r in examples.rows[firsts[counts > 1]]]
    if not _are_rows(examples):
        return is_blank[inputs]
    expected = _expected_equals(examples.inputs(firsts), counts)
    if not _holds_copies(counts, expected, _equals_agree(inputs, examples.y)):
        return np.ones(len(examples), bool)
    return (is_blank | ((counts >= _COMMON) & (counts <= _EXCESS * expected)))[inputs]


def match_by_chance(examples: Examples, matches: int, others: int) -> bool:
    """Whether rounding explains that so few of a table's rows are among that many `others`."""
    count = len(examples)
    if not _are_rows(examples) or not 0 < matches <= _FEW_MATCHES * count:
        return False
    expected = np.full(count, float(others))
    for column in examples.inputs().T:  # if the columns were independent
        expected *= (_equals(column, np.ones(count)) - 1) / (count - 1)
        if expected.max() < _NEGLIGIBLE:
            break
    # The chance that a Poisson count is below `matches`.
    fewer = chi_square_tail(2 * matches, 2 * expected.sum())
    return 1 - fewer > _PLAUSIBLE


def _are_rows(examples: Examples) -> bool:
    """Chance is judged column by column, for flat inputs of any kind."""
    return len(examples.shape) == 1


def _holds_copies(counts: np.ndarray, expected: np.ndarray, labels_agree: bool) -> bool:
    if len(counts) <= min(_FEW_ROWS, counts.sum() / 4):
        return False
    # Logarithms, so that one very common row does not outweigh all others.
    excess = _EXCESS if labels_agree else _EXCESS_WITH_OTHER_LABELS
    if counts @ np.log(counts) > excess * counts @ np.log1p(expected):
        return True
    # In a sample of any distribution, the number of rows that occur k times varies smoothly with k.
    rows = np.bincount(counts, minlength=counts.max() + 2)
    smooth = np.sqrt((rows[1:-2] + _FEW_COUNTED) * (rows[3:] + _FEW_COUNTED))
    return labels_agree and bool((rows[2:-1] > _EXCESS * smooth).any())


def _equals_agree(inputs: np.ndarray, y: np.ndarray) -> bool:
    """Whether equal inputs differ in their labels far less often than any two examples do."""
    counts, shares = np.bincount(inputs), np.unique(y, return_counts=True)[1] / len(y)
    alike = np.bincount(inputs, _equals(inputs * (y.max() + 2) + y, np.ones(len(y))) - 1)
    pairs = counts * (counts - 1)
    return bool(1 - np.mean(alike[pairs > 0] / pairs[pairs > 0]) <= (1 - shares @ shares) / 4)


def _is_blank(x: np.ndarray) -> bool:
    """Such as a silence, an image of one colour or a row of zeros."""
    lines = np.nan_to_num(x).reshape(len(x) if x.ndim > 1 else 1, -1)
    return bool((lines == lines[:, :1]).all())


def _expected_equals(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each distinct row, how many others would equal it by chance."""
    total = counts.sum()
    expected = np.full(len(rows), total - 1.0)
    for column in rows.T:  # if the columns were independent
        expected *= _equals(column, counts) / total
        if expected.max() < _NEGLIGIBLE:
            break
    # Real columns are not, as the indicators of one category show. So cut the rows in two as
    # well: where some share only the left part and some only the right, some will share both.
    blocks = np.array_split(rows, min(_MOST_CUTS, rows.shape[1]), axis=1)
    hashes = np.stack([_hashed(block, seed) for seed, block in enumerate(blocks)]).cumsum(0)
    for left in hashes[:-1]:
        only_left, only_right = (_equals(h, counts) - counts for h in (left, hashes[-1] - left))
        neither = total - counts - only_left - only_right
        expected = np.maximum(expected, only_left * only_right / np.maximum(neither, 1))
    return expected


def _equals(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many rows have each one's value, itself included."""
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    return np.bincount(codes, counts)[codes]


def _hashed(block: np.ndarray, seed: int) -> np.ndarray:
    weights = np.random.default_rng(seed).integers(2**63, size=block.shape[1], dtype=np.uint64)
    return block.astype(np.float32).view(np.uint32) @ (weights * 2 + 1)
