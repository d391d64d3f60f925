"""The models that `auto` chooses from on a table."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import pyro_dg
from pyro_dg.kinds import KINDS
from pyro_dg.kinds.recipe import Inputs
from tests import toys

DOMAINS = np.array(["a", "b", "c"])[np.arange(600) % 3]


def embeddings(features, count):
    *_, last = KINDS["vector"].candidates(Inputs((features,), count, kind="vector"))
    return last.settings


def test_linear_is_logistic_regression_even_on_nearly_equal_features(tmp_path):
    rng = np.random.default_rng(0)
    own = rng.normal(size=(600, 6))
    x = (rng.normal(size=(600, 1)) + 0.05 * own).astype(np.float32)
    y = (2 * (own[:, :3] - own[:, 3:]) + rng.gumbel(size=(600, 3))).argmax(1)
    settings = {"val_fraction": 0, "scaling": "standard", "prior_precision": 0.2}
    run = pyro_dg.train("linear", pyro_dg.from_arrays(x, y), out=tmp_path, **settings)
    scaled = (x - x.mean(0)) / x.std(0)
    theirs = LogisticRegression(C=5, tol=1e-7, max_iter=1000).fit(scaled.astype(float), y)
    assert run.model.coefficients.detach().numpy() == pytest.approx(theirs.coef_, abs=0.15)
    assert run.predict(x).probabilities == pytest.approx(theirs.predict_proba(scaled), abs=0.03)


def test_linear_refuses_what_is_no_vector():
    with pytest.raises(pyro_dg.InputError, match=r"needs feature vectors.*images. Add --freeze"):
        toys.prepare("linear", "images")


def test_embeddings_learn_narrow_bands_and_the_run_is_an_ordinary_one(tmp_path):
    x = np.random.default_rng(0).uniform(size=(600, 3)).astype(np.float32)
    y = (x[:, 0] * 8).astype(int) % 2
    data, settings = pyro_dg.from_arrays(x, y, DOMAINS), embeddings(3, 320) | {"epochs": 30}
    run = pyro_dg.train("erm", data, out=tmp_path / "run", test_domains="c", **settings)
    assert run.metrics["test"]["accuracy"] > 0.9
    loaded = pyro_dg.load(run.path)
    assert np.array_equal(loaded.predict(x).probabilities, run.predict(x).probabilities)
    adapted = loaded.adapt(x[DOMAINS == "c"], out=tmp_path / "adapted")
    assert np.mean(np.array(adapted.predict(x).labels) == y.astype(str)) > 0.9


@pytest.mark.parametrize("method", ["hduva", "vbcls", "matchdg", "crossgrad", "epi-fcr"])
def test_every_class_encoder_of_any_method_gets_fitted_bins(method):
    experiment = toys.prepare(method, "vectors", feature_bins=4)
    networks = [experiment.guide, *(phase.model for phase in experiment.phases)]
    slopes = [v for n in networks for k, v in n.state_dict().items() if k.endswith(".slopes")]
    assert slopes
    assert all(own.all() for own in slopes)


@pytest.mark.parametrize(
    ("features", "count", "batch_size"), [(16, 1999, 128), (16, 2000, 256), (100, 9000, 128)]
)
def test_only_a_long_and_narrow_table_gets_larger_steps(features, count, batch_size):
    inputs = Inputs((features,), count, kind="vector")
    assert KINDS["vector"].default_recipe(inputs).shared["batch_size"] == batch_size
