"""The loss and gradient of a batch that several processes have split among them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.elbo import pooled_terms
from pyro_dg.inference.objective import Objective
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.training.fit.step import Stepper
from pyro_dg.training.parallel.process_group import ProcessGroup
from pyro_dg.zoo.method import Phase


class SharedStepper(Stepper):
    def __init__(
        self,
        phase: Phase,
        settings: TrainingSettings,
        sampled_sites: Collection[str],
        group: ProcessGroup,
    ):
        self.group = group
        super().__init__(phase, settings, sampled_sites)

    def contribute(self, batch: Batch, key: tuple[int, ...]) -> None:
        """Add the gradient of `batch` to the step that the leader takes."""
        with self._isolated(batch, key):
            self.elbo.loss_and_grads(self.svi.model, self.svi.guide, batch)

    def _new_elbo(self, sampled_sites: Collection[str]) -> Objective:
        return SharedELBO(super()._new_elbo(sampled_sites), self.networks, self.group)


class SharedELBO(Objective):
    """Leaves the whole batch's terms with every process, and its gradient with the leader alone."""

    def __init__(self, own: Objective, networks: nn.Module, group: ProcessGroup):
        super().__init__(own.settings, own.sampled, own.auxiliary)
        self.parameters = [p for p in networks.parameters() if p.requires_grad]
        self.group = group

    def loss_and_grads(self, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Any:
        loss = super().loss_and_grads(model, guide, *args, **kwargs)
        own_size = args[0].size
        own_terms = {
            site: replace(term, nats=term.total.detach().cpu()) for site, term in self.terms.items()
        }
        own_use = [parameter.grad is not None for parameter in self.parameters]
        sizes, terms, uses = zip(*self.group.exchange((own_size, own_terms, own_use)), strict=True)

        # The optimizer must still pass over a parameter that no share has used.
        used = [p for p, *by_rank in zip(self.parameters, *uses, strict=True) if any(by_rank)]
        self._add_up_gradients(used, own_size / sum(sizes))
        pooled = pooled_terms(list(zip(sizes, terms, strict=True)))
        self.terms = {site: replace(t, nats=t.nats.to(loss.device)) for site, t in pooled.items()}
        return sum(term.weight * term.value for term in self.terms.values())

    def _add_up_gradients(self, used: list[nn.Parameter], share: float) -> None:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.mul_(share) for p in used]
        self.group.add_up(gradients)
        for parameter, gradient in zip(used, gradients, strict=True):
            parameter.grad = gradient if self.group.leads else None
