"""The four Heart Disease files, each hospital held out in turn, beside scikit-learn.

    python benchmarks/heart.py FOLDER --out runs/heart

FOLDER holds the `processed.*.data` files of UCI data set 45. They get a header and a yes-or-no
diagnosis, and are not cleaned.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyro_dg

HEADER = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,diagnosis"
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
METHODS = ("erm", "hduva")
SEEDS = (0, 1, 2)


def write_tables(originals: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for hospital in HOSPITALS:
        lines = (originals / f"processed.{hospital}.data").read_text().split()
        rows = (line.rsplit(",", 1) for line in lines)
        body = "".join(f"{cells},{'yes' if float(grade) else 'no'}\n" for cells, grade in rows)
        (folder / f"{hospital}.csv").write_text(f"{HEADER}\n{body}")


def logistic(folder: Path, held_out: str) -> float:
    """The accuracy of a logistic regression on all source rows, imputed by their means."""
    tables = {name: pd.read_csv(folder / f"{name}.csv", na_values="?") for name in HOSPITALS}
    test = tables.pop(held_out)
    train = pd.concat(tables.values())
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    model.fit(train.drop(columns="diagnosis"), train.diagnosis)
    return model.score(test.drop(columns="diagnosis"), test.diagnosis)


def accuracy(method: str, folder: Path, held_out: str, seed: int) -> float:
    out = folder.parent / f"{method}-{held_out}-seed{seed}"
    run = pyro_dg.train(method, folder, test_domains=held_out, seed=seed, out=out)
    return run.metrics["test"]["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    write_tables(arguments.originals, folder := arguments.out / "data")

    print("| Method |", " | ".join(HOSPITALS), "| Mean |\n|---|" + "--:|" * 5)
    for method in METHODS:
        scores = np.array(
            [[accuracy(method, folder, h, seed) for h in HOSPITALS] for seed in SEEDS]
        )
        columns = 100 * np.column_stack([scores, scores.mean(1)]).T
        cells = (f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in columns)
        print(f"| {method} |", " | ".join(cells), "|")
    theirs = [100 * logistic(folder, hospital) for hospital in HOSPITALS]
    print("| scikit-learn |", " | ".join(f"{x:.1f}" for x in [*theirs, np.mean(theirs)]), "|")


if __name__ == "__main__":
    main()
