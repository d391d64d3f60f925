"""From a method's name and some data to networks that are ready to train."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from pyro_dg.console import quietly
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.feeding.batches import Batch, Feed
from pyro_dg.datasets.feeding.sampling import ProportionalDomainSampler, Sampler
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.overview import note_columns, overview
from pyro_dg.datasets.splitting.splits import LeftOut
from pyro_dg.devices import choose_device, process_rank, seeded
from pyro_dg.errors import InputError
from pyro_dg.guides.base import Guide
from pyro_dg.host import isolated
from pyro_dg.inference.checks.dependencies import gradient_leaves
from pyro_dg.inference.domain_latents import over_whole_domains
from pyro_dg.inference.elbo import sample_sites
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.objective import Objective
from pyro_dg.inference.stock import for_stock_losses
from pyro_dg.inference.weights import Program, SiteWeights
from pyro_dg.kinds.recipe import Inputs
from pyro_dg.models.base import Model
from pyro_dg.nets.features import FittedLayer
from pyro_dg.prediction.frozen import extract_features
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.choices import (
    Choices,
    GuideLike,
    MethodLike,
    build_networks,
    choose,
)
from pyro_dg.runs.config import EncoderChoice
from pyro_dg.runs.data_place import DataPlace
from pyro_dg.runs.own_data import read_own_data
from pyro_dg.runs.saved import SavedRun
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup.acceleration import accelerate
from pyro_dg.training.setup.checks import check_phase, single_row_sites, warn_of_single_rows
from pyro_dg.training.setup.encoder_choice import changes_size, choose_encoder
from pyro_dg.training.setup.inheritance import Inheritance, split_after_init_from
from pyro_dg.training.setup.plan import Plan, load_frozen, make_plan, read_data, with_values
from pyro_dg.training.setup.problem import describe_problem
from pyro_dg.training.setup.requirements import check_kind, usable_examples
from pyro_dg.training.setup.validation import with_default_validation
from pyro_dg.usercode import blaming
from pyro_dg.zoo.method import Phase

EXAMPLES_TO_FIT_LAYERS = 4096


@dataclass(frozen=True)
class Experiment:
    """A method with its data, split and set up, before any training."""

    choices: Choices
    settings: Settings
    dataset: Dataset
    """All of the data, as it was read."""
    as_split: Splits
    """Before any frozen backbone, and with the examples that the method cannot use."""
    splits: Splits
    predictor: Predictor
    phases: list[Phase]
    inputs: Inputs
    given: Settings | None = None
    """The user's own settings, before any preset."""
    mixing_weight: float = 0.0
    """The setting `integrate_domain`, or its mean over the candidates that are averaged."""
    last_epoch: int | None = None
    """Training stops after it, and keeps it. Folds choose it, where none is left to validate."""
    is_fold: bool = False
    """Nobody will see its terms by domain."""
    sampled_sites: frozenset[str] = frozenset()
    """Latents whose analytic KL would be wrong, and which so get a sampled one."""
    single_row_sites: frozenset[str] = frozenset()
    """Terms that compare the rows of a batch, and that get only one."""
    left_out: LeftOut = field(default_factory=LeftOut)
    inheritance: Inheritance = field(default_factory=Inheritance)
    encoder_choice: EncoderChoice | None = None
    place: DataPlace = DataPlace(None, None)  # noqa: RUF009
    """The data as `prepare` was given it."""

    @property
    def examples(self) -> Examples:
        return self.dataset.examples

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def guide(self) -> Guide:
        return self.predictor.guide

    def weighted(self) -> tuple[Program, Program]:
        """The model and the guide with their sites weighted, for any `pyro.infer.SVI`."""
        weights = SiteWeights(self.phases[-1].weights)
        model, guide = over_whole_domains(self.model, self.guide)
        return for_stock_losses(weights, model), for_stock_losses(weights, guide)

    def objective(self) -> Objective:
        """The loss that `train` gives the `weighted` pair, with all of its settings."""
        return self.phases[-1].new_objective(self.sampled_sites)

    def batches(self, epoch: int = 0, *, phase: int = -1) -> Iterator[Batch]:
        """One epoch of augmented training batches."""
        sampler = self.phases[phase].sampler(self.splits.train, self.settings.training)
        feed = self.feed(self.splits.train)
        for index in sampler.epoch(np.random.default_rng([self.settings.training.seed, epoch])):
            yield self.training_batch(feed, index, sampler.is_by_domain(index), phase)

    def training_batch(self, feed: Feed, index: np.ndarray, by_domain: bool, phase: int) -> Batch:
        draw = feed.batch
        if self.phases[phase].has_domain_latents:
            draw = feed.batch_with_context if self.guide.is_amortized else feed.batch_of_domains
        return draw(index, self.settings.data.preprocessing.augment, by_domain)

    def feed(self, examples: Examples) -> Feed:
        return self.predictor.feed(examples)

    def variant(
        self, choices: Choices, settings: Settings, as_split: Splits | None = None
    ) -> "Experiment":
        """New networks for the same data, or for another split of it. `settings` are complete."""
        as_split, method = as_split or self.as_split, settings.method
        splits = as_split.with_store_of(self.splits.train)
        self_trains = settings.training.self_training is not None
        with quietly():
            train = usable_examples(choices["method"].name, method, splits.train, self_trains)
        splits, frozen = replace(splits, train=train), self.predictor.frozen_backbone
        plan = Plan(choices, settings, self.dataset, as_split, splits, frozen, self.inputs)
        return replace(build(plan, self.predictor.device), left_out=self.left_out)

    def averaged_with(self, others: Sequence["Experiment"]) -> "Experiment":
        """Its predictor takes in the trained networks of the `others`."""
        for other in others:
            self.predictor.add_member(other.model, other.guide)
            self.predictor.further_members += other.predictor.further_members
        weights = [each.settings.training.integrate_domain for each in (self, *others)]
        return replace(self, mixing_weight=sum(weights) / len(weights))


