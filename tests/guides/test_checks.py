"""Each fault gets a message that names it, and each look-alike passes."""

import copy

import pyro
import pyro.distributions as dist
import pytest
import torch
from torch import nn

import pyro_dg
from pyro_dg import HierarchicalGuide, InputError, NormalHead
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.training.setup.checks import check_phase
from pyro_dg.zoo import BUILT_IN
from tests.toys import prepare, toy, train, usual_kind

DIM, WIDTH = 4, 16


def usual(g, batch, **changes):
    """HDUVA's guide, site by site. A change takes the site's usual distribution."""

    def draw(site, q):
        changed = changes.get(site, lambda q: q)(q)
        return None if changed is None else pyro.sample(site, changed)

    pyro.module("guide", g)
    with batch.domain_plate(), batch.example_plate():
        draw("z_y", g.q_z_y(g.class_encoder(batch.x_aug)))
        features = g.style_encoder(batch.x)["s"]
        draw("z_d", g.q_z_d(features, draw("s", g.q_s(features))))
        draw("z_x", g.q_z_x(features))


def guide(run=usual, build=None, **attributes):
    def __init__(self, model):
        HierarchicalGuide.__init__(self, model)
        if build:
            build(self)

    return type("Mine", (HierarchicalGuide,), {"__init__": __init__, "forward": run, **attributes})


def changing(**changes):
    return guide(lambda g, batch: usual(g, batch, **changes))


def adding(step, **options):
    """The usual guide, and then one more step inside the plates."""

    def run(g, batch):
        usual(g, batch)
        with batch.domain_plate(), batch.example_plate():
            step(g, batch)

    return guide(run, **options)


def having(**attributes):
    return lambda g: [setattr(g, name, make(g)) for name, make in attributes.items()]


def moved(q, by):
    return dist.Normal(q.mean + by, q.stddev).to_event(1)


def shifting(site, by, **options):
    return guide(lambda g, b: usual(g, b, **{site: lambda q: moved(q, by(g, b))}), **options)


def misnamed(q):
    pyro.sample("zx", q)


def observed(q):
    pyro.sample("z_x", q, obs=q.mean)


def without_plates(g, batch):
    pyro.sample("z_y", g.q_z_y(g.class_encoder(batch.x_aug)))


def one_z_x_a_row(g, batch):
    usual(g, batch, z_x=lambda q: None)
    with batch.domain_plate():
        pyro.sample("z_x", g.q_z_x(g.style_encoder(batch.x)["s"].mean(1, keepdim=True)))


def unregistered(g, batch):
    with pyro.poutine.block(hide_types=["param"]):
        usual(g, batch)


