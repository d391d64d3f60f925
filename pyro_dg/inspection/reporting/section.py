"""What the report is made of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from pyro_dg.inspection.tables import SummaryTable

_FOLDERS = re.compile(r"(?:^|(?<=:))(?:~|[A-Za-z]:)?(?:[/\\].*)?[/\\](?=.)", re.DOTALL)


@dataclass(frozen=True)
class Section:
    title: str
    caption: str = ""
    figure: Figure | None = None
    tables: Sequence[SummaryTable] = ()
    remarks: Sequence[tuple[str, str]] = ()
    """Each with its tone: "note", "fault" or "healthy"."""


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> SummaryTable:
    return SummaryTable("", header, rows)


def without_folders(text: str) -> str:
    """An absolute path, also after a prefix as in hf:PATH, cut down to its last name."""
    return _FOLDERS.sub("", text)
