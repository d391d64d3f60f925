"""What training minimizes: by default `SiteELBO`, and by its settings another bound or estimate."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference import path_gradients
from pyro_dg.inference.checks.sites import is_point
from pyro_dg.inference.domain_latents import is_latent, is_of_each_example, is_shared
from pyro_dg.inference.elbo import SiteELBO, Term, sample_sites, weighted_sum
from pyro_dg.inference.free_bits import shortfall
from pyro_dg.inference.weights import Program
from pyro_dg.options import Options

IWAE, FREE_BITS = "iwae", "free_bits"
"""The terms that an objective adds to those of the sites."""
PARTICLES_OF_IWAE = 5


class ObjectiveSettings(Options):
    objective: Literal["elbo", "iwae"] = "elbo"
    """The ELBO, or the importance-weighted bound with doubly reparameterized gradients."""
    particles: int = Field(default=1, ge=1, le=1000)
    """Draws of each example's latents in a step. With iwae, 5 unless it is given."""
    kl: Literal["analytic", "sampled"] = "analytic"
    """A KL in closed form where there is one, or sampled with the gradient of its path alone."""
    free_bits: float = Field(default=0.0, ge=0)
    """The nats of KL that each dimension of an example's latents may use at no cost."""

    @model_validator(mode="before")
    @classmethod
    def _with_several_particles_to_weigh(cls, values: Any) -> Any:
        is_weighted = isinstance(values, dict) and values.get("objective") == "iwae"
        return {"particles": PARTICLES_OF_IWAE} | values if is_weighted else values

    @model_validator(mode="after")
    def _with_a_kl_to_free(self) -> Self:
        if self.objective == "iwae" and self.free_bits:
            raise ValueError(
                "The importance-weighted bound has no KL of its own that free_bits could floor. "
                "Set free_bits=0 or objective=elbo"
            )
        return self

    @property
    def is_plain_elbo(self) -> bool:
        return all(getattr(self, k) == v.default for k, v in ObjectiveSettings.model_fields.items())


@dataclass(frozen=True)
class Particle:
    """One run of the guide and the model."""

    model_sites: dict[str, Any]
    guide_sites: dict[str, Any]
    terms: dict[str, Term]

    @property
    def draws(self) -> dict[str, Tensor]:
        """Of the guide's latents that have a density and a gradient, as the model got them."""
        return {
            name: self.model_sites[name]["value"]
            for name, site in self.guide_sites.items()
            if is_latent(site) and not is_point(site) and site["value"].requires_grad
        }


