"""Printing results. A user's text is shown as it is, and never read as markup."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pyro_dg.console import as_text, printable

MOST_ROWS = 50
"""Of a table that grows with the domains or the classes."""
_WIDTH_IN_A_FILE = 200


def print_json(content: Any) -> None:
    click.echo(json.dumps(content, indent=2))


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns of numbers are aligned to the right; None is shown as a dash."""
    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, title in enumerate(header):
        is_numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(_cell(title), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        click.echo(line.rstrip())


def print_what_was_cut(count: int, what: str) -> None:
    """After the first MOST_ROWS of `count` things."""
    if count > MOST_ROWS:
        print_line(f"These are {MOST_ROWS} of {count:,} {what}. --json has them all.")


def _cell(value: Any) -> Text:
    return Text(as_text(value))
