"""The report's sections on a new domain: its check, and what adapting to it does."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import quietly
from pyro_dg.datasets.examples import UNKNOWN, Examples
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


def sections(inspector: RunInspector, inputs: Any, aliases: Aliases) -> Iterator[Section]:
    """Of the `inputs` if there are any, and else of the run's test domains."""
    if (run := inspector.run) is None:
        return
    if inputs is not None:
        checks = run.check(inputs, **inspector.found_by)
        yield _check("Check of the new inputs", run, checks, None, aliases)
    elif inspector.stored and len(inspector.stored.test) >= FEWEST_INPUTS and not run.adaptation:
        yield _check_of_the_test(run, inspector.stored.test, inspector.found_by, aliases)
    if found := run.adaptation:
        yield _adaptation(aliases.within(found))
    elif run.metrics["test"] and (
        inspector.folder.has(TEST_EMBEDDINGS) or _can_be_found(inspector)
    ):
        yield _adapted_test(run, inspector.found_by["data_dir"], aliases)


def _can_be_found(inspector: RunInspector) -> bool:
    """Whether the run finds its data by itself."""
    return inspector.stored is not None and inspector.found_by["data"] is None


def _check_of_the_test(
    run: Run, test: Examples, found_by: dict[str, Any], aliases: Aliases
) -> Section:
    title = "Check of the test domains, without their labels"
    try:
        hidden = replace(test, y=np.full(len(test), UNKNOWN))
        checks = run.check(hidden, window=None, **found_by)  # it has been applied
    except InputError:  # its message may hold a path
        return Section(title, "They could not be checked. pyro-dg check says why.")
    return _check(title, run, checks, aliases.within(run.metrics["test"]), aliases)


def _check(
    title: str, run: Run, checks: list[Check], test: dict[str, Any] | None, aliases: Aliases
) -> Section:
    checks = [replace(check, domain=aliases(check.domain)) for check in checks]
    caption = result.legend((run.finished.validation or {}).get("accuracy"))
    if len(checks) > MOST_DOMAINS:
        caption += f" These are the {MOST_DOMAINS} furthest of {len(checks):,} domains."
        checks = sorted(checks, key=lambda check: -(check.distance or 0))[:MOST_DOMAINS]
    header, rows = result.overview(checks)
    if test:
        measured = test["by_domain"] or {"": test}
        header.insert(-1, "measured with labels")
        for row, check in zip(rows, checks, strict=True):
            row.insert(-1, measured.get(check.domain, {}).get("accuracy"))
    names = [result.domain_title(check.domain) for check in checks]
    shares = result.class_shares(names, [check.shares for check in checks])
    remarks = [("healthy" if c.action == "use" else "fault", result.in_words(c)) for c in checks]
    return Section(title, caption, tables=[table(header, rows), table(*shares)], remarks=remarks)


def _adaptation(found: dict[str, Any]) -> Section:
    parts, names = found["parts"][:MOST_DOMAINS], findings.part_names(found)[:MOST_DOMAINS]
    keys = ("inputs", "labelled", "changed", "distance")
    rows = [[name, *(part[key] for key in keys)] for name, part in zip(names, parts, strict=True)]
    shares = result.class_shares(names, [part["shares"] for part in parts])
    return Section(
        "What adapting found",
        " ".join([findings.summary(found), *findings.about_the_sources(found)]),
        tables=[table(["domain", *keys], rows), table(*shares)],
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
