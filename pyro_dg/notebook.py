"""What a notebook shows for a result. Every text is escaped, since names come from users' data."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from pyro_dg.console import as_text


def display(title: str, *parts: str) -> str:
    """`parts` come from `table` and `lines`. The classes keep MathJax off names with a $."""
    content = f"<p><b>{_text(title)}</b></p>{''.join(parts)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = "") -> str:
    body = "".join(_row("td", row) for row in rows)
    titled = f"<caption>{_text(caption)}</caption>" if caption else ""
    return f"<table>{titled}<thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def lines(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{_text(sentence)}</p>" for sentence in sentences)


def _row(tag: str, cells: Sequence[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"


def _text(value: Any) -> str:
    return escape(as_text(value))
