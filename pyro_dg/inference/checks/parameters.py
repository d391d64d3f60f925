"""Every parameter must have one owner, be known to Pyro, and get a gradient."""

from collections.abc import Collection
from typing import Any

import pyro
from pyro.infer.autoguide import AutoGuide
from pyro.poutine import Trace
from torch import Tensor, nn

from pyro_dg.errors import InputError, listed
from pyro_dg.inference.autoguides import AutoPosterior
from pyro_dg.inference.checks.dependencies import gradient_leaves
from pyro_dg.inference.checks.trial import Trial
from pyro_dg.nets.backbones import Backbone


def check_ownership(model: nn.Module, guide: nn.Module, trial: Trial) -> None:
    """Call this in the parameter store's scope that the trial ran in."""
    of_model, of_guide = _trainable(model), _trainable(guide)
    by_model, by_guide = _registered(trial.model_trace), _registered(trial.guide_trace)
    if taken := [name for p, name in of_model.items() if p in of_guide or p in by_guide]:
        raise InputError(
            f"The guide registers the model's {_modules(taken)} as its own, but a parameter has "
            "one owner. Call the model's networks through self.model, which Guide.__init__ sets: "
            "neither assign them to the guide nor pass them to pyro.module."
        )
    for role, owned, registered in (("model", of_model, by_model), ("guide", of_guide, by_guide)):
        if forgotten := [name for p, name in owned.items() if p not in registered]:
            raise InputError(
                f"Pyro does not know the {role}'s {_modules(forgotten)}. "
                f'Begin its forward with pyro.module("{role}", self).'
            )

    owned = of_model | of_guide
    for name, parameter in pyro.get_param_store().named_parameters():
        if parameter not in owned and "$$$" not in name:  # Pyro's mark for a module's parameter
            raise InputError(
                f"pyro.param({name!r}) would be neither trained nor saved. "
                "Make it an nn.Parameter in __init__."
            )
    attributes = {
        value
        for module in (*model.modules(), *guide.modules())
        for value in vars(module).values()
        if isinstance(value, Tensor)
    }
    for site, term in trial.terms.items():
        for leaf in gradient_leaves([term.nats]):
            if leaf not in owned and (isinstance(leaf, nn.Parameter) or leaf in attributes):
                raise InputError(
                    f"Site {site!r} uses a parameter of shape {list(leaf.shape)} that neither the "
                    "model nor the guide owns, so it would be neither trained nor saved. Create "
                    "it in __init__, as an nn.Parameter or in a module; keep a list of modules "
                    "in an nn.ModuleList."
                )


def refuse_bare_autoguides(guide: nn.Module) -> None:
    for owner in guide.modules():
        for name, child in owner.named_children():
            if isinstance(child, AutoGuide) and not isinstance(owner, AutoPosterior):
                raise InputError(
                    f"The guide's {name} is a bare {type(child).__name__}, whose parameters would "
                    "be neither trained nor saved. Build it on a function without arguments that "
                    "draws the global latents, and wrap it in pyro_dg.AutoPosterior(...)."
                )


def without_gradient(network: nn.Module, trials: Collection[Trial]) -> list[str]:
    """The parameters that no site depends on. A pretrained backbone may have some to spare."""
    reached = gradient_leaves(term.nats for trial in trials for term in trial.terms.values())
    for module in network.modules():
        if isinstance(module, Backbone) and reached.intersection(module.parameters()):
            reached.update(module.parameters())
    return [name for parameter, name in _trainable(network).items() if parameter not in reached]


def no_gradient(role: str, names: list[str]) -> InputError:
    return InputError(
        f"No gradient reaches the {role}'s {_modules(names)}: no site depends on it, or only "
        "through .detach(), .sample() or torch.no_grad(). Use it, draw with .rsample(), or delete "
        "it in __init__."
    )


def _trainable(network: nn.Module) -> dict[Tensor, str]:
    return {p: name for name, p in network.named_parameters() if p.requires_grad}


def _registered(trace: Trace) -> set[Tensor]:
    sites: list[Any] = [site for site in trace.nodes.values() if site["type"] == "param"]
    return {value for site in sites for value in site["args"] if isinstance(value, Tensor)}


def _modules(parameters: list[str]) -> str:
    """A parameter's own name if it is the only one, or else the attributes that hold them."""
    if len(parameters) == 1:
        return parameters[0]
    return listed(dict.fromkeys(name.partition(".")[0] for name in parameters))
