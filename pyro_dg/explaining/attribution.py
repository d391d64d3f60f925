"""Dividing a predictor's answers among the parts of its inputs, with Captum."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.devices import seeded
from pyro_dg.inference.modes import differentiates, evaluating
from pyro_dg.kinds.parts.base import Parts
from pyro_dg.prediction.predictor import Predictor, as_array

_PASSES, _SLOW_PASSES = 512, 100
"""Through the networks, for one input."""
_MOST_ORDERS = 32
_STEPS = 32
_VALUES_IN_A_BATCH = 2**20
_MOST_IN_A_BATCH, _MOST_IN_A_SLOW_BATCH = 4096, 8  # a backbone may enlarge its images


class Attributions(NamedTuple):
    """With a row for each input."""

    p: np.ndarray
    scores: np.ndarray
    baseline_scores: np.ndarray
    contributions: np.ndarray


class Attributor:
    """Shapley values, from sampled orders in which the parts replace the baseline.

    Their cost grows with the square of an input's size. So many parts get integrated gradients,
    which are the limit of Shapley values as each part becomes small.
    """

    def __init__(self, predictor: Predictor, parts: Parts, shape: Sequence[int], is_slow: bool):
        self.predictor, self.parts = predictor, parts
        self.is_slow, passes = is_slow, _SLOW_PASSES if is_slow else _PASSES
        self.orders = min(passes // len(parts) // 2 * 2, _MOST_ORDERS)
        most = _MOST_IN_A_SLOW_BATCH if is_slow else _MOST_IN_A_BATCH
        self.batch_size = min(_VALUES_IN_A_BATCH // math.prod(shape) + 1, most)
        self.inputs_at_once = 1 if is_slow else self.batch_size // 8 + 1

    def __call__(self, stored: np.ndarray, held: Sequence[Tensor] = ()) -> Attributions:
        """For at most `inputs_at_once` inputs, whose domain has the latents `held`."""
        predictor, device = self.predictor, self.predictor.device
        needs_gradients = differentiates(predictor)
        rows = torch.arange(len(stored), device=device)
        whole = torch.ones(len(stored), len(self.parts), device=device)
        with evaluating(predictor), seeded(device, 0):
            masked = self.parts.masking(torch.tensor(stored, device=device), predictor.batch_of)

            def logits(mask: Tensor, rows: Tensor) -> Tensor:
                # Captum turns gradients off, which some models take as they predict.
                with (
                    torch.set_grad_enabled(mask.requires_grad or needs_gradients),
                    _DomainLatents(predictor.transductive_sites, held),
                ):
                    found = predictor.batch_outputs(masked(rows, mask), labels_only=True)
                return found["logits"][0]

            def score(mask: Tensor, rows: Tensor) -> Tensor:
                return predictor.outcome.explained(logits(mask, rows), p[rows])

            own = logits(whole, rows).detach()
            p = predictor.outcome.predictive(own)
            ends = predictor.outcome.explained(own, p), score(0 * whole, rows)
            # An input that goes alone has its own orders, so that their errors average out overall.
            seed = zlib.crc32(stored.tobytes()) if self.is_slow else 0
            contributions = self._divided(score, whole, rows, seed)
            exact = (values.detach().cpu().numpy() for values in (p, *ends))
            return Attributions._make([*exact, as_array(contributions)])

    def _divided(
        self, score: Callable[..., Tensor], whole: Tensor, rows: Tensor, seed: int
    ) -> Tensor:
        from captum.attr import IntegratedGradients, ShapleyValueSampling  # takes a second

        if not self.orders:
            return IntegratedGradients(score).attribute(
                whole,
                additional_forward_args=(rows,),
                n_steps=_STEPS,
                internal_batch_size=self.batch_size,
            )
        shapley = ShapleyValueSampling(score)
        shapley.permutation_generator = partial(_paired_orders, seed)
        return shapley.attribute(
            whole,
            additional_forward_args=(rows,),
            n_samples=self.orders,
            perturbations_per_eval=self.batch_size // len(rows),
        )


def _paired_orders(seed: int, parts: int, count: int) -> Iterator[list[int]]:
    """An order and its reverse get the effects of pairs right."""
    rng = np.random.default_rng(seed)
    for _ in range(count // 2):
        order = rng.permutation(parts).tolist()
        yield from (order, order[::-1])


def domain_latents(predictor: Predictor, domain: Examples) -> list[Tensor]:
    """What `predict` infers from all stored inputs of one domain."""
    with _DomainLatents(predictor.transductive_sites) as latents:
        predictor.outputs(predictor.past_frozen_backbone(domain), labels_only=True)
    return latents.seen


class _DomainLatents(Messenger):
    """Records or holds them in their order, since an ensemble's members share the sites' names."""

    def __init__(self, sites: frozenset[str], held: Sequence[Tensor] = ()):
        super().__init__()
        self.sites, self.held = sites, held
        self.seen: list[Tensor] = []

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] in self.sites:
            if self.held:
                msg["value"] = self.held[len(self.seen)]
            self.seen.append(msg["value"])
