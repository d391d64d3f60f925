import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from pyro_dg import from_arrays
from pyro_dg.errors import InputError
from tests.datasets.reading import (
    load,
    new_inputs,
    read_again,
    schema_of,
)

X = np.random.default_rng(0).normal(size=(6, 2, 40)).astype(np.float32)
Y = np.arange(6) % 2
SCHEMA = schema_of("signal", (2, 40))


def test_every_form_of_array_gives_the_same_signals(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=Y, domain=list("aabbcc"))
    dataset = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    for source in (from_arrays(list(X), Y, kind="signal"), dataset, tmp_path / "a.npz"):
        examples = load(source, kind="signal").examples
        assert (examples.kind, examples.y.tolist()) == ("signal", Y.tolist())
        assert np.array_equal(examples.inputs(), X)
    assert examples.domains == ("a", "b", "c")
    for inputs in (tmp_path / "a.npz", X, X.tolist(), list(torch.tensor(X)), examples):
        (read,) = new_inputs(inputs, SCHEMA)
        assert np.array_equal(read.inputs(), X)
    for one in (X[0], X[0].tolist()):
        assert np.array_equal(new_inputs(one, SCHEMA)[0].inputs(), X[:1])


def test_three_dimensions_stay_images_and_their_refusal_points_to_signals(tmp_path):
    assert from_arrays(X.clip(0, 1)).kind == "image"
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    for read in (
        lambda: from_arrays(X),
        lambda: load(tmp_path / "a.npz"),
        lambda: load(from_arrays(X.clip(0, 1)), kind="signal"),
    ):
        with pytest.raises(InputError, match=r'kind="?signal'):
            read()


def test_recordings_of_any_length_are_mirrored_or_cut():
    recordings = from_arrays([X[0], X[1, :, :25]], [0, 1], kind="signal")
    whole = load(recordings, kind="signal").examples.inputs()
    assert np.array_equal(whole[1, :, 25:], X[1, :, 24:9:-1])
    cut = load(recordings, window_length=20).examples
    assert (cut.y.tolist(), cut.groups.tolist()) == ([0, 0, 0, 1], ["0", "0", "0", "1"])
    assert np.array_equal(cut.inputs()[[2, 3]], [X[0, :, 20:], X[1, :, :20]])
    (new,) = new_inputs([X[0, :, :30], X[1, :, :25]], SCHEMA)
    assert np.array_equal(new.inputs()[1], whole[1])


@pytest.mark.parametrize(
    "scaled",
    [
        lambda x: x,
        lambda x: (x - x.mean(2, keepdims=True)) / x.std(2, keepdims=True),
        lambda x: x / np.abs(x).max((1, 2), keepdims=True),
    ],
    ids=["as cut", "standardized", "by their peak"],
)
def test_overlapping_windows_share_a_group_in_any_order(scaled):
    rng = np.random.default_rng(0)
    windows = sliding_window_view(rng.normal(size=(3, 2, 130)), 40, axis=2)[:, :, ::30]
    silent_starts = X[:2] * (np.arange(40) > 20)
    x = scaled(np.concatenate([*windows.transpose(0, 2, 1, 3), silent_starts]))
    order = rng.permutation(len(x))
    groups = load(from_arrays(x[order], kind="signal"), kind="signal").examples.groups
    groups = groups[np.argsort(order)]
    assert [len(set(groups[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1]
    assert (len(set(groups[:12])), groups[12:].tolist()) == (3, ["", ""])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([X[0], [X[1, 0], X[1, 1, :30]]], "channels of example 1 differ in length"),
        ([X[0], X[1, :1]], "Example 1 has 1 channels, but the first has 2"),
        (np.where(X > 2, np.nan, X), "NaN in example"),
        (X[None], r"\[N, channels, time\]"),
        ([], r"\[N, channels, time\]"),
    ],
)
def test_bad_arrays_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        from_arrays(x, kind="signal")


def test_in_prediction_the_runs_shape_decides():
    for inputs in (X.transpose(0, 2, 1), list(X.transpose(0, 2, 1))):
        assert np.array_equal(new_inputs(inputs, SCHEMA)[0].inputs(), X)
    assert np.array_equal(new_inputs(X[0].T, SCHEMA)[0].inputs(), X[:1])
    with pytest.raises(InputError, match=r"\[2, 40\].*\[2, 30\]"):
        new_inputs(X[:, :, :30], SCHEMA)


@pytest.mark.parametrize(("channels", "steps"), [(3, 64), (1, 64), (20, 128), (64, 32)])
def test_smooth_signals_show_which_axis_is_the_time(channels, steps, tmp_path):
    x = np.random.default_rng(0).normal(size=(6, channels, steps)).cumsum(2).astype(np.float32)
    given = x.transpose(0, 2, 1) if channels < steps else x
    np.savez(tmp_path / "a.npz", x=given, y=Y)
    for source in (tmp_path / "a.npz", from_arrays(given, Y, kind="signal")):
        dataset = load(source, kind="signal")
        for examples in (dataset.examples, read_again(source, dataset)):
            assert np.array_equal(examples.inputs(), x)


@pytest.mark.parametrize(("answer", "shape"), [(True, (2, 40)), (False, (40, 2))])
def test_noise_does_not_and_either_answer_works(answer, shape):
    data = from_arrays(X.transpose(0, 2, 1), Y, kind="signal")
    with pytest.raises(InputError, match=r"channels_last=true.*channels_last=false"):
        load(data)
    dataset = load(data, channels_last=answer)
    assert dataset.examples.shape == shape
    assert np.array_equal(new_inputs(data, dataset.schema)[0].inputs(), dataset.examples.inputs())


def test_the_axis_whose_length_varies_is_the_time():
    dataset = load(from_arrays([X[0].T, X[1, :, :25].T], [0, 1], kind="signal"))
    assert np.array_equal(dataset.examples.inputs()[0], X[0])
    (short,) = new_inputs(X[1:2, :, :25], dataset.schema)
    assert np.array_equal(short.inputs()[0], dataset.examples.inputs()[1])
    (long,) = new_inputs([X[0], np.tile(X[0], 3)], dataset.schema)
    assert long.flags.tolist() == ["", "too long"]


def test_clean_waves_of_one_frequency_do_not_overlap():
    rng = np.random.default_rng(0)
    for phases in (np.zeros((20, 1)), rng.uniform(0, 6, (20, 1))):
        x = rng.uniform(1, 2, (20, 1)) * np.sin(np.arange(64) * np.pi / 8 + phases)
        assert set(load(from_arrays(x, kind="signal")).examples.groups) == {""}
