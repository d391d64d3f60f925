"""What one file of features holds, whatever its format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class FeatureFile:
    path: Path
    values: np.ndarray
    """float32 [rows, features]"""
    features: tuple[str, ...]
    """The name of each column of `values`, or () if the file gives none."""
    cells: dict[str, list[str]]
    """Each row's path, label, domain, group and split, for those roles that the file has."""

    def __len__(self) -> int:
        return len(self.values)
