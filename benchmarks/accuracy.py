"""The runs behind docs/results.md.

    python benchmarks/accuracy.py run [SUITE...]     train what results/accuracy.csv lacks
    python benchmarks/accuracy.py table [SUITE...]   print its rows as Markdown

Several `run` processes may work side by side; each takes the next run that is free.
"""

import csv
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import click
from filelock import FileLock, Timeout

RESULTS = Path(__file__).parent / "results" / "accuracy.csv"
RUNS = Path("runs/benchmarks")
COLUMNS = ("suite", "method", "data", "test_domain", "seed", "accuracy", "val_accuracy")

COLOUR_SETS = ("mnist-vlag", "mnist-red", "mnist-hierarchical")
PACS_DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
ON_FEATURES = ("hduva", "vbcls", "erm")
OTHER_METHODS = (
    "hduva-no-zx", "lhduva", "whduva", "hduva-ctr", "diva", "vbcls", "matchdg", "jigen",
)  # fmt: skip


@dataclass(frozen=True)
class Grid:
    methods: tuple[str, ...]
    data: tuple[str, ...]
    test_domains: tuple[str, ...]
    seeds: int = 1
    settings: dict[str, Any] = field(default_factory=dict)


def frozen(backbone: str) -> Grid:
    return Grid(ON_FEATURES, ("pacs",), PACS_DOMAINS, 1, {"backbone": backbone, "freeze": True})


SUITES = {
    "malaria": Grid(("hduva", "erm"), ("malaria",), ("C1",), seeds=5),
    "malaria-zoo": Grid(OTHER_METHODS, ("malaria",), ("C1",)),
    "colour": Grid(("hduva", "erm"), COLOUR_SETS, ("1", "2", "3")),
    "colour-plain": Grid(("hduva", "erm"), COLOUR_SETS[:2], ("1", "3"), 1, {"augment": "crops"}),
    "rotated": Grid(("diva", "erm"), ("mnist-rotated",), ("0", "15", "30", "45", "60", "75")),
    "few-labels": Grid(("hduva", "erm"), ("mnist-vlag",), ("1",), 3, {"labels_per_class": 10}),
    "pacs-resnet18": frozen("timm:resnet18.a1_in1k"),
    "pacs-dinov2": frozen("hf:facebook/dinov2-small"),
    "office-caltech": Grid(
        ON_FEATURES, ("office-caltech",), ("amazon", "caltech", "dslr", "webcam")
    ),
}

suites_argument = click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))


@click.group()
def main() -> None:
    pass


@main.command()
@suites_argument
@click.option("--method", "only", multiple=True, help="Only this method. Repeatable.")
def run(suites: tuple[str, ...], only: tuple[str, ...]) -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    for suite in suites or SUITES:
        grid = SUITES[suite]
        methods = [method for method in grid.methods if method in (only or grid.methods)]
        for job in product([suite], methods, grid.data, grid.test_domains, range(grid.seeds)):
            key = tuple(map(str, job))
            try:
                with FileLock(RUNS / f"{'_'.join(key)}.lock", timeout=0):
                    if key not in [tuple(row.values())[: len(key)] for row in read_rows()]:
                        add_row([*key, *accuracies(*job)])
            except Timeout:
                continue


@main.command()
@suites_argument
def table(suites: tuple[str, ...]) -> None:
    for suite in suites or SUITES:
        grid, cells = SUITES[suite], defaultdict(list)
        for row in read_rows():
            if row["suite"] == suite:
                cells[row["data"], row["method"], row["test_domain"]].append(float(row["accuracy"]))
        print(f"\n{suite}\n\n| Data | Method | {' | '.join(grid.test_domains)} | Mean |")
        print("|---" * (len(grid.test_domains) + 3) + "|")
        for data, method in product(grid.data, grid.methods):
            parts = [cells[data, method, domain] for domain in grid.test_domains]
            mean = [statistics.mean(map(statistics.mean, parts))] if all(parts) else []
            print(f"| {data} | `{method}` | {' | '.join(map(summary, [*parts, mean]))} |")


def accuracies(suite: str, method: str, data: str, domain: str, seed: int) -> list[str]:
    import pyro_dg

    out = RUNS / f"{suite}_{method}_{data}_{domain}_{seed}"
    if out.exists():
        metrics = pyro_dg.resume(out).metrics
    else:
        settings = SUITES[suite].settings | {"test_domains": domain, "seed": seed}
        metrics = pyro_dg.train(method, data, out=out, **settings).metrics
    return [f"{metrics[split]['accuracy']:.4f}" for split in ("test", "val")]


def summary(values: list[float]) -> str:
    if len(values) > 1:
        return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"
    return f"{values[0]:.3f}" if values else "not run"


def read_rows() -> list[dict[str, str]]:
    return list(csv.DictReader(RESULTS.read_text().splitlines())) if RESULTS.exists() else []


def add_row(row: list[str]) -> None:
    print(*row, flush=True)
    with RESULTS.open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([row] if file.tell() else [COLUMNS, row])


if __name__ == "__main__":
    main()
