"""Train HDUVA with each guide, and compare their bounds on held-out source data.

python benchmarks/guides.py [--data digits] [--epochs N] [--seeds 1] [--samples 100]
"""

import statistics
import tempfile
from pathlib import Path

import click

import pyro_dg

FOLDER = Path(__file__).parents[1] / "guides"
GUIDES = {
    "hierarchical (default)": "hierarchical",
    "ladder": "ladder",
    "flow for `z_d`": f"{FOLDER / 'flow.py'}:FlowGuide",
    "logistic-normal `s`": f"{FOLDER / 'logistic_normal.py'}:LogisticNormalGuide",
    "low-rank `z_y`": f"{FOLDER / 'low_rank.py'}:LowRankGuide",
}


def measure(guide, data, samples, **settings):
    """The ELBO and the importance-weighted bound in nats per example, accuracy and seconds."""
    with tempfile.TemporaryDirectory() as folder:
        run = pyro_dg.train("hduva", data, guide=guide, out=folder, **settings)
        look, metrics = pyro_dg.inspect(run), run.metrics
        elbo, bound = (float(look.elbo("val", samples=count).mean()) for count in (1, samples))
    return elbo, bound, 100 * metrics["val"]["accuracy"], metrics["train_seconds"]


def summary(values):
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


@click.command()
@click.option("--data", default="digits", show_default=True)
@click.option("--epochs", type=int, help="[default: the preset's]")
@click.option("--seeds", type=click.IntRange(1), default=1, show_default=True)
@click.option("--samples", type=click.IntRange(1), default=100, show_default=True)
def main(data, epochs, seeds, samples):
    """Print a Markdown table. Bounds are on log p(x | y), in nats; higher is better."""
    settings = {} if epochs is None else {"epochs": epochs}
    click.echo(f"| Guide | ELBO | IW bound, {samples} samples | Accuracy, % | Training, s |")
    click.echo("|---|--:|--:|--:|--:|")
    for name, guide in GUIDES.items():
        runs = [measure(guide, data, samples, seed=seed, **settings) for seed in range(seeds)]
        click.echo(f"| {name} | {' | '.join(map(summary, zip(*runs, strict=True)))} |")


if __name__ == "__main__":
    main()
