"""What `check` says of one domain, and the words for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pyro_dg import notebook
from pyro_dg.errors import listed
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.outcomes.numbers.amounts import Amount, decimals_for
from pyro_dg.prediction.predictions import Shift
from pyro_dg.prediction.result_tables import MOST_ROWS, Table, cell, with_interval

Action = Literal["use", "adapt", "label", "train", "collect"]

NOTABLE_DROP = 0.05
NOTABLE_GAIN = 0.03
NARROW, WIDE = 0.1, 0.4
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
    """Meant to hold the accuracy, or the RMSE, for 90% of domains."""
    moved: list[dict[str, str]] = field(default_factory=list)
    """If it has shifted: each `trait` that clearly moved and its `way`, the furthest first."""
    shares: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each class's `share` with its `interval`."""
    gain: float | None = None
    """By how much adapting is expected to raise the accuracy, or to lower the RMSE."""
    labelled: int = 0
    """How many of the inputs have a label, which narrows the interval."""
    worth_labelling: list[str] = field(default_factory=list)
    rmse: float | None = None
    """For numbers, in place of the accuracy."""

    def _repr_html_(self) -> str:
        return Checks([self])._repr_html_()


class Checks(list[Check]):
    """One for each domain, as a list that a notebook can show."""

    def _repr_html_(self) -> str:
        shown = sorted(self, key=lambda each: -(each.distance or 0))[:MOST_ROWS]
        cut = f": the {len(shown)} furthest of {len(self):,} domains" * (len(shown) < len(self))
        return notebook.display(
            f"Check of new inputs{cut}",
            notebook.table(*overview(shown)),
            notebook.lines([legend(None), *map(in_words, shown)]),
        )


def too_few(domain: str, count: int) -> Check:
    advice = f"{count} inputs are too few to judge. Collect at least {FEWEST_INPUTS}."
    return Check(domain, count, "collect", advice)


def next_step(
    *,
    of_new_classes: int,
    has_labels: bool,
    is_shifted: bool,
    is_explained: bool,
    is_near_chance: bool,
    width: float,
    drop: float,
    gain: float,
) -> tuple[Action, str]:
    """`is_near_chance` and `drop` refer to familiar data. `gain` is expected of adapting."""
    is_borne_out = has_labels and width <= NARROW
    train = "Train a new run that has these inputs among its sources."
    label = "Label a few inputs of each class, and adapt with them."
    action: Action = "train" if is_borne_out else "label"
    if of_new_classes:
        return "train", f"{of_new_classes:,} have a label that is no class of the run's. {train}"
    if is_near_chance:
        return "train", f"The run is little better than guessing, even on familiar data. {train}"
    finding = "The run should do as on familiar data"
    if not is_explained:
        finding = "No class shares and no likely shift explain these inputs"
        if not is_borne_out:
            return "label", f"{finding}. {label}"
    elif is_shifted and not is_borne_out:
        finding = "The inputs have shifted"
    elif drop >= NOTABLE_DROP:
        finding = "Expect less than on familiar data"
    elif width > WIDE:
        finding = "These inputs are too few or too unclear to tell the accuracy"
    elif gain < NOTABLE_GAIN:
        return "use", f"{finding}: use it."
    if gain >= NOTABLE_GAIN:
        return "adapt", f"{finding}. Adapting should gain about {100 * gain:.0f} points: adapt."
    cure = train if is_borne_out else label
    return action, f"{finding}, and adapting to them as they are would gain little. {cure}"


def domain_title(domain: str) -> str:
    return domain or "(all)"


def movements(moved: Sequence[Mapping[str, str]]) -> str:
    named = ", ".join(f"{each['trait']} ({each['way']})" for each in moved[:_TRAITS_NAMED])
    return named + f" and {len(moved) - _TRAITS_NAMED:,} more" * (len(moved) > _TRAITS_NAMED)


def overview(checks: Sequence[Check]) -> Table:
    figure = "RMSE" if any(c.rmse is not None for c in checks) else "accuracy"
    header = ["domain", "n", "shifted", "distance", f"expected {figure} (90%)", "next"]
    answers = {True: "yes", False: "no", None: None}
    rows = [
        [
            domain_title(c.domain),
            c.n,
            answers[c.shifted],
            c.distance,
            with_interval(c.accuracy, c.interval)
            if c.rmse is None
            else amount_with_interval(c.rmse, c.interval),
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


def offsets(names: Sequence[str], parts: Sequence[Mapping[str, Any]]) -> Table:
    """By how much adapting moves each domain's mean prediction of a number."""
    cells = (amount_with_interval(part["offset"], part["interval"]) for part in parts)
    return ["domain", "offset (90%)"], [list(row) for row in zip(names, cells, strict=True)]


def legend(metrics: dict[str, Any] | None) -> str:
    """`metrics` are those on familiar data."""
    legend = "A distance of 1 is as far as the sources lie from each other."
    if metrics and "rmse" in metrics:
        return f"{legend} RMSE on familiar data: {cell(metrics, 'rmse'):f}."
    return f"{legend} Accuracy on familiar data: {metrics['accuracy']:.3f}." if metrics else legend


def amount_with_interval(value: float, interval: Sequence[float] | None) -> str:
    assert interval is not None
    decimals = decimals_for(interval[1] - interval[0] or abs(value), 2)
    return "{:f} ({:f} to {:f})".format(*(Amount(own, decimals) for own in (value, *interval)))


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
