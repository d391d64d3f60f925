"""The report's sections on how well a run predicts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import names_of
from pyro_dg.files import without_folders
from pyro_dg.inspection.figures.images import image_grid
from pyro_dg.inspection.reporting.section import Section, table
from pyro_dg.inspection.run_inspector import Results, RunInspector
from pyro_dg.inspection.tables import MOST_DOMAINS, SummaryTable
from pyro_dg.kinds import KINDS
from pyro_dg.outcomes.intervals import independent_units, rate_with_interval
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers import metrics
from pyro_dg.outcomes.numbers.amounts import Amount
from pyro_dg.prediction import result_tables
from pyro_dg.prediction.decisions.rules import Rules

WORST_MISTAKES = 12
_TITLES = {"test": "test", "unseen": "held-out", "val": "validation"}


def sections(run: RunInspector, with_names: bool) -> Iterator[Section]:
    """The details are of the test, or else of the best evidence that there is."""
    present = [split for split in _TITLES if split in run.results]
    if not (present and run.run) or run.run.adaptation:
        return
    yield _overall({_TITLES[split]: run.results[split] for split in present})
    for split in [split for split in present if split != "val"] or present:
        yield from _by_domain(run, split)
    split = present[0]
    yield from _in_parts(run.results[split], _TITLES[split])
    if not run.labelled:
        return
    splits = {_TITLES[own]: run.labelled[own] for own in present}
    rules = run.run.finished.decisions.per.get("input", Rules())
    threshold = (rules.threshold.positive, rules.threshold.cutoff) if rules.threshold else None
    yield from (Section(*figure) for figure in run.config.outcome.figures(splits, threshold))
    yield _worst_mistakes(run, split, with_names)


def _overall(results: Results) -> Section:
    said = {title: result_tables.sample_notes(result) for title, result in results.items()}
    notes = [f"{title.capitalize()}: {first}." for title, (first, *_) in said.items()]
    notes += dict.fromkeys(note for _, *rest in said.values() for note in rest)
    rows = results | {
        f"{title}, per group": result["per_group"]
        for title, result in results.items()
        if "per_group" in result
    }
    tables = [table(*result_tables.metrics_table("split", rows))]
    return Section("Overall", " ".join(notes), tables=tables)


def _by_domain(run: RunInspector, split: str) -> Iterator[Section]:
    if len(domains := run.results[split]["by_domain"]) > 1:
        worst = result_tables.worst_first(domains, result_tables.main_figure(run.results[split]))[
            :MOST_DOMAINS
        ]
        rows = run.labelled.get(split)
        parts = {n: domains[n] | (_intervals(rows, n) if rows else {}) for n in worst}
        caption = f"Of the {_TITLES[split]} examples, the least accurate domain first."
        caption += f" These are {len(worst)} of {len(domains):,}." * (len(worst) < len(domains))
        yield Section(
            "By domain", caption, tables=[table(*result_tables.metrics_table("domain", parts))]
        )


def _in_parts(result: dict[str, Any], title: str) -> Iterator[Section]:
    if "by_class" in result:
        caption = f"Each class against the rest, on the {title} examples."
        yield Section("By class", caption, tables=[table(*result_tables.by_class(result))])
    for unit, part in (("", result), (" per group", result.get("per_group", {}))):
        if decisions := part.get("decisions"):
            caption = f"Fitted on source data, and measured on the {title} examples."
            yield Section(
                f"Decisions{unit}", caption, tables=[table(*result_tables.decisions(decisions))]
            )


def _intervals(rows: Labelled, domain: str) -> dict[str, Any]:
    rows = rows.take(rows.domains == domain)
    name, _, interval = main_estimate(rows)
    return {"intervals": {name: interval}}


def main_estimate(rows: Labelled) -> tuple[str, float | None, list[float] | None]:
    """The accuracy or the RMSE: its name, its value and its interval."""
    if rows.classes:
        return "accuracy", *rate_with_interval(rows.is_right, independent_units(rows.groups))
    return "rmse", *metrics.rmse_with_interval(rows.y, rows.p, rows.groups)


def _worst_mistakes(run: RunInspector, split: str, with_names: bool) -> Section:
    rows = run.labelled[split]
    if not rows.classes:
        worst = np.argsort(-np.abs(rows.p[:, 0] - rows.y), kind="stable")[:WORST_MISTAKES]
        caption = "The largest errors"
    elif len(wrong := np.flatnonzero(~rows.is_right)):
        worst = wrong[np.argsort(-rows.p[wrong].max(1), kind="stable")[:WORST_MISTAKES]]
        caption = f"The most confident of the {len(wrong):,} wrong predictions"
    else:
        return Section("Worst mistakes", f"No {_TITLES[split]} example is classified wrongly.")
    figure, picture = None, KINDS[run.config.kind].picture
    if with_names and run.stored and picture and split != "unseen":
        examples = getattr(run.stored, split)
        images = picture(examples.labelled().inputs(worst))
        figure = image_grid(images[None], [" "], [str(k + 1) for k in range(len(worst))])
    caption += f" on {_TITLES[split]} examples. Some may be wrong labels."
    mistakes = _mistakes(rows.take(worst), run.config.outcome.decimals, with_names)
    return Section("Worst mistakes", caption, figure, [mistakes])


def _mistakes(rows: Labelled, decimals: int, with_names: bool) -> SummaryTable:
    columns: dict[str, list[Any]] = {"": list(range(1, len(rows) + 1))}
    if rows.classes:
        columns["true class"] = names_of(rows.y, rows.classes).tolist()
        columns["predicted"] = names_of(rows.p.argmax(1), rows.classes).tolist()
        columns["confidence"] = rows.p.max(1).tolist()
    else:
        titles = ("true", "predicted", "90% from", "to")
        for title, values in zip(titles, [rows.y, *rows.p.T], strict=False):
            columns[title] = [Amount(value, decimals) for value in values]
    names = {"domain": rows.domains.tolist()}
    if with_names:
        names["group"] = rows.groups.tolist()
        names["input"] = [without_folders(path) for path in rows.paths.tolist()]
    columns |= {title: values for title, values in names.items() if any(values)}
    return table(list(columns), list(zip(*columns.values(), strict=True)))
