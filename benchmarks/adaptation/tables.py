"""Markdown tables of the rows, in percent: means over draws or domains, and then over seeds."""

import pandas as pd

from benchmarks.adaptation.situations import SITUATIONS

PEERS = ("standardized", "BatchNorm", "self-training", "CORAL", "transport", "subspace")


def print_tables(table):
    table = table.assign(seed=table.run.str[-1], gain=table.adapted_accuracy - table.plain_accuracy)
    for guide, rows in table.groupby("guide"):
        print(f"Guide: {guide}\n")
        show(by_situation(rows, "gain"))
        whole = rows[rows.situation == "whole"]
        figures = ("accuracy", "balanced", "ece")
        columns = [f"{run}_{name}" for name in figures for run in ("plain", "adapted", "saved")]
        show(means(whole, [*columns, "majority", "plain_sets", "saved_sets"]))
        show(of_check(whole))
        if PEERS[0] in whole and len(compared := whole.dropna(subset=PEERS[0])):
            show(means(compared, ["plain_accuracy", *compared.filter(PEERS), "adapted_accuracy"]))


def means(rows, columns, by=("data",)):
    by_seed = rows.groupby([*by, "seed"], sort=False)[columns].mean()
    return 100 * by_seed.groupby(list(by), sort=False).mean()


def by_situation(rows, column):
    cells = means(rows, column, ("data", "situation")).unstack(sort=False)[list(SITUATIONS)]
    cells = cells.assign(mean=cells.mean(axis=1))
    return pd.concat([cells, cells.mean().to_frame("Mean").T])


def of_check(whole):
    truth = whole.plain_accuracy
    rows = whole.assign(
        error=(whole.check_value - truth).abs(),
        error_of_confidence=(whole.confidence - truth).abs(),
        covered=truth.between(whole.check_low, whole.check_high),
        width=whole.check_high - whole.check_low,
        covered_with_labels=truth.between(whole.labelled_low, whole.labelled_high),
        width_with_labels=whole.labelled_high - whole.labelled_low,
    )
    cells = means(rows, columns := list(rows.columns[whole.shape[1] :]))
    overall = {"Mean of data sets": cells.mean(), "Mean of domains": 100 * rows[columns].mean()}
    return pd.concat([cells, pd.DataFrame(overall).T])


def show(frame):
    print("| |", " | ".join(frame.columns), "|")
    print("|---" + "|--:" * len(frame.columns) + "|")
    for name, row in frame.iterrows():
        print(f"| {name} |", " | ".join(f"{v:.1f}".replace("nan", "-") for v in row), "|")
    print()
