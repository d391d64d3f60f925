"""One split's evaluation as tables, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyro_dg.prediction.metrics import METRICS

Result = dict[str, Any]
Table = tuple[list[str], list[list[Any]]]

FEW_GROUPS = 20
_FIGURES = ("sensitivity", "specificity", *METRICS)


def result_tables(result: Result) -> Iterator[Table]:
    yield by_domain(result)
    yield by_class(result)
    if result["decisions"]:
        yield decisions(result["decisions"])
    yield referral(result)


def sample_notes(result: Result, rows: str = "examples") -> list[str]:
    units = f"{result['groups']:,} groups" if result["groups"] < result["n"] else "them"
    notes = [f"{result['n']:,} {rows}; 95% intervals from resampling {units}"]
    if result["groups"] < FEW_GROUPS:
        notes.append("With so few to resample, the intervals come out too narrow.")
    if result.get("left_out"):
        notes.append(f"Left out, since they mix classes: {result['left_out']:,} more.")
    return notes


def by_domain(result: Result) -> Table:
    return metrics_table("domain", {"(all)": result} | result["by_domain"])


def by_class(result: Result) -> Table:
    return metrics_table("class", result["by_class"])


def metrics_table(kind: str, parts: dict[str, Result]) -> Table:
    names = [name for name in _FIGURES if name in next(iter(parts.values()))]
    rows = [
        [
            label,
            part["n"],
            *(with_interval(part[n], part.get("intervals", {}).get(n)) for n in names),
        ]
        for label, part in parts.items()
    ]
    return [kind, "n", *map(_spaced, names)], rows


def decisions(outcomes: dict[str, Result]) -> Table:
    """With the range over the domains, where there are several."""
    several = any(len(figure["by_domain"]) > 1 for figure in outcomes.values())
    rows = []
    for name, figure in outcomes.items():
        values = figure["by_domain"].values()
        spread = f"{min(values):.3f} to {max(values):.3f}" if values else None
        achieved = with_interval(figure["value"], figure["interval"])
        rows.append([_spaced(name), figure["n"], figure["target"], achieved, *[spread] * several])
    return ["decisions", "n", "wanted", "achieved", *["by domain"] * several], rows


def referral(result: Result) -> Table:
    curve = result["referral"]
    header = ["least confident referred", *(f"{point['referred']:.0%}" for point in curve)]
    return header, [["accuracy of the rest", *(point["accuracy"] for point in curve)]]


def with_interval(value: float | None, interval: Sequence[float] | None) -> str | None:
    if value is None:
        return None
    return f"{value:.3f}" + (f" ({interval[0]:.3f}-{interval[1]:.3f})" if interval else "")


def _spaced(name: str) -> str:
    return name.replace("_", " ")
