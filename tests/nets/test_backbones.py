import argparse
import json
import os
import socket
from urllib.error import URLError

import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from torchvision.transforms.functional import normalize

import pyro_dg
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones import load_backbone, rebuild_backbone
from tests import toys

SHAPE = (3, 32, 32)
IMAGES = torch.rand(2, *SHAPE, generator=torch.Generator().manual_seed(0))
IMAGENET = normalize(IMAGES, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
OWN_FILE = """
from torch import nn

def small():
    return nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5))

def flat(input_shape):
    return nn.Sequential(nn.Flatten(), nn.Linear(input_shape[0] * 32 * 32, 4))

def tokens():
    return nn.Flatten(2)

def nothing():
    return None

def broken():
    return 1 / 0
"""


def features_after_saving(backbone, images=IMAGES):
    """A backbone's features, once a rebuilt copy has been seen to give the same."""
    rebuilt = rebuild_backbone(json.loads(json.dumps(backbone.recipe)), images.shape[1:])
    rebuilt.load_state_dict(backbone.state_dict())
    features = backbone.eval()(images)
    assert_close(rebuilt.eval()(images), features)
    assert features.shape == (len(images), backbone.out_features)
    return features


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN_FILE)
    return f"{tmp_path}/own.py"


@pytest.fixture(scope="module")
def resnet():
    return torchvision.models.resnet18().eval()


def test_torchvision_weights_come_past_broken_downloads_and_lose_their_head(
    resnet, monkeypatch, capfd
):
    dropped = [ConnectionResetError(), RuntimeError("invalid hash value")]

    def download(url, **options):
        print(f"Downloading {url}")
        if dropped:
            raise dropped.pop()
        return resnet.state_dict()

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", download)
    backbone = load_backbone("resnet18", SHAPE)
    assert_close(resnet.fc(features_after_saving(backbone)), resnet(IMAGENET))
    grey = IMAGES[:, :1]
    assert_close(backbone(grey), backbone(grey.repeat(1, 3, 1, 1)))
    assert capfd.readouterr() == ("", "")


def test_a_failed_download_never_leaves_random_weights(monkeypatch):
    def download(url, **options):
        raise URLError("no route")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", download)
    with pytest.raises(InputError, match=r"resnet18-f37072fd\.pth.*no route.*backbone_weights"):
        load_backbone("resnet18", SHAPE)


def test_weights_of_a_deeper_network_are_refused(resnet, tmp_path):
    deeper = resnet.state_dict() | {"layer1.2.conv1.weight": torch.zeros(1)}
    torch.save(deeper, tmp_path / "deeper.pth")
    with pytest.raises(InputError, match=r"layer1\.2\.conv1\.weight have no place"):
        load_backbone("resnet18", SHAPE, weights=tmp_path / "deeper.pth")


def test_alexnet_ends_before_its_last_layer_and_needs_large_images():
    recipe = {"name": "alexnet", "mean": [0.0] * 3, "std": [1.0] * 3}
    with torch.device("meta"):  # shapes alone, without 57 million weights
        assert rebuild_backbone(recipe, (1, 224, 224)).out_features == 4096
        with pytest.raises(InputError, match=r"fails on 32x32 RGB images.*image_size=224"):
            load_backbone("alexnet", SHAPE)


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


SAVERS = {
    "plain": torch.save,
    "safetensors": save_file,
    "data parallel": lambda state, file: torch.save(prefixed("module.", state), file),
    "with a head": lambda state, file: torch.save(state | {"2.weight": torch.ones(1)}, file),
    "checkpoint": lambda state, file: torch.save(
        {"epoch": 3, "state_dict": prefixed("model.net.", state) | {"loss.weight": torch.ones(1)}},
        file,
    ),
    "no batch count": lambda state, file: torch.save(
        {key: value for key, value in state.items() if "batches" not in key}, file
    ),
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_weights_files_as_people_save_them(own, tmp_path, save):
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.BatchNorm2d(5)).eval()
    save(net.state_dict(), tmp_path / "weights")
    backbone = load_backbone(f"{own}:small", SHAPE, weights=tmp_path / "weights")
    assert_close(features_after_saving(backbone), net(IMAGES).mean((2, 3)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"1.weight": torch.ones(4, 3072)}, r"1\.bias are missing"),
        ({"1.weight": torch.ones(4, 9), "1.bias": torch.ones(4)}, "size mismatch"),
        ({"args": argparse.Namespace()}, "Python objects"),
        (torch.ones(1), "no named tensors"),
        (None, "no weights file"),
    ],
)
def test_unfit_weights_are_refused(own, tmp_path, content, message):
    if content is not None:
        torch.save(content, tmp_path / "weights.pth")
    with pytest.raises(InputError, match=message):
        load_backbone(f"{own}:flat", SHAPE, weights=tmp_path / "weights.pth")


