"""Summaries laid out as tables, for the terminal and the report alike."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.inspection.judging.units import ACTIVE_NATS
from pyro_dg.outcomes.numbers.amounts import Amount, decimals_for
from pyro_dg.outcomes.numbers.metrics import IN_UNITS

Summary = dict[str, Any]

MOST_EPOCHS = 10
MOST_DOMAINS = 30
MOST_UNITS = 5


@dataclass(frozen=True)
class SummaryTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    keys: int = 1
    """How many leading columns name a row."""

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], int | float) for row in self.rows)


def run_names(summaries: Sequence[Summary]) -> list[str]:
    """Each folder's name; where names repeat, with its parent's, or else with a number."""
    paths = [Path(summary["run"]).resolve() for summary in summaries]
    names = [path.name for path in paths]
    for longer in ("{parent}/{name}", "{name} ({number})"):
        counts = Counter(names)
        names = [
            longer.format(parent=path.parent.name, name=path.name, number=number)
            if counts[name] > 1
            else name
            for number, (path, name) in enumerate(zip(paths, names, strict=True), 1)
        ]
    return names


def all_clear(summary: Summary) -> str:
    """What to say of a run without a diagnosis."""
    had_data = bool(summary["worst_examples"])
    if not (summary["finished"] and had_data):
        return "No diagnosis applies to the steps that have been recorded."
    name, figures = _main_figures(summary)
    if all(figure is None for figure in figures.values()):
        return f"No diagnosis applies, but this run has no {name} of its own to judge it by."
    return "No fault was found."


def in_words(summary: Summary) -> list[str]:
    """A run's notes and diagnoses."""
    faults = [f"{fault['finding']} {fault['advice']}" for fault in summary["diagnoses"]]
    return [*summary["notes"], *(faults or [all_clear(summary)])]


def _main_figures(summary: Summary) -> tuple[str, dict[str, float | None]]:
    if "accuracy" in summary:
        return "accuracy", summary["accuracy"]
    return "RMSE", {split: rmse and Amount(rmse) for split, rmse in summary["rmse"].items()}


def side_by_side(names: Sequence[str], summaries: Sequence[Summary]) -> Iterator[SummaryTable]:
    columns = [_overview(summary) for summary in summaries]
    rows: list[list[Any]] = [
        [label, *(column.get(label) for column in columns)] for label in _all_keys(columns)
    ]
    rows.sort(key=lambda row: row[0].startswith("active"))
    yield SummaryTable(
        "", ["", *names], [row for row in rows if any(v is not None for v in row[1:])]
    )

    if any(summary["terms"] for summary in summaries):
        yield _terms(names, summaries)


def differences(names: Sequence[str], summaries: Sequence[Summary], of: str) -> SummaryTable | None:
    """Each later run's "test" metrics or "bounds", minus the first run's."""
    paired = {n: s["minus_first"][of] for n, s in zip(names[1:], summaries[1:], strict=True)}
    if not (paired := {name: figures for name, figures in paired.items() if figures}):
        return None
    keys = [key for key in _all_keys(paired.values()) if key != "n"]
    rows = [
        [name, figures["n"], *(signed(key, **figures[key]) for key in keys)]
        for name, figures in paired.items()
    ]
    what = "Test metrics" if of == "test" else "Bounds"
    title = f"{what} minus those of {names[0]} on the same examples, with 95% intervals"
    return SummaryTable(title, ["run", "n", *(key.replace("_", " ") for key in keys)], rows)


def signed(name: str, difference: float | None, interval: list[float] | None) -> str | None:
    if difference is None:
        return None
    if name in IN_UNITS:
        decimals = decimals_for(max(map(abs, [difference, *(interval or ())])), 3)
        difference = Amount(difference, decimals)
        interval = interval and [Amount(end, decimals) for end in interval]
    return f"{difference:+.3f}" + (" ({:+.3f} to {:+.3f})".format(*interval) if interval else "")


def with_interval(figures: Summary, name: str) -> str | None:
    if figures.get(name) is None:
        return None
    interval = figures[f"{name}_interval"]
    return f"{figures[name]:.3f}" + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")


def unit_table(kls: Mapping[str, Mapping[str, Sequence[float | None]]]) -> SummaryTable:
    """Of each guide's KL by site and dimension. A single guide is not named."""
    several, rows = len(kls) > 1, []
    for site in _all_keys(kls.values()):
        for name, by_site in kls.items():
            nats = np.array(by_site.get(site, []), float)
            largest = np.argsort(-nats)[:MOST_UNITS]
            each = ", ".join(f"{nats[unit]:.2f} [{unit}]" for unit in largest)
            over = f"{(nats > ACTIVE_NATS).sum()} of {len(nats)}"
            rows.append([site, *[name] * several, over, each])
    header = ["site", *["guide"] * several, f"over {ACTIVE_NATS}", "the largest [dimension]"]
    return SummaryTable("The KL of each dimension, in nats", header, rows, 1 + several)


