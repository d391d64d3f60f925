"""The verdict on a run that predicts numbers. Its "typical error" is the RMSE."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyro_dg.errors import listed
from pyro_dg.inspection.reporting.verdict import key_figures, steps
from pyro_dg.inspection.reporting.verdict.basis import MOST_NAMED, Basis, noun_of
from pyro_dg.inspection.reporting.verdict.key_figures import MOST_CHECKED, KeyFigure, percent
from pyro_dg.inspection.reporting.verdict.statement import Remark, Verdict, remark_on_checks
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.newdomain.checking.result import Check
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.outcomes.numbers.amounts import Amount, decimals_for
from pyro_dg.plotting import label

LEAST_COVERAGE = 0.8
"""Of the 90% intervals, before they are called too narrow."""
LARGE_OFFSETS = 1 / 3
"""Their share of the squared error."""


def plain_run(run: RunInspector, checks: Sequence[Check]) -> Verdict:
    basis = Basis.best(run)
    next_steps = list(steps.for_a_plain_run(run, basis, checks))
    remarks = list(_of_the_checks(checks))
    if basis is None:
        reason = "No labelled case was kept out of training."
        return Verdict("caution", "Its error is not known.", reason, next_steps, (), remarks)
    remarks = [*_of_the_splits(run, basis), *_shortfalls(basis), *remarks]
    tone, headline = _headline(run, basis)
    if tone == "note" and any(own != "note" for own, _ in remarks):
        tone = "caution"
    figures = [*_measured(basis), *key_figures.decided(basis.result, {})]
    return Verdict(tone, headline, str(basis), next_steps, figures, remarks)


def adapted_run(run: RunInspector, found: dict[str, Any], checks: Sequence[Check]) -> Verdict:
    names = dict.fromkeys(part["domain"] for part in found["parts"] if part["domain"])
    headline = f"Adapted to {listed(names, MOST_NAMED) or f'a new {noun_of(run)}'}."
    if ends := [end for check in checks for end in check.interval or []]:
        headline += f" Expect a typical error of {_between(ends)} on the cases that were checked."
        labelled = sum(check.labelled for check in checks)
        basis = (
            f"An estimate from {sum(check.n for check in checks):,} cases, {labelled or 'none'} of "
            "them labelled. It is no measurement, and is too low where the cases differ from "
            "those that were labelled."
        )
    else:
        headline += " Its error there is not known."
        basis = "No new cases were checked. For an estimate, give some to report with --check."
    remarks = []
    if before := Basis.best(run):
        error = _short(before.result["rmse"])
        remarks.append(("note", f"Before adapting, its typical error was {error} {before.place}."))
    cases = KeyFigure(
        f"{found['inputs']:,}", "Cases adapted to", f"{found['labelled']:,} with a label"
    )
    next_steps = list(steps.for_an_adapted_run(checks))
    return Verdict("caution", headline, basis, next_steps, [*_estimated(checks), cases], remarks)


def _headline(run: RunInspector, basis: Basis) -> tuple[str, str]:
    if found := next((own for own in run.near_chance if own.split == basis.split), None):
        return "fault", f"Do not rely on this model as it is. It is {found.state} {basis.place}."
    error, sites = _short(basis.result["rmse"]), list(basis.scores.values())
    if not basis.are_new:
        where = "in a new period" if basis.noun == "period" else "at a new site"
        return "caution", f"Its error {where} is not known. On familiar data it is about {error}."
    if len(sites) == 1:
        return "caution", f"Its typical error was {error} {basis.place}."
    unseen = f"{len(sites)} {basis.noun}s that it had not seen"
    if basis.noun == "period":  # under drift, their mean is no forecast
        last = f"In the last of them, {label(list(basis.sites)[-1])}, it was {_short(sites[-1])}."
        return "note", f"In {unseen}, its typical error was {_between(sites)}. {last}"
    expected = f"Expect a typical error of about {error} at a new site."
    return "note", f"{expected} At {unseen}, it was {_between(sites)}."


def _measured(basis: Basis) -> Iterator[KeyFigure]:
    result, intervals = basis.result, basis.result["intervals"]
    detail = f"95% CI {_between(intervals['rmse'])}" if intervals["rmse"] else ""
    yield KeyFigure(_short(result["rmse"]), "Typical error (RMSE)", detail)
    if len(basis.scores) > 1:
        worst, (error, count) = max(basis.sites.items(), key=lambda site: site[1])
        title = f"Worst {'familiar ' * (not basis.are_new)}{basis.noun}"
        yield KeyFigure(_short(error), title, f"{label(worst)}, {count:,} cases")
    yield KeyFigure(
        _short(result["rmse_of_the_mean"]), "Error of the mean", "always answering that"
    )
    note = f"on average {_short(result['width'])} wide"
    yield key_figures.rate(
        result["coverage"], "Within the 90% intervals", intervals["coverage"], note
    )


def _estimated(checks: Sequence[Check]) -> Iterator[KeyFigure]:
    """Of many domains, the worst."""
    judged = [(check.rmse, check) for check in checks if check.rmse is not None]
    for rmse, check in sorted(judged, key=lambda pair: -pair[0])[:MOST_CHECKED]:
        title = "Estimated error" + f", {label(check.domain)}" * bool(check.domain)
        yield KeyFigure(_short(rmse), title, f"90% range {_between(check.interval or [rmse])}")


def _of_the_splits(run: RunInspector, basis: Basis) -> Iterator[Remark]:
    """Where the mean does as well, and a test that the verdict does not rest on."""
    near = {found.split: found for found in run.near_chance}
    for split, result in run.results.items():
        place = Basis.of(run, split).place
        if found := near.get(split):
            yield "fault", f"It is {found.state} {place}: {found}."
        elif split == "test" != basis.split:
            yield "note", f"Its typical error was {_short(result['rmse'])} {place}."


def _shortfalls(basis: Basis) -> Iterator[Remark]:
    result = basis.result
    sites = {d: own for d, own in result["by_domain"].items() if own["n"] >= FEWEST_INPUTS}
    if result["coverage"] < LEAST_COVERAGE:
        held = f"The 90% intervals held only {percent(result['coverage'])} of the true values"
        yield "caution", f"{held} {basis.place}."
    elif narrow := [name for name, own in sites.items() if own["coverage"] < LEAST_COVERAGE]:
        held = f"The 90% intervals held under {LEAST_COVERAGE:.0%} of the true values"
        yield "note", f"{held} for {listed(narrow, MOST_NAMED)}. They are right only on average."
    if basis.are_new and (share := _share_of_offsets(result)) > LARGE_OFFSETS:
        offsets = (
            f"{percent(share)} of the squared error is an offset that a {basis.noun}'s cases share"
        )
        yield "note", f"{offsets}. Adapting with a few labels from there can remove it."
    for part, unit in ((result, ""), (result.get("per_group", {}), " per group")):
        own = part.get("decisions", {}).get("coverage")
        if own and own["interval"][1] < own["target"]:
            yield "fault", f"The coverage{unit} falls clearly short of what was asked for."
    if basis.split != "test":
        yield "note", "The intervals were fitted on these same cases, which flatters them."
    yield from (("caution", note) for note in result.get("notes", ()))


def _share_of_offsets(result: dict[str, Any]) -> float:
    """Less what chance alone gives to the mean of a few errors."""
    offsets = sum(
        (own["n"] * own["bias"] ** 2 - own["rmse"] ** 2) * own["n"] / (own["n"] - 1)
        for own in result["by_domain"].values()
        if own["n"] > 1
    )
    return offsets / (result["n"] * result["rmse"] ** 2 or 1)


def _of_the_checks(checks: Sequence[Check]) -> Iterator[Remark]:
    if worst := next(_estimated(checks), None):
        yield remark_on_checks(checks, worst, "Largest")


def _short(amount: float) -> str:
    return f"{Amount(amount, decimals_for(amount, 3)):f}"


def _between(ends: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([_short(min(ends)), _short(max(ends))]))
