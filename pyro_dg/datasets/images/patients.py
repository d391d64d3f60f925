"""Which DICOM files show one patient. Their ids are compared, and never kept."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

import numpy as np

from pyro_dg.datasets.grouping.finding import joined_groups
from pyro_dg.datasets.images import dicom
from pyro_dg.datasets.images.files import ImageFiles
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.images.threads import in_threads
from pyro_dg.datasets.layouts.records import Record, with_strata
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.storage.suffixes import IMAGE_SUFFIXES

_NO_ID = -1
_PLACEHOLDER = re.compile(
    r"(?i)[\W_0x]*|n/?a|none|null|id|patient ?(id)?"
    r"|(anon|unknown|remov|redact|de-?id|no.?id|dummy)[a-z]*([\W_]*(patient|id|0+))*"
)


def with_patients(images: ImageFiles, schema: ImageSchema) -> ImageFiles:
    """Join the groups of a data set that share a patient, and give one to each scan without.

    A new group is named by a digest of its first file, so two data sets share no name by chance.
    """
    records, files = images.items, images.files
    if not _may_have_ids(files, schema):
        return images

    def fill(firsts: np.ndarray) -> None:
        firsts[:] = _first_rows(files, schema.group_tags)

    shape = len(schema.group_tags), len(files)
    firsts = images.cached(f"patients by {schema.group_tags}", schema, shape, np.int32, fill)
    stratified = with_strata(records, schema)
    patients = _first_known([_if_telling(column, stratified) for column in firsts])

    names = {first: _named(files[first]) for first in set(patients.tolist()) - {_NO_ID}}
    found = np.array([names.get(first, "") for first in patients.tolist()])
    groups = joined_groups(np.array([record.group for record in records]), found).tolist()
    records = [record._replace(group=group) for record, group in zip(records, groups, strict=True)]
    return replace(images, items=records)


def inputs_with_patients(records: list[Record], schema: ImageSchema) -> list[Record]:
    """An input without a group gets its patient's, named by their first file."""
    files = [record.file for record in records]
    if all(record.group for record in records) or not _may_have_ids(files, schema):
        return records
    patients = _first_known(list(_first_rows(files, schema.group_tags))).tolist()
    return [
        record if record.group or first == _NO_ID else record._replace(group=files[first].path)
        for record, first in zip(records, patients, strict=True)
    ]


def _may_have_ids(files: list[File], schema: ImageSchema) -> bool:
    return bool(schema.group_tags) and any(file.suffix not in IMAGE_SUFFIXES for file in files)


def _first_rows(files: list[File], tags: Sequence[str]) -> np.ndarray:
    """[tags, files]: the first file that has the same value."""
    values: dict[int, list[str]] = {}

    def read(row: int) -> None:
        if files[row].suffix not in IMAGE_SUFFIXES:
            values[row] = dicom.tag_values(files[row], tags)

    in_threads(read, len(files), "Looking for patients")
    firsts = np.full((len(tags), len(files)), _NO_ID)
    seen: dict[tuple[int, str], int] = {}
    for row in sorted(values):
        for tag, value in enumerate(values[row]):
            if not _PLACEHOLDER.fullmatch(value):
                firsts[tag, row] = seen.setdefault((tag, value), row)
    return firsts


def _if_telling(firsts: np.ndarray, records: list[Record]) -> np.ndarray:
    """Without the values that an anonymiser wrote into all files of a class or of a domain."""
    by_class, by_domain = defaultdict(set), defaultdict(set)
    for first, record in zip(firsts.tolist(), records, strict=True):
        if first != _NO_ID:
            by_class[record.label].add(first)
            by_domain[record.domain].add(first)
    if all(len(values) == 1 for values in by_class.values()):
        return np.full_like(firsts, _NO_ID)
    telling = [first for values in by_domain.values() if len(values) > 1 for first in values]
    return np.where(np.isin(firsts, telling), firsts, _NO_ID)


def _first_known(columns: list[np.ndarray]) -> np.ndarray:
    return np.select([column != _NO_ID for column in columns], columns, _NO_ID)


def _named(file: File) -> str:
    """In letters, since numbered names may be taken for each site's own numbering."""
    with file.open() as stream:
        digest = hashlib.sha256(stream.read()).digest()
    return "patient " + "".join(ascii_lowercase[byte % 26] for byte in digest[:12])
