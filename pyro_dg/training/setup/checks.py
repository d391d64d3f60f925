"""Trying a phase on a few examples before it trains."""

from collections.abc import Set
from dataclasses import replace

import pyro
import torch
from pyro.distributions import Unit
from torch import Tensor, nn

from pyro_dg.console import log
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.inference.checks.parameters import (
    check_ownership,
    no_gradient,
    refuse_bare_autoguides,
    without_gradient,
)
from pyro_dg.inference.checks.sites import auxiliary_sites
from pyro_dg.inference.checks.trial import DOMAIN, LABEL, Trial, run_trial
from pyro_dg.inference.domain_latents import is_of_a_domain
from pyro_dg.inference.elbo import SiteELBO, sample_sites
from pyro_dg.inference.modes import evaluating, rehearsing
from pyro_dg.inference.point import point_estimates
from pyro_dg.models.base import Model
from pyro_dg.training.setup.pooling import refuse_pooling
from pyro_dg.training.setup.supported_objective import check_objective
from pyro_dg.usercode import blaming
from pyro_dg.zoo.method import ROWS_CURE, Phase

_OF_A_WRONG_SHAPE = (AssertionError, IndexError, RuntimeError, TypeError, ValueError)


def check_phase(phase: Phase, batch: Batch) -> set[str]:
    """Refuse a phase that cannot train. Returns the latents that need a sampled KL.

    Weights, buffers, gradients, random streams and the parameter store stay as they were.
    """
    model, guide = phase.model, phase.guide
    networks = nn.ModuleList([model, guide])
    refuse_bare_autoguides(guide)
    with (
        rehearsing(networks),
        seeded(batch.x.device, 0),
        torch.enable_grad(),
        pyro.validation_enabled(True),
    ):
        few = _a_few(batch, rows=2, columns=3)
        trials = [run_trial(model, guide, few)]
        check_ownership(model, guide, trials[0])
        for site in phase.weights:
            if site not in trials[0].terms:
                if site in single_row_sites(phase, batch):
                    raise InputError(
                        f"Site {site!r} has a weight, but is left out on a batch of one row. "
                        f"{ROWS_CURE}"
                    )
                raise unknown_name("site in the method's weights:", site, trials[0].terms)
        check_objective(phase.new_objective(), trials[0])
        for role, network in (("guide", guide), ("model", model)):
            if without_gradient(network, trials) and len(trials) == 1:
                trials.append(run_trial(model, guide, batch))  # it may serve other examples
            if unused := without_gradient(network, trials):
                raise no_gradient(role, unused)

        if isinstance(model, Model):
            # Selection and inspection pool the domains, and run in evaluation mode.
            pooled = replace(_a_few(batch, rows=1, columns=2), by_domain=False)
            _check_predicted_sites(model, trials[0])
            _warn_of_factors_in_the_bound(model, guide, trials[0])
            with evaluating(networks):
                trials.append(_pooled_trial(model, guide, pooled, batch.by_domain))
                _check_predicted_sites(model, trials[-1])
                _check_prediction(model, guide, pooled, trials[-1])
                _check_pooling(model, guide, batch, trials[-1])

    return {site for trial in trials for site in trial.wrong_analytic_sites()}


def single_row_sites(phase: Phase, batch: Batch) -> set[str]:
    """If `batch` has one row: the factors that appear or change when it is cut into two."""
    rows, columns = batch.y.shape
    if rows > 1 or columns < 4:
        return set()
    one_row = _a_few(batch, rows=1, columns=min(columns // 2 * 2, 16))
    two_rows = one_row.mapped(lambda part: part.reshape(2, -1, *part.shape[2:]))
    classes = type(phase.model), type(phase.guide)
    with blaming(f"{classes[0].__name__} failed on a batch of two rows", *classes):
        try:
            as_meant = _factors(phase, replace(two_rows, by_domain=True))
        except _OF_A_WRONG_SHAPE:  # a model that only takes one row compares none
            return set()
    as_trained = _factors(phase, one_row) if as_meant else {}
    return {
        site
        for site, nats in as_meant.items()
        if site not in as_trained or not torch.isclose(nats, as_trained[site], rtol=1e-3, atol=0)
    }


def warn_of_single_rows(single_row: Set[str]) -> None:
    for site in sorted(single_row):
        log.warning(f"Site {site!r} compares the rows of a batch, but gets only one. {ROWS_CURE}")


def _factors(phase: Phase, batch: Batch) -> dict[str, Tensor]:
    with rehearsing(nn.ModuleList([phase.model, phase.guide])), seeded(batch.x.device, 0):
        traces = SiteELBO().traces(phase.model, phase.guide, batch)
        terms = SiteELBO().site_terms(*traces)
    sites = sample_sites(traces[0]) | sample_sites(traces[1])
    return {name: terms[name].value for name, site in sites.items() if isinstance(site["fn"], Unit)}


def _pooled_trial(
    model: Model, guide: nn.Module, pooled: Batch, is_trained_by_domain: bool
) -> Trial:
    if not is_trained_by_domain:
        return run_trial(model, guide, pooled)
    cure = (
        "Selection and inspection pool the domains into one row: put a term that compares rows "
        "under `if batch.by_domain:`"
    )
    trial = run_trial(model, guide, pooled, hint=cure)
    for site, term in trial.terms.items():
        if not term.nats.isfinite().all():
            raise InputError(f"The term of site {site!r} is not finite on one row. {cure}.")
    return trial


def _warn_of_factors_in_the_bound(model: Model, guide: nn.Module, trial: Trial) -> None:
    """No error, since a factor may be a part of the joint density."""
    for name, site in sample_sites(trial.model_trace).items():
        if (
            model.classifies_from
            and isinstance(site["fn"], Unit)
            and name not in auxiliary_sites(model, guide)
        ):
            log.warning(
                f"The factor {name!r} counts in the reported ELBO. If it is a penalty, and no part "
                "of the model's density, add its name to the model's `auxiliary`."
            )


def _check_predicted_sites(model: Model, trial: Trial) -> None:
    for site in _predicted_sites(model):
        if site in trial.latents:
            _refuse_labels(trial, site)
        elif site not in trial.summed_out:
            kind = f"latent that {type(model).__name__} predicts from:"
            raise unknown_name(kind, site, [*trial.latents, *trial.summed_out])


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
    expected = [*batch.y.shape, model.problem.outcome.logit_count]
    if shape != expected:
        raise InputError(
            f"{type(model).__name__}.logits gives the shape {shape}. "
            f"It must be [domain, batch, logits], here {expected}."
        )


def _check_pooling(model: Model, guide: nn.Module, batch: Batch, trial: Trial) -> None:
    """With a latent of each domain, prediction takes a whole domain at a time, and may pool."""
    if not any(map(is_of_a_domain, trial.latents.values())):
        with blaming(f"{type(model).__name__} failed at prediction", type(model), type(guide)):
            refuse_pooling(model, guide, batch, _predicted_sites(model))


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
    """A small batch, from both ends of each row, since unlabelled examples come last."""
    length = batch.y.shape[1]
    chosen = torch.linspace(0, length - 1, min(columns, length)).long().tolist()
    return batch.mapped(lambda part: part[:rows, chosen])
