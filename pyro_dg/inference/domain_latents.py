"""Latents that all examples of a domain share, trained on a few examples at a time.

Two things make the sum over an epoch a bound on the whole domain. A row pays its share of the
latent's KL. And the guide infers the latent from the batch's `context`, other draws from the same
domain: fitted to the very examples that it explains, it could beat any one value for the domain.
"""

from collections.abc import Mapping
from typing import Any

from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.weights import Program


def domain_latents(guide: Program, batch: Batch) -> dict[str, Any]:
    """The guide's sites in the domain plate alone, from a run that no outer handler sees."""
    with poutine.block(hide_types=["sample", "observe"]):
        sites = poutine.trace(guide).get_trace(batch).nodes
    return {name: s for name, s in sites.items() if s["type"] == "sample" and _is_of_a_domain(s)}


def over_whole_domains(model: Program, guide: Program) -> tuple[Program, Program]:
    """On a batch without a context, both run as they are."""

    def whole_model(batch: Batch) -> Any:
        if batch.context is None:
            return model(batch)
        with _ShareOfDomain(batch, {}):
            return model(batch)

    def whole_guide(batch: Batch) -> Any:
        if batch.context is None:
            return guide(batch)
        with _ShareOfDomain(batch, domain_latents(guide, batch.context)):
            return guide(batch)

    return whole_model, whole_guide


def _is_of_a_domain(site: Any) -> bool:
    is_latent = not (site["is_observed"] or site_is_subsample(site))
    return is_latent and [plate.dim for plate in site["cond_indep_stack"]] == [-2]


class _ShareOfDomain(Messenger):
    def __init__(self, batch: Batch, inferred: Mapping[str, Any]):
        super().__init__()
        self.share = batch.y.shape[1] / batch.domain_sizes
        self.inferred = inferred

    def _pyro_sample(self, msg: Any) -> None:
        if _is_of_a_domain(msg):
            msg["scale"] = msg["scale"] * self.share
            if site := self.inferred.get(msg["name"]):
                msg["fn"], msg["value"] = site["fn"], site["value"]
