"""The domains that the settings name, as the data names them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import accumulate

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of, number_names
from pyro_dg.datasets.splitting.leaks import are_numbered_by_domain
from pyro_dg.datasets.splitting.settings import DOMAIN_SETTINGS, GroupScope, SplitSettings
from pyro_dg.datasets.tables.names import folded

Names = tuple[str, ...]


def renamed(split: SplitSettings, rename: Callable[[Names], Names]) -> SplitSettings:
    given = {setting: names for setting in DOMAIN_SETTINGS if (names := getattr(split, setting))}
    return split.updated(**{setting: rename(names) for setting, names in given.items()})


def as_meant(names: Names, domains: Collection[str]) -> Names:
    """A comma may part two domains, as in A,B, or lie within one, as in Oslo, Norway.

    Names that the data knows stand. Others are cut at commas, and joined where it knows that.
    """
    known = {outer for name in domains for outer in accumulate(name.split("/"), "{}/{}".format)}
    if known.issuperset(names):
        return names
    joined = {_parts(name): name for name in sorted(known) if "," in name}
    parts = tuple(part for name in names for part in ((name,) if name in known else _parts(name)))
    meant: list[str] = []
    while parts:
        count = max((len(key) for key in joined if parts[: len(key)] == key), default=1)
        meant.append(joined.get(parts[:count], parts[0]))
        parts = parts[count:]
    return tuple(meant)


def possibly_meant(names: Names) -> Names:
    """For use before the domains are known."""
    return tuple(dict.fromkeys(each for name in names for each in (name, *_parts(name))))


def spelt_like(examples: Examples, split: SplitSettings) -> SplitSettings:
    known = {folded(name): name for name in examples.domains}

    def spelt(name: str) -> str:
        return name if name in examples.domains else known.get(folded(name), name)

    return renamed(split, lambda names: tuple(map(spelt, names)))


def with_patients_as_domains(examples: Examples, scope: GroupScope) -> Examples:
    d, patients = _patients(examples, scope)
    return replace(examples, d=d, domains=patients) if patients else examples


def with_hospitals_as_patients(examples: Examples, split: SplitSettings) -> SplitSettings:
    """Spell out each hospital that the settings name as its patients."""
    d, patients = _patients(examples, split.group_scope)

    def patients_of(name: str) -> list[str]:
        if name not in examples.domains:
            return [name]
        codes = np.unique(d[examples.d == examples.domains.index(name)])
        return [patients[code] for code in codes if code != UNKNOWN] or [name]

    split = renamed(
        split, lambda names: tuple(dict.fromkeys(p for name in names for p in patients_of(name)))
    )
    sources = tuple(name for name in split.source_domains if name not in split.test_domains)
    return split.updated(source_domains=sources or split.source_domains)


def resolved(
    examples: Examples, split: SplitSettings, domain_by: str
) -> tuple[Examples, SplitSettings]:
    """The final domains, and the settings in their names."""
    split = spelt_like(examples, split)
    if domain_by != "patient":
        return examples, split
    if split.group_scope == "auto" and are_numbered_by_domain(examples):
        split = split.updated(group_scope="domain")
    patients = with_patients_as_domains(examples, split.group_scope)
    return patients, with_hospitals_as_patients(examples, split)


def _patients(examples: Examples, scope: GroupScope) -> tuple[np.ndarray, Names]:
    """Where each hospital numbers its own, they are named as in Oslo/7."""
    groups, hospitals = examples.groups, names_of(examples.d, examples.domains)
    if scope in ("domain", "split"):
        nested = np.char.add(np.char.add(hospitals, "/"), groups)
        groups = np.where((groups != "") & (hospitals != ""), nested, groups)
    return number_names(groups)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in name.split(",") if part.strip()) or (name,)
