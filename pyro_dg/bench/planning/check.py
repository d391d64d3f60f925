"""From a spec to its jobs. Whatever would stop a run before its first step is found here."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyro_dg.bench.planning.grid import Variant, anchored, check_names, variants
from pyro_dg.bench.planning.job import Job, Place, as_cells, identify
from pyro_dg.bench.planning.spec import METRICS_OF, DataEntry, MethodEntry, Spec
from pyro_dg.console import log, track
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.splitting.sources import time_order
from pyro_dg.datasets.storage.download import without_downloads
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError, MissingData, unknown_name
from pyro_dg.kinds import KINDS
from pyro_dg.nets.backbones import Backbone, check_backbone_name
from pyro_dg.options import given_values
from pyro_dg.runs.choices import Choice, Choices, choose
from pyro_dg.runs.settings import Settings, default_settings
from pyro_dg.runs.tensorboard import require_tensorboard
from pyro_dg.training.folds.dividing import MOST_FOLDS, Folds
from pyro_dg.training.folds.yardsticks import BY_OUTCOME, yardsticks_for
from pyro_dg.training.setup.encoder_choice import choose_encoder, is_open
from pyro_dg.training.setup.experiment import build
from pyro_dg.training.setup.inheritance import split_after_init_from
from pyro_dg.training.setup.plan import (
    Plan,
    data_settings_of,
    load_frozen,
    make_plan,
    read_data,
    with_values,
)
from pyro_dg.training.setup.requirements import check_kind
from pyro_dg.training.setup.validation import with_default_validation
from pyro_dg.training.setup.warm_start import warm_start
from pyro_dg.zoo import built_in_method, is_auto


@dataclass
class Checked:
    jobs: list[Job] = field(default_factory=list)
    """Ordered by seed, so that a stopped bench leaves whole tables of fewer seeds."""
    unchecked: list[str] = field(default_factory=list)
    """What a dry run could not check without a download."""


def check_spec(spec: Spec, home: Path, data_dir: Path | None, *, is_dry: bool) -> Checked:
    """`home` is the folder that the spec's paths start from."""
    checker = _Checker(spec, home.absolute(), data_dir and data_dir.absolute(), is_dry)
    with _each_note_once(), without_downloads(is_dry):
        for entry in spec.data:
            checker.add(entry)
    checker.result.jobs.sort(key=lambda job: spec.seeds.index(job.place.seed))
    return checker.result


