"""A run's prediction, traced into a graph of tensor operations."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram

from pyro_dg.inference.modes import evaluating
from pyro_dg.prediction.finished import FinishedRun

INPUT = "input"

aten = torch.ops.aten


class Predict(nn.Module):
    """Raw inputs to predictions.

    The predictor is no submodule, for two reasons. The graph keeps only the tensors that it uses:
    no decoder, and nothing that the run remembers of its training examples. And the tracer cannot
    follow a submodule that is left by an exception, as a guide is once the class is known.
    """

    def __init__(self, run: FinishedRun):
        super().__init__()
        self.run = run

    def forward(self, input: Tensor) -> Tensor:
        return self.run.predictor(self.run.kind.as_read(input, self.run.config.data_schema))


def trace(run: FinishedRun, inputs: np.ndarray) -> ExportedProgram:
    """A graph for any batch size. Give two or more `inputs`: torch takes a size of 1 as fixed."""
    predictor = run.predictor.requires_grad_(False)
    with evaluating(predictor):
        return _exported(Predict(run), torch.tensor(inputs))


def movable(program: ExportedProgram) -> ExportedProgram:
    """The same graph, such that `.to(device)` moves it. That moves buffers, but no constants."""
    graph = (traced := program.module(check_guards=False)).graph
    [input] = graph.find_nodes(op="placeholder")
    for node in list(graph.nodes):
        _follow_device(node, input)
    graph.eliminate_dead_code()
    tensors = {}
    for node in graph.find_nodes(op="get_attr"):
        value = reduce(getattr, node.target.split("."), traced)
        node.target = node.name
        # A view would be saved with all that it is a view of. A value may also be a subgraph.
        tensors[node.name] = value.clone() if isinstance(value, Tensor) else value
    return _exported(fx.GraphModule(tensors, graph), program.example_inputs[0][0])


@contextmanager
def keeping_precisions() -> Iterator[None]:
    """torch's exporters save and restore the backends' flags, and so pin inherited precisions.

    For cuDNN that even fails once a user has set `fp32_precision`. A trace on the CPU needs only
    to turn oneDNN off.
    """
    set_flags = torch.backends.mkldnn.set_flags

    def set_enabled(enabled: bool | None = None, *_: object) -> tuple[bool]:
        return set_flags(enabled, _fp32_precision=None)[:1]

    with (
        patch.object(torch.backends.cudnn, "set_flags", lambda *flags: ()),
        patch.object(torch.backends.mkldnn, "set_flags", set_enabled),
    ):
        yield


@keeping_precisions()
def _exported(module: nn.Module, inputs: Tensor) -> ExportedProgram:
    program = torch.export.export(module, (inputs,), dynamic_shapes=({0: Dim("batch")},))
    for node in program.graph.find_nodes(
        op="call_function", target=aten._assert_tensor_metadata.default
    ):
        program.graph.erase_node(node)  # It insists on the CPU.
    program.graph.eliminate_dead_code()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names this computer's folders.
    program.graph_module.recompile()
    return program


def _follow_device(node: fx.Node, input: fx.Node) -> None:
    """Tracing writes the CPU into each operation that was given a device."""
    if node.target is aten.to.device:
        node.target, node.args = aten.to.dtype, (node.args[0], *node.args[2:])
    elif node.kwargs.get("device") is not None:
        node.update_kwarg("device", None)
        if not any(isinstance(each.meta.get("val"), Tensor) for each in node.all_input_nodes):
            # One that makes a tensor from nothing, such as arange.
            graph, users = node.graph, list(node.users)
            with graph.inserting_before(node.next):
                dtype = {"dtype": node.meta["val"].dtype}
                like = graph.call_function(aten.new_empty.default, (input, [0]), dtype)
                moved = graph.call_function(aten.to.other, (node, like))
            for user in users:
                user.replace_input_with(node, moved)
