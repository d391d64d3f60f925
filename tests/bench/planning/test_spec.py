import re
from pathlib import Path

import pytest

from pyro_dg.bench.runner import Bench
from tests.bench.specs import bench, checked, write_spec
from tests.test_docs import PAGES, blocks

SPECS = Path(__file__).parents[3] / "benchmarks" / "specs"
ERM = 'methods = "erm"\n'


def test_a_spec_is_the_product_of_its_axes(tmp_path):
    keys = 'methods = ["hduva", "erm"]\nseeds = [4, 7]\ntest_domains = ["a", ["b", "c"]]'
    tables = "[grid]\ngamma_y = [1, 10]\nlearning_rate = [0.1, 0.2]\n"
    jobs = checked(write_spec(tmp_path, keys, tables)).runs
    assert [job.place.seed for job in jobs] == [4] * 12 + [7] * 12
    assert {job.arguments["test_domains"] for job in jobs} == {("a",), ("b", "c")}
    points = {
        (j.place.method, j.arguments.get("gamma_y"), j.arguments["learning_rate"]) for j in jobs
    }
    assert points == {("erm", None, 0.1), ("erm", None, 0.2)} | {
        ("hduva", gamma, rate) for gamma in (1, 10) for rate in (0.1, 0.2)
    }


def test_without_test_domains_each_domain_is_held_out_in_turn(tmp_path):
    spec = write_spec(tmp_path, ERM)
    spec.write_text(spec.read_text().replace('test_domains = ["c"]', ""))
    assert [job.place.test_domain for job in checked(spec).jobs] == ["a", "b", "c"]


def test_a_method_without_a_condition_is_trained_once_for_all_of_them(tmp_path):
    planned = checked(write_spec(tmp_path, tables="[conditions]\ntopics = [2, 3]"))
    assert len(planned.jobs) == 4
    assert [job.place.method for job in planned.runs] == ["hduva", "hduva", "erm"]


def test_the_nearest_settings_win(tmp_path):
    keys = """methods = [{ method = "erm", settings = { epochs = 5 } }, "hduva"]
data = [{ data = "toy.csv", settings = { epochs = 4, dropout = 0.5 } }]"""
    erm, hduva = (job.identity for job in checked(write_spec(tmp_path, keys)).jobs)
    assert (erm["epochs"], hduva["epochs"], erm["dropout"], erm["batch_size"]) == (
        "5",
        "4",
        "0.5",
        "16",
    )


@pytest.mark.parametrize(
    ("keys", "tables", "message"),
    [
        ("", "", "methods is missing"),
        ("methods = [", "", "not valid TOML"),
        ('methods = ["erm", "hdvua"]', "", "Did you mean 'hduva'"),
        ('methods = ["erm", "erm"]', "", "a name of its own"),
        ('methods = ["erm", "jigen"]', "", "jigen on toy.csv.*images"),
        ('methods = [{ method = "erm", epochs = 3 }]', "", "goes under `settings`"),
        ('methods = [{ method = "hduva", guide = "no.py:Guide" }]', "", "no.py"),
        (ERM + 'data = "digtis"', "", "Did you mean 'digits'"),
        (ERM + 'data = "vlcs"', "", "Put there"),
        (ERM + 'test_domains = ["a", "cc"]', "", "test domain cc.*Did you mean 'c'"),
        (ERM + "seed = 3", "", "Did you mean 'seeds'"),
        (ERM + "seeds = 0", "", "seeds cannot be"),
        (ERM + "seeds = [1, 1]", "", "List each once"),
        (ERM + "seeds = [0, -1]", "", "seed cannot be -1"),
        (ERM + 'select_by = "test"', "", "select_by cannot be 'test'"),
        (ERM + 'baseline = "ERM"', "", "Did you mean 'erm'"),
        (ERM + 'data = [{ data = "toy.csv", paper = { erm = { x = "1" } } }]', "", "in `paper`"),
        (ERM, "metric = 'auroc'", "Move it above"),
        (ERM, "[grid]\nlearning_rat = [1]", "Did you mean 'learning_rate'"),
        (ERM, "[grid]\nlearning_rate = [0.1, -1]", "learning_rate cannot be -1"),
        (ERM, "[grid]\nlearning_rate = []", "grid.learning_rate cannot be"),
        (ERM, "[grid]\nepochs = [1, 2]", "contradict"),
        (ERM, "[grid]\nval_fraction = [0.1, 0.2]", r"to \[conditions\]"),
        (ERM, "val_fraction = 0\n[grid]\ndropout = [0.1, 0.2]", "no validation accuracy"),
        (ERM + 'select_by = "elbo"', "[grid]\nimage_size = [16, 32]", "ELBOs cannot choose"),
        (ERM, "[grid]\ngamma_y = [1, 2]", "gamma_y is given to methods of which none has it"),
        (ERM, "[slurm]\npartiton = 'gpu'", "Did you mean 'partition'"),
        (ERM, "[slurm]\ntime = '2:00:00'", "Give minutes"),
    ],
)
def test_a_fault_anywhere_stops_the_bench_before_anything_is_written(
    tmp_path, keys, tables, message
):
    result = bench(write_spec(tmp_path, keys, tables))
    assert result.exit_code == 2, result.output
    assert re.search(message, result.output), result.output
    assert not (tmp_path / "out").exists()


def test_a_test_domain_of_one_class_has_no_auroc(tmp_path):
    spec, table = write_spec(tmp_path, ERM + 'metric = "auroc"'), tmp_path / "toy.csv"
    table.write_text(table.read_text().replace("dog,c", "cat,c"))
    assert "all of one class" in bench(spec).output


def test_a_dry_run_lists_the_runs_and_downloads_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("requests.get", lambda *_, **__: pytest.fail("a download began"))
    result = bench(write_spec(tmp_path, ERM + 'data = ["toy.csv", "malaria"]'), "--dry-run")
    assert result.exit_code == 0, result.output
    assert "erm on toy.csv, test domain c, seed 0" in result.output
    assert "Not checked: the domains and examples of malaria" in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("spec", sorted(SPECS.rglob("*.toml")), ids=lambda path: path.stem)
def test_the_names_and_settings_of_the_published_specs_are_right(spec, tmp_path):
    planned = Bench(spec, tmp_path / "out", tmp_path / "no data", is_dry=True)
    assert len(planned.unchecked) == sum(entry.data != "digits" for entry in planned.spec.data)


def test_the_specs_in_the_docs_are_right(tmp_path):
    counts = []
    for text in blocks(PAGES["docs/bench.md"] + PAGES["docs/clusters.md"], "toml"):
        (tmp_path / "spec.toml").write_text(text, encoding="utf-8")
        counts.append(len(Bench(tmp_path / "spec.toml", tmp_path / "out", None, is_dry=True).runs))
    assert counts == [36, 0, 18]  # the second needs a download
