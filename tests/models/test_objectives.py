import copy
from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import TraceMeanField_ELBO

from pyro_dg.inference.domain_latents import over_whole_domains
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inference.weights import SiteWeights
from pyro_dg.zoo import METHODS
from tests import toys
from tests.models import aligning_by_hand, by_hand, robust_by_hand

# Unlike each other, and small enough that no term drowns the others' gradients.
BETAS = {"beta_y": 2, "beta_d": 3, "beta_x": 5, "gamma_y": 7}
HDUVA = BETAS | {"beta_s": 11, "gamma_d": 13}
DIVA = BETAS | {"gamma_d": 13}
PAPER = {"preset": "paper"}
SMOOTHED = {"label_smoothing": 0.1}
FEW_LABELS = SMOOTHED | {"labels_per_class": 15}
CROSSGRAD = {"epsilon": 3, "moved_share": 0.3}
EISNET = {"triplet_margin": 0.1, "hard_negatives": 3, "memory_size": 24, "encoder_momentum": 0.7}
CASES = {
    "hduva": ("hduva", by_hand.hduva, HDUVA | SMOOTHED),
    "hduva paper": ("hduva", by_hand.hduva, HDUVA | PAPER),
    "hduva unlabelled": ("hduva", by_hand.hduva, HDUVA | {"labels_per_class": 4}),
    "hduva alpha": ("hduva", by_hand.hduva, HDUVA | {"alpha": 2, "domain_alpha": {"a": (5, 1, 2)}}),
    "hduva-no-zx": ("hduva-no-zx", by_hand.hduva, HDUVA),
    "lhduva": ("lhduva", by_hand.lhduva, HDUVA),
    "lhduva weak": ("lhduva", by_hand.lhduva, HDUVA | {"share_topic": True, "mmd": True}),
    "whduva": ("whduva", by_hand.hduva, HDUVA | {"domain_alpha": {"b": (1, 4, 1)}}),
    "whduva topic alone": ("whduva", by_hand.hduva, HDUVA | {"mmd": False}),
    "whduva mmd alone": ("whduva", by_hand.hduva, HDUVA | {"share_topic": False}),
    "hduva-ctr": ("hduva-ctr", by_hand.hduva, HDUVA),
    "hduva-ctr first phase": ("hduva-ctr", by_hand.contrastive, {}),
    "diva": ("diva", by_hand.diva, DIVA | SMOOTHED),
    "diva paper": ("diva", by_hand.diva, DIVA | PAPER),
    "diva unlabelled": ("diva", by_hand.diva, DIVA | {"labels_per_class": 4}),
    "vbcls": ("vbcls", by_hand.vbcls, {"beta": 3, "label_smoothing": 0.2}),
    "vbcls paper": ("vbcls", by_hand.vbcls, PAPER | {"label_smoothing": 0.1}),
    "vbcls unlabelled": ("vbcls", by_hand.vbcls, FEW_LABELS),
    "vbcls no alignment": ("vbcls", by_hand.vbcls, {"posterior_alignment": False}),
    "vbcls no consistency": ("vbcls", by_hand.vbcls, {"label_consistency": False}),
    "erm": ("erm", by_hand.erm, SMOOTHED),
    "linear": ("linear", by_hand.linear, SMOOTHED | {"prior_precision": 30}),
    "mixed": ("mixed", by_hand.mixed, {}),
    "matchdg": ("matchdg", by_hand.matchdg, {"gamma_match": 3}),
    "matchdg first phase": ("matchdg", by_hand.contrastive, {}),
    "jigen": ("jigen", by_hand.jigen, {"shuffled_share": 0.5}),
    "dann": ("dann", aligning_by_hand.dann, {"gamma_d": 3}),
    "ciddg": ("ciddg", aligning_by_hand.ciddg, {"gamma_d": 3}),
    "mmld": ("mmld", aligning_by_hand.mmld, {"gamma_d": 3, "gamma_entropy": 2}),
    "coral": ("coral", aligning_by_hand.coral, {"gamma_coral": 30}),
    "ccsa": ("ccsa", aligning_by_hand.ccsa, {"gamma_pairs": 3}),
    "mmd-aae": ("mmd-aae", aligning_by_hand.mmd_aae, {"gamma_mmd": 3, "gamma_prior": 2}),
    "irm": ("irm", robust_by_hand.irm, FEW_LABELS | {"gamma_irm": 30}),
    "groupdro": ("groupdro", robust_by_hand.groupdro, FEW_LABELS | {"eta": 3}),
    "rsc": ("rsc", robust_by_hand.rsc, FEW_LABELS | {"latent_dim": 12}),
    "crossgrad": ("crossgrad", robust_by_hand.crossgrad, FEW_LABELS | CROSSGRAD),
    "epi-fcr": ("epi-fcr", robust_by_hand.epi_fcr, FEW_LABELS | {"gamma_c": 3, "gamma_r": 2}),
    "metavib": ("metavib", robust_by_hand.metavib, FEW_LABELS | {"beta_z": 3, "beta_psi": 0.2}),
    "eisnet": ("eisnet", robust_by_hand.eisnet, FEW_LABELS | EISNET),
}
EVERY_CASE = [
    (case, kind)
    for case in CASES
    for kind in ("images", "vectors")
    if case not in (("linear",) if kind == "images" else ("jigen", "eisnet"))
]


