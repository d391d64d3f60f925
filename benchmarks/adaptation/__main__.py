"""Measures adaptation on finished runs: python -m benchmarks.adaptation OUT.csv NAME=GLOB...

Each GLOB matches run folders whose data is at hand. Rows are added to OUT.csv, and the tables of
all its rows are printed. The two options apply to the runs of seed 0.
"""

import argparse
import glob
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pyro_dg
from benchmarks.adaptation import peers
from benchmarks.adaptation.tables import print_tables
from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.newdomain.adaptation.files import embed
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.outcomes.classes.metrics import calibration_bins
from pyro_dg.prediction.own_data import past_frozen_backbone, stored_splits

DRAWS = 12
"""For each run and case, spread over its test domains."""
LABELS = (0, 1, 5, 20)


def subsets(y, rng):
    """(case, rows) of one domain with its classes `y`."""
    classes, of, counts = np.unique(y, return_inverse=True, return_counts=True)
    kept = rng.dirichlet(np.full(len(classes), 0.5)) / counts
    yield "skewed", np.flatnonzero(rng.random(len(y)) < (kept / kept.max())[of])
    present = rng.permutation(classes)[: (len(classes) + 1) // 2]
    yield "half absent", np.flatnonzero(np.isin(y, present))
    yield "20 inputs", rng.permutation(len(y))[:20]
    yield "one class", np.flatnonzero(y == rng.choice(classes))


def halves(y, seed):
    """The rows to adapt on, and the rows to score."""
    return np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)


def first_of_each_class(y, count):
    return np.concatenate([rows[:count] for rows in indices_by(y)])


def scores(p, y, prefix):
    right = p.argmax(1) == y
    gaps = np.bincount(calibration_bins(p.max(1)), p.max(1) - right)
    return {prefix: right.mean(), f"{prefix}_ece": np.abs(gaps).sum() / len(y)}


def compare(source_model, seen, scored):
    adaptation = Adaptation.fitted(source_model, seen)
    return {
        "n": len(scored),
        **scores(np.exp(scored.log_p), scored.y, "plain"),
        **scores(adaptation.probabilities(scored), scored.y, "adapted"),
        "cautious": np.mean([part.caution is not None for part in adaptation.parts]),
    }


def measure(run, with_peers, with_retraining):
    seed = run.settings.training.seed
    splits = past_frozen_backbone(stored_splits(run.finished.saved), run.predictor)
    source_model = SourceModel.fit(run.predictor, splits)
    test = splits.test.take(splits.test.y != UNKNOWN)
    embedded, rng = (
        embed(run.predictor, source_model, test),
        np.random.default_rng([seed, len(test)]),
    )
    rivals = peers.Peers(run, source_model, splits) if with_peers and seed == 0 else None
    domains = indices_by(embedded.domains)
    for rows in domains:
        domain, name = embedded.take(rows), embedded.domains[rows[0]]
        whole = compare(source_model, domain.without_labels(), domain)
        yield name, "whole", whole | (rivals.accuracies(domain, test.take(rows)) if rivals else {})
        for _ in range(-(-DRAWS // len(domains))):
            for case, some in subsets(domain.y, rng):
                part = domain.take(some)
                yield name, case, compare(source_model, part.without_labels(), part)
        first, second = halves(domain.y, seed)
        for count in LABELS:
            y, known = np.full(len(first), UNKNOWN), first_of_each_class(domain.y[first], count)
            y[known] = domain.y[first[known]]
            row = compare(source_model, replace(domain.take(first), y=y), domain.take(second))
            if with_retraining and count and seed == 0:
                labelled, scored = test.take(rows[first[known]]), test.take(rows[second])
                row["retrained"] = peers.retrained(run, splits, labelled, scored)
            yield name, f"{count} labels", row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("runs", nargs="*", metavar="NAME=GLOB")
    parser.add_argument("--peers", action="store_true", help="Also adapt in other ways.")
    parser.add_argument("--retrain", action="store_true", help="Also retrain erm with the labels.")
    options = parser.parse_args()
    table = pd.read_csv(options.out, dtype={"domain": str}) if options.out.exists() else None
    for data, pattern in (pair.split("=", 1) for pair in options.runs):
        for path in sorted(glob.glob(f"{pattern}/metrics.json")):  # noqa: PTH207
            run = pyro_dg.load(Path(path).parent)
            seed = run.settings.training.seed
            rows = [
                {"data": data, "seed": seed, "domain": domain, "case": case, **figures}
                for domain, case, figures in measure(run, options.peers, options.retrain)
            ]
            table = pd.concat([table, pd.DataFrame(rows)])
            table.round(4).to_csv(options.out, index=False)
    print_tables(table)


if __name__ == "__main__":
    main()
