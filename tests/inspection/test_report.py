import json
import re

import numpy as np
import pytest
from scipy.stats import ttest_1samp

import pyro_dg
from pyro_dg.cli.wide import print_in_parts
from pyro_dg.files import without_folders
from pyro_dg.inspection.reporting.aliases import are_full_names
from pyro_dg.outcomes.classes.figures import MOST_PARTS, parts_by_domain
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.plotting import coloured_groups
from tests import toys
from tests.inspection.pages import BLANK, Page

CLASSES = ["<script>x</script>", "$\\broken{$"]
DOMAINS = ["_first", "=1+1 \x1b[31m", "[bold]医院"]


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("pyro_dg.outcomes.classes.metrics.BOOTSTRAP_DRAWS", 150)


@pytest.fixture(scope="module")
def oddly_named(tmp_path_factory):
    x, y, domains = toys.toy_arrays()
    y = np.array(CLASSES)[(y == "dog").astype(int)]
    y[4] = CLASSES[1]  # a wrong label, so that there is a mistake to show
    data = pyro_dg.from_arrays(x, y, np.array(DOMAINS)[np.searchsorted(["a", "b", "c"], domains)])
    out = tmp_path_factory.mktemp("runs") / "<i>&run"
    return pyro_dg.inspect(toys.train(out, data=data, test_domains=[DOMAINS[2]]), data)


@pytest.mark.laid_out
def test_a_report_has_every_figure_and_keeps_names_as_text(oddly_named):
    page = Page(pyro_dg.report(oddly_named, samples=1, names=True))
    assert list(page.figures) == [
        "ROC curves",
        "Calibration by domain",
        "Accuracy against the share referred",
        "Confusion by domain",
        "Worst mistakes",
        "Terms of the loss",
        "Topics by domain",
        "Latents by class and by domain",
        "Reconstructions",
        "Explained worst",
        "Conditional generation",
    ]
    assert not page.tags & {"script", "link", "i"}
    assert all(link.startswith("#") and link[1:] in page.ids for link in page.links)
    assert all(text in page.text for text in [*CLASSES, "<i>&run", "latent_dim = 4"])
    assert {"_first", "=1+1 \\x1b[31m", "[bold]医院"} <= page.figures["Topics by domain"]
    assert set(CLASSES) <= page.figures["Conditional generation"]


def test_a_report_draws_no_input_unless_asked(oddly_named):
    figures = set(Page(pyro_dg.report(oddly_named, samples=1)).figures)
    assert "Conditional generation" in figures
    assert not figures & {"Worst mistakes", "Reconstructions", "Explained worst"}


def test_names_cannot_steer_the_terminal(oddly_named, cli):
    printed = cli("inspect", oddly_named.folder.path).stdout
    assert "=1+1 \\x1b[31m" in printed
    assert "\x1b" not in printed


def test_runs_without_images_latents_or_data_get_what_applies(baseline_run, healthy, tmp_path, cli):
    out = tmp_path / "both.html"
    assert cli("report", baseline_run.path, healthy.folder.path, "--out", out).exit_code == 0
    page = Page(out)
    assert {"baseline", "healthy"} <= page.figures["Terms compared"]
    assert {"Terms of the loss, phase contrastive", "Topics by domain"} <= set(page.figures)
    assert not {"Reconstructions", "Latents by class and by domain"} & set(page.figures)
    assert "healthy: Only what the run has recorded is shown." in page.text


@pytest.mark.parametrize(
    ("domains", "are_people"),
    [
        (["Anna_Quixote", "Wei Li", "Jörg-Peter Müller", "unknown"], True),
        (["Anna Quixote"], True),
        (["Oslo", "Bern"], False),
        (["St Mary", "Mt Sinai"], False),
        (["art_painting", "real_world"], False),
        (["Art", "Clipart", "Product", "Real_World"], False),
        (["Site North", "Site South"], False),
    ],
)
def test_full_names_are_told_from_places(domains, are_people):
    assert are_full_names(domains) == are_people


def test_full_names_and_the_group_pattern_show_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("pyro_dg.inspection.reporting.page._data_uri", lambda _: BLANK)
    x, y, domains = toys.toy_arrays("vectors")
    people = {"a": "Anna_Quixote", "b": "Bob_Panza", "c": "Cleo_Toboso"}
    data = pyro_dg.from_arrays(x, y, [people[d] for d in domains], np.arange(len(y)))
    settings = {"test_domains": "Cleo_Toboso", "group_pattern": "(Rocinante)"}
    run = pyro_dg.inspect(toys.train(tmp_path, "erm", data=data, **settings), data)
    for names in (True, False):
        text = Page(pyro_dg.report(run, names=names)).text
        assert [word in text for word in ("Quixote", "Toboso", "Rocinante")] == [names] * 3


