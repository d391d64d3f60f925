"""Texts, [features]: what a frozen sentence encoder makes of each, after any other columns."""

from typing import Any

import numpy as np

from pyro_dg.kinds.parts.passages import WholeText
from pyro_dg.kinds.vector import VectorKind


class TextKind(VectorKind):
    name = "text"
    parts = WholeText
    why_no_graph = "its inputs are texts, which need a tokenizer and a sentence encoder first"

    def with_gaps(self, inputs: np.ndarray, schema: Any) -> np.ndarray:
        return super().with_gaps(inputs, schema.of_others)
