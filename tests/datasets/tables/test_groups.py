"""A person stays on one side of a split, whatever the column that shows it is called."""

import numpy as np
import pandas as pd
import pytest

from pyro_dg import from_arrays
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.errors import InputError
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.reading import read
from tests.datasets.tables.reading import load, manifest_rows, read_new

RNG = np.random.default_rng(0)
PERSON = RNG.permutation(np.repeat(np.arange(40), 6))
N = len(PERSON)
X = RNG.normal(size=(40, 5))[PERSON] + RNG.normal(size=(N, 5)) / 2
Y = RNG.integers(2, size=40)[PERSON]
VISITS = pd.DataFrame(X, columns=list("abcde")).assign(label=Y)
STRANGERS = VISITS.assign(**dict(zip("abcde", RNG.normal(size=(5, N)), strict=True)))
MIXED = RNG.integers(2, size=N)
CODES = np.array([f"P{number}" for number in PERSON])
NAMES = np.array([f"{'ABCDEFGH'[n % 8]}ana {'KLMNO'[n // 8]}erg" for n in PERSON])


def are_the_people(groups):
    return len(set(zip(groups, PERSON, strict=True))) == len(set(groups)) == 40


@pytest.mark.parametrize("labels", [Y, MIXED])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("participant_id", CODES),
        ("Probandennummer", 900_000_000 + PERSON),
        ("患者番号", np.where(PERSON == 7, "7A", PERSON)),
        ("patient_name", NAMES),
        ("lesionId", PERSON),
        ("kuka", CODES),
        ("kuka", NAMES),
        ("kuka", 1001 + PERSON),
    ],
)
def test_people_are_groups_and_no_feature(name, values, labels):
    frame = VISITS.assign(**{name: values}, label=labels)
    dataset = load(frame)
    assert are_the_people(dataset.examples.groups)
    assert dataset.schema.feature_columns == tuple("abcde")
    assert str(values[0]) not in dataset.schema.model_dump_json() or len(str(values[0])) < 3
    splits = split(dataset.examples, dataset.settings.split, 0)
    assert len(splits.val) and not set(PERSON[splits.val.rows]) & set(PERSON[splits.train.rows])
    assert are_the_people(read_new(frame, dataset.schema).groups)


def test_people_are_found_in_arrays_and_manifests(tmp_path):
    frame = VISITS.drop(columns="label").assign(kuka=CODES)
    assert are_the_people(load(from_arrays(frame, Y)).examples.groups)
    for name in ("participant", "kuka"):
        np.savez(tmp_path / "a.npz", x=X, y=Y, **{name: PERSON})
        assert are_the_people(load(tmp_path / "a.npz").examples.groups)
    (tmp_path / "0.png").touch()
    paths = [tmp_path / f"{row}.png" for row in range(N)]
    for labels, more in ((Y, {"kuka": NAMES}), (MIXED, {"kuka": CODES}), (MIXED, {"mrn": PERSON})):
        listing = pd.DataFrame({"path": paths, "label": labels, "view": MIXED.astype(str), **more})
        assert are_the_people([record.group for record in manifest_rows(listing)])


def test_a_participant_joins_recordings_but_not_for_earlier_runs():
    steps = pd.DataFrame({"v": X[:, 0], "label": "idle", "trial": np.arange(N) // 60})
    steps["participant_id"] = np.repeat(["p", "q"], N // 2)
    dataset = load(steps, window_length=10)
    assert set(dataset.examples.groups) == {"p", "q"}
    earlier = earlier_schema("signal", 2, False)(**dict(dataset.schema))
    assert len(set(read(steps, earlier).groups)) == 4


def test_names_are_no_feature_even_if_nothing_else_shows_the_people():
    assert not load(STRANGERS.assign(patient_name=NAMES, label=MIXED)).schema.categories
    assert not load(STRANGERS.assign(patient=PERSON, kuka=NAMES, label=MIXED)).schema.categories


def test_categories_and_measurements_are_no_groups():
    risk = RNG.random(40)[PERSON]
    frame = STRANGERS.assign(label=RNG.random(N) < risk, area=CODES, work=NAMES, sample_id=PERSON)
    frame["a"] += 9 * risk
    dataset = load(frame)
    assert set(dataset.schema.categories) == {"area", "work"}
    assert not dataset.examples.groups.any()
    scale = pd.DataFrame(PERSON[:, None] + STRANGERS[list("abcde")]).assign(hr=PERSON, label=MIXED)
    dataset = load(scale.assign(donor=np.where(PERSON % 2, "yes", "no")))
    assert dataset.schema.feature_columns[-2:] == ("hr", "donor")
    assert not dataset.examples.groups.any()


@pytest.mark.parametrize(("name", "values"), [("machine", CODES), ("Location", NAMES)])
def test_a_machine_or_place_is_a_category_unless_each_has_one_label(name, values):
    frame = VISITS.assign(**{name: values})
    assert set(load(frame.assign(label=MIXED)).schema.categories) == {name}
    assert are_the_people(load(frame).examples.groups)


def test_what_goes_with_a_person_stays_a_feature():
    dataset = load(VISITS.assign(participant=CODES, work=[f"W{n // 2}" for n in PERSON]))
    assert are_the_people(dataset.examples.groups) and set(dataset.schema.categories) == {"work"}


def test_several_columns_are_joined_or_asked_for():
    frame = VISITS.assign(patient=PERSON, family_id=PERSON // 2, visit_id=np.arange(N) % 12)
    groups = load(frame).examples.groups
    assert len(set(groups)) == len(set(zip(groups, PERSON // 2, strict=True))) == 20
    crossed = VISITS.assign(participant=CODES, writer_id=np.arange(N) % 12)
    with pytest.raises(InputError, match="group_column=NAME"):
        load(crossed)
    assert are_the_people(load(crossed, group_column="participant").examples.groups)


@pytest.mark.parametrize("more", [{}, {"participant_id": CODES}, {"patient": PERSON}])
def test_a_first_name_and_a_surname_show_a_person_together(more):
    first, last = zip(*map(str.split, NAMES), strict=True)
    frame = VISITS.assign(first_name=first, Surname=last, **more)
    dataset = load(frame)
    assert are_the_people(dataset.examples.groups) and not dataset.schema.categories
    assert are_the_people(read_new(frame, dataset.schema).groups)
    assert not more or are_the_people(load(frame.drop(columns="Surname")).examples.groups)


def test_a_column_called_group_may_be_a_treatment():
    frame = VISITS.assign(site=np.arange(N) % 3, group=np.where(MIXED, "drug", "placebo"))
    dataset = load(frame, test_domains="2")
    with pytest.raises(InputError, match="category_columns=NAME"):
        split(dataset.examples, dataset.settings.split, 0)
    dataset = load(frame, category_columns="group")
    assert set(dataset.schema.categories) == {"group"} and not dataset.examples.groups.any()


def test_sites_that_number_their_own_people():
    frame = VISITS.assign(site=PERSON // 20, wrist_id=PERSON % 20)
    assert are_the_people(load(frame).examples.groups)
    travelling = VISITS.assign(site=np.arange(N) % 3, kuka=CODES)
    assert are_the_people(load(travelling).examples.groups)


def test_the_settings_decide(caplog):
    frame = VISITS.assign(kuka=CODES)
    assert not load(frame, ignore_columns="kuka").examples.groups.any()
    assert not caplog.messages
    assert "kuka" in load(frame, feature_columns="a,kuka").schema.categories
    assert are_the_people(load(frame, feature_columns="a,b,c").examples.groups)
