"""Trying a phase on a few examples before it trains."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyro
import torch
from torch import nn

from pyro_dg.console import log
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.inference.parameter_checks import check_ownership, no_gradient, without_gradient
from pyro_dg.inference.point import point_estimates
from pyro_dg.inference.trial import DOMAIN, LABEL, Trial, run_trial
from pyro_dg.models.base import Model
from pyro_dg.prediction.predictor import evaluating
from pyro_dg.usercode import blaming
from pyro_dg.zoo.method import Phase


def check_phase(phase: Phase, batch: Batch) -> set[str]:
    """Refuse a phase that cannot train. Returns the latents that need a sampled KL.

    Weights, buffers, gradients, random streams and the parameter store stay as they were.
    """
    model, guide = phase.model, phase.guide
    networks = nn.ModuleList([model, guide])
    with _leaving_no_mark(networks, batch.x.device):
        networks.train()
        few = _a_few(batch, rows=2, columns=3)
        trials = [run_trial(model, guide, few)]
        check_ownership(model, guide, trials[0])
        for site in phase.weights:
            if site not in trials[0].terms:
                raise unknown_name("site in the method's weights:", site, trials[0].terms)
        for role, network in (("guide", guide), ("model", model)):
            if without_gradient(network, trials) and len(trials) == 1:
                trials.append(run_trial(model, guide, batch))  # it may serve other examples
            if unused := without_gradient(network, trials):
                raise no_gradient(role, unused)

        if isinstance(model, Model):
            # Selection and inspection pool the domains, and run in evaluation mode.
            pooled = replace(_a_few(batch, rows=1, columns=2), by_domain=False)
            _check_predicted_sites(model, trials[0])
            with evaluating(networks):
                trials.append(run_trial(model, guide, pooled))
                _check_predicted_sites(model, trials[-1])
                _check_prediction(model, guide, pooled, trials[-1])

    sampled = {site for trial in trials for site in trial.wrong_analytic_sites()}
    for site in sorted(sampled):
        log.warning(
            f"Site {site!r} gets a sampled KL. The analytic one would be wrong, since its prior "
            f"depends on a latent that the guide infers from {site!r}."
        )
    return sampled


def _check_predicted_sites(model: Model, trial: Trial) -> None:
    for site in _predicted_sites(model):
        if site not in trial.latents:
            kind = f"latent that {type(model).__name__} predicts from:"
            raise unknown_name(kind, site, trial.latents)
        _refuse_labels(trial, site)


def _check_prediction(model: Model, guide: nn.Module, batch: Batch, trial: Trial) -> None:
    unlabelled, classes = batch.without_labels(), (type(model), type(guide))
    hint = "There, every label and domain is -1: do without them"
    try:
        with blaming(f"{type(guide).__name__} failed at prediction", *classes, hint=hint):
            latents = point_estimates(guide, unlabelled, _predicted_sites(model))
    except InputError:
        for site in trial.latents:
            _refuse_labels(trial, site)
        raise
    with blaming(f"{type(model).__name__}.logits failed at prediction", *classes):
        shape = list(model.logits(unlabelled, latents).shape)
    expected = [*batch.y.shape, len(model.problem.classes)]
    if shape != expected:
        raise InputError(
            f"{type(model).__name__}.logits gives the shape {shape}. "
            f"It must be [domain, batch, classes], here {expected}."
        )


def _predicted_sites(model: Model) -> list[str]:
    return [*model.classifies_from, *filter(None, (model.topic_site, model.style_site))]


def _refuse_labels(trial: Trial, site: str) -> None:
    used = trial.dependencies.of(trial.latents[site]["value"])
    for name, meaning in ((LABEL, "label"), (DOMAIN, "domain")):
        if name in used:
            raise InputError(
                f"The guide needs the {meaning} ({name}) for site {site!r}, but prediction draws "
                f"that site without one. Infer it from the input alone, or from a guess of the "
                f"{meaning}."
            )


def _a_few(batch: Batch, rows: int, columns: int) -> Batch:
    """From both ends of a row, since its unlabelled examples come last."""
    length = batch.y.shape[1]
    chosen = torch.linspace(0, length - 1, min(columns, length)).long().tolist()
    x, x_aug, y, d = (part[:rows, chosen] for part in (batch.x, batch.x_aug, batch.y, batch.d))
    return replace(batch, x=x, x_aug=x_aug, y=y, d=d)


@contextmanager
def _leaving_no_mark(networks: nn.Module, device: torch.device) -> Iterator[None]:
    modes = {module: module.training for module in networks.modules()}
    state = copy.deepcopy(networks.state_dict())
    try:
        with (
            seeded(device, 0),
            torch.enable_grad(),
            pyro.validation_enabled(True),
            pyro.get_param_store().scope(),
        ):
            yield
    finally:
        networks.load_state_dict(state)
        for module, mode in modes.items():
            module.training = mode