def details(summary: Summary, *, with_paths: bool = True) -> Iterator[SummaryTable]:
    if latents := summary["latents"]:
        yield unit_table({"": {site: use["kl"] for site, use in latents.items()}})
    if check := summary["predictive_check"]:
        title = "Inputs beside their replicas from the posterior; p is near 0.5 if they are alike"
        yield SummaryTable(title, list(check[0]), [list(row.values()) for row in check])
    for phase, curves in summary["by_epoch"].items():
        yield _by_epoch(curves, f" in phase {phase}" if len(summary["by_epoch"]) > 1 else "")
    if sites := summary.get("new_domain"):
        columns = ["phase", "site", "model", "guide", "term", "value"]
        rows = [[site[column] for column in columns] for site in sites]
        title = "The new domain's terms, in nats per input; they add up to minus its ELBO"
        yield SummaryTable(title, ["domain", *columns[1:]], rows, keys=2)
    if domains := summary["by_domain"]:
        shown = _largest_of_each_split(domains)
        cut = f" (the {len(shown)} largest of {len(domains)})" if len(shown) < len(domains) else ""
        title = f"Raw terms by domain, on clean inputs{cut}"
        yield _with_terms(title, ["split", "domain", "n"], shown, summary, named_by=2)
    if (worst := summary["worst_examples"]) and not with_paths:
        title = "Source examples that are explained worst"
        yield _with_terms(title, ["domain", "label"], worst, summary)
    elif worst:
        folder = _shared_folder([example["path"] for example in worst])
        short = [e | {"path": e["path"].removeprefix(f"{folder}/")} for e in worst]
        title = "Source examples that are explained worst" + (f", in {folder}" if folder else "")
        yield _with_terms(title, ["path", "domain", "label"], short, summary)


def _overview(summary: Summary) -> dict[str, Any]:
    held_out = summary["held_out"] or {}
    quality = summary["guide_quality"] or {}
    errors = held_out.get("standard_errors", {})
    epoch = f"{summary['epoch'] or 0} ({'selected' if summary['finished'] else 'unfinished'})"
    name, figures = _main_figures(summary)
    overview = {
        "method": summary["method"],
        "guide": summary["guide"],
        "data": Path(summary["data"]).name if summary["data"] else "(from Python)",
        "epoch": epoch,
        f"validation {name}": figures["val"],
        f"unseen {name}": figures["unseen"],
        f"test {name}": figures["test"],
        "training loss": summary["loss"],
        "bounds measured on": f"{held_out['n']:,} of {held_out['split']}" if held_out else None,
        "ELBO": held_out.get("elbo"),
        "standard error of the ELBO": errors.get("elbo"),
        "importance-weighted bound": held_out.get("importance_weighted_bound"),
        "standard error of that bound": errors.get("importance_weighted_bound"),
        "importance samples": held_out.get("samples"),
        "Pareto's k": quality.get("k_hat"),
        "amortization gap": with_interval(quality, "amortization_gap"),
        "gradient's signal to noise": quality.get("gradient_snr"),
        "seconds of training": quality.get("seconds"),
        "bits per pixel": held_out.get("bits_per_pixel"),
        "bits per dimension": held_out.get("bits_per_dimension"),
    }
    for site, use in summary["latents"].items():
        remark = " (residual)" if use["residual"] else ""
        overview[f"active units of {site}"] = f"{use['active_units']} of {use['units']}{remark}"
    return overview


def _terms(names: Sequence[str], summaries: Sequence[Summary]) -> SummaryTable:
    """The runs' rows for one site stand together."""
    several = len(summaries) > 1
    rows = []
    for site in _all_keys(summary["terms"] for summary in summaries):
        for name, summary in zip(names, summaries, strict=True):
            if term := summary["terms"].get(site):
                percent = term["share"] and 100 * term["share"]
                figures = [term["raw"], term["weight"], term["weighted"], percent]
                part = "bound" if site in summary["bound_sites"] else "auxiliary"
                rows.append([site, *[name] * several, *figures, part])
    header = ["site", *["run"] * several, "raw", "weight", "weighted", "% of loss", "part of"]
    return SummaryTable(
        "Terms of the loss in that epoch, in nats per example", header, rows, 1 + several
    )


def _by_epoch(curves: dict[str, dict[str, list[Any]]], where: str) -> SummaryTable:
    epochs = curves["loss"]["epoch"]
    places = np.unique(np.linspace(0, len(epochs) - 1, MOST_EPOCHS).round().astype(int))
    raw = [dict(zip(curve["epoch"], curve["raw"], strict=True)) for curve in curves.values()]
    rows = [[epochs[place], *(site.get(epochs[place]) for site in raw)] for place in places]
    return SummaryTable(
        f"Raw terms and the weighted loss by epoch{where}", ["epoch", *curves], rows
    )


def _with_terms(
    title: str, keys: list[str], entries: list[Summary], summary: Summary, named_by: int = 1
) -> SummaryTable:
    sites, bound = _all_keys(entry["terms"] for entry in entries), summary["bound_sites"]
    rows = []
    for entry in entries:
        row = [entry[key] or None for key in keys] + [entry["terms"].get(site) for site in sites]
        if bound:
            parts = [entry["terms"].get(site) for site in bound]
            row.append(None if None in parts else -sum(parts))
        rows.append(row)
    return SummaryTable(title, [*keys, *sites, *(["ELBO"] if bound else [])], rows, named_by)


def _largest_of_each_split(domains: list[Summary]) -> list[Summary]:
    if len(domains) <= MOST_DOMAINS:
        return domains
    shown = []
    for split in (splits := dict.fromkeys(row["split"] for row in domains)):
        rows = sorted((row for row in domains if row["split"] == split), key=lambda row: -row["n"])
        shown += rows[: MOST_DOMAINS // len(splits)]
    return shown


def _shared_folder(paths: list[str]) -> str:
    folder = paths[0].rpartition("/")[0]
    while folder and not all(path.startswith(f"{folder}/") for path in paths):
        folder = folder.rpartition("/")[0]
    return folder


def _all_keys(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))
