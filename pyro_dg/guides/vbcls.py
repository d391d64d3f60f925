"""VBCLS's guide: the label-prior network and the conditional encoder."""

import pyro
import pyro.distributions as dist
from torch import Tensor, nn
from torch.distributions import kl_divergence

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.guides.base import Guide
from pyro_dg.models.vbcls import VBCLSModel, label_vector, pseudo_label
from pyro_dg.nets.heads import NormalHead


class LabelPriorGuide(Guide):
    """Guess the label, then encode given the guess: y_hat = f_lp(x), z ~ q(z | x, y_hat)."""

    model: VBCLSModel

    def __init__(self, model: VBCLSModel):
        super().__init__(model)
        dim, classes = model.settings.latent_dim, len(model.problem.classes)
        encoder = model.new_class_encoder()
        self.label_prior = nn.Sequential(
            encoder, nn.Linear(encoder.out_features, dim), nn.ReLU(), nn.Linear(dim, classes)
        )
        self.class_encoder = model.new_class_encoder()
        self.q_z: nn.Module = NormalHead(self.class_encoder.out_features + classes, dim)

    def forward(self, batch: Batch) -> None:
        pyro.module("guide", self)
        with batch.domain_plate(), batch.example_plate():
            y_hat = pyro.sample("y_hat", dist.Delta(self.label_prior(batch.x_aug), event_dim=1))
            features = self.class_encoder(batch.x_aug)
            given_guess = self.q_z(features, pseudo_label(y_hat))
            pyro.sample("z", given_guess)
            if self.model.settings.label_consistency:
                given_label = self.q_z(features, label_vector(batch.y, y_hat))
                # In a guide, a factor adds to the loss.
                pyro.factor("L_y_hat", _kl(given_label, given_guess), has_rsample=True)


def _kl(q: dist.TorchDistribution, p: dist.TorchDistribution) -> Tensor:
    """Sampled, for a swapped head that has no formula."""
    try:
        return kl_divergence(q, p)
    except NotImplementedError:
        z = q.rsample()
        return q.log_prob(z) - p.log_prob(z)
