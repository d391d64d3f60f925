"""Making sense of a user's own copy of a published data set."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, names_of, number_names
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.vectors.files import read_features
from pyro_dg.datasets.vectors.in_tables import possible_features
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.errors import MissingData


def note_counts(title: str, found: Mapping[str, int], full: Mapping[str, int]) -> None:
    """Say how a copy differs from the published set, since its results will differ too."""
    differences = [
        f"{name} has {found.get(name, 0):,} of {count:,}"
        for name, count in full.items()
        if found.get(name, 0) != count
    ]
    if differences:
        log.info("This copy of %s differs from the full set: %s.", title, "; ".join(differences))


def domain_counts(collected: Collected) -> Counter[str]:
    if isinstance(items := collected.items, Examples):
        return Counter(names_of(items.d, items.domains).tolist())
    return Counter(record.domain for record in items)


def usual_name(domain: str, by_start: Mapping[str, str]) -> str:
    """The name under which a domain is known, found by how this copy's name for it starts."""
    folded = domain.casefold()
    return next((name for start, name in by_start.items() if folded.startswith(start)), domain)


def read_feature_files(
    root: Path,
    places: tuple[str, ...],
    schema: VectorSchema,
    by_start: Mapping[str, str],
    need: str,
) -> Collected:
    """Read the first of `places` that holds .mat files, one for each domain."""
    folders = [folder for folder in find(root, *places) if any(folder.glob("*.mat"))]
    if not folders:
        raise missing(root / places[0], need)
    collected = read_features(folders[0], schema, possible_features)
    examples = collected.items
    names = tuple(usual_name(domain, by_start) for domain in examples.domains)
    d, domains = number_names(names_of(examples.d, names))
    return replace(collected, items=replace(examples, d=d, domains=domains))


def missing(folder: Path, need: str) -> MissingData:
    return MissingData(
        f"The data is not in {folder}, and it has no download that can be checked. Put there "
        f"{need}. Or point --data-dir or PYRO_DG_DATA at a folder that holds {folder.name}/."
    )
