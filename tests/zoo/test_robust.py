"""Each method does on a toy what its paper claims, and is `erm` once its own terms are off."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pyro_dg
from pyro_dg.bench.executors import worker
from pyro_dg.datasets.feeding.sampling import SamplingSettings
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.point import point_estimates
from pyro_dg.training.fit.step import Stepper
from pyro_dg.zoo import robust
from pyro_dg.zoo.experts import ExpertSampler
from tests import toys

PLAIN = {"val_fraction": 0, "selection": "last", "test_domains": "new", "scaling": "standard"}
PLAIN |= {"dropout": 0, "input_dropout": 0, "label_smoothing": 0, "weight_decay": 0}
PLAIN |= {"hidden_dim": 16, "latent_dim": 12, "learning_rate": 0.02, "schedule": "constant"}


class ERMByDomain(pyro_dg.ERM):
    """Draws the domains as the methods that compare them do, so that only the objective differs."""

    def needs(self):
        return replace(super().needs(), rows_by_domain=True)


def stepped(experiment, steps, batches=None, phase=-1):
    """A few steps of a phase, without the cost of a run folder."""
    stepper = Stepper(experiment.phases[phase], experiment.settings.training, ())
    batches = batches or list(experiment.batches())
    for step in range(steps):
        stepper.step(batches[step % len(batches)], (step,))
    return experiment


def fitted(method, data, steps=60, **settings):
    return stepped(pyro_dg.prepare(method, data, **PLAIN | settings), steps)


def vectors(count=200, **domains):
    """Each domain is a function from the classes, as -1 and 1, and a generator to its features."""
    rng, sign = np.random.default_rng(0), np.resize([-1, 1], count)
    x = np.concatenate([np.column_stack(features(sign, rng)) for features in domains.values()])
    return pyro_dg.from_arrays(x, np.tile(sign, len(domains)) + 1, np.repeat([*domains], count))


def accuracy(experiment, examples=None):
    examples = experiment.splits.test if examples is None else examples
    return np.mean(experiment.predictor.outputs(examples).logits.argmax(1) == examples.y)


def whole(experiment, examples):
    return next(experiment.feed(examples).in_order(len(examples)))


def test_irm_drops_a_feature_whose_worth_differs_between_domains():
    def domain(spurious):
        return lambda y, rng: [
            y * np.where(rng.random(len(y)) < share, 1, -1) for share in (0.8, spurious)
        ]

    data = vectors(1000, a=domain(0.99), b=domain(0.75), new=domain(0.1))
    assert accuracy(fitted(ERMByDomain, data, batch_size=2000)) < 0.2
    assert accuracy(fitted(robust.IRM, data, 100, batch_size=2000, gamma_irm=100)) > 0.7


def test_irm_learns_from_rows_too_short_to_measure_a_slope():
    y = np.arange(800) % 10
    x = np.random.default_rng(0).normal(size=(800, 10)) + 3 * np.eye(10)[y]
    data = pyro_dg.from_arrays(x, y, np.repeat(["a", "b", "c", "new"], 200))
    erm, irm = (accuracy(fitted(each, data, batch_size=24)) for each in (ERMByDomain, robust.IRM))
    assert irm > erm - 0.25


def test_irm_of_a_number_leans_on_its_cause_and_less_on_its_effect():
    cause, noise, blur = np.random.default_rng(0).normal(size=(3, 3000))
    y = cause + noise
    effect = np.repeat([1, 1, -1], 1000) * y + np.repeat([0.1, 1.5, 1], 1000) * blur
    data = pyro_dg.from_arrays(np.c_[cause, effect], y, np.repeat(["a", "b", "new"], 1000))

    def correlation(gamma):
        settings = {"batch_size": 2000, "cross_validate": False, "feature_bins": 0}
        experiment = pyro_dg.prepare(robust.IRM, data, gamma_irm=gamma, **PLAIN | settings)
        test = stepped(stepped(experiment, 30, phase=0), 60).splits.test
        return np.corrcoef(experiment.predictor.outputs(test).logits[:, 0], test.y)[0, 1]

    assert correlation(100) > correlation(0) + 0.25


def test_irm_of_a_number_takes_the_slope_of_the_squared_error():
    x = np.random.default_rng(0).normal(size=(60, 3))
    data = pyro_dg.from_arrays(x, x.sum(1), np.resize(["a", "b", "new"], 60))
    experiment = pyro_dg.prepare(robust.IRM, data, cross_validate=False, **PLAIN)
    model, batch = experiment.model.train(), next(experiment.batches())
    batch = replace(batch, y=batch.y.index_fill(1, torch.tensor(0), np.nan), has_all_labels=False)
    features = model.encoder(batch.x_aug)
    ours = model.slopes(features, model.classifier(features), batch)
    w = torch.ones_like(batch.y, requires_grad=True)
    errors = (w * model.classifier.eval()(features).loc - batch.y)[batch.is_labelled]
    (expected,) = torch.autograd.grad(errors.square().sum(), w, create_graph=True)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(s.sum(), features) for s in (ours, expected)))


def test_groupdro_lifts_the_worst_domain():
    def domain(shortcut):
        return lambda y, rng: [rng.normal(y, 1), rng.normal(shortcut * y, 0.5)]

    def worst(experiment):
        train = experiment.splits.train
        return min(accuracy(experiment, train.take(train.d == d)) for d in np.unique(train.d))

    data = vectors(a=domain(1), b=domain(1), c=domain(1), d=domain(-1), new=domain(-1))
    erm, groupdro = fitted(ERMByDomain, data), fitted(robust.GroupDRO, data, eta=0.3)
    assert worst(groupdro) > worst(erm) + 0.08
    assert groupdro.model.log_q.argmax() == 3


def test_rsc_does_without_the_features_that_it_leans_on_most():
    def domain(y, rng):
        return [rng.normal(y, 0.3), rng.normal(y, 1)]

    def chance_of_error_when_muted(method):
        experiment = fitted(method, vectors(a=domain, new=domain))
        model, batch = experiment.model, whole(experiment, experiment.splits.test)
        dominant = model.classifier.linear.weight.topk(4).indices[batch.y]
        with evaluating(model):
            features = model.encoder(batch.x).scatter(-1, dominant, 0)
            return 1 - model.classifier(features).log_prob(batch.y).exp().mean()

    assert chance_of_error_when_muted(robust.RSC) < 0.05
    assert chance_of_error_when_muted("erm") > 0.1


def test_crossgrad_does_not_read_the_class_from_what_the_domain_moves():
    def domain(place, lean):
        return lambda y, rng: [rng.normal(y, 0.7), rng.normal(place + lean * y, 0.15)]

    data = vectors(a=domain(-0.15, 0.4), b=domain(0.15, 0.4), new=domain(0.6, 0.4))
    erm, crossgrad = fitted("erm", data), fitted(robust.CrossGrad, data, epsilon=20)
    assert accuracy(crossgrad) > accuracy(erm) + 0.1


def test_epi_fcr_gives_networks_that_work_with_partners_that_never_saw_the_domain():
    def domain(*own):
        return lambda y, rng: [rng.normal(y * share, 0.5) for share in (0.5, *own)]

    def nats_with_strangers(gamma):
        """With a `gamma` of 0, the shared networks are erm's."""
        data = vectors(a=domain(1, 0), b=domain(0, 1), new=domain(0, 0))
        experiment = fitted(robust.EpiFCR, data, gamma_f=gamma, gamma_c=gamma, gamma_r=gamma)
        model, train = experiment.model, experiment.splits.train
        batch = whole(experiment, train.take(train.d == 0))
        with evaluating(model):
            features = model.encoder(batch.x).relu()
            pairs = (
                model.classifier(model.encoders[1](batch.x)).logits,
                features @ model.random_weight.T,
            )
        return np.array([F.cross_entropy(logits[0], batch.y[0]) for logits in pairs])

    assert (nats_with_strangers(1) < nats_with_strangers(0) / 2).all()