class Case:
    def __init__(self, name, kind="images", **changes):
        method, self.by_hand, settings = CASES[name]
        data = toys.toy(kind, side=(18, 18), count=96)
        data = data.take(np.flatnonzero((data.d != 0) | (data.y == 0) | (data.rows % 4 == 1)))
        settings = {"test_domains": (), "augment": "stain" if kind == "images" else (), **settings}
        experiment = toys.prepare(method, data=data, **{"label_smoothing": 0} | settings | changes)
        number = 0 if "first phase" in name else -1
        self.phase = experiment.phases[number]
        torch.manual_seed(0)
        self.batch = next(experiment.batches(phase=number))
        if name == "mmld":
            self.phase.model.find_pseudo_domains([self.batch])
        if name == "diva unlabelled":
            d = self.batch.d.where(torch.arange(self.batch.size) % 3 > 0, -1)
            self.batch = replace(self.batch, d=d, has_all_domains=False)
        self.parameters = {
            **dict(self.phase.model.named_parameters("model")),
            **dict(self.phase.guide.named_parameters("guide")),
        }
        with torch.no_grad():  # layers that start out alike must not hide a mix-up
            for parameter in self.parameters.values():
                parameter += 0.02 * torch.randn_like(parameter)
        weights = SiteWeights(self.phase.weights)
        programs = over_whole_domains(self.phase.model, self.phase.guide)
        self.weighted = tuple(map(weights.apply, programs))
        if name in ("groupdro", "metavib", "eisnet"):  # their state must not be the blank one
            with pyro.get_param_store().scope():
                SiteELBO().evaluate(*self.weighted, next(experiment.batches(epoch=1)))
        self.state = copy.deepcopy(self.phase.model.state_dict())

    def run(self, loss_and_grads):
        self.phase.model.load_state_dict(self.state)
        for parameter in self.parameters.values():
            parameter.grad = None
        torch.manual_seed(1)
        with pyro.get_param_store().scope():
            loss = loss_and_grads(*self.weighted, self.batch)
        return float(loss), {name: p.grad for name, p in self.parameters.items()}

    def hand_written(self, model, guide, batch):
        loss = self.by_hand(self.phase.model, self.phase.guide, batch)
        loss.backward()
        return loss.detach()


def test_every_method_has_a_hand_written_objective():
    assert {method for method, _, _ in CASES.values()} >= {
        name for name, method in METHODS.items() if method.__module__.startswith("pyro_dg.")
    }


