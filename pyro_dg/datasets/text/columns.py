"""Which columns of a table hold text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean
from unicodedata import east_asian_width

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.tables.cells import are_numbers, is_missing
from pyro_dg.datasets.tables.columns import Columns, loose
from pyro_dg.datasets.tables.dates import holds_dates
from pyro_dg.datasets.tables.files import TableSource, open_table
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.identifiers import is_named_for_people
from pyro_dg.datasets.text.schema import TEXT, TextSchema
from pyro_dg.datasets.vectors.files import first_table
from pyro_dg.errors import InputError, listed, quoted

_NAMES = (
    *(TEXT, "texts", "review", "reviewtext", "sentence", "document", "message", "body", "content"),
    *("note", "notes", "comment", "comments", "description", "abstract", "report", "tweet"),
)
_FEWEST_WORDS = 3
_MOST_WORDS_OF_A_CATEGORY = 4
_SAMPLE_SIZE = 100


class TextColumns:
    """A first look at a table, or at examples that were made of a DataFrame."""

    def __init__(self, source: TableSource | Examples, schema: TextSchema):
        self.schema, samples = schema, []
        roles: dict[str, int] = {}
        if isinstance(source, Examples):
            self.columns = Columns("the data", source.features, schema)
            levels = (source.levels.get(name, ()) for name in source.features)
            samples = [list(words[:_SAMPLE_SIZE]) for words in levels]
        elif isinstance(source := first_table(source), Path) and source.suffix in ARRAY_SUFFIXES:
            self.columns = Columns(source, (), schema)
        else:
            table = open_table(source, schema)
            self.columns, samples = table.columns, table.samples
            roles = self.columns.likely_roles()
        self.samples: Mapping[str, Sequence[str]] = {
            self.columns.names[column]: [cell for cell in samples[column] if not is_missing(cell)]
            for column in self.columns.candidates(roles)
        }

    def likely(self) -> list[str]:
        """By their looks. An empty column with a telling name counts where there is no other."""
        found = [name for name, cells in self.samples.items() if _holds_text(name, cells)]
        asked_for = set(map(loose, self.schema.feature_columns))
        for preferred in (asked_for.__contains__, TEXT.__eq__):
            found = [name for name in found if preferred(loose(name))] or found
        return found or [n for n, cells in self.samples.items() if loose(n) in _NAMES and not cells]

    def chosen(self) -> tuple[str, ...]:
        """As the table spells them. A run on text alone takes new text under any name."""
        columns, named = self.columns, self.schema.text_column
        may_differ = self.schema.is_new_data and not self.schema.other_columns
        if named and (any(map(columns.matches, named)) or not may_differ):
            return tuple(columns.names[columns.index(name)] for name in named)
        found = self.likely()
        if len(found) > 1:
            raise InputError(
                f"In {columns.path}, each of {listed(found)} could be the text. Choose one with "
                f"--set text_column=NAME, or join them with --set "
                f"{quoted('text_column=' + ','.join(found))}."
            )
        if not found:
            raise InputError(
                f"{columns.path} has no column of text among: {listed(columns.names) or 'none'}. "
                f"Fill in a column named {TEXT!r}, or choose one with --set text_column=NAME."
            )
        return tuple(found)


def _holds_text(name: str, cells: Sequence[str]) -> bool:
    if not cells or are_numbers(cells) or is_named_for_people(name):
        return False
    words, are_distinct = mean(map(_word_count, cells)), 2 * len(set(cells)) > len(cells)
    are_phrases = words >= _FEWEST_WORDS and are_distinct and not holds_dates(name, cells)
    return are_phrases or words > _MOST_WORDS_OF_A_CATEGORY or loose(name) in _NAMES


def _word_count(cell: str) -> float:
    """Chinese and Japanese have no spaces, and about two characters to a word."""
    start = cell[:200]
    return len(start.split()) + sum(east_asian_width(letter) == "W" for letter in start) / 2
