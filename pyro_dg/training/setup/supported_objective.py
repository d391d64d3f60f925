"""Whether a model and a guide can support the objective that the settings ask for."""

from typing import Any

import torch

from pyro_dg.errors import InputError, listed
from pyro_dg.inference.checks.sites import family
from pyro_dg.inference.checks.trial import Trial
from pyro_dg.inference.domain_latents import is_latent
from pyro_dg.inference.elbo import sample_sites
from pyro_dg.inference.objective import FREE_BITS, IWAE, Objective, latents_of_each_example


def check_objective(objective: Objective, trial: Trial) -> None:
    if objective.is_plain:
        return
    model_sites, guide_sites = sample_sites(trial.model_trace), sample_sites(trial.guide_trace)
    for name in {IWAE, FREE_BITS} & trial.terms.keys():
        raise InputError(f"Site {name!r} has the name of a term of the objective. Rename it.")
    local = latents_of_each_example(model_sites, guide_sites)
    if objective.settings.free_bits and not local:
        raise InputError(
            "free_bits floors the KL of each example's latents, and the model has none. "
            f"{_latents_of(model_sites)} Set free_bits=0."
        )
    if objective.weighs_particles:
        drawn = {name for name in local if name in guide_sites} - objective.auxiliary
        _check_weights(objective, trial, drawn)
    for site in trial.latents.values():
        if objective.follows_its_path(site):
            _check_density_anywhere(site)


def _check_weights(objective: Objective, trial: Trial, drawn: set[str]) -> None:
    sites = sample_sites(trial.model_trace)
    if not drawn:
        raise InputError(
            "objective=iwae weighs several draws of each example's latents, but the model's bound "
            f"has none that the guide draws. {_latents_of(sites)} Set objective=elbo."
        )
    for name, site in sites.items():
        is_apart = not (name in objective.auxiliary or objective.is_weighed(name, site))
        if is_apart and (used := drawn & trial.dependencies.of(trial.terms[name].nats)):
            raise InputError(
                f"objective=iwae weighs each example apart, but site {name!r} ties them together: "
                f"it lies outside batch.example_plate(), and depends on {listed(sorted(used))}. "
                "If it is a penalty, add it to the model's `auxiliary`. Or set objective=elbo."
            )


def _check_density_anywhere(site: Any) -> None:
    """Some flows know the density of their last draw alone, from a cache."""
    try:
        anew = site["fn"].log_prob(site["value"].detach().clone())
        fits = torch.allclose(anew, site["fn"].log_prob(site["value"]), rtol=0.01, atol=0.01)
    except (KeyError, NotImplementedError):
        fits = False
    if not fits:
        raise InputError(
            f"The gradients of objective=iwae and kl=sampled need the guide's density at a given "
            f"value, but the {family(site['fn'])} at site {site['name']!r} has it only for its own "
            "draw. Use transforms that have an inverse, or set objective=elbo and kl=analytic."
        )


def _latents_of(sites: dict[str, Any]) -> str:
    if latents := [repr(name) for name, site in sites.items() if is_latent(site)]:
        return f"Its latents are {listed(latents)}."
    return f"It has no latents, only {listed(map(repr, sites))}."
