"""`pyro-dg data`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common
from pyro_dg.cli.startup import import_for_good

if TYPE_CHECKING:
    from pyro_dg.datasets.settings import DataSettings

_MOST_CLASS_COLUMNS = 12
_MOST_COLUMNS = 20
_MOST_OF_A_LIST = {"class_shares": 3, "features": 5, "gaps": 5, "constant": 5}
_LEAST_SPREAD = 0.05
"""Shares that lie closer than this are not printed."""


@click.command()
@click.argument("source", metavar="NAME|PATH")
@click.option("--out", type=common.PATH, metavar="FILE.png", help="Save a picture of samples.")
@click.option("--test-domain", "test_domains", multiple=True, metavar="D", help="As for train.")
@common.set_option
@click.option("--seed", type=int, help="Chooses the samples.  [default: 0]")
@common.data_dir_option
@common.json_option
def data(
    source: str,
    out: Path | None,
    assignments: tuple[str, ...],
    data_dir: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Count examples as training would read them, and show how the domains differ."""
    from pyro_dg.cli.output import print_json, print_line
    from pyro_dg.console import log, quietly
    from pyro_dg.datasets.overview import note_columns, overview
    from pyro_dg.datasets.reading import READERS, sniff
    from pyro_dg.datasets.splitting.sources import in_domains
    from pyro_dg.explaining.differences import differences

    settings, seed = _settings(common.given_settings(None, assignments, **flags))
    dataset = sniff(source, settings, data_dir=data_dir, seed=seed)
    # Refuses a misspelt domain, as training would.
    in_domains(dataset.examples, dataset.settings.split.named_domains)
    with quietly():
        left_out = dataset.split(seed)[1].counts if dataset.examples.is_labelled.any() else {}
    summary: dict[str, Any] = overview(dataset) | {"not_scored": left_out}
    summary["differences"] = differences(dataset.examples, dataset.schema)
    if as_json:
        note_columns(summary)
        print_json(summary)
    else:
        examples = dataset.examples
        print_line(f"{len(examples):,} {READERS[examples.kind].describe(dataset.schema)}")
        print_line()
        (_print_values if examples.outcome == "number" else _print_counts)(summary)
        if summary["differences"]:
            _print_differences(summary["differences"], READERS[examples.kind].has_features)
        _print_notes(summary)
    if out:
        from pyro_dg.inspection.figures.samples import save_samples
        from pyro_dg.runs.outputs import data_paths, require_harmless

        require_harmless(out, [*data_paths(source, data_dir), *map(Path, dataset.examples.paths)])
        save_samples(dataset.examples, out, seed)
        log.info("Saved samples to %s", out)


def _settings(given: dict[str, Any]) -> tuple["DataSettings", int]:
    """With the seed. Those of reading and splitting are checked without torch."""
    from pyro_dg.datasets.reading import data_settings

    defaults = data_settings()
    if given.keys() <= defaults.values.keys() - dict(defaults.preprocessing).keys():
        return data_settings(**given), 0
    import_for_good("pyro_dg.runs.settings")
    from pyro_dg.runs.settings import Settings
    from pyro_dg.zoo import find_method

    # Data settings are the same for every method.
    settings = Settings.parse(find_method("erm"), given)
    return settings.data, settings.training.seed


def _print_counts(summary: dict[str, Any]) -> None:
    from pyro_dg.cli.output import MOST_ROWS, print_line, print_table

    counts = summary["counts"]
    classes = list(next(iter(counts.values())))
    rows = [[domain, *cells.values(), sum(cells.values())] for domain, cells in counts.items()]
    if len(rows) > 1:
        rows.append(_summed("all", rows))
    table: list[list[Any]] = [["domain", *classes, "all"], *rows]
    if len(classes) > max(_MOST_CLASS_COLUMNS, len(counts)):
        table[0][0] = "class"
        table = _turned(table)
    shown = _turned(_folded(_turned(_folded(table, MOST_ROWS)), _MOST_COLUMNS))
    print_table(shown[0], shown[1:])
    if shown != table:
        print_line("--json has every count.")


def _print_values(summary: dict[str, Any]) -> None:
    from pyro_dg.cli.output import MOST_ROWS, print_line, print_table
    from pyro_dg.datasets.overview import STATISTICS
    from pyro_dg.outcomes.numbers.amounts import decimals_for

    overall = summary["values"]
    shown = list(overall["by_domain"].items())[:MOST_ROWS]
    counts = ["n", "unknown"] if overall["unknown"] else ["n"]
    # To a hundredth of the spread or finer, wherever the numbers lie.
    decimals = decimals_for(overall["sd"] or 1, digits=3)
    rows = [
        [name, *(own[count] for count in counts)]
        + ["" if own[each] is None else f"{own[each]:,.{decimals}f}" for each in STATISTICS]
        for name, own in shown + [("all", overall)] * (len(shown) > 1)
    ]
    print_table(["domain", *counts, *STATISTICS], rows)
    if more := len(overall["by_domain"]) - len(shown):
        print_line(f"--json has {more:,} more.")


