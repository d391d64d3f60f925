"""The methods that align domains do what their papers claim, where erm does not."""

from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch

import pyro_dg
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.models.aligning.styles import StyleClusters
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.folder import MODEL, RunFolder
from pyro_dg.training.fit.step import Stepper
from tests import toys

PLAIN = {"test_domains": (), "val_fraction": 0, "selection": "last", "scaling": "standard"}
PLAIN |= {"dropout": 0, "input_dropout": 0, "weight_decay": 0, "label_smoothing": 0}
PLAIN |= {"batch_size": 200, "learning_rate": 0.02}
OFF = {
    "dann": {"gamma_d": 0},
    "ciddg": {"gamma_d": 0},
    "mmld": {"gamma_d": 0, "gamma_entropy": 0},
    "coral": {"gamma_coral": 0},
    "ccsa": {"gamma_pairs": 0},
    "mmd-aae": {"gamma_mmd": 0, "gamma_prior": 0, "gamma_reconstruction": 0},
}


class ERMByDomain(pyro_dg.ERM):
    def needs(self):
        return pyro_dg.Needs(rows_by_domain=True)


def stepped(experiment, steps):
    """The model after these steps, without the cost of a run folder."""
    phase = experiment.phases[0]
    stepper = Stepper(phase, experiment.settings.training, ())
    torch.manual_seed(0)
    clean = experiment.feed(experiment.splits.train).in_order(200)
    with torch.no_grad():
        experiment.settings.method.before_epoch(phase, 0, clean)
    batches = list(experiment.batches())
    for step in range(steps):
        stepper.optimizer.set_progress(step / steps)
        stepper.step(batches[step % len(batches)], (step,))
    return experiment.model.eval()


