"""A run's prediction, traced into a graph of tensor operations."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from pyro_dg.inference.modes import evaluating

if TYPE_CHECKING:
    from pyro_dg.prediction.run import Run

INPUT, OUTPUT = "input", "probabilities"


class Classify(nn.Module):
    """The predictor is no submodule, so that the graph keeps only the tensors that it uses.

    That leaves out the decoder, and what the run remembers of its training examples.
    """

    def __init__(self, run: "Run"):
        super().__init__()
        self.run = run

    def forward(self, input: Tensor) -> Tensor:
        return self.run.predictor(self.run.kind.as_stored(input, self.run.settings.data))


def trace(run: "Run", inputs: np.ndarray) -> ExportedProgram:
    """For any batch size. `inputs` must be two or more: torch takes a size of one as fixed."""
    predictor = run.predictor.requires_grad_(False)
    with evaluating(predictor):
        program = torch.export.export(
            Classify(run), (torch.tensor(inputs),), dynamic_shapes=({0: Dim("batch")},)
        )
    program.graph.eliminate_dead_code()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names this computer's folders.
    return program
