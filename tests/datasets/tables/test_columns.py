"""Which columns become features, the label and the domain, and what the user is told."""

import numpy as np
import pandas as pd
import pytest

from pyro_dg import from_arrays
from pyro_dg.datasets.overview import overview
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.reading import read_again
from tests.datasets.tables.reading import load

N = 60
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=N)
BASE = pd.DataFrame({"a": RNG.normal(size=N), "label": Y, "site": list("ABC") * 20})
NOISE = RNG.normal(size=(N, 3))


def repeated(*values):
    return np.resize(np.array(values, object), N)


def test_categories_are_those_of_the_sources(caplog):
    frame = BASE.assign(alloy=repeated("tin", "Zinc", "gold", "TIN", "", "gold", "tin", "iron", ""))
    dataset = load(frame, test_domains="C")
    assert dataset.schema.categories == {"alloy": ("iron", "tin", "Zinc")}
    assert dataset.examples.features == ("a", "alloy=iron", "alloy=tin", "alloy=Zinc")
    expected = [[0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 1, 0], [np.nan] * 3]
    np.testing.assert_array_equal(dataset.examples.inputs()[:5, 1:], expected)
    assert "'alloy' has values that the sources did not have: 'gold'" in caplog.text
    assert fingerprint(read_again(frame, dataset)) == fingerprint(dataset.examples)
    arrays = from_arrays(frame[["a", "alloy"]], frame.label, frame.site)
    assert fingerprint(load(arrays, test_domains="C").examples) == fingerprint(dataset.examples)


def test_numbers_can_be_named_as_categories():
    dataset = load(BASE.assign(code=repeated(7, 1, 3.0)), category_columns="code")
    assert dataset.examples.features == ("a", "code=1", "code=3", "code=7")


def test_grades_with_a_word_among_them_are_categories():
    dataset = load(BASE.assign(children=repeated("0", "1", "2", "3+")))
    assert dataset.schema.categories == {"children": ("0", "1", "2", "3+")}


def test_files_agree_on_what_a_column_holds(tmp_path):
    files = {"a": "1,,0\n2,,1", "b": "3a,0.5,yes\n3a,2,no", "c": "2,7,\n1,,TRUE"}
    for name, rows in files.items():
        lines = (f"{row},x\n" for row in rows.split())
        (tmp_path / f"{name}.csv").write_text("stage,late,flag,label\n" + "".join(lines))
    dataset = load(tmp_path)
    assert dataset.schema.categories == {"stage": ("1", "2", "3a"), "flag": ("false", "true")}
    np.testing.assert_array_equal(
        dataset.examples.inputs()[1:3], [[0, 1, 0, np.nan, 1], [0, 0, 1, 0.5, 1]]
    )
    assert fingerprint(read_again(tmp_path, dataset)) == fingerprint(dataset.examples)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("visit", repeated("2024-01-05", "2024-02-06"), "dates"),
        ("visit", repeated("05.01.2024", "06.02.2024"), "dates"),
        ("visit", repeated("5 Jan 2024", "6 Feb 2024"), "dates"),
        ("visit_date", repeated(20240105, 20240206), "dates"),
        ("remark", repeated("fine", "see above"), "free text"),
        (
            "finding",
            repeated("it rattles when it is cold", "no fault was found today"),
            "free text",
        ),
        ("barcode", [f"X{n}" for n in range(N)], "identifiers or free text"),
        ("maker", repeated("Acme"), "one value in the sources"),
        ("spare", repeated(None), "no values in the sources"),
        ("Unnamed: 0.1", NOISE[:, 0], "an identifier"),
        ("ImageNumber", repeated(1, 1, 2), "CellProfiler's bookkeeping"),
        ("Metadata_Well", repeated("A01", "B02"), "CellProfiler's bookkeeping"),
    ],
)
def test_what_is_no_feature_is_named_with_its_reason(caplog, name, values, reason):
    summary = overview(load(BASE.assign(**{name: values})))
    assert (summary["label_column"], summary["features"]) == ("label", ["a"])
    assert summary["left_out"] == {name: reason}
    assert f"Left out: {name!r} ({reason})" in caplog.text


@pytest.mark.parametrize("values", [Y + NOISE[:, 0] / 10, np.where(np.arange(N) % 30, Y, 1 - Y)])
def test_a_feature_that_may_flatter_is_named_unless_it_was_chosen(caplog, values):
    load(BASE.assign(b=values, c=values), feature_columns="b")
    load(BASE.assign(b=values, c=values), ignore_columns="c")
    [message] = caplog.messages
    assert message.startswith("'b' nearly gives the label away")


