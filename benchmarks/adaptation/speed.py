"""Processor time and memory of adapting embedded inputs: python -m benchmarks.adaptation.speed"""

import resource
import time

import numpy as np
import torch
from scipy.special import log_softmax

from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.findings import findings
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.source_model import SourceModel, SourceSummary
from pyro_dg.prediction.embedding import Embedder

DIM = 128
SIZES = ((100, 10), (1000, 10), (100_000, 10), (10_000, 500), (100_000, 500))
"""Of inputs and classes. The first warms up. They grow, since the peak of memory never falls."""


def problem(count, classes, rng):
    mu, variance = rng.normal(0, 0.5, (classes, DIM)), np.full(DIM, 0.1)
    prior = DomainPrior(np.eye(DIM), mu, variance, variance, np.full(classes, 1 / classes))
    e = mu[np.arange(count) % classes] + rng.normal(0, 0.3, DIM) + rng.normal(size=(count, DIM))
    e, mu = e.astype(np.float32), mu.astype(np.float32)
    log_p = log_softmax((e @ mu.T - np.square(mu).sum(1) / 2) / 4, axis=1)
    summary = SourceSummary(taken_from="domains", count=3, have_alike_shares=True)
    embedder = Embedder.fitted(torch.randn(2 * DIM, DIM), [DIM])
    return SourceModel(embedder, prior, summary), EmbeddedInputs.of(e, log_p)


if __name__ == "__main__":
    for count, classes in SIZES:
        source_model, embedded = problem(count, classes, np.random.default_rng(0))
        start = time.process_time()
        adaptation = Adaptation.fitted(source_model, embedded.numbered())
        findings(adaptation, list(map(str, range(classes)))), adaptation.head()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        seconds = time.process_time() - start
        print(f"{count:,} inputs, {classes} classes: {seconds:.2f} s, {peak:.0f} MB")
