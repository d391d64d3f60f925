"""Feature vectors in tables, in a folder of these, or in memory."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.console import quietly
from pyro_dg.datasets.arrays import as_numpy, by_rank, is_sparse
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.grouping.finding import with_found_groups
from pyro_dg.datasets.labels.classes import with_classes
from pyro_dg.datasets.overview import by_reason
from pyro_dg.datasets.reader import CHUNK, Collected, Reader
from pyro_dg.datasets.sources import Place, Source, is_table
from pyro_dg.datasets.splitting.domains import resolved
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.sources import source_mask
from pyro_dg.datasets.tables.columns import loose
from pyro_dg.datasets.tables.counters import is_counter
from pyro_dg.datasets.tables.files import FRAME_NAME, TableSource
from pyro_dg.datasets.tables.names import Spelling
from pyro_dg.datasets.vectors import leaks
from pyro_dg.datasets.vectors.choosing import choose_features
from pyro_dg.datasets.vectors.encoding import Encoder, input_names
from pyro_dg.datasets.vectors.files import read_features, read_parts
from pyro_dg.datasets.vectors.in_tables import known_features, possible_features
from pyro_dg.datasets.vectors.part import coded
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.errors import InputError, unknown_name


class VectorReader(Reader[VectorSchema]):
    schema = VectorSchema

    def claims(self, source: Source, draft: VectorSchema) -> bool:
        """Any table or array that no other kind has claimed."""
        if isinstance(source, Place):
            return source.is_table or bool(source.tables)
        return not isinstance(source, Examples)

    def from_array(self, x: Any, first_row: int = 0) -> Examples:
        x, levels = _with_text_as_codes(x) if isinstance(x, pd.DataFrame) else (x, {})
        columns = tuple(getattr(x, "columns", ()))
        is_named = all(isinstance(column, str) for column in columns)
        return replace(by_rank(x, first_row), features=columns if is_named else (), levels=levels)

    def collect_files(self, source: Place | pd.DataFrame, schema: VectorSchema) -> Collected:
        return read_features(_tables_of(source), schema, known_features)

    def collect_to_fit(self, source: Source, draft: VectorSchema) -> Collected:
        if not isinstance(source, Place | pd.DataFrame):
            return with_found_groups(self.collect(source, draft), draft)
        collected = read_features(_tables_of(source), draft, possible_features)
        known = [*collected.items.features, *collected.left_out]
        names = set(map(loose, known))
        for name in (*draft.feature_columns, *draft.category_columns):
            if known and loose(name) not in names:
                raise unknown_name("column", name, known)
        return with_found_groups(collected, draft)

    def fit(self, collected: Collected, draft: VectorSchema, split: SplitSettings) -> VectorSchema:
        """Choose the features and their categories."""
        examples, name, schema = collected.items, collected.name, draft
        if examples.features:
            sources = _sources(examples, draft, split)
            features, categories, unfit = choose_features(sources, draft, name, collected.left_out)
            schema = draft.updated(feature_columns=features, categories=categories)
            collected.left_out.update(unfit)
        names = input_names(schema)
        if not names and (examples.features or not examples.shape[0]):
            raise InputError(
                f"{name} has no column of numbers or categories. Left out: "
                f"{by_reason(collected.left_out) or 'nothing'}. If it lists images, name their "
                "column with --set path_column=NAME, and any features in feature_columns."
            )
        if names and not examples.features and examples.shape[0] not in (0, len(names)):
            raise InputError(
                f"{name} has {examples.shape[0]} features without names, but {len(names)} are "
                "named. Give the name of every column; in a .npz or .mat file, as 'feature_names'."
            )
        if collected.label_column and not draft.label_column:
            leaks.require_one_label(schema.feature_columns, collected.label_column)
        return schema.updated(shape=(len(names),) if names else examples.shape)

    def transform(self, collected: Collected, schema: VectorSchema) -> Examples:
        encode = Encoder(schema, collected.name)
        examples = encode(collected.items)
        encode.note()
        return examples

    def stream_places(self, places: list[Place], schema: VectorSchema) -> Iterator[Examples]:
        return self._stream_tables(list(map(_tables_of, places)), schema)

    def stream_frame(self, frame: pd.DataFrame, schema: VectorSchema) -> Iterator[Examples]:
        # A run on unnamed columns takes just as many as they come, whatever they are called.
        if not schema.feature_columns and frame.shape[1:] == schema.shape:
            return self.stream_array(as_numpy(frame, "the inputs"), schema)
        return self._stream_tables([frame], schema)

    def stream_examples(
        self, examples: Examples, schema: VectorSchema, name: str
    ) -> Iterator[Examples]:
        """Columns that have all been renamed go by their positions."""
        is_renamed = examples.features and not Encoder(schema, name).knows_any(examples.features)
        if is_renamed and examples.shape == schema.shape:
            return examples.in_chunks(CHUNK)
        return super().stream_examples(examples, schema, name)

    def stream_values(self, values: Any, schema: VectorSchema) -> Iterator[Examples]:
        if (frame := _with_named_columns(values)) is not None:
            return self.stream_frame(frame, schema)
        array = values.tocsr() if is_sparse(values) else as_numpy(values, "the inputs")
        is_one = array.shape == schema.shape
        return self.stream_array(array.reshape(1, -1) if is_one else array, schema)

    def in_words(self, kind: str, shape: Shape) -> str:
        return f"vectors of {shape[0]} features"

    def _stream_tables(self, tables: list[TableSource], schema: VectorSchema) -> Iterator[Examples]:
        spellings = {"domain": Spelling(schema), "group": Spelling(schema)}
        for table in tables:
            name = str(table) if isinstance(table, Path) else FRAME_NAME
            encode = Encoder(schema, name)
            for part in read_parts(table, schema, known_features):
                y = part.column("label")
                d, groups = (spell(part.column(role)) for role, spell in spellings.items())
                paths = part.column("path")
                examples = Examples.from_names(
                    part.values, "vector", labels=y, domains=d, groups=groups, paths=paths
                )
                examples = replace(examples, features=part.origin.features, levels=part.levels)
                if examples.features and not schema.feature_columns:
                    examples = _without_counters(examples, schema.shape)
                yield from self.of_shape(encode(examples), schema, name).in_chunks(CHUNK)
            encode.note()


def _tables_of(source: Place | pd.DataFrame) -> TableSource:
    if isinstance(source, pd.DataFrame):
        return source
    path = source.path
    if source.is_table or (path.is_dir() and any(map(is_table, path.iterdir()))):
        return path
    raise InputError(
        f"This run reads feature vectors, but {path} "
        f"{'holds no table' if path.is_dir() else 'is not a table'}. "
        "Give a .csv, .tsv, .xlsx, .parquet, .npz or .mat file."
    )


@quietly()  # the spellings that are merged are named once the examples are made
def _sources(examples: Examples, schema: VectorSchema, split: SplitSettings) -> Examples:
    examples, split = resolved(
        schema.with_one_spelling(with_classes(examples, schema)), split, schema.domain_by
    )
    is_source = source_mask(examples, split)
    return examples.take(is_source) if is_source.any() else examples


def _without_counters(examples: Examples, shape: Shape) -> Examples:
    """A run on unnamed columns takes all of a table's numbers, but for those that count rows."""
    if examples.shape == shape:
        return examples
    store = examples.store[:, ~is_counter(examples.store, min_rows=2)]
    return replace(examples, store=store, features=())


