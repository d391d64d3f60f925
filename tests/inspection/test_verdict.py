import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pyro_dg
from pyro_dg.inspection.reporting import periods
from pyro_dg.inspection.reporting.verdict.key_figures import percent
from pyro_dg.outcomes.classes.chance import near_chance
from pyro_dg.runs.config import EncoderChoice
from tests import toys
from tests.inspection.pages import Page


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("pyro_dg.outcomes.classes.metrics.BOOTSTRAP_DRAWS", 100)
    monkeypatch.setattr("pyro_dg.outcomes.classes.outcome.Classes.figures", lambda *_: [])
    monkeypatch.setattr("pyro_dg.inspection.reporting.insides.sections", lambda *_: [])


def cases(domains="abcd", count=400):
    """A quarter are ill. A tenth of the last domain's labels are wrong."""
    rng, rows = np.random.default_rng(0), np.arange(count)
    domain, is_ill = np.array(list(domains))[rows * len(domains) // count], rows % 4 == 0
    table = pd.DataFrame(rng.normal(size=(count, 2)) + 5 * is_ill[:, None], columns=["u", "v"])
    is_ill ^= (domain == domains[-1]) & (rows % 10 == 1)
    return table.assign(label=np.where(is_ill, "ill", "well"), domain=domain)


def trained(folder, table, **settings):
    table.to_csv(folder / "cases.csv", index=False)
    settings = {"test_domains": (), "epochs": 6, "learning_rate": 5e-2} | settings
    return toys.train(folder / "run", "erm", data=folder / "cases.csv", **settings)


def page_of(run, **options):
    return Page(pyro_dg.report(run, **options))


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("tested"), cases(), test_domains=["c", "d"])


def test_the_verdict_gives_the_range_and_the_worst_of_the_test_sites(tested):
    page, test = page_of(tested), tested.metrics["test"]
    worst, best = (percent(test["by_domain"][name]["accuracy"]) for name in "dc")
    assert f"about {percent(test['accuracy'])} of a new site's cases" in page.verdict
    assert f"{worst} to {best}" in page.verdict
    assert f"Worst site{worst}\nd, 100 cases" in page.verdict
    assert f"Balanced accuracy{percent(test['balanced_accuracy'])}" in page.verdict
    assert "Commonest class70%\nalways answering “well”" in page.verdict
    found = tested.evaluate()["test"]["by_class"]["ill"]["sensitivity"]
    assert f"Sensitivity for ill{percent(found)}" in page.verdict
    assert "200 cases at the test sites c, d" in page.verdict
    assert "pyro-dg check RUN NEW_DATA" in page.verdict
    assert "No fault was found." in page.unfolded
    assert "Terms of the loss" in page.text
    assert "Terms of the loss" not in page.unfolded
    assert "Drift over time" not in page.text


def test_an_exported_folder_gets_the_same_figures(tested, tmp_path):
    ours, theirs = (page_of(run).verdict for run in (tested, tested.export(tmp_path / "out")))
    ours, theirs = (verdict.partition("Evidence")[0] for verdict in (ours, theirs))
    assert theirs == ours.replace("\nd, 100", "\ndomain 4, 100")


def test_checked_inputs_decide_the_next_step(tested):
    new = cases("e", 100)[["u", "v"]]
    assert "Use it." in page_of(tested, check=new).verdict
    verdict = page_of(tested, check=new + np.array([30, -30])).verdict
    assert "The new data has shifted." in verdict
    assert "pyro-dg adapt" in verdict


def test_a_run_on_random_labels_is_never_to_be_used(tmp_path):
    table, new = cases(count=1200), cases("e", 100)[["u", "v"]]
    run = trained(tmp_path, table.assign(label=table.label.sample(frac=1, random_state=0).values))
    [check] = run.check(new)
    assert check.action == "train" and "little better than guessing" in check.advice
    verdict = page_of(run.adapt(new, tmp_path / "new"), check=new).verdict
    assert "Do not rely on this model." in verdict and "train with them among" in verdict