class _Checker:
    def __init__(self, spec: Spec, home: Path, data_dir: Path | None, is_dry: bool):
        self.spec, self.home, self.data_dir, self.is_dry = spec, home, data_dir, is_dry
        self.result = Checked()
        self.choices = {entry.label: self._choices(entry) for entry in spec.methods}
        self.method_classes = {
            label: chosen["method"].cls for label, chosen in self.choices.items()
        }
        check_names(spec, self.method_classes)
        self.variants = {entry.label: list(self._variants(entry)) for entry in spec.data}
        self._backbones: dict[Any, Backbone | None] = {}
        self._read_for_this_split: dict[str, tuple[Dataset, Splits, str | None]] = {}

    def add(self, data: DataEntry) -> None:
        try:
            held_out = self.spec.held_out(data) or self._each_domain(data)
            _check_paper(data, held_out)
            rounds = list(product(self.spec.seeds, held_out))
            for seed, domains in track(rounds, f"Checking {data.label}"):
                self._read_for_this_split.clear()
                for method, variant in self.variants[data.label]:
                    job = self._job(data, method, variant, domains, seed, rounds[0])
                    self.result.jobs.append(job)
        except MissingData as error:
            if not self.is_dry:
                raise
            self._skip(f"the domains and examples of {data.label}. {error}")

    def _choices(self, method: MethodEntry) -> Choices:
        if method.reads_as_erm:
            return {"method": Choice(built_in_method("erm"), method.method)}
        return choose(*self._code(method))

    def _code(self, method: MethodEntry) -> tuple[str, str | None]:
        guide = method.guide and anchored(method.guide, self.home)
        return anchored(method.method, self.home), guide

    def _source(self, data: DataEntry) -> str:
        if data.data in NAMED:
            return data.data
        path = self.home / Path(data.data).expanduser()
        if not path.exists():
            cure = f"Or give an existing path: there is no {path}."
            raise InputError(f"{unknown_name('data set', data.data, NAMED)} {cure}")
        return str(path.resolve())

    def _variants(self, data: DataEntry) -> Iterator[tuple[MethodEntry, Variant]]:
        """Each method's variants. The checks that need no data come first, and answer at once."""
        self._source(data)
        for method in self.spec.methods:
            cls = self.method_classes[method.label]
            for variant in variants(self.spec, data, method, cls, self.home):
                with _blaming(f"{method.label} on {data.label}"):
                    for seed in self.spec.seeds:
                        given = Settings.parse(cls, variant.settings | {"seed": seed})
                    if given.method.is_pretrained:
                        check_backbone_name(given.method.backbone)
                    if given.training.tensorboard:
                        require_tensorboard()
                yield method, variant

    def _each_domain(self, data: DataEntry) -> list[tuple[str, ...]]:
        """But for those that the settings name as sources. Without any, the data's own test set."""
        method, variant = self.variants[data.label][0]
        given = Settings.parse(self.method_classes[method.label], variant.settings)
        dataset = read_data(self._source(data), given, self.data_dir)
        read, present = dataset.settings.split, dataset.examples.present_domains
        taken = {*given.data.split.source_domains, *given.data.split.val_domains}
        if read.earlier_only:  # the first has nothing to learn from
            first = min(map(time_order, present), default=None)
            taken |= {name for name in present if time_order(name) == first}
            taken |= {*read.source_domains, *read.val_domains}
        folds = NAMED[data.data].folds if data.data in NAMED else ()
        free = [name for name in present if name not in taken]
        held_out = [tuple(name for name in fold if name in free) for fold in folds]
        return list(filter(None, held_out)) or [(name,) for name in free] or [()]

    def _job(
        self,
        data: DataEntry,
        method: MethodEntry,
        variant: Variant,
        domains: tuple[str, ...],
        seed: int,
        first_round: tuple[int, tuple[str, ...]],
    ) -> Job:
        place = Place(
            data.label, variant.condition, method.label, variant.point, ",".join(domains), seed
        )
        source, choices = self._source(data), self.choices[method.label]
        settings = variant.settings | {"seed": seed, "test_domains": domains}
        cls = choices["method"].cls
        with _blaming(str(place)):
            given = Settings.parse(cls, settings)
            dataset, splits, digest = self._read(source, given)
            if with_default_validation(given, dataset) is not given:
                settings = settings | {"cross_validate": True}
                given = Settings.parse(cls, settings)
                dataset, splits, digest = self._read(source, given)
            if chosen := self._encoder(choices, given, source, dataset, splits):
                settings, given = settings | chosen, with_values(given, chosen)
                dataset, splits, digest = self._read(source, given)
            plan = self._plan(choices, given, dataset, splits)
            metric = self._metric(plan.splits.train)
            self._require_scores(plan, variant, metric)
            if with_bounds := self.spec.bounds and bool(cls.model.classifies_from):
                _require_validation_data(plan)
            if method.is_yardstick:
                _require_features(method.method, plan)
            elif (seed, domains) == first_round:
                self._try_networks(plan)
            identity = identify(choices, source, digest, plan.settings)
        name, guide = self._code(method)
        arguments = {"method": name, "data": source, "guide": guide, "data_dir": self.data_dir}
        defaults = as_cells(default_settings(cls))
        divisions = _divisions(method, plan)
        return Job(place, arguments | settings, identity, defaults, metric, with_bounds, divisions)

    def _read(self, source: str, given: Settings) -> tuple[Dataset, Splits, str | None]:
        key = repr(sorted(given_values(*data_settings_of(given).groups).items()))
        key += repr((given.training.init_from, given.training.cross_validate))
        if key not in self._read_for_this_split:
            dataset = read_data(source, given, self.data_dir)
            splits, *_ = split_after_init_from(dataset, given, source, self.data_dir)
            digest = None if source in NAMED else fingerprint(dataset.examples)
            self._read_for_this_split[key] = dataset, splits, digest
        return self._read_for_this_split[key]

    def _encoder(
        self, choices: Choices, given: Settings, source: str, dataset: Dataset, splits: Splits
    ) -> dict[str, Any]:
        """The settings of the encoder that `train` would choose, since a row must record them."""
        if self.is_dry and is_open(given, dataset):
            self._skip("the choice of an encoder, whose weights may need a download.")
            return {}
        device = torch.device("cpu")
        choice = choose_encoder(choices, given, source, dataset, splits, device, build)
        return choice.settings if choice else {}

    def _plan(self, choices: Choices, given: Settings, dataset: Dataset, splits: Splits) -> Plan:
        method, examples = given.method, dataset.examples
        check_kind(choices["method"].name, method, splits.train)
        key = (
            method.backbone,
            method.backbone_weights,
            method.backbone_size,
            method.freeze,
            examples.shape,
        )
        if key not in self._backbones:
            self._backbones[key] = load_frozen(method, examples.shape)
        plan = make_plan(choices, given, dataset, splits, backbone := self._backbones[key])
        if backbone is None:
            return plan
        # Extracting the real features is work for the runs, which may have a GPU.
        shape = (len(examples.store), backbone.out_features)
        return plan.with_features(np.random.default_rng(0).random(shape, np.float32))

    def _metric(self, train: Examples) -> str:
        known = METRICS_OF[train.outcome]
        if (metric := self.spec.metric or known[0]) not in known:
            raise InputError(
                f"This data's outcome is a {train.outcome}, which has no {metric}. Leave metric "
                f"out, or choose from {', '.join(known)}."
            )
        return metric

    def _require_scores(self, plan: Plan, variant: Variant, metric: str) -> None:
        if not _distinct_labels(plan.splits.test):
            raise InputError(
                "There are no labelled test examples, and so no figure for a table. Name labelled "
                "domains in test_domains, or mark rows as test in a split column."
            )
        classes = 2 if metric in ("auroc", "auprc", "r2") else 1
        if _distinct_labels(plan.splits.test) < classes:
            raise InputError(
                f"The test examples are all of one {plan.splits.test.outcome}, and so have no "
                f"{metric}. Choose another metric, or other test_domains."
            )
        has_elbo = self.spec.select_by == "elbo" and plan.settings.method.model.classifies_from
        held_out = plan.splits.train if plan.settings.training.cross_validate else plan.splits.val
        if variant.point and not has_elbo and _distinct_labels(held_out) < classes:
            raise InputError(
                f"There is no validation {metric} to choose within the grid. Raise val_fraction."
            )

    def _try_networks(self, plan: Plan) -> None:
        method = plan.settings.method
        if self.is_dry and method.is_pretrained and not method.freeze:
            self._skip(f"the networks on {method.backbone}, whose weights may need a download.")
        else:
            warm_start(experiment := build(plan, torch.device("cpu")))
            if plan.settings.training.cross_validate:
                Folds.of(experiment, plan.settings)

    def _skip(self, what: str) -> None:
        if what not in self.result.unchecked:
            self.result.unchecked.append(what)


