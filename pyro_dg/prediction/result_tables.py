"""One split's evaluation as tables, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pyro_dg.outcomes.classes.metrics import METRICS
from pyro_dg.outcomes.numbers import metrics as of_numbers
from pyro_dg.outcomes.numbers.amounts import Amount, decimals_for

Result = dict[str, Any]
Table = tuple[list[str], list[list[Any]]]

MOST_ROWS = 30
"""Of a table with a row for each domain or class."""
_FIGURES = (
    "sensitivity",
    "specificity",
    *METRICS[:2],
    "majority_share",
    *METRICS[2:],
    *of_numbers.METRICS,
)
_IN_UNITS = (*of_numbers.IN_UNITS, "rmse_of_the_rest")
_HELD_OUT = {
    "domains": "Unseen domains, each source held out in turn",
    "periods": "Unseen periods, each predicted from those before it",
    "groups": "Unseen groups of familiar domains",
    "examples": "Held-out examples of familiar domains",
}
_CLEAR_GAIN = 0.01


def is_of_numbers(result: Result) -> bool:
    return "rmse" in result


def cell(result: Result, name: str, like: Result | None = None) -> float | None:
    """A metric. In the outcome's units, it has the decimals of its RMSE, or of that of `like`."""
    if (value := result.get(name)) is None or name not in _IN_UNITS:
        return value
    return Amount(value, decimals_for((like or result)["rmse"]))


def result_tables(result: Result) -> Iterator[Table]:
    yield by_domain(result)
    if "by_class" in result:
        yield by_class(result)
    if result["decisions"]:
        yield decisions(result["decisions"])
    yield referral(result)


def unseen_title(unseen: Result) -> str:
    return _HELD_OUT[unseen["held_out"]]


def unseen_in_words(unseen: Result) -> list[str]:
    """What the folds show, as sentences, the figure to expect first."""
    lines = [f"{unseen_title(unseen)}, in {len(unseen['folds'])} folds: {_in_words(unseen)}."]
    if unseen["held_out"] in ("domains", "periods"):
        main, form = ("rmse", "f") if is_of_numbers(unseen) else ("accuracy", ".1%")
        each = sorted(cell(own, main) or 0.0 for own in unseen["by_domain"].values())
        if len(each) > 1:
            what = "the RMSE goes " * is_of_numbers(unseen)
            lines[0] += f" By domain, {what}from {each[0]:{form}} to {each[-1]:{form}}."
        if familiar := unseen["familiar"]:
            lines.append(f"In the domains that the folds trained on: {_in_words(familiar)}.")
    if adapted := unseen["adapted"]:
        line = f"Adapted to each one's unlabelled inputs: {_in_words(adapted)}."
        lines.append(f"{line} {_of_adapting(unseen, adapted)}")
    return [*lines, *unseen["notes"]]


def adapting_in_words(adapting: Result | None) -> list[str]:
    """What labels did for a number at the held-out domains, if that was tried."""
    shares = (adapting or {}).get("error_with_labels", {})
    tried = [f"{share:.0%} with {count}" for count, share in shares.items() if share is not None]
    if not tried:
        return []
    return [f"Adapted, the RMSE is this share of the plain one: {', '.join(tried)} labels."]


def _of_adapting(unseen: Result, adapted: Result) -> str:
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
    return (
        f"Adapting {verdict}: of {len(changes)} domains, accuracy rose in "
        f"{sum(c > 0 for c in changes)} and fell in {sum(c < 0 for c in changes)}."
    )


def _in_words(figures: Result) -> str:
    if is_of_numbers(figures):
        rmse, coverage = cell(figures, "rmse"), figures["coverage"]
        return f"an RMSE of {rmse:f}, and {coverage:.1%} within the 90% intervals"
    return f"{figures['accuracy']:.1%} accuracy, {figures['balanced_accuracy']:.1%} balanced"


