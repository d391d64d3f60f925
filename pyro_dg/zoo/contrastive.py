"""MatchDG's contrastive phase, which HDUVA-CTR borrows."""

from functools import partial

from pydantic import Field

from pyro_dg.guides.base import Guide
from pyro_dg.kinds.recipe import Preset
from pyro_dg.models.matchdg import ContrastiveModel
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import EncoderSettings
from pyro_dg.zoo.matching import MatchedSampler
from pyro_dg.zoo.method import Phase


class ContrastiveSettings(EncoderSettings):
    contrastive_share: float = Field(0.5, gt=0)
    """Length of the contrastive phase, as a multiple of `epochs`."""
    contrastive_temperature: float = Field(0.05, gt=0)
    """Divides the cosine similarities in the contrastive loss."""
    rematch_every: int = Field(5, ge=1)
    """Epochs between searches for nearest matches."""

    def contrastive_phase(self, encoder: Network) -> Phase:
        model = ContrastiveModel(encoder, self.latent_dim, self.contrastive_temperature)
        sampler = partial(MatchedSampler, embed=model.embed, rematches=self._rematches)
        return Phase("contrastive", model, Guide(model), {}, sampler, self.contrastive_share)

    def _rematches(self, epoch: int) -> bool:
        return epoch > 0 and epoch % self.rematch_every == 0


def default_contrast(preset: Preset) -> Preset:
    """Even a short first phase gets past its random matches."""
    return preset | {"rematch_every": min(5, preset["epochs"] // 4)}


def paper_contrast(preset: Preset) -> Preset:
    return preset | {"contrastive_share": 0.1}
