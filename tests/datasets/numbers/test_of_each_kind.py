import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from pyro_dg.errors import InputError
from tests.datasets.reading import load, new_inputs, read_again

RNG = np.random.default_rng(0)
AGES = RNG.uniform(20, 80, 24).round(2)


def engines(lives=(60, 70, 81, 90)):
    parts = [
        pd.DataFrame({"engine": n, "cycle": np.arange(life) + 1, "RUL": np.arange(life)[::-1]})
        for n, life in enumerate(lives)
    ]
    frame = pd.concat(parts, ignore_index=True)
    noise = np.random.default_rng(0).normal(size=(2, len(frame)))
    return frame.assign(heat=(noise[0] - frame["RUL"] / 20).round(2), hum=noise[1].round(2))


def last_rows(examples):
    return [int(path.rpartition("-")[2]) - 1 for path in examples.paths]


def test_a_window_takes_the_number_of_its_last_row():
    frame = engines()
    dataset = load(frame, window_length=20, window_step=7)
    examples, rows = dataset.examples, last_rows(dataset.examples)
    assert examples.values.tolist() == frame["RUL"][rows].tolist()
    heat = examples.inputs()[:, examples.features.index("heat"), -1]
    assert np.allclose(heat, frame["heat"][rows])
    assert (examples.values == 0).sum() == len(set(examples.groups)) == 4
    assert np.array_equal(read_again(frame, dataset).values, examples.values)


def test_a_recording_to_predict_has_a_window_at_its_latest_row():
    schema = load(engines(), window_length=20, window_step=7).schema
    (new,) = new_inputs(engines([45]).drop(columns="RUL"), schema)
    assert last_rows(new) == [23, 30, 37, 44]


def test_a_few_measured_rows_each_end_a_window():
    frame = engines()
    frame["RUL"] = (frame["RUL"] + RNG.random(len(frame))).where(frame["cycle"] % 25 == 0)
    examples = load(frame, window_length=20).examples.labelled()
    assert last_rows(examples) == np.flatnonzero(frame["RUL"].notna()).tolist()
    assert examples.values.tolist() == frame["RUL"].dropna().tolist()


def test_a_channel_that_is_the_number_in_another_unit_is_left_out():
    dataset = load(engines().eval("hours_left = 1.5 * RUL"), window_length=20)
    assert dataset.left_out["hours_left"] == "the label in other words"
    assert {"heat", "hum"} <= set(dataset.examples.features)


def test_a_unit_in_a_recording_is_refused():
    frame = engines()
    with pytest.raises(InputError, match="has a unit"):
        load(frame.assign(RUL=frame["RUL"].astype(str) + " h"), window_length=20)


def write_image(path, age):
    Image.fromarray(RNG.integers(int(age), 2 * int(age), (8, 8), np.uint8)).save(path)


@pytest.mark.parametrize(("shows_age", "outcome"), [(True, "number"), (False, "class")])
def test_numbered_folders_are_classes_unless_the_images_follow_them(shows_age, outcome, tmp_path):
    for n, age in enumerate(np.random.default_rng(0).normal(45, 7, 200).round().astype(int)):
        (tmp_path / str(age)).mkdir(exist_ok=True)
        write_image(tmp_path / f"{age}/{n}.png", age if shows_age else 45)
    assert load(tmp_path).examples.outcome == outcome


def write_sound(path, age):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(path, np.sin(np.arange(800) * age / 100) / 2, 8000)


@pytest.mark.parametrize(("suffix", "write"), [("png", write_image), ("wav", write_sound)])
def test_a_manifest_gives_files_their_numbers(suffix, write, tmp_path):
    names = [f"{n}.{suffix}" for n in range(len(AGES))]
    for name, age in zip(names, AGES, strict=True):
        write(tmp_path / name, age)
    manifest = pd.DataFrame({"path": names, "label": AGES})
    manifest.to_csv(path := tmp_path / "ages.csv", sep=";", decimal=",", index=False)
    examples = load(path).examples
    found = dict(zip((p.rpartition("/")[2] for p in examples.paths), examples.values, strict=True))
    assert (examples.outcome, found) == ("number", dict(zip(names, AGES, strict=True)))


@pytest.mark.parametrize(("shape", "kind"), [((5,), "vector"), ((2, 16), "signal")])
def test_array_files_and_torch_datasets_have_numbers(shape, kind, tmp_path):
    x = RNG.normal(size=(len(AGES), *shape)).astype(np.float32)
    np.savez(path := tmp_path / "ages.npz", x=x, y=AGES)
    items = torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(AGES))
    for source in (path, items):
        examples = load(source, kind=kind).examples
        assert (examples.outcome, examples.values.tolist()) == ("number", AGES.tolist())
