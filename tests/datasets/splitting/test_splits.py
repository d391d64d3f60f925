from dataclasses import replace

import numpy as np
import pytest
from scipy.special import rel_entr

from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import names
from tests.datasets.reading import (
    load,
)


def make(y, domains=None, groups=None):
    return from_arrays(np.arange(len(y))[:, None], y, domains, groups)


def divide(examples, seed=0, **settings):
    return split(examples, SplitSettings(**settings), seed)


def counts(examples):
    return np.bincount(examples.y[examples.y >= 0]).tolist()


SITES = make([0, 0, 0, 1] * 75, ["north"] * 100 + ["east"] * 100 + ["west"] * 100)


def test_splits_are_disjoint_stratified_and_seeded():
    splits = divide(SITES, test_domains="east")
    parts = (splits.train, splits.val, splits.test)
    assert [counts(part) for part in parts] == [[120, 40], [30, 10], [75, 25]]
    assert sorted(np.concatenate([part.rows for part in parts])) == list(range(300))
    again, other = (divide(SITES, seed, test_domains="east").val.rows.tolist() for seed in (0, 1))
    assert again == splits.val.rows.tolist() != other


def test_training_domains_come_first():
    splits = divide(SITES, test_domains="east", val_domains="north")
    assert splits.train.domains == splits.test.domains == ("west", "east", "north")
    assert [set(part.d) for part in (splits.train, splits.val, splits.test)] == [{0}, {2}, {1}]


def test_source_domains_leave_the_others_out():
    splits = divide(SITES, test_domains="east", source_domains="west")
    assert set(names(splits.train, "d") + names(splits.val, "d")) == {"west"}


@pytest.mark.parametrize("grouped", [False, True])
def test_the_choice_is_blind_to_domain_labels_and_to_the_test_domain(grouped):
    rng = np.random.default_rng(0)
    y, domains, groups = rng.integers(1, 4, 90), np.repeat([1, 2, 3], 30), np.arange(90) // 3
    settings = {"test_domains": "3", "train_fraction": 0.5, "labels_per_class": 4}
    before = divide(make(y, domains, groups if grouped else None), **settings)
    y[60:], domains[:60] = 0, rng.integers(4, 9, 60)
    after = divide(make(y[:70], domains[:70], groups[:70] if grouped else None), **settings)
    for one, other in ((before.train, after.train), (before.val, after.val)):
        assert one.rows.tolist() == other.rows.tolist()
        assert names(one, "y") == names(other, "y")


@pytest.mark.parametrize("seed", range(5))
def test_unequal_groups_stay_whole_and_come_near_the_share(seed):
    groups = np.repeat(np.arange(12), [400, 250, 90, 70, 50, 40, 30, 30, 20, 10, 6, 4])
    splits = divide(make(np.arange(1000) % 2, groups=groups), seed)
    assert not set(splits.train.groups) & set(splits.val.groups)
    assert 160 <= len(splits.val) <= 240


def test_every_class_stays_in_training():
    splits = divide(make([0] * 50 + [1] * 2 + [2]), val_fraction=0.9, train_fraction=0.01)
    assert counts(splits.train) == [1, 1, 1]


def test_tiny_classes_still_give_a_validation_set():
    assert len(divide(make(list(range(20)) * 2)).val) == 8


def test_a_single_group_gives_no_validation_set_and_says_so(caplog):
    splits = divide(make([0, 1] * 5, groups=["p"] * 10))
    assert (len(splits.train), len(splits.val), len(splits.test)) == (10, 0, 0)
    assert "no validation set" in caplog.text


def test_train_fraction_is_a_share_of_all_sources():
    assert counts(divide(SITES, test_domains="east", train_fraction=0.2).train) == [30, 10]


def test_labels_per_class_hides_training_labels_only():
    splits = divide(SITES, labels_per_class=3)
    assert (counts(splits.train), len(splits.train), counts(splits.val)) == ([3, 3], 240, [45, 15])


def test_unlabelled_examples_only_train():
    splits = divide(make([0, 1, None, None] * 10))
    assert (counts(splits.val), len(splits.val), len(splits.train)) == ([2, 2], 4, 36)


def test_the_sources_own_splits_are_honoured():
    marked = replace(SITES, splits=np.tile(["train", "", "val", "test", "train"], 60))
    splits = divide(marked)
    assert [len(part) for part in (splits.train, splits.val, splits.test)] == [180, 60, 60]
    splits = divide(marked, test_domains="east")
    assert [len(part) for part in (splits.train, splits.val, splits.test)] == [120, 40, 100]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_domains": "nort"}, "Did you mean 'north'"),
        ({"source_domains": "WESTE"}, "Did you mean 'west'"),
        ({"test_domains": "east", "val_domains": "east"}, "both a test domain"),
        ({"test_domains": "north,east,west"}, "No examples are left"),
        ({"val_domains": "north,east,west"}, "No labelled examples"),
        ({"domain_by": "patient"}, "needs the patients"),
        ({"group_pattern": "P[0-9]+"}, "finds no group"),
        ({"label_shift": 5}, "out of reach"),
        ({"test_domains": "east", "test_shares": "7=1"}, "Unknown test class '7'"),
    ],
)
def test_impossible_splits_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        split(SITES, load(SITES, **settings).settings.split, 0)


def test_label_shift_moves_each_domain_its_own_way_by_the_chosen_divergence():
    train = divide(
        make([0, 1, 2] * 800, np.repeat([0, 1], 1200)), val_fraction=0, label_shift=0.3
    ).train
    shares = [np.bincount(train.y[train.d == d]) / (train.d == d).sum() for d in (0, 1)]
    assert [rel_entr(share, 1 / 3).sum() for share in shares] == pytest.approx([0.3, 0.3], abs=0.01)
    assert shares[0].argmax() != shares[1].argmax()


def test_test_shares_thin_the_test_set():
    assert counts(divide(SITES, test_domains="east", test_shares="0=1,1=5").test) == [5, 25]


def test_a_share_of_the_test_domain_leaves_the_sources_as_they_are():
    examples = from_arrays(np.arange(200)[:, None], np.arange(200) % 2, np.arange(200) // 100)
    whole, part = (divide(examples, test_domains="1", test_fraction=share) for share in (1, 0.3))
    assert np.bincount(part.test.y).tolist() == [15, 15]
    assert part.train.rows.tolist() == whole.train.rows.tolist()
