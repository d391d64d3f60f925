"""What `check` says of one domain, and the words for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pyro_dg.errors import listed
from pyro_dg.newdomain.checking.shift import FAR, FEWEST_INPUTS
from pyro_dg.prediction.predictions import Shift
from pyro_dg.prediction.result_tables import MOST_ROWS, Table, with_interval

Action = Literal["use", "adapt", "label", "collect"]

WIDE = 0.4
NOTABLE_DROP = 0.05
NOTABLE_CHANGE = 0.05
LARGE_CHANGE = 0.2
_TRAITS_NAMED = 3


@dataclass(frozen=True)
class Check:
    """With too few inputs to judge, all that follows `advice` is None or empty."""

    domain: str
    """Its name, or "" if the inputs name none."""
    n: int
    action: Action
    advice: str
    shifted: bool | None = None
    distance: float | None = None
    """1 is as far as the sources lie from each other."""
    accuracy: float | None = None
    interval: list[float] | None = None
    """Meant to hold the accuracy for 90% of domains."""
    moved: list[dict[str, str]] = field(default_factory=list)
    """If it has shifted: each `trait` that clearly moved and its `way`, the furthest first."""
    shares: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each class's `share` with its `interval`."""
    worth_labelling: list[str] = field(default_factory=list)


def too_few(domain: str, count: int) -> Check:
    advice = f"{count} inputs are too few to judge. Collect at least {FEWEST_INPUTS}."
    return Check(domain, count, "collect", advice)


def next_step(
    distance: float, width: float, drop: float, changed: float, is_cautious: bool
) -> tuple[Action, str]:
    """`drop` is from the validation accuracy; adapting would change `changed` of the answers."""
    label = "Label a few inputs of each class, and adapt with them."
    if distance > FAR or width > WIDE:
        reason = "lie beyond the sources" if distance > 1 else "are too few or too unclear"
        return "label", f"The accuracy cannot be known, since these inputs {reason}. {label}"
    adapt = f"Adapting would change {changed:.0%} of the answers: adapt."
    if distance <= 1 and drop < NOTABLE_DROP:
        if changed >= LARGE_CHANGE and not is_cautious:
            return "adapt", f"The run should do as on validation data, but can do better. {adapt}"
        return "use", "The run should do as on validation data: use it."
    finding = "The inputs have shifted" if distance > 1 else "Expect less than on validation data"
    if changed >= NOTABLE_CHANGE and not is_cautious:
        return "adapt", f"{finding}. {adapt}"
    return "label", f"{finding}, and adapting without labels would do little. {label}"


def domain_title(domain: str) -> str:
    return domain or "(all)"


def movements(moved: Sequence[Mapping[str, str]]) -> str:
    named = ", ".join(f"{each['trait']} ({each['way']})" for each in moved[:_TRAITS_NAMED])
    return named + f" and {len(moved) - _TRAITS_NAMED:,} more" * (len(moved) > _TRAITS_NAMED)


def overview(checks: Sequence[Check]) -> Table:
    header = ["domain", "n", "shifted", "distance", "expected accuracy (90%)", "next"]
    answers = {True: "yes", False: "no", None: None}
    rows = [
        [
            domain_title(c.domain),
            c.n,
            answers[c.shifted],
            c.distance,
            with_interval(c.accuracy, c.interval),
            c.action,
        ]
        for c in checks
    ]
    return header, rows


def class_shares(names: Sequence[str], all_shares: Sequence[Mapping[str, Any]]) -> Table:
    """A row for each domain that has shares. Of many classes, the commonest."""
    rows = [(name, shares) for name, shares in zip(names, all_shares, strict=True) if shares]
    title, classes = "class shares (90%)", list(rows[0][1])
    if len(classes) > MOST_ROWS:
        title = f"class shares (90%; largest {MOST_ROWS} of {len(classes):,})"
        classes.sort(key=lambda k: -sum(shares[k]["share"] for _, shares in rows))
        del classes[MOST_ROWS:]
    return [title, *classes], [
        [name, *(with_interval(shares[k]["share"], shares[k]["interval"]) for k in classes)]
        for name, shares in rows
    ]


def legend(validation: float | None) -> str:
    compared = "" if validation is None else f" The validation accuracy was {validation:.3f}."
    return f"A distance of 1 is as far as the sources lie from each other.{compared}"


def in_words(check: Check) -> str:
    moved = f"What moved: {movements(check.moved)}. " if check.moved else ""
    return f"{check.domain}: " * bool(check.domain) + moved + check.advice


def shift_warning(shifts: Mapping[str, Shift]) -> str | None:
    """The one line of `predict`."""
    if not (shifted := {name: shift for name, shift in shifts.items() if shift.distance > 1}):
        return None
    furthest = max(shifted.values(), key=lambda shift: shift.distance)
    where = f" of {listed(map(domain_title, shifted))}" if len(shifts) > 1 else ""
    what = f", most in {movements(furthest.moved)}" if furthest.moved else ""
    return (
        f"The inputs{where} have shifted, to {furthest.distance:.1f} times the sources' own spread"
        f"{what}. Run `pyro-dg check` before you trust these predictions."
    )
