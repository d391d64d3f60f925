"""One way in for every source of data: a name, a path, a DataFrame, examples or a torch Dataset."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of, number_names
from pyro_dg.datasets.in_memory import is_torch_dataset, read_examples, read_torch_dataset
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.paths import existing, read_path, read_table_source
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.splitting.commas import domains_as_meant
from pyro_dg.datasets.storage.download import data_folder
from pyro_dg.datasets.tables.features.dataset import with_encoded_features
from pyro_dg.datasets.tables.names import folded, one_spelling, refuse_measurements
from pyro_dg.errors import InputError, unknown_name

_DOMAIN_SETTINGS = ("test_domains", "source_domains", "val_domains")


def load_data(
    source: Any, settings: DataSettings, *, data_dir: str | Path | None = None, seed: int = 0
) -> Dataset:
    """Read all of `source`. The same source, resolved settings and seed give the same examples.

    A named set's protocol fills in the settings that were not given. A name wins over a folder of
    that name, which can be given as `./name`.
    """
    folder = None if data_dir is None else Path(data_dir)
    dataset = _read(source, settings, folder, seed)
    if meant := domains_as_meant(dataset.settings, dataset.examples):
        # Read again, since what a reader learns from the sources depends on which they are.
        settings = settings.model_copy(update=meant)
        dataset = _read(source, settings, folder, seed)
    if settings.reader_version > 1:
        dataset = _with_one_spelling(dataset)
    examples = dataset.examples
    if not settings.labels_as_written:
        counts = np.bincount(examples.y[examples.is_labelled])
        refuse_measurements(examples.classes, counts, dataset.label_column)
    if settings.domain_by == "patient":
        dataset = _with_patients_as_domains(dataset)
    if examples.kind != "vector":
        return dataset
    is_named = isinstance(source, str | os.PathLike)
    return with_encoded_features(dataset, str(source) if is_named else "the data")


def _read(source: Any, settings: DataSettings, data_dir: Path | None, seed: int) -> Dataset:
    if isinstance(source, str) and source in NAMED:
        named = NAMED[source]
        given = settings.model_fields_set
        protocol = {name: value for name, value in named.protocol.items() if name not in given}
        return named.read(data_folder(data_dir), settings.model_copy(update=protocol), seed)
    if isinstance(source, str) and re.fullmatch(r"[\w-]*", source) and not os.path.exists(source):  # noqa: PTH110
        raise InputError(f"{unknown_name('data set', source, NAMED)} Or give an existing path.")
    if isinstance(source, str | os.PathLike):
        return read_path(existing(os.fspath(source)), settings)
    if isinstance(source, Examples):
        return read_examples(source, settings)
    if isinstance(source, pd.DataFrame):
        return read_table_source(source, settings)
    if is_torch_dataset(source):
        return read_torch_dataset(source, settings)
    raise InputError(
        f"Cannot read data from a {type(source).__name__}. Give a name, a path, a DataFrame, a "
        "torch Dataset (not its DataLoader), or from_arrays(x, y, domains)."
    )


def _with_one_spelling(dataset: Dataset) -> Dataset:
    """Merge the domains, and the groups, that differ in case or spacing, as a table's are."""
    examples, settings = dataset.examples, dataset.settings
    stripped = tuple(name.strip() for name in examples.domains)
    if stripped != examples.domains or _are_spelt_twice(stripped):
        spelt = one_spelling(names_of(examples.d, stripped).tolist(), "domain")
        d, domains = number_names(np.array(spelt))
        examples = replace(examples, d=d, domains=domains)
    if _are_spelt_twice(set(groups := examples.groups.tolist())):
        examples = replace(examples, groups=np.array(one_spelling(groups, "group")))
    known = {folded(name): name for name in examples.domains}
    named = {
        setting: tuple(n if n in examples.domains else known.get(folded(n), n) for n in names)
        for setting in _DOMAIN_SETTINGS
        if (names := getattr(settings, setting))
    }
    return replace(dataset, examples=examples, settings=settings.model_copy(update=named))


def _are_spelt_twice(names: Collection[str]) -> bool:
    return len(set(map(folded, names))) < len(names)


def _with_patients_as_domains(dataset: Dataset) -> Dataset:
    """Make each group a domain, and spell out the hospitals in the settings as their patients."""
    examples, settings = dataset.examples, dataset.settings
    d, patients = number_names(examples.groups)
    if not patients:
        return dataset

    def patients_of(name: str) -> list[str]:
        if name not in examples.domains:
            return [name]
        codes = np.unique(d[examples.d == examples.domains.index(name)])
        return [patients[code] for code in codes if code != UNKNOWN] or [name]

    spelt = {
        setting: tuple(
            dict.fromkeys(p for name in getattr(settings, setting) for p in patients_of(name))
        )
        for setting in _DOMAIN_SETTINGS
    }
    sources = tuple(p for p in spelt["source_domains"] if p not in spelt["test_domains"])
    spelt["source_domains"] = sources or spelt["source_domains"]
    examples = replace(examples, d=d, domains=patients)
    return replace(dataset, examples=examples, settings=settings.model_copy(update=spelt))
