"""The few large numbers of a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyro_dg.inspection.reporting.verdict.basis import Basis
from pyro_dg.newdomain.checking.result import Check
from pyro_dg.plotting import label

UNEQUAL = 1.1
"""The commonest class against the rarest."""
MOST_CHECKED = 3


@dataclass(frozen=True)
class KeyFigure:
    value: str
    title: str
    detail: str = ""


def percent(share: float) -> str:
    """Rounding never makes it all or none."""
    if 0.99 < share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{max(share, 0.001):.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def between(ends: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([percent(min(ends)), percent(max(ends))]))


def majority(result: dict[str, Any]) -> tuple[str, float] | None:
    """The commonest class and its share, where classes are unequal."""
    counts = {name: own["n"] for name, own in result["by_class"].items()}
    if max(counts.values()) <= UNEQUAL * min(counts.values()):
        return None
    commonest = max(counts, key=counts.__getitem__)
    return commonest, counts[commonest] / result["n"]


def measured(basis: Basis) -> Iterator[KeyFigure]:
    result, accuracies = basis.result, basis.scores
    intervals = result["intervals"]
    note = "without the threshold" * _has_threshold(result)
    yield rate(result["accuracy"], "Accuracy", intervals.get("accuracy"), note)
    if len(accuracies) > 1:
        worst = min(accuracies, key=accuracies.__getitem__)
        detail = f"{label(worst)}, {basis.sites[worst][1]:,} cases"
        yield KeyFigure(
            percent(accuracies[worst]),
            f"Worst {'familiar ' * (not basis.are_new)}{basis.noun}",
            detail,
        )
    if commonest := majority(result):
        balanced = result["balanced_accuracy"]
        yield rate(balanced, "Balanced accuracy", intervals.get("balanced_accuracy"))
        name, share = commonest
        yield KeyFigure(percent(share), "Commonest class", f"always answering “{label(name)}”")
    if len(by_class := result["by_class"]) == 2 and not _has_threshold(result):
        for (name, own), other in zip(by_class.items(), reversed(by_class), strict=True):
            if own["n"]:
                title, note = f"Sensitivity for {label(name)}", f"= specificity for {label(other)}"
                yield rate(own["sensitivity"], title, own["intervals"]["sensitivity"], note)


def decided(result: dict[str, Any], positives: dict[str, str | None]) -> Iterator[KeyFigure]:
    """What the thresholds and sets achieved, for single inputs and for groups."""
    for unit, part in (("input", result), ("group", result.get("per_group", {}))):
        of_class = f" for {label(positives.get(unit) or '')}"
        titles = {
            "sensitivity": f"Sensitivity{of_class}",
            "specificity": f"Specificity{of_class}",
            "coverage": "Coverage of the sets" if "by_class" in result else "Conformal coverage",
            "referred": "Referred to a person",
        }
        for name, title in titles.items():
            if (own := part.get("decisions", {}).get(name)) and own["value"] is not None:
                note = f"{percent(own['target'])} was asked for" if own["target"] else ""
                title += ", per group" * (unit == "group")
                yield rate(own["value"], title, own["interval"], note)


def estimated(checks: Sequence[Check]) -> Iterator[KeyFigure]:
    """Of many domains, the worst."""
    judged = [(check.accuracy, check) for check in checks if check.accuracy is not None]
    for accuracy, check in sorted(judged, key=lambda pair: pair[0])[:MOST_CHECKED]:
        title = "Estimated accuracy" + f", {label(check.domain)}" * bool(check.domain)
        yield KeyFigure(percent(accuracy), title, _range(check.interval or [], "90% range"))


def of_adapting(found: dict[str, Any]) -> Iterator[KeyFigure]:
    inputs = found["inputs"]
    yield KeyFigure(f"{inputs:,}", "Cases adapted to", f"{found['labelled']:,} with a label")
    changed = f"{found['changed']:,} of {inputs:,}"
    yield KeyFigure(percent(found["changed"] / inputs), "Answers that adapting changed", changed)
    if len(found["parts"]) == 1 and len(shares := found["parts"][0]["shares"]) == 2:
        for name, own in shares.items():
            detail = _range(own["interval"], "90% range")
            yield KeyFigure(percent(own["share"]), f"Estimated share of {label(name)}", detail)


def _has_threshold(result: dict[str, Any]) -> bool:
    return "sensitivity" in result["decisions"]


def _range(ends: Sequence[float], title: str) -> str:
    return f"{title} " + between(ends).replace("% to ", "\N{EN DASH}")


def rate(value: float, title: str, interval: Sequence[float] | None, note: str = "") -> KeyFigure:
    lines = [_range(interval, "95% CI") if interval else "", note]
    return KeyFigure(percent(value), title, "\n".join(filter(None, lines)))
