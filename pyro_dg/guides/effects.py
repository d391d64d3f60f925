"""The guide of a new domain's effects on a number. It needs no training."""

from dataclasses import dataclass
from functools import cached_property

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.models.effects import EffectsBatch, EffectsModel

_SWEEPS = 4
_NODES = torch.linspace(-5, 5, 21, dtype=torch.float64)


class EffectsGuide(nn.Module):
    """q(spread) q(noise) q(u | spread, noise).

    A Student's t is a Normal with a precision for each example. Given those, `u` has a Normal
    posterior, and the other two one on a grid. Coordinate ascent alternates between the two sides.
    """

    def __init__(self, model: EffectsModel):
        super().__init__()
        self.__dict__["model"] = model

    model: EffectsModel

    def forward(self, batch: EffectsBatch) -> None:
        posterior = self.infer(batch)
        spread = pyro.sample("spread", posterior.spread)
        noise = pyro.sample("noise", posterior.noise)
        pyro.sample("u", posterior.given(spread, noise))

    def infer(self, batch: EffectsBatch) -> "EffectsPosterior":
        model, known = self.model, ~batch.y.isnan()
        mean, scales = model.effects(batch)
        sigma, weights, df = model.sigma(batch)[known], batch.weights[known], model.prior.df
        design = batch.design[known] / sigma[:, None]
        errors = (batch.y - batch.value)[known] / sigma
        precisions = torch.ones_like(errors)
        for _ in range(_SWEEPS if known.any() else 1):
            roots = (weights * precisions).sqrt()
            rows, targets = roots[:, None] * design * scales, roots * (errors - design @ mean)
            posterior = EffectsPosterior(model, mean, scales, rows, targets, float(weights.sum()))
            squares = (errors - design @ posterior.mean).square() + posterior.variance_along(design)
            precisions = (df + 1) / (df + squares * posterior.noise_precision)
        return posterior


@dataclass(eq=False)
class EffectsPosterior:
    """Of a regression of `targets` on `rows`, whose coefficients are (u - prior) / scales."""

    model: EffectsModel
    prior_mean: Tensor
    scales: Tensor
    rows: Tensor
    targets: Tensor
    count: float

    def __post_init__(self) -> None:
        left, self.lengths, self.directions = torch.linalg.svd(self.rows, full_matrices=False)
        self.along = self.targets @ left
        across = (self.targets.square().sum() - self.along.square().sum()).clamp(min=0)
        priors = self.model.spread, self.model.noise
        nodes = torch.cartesian_prod(_NODES, _NODES)
        self.logs = nodes * torch.stack([p.scale for p in priors])
        self.logs += torch.stack([p.loc for p in priors])
        spread, noise = self.logs.exp().T
        totals = noise[:, None] ** 2 + (spread[:, None] * self.lengths) ** 2
        nats = (totals.log() + self.along**2 / totals).sum(1) + across / noise**2
        nats += (self.count - len(self.lengths)) * 2 * noise.log() + nodes.square().sum(1)
        self.shares = (-nats / 2).softmax(0)

        means, variances = self._coefficients(spread, noise)
        mean = self.shares @ means
        self.mean = self.prior_mean + self.scales * (mean @ self.directions)
        self.noise_precision, self.noise_square = self.shares @ noise**-2, self.shares @ noise**2
        self._outside = self.shares @ spread**2
        self._inside = (means - mean).T * self.shares @ (means - mean)
        self._inside += (self.shares @ variances - self._outside).diag()

    @cached_property
    def covariance(self) -> Tensor:
        scaled = self.directions * self.scales
        return (self._outside * self.scales**2).diag() + scaled.T @ self._inside @ scaled

    def variance_along(self, design: Tensor) -> Tensor:
        scaled = design * self.scales
        along = scaled @ self.directions.T
        return self._outside * scaled.square().sum(1) + (along @ self._inside * along).sum(1)

    @property
    def spread(self) -> dist.LogNormal:
        return self._log_normal(0, self.model.spread)

    @property
    def noise(self) -> dist.LogNormal:
        return self._log_normal(1, self.model.noise)

    def given(self, spread: Tensor, noise: Tensor) -> dist.MultivariateNormal:
        means, variances = self._coefficients(spread, noise)
        outside, scaled = spread.unsqueeze(-1) ** 2, self.directions * self.scales
        covariance = (outside * self.scales**2).diag_embed()
        covariance = covariance + scaled.T * (variances - outside).unsqueeze(-2) @ scaled
        tril = torch.linalg.cholesky(covariance)
        return dist.MultivariateNormal(self.prior_mean + means @ scaled, scale_tril=tril)

    def draws(self, count: int) -> tuple[Tensor, Tensor]:
        """Of `u` and of `noise`, without a covariance matrix for each."""
        spread, noise = self.spread.sample([count]), self.noise.sample([count])
        means, variances = self._coefficients(spread, noise)
        z = torch.randn(count, len(self.scales), dtype=torch.float64)
        inside = means + (variances.sqrt() - spread[:, None]) * (z @ self.directions.T)
        whitened = spread[:, None] * z + inside @ self.directions
        return self.prior_mean + self.scales * whitened, noise

    def _coefficients(self, spread: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Their means and variances along the `directions`."""
        precision = noise.unsqueeze(-1) ** -2
        variances = 1 / (precision * self.lengths**2 + spread.unsqueeze(-1) ** -2)
        return variances * precision * self.lengths * self.along, variances

    def _log_normal(self, place: int, prior: dist.LogNormal) -> dist.LogNormal:
        logs = self.logs[:, place]
        mean = self.shares @ logs
        of_the_grid = (prior.scale * (_NODES[1] - _NODES[0])) ** 2 / 12
        return dist.LogNormal(mean, (self.shares @ (logs - mean) ** 2 + of_the_grid).sqrt())
