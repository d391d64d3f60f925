"""Prediction on C1 thinned to 5% infected cells, with and without an estimated class prior.

python benchmarks/prevalence.py RUN...     finished runs on malaria
"""

import sys
from dataclasses import replace

import numpy as np

import pyro_dg
from pyro_dg.prediction.prevalence import with_estimated_prior

PREVALENCE = 0.05
THINNINGS = 20
INFECTED = "Parasitized"


def measure(path):
    run = pyro_dg.load(path)
    cells = pyro_dg.inspect(run).examples("test")
    labels = np.array(cells.classes)[cells.y]
    infected, healthy = np.flatnonzero(labels == INFECTED), np.flatnonzero(labels != INFECTED)
    count = round(len(healthy) * PREVALENCE / (1 - PREVALENCE))
    everything = run.predict(cells, labels_only=True)
    rng, rows = np.random.default_rng(0), []
    for _ in range(THINNINGS):
        kept = np.r_[healthy, rng.choice(infected, count, replace=False)]
        # What predicting on the kept cells alone gives, without running the networks again.
        plain = replace(everything, paths=cells.paths[kept].tolist(), p=everything.p[kept])
        adapted = with_estimated_prior(run.finished, plain)
        estimate = adapted.class_prior[INFECTED]
        errors = [(p.labels != labels[kept]).sum() for p in (plain, adapted)]
        rows.append([estimate, abs(estimate - PREVALENCE), *errors])
    return len(kept), *np.mean(rows, axis=0)


if __name__ == "__main__":
    print(
        "| Run | Cells | Estimate | Off by | Errors, plain | Errors, adapted |\n" + "|---" * 6 + "|"
    )
    for path in sys.argv[1:]:
        print("| {} | {} | {:.3f} | {:.3f} | {:.1f} | {:.1f} |".format(path, *measure(path)))