class Toy:
    """One input tells the class. In one domain, another is moved by `gap` and a class's `cue`."""

    def __init__(self, method, *, gap=6, cue=0, skew=0.5, has_domains=True, **settings):
        rng = np.random.default_rng(0)
        d = np.arange(200) % 2
        y = np.where(np.arange(200) // 2 < 100 * skew, d, 1 - d)
        x = rng.normal(size=(200, 2)) + np.c_[4 * y, (gap + cue * (y - 0.5)) * d]
        data = pyro_dg.from_arrays(x, y, d if has_domains else None)
        experiment = toys.prepare(method, data=data, **PLAIN | settings)
        self.model = stepped(experiment, 100)
        self.batch = next(experiment.feed(experiment.splits.train).in_order(200))
        self.y, self.d = torch.tensor(y), torch.tensor(d)
        assert self.batch.y[0].equal(self.y)
        with torch.no_grad():
            self.features = self.model.encoder(self.batch.x)[0]
            self.accuracy = (
                (self.model.logits(self.batch, {})[0].argmax(1) == self.y).float().mean()
            )

    def distances(self):
        return torch.cdist(self.features, self.features)

    def domain_leak(self):
        """Within a class, the share of near neighbours from one's own domain, above chance."""
        others = (self.y[:, None] == self.y).fill_diagonal_(False)
        same = (self.d[:, None] == self.d).float()
        nearest = self.distances().where(others, torch.inf).argsort()[:, :9]
        chance = same[others].mean()
        return (same.gather(1, nearest).mean() - chance) / (1 - chance)


@pytest.fixture(scope="module")
def erm():
    return Toy("erm")


def test_danns_features_hide_the_domain(erm):
    dann = Toy("dann", gamma_d=1)
    assert dann.domain_leak() < 0.3 and erm.domain_leak() > 0.7
    assert dann.accuracy > 0.95


def test_ciddg_hides_the_domain_within_classes_whose_shares_differ():
    erm = Toy("erm", skew=0.85)
    dann, ciddg = (Toy(method, skew=0.85, gamma_d=10) for method in ("dann", "ciddg"))
    assert ciddg.domain_leak() < 0.15 and min(erm.domain_leak(), dann.domain_leak()) > 0.3
    assert ciddg.accuracy > 0.95


def test_mmld_finds_and_hides_domains_that_nobody_named(erm):
    mmld = Toy("mmld", has_domains=False, pseudo_domains=2, gamma_d=1)
    clusters = mmld.model.clusters(mmld.model.style(mmld.batch.x), mmld.batch.y)[0]
    assert abs((clusters == mmld.d).float().mean() - 0.5) > 0.45
    assert mmld.domain_leak() < 0.3 and erm.domain_leak() > 0.7
    assert mmld.accuracy > 0.95


def test_coral_evens_out_covariances_where_the_means_agree():
    def mismatch(toy):
        """Of the domains' covariances, relative to their size, so shrinking gains nothing."""
        a, b = (toy.features[toy.d == d].T.cov() for d in (0, 1))
        return (a - b).norm() / (a + b).norm()

    erm, coral = Toy("erm", gap=0, cue=10), Toy("coral", gap=0, cue=10, gamma_coral=10)
    assert mismatch(coral) < 0.03 and mismatch(erm) > 0.1
    assert coral.accuracy > 0.95


def test_ccsa_gathers_a_class_across_domains_and_keeps_two_classes_apart(erm):
    ccsa = Toy("ccsa", gamma_pairs=1, margin=3)
    assert ccsa.domain_leak() < 0.3 and erm.domain_leak() > 0.7
    unlike = (ccsa.d[:, None] != ccsa.d) & (ccsa.y[:, None] != ccsa.y)
    assert ccsa.distances()[unlike].median() == pytest.approx(3, rel=0.2)
    assert ccsa.accuracy > 0.95


def test_mmd_aaes_codes_hide_the_domain_and_have_the_priors_size(erm):
    aae = Toy("mmd-aae", gamma_mmd=10, gamma_prior=1)
    assert aae.domain_leak() < 0.3 and erm.domain_leak() > 0.7
    assert 0.5 < aae.features.square().mean() < 2 < erm.features.square().mean()
    assert aae.accuracy > 0.95


@pytest.mark.parametrize("method", OFF)
def test_with_its_own_terms_off_a_method_is_erm(method):
    experiment = toys.prepare(method, "vectors", **OFF[method])
    by_domain = experiment.settings.method.needs().rows_by_domain
    erm = stepped(toys.prepare(ERMByDomain if by_domain else "erm", "vectors"), 4)
    theirs = stepped(experiment, 4).state_dict()
    assert all(value.equal(theirs[name]) for name, value in erm.state_dict().items())


@pytest.mark.parametrize(
    ("method", "missing", "silent"),
    [
        ("dann", "d", {"d", "slope"}),
        ("dann", "y", {"y"}),
        ("ciddg", "d", {"d_given_y", "d_normalized", "slope"}),
        ("ciddg", "y", {"y", "d_given_y", "d_normalized", "slope"}),
        ("ccsa", "d", {"alignment", "separation"}),
        ("ccsa", "y", {"y", "alignment", "separation"}),
        ("mmld", "d", set()),
        ("mmld", "y", {"y", "pseudo_d", "slope"}),
        ("coral", "y", {"y"}),
        ("mmd-aae", "y", {"y"}),
    ],
)
def test_an_unknown_class_or_domain_silences_the_terms_that_need_it(method, missing, silent):
    experiment = toys.prepare(method, "vectors")
    batch = next(experiment.batches())
    batch = replace(batch, **{missing: torch.full_like(batch.y, UNKNOWN)})
    with pyro.get_param_store().scope():
        terms = SiteELBO().evaluate(*experiment.weighted(), batch)
    assert {site for site, term in terms.items() if term.value == 0} == silent
    sum(term.value for term in terms.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in experiment.model.parameters())


def test_a_style_stands_still_until_the_next_epoch():
    experiment = toys.prepare("mmld")
    model, batch = experiment.model, next(experiment.batches())
    before = model.style(batch.x)
    with torch.no_grad():
        next(model.encoder.parameters()).mul_(2)
    assert model.style(batch.x).equal(before)
    model.find_pseudo_domains([batch])
    assert torch.allclose(model.style(batch.x), 2 * before)


@pytest.mark.parametrize("styles", [torch.ones(5, 1), torch.eye(2)])
def test_fewer_distinct_styles_than_clusters_are_clustered(styles):
    clusters, y = StyleClusters(2, styles.shape[1], 3), torch.zeros(len(styles), dtype=torch.long)
    clusters.fit(styles, y, torch.ones(len(y)))
    assert len(clusters(styles, y).unique()) == len(styles.unique(dim=0))
    assert clusters.balancing_weights.tolist() == [1, 1, 1]


def test_a_stored_run_opens_with_the_earlier_name_of_its_balancing_weights(tmp_path):
    run, folder = toys.train(tmp_path, "mmld", "vectors"), RunFolder(tmp_path)
    weights = run.model.clusters.balancing_weights
    tensors, _ = folder.read_tensors(MODEL)
    tensors["model.clusters.evening"] = tensors.pop("model.clusters.balancing_weights")
    folder.write_tensors(MODEL, tensors)
    assert pyro_dg.load(tmp_path).model.clusters.balancing_weights.equal(weights)
    Checkpoint(best=tensors).write(folder)
    assert Checkpoint.read(folder).best["model.clusters.balancing_weights"].equal(weights)


def test_what_balanced_draws_have_evened_is_not_evened_again():
    d = np.repeat([0, 1, 2, 3], [100, 20, 20, 4])
    y = (np.arange(len(d)) % 10 == 0) ^ (d == 1)
    data = pyro_dg.from_arrays(10.0 * d[:, None] + np.zeros(2), y.astype(int), d)
    settings = {"test_domains": "3", "val_fraction": 0, "balance_domains": True}
    ciddg = pyro_dg.prepare("ciddg", data, balance_classes=True, **settings)
    assert ciddg.model.balancing_weights.unique().tolist() == [1]
    mmld = pyro_dg.prepare("mmld", data, **settings)
    mmld.model.clusters.centres += (
        mmld.feed(mmld.splits.train).batch(np.array([[1, 100, 121]])).x[0]
    )
    mmld.model.find_pseudo_domains(mmld.feed(mmld.splits.train).in_order(64))
    assert mmld.model.clusters.balancing_weights.tolist() == pytest.approx([1, 1, 1], abs=0.3)
