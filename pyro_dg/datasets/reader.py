"""What a kind of input must supply, so that its data can be read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from pyro_dg.console import quietly
from pyro_dg.datasets.arrays import as_numpy
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.items import Items
from pyro_dg.datasets.labels.outcome import outcome_of
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.sources import Place, Source, Values, open_inputs
from pyro_dg.datasets.splitting.domains import resolved
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.sources import source_mask
from pyro_dg.datasets.storage.listing import Skipped
from pyro_dg.datasets.traits import Traits
from pyro_dg.errors import InputError
from pyro_dg.options import DataOptions

CHUNK = 256
"""How many new inputs are read at a time, unless they are small."""
_VALUES_OF_A_LARGE_INPUT = 2048

S = TypeVar("S", bound=Schema)


@dataclass(frozen=True)
class Collected:
    """The raw items of a source with their labels and domains, before they become inputs."""

    items: Any
    """`Examples`, or a list of records, each with a `domain` and a `group`."""
    skipped: list[Skipped] = field(default_factory=list)
    """The files that were left out. Later steps add to it, and to `left_out`."""
    name: str = "the data"
    label_column: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """A table's columns that are not used, each with its reason."""
    settled: dict[str, Any] = field(default_factory=dict)
    """Settings that the content has decided, and that hold for new data too."""
    layout: dict[str, Any] = field(default_factory=dict)
    """Those that hold for this source alone."""
    identifiers: dict[str, np.ndarray] = field(default_factory=dict)
    """While sniffing, the cells of a table's columns that may show its groups."""

    @property
    def domains(self) -> set[str]:
        if isinstance(self.items, Examples):
            return set(self.items.domains)
        return {item.domain for item in self.items}

    @property
    def groups(self) -> set[str]:
        if isinstance(self.items, Examples):
            return set(self.items.groups.tolist())
        return {item.group for item in self.items}

    def named(self, x: np.ndarray | None = None) -> Examples:
        """The items as examples. Records have no inputs, unless `x` gives each a vector."""
        if isinstance(self.items, Examples):
            return self.items
        roles = ("label", "domain", "group", "split", "path")
        names = {f"{role}s": [getattr(item, role) for item in self.items] for role in roles}
        x = np.empty((len(self.items), 0)) if x is None else x
        return Examples.from_names(x, "vector", **names)


