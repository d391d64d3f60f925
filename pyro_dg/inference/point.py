"""Point estimates of latents, from which predictions are made."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.distributions import MixtureOfDiagNormals, MixtureOfDiagNormalsSharedCovariance
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Distribution, Independent, TransformedDistribution

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.inference.elbo import discrete_posterior, sample_sites
from pyro_dg.inference.enumeration import DiscretePosterior, enumerated
from pyro_dg.inference.weights import Program

DRAWS_FOR_A_MEAN = 256


def point_estimates(
    guide: Any, batch: Batch, sites: Collection[str] | None = None
) -> dict[str, Tensor]:
    """Run the guide with each latent at its centre, and stop once it has passed all `sites`.

    For one of them that is summed out, the model runs too, and gives its probabilities.
    """
    if sites is not None and not sites:
        return {}
    handler = _AtTheCentre(sites)
    with pyro.get_param_store().scope(), suppress(_Enough), handler:
        guide(batch)
    if all(site in handler.values for site in sites or ()):
        return handler.values
    return handler.values | posterior_given(handler.values, guide.model, batch).responsibilities()


def posterior_given(
    latents: Mapping[str, Tensor], model: Program, batch: Batch
) -> DiscretePosterior:
    """That of the latents that the model sums out, given the guide's."""
    with pyro.get_param_store().scope(), poutine.block():
        trace = poutine.trace(enumerated(poutine.condition(model, dict(latents)))).get_trace(batch)
    return discrete_posterior(sample_sites(trace))


def centre(distribution: Distribution) -> Tensor:
    """The mean; for a flow, which has none in closed form, the image of its base's centre."""
    with suppress(NotImplementedError):
        return distribution.mean
    if isinstance(distribution, MixtureOfDiagNormals | MixtureOfDiagNormalsSharedCovariance):
        return (distribution.component_logits.softmax(-1).unsqueeze(-1) * distribution.locs).sum(-2)
    if isinstance(distribution, Independent):
        return centre(distribution.base_dist)
    if isinstance(distribution, TransformedDistribution):
        value = centre(distribution.base_dist)
        for transform in distribution.transforms:
            value = transform(value)
        return value
    raise NotImplementedError


def estimated_centre(distribution: Distribution) -> Tensor:
    """`centre`, or else the mean of many draws: good enough to look at, but not to predict from."""
    with suppress(NotImplementedError):
        return centre(distribution)
    return torch.stack([distribution.sample() for _ in range(DRAWS_FOR_A_MEAN)]).mean(0)


class _Enough(Exception):
    pass


class _AtTheCentre(Messenger):
    def __init__(self, sites: Collection[str] | None):
        super().__init__()
        self.sites = sites
        self.values: dict[str, Tensor] = {}

    def _pyro_sample(self, msg: Any) -> None:
        if msg["is_observed"] or site_is_subsample(msg):
            return
        try:
            msg["value"] = centre(msg["fn"])
        except NotImplementedError:
            raise InputError(
                f"Prediction needs the mean of site {msg['name']!r}, but the guide's "
                f"{type(msg['fn']).__name__} has none. Give it a `mean` property."
            ) from None

    def _pyro_post_sample(self, msg: Any) -> None:
        """Only now, since an outer handler may have set another value."""
        if msg["is_observed"] or site_is_subsample(msg):
            return
        self.values[msg["name"]] = msg["value"]
        if self.sites is not None and all(site in self.values for site in self.sites):
            raise _Enough
