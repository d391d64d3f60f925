import numpy as np
import pytest

from pyro_dg.errors import InputError
from tests.datasets.reading import (
    load,
    new_inputs,
    schema_of,
)

soundfile = pytest.importorskip("soundfile")


def tone(path, hertz, seconds=0.25, rate=8000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
    soundfile.write(path, np.repeat(wave[:, None], channels, 1), rate)
    return path


def pitches(examples):
    x = examples.inputs()[:, 0]
    return (np.abs(np.fft.rfft(x)).argmax(1) * 8000 / x.shape[1]).tolist()


@pytest.fixture
def folder(tmp_path):
    tone(tmp_path / "ann" / "high" / "1.wav", 1000)
    tone(tmp_path / "ann" / "low" / "2.flac", 200, seconds=0.125, rate=44_100, channels=2)
    tone(tmp_path / "bob" / "high" / "3.WAV", 1200, seconds=2, rate=4000)
    return tmp_path


def test_rate_and_length_follow_from_the_sources(folder):
    dataset = load(folder, test_domains="bob")
    examples = dataset.examples
    assert (examples.classes, examples.domains) == (("high", "low"), ("ann", "bob"))
    assert (dataset.schema.sample_rate, examples.shape) == (8000, (1, 2000))
    assert pitches(examples) == [1000, 1200, 200]
    assert np.flatnonzero(examples.inputs()[2, 0])[[0, -1]] == pytest.approx([500, 1500], abs=2)
    (again,) = new_inputs(folder, dataset.schema)
    assert np.array_equal(again.inputs()[[0, 2, 1]], examples.inputs())
    assert (again.classes, again.domains) == (examples.classes, examples.domains)


def test_a_manifest_lists_sounds(folder):
    path = folder / "list.csv"
    path.write_text("clip,label,site\nann/high/1.wav,a,x\nann/low/2.flac,b,y\n")
    dataset = load(path)
    assert (pitches(dataset.examples), dataset.examples.domains) == ([1000, 200], ("x", "y"))
    (again,) = new_inputs(path, dataset.schema)
    assert pitches(again) == [1000, 200]


def test_a_long_sound_gives_its_loudest_part(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.r_[np.zeros(700), np.full(100, 0.5), np.zeros(90)], 8000)
    (examples,) = new_inputs(tmp_path, schema_of("signal", (1, 100), sample_rate=8000))
    assert (examples.inputs() == 0.5).all()


def test_with_a_step_a_sound_is_a_group_of_windows(folder):
    examples = load(folder, sample_rate=8000, window_length=2000, window_step=2000).examples
    assert np.unique(examples.groups, return_counts=True)[1].tolist() == [1, 1, 8]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda content: content[:1000], "cut short"),
        (lambda content: content[:44], "empty"),
        (lambda content: b"not a sound", "damaged"),
    ],
)
def test_a_damaged_file_is_named_or_left_out(folder, damage, reason):
    path = folder / "ann" / "high" / "1.wav"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"(?s)1\.wav is {reason}.*skip_unreadable"):
        load(folder)
    with pytest.raises(InputError, match=rf"1\.wav is {reason}"):
        list(new_inputs(folder, schema_of("signal", (1, 100), sample_rate=8000)))
    dataset = load(folder, skip_unreadable=True)
    assert (len(dataset.examples), [file.path for file in dataset.skipped]) == (2, [str(path)])
