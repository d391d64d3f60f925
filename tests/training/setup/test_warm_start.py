import numpy as np
import pandas as pd
import pytest
import torch

import pyro_dg
from pyro_dg.kinds.networks import Likelihood
from pyro_dg.training.setup.experiment import prepare
from pyro_dg.training.setup.warm_start import warm_start

X = np.random.default_rng(0).normal(size=(36, 5))
SMALL = {"epochs": 1, "hidden_dim": 8, "latent_dim": 3, "device": "cpu"}


def data(classes, domains):
    return pyro_dg.from_arrays(X, np.resize(classes, 36), np.repeat(domains, 36 // len(domains)))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    out = tmp_path_factory.mktemp("first") / "run"
    return pyro_dg.train("diva", data(["cat", "dog", "elk"], ["b", "c"]), out=out, **SMALL)


@pytest.mark.parametrize("classes", [["ant", "cat", "dog"], ["ant", "bee", "cat", "dog"]])
def test_classes_and_domains_keep_their_weights_by_name(first, caplog, classes):
    experiment = prepare("diva", data(classes, ["a", "b"]), init_from=first.path, seed=1, **SMALL)
    new, old = experiment.model, first.model
    fresh = new.classifier.linear.weight.detach().clone()
    warm_start(experiment)
    assert torch.equal(new.classifier.linear.weight[-2:], old.classifier.linear.weight[:2])
    assert torch.equal(new.classifier.linear.weight[:-2], fresh[:-2])
    assert torch.equal(new.class_prior.given[0].weight[-2:], old.class_prior.given[0].weight[:2])
    assert torch.equal(new.domain_prior.given[0].weight[1], old.domain_prior.given[0].weight[0])
    # As wide as there are classes, but not counting them.
    assert torch.equal(*(model.class_prior.given[2].linear.weight for model in (new, old)))
    assert "start afresh: ant" in caplog.text


def table(*values):
    return pd.DataFrame(
        {"u": X[:, 0], "k": np.resize(values, 36), "v": 9 + 4 * X[:, 1], "label": [*"aabb"] * 9}
    ).assign(site=np.repeat(["p", "q"], 18))


def outputs(predictor, examples):
    """The logits, and the likelihood's locations and scales, [..., inputs, ...]."""
    with torch.no_grad():
        predictor.eval()
        logits, _ = predictor._logits(predictor.preprocessor(examples.inputs()))
        [likelihood] = [m for m in predictor.model.modules() if isinstance(m, Likelihood)]
        normal = likelihood(torch.ones(1, likelihood.decoder.layers[0].in_features)).base_dist
    return logits, torch.stack([normal.loc[0], normal.scale[0]], 1)


@pytest.fixture(scope="module")
def of_a_table(tmp_path_factory):
    out = tmp_path_factory.mktemp("table") / "run"
    return pyro_dg.train("diva", table("iron", "tin", "zinc"), out=out, **SMALL)


@pytest.mark.parametrize(
    "values",
    [("iron", "tin", "zinc"), ("Zinc", "Tin"), ("gold", "iron", "tin", "zinc"), ("iron", "wood")],
)
def test_features_and_categories_keep_their_weights_by_name(of_a_table, values):
    new = table(*values).assign(w=X[:, 2], u=X[:, 3]).iloc[:, ::-1].rename(columns={"v": "V"})
    experiment = prepare("diva", new, init_from=of_a_table.path, seed=1, **SMALL)
    warm_start(experiment)
    [as_it_was] = of_a_table.finished.read(new)
    logits, decoded = outputs(experiment.predictor, experiment.examples)
    expected, old_decoded = outputs(of_a_table.predictor, as_it_was)
    torch.testing.assert_close(logits, expected)
    assert (experiment.examples.features[1], as_it_was.features[-1]) == ("V", "v")
    torch.testing.assert_close(decoded[1], old_decoded[-1])


def test_a_column_that_is_lacking_counts_as_missing(of_a_table):
    new = table("iron", "tin", "zinc").drop(columns="u").assign(v=X[:, 4])
    experiment = prepare("diva", new, init_from=of_a_table.path, **SMALL)
    warm_start(experiment)
    [as_it_was] = of_a_table.finished.read(new)
    torch.testing.assert_close(
        outputs(experiment.predictor, experiment.examples)[0],
        outputs(of_a_table.predictor, as_it_was)[0],
    )


def test_data_without_any_of_the_columns_is_refused(of_a_table):
    new = table("tin", "zinc").rename(columns={"u": "a", "v": "b", "k": "c"})
    with pytest.raises(pyro_dg.InputError, match="reads u, k, v, and this data has none"):
        warm_start(prepare("diva", new, init_from=of_a_table.path, **SMALL))


@pytest.mark.parametrize("spectrogram", [False, True])
def test_channels_keep_their_weights_by_name(tmp_path, spectrogram):
    def recording(seed):
        values = np.random.default_rng(seed).normal(size=(1024, 3)) * [1, 5, 9] + [1e9 + seed, 7, 0]
        frame = pd.DataFrame(values, columns=["p", "q", "r"])
        return frame.assign(label=np.repeat([*"ab"] * 8, 64), group=np.arange(1024) // 128)

    settings = {"window_length": 32, "epochs": 1, "spectrogram": spectrogram}
    run = pyro_dg.train("erm", recording(0), out=tmp_path, **settings)
    new = recording(1).iloc[:, ::-1]
    experiment = prepare("erm", new, init_from=run.path, **settings)
    warm_start(experiment)
    [as_it_was] = run.finished.read(new)
    with torch.no_grad():
        found, expected = (
            predictor.eval()._logits(predictor.preprocessor(examples.inputs()))[0]
            for predictor, examples in [
                (experiment.predictor, experiment.examples),
                (run.predictor, as_it_was),
            ]
        )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
