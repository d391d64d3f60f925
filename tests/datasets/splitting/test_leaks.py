"""No group or copy lies on both sides of a split, and nothing is taken for one without need."""

from dataclasses import replace

import numpy as np
import pytest

from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.splits import split, split_as_published
from pyro_dg.errors import InputError
from tests.datasets.reading import load, read_again


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def divided(examples, **settings):
    return load(examples, **settings).split(seed=0)


def sizes(examples, **settings):
    splits = split(examples, SplitSettings(**settings), 0)
    return len(splits.train), len(splits.val), len(splits.test)


FINE = {
    "measurements": lambda rng, n: rng.normal(size=(n, 8)),
    "two rounded measurements": lambda rng, n: rng.normal(size=(n, 2)).round(2),
    "twelve ticks": lambda rng, n: rng.integers(2, size=(n, 12)),
    "signals": lambda rng, n: rng.normal(size=(n, 2, 8)),
    "images": lambda rng, n: rng.integers(256, size=(n, 1, 8, 8), dtype=np.uint8),
}


@pytest.mark.parametrize("name", FINE)
@pytest.mark.parametrize("has_groups", [False, True])
def test_copies_stay_on_one_side(name, has_groups, rng):
    x, y = FINE[name](rng, 300), rng.integers(2, size=300)
    thrice, kind = np.tile(np.arange(300), 3), "signal" if name == "signals" else None
    groups = np.arange(900) // 2 if has_groups else None  # the same patient under three ids
    splits = split(from_arrays(x[thrice], y[thrice], None, groups, kind), SplitSettings(), 0)
    assert not set(thrice[splits.train.rows]) & set(thrice[splits.val.rows])
    assert 150 < len(splits.val) < 200


def pupils(rng, n):
    """Categories as indicators, beside columns that only the school decides."""
    own = [np.eye(k)[rng.integers(k, size=n)] for k in (3, 2, 3)]
    return np.hstack([*own, rng.integers(50, size=(10, 4))[np.arange(n) % 10]])


COARSE = {
    "three ticks": lambda rng, n: rng.integers(2, size=(n, 3)),
    "ten ticks": lambda rng, n: rng.integers(2, size=(n, 10)),
    "rare symptoms": lambda rng, n: rng.random((n, 20)) < 0.05,
    "one category": lambda rng, n: np.eye(20)[rng.integers(20, size=n)],
    "a dose and its powers": lambda rng, n: rng.integers(1, 6, (n, 1)) ** [1, 2, 3, 4],
    "pupils": pupils,
    "blank images": lambda rng, n: np.ones((n, 1, 8, 8), np.uint8) * np.uint8(9),
}


