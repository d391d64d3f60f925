"""`rows.safetensors`: the label, domain, group and split that training gave each example.

It is a record of examples. A run predicts, checks and adapts without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, names_of, number_names, renumbered
from pyro_dg.datasets.splitting.copies import input_numbers, recur_by_chance
from pyro_dg.datasets.splitting.settings import EqualInputs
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
    """Train, val or test. Else "", or leak for a test example of a source's group, or adapt."""
    is_label_hidden: np.ndarray
    may_recur: np.ndarray
    """Whether another case may have the same input by chance."""

    @classmethod
    def of(
        cls,
        examples: Examples,
        splits: Splits,
        leaks: ArrayLike = (),
        equal_inputs: EqualInputs = "auto",
    ) -> Self:
        """`leaks` are the store's rows of the test examples whose group is among the sources."""
        names = np.where(np.isin(examples.rows, leaks), "leak", "").astype("U5")
        for name, part in vars(splits).items():
            names[np.isin(examples.rows, part.rows)] = name
        unlabelled = splits.train.rows[~splits.train.is_labelled]
        return cls(
            short_digests(examples),
            names_of(examples.y, examples.classes),
            names_of(examples.d, examples.domains),
            examples.groups,
            names,
            np.isin(examples.rows, unlabelled) & examples.is_labelled,
            recur_by_chance(examples, input_numbers(examples), equal_inputs),
        )

    @classmethod
    def learnt(
        cls, digests: np.ndarray, labels: np.ndarray, domains: np.ndarray, groups: np.ndarray
    ) -> Self:
        """Training examples of which no more is known."""
        never = np.zeros(len(digests), bool)
        return cls(digests, labels, domains, groups, np.full(len(digests), "train"), never, never)

    def describe(self, examples: Examples) -> bool:
        """Whether these have the same inputs, labels and domains."""
        return (
            np.array_equal(self.labels, names_of(examples.y, examples.classes))
            and np.array_equal(self.domains, names_of(examples.d, examples.domains))
            and np.array_equal(self.digests, short_digests(examples))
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

    def write(self, folder: RunFolder, inherited: Sequence[Self] = ()) -> None:
        """`inherited` are the rows of the runs that this one started from."""
        arrays = self._arrays()
        for number, rows in enumerate(inherited):
            arrays |= {f"{number}/{name}": array for name, array in rows._arrays().items()}
        folder.write_tensors(ROWS, {name: torch.tensor(array) for name, array in arrays.items()})

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        return cls.read_with_inherited(folder)[0]

    @classmethod
    def read_with_inherited(cls, folder: RunFolder) -> list[Self]:
        tensors, _ = folder.read_tensors(ROWS)
        by_run: dict[str, dict[str, np.ndarray]] = {"": {}}
        for name, tensor in tensors.items():
            run, _, column = name.rpartition("/")
            by_run.setdefault(run, {})[column] = tensor.numpy()
        with folder.reading(ROWS):
            return [cls._from_arrays(columns) for columns in by_run.values()]

    def _arrays(self) -> dict[str, np.ndarray]:
        """Each text is written once, and as a tensor, since a file's notes have a limit of size."""
        arrays = dict(vars(self))
        for column in _TEXT:
            codes, names = number_names(arrays[column])
            joined = "\0".join(names).encode(errors="surrogatepass")
            arrays[column] = codes.astype(np.int32)
            arrays[f"{column}.names"] = np.frombuffer(joined, np.uint8)
        return arrays

    @classmethod
    def _from_arrays(cls, columns: dict[str, np.ndarray]) -> Self:
        for column in _TEXT:
            joined = columns.pop(f"{column}.names").tobytes().decode(errors="surrogatepass")
            columns[column] = names_of(columns[column], tuple(joined.split("\0")))
        return cls(**{"may_recur": np.zeros(len(columns["digests"]), bool)} | columns)


def short_digests(examples: Examples) -> np.ndarray:
    whole = np.frombuffer(b"".join(input_digests(examples)), np.uint8)
    return whole.reshape(-1, 32)[:, :_DIGEST_BYTES]
