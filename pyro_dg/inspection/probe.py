"""Running a model and its guide on examples, to see what each site does."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.poutine import Trace
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch, Feed
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.inference.elbo import SiteELBO, sample_sites
from pyro_dg.inference.importance import importance_weighted_bound
from pyro_dg.inference.point import centre, point_estimates
from pyro_dg.inspection.sites import innermost
from pyro_dg.nets.distributions import DiscretizedLogistic
from pyro_dg.prediction.predictor import BATCH_SIZE, Predictor, evaluating

Arrays = dict[str, np.ndarray]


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
        if not self.model.classifies_from:
            return Roles()
        blank = np.zeros((2, *self.model.problem.input_shape), np.float32)
        batch = self.predictor.preprocessor(blank, *np.zeros((2, 1, 2), np.int64))
        model_trace, guide_trace = self.traces(batch)
        sites = sample_sites(guide_trace) | sample_sites(model_trace)
        bound = tuple(name for name in sites if name not in self.model.auxiliary)
        latents = tuple(name for name in bound if not sites[name]["is_observed"])
        for name in bound:
            if sites[name]["is_observed"] and sites[name]["value"].numel() == batch.x.numel():
                family: Any = innermost(sites[name]["fn"])
                is_discrete = isinstance(family, DiscretizedLogistic) or family.support.is_discrete
                return Roles(bound, latents, name, is_discrete)
        return Roles(bound, latents)

    def traces(self, batch: Batch) -> tuple[Trace, Trace]:
        with self.running():
            return self.elbo.traces(self.model, self.guide, batch)

    def terms(self, data: Examples | Batch) -> Arrays:
        def of(batch: Batch) -> dict[str, Tensor]:
            terms = self.elbo.evaluate(self.model, self.guide, batch)
            return {site: term.per_example(batch) for site, term in terms.items()}

        return self._gather(of, data)

    def latents(self, data: Examples | Batch) -> Arrays:
        """The centre of each posterior, inferred without labels as in prediction."""
        return self._gather(lambda batch: point_estimates(self.guide, batch.without_labels()), data)

    def draws(self, data: Examples | Batch) -> Arrays:
        """One draw from each posterior."""

        def of(batch: Batch) -> dict[str, Tensor]:
            sites = sample_sites(poutine.trace(self.guide).get_trace(batch.without_labels()))
            return {site: sites[site]["value"] for site in self.roles.latents}

        return self._gather(of, data)

    def tighter_bound(self, data: Examples | Batch, samples: int) -> np.ndarray:
        def of(batch: Batch) -> dict[str, Tensor]:
            return {"bound": importance_weighted_bound(self.model, self.guide, batch, samples)}

        return self._gather(of, data)["bound"]

    def reconstructions(self, data: Examples | Batch) -> np.ndarray:
        """The likelihood's centre, given the centres of the posteriors."""
        if (site := self.roles.likelihood) is None:
            raise InputError(
                f"{type(self.model).__name__} does not model its inputs, so it cannot "
                "reconstruct them. Choose a method with a likelihood, such as hduva."
            )

        def of(batch: Batch) -> dict[str, Tensor]:
            sites = self.model_sites(batch, point_estimates(self.guide, batch))
            return {site: centre_of(sites[site]).reshape(batch.x.shape)}

        return self._gather(of, data)[site]

    def model_sites(self, batch: Batch, latents: Mapping[str, Tensor]) -> dict[str, Any]:
        """One run of the model with these latents fixed. Call it while `running`."""
        conditioned = poutine.condition(self.model, dict(latents))
        return sample_sites(poutine.trace(conditioned).get_trace(batch))

    def batch(self, examples: Examples) -> Batch:
        """All of the examples as one row."""
        return Feed(examples, self.predictor.preprocessor).batch(np.arange(len(examples))[None])

    def _gather(self, of: Callable[[Batch], dict[str, Tensor]], data: Examples | Batch) -> Arrays:
        """A row for each example. A batch keeps its shape, [domain, batch]."""
        with self.running():
            if isinstance(data, Batch):
                return {name: _as_array(values) for name, values in of(data).items()}
            parts = [
                {name: _as_array(values[0]) for name, values in of(batch).items()}
                for batch in Feed(data, self.predictor.preprocessor).in_order(BATCH_SIZE)
            ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def centre_of(site: Any) -> Tensor:
    try:
        return centre(site["fn"])
    except NotImplementedError:
        raise InputError(
            f"Decoding needs the mean of site {site['name']!r}, but the model's "
            f"{type(innermost(site['fn'])).__name__} has none. Give it a `mean` property."
        ) from None


def _as_array(values: Tensor) -> np.ndarray:
    return values.to("cpu", torch.float32, copy=True).contiguous().numpy()
