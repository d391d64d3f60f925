"""A model's copies of its own weights follow what `init_from` loads."""

import torch
from torch.nn.utils import parameters_to_vector

import pyro_dg
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.training.setup.warm_start import warm_start
from tests import toys


def started_from(run, method, kind, **settings):
    experiment = toys.prepare(method, kind, init_from=run.path, **settings)
    warm_start(experiment)
    return experiment.model


def weights(network):
    return parameters_to_vector(network.parameters())


def test_eisnets_slow_encoder_is_the_loaded_one(tmp_path):
    for source in ("jigen", "eisnet"):
        run = toys.train(tmp_path / source, source, epochs=1)
        model = started_from(run, "eisnet", "images")
        assert torch.equal(model.slow_weights, weights(run.model.encoder))
        assert (model.memory_labels == UNKNOWN).all()


def test_a_further_expert_starts_from_the_loaded_networks(tmp_path):
    run = toys.train(tmp_path, "epi-fcr", "vectors", epochs=1)
    x, y, domains = toys.toy_arrays("vectors", seed=1)
    domains[:12] = "d"
    model = started_from(run, "epi-fcr", "vectors", data=pyro_dg.from_arrays(x, y, domains))
    assert torch.equal(weights(model.encoders[1]), weights(run.model.encoders[1]))
    assert torch.equal(weights(model.encoders[2]), weights(run.model.encoder))
    assert torch.equal(weights(model.heads[2]), weights(run.model.classifier.linear))
