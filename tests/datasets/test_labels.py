"""What labels mean, and where new data keeps them."""

import numpy as np
import pandas as pd
import pytest

from pyro_dg import from_arrays
from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.reading import for_new_data, read
from pyro_dg.errors import InputError
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.images_on_disk import write
from tests.datasets.reading import load, new_inputs, read_again, schema_of

N = 120
RNG = np.random.default_rng(0)
X, ROW = RNG.normal(size=(N, 2)), np.arange(N)


def table(*labels, rare=(), role="label"):
    cells = [*rare, *(labels[row % len(labels)] for row in range(N - len(rare)))]
    return pd.DataFrame({"a": X[:, 0], "label": ROW % 2} | {role: cells})


def labels_of(examples):
    return names_of(examples.y, examples.classes).tolist()


def new_labels(source, schema):
    return labels_of(Examples.joined(new_inputs(source, schema)))


@pytest.fixture(params=["from_arrays", "npz", "signals in npz"])
def arrays(request, tmp_path):
    def make(x, y, domains=None):
        if request.param == "from_arrays":
            return from_arrays(x, y, domains)
        named = {} if domains is None else {"domain": domains}
        np.savez(tmp_path / "a.npz", x=x, y=y, **named)
        return tmp_path / "a.npz"

    return make, {"kind": "signal"} if "signals" in request.param else {}


def test_minus_one_is_a_class_or_unknown_or_asked_for(arrays):
    make, kind = arrays

    def classes(x, y, domains=None, **settings):
        dataset = load(source := make(x, y, domains), **kind, **settings)
        assert labels_of(read_again(source, dataset)) == labels_of(dataset.examples)
        assert new_labels(source, dataset.schema) == labels_of(dataset.examples)
        return dataset.examples.classes

    scale = ROW % 3 - 1
    for x, y in (
        (X, scale),
        (X + 4 * scale[:, None], scale),
        (X + 4 * (ROW % 4)[:, None], ROW % 4 - 1),
    ):
        with pytest.raises(InputError, match=r"labels_as_written=true.*unknown_labels=-1"):
            classes(x, y)
    assert set(classes(X, scale, labels_as_written=True)) == {"-1", "0", "1"}
    assert classes(X, scale, unknown_labels="-1") == ("0", "1")
    assert set(classes(X, ROW % 2 * 2 - 1)) == {"-1", "1"}
    assert len(classes(X, ROW % 5 - 2)) == 5
    some = np.where(ROW % 3, ROW % 2, -1)
    assert classes(X + 4 * (ROW % 2)[:, None], some) == ("0", "1")
    assert classes(X, some, ROW % 3) == ("0", "1")


@pytest.mark.parametrize(
    ("frame", "classes", "unlabelled"),
    [
        (table(-1, 0, 1), {"-1", "0", "1"}, 0),
        (table("ill", "well", "NA"), {"ill", "well"}, 40),
        (table("1.0", "0.0", "n/a"), {"0", "1"}, 40),
        (table("mild", "none"), {"mild", "none"}, 0),
        (table("sound", "cracked", rare=["sound.", "Cracked"]), {"sound", "cracked"}, 0),
        (table("ok", "cracked", rare=["\uff4f\uff4b"]), {"ok", "cracked"}, 0),
        (table(">50K", ">50K.", "no_fault", "no_fault", "no fault"), {">50K", "no_fault"}, 0),
        (table("A", "B", rare=["a"]), {"A", "B"}, 0),
        (table("Ill", "ill", "Ill", "OK", "OK", "ok"), {"Ill", "OK"}, 0),
        (
            table("A+", "stage II", rare=["A-", "stage III"]),
            {"A+", "A-", "stage II", "stage III"},
            0,
        ),
        (table("maillot", "maillot, tank suit"), {"maillot", "maillot, tank suit"}, 0),
        (table("animal|cat", "animal|dog"), {"animal|cat", "animal|dog"}, 0),
        (table("(0, 10]", "(10, 20]"), {"(0, 10]", "(10, 20]"}, 0),
    ],
)
def test_labels_that_are_clear(frame, classes, unlabelled):
    dataset = load(frame)
    labels = labels_of(dataset.examples)
    assert (set(dataset.examples.classes), labels.count("")) == (classes, unlabelled)
    assert labels_of(read_again(frame, dataset)) == new_labels(frame, dataset.schema) == labels


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (table("EU", "AS", "NA"), "may be a class"),
        (table("walk", "sit", "null"), "may be a class"),
        (table("sound", "cracked", rare=["suond"]), "misspelling of 'sound'"),
        (table("sound", "cracked", rare=["craked", "craked"]), "misspelling of 'cracked'"),
        (table("none", "mass|nodule"), "several classes"),
        (table("mass", "mass; nodule"), "several classes"),
        (table("mass", "nodule", "mass, nodule"), "several classes"),
        (table("1", "2", "3", "1 2", "2 3"), "several classes"),
        (table(["mass"], ["mass", "nodule"]), "several classes"),
    ],
)
def test_labels_that_are_not(frame, cause):
    for source in (frame, from_arrays(X, frame.label.tolist())):
        with pytest.raises(InputError, match=f"{cause}.*labels_as_written=true"):
            load(source)
    dataset = load(frame, labels_as_written=True)
    assert (
        new_labels(frame, dataset.schema) == labels_of(dataset.examples) == [*map(str, frame.label)]
    )


