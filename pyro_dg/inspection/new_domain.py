"""The sites and the ELBO of the second model that an adapted run has: that of its new domain."""

from typing import Any

import numpy as np
import pyro
import torch

from pyro_dg.devices import seeded
from pyro_dg.guides.new_domain import NewDomainGuide
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inspection.sites import site_rows
from pyro_dg.models.new_domain import NewDomainModel
from pyro_dg.newdomain.adaptation.files import read_parts
from pyro_dg.newdomain.adaptation.findings import part_names
from pyro_dg.newdomain.adaptation.fitting import as_batch
from pyro_dg.newdomain.of_run import source_model_of
from pyro_dg.run import Run

DRAWS = 8


def new_domain_sites(run: Run) -> list[dict[str, Any]]:
    """Rows as `describe_sites` gives them, with a phase for each part. A plain run has none."""
    if (found := run.adaptation) is None:
        return []
    parts, rows = read_parts(run.finished.folder, source_model_of(run.finished).prior), []
    for name, (prior, inputs, posterior) in zip(part_names(found), parts, strict=True):
        if not len(inputs):  # as in an exported run
            return []
        model = NewDomainModel(prior)
        model.start = posterior
        programs: Any = (model, NewDomainGuide(model), as_batch(prior, inputs))
        elbo = SiteELBO(sampled=["c"])  # its guide depends on b
        with pyro.get_param_store().scope(), seeded(torch.device("cpu"), 0), torch.no_grad():
            draws = [site_rows(elbo, elbo.traces(*programs), len(inputs)) for _ in range(DRAWS)]
        for same_site in zip(*draws, strict=True):
            value = float(np.mean([row["value"] for row in same_site]))
            rows.append({"phase": name} | same_site[0] | {"value": value})
    return rows
