"""A run's prediction, traced into a graph of tensor operations."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from pyro_dg.inference.modes import evaluating
from pyro_dg.prediction.finished import FinishedRun

INPUT, OUTPUT = "input", "probabilities"


class Classify(nn.Module):
    """Raw inputs to probabilities.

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
        program = torch.export.export(
            Classify(run), (torch.tensor(inputs),), dynamic_shapes=({0: Dim("batch")},)
        )
    program.graph.eliminate_dead_code()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names this computer's folders.
    return program
