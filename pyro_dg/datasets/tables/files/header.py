"""Where a table's header and its data begin, in delimited text or a sheet."""

from collections.abc import Sequence
from typing import NamedTuple

from pyro_dg.datasets.tables.columns import TableSchema, loose
from pyro_dg.datasets.tables.files.top import Top, has_number, width
from pyro_dg.errors import InputError, listed

_FEWEST_ROWS, _MOST_ROWS = 30, 200
_CELLS_SAMPLED = 2**13
_LONGEST_NAME = 200


class Header(NamedTuple):
    """Rows are counted from 1."""

    names: list[str]
    row: int
    """0 if the table has no header."""
    data_row: int


def is_enough(rows: int, cells: int, last_row: int, schema: TableSchema) -> bool:
    """Whether so many filled rows and cells show a table's layout. A wide one gives fewer rows."""
    given = max(schema.header_row or 0, schema.data_row or 0)
    wanted = _FEWEST_ROWS if cells > _CELLS_SAMPLED else _MOST_ROWS
    return rows >= wanted and last_row >= (given + wanted if given else 0)


def likely_row(top: Top, schema: TableSchema) -> int:
    """The first row that has a known name, and that is no title: not narrower than the data."""
    numbers, rows, known = list(top.rows), [*top.rows.values(), []], _known(schema)

    def rank(place: int) -> tuple[bool, bool]:
        row, below = rows[place : place + 2]
        # Far down, a known word is more likely a value.
        has_name = _count(row, known) > 0 and (
            place < _FEWEST_ROWS or has_number(below) > has_number(row)
        )
        # R's header is one short. A title may be too, but then no numbers follow it.
        is_of_r = place == 0 and 1 < width(row) == top.usual_width - 1 and has_number(below)
        return has_name, width(row) >= top.usual_width or is_of_r

    found = numbers[0 if all(rank(0)) else max(range(len(numbers)), key=rank)]
    if not (given := schema.header_row) or given not in top.rows:
        return found
    is_plain = _has_wanted_names(top.rows[found], schema)
    return found if is_plain and not _has_wanted_names(top.rows[given], schema) else given


def known_names(row: Sequence[str], schema: TableSchema) -> int:
    return _count(row, _known(schema))


def find_header(top: Top, row: int, schema: TableSchema, source: object) -> Header:
    """`row` is the likely one."""
    if _has_wanted_names(top.rows[row], schema):
        # A run's settings do not hold for a new file that has the run's names in another row.
        return _at(top, row, schema.data_row if schema.header_row in (None, row) else None)
    if schema.header_row:
        if schema.header_row != row:
            raise InputError(f"Row {schema.header_row} of {source} is empty. Correct header_row.")
        return _at(top, row, schema.data_row)
    if schema.header_row == 0 or (schema.column_names and not top.holds_headings(row)):
        return _without_header(top, schema, source)
    if not _is_data(top, row, schema):
        return _at(top, _past_metadata(top, row, schema), schema.data_row)
    if schema.has_optional_roles and not schema.feature_columns:  # no name would be used
        return _without_header(top, schema, source)
    raise InputError(
        f"The header of {source} is missing: row {row} holds values. Name its "
        f"{_column_count(top, row)} columns in order, as in --set column_names=time,a,b,label, or "
        "have them called column1, column2 and so on with --set header_row=0. If those values "
        f"are names, use --set header_row={row}."
    )


def _is_data(top: Top, number: int, schema: TableSchema) -> bool:
    if not top.holds_values(number) or top.holds_numbered_names(number):
        return False
    known, row = _known(schema), top.rows[number]
    return all(top.recurs(number, c) for c, cell in enumerate(row) if loose(cell) in known)


def _past_metadata(top: Top, number: int, schema: TableSchema) -> int:
    """A logger's first lines may be as wide as its data, but are not all names."""
    row = top.rows[number]
    if known_names(row, schema) or not (has_number(row) or width(row) > top.usual_width):
        return number
    for later in top.below(number):
        if top.holds_values(later):
            break
        if top.holds_names(later) and top.holds_headings(later):
            return later
    return number


def _at(top: Top, number: int, data_row: int | None) -> Header:
    if data_row is None:
        data_row = number + 1
        for later in top.below(number):
            if not top.holds_headings(later):
                break
            data_row = later + 1
    elif data_row <= number:
        raise InputError(
            f"data_row is {data_row}, but the header is row {number}. Give a later one."
        )
    return Header(top.rows[number][: width(top.rows[number])], number, data_row)


def _without_header(top: Top, schema: TableSchema, source: object) -> Header:
    # Above words, only a single cell can be told for a title.
    least = top.usual_width if top.number_columns else min(top.usual_width, 2)
    rows = (n for n, row in top.rows.items() if top.holds_values(n) or width(row) >= least)
    first = schema.data_row or next(rows)
    count = _column_count(top, first)
    names = list(schema.column_names) or [f"column{place + 1}" for place in range(count)]
    # For a run, a file may lack the last columns, such as the label, unless they are features.
    needed = set(map(loose, schema.feature_columns or names))
    if count > len(names) or not needed <= set(map(loose, names[:count])):
        raise InputError(
            f"{source} has no header, and its {count} columns do not fit the names "
            f"{listed(schema.column_names or schema.feature_columns)}. Name each of them in order "
            "with --set column_names=A,B."
        )
    return Header(names[:count], 0, first)


def _column_count(top: Top, first: int) -> int:
    return max(map(width, top.below(first - 1).values()), default=0)


def _has_wanted_names(row: Sequence[str], schema: TableSchema) -> bool:
    if schema.is_new_data and not (schema.feature_columns or schema.column_names):
        return known_names(row, schema) > 0 and not has_number(row)  # as a manifest's header has
    lists = filter(None, (schema.feature_columns, schema.column_names))
    return any(2 * _count(row, set(map(loose, names))) > len(names) for names in lists)


def _known(schema: TableSchema) -> set[str]:
    return schema.header_names() | set(map(loose, schema.column_names))


def _count(row: Sequence[str], known: set[str]) -> int:
    return len(known.intersection(loose(cell) for cell in row if len(cell) <= _LONGEST_NAME))
