import pandas as pd
import pytest
from PIL import Image
from scipy.stats import ttest_rel

from pyro_dg import InputError, inspect
from pyro_dg.bench.executors.worker import Task
from tests.bench.specs import add_rows, checked, rows, write_spec

HDUVA = {"a": [0.90, 0.80, 0.85], "b": [0.70, 0.72, 0.77]}
ERM = {"a": [0.80, 0.72, 0.74], "b": [0.62, 0.60, 0.69]}
TWO_DOMAINS = 'methods = ["hduva", "erm"]\nseeds = 3\ntest_domains = ["a", "b"]'


def accuracy(place):
    figures = HDUVA if place.method == "hduva" else ERM
    return {"test_accuracy": figures[place.test_domain][place.seed]}


def tables(folder, keys, figures, more=""):
    """The sheets, and the rows of tables.csv by method and test domain."""
    sheets = add_rows(checked(write_spec(folder, keys, more)), figures).write_tables()
    return sheets, {(r["method"], r["test_domain"]): r for r in rows(folder / "out/tables.csv")}


@pytest.mark.laid_out
def test_means_and_paired_differences(tmp_path):
    [sheet], table = tables(tmp_path, TWO_DOMAINS, accuracy)
    assert sheet.rows[0][:5] == ["hduva", "85.0 ± 5.0", "73.0 ± 3.6", "79.0 ± 2.6", "3"]
    for domain, pair in {
        "a": (HDUVA["a"], ERM["a"]),
        "": ([0.80, 0.76, 0.81], [0.71, 0.66, 0.715]),
    }.items():
        ends = [float(table["hduva", domain][f"difference_{end}"]) for end in ("low", "high")]
        assert ends == pytest.approx(ttest_rel(*pair).confidence_interval(), abs=1e-5)
    assert sheet.rows[0][5] == "+9.5 [+8.3, +10.7]"
    assert "Better than erm: hduva." in sheet.notes
    assert not any("Oracle" in title for title in sheet.header)
    topics = [note.partition(":")[0] for note in sheet.notes]
    assert {"Split", "Epoch kept", "Backbone", "Augmentation"} <= set(topics)
    assert Image.open(tmp_path / "out/plot.png").width > 500


def test_adapted_figures_stand_beside_the_plain_ones(tmp_path):
    def figures(place):
        return accuracy(place) | {"adapted_accuracy": 0.95}

    [sheet], table = tables(tmp_path, TWO_DOMAINS + "\nadapt = true", figures)
    cells = dict(zip(sheet.header, sheet.rows[0], strict=True))
    assert (cells["Mean"], cells["Adapted: saw the test inputs"]) == ("79.0 ± 2.6", "95.0 ± 0.0")
    assert (table["hduva", "a"]["mean"], table["hduva", "a"]["adapted_mean"]) == ("0.85", "0.95")
    assert "Majority class" not in cells


def test_bounds_are_compared_within_a_method_that_explains_the_same_inputs(tmp_path):
    def figures(place):
        nats = -10 - place.seed + (2 + place.seed / 10) * (place.method != "hduva")
        bounds = {"val_elbo": nats, "val_importance_weighted_bound": nats + 1, "bound_samples": 16}
        return {"test_accuracy": 0.5} | (bounds if place.method != "erm" else {})

    methods = '["hduva", { method = "hduva", guide = "ladder" }, "diva", "erm"]'
    keys = f"methods = {methods}\nseeds = 3\nbounds = true"
    [_, sheet], _ = tables(tmp_path, keys, figures)
    assert sheet.rows == [
        ["hduva", "-11.00 ± 1.00", "-10.00 ± 1.00", "3", "-", "-"],
        ["hduva + ladder", "-8.90 ± 0.90", "-7.90 ± 0.90", "3", "hduva", "+2.10 [+1.85, +2.35]"],
        ["diva", "-8.90 ± 0.90", "-7.90 ± 0.90", "3", "-", "-"],
    ]