def test_held_out_sources_come_before_the_test(tmp_path):
    table = cases("bcad", 240)
    table.loc[table["domain"] == "b", "domain"] = "Anna Quixote"
    table["domain"] = table["domain"].replace({"c": "Bob Panza", "d": "Cleo Toboso"})
    run = trained(tmp_path, table, test_domains="a", cross_validate=True)
    run.decide(sensitivity=0.8, positive="ill")
    page, unseen = page_of(run), run.metrics["unseen"]
    found = run.evaluate()["test"]["decisions"]["sensitivity"]["value"]
    assert f"the threshold gave a sensitivity of {percent(found)}" in page.verdict
    assert f"about {percent(unseen['accuracy'])} of a new site's cases. At 3 sites" in page.verdict
    assert (
        f"Its accuracy was {percent(run.metrics['test']['accuracy'])} at the test" in page.verdict
    )
    assert f"into {percent(unseen['adapted']['accuracy'])}" in page.verdict
    assert "Held out in turn" in page.text
    row = {"name": "boosting", "role": "yardstick", "chosen": False, "failure": None}
    metrics = run.metrics | {"candidates": [row | {"accuracy": 0.123}]}
    (run.path / "metrics.json").write_text(json.dumps(metrics))
    assert "boosting0.123--yardstick" in page_of(run).text
    assert "Toboso" not in page.text


def test_folds_of_one_domain_are_no_promise(tmp_path):
    verdict = page_of(trained(tmp_path, cases("a", 80), cross_validate=True, epochs=10)).verdict
    assert "Its accuracy at a new site is not known." in verdict
    assert "No domain could be held out" in verdict


@pytest.mark.parametrize("scores", [{}, {"compact": 0.9, "pretrained": 0.8}])
def test_an_encoder_that_had_no_rival_is_in_the_verdict(scores, tested):
    look, choice = pyro_dg.inspect(tested), EncoderChoice(reason="This is why.", scores=scores)
    of_images = {"encoder_choice": choice, "problem": replace(look.config.problem, kind="image")}
    look.config = look.config.model_copy(update=of_images)
    page = page_of(look)
    assert "compact. This is why." in page.text
    assert ("This is why." in page.verdict) == (not scores)


def test_a_threshold_that_misses_its_target_is_named(tmp_path):
    run = trained(tmp_path, cases(), test_domains="d")
    run.decide(sensitivity=0.9, positive="ill")
    verdict, achieved = page_of(run).verdict, run.evaluate()["test"]["decisions"]
    assert f"Specificity for ill{percent(achieved['specificity']['value'])}" in verdict
    assert "The sensitivity falls clearly short" in verdict
    site = cases().query("domain == 'd'")
    is_right = (run.predict(site[["u", "v"]]).decisions == "ill") == (site.label == "ill")
    assert f"its decisions were right in {percent(is_right.mean())}" in verdict
    assert "One site says little" in verdict
    assert "pyro-dg decide" not in verdict


@pytest.mark.parametrize(
    ("domains", "command"), [("ab", "train auto"), ("a", "evaluate RUN --data")]
)
def test_familiar_data_is_no_promise(domains, command, tmp_path):
    table = cases(domains, 200)
    if len(domains) == 1:  # not even where some of it is called a test
        table["split"] = np.where(table.index % 3, "train", "test")
    verdict = page_of(trained(tmp_path, table)).verdict
    assert "Its accuracy at a new site is not known." in verdict
    assert "no promise" in verdict
    assert command in verdict


@pytest.mark.parametrize(("shuffled", "command"), [("abc", "pyro-dg data"), ("c", "pyro-dg adapt")])
def test_a_run_near_chance_is_not_found_faultless(shuffled, command, tmp_path, cli):
    table = cases("abc", 300)
    rows = table["domain"].isin(list(shuffled))
    table.loc[rows, "label"] = np.random.default_rng(0).permutation(table["label"][rows])
    run = trained(tmp_path, table, test_domains="c")
    page, printed = page_of(run), cli("inspect", run.path).stdout
    assert "Do not rely on this model" in page.verdict
    assert command in page.verdict
    assert "The run is near chance" in printed
    assert "No fault" not in page.text + printed


