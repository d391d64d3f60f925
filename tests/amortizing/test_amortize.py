import shutil

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import pyro_dg
from pyro_dg.amortizing.episodes import batches
from pyro_dg.amortizing.objective import terms
from pyro_dg.amortizing.pool import pool_of
from pyro_dg.amortizing.training import fit_networks
from pyro_dg.amortizing.worlds import made_up_world
from pyro_dg.cli import main
from pyro_dg.guides.networks import GuideNetworks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A data set whose second domain has moved."""
    folder, y, d = tmp_path_factory.mktemp("sets"), np.arange(300) % 2, np.arange(300) // 150
    x = np.random.default_rng(0).normal(size=(300, 3)) + np.outer(4 * y + 2 * d, [1, 0, 0])
    np.savez(folder / "plant.npz", x=x, y=y, domain=d)
    (folder / "plant.toml").write_text(
        'hidden_dim = 8\nepochs = 6\nbatch_size = 16\nfolds = [["1"]]'
    )
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


def amortize(folder, runs, out, *options):
    words = [
        "amortize",
        folder,
        "--runs",
        runs,
        "--out",
        out,
        "--steps",
        2,
        "--worlds",
        0,
        *options,
    ]
    return CliRunner().invoke(main, list(map(str, words)))


def test_the_command_writes_weights_that_adapt_takes(folder, runs, tmp_path):
    weights = tmp_path / "own.safetensors"
    assert amortize(folder, runs, weights).exit_code == 0
    run, x = pyro_dg.load(runs / "plant" / "fold0-seed0"), np.load(folder / "plant.npz")["x"][150:]
    own = run.adapt(x, tmp_path / "own", guide=str(weights)).predict(x).p
    shipped, plain = run.adapt(x, tmp_path / "shipped").predict(x).p, run.predict(x).p
    assert 10 * np.abs(own - plain).mean() < np.abs(shipped - plain).mean()  # it has hardly learnt
    assert run.check(x, guide=weights)[0].interval != run.check(x)[0].interval
    weights.write_bytes(b"damaged")
    with pytest.raises(pyro_dg.InputError, match="holds no weights"):
        run.adapt(x, tmp_path / "other", guide=weights)


def test_runs_on_other_data_are_not_used_again(folder, runs, tmp_path):
    pool_of(folder, runs, worlds=0)
    changed = shutil.copytree(folder, tmp_path / "sets")
    data = dict(np.load(folder / "plant.npz"))
    np.savez(changed / "plant.npz", **data | {"y": 1 - data["y"]})
    assert "other data or settings" in amortize(changed, runs, tmp_path / "w.safetensors").stderr


def test_a_data_set_can_be_left_out(folder, runs, tmp_path):
    out = tmp_path / "own.safetensors"
    assert "no held-out domain" in amortize(folder, runs, out, "--without", "plant").stderr
    assert "Did you mean 'plant'" in amortize(folder, runs, out, "--without", "plants").stderr


def test_training_begins_at_the_plain_answer_and_improves_on_it(folder, runs):
    pool = pool_of(folder, runs, worlds=0)
    episodes = next(batches(pool, 48, np.random.default_rng(1)))

    def loss(networks):
        with torch.no_grad():
            sweeps = list(networks.sweeps(episodes.samples))
            return sweeps[-1].logits.softmax(1), terms(networks.sweeps, sweeps, episodes)["sample"]

    (p, before), (_, after) = loss(GuideNetworks()), loss(fit_networks(pool, 40, 0))
    is_usual = episodes.samples.facts[:, 3] == 0
    real = (episodes.samples.weights > 0)[:, None] & is_usual[:, None, None]
    assert ((p - episodes.samples.plain) * real).abs().max() < 1e-3
    assert after < 0.9 * before


def test_made_up_worlds_differ_and_repeat():
    worlds = [made_up_world(seed) for seed in (0, 0, 1, 2)]
    np.testing.assert_array_equal(worlds[0].store, worlds[1].store)
    assert len({world.shape for world in worlds}) == 3
