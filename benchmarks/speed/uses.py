"""Training and adapting from Python, beside plain torch and the peers."""

import importlib.util
import tempfile
import warnings

import click
import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from torch import nn

import pyro_dg
from benchmarks.speed import inputs
from benchmarks.speed.timing import HEADER, compared, print_table, seconds_in_turns

ROWS, NEW_INPUTS, TRANSPORTED = 4000, 1000, 500
RECIPE = {"epochs": 10, "batch_size": 128, "hidden_dim": 512, "learning_rate": 4e-3}


def report(rounds, device):
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        cases = _cases(device, out)
        rows = (row for case, works in cases for row in _rows(case, works, rounds))
        print_table(HEADER, rows)


def _rows(case, works, rounds):
    return compared(case, seconds_in_turns(works, rounds))


def _cases(device, out):
    def train(method, x, y, d, **settings):
        data = inputs.dataset(x, y, d)
        return pyro_dg.train(method, data, out=out, overwrite=True, device=device, **settings)

    x, y, d = inputs.arrays((800,), ROWS + NEW_INPUTS)
    new, x, y, d = x[ROWS:], x[:ROWS], y[:ROWS], d[:ROWS]
    yield (
        f"Train on {ROWS:,} rows of 800 features",
        {
            "plain torch": lambda: _train_in_torch(x, y, device),
            "pyro-dg, `erm`": lambda: train("erm", x, y, d, val_fraction=0, **RECIPE),
            "scikit-learn's MLP": lambda: _mlp().fit(x, y),
        },
    )
    run = train("erm", x, y, d, **RECIPE)
    yield f"Adapt to {NEW_INPUTS:,} such rows", _adapting(run, x, y, new)


def _mlp():
    return MLPClassifier(
        [RECIPE["hidden_dim"]],
        batch_size=RECIPE["batch_size"],
        learning_rate_init=RECIPE["learning_rate"],
        max_iter=RECIPE["epochs"],
        n_iter_no_change=RECIPE["epochs"],
    )


def _train_in_torch(x, y, device):
    """The network of `erm`, without scaling, a run folder, or what `check` and `adapt` need."""
    x, y, width = torch.tensor(x).to(device), torch.tensor(y).to(device), RECIPE["hidden_dim"]
    hidden = (nn.Dropout(0.2), nn.Linear(x.shape[1], width), nn.ReLU(), nn.Dropout(0.7))
    network = nn.Sequential(*hidden, nn.Linear(width, inputs.CLASSES)).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), RECIPE["learning_rate"], fused=True)
    for _ in range(RECIPE["epochs"]):
        for rows in torch.randperm(len(x)).split(RECIPE["batch_size"]):
            loss = F.cross_entropy(network(x[rows]), y[rows], label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    return loss.item()


def _adapting(run, x, y, new):
    """Each contender ends with the labels of the `new` inputs."""
    works = {"pyro-dg": lambda: run.predict(new, adapt=True, labels_only=True)}
    if importlib.util.find_spec("skada") is None:
        click.echo("skada cannot be imported, so it is left out.", err=True)
        return works
    import skada

    def by(adapter, most):
        source, target = x[:most], new[:most]
        sides = np.r_[np.ones(len(source), int), np.full(len(target), -1)]
        labels = np.r_[y[:most], np.full(len(target), -1)]
        pipeline = adapter(LogisticRegression(max_iter=100, tol=1e-3))
        pipeline.fit(np.r_[source, target], labels, sample_domain=sides)
        return pipeline.predict(new, sample_domain=np.full(len(new), -1))

    return works | {
        "skada, CORAL": lambda: by(skada.CORAL, ROWS),
        f"skada, transport of {TRANSPORTED} a side": lambda: by(skada.OTMapping, TRANSPORTED),
    }
