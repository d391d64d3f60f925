"""Conditional generation, as in Figure 3 of the HDUVA paper: a seed's domain with every class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.inspection.probe import Probe, centre_of


def require_generative(probe: Probe) -> None:
    if probe.roles.likelihood is None:
        raise InputError(
            f"{type(probe.model).__name__} does not model its inputs, so it cannot generate any. "
            "Train a method that does, such as hduva or diva."
        )
    if probe.predictor.frozen_backbone is not None:
        raise InputError(
            "This model explains the features of a frozen backbone, so it has no images to "
            "generate. Train one on the pixels: give --backbone compact, or another backbone "
            "without --freeze."
        )
    if (kind := probe.predictor.kind).picture is None:
        raise InputError(
            f"This model explains {kind.plural}, so it has no images to generate. "
            "Train it on images or signals."
        )


def generate(probe: Probe, seeds: Examples, *, at_mean: bool, seed: int) -> np.ndarray:
    """The likelihood's centre, or a draw from it, for each seed and class: [seed, class, ...]."""
    require_generative(probe)
    with probe.running(seed):
        return probe.predictor.gather(
            lambda batch: {"x": _every_class(probe, batch, at_mean)}, seeds
        )["x"]


def varied_seeds(probe: Probe, candidates: Examples, count: int) -> Examples:
    """A typical example from each of `count` clusters of style, in the order of their domains."""
    from scipy.cluster.hierarchy import cut_tree, ward

    chosen = np.arange(min(count, len(candidates)))
    if (site := probe.model.style_site) and len(candidates) > count:
        styles = np.nan_to_num(probe.latents(candidates)[site]).reshape(len(candidates), -1)
        clusters = cut_tree(ward(styles), n_clusters=count)[:, 0]
        members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
        offsets = [np.square(styles[rows] - styles[rows].mean(0)).sum(1) for rows in members]
        chosen = np.array([rows[o.argmin()] for rows, o in zip(members, offsets, strict=True)])
    return candidates.take(chosen[np.argsort(candidates.d[chosen], kind="stable")])


def _every_class(probe: Probe, batch: Batch, at_mean: bool) -> Tensor:
    model, likelihood = probe.model, str(probe.roles.likelihood)
    inferred = probe.centres(batch.without_labels())
    labelled = [
        replace(batch, y=torch.full_like(batch.y, k), has_all_labels=True)
        for k in probe.predictor.outcome.levels().values()
    ]
    first, last = (probe.model_sites(labelled[k], inferred) for k in (0, -1))
    of_class = {site for site in (*probe.roles.latents, likelihood) if _differs(first, last, site)}
    if not of_class:
        raise InputError(
            f"In {type(model).__name__}, neither a prior nor the likelihood depends on the class, "
            "so it cannot be asked for one. Give a latent a prior that depends on batch.y."
        )
    # Without a latent for style, whatever does not depend on the class has to carry it.
    style = {model.style_site, model.topic_site} if model.style_site else set(inferred)
    kept = {site: inferred[site] for site in inferred if site in style - of_class}
    images = []
    for with_class in labelled:
        with _Choose(kept, drawn=set() if at_mean else of_class):
            sites = probe.model_sites(with_class, {})
        site, is_drawn = sites[likelihood], probe.predictor.kind.generates_draws and not at_mean
        images.append((site["fn"].sample() if is_drawn else centre_of(site)).reshape(batch.x.shape))
    return torch.stack(images, dim=2)


def _differs(first: dict[str, Any], second: dict[str, Any], site: str) -> bool:
    value = first[site]["value"]
    return not torch.equal(first[site]["fn"].log_prob(value), second[site]["fn"].log_prob(value))


class _Choose(Messenger):
    """Gives `kept` latents their values, lets `drawn` ones be drawn, and centres the others."""

    def __init__(self, kept: Mapping[str, Tensor], drawn: set[str]):
        super().__init__()
        self.kept = kept
        self.drawn = drawn

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if not (msg["is_observed"] or site_is_subsample(msg) or name in self.drawn):
            msg["value"] = self.kept[name] if name in self.kept else centre_of(msg)
