"""From the columns that were read to a data set of vectors, and what is said of the choice."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from pyro_dg.console import log
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.splitting.splits import source_mask
from pyro_dg.datasets.tables.columns import loose
from pyro_dg.datasets.tables.features import leaks
from pyro_dg.datasets.tables.features.choosing import choose_features
from pyro_dg.datasets.tables.features.encoding import Encoder
from pyro_dg.datasets.tables.features.reading import read_features
from pyro_dg.datasets.tables.files import Source
from pyro_dg.errors import InputError, listed, unknown_name


def read_vectors(source: Source, settings: DataSettings) -> Dataset:
    """The features still need `with_encoded_features`, once the domains are final."""
    read = read_features(source, settings)
    known = [*read.examples.features, *read.left_out]
    if not settings.is_fitted:
        names = {loose(name) for name in known}
        for name in (*settings.feature_columns, *settings.category_columns):
            if known and loose(name) not in names:
                raise unknown_name("column", name, known)
        settings = settings.model_copy(update=read.learnt)
    return Dataset(read.examples, settings, label_column=read.label_column, left_out=read.left_out)


def with_encoded_features(dataset: Dataset, name: str) -> Dataset:
    """Choose the features and their categories on the sources, unless a run already has."""
    examples, settings, left_out = dataset.examples, dataset.settings, dataset.left_out
    if not settings.is_fitted:
        features, categories = settings.feature_columns, dict[str, tuple[str, ...]]()
        if examples.features:
            is_source = source_mask(examples, settings)
            sources = examples.take(is_source) if is_source.any() else examples
            features, categories, unfit = choose_features(sources, settings, name)
            left_out = left_out | unfit
            leaks.warn_of_leaking_features(sources, features)
        if not features and (examples.features or not examples.shape[0]):
            raise InputError(
                f"{name} has no column of numbers or categories. Left out: "
                f"{_by_reason(left_out) or 'nothing'}. If it lists images, name their column "
                "with --set path_column=NAME."
            )
        if dataset.label_column and not settings.label_column:
            leaks.warn_of_other_labels(features, dataset.label_column)
        settings = settings.model_copy(
            update={"feature_columns": features, "categories": categories}
        )
    encode = Encoder(settings, name)
    examples = encode(examples)
    encode.note()
    if encode.names and examples.features != encode.names:
        raise InputError(
            f"{name} has {examples.shape[0]} features without names, but {len(encode.names)} are "
            "named. Give the name of every column; in a .npz or .mat file, as 'feature_names'."
        )
    return replace(dataset, examples=examples, settings=settings, left_out=left_out)


def columns_in_words(summary: dict[str, Any]) -> dict[str, str]:
    """Lines on the label, the features and what was left out, from an `overview`."""
    lines = {}
    if summary["label_column"]:
        lines["Label"] = f"{summary['label_column']}, with the classes {listed(summary['classes'])}"
    if summary["features"]:
        categories = summary["categories"]
        lines["Features"] = listed(
            f"{name} ({len(categories[name])} categories)" if name in categories else name
            for name in summary["features"]
        )
    if summary["left_out"]:
        lines["Left out"] = _by_reason(summary["left_out"])
    return lines


def note_columns(summary: dict[str, Any]) -> None:
    for title, line in columns_in_words(summary).items():
        (log.warning if title == "Left out" else log.info)("%s: %s", title, line)


def _by_reason(left_out: dict[str, str]) -> str:
    names = defaultdict(list)
    for name, reason in left_out.items():
        names[reason].append(repr(name))
    return "; ".join(f"{listed(group)} ({reason})" for reason, group in names.items())
