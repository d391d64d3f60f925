"""One split's evaluation as tables, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyro_dg.outcomes.classes.metrics import METRICS

Result = dict[str, Any]
Table = tuple[list[str], list[list[Any]]]

MOST_ROWS = 30
"""Of a table with a row for each domain or class."""
_FIGURES = ("sensitivity", "specificity", *METRICS[:2], "majority_share", *METRICS[2:])
_HELD_OUT = {
    "domains": "Unseen domains, each source held out in turn",
    "periods": "Unseen periods, each predicted from those before it",
    "groups": "Unseen groups of familiar domains",
    "examples": "Held-out examples of familiar domains",
}
_CLEAR_GAIN = 0.01


def result_tables(result: Result) -> Iterator[Table]:
    yield by_domain(result)
    yield by_class(result)
    if result["decisions"]:
        yield decisions(result["decisions"])
    yield referral(result)


def unseen_title(unseen: Result) -> str:
    return _HELD_OUT[unseen["held_out"]]


def unseen_in_words(unseen: Result) -> list[str]:
    """What the folds show, as sentences, the figure to expect first."""
    lines = [f"{unseen_title(unseen)}, in {len(unseen['folds'])} folds: {_accuracies(unseen)}."]
    if unseen["held_out"] in ("domains", "periods"):
        each = [own["accuracy"] for own in unseen["by_domain"].values()]
        if len(each) > 1:
            lines[0] += f" By domain, from {min(each):.1%} to {max(each):.1%}."
        if familiar := unseen["familiar"]:
            lines.append(f"In the domains that the folds trained on: {_accuracies(familiar)}.")
    if adapted := unseen["adapted"]:
        gains = [adapted[name] - unseen[name] for name in METRICS[:2]]
        changes = [
            own["accuracy"] - unseen["by_domain"][name]["accuracy"]
            for name, own in adapted["by_domain"].items()
        ]
        verdict = {
            (True, False): "helped",
            (False, True): "did harm",
            (True, True): "traded one figure for the other",
            (False, False): "made no clear difference",
        }[max(gains) >= _CLEAR_GAIN, min(gains) <= -_CLEAR_GAIN]
        lines.append(
            f"Adapted to each one's unlabelled inputs: {_accuracies(adapted)}. Adapting {verdict}: "
            f"of {len(changes)} domains, accuracy rose in {sum(c > 0 for c in changes)} "
            f"and fell in {sum(c < 0 for c in changes)}."
        )
    return [*lines, *unseen["notes"]]


def _accuracies(figures: Result) -> str:
    return f"{figures['accuracy']:.1%} accuracy, {figures['balanced_accuracy']:.1%} balanced"


def candidates(rows: Sequence[Result]) -> Table:
    """What `auto` has compared."""

    def remark(row: Result) -> str:
        if row["chosen"] or row["failure"]:
            return "chosen" if row["chosen"] else "failed"
        return "yardstick" * (row["role"] == "yardstick")

    table = [[row["name"], *(row.get(n) for n in METRICS[:3]), remark(row)] for row in rows]
    return ["on the same folds", "accuracy", "balanced", "AUROC", ""], table


def sample_notes(result: Result, rows: str = "examples") -> list[str]:
    groups = f" in {result['groups']:,} groups" * (result["groups"] < result["n"])
    notes = [f"{result['n']:,} {rows}{groups}, with 95% intervals"]
    if result.get("left_out"):
        notes.append(f"Left out, since they mix classes: {result['left_out']:,} more.")
    if max(len(result["by_domain"]), len(result["by_class"])) > MOST_ROWS:
        notes.append("Long tables are cut short: pyro-dg evaluate --json has every row.")
    return notes


def by_domain(result: Result) -> Table:
    kind, shown = _worst("domain", result["by_domain"], "accuracy")
    return metrics_table(kind, {"(all)": result} | shown)


def by_class(result: Result) -> Table:
    return metrics_table(*_worst("class", result["by_class"], "sensitivity"))


def _worst(kind: str, parts: dict[str, Result], figure: str) -> tuple[str, dict[str, Result]]:
    """A heading, and all of the parts; or of too many, those with the lowest `figure`."""
    if len(parts) <= MOST_ROWS:
        return kind, parts
    present = [name for name, part in parts.items() if part["n"]]
    worst = sorted(present, key=lambda name: (parts[name][figure], -parts[name]["n"]))[:MOST_ROWS]
    return f"{kind} (worst {len(worst)} of {len(parts):,})", {name: parts[name] for name in worst}


def metrics_table(kind: str, parts: dict[str, Result]) -> Table:
    names = [name for name in _FIGURES if any(name in part for part in parts.values())]
    rows = [
        [
            label,
            part["n"],
            *(with_interval(part.get(n), part.get("intervals", {}).get(n)) for n in names),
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
