"""An input's prediction must not depend on the inputs that share its batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.inference.point import point_estimates
from pyro_dg.models.base import Model

_ROUNDING_AT_ONE_SIZE, _ROUNDING_ACROSS_SIZES = 1e-5, 1e-2


def refuse_pooling(model: Model, guide: nn.Module, batch: Batch, sites: Sequence[str]) -> None:
    """Predicts one input among copies, beside another, and alone. Call it in evaluation mode."""

    def predicted(*chosen: int) -> dict[str, Tensor]:
        row = batch.mapped(lambda part: part.flatten(0, 1)[None, list(chosen)])
        row = replace(row, by_domain=False).without_labels()
        with seeded(batch.x.device, 0):
            latents = point_estimates(guide, row, sites)
            logits = model.logits(row, latents)
        found = {f"Site {site!r}": latents[site] for site in sites}
        found[f"{type(model).__name__}.logits"] = logits
        return {n: v[0].detach() for n, v in found.items() if v.shape[:2] == (1, len(chosen))}

    with _without_zeros(nn.ModuleList([model, guide])):
        copies, beside, alone = predicted(0, 0, 0), predicted(-1, 0, -1), predicted(0)
    for name in filter(alone.__contains__, copies):  # which leaves out the global latents
        first, middle, _ = copies[name]
        is_random = _differ(middle, first, _ROUNDING_AT_ONE_SIZE)
        if _differ(middle, beside[name][1], _ROUNDING_AT_ONE_SIZE) or (
            not is_random and _differ(middle, alone[name][0], _ROUNDING_ACROSS_SIZES)
        ):
            raise InputError(
                f"{name} pools over a batch's row, so an input's prediction would change with the "
                "batch size and with the inputs beside it. Pool in the guide, for a latent inside "
                "batch.domain_plate() alone, which is then inferred from a whole domain. Or pool "
                "only `if self.training:`, as BatchNorm does."
            )


def _differ(one: Tensor, other: Tensor, tolerance: float) -> bool:
    return bool(((one - other).abs() > tolerance * one.nan_to_num(0, 0, 0).abs().max()).any())


@contextmanager
def _without_zeros(networks: nn.Module) -> Iterator[None]:
    """A layer that starts at zero would hide what it is given."""
    zeros = [p.data for p in networks.parameters() if p.requires_grad and not p.any()]
    for parameter in zeros:
        parameter.normal_(0, 0.1)
    try:
        yield
    finally:
        for parameter in zeros:
            parameter.zero_()