NORMAL = dist.Normal(0.0, 1.0)
OUTSIDE = nn.Linear(6, DIM)
EMBEDDING = having(table=lambda g: nn.Embedding(2, DIM))
FAULTS = {
    "no site 'z_x'. Add": changing(z_x=lambda q: None),
    "no site 'z_x'. Rename its site 'zx'": changing(z_x=misnamed),
    "extra site 'w'": adding(lambda g, b: pyro.sample("w", NORMAL)),
    "site 'y', but the model observes it": adding(lambda g, b: pyro.sample("y", NORMAL)),
    "observes site 'z_x'": changing(z_x=observed),
    r"'z_x' the guide's event shape is \[2\], and the model's is \[4\]": changing(
        z_x=lambda q: dist.Normal(q.mean[..., :2], 1.0).to_event(1)
    ),
    "site 'z_x' does not fit the plate .* .to_event": changing(z_x=lambda q: q.base_dist),
    "site 'z_y' has the batch shape .* no plate": guide(without_plates),
    "site 'z_x' in the plate 'domains', and the model in the plates": guide(one_z_x_a_row),
    r"'s' the guide's Normal has the support Real\(\), .* Simplex": changing(
        s=lambda q: dist.Normal(q.mean, 1.0).to_event(1)
    ),
    "'z_x' the guide's Dirichlet has the support Simplex": changing(
        z_x=lambda q: dist.Dirichlet(q.stddev)
    ),
    "VonMises at site 'z_x' cannot be reparameterized": changing(
        z_x=lambda q: dist.VonMises(q.mean, q.stddev).to_event(1)
    ),
    "site 'z_x' .* not torch.distributions": changing(
        z_x=lambda q: torch.distributions.Independent(q.base_dist, 1)
    ),
    "site 'z_x' .* Tensor.* Return one from the site's head": changing(z_x=lambda q: q.mean),
    "Delta at site 'z_x' has no density": changing(z_x=lambda q: dist.Delta(q.mean, event_dim=1)),
    "auxiliary site 'w' breaks the bound: its entropy": adding(
        lambda g, b: pyro.sample("w", NORMAL, infer={"is_auxiliary": True})
    ),
    "auxiliary site 'z_x' breaks the bound": guide(auxiliary=frozenset({"z_x"})),
    "site 'pull' would count as a part of the bound": adding(
        lambda g, b: pyro.factor("pull", torch.ones(()), has_rsample=True)
    ),
    "site 'pull' .* has_rsample=True": adding(lambda g, b: pyro.factor("pull", torch.ones(()))),
    r"needs the label \(batch.y\) for site 'z_y'": shifting(
        "z_y", lambda g, b: 0 * g.table(b.y), build=EMBEDDING
    ),
    r"needs the domain \(batch.d\) for site 'z_d'": shifting(
        "z_d", lambda g, b: b.d[..., None] if g.training else 0
    ),
    "No gradient reaches the guide's spare:": guide(build=having(spare=lambda g: nn.Linear(2, 2))),
    "No gradient reaches the guide's q_z_x:": changing(
        z_x=lambda q: dist.Normal(q.mean.detach(), 1.0).to_event(1)
    ),
    r"does not know the guide's .* pyro.module\(": guide(unregistered),
    r"pyro.param\('shift'\) would be neither trained nor saved": shifting(
        "z_x", lambda g, b: pyro.param("shift", torch.zeros(DIM))
    ),
    "uses a parameter of shape .* nn.ModuleList": shifting("z_x", lambda g, b: OUTSIDE(b.x)),
    "registers the model's domain_prior as its own": guide(
        build=having(prior=lambda g: g.model.domain_prior)
    ),
    "registers the model's classifier as its own": adding(
        lambda g, b: pyro.module("mine", g.model.classifier)
    ),
    r"Mine failed, in test_checks.py at line \d+ .*RuntimeError: mat1 and mat2 .*\)\. Fix": guide(
        build=having(q_z_x=lambda g: NormalHead(WIDTH + 1, DIM))
    ),
    "Mine could not be built, in .* ZeroDivisionError": guide(build=lambda g: 1 / 0),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_before_the_folder_is_made(message, tmp_path):
    with pytest.raises(InputError, match=message) as caught:
        train(tmp_path / "run", "hduva", "vectors", guide=FAULTS[message])
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "run").exists()


def zeroed(g):
    for parameter in g.parameters():
        nn.init.zeros_(parameter)


def penalty_by_size(g, batch):
    """A few examples reach one expert, and the whole batch the other."""
    expert = g.experts[batch.y.shape[1] > 3]
    pyro.factor("pull", expert(batch.x).sum(-1), has_rsample=True)


LOOK_ALIKES = {
    "zero weights and dead ReLUs": guide(build=zeroed),
    "the label's shape": shifting("z_y", lambda g, b: torch.zeros_like(b.y)[..., None]),
    "the label where prediction does not go": shifting("z_x", lambda g, b: b.y[..., None]),
    "the model's prior": shifting("z_d", lambda g, b: g.model.domain_prior(b.x[..., :3]).mean),
    "a narrower support": changing(z_x=lambda q: dist.LogNormal(q.mean, q.stddev).to_event(1)),
    "a recorded value": adding(lambda g, b: pyro.deterministic("size", b.x.sum(-1), event_dim=0)),
    "a PyroParam": shifting(
        "z_x", lambda g, b: g.dense(b.x), build=having(dense=lambda g: pyro_linear())
    ),
    "a layer for other examples": adding(
        penalty_by_size,
        build=having(experts=lambda g: nn.ModuleList(nn.Linear(6, 1) for _ in range(2))),
        auxiliary=frozenset({"pull"}),
    ),
}


def pyro_linear():
    layer = pyro.nn.PyroModule[nn.Linear](6, DIM)
    layer.bias = pyro.nn.PyroParam(torch.ones(DIM), dist.constraints.positive)
    return layer


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_no_false_alarm(name, caplog):
    experiment = prepare("hduva", "vectors", guide=LOOK_ALIKES[name], beta_x=0, gamma_y=0)
    assert not experiment.sampled_sites
    assert "WARNING" not in caplog.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("method", sorted(BUILT_IN))
