import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pyro_dg.datasets.examples import names_of
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.reading import (
    load,
    new_inputs,
)

CHANNELS = {"feature_columns": "x,y,z"}


def recording(rows=40, first=0, **columns):
    """Each value of x tells its row."""
    steps = np.arange(rows)
    x = first + steps + (steps % 2) / 4
    return pd.DataFrame({"time": steps / 50, "x": x, "y": -x, "z": steps % 3} | columns)


def save(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def read(source, **settings):
    return load(source, **{"window_length": 10} | settings)


def starts(examples):
    return examples.inputs()[:, 0, 0].astype(int).tolist()


def labels(examples):
    return names_of(examples.y, examples.classes).tolist()


def test_windows_stop_at_a_change_of_label(tmp_path):
    path = save(recording(activity=["walk"] * 23 + ["run"] * 17), tmp_path / "a.csv")
    dataset = read(path)
    examples = dataset.examples
    assert (examples.shape, examples.features) == ((3, 10), ("x", "y", "z"))
    assert (dataset.label_column, dataset.left_out) == ("activity", {"time": "the time"})
    assert starts(examples) == [0, 5, 10, 23, 28]
    assert labels(examples) == ["walk"] * 3 + ["run"] * 2
    assert examples.paths[3] == f"{path}#24-33"
    assert examples.inputs()[1, 2].tolist() == [2, 0, 1] * 3 + [2]


@pytest.mark.parametrize(
    ("parts", "groups"),
    [
        ([recording(15), recording(15, 100)], 2),  # the clock starts again
        ([recording(15, trial=1), recording(15, 100, trial=2, time=np.arange(15, 30) / 50)], 2),
        ([recording(15), recording(15, 100, time=np.arange(90, 105) / 50)], 1),  # a pause
    ],
)
def test_windows_stop_where_a_recording_does(parts, groups):
    examples = read(pd.concat(parts).assign(label="a")).examples
    assert starts(examples) == [0, 5, 100, 105]
    assert (len(set(examples.groups)), examples.features) == (groups, ("x", "y", "z"))


@pytest.mark.parametrize("order", ["taking turns", "newest first", "shuffled"])
def test_the_order_of_the_rows_does_not_matter(order):
    frame = pd.concat(
        [recording(machine_id=1, label="a"), recording(40, 100, machine_id=2, label="b")]
    )
    mixed = frame.sort_values("time", ascending=order != "newest first", kind="stable")
    examples = read(mixed.sample(frac=1, random_state=0) if order == "shuffled" else mixed).examples
    assert sorted(starts(examples)) == [*range(0, 31, 5), *range(100, 131, 5)]
    assert (np.diff(examples.inputs()[:, 0]) > 0).all()


def test_folders_give_domain_and_label_and_no_split_divides_a_recording(tmp_path):
    for number in range(24):
        place = tmp_path / "data" / "pqr"[number % 3] / ("ok", "worn")[number % 2]
        frame = recording(30, 100 * number)
        save(frame[frame.columns[::-1]] if number == 7 else frame, place / f"take{number // 6}.csv")
    (tmp_path / "data" / "README.txt").write_text("Pumps")
    dataset = read(tmp_path / "data", test_domains="r", val_fraction=0.25, **CHANNELS)
    assert (dataset.examples.classes, dataset.examples.domains) == (("ok", "worn"), ("p", "q", "r"))
    assert (dataset.examples.inputs()[:, 0] >= 0).all()  # the columns are matched by name
    splits = split(dataset.examples, dataset.settings.split, 0)
    files = [{s // 100 for s in starts(part)} for part in (splits.train, splits.val, splits.test)]
    assert [len(part) for part in files] == [12, 4, 8]
    assert len(set.union(*files)) == 24

    packed = shutil.make_archive(tmp_path / "moved", "zip", tmp_path / "data")
    assert fingerprint(read(packed, **CHANNELS).examples) == fingerprint(dataset.examples)


@pytest.mark.parametrize(
    ("names", "settings", "domains"),
    [
        (["ann.csv", "bob.csv"], {}, ("ann", "bob")),
        (["ann/1.txt", "bob/1.txt"], {}, ("ann", "bob")),
        (["n/ann/1.csv", "s/bob/1.csv"], {"folders": "domain,group"}, ("n", "s")),
    ],
)
def test_beside_a_label_column_files_or_folders_are_domains(tmp_path, names, settings, domains):
    for number, name in enumerate(names):
        save(recording(first=100 * number, label=["a"] * 20 + ["b"] * 20), tmp_path / name)
    examples = read(tmp_path, **settings).examples
    assert (examples.classes, examples.domains) == (("a", "b"), domains)


def test_another_rate_is_resampled_in_training_and_in_prediction(tmp_path):
    def wave(rate):
        time = np.arange(4 * rate) / rate
        return pd.DataFrame({"Time (s)": time, "v": 9 + np.sin(2 * np.pi * time), "label": "a"})

    for name, rate in (("a", 50), ("b", 50), ("c", 125)):
        save(wave(rate), tmp_path / f"{name}.csv")
    dataset = read(tmp_path, window_length=50, window_step=50)
    x = dataset.examples.inputs()
    assert x.shape == (12, 1, 50)
    assert x[9] == pytest.approx(x[1], abs=0.01)
    (new,) = new_inputs(wave(20), dataset.schema)
    assert new.inputs()[1] == pytest.approx(x[1], abs=0.01)


def test_short_gaps_are_filled_and_long_ones_are_not_crossed(caplog):
    frame = recording(label="a")
    frame.loc[[4, *range(15, 20)], "x"] = np.nan
    examples = read(frame).examples
    assert starts(examples) == [0, 5, 20, 25, 30]
    assert examples.inputs()[0, 0, 4] == 4.25
    assert "Left out 5 rows, the first at DataFrame, line 16" in caplog.text


def test_overlap_costs_no_memory():
    frame = recording(20_000, label="a")
    tracemalloc.start()
    examples = read(frame, window_length=2000, window_step=10).examples
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(examples) == 1801
    assert peak < len(examples) * 3 * 2000 * 4 / 5


def test_prediction_needs_only_the_channels_and_groups_windows_by_recording(tmp_path):
    schema = read(recording(label="a")).schema
    for name in ("a/one.csv", "b/two.csv"):
        save(recording(15, note="fine")[["note", "z", "y", "x"]], tmp_path / name)
    chunks = new_inputs(tmp_path, schema)
    assert [starts(chunk) for chunk in chunks] == [[0, 5], [0, 5]]
    assert [labels(chunk) for chunk in chunks] == [["a", "a"], ["b", "b"]]
    assert len({group for chunk in chunks for group in chunk.groups}) == 2
    with pytest.raises(InputError, match="lacks the channels 'z', which the run needs"):
        new_inputs(recording().drop(columns="z"), schema)


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        (recording(), {"window_length": 41}, "41 time steps fits into no recording.* has 40"),
        (recording().drop(columns="z"), {}, "has the channels x, y, but .* has x, y, z"),
        (recording(z=[1] * 30 + [None] * 10), {}, "differ in length: 'z' .* 10 rows .* line 32"),
        (recording(time=np.arange(40) * 20), {}, "one unit"),
        (recording(), {"folders": "domain"}, "names no class"),
    ],
)
def test_bad_recordings_are_refused(tmp_path, second, settings, message):
    save(recording(first=1), tmp_path / "ok" / "1.csv")
    save(second, tmp_path / "worn" / "2.csv")
    with pytest.raises(InputError, match=message):
        read(tmp_path, **settings)


def test_a_recording_without_labels_is_refused():
    with pytest.raises(InputError, match=r"no labels.*label_column"):
        read(recording())


PAUSED = pd.Timestamp("2024-01-30") + pd.to_timedelta(np.r_[0:15, 300_000:300_025], "s")


@pytest.mark.parametrize(
    "frame",
    [
        recording(time=PAUSED.strftime("%d.%m.%Y %H:%M:%S")),
        recording(time=np.r_[0:7, np.nan, 8:15, 900:925]),
        recording().drop(columns="time").set_axis(PAUSED),
        recording(t_ms=np.r_[0:15, 900:925]).drop(columns="time"),
    ],
)
def test_a_pause_is_found_in_every_form_of_time(frame):
    examples = read(frame.assign(label="a")).examples
    assert (examples.features, starts(examples)) == (("x", "y", "z"), [0, 5, 15, 20, 25, 30])


def test_machines_that_take_turns_at_equal_times_are_not_mixed():
    machines = [recording(20, first, machine=name) for first, name in ((0, "M1"), (100, "M2"))]
    frame = pd.concat(machines).sort_values("time", kind="stable").assign(label="a")
    assert starts(read(frame.reset_index(drop=True)).examples) == [0, 5, 10, 100, 105, 110]


def test_a_brief_class_is_not_lost():
    frame = recording(620, label=["walk"] * 300 + ["fall"] * 20 + ["walk"] * 300)
    examples = load(frame, kind="signal", **CHANNELS).examples
    assert (examples.shape, examples.classes) == ((3, 20), ("fall", "walk"))
    with pytest.raises(InputError, match=r"no stretch of fall.*window_length=20.*labels=fall"):
        read(frame, window_length=50, **CHANNELS)
    assert read(frame, window_length=50, unknown_labels="fall", **CHANNELS).schema.classes == (
        "walk",
    )