@isolated()
def prepare(
    method: MethodLike,
    data: Any = "digits",
    *,
    guide: GuideLike | None = None,
    data_dir: str | Path | None = None,
    **settings: Any,
) -> Experiment:
    """Read and split `data`, then build and check the networks. Other keywords are settings.

    `method` and `guide` are each a name, a class or "FILE.py:Class".
    """
    return set_up_experiment(choose(method, guide), data, data_dir, settings, may_fold=False)


def set_up_experiment(
    choices: Choices,
    data: Any,
    data_dir: str | Path | None,
    settings: dict[str, Any],
    may_fold: bool,
) -> Experiment:
    """With `may_fold`, the caller cross-validates where that is the default."""
    given = Settings.parse(choices["method"].cls, settings)
    device = choose_device(given.training.device)
    dataset = read_data(data, given, data_dir)
    given = with_default_validation(given, dataset) if may_fold else given
    if process_rank() == 0:
        note_columns(overview(dataset))
    splits, left_out, inheritance = split_after_init_from(dataset, given, data, data_dir)
    encoder = choose_encoder(choices, given, data, dataset, splits, device, build)
    asked = with_values(given, encoder.settings) if encoder else given
    if encoder and changes_size(encoder, dataset):
        with quietly():
            dataset = read_data(data, asked, data_dir)
            splits, left_out, inheritance = split_after_init_from(dataset, asked, data, data_dir)
    elif encoder:
        dataset = replace(dataset, settings=dataset.settings.updated(encoder.settings))
    experiment = _prepare_on(dataset, splits, choices, asked, device)
    experiment = replace(experiment, place=DataPlace(data, data_dir))
    return replace(
        experiment, given=given, left_out=left_out, inheritance=inheritance, encoder_choice=encoder
    )


def _prepare_on(
    dataset: Dataset, splits: Splits, choices: Choices, given: Settings, device: torch.device
) -> Experiment:
    check_kind(choices["method"].name, given.method, splits.train)
    backbone = load_frozen(given.method, dataset.examples.shape)
    plan = make_plan(choices, given, dataset, splits, backbone)
    if backbone is not None:
        plan = plan.with_features(extract_features(dataset.examples, backbone, device).store)
    experiment = build(plan, device)
    warn_of_single_rows(experiment.single_row_sites)
    return experiment


def prepare_again(
    saved: SavedRun, data: Any, data_dir: str | Path | None, device: str | None
) -> Experiment:
    """The experiment that a run began with. Data that has changed since is refused."""
    config = saved.config
    if data is None and config.data is None:
        raise InputError(
            "This run's data was passed from Python, so the run cannot find it. "
            "Pass the same data again, as in pyro_dg.resume(run, data)."
        )
    settings = saved.settings.on_device(device) if device else saved.settings
    chosen, place = choose_device(settings.training.device), DataPlace.of(config, data, data_dir)
    examples, splits = read_own_data(saved, place.data, place.data_dir)
    dataset = Dataset(
        examples, config.data_schema, settings.data, has_protocol=config.data in NAMED
    )
    splits = place.named_as_at_first(splits)
    experiment = _prepare_on(dataset, splits, saved.choices, settings, chosen)
    return replace(experiment, left_out=LeftOut(config.not_scored))


