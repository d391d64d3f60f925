"""Labels, domains, groups and splits as cells spell them. They are text, never numbers."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.tables.cells import is_missing
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.errors import InputError, listed

SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "crossval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0{1,2})?")
_LETTERS = re.compile(r"[^\W\d_]+")
_USUAL_CASE = re.compile(r"a+|A+|Aa+|.*aaa.*")
"""Of a word with each letter written as A or a. The last is as in McDonald."""
_MIN_WORD_LENGTH = 3
_MIN_SHARE_OF_ODD_CASE = 0.2


def split_meanings(cells: Iterable[str], schema: TableSchema, source: object) -> dict[str, str]:
    """What a whole column of splits may say. Data sets number their splits in all orders."""
    meanings = SPLITS | {folded(name): split for name, split in schema.split_codes().items()}
    codes = sorted(set(map(folded, set(cells))) - meanings.keys())
    if schema.is_new_data:  # all of which is scored
        return meanings | dict.fromkeys(codes, "")
    if len(codes) == 3 and all(map(str.isdecimal, codes)) and not schema.split_names:
        raise InputError(
            f"The splits of {source} are numbered, which does not say what they are. If they are "
            f"train, val and test in this order, use --set split_names={codes[0]}=train,"
            f"{codes[1]}=val,{codes[2]}=test. If they are folds, name the column in ignore_columns."
        )
    return meanings


def split_name(cell: str, where: str, meanings: Mapping[str, str]) -> str:
    if folded(cell) not in meanings:
        raise InputError(
            f"{where}: {cell!r} is not a split. Write train, val or test, leave the cell empty, or "
            "say what the codes mean, as in --set split_names=0=train,1=test. If the column is "
            "not a split, use --set ignore_columns=NAME."
        )
    return meanings[folded(cell)]


def nested(levels: Sequence[np.ndarray]) -> np.ndarray:
    """OUTER/INNER for each row, or "" if a level is not known."""
    if len(levels) == 1:
        return levels[0]
    plain = [[m[1] if (m := WHOLE_NUMBER.fullmatch(c)) else c for c in cells] for cells in levels]
    rows = zip(*plain, strict=True)
    return np.array(["/".join(row) if all(row) else "" for row in rows], object)


def folded(cell: str) -> str:
    """The same for all spellings of one name."""
    whole = WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else _plain(cell).casefold()


def is_stray(count: int, usual: int) -> bool:
    """Whether a spelling is too rare, beside a usual one, to be meant as a name of its own."""
    return count <= max(2, usual / 50) and 4 * count <= usual


def one_spelling(
    cells: Sequence[str],
    role: str,
    schema: TableSchema | None = None,
    weights: Sequence[int] | None = None,
) -> list[str]:
    """Give all spellings of a name its commonest. Without a `schema`, case never matters."""
    if role == "class" and schema and schema.outcome == "number":
        return list(cells)
    counts = Counter(cells if weights is None else ())
    for cell, weight in zip(cells, weights or (), strict=False):
        counts[cell] += weight
    plain = {cell: _plain(cell) for cell in counts}
    named = (cell for cell in counts if cell and not (role == "class" and is_missing(cell)))
    whole = {cell: WHOLE_NUMBER.fullmatch(cell) for cell in named}
    if all(whole.values()):  # pandas writes 1 as 1.0 once the column has an empty cell
        plain |= {cell: match[1] for cell, match in whole.items() if match}
    variants = defaultdict[str, Counter[str]](Counter)
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell.swapcase())):
        variants[plain[cell].casefold()][plain[cell]] += counts[cell]
    apart = _kept_apart(variants, role, schema) if schema else set()
    usual = {key: next(iter(names)) for key, names in variants.items()}
    merged = {n: usual[n.casefold()] for n in plain.values() if n not in apart}
    if changes := [f"{name!r} as {other!r}" for name, other in merged.items() if name != other]:
        log.info("Reading the %s %s.", role, listed(changes))
    spelling = {cell: merged.get(name, name) for cell, name in plain.items()}
    return [spelling[cell] for cell in cells]


class Spelling:
    """Spells the names in a stream as they were first met, since the commonest is not known."""

    def __init__(self, schema: TableSchema | None = None):
        self._case = schema.name_case if schema else "ignore"
        self._names: dict[str, str] = {}

    def __call__(self, cells: Sequence[str]) -> list[str]:
        names = {cell: self._name(cell) for cell in dict.fromkeys(cells)}
        return [names[cell] for cell in cells]

    def _name(self, cell: str) -> str:
        if WHOLE_NUMBER.fullmatch(cell):
            return folded(cell)
        if self._case == "keep" or (self._case == "auto" and _has_odd_case(cell)):
            return _plain(cell)
        return self._names.setdefault(folded(cell), _plain(cell))


def _kept_apart(variants: Mapping[str, Counter[str]], role: str, schema: TableSchema) -> set[str]:
    """The spellings that are names of their own, though another differs only in letter case."""
    rivals = [names for names in variants.values() if len(names) > 1]
    everyone = {name for names in rivals for name in names}
    if not rivals or schema.name_case != "auto":
        return everyone if schema.name_case == "keep" else set()
    smallest = 0.0
    if role == "group":
        if sum(map(_has_odd_case, _each_name(variants))) >= _MIN_SHARE_OF_ODD_CASE * len(variants):
            return everyone
        # The spellings of one patient share the rows of one.
        sizes = [names.total() for key, names in variants.items() if key and len(names) == 1]
        smallest = 1.5 * median(sizes or [0])
    has_words = any(_is_word(key) for key in variants if not is_missing(key))
    apart = set(schema.classes) if role == "class" else set()
    for names in rivals:
        (first, most), *others = names.most_common()
        frequent = [first, *(name for name, count in others if not is_stray(count, most))]
        if len(frequent) == 1 or is_missing(first):
            continue
        is_odd = any(map(_has_odd_case, frequent))
        if is_odd and role == "group":
            apart.update(frequent)
        elif is_odd or not (has_words or others[0][1] == 1 or names.total() < smallest):
            _require_name_case(role, {name: names[name] for name in frequent}, schema)
    return apart


def _require_name_case(role: str, counts: dict[str, int], schema: TableSchema) -> None:
    if schema.is_draft:
        raise InputError(
            f"Some {role} names differ only in letter case, and each is frequent: "
            f"{listed(f'{name!r} ({count:,} times)' for name, count in counts.items())}. Use "
            "--set name_case=keep if they are different, or --set name_case=ignore if they are one."
        )


def _each_name(variants: Mapping[str, Counter[str]]) -> list[str]:
    return [next(iter(names)) for names in variants.values()]


def _has_odd_case(name: str) -> bool:
    """As aB1 and AaBb have, which nobody writes by accident."""
    words = _LETTERS.findall(name)
    cases = ("".join("A" if letter.isupper() else "a" for letter in word) for word in words)
    return not all(map(_USUAL_CASE.fullmatch, cases))


def _is_word(name: str) -> bool:
    return any(len(w) >= _MIN_WORD_LENGTH and len(set(w)) > 1 for w in _LETTERS.findall(name))


def _plain(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())
