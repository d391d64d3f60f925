"""Draws the graph in each card from its model's code: python -m models.graphs"""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyro
import torch
from pyro.infer.inspect import get_model_relations
from pyro.ops.provenance import get_provenance

import pyro_dg
from pyro_dg.inference.given import term_name
from pyro_dg.models.effects import EffectsBatch, EffectsModel, EffectsPrior
from pyro_dg.zoo import BUILT_IN_METHODS

CARDS = Path(__file__).parent
BLOCK = re.compile(r"```mermaid\n.*?```\n", re.DOTALL)
SMALL = {"backbone": "compact", "latent_dim": 4, "hidden_dim": 8, "batch_size": 8}


def toy(shape, y=(0, 1)):
    x = np.random.default_rng(0).random((40, *shape), np.float32)
    return pyro_dg.from_arrays(x, np.resize(y, 40), np.arange(40) // 20)


def with_networks(model, batch):
    """Makes sites of the input and of each network's output, since a baseline has few others."""
    calls = Counter()

    def mark(name, _network, _inputs, output):
        if not (torch.is_tensor(output) and get_provenance(output)):
            return output
        calls[name] += 1
        return pyro.deterministic(name + "'" * (calls[name] - 1), output)

    for name, network in model.named_children():
        network.register_forward_hook(partial(mark, name))
    x = pyro.deterministic("x", batch.x_aug)
    with torch.enable_grad():
        model(replace(batch, x=x, x_aug=x))


def graph(model, batch):
    is_baseline = isinstance(model, pyro_dg.Model) and not model.classifies_from
    sites = pyro.poutine.trace(model).get_trace(batch).nodes
    program = partial(with_networks, model) if is_baseline else model
    found = get_model_relations(program, (batch,), include_deterministic=True)
    ids = {name: f"n{number}" for number, name in enumerate(found["sample_dist"])}
    auxiliary = getattr(model, "auxiliary", ()) if "x" in sites else ()

    def node(name):
        family = found["sample_dist"][name]
        shape = {"Unit": '{{"%s"}}', "Deterministic": '["%s"]'}.get(family, '(["%s"])')
        is_data = name == "x" or (name in found["observed"] and shape.startswith("("))
        return ids[name] + shape % name + ":::observed" * is_data

    def arrow(name):
        return "-.->" if name in sites and term_name(sites[name]) in auxiliary else "-->"

    plates = sorted(found["plate_sample"].items(), key=lambda plate: plate[0] != "domains")
    depths = {name: sum(name in inside for _, inside in plates) * (name in sites) for name in ids}
    lines = ["flowchart LR"]
    for depth, plate in enumerate([None, *dict(plates)]):
        lines += [f"subgraph {plate}"] * bool(plate)
        lines += ["; ".join(node(name) for name in ids if depths[name] == depth)]
    lines += ["end"] * len(plates)
    lines += [
        f"{' & '.join(map(ids.get, parents))} {arrow(name)} {ids[name]}"
        for name, parents in found["sample_sample"].items()
        if parents
    ]
    lines += ["classDef observed fill:#ccc,color:#000"]
    return "\n".join(["```mermaid", *filter(None, lines), "```\n"])


def models():
    """Each card's name, with its model and a training batch."""
    vectors, images = toy([4]), toy([3, 12, 12])
    for name, method in BUILT_IN_METHODS.items():
        data = images if method().needs().images else vectors
        data = data if "class" in method().needs().outcomes else toy([4], np.arange(40) ** 0.5)
        experiment = pyro_dg.prepare(name, data, **SMALL)
        yield name, experiment.model, next(experiment.batches())
    with TemporaryDirectory() as folder:
        run = pyro_dg.train("erm", vectors, out=folder, epochs=1, **SMALL)
        yield "new-domain", *run.new_domain(vectors.inputs())
    prior, ones = EffectsPrior(scales=[1, 1, 1], noise=[0, 1], df=5), torch.ones(3).double()
    yield "effects", EffectsModel(prior, [1]), EffectsBatch(ones, ones, ones[:, None], ones, ones)


def graphs():
    with pyro.get_param_store().scope():
        return {name: graph(model, batch) for name, model, batch in models()}


if __name__ == "__main__":
    for name, block in graphs().items():
        card = CARDS / f"{name}.md"
        text, count = BLOCK.subn(block, card.read_text(encoding="utf-8"))
        if not count:
            text = text.replace("\n## Objective", f"\n{block}\n## Objective", 1)
        card.write_text(text, encoding="utf-8")
