"""The verdict on a run that predicts classes."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyro_dg.errors import listed
from pyro_dg.inspection.reporting.verdict import key_figures, steps
from pyro_dg.inspection.reporting.verdict.basis import MOST_NAMED, Basis, noun_of
from pyro_dg.inspection.reporting.verdict.key_figures import between, percent
from pyro_dg.inspection.reporting.verdict.statement import Remark, Verdict, remark_on_checks
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.newdomain.checking.result import Check
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.outcomes.classes.chance import NEAR, at_the_threshold, near_chance, skill
from pyro_dg.plotting import label


def plain_run(run: RunInspector, checks: Sequence[Check]) -> Verdict:
    basis = Basis.best(run)
    next_steps = list(steps.for_a_plain_run(run, basis, checks))
    if basis is None:
        reason = "No labelled case was kept out of training."
        remarks = list(_of_the_checks(checks))
        return Verdict("caution", "Its accuracy is not known.", reason, next_steps, (), remarks)
    rules = run.run.finished.decisions.per if run.run else {}
    positives = {str(unit): own.positive for unit, own in rules.items()}
    figures = [*key_figures.measured(basis), *key_figures.decided(basis.result, positives)]
    remarks = [*_of_the_splits(run, basis), *_shortfalls(basis), *_of_the_folds(basis)]
    remarks += _of_the_checks(checks)
    tone, headline = _headline(run, basis)
    headline += _with_the_threshold(basis.result) if tone != "fault" else ""
    if tone == "note" and any(own != "note" for own, _ in remarks):
        tone = "caution"
    return Verdict(tone, headline, str(basis), next_steps, figures, remarks)


def _headline(run: RunInspector, basis: Basis) -> tuple[str, str]:
    if found := next((own for own in run.near_chance if own.split == basis.split), None):
        how = "cannot be told from" if found.is_in_doubt else "are little better than"
        return "fault", f"Do not rely on this model. Its answers {how} guessing {basis.place}."
    accuracy, sites = percent(basis.result["accuracy"]), list(basis.scores.values())
    if not basis.are_new:
        where = "in a new period" if basis.noun == "period" else "at a new site"
        return "caution", f"Its accuracy {where} is not known. On familiar data it is {accuracy}."
    if len(sites) == 1:
        return "caution", f"It was right in {accuracy} of the cases {basis.place}."
    spread = f"{len(sites)} {basis.noun}s that it had not seen, it was right in"
    spread += f" {between(sites)}"
    if basis.noun == "period":  # under drift, their mean is no forecast
        last = f"In the last of them, {label(list(basis.sites)[-1])}, it was {percent(sites[-1])}."
        return "note", f"In {spread} of the cases. {last}"
    return "note", f"Expect it to be right in about {accuracy} of a new site's cases. At {spread}."


def _with_the_threshold(result: dict[str, Any]) -> str:
    """Finding more of one class costs accuracy, which the most probable answer does not show."""
    rates = [result["decisions"].get(name) for name in ("sensitivity", "specificity")]
    if not all(rate and rate["value"] is not None for rate in rates):
        return ""
    right = sum(rate["value"] * rate["n"] for rate in rates) / sum(rate["n"] for rate in rates)
    return f" With the threshold that was set, its decisions were right in {percent(right)}."


def _of_the_splits(run: RunInspector, basis: Basis) -> Iterator[Remark]:
    """Where it is near chance, and a test that the verdict does not rest on."""
    near = {found.split: found for found in run.near_chance}
    for split, result in run.results.items():
        place = Basis.of(run, split).place
        is_second = split == "test" != basis.split
        more = _at_the_threshold(result) if is_second else ""
        if split in near:
            yield "fault", f"It is near chance {place}: {near[split]}.{more}"
        elif is_second:
            yield "note", f"Its accuracy was {percent(result['accuracy'])} {place}.{more}"
    sites = {d: own for d, own in basis.result["by_domain"].items() if own["n"] >= FEWEST_INPUTS}
    if basis.split not in near and (failed := near_chance(sites, len(run.config.classes))):
        names = listed((found.split for found in failed), MOST_NAMED)
        yield "caution", f"By balanced accuracy, it is near chance for {names}."


def _at_the_threshold(result: dict[str, Any]) -> str:
    rates = [
        f"a {name} of {percent(own['value'])}"
        for name, own in result["decisions"].items()
        if name in ("sensitivity", "specificity") and own["value"] is not None
    ]
    return f" There, the threshold gave {' and '.join(rates)}." if rates else ""


def _shortfalls(basis: Basis) -> Iterator[Remark]:
    result = basis.result
    if (commonest := key_figures.majority(result)) and commonest[1] >= result["accuracy"]:
        text = f"Always answering “{label(commonest[0])}” would be right at least as often."
        yield "caution", f"{text} Judge it by balanced accuracy, which weighs the classes equally."
    never = [label(k) for k, own in result["by_class"].items() if own["sensitivity"] == 0]
    if never and "sensitivity" not in result["decisions"]:
        yield "caution", f"It recognized no case of {listed(never, MOST_NAMED)}."
    if (decided := at_the_threshold(result, len(result["by_class"]))) and skill(
        decided[0], 2
    ) < NEAR:
        yield "caution", "At this threshold, it hardly tells the two classes apart."
    for part, unit in ((result, ""), (result.get("per_group", {}), " per group")):
        for name, own in part.get("decisions", {}).items():
            if name != "referred" and own["interval"] and own["interval"][1] < (own["target"] or 0):
                yield "fault", f"The {name}{unit} falls clearly short of what was asked for."
    if result["decisions"] and basis.split != "test":
        yield "note", "The decisions were fitted on these same cases, which flatters them."


def _of_the_folds(basis: Basis) -> Iterator[Remark]:
    if basis.split != "unseen":
        return
    yield from (("caution", note) for note in basis.result["notes"])
    if adapted := basis.result["adapted"]:
        plain, after = (
            f"{percent(own['accuracy'])} ({percent(own['balanced_accuracy'])} balanced)"
            for own in (basis.result, adapted)
        )
        yield "note", f"Adapting to each {basis.noun}, without labels, turned {plain} into {after}."


def _of_the_checks(checks: Sequence[Check]) -> Iterator[Remark]:
    if worst := next(key_figures.estimated(checks), None):
        yield remark_on_checks(checks, worst, "Lowest")


def adapted_run(run: RunInspector, found: dict[str, Any], checks: Sequence[Check]) -> Verdict:
    names = dict.fromkeys(part["domain"] for part in found["parts"] if part["domain"])
    headline = f"Adapted to {listed(names, MOST_NAMED) or f'a new {noun_of(run)}'}."
    if judged := [check for check in checks if check.accuracy is not None]:
        ends = [end for check in judged for end in check.interval or []]
        headline += f" Expect it to be right in {between(ends)} of the cases that were checked."
        labelled = sum(check.labelled for check in judged)
        basis = (
            f"An estimate from {sum(check.n for check in judged):,} cases, {labelled or 'none'} "
            "of them labelled. It is no measurement, and is too high where a class is new or "
            "classes have changed places."
        )
    else:
        headline += " Its accuracy there is not known."
        basis = "No new cases were checked. For an estimate, give some to report with --check."
    classes, near = len(run.config.classes), {own.split for own in run.near_chance}
    remarks = [
        ("fault", f"The estimate for {check.domain or 'the new cases'} is near chance.")
        for check in judged
        if skill(check.accuracy or 0, classes) < NEAR
    ][:MOST_NAMED]
    tone = "fault" if remarks or near - {"test"} else "caution"
    headline = "Do not rely on this model. " * (tone == "fault") + headline
    if before := Basis.best(run):
        text = f"Before adapting, its accuracy was {percent(before.result['accuracy'])}"
        text += f" {before.place}" + ", with a balanced accuracy near chance" * (
            before.split in near
        )
        remarks.append(("caution" if before.split in near else "note", f"{text}."))
    figures = [*key_figures.estimated(checks), *key_figures.of_adapting(found)]
    return Verdict(tone, headline, basis, list(steps.for_an_adapted_run(checks)), figures, remarks)
