"""What `check` flags, and what it lets pass.

python -m benchmarks.alarms blur RUN        a run on malaria: its test cells, blurred
python -m benchmarks.alarms drift RUN       a run on gas batches 1 to 4: all later ones
python -m benchmarks.alarms fresh RUN...    false alarms on samples of the validation data
python -m benchmarks.alarms unused RUN      and on the source cells that malaria's protocol leaves
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import pyro_dg
from pyro_dg.datasets.examples import indices_by, names_of
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.checking.result import movements
from pyro_dg.outcomes.referral import mean_of_the_rest
from pyro_dg.prediction.own_data import past_frozen_backbone, stored_splits
from pyro_dg.runs.own_data import read_own_data

SIGMAS = (0, 0.5, 1, 2, 4)
CELLS = 1000
SIZES = (20, 50, 200)
SAMPLES = 20
REFERRED = 0.2


def row(run, name, examples):
    [check], predictions = run.check(examples.inputs()), run.predict(examples)
    is_right = predictions.labels == names_of(examples.y, examples.classes)
    low, high = check.interval
    cells = [name, f"{check.distance:.1f}", movements(check.moved[:1]) or "-"]
    cells += [f"{100 * check.accuracy:.0f} ({100 * low:.0f}-{100 * high:.0f})"]
    cells += [f"{100 * is_right.mean():.0f}", check.action]
    print("| " + " | ".join(cells) + " |", flush=True)
    return predictions, is_right


def blur(run):
    test = stored_splits(run.finished.saved).test
    test = test.take(np.random.default_rng(0).permutation(len(test))[:CELLS])
    for sigma in SIGMAS:
        blurred = gaussian_filter(test.inputs().astype(np.float32), sigma, axes=(2, 3))
        cells = test.with_inputs(blurred.round().astype(np.uint8))
        predictions, is_right = row(run, f"Blur of {sigma:g} pixels", cells)
        if predictions.novelty is not None:
            trusts = (predictions.probabilities.max(1), -predictions.novelty)
            rest = [mean_of_the_rest(is_right, t)[int(REFERRED * CELLS)] for t in trusts]
            print(
                "Referring by confidence {:.3f}, by novelty {:.3f}".format(*rest), file=sys.stderr
            )


def drift(run):
    examples, _ = read_own_data(run.finished.saved)
    for rows in indices_by(examples.d):
        name = examples.domains[examples.d[rows[0]]]
        if name not in run.config.splits["train"].domains:
            row(run, name, examples.take(rows))


def fresh(run):
    """The samples are validation examples, so what `check` uses is learnt again without them."""
    stored = stored_splits(run.finished.saved)
    val, stored = stored.val, replace(stored, val=stored.val.take(slice(0)))
    splits = past_frozen_backbone(stored, run.predictor)
    with tempfile.TemporaryDirectory() as scratch:
        run = pyro_dg.load(shutil.copytree(run.path, Path(scratch) / "run"))
        source_model = SourceModel.fit(run.predictor, splits)
        source_model.write(run.finished.folder)
        Reference.fit(run.predictor, source_model, stored, splits).write(run.finished.folder)
        print_alarms(run, val)


def unused(run):
    examples, _ = read_own_data(run.finished.saved)
    used = np.concatenate(
        [split.rows for split in vars(stored_splits(run.finished.saved)).values()]
    )
    print_alarms(run, examples.take(~np.isin(examples.rows, used)))


def print_alarms(run, examples):
    rng, cells = np.random.default_rng(0), []
    for size in SIZES:
        domains = [rows for rows in indices_by(examples.d) if len(rows) >= size]
        drawn = (domains[k % len(domains)] for k in range(SAMPLES if domains else 0))
        samples = [examples.take(rng.choice(rows, size, replace=False)) for rows in drawn]
        alarms = sum(run.check(sample.inputs())[0].shifted for sample in samples)
        cells.append(f"{alarms} of {len(samples)}" if samples else "-")
    print(f"| {Path(run.config.data).name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    for path in sys.argv[2:]:
        {"blur": blur, "drift": drift, "fresh": fresh, "unused": unused}[sys.argv[1]](
            pyro_dg.load(path)
        )