def chunk_size(shape: Shape) -> int:
    """How many new inputs of this shape are read at a time."""
    return CHUNK * max(1, _VALUES_OF_A_LARGE_INPUT // max(1, math.prod(shape)))


@quietly()  # the spellings that are merged are named once the examples are made
def sources_among(examples: Examples, schema: Schema, split: SplitSettings) -> Examples:
    """Those that may be learnt from, or else all."""
    examples, split = resolved(schema.with_one_spelling(examples), split, schema.domain_by)
    is_source = source_mask(examples, split)
    return examples.take(is_source) if is_source.any() else examples


class Reader(ABC, Generic[S]):
    """Holds no state. Items are collected, a schema is fitted to them, and it transforms them.

    Only training fits. A new kind needs the abstract methods alone, and then reads the inputs to
    predict as it reads a data set. To stream them, or to take more forms, it overrides the rest.

    For a folder of files, `read_layout` and `with_groups` in `layouts/folders.py` apply the
    settings `folders` and `group_pattern`, and `as_examples` in `layouts/records.py` joins their
    records to a store. Keep the store in float32, unless the kind's preprocessor converts it.
    """

    plural: ClassVar[str]
    """What messages call such inputs."""
    settings: ClassVar[type[DataOptions]] = DataOptions
    """The kind's own. One that shapes the inputs needs `frozen=True`, or new data may change it."""
    has_features: ClassVar[bool] = False
    """Whether each number in an input is a feature, and so fit to be a part of its embedding."""
    schema: type[S]

    @abstractmethod
    def claims(self, source: Source, draft: S) -> bool:
        """Whether data whose kind the user has not named is of this one."""

    @abstractmethod
    def from_array(self, x: Any, first_row: int = 0) -> Examples:
        """Checked inputs from an array or a list, named by their positions."""

    @abstractmethod
    def collect_files(self, source: Place | pd.DataFrame, schema: S) -> Collected: ...

    @abstractmethod
    def fit(self, collected: Collected, draft: S, split: SplitSettings) -> S:
        """Settle the shape and all else that is open.

        `collected` holds the test data too, and nothing may be learnt from that. Choose the
        sources with `source_mask` for `Examples`, or with `source_rows` for records.
        """

    @abstractmethod
    def transform(self, collected: Collected, schema: S) -> Examples: ...

    @abstractmethod
    def describe(self, schema: S) -> str:
        """In a few words, such as "vectors of 8 features"."""

    @abstractmethod
    def traits(self, inputs: np.ndarray) -> np.ndarray:
        """[examples, traits]: numbers that a person can name, by which `check` tells what moved."""

    @abstractmethod
    def trait_names(self, shape: Shape, features: Sequence[str]) -> list[str]:
        """`features` are the names that the data gives its columns, if any."""

    def named_traits(self, inputs: np.ndarray, schema: S) -> Traits:
        """By which `data` compares domains."""
        return Traits(self.trait_names(schema.shape, schema.feature_columns), self.traits(inputs))

    def collect(self, source: Source, schema: S) -> Collected:
        if isinstance(source, Items):
            return self.collect_items(source, schema)
        if isinstance(source, Examples):
            return self.collect_examples(source, schema)
        return self.collect_files(source, schema)

    def collect_to_fit(self, source: Source, draft: S) -> Collected:
        """With all that `fit` may choose from."""
        return self.collect(source, draft)

    def outcome(self, collected: Collected, draft: S, split: SplitSettings) -> str:
        """Whether the labels of the sources are classes or numbers."""

        @quietly()
        def with_inputs() -> Examples:
            return sources_among(self.preview(collected, draft, split), draft, split)

        sources = sources_among(collected.named(), draft, split)
        are_folders = not (collected.label_column or isinstance(collected.items, Examples))
        return outcome_of(sources, with_inputs, draft, collected.label_column, are_folders)

    def reads_again(self, collected: Collected, draft: S) -> bool:
        """Whether the settled outcome changes what is collected."""
        return draft.outcome == "number"

    def preview(self, collected: Collected, draft: S, split: SplitSettings) -> Examples:
        """Examples whose inputs can be compared, before the outcome is settled."""
        own = replace(collected, skipped=[], left_out=dict(collected.left_out))
        return self.transform(own, self.fit(own, draft, split))

    def collect_examples(self, examples: Examples, schema: S) -> Collected:
        return Collected(self.of_kind(examples, schema, "the data"))

    def collect_items(self, items: Items, schema: S) -> Collected:
        return self.collect_examples(self.copied(items, schema), schema)

    def copied(self, items: Items, schema: S) -> Examples:
        def convert(x: Any, index: int, first: Shape) -> np.ndarray:
            one = self.from_array(as_numpy(x, "x")[None], index)
            return self.of_kind(one, schema, "the Dataset").store[0]

        return items.copied(convert, schema)

    def open_inputs(self, inputs: Any) -> Source | list[Place] | Values:
        """What `predict` was given."""
        return open_inputs(inputs)

    def stream(self, source: Source | list[Place] | Values, schema: S) -> Iterator[Examples]:
        """New inputs, a chunk at a time. Each chunk numbers its own labels and domains."""
        if isinstance(source, Items):
            return self.stream_items(source, schema)
        if isinstance(source, Examples):
            return self.stream_examples(source, schema, "the data")
        if isinstance(source, pd.DataFrame):
            return self.stream_frame(source, schema)
        if isinstance(source, Values):
            return self.stream_values(source.values, schema)
        return self.stream_places(source if isinstance(source, list) else [source], schema)

    def is_data_set(self, place: Place, schema: S) -> bool:
        """Whether it holds many examples, as a folder does and an image's file does not."""
        return place.is_table or place.path.is_dir() or place.path.suffix.lower() == ".zip"

    def stream_places(self, places: list[Place], schema: S) -> Iterator[Examples]:
        for place in places:
            yield from self.in_chunks(self.collect_files(place, schema), schema)

    def stream_frame(self, frame: pd.DataFrame, schema: S) -> Iterator[Examples]:
        return self.in_chunks(self.collect_files(frame, schema), schema)

    def stream_items(self, items: Items, schema: S) -> Iterator[Examples]:
        return self.stream_examples(self.copied(items, schema), schema, "the Dataset")

    def stream_examples(self, examples: Examples, schema: S, name: str) -> Iterator[Examples]:
        return self.in_chunks(Collected(self.of_kind(examples, schema, name), name=name), schema)

    def stream_values(self, values: Any, schema: S) -> Iterator[Examples]:
        return self.stream_examples(self.from_array(values), schema, "the array")

    def stream_array(self, array: Any, schema: S) -> Iterator[Examples]:
        """For `stream_values`: a large array is checked and converted a chunk at a time."""
        if not array.ndim or not array.shape[0]:
            raise InputError("There is nothing to predict. Give paths, PIL images or an array.")
        size = chunk_size(array.shape[1:])
        for start in range(0, array.shape[0], size):
            examples = self.from_array(array[start : start + size], start)
            yield from self.stream_examples(examples, schema, "the array")

    def in_chunks(self, collected: Collected, schema: S) -> Iterator[Examples]:
        examples = self.transform(collected, schema)
        return self.of_shape(examples, schema, collected.name).in_chunks(chunk_size(schema.shape))

    def of_kind(self, examples: Examples, schema: S, name: str) -> Examples:
        if examples.kind != schema.kind:
            raise self._other_inputs(examples, schema, name)
        return examples

    def of_shape(self, examples: Examples, schema: S, name: str) -> Examples:
        if (examples.kind, examples.shape) != (schema.kind, schema.shape):
            raise self._other_inputs(examples, schema, name)
        return examples

    def in_words(self, shape: Shape) -> str:
        return f"{self.plural} of the shape {list(shape)}"

    def _other_inputs(self, examples: Examples, schema: S, name: str) -> InputError:
        wanted = self.in_words(schema.shape) if schema.shape else self.plural
        is_same_kind = examples.kind == schema.kind
        found = self.in_words(examples.shape) if is_same_kind else f"{examples.kind} inputs"
        return InputError(f"This run reads {wanted}, but {name} holds {found}. Give it {wanted}.")
