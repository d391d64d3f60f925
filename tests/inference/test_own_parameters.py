import pyro
import torch

from pyro_dg.inference.own_parameters import OwnParameters


def test_only_a_modules_parameters_are_kept_out_of_the_trace_and_the_store():
    layer = torch.nn.Linear(1, 1)

    def program():
        pyro.module("layer", layer)
        return pyro.param("other", torch.tensor(2.0)) * layer(torch.ones(1))

    with pyro.get_param_store().scope():
        trace = pyro.poutine.trace(OwnParameters()(program)).get_trace()
        assert trace.param_nodes == list(pyro.get_param_store()) == ["other"]
    trace.nodes["_RETURN"]["value"].backward()
    assert layer.weight.grad == 2
