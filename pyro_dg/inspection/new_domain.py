"""The sites and the ELBO of the second model that an adapted run has: that of its new domain."""

from typing import Any

import numpy as np
import pyro
import torch

from pyro_dg.devices import seeded
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inspection.sites import site_rows
from pyro_dg.models.new_domain import NewDomainModel
from pyro_dg.newdomain.adaptation.findings import part_names
from pyro_dg.newdomain.adaptation.svi import as_batch, as_guide
from pyro_dg.newdomain.of_run import adaptation_of
from pyro_dg.run import Run

DRAWS = 8


def new_domain_sites(run: Run) -> list[dict[str, Any]]:
    """Rows as `describe_sites` gives them, with a phase for each part. A plain run has none."""
    adaptation, found = adaptation_of(run.finished), run.adaptation
    if adaptation is None or found is None or not len(adaptation.embedded):
        return []
    rows = []
    for name, part in zip(part_names(found), adaptation.parts, strict=True):
        observed = adaptation.source_model.observed(adaptation.embedded.take(part.rows))
        model, batch = NewDomainModel(observed.prior), as_batch(observed)
        programs: Any = (model, as_guide(model, part.posterior), batch)
        elbo = SiteELBO(sampled=["c"])  # its guide depends on b
        with pyro.get_param_store().scope(), seeded(torch.device("cpu"), 0), torch.no_grad():
            draws = [site_rows(elbo, elbo.traces(*programs), len(part.rows)) for _ in range(DRAWS)]
        for same_site in zip(*draws, strict=True):
            value = float(np.mean([row["value"] for row in same_site]))
            rows.append({"phase": name} | same_site[0] | {"value": value})
    return rows