@pytest.mark.parametrize("role", ["label", "site", "patient"])
def test_frequent_names_that_differ_in_case_are_asked_for(role):
    frame = table("A", "a", "B", role=role)

    def names(**settings):
        dataset = load(frame, **settings)
        new = Examples.joined(new_inputs(frame, dataset.schema))
        found = [
            {"label": e.classes, "site": e.domains, "patient": e.groups}[role]
            for e in (dataset.examples, new)
        ]
        return [len(set(each)) for each in found]

    with pytest.raises(InputError, match="name_case=keep"):
        names()
    assert (names(name_case="keep"), names(name_case="ignore")) == ([3, 3], [2, 2])


def test_patients_whose_ids_depend_on_case():
    frame = table(
        "aB1", "Ab1", "P2", "p2", *(f"P{n}" for n in range(3, 9) for _ in "12"), role="patient"
    )
    dataset = load(frame)
    assert len(set(dataset.examples.groups)) == 9
    assert len(set(Examples.joined(new_inputs(frame, dataset.schema)).groups)) == 9


def test_a_recordings_class_has_the_spelling_of_most_rows(tmp_path):
    table("idle", rare=["IDLE"]).to_csv(tmp_path / "a.csv", index=False)
    for name in "bc":
        table("Idle")[:20].to_csv(tmp_path / f"{name}.csv", index=False)
    assert load(tmp_path, window_length=10).examples.classes == ("idle",)


def test_an_earlier_run_reads_its_names_and_splits_as_it_did():
    frame = table("A", "a", "NA").assign(split=ROW % 3)
    fields = {"kind": "vector", "shape": (1,), "feature_columns": ("a",), "name_case": "ignore"}
    examples = read(frame, earlier_schema("vector", 2, False)(classes=("a", "NA"), **fields))
    assert labels_of(examples)[:3] == ["a", "a", "NA"]
    assert examples.splits[:3].tolist() == ["train", "val", "test"]


@pytest.mark.parametrize("settings", [{}, {"label_column": "label"}, {"window_length": 10}])
def test_new_labels_are_found_by_their_values(settings):
    frame = table("ill", "well").sort_values("label", ignore_index=True)
    dataset = load(frame, **settings)
    schema, labels = dataset.schema, labels_of(dataset.examples)
    new = frame.drop(columns="label").assign(Befund=frame.label.str.upper(), prediction="ill")
    new["split"] = 7
    assert new_labels(new, schema) == labels_of(read(new, for_new_data(schema, {}))) == labels
    new.loc[:109, "Befund"] = ""
    assert set(new_labels(new, schema)) == {"", "well"}
    with pytest.raises(InputError, match="could be the label"):
        read(new.assign(second=new.Befund), for_new_data(schema, {}))


def test_new_labels_are_found_in_manifests_and_arrays(tmp_path):
    schema = load(table("ill", "well")).schema
    np.savez(tmp_path / "a.npz", x=X[:3, :1], found=["ill", "well", "ill"])
    assert new_labels(tmp_path / "a.npz", schema) == ["ill", "well", "ill"]
    write(tmp_path, ["a.png", "b.png"])
    (tmp_path / "list.csv").write_text("path,finding\na.png,ill\nb.png,\n")
    assert new_labels(tmp_path / "list.csv", schema_of("image", (3, 8, 8), schema.classes)) == [
        "ill",
        "",
    ]


def test_any_column_may_hold_0_and_1(caplog):
    schema, new = load(table(0, 1)).schema, pd.DataFrame({"a": [1.5, 2.5]})
    assert new_labels(new.assign(smoker=[0, 1]), schema) == ["", ""]
    assert "label_column=NAME" in caplog.text
    assert new_labels(new.assign(smoker=[0, 1], finding=[1, 0]), schema) == ["1", "0"]
