"""A guide that improves on its encoders' answer, for each input anew.

pyro-dg train hduva --guide guides/semi_amortized.py:SemiAmortizedGuide
"""

import pyro
import torch
from pyro import poutine
from torch import nn

import pyro_dg


class SemiAmortized(pyro_dg.Guide):
    """Put it before a base guide. It moves the means of `sites` uphill on log p(x, z).

    As in Kim et al. (2018), but to first order and without noise, so that predictions repeat.
    No other site of the base guide may depend on these.
    """

    sites = ("z_y", "z_d", "z_x", "z")
    steps = 3

    def __init__(self, model):
        super().__init__(model)
        self.log_rates = nn.Parameter(torch.full((self.steps,), -1.0))

    def forward(self, batch):
        with poutine.block(hide=self.sites):  # they are drawn for good below
            nodes = poutine.trace(super().forward).get_trace(batch).nodes
        drawn = {name: nodes[name]["value"] for name in nodes if _is_latent(nodes[name])}
        q = {name: nodes[name]["fn"] for name in self.sites if name in drawn}
        locs, scales = {}, {}
        for name in q:
            locs[name], scales[name] = pyro_dg.location_and_scale(q[name])
        for rate in self.log_rates.exp():
            for name, slope in self.slopes(batch.without_labels(), drawn, locs).items():
                # A natural gradient, of at most `rate` standard deviations.
                scale = scales[name].detach()
                locs[name] = locs[name] + rate * scale * torch.tanh(scale * slope)
        with batch.domain_plate(), batch.example_plate():
            for name in q:
                pyro.sample(name, pyro_dg.relocated(q[name], locs[name], scales[name]))

    def slopes(self, batch, drawn, locs):
        """The gradient of log p(x, z) at `locs`, with the other latents as they were drawn."""
        with torch.enable_grad(), poutine.block():
            at = {name: loc.detach().requires_grad_() for name, loc in locs.items()}
            trace = poutine.trace(poutine.condition(self.model, drawn | at)).get_trace(batch)
            log_p = trace.log_prob_sum(lambda name, _: name not in self.model.auxiliary)
            return dict(zip(at, torch.autograd.grad(log_p, list(at.values())), strict=True))


def _is_latent(node):
    return node["type"] == "sample" and not node["is_observed"]


class SemiAmortizedGuide(SemiAmortized, pyro_dg.HierarchicalGuide):
    """HDUVA's guide, and then three steps on z_y, z_d and z_x."""
