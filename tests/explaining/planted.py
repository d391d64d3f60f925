"""Made-up classes that known features, time steps or pixels decide."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyro_dg

Rng = np.random.Generator


def table(rng: Rng, count: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Of 22 columns, a number, a category, a product of two numbers, and a column's gaps."""
    x = pd.DataFrame(rng.normal(size=(count, 20))).add_prefix("x")
    x["ward"], x["shift"] = rng.choice(list("ABCD"), count), rng.choice(list("EFG"), count)
    is_gap = rng.random(count) < 0.4
    evidence = x["x3"] + 2 * (x["ward"] > "B") + 1.5 * x["x7"] * x["x8"] + 2 * is_gap - 1.8
    x.loc[is_gap, "x12"] = x.loc[rng.random(count) < 0.3, "x15"] = np.nan
    decides = x.columns.isin(["x3", "ward", "x7", "x8", "x12"])
    return x, (evidence > 0).to_numpy(int), np.tile(decides, (count, 1))


def wide_table(rng: Rng, count: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Three of 300 features."""
    x, y = rng.normal(size=(count, 300)).astype(np.float32), rng.integers(2, size=count)
    decides = np.isin(np.arange(300), [5, 150, 299])
    return x + 3 * y[:, None] * decides, y, np.tile(decides, (count, 1))


def signal(rng: Rng, count: int, channels: int = 4, steps: int = 128) -> tuple[Any, ...]:
    """The pitch of a burst in the last channel, at any time."""
    x, y = rng.normal(size=(count, channels, steps)).astype(np.float32), rng.integers(2, size=count)
    decides, length = np.zeros(x.shape, bool), steps // 8
    for row, start in enumerate(rng.integers(steps - length, size=count)):
        x[row, -1, start : start + length] += 4 * np.sin(np.arange(length) * (0.5 + 1.2 * y[row]))
        decides[row, -1, start : start + length] = True
    return x, y, decides


def sound(rng: Rng, count: int) -> tuple[Any, ...]:
    return signal(rng, count, channels=1, steps=2000)


def image(rng: Rng, count: int, side: int = 28) -> tuple[Any, np.ndarray, np.ndarray]:
    """The direction of stripes in one square, anywhere. A plain square says nothing."""
    x, y = rng.integers(80, 140, (count, 3, side, side), np.uint8), rng.integers(2, size=count)
    decides, size = np.zeros((count, side, side), bool), side // 4
    stripes = np.tile(255 * (np.arange(size) * 7 // size % 2), (size, 1))
    for row in range(count):
        plain, striped = (
            np.s_[a : a + size, b : b + size] for a, b in rng.integers(side - size, size=(2, 2))
        )
        x[row, :, *plain] = rng.integers(256, size=(3, 1, 1))
        x[row, :, *striped] = stripes.T if y[row] else stripes
        decides[row, *striped] = True
    return x, y, decides


@dataclass(frozen=True)
class Case:
    make: Callable[[Rng, int], tuple[Any, ...]]
    """Gives inputs, classes, and a mask of what decides each input's class."""
    trained_on: int
    settings: dict[str, Any] = field(default_factory=dict)
    kind: str | None = None


CASES = {
    "table": Case(table, 1000),
    "wide-table": Case(wide_table, 300, {"epochs": 20}),
    "signal": Case(signal, 200, {"epochs": 15}, "signal"),
    "sound": Case(sound, 120, {"epochs": 10, "spectrogram": True}, "signal"),
    "image": Case(image, 300, {"epochs": 8, "backbone": "compact"}),
}


def measure(case: Case, seed: int, out: Path) -> dict[str, float]:
    """`found` is how often an input's largest contribution is in a part that decides."""
    rng = np.random.default_rng(seed)
    x, y, _ = case.make(rng, case.trained_on)
    data = pyro_dg.from_arrays(x, y, kind=case.kind)
    run = pyro_dg.train("erm", data, seed=seed, out=out, **case.settings)
    x, y, decides = case.make(rng, 10)
    why = run.explain(x)
    for axis, parts in enumerate(why.importance.shape, 1):
        starts = np.ceil(np.arange(parts) * decides.shape[axis] / parts).astype(int)
        decides = np.logical_or.reduceat(decides, starts, axis)
    decides, own = decides.reshape(len(y), -1), why.contributions.reshape(len(y), -1)
    figures = {
        "accuracy": np.mean(np.array(why.answers["label"], int) == y),
        "found": decides[np.arange(len(y)), own.argmax(1)].mean(),
        "by chance": decides.mean(),
    }
    if why.importance.ndim == 1:  # how many of those that decide lead the overall ranking
        for name, overall in (("overall", why), ("without data", run.explain())):
            figures[name] = decides[0, np.argsort(-overall.importance)[: decides[0].sum()]].mean()
    return figures
