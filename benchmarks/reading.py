"""Processor time and memory of reading made-up CSV files: python -m benchmarks.reading"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.datasets.reading import data_settings, sniff


def table(rows):
    rng = np.random.default_rng(0)
    words = {name: rng.choice(["a", "b", "c"], rows) for name in ("colour", "label", "site")}
    return pd.DataFrame(rng.normal(size=(rows, 20)).round(4)).add_prefix("x").assign(**words)


def recording(rows):
    samples = np.random.default_rng(0).normal(size=(rows, 3)).round(4)
    labels = np.where(np.arange(rows) // 1000 % 2, "walk", "rest")
    return pd.DataFrame(samples).add_prefix("channel").assign(label=labels)


def measure(path, settings):
    """Twice, since tracing memory slows reading down."""
    start = time.process_time()
    sniff(str(path), settings)
    seconds = time.process_time() - start
    tracemalloc.start()
    sniff(str(path), settings)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{seconds:.1f} s, {peak / 1e6:.0f} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for make, settings in ((table, {}), (recording, {"window_length": 200})):
            for rows in (50_000, 500_000):
                make(rows).to_csv(path := Path(folder, "rows.csv"), index=False)
                print(make.__name__, f"{rows:,}", measure(path, data_settings(**settings)))
