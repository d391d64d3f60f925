"""The pretrained encoder here reads one corner pixel, which a short training does not find."""

import json
from dataclasses import replace

import numpy as np
import pytest
import sklearn
import torch
from click.testing import CliRunner
from PIL import Image
from torch.utils.data import IterableDataset

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.datasets.images.detail import in_detail
from pyro_dg.datasets.reading import data_settings, sniff
from pyro_dg.errors import InputError
from pyro_dg.models.erm import ERMModel
from pyro_dg.training.folds.candidates import candidates_for
from pyro_dg.training.setup import encoder_choice, encoder_probe
from pyro_dg.training.setup.encoder_probe import EncoderProbe
from pyro_dg.zoo import BUILT_IN_METHODS
from tests import toys

CORNER = """
import torch

class Corner(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, images):
        return self.scale * images[:, :, 0, 0]

def corner():
    return Corner()
"""
Y, DOMAINS = np.arange(60) % 2, np.array(list("abc"))[np.arange(60) // 2 % 3]


@pytest.fixture(scope="module")
def corner(tmp_path_factory):
    (file := tmp_path_factory.mktemp("pretrained") / "corner.py").write_text(CORNER)
    return f"{file}:corner"


@pytest.fixture(autouse=True)
def small_probe(corner, monkeypatch):
    monkeypatch.setenv("PYRO_DG_PRETRAINED", corner)
    monkeypatch.setattr(encoder_probe, "STEPS", (10, 10))
    monkeypatch.setattr(encoder_probe, "BATCH_SIZE", 8)
    monkeypatch.setattr(encoder_choice, "PRETRAINED_IMAGE_SIZE", 70)


def images(side=12, channels=3, cue="corner"):
    x = np.random.default_rng(0).integers(256, size=(len(Y), channels, side, side), dtype=np.uint8)
    if cue == "corner":
        x[:, :, :2, :2] = 100 + 20 * Y[:, None, None, None]
    else:
        x[Y == 1, :, 4:] //= 8
    return x


def arrays(**options):
    return pyro_dg.from_arrays(images(**options), Y, DOMAINS)


def pictures(side):
    return [Image.fromarray(image.transpose(1, 2, 0)) for image in images(side)]


class Items(torch.utils.data.Dataset):
    def __init__(self, side):
        self.items = list(zip(pictures(side), Y, DOMAINS, strict=True))

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for number, (picture, y, domain) in enumerate(Items(72).items):
        (place := root / domain / ("cat", "dog")[y]).mkdir(parents=True, exist_ok=True)
        picture.save(place / f"{number}.png")
    return root


def test_the_winner_is_named_saved_and_needs_no_second_choice(folder, tmp_path, monkeypatch):
    command = ["train", "hduva", "--data", folder, "--test-domain", "c", "--out", tmp_path / "run"]
    result = CliRunner().invoke(main, [*map(str, command), "--epochs", "2"])
    assert "Encoder: corner.py:corner, frozen. On held-out source domains" in result.stdout
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert config["encoder_choice"]["scores"]["pretrained"] == 1
    assert config["data_shape"] == [3, 70, 70] and "/" not in str(config["encoder_choice"])

    monkeypatch.setenv("PYRO_DG_PRETRAINED", "none")
    predictions = pyro_dg.load(tmp_path / "run", trust_code=True).predict(folder / "c")
    assert predictions.topics.shape == (20, 3) and np.isfinite(predictions.novelty).all()
    (tmp_path / "run/metrics.json").unlink()
    assert pyro_dg.resume(tmp_path / "run", trust_code=True).settings.method.freeze
    command = ["generate", str(tmp_path / "run"), "--trust-code", "--out", str(tmp_path / "x.png")]
    assert "--backbone compact" in CliRunner().invoke(main, command).stderr


def test_the_compact_encoder_is_kept_where_it_is_better(monkeypatch):
    monkeypatch.setattr(encoder_probe, "STEPS", (50, 50))
    experiment = toys.prepare("erm", data=arrays(cue="brightness"))
    assert experiment.settings.method.backbone == "compact"
    assert experiment.encoder_choice.scores["compact"] > 0.8


def test_the_probe_works_under_the_metadata_routing_that_skada_turns_on():
    with sklearn.config_context(enable_metadata_routing=True):
        assert toys.prepare("erm", data=arrays()).encoder_choice.scores["pretrained"] == 1


def test_a_gain_within_its_error_is_a_tie(monkeypatch):
    monkeypatch.setattr(EncoderProbe, "hits_of_compact", lambda *_: np.arange(40) < 20)
    monkeypatch.setattr(EncoderProbe, "hits_of_features", lambda *_: np.arange(40) >= 18)
    choice = toys.prepare("erm", data=arrays()).encoder_choice
    assert choice.settings == {"backbone": "compact"} and "tie" in choice.reason


@pytest.mark.parametrize(("right", "augment"), [(30, ("flips", "stain")), (10, ())])
def test_augmentation_is_kept_where_it_gains(right, augment, monkeypatch):
    def hits(probe, augment, device):
        return np.arange(40) < (right if augment else 20)

    monkeypatch.setattr(EncoderProbe, "hits_of_compact", hits)
    monkeypatch.setattr(EncoderProbe, "hits_of_features", lambda *_: np.zeros(40, bool))
    experiment = toys.prepare("erm", data=arrays(), cross_validate=True)
    assert experiment.settings.data.preprocessing.augment == augment
    tried = [tuple(candidate.settings["augment"]) for candidate in candidates_for(experiment)]
    assert tried == [augment, ("crops", "colour")]
    assert not toys.prepare("erm", data=arrays(), augment=()).settings.data.preprocessing.augment


def test_neither_the_test_domain_nor_the_seed_has_a_say():
    x = images()
    x[DOMAINS == "c"] = images(cue="brightness")[DOMAINS == "c"]
    other = pyro_dg.from_arrays(x, np.where(DOMAINS == "c", 1 - Y, Y), DOMAINS)
    first, second = toys.prepare("erm", data=arrays()), toys.prepare("erm", data=other, seed=1)
    assert first.encoder_choice == second.encoder_choice
    assert first.settings.method.freeze and first.examples.shape == (3, 12, 12)


@pytest.mark.parametrize(
    "settings", [{"backbone": "compact"}, {"preset": "paper"}, {"decoder_size": 16}]
)
def test_a_setting_wins(settings):
    experiment = toys.prepare(data=arrays(side=16), **settings)
    assert experiment.encoder_choice is None
    assert experiment.settings.method.backbone == settings.get("preset", "compact")


def test_a_named_set_keeps_its_protocol():
    assert pyro_dg.prepare("erm", "digits").encoder_choice is None


def test_without_the_pretrained_encoder_the_run_says_what_it_had_to_use(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRO_DG_PRETRAINED", f"{tmp_path}/absent.py:net")
    said = toys.train(tmp_path / "run", "erm", data=arrays()).config.chosen_encoder
    assert said.startswith("compact. The pretrained encoder could not be loaded")


def test_init_from_passes_its_encoder_on(tmp_path):
    toys.train(tmp_path / "run", "erm", data=arrays())
    other = arrays(cue="brightness")
    assert toys.prepare("erm", data=other, init_from=tmp_path / "run").settings.method.freeze


class OnPixels(ERMModel):
    def forward(self, batch):
        torch.nn.functional.avg_pool2d(batch.x.flatten(0, 1), 2)
        super().forward(batch)


def test_each_method_gets_what_it_can_train_on():
    class Plain(BUILT_IN_METHODS["erm"]):
        pass

    class Pooling(Plain):
        model = OnPixels

    assert toys.prepare(Plain, data=arrays()).settings.method.freeze
    assert toys.prepare(Pooling, data=arrays()).settings.method.backbone == "compact"
    jigen = toys.prepare("jigen", data=arrays()).settings
    assert jigen.method.is_pretrained and not jigen.method.freeze and jigen.training.epochs == 2
    assert "5 bands" in toys.prepare("erm", data=arrays(channels=5)).encoder_choice.reason
    with pytest.raises(InputError, match="two training domains"):
        toys.prepare("coral", data=arrays(), source_domains="a")


@pytest.mark.parametrize("form", ["files", "pictures", "arrays"])
def test_the_sample_has_the_pixels_that_training_will_have(form, folder):
    data = {"files": folder, "pictures": Items(72), "arrays": arrays(side=72)}[form]
    dataset, rows = sniff(data), np.array([41, 3])
    sample = in_detail(data, dataset.examples.take(rows), dataset.schema, 70)
    whole = sniff(data, data_settings(image_size=70)).examples
    np.testing.assert_array_equal(sample.inputs(), whole.inputs(rows))


def test_a_stream_is_read_once():
    class Once(IterableDataset):
        items = iter(Items(12).items)

        def __iter__(self):
            return self.items

    assert toys.prepare("erm", data=Once()).settings.method.freeze


def test_the_probe_holds_out_the_largest_units_that_it_can(monkeypatch):
    monkeypatch.setattr(encoder_probe, "SAMPLE", 18)
    sources = arrays()
    probe = EncoderProbe.of(sources)
    assert probe.held_out == "domains" and len(set(zip(probe.folds, sources.d, strict=True))) == 3
    assert np.bincount(probe.sample.y * 3 + probe.sample.d).tolist() == [3] * 6

    patients = (np.arange(60) % 10).astype(str)
    probe = EncoderProbe.of(replace(sources, d=sources.y, groups=patients))
    assert probe.held_out == "groups" and len(set(zip(probe.folds, patients, strict=True))) == 10
    assert EncoderProbe.of(sources.take(slice(2))) is None


def test_a_number_is_probed_by_its_r2():
    x, shade = images(), np.random.default_rng(1).integers(50, 200, len(Y))
    x[:, :, :2, :2] = shade[:, None, None, None]
    choice = toys.prepare(
        "erm", data=pyro_dg.from_arrays(x, 1e6 + shade / 7, DOMAINS)
    ).encoder_choice
    assert choice.settings["freeze"] and "an R2 of" in choice.reason
    assert choice.scores["pretrained"] > 0.95 and choice.scores["compact"] < 0.3
