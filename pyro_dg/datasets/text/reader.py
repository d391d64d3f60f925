"""Texts in a table's column, in .txt files or in memory, with any other features of their rows."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from pyro_dg.console import log, quietly
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.items import Items
from pyro_dg.datasets.reader import Collected, Reader, sources_among
from pyro_dg.datasets.sources import Place, Source, Values
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.tables.cells import is_missing
from pyro_dg.datasets.tables.files import FRAME_NAME, TableSource
from pyro_dg.datasets.tables.names import Spelling, folded
from pyro_dg.datasets.text import documents, strings
from pyro_dg.datasets.text.columns import TextColumns
from pyro_dg.datasets.text.encoder import SentenceEncoder
from pyro_dg.datasets.text.schema import TextSchema, TextSettings, feature_names, with_text_as_one
from pyro_dg.datasets.traits import Traits
from pyro_dg.datasets.vectors.encoding import Encoder
from pyro_dg.datasets.vectors.feature_columns import FeatureColumns
from pyro_dg.datasets.vectors.files import holds_tables
from pyro_dg.datasets.vectors.in_memory import with_named_columns
from pyro_dg.datasets.vectors.part import words_of
from pyro_dg.datasets.vectors.reader import NoFeatures, VectorReader, rows_of
from pyro_dg.errors import InputError, listed
from pyro_dg.files import without_folders

_TABLES = VectorReader()
_E5 = re.compile(r"(?i)\be5-")


class TextReader(Reader[TextSchema]):
    """Collected examples have their `texts` beside a store of the other columns."""

    plural = "texts"
    settings = TextSettings
    has_features = True
    schema = TextSchema

    def describe(self, schema: TextSchema) -> str:
        others = " with other features" if schema.other_columns else ""
        return f"texts{others}, encoded by {without_folders(schema.text_encoder)}"

    def traits(self, inputs: np.ndarray) -> np.ndarray:
        return _TABLES.traits(inputs)

    def trait_names(self, shape: Shape, features: Sequence[str]) -> list[str]:
        return _TABLES.trait_names(shape, features)

    def named_traits(self, inputs: np.ndarray, schema: TextSchema) -> Traits:
        table = FeatureColumns(with_text_as_one(schema))
        columns, start = table.values(inputs), table.starts[-1]
        names = [*schema.other_columns, *feature_names(schema)[start:]]
        return Traits(names, np.c_[columns.values[:, :-1], inputs[:, start:]], columns.levels)

    def claims(self, source: Source, draft: TextSchema) -> bool:
        """Folders of prose, and a table that has text but no other feature."""
        if draft.text_column:
            return True
        if isinstance(source, Place) and not (source.is_table or holds_tables(source.path)):
            return documents.hold_prose(source)
        try:
            with quietly():
                if not isinstance(source, Items) and _first_look(source, draft).likely():
                    as_table = draft.updated(kind="vector")
                    collected = _TABLES.collect_to_fit(source, as_table)
                    _TABLES.fit(collected, as_table, SplitSettings.model_validate({}))
        except InputError as error:  # any other is for the reader of tables to raise
            return isinstance(error, NoFeatures)
        return False

    def from_array(self, x: Any, first_row: int = 0) -> Examples:
        if isinstance(x, pd.DataFrame):
            return replace(_TABLES.from_array(x, first_row), kind="text")
        return strings.examples_of(x, first_row)

    def open_inputs(self, inputs: Any) -> Source | list[Place] | Values:
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
        are_texts = isinstance(inputs, str | list | tuple) and not strings.are_paths(inputs)
        return Values(inputs) if are_texts else super().open_inputs(inputs)

    def collect(self, source: Source, schema: TextSchema) -> Collected:
        if isinstance(source, Items):
            raise InputError("Texts are not read from a Dataset. Give from_arrays(texts, y).")
        if isinstance(source, Examples) and source.texts is not None:
            return Collected(source)
        if isinstance(source, Place) and documents.are_documents(source, schema):
            return documents.read_documents(source, schema)
        names = _first_look(source, schema).chosen()
        source = replace(source, kind="vector") if isinstance(source, Examples) else source
        collect = _TABLES.collect if schema.shape else _TABLES.collect_to_fit
        collected = collect(source, schema.as_table(names))
        collected.settled["text_column"] = names
        return replace(collected, items=_with_texts_apart(collected.items, names))

    def collect_files(self, source: Place | pd.DataFrame, schema: TextSchema) -> Collected:
        return self.collect(source, schema)

    def fit(self, collected: Collected, draft: TextSchema, split: SplitSettings) -> TextSchema:
        """Choose the other features as for any table, and note which encoder it is."""
        _require_texts(collected, sources_among(collected.items, draft, split), draft)
        named = tuple(name for name in draft.feature_columns if name not in draft.text_column)
        schema = draft.updated(feature_columns=(), shape=(0,))
        if named or not draft.feature_columns:
            with suppress(NoFeatures):
                fitted = _TABLES.fit(collected, draft.updated(feature_columns=named), split)
                schema = cast(TextSchema, fitted)
        if draft.text_prefix is None:
            schema = schema.updated(text_prefix="query: " if _E5.search(draft.text_encoder) else "")
        encoder = SentenceEncoder(schema)
        return schema.updated(
            other_columns=schema.feature_columns,
            feature_columns=(*schema.feature_columns, *draft.text_column),
            shape=(schema.shape[0] + encoder.width,),
            **encoder.record(),
        )

    def transform(self, collected: Collected, schema: TextSchema) -> Examples:
        examples = collected.items
        if examples.digests is not None:
            return examples
        others = np.empty((len(examples), 0), schema.dtype)
        if schema.other_columns:
            if not examples.features:
                raise InputError(
                    f"This run reads {listed(schema.other_columns)} beside the text. Give a table "
                    f"with the columns {listed(schema.feature_columns)}."
                )
            encode = Encoder(schema.of_others, collected.name)
            others = encode(examples).inputs()
            encode.note()
        store = np.full((len(examples), *schema.shape), np.nan, schema.dtype)
        store[:, : others.shape[1]] = others
        if (is_filled := ~_are_blank(examples.texts)).any():
            store[is_filled, others.shape[1] :] = SentenceEncoder(schema)(examples.texts[is_filled])
        digests = np.array(list(map(_digest, examples.texts, others)), object)
        examples = examples.with_inputs(store, schema.kind)
        return replace(examples, features=feature_names(schema), levels={}, digests=digests)

    def is_data_set(self, place: Place, schema: TextSchema) -> bool:
        is_one_text = place.is_table and documents.are_documents(place, schema)
        return not is_one_text and super().is_data_set(place, schema)

    def stream_places(self, places: list[Place], schema: TextSchema) -> Iterator[Examples]:
        for are_documents, own in groupby(places, lambda p: documents.are_documents(p, schema)):
            if are_documents:
                yield from self.in_chunks(documents.read_new_documents(list(own), schema), schema)
            else:
                yield from self._stream_tables(list(map(_table_of, own)), schema)

    def stream_frame(self, frame: pd.DataFrame, schema: TextSchema) -> Iterator[Examples]:
        return self._stream_tables([frame], schema)

    def stream_items(self, items: Items, schema: TextSchema) -> Iterator[Examples]:
        return self.in_chunks(self.collect(items, schema), schema)

    def stream_examples(
        self, examples: Examples, schema: TextSchema, name: str
    ) -> Iterator[Examples]:
        return self.in_chunks(self.collect(examples, schema), schema)

    def stream_values(self, values: Any, schema: TextSchema) -> Iterator[Examples]:
        # A Series is a column of texts, unless it is a row with the run's columns as its index.
        is_column = (
            isinstance(values, pd.Series) and not values.index.isin(schema.text_column).any()
        )
        if not is_column and (frame := with_named_columns(values, schema)) is not None:
            return self.stream_frame(frame, schema)
        return super().stream_values(values, schema)

    def _stream_tables(self, tables: list[TableSource], schema: TextSchema) -> Iterator[Examples]:
        spellings = {"domain": Spelling(schema), "group": Spelling(schema)}
        for table in tables:
            name = str(table) if isinstance(table, Path) else FRAME_NAME
            names = TextColumns(table, schema).chosen()
            for rows in rows_of(table, schema.as_table(names), spellings):
                collected = Collected(_with_texts_apart(rows, names), name=name)
                yield from self.in_chunks(collected, schema)


def _table_of(place: Place) -> Path:
    if not (place.is_table or holds_tables(place.path)):
        raise InputError(f"{place.path} holds no texts. Give .txt files, or a table with texts.")
    return place.path


def _first_look(source: Place | pd.DataFrame | Examples, schema: TextSchema) -> TextColumns:
    return TextColumns(_table_of(source) if isinstance(source, Place) else source, schema)


def _with_texts_apart(examples: Examples, names: tuple[str, ...]) -> Examples:
    """The texts of several columns become the lines of one."""
    columns = []
    for name in names:
        codes, words = words_of(examples, examples.features.index(name))
        columns.append(np.array(["" if is_missing(w) else w for w in words], object)[codes])
    texts = np.array(["\n".join(filter(None, row)) for row in zip(*columns, strict=True)], object)
    kept = [place for place, name in enumerate(examples.features) if name not in names]
    return replace(
        examples,
        store=examples.store[:, kept],
        features=tuple(examples.features[place] for place in kept),
        texts=texts[examples.rows],
    )


def _are_blank(texts: np.ndarray) -> np.ndarray:
    return np.array([not text.strip() for text in texts], bool)


def _require_texts(collected: Collected, sources: Examples, draft: TextSchema) -> None:
    assert sources.texts is not None
    where = (
        f"The column {listed(map(repr, draft.text_column))}" if draft.text_column else "The text"
    )
    if (is_blank := _are_blank(sources.texts)).all():
        raise InputError(
            f"{where} of {collected.name} is empty for all examples that would train. Fill in the "
            "texts, or name the column that holds them with --set text_column=NAME."
        )
    if is_blank.any():
        log.warning(f"{where} is empty for {is_blank.sum():,} of {len(sources):,} source examples.")


def _digest(text: str, others: np.ndarray) -> bytes:
    return hashlib.sha256(others.tobytes() + folded(text).encode(errors="replace")).digest()