def _divisions(method: MethodEntry, plan: Plan) -> int:
    """An estimate will do: the workers deal out the folds that there turn out to be."""
    if method.is_yardstick or not plan.settings.training.cross_validate:
        return 1
    domains = len(plan.as_split.train.present_domains)
    folds = min(domains, MOST_FOLDS) if domains > 1 else MOST_FOLDS
    if not is_auto(method.method):
        return folds
    return folds * len(KINDS[plan.inputs.kind].candidates(plan.inputs)) + 1  # the yardsticks


def _require_validation_data(plan: Plan) -> None:
    if plan.settings.training.cross_validate or len(plan.splits.val) < 2:
        raise InputError(
            "Bounds are measured on validation data, and this run keeps none. Raise val_fraction, "
            "and set cross_validate = false."
        )


def _require_features(yardstick: str, plan: Plan) -> None:
    if yardstick not in (suited := BY_OUTCOME[outcome := plan.splits.train.outcome]):
        raise InputError(
            f"{yardstick} cannot predict a {outcome}. Choose from {', '.join(suited)}."
        )
    if yardstick not in yardsticks_for(plan.splits.train):
        raise InputError(
            f"{yardstick} needs feature vectors. For images, set a backbone and freeze = true; "
            "or take it out."
        )


def _distinct_labels(examples: Examples) -> int:
    return len(np.unique(examples.labelled().y))


def _check_paper(data: DataEntry, held_out: list[tuple[str, ...]]) -> None:
    columns = [",".join(domains) for domains in held_out]
    for name in (name for figures in data.paper.values() for name in figures):
        if name not in columns:
            raise unknown_name(f"test domain in `paper` of {data.label}:", name, columns)


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except MissingData:
        raise
    except InputError as error:
        raise InputError(f"{what}: {error}") from error


@contextmanager
def _each_note_once() -> Iterator[None]:
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
