"""Running a model and its guide on examples, to see what each site does."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.infer import infer_discrete
from pyro.poutine import Trace
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import prune_subsample_sites, site_is_subsample
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.inference.checks.sites import auxiliary_sites, is_point
from pyro_dg.inference.domain_latents import is_global, over_whole_domains
from pyro_dg.inference.elbo import SiteELBO, sample_sites
from pyro_dg.inference.enumeration import is_summed_out
from pyro_dg.inference.importance import importance_weighted_bound
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.point import estimated_centre, posterior_given
from pyro_dg.inference.weights import Program
from pyro_dg.inspection.sites import innermost
from pyro_dg.nets.distributions import DiscretizedLogistic
from pyro_dg.prediction.predictor import Arrays, Predictor, as_array


@dataclass(frozen=True)
class Roles:
    """What the sites of a model are for."""

    bound: tuple[str, ...] = ()
    """The sites whose terms add up to minus the ELBO. A baseline has none."""
    latents: tuple[str, ...] = ()
    """The latents among them."""
    likelihood: str | None = None
    """The site that observes `batch.x`."""
    is_discrete: bool = False
    """Whether that site gives probabilities, and not densities."""
    unscored: tuple[str, ...] = ()
    """The sites that only record a value, so that their terms are 0."""


class Probe:
    """Runs in evaluation mode, on clean inputs, and with the same noise every time."""

    def __init__(self, predictor: Predictor, sampled_sites: Collection[str]):
        self.predictor = predictor
        self.model, self.guide = predictor.model, predictor.guide
        self.elbo = SiteELBO(sampled_sites)

    @contextmanager
    def running(self, seed: int = 0) -> Iterator[None]:
        with evaluating(self.predictor), seeded(self.predictor.device, seed):
            yield

    @cached_property
    def roles(self) -> Roles:
        batch = self.predictor.blank_batch()
        in_model, in_guide = map(sample_sites, self.traces(batch))
        sites = in_guide | in_model
        unscored = tuple(name for name, site in (in_model | in_guide).items() if is_point(site))
        if not self.model.classifies_from:
            return Roles(unscored=unscored)
        auxiliary = auxiliary_sites(self.model, self.guide)
        bound = tuple(name for name in sites if name not in auxiliary)
        latents = tuple(name for name in bound if not sites[name]["is_observed"])
        for name in bound:
            if sites[name]["is_observed"] and sites[name]["value"].numel() == batch.x.numel():
                family: Any = innermost(sites[name]["fn"])
                is_discrete = isinstance(family, DiscretizedLogistic) or family.support.is_discrete
                return Roles(bound, latents, name, is_discrete, unscored)
        return Roles(bound, latents, unscored=unscored)

    @cached_property
    def local_latents(self) -> tuple[str, ...]:
        """The latents of the bound that the guide draws, and that are not global."""
        drawn = sample_sites(self.traces(self.predictor.blank_batch())[1])
        return tuple(n for n in self.roles.latents if n in drawn and not is_global(drawn[n]))

    def traces(self, batch: Batch) -> tuple[Trace, Trace]:
        with self.running():
            return self.next_traces(batch)

    def next_traces(self, batch: Batch) -> tuple[Trace, Trace]:
        """With new noise at each call. Call it while `running`."""
        return self.elbo.traces(*over_whole_domains(self.model, self.guide), batch)

    def bound(self, batch: Batch, guide: Program | None = None) -> Tensor:
        """One draw of each example's ELBO, while `running`. Another `guide` gets sampled KLs."""
        elbo = self.elbo if guide is None else SiteELBO(self.roles.latents)
        terms = elbo.evaluate(*over_whole_domains(self.model, guide or self.guide), batch)
        return -torch.stack([terms[site].per_example(batch) for site in self.roles.bound]).sum(0)

    def terms(self, data: Examples | Batch) -> Arrays:
        def of(batch: Batch) -> dict[str, Tensor]:
            terms = self.elbo.evaluate(*over_whole_domains(self.model, self.guide), batch)
            return {site: term.per_example(batch) for site, term in terms.items()}

        return self.gather(of, data)

    def latents(self, data: Examples | Batch) -> Arrays:
        """The centre of each posterior, inferred without labels as in prediction."""
        return self.gather(lambda batch: self._of_latents(_AtCentres()(self.guide), batch), data)

    def draws(self, data: Examples | Batch) -> Arrays:
        """One draw from each posterior."""
        return self.gather(lambda batch: self._of_latents(self.guide, batch), data)

    def centres(self, batch: Batch) -> dict[str, Tensor]:
        """Each posterior's centre, given what labels `batch` has. Call it while `running`."""
        found = {n: site["value"] for n, site in _latents(_AtCentres()(self.guide), batch).items()}
        return found | (posterior_given(found, self.model, batch).modes() if self._sums_out else {})

    def tighter_bound(self, data: Examples | Batch, samples: int) -> np.ndarray:
        def of(batch: Batch) -> dict[str, Tensor]:
            return {"bound": importance_weighted_bound(self.model, self.guide, batch, samples)}

        return self.gather(of, data)["bound"]

    def reconstructions(self, data: Examples | Batch) -> np.ndarray:
        """The likelihood's centre, given the centres of the posteriors."""
        if (site := self.roles.likelihood) is None:
            raise InputError(
                f"{type(self.model).__name__} does not model its inputs, so it cannot "
                "reconstruct them. Choose a method with a likelihood, such as hduva."
            )

        def of(batch: Batch) -> dict[str, Tensor]:
            sites = self.model_sites(batch, self.centres(batch))
            return {site: centre_of(sites[site]).reshape(batch.x.shape)}

        return self.gather(of, data)[site]

    def model_sites(self, batch: Batch, latents: Mapping[str, Tensor]) -> dict[str, Any]:
        """One run of the model with these latents fixed. Call it while `running`."""
        conditioned = poutine.condition(self.model, dict(latents))
        return sample_sites(poutine.trace(conditioned).get_trace(batch))

    def posterior_sites(self, batch: Batch) -> dict[str, Any]:
        """One run of the model, with every latent drawn from its posterior, while `running`."""
        model_trace, guide_trace = self.next_traces(batch)
        if self._sums_out:
            drawn = infer_discrete(poutine.replay(self.model, guide_trace), first_available_dim=-3)
            model_trace = poutine.trace(drawn).get_trace(batch)
        return sample_sites(model_trace)

    def batch(self, examples: Examples) -> Batch:
        """All of the examples as one row."""
        return self.predictor.feed(examples).batch(np.arange(len(examples))[None])

    @cached_property
    def _sums_out(self) -> bool:
        model_trace, _ = self.traces(self.predictor.blank_batch())
        return any(map(is_summed_out, sample_sites(model_trace).values()))

    def _of_latents(self, guide: Program, batch: Batch) -> dict[str, Tensor]:
        """A latent outside of a plate gets that plate's dimension, of size 1."""
        sites = _latents(guide, batch := batch.without_labels())
        found = {name: site["value"] for name, site in sites.items()}
        summed = (
            posterior_given(found, self.model, batch).responsibilities() if self._sums_out else {}
        )
        return summed | {
            name: site["value"][(None,) * (2 - len(site["fn"].batch_shape))]
            for name, site in sites.items()
        }

    def gather(
        self, of: Callable[[Batch], dict[str, Tensor]], data: Examples | Batch, seed: int = 0
    ) -> Arrays:
        """A row for each example. A batch keeps its shape, [domain, batch]."""
        with self.running(seed):
            if isinstance(data, Batch):
                return {name: as_array(values) for name, values in of(data).items()}
            return self.predictor.gather(of, data)


def _latents(guide: Program, batch: Batch) -> dict[str, Any]:
    sites = sample_sites(prune_subsample_sites(poutine.trace(guide).get_trace(batch)))
    return {name: site for name, site in sites.items() if not site["is_observed"]}


class _AtCentres(Messenger):
    def _pyro_sample(self, msg: Any) -> None:
        if not (msg["is_observed"] or site_is_subsample(msg)):
            msg["value"] = centre_of(msg)


def centre_of(site: Any) -> Tensor:
    try:
        return estimated_centre(site["fn"])
    except NotImplementedError:
        raise InputError(
            f"Decoding needs the mean of site {site['name']!r}, but its "
            f"{type(innermost(site['fn'])).__name__} has none. Give it a `mean` property."
        ) from None
