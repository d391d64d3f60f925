"""A posterior predictive check: does an input look like one that the model draws in its place?"""

from typing import Any

import torch
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inspection.probe import Probe


def predictive_check(probe: Probe, examples: Examples) -> list[dict[str, Any]]:
    """A row for each statistic of an input. `p` is the share of replicas that exceed their input.

    There is none for a model whose likelihood cannot be drawn from.
    """
    if (site := probe.roles.likelihood) is None:
        return []

    def of(batch: Batch) -> dict[str, Tensor]:
        observed = probe.posterior_sites(batch)[site]
        likelihood = observed["fn"]
        pair = []
        for value in (observed["value"], likelihood.sample()):
            misfit = -likelihood.log_prob(value).reshape(batch.y.shape)
            pair.append(_statistics(value.reshape(batch.x.shape).float()) | {"misfit": misfit})
        return {name: torch.stack([side[name] for side in pair], -1) for name in pair[0]}

    try:
        pairs = probe.gather(of, examples)
    except NotImplementedError:
        return []
    return [
        {
            "statistic": name,
            "observed": observed.mean(dtype=float),
            "replicated": replicated.mean(dtype=float),
            "p": (replicated > observed).mean() + (replicated == observed).mean() / 2,
        }
        for name, (observed, replicated) in ((name, pair.T) for name, pair in pairs.items())
    ]


def _statistics(x: Tensor) -> dict[str, Tensor]:
    values = x.reshape(*x.shape[:2], -1)
    statistics = {"mean": values.mean(-1)}
    if values.shape[-1] > 1:
        statistics["spread"] = values.std(-1)
    if x.dim() > 3 and x.shape[-1] > 1:  # pixels or moments, which have neighbours
        statistics["roughness"] = x.diff(dim=-1).abs().flatten(2).mean(-1)
    return statistics
