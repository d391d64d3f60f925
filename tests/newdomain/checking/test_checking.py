import json
import shutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.inspection.reporting import new_domain, training
from pyro_dg.inspection.reporting.aliases import Aliases
from tests import toys

CENTRES = 4 * np.eye(3, 5)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("pyro_dg.outcomes.classes.metrics.BOOTSTRAP_DRAWS", 150)


def cli(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


def draw(seed, count, effect=0.0):
    y = np.arange(count) % 3
    return np.random.default_rng(seed).normal(size=(count, 5)) + CENTRES[y] + effect, y


def write(path, is_labelled=False, **domains):
    rows = [
        ",".join([*map(str, row), str(label) * is_labelled, name])
        for name, (x, y) in domains.items()
        for row, label in zip(x, y, strict=True)
    ]
    path.write_text("\n".join(["heat,flow,rpm,noise,volts,label,domain", *rows]))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, effects = (
        tmp_path_factory.mktemp("checking"),
        np.random.default_rng(0).normal(size=(5, 5)),
    )
    data = write(
        root / "plant.csv",
        True,
        **{n: draw(k, 150, 0.4 * effects[k]) for k, n in enumerate("abcde")},
    )
    return toys.train(root / "run", "erm", data=data, epochs=10, dropout=0, input_dropout=0)


@pytest.fixture(scope="module")
def drifted():
    return draw(11, 300, np.array([3.5, 0, 0, 0, 0]))


@pytest.fixture
def new(tmp_path, drifted):
    return write(tmp_path / "new.csv", same=draw(10, 150), drifted=drifted, tiny=draw(12, 5))


def test_each_domain_gets_its_verdict(run, new, drifted):
    result = cli("check", run.path, new, "--json")
    moved, same, tiny = checks = run.check(new)
    assert result.exit_code == 0
    assert json.loads(result.stdout) == [asdict(check) for check in checks]
    assert [check.domain for check in checks] == ["drifted", "same", "tiny"]
    assert [check.shifted for check in checks] == [True, False, None]
    assert (same.action, tiny.action) == ("use", "collect")
    assert moved.action != "use"
    assert moved.moved[0] == {"trait": "heat", "way": "higher"}
    assert moved.shares["2"]["share"] == pytest.approx(1 / 3, abs=0.06)

    x, y = drifted
    p = run.predict(x).probabilities
    truth = np.mean(p.argmax(1) == y)
    assert truth < 0.85
    assert abs(moved.accuracy - truth) < abs(p.max(1).mean() - truth) / 2
    assert moved.interval[0] < truth < moved.interval[1]


def test_labels_narrow_the_interval_and_need_not_be_known(run, drifted):
    x, y = drifted
    [bare], [strange] = run.check(x), run.check(pyro_dg.from_arrays(x, y + 7))
    assert (bare.domain, bare.accuracy) == ("", strange.accuracy)
    [some] = run.check(pyro_dg.from_arrays(x, [*map(str, y[:150]), *[None] * 150]))
    assert some.labelled == 150 and np.ptp(some.interval) < 0.8 * np.ptp(bare.interval)
    assert (
        run.check(pyro_dg.from_arrays(x, y))[0].interval
        == [np.mean(run.predict(x).p.argmax(1) == y)] * 2
    )


def test_inputs_of_a_new_class_count_as_wrong(run):
    x, y = draw(10, 300)
    names = np.where(np.arange(300) % 4 == 0, "new", y.astype(str))
    truth = np.mean(run.predict(x).labels == names)
    [whole] = run.check(pyro_dg.from_arrays(x, names))
    [some] = run.check(pyro_dg.from_arrays(x, [*names[:60], *[None] * 240]))
    assert (whole.action, whole.accuracy) == ("train", pytest.approx(truth))
    assert some.accuracy == pytest.approx(truth, abs=0.04)


def test_a_shift_that_labels_show_to_be_harmless_asks_for_no_more(run):
    x, y = draw(15, 300, np.array([0, 0, 0, 0, 2.5]))
    [bare], [labelled] = run.check(x), run.check(pyro_dg.from_arrays(x, y))
    assert (bare.action, labelled.shifted, labelled.action) == ("label", True, "use")


def test_the_table_to_fill_in_goes_back_to_adapt_and_check(run, drifted, tmp_path):
    (x, y), new, table = drifted, tmp_path / "new.csv", tmp_path / "to_label.csv"
    pd.DataFrame(x, columns=["heat", "flow", "rpm", "noise", "volts"]).to_csv(new, index=False)
    assert cli("check", run.path, new, "--out", table).exit_code == 0
    assert "no labels yet" in cli("adapt", run.path, table, "--out", tmp_path / "a").stderr
    rows = pd.read_csv(table)
    rows["label"] = y[[int(name.rpartition("#")[2]) - 1 for name in rows["input"]]]
    rows.sample(frac=1, random_state=0).to_csv(table, index=False, sep=";")  # as a spreadsheet may
    assert "may hold labels" in cli("check", run.path, new, "--out", table).stderr

    alone, beside = run.adapt(table, tmp_path / "a"), run.adapt(x, tmp_path / "b", labels=table)
    assert [(a.adaptation["inputs"], a.adaptation["labelled"]) for a in (alone, beside)] == [
        (300, 30)
    ] * 2
    assert run.check(table)[0].labelled == 30
    assert alone.check(new)[0].labelled == 30
    run.check(table, out=tmp_path / "more.csv")
    assert pd.read_csv(tmp_path / "more.csv").label.isna().tolist() == [True] * 30 + [False] * 30
    with pytest.raises(pyro_dg.InputError, match="from_arrays"):
        run.adapt(x, tmp_path / "c", labels=y)
    with pytest.raises(pyro_dg.InputError, match="missing, or have changed"):
        run.adapt(x + 1, tmp_path / "c", labels=table)
    rows.assign(label="seven").to_csv(table, index=False)
    with pytest.raises(pyro_dg.InputError, match="no class 'seven'"):
        run.check(table)


def test_labels_narrow_the_interval(run, drifted):
    x, y = drifted
    truth, widths = np.mean(run.predict(x).labels == y.astype(str)), []
    for count in (0, 100, 250):
        labels = [*y[:count].astype(str), *[None] * (len(y) - count)]
        [check] = run.check(pyro_dg.from_arrays(x, labels))
        assert check.accuracy == pytest.approx(truth, abs=0.02 + (300 - count) / 2000)
        widths.append(np.ptp(check.interval))
    assert widths[0] > widths[1] > 2 * widths[2]


def test_a_loss_in_the_folds_outweighs_an_expected_gain_until_inputs_shift(run, drifted, tmp_path):
    folder, same = shutil.copytree(run.path, tmp_path / "run"), draw(10, 150)[0]
    val = run.metrics["val"]
    unseen = val | {"adapted": val | {"accuracy": val["accuracy"] - 0.05}, "familiar": val}
    unseen |= {"held_out": "domains", "folds": [], "notes": []}
    (folder / "metrics.json").write_text(json.dumps(run.metrics | {"unseen": unseen}))
    assert pyro_dg.load(folder).check(same)[0].gain == pytest.approx(-0.05)
    assert pyro_dg.load(folder).check(drifted[0])[0].action == "adapt"


def test_a_shift_is_an_exit_code_on_request_and_one_line_in_predict(run, new, tmp_path):
    calm = write(tmp_path / "calm.csv", same=draw(10, 150))
    shifted = cli("check", run.path, new, "--fail-on-shift")
    assert shifted.exit_code == 3
    assert "drifted: What moved: heat (higher)" in shifted.stdout
    assert cli("check", run.path, calm, "--fail-on-shift").exit_code == 0
    [line] = [line for line in cli("predict", run.path, new).stderr.splitlines() if "shift" in line]
    assert "of drifted have shifted" in line
    assert "shift" not in cli("predict", run.path, calm).stderr


def test_far_inputs_get_a_wide_interval_and_a_request_for_labels(run):
    [check] = run.check(draw(13, 100, np.array([300, 0, 0, 0, 0]))[0])
    assert (check.shifted, check.action) == (True, "label")
    assert check.interval[0] <= 1 / 3 < check.interval[1] == 1
    assert check.worth_labelling


def test_an_adapted_run_is_at_home_in_its_domain_and_notices_further_drift(run, drifted, tmp_path):
    adapted = pyro_dg.load(run.adapt(drifted[0], tmp_path / "adapted").path)
    later, further = (draw(14, 200, np.array([3.5, 0, 0, noise, 0]))[0] for noise in (0, 5))
    assert [adapted.check(x)[0].shifted for x in (later, further)] == [False, True]
    assert adapted.check(later)[0].accuracy > run.check(later)[0].accuracy
    look = pyro_dg.inspect(adapted)
    assert [
        section.title for section in new_domain.sections(look, None, Aliases([], [], True))
    ] == ["What adapting found"]
    assert "in the plain run's report" in str(training.opening(["adapted"], [look]).remarks)


def test_too_few_inputs_are_refused(run, tmp_path):
    result = cli("check", run.path, write(tmp_path / "few.csv", x=draw(0, 19)))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "at least 20" in result.stderr


def test_a_run_without_a_reference_learns_it_from_its_data(run, drifted, tmp_path):
    old = shutil.copytree(run.path, tmp_path / "old")
    (old / "reference.safetensors").write_bytes(b"damaged")
    assert pyro_dg.load(old).predict(drifted[0]).shifts == {}
    (old / "reference.safetensors").unlink()
    assert pyro_dg.load(old).check(drifted[0]) == run.check(drifted[0])
    with pytest.raises(pyro_dg.InputError, match="--data PATH"):
        pyro_dg.load(old).check(drifted[0], data=tmp_path / "gone.csv")


def test_the_report_checks_the_test_domain_or_new_inputs(run, new, tmp_path):
    found = new_domain.checked(look := pyro_dg.inspect(run), None)
    checked, adapted = new_domain.sections(look, found, Aliases([], [], True))
    assert checked.tables[0].rows[0][4].count(f"{run.metrics['test']['accuracy']:.3f}") < 2
    assert checked.tables[0].rows[0][-2] == run.metrics["test"]["accuracy"]
    assert [row[0] for row in adapted.tables[0].rows] == ["plain", "adapted"]
    assert cli("report", run.path, "--check", new, "--out", tmp_path / "new.html").exit_code == 0
    page = (tmp_path / "new.html").read_text()
    assert "heat (higher)" in page
    assert "new.csv" not in page
