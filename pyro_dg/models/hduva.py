"""HDUVA: hierarchical domain-unsupervised variational auto-encoding (Sun and Buettner, 2021)."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, Self

import pyro
import pyro.distributions as dist
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import unknown_name
from pyro_dg.inference.given import given, predict_given
from pyro_dg.kinds.networks import Likelihood
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.priors import StandardNormal
from pyro_dg.nets.heads import CONCENTRATION_RANGE, NormalHead
from pyro_dg.nets.mmd import mean_pairwise_mmd
from pyro_dg.nets.settings import AutoencoderSettings

Concentration = Annotated[float, Field(ge=CONCENTRATION_RANGE[0], le=CONCENTRATION_RANGE[1])]


class HDUVASettings(AutoencoderSettings):
    topics: int = Field(3, ge=2)
    """K, the size of the topic vector s."""
    alpha: Concentration = 1.0
    """Concentration of the symmetric Dirichlet prior on s."""
    domain_alpha: dict[str, tuple[Concentration, ...]] = Field(default_factory=dict)
    """An informative prior on s for named domains, such as {C6 = [5, 1, 1]}."""
    use_z_x: bool = True
    """Whether there is a residual latent z_x."""
    topic_in_decoder: bool = False
    """Whether the likelihood sees s."""
    share_topic: bool = False
    """Draw one topic for each domain's mini-batch during training."""
    mmd: bool = False
    """Reward the MMD between the domains' z_d."""

    @model_validator(mode="after")
    def _one_concentration_a_topic(self) -> Self:
        for domain, alpha in self.domain_alpha.items():
            if len(alpha) != self.topics:
                raise ValueError(
                    f"domain_alpha gives {domain!r} {len(alpha)} values. "
                    f"Give one for each of the {self.topics} topics"
                )
        return self


class HDUVAModel(Model):
    """An input is made of its class, its domain's style, and what is left.

    y     ~ p(y)                   the label, which is given
    z_y   ~ N(class_prior(y))      what the class looks like
    s     ~ Dirichlet(alpha)       a topic: a soft, unobserved domain
    z_d   ~ N(domain_prior(s))     the style of that topic
    z_x   ~ N(0, I)                the rest
    x     ~ likelihood(s, z_d, z_x, z_y)
    y_aux ~ classifier(z_y)        auxiliary (Eq. 3.8): the term y
    """

    auxiliary = frozenset({"y", "mmd"})
    classifies_from = ("z_y",)
    topic_site = "s"
    style_site = "z_d"

    settings: HDUVASettings

    def __init__(self, problem: Problem, settings: HDUVASettings):
        super().__init__(problem, settings)
        dim, topics = settings.latent_dim, settings.topics
        self.p_y = problem.outcome.marginal()
        self.class_prior = problem.outcome.conditional_prior(dim)
        self.topic_prior = TopicPrior(problem.domains, settings)
        self.domain_prior = nn.Sequential(nn.Linear(topics, dim), nn.ReLU(), NormalHead(dim, dim))
        self.residual_prior = StandardNormal(dim)
        code_dim = (2 + settings.use_z_x) * dim + settings.topic_in_decoder * topics
        self.likelihood = Likelihood(code_dim, problem.x_shape, settings)
        self.classifier = problem.outcome.head(dim, settings.label_smoothing)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        with batch.domain_plate():
            with batch.example_plate():
                y = given("y", self.p_y(), batch.y)
                z_y = pyro.sample("z_y", self.class_prior(y, batch.has_all_labels))
            with self.topic_plate(batch):
                d = batch.d[:, :1] if self.shares_topic(batch) else batch.d
                s = pyro.sample("s", self.topic_prior(d))
            with batch.example_plate():
                z_d = pyro.sample("z_d", self.domain_prior(s))
                codes = [s, z_d, z_y] if self.settings.topic_in_decoder else [z_d, z_y]
                if self.settings.use_z_x:
                    codes.append(pyro.sample("z_x", self.residual_prior()))
                pyro.sample("x", self.likelihood(*codes), obs=batch.x)
                predict_given("y", self.classifier(z_y), batch.y)
        if self.settings.mmd:
            pyro.factor("mmd", batch.size * mean_pairwise_mmd(z_d))

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return self.classifier(latents["z_y"]).logits

    def shares_topic(self, batch: Batch) -> bool:
        return self.settings.share_topic and batch.by_domain

    def topic_plate(self, batch: Batch) -> AbstractContextManager[Any]:
        """Inside the domain plate: a topic for each example, or one for the whole row."""
        return nullcontext() if self.shares_topic(batch) else batch.example_plate()


class TopicPrior(nn.Module):
    """p(s | alpha). The domain matters only where `domain_alpha` names it."""

    alpha: Tensor

    def __init__(self, domains: tuple[str, ...], settings: HDUVASettings):
        super().__init__()
        for name in settings.domain_alpha:
            if name not in domains:
                raise unknown_name("training domain in domain_alpha:", name, domains)
        flat = (settings.alpha,) * settings.topics
        rows = [settings.domain_alpha.get(name, flat) for name in domains]
        # An unknown domain is -1, and so finds the flat prior in the last row.
        self.register_buffer("alpha", torch.tensor([*rows, flat]), persistent=False)

    def forward(self, d: Tensor) -> dist.Dirichlet:
        return dist.Dirichlet(self.alpha[d])
