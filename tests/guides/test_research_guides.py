"""The guides in guides/, as a user runs them."""

import ast
import math
from pathlib import Path

import numpy as np
import pyro.distributions as dist
import pytest
import torch

import pyro_dg
from pyro_dg.guides.ladder import merge_by_precision
from pyro_dg.usercode import load_object
from tests.toys import prepare, toy_arrays, train

FOLDER = Path(__file__).parents[2] / "guides"
GUIDES = [
    "flow.py:FlowGuide",
    "logistic_normal.py:LogisticNormalGuide",
    "low_rank.py:LowRankGuide",
    "mixture.py:MixtureGuide",
    "semi_amortized.py:SemiAmortizedGuide",
]


def from_guides(reference):
    return load_object(str(FOLDER / reference))


@pytest.mark.parametrize("guide", GUIDES)
def test_trains_and_reloads(guide, tmp_path, caplog):
    guide, method, x = str(FOLDER / guide), "whduva", toy_arrays("vectors")[0]
    start = prepare(method, "vectors", guide=guide).guide
    run = train(tmp_path, method, "vectors", guide=guide, weight_decay=0, val_fraction=0)
    assert "WARNING" not in caplog.text
    for (name, before), after in zip(start.named_parameters(), run.guide.parameters(), strict=True):
        assert not torch.equal(before, after), name
    again = pyro_dg.load(tmp_path, guide=guide)
    np.testing.assert_array_equal(again.predict(x).probabilities, run.predict(x).probabilities)
    np.testing.assert_array_equal(again.predict(x).novelty, run.predict(x).novelty)
    np.testing.assert_allclose(again.predict(x).topics.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("guide", GUIDES)
def test_uses_the_public_api_alone(guide):
    tree = ast.parse((FOLDER / guide.partition(":")[0]).read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "pyro_dg." not in ast.unparse(node)
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "pyro_dg":
            assert node.attr in pyro_dg.__all__


def posteriors(count):
    """Each head's distribution, and a target with its support and with lighter tails."""
    torch.manual_seed(0)
    features, s = 0.3 * torch.randn(4).expand(count, 4), torch.full((1, 3), 1 / 3)
    narrow = dist.Normal(torch.zeros(2), 0.4).to_event(1)
    flow = from_guides("flow.py:FlowHead")(7, 2)(features, s)
    mixture = from_guides("mixture.py:MixtureHead")(4, 2)(features)
    prior = dist.Normal(torch.full((2,), 0.2), 1.5).to_event(1)
    return {
        "flow": (flow, narrow),
        "merged flow": (merge_by_precision(flow, prior), narrow),
        "mixture": (mixture, narrow),
        "low-rank": (from_guides("low_rank.py:LowRankHead")(4, 2)(features), narrow),
        "logistic-normal": (
            from_guides("logistic_normal.py:LogisticNormalHead")(4, 3)(features),
            dist.Dirichlet(torch.full((3,), 8.0)),
        ),
    }


@pytest.mark.parametrize("name", ["flow", "merged flow", "mixture", "low-rank", "logistic-normal"])
def test_density_belongs_to_the_draws(name):
    """Importance weights against a normalized target average 1, and their logs less than 0."""
    q, target = posteriors(50_000)[name]
    z = q.rsample()
    log_weights = (target.log_prob(z) - q.log_prob(z)).detach()
    assert log_weights.logsumexp(0) - math.log(len(z)) == pytest.approx(0, abs=0.04)
    assert log_weights.mean() < -0.05


def families(experiment):
    look = pyro_dg.inspect(experiment)
    elbo, bound = (look.elbo("train", samples=n).mean() for n in (1, 4))
    assert -200 < elbo < bound
    nodes = look.pyro_traces()[1].nodes
    return {name: type(node["fn"]).__name__ for name, node in nodes.items() if "fn" in node}


@pytest.mark.parametrize(("method", "ladder_at"), [("hduva", 1), ("whduva", 4)])
def test_all_compose_on_the_ladder_in_any_order(method, ladder_at):
    bases = [from_guides(guide) for guide in (GUIDES[4], *GUIDES[:3])]
    bases.insert(ladder_at, pyro_dg.LadderGuide)
    experiment = prepare(method, "vectors", guide=type("Composed", tuple(bases), {}))
    heads = [type(getattr(experiment.guide, f"q_{site}")).__name__ for site in ("z_d", "s", "z_y")]
    assert heads == ["FlowHead", "LogisticNormalHead", "LowRankHead"]
    assert experiment.guide.q_s.sizes == (4, 3)  # it reads z_d, and not the features
    assert families(experiment)["z_d"] == "TransformedDistribution"


@pytest.mark.parametrize(
    ("method", "base", "site", "head", "family"),
    [
        ("hduva", "LadderGuide", "z_d", "mixture.py:MixtureHead", "TransformedDistribution"),
        ("diva", "DIVAGuide", "z_d", "low_rank.py:LowRankHead", "LowRankMultivariateNormal"),
        ("vbcls", "LabelPriorGuide", "z", "flow.py:FlowHead", "TransformedDistribution"),
    ],
)
def test_a_head_fits_any_guide(method, base, site, head, family):
    class Swapped(getattr(pyro_dg, base)):
        def __init__(self, model):
            super().__init__(model)
            self.swap(site, from_guides(head))

    experiment = prepare(method, "vectors", guide=Swapped)
    assert families(experiment)[site] == family
    with pytest.raises(pyro_dg.InputError, match=f"'zz'.*Choose from: .*{site}"):
        experiment.guide.swap("zz", pyro_dg.NormalHead)


def test_a_mixture_is_moved_to_the_moments_that_are_asked_for():
    torch.manual_seed(0)
    locs, logits = torch.tensor([[-2.0, 0.0], [3.0, 1.0]]), torch.tensor([0.0, 1.0])
    q = dist.MixtureOfDiagNormals(locs, torch.full((2, 2), 0.5), logits).expand([20_000])
    loc, scale = torch.tensor([1.0, -1.0]), torch.tensor([0.5, 2.0])
    draws = pyro_dg.relocated(q, loc, scale).sample()
    torch.testing.assert_close((draws.mean(0), draws.std(0)), (loc, scale), rtol=0, atol=0.05)


def test_steps_raise_the_elbo_of_the_same_encoders():
    plain, stepping = (
        pyro_dg.inspect(prepare("hduva", "vectors", guide=guide)).elbo("train").mean()
        for guide in (None, str(FOLDER / GUIDES[4]))
    )
    assert stepping > plain + 0.1
