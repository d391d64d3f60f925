import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.reading import read
from pyro_dg.datasets.signals.resampling import resampled, resampled_in_blocks
from pyro_dg.errors import InputError
from pyro_dg.runs.migrations.readers import earlier_schema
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
    tone(tmp_path / "bob" / "high" / "3.WAV", 1200, seconds=0.4, rate=4000)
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


def test_a_somewhat_long_sound_gives_its_loudest_part(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.r_[np.zeros(700), np.full(100, 0.5), np.zeros(90)], 8000)
    (examples,) = new_inputs(tmp_path, schema_of("signal", (1, 100), sample_rate=8000))
    assert (examples.inputs() == 0.5).all()


def test_with_a_step_a_sound_is_a_group_of_windows(folder):
    tone(folder / "bob" / "high" / "3.WAV", 1200, seconds=2, rate=4000)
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


def wave(hertz, rate, seconds=0.1, size=0.3, seed=0):
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    return size * np.sin(2 * np.pi * hertz * time + rng.uniform(0, 6)) + rng.normal(
        0, 0.003, len(time)
    )


def save(path, samples, rate, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.transpose(samples), rate, subtype)
    return path


def two_classes(folder, rate, make, count=6):
    """`make` takes the class, 0 or 1, and a seed."""
    for number in range(2 * count):
        save(folder / "ab"[number % 2] / f"{number}.wav", make(number % 2, number), rate)
    return folder


def peaks(examples, rate, above=0):
    x = examples.inputs()[:, 0]
    hertz = np.fft.rfftfreq(x.shape[1], 1 / rate)
    return hertz[(np.abs(np.fft.rfft(x)) * (hertz > above)).argmax(1)].round(-1).tolist()


def flags(source, schema):
    return Examples.joined(new_inputs(source, schema)).flags_or_blanks.tolist()


def test_one_file_does_not_lower_the_rate_and_what_lacks_the_band_is_marked(tmp_path):
    data = two_classes(
        tmp_path / "data", 16_000, lambda y, n: wave((5000, 6500)[y], 16_000, seed=n)
    )
    narrow = save(data / "a" / "phone.wav", wave(500, 8000), 8000)
    dataset = load(data)
    assert dataset.schema.sample_rate == 16_000
    assert peaks(dataset.examples, 16_000) == [5000] * 6 + [500] + [6500] * 6
    assert flags(narrow, dataset.schema) == ["outside band"]
    for hertz, flag in ((5000, ""), (15_000, "outside band")):
        new = save(tmp_path / "new.wav", wave(hertz, 44_100), 44_100)
        assert flags(new, dataset.schema) == [flag]


@pytest.mark.parametrize("hum", [0, 0.8])
def test_ultrasonic_calls_keep_their_band(tmp_path, hum):
    def call(y, seed):
        return wave((25_000, 45_000)[y], 192_000, size=0.05, seed=seed) + wave(
            100, 192_000, size=hum
        )

    dataset = load(two_classes(tmp_path, 192_000, call, count=2))
    assert dataset.schema.sample_rate == 128_000
    assert peaks(dataset.examples, 128_000, above=200) == [25_000] * 2 + [45_000] * 2


def test_a_high_band_is_kept_where_nothing_else_tells_the_classes_apart(tmp_path):
    def hiss(y, seed):
        spectrum = np.fft.rfft(np.random.default_rng(seed).normal(0, 0.1, 3200))
        return np.fft.irfft(spectrum * (np.arange(1601) < (1000, 1601)[y]))

    assert load(two_classes(tmp_path, 32_000, hiss, count=10)).schema.sample_rate == 32_000


def test_voices_over_hiss_stay_at_the_usual_rate_and_are_not_marked(tmp_path):
    def voice(y, seed):
        harmonics = sum(wave(k * (120, 210)[y], 44_100, size=0.2 / k, seed=k) for k in range(1, 60))
        return harmonics + np.random.default_rng(seed).normal(0, 0.05, 4410)

    schema = load(two_classes(tmp_path / "data", 44_100, voice, count=3)).schema
    assert schema.sample_rate == 16_000
    save(tmp_path / "new" / "phone.wav", wave(120, 8000), 8000)
    save(tmp_path / "new" / "hiss.wav", wave(120, 44_100, size=0.001), 44_100)
    assert flags(tmp_path / "new", schema) == ["", ""]


def test_the_recorder_does_not_tell_the_class(tmp_path):
    for number in range(12):
        rate = (8000, 16_000)[number % 2]
        save(tmp_path / str(rate) / f"{number}.wav", wave(500, rate, seed=number), rate)
    assert load(tmp_path).schema.sample_rate == 8000


def test_an_inverted_channel_does_not_cancel_the_other(tmp_path):
    two_classes(tmp_path, 8000, lambda y, n: np.outer([1, -1], wave((500, 900)[y], 8000, seed=n)))
    examples = load(tmp_path).examples
    assert examples.shape == (1, 800)
    assert examples.inputs().std(2) == pytest.approx(0.3 / 2**0.5, abs=0.01)
    earlier = earlier_schema("signal", 2, False)(kind="signal", shape=(1, 800), sample_rate=8000)
    assert np.abs(read(tmp_path, earlier).inputs()).max() < 1e-4


