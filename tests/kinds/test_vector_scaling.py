import numpy as np
import pytest
import torch

from pyro_dg import from_arrays
from pyro_dg.datasets.settings import PreprocessingSettings
from pyro_dg.kinds.vector_scaling import Standardizer, standard_buffers

N = 400
RNG = np.random.default_rng(0)
A = RNG.normal(size=N)
Y = RNG.integers(2, size=N)


def fitted(x, y=Y, domains=None, **settings):
    x = np.reshape(x, (N, -1))
    scaler = Standardizer(x.shape[1:], 1)
    scaler.fit(from_arrays(x, y, domains), PreprocessingSettings(**settings))

    def scaled(values):
        stored = torch.tensor(values, dtype=torch.float32).reshape(-1, x.shape[1])
        return scaler.views(stored)[0].numpy().squeeze()

    return scaled


def test_a_normal_feature_is_standardized():
    assert fitted(50 + 3 * A)(50 + 3 * A) == pytest.approx((A - A.mean()) / A.std(), abs=0.1)


@pytest.mark.parametrize(
    "cells",
    [[1e38], [-9999] * 3, [-9999] * 240, [-9999, 9999, -999, 65535], [-99] * 5, [np.nan]],
    ids=lambda cells: f"{len(cells)} of {cells[0]}",
)
def test_codes_count_as_missing_and_move_nothing_else(cells):
    x = 120 + 10 * A
    scaled = fitted(np.r_[cells, x[len(cells) :]])
    assert scaled(x) == pytest.approx(fitted(x)(x), abs=0.3)
    assert not scaled(cells).any()


@pytest.mark.parametrize("x", [np.exp(4 * A), 1000 + np.sinh(3 * A), np.round(np.exp(2 + 2 * A))])
def test_long_tails_and_counts_are_straightened(x):
    assert np.corrcoef(fitted(x)(x), A)[0, 1] > 0.95


@pytest.mark.parametrize("x", [A + 100 * (A > 1.5), 5000.0 * (A > 2.5), np.round(A)])
def test_a_rare_cluster_or_flag_is_no_code(x):
    scaled = fitted(x)(x)
    assert scaled[x.argmax()] == scaled.max() > 2


def test_common_settings_far_from_the_rest_are_no_codes():
    x = np.where(np.arange(N) % 5 < 3, np.abs(A) / 3, np.where(np.arange(N) % 5 == 3, 50, 100))
    assert (np.diff(fitted(x)([0.5, 50, 100])) > 0.1).all()


def test_a_backbones_activations_are_not_bent():
    x = np.maximum(RNG.normal(size=(N, 100)), 0) ** 2
    is_small = x[:, 0] < 2
    assert np.corrcoef(fitted(x)(x)[is_small, 0], x[is_small, 0])[0, 1] > 0.9999


def test_a_feature_that_was_constant_is_not_used():
    assert fitted(np.full(N, 1200))([1200, 1400, np.nan]).tolist() == [0, 0, 0]


def test_far_values_keep_their_side_and_a_new_sites_codes_are_missing():
    assert fitted(A)([9, 60, 999, 1e30, -60, -1000]).tolist() == [5, 5, 5, 5, -5, -5]
    assert not fitted(A)([-99, -999, -9999, -999.9, -3.4028e38]).any()
    assert fitted(200 * A)([-99]) == pytest.approx(-0.5, abs=0.1)


def test_a_wild_cell_keeps_its_side_and_moves_nothing_else():
    scaled = fitted(np.r_[1e30, -80, A[2:]])
    assert scaled(A) == pytest.approx(fitted(A)(A), abs=0.1)
    assert scaled([1e30, -80]).tolist() == [5, -5]


@pytest.mark.parametrize("reading", [100, 999, 65535, -999])
def test_what_a_sensor_reads_in_every_fault_is_no_gap(reading):
    x = np.where(Y, reading, np.where(np.arange(N) % 2, np.nan, A))
    fault, gap = fitted(x, domains=np.arange(N) % 3)([reading, np.nan])
    assert (fault, gap) == (5 * np.sign(reading), -3 * np.sign(reading))


def test_a_code_that_one_site_gives_to_one_class_is_missing():
    site = np.arange(N) % 2
    assert fitted(np.where(Y & site, -999, A), domains=site)([-999]) == 0


def test_codes_and_recurring_readings_are_not_far():
    x = np.where(np.arange(N) % 9, np.where(Y, 100, A), -999)
    scaler = Standardizer((1,), 1)
    scaler.fit(from_arrays(x[:, None], Y), PreprocessingSettings())
    is_gap, is_far = scaler.gaps_and_far_values(np.float32([[100], [-999], [5000]]))
    assert (is_gap.ravel().tolist(), is_far.ravel().tolist()) == ([0, 1, 0], [0, 0, 1])


def test_a_few_rows_far_out_are_marked_as_wild():
    scaler = Standardizer((1,), 1)
    scaler.fit(from_arrays(A[:, None], Y), PreprocessingSettings())
    is_wild = scaler.has_wild_values(from_arrays(np.r_[-12, np.nan, A[:38]][:, None]))
    assert np.flatnonzero(is_wild).tolist() == [0]
    assert not scaler.has_wild_values(from_arrays(A[:, None] + 7)).any()


def test_gaps_that_tell_of_the_class_are_kept_apart_from_values():
    x = np.where((Y == 1) & (RNG.random(N) < 0.6), np.nan, A - Y)
    assert fitted(x)([np.nan]) == -3


def test_gaps_that_only_tell_of_the_site_are_the_mean():
    site = np.where(RNG.random(N) < 0.9, Y, 1 - Y)
    assert fitted(np.where(site, np.nan, A), domains=site)([np.nan]) == 0


def test_gaps_must_tell_at_more_than_one_site():
    site, is_gap = np.arange(N) % 2, (Y == 1) & (RNG.random(N) < 0.6)
    assert fitted(np.where(is_gap, np.nan, A + Y), domains=site)([np.nan]) == 3
    assert fitted(np.where(is_gap & site, np.nan, A + Y), domains=site)([np.nan]) == 0


def test_the_standard_scaling_is_what_the_first_format_saved():
    x = np.exp(A)
    assert fitted(x, scaling="standard")(x) == pytest.approx((x - x.mean()) / x.std(), abs=1e-5)
    scaler = Standardizer((1,), 1)
    scaler.fit(from_arrays(x[:, None], Y), PreprocessingSettings())
    scaler.load_state_dict(standard_buffers(torch.tensor([2.0]), torch.tensor([4.0])))
    stored = torch.tensor([[402.0], [-3e38]])
    assert scaler.views(stored)[0].tolist() == [[100], [0]]
