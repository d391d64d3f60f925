"""Does the generative half work? Judges it on mnist-vlag.

python benchmarks/generation.py           train the default preset, with domain 1 held out
python benchmarks/generation.py RUN...    judge saved runs of hduva
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score

import pyro_dg

RUNS = Path("runs/benchmarks")
SEED_IMAGES = 200
INK_PIXELS = 20


def trained(name, method, **settings):
    out = RUNS / name
    if out.exists():
        return pyro_dg.resume(out)
    return pyro_dg.train(method, "mnist-vlag", out=out, **settings)


def colours(images):
    """Each image's background (its median) and its ink (the pixels farthest from that)."""
    pixels = images.reshape(len(images), 3, -1).astype(float)
    background = np.median(pixels, axis=2)
    farthest = np.argsort(np.square(pixels - background[..., None]).sum(1))[:, -INK_PIXELS:]
    return np.c_[background, np.take_along_axis(pixels, farthest[:, None], 2).mean(2)]


def judge_generation(run, reader):
    """Shares of generated digits that read as the class asked for, and keep the seed's colours."""
    look = pyro_dg.inspect(run)
    val, test = look.examples("val"), look.examples("test")
    seeds = val.take(np.random.default_rng(0).permutation(len(val))[:SEED_IMAGES])
    images = np.rint(look.generate(seeds) * 255).astype(np.uint8).reshape(-1, *val.shape)
    asked = np.tile(run.classes, len(seeds))
    is_legible = reader.predict(images, labels_only=True).labels == asked

    real = np.concatenate([colours(part.inputs()) for part in (val, test)])
    schemes = np.r_[val.schemes, test.schemes]
    centres = np.stack([real[schemes == k].mean(0) for k in range(schemes.max() + 1)])
    nearest = np.square(colours(images)[:, None] - centres).sum(-1).argmin(1)
    return is_legible.mean(), np.mean(nearest == seeds.schemes.repeat(len(run.classes)))


def judge_domains(run):
    """NMI of clustered topics with the hidden schemes, and AUROC of novelty for unseen schemes."""
    look = pyro_dg.inspect(run)
    val, test = look.examples("val"), look.examples("test")
    on_val, on_test = run.predict(val), run.predict(test)
    seen = np.unique(look.examples("train").schemes)
    clusters = KMeans(len(seen), n_init=10, random_state=0).fit_predict(on_val.topics)
    is_unseen = ~np.isin(np.r_[val.schemes, test.schemes], seen)
    return (
        normalized_mutual_info_score(val.schemes, clusters),
        roc_auc_score(is_unseen, np.r_[on_val.novelty, on_test.novelty]),
    )


def trained_reader():
    # Another seed draws other digits. It sees all three domains, and real images only.
    settings = {"seed": 100, "test_domains": (), "augment": "crops", "val_fraction": 0.1}
    reader = trained("generation_reader", "erm", **settings)
    print(f"reader on real digits: {reader.metrics['val']['accuracy']:.3f}")
    return reader


def judge_saved_runs(folders, reader):
    for folder in folders:
        run = pyro_dg.load(folder)
        legible, same_colours = judge_generation(run, reader)
        print(f"{folder}: class as asked {legible:.3f}, colours of the seed {same_colours:.3f}")
        print("NMI {:.3f}, AUROC {:.3f}".format(*judge_domains(run)))


def judge_default_preset(reader):
    for method in ("hduva", "diva"):
        run = trained(f"generation_{method}", method)
        legible, same_colours = judge_generation(run, reader)
        print(f"{method}: class as asked {legible:.3f}, colours of the seed {same_colours:.3f}")
    plain = trained("generation_plain", "hduva", augment="crops")
    print(
        "hduva without colour augmentation: NMI {:.3f}, AUROC {:.3f}".format(*judge_domains(plain))
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        judge_saved_runs(sys.argv[1:], trained_reader())
    else:
        judge_default_preset(trained_reader())
