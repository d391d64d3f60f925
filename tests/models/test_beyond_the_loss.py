"""What a step's loss does not show: predictions, running state, and what a model draws."""

from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch

import pyro_dg
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.point import point_estimates
from pyro_dg.models.aligning.styles import StyleClusters
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.jigen import far_apart_orders
from tests import toys


@pytest.mark.parametrize("method", ["erm", "hduva", "diva", "vbcls"])
def test_a_model_predicts_with_the_classifier_that_it_trains(method):
    experiment = toys.prepare(method, "vectors")
    model, batch = experiment.model, next(experiment.batches())
    batch = replace(batch, d=torch.full_like(batch.d, -1), has_all_domains=False)
    with evaluating(experiment.predictor):
        latents = point_estimates(experiment.guide, batch)
        trace = pyro.poutine.trace(pyro.condition(model, latents)).get_trace(batch)
        trained = trace.nodes["y" if method == "erm" else "y_aux"]["fn"]
        trained = getattr(trained, "base_dist", trained)
        torch.testing.assert_close(model.logits(batch, latents).softmax(-1), trained.probs)


def test_a_subclass_of_erm_with_a_forward_of_its_own_gets_no_unknown_labels():
    class Inheriting(ERMModel):
        pass

    class Overriding(ERMModel):
        def forward(self, batch):
            pass

    assert Inheriting.skips_unknown_labels
    assert not Overriding.skips_unknown_labels


def test_erms_encoder_takes_the_inputs_shape_and_not_that_of_what_a_decoder_draws():
    model = toys.prepare("erm", "vectors").model
    other = ERMModel(replace(model.problem, x_shape=(9,)), model.settings)
    assert other.encoder(torch.zeros(1, 5, 6)).shape == (1, 5, 4)


def test_divas_prior_of_an_unknown_class_has_the_classes_shares():
    model = toys.prepare("diva", "vectors").model
    skewed = type(model)(replace(model.problem, class_counts=(29, 9)), model.settings)
    assert skewed.class_prior.log_prior.exp().tolist() == pytest.approx([0.75, 0.25])


def test_the_ladder_guides_estimates_are_not_random():
    experiment = toys.prepare("lhduva", "vectors")
    batch = next(experiment.batches())
    with evaluating(experiment.predictor):
        first, second = (point_estimates(experiment.guide, batch)["s"] for _ in range(2))
    assert first.equal(second)


def test_jigen_shuffles_the_share_that_it_is_told_to():
    experiment = toys.prepare("jigen", shuffled_share=0.2)
    batch = replace(next(experiment.batches()), y=torch.zeros(1, 4000, dtype=torch.long))
    torch.manual_seed(0)
    orders = experiment.model.train().draw_orders(batch)
    assert (orders > 0).float().mean() == pytest.approx(0.2, abs=0.03)


def test_jigens_orders_differ_from_each_other_in_nearly_all_places():
    orders = np.array(far_apart_orders(30))
    differences = (orders[:, None] != orders).sum(-1)
    assert orders[0].tolist() == list(range(9))
    assert differences[~np.eye(31, dtype=bool)].min() >= 7


def test_ciddg_weighs_a_domains_classes_alike_even_if_it_lacks_one():
    y, d = [0] * 6 + [1] * 2 + [0] * 2 + [1] * 2 + [2] * 8, [0] * 8 + [1] * 12
    data = pyro_dg.from_arrays(np.random.default_rng(0).normal(size=(20, 2)), y, d)
    model = toys.prepare("ciddg", data=data, test_domains=(), val_fraction=0).model
    torch.testing.assert_close(model.balancing_weights, torch.tensor([[4 / 6, 2, 1], [2, 2, 0.5]]))


def test_a_small_cluster_of_styles_weighs_as_much_as_a_large_one():
    styles, y = torch.tensor([[0.0]] * 6 + [[10.0]] * 2), torch.zeros(8, dtype=torch.long)
    clusters = StyleClusters(1, 1, 2)
    clusters.fit(styles, y, torch.ones(8))
    assert clusters.balancing_weights[clusters(styles, y)].tolist() == pytest.approx(
        [4 / 6] * 6 + [2] * 2
    )


def test_groupdro_gives_a_row_without_labels_no_share_of_the_weights():
    experiment = toys.prepare("groupdro", "vectors", test_domains=())
    model, batch = experiment.model, next(experiment.batches())
    batch = replace(batch, y=batch.y.where(batch.d != 2, -1), has_all_labels=False)
    model.log_q.copy_(torch.tensor([1.0, 3, 9]).log())
    by_domain = model.relative_weights(batch)[batch.d[:, 0].argsort(), 0]
    assert by_domain.tolist() == pytest.approx([0.5, 1.5, 0])


def test_metavib_predicts_from_running_means_that_forget_only_the_classes_drawn():
    model = toys.prepare("metavib", "vectors").model
    ones = torch.ones(2, model.encoder.out_features)
    model.remember(ones * torch.tensor([[1], [5]]), torch.eye(2))
    model.remember(3 * ones[:1], torch.eye(2)[:1])
    means = ones * torch.tensor([[(0.9 * 1 + 3) / 1.9], [5]])
    torch.testing.assert_close(model.running_means(), means)
    z = torch.randn(1, 3, 4)
    torch.testing.assert_close(model.logits(None, {"z": z}), z @ model.q_psi(means).mean.T / 2)