@pytest.mark.parametrize(
    ("gains", "rows"), [([[1, 0.3], [0.3, 1]], 2), ([[1, 1], [1, -1]], 3)], ids=["side", "polarity"]
)
def test_classes_that_differ_only_between_the_channels_are_kept(tmp_path, gains, rows):
    data = two_classes(
        tmp_path / "data", 8000, lambda y, n: np.outer(gains[y], wave(300, 8000, seed=n))
    )
    dataset = load(data)
    assert dataset.examples.shape == (rows, 800)
    sizes = dataset.examples.inputs()[:, -1].std(1)
    assert 2 * sizes[:6].max() < sizes[6:].min()
    samples, _ = soundfile.read(data / "a" / "0.wav")
    assert np.array_equal(
        new_inputs(samples, dataset.schema)[0].inputs()[0], dataset.examples.inputs()[0]
    )
    assert flags(save(tmp_path / "mono.wav", wave(300, 8000), 8000), dataset.schema) == [
        "other channels"
    ]


@pytest.mark.parametrize(("other_hertz", "rows"), [(0, 1), (1500, 2)])
def test_one_sound_is_mixed_wherever_the_microphones_stand(tmp_path, other_hertz, rows):
    def sweep(y, n):
        """Only the order in time tells the classes apart, which the survey cannot see."""
        voice = np.r_[wave(400, 8000, seed=n), wave(800, 8000, seed=n)][:: 1 - 2 * y]
        other = wave(other_hertz, 8000, 0.2, seed=n) if other_hertz else np.roll(voice, 2)
        return np.array([[1, 0.2], [0.5, 1], [1, 0]][n // 8])[:, None] * [voice, other]

    assert load(two_classes(tmp_path, 8000, sweep, count=12)).examples.shape == (rows, 1600)


def with_a_bang(hertz, seconds, bang=2000, seed=0):
    samples = wave(hertz, 8000, seconds, size=0.02, seed=seed)
    samples[800:1600] = wave(bang, 8000, size=0.9, seed=seed)
    return samples


def test_a_long_sound_is_judged_by_windows(tmp_path):
    data = two_classes(tmp_path / "data", 8000, lambda y, n: wave((500, 900)[y], 8000, seed=n), 10)
    long = save(data / "a" / "long.wav", with_a_bang(500, 10), 8000)
    dataset = load(data)
    for source in (long, soundfile.read(long)[0]):
        windows = Examples.joined(new_inputs(source, dataset.schema))
        assert peaks(windows, 8000) == [500, 2000] + [500] * 98
        assert windows.paths[1].endswith("#801-1600")
        assert len(set(windows.groups)) == 1
    parts = dataset.examples.take(dataset.examples.groups == "a/long.wav")
    assert peaks(parts, 8000) == [2000] + [500] * 15


@pytest.mark.parametrize("hiss", [0, 0.02])
def test_the_silence_around_a_sound_has_no_say(tmp_path, hiss):
    data = two_classes(tmp_path / "data", 8000, lambda y, n: wave((500, 900)[y], 8000, seed=n), 2)
    samples = np.random.default_rng(0).normal(0, hiss, 16_000)
    samples[2400:3200] += wave(900, 8000)
    (windows,) = new_inputs(samples, load(data).schema)
    assert (peaks(windows, 8000), windows.paths.tolist()) == ([900], ["0#2401-3200"])


def test_training_takes_the_loudest_part_only_if_it_tells_the_class(tmp_path):
    two_classes(tmp_path / "rest", 8000, lambda y, n: with_a_bang((500, 900)[y], 0.5, seed=n))
    examples = load(tmp_path / "rest", window_length=800).examples
    assert peaks(examples, 8000)[:5] == [500, 2000, 500, 500, 500]
    two_classes(tmp_path / "bang", 8000, lambda y, n: with_a_bang(300, 0.5, (500, 900)[y], n))
    examples = load(tmp_path / "bang", window_length=800).examples
    assert peaks(examples, 8000) == [500] * 6 + [900] * 6
    assert names_of(examples.y, examples.classes).tolist() == ["a"] * 6 + ["b"] * 6


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32", "IMA_ADPCM", "ULAW"])
def test_telephone_codecs_are_read(tmp_path, subtype):
    for name, hertz in (("a", 400), ("b", 1000)):
        save(tmp_path / name / "1.wav", wave(hertz, 8000, 0.48), 8000, subtype)
    assert peaks(load(tmp_path).examples, 8000) == [400, 1000]


def test_any_error_of_the_decoder_names_the_file(folder, monkeypatch):
    def fail(*_, **__):
        raise ValueError("no such codec")

    monkeypatch.setattr(soundfile.SoundFile, "read", fail)
    with pytest.raises(InputError, match=r"1\.wav is unreadable \(no such codec\)"):
        load(folder)


@pytest.mark.parametrize("ratio", [Fraction(160, 441), Fraction(2), Fraction(1, 12), Fraction(1)])
def test_blocks_leave_no_seam(ratio):
    x = np.random.default_rng(0).normal(size=(2, 9000)).astype(np.float32)
    joined = resampled_in_blocks(iter(np.split(x, [100, 2000, 5000, 8990], axis=1)), ratio)
    np.testing.assert_allclose(joined[:, 25:-25], resampled(x, ratio)[:, 25:-25], atol=1e-3)


def test_a_long_file_is_never_in_memory_at_its_own_rate(tmp_path):
    second = (wave(500, 192_000, 1) * 2**15).astype(np.int16)
    path = save(tmp_path / "a.wav", np.tile(second, 60), 192_000)
    schema = schema_of("signal", (1, 800), sample_rate=8000, clip_seconds=0.1)
    new_inputs(save(tmp_path / "b.wav", second, 192_000), schema)  # imports
    tracemalloc.start()
    chunks = new_inputs(path, schema)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(map(len, chunks)) == 600
    assert peak < 60 * 192_000 * 4
