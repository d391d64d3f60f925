import numpy as np
import pandas as pd
import pytest

import pyro_dg
from pyro_dg.errors import InputError
from tests.datasets.reading import load, new_inputs, read_again

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
AMOUNT = 50 + 8 * X[:, 0] + 4 * RNG.normal(size=600)
CODE = np.arange(600) % 26


def table(label, **columns):
    sites = np.resize(["a", "b", "c"], 600)
    return pd.DataFrame(X.round(3), columns=list("uvw")).assign(site=sites, label=label, **columns)


def with_cell(cell, label=None):
    cells = (AMOUNT.round(2) if label is None else label).astype(object)
    cells[7] = cell
    return table(cells)


@pytest.mark.parametrize(
    "label",
    [AMOUNT, AMOUNT.round(), 25 * (AMOUNT / 4).round(), AMOUNT.round() - 50, 1e9 + AMOUNT.round(1)],
    ids=["measured", "scores", "doses", "with -1", "far from 0"],
)
def test_amounts_are_numbers(label):
    for source in (table(label), pyro_dg.from_arrays(X, label)):
        dataset = load(source)
        assert dataset.schema.outcome == "number"
        assert np.array_equal(dataset.examples.values, label)
        assert np.array_equal(read_again(source, dataset).values, label)


@pytest.mark.parametrize(
    "codes", [CODE + 1, 100 + 7 * CODE, CODE % 5, CODE % 8 / 2, RNG.integers(26, size=600)]
)
@pytest.mark.parametrize("distance", [0, 2])
def test_codes_are_classes_whether_or_not_the_inputs_tell_them_apart(codes, distance):
    places = np.unique(codes, return_inverse=True)[1]
    x = X + distance * np.random.default_rng(1).normal(size=(26, 3))[places]
    assert len(load(pyro_dg.from_arrays(x, codes)).examples.present_classes) == places.max() + 1


def test_whole_numbers_of_which_the_inputs_say_nothing_are_asked_about():
    frame = table(np.random.default_rng(2).permutation(AMOUNT.round()))
    with pytest.raises(InputError, match="--set outcome=number or --set outcome=class"):
        load(frame)
    assert load(frame, outcome="number").examples.values.tolist() == frame["label"].tolist()
    assert len(load(frame, outcome="class").schema.classes) == frame["label"].nunique()


def test_the_test_domain_has_no_say():
    frame = table(np.where(np.arange(600) % 3 == 2, AMOUNT, CODE % 2))
    assert load(frame, test_domains="c").schema.outcome == "class"


def test_nan_in_an_array_is_unknown():
    y = np.where(CODE == 0, np.nan, AMOUNT)
    assert np.array_equal(pyro_dg.from_arrays(X, y).values, y, equal_nan=True)


@pytest.mark.parametrize("gap", ["", "NA", "?", "-", -999])
def test_a_gap_or_a_far_code_is_unknown(gap):
    assert np.flatnonzero(np.isnan(load(with_cell(gap)).examples.values)).tolist() == [7]


@pytest.mark.parametrize(
    ("cell", "fault"),
    [(np.inf, "infinite"), ("41 mg", "has a unit"), ("<0.5", "a bound"), ("lost", "not a number")],
)
@pytest.mark.parametrize("label", [AMOUNT.round(2), AMOUNT.round()], ids=["measured", "whole"])
def test_a_cell_that_is_no_number_is_named(cell, fault, label):
    with pytest.raises(InputError, match=f"The outcome '{cell}', of example .*{fault}"):
        load(with_cell(cell, label))


@pytest.mark.parametrize(
    "form", ["{:.1f} kg", "{:.0f}%", "${:.2f}", "{:.1f} \u00b0C", "{:.1f} mg/dL"]
)
def test_units_in_every_cell_are_refused(form):
    with pytest.raises(InputError, match=r"has a unit\. Save the numbers without"):
        load(table(list(map(form.format, AMOUNT))))


@pytest.mark.parametrize(("value", "cause"), [(2.5, "is 2.5 in every"), (5, "Each label is '5'")])
def test_a_constant_outcome_is_refused(value, cause, tmp_path):
    with pytest.raises(InputError, match=f"{cause}.*label_column"):
        pyro_dg.train("erm", table(value), out=tmp_path / "run")


def test_decimal_commas_are_read_in_the_outcome(tmp_path):
    table(AMOUNT.round(3)).to_csv(path := tmp_path / "t.csv", sep=";", decimal=",", index=False)
    dataset = load(path)
    assert np.array_equal(dataset.examples.values, AMOUNT.round(3))
    assert np.array_equal(new_inputs(path, dataset.schema)[0].values[:9], AMOUNT.round(3)[:9])


def test_the_number_in_other_words_is_no_feature(caplog):
    band = np.array(["low", "mid", "high"])[np.digitize(AMOUNT, [45, 55])]
    recoded = {"pounds": 2.2 * AMOUNT, "log": np.log(AMOUNT).round(1), "band": band}
    dataset = load(table(AMOUNT, **recoded, probe=AMOUNT + 0.3 * X[:, 1]))
    assert dataset.left_out == dict.fromkeys(recoded, "the label in other words")
    assert "'probe' nearly gives the label away" in caplog.text


def test_validation_spans_the_numbers_and_divides_nobody():
    frame = table(np.repeat(AMOUNT[:100], 6), participant=np.arange(600) // 6)
    splits, _ = load(frame.drop(columns="site")).split(0)
    assert set(splits.train.groups).isdisjoint(splits.val.groups)
    edges = np.quantile(AMOUNT[:100], np.linspace(0, 1, 6))
    assert np.histogram(splits.val.values, edges)[0].tolist() == [24] * 5


def test_an_engine_is_a_group_where_its_number_drifts():
    life, engines = 49.5 - np.arange(600) % 50, np.arange(600) // 50 + 1
    dataset = load(table(life, engine=engines).drop(columns="site"))
    assert dataset.examples.groups.tolist() == list(map(str, engines))
    assert "engine" in load(table(AMOUNT, engine=engines)).schema.feature_columns


def test_a_setting_for_classes_is_refused():
    with pytest.raises(InputError, match="label_shift needs classes"):
        load(table(AMOUNT), label_shift=0.1)


def test_the_shared_tables_have_numbers(shared_data):
    for name in ("school", "bike"):  # whole numbers
        dataset = load(shared_data / f"numbers/{name}.csv")
        assert np.array_equal(
            dataset.examples.values, pd.read_csv(shared_data / f"numbers/{name}.csv")["target"]
        )
        assert dataset.schema.outcome == "number"
