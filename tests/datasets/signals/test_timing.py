import numpy as np
import pandas as pd
import pytest

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.reading import read
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.reading import load, new_inputs, read_again

EVEN = np.arange(1000) / 100


def table(times, stamps=None, hertz=2):
    stamps = times if stamps is None else stamps
    return pd.DataFrame({"time": stamps, "v": np.sin(2 * np.pi * hertz * times), "label": "a"})


def windows(frame, **settings):
    return load(frame, **{"window_length": 100, "window_step": 100} | settings).examples


@pytest.fixture(scope="module")
def schema():
    return load(table(EVEN), window_length=100, window_step=100).schema


def irregular(name):
    """When the rows of ten seconds were sampled, and their stamps."""
    rng, half = np.random.default_rng(0), EVEN[::2]
    lost = np.delete(half, np.r_[100:106, 200:206, 300:306, 400:406])
    random = np.r_[0, rng.uniform(0.002, 0.018, 1020).cumsum()]
    return {
        "pairs at half the rate": (half, half[::2].repeat(2)),
        "pairs, some of them lost": (lost, lost[::2].repeat(2)),
        "one stamp a packet": (half, np.where(np.arange(500) % 5, np.nan, half)),
        "whole seconds": (half, np.floor(half + 0.3)),
        "bursts": (half, half[::10].repeat(10) + np.arange(500) % 10 * 1e-5),
        "jitter at half the rate": (half, half + rng.uniform(0, 0.01, 500)),
        "a change of rate": (np.r_[EVEN[:500], EVEN[500::3]],) * 2,
        "a faster part": (np.r_[np.arange(1200) / 400, EVEN[300:]],) * 2,
        "lost rows": (np.delete(EVEN, rng.choice(np.arange(1, 999), 250, replace=False)),) * 2,
        "random steps": (random, random),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        *("pairs at half the rate", "pairs, some of them lost", "whole seconds", "bursts"),
        *("jitter at half the rate", "a change of rate", "a faster part", "lost rows"),
        *("random steps", "one stamp a packet"),
    ],
)
def test_rows_are_placed_on_the_clock_of_the_run(schema, name):
    (new,) = new_inputs(table(*irregular(name)), schema)
    errors = new.inputs()[:9, 0] - np.sin(4 * np.pi * EVEN[:900]).reshape(9, 100)
    assert np.abs(errors).mean() < 0.03


def test_windows_are_named_after_their_rows_at_any_rate(schema):
    (new,) = new_inputs(table(np.r_[EVEN[:500], EVEN[500::4]]), schema)
    assert [new.paths[i].split("#")[1] for i in (1, 6)] == ["101-200", "526-550"]


def test_an_uneven_recording_is_read_the_same_again():
    frame = table(*irregular("lost rows"))
    dataset = load(frame, window_length=100)
    assert dataset.schema.time_step == pytest.approx(0.01)
    assert np.array_equal(read_again(frame, dataset).inputs(), dataset.examples.inputs())


def stalled():
    stamps = EVEN.copy()
    for start in range(100, 900, 150):
        stamps[start : start + 20] = stamps[start + 19]
    return stamps


@pytest.mark.parametrize(
    "stamps",
    [
        EVEN + np.random.default_rng(0).uniform(0, 0.009, 1000),
        EVEN + np.random.default_rng(0).normal(0, 0.007, 1000),
        np.round(EVEN * 256 / 300, 3),
        np.floor(EVEN + 0.85),
        np.floor(EVEN / 6),
        stalled(),
    ],
    ids=["jitter", "crossing", "rounding", "whole seconds", "too coarse", "stalls"],
)
def test_evenly_sampled_rows_are_left_alone_whatever_their_stamps(stamps):
    frame = table(EVEN, stamps, hertz=31)
    assert np.array_equal(windows(frame).inputs().ravel(), frame["v"].astype(np.float32))


def late(size, delay, first=1):
    arrival = np.arange(1000 // size, dtype=float)
    arrival[first :: 80 // size] += delay + 0.5
    return np.arange(1000).reshape(-1, size)[np.argsort(arrival)].ravel()


@pytest.mark.parametrize("shares_stamps", [False, True])
@pytest.mark.parametrize(
    "order",
    [
        late(10, 1),
        late(10, 30),
        late(20, 2, first=0),
        late(10, 1000),
        np.r_[0:500, 470:490, 500:1000],
    ],
    ids=["late", "very late", "the first", "at the end", "sent twice"],
)
def test_late_packets_give_one_recording_in_order(order, shares_stamps):
    frame = table(EVEN, EVEN[::10].repeat(10) if shares_stamps else EVEN, hertz=0.37)
    examples = windows(frame.iloc[order])
    assert len(set(examples.groups)) == 1
    assert np.array_equal(examples.inputs(), windows(frame).inputs())


@pytest.mark.parametrize(
    "again",
    [
        EVEN,
        EVEN[:300] + 4.003,
        EVEN[::4],
        EVEN - 100,
        np.sort(np.random.default_rng(0).uniform(0, 10, 1000)),
    ],
    ids=["from zero", "midway", "slower", "earlier", "irregular"],
)
def test_a_clock_that_starts_again_begins_a_recording(again):
    first = table(EVEN)
    examples = windows(pd.concat([first.iloc[late(10, 2)], table(again, hertz=3)]), time_step=0.01)
    assert len(set(examples.groups)) == 2
    assert np.array_equal(examples.inputs()[:10], windows(first).inputs())


@pytest.mark.parametrize("start", [0, 1.7e9])
def test_a_clock_is_known_by_its_values(start):
    def named(times):
        return table(times, start + times[::2].repeat(2)).rename(columns={"time": "Zeitmarke"})

    dataset = load(named(EVEN), window_length=100, window_step=100)
    assert dataset.left_out == {"Zeitmarke": "the time"}
    new = Examples.joined(new_inputs(named(EVEN[::2]), dataset.schema))
    assert new.inputs()[4] == pytest.approx(dataset.examples.inputs()[4], abs=0.01)


def test_single_rows_that_changed_places_are_put_back():
    order = np.arange(1000).reshape(-1, 10)[:, [0, 2, 1, *range(3, 10)]].ravel()
    assert np.array_equal(windows(table(EVEN).iloc[order]).inputs(), windows(table(EVEN)).inputs())


@pytest.mark.parametrize("day", ["2024-03-04", "2024-03-12"])
@pytest.mark.parametrize("written", ["%m/%d/%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S"])
def test_midnight_is_no_pause_in_either_order_of_day_and_month(day, written):
    stamps = pd.date_range(f"{day} 23:59:10", periods=1000, freq="s").strftime(written)
    dataset = load(table(EVEN, stamps), window_length=100, window_step=100)
    assert (len(dataset.examples), dataset.schema.time_step) == (10, 1)


def test_an_earlier_run_reads_its_recordings_as_it_did():
    fields = {"shape": (1, 10), "window_length": 10, "window_step": 10, "time_step": 0.01}
    earlier = earlier_schema("signal", 2, False)(kind="signal", feature_columns="v", **fields)
    assert len(set(read(table(EVEN).iloc[late(10, 1)], earlier).groups)) == 14
    assert len(read(table(*irregular("pairs at half the rate")), earlier)) == 50