def test_paths_never_show_and_names_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("pyro_dg.inspection.reporting.page._data_uri", lambda _: BLANK)
    x, y, domains = toys.toy_arrays("vectors")
    y[4] = "dog"
    rows = [f"{a},{y[n]},{domains[n]},patient-{n}" for n, a in enumerate(x[:, 0])]
    (folder := tmp_path / "Jane Doe").mkdir()
    (folder / "cases.csv").write_text("\n".join(["a,label,domain,group", *rows]))
    first = toys.train(folder / "one" / "run", "erm", data=folder / "cases.csv")
    second = toys.train(
        folder / "two" / "run", "erm", data=folder / "cases.csv", init_from=first.path
    )

    asked = Page(pyro_dg.report(second, names=True))
    assert "patient-4" in asked.text
    (folder / "cases.csv").unlink()  # the error for missing data holds its path
    both = Page(pyro_dg.report(first, second))
    assert "two/run" in both.text
    assert "Test metrics minus those of one/run" in both.text
    assert "patient-" not in both.text
    for page in (asked, both):
        assert "Doe" not in page.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/Jane Doe/net.py:build", "net.py:build"),
        ("C:\\Users\\jane\\weights.pt", "weights.pt"),
        ("~/runs/cells/", "cells/"),
        ("/cells", "cells"),
        ("hf:/models/vit", "hf:vit"),
        ("hf:google/vit", "hf:google/vit"),
    ],
)
def test_folders_are_cut_from_absolute_paths(text, shown):
    assert without_folders(text) == shown


def test_runs_are_compared_on_the_same_examples(vector_run, baseline_run, table, tmp_path, cli):
    short = toys.train(tmp_path / "short", data=table, epochs=1)
    elsewhere = toys.train(tmp_path / "elsewhere", "erm", data=table, test_domains="a")
    paths = [run.path for run in (vector_run, short, baseline_run, elsewhere)]
    first, *others = json.loads(cli("inspect", *paths, "--samples", 2, "--json").stdout)
    paired, without_bound, unpaired = (summary["minus_first"] for summary in others)

    gains = pyro_dg.inspect(short).elbo() - pyro_dg.inspect(vector_run).elbo()
    assert paired["bounds"]["elbo"]["difference"] == pytest.approx(gains.mean(), rel=1e-4)
    low, high = paired["bounds"]["elbo"]["interval"]
    assert (low, high) == pytest.approx(ttest_1samp(gains, 0).confidence_interval(), rel=1e-3)
    gain = others[0]["accuracy"]["test"] - first["accuracy"]["test"]
    assert paired["test"]["accuracy"]["difference"] == pytest.approx(gain)
    assert without_bound["bounds"] is None is not without_bound["test"]
    assert unpaired == {"test": None, "bounds": None}


def test_a_report_never_replaces_a_file_of_the_run(vector_run, cli):
    result = cli("report", vector_run.path, "--out", vector_run.path / "metrics.json")
    assert result.exit_code == 2
    assert vector_run.metrics["epochs"] == 4


def test_runs_are_shown_side_by_side(vector_run, baseline_run, cli):
    printed = cli("inspect", vector_run.path, baseline_run.path).stdout
    elbo = pyro_dg.inspect(vector_run).summary()["held_out"]["elbo"]
    assert re.search(r"^method +hduva +matchdg$", printed, re.MULTILINE)
    each = pyro_dg.inspect(vector_run).elbo()
    assert elbo == pytest.approx(each.mean(), rel=1e-6)
    error = re.search(r"^standard error of the ELBO +(\S+) +-$", printed, re.MULTILINE)[1]
    assert float(error) == pytest.approx(each.std(ddof=1) / np.sqrt(len(each)), abs=1e-3)
    assert re.search(rf"^ELBO +{elbo:,.3f} +-$", printed, re.MULTILINE)


def test_trace_command(table, cli):
    words = ("trace", "hduva-ctr", "--data", table, "--set", "beta_s=7", "--set", "batch_size=20")
    sites = {site["site"]: site for site in json.loads(cli(*words, "--json").stdout)}
    assert sites["contrast"]["phase"] == "contrastive"
    assert sites["s"]["plates"] == ["domains", "batch"]
    row = r"^s +Dirichlet +Dirichlet +1x\d+x3 +domains,batch +analytic KL +bound +7.000 +"
    assert re.search(row + f"{sites['s']['value']:.3f}$", cli(*words).stdout, re.MULTILINE)


def test_a_narrow_terminal_gets_whole_numbers(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "26")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_in_parts(["site", "raw", "weight", "weighted"], [["x", 1234.5, 2.0, 2469.0]])
    lines = re.sub(r"\x1b\[\d*m", "", capsys.readouterr().out).splitlines()
    assert [line.split() for line in lines if line] == [
        ["site", "raw", "weight"],
        ["x", "1,234.500", "2.000"],
        ["site", "weighted"],
        ["x", "2,469.000"],
    ]


def test_many_groups_share_one_colour():
    names = np.repeat([f"site {k}" for k in range(40)], np.arange(1, 41))
    groups = coloured_groups(names)
    assert [group.name for group in groups] == [f"site {k}" for k in range(33, 40)] + ["33 others"]
    assert (sum(group.members for group in groups) == 1).all()


def test_many_domains_show_the_least_accurate():
    p_cat = np.where(np.arange(30) == 17, 0.1, 0.9)
    names = np.arange(30).astype(str)
    val = Labelled(np.zeros(30, int), np.c_[p_cat, 1 - p_cat], names, names, names, ("cat", "dog"))
    titles = [part.title for part in parts_by_domain({"val": val})]
    assert titles[:2] == ["val: all domains", "val: 17"]
    assert len(titles) == MOST_PARTS
