"""Tables as Markdown, LaTeX and CSV. A user's names stay text in each."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from pyro_dg.bench.planning.grid import describe
from pyro_dg.bench.planning.spec import Spec
from pyro_dg.bench.tables.summary import Line, ResultTable, Spread
from pyro_dg.bench.tables.wording import WordedTable, domain_title, protocol
from pyro_dg.console import printable
from pyro_dg.safe_csv import write_rows

# An underscore inside a word, and brackets that no link can come of, mean nothing in Markdown.
_MARKDOWN_SIGNS = re.compile(r"[\\`*|<>&$~#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
_LATEX_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, LaTeX would take these two for a part of it
    "*": "{*}",
    "±": r"$\pm$",
}
_CSV_COLUMNS = (
    "data", "condition", "method", "test_domain", "metric", "mean", "sd", "n", "baseline",
    "difference", "difference_low", "difference_high", "oracle_mean", "paper",
    "split", "epoch_kept", "settings", "backbone", "augmentation", "adapted_mean", "adapted_sd",
)  # fmt: skip


def markdown(tables: Sequence[WordedTable]) -> str:
    lines = []
    for table in tables:
        rule = "|---" * table.text_columns + "|--:" * (len(table.header) - table.text_columns) + "|"
        header, *rows = (
            f"| {' | '.join(map(_markdown, row))} |" for row in (table.header, *table.rows)
        )
        notes = [f"- {_markdown(note)}" for note in table.notes]
        lines += [f"## {_markdown(table.title)}", "", header, rule, *rows, "", *notes, ""]
    return "\n".join(lines)


def latex(tables: Sequence[WordedTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for table in tables:
        alignment = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows)
        )
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def csv(tables: Sequence[ResultTable], spec: Spec) -> str:
    """A row for each test domain, and one without a domain for their mean. None is in percent."""
    text = io.StringIO(newline="")
    rows = (row for table in tables for line in table.lines for row in _rows(table, line, spec))
    write_rows(text, [_CSV_COLUMNS, *rows])
    return text.getvalue()


def _rows(table: ResultTable, line: Line, spec: Spec) -> Iterator[list[Any]]:
    baseline, paper = table.baseline_of(line), table.paper.get(line.method, {})
    parts = [
        (
            domain_title(domain),
            line.by_domain[domain],
            line.by_domain[domain].minus(baseline.by_domain[domain]) if baseline else Spread({}),
            line.oracle_by_domain[domain],
        )
        for domain in table.domains
    ]
    if len(parts) > 1:
        parts.append(("", line.overall, table.difference(line), line.oracle))
    by_title = {domain_title(d): spread for d, spread in line.adapted_by_domain.items()}
    said = list(protocol([line], spec, table.metric).values())
    for domain, spread, difference, oracle in parts:
        row = [
            *(table.data, describe(line.condition), line.method, domain, table.metric),
            *(spread.mean, spread.sd, spread.n, baseline and baseline.method, difference.mean),
            *(difference.interval or (None, None)),
            oracle.mean if table.has_grid else None,
            paper.get(domain),
            *said,
        ]
        adapted = by_title.get(domain, line.adapted)
        row += [None] * (len(_CSV_COLUMNS) - 2 - len(row))
        row += [adapted.mean, adapted.sd] if spec.adapt else [None, None]
        decimals = 5 if spread.decimals is None else spread.decimals + 3
        yield [round(float(cell), decimals) if isinstance(cell, float) else cell for cell in row]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(lambda sign: f"\\{sign[0]}", _one_line(text))


def _latex(text: str) -> str:
    return "".join(_LATEX_SIGNS.get(sign) or _greek(sign) for sign in _one_line(text))


def _greek(sign: str) -> str:
    """pdfLaTeX knows these letters only as mathematics, and omicron not at all."""
    if (
        "\N{GREEK SMALL LETTER ALPHA}" <= sign <= "\N{GREEK SMALL LETTER OMEGA}"
        or sign in "ΓΔΘΛΞΠΣΦΨΩ"
    ):
        name = unicodedata.name(sign).split()[-1].lower().replace("lamda", "lambda")
        return "o" if name == "omicron" else f"$\\{name if sign.islower() else name.title()}$"
    return sign
