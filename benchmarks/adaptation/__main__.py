"""Measures `adapt` and `check` on the test domains of runs, against their labels.

python -m benchmarks.adaptation OUT.csv                     prints the tables of its rows
python -m benchmarks.adaptation OUT.csv DATA_SET... --runs RUNS [--weights FILE] [--peers]

The second adds rows. Each DATA_SET is an entry of a folder for `pyro-dg amortize`, whose runs
are trained into RUNS unless they are there. Without --weights, the shipped guide is measured.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pyro_dg
from benchmarks.adaptation.situations import scores, situations
from benchmarks.adaptation.tables import print_tables
from pyro_dg.amortizing.runs import DataSet
from pyro_dg.console import quietly
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.newdomain.adaptation.files import embed
from pyro_dg.newdomain.adaptation.findings import worth_labelling
from pyro_dg.newdomain.adaptation.fitting import Adaptation, answers_of
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.checking.accuracy import Estimate, Judged, explains
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.labelling import ROWS_FOR_A_DOMAIN
from pyro_dg.prediction.decisions.fitting import Targets, fit_rules
from pyro_dg.prediction.own_data import past_frozen_backbone, stored_splits
from pyro_dg.prediction.saved_predictions import saved_splits

COVERAGE = 0.9


def prefixed(prefix, figures):
    return {f"{prefix}_{name}": value for name, value in figures.items()}


def coverage(run, y, p):
    """Of the sets that `decide` fits."""
    try:
        val = saved_splits(run.folder, run.config)["val"]
        sets = fit_rules(val, Targets(coverage=COVERAGE)).sets
    except (KeyError, pyro_dg.InputError):
        return np.nan
    return sets.members(p, run.config.classes)[np.arange(len(y)), y].mean()


def of_a_whole_domain(run, adaptation, y, is_flagged, usual_spreads, guide):
    """What `check` says of it, and how the run that `adapt` saves does."""
    domain, plain = adaptation.embedded, np.exp(adaptation.embedded.log_p)
    judged = Judged(np.arange(len(y)), is_flagged, np.zeros_like(is_flagged))
    is_explained = explains(adaptation, usual_spreads)
    estimate = Estimate.of(adaptation, plain.argmax(1), judged, is_explained)
    asked = np.isin(judged.rows, worth_labelling(adaptation)[:ROWS_FOR_A_DOMAIN])
    taught = replace(domain, y=np.where(asked, y, UNKNOWN))
    taught = Adaptation.fitted(adaptation.source_model, taught, guide)
    labelled = Estimate.of(taught, plain.argmax(1), judged, is_explained)
    saved = answers_of(adaptation.head(), domain).numpy()
    return {
        **prefixed("check", vars(estimate)),
        **prefixed("labelled", vars(labelled)),
        **prefixed("saved", scores(saved, y)),
        "is_explained": is_explained,
        "confidence": plain.max(1).mean(),
        "majority": np.bincount(y).max() / len(y),
        "plain_sets": coverage(run, y, plain),
        "saved_sets": coverage(run, y, saved),
    }


def measure(run, guides, with_peers):
    stored, seed = stored_splits(run.saved), run.settings.training.seed
    splits = past_frozen_backbone(stored, run.predictor)
    accuracy = (run.validation or {}).get("accuracy")
    source_model = SourceModel.fit(run.predictor, splits).given(validation_accuracy=accuracy)
    is_known = np.isin(splits.test.y, np.arange(len(run.config.classes)))
    test = splits.test.take(is_known)
    embedded = embed(run.predictor, source_model, test)
    is_flagged = run.predictor.flags(stored.test.take(is_known)) != ""
    usual = Reference.fit(run.predictor, source_model, stored, splits).spreads
    if with_peers := with_peers and seed == 0:
        from benchmarks.adaptation.peers import Peers  # needs skada

        peers = Peers(run, source_model, splits)
    drawn = situations(embedded.y, embedded.domains, seed)
    for draw, (situation, name, rows, is_labelled) in enumerate(drawn):
        domain, is_scored = embedded.take(rows), ~is_labelled
        seen = replace(domain, y=np.where(is_labelled, domain.y, UNKNOWN))
        score = partial(scores, y=domain.y[is_scored])
        for guide in guides:
            adaptation = Adaptation.fitted(source_model, seen, guide)
            row = {"draw": draw, "domain": name, "situation": situation}
            row |= {"guide": "held out" if guide else "shipped"}
            row |= prefixed("plain", score(np.exp(domain.log_p[is_scored])))
            row |= prefixed("adapted", score(adaptation.p[is_scored]))
            if situation == "whole":
                row |= of_a_whole_domain(run, adaptation, domain.y, is_flagged[rows], usual, guide)
                row |= peers.accuracies(domain, test.take(rows)) if with_peers and guide else {}
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("data_sets", nargs="*", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/amortize"))
    parser.add_argument("--seeds", type=int, default=3, help="How many.")
    parser.add_argument("--weights", help="A guide that was trained without these data sets.")
    parser.add_argument("--shipped", action="store_true", help="With --weights: measure both.")
    parser.add_argument("--peers", action="store_true", help="Also adapt in other ways.")
    options = parser.parse_args()
    guides = [options.weights, *[None] * options.shipped]
    table = pd.read_csv(options.out, dtype={"domain": str}) if options.out.exists() else None
    for data_set in map(DataSet.of, options.data_sets):
        for path in data_set.runs(options.runs, options.seeds, None):
            if "seed" in path.name:
                with quietly():
                    rows = measure(pyro_dg.load(path).finished, guides, options.peers)
                    rows = [{"data": data_set.name, "run": path.name} | row for row in rows]
                table = pd.concat([table, pd.DataFrame(rows)])
        table.round(4).to_csv(options.out, index=False)
    print_tables(table)


if __name__ == "__main__":
    main()
