"""What a single cell says: its text, or its number as spreadsheets write numbers."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

_NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?"}
_NO_NUMBER = {*_NO_VALUE, "none", "-", "--", ".", "\u2013", "\u2014", "n.a.", "missing"}
_ELEMENTS = {"K", "Li", "Ca", "Mg", "Cl", "Al", "Fe", "Zn", "Cu"}
_MOST_GRADES = 10
_SPACE_GROUPS = " '\u2019\u00a0\u202f"
_PLAIN_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")
_AS_ACCOUNTANTS_WRITE = re.compile(r"\((\d.*)\)|(\d.*)-")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_SPACE_GROUPS}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


def clean(cell: str) -> str:
    """A cell without the spaces, visible or not, around it."""
    return cell.strip().strip("\ufeff\u200b").strip()


def text_of(value: object) -> str:
    """A cell of any type as a text table would spell it."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return clean(str(value))


def distinct(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Each cell's place among the column's values, of which the last is "" for missing ones."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists cannot be hashed
        codes, values = pd.factorize(column.map(str, na_action="ignore"))
    return codes, [*np.asarray(values, dtype=None if values.dtype.kind == "f" else object), ""]


def texts(column: pd.Series) -> np.ndarray:
    """A column as an array of Python strings, with "" for empty cells."""
    codes, values = distinct(column)
    return np.array([text_of(value) for value in values], dtype=object)[codes]


def is_missing(cell: str) -> bool:
    """Among words, where "none" may be an answer."""
    return cell.casefold() in _NO_VALUE


def missing_among(words: Collection[str]) -> set[str]:
    """Those of a column's words that mean no value. Beside other elements, Na is sodium."""
    sodium = set() if _ELEMENTS.isdisjoint(words) else {"Na"}
    return set(filter(is_missing, words)) - sodium


def is_missing_number(cell: str) -> bool:
    return cell.casefold() in _NO_NUMBER


def number_of(cell: str, mark: str) -> float | None:
    """None unless the cell is a number with this decimal mark."""
    other = "," if mark == "." else "."
    cell = cell.translate(_PLAIN_SIGNS)
    if cell.endswith((")", "-")) and (negative := _AS_ACCOUNTANTS_WRITE.fullmatch(cell)):
        cell = f"-{negative[1] or negative[2]}"
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(f"[{other}{_SPACE_GROUPS}]", "", cell)
    if other in cell or "_" in cell:  # Python reads 1_2 as 12
        return None
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return any(number_of(cell, mark) is not None for mark in ".,")


def are_numbers(cells: Iterable[str]) -> bool:
    """Whether a column is meant as numbers. One that is must then be right in every cell."""
    filled = [cell for cell in cells if not is_missing_number(cell)]
    words = [cell for cell in filled if not is_number(cell)]
    are_grades = len(set(words)) < len(words) and len(set(filled)) <= _MOST_GRADES  # 1, 2, 3+
    return bool(filled) and 2 * len(words) <= len(filled) and not are_grades
