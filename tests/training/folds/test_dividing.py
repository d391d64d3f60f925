"""Which sources each fold trains on, and which it holds out."""

import numpy as np
import pytest

import pyro_dg
from pyro_dg.training.folds.dividing import Folds


def folds_of(domains=None, groups=None, y=None, x=None, method="erm", count=120, **settings):
    x = np.random.default_rng(0).normal(size=(count, 3)) if x is None else x
    y = np.arange(count) % 2 if y is None else y
    data = pyro_dg.from_arrays(x, y, domains, groups=groups)
    experiment = pyro_dg.prepare(method, data, cross_validate=True, hidden_dim=4, **settings)
    return Folds.of(experiment, experiment.settings)


def blocks(number, count=120, name="d"):
    return np.array([f"{name}{k * number // count + 1}" for k in range(count)])


def learnt(fold, column):
    return {*getattr(fold.train, column), *getattr(fold.val, column)}


def test_many_domains_share_five_folds_and_the_test_domain_is_in_none():
    folds = folds_of(blocks(12), test_domains="d12")
    held = [name for fold in folds for name in fold.test.present_domains]
    assert (len(folds), folds.held_out, folds.notes) == (5, "domains", [])
    assert sorted(held) == sorted(f"d{k}" for k in range(1, 12))
    for fold in folds:
        seen = {*fold.train.present_domains, *fold.val.present_domains}
        assert seen == set(held) - set(fold.test.present_domains)


def test_domains_of_one_class_each_are_dealt_so_that_every_fold_has_both():
    folds = folds_of(blocks(10), y=np.arange(120) // 12 % 5 < 2.5)
    assert sum(len(fold.test.present_classes) == 2 for fold in folds) == 4


def test_periods_are_predicted_from_earlier_ones_only():
    folds = folds_of(blocks(12), test_domains="d11", earlier_only=True)
    assert folds.held_out == "periods"
    for period, fold in zip(range(6, 11), folds, strict=True):
        assert fold.test.present_domains == (f"d{period}",)
        assert set(fold.train.present_domains) == {f"d{k}" for k in range(1, period)}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "too few"),
        ({"domains": blocks(2), "method": "coral"}, "needs two domains"),
        ({"domains": blocks(2), "y": np.arange(120) // 60}, "only one class"),
        ({"domains": np.arange(120) // 2 % 2, "group_scope": "data"}, "share their groups"),
    ],
)
def test_groups_stand_in_for_domains_that_cannot_be_held_out(options, reason):
    folds = folds_of(groups=blocks(10, name="patient"), **options)
    assert folds.held_out == "groups"
    assert reason in folds.notes[0]
    assert len(folds.scored) == 120
    assert all(learnt(fold, "groups").isdisjoint(fold.test.groups) for fold in folds)


def test_without_groups_examples_are_held_out_and_copies_stay_together():
    x = np.random.default_rng(0).normal(size=(60, 3))
    folds = folds_of(x=np.r_[x, x])
    assert (folds.held_out, len(folds.scored)) == ("examples", 120)
    for fold in folds:
        assert {row % 60 for row in learnt(fold, "rows")}.isdisjoint(fold.test.rows % 60)


def test_a_patient_of_two_domains_is_not_scored():
    groups = blocks(12, name="patient")
    groups[-10:] = groups[0]
    folds = folds_of(blocks(3), groups, group_scope="data")
    assert groups[0] not in folds.scored.groups
    assert folds.notes[0].startswith("20 held-out examples are not scored")


def test_data_that_allows_no_folds_is_refused():
    with pytest.raises(pyro_dg.InputError, match=r"neither domains.*nor groups.*without cross_"):
        folds_of(groups=blocks(2), y=np.arange(120) // 60)
    with pytest.raises(pyro_dg.InputError, match="Leave out val_domains"):
        folds_of(blocks(3), val_domains="d1")
