"""The parts of a text: a few passages of whole sentences, beside any other columns of its row."""

import re
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.text.encoder import SentenceEncoder
from pyro_dg.datasets.text.schema import TextSchema, with_text_as_one
from pyro_dg.datasets.traits import Traits
from pyro_dg.kinds.parts.base import BatchOf, Masked, Parts, edges
from pyro_dg.kinds.parts.columns import Columns

PASSAGES = 5
"""Each subset of them is encoded."""
_MOST_COLUMNS = 200
"""More are explained by gradients, which do not reach the words."""
_SENTENCE = re.compile(r".+?(?:[.!?]+[\"')]*\s+|[\n\u3002\uff01\uff1f]\s*|\Z)", re.DOTALL)
_WORD = re.compile(r"\S+\s*")


class WholeText(Columns):
    """All of a text's features are one part."""

    def __init__(self, schema: Any):
        self.schema: TextSchema = schema
        super().__init__(with_text_as_one(schema))
        self.column_of = np.pad(self.column_of, (0, schema.shape[0] - len(self.column_of)), "edge")

    def finer(self) -> Parts:
        return Passages(self.schema) if len(self) <= _MOST_COLUMNS else self


class Passages(Columns):
    """A text is encoded again without the passages that are left out."""

    noun = "part"
    baseline = "the mean of the training inputs"
    is_costly = True

    def __init__(self, schema: TextSchema):
        self.whole, self.encoder = WholeText(schema), SentenceEncoder(schema)
        self.names = [*schema.other_columns, *(f"passage {k + 1}" for k in range(PASSAGES))]
        self.axes = {"part": self.names}
        self.passages: list[str] = []
        """Those of all inputs so far. An input has the place of its first as its last number."""

    def inputs(self, examples: Examples) -> np.ndarray:
        assert examples.texts is not None
        places = len(self.passages) + PASSAGES * np.arange(len(examples))
        self.passages += [passage for text in examples.texts for passage in passages_of(text)]
        inputs = examples.inputs()
        return np.c_[inputs, places.astype(inputs.dtype)]

    def masking(self, stored: Tensor, batch_of: BatchOf) -> Masked:
        start, firsts = self.whole.starts[-1], stored[:, -1].long().tolist()
        known = {"": np.full(stored.shape[1] - 1 - start, np.nan, np.float32)}

        def masked(rows: Tensor, mask: Tensor) -> Batch:
            own = (self.passages[firsts[row] :][:PASSAGES] for row in rows.tolist())
            kept = map(compress, own, mask[:, -PASSAGES:].tolist())
            texts = ["".join(passages).strip() for passages in kept]
            if new := list(set(texts) - known.keys()):
                known.update(zip(new, self.encoder.afresh(new), strict=True))
            inputs = stored[rows, :-1]
            inputs[:, start:] = torch.tensor(np.stack([known[text] for text in texts])).to(inputs)
            # A text that is blank is an input, and one of which nothing is kept is the baseline.
            is_kept = mask.new_tensor([bool(text) for text in texts]).maximum(mask.amin(1))
            by_column = torch.column_stack([mask[:, :-PASSAGES], is_kept])
            every_row = torch.arange(len(rows), device=rows.device)
            return self.whole.masking(inputs, batch_of)(every_row, by_column)

        return masked

    def values(self, inputs: np.ndarray) -> Traits:
        columns = self.whole.values(inputs[:, :-1])
        values = np.c_[columns.values[:, :-1], inputs[:, -1:] + np.arange(PASSAGES, dtype="f4")]
        levels = dict.fromkeys(range(len(self) - PASSAGES, len(self)), self.passages)
        return replace(
            columns, names=self.names, values=values, levels={**columns.levels, **levels}
        )

    def bar_name(self, column: int, value: str) -> str:
        from pyro_dg.plotting import label

        if column < len(self) - PASSAGES:
            return super().bar_name(column, value)
        return value and label(" ".join(value.split()), 40)


def passages_of(text: str) -> list[str]:
    """PASSAGES pieces that add up to the text: of sentences, or of words if it is one sentence."""
    pieces = _SENTENCE.findall(text)
    pieces = pieces if len(pieces) > 1 else _WORD.findall(text)
    ends = edges(len(pieces), min(len(pieces), PASSAGES) or 1)
    passages = ["".join(pieces[start:end]) for start, end in pairwise(ends)]
    return passages + [""] * (PASSAGES - len(passages))
