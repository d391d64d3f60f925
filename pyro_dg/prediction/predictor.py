"""A model and guide with all else that prediction needs. Its state is `model.safetensors`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyro
import torch
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch, Preprocessor
from pyro_dg.guides.base import Guide
from pyro_dg.inference.point import point_estimates
from pyro_dg.models.base import Model
from pyro_dg.nets.backbones import Backbone

BATCH_SIZE = 64
NEIGHBOURS = 5


@dataclass(frozen=True)
class Outputs:
    """What the networks say of some inputs, before calibration."""

    logits: np.ndarray
    topics: np.ndarray | None = None
    novelty: np.ndarray | None = None


class Predictor(nn.Module):
    class_prior: Tensor
    temperature: Tensor
    training_styles: Tensor

    def __init__(self, model: Model, guide: Guide, frozen_backbone: Backbone | None = None):
        super().__init__()
        problem = model.problem
        self.model = model
        self.guide = guide
        self.frozen_backbone = frozen_backbone
        self.preprocessor = Preprocessor(problem.input_shape, problem.x_shape, len(problem.domains))
        self.register_buffer("class_prior", torch.ones(len(problem.classes)) / len(problem.classes))
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("training_styles", torch.zeros(0))

    @property
    def device(self) -> torch.device:
        return self.temperature.device

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        self.training_styles = tensors["training_styles"].to(self.device)  # its length varies
        self.load_state_dict(tensors)

    def outputs(self, batches: Iterable[Batch], *, labels_only: bool = False) -> Outputs:
        """With `labels_only`, the networks behind topics and novelty do not run."""
        model = self.model
        topic, style = (None, None) if labels_only else (model.topic_site, model.style_site)
        sites = [*model.classifies_from, *filter(None, (topic, style))]
        logits, topics, novelty = [], [], []
        with evaluating(self):
            for labelled in batches:
                batch = labelled.without_labels()
                latents = point_estimates(self.guide, batch, sites)
                logits.append(_rows(model.logits(batch, latents)))
                if topic:
                    topics.append(_rows(latents[topic]))
                if style:
                    novelty.append(_rows(self._novelty(latents[style])))
        return Outputs(
            np.concatenate(logits),
            np.concatenate(topics) if topic else None,
            np.concatenate(novelty) if style else None,
        )

    def remember_styles(self, batches: Iterable[Batch]) -> None:
        """Keep the styles of these training examples, to measure novelty against."""
        if site := self.model.style_site:
            with evaluating(self):
                styles = [point_estimates(self.guide, b.without_labels(), [site]) for b in batches]
            self.training_styles = torch.cat([style[site].flatten(0, 1) for style in styles])

    def _novelty(self, styles: Tensor) -> Tensor:
        """Mean distance to the nearest training styles, in units of their overall spread."""
        known = self.training_styles
        distances = torch.cdist(styles, known[None], compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(min(NEIGHBOURS, len(known)), largest=False).values
        return nearest.mean(-1) / known.var(0, correction=0).sum().sqrt().clamp(min=1e-6)


@contextmanager
def evaluating(networks: nn.Module) -> Iterator[None]:
    """Evaluation mode, no gradients and a parameter store apart from the user's."""
    modes = {module: module.training for module in networks.modules()}
    networks.eval()
    try:
        with torch.no_grad(), pyro.validation_enabled(False), pyro.get_param_store().scope():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _rows(values: Tensor) -> np.ndarray:
    return values.flatten(0, 1).cpu().numpy()
