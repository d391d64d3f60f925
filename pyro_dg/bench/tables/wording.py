"""What a table says, as cells and sentences in no particular format. Shares are in percent."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pyro_dg.bench.planning.grid import SCALE_OF_THE_ELBO, describe
from pyro_dg.bench.planning.job import Row
from pyro_dg.bench.planning.spec import Spec
from pyro_dg.bench.tables.results import BOUNDS
from pyro_dg.bench.tables.summary import CONFIDENCE, Line, ResultTable, Spread, sign_of_better
from pyro_dg.training.folds.yardsticks import is_yardstick

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
}
ORACLE = "Oracle: chosen on the test domain"
ADAPTED = "Adapted: saw the test inputs"
_NOTHING = "-"
_WHAT_IS_BOUNDED = ("method", "scaling", "val_fraction", "val_domains", *SCALE_OF_THE_ELBO)
_SAID_APART = ("preset", "backbone", "freeze", "augment", "source_domains", "val_domains")


@dataclass(frozen=True)
class WordedTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """How many of the first columns hold names, and not figures."""
    notes: list[str] = field(default_factory=list)


def worded_tables(table: ResultTable, spec: Spec) -> list[WordedTable]:
    grid = [_grid(table, spec)] if table.has_grid else []
    return [_results(table, spec), *grid, *([_bounds(table)] if spec.bounds else [])]


def domain_title(domain: str) -> str:
    return domain or "test split"


def protocol(lines: Iterable[Line], spec: Spec, metric: str) -> dict[str, str]:
    """The protocol in words. It is read from the rows, so it tells what has really run."""
    lines = [line for line in lines if line.rows]
    if not lines:
        return {}
    said = {"Split": f"{_by_line(lines, _sizes)}; {_by_method(lines, _sources)}"}
    if yardsticks := [line for line in lines if is_yardstick(line.rows[0]["method"])]:
        said["Yardsticks"] = _by_method(yardsticks, _yardstick)
    if not (lines := [line for line in lines if not is_yardstick(line.rows[0]["method"])]):
        return said
    said |= {
        "Epoch kept": _by_method(lines, _epoch_rule),
        "Settings": _by_line(lines, _settings),
        "Backbone": _by_method(lines, _backbone),
        "Augmentation": _by_method(lines, lambda row: _names(row, "augment") or "none"),
    }
    if any(len(line.candidates) > 1 for line in lines):
        by_val = f"source-validation {METRIC_NAMES[metric]}"
        by_elbo = f"the ELBO on training data (without one, by {by_val})"
        counts = {f"{len(line.candidates)} for {line.method}": None for line in lines}
        said["Settings"] += (
            f"; chosen for each test domain and seed by "
            f"{by_elbo if spec.select_by == 'elbo' else by_val}; candidates: {', '.join(counts)}"
        )
    return said


def _results(table: ResultTable, spec: Spec) -> WordedTable:
    conditions = [name for name, _ in table.lines[0].condition]
    published = [d for d in table.domains if any(d in by for by in table.paper.values())]
    columns: dict[str, Callable[[Line], str]] = {}
    if len(table.domains) > 1:
        columns["Mean"] = lambda line: _spread(line.overall, line.overall.n)
    columns["n"] = lambda line: str(line.overall.n)
    if table.baseline and len(spec.methods) > 1:
        title = f"Minus {table.baseline} [{CONFIDENCE:.0%} interval]"
        columns[title] = lambda line: _difference(table.difference(line))
    if spec.adapt:
        columns[ADAPTED] = lambda line: _spread(line.adapted, line.overall.n)
        title = f"Adapted minus plain [{CONFIDENCE:.0%} interval]"
        columns[title] = lambda line: _difference(line.adapted.minus(line.overall))
        if table.metric == "accuracy" and any(line.has_unequal_classes for line in table.lines):
            columns["The same, in balanced accuracy"] = lambda line: _difference(line.balanced_gain)
            columns["Majority class"] = lambda line: _spread(line.majority_share, line.overall.n)
    if table.has_grid:
        columns[ORACLE] = lambda line: _spread(line.oracle, line.overall.n)
    rows = [
        [
            *(value for _, value in line.condition),
            line.method,
            *(_spread(line.by_domain[domain], line.overall.n) for domain in table.domains),
            *(cell(line) for cell in columns.values()),
            *(table.paper.get(line.method, {}).get(domain, _NOTHING) for domain in published),
        ]
        for line in table.lines
    ]
    header = [*conditions, "Method", *map(domain_title, table.domains), *columns]
    header += [f"Paper: {domain}" for domain in published]
    scale = " in percent" if sign_of_better(table.metric) > 0 else ", where lower is better"
    notes = [f"Test {METRIC_NAMES[table.metric]}{scale}: mean ± SD over n seeds."]
    if table.unfinished:
        waiting = " A seed counts once its whole grid has." if table.has_grid else ""
        notes.append(f"Incomplete: {table.unfinished:,} of its runs have not finished.{waiting}")
    if spec.adapt:
        notes.append(
            "The adapted columns saw the inputs of each test domain, a domain at a time, and none "
            "of its labels. They are not figures of domain generalization."
        )
    notes += _verdicts(table)
    notes += [
        f"{topic}: {text}." for topic, text in protocol(table.lines, spec, table.metric).items()
    ]
    return WordedTable(table.data, header, rows, len(conditions) + 1, notes)


def _grid(table: ResultTable, spec: Spec) -> WordedTable:
    elbo_titles = ["ELBO, nats"] if spec.select_by == "elbo" else []
    rows = [
        [
            line.method,
            describe(line.condition + candidate.point),
            _spread(candidate.val, candidate.test.n),
            *(_nats(candidate.elbo) for _ in elbo_titles),
            str(candidate.times_chosen),
            _spread(candidate.test, candidate.test.n),
            str(candidate.test.n),
        ]
        for line in table.lines
        if len(line.candidates) > 1
        for candidate in line.candidates
    ]
    header = ["Method", "Settings", "Source validation", *elbo_titles]
    header += ["Times chosen", "Test (oracle)", "n"]
    note = (
        f"Mean {METRIC_NAMES[table.metric]} over the test domains. Whoever picks settings by the "
        "test column has no held-out figure left."
    )
    return WordedTable(f"{table.data}: the grid", header, rows, 2, [note])


def _bounds(table: ResultTable) -> WordedTable:
    elbo = BOUNDS[0]
    firsts: dict[tuple[object, ...], Line] = {}
    rows = []
    for line in (line for line in table.lines if line.bounds[elbo].n):
        cells = frozenset((name, row.get(name)) for row in line.rows for name in _WHAT_IS_BOUNDED)
        first, n = firsts.setdefault((line.condition, cells), line), line.bounds[elbo].n
        gain = Spread({}) if first is line else line.bounds[elbo].minus(first.bounds[elbo])
        figures = [_spread(line.bounds[name], n) for name in BOUNDS]
        name = ", ".join(filter(None, [line.method, describe(line.condition)]))
        rows.append(
            [name, *figures, str(n), first.method if gain.n else _NOTHING, _difference(gain)]
        )
    header = ["Method", "ELBO", "Importance-weighted bound", "n"]
    header += ["Compared with", f"ELBO minus that [{CONFIDENCE:.0%} interval]"]
    note = (
        "Nats an example on source validation data: mean ± SD over n seeds. Only rows of one "
        "method that explain the same inputs are compared. Each run has learnt a model of its own."
    )
    return WordedTable(f"{table.data}: bounds", header, rows, 1, [note])


def _verdicts(table: ResultTable) -> list[str]:
    groups = defaultdict(list)
    for line in table.lines:
        difference = table.difference(line)
        if not difference.n:
            continue
        if (interval := difference.interval) is None:
            verdict = "Too few seeds, or too alike, to compare with {}"
        elif interval[0] <= 0 <= interval[1]:
            verdict = "Not shown to beat {}"
        else:
            is_better = sign_of_better(table.metric) * interval[0] > 0
            verdict = "Better than {}" if is_better else "Worse than {}"
        condition = f" at {describe(line.condition)}" if line.condition else ""
        groups[verdict.format(table.baseline)].append(line.method + condition)
    return [f"{verdict}: {', '.join(methods)}." for verdict, methods in sorted(groups.items())]


def _spread(spread: Spread, usual_n: int) -> str:
    if spread.mean is None:
        return _NOTHING
    sd = "" if spread.sd is None else f" ± {_shown(spread, spread.sd)}"
    return _shown(spread, spread.mean) + sd + (f" (n={spread.n})" if spread.n != usual_n else "")


def _nats(spread: Spread) -> str:
    return _NOTHING if spread.mean is None else f"{spread.mean:.1f}"


def _difference(spread: Spread) -> str:
    if spread.mean is None:
        return _NOTHING
    interval = spread.interval
    ends = f" [{', '.join(_shown(spread, end, '+') for end in interval)}]" if interval else ""
    return _shown(spread, spread.mean, "+z") + ends


def _shown(spread: Spread, value: float, sign: str = "") -> str:
    if spread.decimals is None:
        return f"{100 * value:{sign}.1f}"
    return f"{value:{sign}.{spread.decimals}f}"


def _by_method(lines: list[Line], say: Callable[[Row], str]) -> str:
    return _phrases((say(row), line.method) for line in lines for row in line.rows)


def _by_line(lines: list[Line], say: Callable[[list[Line]], str]) -> str:
    """`say` is given one method's lines under all conditions."""
    names = dict.fromkeys(line.method for line in lines)
    return _phrases((say([line for line in lines if line.method == name]), name) for name in names)


