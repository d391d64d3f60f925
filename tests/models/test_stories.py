"""The generative models under Pyro's own handlers."""

from dataclasses import replace
from functools import cache

import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer.inspect import get_model_relations

import pyro_dg
from pyro_dg.outcomes.numbers.outcome import Numbers
from tests import toys

GIVEN = [
    *((method, "y") for method in ("hduva", "lhduva", "whduva", "diva", "vbcls")),
    ("diva", "d"),
    ("vbcls", "d"),
]


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope():
        yield


@cache
def model_and_batch(method):
    experiment = toys.prepare(method, "vectors")
    with torch.no_grad():  # VBCLS's branches start out alike
        for parameter in experiment.model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return experiment.model.eval(), next(experiment.batches())


def sites(model, batch):
    torch.manual_seed(0)
    return poutine.trace(model).get_trace(batch).nodes


@pytest.mark.parametrize("handler", [poutine.do, poutine.condition])
@pytest.mark.parametrize(("method", "site"), GIVEN)
def test_setting_a_given_site_gives_the_inputs_of_a_batch_that_has_that_value(
    method, site, handler
):
    model, batch = model_and_batch(method)
    means = []
    for k in (0, 1):
        everywhere = torch.full_like(batch.y, k)
        means.append(sites(model, replace(batch, **{site: everywhere}))["x"]["fn"].mean)
        for value in (k, torch.tensor(k), everywhere):
            assert sites(handler(model, {site: value}), batch)["x"]["fn"].mean.equal(means[k])
    assert (means[0] != means[1]).any(-1).all()


@pytest.mark.parametrize("is_labelled", [True, False])
@pytest.mark.parametrize(
    ("method", "parents"),
    [
        ("hduva", {"y": [], "z_y": ["y"], "x": ["z_y", "z_d", "z_x"], "y_aux": ["z_y"]}),
        ("diva", {"z_y": ["y"], "z_d": ["d"], "y_aux": ["z_y"], "d_aux": ["z_d"]}),
        ("vbcls", {"y": ["d"], "x": ["d", "y", "y_hat", "z"], "y_aux": ["d", "y_hat", "z"]}),
    ],
)
def test_pyro_finds_the_arrows_of_the_story(method, parents, is_labelled):
    model, batch = model_and_batch(method)
    batch = batch if is_labelled else batch.without_labels()
    found = get_model_relations(model, (batch,))["sample_sample"]
    assert {site: found[site] for site in parents} == parents


def test_a_number_is_a_given_site_too():
    model, batch = model_and_batch("hduva")
    model = type(model)(replace(model.problem, numbers=Numbers(0, 1, 9)), model.settings)
    batch = replace(batch, y=batch.y / 9)
    prior = sites(poutine.do(model, {"y": 1.5}), batch)["z_y"]["fn"]
    expected = model.class_prior(torch.full_like(batch.y, 1.5), True)
    assert prior.mean.equal(expected.mean)
    assert sites(poutine.uncondition(model), batch)["y"]["value"].std() > 0.5


def test_unconditioned_a_model_draws_each_domains_labels_in_their_shares():
    model, batch = model_and_batch("vbcls")
    counts = {"class_counts": (50, 50), "class_counts_by_domain": ((44, 4), (4, 44))}
    model = type(model)(replace(model.problem, domain_counts=(74, 24), **counts), model.settings)
    many = torch.zeros(1, 4000, dtype=torch.long)
    batch = replace(batch, x=batch.x[:, many[0]], y=many, d=many)
    drawn = sites(poutine.uncondition(model), batch)
    d, y = drawn["d"]["value"], drawn["y"]["value"]
    shares = [part.float().mean() for part in (d, y[d == 0], y[d == 1])]
    assert shares == pytest.approx([0.25, 0.1, 0.9], abs=0.03)


def test_in_whduva_an_example_without_a_domain_has_its_own_topic_and_no_mmd():
    x, y, domains = toys.toy_arrays("vectors")
    domains[:24] = ""
    experiment = toys.prepare("whduva", data=pyro_dg.from_arrays(x, y, domains))
    seen = set()
    for batch in experiment.batches():
        drawn = sites(experiment.model, batch)
        has_mmd = bool(drawn["mmd"]["fn"].log_factor)
        seen.add((batch.has_all_domains, drawn["s"]["value"].shape[:2], has_mmd))
    assert seen == {(True, (2, 1), True), (False, (1, 16), False)}


def test_whduva_takes_vectorized_draws():
    experiment = toys.prepare("whduva", "vectors")
    batch, story = next(experiment.batches()), pyro.poutine.uncondition(experiment.model)
    with pyro.get_param_store().scope():
        draws = pyro.infer.Predictive(story, num_samples=3, parallel=True)(batch)
    assert draws["x"].shape == (3, *batch.x.shape)
