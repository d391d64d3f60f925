"""Feature vectors in tables, in a folder of these, or in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.console import quietly
from pyro_dg.datasets.arrays import as_numpy, is_sparse
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.grouping.finding import with_found_groups
from pyro_dg.datasets.labels.outcome import with_outcome
from pyro_dg.datasets.overview import by_reason
from pyro_dg.datasets.precision import has_large_offset, sample_rows
from pyro_dg.datasets.reader import Collected, Reader, chunk_size, sources_among
from pyro_dg.datasets.sources import Place, Source
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.tables import compound
from pyro_dg.datasets.tables.columns import loose
from pyro_dg.datasets.tables.counters import is_counter
from pyro_dg.datasets.tables.files import FRAME_NAME, TableSource
from pyro_dg.datasets.tables.names import Spelling
from pyro_dg.datasets.traits import Traits
from pyro_dg.datasets.vectors import leaks
from pyro_dg.datasets.vectors.choosing import choose_features
from pyro_dg.datasets.vectors.encoding import (
    Encoder,
    input_names,
    require_own_numbers,
)
from pyro_dg.datasets.vectors.feature_columns import FeatureColumns, numbered_features
from pyro_dg.datasets.vectors.files import holds_tables, read_features, read_parts
from pyro_dg.datasets.vectors.in_memory import (
    examples_of,
    with_named_columns,
    without_mere_positions,
)
from pyro_dg.datasets.vectors.in_tables import known_features, possible_features
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.datasets.vectors.unpacking import with_items
from pyro_dg.errors import InputError, unknown_name


class NoFeatures(InputError):
    """A table that has none."""


class VectorReader(Reader[VectorSchema]):
    plural = "feature vectors"
    has_features = True
    schema = VectorSchema

    def describe(self, schema: VectorSchema) -> str:
        return f"vectors of {schema.shape[0]:,} features"

    def traits(self, inputs: np.ndarray) -> np.ndarray:
        return inputs

    def trait_names(self, shape: Shape, features: Sequence[str]) -> list[str]:
        return list(features) or numbered_features(shape[0])

    def named_traits(self, inputs: np.ndarray, schema: VectorSchema) -> Traits:
        return FeatureColumns(schema).values(inputs)

    def claims(self, source: Source, draft: VectorSchema) -> bool:
        """Any table or array that no other kind has claimed."""
        if isinstance(source, Place):
            return source.is_table or holds_tables(source.path)
        return not isinstance(source, Examples)

    def from_array(self, x: Any, first_row: int = 0) -> Examples:
        return examples_of(x, first_row)

    def collect_files(self, source: Place | pd.DataFrame, schema: VectorSchema) -> Collected:
        return read_features(_tables_of(source), schema, known_features)

    def collect_to_fit(self, source: Source, draft: VectorSchema) -> Collected:
        if not isinstance(source, Place | pd.DataFrame):
            collected = self.collect(source, draft)
            examples = without_mere_positions(collected.items, draft)
            return with_found_groups(replace(collected, items=examples), draft)
        collected = read_features(_tables_of(source), draft, possible_features)
        known = [*collected.items.features, *collected.left_out]
        names = set(map(loose, known))
        wanted = with_items(draft.feature_columns, compound.list_lengths(known))
        for name in (*wanted, *draft.category_columns):
            if known and loose(name) not in names:
                raise unknown_name("column", name, known)
        collected.settled["feature_columns"] = wanted
        return with_found_groups(collected, draft)

    def fit(self, collected: Collected, draft: VectorSchema, split: SplitSettings) -> VectorSchema:
        """Choose the features and their categories."""
        examples, name, schema = collected.items, collected.name, draft
        if examples.features:
            sources = sources_among(_labelled(examples, draft), draft, split)
            features, categories, unfit = choose_features(sources, draft, name, collected.left_out)
            schema = draft.updated(feature_columns=features, categories=categories)
            collected.left_out.update(unfit)
        names = input_names(schema)
        if not names and (examples.features or not examples.shape[0]):
            raise NoFeatures(
                f"{name} has no column of numbers or categories. Left out: "
                f"{by_reason(collected.left_out) or 'nothing'}. If it lists images, name their "
                "column with --set path_column=NAME, and any features in feature_columns. If it "
                "holds texts, name theirs with --set text_column=NAME."
            )
        if names and not examples.features and examples.shape[0] not in (0, len(names)):
            raise InputError(
                f"{name} has {examples.shape[0]} features without names, but {len(names)} are "
                "named. Give the name of every column; in a .npz or .mat file, as 'feature_names'."
            )
        if collected.label_column and not draft.label_column:
            leaks.require_one_label(schema.feature_columns, collected.label_column)
        shape = (len(names),) if names else examples.shape
        lengths = compound.list_lengths([*examples.features, *collected.left_out])
        used = compound.list_lengths(schema.feature_columns)
        lengths = {name: length for name, length in lengths.items() if name in used}
        return schema.updated(shape=shape, dtype=_dtype(examples, schema), list_lengths=lengths)

    def transform(self, collected: Collected, schema: VectorSchema) -> Examples:
        encode = Encoder(schema, collected.name)
        examples = encode(collected.items)
        encode.note()
        return examples

    def stream_places(self, places: list[Place], schema: VectorSchema) -> Iterator[Examples]:
        return self._stream_tables(list(map(_tables_of, places)), schema)

    def stream_frame(self, frame: pd.DataFrame, schema: VectorSchema) -> Iterator[Examples]:
        names = list(map(str, frame.columns))
        require_own_numbers(names, schema, FRAME_NAME)
        # A run on unnamed columns takes just as many as they come, whatever they are called.
        if not schema.feature_columns and frame.shape[1:] == schema.shape:
            if numbered := schema.numbered_places(names):
                frame = frame.iloc[:, numbered]
            return self.stream_array(as_numpy(frame, "the inputs"), schema)
        return self._stream_tables([frame], schema)

    def stream_values(self, values: Any, schema: VectorSchema) -> Iterator[Examples]:
        if (frame := with_named_columns(values, schema)) is not None:
            return self.stream_frame(frame, schema)
        array = values.tocsr() if is_sparse(values) else as_numpy(values, "the inputs")
        is_one = array.shape == schema.shape
        return self.stream_array(array.reshape(1, -1) if is_one else array, schema)

    def in_words(self, shape: Shape) -> str:
        return f"vectors of {shape[0]} features"

    def _stream_tables(self, tables: list[TableSource], schema: VectorSchema) -> Iterator[Examples]:
        spellings = {"domain": Spelling(schema), "group": Spelling(schema)}
        for table in tables:
            name = str(table) if isinstance(table, Path) else FRAME_NAME
            encode = Encoder(schema, name)
            for examples in rows_of(table, schema, spellings):
                if examples.features and not schema.feature_columns:
                    examples = _without_counters(examples, schema)
                examples = self.of_shape(encode(examples), schema, name)
                yield from examples.in_chunks(chunk_size(schema.shape))
            encode.note()


def rows_of(
    table: TableSource, schema: VectorSchema, spellings: dict[str, Spelling]
) -> Iterator[Examples]:
    """New rows, some at a time and not yet encoded. `spellings` are of domains and groups."""
    for part in read_parts(table, schema, known_features):
        y, paths = part.column("label") if "label" in part.cells else None, part.column("path")
        d, groups = (
            spell(part.column(role)) if role in part.cells else None
            for role, spell in spellings.items()
        )
        examples = Examples.from_names(
            part.values, "vector", labels=y, domains=d, groups=groups, paths=paths
        )
        yield replace(examples, features=part.origin.features, levels=part.levels)


def _tables_of(source: Place | pd.DataFrame) -> TableSource:
    if isinstance(source, pd.DataFrame):
        return source
    path = source.path
    if source.is_table or holds_tables(path):
        return path
    raise InputError(
        f"This run reads feature vectors, but {path} "
        f"{'holds no table' if path.is_dir() else 'is not a table'}. "
        "Give a .csv, .tsv, .xlsx, .parquet, .npz or .mat file."
    )


@quietly()
def _labelled(examples: Examples, schema: VectorSchema) -> Examples:
    return with_outcome(examples, schema)


def _dtype(examples: Examples, schema: VectorSchema) -> str:
    has_offset = has_large_offset(examples.inputs(sample_rows(len(examples), examples.shape[0])))
    if examples.features:
        numbers = set(schema.feature_columns) - set(schema.categories)
        has_offset &= [name in numbers for name in examples.features]
    return "float64" if has_offset.any() else "float32"


def _without_counters(examples: Examples, schema: VectorSchema) -> Examples:
    """A run on unnamed columns takes all of a table's numbers, but for those that count rows."""
    if examples.shape == schema.shape or schema.numbered_places(examples.features):
        return examples
    store = examples.store[:, ~is_counter(examples.store, min_rows=2)]
    return replace(examples, store=store, features=())
