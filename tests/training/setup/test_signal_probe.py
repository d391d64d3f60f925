import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.nets.signals import TrendEncoder
from pyro_dg.training.setup import signal_probe
from pyro_dg.training.setup.experiment import prepare

RNG = np.random.default_rng(0)
Y, NOISE = RNG.random(120), RNG.normal(size=(120, 2, 16))


def signals(x, y=Y):
    return pyro_dg.from_arrays(x, y, kind="signal")


@pytest.mark.parametrize(
    ("x", "encoder"),
    [(NOISE + 3 * Y[:, None, None], "trends"), (NOISE * (0.1 + Y[:, None, None]), "both")],
)
def test_the_waveform_is_read_where_it_tells_of_the_number(x, encoder, monkeypatch):
    monkeypatch.setattr(signal_probe, "STEPS", 40)
    experiment = prepare("erm", signals(x))
    assert experiment.settings.method.signal_encoder == encoder
    assert experiment.settings.data.preprocessing.augment == ()


def test_nothing_is_tried_for_classes_or_against_a_setting():
    assert prepare("erm", signals(NOISE, Y > 0.5)).encoder_choice is None
    assert prepare("erm", signals(NOISE), signal_encoder="waveform").encoder_choice is None


def test_a_run_keeps_the_encoder_of_its_init_from(tmp_path):
    run = pyro_dg.train("erm", signals(NOISE), signal_encoder="both", epochs=1, out=tmp_path / "a")
    assert run.predict(NOISE[:3]).values.shape == (3,)
    later = prepare("erm", signals(NOISE[::-1] + 1), init_from=tmp_path / "a")
    assert later.settings.method.signal_encoder == "both"


def test_trends_are_a_lines_level_and_slope_and_the_last_samples_distance():
    line = 3 + 2 * torch.linspace(-1, 1, 30)
    assert torch.allclose(
        line @ TrendEncoder((1, 30)).weights, torch.tensor([3.0, 2, 0]), atol=1e-5
    )
