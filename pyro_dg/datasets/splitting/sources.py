"""Which examples are sources, and which are for the test."""

import re

import numpy as np

from pyro_dg.datasets.examples import Examples, natural_order
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.tables.dates import is_unsortable
from pyro_dg.errors import InputError, listed, unknown_name


def in_domains(examples: Examples, names: tuple[str, ...]) -> np.ndarray:
    """A mask of the examples in the named domains."""
    known = _meanings(examples.domains)
    for name in names:
        if not examples.domains:
            raise InputError(
                f"The domain {name!r} was asked for, but the data has no domains. Lay it out as "
                "domain/class/image, give the table a domain column, or name no domain."
            )
        if name not in known:
            raise unknown_name("domain", name, examples.domains)
    return np.isin(examples.d, _domains_meant(examples, names))


def source_mask(examples: Examples, settings: SplitSettings) -> np.ndarray:
    """Which examples may train or validate. The domains' names are not checked."""
    tested = _domains_meant(examples, settings.test_domains)
    is_source = ~np.isin(examples.d, tested) & (examples.splits != "test")
    if settings.source_domains:
        named = settings.source_domains + settings.val_domains
        is_source &= np.isin(examples.d, _domains_meant(examples, named))
    if settings.earlier_only and tested:
        times = [time_order(name) for name in examples.domains]
        first = min(times[d] for d in tested)
        is_source &= np.isin(examples.d, [d for d, time in enumerate(times) if time < first])
    return is_source


def time_order(domain: str) -> tuple[list[str | int], str]:
    """A sort key for periods. Among nested domains, the period is the innermost."""
    return natural_order(domain.rpartition("/")[2])


def require_sortable(periods: tuple[str, ...]) -> None:
    if unsortable := [name for name in periods if is_unsortable(name)]:
        raise InputError(
            f"earlier_only orders domains by name, but names such as {unsortable[0]!r} do not sort "
            "in the order of time. Cut a column of dates with --set period=day or month, or name "
            "the periods as in 2024-03."
        )


def _domains_meant(examples: Examples, names: tuple[str, ...]) -> list[int]:
    meanings = _meanings(examples.domains)
    return sorted({d for name in names for d in meanings.get(name, ())})


def _meanings(domains: tuple[str, ...]) -> dict[str, list[int]]:
    """A name that is no domain stands for those nested in it: F1 for F1/M1 and F1/M2."""
    nested: dict[str, list[int]] = {}
    for d, name in enumerate(domains):
        for slash in re.finditer("/", name):
            nested.setdefault(name[: slash.start()], []).append(d)
    return nested | {name: [d] for d, name in enumerate(domains)}


def sources_and_test(examples: Examples, settings: SplitSettings) -> tuple[np.ndarray, np.ndarray]:
    """A mask of each."""
    is_marked = examples.splits == "test"
    is_test = in_domains(examples, settings.test_domains) if settings.test_domains else is_marked
    if settings.source_domains:
        in_domains(examples, settings.source_domains + settings.val_domains)
    is_source = source_mask(examples, settings)
    if settings.marked_test_only:
        named = settings.test_domains or settings.source_domains
        is_test = is_marked & in_domains(examples, named) if named else is_marked
    for setting in ("source_domains", "val_domains"):
        if both := [name for name in getattr(settings, setting) if name in settings.test_domains]:
            raise InputError(
                f"{listed(both)} cannot be both a test domain and in {setting}. "
                "Take it out of that setting, or choose another --test-domain."
            )
    if not is_source.any() and settings.earlier_only:
        raise InputError(
            "No source comes before the test domain, so there is nothing to train on. "
            "Choose a later test domain, or use --set earlier_only=false."
        )
    if not is_source.any():
        raise InputError(
            "No examples are left to train on: all are held out for the test. "
            "Choose fewer test domains, or mark some examples as train."
        )
    return is_source, is_test
