from dataclasses import replace

import numpy as np
import pytest
import torch

from pyro_dg.datasets.examples import Examples
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones import Backbone
from pyro_dg.prediction import frozen
from pyro_dg.prediction.frozen import backbone_features, extract_features

IMAGES = np.random.default_rng(0).integers(256, size=(300, 3, 4, 4), dtype=np.uint8)


class ChannelMeans(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor(1.0))
        self.dropout = torch.nn.Dropout()
        self.images_seen = 0

    def forward(self, images):
        self.images_seen += len(images)
        return self.dropout(images.mean((2, 3)) * self.scale)


def channel_means(mean=0.0):
    recipe = {"name": "means", "mean": [mean] * 3, "std": [1.0] * 3}
    backbone = Backbone(ChannelMeans(), recipe, (3, 4, 4))
    backbone.net.images_seen = 0
    return backbone


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRO_DG_CACHE", str(tmp_path))
    return Examples.from_names(IMAGES, "image", labels=["a", "b", "c"] * 100)


def test_features_replace_the_images_of_a_subset(examples):
    backbone = channel_means()
    features = extract_features(examples.take(np.array([299, 4])), backbone, "cpu")
    expected = (IMAGES[[299, 4]].mean((2, 3)) / 255).astype(np.float32)
    np.testing.assert_allclose(features.inputs(), expected, rtol=1e-5)
    np.testing.assert_allclose(
        backbone_features(backbone, IMAGES[[299, 4]], "cpu"), expected, rtol=1e-5
    )
    assert (features.y.tolist(), features.store.dtype) == ([2, 1], np.float32)
    assert backbone.training


def test_other_splits_and_labels_find_the_features_in_the_cache(examples):
    first = extract_features(examples.take(slice(10)), channel_means(), "cpu")
    backbone = channel_means()
    relabelled = replace(examples, store=IMAGES.copy(), y=examples.y[::-1])
    second = extract_features(relabelled, backbone, "cpu")
    assert backbone.net.images_seen == 0
    np.testing.assert_array_equal(second.inputs()[:10], first.inputs())


def test_the_features_of_a_sample_are_not_extracted_again(examples):
    sample = examples.take(np.array([250, 7, 100]))
    extract_features(sample.with_inputs(sample.inputs()), channel_means(), "cpu")
    features = extract_features(examples, backbone := channel_means(), "cpu")
    assert backbone.net.images_seen == len(IMAGES) - 3
    np.testing.assert_allclose(features.inputs(), IMAGES.mean((2, 3)) / 255, rtol=1e-5)


def test_a_changed_pixel_weight_or_recipe_is_never_served_from_the_cache(examples):
    def last(examples, backbone):
        return extract_features(examples, backbone, "cpu").inputs()[-1, -1]

    before = last(examples, channel_means())
    edited, doubled = IMAGES.copy(), channel_means()
    edited[-1, -1, -1, -1] ^= 128
    doubled.net.scale.data *= 2
    change = last(replace(examples, store=edited), channel_means()) - before
    assert abs(change) == pytest.approx(128 / 255 / 16, rel=1e-4)
    assert last(examples, doubled) == pytest.approx(2 * before)
    assert last(examples, channel_means(mean=1.0)) == pytest.approx(before - 1)


def test_features_of_another_device_or_precision_are_not_served(examples, monkeypatch):
    made = []
    monkeypatch.setattr(frozen, "_extract_into", lambda *arguments: made.append(str(arguments[-1])))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "A100")
    for device in ("cpu", "cuda:0", "cuda:1", "cpu"):
        extract_features(examples, channel_means(), device)
    with torch.backends.flags(fp32_precision="ieee"):
        extract_features(examples, channel_means(), "cuda:1")
    assert made == ["cpu", "cuda:0", "cuda:1"]


def test_features_that_are_not_finite_are_refused_and_not_cached(examples, tmp_path):
    backbone = channel_means()
    backbone.net.scale.data.fill_(torch.nan)
    with pytest.raises(InputError, match="NaN"):
        extract_features(examples, backbone, "cpu")
    assert not list(tmp_path.rglob("*.npy"))