@pytest.mark.parametrize(("name", "kind"), EVERY_CASE)
def test_loss_and_gradients_equal_the_paper_and_stock_pyro(name, kind):
    case = Case(name, kind)
    loss, gradients = case.run(SiteELBO().loss_and_grads)

    idle = [name for name, gradient in gradients.items() if gradient is None or not gradient.any()]
    assert idle == []
    for reference in (case.hand_written, TraceMeanField_ELBO().loss_and_grads):
        expected_loss, expected = case.run(reference)
        assert loss == pytest.approx(expected_loss, rel=1e-5)
        for parameter, gradient in gradients.items():
            tolerance = 2e-4 * expected[parameter].abs().max() + 1e-6
            assert (gradient - expected[parameter]).abs().max() <= tolerance, parameter


def test_site_terms_add_up_to_the_loss():
    elbo = SiteELBO()
    loss, _ = Case("whduva").run(elbo.loss_and_grads)
    weights = {site: term.weight for site, term in elbo.terms.items()}
    assert weights == {"z_y": 2, "s": 11, "z_d": 3, "z_x": 5, "x": 1, "y": 7, "mmd": 13}
    total = sum(term.weight * term.value.item() for term in elbo.terms.values())
    assert loss == pytest.approx(total, rel=1e-6)


def test_doubling_gamma_y_doubles_only_the_class_term():
    def weighted_terms(gamma_y):
        elbo = SiteELBO()
        Case("hduva", gamma_y=gamma_y).run(elbo.loss_and_grads)
        return {site: term.weight * term.value.item() for site, term in elbo.terms.items()}

    single, double = weighted_terms(7), weighted_terms(14)
    assert single["y"] > 0
    assert double == single | {"y": 2 * single["y"]}


def test_the_label_prior_network_learns_from_its_own_cross_entropy_alone():
    case = Case("vbcls")
    with pyro.get_param_store().scope():
        terms = SiteELBO().evaluate(*case.weighted, case.batch)
    weight = case.phase.guide.label_prior[-1].weight
    teachers = [
        site
        for site, term in terms.items()
        if term.nats.requires_grad
        and torch.autograd.grad(term.value, weight, retain_graph=True, materialize_grads=True)[
            0
        ].any()
    ]
    assert teachers == ["y_prior"]


def test_a_shared_topic_lies_in_the_domain_plate_only_during_training():
    experiment = toys.prepare("whduva")
    by_domain = next(experiment.batches())
    pooled = next(experiment.feed(experiment.splits.test).in_order(5))
    with pyro.get_param_store().scope():
        sites = [
            pyro.poutine.trace(experiment.guide).get_trace(batch).nodes["s"]
            for batch in (by_domain, pooled)
        ]
    assert [site["value"].shape for site in sites] == [(2, 1, 3), (1, 5, 3)]
    assert [frame.name for frame in sites[0]["cond_indep_stack"]] == ["domains"]


def test_the_paper_preset_has_the_layers_of_tables_6_and_7():
    experiment = toys.prepare(data=toys.toy(side=(28, 28), count=24), preset="paper", latent_dim=64)

    def layers(network):
        return [tuple(p.shape) for p in network.parameters() if p.dim() > 1]

    table_7 = [(32, 3, 5, 5), (64, 32, 5, 5)]
    assert layers(experiment.guide.class_encoder) == table_7
    assert layers(experiment.guide.style_encoder) == table_7 * 3
    assert experiment.guide.class_encoder.out_features == 64 * 4 * 4
    gated = [(3 * 28 * 28, 3 * 64 + 3), (64, 3, 3, 3), (64, 64, 3, 3)]
    assert layers(experiment.model.likelihood) == [s for s in gated for _ in "vg"] + [(6, 64, 1, 1)]
    assert experiment.phases[0].weights == {"y": 1e5, "z_y": 1, "z_d": 1, "z_x": 1, "s": 1}
