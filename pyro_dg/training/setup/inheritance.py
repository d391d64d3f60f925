"""Splitting for a run whose `init_from` may have learnt from the same examples."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import quietly
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.reading import read
from pyro_dg.datasets.splitting.splits import LeftOut
from pyro_dg.datasets.tables.names import folded
from pyro_dg.errors import InputError, listed
from pyro_dg.exposure.lineage import lineage_of, own_examples
from pyro_dg.exposure.matching import FITTED, LEARNT, Matcher
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.data_place import data_reference
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.rows import Rows
from pyro_dg.runs.saved import read_config
from pyro_dg.runs.settings import Settings

_CURE = "Start from a run that held it out too, or test on other data."
_COUNTED = re.compile(r"\d|(^|[\W_])\w$")
"""As in site2 or hospital A."""
_OF_THE_FILES = re.compile(r"\w+_column|folders|path_root|sheet|skip_unreadable")
_OF_THE_NAMES = {"classes", "named_domains", "layout", "group_scope", "is_settled", "missing_codes"}


@dataclass(frozen=True)
class Inheritance:
    """What a run's `init_from`, and each run before that, learnt from."""

    rows: tuple[Rows, ...] = ()
    source_digests: tuple[str, ...] = ()


def split_after_init_from(
    dataset: Dataset, given: Settings, data: Any, data_dir: str | Path | None
) -> tuple[Splits, LeftOut, Inheritance]:
    """What was fitted before does not validate, and a test that was learnt from is refused."""
    seed, examples = given.training.seed, dataset.examples
    if given.training.cross_validate:
        if given.data.split.val_domains:
            raise InputError(
                "cross_validate and auto hold out each source domain in turn, and then train on "
                "all. Leave out val_domains."
            )
        dataset = dataset.without_validation()
    if (source := given.training.init_from) is None:
        return *dataset.split(seed), Inheritance()
    config = read_config(folder := RunFolder(source))
    folder.require_finished()
    as_theirs = _as_read_by(config, dataset, data, data_dir, seed)
    lineage = lineage_of(folder, config, as_theirs or examples, data_dir)
    matchers = [Matcher(each, dataset.settings.split) for each in (examples, as_theirs) if each]
    is_related = (config.data is not None and config.data == data_reference(data)) or any(
        matcher.shares_inputs(rows) for matcher in matchers for rows in lineage
    )
    shared = _shared_domains(examples, lineage, config, is_related)
    inputs = cache(partial(own_examples, folder, config, data_dir))

    def known(uses: tuple[str, ...]) -> np.ndarray:
        trusts_names = is_related or bool(shared)
        masks = [matcher.known(lineage[0], uses, inputs, trusts_names) for matcher in matchers]
        masks += [
            m.known(r, uses, trusts_names=trusts_names) for m in matchers for r in lineage[1:]
        ]
        return np.any(masks, 0)

    is_fitted, is_learnt = known(FITTED), known(LEARNT)
    earlier_roles = np.select([is_fitted, is_learnt], ["train", "val"], "")
    splits, left_out = dataset.split(seed, earlier_roles)

    test = splits.test.labelled()
    sources = splits.train.present_domains + splits.val.present_domains
    if domains := [name for name in test.present_domains if name in shared - set(sources)]:
        raise InputError(
            f"init_from={source} has learnt from {listed(domains)}, so that is no new domain to "
            f"test on. {_CURE} If it is another domain of the same name, rename it."
        )
    if (is_known := np.isin(test.rows, examples.rows[is_learnt])).any():
        raise InputError(
            f"init_from={source} has learnt from {is_known.sum():,} of the {len(test):,} test "
            f"examples or from their groups, such as {test.paths[is_known][0]}, so the test would "
            f"flatter this run. {_CURE} If the groups are others of the same names, use "
            "--set group_scope=split."
        )
    has_seen_sources = (
        shared & set(sources) or is_learnt[np.isin(examples.rows, splits.train.rows)].any()
    )
    if given.training.cross_validate and has_seen_sources:
        raise InputError(
            f"init_from={source} has learnt from these sources, so no fold would be new to it. "
            "Start from a run on other data, or train one method without cross_validate."
        )
    return splits, left_out, Inheritance(tuple(lineage), config.source_digests)


def _as_read_by(
    config: RunConfig, dataset: Dataset, data: Any, data_dir: str | Path | None, seed: int
) -> Examples | None:
    """The examples with the earlier run's columns or size, if those differ and can be had."""
    theirs, ours = config.data_schema, dataset.schema
    if theirs.model_dump(exclude=_OF_THE_NAMES) == ours.model_dump(exclude=_OF_THE_NAMES):
        return None
    layout = {name: value for name, value in ours.for_own_data() if _OF_THE_FILES.fullmatch(name)}
    with suppress(InputError), quietly():
        again = read(data, theirs.for_new_data(**layout), data_dir=data_dir, seed=seed)
        if np.array_equal(again.paths, dataset.examples.paths):
            return replace(dataset.examples, store=again.store, rows=again.rows)
    return None


def _shared_domains(
    examples: Examples, lineage: list[Rows], config: RunConfig, is_related: bool
) -> set[str]:
    """Those that were learnt from. Unrelated data may number its domains in the same way."""
    if examples.outcome == "number":
        theirs = config.problem.numbers
        shares_outcome = theirs is not None and theirs.is_like(Numbers.of(examples))
    else:
        shares_outcome = not set(config.classes).isdisjoint(examples.classes)

    def is_telling(name: str) -> bool:
        if is_related or not any(map(str.isalpha, name)):
            return is_related
        return shares_outcome or not _COUNTED.search(name)

    learnt = {
        folded(name)
        for rows in lineage
        for name in set(rows.domains[np.isin(rows.splits, (*FITTED, "val"))].tolist())
    }
    return {name for name in examples.domains if folded(name) in learnt and is_telling(name)}
