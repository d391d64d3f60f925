"""With many domains or classes, neither the work nor what is printed outgrows the job."""

import json

import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.cli.adapt import print_findings
from pyro_dg.cli.check import _print as print_checks
from pyro_dg.cli.data import _print_counts
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.splitting.sources import in_domains
from pyro_dg.inspection import measures
from pyro_dg.nets.heads import DomainBranches
from pyro_dg.newdomain.adaptation import sources
from pyro_dg.newdomain.checking.result import Check, class_shares
from pyro_dg.prediction.embedding import Embedder
from tests import toys


class CountedNames(tuple):
    passes = 0

    def __iter__(self):
        self.passes += 1
        return super().__iter__()

    def __contains__(self, name):
        return name in list(self)


def two_in_each(count):
    names = [f"plant/m{number}" for number in range(count)]
    return Examples.from_names(np.zeros((2 * count, 1)), "vector", domains=names * 2)


def test_terms_by_domain_take_one_pass_over_the_names():
    examples = two_in_each(100)
    vars(examples)["domains"] = names = CountedNames(examples.domains)
    rows = measures.by_domain(examples, {"x": np.arange(200, dtype=np.float32)})
    assert rows[7] == {"domain": "plant/m7", "n": 2, "terms": {"x": 57}}
    assert names.passes == 1


def test_naming_many_domains_takes_no_pass_over_the_names_for_each():
    examples = two_in_each(200)
    vars(examples)["domains"] = names = CountedNames(examples.domains)
    assert in_domains(examples, names[:150]).sum() == 300
    assert names.passes < 10
    assert in_domains(two_in_each(3), ("plant",)).all()


@pytest.mark.parametrize(("domains", "classes"), [(500, 2), (1, 500), (200, 100)])
def test_counts_are_folded_and_still_add_up(domains, classes, capsys):
    counts = {f"d{d}": {f"c{k}": 1 for k in range(classes)} for d in range(domains)}
    _print_counts({"counts": counts})
    _, *rows, total, note = capsys.readouterr().out.splitlines()
    assert (len(rows), note) == (51, "--json has every count.")
    numbers = [int(row.split()[-1].replace(",", "")) for row in (*rows, total)]
    assert sum(numbers[:-1]) == numbers[-1] == domains * classes


def shares(classes):
    return {f"c{k}": {"share": k / 1e5, "interval": [0, 1]} for k in range(classes)}


def test_check_prints_the_furthest_domains_and_the_commonest_classes(capsys):
    checks = [
        Check(f"d{d}", 20, "use", "Use it.", d > 100, d / 100, 0.9, [0.8, 1], shares=shares(2))
        for d in range(300)
    ]
    print_checks(checks, None)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 160
    assert lines[1].startswith("d299 ")
    assert "50 of 300 domains, the furthest first; 199 in all have shifted" in lines[-1]
    header, [row] = class_shares(["a"], [shares(500)])
    assert (header[1], row[1], len(header)) == ("c499", "0.005 (0.000-1.000)", 31)


def test_adapt_prints_a_page(capsys):
    counts = {"inputs": 1, "labelled": 0, "changed": 0}
    parts = [counts | {"domain": f"d{d // 2}", "shares": shares(3)} for d in range(300)]
    sources = {"taken_from": "domains", "distance": None, "rehearsal": None}
    print_findings(counts | {"parts": parts, "sources": sources, "worth_labelling": []})
    printed = capsys.readouterr().out
    assert printed.count("\n") < 120
    assert all(text in printed for text in ("d1, part 2", "50 of 300 domains", "50 of 900 shares"))


def test_blended_branches_are_small_and_still_tell_domains_apart():
    torch.manual_seed(0)
    branches, d = DomainBranches(200, 3, 40, most=8), torch.arange(200)
    assert sum(map(torch.numel, branches.parameters())) == 8 * 4 * 40 + 200 * 8
    wanted, optimizer = 1.0 + d % 2, torch.optim.Adam(branches.parameters(), 0.1)
    for _ in range(150):
        optimizer.zero_grad()
        (branches(torch.ones(200, 3), d).mean(1) - wanted).square().mean().backward()
        optimizer.step()
    learnt = branches(torch.ones(201, 3), torch.arange(-1, 200)).mean(1)
    assert (learnt[1:] - wanted).abs().mean() < 0.1
    assert learnt[0].item() == pytest.approx(1.5, abs=0.1)


def test_a_vbcls_run_from_before_the_blends_keeps_a_branch_for_each_domain(tmp_path):
    x, y, _ = toys.toy_arrays("vectors", count=280)
    many = pyro_dg.from_arrays(x, y, ["c", *(f"d{row % 70}" for row in range(279))])
    assert len(toys.prepare("vbcls", data=many).model.branches.weights) == 64
    toys.train(tmp_path, "vbcls", data=many, most_branches=None, epochs=1, batch_size=128)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["settings"]["most_branches"], config["schema"]
    config["format"] = 3
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert len(pyro_dg.load(tmp_path).model.branches.weights) == 70


@pytest.mark.parametrize("domains", [512, 513])
def test_every_source_is_embedded_though_at_most_4096_features_are_held(domains, monkeypatch):
    x, y, _ = toys.toy_arrays("vectors", count=8 * domains)  # four of each class in a domain
    data = pyro_dg.from_arrays(x, y, np.arange(len(y)) // 8)
    experiment = toys.prepare("erm", data=data, test_domains=(), val_fraction=0)
    held, fitted = [], Embedder.fitted
    monkeypatch.setattr(Embedder, "fitted", lambda x, *r: held.append(len(x)) or fitted(x, *r))
    predictor, train = experiment.predictor, experiment.splits.train
    found = sources.EmbeddedSources.of(predictor, train)
    assert held == [4096]
    assert found.e == pytest.approx(predictor.outputs(train, embed=found.embedder).embeddings)
