"""One step of SVI."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any, NamedTuple, cast

import pyro
import torch
from pyro.infer import SVI
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, RunError
from pyro_dg.inference.domain_latents import over_whole_domains
from pyro_dg.inference.elbo import Term, pooled_terms, weighted_sum
from pyro_dg.inference.objective import Objective
from pyro_dg.inference.own_parameters import OwnParameters
from pyro_dg.inference.weights import SiteWeights
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.training.fit.optimizer import FusedOptimizer
from pyro_dg.usercode import blaming
from pyro_dg.zoo.method import Phase, Step


class TraceRow(NamedTuple):
    site: str
    value: float
    weight: float


class NotFinite(RunError):
    """A loss or gradient that is NaN or infinite. The step was not applied."""


class Stepper:
    """SVI on one phase, with a parameter store of its own."""

    def __init__(
        self,
        phase: Phase,
        settings: TrainingSettings,
        sampled_sites: Collection[str],
    ):
        self.phase = phase
        self.networks = nn.ModuleList([phase.model, phase.guide])
        self.weights = SiteWeights(phase.weights)
        self.elbo = self._new_elbo(sampled_sites)
        self.optimizer = FusedOptimizer(self.networks, settings, phase.global_parameters)
        programs = over_whole_domains(*(OwnParameters()(part) for part in self.networks))
        model, guide = map(self.weights.apply, programs)
        self.svi = SVI(model, guide, self.optimizer, self.elbo)
        self.store: Any = None

    def step(self, batch: Batch, key: tuple[int, ...]) -> list[TraceRow]:
        """Train on `batch` with the noise that `key` fixes. The last row is the loss."""
        with self._isolated(batch, key):
            loss = self._own_update(batch) if self.phase.update else self.svi.step(batch)
        terms = self.elbo.terms
        with torch.no_grad():
            on_device = [self.optimizer.skipped, *(term.total for term in terms.values())]
            skipped, *totals = torch.stack(on_device).tolist()
        rows = [
            TraceRow(site, total / term.examples, term.weight)
            for (site, term), total in zip(terms.items(), totals, strict=True)
        ]
        if not math.isfinite(loss):
            sites = [row.site for row in rows if not math.isfinite(row.value)]
            raise NotFinite(f"The loss{_at(sites)} is not finite")
        if skipped:
            raise NotFinite(f"The gradient{_at(self._bad_gradients(batch, key))} is not finite")
        return [*rows, TraceRow("loss", loss, 1.0)]

    def _new_elbo(self, sampled_sites: Collection[str]) -> Objective:
        return self.phase.new_objective(sampled_sites)

    def _own_update(self, batch: Batch) -> float:
        """Leaves the terms as their means over all of the losses that the update took."""
        update, optimizer = cast(MethodType, self.phase.update), self.optimizer
        taken: list[tuple[int, dict[str, Term]]] = []
        skipped = [batch.x.new_zeros(())]

        def loss(part: Batch) -> Tensor:
            found = self.elbo.differentiable_loss(self.svi.model, self.svi.guide, part)
            taken.append((part.size, self.elbo.terms))
            return found

        def apply() -> None:
            optimizer()
            skipped.append(optimizer.skipped.to(skipped[0].device))

        method = type(update.__self__)
        with blaming(f"{method.__name__}.update failed", method):
            update(Step(self.phase, optimizer.parameters, optimizer.rate, loss, apply), batch)
        if not taken:
            raise InputError(
                f"{method.__name__}.update took no loss, so there is nothing to trace. Call "
                "step.descend(batch) or step.loss(batch) in it."
            )
        self.networks.zero_grad()
        optimizer.skipped = torch.stack(skipped).max()
        with torch.no_grad():
            self.elbo.terms = pooled_terms(taken)
            return weighted_sum(self.elbo.terms).item()

    def _bad_gradients(self, batch: Batch, key: tuple[int, ...]) -> list[str]:
        """Repeat the step for each site, since a compiled network can be differentiated once."""
        sites = []
        for site in self.elbo.terms:
            with self._isolated(batch, key):
                term = self.elbo.evaluate(self.svi.model, self.svi.guide, batch).get(site)
            if term and term.nats.requires_grad:
                gradients = torch.autograd.grad(
                    term.weight * term.value, self.optimizer.parameters, materialize_grads=True
                )
                if not nn.utils.get_total_norm(gradients).isfinite():
                    sites.append(site)
        return sites

    @contextmanager
    def _isolated(self, batch: Batch, key: tuple[int, ...]) -> Iterator[None]:
        # Validation would read some fifty scalars a step; the phase was validated before it began.
        with (
            seeded(batch.x.device, *key),
            pyro.validation_enabled(False),
            pyro.get_param_store().scope(self.store) as self.store,
        ):
            yield


def _at(sites: list[str]) -> str:
    return f" at site{'s' * (len(sites) > 1)} {', '.join(map(repr, sites))}" if sites else ""
