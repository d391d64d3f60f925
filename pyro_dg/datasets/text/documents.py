"""Folders of .txt files, each of which is one text."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyro_dg.datasets.layouts.folders import named_like_classes, read_layout, with_groups
from pyro_dg.datasets.layouts.records import (
    Record,
    Unreadable,
    as_examples,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.sources import Place
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped
from pyro_dg.datasets.tables.columns import loose
from pyro_dg.datasets.text.schema import TEXT, TextSchema
from pyro_dg.datasets.vectors.files import holds_tables
from pyro_dg.errors import InputError
from pyro_dg.files import as_text

_FILES_SAMPLED = 20
_BYTES_SAMPLED = 2000


def are_documents(place: Place, schema: TextSchema) -> bool:
    """Whether the data is .txt files that are texts, and not tables."""
    files = _files(place)
    if any(file.folders for file in files):
        return True
    if not files or place.tables:
        return False
    header = re.split(r"[\t,;|]", _start(files[0]).partition("\n")[0])
    return set(map(loose, header)).isdisjoint(map(loose, schema.text_column or [TEXT])) and (
        schema.is_new_data or not (place.is_table or holds_tables(place.path))
    )


def hold_prose(place: Place) -> bool:
    """Whether its folders hold .txt files of words, where recordings would have numbers."""
    files = [file for file in _files(place) if file.folders]
    starts = "".join(map(_start, files[:: len(files) // _FILES_SAMPLED + 1]))
    return bool(files) and sum(map(str.isalpha, starts)) >= sum(map(str.isdigit, starts))


def read_documents(place: Place, schema: TextSchema) -> Collected:
    """A data set, with the labels and domains that its folders give."""
    collected = read_layout(place.path, _files(place), schema, place.skipped, "texts")
    return replace(_read(collected.items, schema, place.skipped), layout=collected.layout)


def read_new_documents(places: Sequence[Place], schema: TextSchema) -> Collected:
    """Inputs to predict, in any layout."""
    records = [r for place in places for r in named_like_classes(_files(place), schema, "")]
    return _read(records, schema, [])


def _files(place: Place) -> list[File]:
    return [file for file in place.files if file.suffix == ".txt"]


def _read(records: list[Record], schema: TextSchema, skipped: list[Skipped]) -> Collected:
    kept, texts, broken = [], [], []
    for record in with_groups(records, schema.group_pattern):
        try:
            texts.append(_text_of(record.file, schema.encoding))
            kept.append(record)
        except Unreadable as error:
            broken.append(Skipped(record.file.path, str(error)))
    if broken and not (schema.skip_unreadable and kept):
        raise unreadable_error(broken, "text")
    if broken:
        warn_of_skipped(broken, "text")
    examples = as_examples(np.empty((len(kept), 0), np.float32), kept, schema.kind)
    return Collected(replace(examples, texts=np.array(texts, object)), [*skipped, *broken])


def _text_of(file: File, encoding: str | None) -> str:
    try:
        with file.open() as stream:
            content = stream.read()
        text = content.decode(encoding) if encoding else as_text(content)
    except READ_ERRORS as error:
        raise Unreadable(f"not readable ({getattr(error, 'strerror', error)})") from error
    except UnicodeError as error:
        raise Unreadable(f"not text in {encoding}") from error
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Use a name such as cp1251.") from error
    if not text and content.strip(b"\xef\xbb\xbf\xff\xfe"):  # a byte order mark alone is a blank
        raise Unreadable("not text in Unicode or Windows-1252; name another with --set encoding=")
    return text


def _start(file: File) -> str:
    """Enough to tell words from numbers, in any encoding."""
    try:
        with file.open() as stream:
            return stream.read(_BYTES_SAMPLED).replace(b"\0", b"").decode(errors="ignore")
    except READ_ERRORS:
        return ""
