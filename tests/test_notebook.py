"""`run.batch`, and what a notebook shows."""

from html.parser import HTMLParser

import numpy as np
import pytest
import torch

import pyro_dg
from tests import toys

MARKUP = "<img src=x>&amp;"
X, Y, DOMAINS = toys.toy_arrays("vectors", count=90)
DATA = pyro_dg.from_arrays(X, np.char.add(Y, MARKUP), np.char.add(DOMAINS, MARKUP))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("shown") / "<i>"
    return toys.train(out, data=DATA, test_domains=["c" + MARKUP], epochs=1)


class Shown(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())
        assert not self.tags & {"img", "i"}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)

    def row(self, first, length):
        return self.texts[self.texts.index(first) :][:length]


def test_a_run_shows_its_figures(run):
    accuracy = f"{run.metrics['test']['accuracy']:.3f}"
    assert Shown(run).row("test", 4) == ["test", "c" + MARKUP, "30", accuracy]


def test_checks_show_each_domain_and_its_advice(run):
    checks = run.check(pyro_dg.from_arrays(X, domains=np.char.add(DOMAINS, MARKUP)))
    assert checks == list(checks)
    assert Shown(checks).row("b" + MARKUP, 2) == ["b" + MARKUP, "30"]
    assert checks[0].advice in Shown(checks[0]).texts[-1]


def test_an_inspection_shows_bounds_and_terms(run):
    look = pyro_dg.inspect(run)
    shown, summary = Shown(look), look.summary()
    assert shown.row("ELBO", 2)[1] == f"{summary['held_out']['elbo']:,.3f}"
    assert shown.row("z_d", 2)[1] == f"{summary['terms']['z_d']['raw']:,.3f}"


def test_a_batch_has_the_splits_own_examples_as_the_networks_take_them(run):
    batch = run.batch("test", 1000)
    with torch.no_grad():
        scaled, _ = run.predictor.preprocessor.views(torch.from_numpy(X[DOMAINS == "c"]))
    ours, theirs = batch.x[0, :, 0].argsort(), scaled[:, 0].argsort()
    assert batch.x[0, ours].equal(scaled[theirs])
    assert (batch.y[0, ours].numpy() == (Y[DOMAINS == "c"] == "dog")[theirs]).all()
    assert (batch.d == -1).all()
    assert run.batch("test", 7).x.equal(batch.x[:, :7])


def test_a_loaded_run_needs_arrays_again_and_an_adapted_one_inherits_them(run, tmp_path):
    loaded, expected = pyro_dg.load(run.path), run.batch("train", 5).x
    with pytest.raises(pyro_dg.InputError, match="Pass it again, as `data`"):
        loaded.batch("train", 5)
    assert loaded.batch("train", 5, data=DATA).x.equal(expected)
    assert run.adapt(X[:30], tmp_path / "adapted").batch("train", 5).x.equal(expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(("tset", 4), "Did you mean 'test'"), (("val", 0), "above 0"), (("val", 2.5), "whole")],
)
def test_a_wrong_split_or_size_is_refused(run, arguments, words):
    with pytest.raises(pyro_dg.InputError, match=words):
        run.batch(*arguments)