def test_metavib_narrows_the_gap_between_the_domains():
    def domain(place):
        return lambda y, rng: [rng.normal(y, 0.3), *rng.normal(place, 0.3, (4, len(y)))]

    def gap(codes):
        """Between the domains' means, in units of that between the classes'."""
        domains, classes = (codes[k == 0].mean(0) - codes[k == 1].mean(0) for k in (d, y))
        return domains.norm() / classes.norm()

    data = vectors(a=domain(-1), b=domain(1), new=domain(6))
    erm, metavib = fitted(ERMByDomain, data), fitted(robust.MetaVIB, data, beta_z=0.1)
    batch = whole(erm, erm.splits.train)
    y, d = batch.y, batch.d
    assert gap(point_estimates(metavib.guide, batch)["z"]) < gap(erm.model.encoder(batch.x)) / 3
    assert accuracy(metavib) > 0.85


def test_eisnet_gathers_each_class_in_one_place_whatever_its_style():
    rng, (style, y) = np.random.default_rng(0), np.divmod(np.arange(144) % 9, 3)
    x = rng.integers(0, 60, (144, 3, 9, 9), np.uint8)
    for image, channel, band in zip(x, style, (y + style) % 3, strict=True):
        image[channel, 3 * band : 3 * band + 3] += 150
    data = pyro_dg.from_arrays(x, y, np.repeat(["a", "new"], 72))

    def within_over_between(method, **settings):
        experiment = fitted(method, data, 40, batch_size=24, learning_rate=0.002, **settings)
        batch = whole(experiment, experiment.splits.test)
        with evaluating(experiment.model):
            codes = F.normalize(experiment.model.encoder(batch.x)[0], dim=1)
        squares, alike = torch.cdist(codes, codes) ** 2, batch.y == batch.y.T
        return squares[alike].mean() / squares[~alike].mean()

    eisnet = within_over_between(robust.EISNet, encoder_momentum=0.8)
    assert eisnet < within_over_between("erm") / 4