def test_bounds_are_added_to_a_finished_run_without_training_it_again(tmp_path):
    for keys in ("", "bounds = true"):
        planned = checked(write_spec(tmp_path, f'methods = ["diva"]\n{keys}'))
        (planned.out / "logs").mkdir(parents=True, exist_ok=True)
        [job] = planned.jobs
        assert planned.results.of(job) is None
        task = Task(job.name, job.arguments, planned.out, job.with_bounds)
        task.work("cpu")
        planned.results.add(job, task.take_result().row)
    [run], row = (planned.out / "runs").iterdir(), planned.results.of(job)
    assert float(row["val_elbo"]) == pytest.approx(inspect(run).elbo().mean(), abs=1e-4)
    assert float(row["val_importance_weighted_bound"]) > float(row["val_elbo"])
    with pytest.raises(InputError, match="Bounds are measured on validation data"):
        checked(write_spec(tmp_path, 'methods = ["diva"]\nbounds = true', "val_fraction = 0"))


def test_with_unequal_classes_balanced_accuracy_stands_beside_the_adapted_one(tmp_path):
    def figures(place):
        balanced = {"test_balanced_accuracy": 0.7, "adapted_balanced_accuracy": 0.5}
        shares = {"test_majority_share": 0.95, "test_classes": 2}
        return accuracy(place) | {"adapted_accuracy": 0.95} | balanced | shares

    [sheet], _ = tables(tmp_path, TWO_DOMAINS + "\nadapt = true", figures)
    cells = dict(zip(sheet.header, sheet.rows[0], strict=True))
    assert cells["Majority class"] == "95.0 ± 0.0"
    assert cells["The same, in balanced accuracy"].startswith("-20.0")


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([0.1, -0.1, 0.2], "Not shown to beat"),
        ([-0.1, -0.11, -0.12], "Worse than"),
        ([0.01, 0.01, 0.01001], "Too few seeds, or too alike, to compare with"),
    ],
)
def test_a_method_that_does_not_beat_erm_is_said_not_to(tmp_path, gains, verdict):
    def figures(place):
        return {"test_accuracy": 0.5 + gains[place.seed] * (place.method == "hduva")}

    [sheet], _ = tables(tmp_path, TWO_DOMAINS, figures)
    assert f"{verdict} erm: hduva." in sheet.notes


def test_one_seed_has_no_spread_and_missing_runs_are_named(tmp_path):
    def figures(place):
        return accuracy(place) if place.seed == 0 or place.test_domain == "a" else None

    [sheet], table = tables(tmp_path, TWO_DOMAINS, figures)
    assert sheet.rows[0] == ["hduva", "85.0 ± 5.0 (n=3)", "70.0", "80.0", "1", "+9.0"]
    assert table["hduva", "b"]["sd"] == table["hduva", "b"]["difference_low"] == ""
    assert "Incomplete: 4 of its runs have not finished." in sheet.notes


@pytest.mark.parametrize(("rule", "chosen"), [("validation", "60.0"), ("elbo", "70.0")])
def test_the_test_domain_chooses_nothing_but_the_oracle(tmp_path, rule, chosen):
    by_gamma = {"1": (0.9, -9, 0.6), "2": (0.8, -1, 0.7), "3": (0.7, -5, 0.95)}

    def figures(place):
        names = ("val_accuracy", "train_elbo", "test_accuracy")
        return dict(zip(names, by_gamma[dict(place.point)["gamma_y"]], strict=True))

    keys = f'methods = "hduva"\nselect_by = "{rule}"'
    [sheet, grid], _ = tables(tmp_path, keys, figures, "[grid]\ngamma_y = [1, 2, 3]")
    assert dict(zip(sheet.header, sheet.rows[0], strict=True)) == {
        "Method": "hduva",
        "c": chosen,
        "n": "1",
        "Oracle: chosen on the test domain": "95.0",
    }
    elbo = ["-5.0"] if rule == "elbo" else []
    assert grid.rows[2] == ["hduva", "gamma_y=3", "70.0", *elbo, "0", "95.0", "1"]


def test_a_seed_counts_once_its_whole_grid_has_finished(tmp_path):
    def figures(place):
        is_late = (place.seed, place.point) == (1, (("dropout", "0.2"),))
        return None if is_late else {"val_accuracy": 1, "test_accuracy": 0.5 + place.seed / 10}

    keys = 'methods = "erm"\nseeds = 2'
    [sheet, _], _ = tables(tmp_path, keys, figures, "[grid]\ndropout = [0.1, 0.2]")
    assert sheet.rows == [["erm", "50.0", "1", "50.0"]]


