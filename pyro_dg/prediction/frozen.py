"""Features of a frozen backbone: extracted once, and then read from the cache."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.storage.cache import cache_dir, cached_array
from pyro_dg.datasets.storage.fingerprint import row_digests, store_digest
from pyro_dg.devices import arithmetic_of
from pyro_dg.errors import InputError
from pyro_dg.files import replacing
from pyro_dg.nets.backbones import Backbone

_CPU_BATCH_PIXELS = 4 * 224 * 224  # for each thread; more fall out of its cache
_GPU_BATCH_PIXELS = 64 * 224 * 224
_MOST_IMAGES_IN_A_BATCH = 256
_MOST_RECALLED = 5000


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
        lambda features: _recall_or_extract(features, backbone, images, device, maker),
    )
    return replace(examples, kind="vector", store=store)


def backbone_features(
    backbone: Backbone, images: np.ndarray, device: torch.device | str
) -> np.ndarray:
    """float32 features of uint8 images [N, C, H, W]. Moves the backbone to `device`."""
    features = np.empty((len(images), backbone.out_features), np.float32)
    _extract_into(features, backbone, images, np.arange(len(images)), torch.device(device))
    return features


def _recall_or_extract(
    features: np.ndarray, backbone: Backbone, images: np.ndarray, device: torch.device, maker: str
) -> None:
    """The latest images' features are kept one by one, since a sample comes before its store."""
    name = hashlib.sha256(f"{maker} of {images.shape[1:]}".encode()).hexdigest()[:40]
    path = cache_dir() / "features" / f"{name}.npy"
    entry = np.dtype([("digest", "V32"), ("features", np.float32, features.shape[1:])])
    try:
        known = np.load(path)
    except (OSError, ValueError, EOFError):
        known = np.empty(0, entry)
    digests = row_digests(images, np.arange(len(images)))
    place_of = {digest: place for place, digest in enumerate(known["digest"].tolist())}
    places = np.array([place_of.get(digest, -1) for digest in digests.tolist()], int)
    features[places >= 0] = known["features"][places[places >= 0]]
    _extract_into(features, backbone, images, new := np.flatnonzero(places < 0), device)

    if len(latest := new[-_MOST_RECALLED:]):
        added = np.empty(len(latest), entry)
        added["digest"], added["features"] = digests[latest], features[latest]
        with suppress(OSError):  # `cached_array` tells of a cache that cannot be written
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch, scratch.open("wb") as file:
                np.save(file, np.concatenate([known, added])[-_MOST_RECALLED:])


@torch.no_grad()
def _extract_into(
    features: np.ndarray,
    backbone: Backbone,
    images: np.ndarray,
    rows: np.ndarray,
    device: torch.device,
) -> None:
    sides = [backbone.recipe.get("size") or side for side in images.shape[2:]]
    on_cpu = min(_CPU_BATCH_PIXELS * torch.get_num_threads(), _GPU_BATCH_PIXELS)
    pixels = on_cpu if device.type == "cpu" else _GPU_BATCH_PIXELS
    size = min(math.ceil(pixels / math.prod(sides)), _MOST_IMAGES_IN_A_BATCH)
    # Convolutions are faster channels-last, but a user's own code may rely on the usual layout.
    layout = torch.contiguous_format if "file" in backbone.recipe else torch.channels_last
    was_training = backbone.training
    backbone.to(device).eval()
    try:
        for start in track(range(0, len(rows), size), "Extracting features"):
            chosen = rows[start : start + size]
            batch = torch.from_numpy(np.array(images[chosen])).to(device)
            encoded = backbone(batch.to(torch.float32, memory_format=layout) / 255)
            if not encoded.isfinite().all():
                raise InputError(
                    f"The backbone {backbone.recipe['name']} gives features that are NaN or "
                    "infinite. Check its weights."
                )
            features[chosen] = encoded.float().cpu().numpy()
    finally:
        backbone.train(was_training)


def digest_of_weights(backbone: Backbone) -> str:
    digest = hashlib.sha256()
    for tensor in backbone.state_dict().values():
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