def test_built_in_methods_pass_in_silence(method, preset, caplog):
    data = toy(usual_kind(method), side=(16, 16))
    assert not prepare(method, data=data, preset=preset).sampled_sites
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("method", ["hduva", "lhduva", "whduva", "diva"])
def test_partly_labelled_batches_pass(method):
    experiment = prepare(method, "vectors", labels_per_class=4)
    assert not next(experiment.batches()).has_all_labels
    assert not experiment.sampled_sites


def test_a_backbone_may_have_parameters_to_spare(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "def net():\n"
        "    layers = torch.nn.Conv2d(3, 2, 3)\n"
        "    layers.mask_token = torch.nn.Parameter(torch.zeros(2))\n"
        "    return layers\n"
    )
    experiment = prepare(backbone=f"{tmp_path}/net.py:net", image_size=12)
    assert any("mask_token" in name for name, _ in experiment.guide.named_parameters())


def test_checking_leaves_no_mark():
    experiment = prepare()
    networks, batch = experiment.predictor.eval(), next(experiment.batches())
    weights, stream = copy.deepcopy(networks.state_dict()), torch.get_rng_state()
    assert any("running_mean" in name for name in weights)
    check_phase(experiment.phases[0], batch)
    torch.testing.assert_close(networks.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), stream)
    assert all(parameter.grad is None for parameter in networks.parameters())
    assert not any(module.training for module in networks.modules())
    assert not any("guide" in name for name in pyro.get_param_store())


def topic_last(source):
    """z_d is drawn before s, the other way round from the model. `source` picks what s sees."""

    def run(g, batch):
        pyro.module("guide", g)
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z_y", g.q_z_y(g.class_encoder(batch.x_aug)))
            features = g.style_encoder(batch.x)["s"]
            z_d = pyro.sample("z_d", g.q_z_d(features, features[..., :3]))
            z_x = pyro.sample("z_x", g.q_z_x(features))
            pyro.sample("s", g.q_s(features + source(z_d, z_x).sum(-1, keepdim=True)))

    return guide(run)


@pytest.mark.parametrize(
    ("source", "sampled"),
    [
        (lambda z_d, z_x: z_d, {"z_d"}),
        (lambda z_d, z_x: z_d.detach(), {"z_d"}),
        (lambda z_d, z_x: z_x, set()),
    ],
)
def test_dependencies_and_not_order_decide_which_kl_is_sampled(source, sampled):
    experiment = prepare("hduva", "vectors", guide=topic_last(source))
    assert experiment.sampled_sites == sampled
    elbo, batch = SiteELBO(experiment.sampled_sites), next(experiment.batches())
    with pyro.get_param_store().scope():
        terms = elbo.evaluate(experiment.model, experiment.guide, batch)
    assert {site for site in ("z_y", "z_d", "z_x", "s") if not terms[site].is_analytic} == sampled


def test_a_shared_topic_needs_its_plate_and_a_way_to_pool():
    with pytest.raises(InputError, match=r"site 's' .* self.model.topic_plate"):
        prepare("whduva", "vectors", guide=guide())

    class Head(NormalHead):
        def forward(self, features):
            logits = super().forward(features).mean
            return dist.RelaxedOneHotCategorical(torch.tensor(1.0), logits=logits)

    unpooled = guide(HierarchicalGuide.forward, having(q_s=lambda g: Head(WIDTH, 3)))
    with pytest.raises(InputError, match=r"^Site 's' .* share_topic=false\.$"):
        prepare("whduva", "vectors", guide=unpooled)


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("hduva", "lader", "Did you mean 'ladder'"),
        ("diva", "ladder", "not written for DIVAModel. Choose from: independent"),
        ("hduva", "mine.py", "as mine.py:ClassName"),
        ("hduva", "mine.py:Mine", "There is no file mine.py"),
        ("hduva", nn.Linear, "subclass of pyro_dg.Guide, but got Linear"),
        ("hduva-ctr", type("Bare", (pyro_dg.Guide,), {}), "cannot use Bare.*class_encoder"),
        (pyro_dg.Method, None, "names no model"),
    ],
)
def test_a_wrong_choice(method, given, message):
    with pytest.raises(InputError, match=message):
        prepare(method, "vectors", guide=given)


def test_a_built_in_guide_by_name_or_class():
    assert type(prepare("whduva", "vectors", guide="ladder").guide).__name__ == "LadderGuide"
    choice = prepare("lhduva", "vectors", guide=HierarchicalGuide).choices["guide"]
    assert (choice.name, choice.record) == ("hierarchical", None)


def test_a_guide_for_another_model_is_called_that():
    with pytest.raises(InputError, match="HierarchicalGuide, which was not written for DIVA"):
        prepare("diva", guide=guide())
