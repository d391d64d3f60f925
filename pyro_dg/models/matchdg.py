"""MatchDG (Mahajan et al., 2020). In both phases, a column of the batch holds matched examples."""

import pyro
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.erm import ERMModel
from pyro_dg.nets.network import Network


class ContrastiveModel(nn.Module):
    """Phase 1: an example must pick each of its matches out from the examples of other classes."""

    def __init__(self, encoder: Network, dim: int, temperature: float):
        super().__init__()
        self.encoder = encoder
        self.projection = nn.Linear(encoder.out_features, dim)
        self.temperature = temperature

    def embed(self, batch: Batch) -> Tensor:
        return F.normalize(self.projection(self.encoder(batch.x_aug)), dim=-1)

    def forward(self, batch: Batch) -> None:
        pyro.module("contrastive", self)
        codes = self.embed(batch)
        to_matches = torch.einsum("ajf,bjf->abj", codes, codes) / self.temperature
        to_all = codes @ codes.flatten(0, 1).T / self.temperature
        same_class = batch.y.unsqueeze(-1) == batch.y.flatten()
        # Finite, so that a batch of one class has a gradient of 0 and not NaN.
        rivals = to_all.masked_fill(same_class, torch.finfo(to_all.dtype).min).logsumexp(-1)
        log_picks_match = F.logsigmoid(to_matches - rivals.unsqueeze(1))
        with batch.domain_plate(), batch.example_plate():
            pyro.factor("contrast", _mean_over_matches(log_picks_match))


class MatchDGModel(ERMModel):
    """Phase 2: ERM, and a penalty on the squared distance between the logits of matches."""

    auxiliary = frozenset({"y", "match"})

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        prediction = self.classifier(self.encoder(batch.x_aug))
        centred = prediction.logits - prediction.logits.mean(-1, keepdim=True)
        distances = (centred.unsqueeze(1) - centred).square().sum(-1)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", prediction, batch.y)
            pyro.factor("match", -_mean_over_matches(distances))


def _mean_over_matches(pairs: Tensor) -> Tensor:
    """[row, other row, column] to [row, column], leaving out each example's pair with itself."""
    rows = len(pairs)
    others = 1 - torch.eye(rows, device=pairs.device).unsqueeze(-1)
    return (pairs * others).sum(1) / max(rows - 1, 1)
