"""Latents that examples share, within a domain or all together, trained on a few at a time.

Two things make the sum over an epoch a bound on all of the data. A batch pays its share of such a
latent's KL. And the guide infers a domain's latent from the batch's `context`, other draws from the
same domain: fitted to the very examples that it explains, it could beat any one value for all.
"""

from typing import Any

from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.weights import Program


def is_latent(site: Any) -> bool:
    return site["type"] == "sample" and not (site["is_observed"] or site_is_subsample(site))


def is_of_each_example(site: Any) -> bool:
    return -1 in _plate_dims(site)


def is_of_a_domain(site: Any) -> bool:
    return is_latent(site) and _plate_dims(site) == [-2]


def is_global(site: Any) -> bool:
    return is_latent(site) and not _plate_dims(site)


def is_shared(site: Any) -> bool:
    return is_global(site) or is_of_a_domain(site)


def over_whole_domains(model: Program, guide: Program) -> tuple[Program, Program]:
    """With each shared latent scaled to the batch's share of it."""

    def whole_model(batch: Batch) -> Any:
        with _Shares(batch):
            return model(batch)

    def whole_guide(batch: Batch) -> Any:
        with _Shares(batch):
            if batch.context is None:
                return guide(batch)
            with _SharedFirst() as shared:
                guide(batch.context)
                shared.are_drawn = True
                return guide(batch)

    return whole_model, whole_guide


def _plate_dims(site: Any) -> list[int]:
    """Further left lie Pyro's vectorized particles."""
    return [plate.dim for plate in site["cond_indep_stack"] if plate.dim in (-2, -1)]


class _Shares(Messenger):
    def __init__(self, batch: Batch):
        super().__init__()
        self.batch = batch

    def _pyro_sample(self, msg: Any) -> None:
        batch = self.batch
        if batch.whole_sizes is not None and is_of_a_domain(msg):
            msg["scale"] = msg["scale"] * (batch.y.shape[1] / batch.domain_sizes)
        elif batch.data_size and is_global(msg):
            msg["scale"] = msg["scale"] * (batch.size / batch.data_size)


class _SharedFirst(Messenger):
    """Makes one trace of two runs: the shared latents of the first, and the rest of the second."""

    def __init__(self) -> None:
        super().__init__()
        self.are_drawn = False
        self.values: dict[str, Any] = {}

    def _pyro_sample(self, msg: Any) -> None:
        if not self.are_drawn:
            msg["stop"] = not is_shared(msg)
        elif msg["name"] in self.values:
            msg["value"], msg["stop"] = self.values[msg["name"]], True

    def _pyro_post_sample(self, msg: Any) -> None:
        if is_shared(msg):
            self.values[msg["name"]] = msg["value"]
