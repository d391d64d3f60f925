"""TraceMeanField_ELBO, keeping the term of each site."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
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
        terms = {
            name: _term(site, _scaled(site, -_log_prob(site)))
            if site["is_observed"]
            else self._divergence(guide_sites[name], site)
            for name, site in model_sites.items()
        }
        for name, site in guide_sites.items():
            if name not in model_sites:
                terms[name] = _term(site, _scaled(site, _log_prob(site)))
        return terms

    def loss_and_grads(self, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Any:
        # Returns a tensor, so that the read at the end of SVI.step is a step's only device sync.
        traces = self._get_trace(model, guide, args, kwargs)
        loss, differentiable_loss = self._differentiable_loss_particle(*traces)
        differentiable_loss.backward()
        return loss

    def _differentiable_loss_particle(
        self, model_trace: Trace, guide_trace: Trace
    ) -> tuple[Tensor, Tensor]:
        self.terms = self.site_terms(model_trace, guide_trace)
        parts = [term.total * (term.weight / term.examples) for term in self.terms.values()]
        loss = torch.stack(parts).sum()
        return loss.detach(), loss

    def _get_trace(self, model: Any, guide: Any, args: Any, kwargs: Any) -> tuple[Trace, Trace]:
        # The stock method also scores every latent, which an analytic KL never uses.
        guide_trace = poutine.trace(guide).get_trace(*args, **kwargs)
        model_trace = poutine.trace(poutine.replay(model, guide_trace)).get_trace(*args, **kwargs)
        if is_validation_enabled():
            _validate(model_trace, guide_trace)
        return prune_subsample_sites(model_trace), prune_subsample_sites(guide_trace)

    def _divergence(self, guide_site: Any, model_site: Any) -> Term:
        """As in Pyro: the guide's scale and mask if analytic, and else each side's own."""
        if guide_site["name"] not in self.sampled:
            with suppress(NotImplementedError):
                nats = kl_divergence(guide_site["fn"], model_site["fn"])
                return _term(guide_site, _scaled(guide_site, nats), is_analytic=True)
        log_q, log_p = (_scaled(s, _log_prob(s), guide_site) for s in (guide_site, model_site))
        return _term(guide_site, log_q - log_p)


def sample_sites(trace: Trace) -> dict[str, Any]:
    """The sites that have a term, by its name."""
    sites = (site for site in trace.nodes.values() if site["type"] == "sample")
    return {name: site for site in sites if (name := term_name(site))}


def _log_prob(site: Any) -> Tensor:
    return site["fn"].log_prob(site["value"])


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
