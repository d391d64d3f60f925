"""Processor time and memory of adapting embedded inputs: python -m benchmarks.adaptation.speed"""

import time
import tracemalloc

import numpy as np
import torch

from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.findings import findings
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.source_model import SourceModel, fit_source_prior
from pyro_dg.prediction.embedding import Embedder

CLASSES, DIM = 10, 128
rng = np.random.default_rng(0)
mu, shares = rng.normal(0, 0.5, (CLASSES, DIM)), np.full(CLASSES, 1 / CLASSES)


def domains(count, size):
    y, d = np.arange(count * size) % CLASSES, np.arange(count * size) // size
    e = mu[y] + rng.normal(0, 0.3, (count, DIM))[d] + rng.normal(size=(len(y), DIM))
    return e.astype(np.float32), y, d


def measured(what, work, *arguments):
    tracemalloc.start()
    start = time.process_time()
    result = work(*arguments)
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{what}: {seconds:.2f} s, {peak / 1e6:.0f} MB of arrays")
    return result


def adapt(source_model, embedded):
    return findings(
        Adaptation.fitted(source_model, embedded.numbered()), list(map(str, range(CLASSES)))
    )


if __name__ == "__main__":
    learnt = measured(
        "The prior of 1,000 sources", fit_source_prior, *domains(1000, 40), shares, True
    )
    source_model = SourceModel(Embedder.fitted(torch.randn(2 * DIM, DIM), [DIM]), *learnt)
    for size in (1000, 10_000, 100_000):
        embedded = EmbeddedInputs.of(domains(1, size)[0], np.log(np.tile(shares, (size, 1))))
        measured(f"Adapting to {size:,} inputs", adapt, source_model, embedded)
