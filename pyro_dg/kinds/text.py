"""Texts, [features]: what a frozen sentence encoder makes of each, after any other columns."""

from typing import Any

import numpy as np

from pyro_dg.datasets.text.reader import TextReader
from pyro_dg.datasets.text.schema import feature_names
from pyro_dg.datasets.traits import Traits
from pyro_dg.files import without_folders
from pyro_dg.kinds.parts.passages import WholeText
from pyro_dg.kinds.vector import VectorKind


class TextKind(VectorKind):
    name = "text"
    reader = TextReader()
    parts = WholeText
    why_no_graph = "its inputs are texts, which need a tokenizer and a sentence encoder first"

    def describe(self, schema: Any) -> str:
        others = " with other features" if schema.other_columns else ""
        return f"texts{others}, encoded by {without_folders(schema.text_encoder)}"

    def named_traits(self, inputs: np.ndarray, schema: Any) -> Traits:
        parts = WholeText(schema)
        columns, start = parts.values(inputs), parts.starts[-1]
        names = [*schema.other_columns, *feature_names(schema)[start:]]
        return Traits(names, np.c_[columns.values[:, :-1], inputs[:, start:]], columns.levels)

    def with_gaps(self, inputs: np.ndarray, schema: Any) -> np.ndarray:
        return super().with_gaps(inputs, schema.of_others)
