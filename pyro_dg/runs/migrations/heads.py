"""The names that formats 1 to 3 gave to the tensors of a predictor's heads."""

from collections.abc import Mapping

import torch
from torch import Tensor

_RENAMED = {
    "class_prior": "calibration.class_prior",
    "temperature": "calibration.temperature",
    "training_styles": "novelty.styles",
    "integrated.say": "integrated.mixing_weight",
    "adapted.opinion_offset": "adapted.log_prior_offset",
}


def with_named_heads(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = {_RENAMED.get(name, name): tensor for name, tensor in weights.items()}
    return {"novelty.are_means": torch.tensor(not len(renamed.get("novelty.styles", ())))} | renamed
