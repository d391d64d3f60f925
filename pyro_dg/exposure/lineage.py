"""The records of what a run learnt from: in training, by `init_from` and by adapting to labels."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from pyro_dg.console import quietly
from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of
from pyro_dg.datasets.storage.fingerprint import domain_digests, fingerprint
from pyro_dg.errors import InputError
from pyro_dg.newdomain.adaptation.files import read_adapted_to
from pyro_dg.prediction.saved_predictions import saved_predictions
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import EVIDENCE, ROWS, RunFolder
from pyro_dg.runs.migrations.rows import rows_of
from pyro_dg.runs.own_data import find_own_data
from pyro_dg.runs.rows import Rows, short_digests
from pyro_dg.runs.saved import has_records, read_config


def lineage_of(
    folder: RunFolder,
    config: RunConfig,
    examples: Examples,
    data_dir: str | Path | None,
    followed: tuple[Path, ...] = (),
) -> list[Rows]:
    """The run's own rows come first. Without a file of them, it can only be asked of `examples`."""
    if folder.has(ROWS):
        lineage = Rows.read_with_inherited(folder)
    else:
        lineage = [_rebuilt(folder, config, examples, data_dir)]
        followed = (*followed, folder.path.resolve())
        if (start := config.settings.get("init_from")) and Path(start).resolve() not in followed:
            with suppress(InputError):  # that run may be gone
                parent = RunFolder(start)
                lineage += lineage_of(parent, read_config(parent), examples, data_dir, followed)
    if folder.has(EVIDENCE):
        lineage.append(_adapted_to(folder, config, lineage[0].may_recur.all()))
    return lineage


@quietly()
def own_examples(
    folder: RunFolder, config: RunConfig, data_dir: str | Path | None
) -> Examples | None:
    """Those behind the run's own rows, if its data is still where it was."""
    with suppress(InputError):
        return find_own_data(folder, config, data_dir)[0] if has_records(folder) else None
    return None


@quietly()
def _rebuilt(
    folder: RunFolder, config: RunConfig, examples: Examples, data_dir: str | Path | None
) -> Rows:
    """From the run's data if that is at hand, or else from what its other files tell."""
    if has_records(folder):
        with suppress(InputError):
            return rows_of(folder, config, examples) or find_own_data(folder, config, data_dir)[1]
    known = [d for d, digest in domain_digests(examples).items() if digest in config.source_digests]
    sources = (*config.splits["train"].domains, *config.splits["val"].domains)
    if has_records(folder) and _lists_its_validation(folder, examples):
        known += [UNKNOWN, *(d for d, name in enumerate(examples.domains) if name in sources)]
    elif not config.source_digests and fingerprint(examples) == config.fingerprint:
        known = examples.d.tolist()
    found = examples.take(np.isin(examples.d, known) & (examples.splits != "test"))
    # The domains of an exported run have lost their names.
    names = np.array(sources if has_records(folder) else (), str)
    digests, blank = short_digests(found), np.full(len(names), "")
    return Rows.learnt(
        np.pad(digests, ((0, len(names)), (0, 0))),
        np.r_[names_of(found.y, found.classes), blank],
        np.r_[names_of(found.d, found.domains), names],
        np.r_[found.groups, blank],
    )


def _lists_its_validation(folder: RunFolder, examples: Examples) -> bool:
    """Whether the examples have the files or rows, and the labels, that the run validated on."""
    with suppress(InputError):
        saved = saved_predictions(folder)
        labels = names_of(examples.y, examples.classes).tolist()
        ours = {(PurePath(p).name, label) for p, label in zip(examples.paths, labels, strict=True)}
        rows = zip(saved["split"], saved["path"], saved["true_label"], strict=True)
        # An array's rows are named by their numbers, which any other array has too.
        val = {(PurePath(p).name, y) for split, p, y in rows if split == "val" and not p.isdigit()}
        return bool(val) and val <= ours
    return False


def _adapted_to(folder: RunFolder, config: RunConfig, is_coarse: np.bool_) -> Rows:
    inputs = read_adapted_to(folder).distinct()
    # Equal inputs were given consecutive keys.
    is_first = np.diff(inputs.keys, prepend=inputs.keys[:1]) != 1
    keys = inputs.keys[is_first][is_first.cumsum() - 1]
    blank, numbers = np.full(len(keys), ""), config.problem.numbers
    labels = (
        np.where(inputs.is_labelled, numbers.in_units(inputs.y).astype(str), "")
        if numbers
        else names_of(inputs.y, config.scored_classes)
    )
    rows = Rows.learnt(keys.view(np.uint8).reshape(-1, 8), labels, inputs.domains, blank)
    splits = np.where(labels == "", "", "adapt")
    return replace(rows, splits=splits, may_recur=np.full(len(keys), is_coarse))
