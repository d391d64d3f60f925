"""A recoded label and a row number are no features. A strong measurement is."""

import numpy as np
import pandas as pd
import pytest

from pyro_dg.errors import InputError
from tests.datasets.tables.reading import load

N = 240
RNG = np.random.default_rng(0)
Y, SITE = np.sort(RNG.integers(3, size=N)), RNG.integers(3, size=N)
BASE = pd.DataFrame({"a": Y + RNG.normal(size=N), "label": Y, "site": SITE})
ROW, COIN = np.arange(N), RNG.integers(2, size=N)
SHUFFLED = RNG.permutation(N)


@pytest.mark.parametrize(
    "values",
    [
        0.5 - 3 * Y,
        np.array(["krank", "gesund", "tot"])[Y],
        np.where(ROW % 20, np.array(["u", "v", "w"])[Y], "NA"),
        np.where(ROW % 20, Y, np.nan),
        np.array(list("uvwxyz"))[2 * Y + COIN],
        10 * Y + COIN,
        RNG.permutation(30)[10 * Y + ROW % 10],
        Y > 0,
    ],
)
def test_the_label_in_other_words_is_left_out_unless_it_is_named(values):
    frame = BASE.assign(b=values)
    assert load(frame).left_out == {"b": "the label in other words"}
    assert load(frame, feature_columns="a,b").schema.feature_columns == ("a", "b")


@pytest.mark.parametrize("order", [ROW, SHUFFLED])
@pytest.mark.parametrize(
    "values",
    [
        ROW + 1,
        5000 - 10 * ROW,
        np.sort(RNG.choice(3 * N, N, replace=False)),
        BASE.groupby("site").cumcount(),
        BASE.groupby("label").cumcount(),
    ],
)
def test_a_row_number_is_left_out(values, order):
    assert load(BASE.assign(b=values).iloc[order]).left_out == {"b": "numbers the rows"}


def test_other_row_numbers():
    serial = np.sort(RNG.choice(10**6, N, replace=False))
    frame = BASE.assign(rownames=COIN, b=ROW % 100, c=serial, d=ROW // 3)
    assert load(frame).schema.feature_columns == ("a",)


@pytest.mark.parametrize(
    "values",
    [
        Y + RNG.random(N) / 2,
        10 * Y + RNG.integers(10, size=N),
        np.where(ROW % 50, Y > 0, Y == 0),
        np.array(list("uvw"))[np.where(ROW % 50, Y, 2 - Y)],
        np.where(Y == 2, 100, np.where(ROW % 9, RNG.normal(size=N), np.nan)),
        np.sort(RNG.integers(20, 80, N)),
        RNG.integers(10**5, size=N),
        ROW % 24,
        ROW == 7,
    ],
)
def test_a_measurement_stays(values):
    assert not load(BASE.assign(b=values)).left_out


@pytest.mark.parametrize("dose", [ROW % 40, 200 - 5 * (ROW % 40), ROW // 8, SHUFFLED % 80])
def test_a_dose_counts_too_but_stays_if_the_class_shifts_along_it(dose):
    frame = BASE.assign(dose=dose, site=SHUFFLED // 80)
    response = (dose - dose.mean()) / dose.std() + np.random.default_rng(1).normal(size=N) / 2
    assert not load(frame.assign(label=response > 0)).left_out
    assert list(load(frame.assign(label=COIN)).left_out) == ["dose"]
    assert list(load(frame.assign(label=dose > dose.mean())).left_out) == ["dose"]


def test_traits_of_classes_stay_unlike_one_hot_and_nested_labels():
    y = 2 * Y + COIN
    frame = BASE.assign(label=y)
    assert list(load(frame.assign(milk=y == 0, feathers=y == 1, b=-y)).left_out) == ["b"]
    assert len(load(frame.assign(**{f"is{k}": y == k for k in range(5)})).left_out) == 5
    assert len(load(frame.assign(genus=Y, order=Y > 0)).left_out) == 2


def test_copies_of_rows_are_no_evidence():
    frame = BASE.assign(b=RNG.integers(10**5, size=N))
    assert not load(pd.concat([frame] * 5)).left_out


def test_a_few_people_may_agree_by_chance():
    assert not load(BASE.assign(patient=2 * Y + COIN, sex=Y > 0)).left_out


def test_a_category_may_decide_the_label_where_nothing_speaks_against_it():
    frame = BASE.assign(alloy=np.array(["tin", "zinc", "iron"])[Y], label=Y == 2)
    assert list(load(frame).left_out) == ["alloy"]
    assert not load(frame[::3]).left_out
    assert not load(frame.assign(alloy=np.array(["BB", "Aa", "aa"])[Y])).left_out
    assert not load(frame.assign(a=COIN)).left_out
    with pytest.raises(InputError, match=r"the label in other words.*feature_columns"):
        load(frame.drop(columns="a").rename(columns={"alloy": "test_result"}))
