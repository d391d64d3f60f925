"""The report's sections on a new domain: its check, and what adapting to it does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyro_dg.console import quietly
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.errors import InputError
from pyro_dg.inspection.reporting.aliases import Aliases
from pyro_dg.inspection.reporting.section import Section, table
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.inspection.tables import MOST_DOMAINS
from pyro_dg.newdomain.adaptation import findings
from pyro_dg.newdomain.checking import result
from pyro_dg.newdomain.checking.result import Check
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.prediction import result_tables
from pyro_dg.run import Run
from pyro_dg.runs.folder import TEST_EMBEDDINGS


@dataclass(frozen=True)
class Checked:
    title: str
    checks: list[Check]
    """Empty if the inputs could not be checked."""
    is_of_the_test: bool = False

    def shown(self, aliases: Aliases) -> Self:
        return replace(self, checks=[replace(c, domain=aliases(c.domain)) for c in self.checks])


def checked(inspector: RunInspector, inputs: Any) -> Checked | None:
    """The `inputs`; without any, those that the run was adapted to, or its test domains."""
    if (run := inspector.run) is None:
        return None
    options, is_of_the_test = inspector.found_by, not run.adaptation
    if inputs is not None:
        return Checked("Check of the new inputs", run.check(inputs, **options))
    if run.finished.adapted_to:  # it has none if they came from Python, or after an export
        title, inputs = "Check of the inputs that it was adapted to", run.finished.adapted_to
    elif is_of_the_test and inspector.stored and len(inspector.stored.test) >= FEWEST_INPUTS:
        title, test = "Check of the test domains, without their labels", inspector.stored.test
        inputs = replace(test, y=np.full(len(test), UNKNOWN))
        options = options | {"window": None}  # it has been applied
    else:
        return None
    try:
        return Checked(title, run.check(inputs, **options), is_of_the_test)
    except InputError:  # its message may hold a path
        return Checked(title, [], is_of_the_test)


def sections(inspector: RunInspector, found: Checked | None, aliases: Aliases) -> Iterator[Section]:
    if (run := inspector.run) is None:
        return
    if run.adaptation:
        yield _adaptation(aliases.within(run.adaptation))
    if found and found.checks:
        test = inspector.results.get("test") if found.is_of_the_test else None
        yield _check(found.title, run, found.checks, test)
    elif found:
        yield Section(found.title, "They could not be checked. pyro-dg check says why.")
    can_adapt = inspector.folder.has(TEST_EMBEDDINGS) or _can_be_found(inspector)
    if run.metrics["test"] and can_adapt and not run.adaptation:
        yield _adapted_test(run, inspector.found_by["data_dir"], aliases)


def _can_be_found(inspector: RunInspector) -> bool:
    """Whether the run finds its data by itself."""
    return inspector.stored is not None and inspector.found_by["data"] is None


def _check(title: str, run: Run, checks: list[Check], test: dict[str, Any] | None) -> Section:
    caption = result.legend(run.finished.validation)
    if len(checks) > MOST_DOMAINS:
        caption += f" These are the {MOST_DOMAINS} furthest of {len(checks):,} domains."
        checks = sorted(checks, key=lambda check: -(check.distance or 0))[:MOST_DOMAINS]
    header, rows = result.overview(checks)
    if test:
        measured, main = test["by_domain"] or {"": test}, next(iter(run.finished.outcome.headline))
        header.insert(-1, "measured with labels")
        for row, check in zip(rows, checks, strict=True):
            row.insert(-1, result_tables.cell(measured.get(check.domain, {}), main))
    names = [result.domain_title(check.domain) for check in checks]
    tables = [table(header, rows)]
    if run.classes:
        tables.append(table(*result.class_shares(names, [check.shares for check in checks])))
    remarks = [("healthy" if c.action == "use" else "caution", result.in_words(c)) for c in checks]
    return Section(title, caption, tables=tables, remarks=remarks)


def _adaptation(found: dict[str, Any]) -> Section:
    parts, names = found["parts"][:MOST_DOMAINS], findings.part_names(found)[:MOST_DOMAINS]
    keys = ("inputs", "labelled", "changed", "distance")
    rows = [[name, *(part[key] for key in keys)] for name, part in zip(names, parts, strict=True)]
    inferred = (
        result.offsets(names, parts)
        if "offset" in parts[0]
        else result.class_shares(names, [part["shares"] for part in parts])
    )
    return Section(
        "What adapting found",
        " ".join([findings.summary(found), *findings.about_the_sources(found)]),
        tables=[table(["domain", *keys], rows), table(*inferred)],
    )


def _adapted_test(run: Run, data_dir: str | Path | None, aliases: Aliases) -> Section:
    with quietly():
        results = aliases.within(run.evaluate(adapt=True, data_dir=data_dir))
    adapted = results["adapted"]
    both = {"plain": results["test"], "adapted": adapted}
    return Section(
        "The test figures after adapting",
        f"The adapted figures saw {adapted['saw']}. {findings.summary(adapted['found'])}",
        tables=[table(*result_tables.metrics_table("", both))],
    )
