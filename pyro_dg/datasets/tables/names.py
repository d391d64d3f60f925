"""Labels, domains, groups and splits as cells spell them. They are text, never numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from pyro_dg.console import log
from pyro_dg.errors import InputError, listed

SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "crossval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0{1,2})?")


def split_name(cell: str, where: str) -> str:
    if cell.casefold() not in SPLITS:
        raise InputError(
            f"{where}: {cell!r} is not a split. Write train, val or test, or leave the cell "
            "empty. If the column is not a split, use --set ignore_columns=NAME."
        )
    return SPLITS[cell.casefold()]


def one_spelling(cells: Sequence[str], role: str) -> list[str]:
    """Give cells that differ only in case or spacing their most common spelling."""
    counts = Counter(cells)
    plain = {cell: " ".join(unicodedata.normalize("NFC", cell).split()) for cell in counts}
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