class Objective(SiteELBO):
    """A loss for `pyro.infer.SVI`, whose `terms` add up to it.

    The importance-weighted bound is taken for each example, given one draw of the latents that
    examples share. Those keep their KL, so that it is a bound on mini-batches too.
    """

    def __init__(
        self,
        settings: ObjectiveSettings,
        sampled: Collection[str] = (),
        auxiliary: Collection[str] = (),
    ):
        super().__init__(sampled)
        self.settings, self.auxiliary = settings, frozenset(auxiliary)
        self.weighs_particles = settings.objective == "iwae"
        self.is_plain = settings.is_plain_elbo

    def evaluate(self, model: Program, guide: Program, batch: Batch) -> dict[str, Term]:
        return self._terms(self._particles(model, guide, batch), batch)

    def loss(self, model: Any, guide: Any, *args: Any, **kwargs: Any) -> float:
        return weighted_sum(self.evaluate(model, guide, *args, **kwargs)).item()

    def differentiable_loss(self, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Tensor:
        if self.is_plain:
            return super().differentiable_loss(model, guide, *args, **kwargs)
        particles = self._particles(model, guide, *args, **kwargs)
        self.terms = self._terms(particles, *args, **kwargs)
        return weighted_sum(self.terms) - self._control_variates(particles)

    def is_weighed(self, name: str, site: Any) -> bool:
        """Whether a site is in the importance weights."""
        return self.weighs_particles and name not in self.auxiliary and is_of_each_example(site)

    def is_sampled(self, guide_site: Any) -> bool:
        return super().is_sampled(guide_site) or self.follows_its_path(guide_site)

    def follows_its_path(self, site: Any) -> bool:
        is_asked = self.settings.kl == "sampled" or self.is_weighed(site["name"], site)
        return is_asked and not is_point(site)

    def _particles(self, model: Program, guide: Program, batch: Batch) -> list[Particle]:
        guide = _HoldShared()(guide) if self.weighs_particles else guide
        return [self._particle(model, guide, batch) for _ in range(self.settings.particles)]

    def _particle(self, model: Program, guide: Program, batch: Batch) -> Particle:
        traces = self.traces(model, guide, batch)
        model_sites, guide_sites = map(sample_sites, traces)
        for name, site in guide_sites.items():
            if self.is_weighed(name, site) and not is_point(site):
                # A flow would score its own draw from a cache, and hide the slope at that draw.
                site["value"] = site["value"].view_as(site["value"])
        return Particle(model_sites, guide_sites, self.site_terms(*traces))

    def _terms(self, particles: Sequence[Particle], batch: Batch) -> dict[str, Term]:
        first = particles[0]
        terms = {
            name: replace(term, nats=torch.stack([p.terms[name].nats for p in particles]).mean(0))
            for name, term in first.terms.items()
        }
        examples = next(iter(terms.values())).examples
        if self.weighs_particles:
            log_weights = torch.stack([self._log_weight(particle) for particle in particles])
            gain = (log_weights - log_weights.mean(0)).logsumexp(0) - math.log(len(particles))
            terms[IWAE] = Term(-gain, 1.0, examples)
        if least := self.settings.free_bits:
            nats = sum(
                terms[name].weight
                * shortfall(least, terms[name], [_pair(p, name) for p in particles], batch.size)
                for name in latents_of_each_example(first.model_sites, first.guide_sites)
            )
            terms[FREE_BITS] = Term(torch.as_tensor(nats), 1.0, examples)
        return terms

    def _log_weight(self, particle: Particle) -> Tensor:
        """log p - log q of each example, with the sites' weights, as [domain, batch]."""
        sites, terms = particle.model_sites, particle.terms
        weighed = [terms[name] for name, site in sites.items() if self.is_weighed(name, site)]
        return -reduce(torch.add, (term.weight * term.nats for term in weighed))

    def _control_variates(self, particles: Sequence[Particle]) -> Tensor | float:
        if not torch.is_grad_enabled():
            return 0.0
        parts = [self._scores(particle, len(particles)) for particle in particles]
        if self.weighs_particles:
            log_weights = [self._log_weight(particle) for particle in particles]
            shares = torch.stack(log_weights).detach().softmax(0)
            for particle, own, *weight in zip(particles, parts, log_weights, shares, strict=True):
                own |= self._reparameterized_scores(particle, *weight)
        return sum(map(path_gradients.control_variate, parts, (p.draws for p in particles)))

    def _scores(self, particle: Particle, count: int) -> dict[str, Tensor]:
        """Of the sampled KLs, which are means over the particles."""
        sites = {name: particle.guide_sites[name] for name in particle.draws}
        return {
            name: path_gradients.score(site) / count
            for name, site in sites.items()
            if self.settings.kl == "sampled" and not self.is_weighed(name, site)
        }

    def _reparameterized_scores(
        self, particle: Particle, log_weight: Tensor, share: Tensor
    ) -> dict[str, Tensor]:
        """A weighted score has no mean of zero. That of (share - share^2) x its path is equal."""
        sites = particle.guide_sites
        draws = {
            name: z for name, z in particle.draws.items() if self.is_weighed(name, sites[name])
        }
        slopes = path_gradients.slopes((share * log_weight).sum(), list(draws.values()))
        return {
            name: share * path_gradients.score(sites[name])
            - (1 - share) * path_gradients.pull(sites[name], draw, slope)
            for (name, draw), slope in zip(draws.items(), slopes, strict=True)
        }


def latents_of_each_example(
    model_sites: Mapping[str, Any], guide_sites: Mapping[str, Any]
) -> list[str]:
    """Without those that the guide sets to a point."""
    return [
        name
        for name, site in model_sites.items()
        if is_latent(site)
        and is_of_each_example(site)
        and not is_point(guide_sites.get(name, site))
    ]


def _pair(particle: Particle, name: str) -> tuple[Any, Any]:
    return particle.guide_sites.get(name), particle.model_sites[name]


class _HoldShared(Messenger):
    """Every later run of the guide gets the shared latents of the first."""

    def __init__(self) -> None:
        super().__init__()
        self.held: dict[str, tuple[Any, Tensor]] = {}

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] in self.held:
            msg["fn"], msg["value"] = self.held[msg["name"]]

    def _pyro_post_sample(self, msg: Any) -> None:
        if is_shared(msg):
            self.held[msg["name"]] = msg["fn"], msg["value"]
