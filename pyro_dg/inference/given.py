"""Variables that a generative story starts from, and the classifiers that predict them back.

Such a variable has two sites: `y` causes the input, and `y_aux` is the classifier. Pyro's handlers
act on each by its name. Only the classifier is in the loss, so its term has the plain name.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from pyro_dg.datasets.feeding.batches import is_known
from pyro_dg.inference.missing import observe_known


def given(name: str, prior: dist.TorchDistribution, value: Tensor) -> Tensor:
    """Observe `value`, unknown entries and all, unless a handler sets another or draws one.

    The site is not scored, so a bound is conditional on it.
    """
    chosen = pyro.sample(name, _Unscored(prior, False), obs=value, infer=_as_term(""))
    return torch.zeros_like(value) + chosen  # an intervention may be one number for all


def predict_given(name: str, prediction: dist.TorchDistribution, value: Tensor) -> None:
    """The auxiliary classifier of the given site `name`."""
    with pyro.poutine.infer_config(config_fn=lambda _: _as_term(name)):
        observe_known(f"{name}_aux", prediction, value)


def term_name(site: Any) -> str:
    """By which a site's term is weighed and reported. Empty for a site that has no term."""
    return site["infer"].get("term", site["name"])


def _as_term(name: str) -> Any:
    return {"term": name}


class _Unscored(dist.MaskedDistribution):
    def log_prob(self, value: Tensor) -> Tensor:
        # Pyro's own mask returns fresh zeros, in which `render_model` finds no parents.
        return 0 * self.base_dist.log_prob(value.where(is_known(value), 0))
