import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.datasets.settings import PreprocessingSettings
from pyro_dg.kinds import KINDS, signal_pictures
from pyro_dg.kinds.recipe import Inputs
from pyro_dg.kinds.signal_scaling import ChannelScaler, SpectrogramScaler
from pyro_dg.nets.spectrum import BandPowers
from pyro_dg.zoo import BUILT_IN, METHODS
from tests import toys

X, Y, DOMAINS = toys.toy_arrays("signals")
NEEDS = {name: METHODS[name]().needs() for name in sorted(BUILT_IN & set(METHODS))}
NAMES = [name for name, needs in NEEDS.items() if not (needs.images or needs.vectors)]


def logits(experiment):
    return experiment.predictor.outputs(experiment.splits.test, labels_only=True).logits


@pytest.fixture(scope="module", params=[False, True], ids=["samples", "spectrogram"])
def run(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("signals") / "run"
    return toys.train(
        out,
        "hduva",
        "signals",
        spectrogram=request.param,
        epochs=8,
        latent_dim=8,
        learning_rate=0.02,
    )


def test_a_saved_run_predicts_an_unseen_domain(run):
    predictions = pyro_dg.load(run.path).predict(X[DOMAINS == "c"])
    assert np.mean(predictions.labels == Y[DOMAINS == "c"]) == run.metrics["test"]["accuracy"] > 0.8


def test_a_run_generates_signals(run):
    generated = pyro_dg.inspect(run.path, data=toys.toy("signals")).generate(X[:3])
    assert generated.shape == (3, 2, *run.model.problem.x_shape)
    assert KINDS["signal"].picture(generated).shape[:3] == (3, 2, 3)


@pytest.mark.parametrize("method", NAMES)
def test_every_method_is_set_up_on_signals(method):
    # Setting up runs each phase on a batch, and checks its sites and gradients.
    experiment = toys.prepare(method, "signals")
    assert logits(experiment).shape == (24, 6 if method == "mixed" else 2)


@pytest.mark.parametrize("spectrogram", [False, True])
@pytest.mark.parametrize("shape", [(1, 2), (3, 1001)])
def test_any_shape_can_be_trained(shape, spectrogram):
    x = np.random.default_rng(0).normal(size=(len(Y), *shape))
    data = pyro_dg.from_arrays(x, Y, DOMAINS, kind="signal")
    experiment = toys.prepare(data=data, spectrogram=spectrogram)
    assert np.isfinite(logits(experiment)).all()


def test_sound_gets_the_spectrogram():
    for is_sound in (False, True):
        preset = METHODS["erm"].preset(
            "default", Inputs((1, 4000), 100, kind="signal", is_sound=is_sound)
        )
        assert preset["spectrogram"] == is_sound


def test_band_powers_find_a_tone_and_export_alike(monkeypatch):
    powers = BandPowers(8000)
    tones = 5 + torch.sin(
        torch.tensor([200, 1000, 3500])[:, None, None] * torch.arange(8000) * np.pi / 4000
    )
    found = powers(tones)
    mels = 33 * np.log1p(np.array([200, 1000, 3500]) / 700) / np.log1p(4000 / 700) - 1
    assert found.mean(3).argmax(2).ravel().tolist() == mels.round().tolist()
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    torch.testing.assert_close(powers(tones), found, rtol=1e-3, atol=1e-5)


def test_scaling_ignores_a_wild_value_and_survives_a_dead_channel():
    x = np.stack([X[:, 0] * 1e-5, np.full_like(X[:, 0], 7)], 1)
    expected = x[:, 0].std()
    x[0, 0, 0] = -9999
    scaler = ChannelScaler(x.shape[1:], 1)
    scaler.fit(pyro_dg.from_arrays(x, kind="signal"), PreprocessingSettings())
    assert scaler.scale.ravel().tolist() == pytest.approx([expected, 1], rel=0.01)
    assert scaler.views(torch.tensor(x))[0].abs().max() == 20


@pytest.mark.parametrize("scaler", [ChannelScaler, SpectrogramScaler])
@pytest.mark.parametrize("name", KINDS["signal"].augmentations)
def test_each_augmentation_draws_for_each_signal_and_leaves_the_clean_copy(scaler, name):
    torch.manual_seed(0)
    views, same = scaler(X.shape[1:], 1).views, torch.tensor(X[:1]).expand(32, -1, -1)
    clean, unchanged = views(same)
    x, changed = views(same, [name])
    assert torch.equal(clean, unchanged)
    assert torch.equal(x, clean)
    assert len(changed.flatten(1).unique(dim=0)) > 1
    assert torch.corrcoef(torch.stack([changed.mean(0).ravel(), x[0].ravel()]))[0, 1] > 0.5


def test_a_trace_rises_with_its_signal_and_all_share_a_scale():
    ramps = np.linspace(0, 1, 50) * np.array([1, 0.5])[:, None, None]
    is_inked = signal_pictures.draw(ramps)[:, 0] < 0.5
    assert is_inked[:, :, -1].argmax(1) == pytest.approx([0, 48], abs=2)
    assert is_inked[:, :, 2].argmax(1) == pytest.approx([94, 94], abs=2)


def test_a_stretch_of_codes_gets_a_note(caplog):
    x = np.random.default_rng(0).normal(size=(8, 2, 40)).astype(np.float32)
    scaler = ChannelScaler((2, 40), 1)
    scaler.fit(pyro_dg.from_arrays(x, kind="signal"), PreprocessingSettings())
    x[3, 1, 10:20], x[5, 0, 0] = -9999, -9999
    list(scaler.noting_oddities([pyro_dg.from_arrays(x, kind="signal")], "the inputs"))
    assert "1 signals have a channel far outside the training range, such as 3." in caplog.text
