"""TraceMeanField_ELBO, keeping the term of each site."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.infer import TraceMeanField_ELBO
from pyro.infer.util import check_fully_reparametrized, is_validation_enabled
from pyro.poutine import Trace
from pyro.poutine.util import prune_subsample_sites
from pyro.util import check_model_guide_match, check_site_shape
from torch import Tensor
from torch.distributions import kl_divergence

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.enumeration import (
    DiscretePosterior,
    enumerated,
    is_summed_out,
    sites_in_the_sum,
)
from pyro_dg.inference.given import term_name
from pyro_dg.inference.weights import Program


@dataclass(frozen=True)
class Term:
    """One site's part of the loss: a KL, or a negative log-probability."""

    nats: Tensor
    """Unweighted, in the shape of the site's plates."""
    weight: float
    examples: int
    is_analytic: bool = False

    @cached_property
    def total(self) -> Tensor:
        return self.nats.sum()

    @property
    def value(self) -> Tensor:
        """Unweighted nats per example."""
        return self.total / self.examples

    def per_example(self, batch: Batch) -> Tensor:
        """Nats in the shape [domain, batch]. Examples that share a site share its term equally."""
        return (self.nats * (self.nats.numel() / batch.size)).expand(batch.y.shape)


class SiteELBO(TraceMeanField_ELBO):
    """The loss and gradients of `TraceMeanField_ELBO`, with the last step's `terms` kept.

    Latents named in `sampled` get a sampled KL even where an analytic one exists.
    """

    def __init__(self, sampled: Collection[str] = ()):
        super().__init__(max_plate_nesting=2)
        self.sampled = frozenset(sampled)
        self.terms: dict[str, Term] = {}

    def traces(self, model: Program, guide: Program, batch: Batch) -> tuple[Trace, Trace]:
        """One run of the guide, and the model replayed on it: (model trace, guide trace)."""
        return self._get_trace(model, guide, (batch,), {})

    def evaluate(self, model: Program, guide: Program, batch: Batch) -> dict[str, Term]:
        """Each site's term on one batch."""
        return self.site_terms(*self.traces(model, guide, batch))

    def site_terms(self, model_trace: Trace, guide_trace: Trace) -> dict[str, Term]:
        model_sites, guide_sites = sample_sites(model_trace), sample_sites(guide_trace)
        sums_out = any(map(is_summed_out, model_sites.values()))
        summed, terms = discrete_posterior(model_sites).terms() if sums_out else {}, {}
        for name, site in model_sites.items():
            if name in summed:
                own = guide_sites.get(name)
                terms[name] = _term(site, summed[name] + (_log_density(own) if own else 0))
            elif site["is_observed"]:
                terms[name] = _term(site, _scaled(site, -_log_prob(site)))
            else:
                terms[name] = self._divergence(guide_sites[name], site)
        for name, site in guide_sites.items():
            if name not in model_sites:
                terms[name] = _term(site, _log_density(site))
        return terms

    def is_sampled(self, guide_site: Any) -> bool:
        return guide_site["name"] in self.sampled

    def differentiable_loss(self, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._differentiable_loss_particle(*self._get_trace(model, guide, args, kwargs))[1]

    def loss_and_grads(self, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Any:
        # Returns a tensor, so that the read at the end of SVI.step is a step's only device sync.
        loss = self.differentiable_loss(model, guide, *args, **kwargs)
        loss.backward()
        return loss.detach()

    def _differentiable_loss_particle(
        self, model_trace: Trace, guide_trace: Trace
    ) -> tuple[Tensor, Tensor]:
        self.terms = self.site_terms(model_trace, guide_trace)
        loss = weighted_sum(self.terms)
        return loss.detach(), loss

    def _get_trace(self, model: Any, guide: Any, args: Any, kwargs: Any) -> tuple[Trace, Trace]:
        # The stock method also scores every latent, which an analytic KL never uses.
        guide_trace = poutine.trace(guide).get_trace(*args, **kwargs)
        replayed = poutine.replay(enumerated(model), guide_trace)
        model_trace = poutine.trace(replayed).get_trace(*args, **kwargs)
        if is_validation_enabled():
            _validate(model_trace, guide_trace)
        return prune_subsample_sites(model_trace), prune_subsample_sites(guide_trace)

    def _divergence(self, guide_site: Any, model_site: Any) -> Term:
        """As in Pyro: the guide's scale and mask if analytic, and else each side's own."""
        if not self.is_sampled(guide_site):
            with suppress(NotImplementedError):
                nats = kl_divergence(guide_site["fn"], model_site["fn"])
                return _term(guide_site, _scaled(guide_site, nats), is_analytic=True)
        log_q, log_p = (_scaled(s, _log_prob(s), guide_site) for s in (guide_site, model_site))
        return _term(guide_site, log_q - log_p)


def weighted_sum(terms: Mapping[str, Term]) -> Tensor:
    """The loss."""
    return torch.stack([t.total * (t.weight / t.examples) for t in terms.values()]).sum()


def pooled_terms(parts: Sequence[tuple[int, Mapping[str, Term]]]) -> dict[str, Term]:
    """Of several batches, each with its size and its terms, as if they were one."""
    examples, pooled = sum(size for size, _ in parts), {}
    for site, term in {site: term for _, terms in parts for site, term in terms.items()}.items():
        nats = [terms[site].value * size for size, terms in parts if site in terms]
        pooled[site] = replace(term, nats=torch.stack(nats), examples=examples)
    return pooled


def discrete_posterior(model_sites: Mapping[str, Any]) -> DiscretePosterior:
    """Of the latents that are summed out. The sites' weights play no part."""
    sites = sites_in_the_sum(model_sites)
    return DiscretePosterior(sites, {name: _log_density(site) for name, site in sites.items()})


def sample_sites(trace: Trace) -> dict[str, Any]:
    """The sites that have a term, by its name."""
    sites = (site for site in trace.nodes.values() if site["type"] == "sample")
    return {name: site for site in sites if (name := term_name(site))}


def _log_prob(site: Any) -> Tensor:
    return site["fn"].log_prob(site["value"])


def _log_density(site: Any) -> Tensor:
    return _scaled(site, _log_prob(site))


def _scaled(site: Any, nats: Tensor, weighed_as: Any = None) -> Tensor:
    """Under the site's mask and scale, less the weight that its term will be given."""
    infer = (weighed_as or site)["infer"]
    if weight := infer.get("weight", 1.0) / infer.get("examples", 1):
        return scale_and_mask(nats, site["scale"] / weight, site["mask"])
    return scale_and_mask(nats, site.get("own_scale", site["scale"]), site["mask"])


def _term(site: Any, nats: Tensor, is_analytic: bool = False) -> Term:
    infer = site["infer"]
    return Term(nats, infer.get("weight", 1.0), infer.get("examples", 1), is_analytic)


def _validate(model_trace: Trace, guide_trace: Trace) -> None:
    check_model_guide_match(model_trace, guide_trace, max_plate_nesting=2)
    model_trace, guide_trace = map(prune_subsample_sites, (model_trace, guide_trace))
    model_trace.compute_log_prob()
    guide_trace.compute_score_parts()
    for site in sample_sites(model_trace).values():
        check_site_shape(site, max_plate_nesting=2)
    for site in sample_sites(guide_trace).values():
        check_site_shape(site, max_plate_nesting=2)
        check_fully_reparametrized(site)
