from types import SimpleNamespace

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import Trace_ELBO, TraceMeanField_ELBO

from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inference.weights import SiteWeights

HANDLERS = {
    "plain": lambda program: program,
    "scaled": lambda program: poutine.scale(program, scale=5.0),
    "scaled apart": lambda program: poutine.scale(program, scale=torch.tensor([1.0, 2, 3])),
    "masked": lambda program: poutine.mask(program, mask=torch.tensor([True, False, True])),
    "hidden": lambda program: poutine.mask(program, mask=False),
}
WEIGH = SiteWeights({"z": 4, "x": 0.5}, warmup_progress=0.5).apply
NESTINGS = {
    "unweighted": lambda handler, program: handler(program),
    "within the weights": lambda handler, program: WEIGH(handler(program)),
    "around the weights": lambda handler, program: handler(WEIGH(program)),
}


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize(
    ("prior", "sampled", "stock"),
    [
        (dist.Normal(0.0, 1.0), (), TraceMeanField_ELBO),
        (dist.StudentT(3.0), (), TraceMeanField_ELBO),
        (dist.Normal(0.0, 1.0), ["z"], Trace_ELBO),
    ],
    ids=["analytic", "without a closed form", "sampled by choice"],
)
def test_scales_and_masks_on_either_side_act_as_in_pyro(prior, sampled, stock, nesting):
    loc = torch.tensor([0.5, -1.0, 2.0], requires_grad=True)

    def model(batch):
        with pyro.plate("batch", 3):
            pyro.sample("x", dist.Normal(pyro.sample("z", prior), 1), obs=torch.ones(3))

    def guide(batch):
        with pyro.plate("batch", 3):
            pyro.sample("z", dist.Normal(loc, 0.7))

    def loss_and_gradient(elbo, *programs):
        torch.manual_seed(0)
        loss = elbo.differentiable_loss(*programs, SimpleNamespace(size=3))
        return loss, torch.autograd.grad(loss + 0 * loc.sum(), loc)

    for of_model in HANDLERS.values():
        for of_guide in HANDLERS.values():
            programs = NESTINGS[nesting](of_model, model), NESTINGS[nesting](of_guide, guide)
            ours, theirs = (loss_and_gradient(e, *programs) for e in (SiteELBO(sampled), stock()))
            torch.testing.assert_close(ours, theirs)


def test_a_terms_raw_value_is_the_same_at_a_weight_of_zero():
    model = HANDLERS["scaled"](lambda batch: pyro.sample("z", dist.StudentT(3.0)))

    def guide(batch):
        pyro.sample("z", dist.Normal(1.0, 0.7))

    def raw(warmup_progress):
        torch.manual_seed(0)
        programs = map(SiteWeights(warmup_progress=warmup_progress).apply, (model, guide))
        return SiteELBO().evaluate(*programs, SimpleNamespace(size=3))["z"].value

    torch.testing.assert_close(raw(0.0), raw(1.0))