def test_the_protocol_says_where_methods_differ(tmp_path):
    def figures(place):
        return {"test_accuracy": 0.5, "n_train": 5 if place.method == "half" else 10}

    keys = (
        'methods = ["erm", { method = "erm", name = "half", settings = { train_fraction = 0.5 } }]'
    )
    [sheet], table = tables(tmp_path, keys, figures)
    assert "5 training, 10 validation and 10 test examples (half)" in " ".join(sheet.notes)
    changes = "latent_dim=4, hidden_dim=8, train_fraction=0.5, batch_size=16, epochs=2"
    assert table["half", "c"]["settings"] == f"the default preset with {changes}"


def test_each_test_domain_chooses_for_itself(tmp_path):
    """The sources of one are the test domain of another."""
    val = {("a", "0.1"): 0.9, ("a", "0.2"): 0.1, ("b", "0.1"): 0.5, ("b", "0.2"): 0.6}

    def figures(place):
        dropout = dict(place.point)["dropout"]
        return {"val_accuracy": val[place.test_domain, dropout], "test_accuracy": dropout}

    keys = 'methods = "erm"\ntest_domains = ["a", "b"]'
    [sheet, _], _ = tables(tmp_path, keys, figures, "[grid]\ndropout = [0.1, 0.2]")
    assert sheet.rows[0][1:3] == ["10.0", "20.0"]


def test_conditions_are_compared_with_the_baseline_under_the_same_condition(tmp_path):
    def figures(place):
        dropout = float(dict(place.condition)["dropout"])
        return {"test_accuracy": dropout * (2 if place.method == "hduva" else 1)}

    keys = 'methods = ["hduva", "erm"]'
    [sheet], _ = tables(tmp_path, keys, figures, "[conditions]\ndropout = [0.1, 0.3]")
    assert [(row[0], row[-1]) for row in sheet.rows if row[1] == "hduva"] == [
        ("0.1", "+10.0"),
        ("0.3", "+30.0"),
    ]


def test_names_stay_text(tmp_path):
    name = r"=a|<b>_$\x&"
    keys = f"methods = [{{ method = 'erm', name = '{name}' }}]\n"
    keys += (
        f"data = [{{ data = 'toy.csv', paper = {{ '{name}' = {{ c = '5 ± 1' }} }}, name = 'βλΔ' }}]"
    )
    _, table = tables(tmp_path, keys, lambda place: {"test_accuracy": 0.5})
    assert table[f"'{name}", "c"]["paper"] == "5 ± 1"
    markdown, latex = ((tmp_path / f"out/tables.{x}").read_text("utf-8") for x in ("md", "tex"))
    assert r"| =a\|\<b\>\_\$\\x\& | 50.0 | 1 | 5 ± 1 |" in markdown
    assert r"=a\textbar{}\textless{}b\textgreater{}\_\$\textbackslash{}x\& & 50.0" in latex
    assert r"\caption{$\beta$$\lambda$$\Delta$." in latex
    assert r"5 $\pm$ 1 \\" in latex


def test_of_numbers_the_lowest_error_is_chosen_and_is_better(tmp_path):
    def figures(place):
        rate = float(dict(place.point)["learning_rate"])
        error = (1 + (place.method == "erm") + place.seed**2 * rate * (place.method == "erm")) / 1e6
        return {"val_rmse": rate, "test_rmse": error + rate / 1e4, "adapted_rmse": 1e-6}

    write_spec(tmp_path)
    frame = pd.read_csv(tmp_path / "toy.csv")
    frame.assign(label=frame.index / 7).to_csv(tmp_path / "numbers.csv", index=False)
    keys = 'methods = ["hduva", "erm"]\nseeds = 3\ndata = "numbers.csv"\nadapt = true'
    more = 'outcome = "number"\n[grid]\nlearning_rate = [0.01, 0.02]'
    [sheet, _], table = tables(tmp_path, keys, figures, more)
    assert sheet.rows[0][1] == "0.00000200 ± 0.00000000"
    assert "Better than erm: hduva." in sheet.notes
    assert {row["cross_validate"] for row in rows(tmp_path / "out/results.csv")} == {"true"}
    assert sheet.notes[0].startswith("Test RMSE, where lower is better")
    row = table["hduva", "c"]
    assert [float(row[name]) for name in ("mean", "oracle_mean", "adapted_mean")] == [
        2e-6,
        2e-6,
        1e-6,
    ]
    with pytest.raises(InputError, match="a number, which has no auroc"):
        tables(tmp_path, keys + '\nmetric = "auroc"', figures, more)