def build(plan: Plan, device: torch.device) -> Experiment:
    """The plan's networks, checked on one batch of each phase."""
    choices, settings, train = plan.choices, plan.settings, plan.splits.train
    with seeded(device, settings.training.seed):
        problem = describe_problem(train, plan.as_split.train.present_domains, settings)
        model, guide = build_networks(settings.method, choices.get("guide"), problem)
        fault = f"{choices['method'].name} cannot use {type(guide).__name__}"
        with blaming(fault, type(settings.method), type(guide)):
            phases = _completed(settings.method.phases(model, guide), settings)
    predictor = Predictor(model, guide, plan.frozen_backbone)
    predictor.preprocessor.fit(train, settings.data.preprocessing)
    experiment = Experiment(
        choices, settings, plan.dataset, plan.as_split, plan.splits, predictor, phases, plan.inputs
    )
    experiment = replace(experiment, mixing_weight=settings.training.integrate_domain)
    _fit_layers(experiment)
    _networks(experiment).to(device)
    experiment = _checked(experiment)
    if predictor.global_sites:
        phases = [*phases[:-1], replace(phases[-1], global_parameters=_of_globals(predictor))]
        experiment = replace(experiment, phases=phases)
    if predictor.domain_sites:
        phases = [*phases[:-1], _over_whole_domains(phases[-1], experiment)]
        experiment = _checked(replace(experiment, phases=phases))
    # After the checks, which watch each operation.
    accelerate(_networks(experiment), settings.training, device)
    return experiment


def _completed(phases: list[Phase], settings: Settings) -> list[Phase]:
    """An earlier phase may have no latents at all, and keeps the plain ELBO."""
    update = settings.method.update if settings.method.owns_update else None
    *earlier, last = (replace(phase, update=update) for phase in phases)
    return [*earlier, replace(last, objective=settings.training)]


def _of_globals(predictor: Predictor) -> frozenset[Tensor]:
    """The guide's parameters that its global latents depend on."""
    guide, sites = predictor.guide, predictor.global_sites
    with evaluating(predictor), torch.enable_grad(), seeded(predictor.device, 0):
        nodes = sample_sites(poutine.trace(guide).get_trace(predictor.blank_batch()))
    return frozenset(gradient_leaves(nodes[s]["value"] for s in sites) & set(guide.parameters()))


def _networks(experiment: Experiment) -> torch.nn.Module:
    return torch.nn.ModuleList([experiment.predictor, *(p.model for p in experiment.phases)])


def _fit_layers(experiment: Experiment) -> None:
    if layers := [m for m in _networks(experiment).modules() if isinstance(m, FittedLayer)]:
        train = experiment.splits.train
        with seeded(torch.device("cpu"), experiment.settings.training.seed):
            rows = torch.randperm(len(train))[:EXAMPLES_TO_FIT_LAYERS].numpy()
            _, x = experiment.predictor.preprocessor.views(torch.from_numpy(train.inputs(rows)))
            for layer in layers:
                layer.fit(x)


def _checked(experiment: Experiment) -> Experiment:
    sampled: set[str] = set()
    single_row: set[str] = set()
    with seeded(experiment.predictor.device, 0):
        for number, phase in enumerate(experiment.phases):
            batch = next(experiment.batches(phase=number))
            sampled |= check_phase(phase, batch)
            single_row |= single_row_sites(phase, batch)
    return replace(
        experiment, sampled_sites=frozenset(sampled), single_row_sites=frozenset(single_row)
    )


def _over_whole_domains(phase: Phase, experiment: Experiment) -> Phase:
    """A latent of a domain needs rows of one domain each."""
    sampler = ProportionalDomainSampler if phase.sampler is Sampler else phase.sampler
    if not sampler(experiment.splits.train, experiment.settings.training).by_domain:
        raise InputError(
            f"Site {min(experiment.predictor.domain_sites)!r} is a latent of each domain, but the "
            "method's sampler mixes domains in a row. Leave the sampler out, or draw the site in "
            "batch.example_plate() too."
        )
    return replace(phase, sampler=sampler, has_domain_latents=True)
