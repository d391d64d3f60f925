import pyro
import pytest
import torch
from pyro.infer import SVI, TraceMeanField_ELBO

from pyro_dg.errors import InputError
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inference.weights import SiteWeights
from pyro_dg.zoo.hduva import HDUVA
from tests import toys


def test_warm_up_scales_the_latents_and_a_weight_of_zero_keeps_its_term():
    experiment = toys.prepare("hduva", "vectors")
    weights = SiteWeights({"z_y": 4, "z_x": 0, "y": 3}, warmup_progress=0.5)
    model, guide = weights.apply(experiment.model), weights.apply(experiment.guide)
    with pyro.get_param_store().scope():
        terms = SiteELBO().evaluate(model, guide, next(experiment.batches()))
    expected = {"z_y": 2, "s": 0.5, "z_d": 0.5, "z_x": 0, "x": 1, "y": 3}
    assert {site: term.weight for site, term in terms.items()} == expected
    assert terms["z_x"].value > 0


def test_a_weight_that_names_no_site_is_refused(monkeypatch):
    monkeypatch.setattr(HDUVA, "weights", lambda self: {"z_yy": 2.0})
    with pytest.raises(InputError, match=r"'z_yy'.*Did you mean 'z_y'"):
        toys.prepare("hduva", "vectors")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", ["images", "vectors"])
def test_the_weighted_pair_trains_under_plain_svi(kind):
    experiment = toys.prepare("hduva", kind)
    before = {name: p.clone() for name, p in experiment.predictor.named_parameters()}
    torch.manual_seed(0)
    with pyro.get_param_store().scope():
        svi = SVI(*experiment.weighted(), pyro.optim.Adam({"lr": 1e-2}), TraceMeanField_ELBO())
        losses = [svi.step(batch) for epoch in range(8) for batch in experiment.batches(epoch)]
    assert sum(losses[-3:]) < 0.9 * sum(losses[:3])
    assert not [n for n, p in experiment.predictor.named_parameters() if p.equal(before[n])]
