import numpy as np
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from tests import toys


@pytest.fixture(scope="package")
def healthy(tmp_path_factory):
    """HDUVA on the toy images, trained until every latent does its job."""
    out = tmp_path_factory.mktemp("runs") / "healthy"
    schedule = {"epochs": 30, "learning_rate": 1e-2, "selection": "last"}
    weights = {"gamma_y": 1e3, "beta_y": 40, "beta_d": 20, "beta_x": 100}
    run = toys.train(out, augment="none", topics=2, **schedule, **weights)
    return pyro_dg.inspect(run, toys.toy())


@pytest.fixture(scope="package")
def table(tmp_path_factory):
    """The toy vectors as a file, which a run can find again."""
    path = tmp_path_factory.mktemp("data") / "toy.npz"
    x, y, domains = toys.toy_arrays("vectors")
    np.savez(path, x=x, y=y, domain=domains)
    return path


@pytest.fixture(scope="package")
def vector_run(tmp_path_factory, table):
    return toys.train(tmp_path_factory.mktemp("runs") / "vectors", data=table, epochs=4)


@pytest.fixture(scope="package")
def baseline_run(tmp_path_factory, table):
    return toys.train(tmp_path_factory.mktemp("runs") / "baseline", "matchdg", data=table)


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words])
