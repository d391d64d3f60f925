"""The specs of the papers' tables, and the script that draws their figures."""

import re
from pathlib import Path

import numpy as np
import pytest

import pyro_dg
from benchmarks import figures
from pyro_dg.bench.planning.grid import check_names, variants
from pyro_dg.bench.planning.spec import read_spec
from pyro_dg.runs.settings import Settings
from pyro_dg.zoo import METHODS

ROOT = Path(__file__).parents[1]
SPECS = sorted((ROOT / "benchmarks" / "specs" / "papers").glob("*.toml"))


def test_the_page_lists_each_spec_once():
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\n\| `([\w-]+)`", page)) == sorted(path.stem for path in SPECS)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_each_row_of_a_spec_has_valid_settings_of_the_paper_preset(path):
    spec = read_spec(path)
    classes = {entry.label: METHODS[entry.method] for entry in spec.methods}
    check_names(spec, classes)
    for entry in spec.methods:
        for variant in variants(spec, spec.data[-1], entry, classes[entry.label], path.parent):
            assert (
                Settings.parse(classes[entry.label], variant.settings).flat()["preset"] == "paper"
            )


def test_the_estimate_by_epoch_moves_from_the_sources_shares_to_the_test_domains():
    y = np.r_[np.arange(200) % 2, np.arange(100) < 20]
    x = np.random.default_rng(0).normal(size=(300, 2)) + 4 * y[:, None]
    small = {"epochs": 3, "batch_size": 16, "hidden_dim": 16, "learning_rate": 0.03}
    data = pyro_dg.from_arrays(x, y, np.arange(300) // 100)
    first, *_, last = shares = list(
        figures.by_epoch(pyro_dg.prepare("vbcls", data, test_domains="2", **small))
    )
    assert len(shares) == 4
    assert (first[1], last[1]) == pytest.approx((0.5, 0.2), abs=0.05)
