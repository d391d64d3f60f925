"""Baselines that make the features of all domains alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.models.aligning.ccsa import CCSAModel, CCSASettings
from pyro_dg.models.aligning.ciddg import CIDDGModel
from pyro_dg.models.aligning.coral import CORALModel
from pyro_dg.models.aligning.dann import DANNModel
from pyro_dg.models.aligning.mmd_aae import MMDAAEModel
from pyro_dg.models.aligning.mmld import MMLDModel, MMLDSettings
from pyro_dg.options import Options
from pyro_dg.zoo.baselines import ERM
from pyro_dg.zoo.method import CLASSES, Needs, Phase, Weight


class AdversarySettings(Options):
    slope_penalty: Weight = 4.0
    """Weight of site slope, as a multiple of the adversary's. It keeps the game from circling."""


class DANN(ERM, AdversarySettings):
    """A classifier whose features must hide the domain from an adversary."""

    model = DANNModel

    gamma_d: Weight = 0.1
    """Weight of the adversary, site d."""

    def weights(self) -> dict[str, float]:
        return {"d": self.gamma_d, "slope": self.gamma_d * self.slope_penalty}

    def needs(self) -> Needs:
        return replace(super().needs(), two_domains=True)


class CIDDG(ERM, AdversarySettings):
    """Hides the domain within each class, for domains whose classes are not equally common."""

    model = CIDDGModel

    gamma_d: Weight = 0.1
    """Weight of the adversaries, sites d_given_y and d_normalized."""

    def weights(self) -> dict[str, float]:
        return {
            "d_given_y": self.gamma_d,
            "d_normalized": self.gamma_d,
            "slope": self.gamma_d * self.slope_penalty,
        }

    def needs(self) -> Needs:
        return replace(super().needs(), two_domains=True, outcomes=CLASSES)


class MMLD(ERM, AdversarySettings, MMLDSettings):
    """Clusters the styles, and hides the cluster from an adversary; needs no domain labels."""

    model = MMLDModel

    gamma_d: Weight = 0.1
    """Weight of the adversary, site pseudo_d."""
    gamma_entropy: Weight = 0.1
    """Weight of the predictions' entropy, site entropy."""

    def weights(self) -> dict[str, float]:
        return {
            "pseudo_d": self.gamma_d,
            "slope": self.gamma_d * self.slope_penalty,
            "entropy": self.gamma_entropy,
        }

    def needs(self) -> Needs:
        return replace(super().needs(), outcomes=CLASSES)

    def before_epoch(self, phase: Phase, epoch: int, batches: Iterator[Batch]) -> None:
        cast(MMLDModel, phase.model).find_pseudo_domains(batches)


class CORAL(ERM):
    """Gives the features the same mean and covariance in every domain."""

    model = CORALModel

    gamma_coral: Weight = 1.0
    """Weight of the distance between the domains, sites mean and covariance."""

    def weights(self) -> dict[str, float]:
        return {"mean": self.gamma_coral, "covariance": self.gamma_coral}

    def needs(self) -> Needs:
        reason = "it compares the moments of whole rows of a batch"
        return replace(super().needs(), rows_by_domain=True, two_domains=True, one_process=reason)


class CCSA(ERM, CCSASettings):
    """Across domains, draws examples of one class together and pushes the others apart."""

    model = CCSAModel

    gamma_pairs: Weight = 0.03
    """Weight of the pairs across domains, sites alignment and separation."""

    def weights(self) -> dict[str, float]:
        return {"alignment": self.gamma_pairs, "separation": self.gamma_pairs}

    def needs(self) -> Needs:
        reason = "it pairs each example with all others of the batch"
        return replace(super().needs(), two_domains=True, one_process=reason, outcomes=CLASSES)


class MMDAAE(ERM, AdversarySettings):
    """An adversarial autoencoder of the features, whose codes are alike in all domains."""

    model = MMDAAEModel

    gamma_mmd: Weight = 1.0
    """Weight of the distance between the domains' codes, site mmd."""
    gamma_prior: Weight = 0.1
    """Weight of the adversary that tells codes from Laplace draws, site prior."""
    gamma_reconstruction: Weight = 0.1
    """Weight of the decoder's squared error, site reconstruction."""

    def weights(self) -> dict[str, float]:
        return {
            "mmd": self.gamma_mmd,
            "prior": self.gamma_prior,
            "slope": self.gamma_prior * self.slope_penalty,
            "reconstruction": self.gamma_reconstruction,
        }

    def needs(self) -> Needs:
        reason = "its MMD compares whole rows of a batch"
        return replace(super().needs(), rows_by_domain=True, two_domains=True, one_process=reason)
