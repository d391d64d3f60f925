"""Where a shift is easily taken for a change of prevalence, or the reverse."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import pyro_dg
from benchmarks.adaptation.data_sets import write_heart
from tests import toys


def site(seed, count=300, ill=0.5, offset=0.0, gap=3.0):
    rng = np.random.default_rng(seed)
    is_ill, x = rng.random(count) < ill, rng.normal(size=(count, 5))
    x[:, 0] += gap * is_ill + offset
    return x, np.where(is_ill, "ill", "well")


def trained(out, **options):
    x, y = site(0, 1200, **options)
    return pyro_dg.train("erm", pyro_dg.from_arrays(x, y, np.arange(1200) % 3), out=out)


def accuracy(predictions, y):
    return np.mean(predictions.labels == y)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = trained(tmp_path_factory.mktemp("run"))
    run.decide(sensitivity=0.95, positive="ill", coverage=0.97, each_class=True)
    return run


def test_an_offset_along_the_class_axis_is_a_shift_and_is_adapted_to(run, tmp_path):
    (x, y), (later, later_y) = site(1, offset=2), site(2, 1000, offset=2)
    [check], truth = run.check(x), accuracy(run.predict(x), y)
    assert (check.action, check.shifted) == ("adapt", True)
    assert check.interval[0] < truth < min(check.interval[1], 0.72) and check.accuracy < 0.8
    assert accuracy(run.predict(x, adapt=True), y) > 0.85
    assert accuracy(run.adapt(x, tmp_path / "new").predict(later), later_y) > 0.85


@pytest.mark.parametrize("is_labelled", [False, True])
def test_healthy_controls_do_not_blind_the_saved_run(run, is_labelled, tmp_path):
    (controls, y), (patients, ill) = site(3, 400, ill=0), site(4, 1000, ill=1)
    adapted = run.adapt(pyro_dg.from_arrays(controls, y if is_labelled else None), tmp_path / "new")
    assert accuracy(adapted.predict(patients), ill) > accuracy(run.predict(patients), ill) - 0.04
    assert adapted.adaptation["parts"][0]["shares"]["ill"]["share"] < (0.01 if is_labelled else 0.1)
    [check] = run.check(controls)  # one cluster could also be patients whose marker reads low
    assert not check.shifted and check.action in ("use", "label")


@pytest.mark.parametrize("class_prior", [None, {"ill": 0.05}])
def test_thresholds_and_sets_stay_when_only_the_prevalence_falls(run, class_prior, tmp_path):
    x, y = site(5, 4000, ill=0.05)
    adapted = run.adapt(x[:400], tmp_path / "new", class_prior=class_prior)

    def rates(found):
        covered = found.sets[np.arange(len(y)), (y == "well").astype(int)]
        return [
            np.mean(found.decisions[y == "ill"] == "ill"),
            *(covered[y == k].mean() for k in ("ill", "well")),
        ]

    for found in (adapted.predict(x), run.predict(x, adapt=True, class_prior=class_prior)):
        assert rates(found) == pytest.approx(rates(run.predict(x)), abs=0.035)
    scored = run.evaluate(pyro_dg.from_arrays(x[:2000], y[:2000]), adapt=True)
    plain, after = (scored[k]["decisions"]["sensitivity"]["value"] for k in ("test", "adapted"))
    assert after == pytest.approx(plain, abs=0.035)


def test_an_export_at_another_prevalence_has_no_cutoffs(run, tmp_path):
    adapted = run.adapt(site(5, ill=0.05)[0], tmp_path / "new", class_prior={"ill": 0.05})
    adapted.export(tmp_path / "model.pt2")
    notes = json.loads((tmp_path / "model.pt2.json").read_text())
    assert notes["class_prior"]["ill"] == pytest.approx(0.05) and notes["decisions"] == {}


def test_new_gaps_in_the_key_feature_are_a_shift(run):
    x, y = site(6)
    x[:120, 0] = np.nan
    [check] = run.check(x)
    assert check.moved[0] == {"trait": "feature 1", "way": "more gaps"} and check.action != "use"
    assert check.accuracy == pytest.approx(accuracy(run.predict(x), y), abs=0.1)


@pytest.mark.parametrize("others", [["negative"], ["negative", "unclear"]])
def test_a_new_spelling_of_a_category_is_a_shift(others, tmp_path):
    rng = np.random.default_rng(0)
    is_ill = rng.random(900) < 0.5
    is_positive = is_ill ^ (rng.random(900) < 0.08)
    table = pd.DataFrame({"swab": np.where(is_positive, "positive", rng.choice(others, 900))})
    table = table.assign(age=rng.normal(size=900), label=np.where(is_ill, "ill", "well"))
    run = pyro_dg.train("erm", table[:600].assign(site=np.arange(600) % 3), out=tmp_path)
    new, y = table[600:].drop(columns="label").replace("positive", "pos"), table["label"][600:]
    [check] = run.check(new)
    assert check.shifted and check.action != "use"
    assert check.interval[0] - 0.03 < accuracy(run.predict(new), y) < check.interval[1]


def test_inputs_that_nothing_explains_are_never_to_be_used(tmp_path):
    """Each feature by itself looks as it did."""
    rng, y = np.random.default_rng(0), np.arange(900) % 2
    x = rng.normal(size=(900, 6)) + 8 * y[:, None]
    run = toys.train(
        tmp_path, "erm", data=pyro_dg.from_arrays(x, y, np.arange(900) % 3), test_domains=()
    )
    [check] = run.check(rng.permuted(x[:300], axis=0))
    assert check.action != "use" and "explain these inputs" in check.advice


def test_a_weak_run_is_not_made_to_look_strong(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(1400) % 7
    x = (
        rng.normal(size=(1400, 12))
        + 0.6 * np.eye(7, 12)[y]
        + 0.3 * rng.normal(size=(10, 12))[np.arange(1400) // 140]
    )
    data = pyro_dg.from_arrays(x[:420], y[:420], np.arange(420) // 140)
    run, new, answers = (
        pyro_dg.train("erm", data, out=tmp_path / "run"),
        x[-140:],
        y[-140:].astype(str),
    )
    for each in (run, run.adapt(new, tmp_path / "new")):
        [check], found = each.check(new), each.predict(new)
        assert check.interval[0] < accuracy(found, answers) < check.interval[1]
        assert check.accuracy < 0.33
    assert np.unique(run.predict(new, adapt=True).labels, return_counts=True)[1].max() < 70


def test_a_hospital_with_many_ill_is_not_called_all_ill(shared_data, tmp_path):
    write_heart(shared_data / "heart", tmp_path / "heart")
    run = pyro_dg.train("erm", tmp_path / "heart", test_domains="va", out=tmp_path / "run")
    va = pd.read_csv(tmp_path / "heart" / "va.csv")
    plain, adapted = (
        run.predict(va.drop(columns="diagnosis"), adapt=a).labels for a in (False, True)
    )
    assert np.mean(adapted == "yes") < 0.92
    scores = [balanced_accuracy_score(va["diagnosis"], labels) for labels in (plain, adapted)]
    assert scores[1] > scores[0] - 0.04


def test_five_labels_of_a_rare_class_do_no_harm(shared_data, tmp_path):
    table = pd.read_csv(shared_data / "more_classes" / "landmine.csv", dtype={"label": str})
    fields = [rows for _, rows in table.groupby("domain")]
    run, gains = pyro_dg.train("erm", pd.concat(fields[::4]), out=tmp_path), []
    for rows in fields[1::4]:
        is_shown = (rows.groupby("label").cumcount() < 5).to_numpy()
        shown = rows.assign(label=rows["label"].where(is_shown))
        plain, adapted = (
            run.predict(shown, adapt=a).labels == rows["label"] for a in (False, True)
        )
        gains.append(adapted[~is_shown].mean() - plain[~is_shown].mean())
    assert np.mean(gains) > -0.015


def test_a_guide_of_ones_own_keeps_what_the_default_found_for_a_person(shared_data, tmp_path):
    sources = {
        "source_domains": ("10", "12", "14", "15", "16", "17"),
        "test_domains": "02",
        "epochs": 2,
    }
    run = pyro_dg.train(
        "erm", "emg-gestures", data_dir=shared_data, out=tmp_path / "run", **sources
    )
    test = pyro_dg.inspect(run).splits.test
    x, y = test.inputs(), np.array(test.classes)[test.y]
    own = run.adapt(x, tmp_path / "own", guide=pyro_dg.NewDomainGuide)
    assert accuracy(own.predict(x), y) > accuracy(run.predict(x, adapt=True), y) - 0.05
