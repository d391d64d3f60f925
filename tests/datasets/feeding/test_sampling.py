import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.datasets.feeding.batches import Feed
from pyro_dg.datasets.feeding.sampling import (
    DomainSampler,
    PartialDomainSampler,
    ProportionalDomainSampler,
    Sampler,
    SamplingSettings,
)
from pyro_dg.kinds.vector import Standardizer
from pyro_dg.zoo.matching import MatchedSampler
from tests import toys


def examples(y, d=None):
    return pyro_dg.from_arrays(np.random.default_rng(0).normal(size=(len(y), 4)), y, d)


def one_epoch(sampler):
    return list(sampler.epoch(np.random.default_rng(0)))


def test_a_pooled_epoch_is_every_example_once_and_no_batch_is_a_stub():
    steps = one_epoch(Sampler(examples([0, 1] * 16 + [0]), SamplingSettings(batch_size=16)))
    assert [step.shape for step in steps] == [(1, 11)] * 3
    assert sorted(np.concatenate(steps, axis=1)[0]) == list(range(33))


def test_balancing_draws_a_rare_class_as_often_as_a_common_one():
    data = examples([0] * 97 + [1] * 3)
    steps = one_epoch(Sampler(data, SamplingSettings(batch_size=10, balance_classes=True)))
    assert [data.y[step].sum() for step in steps] == [5] * 10


@pytest.mark.parametrize("sampler", [Sampler, ProportionalDomainSampler])
@pytest.mark.parametrize("balance_classes", [False, True])
def test_balancing_draws_a_small_domain_as_often_as_a_large_one(sampler, balance_classes):
    data = examples([0, 0, 0, 1] * 25, ["large"] * 92 + ["small"] * 8)
    settings = SamplingSettings(
        batch_size=10, balance_domains=True, balance_classes=balance_classes
    )
    drawn = np.concatenate([step.ravel() for step in one_epoch(sampler(data, settings))])
    assert data.d[drawn].mean() == 0.5
    assert data.y[drawn].mean() == pytest.approx(0.5 if balance_classes else 0.25, abs=0.06)


def test_half_of_every_batch_is_labelled_when_labels_are_few():
    data = examples([0, 1] + [-1] * 98)
    steps = one_epoch(Sampler(data, SamplingSettings(batch_size=10)))
    assert [(data.y[step] >= 0).sum() for step in steps] == [5] * 10


def test_a_step_draws_equal_rows_from_a_few_of_many_unequal_domains():
    d = np.r_[np.zeros(300, int), np.arange(1, 200)]
    data = examples(np.arange(len(d)) % 2, d)
    steps = one_epoch(DomainSampler(data, SamplingSettings(batch_size=16, domains_per_step=4)))
    assert len(steps) == 32
    for step in steps:
        assert step.shape == (4, 4)
        assert (data.d[step] == data.d[step][:, :1]).all()
        assert len(set(data.d[step][:, 0])) == 4


@pytest.mark.parametrize("rematch", [False, True])
def test_matches_share_a_class_across_domains_though_one_domain_lacks_it(rematch):
    data = examples([0, 1] * 20 + [0] * 20, ["a"] * 20 + ["b"] * 20 + ["c"] * 20)
    sampler = MatchedSampler(
        data, SamplingSettings(batch_size=12), lambda b: b.x, lambda _: rematch
    )
    sampler.begin_epoch(0, Feed(data, Standardizer((4,), 3)))
    unit = torch.nn.functional.normalize(torch.tensor(data.inputs())).numpy()
    are_nearest = []
    for anchor, *matches in np.concatenate(one_epoch(sampler), axis=1).T:
        for match in matches:
            assert data.y[match] == data.y[anchor]
            assert data.d[match] != data.d[anchor]
            rivals = np.flatnonzero((data.y == data.y[match]) & (data.d == data.d[match]))
            are_nearest.append(match == rivals[np.argmax(unit[rivals] @ unit[anchor])])
    assert all(are_nearest) == rematch


def test_only_the_class_view_is_augmented_and_only_the_explained_view_is_shrunk():
    experiment = toys.prepare(data=toys.toy(side=(32, 48)), decoder_size=24, augment="colour")
    train = experiment.splits.train
    index = np.arange(6).reshape(2, 3)
    batch = experiment.feed(train).batch(index, ["colour"])
    pixels = torch.tensor(train.inputs(index.ravel())).float()
    shrunk = torch.nn.functional.avg_pool2d(pixels, 2).view(2, 3, 3, 16, 24)
    assert (batch.x * 255 - shrunk).abs().max() <= 0.501
    assert batch.x_aug.shape == (2, 3, 3, 32, 48)
    assert not torch.allclose(batch.x_aug.flatten(0, 1), pixels / 255, atol=0.05)


def test_features_are_standardized_on_the_training_data_and_a_constant_one_stays_finite():
    x, y, domains = toys.toy_arrays("vectors")
    x[:, 5] = 0.1
    data = pyro_dg.from_arrays(x * 1e4 + 7, y, domains)
    experiment = toys.prepare("erm", data=data, scaling="standard")
    [batch] = experiment.feed(experiment.splits.train).in_order(100)
    assert batch.x[0].mean(0).abs().max() < 1e-4
    assert batch.x[0].std(0, correction=0).tolist() == pytest.approx([1] * 5 + [0], abs=1e-4)


def test_every_step_by_domain_has_labels_and_single_columns_reach_unlabelled_examples():
    d = np.arange(300) % 30
    data = examples(np.where(np.arange(300) % 150 < 2, d % 2, -1), d)
    steps = one_epoch(DomainSampler(data, SamplingSettings(batch_size=16)))
    assert all((data.y[step] >= 0).sum() >= 4 for step in steps)
    data = examples([0, 1, -1, -1] * 10, [0] * 20 + [1] * 20)
    steps = one_epoch(DomainSampler(data, SamplingSettings(batch_size=2)))
    assert (data.y[np.stack(steps)] < 0).mean() == 0.5


@pytest.mark.parametrize(("unknown", "pooled_steps"), [(0, 0), (1, 1), (48, 6)])
def test_examples_of_unknown_domain_get_whole_pooled_steps(unknown, pooled_steps):
    data = examples(np.arange(16 + unknown) % 2, ["a"] * 8 + ["b"] * 8 + [""] * unknown)
    sampler = PartialDomainSampler(data, SamplingSettings(batch_size=8))
    steps = one_epoch(sampler)
    by_domain = [step for step in steps if sampler.is_by_domain(step)]
    assert sampler.is_by_domain(steps[0])  # the checks before training take the first
    assert [data.d[step].tolist() for step in by_domain] == [[[0] * 4, [1] * 4]] * 2
    assert len(steps) == sampler.steps == 2 + pooled_steps
    assert all(len(np.unique(step)) == 8 for step in steps)
    assert len(np.unique(np.concatenate(steps, axis=None))) == len(data)
