"""Labels, domains, groups and splits as cells spell them. They are text, never numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.tables.cells import is_missing, is_number
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.errors import InputError, listed

SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "crossval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NUMBERED_SPLITS = {"0": "train", "1": "val", "2": "test"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0{1,2})?")
_CODE = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?|true|false", re.IGNORECASE)
_MOST_CLASSES_OF_ANY_KIND = 20
_FEWEST_MEASUREMENTS = 6


def split_meanings(cells: Iterable[str], schema: TableSchema, source: object) -> dict[str, str]:
    """What a whole column of splits may say. Numbers are clear only where they are 0, 1 and 2."""
    given = {folded(name): split for name, split in schema.split_names.items()}
    if not given and set(map(folded, set(cells))) - {""} == _NUMBERED_SPLITS.keys():
        log.warning(
            "The splits 0, 1 and 2 of %s are read as train, val and test. If they are not, say "
            "what they mean, as in --set split_names=0=train,1=test,2=val.",
            source,
        )
        return SPLITS | _NUMBERED_SPLITS
    return SPLITS | given


def split_name(cell: str, where: str, meanings: Mapping[str, str]) -> str:
    if folded(cell) not in meanings:
        raise InputError(
            f"{where}: {cell!r} is not a split. Write train, val or test, leave the cell empty, or "
            "say what the codes mean, as in --set split_names=0=train,1=test. If the column is "
            "not a split, use --set ignore_columns=NAME."
        )
    return meanings[folded(cell)]


def one_spelling(cells: Sequence[str], role: str) -> list[str]:
    """Give cells that differ only in case or spacing their most common spelling."""
    counts = Counter(cells)
    plain = {cell: _plain(cell) for cell in counts}
    whole = {cell: _WHOLE_NUMBER.fullmatch(cell) for cell in counts if cell}
    if all(whole.values()):  # pandas writes 1 as 1.0 once the column has an empty cell
        plain |= {cell: match[1] for cell, match in whole.items() if match}
    chosen: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell.swapcase())):
        chosen.setdefault(plain[cell].casefold(), plain[cell])
    spelling = {cell: chosen[name.casefold()] for cell, name in plain.items()}
    merged = [f"{cell!r} as {name!r}" for cell, name in spelling.items() if plain[cell] != name]
    if merged:
        log.warning("Some %s names differ only in letter case. Reading %s.", role, listed(merged))
    return [spelling[cell] for cell in cells]


def folded(cell: str) -> str:
    """The same for all spellings of one name."""
    whole = _WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else _plain(cell).casefold()


def _plain(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


class Spelling:
    """Spells names as the run's `classes` do, or else as they were first met in a stream."""

    def __init__(self, classes: Sequence[str] = ()):
        self._are_labels = bool(classes)
        self._names = {folded(name): name for name in classes}
        self._exact = set(classes)

    def __call__(self, cells: Sequence[str]) -> list[str]:
        names = {cell: self._name(cell) for cell in dict.fromkeys(cells)}
        return [names[cell] for cell in cells]

    def _name(self, cell: str) -> str:
        if cell in self._exact:
            return cell
        if self._are_labels and is_missing(cell):
            return self._names.get(folded(cell), "")
        key = folded(cell)
        return self._names.setdefault(key, key if _WHOLE_NUMBER.fullmatch(cell) else _plain(cell))


def nested(levels: Sequence[np.ndarray]) -> np.ndarray:
    """OUTER/INNER for each row, or "" if a level is not known."""
    if len(levels) == 1:
        return levels[0]
    plain = [[m[1] if (m := _WHOLE_NUMBER.fullmatch(c)) else c for c in cells] for cells in levels]
    rows = zip(*plain, strict=True)
    return np.array(["/".join(row) if all(row) else "" for row in rows], object)


def known_labels(cells: Sequence[str], schema: TableSchema) -> Sequence[str]:
    """Among codes such as 0 and 1, NA means unlabelled. Among words, it may be one of them."""
    counts = Counter(filter(None, cells))
    gaps = [cell for cell in counts if is_missing(cell)]
    if not gaps or schema.labels_as_written:
        return cells
    others, shown = counts.keys() - gaps, listed(map(repr, gaps))
    if len(others) < 2 or not all(map(_CODE.fullmatch, others)):
        log.warning("The label %s is read as a class. If it means unknown, empty its cells.", shown)
        return cells
    log.warning(
        "%d rows have the label %s, and are read as unlabelled. To make it a class, use "
        "--set labels_as_written=true.",
        *(sum(counts[gap] for gap in gaps), shown),
    )
    return ["" if cell in gaps else cell for cell in cells]


def refuse_measurements(classes: Sequence[str], counts: np.ndarray, column: str | None) -> None:
    """Stop at labels that are many fractions, or many numbers that often occur once."""
    if len(classes) < _FEWEST_MEASUREMENTS or not all(map(is_number, classes)):
        return
    has_fractions = not all(map(_WHOLE_NUMBER.fullmatch, classes))
    are_many, are_rare = len(classes) > _MOST_CLASSES_OF_ANY_KIND, np.mean(counts <= 1) > 0.25
    if has_fractions + are_many + int(are_rare) >= 2:
        raise InputError(
            f"The label{f' {column!r}' if column else ''} is continuous: it has {len(classes):,} "
            f"different numbers, such as {classes[len(classes) // 2]}, and pyro-dg predicts "
            "classes. Cut it into a few classes, or choose another with --set label_column=NAME. "
            "If each number is a class, use --set labels_as_written=true."
        )
