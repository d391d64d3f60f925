import numpy as np
import pandas as pd
import pytest
import torch

from pyro_dg import from_arrays
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.reading import load, new_inputs, read_again

RNG = np.random.default_rng(0)
ROWS = np.arange(480)
Y, TAKE = ROWS // 60 % 2, ROWS // 60
FRAME = pd.DataFrame({"v": RNG.normal(size=480) * (1 + Y), "take": TAKE, "label": Y})
RISES = RNG.uniform(0.5, 1.5, 480).cumsum()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (10 * Y + 3, "it changes only with the label"),
        (np.roll(Y, 1), "it changes only with the label"),
        (np.where(ROWS % 60 // 4 == 7, np.nan, Y), "it changes only with the label"),
        (TAKE * 7, "it changes only with the label"),
        (ROWS, "it counts the rows"),
        (ROWS % 256, "it counts the rows"),
        (ROWS % 16, "it counts the rows"),
        (RISES, "it runs on like a clock"),
        (100 - ROWS // 20, "it runs on like a clock"),
    ],
)
def test_what_measures_nothing_is_no_channel_unless_it_is_named(values, reason):
    frame = FRAME.assign(other=values)
    dataset = load(frame, window_length=20)
    assert (dataset.examples.features, dataset.left_out["other"]) == (("v",), reason)
    assert fingerprint(read_again(frame, dataset)) == fingerprint(dataset.examples)
    assert load(frame, window_length=20, feature_columns="v,other").examples.shape == (2, 20)


@pytest.mark.parametrize(
    "values",
    [
        10 * Y + RNG.normal(0, 0.01, 480),
        Y * RNG.normal(size=480),
        TAKE // 2,
        (1 + Y) * np.sqrt(ROWS % 60),
        ROWS // (5 + 5 * Y) % 2,
    ],
    ids=["a strong one", "off in one class", "a setting", "a heating curve", "a switch"],
)
def test_a_measurement_stays(values):
    assert load(FRAME.assign(other=values), window_length=20).examples.features == ("v", "other")


@pytest.mark.parametrize("clock", ["time", "Uhr"])
def test_a_cooling_curve_named_t_is_no_clock(clock):
    cooling = 20 + 50 * np.exp(-(ROWS % 60) / (20 + 60 * Y))
    frame = FRAME.assign(T=cooling, **{clock: 1.7e9 + ROWS / 50})[["T", clock, *FRAME]]
    examples = load(frame, window_length=60).examples
    assert examples.features == ("T", "v")
    np.testing.assert_allclose(examples.inputs()[:, 0].ravel(), cooling, rtol=1e-6)


def test_if_nothing_else_is_left_it_asks():
    with pytest.raises(InputError, match=r"v \(it changes only with the label\).*feature_columns"):
        load(FRAME.assign(v=Y), window_length=20)


@pytest.mark.parametrize("form", ["table", "array", "time first", "Dataset"])
def test_a_channel_on_a_large_offset_keeps_its_changes(form):
    small = np.random.default_rng(0).normal(size=(8, 2, 60)).cumsum(2)
    x, y = small + np.array([[1e9], [0]]), np.arange(8) % 2
    data = {
        "table": FRAME.assign(v=x[:, 0].ravel(), w=x[:, 1].ravel()),
        "array": from_arrays(x, y, kind="signal"),
        "time first": from_arrays(x.transpose(0, 2, 1), y, kind="signal"),
        "Dataset": torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y)),
    }[form]
    dataset = load(data, window_length=60)
    expected = x - np.array([[dataset.schema.offsets[0]], [0]])
    new = Examples.joined(new_inputs(data, dataset.schema))
    for examples in (dataset.examples, read_again(data, dataset), new):
        assert examples.inputs().dtype == np.float32
        np.testing.assert_allclose(examples.inputs(), expected, atol=1e-5)


def logged(maker, row, values):
    cells = ",".join(f"{value:.4f}" for value in values)
    return {
        "eeg": f"{row % 256},{cells},0,0,{1_700_000_000_000 + row // 2 * 8}",
        "toa5": f'"2024-03-05 10:00:{row / 10:04.1f}",{row},{cells}',
        "headerless": f"{1_700_000_000 + row / 100:.4f},{cells}",
    }[maker]


@pytest.mark.parametrize(
    ("maker", "head", "settings", "step"),
    [
        ("eeg", "%Raw EXG\nSample Index, a, b, c, Not Used, Not Used, Timestamp\n", {}, 4),
        (
            "toa5",
            '"TOA5","Rig"\n"TIMESTAMP","RECORD","a","b","c"\n"TS","RN","m","m","m"\n',
            {},
            0.1,
        ),
        ("headerless", "", {"header_row": 0}, 0.01),
    ],
)
def test_a_loggers_index_and_clock_are_no_channels(tmp_path, maker, head, settings, step):
    x = np.random.default_rng(0).normal(size=(2, 300, 3)).round(4)
    for name, rows in zip(("busy", "calm"), x, strict=True):
        (tmp_path / name).mkdir()
        lines = (logged(maker, row, values) for row, values in enumerate(rows))
        (tmp_path / name / "1.csv").write_text(head + "\n".join(lines))
    dataset = load(tmp_path, window_length=300, **settings)
    np.testing.assert_allclose(dataset.examples.inputs(), x.transpose(0, 2, 1), atol=1e-6)
    assert dataset.schema.time_step == pytest.approx(step)
