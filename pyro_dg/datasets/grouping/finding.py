"""The groups of a table's rows, from all columns that show them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import UNKNOWN, Examples, number_names
from pyro_dg.datasets.grouping.comparing import RowComparer
from pyro_dg.datasets.grouping.judging import Candidate, groups_in
from pyro_dg.datasets.grouping.reading import identifiers_in
from pyro_dg.datasets.labels.numbers import with_numbers
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.tables.columns import Columns, TableSchema, loose
from pyro_dg.datasets.tables.identifiers import is_named_like_an_id, is_part_of_a_name
from pyro_dg.errors import InputError

_ROWS_SAMPLED = 1000
_MOST_NUMERIC_CANDIDATES = 50
"""More columns of whole numbers than this are counts or pixels."""
_FEWEST_VALUES = 5


@dataclass
class Found:
    groups: np.ndarray
    columns: list[str] = field(default_factory=list)
    """Those that gave the groups, beside the one that was named for it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The columns that say who a row is, and so are no features."""

    @property
    def settled(self) -> dict[str, tuple[str, ...]]:
        return {"found_groups": tuple(self.columns)}


def with_found_groups(collected: Collected, draft: TableSchema) -> Collected:
    """For feature vectors, whose own columns may show the groups too."""
    examples = collected.items
    columns = dict(_feature_columns(examples, draft)) | collected.identifiers
    found = find_groups(examples, columns, draft, collected.layout.get("group_column"))
    return replace(
        collected,
        items=replace(examples, groups=found.groups),
        left_out=found.left_out | collected.left_out,
        settled=collected.settled | found.settled,
    )


def with_groups_of_files(
    collected: Collected, chunks: Sequence[Mapping[str, np.ndarray]], draft: TableSchema
) -> Collected:
    """For a manifest's records, by the cells that they were read from."""
    if not (columns := identifiers_in(chunks)):
        return collected
    records = collected.items
    found = find_groups(collected.named(), columns, draft, collected.layout.get("group_column"))
    pairs = zip(records, found.groups.tolist(), strict=True)
    grouped = [record._replace(group=group) for record, group in pairs]
    return replace(collected, items=grouped, settled=collected.settled | found.settled)


def find_groups(
    examples: Examples, columns: Mapping[str, np.ndarray], draft: TableSchema, named: str | None
) -> Found:
    """Rows that share a person in any column are one group. `named` gave the examples' own."""
    if draft.outcome == "number" and columns:
        examples = with_numbers(examples, draft.for_inputs())
    found, comparer = Found(examples.groups), RowComparer(examples)
    # Strangers share a first name or a surname, so only the whole name shows a person.
    parts = list(filter(is_part_of_a_name, columns))
    found.left_out = dict.fromkeys(parts, "an identifier")
    columns = {name: cells for name, cells in columns.items() if name not in parts} | (
        {parts[0]: _whole_names([columns[name] for name in parts])} if parts else {}
    )
    # People by name first, then text, from the finest: what merely goes with them then shows so.
    candidates = sorted(
        (Candidate.of(name, cells) for name, cells in columns.items()),
        key=lambda c: (not c.names_people, c.name in parts, c.is_numeric, -len(c.values)),
    )
    is_given = draft.group_column or getattr(draft, "group_pattern", None)
    known = number_names(found.groups)[0] if candidates else examples.y
    for column in candidates:
        if column.names_people or _renames(column, known):
            found.left_out[column.name] = "an identifier"
        if parts == [column.name] and (known != UNKNOWN).any():
            continue
        if is_given or (groups := groups_in(column, known, comparer)) is None:
            continue
        if not column.is_numeric or column.is_serial:
            found.left_out[column.name] = "an identifier"
        joined = joined_groups(found.groups, groups)
        if _largest_share(joined) <= max(0.5, *map(_largest_share, (found.groups, groups))):
            found.groups, known = joined, number_names(joined)[0]
            found.columns += parts if column.name in parts else [column.name]
        elif (
            column.name not in parts
            and column.names_people
            and (found.columns or loose(named or "").startswith("group"))
        ):
            other = found.columns[0] if found.columns else named
            raise InputError(
                f"Each of {other!r} and {column.name!r} could be the group that no split may "
                "divide, and together they link most rows. Choose one with --set group_column=NAME."
            )
    return found


def _whole_names(parts: Sequence[np.ndarray]) -> np.ndarray:
    rows = zip(*(Candidate.of("", cells).cells for cells in parts), strict=True)
    return np.array([" ".join(row).strip() for row in rows], object)


def _feature_columns(examples: Examples, draft: TableSchema) -> Iterator[tuple[str, np.ndarray]]:
    """Text and whole numbers, unless the user has said what they are."""
    columns = Columns("", examples.features, draft)
    meant = (*draft.feature_columns, *draft.category_columns)
    taken = columns.ignored | {place for name in meant for place in columns.matches(name)}
    whole = _whole_columns(examples) if examples.features else ()
    for place, name in enumerate(examples.features):
        if place in taken:
            continue
        if name in examples.levels:
            codes = examples.store[examples.rows, place].astype(int)
            yield name, np.array(examples.levels[name], object)[codes]
        elif place in whole and (
            len(whole) <= _MOST_NUMERIC_CANDIDATES or is_named_like_an_id(name)
        ):
            yield name, examples.store[examples.rows, place]


def _whole_columns(examples: Examples) -> Collection[int]:
    head = examples.inputs(slice(_ROWS_SAMPLED))
    return set(np.flatnonzero(~(head % 1 > 0).any(0)).tolist())


def _renames(column: Candidate, groups: np.ndarray) -> bool:
    """Whether a column of text has a value of its own for each group, as a name does."""
    count, combinations = len(column.values), column.count_with(groups)
    if column.is_numeric or count < _FEWEST_VALUES:
        return False
    return 0.9 * combinations <= min(count, groups.max() + 1) and combinations >= 0.9 * count


def joined_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected components, each under a name from `first` if it has one."""
    if (first == "").all():
        return second.astype(str)
    from scipy.sparse import coo_array, csgraph  # slow to import

    (a, a_names), (b, b_names) = number_names(first), number_names(second)
    names, b = np.array([*a_names, *b_names, ""]), np.where(b == UNKNOWN, b, b + len(a_names))
    is_link = (a != UNKNOWN) & (b != UNKNOWN)
    links = coo_array((np.ones(is_link.sum()), (a[is_link], b[is_link])), (len(names),) * 2)
    _, components = csgraph.connected_components(links, directed=False)
    _, leaders = np.unique(components, return_index=True)
    return names[leaders[components[np.where(a == UNKNOWN, b, a)]]]


def _largest_share(groups: np.ndarray) -> float:
    return max(pd.Series(groups[groups != ""]).value_counts(), default=0) / len(groups)