def _folded(table: list[list[Any]], most: int) -> list[list[Any]]:
    """Between the header and the total, the rows after the first `most` become one."""
    if len(rest := table[most + 1 : -1]) < 2:
        return table
    return [*table[: most + 1], _summed(f"({len(rest):,} more)", rest), table[-1]]


def _summed(name: str, rows: list[list[Any]]) -> list[Any]:
    return [name, *map(sum, _turned(rows)[1:])]


def _turned(table: list[list[Any]]) -> list[list[Any]]:
    return [list(column) for column in zip(*table, strict=True)]


def _print_differences(found: dict[str, list[dict[str, Any]]], has_units: bool) -> None:
    """Only a table's values have the user's own units."""
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.explaining.differences import spread

    clear = found | {
        name: [each for each in found[name] if spread(each) >= _LEAST_SPREAD]
        for name in ("class_shares", "gaps")
    }
    shown = {name: clear[name][:most] for name, most in _MOST_OF_A_LIST.items()}
    rows = [[f"class {each['class']}", *_ends(each)] for each in shown["class_shares"]]
    rows += [["the outcome", *_ends(each)] for each in found["outcome"]]
    for each in shown["features"]:
        category = f" = {each['category']}" if "category" in each else ""
        ends = _ends(each) if has_units else [each["lowest"], each["highest"]]
        rows.append([each["feature"] + category, *ends])
    rows += [[f"gaps in {each['feature']}", *_ends(each)] for each in shown["gaps"]]
    print_line()
    if rows:
        print_table(["What differs most", "lowest", "highest"], rows)
    elif not shown["constant"]:
        print_line("The domains do not clearly differ in their labels or in any one feature.")
    if rows and shown["constant"]:
        print_line()
    for each in shown["constant"]:
        print_line(_constant_in_words(each, has_units))
    if (more := len(found["constant"]) - len(shown["constant"])) > 0:
        print_line(f"--json has {more:,} more of these.")


def _ends(found: dict[str, Any]) -> list[str]:
    """Shares, or means with their deviations."""
    values, ends = found["by_domain"], (found["lowest"], found["highest"])
    if "deviations" not in found:
        return [f"{values[name]:.0%} in {name}" for name in ends]
    means = [values[name] for name in ends]
    # Enough digits to tell the two apart, as years or times need.
    digits = next(
        (n for n in range(3, 12) if f"{means[0]:.{n - 1}g}" != f"{means[1]:.{n - 1}g}"), 3
    )
    return [
        f"{_rounded(values[name], digits)} ± {_rounded(found['deviations'][name], 2)} in {name}"
        for name in ends
    ]


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def _constant_in_words(found: dict[str, Any], has_units: bool) -> str:
    from pyro_dg.datasets.traits import in_words
    from pyro_dg.errors import listed

    if found["value"] is None:
        state = "is wholly missing"
    elif has_units:
        state = f"is always {in_words(found['value'])}{' or missing' * found['has_gaps']}"
    else:
        state = "never varies"
    return f"{found['feature']} {state} in {listed(found['domains'], 4)}."


def _print_notes(summary: dict[str, Any]) -> None:
    from pyro_dg.cli.output import print_line
    from pyro_dg.datasets.overview import columns_in_words
    from pyro_dg.datasets.splitting.splits import left_out_in_words
    from pyro_dg.errors import listed

    notes = [f"{title}: {line}" for title, line in columns_in_words(summary).items()]
    if summary["test_domains"]:
        notes.append(f"Held out for the test: {listed(summary['test_domains'])}")
    if summary["groups"]:
        notes.append(f"Groups that no split divides: {summary['groups']:,}")
    if summary["splits"]:
        given = (f"{count:,} {name}" for name, count in summary["splits"].items())
        notes.append(f"Splits that the data assigns: {', '.join(given)}")
    notes += [left_out_in_words(*each) for each in summary["not_scored"].items()]
    for reason, paths in summary["skipped"].items():
        more = ", ..." if len(paths) > 1 else ""
        notes.append(f"Skipped {len(paths):,} ({reason}): {paths[0]}{more}")
    if notes:
        print_line("\n" + "\n".join(notes))