@pytest.mark.parametrize(
    ("method", "off"),
    [
        (robust.IRM, {"gamma_irm": 0, "lead_in_share": 0}),
        (robust.GroupDRO, {"eta": 0}),
        (robust.EpiFCR, {"gamma_f": 0, "gamma_c": 0, "gamma_r": 0}),
        (robust.RSC, {"challenged_share": 0}),
        (robust.CrossGrad, {"moved_share": 0}),
        (robust.EISNet, {"gamma_triplet": 0, "gamma_order": 0, "shuffled_share": 0}),
    ],
)
def test_with_its_own_terms_off_a_method_is_erm(method, off):
    """Images, since an extra pass must not move BatchNorm's statistics either."""
    experiment = toys.prepare(method, dropout=0.2, **off)
    batches = list(experiment.batches())
    ours = stepped(experiment, 3, batches).model.state_dict()
    erm = stepped(toys.prepare("erm", dropout=0.2), 3, batches).model.state_dict()
    assert [name for name, value in erm.items() if not value.equal(ours[name])] == []


def test_irm_shares_its_epochs_between_a_mild_phase_and_a_strict_one():
    phases = toys.prepare(robust.IRM, "vectors", gamma_irm=50, lead_in_share=0.25).phases
    assert [(p.share_of_epochs, p.weights["irm"]) for p in phases] == [(0.25, 1), (0.75, 50)]


def test_irm_is_mild_only_for_an_encoder_of_raw_inputs():
    weights = [toys.prepare("irm", kind).phases[-1].weights for kind in ("vectors", "images")]
    assert weights == [{"irm": 10}, {"irm": 1}]


def test_metavib_has_latents_but_no_elbo_for_a_benchmark_to_select_by(tmp_path):
    assert worker._elbo(toys.train(tmp_path, "metavib", "vectors", epochs=1)) is None


def test_each_expert_always_gets_the_same_domains():
    examples = pyro_dg.from_arrays(np.zeros((50, 2)), np.arange(50) % 2, np.arange(50) // 10)
    sampler = ExpertSampler(examples, SamplingSettings(batch_size=2), experts=2)
    rows = examples.d[np.concatenate(list(sampler.epoch(np.random.default_rng(0))), axis=1)]
    assert [set(row) for row in rows] == [{0, 1, 2}, {3, 4}]


@pytest.mark.parametrize(
    "method", [robust.IRM, robust.GroupDRO, robust.RSC, robust.EpiFCR, robust.MetaVIB]
)
def test_a_batch_without_any_label_costs_nothing(method):
    experiment = toys.prepare(method, "vectors")
    batch = next(experiment.batches())
    batch = replace(batch, y=torch.full_like(batch.y, -1), has_all_labels=False)
    stepper = Stepper(experiment.phases[-1], experiment.settings.training, ())
    assert stepper.step(batch, (0,))[-1] == ("loss", 0, 1)
    assert all(buffer.isfinite().all() for buffer in experiment.model.buffers())
