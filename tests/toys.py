"""Tiny data sets that any method learns in a second. Domain "c" is the one to hold out."""

import numpy as np

import pyro_dg

QUICK = {"test_domains": "c", "epochs": 2, "batch_size": 16, "latent_dim": 4, "hidden_dim": 16}


def toy_arrays(kind="images", count=72, side=(12, 12), seed=0):
    """(x, y, domains). The class sets where a bright patch lies, and the domain sets a tint."""
    rng = np.random.default_rng(seed)
    y, d = np.arange(count) % 2, np.arange(count) // 2 % 3
    if kind == "vectors":
        x = rng.normal(size=(count, 6)).astype(np.float32)
        x[:, 0] += 4 * y
        x[:, 1] += d
    elif kind == "signals":  # the class sets the pitch, and the domain the loudness
        phases = np.outer(0.15 + 0.9 * y, np.arange(64)) + rng.uniform(0, 7, (count, 1))
        x = rng.normal(0, 0.2, (count, 2, 64)).astype(np.float32)
        x[:, 0] += np.sin(phases) * (1 + d[:, None] / 4)
    else:
        x = rng.integers(0, 40, size=(count, 3, *side), dtype=np.uint8)
        x[y == 0, :, :4, :4] += 150
        x[y == 1, :, -4:, -4:] += 150
        x[np.arange(count), d] += 60
    return x, np.array(["cat", "dog"])[y], np.array(["a", "b", "c"])[d]


def toy(kind="images", **options):
    return pyro_dg.from_arrays(*toy_arrays(kind, **options), kind={"signals": "signal"}.get(kind))


def usual_kind(method):
    return "vectors" if method == "linear" else "images"


def suited_to(method, data):
    """For `mixed`, the class becomes a number with some noise."""
    if method != "mixed" or data.outcome == "number":
        return data
    y = data.y + np.random.default_rng(0).normal(0, 0.1, len(data))
    return pyro_dg.from_arrays(data.inputs(), y, np.array(data.domains)[data.d], kind=data.kind)


def prepare(method="hduva", kind=None, data=None, **settings):
    data = toy(kind or usual_kind(method)) if data is None else data
    return pyro_dg.prepare(method, suited_to(method, data), **QUICK | settings)


def train(out, method="hduva", kind=None, data=None, **settings):
    data = toy(kind or usual_kind(method)) if data is None else data
    return pyro_dg.train(method, suited_to(method, data), out=out, **QUICK | settings)
