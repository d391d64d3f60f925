"""MetaVIB: a meta-learned variational information bottleneck (Du et al., 2020)."""

from collections.abc import Mapping

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.priors import StandardNormal
from pyro_dg.models.robust.parts import one_hot
from pyro_dg.nets.distributions import SmoothedCategorical
from pyro_dg.nets.heads import NormalHead
from pyro_dg.nets.settings import EncoderSettings

KEPT_SHARE = 0.9  # of the running class means, at each step


class MetaVIBModel(Model):
    """Each domain is held out in turn: its code and its classifier follow from the others.

    features                               of the encoder, which the guide supplies
    z   ~ code_prior(class_means[y])       the means are of the other rows' features
    psi ~ N(0, I)                          a vector of weights for each class
    y   ~ Categorical(psi z / sqrt(latent_dim))
    """

    auxiliary = frozenset({"features", "z", "psi", "y"})  # nothing explains x: there is no bound
    skips_unknown_labels = True
    classifies_from = ("z",)

    class_sums: Tensor
    class_counts: Tensor

    def __init__(self, problem: Problem, settings: EncoderSettings):
        super().__init__(problem, settings)
        self.encoder = self.new_class_encoder()
        width, dim, classes = self.encoder.out_features, settings.latent_dim, len(problem.classes)
        self.no_prior = StandardNormal(width)
        self.code_prior = NormalHead(width, dim)
        self.psi_prior = StandardNormal(dim)
        self.q_psi = NormalHead(width, dim)
        """Owned by the model, which predicts with its mean."""
        nn.init.constant_(self.q_psi.linear.bias[dim:], -3)  # a wide psi would learn slowly
        self.register_buffer("class_sums", torch.zeros(classes, width))
        self.register_buffer("class_counts", torch.zeros(classes, 1))

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        labels = one_hot(batch.y, len(self.problem.classes))
        with batch.domain_plate(), batch.example_plate():
            features = pyro.sample("features", self.no_prior().mask(False))
            by_class = self.code_prior(self.class_means(features, batch.y)).base_dist
            scale = (labels @ by_class.scale).where(labels.any(-1, keepdim=True), 1)
            with labelled_only(batch):
                z = pyro.sample("z", dist.Normal(labels @ by_class.loc, scale).to_event(1))
            psi = pyro.sample("psi", self.psi_prior().expand(labels.shape).to_event(1))
            logits = scores(psi, z)
            observe_known("y", SmoothedCategorical(logits, self.settings.label_smoothing), batch.y)
        if self.training:
            self.remember(features.detach().flatten(0, 1), labels.flatten(0, 1))

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return scores(self.q_psi(self.running_means()).mean, latents["z"])

    def class_means(self, features: Tensor, y: Tensor) -> Tensor:
        """[domain, class, features] of the other rows. The running mean counts as one example."""
        members = one_hot(y, len(self.problem.classes)).mT
        sums, counts = members @ features, members.sum(-1, keepdim=True)
        return (sums.sum(0) - sums + self.running_means()) / (counts.sum(0) - counts + 1)

    def running_means(self) -> Tensor:
        return self.class_sums / self.class_counts.clamp(min=1)

    def remember(self, features: Tensor, labels: Tensor) -> None:
        counts = labels.sum(0)[:, None]
        kept = KEPT_SHARE ** counts.sign()  # a class that is not drawn is not forgotten
        self.class_sums.mul_(kept).add_(labels.T @ features)
        self.class_counts.mul_(kept).add_(counts)


def scores(psi: Tensor, z: Tensor) -> Tensor:
    return (psi * z.unsqueeze(-2)).sum(-1) / z.shape[-1] ** 0.5


def labelled_only(batch: Batch) -> pyro.poutine.messenger.Messenger:
    """A code without a label has no prior to be drawn to."""
    return pyro.poutine.mask(mask=batch.is_labelled)  # type: ignore[call-overload]
