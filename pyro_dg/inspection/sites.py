"""The sites of one training step, before any training."""

from typing import Any

import pyro.distributions as dist
from pyro.distributions.torch_distribution import ExpandedDistribution
from pyro.poutine import Trace
from torch import nn
from torch.distributions import Distribution, Independent

from pyro_dg.devices import seeded
from pyro_dg.inference.checks.sites import auxiliary_sites
from pyro_dg.inference.domain_latents import over_whole_domains
from pyro_dg.inference.elbo import SiteELBO, Term, sample_sites
from pyro_dg.inference.enumeration import is_summed_out
from pyro_dg.inference.modes import rehearsing
from pyro_dg.inference.weights import SiteWeights
from pyro_dg.models.base import Model
from pyro_dg.training.setup.experiment import Experiment


def describe_sites(experiment: Experiment) -> list[dict[str, Any]]:
    """A row for each site of each phase. Weights are those after the warm-up."""
    return [row for number in range(len(experiment.phases)) for row in _rows(experiment, number)]


def innermost(distribution: Distribution) -> Distribution:
    """The distribution without the wrappers that only reshape or mask it."""
    while isinstance(distribution, Independent | ExpandedDistribution | dist.MaskedDistribution):
        distribution = distribution.base_dist
    return distribution


def _rows(experiment: Experiment, number: int) -> list[dict[str, Any]]:
    phase = experiment.phases[number]
    model, guide = phase.model, phase.guide
    objective = phase.new_objective(experiment.sampled_sites)
    device, seed = experiment.predictor.device, experiment.settings.training.seed
    with rehearsing(nn.ModuleList([model, guide])), seeded(device, seed):
        batch = next(experiment.batches(phase=number))
        programs = over_whole_domains(model, guide)
        rows = site_rows(objective, objective.traces(*programs, batch), batch.size)
        for row in rows:
            row["in_bound"] = _is_in_bound(model, guide, row["site"])
            row["weight"] = float(phase.weights.get(row["site"], 1.0))
        if not objective.is_plain:
            weigh = SiteWeights(phase.weights).apply
            terms = objective.evaluate(weigh(programs[0]), weigh(programs[1]), batch)
            rows = _of_the_objective(rows, terms)
    return [{"phase": phase.name} | row for row in rows]


def _of_the_objective(rows: list[dict[str, Any]], terms: dict[str, Term]) -> list[dict[str, Any]]:
    """With each site's mean over the particles, and a row for each term that the objective adds."""
    by_site = {row["site"]: row for row in rows}
    added: dict[str, Any] = {"in_bound": False, "weight": 1.0, "term": "objective"}
    added |= {"model": None, "guide": None, "shape": [], "plates": []}
    return [
        by_site.get(name, {"site": name} | added) | {"value": term.value.item()}
        for name, term in terms.items()
    ]


def site_rows(elbo: SiteELBO, traces: tuple[Trace, Trace], examples: int) -> list[dict[str, Any]]:
    """A row for each site of a model's and a guide's trace, as if all were in the bound."""
    terms = elbo.site_terms(*traces)
    in_model, in_guide = map(sample_sites, traces)
    rows = []
    for name, term in terms.items():
        site = in_model.get(name) or in_guide[name]
        is_kl = name in in_model and not site["is_observed"]
        is_factor = isinstance(site["fn"], dist.Unit)
        kl = "analytic KL" if term.is_analytic else "sampled KL"
        kl = "summed out" if is_summed_out(site) else kl
        plates = sorted(site["cond_indep_stack"], key=lambda plate: plate.dim or 0)
        rows.append(
            {
                "site": name,
                "model": _family(in_model.get(name)),
                "guide": _family(in_guide.get(name)),
                "shape": list(term.nats.shape if is_factor else site["value"].shape),
                "plates": [plate.name for plate in plates],
                "term": kl if is_kl else "factor" if is_factor else "-log p",
                "in_bound": True,
                "weight": 1.0,
                "value": term.value.item() / examples,
            }
        )
    return rows


def _is_in_bound(model: nn.Module, guide: nn.Module, site: str) -> bool:
    """Baselines and contrastive phases have no bound."""
    has_bound = isinstance(model, Model) and bool(model.classifies_from)
    return has_bound and site not in auxiliary_sites(model, guide)


def _family(site: Any) -> str | None:
    if site is None:
        return None
    if isinstance(site["fn"], dist.Unit):
        return "factor"
    return type(innermost(site["fn"])).__name__
