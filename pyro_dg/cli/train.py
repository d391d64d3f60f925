"""`pyro-dg train` and `pyro-dg resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pyro_dg
from pyro_dg.cli import common
from pyro_dg.errors import listed, quoted

if TYPE_CHECKING:
    from pyro_dg.run import Run

_SELECTED_BY = {"elbo": "by extended ELBO on the training data", "last": "the last"}


@click.command()
@common.experiment_options
@click.option("--epochs", type=int, help="[default: the preset's]")
@click.option("--out", type=common.PATH, metavar="RUN", help="[default: a new folder in runs/]")
@common.overwrite_option
def train(method: str, data: str, **options: Any) -> None:
    """Train METHOD, a name or FILE.py:Class, and test it on the held-out domain."""
    places = {name: options.pop(name) for name in ("out", "overwrite", "data_dir")}
    _print_summary(pyro_dg.train(method, data, **places, **common.given_settings(**options)))


@click.command()
@common.run_argument
@click.option("--data", metavar="PATH", help="Where the run's data lies now, if it has moved.")
@common.data_dir_option
@common.device_option
@common.trust_option
def resume(run: Path, data: str | None, **options: Any) -> None:
    """Continue a stopped run from its checkpoint."""
    _print_summary(pyro_dg.resume(run, data, **options))


def _print_summary(run: "Run") -> None:
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.datasets.splitting.splits import left_out_in_words
    from pyro_dg.devices import process_rank

    if process_rank() > 0:
        return
    metrics, selection = run.metrics, run.settings.training.selection
    how = _SELECTED_BY.get(selection, f"by validation {selection.replace('_', ' ')}")
    guide = f" with guide {run.config.guide}" if run.config.guide else ""
    print_line(
        f"{run.config.method}{guide}: kept epoch {metrics['selected_epoch']} of "
        f"{metrics['epochs']} ({how}), trained in {metrics['train_seconds']:.0f} s."
    )
    print_line(f"Inputs: {_inputs(run)}.\n")
    columns = ("accuracy", "balanced_accuracy", "auroc")
    rows = [
        [name, listed(split.domains, most=4) or None, split.n]
        + [(metrics.get(name) or {}).get(column) for column in columns]
        for name, split in run.config.splits.items()
    ]
    print_table(["split", "domains", "examples", "accuracy", "balanced", "AUROC"], rows)
    for split, count in run.config.not_scored.items():
        print_line(left_out_in_words(split, count))
    if metrics["test"] is None:
        has_test = run.config.splits["test"].n > 0
        cure = "label some test examples" if has_test else "name a domain with --test-domain"
        print_line(f"\nThere is no held-out figure. For one, {cure}.")
    elif note := run.predictor.adaptation_note:
        print_line(f"\n{note}")
    folder = quoted(run.path)
    runs_code = run.config.code or "file" in (run.config.backbone_recipe or {})
    trust = " --trust-code" if runs_code else ""
    print_line(f"\nSaved in {folder}. Next: pyro-dg evaluate {folder}{trust}")


def _inputs(run: "Run") -> str:
    kind, data = run.finished.kind, run.settings.data.preprocessing
    augmentation = f"; augmentation: {', '.join(data.augment) or 'none'}"
    return kind.describe(run.config.data_schema) + augmentation * bool(kind.augmentations)