def test_a_run_that_nothing_has_scored_is_not_found_faultless(tmp_path):
    page = page_of(trained(tmp_path, cases("ab", 200), val_fraction=0, selection="last"))
    assert "Its accuracy is not known." in page.verdict
    assert "No fault" not in page.text


def rates(sensitivity, specificity):
    named = {"sensitivity": sensitivity, "specificity": specificity}
    return {name: {"value": own, "interval": [own - 0.05, 1]} for name, own in named.items()}


@pytest.mark.parametrize(
    ("result", "classes", "expected"),
    [
        ({"balanced_accuracy": 0.24}, 7, "near"),
        ({"balanced_accuracy": 0.45}, 7, None),
        ({"balanced_accuracy": 0.7, "intervals": {"balanced_accuracy": [0.45, 0.9]}}, 2, "doubt"),
        ({"balanced_accuracy": 0.7, "intervals": {"balanced_accuracy": [0.6, 0.8]}}, 2, None),
        ({"balanced_accuracy": 0.95, "intervals": {"balanced_accuracy": [0.2, 1]}}, 2, None),
        ({"balanced_accuracy": 0.5, "auroc": 0.55}, 2, "near"),
        ({"balanced_accuracy": 0.5, "auroc": 0.85}, 2, "threshold"),
        ({"balanced_accuracy": 0.5, "decisions": rates(0.9, 0.7)}, 2, None),
        ({"balanced_accuracy": 0.8, "decisions": rates(0.99, 0.2)}, 2, None),
    ],
)
def test_what_is_near_chance(result, classes, expected):
    said = [
        "doubt" if found.is_in_doubt else "threshold" if found.ranks_well else "near"
        for found in near_chance({"val": result}, classes)
    ]
    assert said == [expected] * bool(expected)


def test_an_adapted_run_leads_with_its_new_domain_and_names_no_one(tested, tmp_path):
    new = cases(["Anna Quixote"], 60).drop(columns="label")
    new.to_csv(path := tmp_path / "new.csv", index=False)
    adapted = tested.adapt(path, tmp_path / "adapted")
    page, [check] = page_of(adapted), adapted.check(path)
    assert page.verdict.split()[:4] == ["Adapted", "to", "domain", "5."]
    assert f"Estimated accuracy, domain 5{percent(check.accuracy)}" in page.verdict
    assert page.text.index("The new domain") < page.text.index("What was trained")
    assert "Quixote" not in page.text
    path.unlink()
    verdict = page_of(adapted, names=True).verdict
    assert "Adapted to Anna Quixote. Its accuracy there is not known." in verdict


def test_periods_are_charted_in_the_order_of_time(tmp_path, monkeypatch):
    table = cases(["0", "5", "10", "15"]).rename(columns={"domain": "week"})
    table["speaker"] = np.where(table.index // 4 % 2, "anna", "bob")
    later = [f"{name}/{week}" for name in ("anna", "bob") for week in (10, 15)]
    settings = {"domain_column": "speaker,week", "period": 5, "test_domains": later}
    run, drawn = trained(tmp_path, table, **settings), []
    draw = periods.drift_chart
    monkeypatch.setattr(periods, "drift_chart", lambda *p: drawn.append(draw(*p)) or drawn[0])
    page = page_of(run)
    accuracy, distance = drawn[0].axes
    assert [tick.get_text() for tick in distance.get_xticklabels()] == ["0", "5", "10", "15"]
    last = table[table["week"] == "15"]
    latest = np.mean(run.predict(last[["u", "v"]]).labels == last["label"])
    assert tuple(accuracy.lines[1].get_xydata()[-1]) == pytest.approx((3, latest))
    assert f"the last of them, 15, it was {percent(latest)}" in page.verdict
    assert "Drift over time" in page.figures
    assert "anna" not in page.text


@pytest.mark.parametrize(("share", "text"), [(0.996, "99.6%"), (0.99999, "99.9%"), (1, "100%")])
def test_rounding_hides_no_mistake(share, text):
    assert percent(share) == text
