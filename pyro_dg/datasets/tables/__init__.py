"""Manifests that list images, and tables of feature vectors."""

from pyro_dg.datasets.tables.features import read_features
from pyro_dg.datasets.tables.formats import TABLE_SUFFIXES
from pyro_dg.datasets.tables.frames import read_table
from pyro_dg.datasets.tables.manifest import ManifestRow, is_manifest, read_manifest
from pyro_dg.datasets.tables.settings import TableSettings

__all__ = [
    "TABLE_SUFFIXES",
    "ManifestRow",
    "TableSettings",
    "is_manifest",
    "read_features",
    "read_manifest",
    "read_table",
]
