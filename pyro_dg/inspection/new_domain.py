"""The sites and the ELBO of the second model that an adapted run has: that of its new domain."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyro
import torch

from pyro_dg.devices import seeded
from pyro_dg.guides.effects import EffectsGuide
from pyro_dg.guides.new_domain import NewDomainGuide
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inspection.sites import site_rows
from pyro_dg.models.new_domain import NewDomainModel
from pyro_dg.newdomain.adaptation.files import read_adapted_to, read_parts
from pyro_dg.newdomain.adaptation.findings import part_names
from pyro_dg.newdomain.adaptation.fitting import as_batch
from pyro_dg.newdomain.adaptation.numbers import fitting as number_fitting
from pyro_dg.newdomain.of_run import number_model_of, source_model_of
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.run import Run

DRAWS = 8


def new_domain_sites(run: Run) -> list[dict[str, Any]]:
    """Rows as `describe_sites` gives them, with a phase for each part. A plain run has none."""
    if (found := run.adaptation) is None:
        return []
    each = _of_classes(run.finished) if run.classes else _of_numbers(run.finished)
    rows = []
    for name, (count, programs) in zip(part_names(found), each, strict=True):
        if not count:  # as in an exported run
            return []
        elbo = SiteELBO(sampled=["c", "u"])  # their guides depend on other latents
        with pyro.get_param_store().scope(), seeded(torch.device("cpu"), 0), torch.no_grad():
            draws = [site_rows(elbo, elbo.traces(*programs), count) for _ in range(DRAWS)]
        for same_site in zip(*draws, strict=True):
            value = float(np.mean([row["value"] for row in same_site]))
            rows.append({"phase": name} | same_site[0] | {"value": value})
    return rows


def _of_classes(run: FinishedRun) -> Iterator[tuple[int, Any]]:
    """Each part's number of inputs, and its model, guide and batch."""
    for prior, inputs, posterior in read_parts(run.folder, source_model_of(run).prior):
        model = NewDomainModel(prior)
        model.start = posterior
        yield len(inputs), len(inputs) and (model, NewDomainGuide(model), as_batch(prior, inputs))


def _of_numbers(run: FinishedRun) -> Iterator[tuple[int, Any]]:
    model, inputs = number_model_of(run).model(), read_adapted_to(run.folder)
    yield len(inputs), (model, EffectsGuide(model), number_fitting.as_batch(inputs))
