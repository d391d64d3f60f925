"""`train auto` on tables, beside plain `erm` and scikit-learn's usual classifiers.

    python -m benchmarks.auto benchmarks/results/auto.csv               print the tables
    python -m benchmarks.auto new.csv --data FOLDER                     add the rows that it lacks

FOLDER holds the named data sets, heart/ with the files of UCI data set 45, and more_classes/ with
the other tables, which have the columns `domain` and `label`.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import accuracy_score, recall_score

import pyro_dg
from benchmarks import heart
from pyro_dg.console import quietly
from pyro_dg.training.folds.yardsticks import yardstick_predictions

SEEDS = (0, 1, 2)
YARDSTICKS = ["logistic-regression", "extra-trees", "boosting"]
FOLDS = {
    "heart": heart.HOSPITALS,
    "vowel.csv": [",".join(f"speaker{n:02}" for n in range(k, 15, 3)) for k in range(3)],
    "mice_protein.csv": ("Memantine_CS", "Memantine_SC", "Saline_CS", "Saline_SC"),
    "landmine.csv": [",".join(f"field{n:02}" for n in range(k, 30, 3)) for k in (1, 2)],
    "gas-drift": [f"batch{n}" for n in (3, 4, 5, 6, 8, 9)],
    "office-caltech": ("amazon", "caltech", "dslr", "webcam"),
    "isolet.npz": ("isolet5",),
}


def of_run(method, data, out, settings):
    start = time.process_time()
    run = pyro_dg.train(method, data, out=out, overwrite=True, **settings)
    seconds, metrics = time.process_time() - start, run.metrics
    run.decide(coverage=0.9)
    return {
        "accuracy": metrics["test"]["accuracy"],
        "balanced_accuracy": metrics["test"]["balanced_accuracy"],
        "promised": (metrics.get("unseen") or metrics["val"])["accuracy"],
        "coverage": run.evaluate()["test"]["decisions"]["coverage"]["value"],
        "chosen": " + ".join(candidate.name for candidate in run.config.chosen_candidates),
        "cpu_seconds": seconds,
    }


def of_yardstick(name, data, settings):
    """With scikit-learn's defaults, on all the source rows."""
    splits = pyro_dg.prepare("erm", data, cross_validate=True, **settings).splits
    start, y = time.process_time(), splits.test.y
    labels = yardstick_predictions(name, splits.train, splits.test, settings["seed"]).argmax(1)
    return {
        "accuracy": accuracy_score(y, labels),
        "balanced_accuracy": recall_score(y, labels, labels=list(set(y)), average="macro"),
        "cpu_seconds": time.process_time() - start,
    }


def measure(table, root, scratch):
    """Seed by seed, and saved row by row, so that a part is of use."""
    heart.write_tables(root / "heart", scratch / "heart")
    rows = pd.read_csv(table).to_dict("records") if table.exists() else []
    for seed, (file, folds) in itertools.product(SEEDS, FOLDS.items()):
        data = root / "more_classes" / file if "." in file else file
        data = scratch / file if file == "heart" else data
        for fold, method in itertools.product(folds, ["auto", "erm", *YARDSTICKS]):
            key = {"data": Path(file).stem, "test": fold, "seed": seed, "method": method}
            # Up to 10,000 rows, the other two yardsticks draw nothing.
            is_repeated = seed and method in ("logistic-regression", "boosting")
            if is_repeated or any(key.items() <= row.items() for row in rows):
                continue
            settings = {"test_domains": fold.split(","), "seed": seed, "data_dir": root}
            if method in YARDSTICKS:
                rows.append(key | of_yardstick(method, data, settings))
            else:
                rows.append(key | of_run(method, data, scratch / "run", settings))
            pd.DataFrame(rows).round(4).to_csv(table, index=False)


def show(title, table):
    print(f"\n| {title} |", " | ".join(table.columns), "|\n|---|" + "--:|" * table.shape[1])
    for name, row in table.iterrows():
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in row), "|")


def summarize(rows):
    rows["miss"] = (rows.promised - rows.accuracy).abs()

    def by_data(column, methods, scale=100, how="mean"):
        table = scale * rows.pivot_table(column, "data", "method", how, sort=False)[methods]
        return pd.concat([table, table.mean().to_frame("Mean").T])

    runs = ["auto", "erm"]
    for column in ("accuracy", "balanced_accuracy"):
        table = by_data(column, [*runs, *YARDSTICKS])
        lead = (table.auto - table[YARDSTICKS].max(axis=1)).drop("Mean")
        show(column, table.assign(**{"auto - best": [*lead, lead.mean()]}))
    show("median miss", by_data("miss", runs, how="median"))
    medians = 100 * rows.groupby("method").miss.median()[runs]
    show("median miss", medians.to_frame("All runs").T)
    show("coverage", by_data("coverage", runs))
    show("CPU seconds", by_data("cpu_seconds", runs, scale=1))
    print(f"\n{rows.groupby('data', sort=False).chosen.value_counts().to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if arguments.data:
        with tempfile.TemporaryDirectory() as scratch, quietly():
            measure(arguments.table, arguments.data, Path(scratch))
    summarize(pd.read_csv(arguments.table))


if __name__ == "__main__":
    main()