def _phrases(said: Iterable[tuple[str, str]]) -> str:
    """One phrase if all methods agree, or else each phrase with its methods."""
    methods: dict[str, dict[str, None]] = defaultdict(dict)
    for phrase, method in said:
        methods[phrase][method] = None
    if len(methods) == 1:
        return next(iter(methods))
    return "; ".join(f"{phrase} ({', '.join(names)})" for phrase, names in methods.items())


def _sizes(lines: list[Line]) -> str:
    rows = [row for line in lines for row in line.rows]
    train, val, test = (_range(rows, f"n_{split}") for split in ("train", "val", "test"))
    return f"{train} training, {val} validation and {test} test examples"


def _settings(lines: list[Line]) -> str:
    presets = dict.fromkeys(row.get("preset", "") for line in lines for row in line.rows)
    changes = [f"{name}={cell}" for name, cell in lines[0].given.items() if name not in _SAID_APART]
    return f"the {' or '.join(presets)} preset" + (f" with {', '.join(changes)}" if changes else "")


def _range(rows: list[Row], name: str) -> str:
    low, high = (round(pick(float(row[name]) for row in rows)) for pick in (min, max))
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _sources(row: Row) -> str:
    if not _names(row, "test_domains"):
        return "the data's own test split, with no domain held out"
    sources, held_out = _names(row, "source_domains"), _names(row, "val_domains")
    others = "the earlier" if row.get("earlier_only", "").lower() == "true" else "all other"
    origin = f"sources: {sources or f'{others} domains'}"
    if row.get("cross_validate", "").lower() == "true":
        return f"{origin}, each held out in turn for validation"
    return f"{origin}, with {held_out} held out for validation" if held_out else origin


def _epoch_rule(row: Row) -> str:
    rule = row.get("selection", "")
    by_validation = f"by source-validation {METRIC_NAMES.get(rule)}"
    return {"elbo": "by extended ELBO on training data", "last": "the last"}.get(
        rule, by_validation
    )


def _yardstick(row: Row) -> str:
    is_frozen = row.get("freeze", "").lower() == "true"
    return "untuned, on all source rows" + f" as features of {row.get('backbone')}" * is_frozen


def _backbone(row: Row) -> str:
    name = row.get("backbone", "")
    if name in ("compact", "paper"):
        return f"the {name} encoder, from scratch"
    return f"{name}, {'frozen' if row.get('freeze', '').lower() == 'true' else 'fine-tuned'}"


def _names(row: Row, setting: str) -> str:
    try:
        return ", ".join(json.loads(row.get(setting) or "[]"))
    except ValueError:
        return row[setting]
