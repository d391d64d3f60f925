"""Frozen features of JPEG files with an empty cache, beside the bare backbone on ready tensors."""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.speed import inputs
from benchmarks.speed.inputs import PHOTO_SIZE
from benchmarks.speed.timing import HEADER, compared, print_table, seconds_in_turns
from pyro_dg.datasets.reading import data_settings, sniff
from pyro_dg.nets.backbones import load_backbone
from pyro_dg.prediction.frozen import extract_features
from pyro_dg.training.setup.encoder_choice import pretrained_name
from pyro_dg.training.setup.plan import PRETRAINED_IMAGE_SIZE as SIDE

COUNTS = {"cpu": 64, "cuda": 2048}
BATCH_SIZES = {"cpu": (2, 4, 8), "cuda": (32, 64, 128)}


def report(rounds, device):
    device = torch.device(device)
    count, sizes = COUNTS[device.type], BATCH_SIZES[device.type]
    backbone = load_backbone(pretrained_name(), (3, SIDE, SIDE), size=SIDE).to(device).eval()
    x = torch.randn(count, 3, SIDE, SIDE, device=device)

    @torch.inference_mode()
    def bare(images, size):
        return torch.cat([backbone.net(part) for part in images.split(size)]).cpu()

    trials = seconds_in_turns({str(n): partial(bare, x[: max(sizes)], n) for n in sizes}, 2)
    size = int(min(trials, key=lambda size: trials[size].min()))
    with tempfile.TemporaryDirectory() as photos:
        inputs.write_photos(Path(photos), count)
        works = {
            f"bare backbone, batches of {size}": partial(bare, x, size),
            "pyro-dg, from the files": partial(_from_files, photos, backbone, device),
        }
        seconds = seconds_in_turns(works, rounds)
    rates = {name: [f"{count / np.median(own):.1f}"] for name, own in seconds.items()}
    case = f"{count:,} photos of {PHOTO_SIZE[0]}x{PHOTO_SIZE[1]}, `{pretrained_name()}`"
    print_table((*HEADER, "Images a second"), compared(case, seconds, rates))


def _from_files(photos, backbone, device):
    """Listing, decoding, extracting and filling the cache, as training does."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, PYRO_DG_CACHE=cache):
        extract_features(sniff(photos, data_settings(image_size=SIDE)).examples, backbone, device)
