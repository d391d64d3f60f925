import numpy as np
import pytest
from sklearn import metrics as theirs

from pyro_dg import InputError
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers import metrics
from pyro_dg.outcomes.numbers.amounts import Amount
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.prediction.decisions.achieved import achieved_by
from pyro_dg.prediction.decisions.fitting import Targets, fit_rules
from pyro_dg.prediction.result_tables import with_interval


def rows_of(y, value, half=1.0, domains="", groups=""):
    p = np.stack(np.broadcast_arrays(value, value - half, value + half, 10.0), 1)
    domains, groups = (np.broadcast_to(np.array(n, str), len(y)).copy() for n in (domains, groups))
    return Labelled(np.array(y, float), p, domains, groups, groups, ())


def test_the_metrics_are_scikit_learns():
    y, value = np.random.default_rng(0).normal(5, 1, (2, 50))
    found = Numbers(4.0, 1.0, 9).metrics(rows_of(y, value))
    assert found["rmse"] == pytest.approx(theirs.root_mean_squared_error(y, value))
    assert found["mae"] == pytest.approx(theirs.mean_absolute_error(y, value))
    assert found["r2"] == pytest.approx(theirs.r2_score(y, value))
    assert found["rmse_of_the_mean"] == pytest.approx(theirs.root_mean_squared_error(y, [4] * 50))
    assert (found["coverage"], found["width"]) == (np.mean(abs(y - value) <= 1), pytest.approx(2))


def test_intervals_hold_the_truth_where_a_group_shares_its_error():
    rng, groups = np.random.default_rng(0), np.arange(200) // 5
    truth = {"rmse": 1, "mae": np.sqrt(2 / np.pi), "r2": 0.8, "bias": 0, "coverage": 0.6827}
    held = {name: [] for name in [*truth, "difference"]}
    for _ in range(100):
        value, error = rng.normal(size=(2, 40))[:, groups]
        rows = rows_of(2 * value + error, 2 * value, groups=groups)
        found = metrics.intervals(rows.y, rows.p, rows.groups)
        paired = metrics.paired_differences(rows.y, rows.p, rows.p / 2, rows.groups)
        found["difference"] = paired["rmse"]["interval"]
        for name, own in (truth | {"difference": 1 - 2**0.5}).items():
            held[name].append(found[name][0] <= own <= found[name][1])
    assert all(0.88 <= np.mean(own) < 1 for own in held.values())


def test_one_group_or_one_value_gives_no_interval():
    rows = rows_of([3, 3], np.array([2.0, 5.0]), groups="a")
    found = Numbers(0.0, 1.0, 9).metrics_in_depth(rows)
    assert found["r2"] is found["intervals"]["r2"] is found["intervals"]["rmse"] is None


def test_a_group_has_its_mean():
    pooled = rows_of([1, 3, 7], np.array([0.0, 2.0, 5.0]), groups=["a", "a", "b"]).by_group()
    assert (pooled.y.tolist(), pooled.p[:, 0].tolist()) == ([2, 7], [1, 5])


@pytest.mark.parametrize(("rmse", "state"), [(9.0, None), (9.7, "little"), (12.0, "no")])
def test_what_is_no_better_than_the_mean(rmse, state):
    found = Numbers(0.0, 1.0, 9).near_chance({"val": {"rmse": rmse, "rmse_of_the_mean": 10.0}})
    assert [own.state for own in found] == [f"{state} better than the mean"] * bool(state)


def test_amounts_keep_their_digits_at_any_size():
    assert with_interval(Amount(1.23456e-5), [-1e-6, 2e-5]) == (
        "0.00001235 (-0.00000100 to 0.00002000)"
    )
    assert with_interval(Amount(54321.9), [5e4, 6e4]) == "54,322 (50,000-60,000)"


def test_conformal_intervals_follow_each_width_and_referral_takes_the_widest():
    rng = np.random.default_rng(0)
    noise = rng.choice([1.0, 5.0], 4000) * rng.uniform(0.9, 1.1, 4000)
    rows = rows_of(noise * rng.normal(size=4000), 0 * noise, noise, domains=noise > 2)
    rules = fit_rules(rows.take(slice(2000)), Targets(coverage=0.8, refer=0.5))
    assert rules.intervals.factor == pytest.approx(1.28, abs=0.07)
    found = achieved_by(rows.take(slice(2000, None)), rules)
    assert list(found["coverage"]["by_domain"].values()) == pytest.approx([0.8, 0.8], abs=0.04)
    assert found["referred"]["by_domain"] == pytest.approx({"False": 0, "True": 1}, abs=0.05)
    assert found["rmse_of_the_rest"]["value"] < 1.3


def test_the_factor_has_the_conformal_rank_and_minds_the_domains_weights():
    rows = rows_of(np.arange(1, 20), np.zeros(19))
    assert fit_rules(rows, Targets(coverage=0.9)).intervals.factor == 18
    with pytest.raises(InputError, match="needs at least 99"):
        fit_rules(rows, Targets(coverage=0.99))
    errors = np.repeat([1, 9], [900, 100])
    rows = rows_of(errors, np.zeros(1000), domains=errors)
    weighted = Labelled(**vars(rows) | {"domain_weights": {"1": 1, "9": 1}})
    factors = [fit_rules(own, Targets(coverage=0.8)).intervals.factor for own in (rows, weighted)]
    assert factors == [1, 9]


def test_a_final_model_with_one_width_cannot_refer():
    half = np.linspace(1, 2, 100)
    with pytest.raises(InputError, match="about equally wide"):
        fit_rules(rows_of(half, 0 * half, half), Targets(refer=0.2), final_widths=[3.0] * 101)