def test_good_features_get_no_warning(caplog):
    load(BASE.assign(b=Y + NOISE[:, 0] / 3, c=1.0).sort_values("label"))
    assert not caplog.messages


def test_y_is_a_coordinate_beside_x_and_z():
    frame = pd.DataFrame(NOISE, columns=list("xyz")).assign(activity=repeated("sit", "run"))
    summary = overview(load(frame))
    assert (summary["label_column"], summary["features"]) == ("activity", ["x", "y", "z"])
    with pytest.raises(InputError, match="no label column"):
        load(frame.rename(columns={"activity": "doing"}))
    assert load(frame.assign(y=Y)[["x", "y"]]).label_column == "y"


def test_a_second_candidate_for_the_label_is_asked_for():
    frame = BASE.rename(columns={"label": "outcome"}).assign(category=repeated("u", "v"))
    with pytest.raises(InputError, match="Each of 'category' and 'outcome' could be the label"):
        load(frame)
    assert load(frame, label_column="outcome").schema.feature_columns == ("a", "category")


def test_grades_and_many_classes_are_not_continuous():
    assert len(load(BASE.assign(label=repeated(*np.arange(1, 5, 0.5)))).examples.classes) == 8
    assert len(load(BASE.assign(label=repeated(*range(30)))).examples.classes) == 30


def test_na_among_numbers_is_unlabelled_unless_labels_are_as_written(caplog):
    frame = BASE.assign(label=repeated("0", "NA", "1"))
    assert load(frame).examples.y[:3].tolist() == [0, -1, 1]
    assert "20 rows have the label 'NA', and are read as unlabelled" in caplog.text
    assert load(frame, labels_as_written=True).examples.classes == ("0", "1", "NA")


def sides(dataset):
    splits = split(dataset.examples, dataset.settings.split, 0)
    return splits.train.present_domains, splits.test.present_domains


def test_nested_domains_keep_machines_of_one_name_apart():
    frame = BASE.assign(factory=repeated("F1", "F1", "F2", "F2"), machine=repeated("M1", "M2"))
    dataset = load(frame, domain_column="factory,machine", test_domains="F2")
    assert dataset.schema.feature_columns == ("a",)
    assert sides(dataset) == (("F1/M1", "F1/M2"), ("F2/M1", "F2/M2"))
    dataset = load(frame, domain_column=["factory", "machine"], test_domains="F1/M1")
    assert sides(dataset)[1] == ("F1/M1",)


@pytest.mark.parametrize(
    ("times", "period", "names"),
    [
        (("2023-12-31T23:30:00-05:00", "2024-02-01"), "month", ("2023-12", "2024-02")),
        (("01/02/2024", "25/04/2024"), "quarter", ("2024-Q1", "2024-Q2")),
        (("01/02/2024", "04/25/2024"), "month", ("2024-01", "2024-04")),
        (("01.02.2024", "03.04.2024"), "month", ("2024-02", "2024-04")),
        (
            (pd.Timestamp("2024-12-30"), pd.Timestamp("2024-03-01")),
            "week",
            ("2024-W09", "2025-W01"),
        ),
        ((950.5, 1000), 500, ("500", "1000")),
    ],
)
def test_domains_may_be_periods(times, period, names):
    dataset = load(BASE.assign(when=repeated(*times)), domain_column="when", period=period)
    assert dataset.examples.domains == names


def test_dates_that_read_two_ways_need_their_format():
    frame = BASE.assign(when=repeated("01/02/2024", "03/04/2024"))
    settings = {"domain_column": "when", "period": "month"}
    with pytest.raises(InputError, match="01/02/2024 could have the day or the month first"):
        load(frame, **settings)
    assert load(frame, date_format="%d/%m/%Y", **settings).examples.domains[0] == "2024-02"
    with pytest.raises(InputError, match="'soon' is not a date"):
        load(frame.assign(when=repeated("2024-01-01", "soon")), **settings)


def test_a_period_is_tested_on_earlier_ones_alone():
    frame = BASE.assign(hours=np.arange(N) * 25)
    settings = {"domain_column": "hours", "period": 400, "earlier_only": True}
    assert sides(load(frame, test_domains="800", **settings)) == (("0", "400"), ("800",))
    with pytest.raises(InputError, match="No source comes before the test domain"):
        sides(load(frame, test_domains="0", **settings))
