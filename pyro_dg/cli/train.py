"""`pyro-dg train` and `pyro-dg resume`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common
from pyro_dg.errors import listed, quoted

if TYPE_CHECKING:
    from pyro_dg.outcomes.base import Outcome
    from pyro_dg.run import Run

_SELECTED_BY = {"elbo": "by extended ELBO on the training data", "last": "the last"}


@click.command()
@common.experiment_options
@click.option("--epochs", type=int, help="[default: the preset's]")
@click.option("--out", type=common.PATH, metavar="RUN", help="[default: a new folder in runs/]")
@common.overwrite_option
def train(method: str, data: str, **options: Any) -> None:
    """Train METHOD, and test it on any held-out domain.

    METHOD is a name, FILE.py:Class, or auto, which holds each source domain out in turn to choose
    a model and to say how it does at an unseen one.
    """
    from pyro_dg.training import api

    places = {name: options.pop(name) for name in ("out", "overwrite", "data_dir")}
    with _using_every_core():
        _print_summary(api.train(method, data, **places, **common.given_settings(**options)))


@click.command()
@common.run_argument
@click.option("--data", metavar="PATH", help="Where the run's data lies now, if it has moved.")
@common.data_dir_option
@common.device_option
@common.trust_option
def resume(run: Path, data: str | None, **options: Any) -> None:
    """Continue a stopped run from its checkpoint."""
    from pyro_dg.training import api

    with _using_every_core():
        _print_summary(api.resume(run, data, **options))


@contextmanager
def _using_every_core() -> Iterator[None]:
    from pyro_dg.training.folds.forking import may_fork

    token = may_fork.set(True)
    try:
        yield
    finally:
        may_fork.reset(token)


def _print_summary(run: "Run") -> None:
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.datasets.splitting.splits import left_out_in_words
    from pyro_dg.devices import process_rank
    from pyro_dg.prediction.result_tables import cell
    from pyro_dg.prediction.saved_predictions import SCORED

    if process_rank() > 0:
        return
    metrics, selection = run.metrics, run.settings.training.selection
    outcome = run.config.outcome
    if unseen := metrics.get("unseen"):
        _print_folds(unseen, metrics.get("candidates"), metrics.get("adapting"), outcome)
    where = "the folds' " * bool(unseen)
    how = _SELECTED_BY.get(selection, f"by {where}validation {selection.replace('_', ' ')}")
    guide = f" with guide {run.config.guide}" if run.config.guide else ""
    first = "the first " * (len(run.config.chosen) > 1)
    print_line(
        f"{run.config.chosen_name}{guide}: {first}kept epoch {metrics['selected_epoch']} of "
        f"{metrics['epochs']} ({how}), trained{' on all sources' * bool(unseen)} "
        f"in {metrics['train_seconds']:.0f} s."
    )
    if encoder := run.config.chosen_encoder:
        print_line(f"Encoder: {encoder}")
    print_line(f"Inputs: {_inputs(run)}.\n")
    columns = outcome.headline
    rows: list[list[Any]] = [
        [
            name,
            listed(split.domains, most=4) or None,
            split.n,
            *(cell(metrics.get(name) or {}, column) for column in columns),
        ]
        for name, split in run.config.splits.items()
    ]
    if unseen:  # in place of the validation split
        held = listed(sorted(unseen["by_domain"], key=run.config.domains.index), most=4) or None
        rows[1] = ["unseen", held, unseen["n"], *(cell(unseen, column) for column in columns)]
    print_table(["split", "domains", "examples", *columns.values()], rows)
    for split, count in run.config.not_scored.items():
        print_line(left_out_in_words(split, count))
    if metrics["test"] is None and not unseen:
        has_test = run.config.splits["test"].n > 0
        others = "name a domain with --test-domain, or give --set cross_validate=true"
        cure = "label some test examples" if has_test else others
        print_line(f"\nThere is no held-out figure. For one, {cure}.")
    elif note := run.predictor.adaptation_note:
        print_line(f"\n{note}")
    scored = {name: metrics[name] for name in SCORED if metrics.get(name)}
    for found in outcome.near_chance(scored)[:1]:
        print_line(f"\nOn the split {found.split}, the run is {found.state}: {found}.")
    folder = quoted(run.path)
    runs_code = run.config.code or "file" in (run.config.backbone_recipe or {})
    trust = " --trust-code" if runs_code else ""
    print_line(f"\nSaved in {folder}. Next: pyro-dg evaluate {folder}{trust}")


def _print_folds(
    unseen: dict[str, Any],
    compared: list[dict[str, Any]] | None,
    adapting: dict[str, Any] | None,
    outcome: "Outcome",
) -> None:
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.prediction.result_tables import adapting_in_words, candidates, unseen_in_words

    for line in unseen_in_words(unseen) + adapting_in_words(adapting):
        print_line(line)
    print_line()
    if compared:
        print_table(*candidates(compared, outcome.headline))
        blind = "`majority` gives its fold's commonest class"
        if not outcome.classes:
            blind = "`mean` gives that of its fold's training examples"
        print_line(f"Yardsticks are for comparison. {blind}.")
        for row in compared:
            if row["failure"]:
                print_line(f"{row['name']}: {row['failure']}")
        print_line()


def _inputs(run: "Run") -> str:
    kind, data = run.finished.kind, run.settings.data.preprocessing
    augmentation = f"; augmentation: {', '.join(data.augment) or 'none'}"
    return kind.reader.describe(run.config.data_schema) + augmentation * bool(kind.augmentations)
