"""`rows.safetensors`: the label, domain, group and split that training gave each example.

It is a record of examples. A run predicts, checks and adapts without it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, names_of, number_names, renumbered
from pyro_dg.datasets.storage.fingerprint import input_digests
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import ROWS, RunFolder

_DIGEST_BYTES = 16
_TEXT = ("labels", "domains", "groups", "splits")


@dataclass(frozen=True, eq=False)
class Rows:
    """An entry for each example, in the order of reading. Names are "" where they are unknown."""

    digests: np.ndarray
    """uint8 [examples, 16], of the inputs."""
    labels: np.ndarray
    domains: np.ndarray
    groups: np.ndarray
    splits: np.ndarray
    """Either train, val or test, or "" for an example that is not used."""
    is_label_hidden: np.ndarray

    @classmethod
    def of(cls, examples: Examples, splits: Splits) -> Self:
        names = np.full(len(examples), "", "<U5")
        for name, part in vars(splits).items():
            names[np.isin(examples.rows, part.rows)] = name
        unlabelled = splits.train.rows[~splits.train.is_labelled]
        return cls(
            _digests(examples),
            names_of(examples.y, examples.classes),
            names_of(examples.d, examples.domains),
            examples.groups,
            names,
            np.isin(examples.rows, unlabelled) & examples.is_labelled,
        )

    def describe(self, examples: Examples) -> bool:
        """Whether these have the same inputs, labels and domains."""
        return (
            np.array_equal(self.labels, names_of(examples.y, examples.classes))
            and np.array_equal(self.domains, names_of(examples.d, examples.domains))
            and np.array_equal(self.digests, _digests(examples))
        )

    def split(self, examples: Examples, config: RunConfig) -> Splits:
        """With classes and domains numbered as the run's networks have them."""
        examples = replace(
            examples,
            y=np.where(self.is_label_hidden, UNKNOWN, examples.y),
            d=renumbered(examples.d, examples.domains, config.domains),
            domains=config.domains,
            groups=self.groups,
        )
        train, val, test = (examples.take(self.splits == name) for name in ("train", "val", "test"))
        return Splits(
            train.with_classes(config.classes),
            val.with_classes(config.classes),
            test.with_classes(config.scored_classes),
        )

    def write(self, folder: RunFolder) -> None:
        """Each text is written once, and as a tensor, since a file's notes have a limit of size."""
        arrays = {"digests": self.digests, "is_label_hidden": self.is_label_hidden}
        for column in _TEXT:
            arrays[column], names = number_names(getattr(self, column))
            joined = "\0".join(names).encode(errors="surrogatepass")
            arrays[column] = arrays[column].astype(np.int32)
            arrays[f"{column}.names"] = np.frombuffer(joined, np.uint8)
        folder.write_tensors(ROWS, {name: torch.tensor(array) for name, array in arrays.items()})

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        tensors, _ = folder.read_tensors(ROWS)
        with folder.reading(ROWS):
            columns = {name: tensor.numpy() for name, tensor in tensors.items()}
            for column in _TEXT:
                joined = columns.pop(f"{column}.names").tobytes().decode(errors="surrogatepass")
                columns[column] = names_of(columns[column], tuple(joined.split("\0")))
            return cls(**columns)


def _digests(examples: Examples) -> np.ndarray:
    whole = np.frombuffer(b"".join(input_digests(examples)), np.uint8)
    return whole.reshape(len(examples), -1)[:, :_DIGEST_BYTES]
