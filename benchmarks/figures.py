"""The papers' figures that `bench` does not draw: python -m benchmarks.figures FIGURE SPEC OUT.png

It trains the spec's methods on its first data set and test domain. docs/papers.md has the specs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

import pyro_dg
from pyro_dg.bench.planning.spec import read_spec
from pyro_dg.inspection.figures.images import image_grid
from pyro_dg.inspection.figures.latents import topic_simplex
from pyro_dg.outcomes.classes.calibration import fit_temperature, unsmoothed_logits
from pyro_dg.outcomes.classes.prior_shift import estimate_prior
from pyro_dg.plotting import drawing
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.fit.loop import Trainer

RUNS = Path("runs/figures")
SHOWN = 600


def arguments(path, method):
    spec = read_spec(path)
    data, entry = spec.data[0], next(each for each in spec.methods if each.label == method)
    place = {"data": data.data, "test_domains": spec.held_out(data)[0], "seed": spec.seeds[0]}
    return {"method": entry.method} | place | spec.settings | data.settings | entry.settings


def trained(path, method):
    out = RUNS / path.stem / method
    return (
        pyro_dg.resume(out) if out.exists() else pyro_dg.train(**arguments(path, method), out=out)
    )


def one_of_each_scheme(examples):
    return examples.take(np.unique(examples.schemes, return_index=True)[1])


def side_by_side(path):
    """HDUVA's Figure 3. All methods get the same seed images, one of each source sub-domain."""
    blocks, columns = [], []
    for entry in read_spec(path).methods:
        look = pyro_dg.inspect(trained(path, entry.label))
        seeds = one_of_each_scheme(look.examples("val"))
        blocks.append(np.concatenate([seeds.inputs()[:, None] / 255, look.generate(seeds)], 1))
        columns += [f"{entry.label}, domain {seeds.domains[d]}" for d in seeds.d]
    return image_grid(np.concatenate(blocks), columns, ["seed", *seeds.classes])


def topics(path):
    """HDUVA's Figure 7, with Figure 6 in its corner: a digit of each sub-domain."""
    run = trained(path, "hduva")
    look, rng = pyro_dg.inspect(run), np.random.default_rng(0)
    parts = [look.examples(split) for split in ("val", "test")]
    parts = [part.take(rng.permutation(len(part))[:SHOWN]) for part in parts]
    s = np.concatenate([run.predict(part).topics for part in parts])
    domains = np.concatenate([np.array(part.domains)[part.d] for part in parts])
    figure = topic_simplex(s, domains, np.repeat([False, True], [len(part) for part in parts]))
    for row, name in enumerate(np.unique(domains)):
        part = next(part for part in parts if name in part.present_domains)
        digits = one_of_each_scheme(part.take(part.d == part.domains.index(name))).inputs()
        corner = figure.axes[0].inset_axes((0.02, 0.85 - 0.14 * row, 0.2, 0.12))
        corner.imshow(np.concatenate(digits, -1).transpose(1, 2, 0))
        corner.set(xticks=[], yticks=[], ylabel=name)
    told = KNeighborsClassifier().fit(s[::2], domains[::2]).score(s[1::2], domains[1::2])
    print(f"Nearest neighbours in the topics name the domain of {told:.1%} of the other half.")
    return figure


def estimated_shares(experiment):
    """The test inputs' class shares by EM, after calibrating on source validation data."""
    train, val, test = (getattr(experiment.splits, name) for name in ("train", "val", "test"))
    smoothing, prior = experiment.settings.method.label_smoothing, shares_of(train)
    on_val, on_test = (
        unsmoothed_logits(softmax(experiment.predictor.outputs(part).logits, 1), 1, smoothing)
        for part in (val, test)
    )
    return estimate_prior(softmax(on_test / fit_temperature(on_val, val.y, prior), 1), prior)


def shares_of(examples):
    return np.bincount(examples.y, minlength=len(examples.classes)) / len(examples)


def by_epoch(experiment):
    """Before the first epoch, the estimate is the sources' shares."""
    yield shares_of(experiment.splits.train)
    with TemporaryDirectory() as folder:
        trainer = Trainer(experiment, RunFolder(folder))
        for _ in trainer.steps():
            if trainer.position.step == trainer.sampler.steps:
                yield estimated_shares(experiment)


def class_shares(path):
    """VBCLS's Figure 4, right: how far the estimate is from the test domain's class shares."""
    figure = Figure(figsize=(5.5, 3))
    axes, distances = figure.subplots(), []
    for seed in read_spec(path).seeds:
        experiment = pyro_dg.prepare(**arguments(path, "vbcls") | {"seed": seed})
        errors = np.array(list(by_epoch(experiment))) - shares_of(experiment.splits.test)
        distances.append(np.abs(errors).sum(1) / 2)
        axes.plot(distances[-1], label=f"seed {seed}")
    axes.axhline(np.mean(distances, 0)[0], color="grey", linestyle=":", label="the sources' shares")
    axes.set(xlabel="epoch", ylabel="total variation from the true shares", ylim=0)
    axes.legend()
    print("Mean total variation by epoch, from 0:", np.mean(distances, 0).round(3))
    return figure


FIGURES = {"side-by-side": side_by_side, "topics": topics, "class-shares": class_shares}


@click.command(help=__doc__)
@click.argument("figure", type=click.Choice(list(FIGURES)))
@click.argument("spec", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(figure, spec, out):
    with drawing():
        FIGURES[figure](spec).savefig(out, dpi=90)


if __name__ == "__main__":
    main()