def _with_text_as_codes(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """Which of these columns hold categories is decided once the sources are known."""
    levels, numbers = {}, frame.copy(deep=False)
    for place, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
            continue
        column = frame.iloc[:, place]
        with suppress(TypeError, ValueError):
            if dtype.kind not in "mM":
                numbers.isetitem(place, column.to_numpy(float, na_value=np.nan))
                continue
        codes, levels[str(name)] = coded(column)
        numbers.isetitem(place, codes)
    return numbers.rename(columns=str) if levels else numbers, levels


def _with_named_columns(inputs: Any) -> pd.DataFrame | None:
    """`inputs` as a DataFrame, if its columns have names."""
    if isinstance(inputs, pd.Series):
        inputs = inputs.to_dict() if any(isinstance(name, str) for name in inputs.index) else None
    if isinstance(inputs, Mapping):
        is_one_row = not any(map(pd.api.types.is_list_like, inputs.values()))
        inputs = [inputs] if is_one_row else dict(inputs)
    elif hasattr(inputs, "to_pandas"):  # Polars, Arrow
        inputs = inputs.to_pandas()
    is_records = isinstance(inputs, list | tuple) and inputs
    if is_records and isinstance(inputs[0], Mapping | pd.Series):
        inputs = [dict(row) for row in inputs]
    elif isinstance(inputs, np.ndarray | np.void) and inputs.dtype.names:
        inputs = np.atleast_1d(inputs)
    elif not isinstance(inputs, pd.DataFrame | dict):
        return None
    try:
        return pd.DataFrame(inputs)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The inputs are no table ({error}). Give columns of one length."
        ) from None