def candidates(rows: Sequence[Result], headline: Mapping[str, str]) -> Table:
    """What `auto` has compared, by the `headline` metrics that need no calibration."""

    def remark(row: Result) -> str:
        if row["chosen"] or row["failure"]:
            return "chosen" if row["chosen"] else "failed"
        return "yardstick" * (row["role"] == "yardstick")

    names = [name for name in headline if name != "coverage"]
    table = [[row["name"], *(cell(row, name) for name in names), remark(row)] for row in rows]
    return ["on the same folds", *(headline[name] for name in names), ""], table


def sample_notes(result: Result, rows: str = "examples") -> list[str]:
    groups = f" in {result['groups']:,} groups" * (result["groups"] < result["n"])
    notes = [f"{result['n']:,} {rows}{groups}, with 95% intervals"]
    if result.get("left_out"):
        notes.append(f"Left out, since they mix classes: {result['left_out']:,} more.")
    if max(len(result["by_domain"]), len(result.get("by_class", ()))) > MOST_ROWS:
        notes.append("Long tables are cut short: pyro-dg evaluate --json has every row.")
    return notes


def main_figure(result: Result) -> str:
    return "rmse" if is_of_numbers(result) else "accuracy"


def worst_first(parts: dict[str, Result], figure: str) -> list[str]:
    sign = -1 if figure in _IN_UNITS else 1
    present = [name for name, part in parts.items() if part["n"]]
    return sorted(present, key=lambda name: (sign * parts[name][figure], -parts[name]["n"]))


def by_domain(result: Result) -> Table:
    kind, shown = _worst("domain", result["by_domain"], main_figure(result))
    return metrics_table(kind, {"(all)": result} | shown)


def by_class(result: Result) -> Table:
    return metrics_table(*_worst("class", result["by_class"], "sensitivity"))


def _worst(kind: str, parts: dict[str, Result], figure: str) -> tuple[str, dict[str, Result]]:
    """A heading, and all of the parts; or of too many, those with the worst `figure`."""
    if len(parts) <= MOST_ROWS:
        return kind, parts
    worst = worst_first(parts, figure)[:MOST_ROWS]
    return f"{kind} (worst {len(worst)} of {len(parts):,})", {name: parts[name] for name in worst}


def metrics_table(kind: str, parts: dict[str, Result]) -> Table:
    names = [name for name in _FIGURES if any(name in part for part in parts.values())]
    first = next(iter(parts.values()), None)
    rows = [
        [
            label,
            part["n"],
            *(with_interval(cell(part, n, first), part.get("intervals", {}).get(n)) for n in names),
        ]
        for label, part in parts.items()
    ]
    return [kind, "n", *map(_spaced, names)], rows


def decisions(outcomes: dict[str, Result]) -> Table:
    """With the range over the domains, where there are several."""
    several = any(len(figure["by_domain"]) > 1 for figure in outcomes.values())
    rows = []
    for name, figure in outcomes.items():
        value, values = figure["value"], list(figure["by_domain"].values())
        if value is not None and name in _IN_UNITS:
            value = Amount(value)
            values = [Amount(own, value.decimals) for own in values]
        spread = f"{min(values):.3f} to {max(values):.3f}" if values else None
        achieved = with_interval(value, figure["interval"])
        rows.append([_spaced(name), figure["n"], figure["target"], achieved, *[spread] * several])
    return ["decisions", "n", "wanted", "achieved", *["by domain"] * several], rows


def referral(result: Result) -> Table:
    curve, name = result["referral"], main_figure(result)
    which = "widest" if is_of_numbers(result) else "least confident"
    header = [f"{which} referred", *(f"{point['referred']:.0%}" for point in curve)]
    return header, [[f"{name} of the rest", *(cell(point, name) for point in curve)]]


def with_interval(value: float | None, interval: Sequence[float] | None) -> str | None:
    if value is None:
        return None
    if not interval:
        return f"{value:.3f}"
    low, high = (
        Amount(end, value.decimals) if isinstance(value, Amount) else end for end in interval
    )
    return f"{value:.3f} ({low:.3f}{' to ' if low < 0 else '-'}{high:.3f})"


def _spaced(name: str) -> str:
    return name.replace("_", " ")
