"""Several places to predict at once. Each data set among them is a domain of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from pyro_dg.datasets.examples import Examples, names_of, number_names
from pyro_dg.datasets.reader import Reader
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.sources import Place
from pyro_dg.datasets.tables.names import SPLITS, folded
from pyro_dg.datasets.vectors.files import distinct_parts


def stream_by_source(places: list[Place], reader: Reader, schema: Schema) -> Iterator[Examples]:
    """An input that names no domain gets that of its table or folder, as in a folder of tables."""
    data_sets = [place.path for place in places if reader.is_data_set(place, schema)]
    domains = _domains(list(dict.fromkeys(data_sets)), schema) if len(places) > 1 else {}
    for domain, own in groupby(places, lambda place: domains.get(place.path, "")):
        for chunk in reader.stream(list(own), schema):
            names = names_of(chunk.d, chunk.domains)
            d, known = number_names(np.where(names == "", domain, names))
            yield replace(chunk, d=d, domains=known)


def _domains(paths: Sequence[Path], schema: Schema) -> dict[Path, str]:
    names = distinct_parts(paths)
    if len(set(map(folded, names))) < len(names) or any(map(Path.is_dir, paths)):
        names = list(map(str, paths))
    others = {*SPLITS, *map(folded, schema.classes)}
    has_one_parent = len({path.parent for path in paths}) == 1
    return {
        path: name
        for path, name in zip(paths, names, strict=True)
        if not (has_one_parent and folded(path.stem) in others)
    }