@pytest.mark.parametrize("name", COARSE)
@pytest.mark.parametrize("noise", [0, 1])
def test_equal_rows_of_a_coarse_table_are_separate_cases(name, noise, rng):
    x = COARSE[name](rng, 600)
    y = x.reshape(600, -1)[:, 0] + noise * rng.normal(size=600) > 0.5
    examples, settings = from_arrays(x, y, np.arange(600) // 200), {"test_domains": "2"}
    ours = split(examples, SplitSettings(**settings), 0)
    plain = split(examples, SplitSettings(**settings, equal_inputs="chance"), 0)
    assert ours.val.rows.tolist() == plain.val.rows.tolist()
    assert (len(ours.val), len(ours.test)) == (80, 200)


def test_coarse_rows_of_a_new_kind_are_separate_cases_too(rng):
    table = from_arrays(COARSE["three ticks"](rng, 600), np.arange(600) % 2, np.arange(600) // 200)
    assert sizes(replace(table, kind="letters"), test_domains="2") == (320, 80, 200)


def test_a_placeholder_that_every_patient_has_does_not_make_them_one(rng):
    x = FINE["images"](rng, 100)
    x[::5] = x[0]
    splits, left_out = divided(from_arrays(x, np.arange(100) % 2, None, np.arange(100) // 5))
    assert (len(splits.val), left_out.counts) == (16, {"val": 4})


@pytest.mark.parametrize("name", ["measurements", "images"])
def test_test_examples_that_copy_a_source_are_not_scored(name, rng, caplog):
    x = FINE[name](rng, 60)
    x[40:45] = x[:5]
    examples = from_arrays(x, np.arange(60) % 2, np.arange(60) // 20)
    splits, left_out = divided(examples, test_domains="2")
    assert (splits.test.rows.tolist(), left_out.counts) == (list(range(45, 60)), {"test": 5})
    assert "Left 5 test examples out" in caplog.text

    x[40:] = x[:20]
    examples = from_arrays(x, np.arange(60) % 2, np.arange(60) // 20)
    with pytest.raises(InputError, match="equal_inputs=chance"):
        sizes(examples, test_domains="2")
    assert sizes(examples, test_domains="2", equal_inputs="chance") == (32, 8, 20)


def marked(rng, marks):
    examples = from_arrays(rng.normal(size=(60, 4)), np.arange(60) % 2, None, np.arange(60) // 6)
    return replace(examples, splits=np.array(marks))


def test_a_patient_whom_a_split_column_divides_is_not_scored(rng):
    splits, left_out = divided(marked(rng, ["train"] * 32 + ["val"] * 13 + ["test"] * 15))
    assert left_out.counts == {"val": 4, "test": 3}
    assert (set(splits.val.groups), set(splits.test.groups)) == ({"6", "7"}, {"8", "9"})


def test_a_split_column_that_divides_every_patient(rng):
    assert sizes(marked(rng, ["train", "train", "val"] * 20)) == (48, 12, 0)
    examples = marked(rng, ["train", "train", "test"] * 20)
    with pytest.raises(InputError, match="group_scope=split"):
        sizes(examples)
    assert sizes(examples, group_scope="split") == (32, 8, 20)


def sites(rng, *, same, people=20, visits=4, trait=2.0, one_label=True, name="{}", kind=None):
    """Three sites whose patients have the same names."""
    number = np.tile(np.repeat(np.arange(people), visits), 3)
    site = np.repeat([0, 1, 2], people * visits)
    who = number if same else number + people * site
    y = rng.integers(2, size=3 * people)[who] if one_label else rng.integers(2, size=len(who))
    x = trait * rng.normal(size=(3 * people, 6))[who] + rng.normal(size=(len(who), 6))
    x += (5 * site + y)[:, None]
    if kind:  # each patient has loudnesses of their own
        x = np.exp(x / 4)[..., None] * rng.normal(size=(len(x), 6, 16))
    return from_arrays(x, y, site, [name.format(n + 1) for n in number], kind)


CASES = [
    {},
    {"one_label": False},
    {"one_label": False, "kind": "signal"},
    {"people": 80, "visits": 1},
    {"trait": 0, "name": "P{:03}"},
]


@pytest.mark.parametrize("case", CASES)
def test_sites_that_number_their_own_patients_are_tested_whole(case, rng):
    examples = sites(rng, same=False, **case)
    assert sizes(examples, test_domains="2", val_domains="1") == (80, 80, 80)


@pytest.mark.parametrize("case", CASES)
def test_the_same_people_at_every_site_leave_nothing_to_test_on(case, rng):
    examples = sites(rng, same=True, **case)
    with pytest.raises(InputError, match=r"nothing is left.*group_scope=domain"):
        sizes(examples, test_domains="2")
    assert sizes(examples, test_domains="2", group_scope="domain")[2] == 80


@pytest.mark.parametrize("same", [False, True])
def test_namesakes_are_one_domain_only_if_they_are_one_patient(same, rng):
    dataset = load(examples := sites(rng, same=same), domain_by="patient")
    assert len(dataset.examples.domains) == (20 if same else 60)
    assert read_again(examples, dataset).domains == dataset.examples.domains
    if not same:
        assert len(divided(examples, domain_by="patient", test_domains="2")[0].test) == 80


def test_a_patient_who_moved_to_the_test_site_is_not_scored(rng):
    groups = np.arange(60) // 2
    groups[-4:] = [3, 3, 12, 12]
    examples = from_arrays(rng.normal(size=(60, 4)), np.arange(60) % 2, np.arange(60) // 20, groups)
    assert divided(examples, test_domains="2")[1].counts == {"test": 4}


def test_names_that_are_no_numbering_mean_the_same_people(rng):
    examples = sites(rng, same=False, one_label=False, name="{0}{0}7{0}")
    with pytest.raises(InputError, match="nothing is left"):
        sizes(examples, test_domains="2")


def test_recordings_are_told_apart_by_their_files(rng):
    examples = replace(marked(rng, ["train"] * 40 + ["test"] * 20), groups=np.full(60, "1.wav"))
    in_two, in_one = (
        replace(examples, paths=np.char.add(folders, "/1.wav#1-8"))
        for folders in (examples.splits, np.full(60, "all"))
    )
    assert sizes(in_two)[2] == 20
    with pytest.raises(InputError, match="nothing is left"):
        sizes(in_one)


def test_windows_that_overlap_a_source_are_not_scored(rng):
    windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(10, 128)), 32, axis=1)
    x = windows[:, ::16].reshape(70, 1, 32)
    examples = from_arrays(x, np.arange(70) // 7 % 2, np.arange(70) // 45, kind="signal")
    assert divided(examples, test_domains="1")[1].counts == {"test": 4}


def test_where_nothing_tells_the_user_is_asked(rng):
    examples = from_arrays(rng.normal(size=(40, 4)), [0, 1] * 20, np.arange(40) // 20, [1, 2] * 20)
    with pytest.raises(InputError, match=r"does not tell.*group_scope=domain.*group_scope=data"):
        sizes(examples, test_domains="1")
    assert sizes(examples, test_domains="1", group_scope="domain")[2] == 20


def test_a_named_set_is_split_as_published_unless_asked(rng):
    x = np.tile(rng.normal(size=(10, 4)), (5, 1))
    x[20:] = rng.normal(size=(30, 4))
    examples = from_arrays(x, np.arange(50) % 2, np.arange(50) % 3)

    def named(**settings):
        return replace(load(examples, test_domains="2", **settings), has_protocol=True).split(0)

    assert (len(named()[0].test), len(named(equal_inputs="copies")[0].test)) == (16, 10)


def test_the_published_split_stays_what_stored_runs_had():
    x = np.random.default_rng(0).integers(256, size=(20, 1, 8, 8), dtype=np.uint8)
    splits = split_as_published(
        from_arrays(x[np.arange(30) % 20], np.arange(30) % 2), SplitSettings(), 0
    )
    assert (len(splits.train), splits.val.rows.tolist()) == (24, [10, 12, 15])
