"""What the report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from pyro_dg.inspection.tables import SummaryTable


@dataclass(frozen=True)
class Section:
    title: str
    caption: str = ""
    figure: Figure | None = None
    tables: Sequence[SummaryTable] = ()
    remarks: Sequence[tuple[str, str]] = ()
    """Each with its tone: "note", "caution", "fault" or "healthy"."""


@dataclass(frozen=True)
class Chapter:
    title: str
    parts: Sequence[tuple[str, Sequence[Section]]] = ()
    """Each with the name of its run, or with "" if it is of all."""
    folded: Sequence[tuple[str, Sequence[Section]]] = ()
    """Parts that the reader has to open."""
    fold_title: str = ""


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> SummaryTable:
    return SummaryTable("", header, rows)
