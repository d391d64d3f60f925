"""`check` and prediction sets on the test domains of finished runs, against their labels.

python -m benchmarks.checking RUN...     prints two tables, and each domain's row to stderr
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pyro_dg
from pyro_dg.datasets.examples import indices_by
from pyro_dg.newdomain.adaptation.files import embed
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.check import check as check_domains
from pyro_dg.newdomain.of_run import source_model_of
from pyro_dg.prediction.decisions.fitting import Targets, fit_rules
from pyro_dg.prediction.own_data import past_frozen_backbone, stored_splits
from pyro_dg.prediction.saved_predictions import saved_splits

COVERAGE = 0.9
HALVINGS = 50


def sets_of(val):
    return fit_rules(val, Targets(coverage=COVERAGE)).sets


def coverage(sets, p, y, classes):
    return sets.members(p, classes)[np.arange(len(y)), y].mean()


def source_coverage(val):
    """Fitted on the groups of one half of the validation data, and measured on the others."""
    rng, rates = np.random.default_rng(0), []
    names = np.where(val.groups == "", np.arange(len(val)).astype(str), val.groups)
    unit = np.unique(names, return_inverse=True)[1]
    for _ in range(HALVINGS):
        is_first = rng.permutation(unit.max() + 1)[unit] % 2 == 0
        rest = val.take(~is_first)
        rates.append(coverage(sets_of(val.take(is_first)), rest.p, rest.y, val.classes))
    return np.mean(rates)


def domains_of(path):
    run = pyro_dg.load(path)
    finished = run.finished
    val, stored = saved_splits(finished.folder, run.config)["val"], stored_splits(finished.saved)
    source_model, test = source_model_of(finished), past_frozen_backbone(stored, run.predictor).test
    # A frozen backbone's features are in the cache, and `run.check` would extract them again.
    run.predictor.past_frozen_backbone = lambda chunk: replace(
        chunk, kind=test.kind, store=test.store
    )
    checks = {
        found.domain: found for found in check_domains(finished, stored.test.in_chunks(256), 256)
    }
    embedded, sets, at_source = (
        embed(run.predictor, source_model, test),
        sets_of(val),
        source_coverage(val),
    )
    # ATC (Garg et al., 2022): the confidence under which as many fall as validation has errors.
    threshold = np.quantile(val.p.max(1), 1 - val.is_right.mean())
    for rows in indices_by(embedded.domains):
        domain = embedded.take(rows)
        check, y, p = checks[domain.domains[0]], domain.y, np.exp(domain.log_p)
        unlabelled = domain.without_labels()
        adapted = Adaptation.fitted(source_model, unlabelled.distinct()).probabilities(unlabelled)
        accuracy, (low, high) = np.mean(p.argmax(1) == y), check.interval
        yield {
            "data": Path(run.config.data).name,
            "domain": check.domain,
            "accuracy": accuracy,
            "estimate": check.accuracy,
            "low": low,
            "high": high,
            "confidence": p.max(1).mean(),
            "atc": np.mean(p.max(1) >= threshold),
            "distance": check.distance,
            "action": check.action,
            "sets_source": at_source,
            "sets_plain": coverage(sets, p, y, run.classes),
            "sets_adapted": coverage(sets, adapted, y, run.classes),
            "size_plain": sets.members(p, run.classes).sum(1).mean(),
            "size_adapted": sets.members(adapted, run.classes).sum(1).mean(),
        }


def accuracy_row(rows):
    errors = [
        (rows[name] - rows.accuracy).abs().mean() for name in ("estimate", "confidence", "atc")
    ]
    covered = rows.accuracy.between(rows.low, rows.high).sum()
    return [
        *(f"{100 * error:.1f}" for error in errors),
        f"{errors[0] / errors[1]:.2f}",
        f"{covered} of {len(rows)}",
        f"{100 * (rows.high - rows.low).mean():.0f}",
        f"{(rows.distance > 1).sum()}",
    ]


def sets_row(rows):
    tests = [
        f"{100 * c.mean():.1f} ({100 * c.min():.0f})" for c in (rows.sets_plain, rows.sets_adapted)
    ]
    sizes = [f"{sizes.mean():.2f}" for sizes in (rows.size_plain, rows.size_adapted)]
    return [f"{100 * rows.sets_source.mean():.1f}", *tests, *sizes]


def print_table(header, rows, row_of):
    print("| Data | " + " | ".join(header) + " |\n|---" + "|--:" * len(header) + "|")
    for name, part in [*rows.groupby("data", sort=False), ("All", rows)]:
        print(f"| {name} | " + " | ".join(row_of(part)) + " |")
    print()


if __name__ == "__main__":
    rows = pd.DataFrame(row for path in sys.argv[1:] for row in domains_of(path))
    rows.to_csv(sys.stderr, index=False, float_format="%.4f")
    header = ["`check`", "Confidence", "ATC", "Ratio", "Covered", "Width", "Shifted"]
    print_table(header, rows, accuracy_row)
    header = ["Sources", "Test, plain", "Test, adapted", "Size, plain", "Size, adapted"]
    print_table(header, rows, sets_row)
