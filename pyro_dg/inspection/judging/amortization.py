"""The amortization gap (Cremer et al., 2018): what a guide loses by serving all inputs at once.

Each example's posterior is moved and stretched for that example alone, and the gap is the gain in
its ELBO. That reaches every diagonal Normal. Other families keep their shape, and may lose more.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor, nn
from torch.distributions import Transform, biject_to

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.elbo import sample_sites
from pyro_dg.inspection.probe import Probe
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.training.fit.optimizer import FusedOptimizer

STEPS = 200
RATE = 0.3
"""Adam's highest, in standard deviations of the guide."""
DRAWS = 24


def amortization_gaps(probe: Probe, examples: Examples, seed: int = 0) -> np.ndarray:
    """In nats. Each is noisy, but their mean is not. Global latents alone have no such gap."""
    if not probe.local_latents:
        return np.full(len(examples), np.nan)

    def of(batch: Batch) -> dict[str, Tensor]:
        refinement = _Refinement(probe, batch)
        before = refinement.mean_elbo(seed)
        refinement.fit()
        return {"gap": refinement.mean_elbo(seed) - before}

    return probe.gather(of, examples, seed)["gap"]


class _Correction(nn.Module):
    """An affine map of one site, where its support is unconstrained. It starts as the identity."""

    def __init__(self, onto_support: Transform, draws: Tensor):
        super().__init__()
        self.onto_support = onto_support
        free = onto_support.inv(draws)
        self.centre, self.spread = free.mean(0), free.std(0)
        self.shift = nn.Parameter(torch.zeros_like(self.centre))
        self.log_factor = nn.Parameter(torch.zeros_like(self.centre))

    def forward(self, q: Any) -> dist.Delta:
        """A corrected draw from `q`, with its density."""
        onto, z = self.onto_support, q.rsample()
        free = onto.inv(z)
        moved = (
            self.centre + self.spread * self.shift + self.log_factor.exp() * (free - self.centre)
        )
        corrected = onto(moved)
        parts = [
            onto.log_abs_det_jacobian(moved, corrected) - onto.log_abs_det_jacobian(free, z),
            self.log_factor,
        ]
        log_volume = sum(part.reshape(*q.batch_shape, -1).sum(-1) for part in parts)
        return dist.Delta(corrected, q.log_prob(z) - log_volume, q.event_dim)


class _Refinement(Messenger):
    """The guide on one batch, with a correction for each continuous latent that is not global."""

    def __init__(self, probe: Probe, batch: Batch):
        super().__init__()
        self.probe, self.batch = probe, batch
        traces = [probe.next_traces(batch) for _ in range(DRAWS)]
        priors, drawn = sample_sites(traces[0][0]), [sample_sites(guide) for _, guide in traces]
        self.corrections: dict[str, _Correction] = {}
        for name in probe.local_latents:
            with suppress(NotImplementedError):  # a discrete support
                onto_support = biject_to(priors[name]["fn"].support)
                draws = torch.stack([sites[name]["value"].detach() for sites in drawn])
                self.corrections[name] = _Correction(onto_support, draws)

    def _pyro_sample(self, msg: Any) -> None:
        if correction := self.corrections.get(msg["name"]):
            msg["fn"] = correction(msg["fn"])

    def elbo(self) -> Tensor:
        return self.probe.bound(self.batch, self(self.probe.guide))

    def mean_elbo(self, seed: int) -> Tensor:
        """With the same noise before and after the fit."""
        with self.probe.running(seed):
            return torch.stack([self.elbo().detach() for _ in range(DRAWS)]).mean(0)

    def fit(self) -> None:
        corrections = nn.ModuleList(self.corrections.values())
        optimizer = FusedOptimizer(
            corrections, TrainingSettings.model_validate({"learning_rate": RATE})
        )
        for step in range(STEPS if corrections else 0):
            optimizer.set_progress(step / STEPS)
            with torch.enable_grad():
                (-self.elbo().sum()).backward(inputs=optimizer.parameters)
            optimizer()
