"""The two formats: a graph's bytes in each, and a way to run those bytes."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch.export import ExportedProgram

from pyro_dg.errors import InputError, import_extra
from pyro_dg.prediction.export.graph import INPUT, keeping_precisions, movable

NOTES = "pyro-dg.json"
"""The name under which a file holds its own description."""

_OPSET = 18
_IR_VERSION = 8
"""All that the opset needs. A runtime refuses a file of a later version than it knows."""
_MOST_ONNX_BYTES = 2**31

Runner = Callable[[np.ndarray], np.ndarray]


class Format(ABC):
    def require_libraries(self) -> None:  # noqa: B027 (torch may be enough)
        pass

    @abstractmethod
    def serialize(self, program: ExportedProgram, output: str, notes: str) -> bytes: ...

    @abstractmethod
    def runner(self, content: bytes) -> Runner:
        """Load the bytes as a user would load the file."""


class Onnx(Format):
    def require_libraries(self) -> None:
        for module in ("onnxscript", "onnxruntime"):  # the first brings onnx along
            import_extra(module, "Export to ONNX")

    @keeping_precisions()
    def serialize(self, program: ExportedProgram, output: str, notes: str) -> bytes:
        tensors = [t for t in program.constants.values() if isinstance(t, torch.Tensor)]
        if sum(tensor.nbytes for tensor in tensors) >= _MOST_ONNX_BYTES:
            raise InputError("An ONNX file holds at most 2 GB of weights. Export to FILE.pt2.")
        converted = torch.onnx.export(
            program,
            input_names=[INPUT],
            output_names=[output],
            dynamic_shapes=({0: "batch"},),
            opset_version=_OPSET,
            verbose=False,
        )
        assert converted is not None
        converted.model.ir_version = _IR_VERSION
        converted.model.metadata_props[NOTES] = notes
        return converted.model_proto.SerializeToString()

    def runner(self, content: bytes) -> Runner:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, {INPUT: inputs})[0]


class TorchProgram(Format):
    def serialize(self, program: ExportedProgram, output: str, notes: str) -> bytes:
        torch.export.save(movable(program), stream := io.BytesIO(), extra_files={NOTES: notes})
        return stream.getvalue()

    def runner(self, content: bytes) -> Runner:
        module = torch.export.load(io.BytesIO(content)).module()
        return lambda inputs: module(torch.tensor(inputs)).numpy()


FORMATS = {".onnx": Onnx(), ".pt2": TorchProgram()}