def test_own_networks_take_grey_images_and_record_their_path(own, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for function, width in (("small", 5), ("flat", 4)):
        backbone = load_backbone(f"own.py:{function}", (1, 32, 32))
        assert features_after_saving(backbone, IMAGES[:, :1]).shape == (2, width)
        assert backbone.recipe["file"] == f"{own}:{function}"


def test_an_edited_file_is_refused_if_it_computes_other_features(own, tmp_path):
    recipe = load_backbone(f"{own}:small", SHAPE).recipe
    (tmp_path / "own.py").write_text(OWN_FILE + "# a remark")
    assert rebuild_backbone(recipe, SHAPE).out_features == 5
    (tmp_path / "own.py").write_text(OWN_FILE.replace("(5))", "(5), nn.ReLU())"))
    assert load_backbone(f"{own}:small", SHAPE).recipe != recipe
    with pytest.raises(InputError, match="computes other features"):
        rebuild_backbone(recipe, SHAPE)


def test_a_run_does_not_go_on_with_other_frozen_weights(own, tmp_path):
    data, weights = toys.toy(), tmp_path / "weights.pth"
    state = load_backbone(f"{own}:small", data.shape).net.state_dict()
    torch.save(state, weights)
    frozen = {"backbone": f"{own}:small", "backbone_weights": weights, "freeze": True}
    run = toys.train(tmp_path / "run", "erm", epochs=1, image_size=16, **frozen)
    (run.path / "metrics.json").unlink()
    torch.save({name: 2 * tensor for name, tensor in state.items()}, weights)
    with pytest.raises(InputError, match="have changed since this run began"):
        pyro_dg.resume(run.path, data, trust_code=True)
    torch.save(state, weights)
    assert pyro_dg.resume(run.path, data, trust_code=True).metrics["epochs"] == 1


def test_only_a_recipe_with_a_file_runs_code(own):
    with pytest.raises(InputError, match="no file on record"):
        rebuild_backbone({"name": f"{own}:broken"}, SHAPE)


def test_loading_neither_uses_nor_moves_the_random_state(own):
    features = []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        features.append(load_backbone(f"{own}:flat", SHAPE)(IMAGES))
        assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(*features)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("resnet-18", SHAPE, "Did you mean 'resnet18'.*compact, paper"),
        ("{}:nothing", SHAPE, "returned NoneType"),
        ("{}:broken", SHAPE, "ZeroDivisionError"),
        ("{}:tokens", SHAPE, r"shape \[2, 3, 1024\]"),
    ],
)
def test_faults_are_named(own, name, shape, message):
    with pytest.raises(InputError, match=message):
        load_backbone(name.format(own), shape)


@pytest.mark.parametrize("model", ["test_resnet", "test_vit"])
def test_timm_with_local_weights_at_another_size(model, tmp_path):
    timm = pytest.importorskip("timm")
    net = timm.create_model(model).eval()
    if model == "test_vit":
        save_file(net.state_dict(), tmp_path / "weights")
        net.set_input_size(SHAPE[1:])
    else:
        torch.save({"model": net.state_dict()}, tmp_path / "weights")
    backbone = load_backbone(f"timm:{model}", SHAPE, weights=tmp_path / "weights")
    images = normalize(IMAGES, net.pretrained_cfg["mean"], net.pretrained_cfg["std"])
    assert_close(net.get_classifier()(features_after_saving(backbone)), net(images))


