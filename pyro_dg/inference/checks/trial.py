"""One run of a guide and its model that stops at the first site that is wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pyro import poutine
from pyro.poutine import Trace
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import prune_subsample_sites, site_is_subsample
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.inference.checks import sites as site_checks
from pyro_dg.inference.checks.dependencies import Dependencies
from pyro_dg.inference.domain_latents import is_global
from pyro_dg.inference.elbo import SiteELBO, Term, sample_sites
from pyro_dg.inference.enumeration import enumerated, is_summed_out, sites_in_the_sum
from pyro_dg.usercode import blaming

INPUT, LABEL, DOMAIN = "batch.x", "batch.y", "batch.d"

_PLATE_MISMATCH = re.compile(r"Shape mismatch inside plate\('(.*?)'\) at site (.*?) dim")


@dataclass(frozen=True)
class Trial:
    model_trace: Trace
    guide_trace: Trace
    terms: dict[str, Term]
    dependencies: Dependencies
    """Knows the latents by their sites' names, and the batch's INPUT, LABEL and DOMAIN."""

    @property
    def latents(self) -> dict[str, Any]:
        """The guide's site of each latent."""
        sites = sample_sites(self.guide_trace)
        return {name: site for name, site in sites.items() if not site["is_observed"]}

    @property
    def summed_out(self) -> list[str]:
        return [name for name, s in sample_sites(self.model_trace).items() if is_summed_out(s)]

    def wrong_analytic_sites(self) -> set[str]:
        """An analytic KL averages over the latent, so the prior must not depend on its draw."""
        return {
            name
            for name, site in self.latents.items()
            if self.terms[name].is_analytic
            and not site_checks.is_point(site)
            and name in self.dependencies.of(self.terms[name].nats)
        }


def run_trial(model: nn.Module, guide: nn.Module, batch: Batch, hint: str = "") -> Trial:
    """`hint` is the cure that an exception in a user's code gets."""
    dependencies = Dependencies()
    batch = replace(batch, y=batch.y.clone(), d=batch.d.clone())
    for part, name in ((batch.x, INPUT), (batch.x_aug, INPUT), (batch.y, LABEL), (batch.d, DOMAIN)):
        dependencies.name(part, name)
    classes = type(model), type(guide)
    auxiliary = site_checks.auxiliary_sites(model, guide)
    if not (hint or (batch.has_all_labels and batch.has_all_domains)):
        hint = "Fix the code (an unknown label or domain is -1)"

    with dependencies:
        with blaming(f"{type(guide).__name__} failed", *classes, hint=hint), _plates_of("guide"):
            guide_trace = poutine.trace(_GuideSites(dependencies)(guide)).get_trace(batch)
        guide_sites = sample_sites(prune_subsample_sites(guide_trace))
        with blaming(f"{type(model).__name__} failed", *classes, hint=hint), _plates_of("model"):
            replayed = poutine.replay(enumerated(_ModelSites(guide_sites)(model)), guide_trace)
            model_trace = poutine.trace(replayed).get_trace(batch)
        model_trace, guide_trace = map(prune_subsample_sites, (model_trace, guide_trace))
        model_sites = sample_sites(model_trace)
        site_checks.check_names(guide_sites, model_sites, auxiliary)
        for site in model_sites.values():
            site_checks.check_plate_sizes(site, batch.y.shape)
        for site in sites_in_the_sum(model_sites).values():
            site_checks.check_in_the_sum(site)
        for name, site in guide_sites.items():
            with blaming(f"The guide cannot score its own draw at site {name!r}", *classes):
                site_checks.check_density(site, auxiliary)
        with blaming("The sites cannot be scored", *classes, hint=hint):
            terms = SiteELBO().site_terms(model_trace, guide_trace)

    trial = Trial(model_trace, guide_trace, terms, dependencies)
    bound = [term.nats for name, term in terms.items() if name not in auxiliary]
    for name in auxiliary & {name for nats in bound for name in dependencies.of(nats)}:
        site_checks.check_auxiliary_in_the_bound(guide_sites[name])
    for name, site in guide_sites.items():
        if is_global(site) and (used := {INPUT, LABEL, DOMAIN} & dependencies.of(site["value"])):
            raise InputError(
                f"Site {name!r} lies in no plate, so all examples share it, but the guide infers "
                f"it from one batch's {min(used)}. Give its posterior parameters of its own, as "
                "pyro_dg.AutoPosterior does, or draw it inside batch.domain_plate()."
            )
    return trial


class _GuideSites(Messenger):
    def __init__(self, dependencies: Dependencies):
        super().__init__()
        self.dependencies = dependencies

    def _pyro_sample(self, msg: Any) -> None:
        if not site_is_subsample(msg):
            site_checks.check_alone(msg, "guide")

    def _pyro_post_sample(self, msg: Any) -> None:
        if not (msg["is_observed"] or site_is_subsample(msg)):
            self.dependencies.name(msg["value"], msg["name"])


class _ModelSites(Messenger):
    """Compares each site with the guide's, before a wrong draw can break the model further on."""

    def __init__(self, guide_sites: dict[str, Any]):
        super().__init__()
        self.guide_sites = guide_sites
        self.summed_out = 0

    def _pyro_sample(self, msg: Any) -> None:
        if not site_is_subsample(msg):
            site_checks.check_alone(msg, "model", self.summed_out)
            if is_summed_out(msg):
                site_checks.check_summed_out(msg)
                self.summed_out += 1
            if msg["name"] in self.guide_sites:
                site_checks.check_pair(self.guide_sites[msg["name"]], msg)


@contextmanager
def _plates_of(owner: str) -> Iterator[None]:
    """A plate refuses a shape before any handler of ours sees the site."""
    try:
        yield
    except ValueError as error:
        if not (found := _PLATE_MISMATCH.match(str(error))):
            raise
        plate, site = found.groups()
        raise InputError(
            f"The {owner}'s distribution at site {site!r} does not fit the plate {plate!r}. "
            f"{site_checks.SHAPE_CURE}"
        ) from error
