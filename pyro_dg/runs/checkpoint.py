"""All that `resume` needs, in one safetensors file."""

from dataclasses import asdict, dataclass, field
from typing import Self

from torch import Tensor

from pyro_dg.runs.folder import CHECKPOINT, RunFolder
from pyro_dg.runs.migrations.tensors import read_checkpoint

Tensors = dict[str, Tensor]
_PARTS = ("networks", "optimizer", "sampler", "best", "average", "scaling")


@dataclass
class Position:
    """How far a run has come. The schedule, the warm-up and every draw follow from it."""

    phase: int = 0
    epoch: int = 0
    """Finished epochs of this phase."""
    step: int = 0
    """Finished steps of this epoch."""
    best_epoch: int = 0
    best_score: float | None = None
    seconds: float = 0.0


@dataclass
class Checkpoint:
    position: Position = field(default_factory=Position)
    history_lengths: dict[str, int] = field(default_factory=dict)
    history_sums: dict[str, int] = field(default_factory=dict)
    networks: Tensors = field(default_factory=dict)
    optimizer: Tensors = field(default_factory=dict)
    sampler: Tensors = field(default_factory=dict)
    best: Tensors = field(default_factory=dict)
    """The model and guide of the best epoch so far."""
    scaling: Tensors = field(default_factory=dict)
    """The inputs' scaling. It may stem from `init_from`, and so does not follow from the data."""
    average: Tensors = field(default_factory=dict)
    """The mean of the weights so far, once averaging has begun."""

    def write(self, folder: RunFolder) -> None:
        tensors = {
            f"{part}/{name}": tensor
            for part in _PARTS
            for name, tensor in getattr(self, part).items()
        }
        notes = {
            "position": asdict(self.position),
            "history_lengths": self.history_lengths,
            "history_sums": self.history_sums,
        }
        folder.write_tensors(CHECKPOINT, tensors, **notes)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """The folder's checkpoint, or the start of a run if it has none."""
        if not folder.has(CHECKPOINT):
            return cls()
        tensors, notes = read_checkpoint(folder)
        with folder.reading(CHECKPOINT):
            position = Position(**notes["position"])
            checkpoint = cls(position, notes["history_lengths"], notes["history_sums"])
            for key, tensor in tensors.items():
                part, _, name = key.partition("/")
                vars(checkpoint)[part][name] = tensor
        return checkpoint
