"""Features of a frozen backbone: extracted once, and then read from the cache."""

import hashlib
import json
import math
from dataclasses import replace

import numpy as np
import torch

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.datasets.storage.fingerprint import store_digest
from pyro_dg.devices import arithmetic_of
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones import Backbone

_CPU_BATCH_PIXELS = 4 * 224 * 224  # larger batches fall out of the processor's cache
_GPU_BATCH_PIXELS = 64 * 224 * 224
_MOST_IMAGES_IN_A_BATCH = 256


def extract_features(
    examples: Examples, backbone: Backbone, device: torch.device | str
) -> Examples:
    """The same examples, with each image replaced by its features.

    The whole store is encoded, so that every split, label set and seed finds it in the cache.
    """
    images, device = examples.store, torch.device(device)
    recipe = json.dumps(backbone.recipe, sort_keys=True)
    maker = f"{recipe} with {digest_of_weights(backbone)} on {arithmetic_of(device)}"
    store = cached_array(
        f"features of {store_digest(images)} by {maker}",
        (len(images), backbone.out_features),
        np.float32,
        lambda features: _extract_into(features, backbone, images, device),
    )
    return replace(examples, kind="vector", store=store)


def backbone_features(
    backbone: Backbone, images: np.ndarray, device: torch.device | str
) -> np.ndarray:
    """float32 features of uint8 images [N, C, H, W]. Moves the backbone to `device`."""
    features = np.empty((len(images), backbone.out_features), np.float32)
    _extract_into(features, backbone, images, torch.device(device))
    return features


@torch.no_grad()
def _extract_into(
    features: np.ndarray, backbone: Backbone, images: np.ndarray, device: torch.device
) -> None:
    pixels = _CPU_BATCH_PIXELS if device.type == "cpu" else _GPU_BATCH_PIXELS
    size = min(math.ceil(pixels / math.prod(images.shape[2:])), _MOST_IMAGES_IN_A_BATCH)
    # Convolutions are faster channels-last, but a user's own code may rely on the usual layout.
    layout = torch.contiguous_format if "file" in backbone.recipe else torch.channels_last
    was_training = backbone.training
    backbone.to(device).eval()
    try:
        for start in track(range(0, len(images), size), "Extracting features"):
            batch = torch.from_numpy(np.array(images[start : start + size])).to(device)
            encoded = backbone(batch.to(torch.float32, memory_format=layout) / 255)
            if not encoded.isfinite().all():
                raise InputError(
                    f"The backbone {backbone.recipe['name']} gives features that are NaN or "
                    "infinite. Check its weights."
                )
            features[start : start + size] = encoded.float().cpu().numpy()
    finally:
        backbone.train(was_training)


def digest_of_weights(backbone: Backbone) -> str:
    digest = hashlib.sha256()
    for tensor in backbone.state_dict().values():
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