def test_timm_faults_are_named(monkeypatch):
    pytest.importorskip("timm")

    def download(*names, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", download)
    with pytest.raises(InputError, match=r"no route.*backbone_weights"):
        load_backbone("timm:test_resnet", SHAPE)
    with pytest.raises(InputError, match=r"Did you mean 'resnet18\.a1_in1k'"):
        load_backbone("timm:resnet18.a1_in1", SHAPE)
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        load_backbone("timm:resnet_18", SHAPE)


@pytest.fixture(scope="module")
def hf():
    return pytest.importorskip("transformers")


LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = LAYERS | {"intermediate_size": 8, "image_size": 16, "patch_size": 8}


def tiny_model(hf, kind):
    """A model as it is published, and how its authors get an image's features from it."""
    if kind == "dinov2":
        net = hf.Dinov2Model(hf.Dinov2Config(**VISION))
        return net, lambda x: net(x).pooler_output
    if kind == "vit":
        net = hf.ViTForImageClassification(hf.ViTConfig(**VISION))
        return net, lambda x: net.vit(x, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    if kind == "resnet":
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
        net = hf.ResNetForImageClassification(config)
        return net, lambda x: net.resnet(x).pooler_output.flatten(1)
    net = hf.CLIPModel(hf.CLIPConfig(text_config=LAYERS, vision_config=VISION))
    return net, lambda x: net.vision_model(x, interpolate_pos_encoding=True).pooler_output


def publish(hf, net, folder):
    net.eval().save_pretrained(folder)
    hf.ViTImageProcessor(image_mean=[0.5] * 3, image_std=[0.25] * 3).save_pretrained(folder)


@pytest.mark.parametrize("kind", ["dinov2", "vit", "resnet", "clip"])
def test_hf_models_give_their_own_features_quietly(hf, kind, tmp_path, capfd):
    net, features_of = tiny_model(hf, kind)
    publish(hf, net, tmp_path / "first")
    other, other_features_of = tiny_model(hf, kind)
    publish(hf, other, tmp_path / "other")
    capfd.readouterr()
    name, images = f"hf:{tmp_path}/first", (IMAGES - 0.5) / 0.25
    assert_close(features_after_saving(load_backbone(name, SHAPE)), features_of(images))
    backbone = load_backbone(name, SHAPE, weights=tmp_path / "other/model.safetensors")
    assert_close(features_after_saving(backbone), other_features_of(images))
    assert capfd.readouterr() == ("", "")


def test_hf_faults_are_named(hf, tmp_path):
    publish(hf, tiny_model(hf, "vit")[0], tmp_path / "vit")
    for change in ({"num_hidden_layers": 2}, {"hidden_size": 4}, {"qkv_bias": False}):
        publish(hf, hf.ViTModel(hf.ViTConfig(**VISION | change)), tmp_path / "other")
        with pytest.raises(InputError, match="do not fit"):
            load_backbone(f"hf:{tmp_path}/vit", SHAPE, weights=tmp_path / "other/model.safetensors")
    hf.BertConfig().save_pretrained(tmp_path / "bert")
    with pytest.raises(InputError, match="not an image encoder"):
        load_backbone(f"hf:{tmp_path}/bert", SHAPE)
    hf.TimmWrapperConfig().save_pretrained(tmp_path / "timm")
    with pytest.raises(InputError, match="timm:NAME"):
        load_backbone(f"hf:{tmp_path}/timm", SHAPE)
    with pytest.raises(InputError, match="hf:FOLDER"):
        load_backbone(f"hf:{tmp_path}", SHAPE)


def test_tensors_load_under_the_names_of_an_earlier_transformers(hf, tmp_path):
    net, features_of = tiny_model(hf, "dinov2")
    publish(hf, net, tmp_path)
    rebuilt = rebuild_backbone(load_backbone(f"hf:{tmp_path}", SHAPE).recipe, SHAPE)
    earlier = {f"net.model.{k}": v for k, v in load_file(tmp_path / "model.safetensors").items()}
    rebuilt.load_state_dict(earlier)
    assert_close(rebuilt.eval()(IMAGES), features_of((IMAGES - 0.5) / 0.25))


def test_a_cached_model_needs_no_hub_and_a_missing_hub_is_asked_once(hf, tmp_path, monkeypatch):
    from huggingface_hub import constants

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda _: pytest.fail("It waits to try again."))
        publish(hf, tiny_model(hf, "vit")[0], tmp_path / "models--some--model/snapshots/1")
        (tmp_path / "models--some--model/refs").mkdir()
        (tmp_path / "models--some--model/refs/main").write_text("1")
        assert load_backbone("hf:some/model", SHAPE).recipe["name"] == "hf:some/model"
        (tmp_path / "models--some--model/snapshots/1/model.safetensors").unlink()
        for name in ("hf:some/model", "hf:other/model"):
            with pytest.raises(InputError, match="Could not get"):
                load_backbone(name, SHAPE)


def test_a_backbone_resizes_the_images_that_it_gets(own):
    backbone = load_backbone(f"{own}:flat", (3, 8, 12), size=32)
    grey = torch.full((1, 3, 32, 32), 0.5)
    assert_close(features_after_saving(backbone, grey[..., :8, :12]), backbone(grey))


def test_a_saved_recipe_cannot_choose_the_attention_code(hf, tmp_path):
    publish(hf, tiny_model(hf, "vit")[0], tmp_path)
    recipe = load_backbone(f"hf:{tmp_path}", SHAPE).recipe
    recipe["config"] |= {"attn_implementation": "other", "_attn_implementation_internal": "other"}
    assert rebuild_backbone(recipe, SHAPE).net.model.config._attn_implementation == "sdpa"


@pytest.mark.skipif(os.environ.get("CI") != "true", reason="downloads pretrained models")
@pytest.mark.parametrize("name", ["timm:resnet18.a1_in1k", "hf:facebook/dinov2-small"])
def test_published_models_know_a_photo_in_a_mirror(name):
    from sklearn.datasets import load_sample_images

    pytest.importorskip("timm" if name.startswith("timm") else "transformers")
    photos = torch.stack([torch.tensor(photo) for photo in load_sample_images().images])
    photos = torch.nn.functional.interpolate(photos.permute(0, 3, 1, 2) / 255, 224, mode="area")
    images = torch.cat([photos, photos[:1].flip(-1)])
    temple, flower, mirrored = features_after_saving(load_backbone(name, (3, 224, 224)), images)
    assert torch.cosine_similarity(temple, mirrored, dim=0) > 0.9
    assert torch.cosine_similarity(temple, flower, dim=0) < 0.5
