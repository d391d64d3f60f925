"""Fish (Shi et al., 2022): prefer steps on which the domains' gradients agree."""

import torch

import pyro_dg


class Fish(pyro_dg.ERM):
    meta_rate: float = 0.5
    """How much of the way through all of a batch's domains a step keeps."""

    def needs(self):
        return pyro_dg.Needs(rows_by_domain=True, two_domains=True)

    def update(self, step, batch):
        before = [parameter.detach().clone() for parameter in step.parameters]
        for domain in torch.randperm(len(batch.y)):
            step.descend(batch.row(domain))
        with torch.no_grad():
            for parameter, start in zip(step.parameters, before, strict=True):
                parameter.lerp_(start, 1 - self.meta_rate)
