"""A user's own images with no option: the encoder that they get, and what it scores.

python benchmarks/photos.py pacs     20 photos a class of each domain, beside a logistic regression
python benchmarks/photos.py cells    the malaria cells as a user's own folders
python benchmarks/photos.py digits   the rotated MNIST digits as a user's own arrays
python benchmarks/photos.py time     the whole command on the photos, with an empty cache

A second argument gives the seeds, such as 0,1,2.
"""

import sys
import tempfile
import zipfile
from pathlib import Path, PurePath

import numpy as np
from own_data import train, write_cells
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyro_dg
from pyro_dg.datasets.examples import names_of
from pyro_dg.datasets.reading import sniff
from pyro_dg.datasets.storage.download import data_folder

PACS = ("art_painting", "cartoon", "photo", "sketch")
PHOTOS_OF_A_CLASS = 20
YARDSTICK = {"backbone": "hf:facebook/dinov2-small", "freeze": True, "backbone_size": 224}


def write_photos(folder):
    rng, folder = np.random.default_rng(0), folder / "photos"
    for domain in PACS:
        with zipfile.ZipFile(data_folder(None) / "pacs" / f"{domain}.zip") as archive:
            files = sorted(name for name in archive.namelist() if not name.endswith("/"))
            labels = np.array([PurePath(name).parent.name for name in files])
            for label in np.unique(labels):
                for row in rng.choice(np.flatnonzero(labels == label), PHOTOS_OF_A_CLASS, False):
                    archive.extract(files[row], folder)
    return folder


def scored(folder, method, data, **settings):
    run = pyro_dg.train(method, data, out=tempfile.mkdtemp(dir=folder), **settings)
    accuracy = 100 * run.metrics["test"]["accuracy"]
    print(f"{method} {settings}: {accuracy:.1f}, {run.config.chosen_encoder}", flush=True)
    return accuracy


def yardsticks(photos, domain):
    """A logistic regression on all the sources: on the features as they are, and standardized."""
    splits = pyro_dg.prepare("erm", photos, test_domains=domain, val_fraction=0, **YARDSTICK).splits
    plain, scaled = (LogisticRegression(max_iter=2000) for _ in range(2))
    fits = (
        m.fit(splits.train.inputs(), splits.train.y)
        for m in (plain, make_pipeline(StandardScaler(), scaled))
    )
    return [100 * fit.score(splits.test.inputs(), splits.test.y) for fit in fits]


def pacs(folder, seeds):
    rows = ("erm", "hduva", "Logistic regression", "The same, standardized")
    table = np.empty((len(rows), len(seeds), len(PACS)))
    photos = write_photos(folder)
    for column, domain in enumerate(PACS):
        for row, method in enumerate(rows[:2]):
            runs = (scored(folder, method, photos, test_domains=domain, seed=s) for s in seeds)
            table[row, :, column] = list(runs)
        table[2:, :, column] = np.c_[yardsticks(photos, domain)]
    print(f"| | {' | '.join(PACS)} | Mean |\n|---|{'--:|' * (len(PACS) + 1)}")
    for name, scores in zip(rows, table, strict=True):
        cells = " | ".join(f"{score:.1f}" for score in scores.mean(0))
        print(f"| {name} | {cells} | {scores.mean():.1f} ± {scores.mean(1).std():.1f} |")


def cells(folder, seeds):
    data = write_cells(folder)
    scores = [scored(folder, "hduva", data, test_domains="C1", seed=seed) for seed in seeds]
    print(f"{np.mean(scores):.1f} ± {np.std(scores):.1f}")


def digits(folder, seeds):
    examples = sniff("mnist-rotated").examples
    labels, domains = names_of(examples.y, examples.classes), names_of(examples.d, examples.domains)
    data = pyro_dg.from_arrays(examples.inputs(), labels, domains)
    for seed in seeds:
        scored(folder, "erm", data, test_domains=examples.domains[-1], seed=seed)


def time(folder, seeds):
    train(folder, "hduva", write_photos(folder), "--test-domain=photo")


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (pacs, cells, digits, time)}
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in trials:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        seeds = [int(seed) for seed in [*sys.argv, "0,1,2"][2].split(",")]
        trials[sys.argv[1]](Path(scratch), seeds)
