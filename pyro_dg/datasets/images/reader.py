"""Images in folders, zips, split lists and manifests, or in memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from pyro_dg.console import quietly
from pyro_dg.datasets.arrays import as_numpy, by_position, by_rank
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.images import in_memory, pixels
from pyro_dg.datasets.images.decoding import is_image, keep_images, refusal
from pyro_dg.datasets.images.files import ImageFiles, decode_all, decode_in_chunks, with_headers
from pyro_dg.datasets.images.fitting import fit_files
from pyro_dg.datasets.images.patients import inputs_with_patients, with_patients
from pyro_dg.datasets.images.schema import ImageSchema, ImageSettings
from pyro_dg.datasets.images.split_lists import is_split_list, read_split_lists
from pyro_dg.datasets.items import Items
from pyro_dg.datasets.layouts.folders import (
    named_like_classes,
    read_layout,
    with_groups,
    without_second_copies,
)
from pyro_dg.datasets.layouts.manifest import is_manifest, read_manifest
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.reader import CHUNK, Collected, Reader
from pyro_dg.datasets.sources import Place, Source, is_table, table_in
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.files import FRAME_NAME, TableSource
from pyro_dg.errors import InputError


class _Converted(Collected):
    """Examples that have their size and window already."""


class ImageReader(Reader[ImageSchema]):
    plural = "images"
    settings = ImageSettings
    schema = ImageSchema

    def describe(self, schema: ImageSchema) -> str:
        channels, height, width = schema.shape
        if schema.window:
            window = ", window {:g} to {:g}".format(*schema.window)
        else:
            window = ", each in its own window" if schema.window_per_image else ""
        images = {1: "grey images", 3: "colour images"}.get(channels, f"images of {channels} bands")
        return f"{images}, read at {width}x{height}{window}"

    def traits(self, inputs: np.ndarray) -> np.ndarray:
        grey = inputs.mean(1, dtype=np.float32)
        # Blur lowers the second differences of an edge, and keeps the sum of its first ones.
        first, second = (
            sum(np.abs(np.diff(grey, order, axis)).sum((1, 2)) for axis in (1, 2)) + 1
            for order in (1, 2)
        )
        return np.c_[inputs.mean((2, 3), np.float32), np.log1p(grey.std((1, 2))), second / first]

    def trait_names(self, shape: Shape, features: Sequence[str]) -> list[str]:
        bands = [f"channel {number}" for number in range(1, shape[0] + 1)]
        channels = {1: ["brightness"], 3: ["red", "green", "blue"]}.get(shape[0], bands)
        return [*channels, "contrast", "sharpness"]

    def claims(self, source: Source, draft: ImageSchema) -> bool:
        if isinstance(source, Items):
            x = source.first_input
            return isinstance(x, Image.Image) or as_numpy(x, "x").ndim > 1
        if (table := table_in(source)) is not None:
            return is_manifest(table, draft, to_train=True)
        if not isinstance(source, Place):
            return False
        # Pictures that lie beside tables, such as plots, are not the data.
        has_tables = bool(source.tables)
        return (
            any(is_image(file) for file in source.files if file.folders or not has_tables)
            or (source.path.is_dir() and any(map(is_split_list, source.files)))
            or bool(_manifests_in(source, draft))
        )

    def from_array(self, x: Any, first_row: int = 0) -> Examples:
        return by_rank(x, first_row)

    def collect_files(self, source: Place | pd.DataFrame, schema: ImageSchema) -> Collected:
        table = table_in(source)
        collected = _in_folders(source, schema) if table is None else _listed(table, schema)
        records = with_groups(collected.items, schema.group_pattern)
        return with_patients(with_headers(replace(collected, items=records), schema), schema)

    def collect_items(self, items: Items, schema: ImageSchema) -> Collected:
        examples = self.copied(items, schema)
        if isinstance(items.first_input, Image.Image) and not (schema.channels or schema.bands):
            pictures = (image.transpose(1, 2, 0) for image in examples.store)
            if not any(map(pixels.has_colour, pictures)):
                examples = replace(examples, store=examples.store[:, :1])
        return _Converted(examples)

    def copied(self, items: Items, schema: ImageSchema) -> Examples:
        flags: dict[int, str] = {}

        def convert(x: Any, index: int, first: Shape) -> np.ndarray:
            if isinstance(x, Image.Image):
                row, flags[index] = in_memory.from_item(x, index, schema.shape or first, schema)
                return row
            one = self.of_kind(by_rank(as_numpy(x, "x")[None], index), schema, "the Dataset")
            shape = schema.shape or in_memory.wanted_shape(one.shape, schema)
            return in_memory.from_arrays(one.store, shape, schema)[0]

        examples = items.copied(convert, schema)
        origins = [origin.held or origin for origin in items.origins]
        flags |= in_memory.checked_image_folder(origins, schema)
        return in_memory.flagged(examples, flags)

    def fit(self, collected: Collected, draft: ImageSchema, split: SplitSettings) -> ImageSchema:
        """Images in memory keep their shape, square or not, unless the settings give another."""
        if isinstance(collected, ImageFiles):
            return fit_files(collected, draft, split)
        channels, height, width = shape = in_memory.wanted_shape(collected.items.shape, draft)
        has_side = height == width and pixels.SMALLEST_SIDE <= height <= pixels.LARGEST_SIDE
        return draft.updated(
            image_size=height if has_side else None, channels=channels, shape=shape
        )

    def transform(self, collected: Collected, schema: ImageSchema) -> Examples:
        if isinstance(collected, ImageFiles):
            return decode_all(collected, schema)
        examples = collected.items
        if isinstance(collected, _Converted):
            return examples
        return replace(examples, store=in_memory.from_arrays(examples.store, schema.shape, schema))

    def stream_places(self, places: list[Place], schema: ImageSchema) -> Iterator[Examples]:
        records = [r for place in places for r in _new_records(place, schema, len(places) > 1)]
        return _streamed(records, schema)

    def stream_frame(self, frame: pd.DataFrame, schema: ImageSchema) -> Iterator[Examples]:
        if frame.shape == schema.shape[1:] and not is_manifest(frame, schema):
            return self.stream_values(frame, schema)
        return _streamed(_listed(frame, schema).items, schema)

    def stream_items(self, items: Items, schema: ImageSchema) -> Iterator[Examples]:
        return self.copied(items, schema).in_chunks(CHUNK)

    def stream_examples(
        self, examples: Examples, schema: ImageSchema, name: str
    ) -> Iterator[Examples]:
        for part in self.of_kind(examples, schema, name).in_chunks(CHUNK):
            yield self.transform(Collected(part.with_inputs(part.inputs())), schema)

    def stream_values(self, values: Any, schema: ImageSchema) -> Iterator[Examples]:
        images = values if isinstance(values, list | tuple) else [values]
        if not (images and all(isinstance(image, Image.Image) for image in images)):
            array = as_numpy(values, "the inputs")
            is_one = in_memory.is_one_image(array, schema.shape)
            yield from self.stream_array(array[None] if is_one else array, schema)
            return
        for start in range(0, len(images), CHUNK):
            part = images[start : start + CHUNK]
            x, flags = zip(
                *(in_memory.from_pil(i, schema.shape, schema) for i in part), strict=True
            )
            examples = by_position(np.stack(x), schema.kind, start)
            yield in_memory.flagged(examples, dict(enumerate(flags)))

    def in_words(self, shape: Shape) -> str:
        return "images"


def _streamed(records: list[Record], schema: ImageSchema) -> Iterator[Examples]:
    records = with_groups(records, schema.group_pattern)
    return decode_in_chunks(inputs_with_patients(records, schema), schema)


def _listed(table: TableSource, schema: ImageSchema) -> Collected:
    if not is_manifest(table, schema):
        raise InputError(
            f"This run reads images, but {table if isinstance(table, Path) else FRAME_NAME} does "
            "not list any. Give image files, or a manifest with a column named path."
        )
    return read_manifest(table, schema)


def _in_folders(place: Place, schema: ImageSchema) -> Collected:
    path, files, skipped = place.path, place.files, place.skipped
    lists = [file for file in files if is_split_list(file)]
    images = keep_images([file for file in files if not is_split_list(file)], skipped)
    if lists and (path.is_dir() or images):
        return Collected(read_split_lists(path, lists, images, skipped), skipped)
    manifests = _manifests_in(place, schema)
    if manifests and len({image.folders for image in images} - {()}) <= 1:
        raise InputError(
            f"{path} has no class folders, but {manifests[0].name} lists images. "
            f"Give that as the data: {manifests[0]}"
        )
    if not images or images[0].path == str(path):
        advice = refusal(images[0]) if images else None
        raise InputError(f"{path} is {advice}.") if advice else place.unreadable()
    collected = read_layout(path, schema.without_masks(images, skipped), schema, skipped, "images")
    if not (schema.shape or schema.folders):
        for manifest in manifests:
            _require_agreement(manifest, collected.items, schema)
    return collected


def _require_agreement(manifest: Path, records: list[Record], schema: ImageSchema) -> None:
    """To pass over a manifest that knows more than the folders would lose patients or labels."""
    try:
        with quietly():
            listed = read_manifest(manifest, schema.for_inputs()).items
    except InputError:
        return
    by_path = {os.path.abspath(record.file.path): record for record in records}  # noqa: PTH100
    pairs = [(r, own) for r in listed if (own := by_path.get(os.path.abspath(r.file.path)))]  # noqa: PTH100
    for role in Record._fields[1:]:
        names = {(name, getattr(own, role)) for r, own in pairs if (name := getattr(r, role))}
        if len(names) > len({own for _, own in names}):
            raise InputError(
                f"{manifest.name} gives these images {role}s that their folders do not show. Give "
                f"it as the data: {manifest}. To go by the folders, name their levels, as in "
                f"--set folders={'domain,' * bool(records[0].domain)}class."
            )


def _manifests_in(place: Place, schema: ImageSchema) -> list[Path]:
    manifests = []
    for table in place.tables:
        with suppress(InputError):  # A table that merely lies beside the images may hold anything.
            manifests += [table] * is_manifest(table, schema)
    return manifests


def _new_records(place: Place, schema: ImageSchema, is_one_of_several: bool) -> list[Record]:
    path = place.path
    if is_table(path):
        return _listed(path, schema).items
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return [Record(File.at(path))]
    if images := without_second_copies(keep_images(place.files, []), []):
        site = str(path) if is_one_of_several else ""
        return named_like_classes(schema.without_masks(images, []), schema, site)
    raise InputError(f"{path} holds no images. Give PNG, JPEG, TIFF or DICOM files, or a folder.")
