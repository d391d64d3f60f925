"""Dividing examples into training, source validation and test."""

import calendar
import re
from dataclasses import replace

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, natural_order, renumbered
from pyro_dg.datasets.splitting.holdout import hold_out, ranks_in_class, stratified
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.shift import shift_sources, shift_test
from pyro_dg.datasets.storage.fingerprint import input_digests
from pyro_dg.errors import InputError, listed, unknown_name

_MONTHS = "|".join(calendar.month_name[1:] + calendar.month_abbr[1:])
_UNSORTABLE_DATE = re.compile(
    rf"(?i)\b({_MONTHS})\b|\b[qw]?\d\d?[-./ ](19|20)\d\d$|\b\d\d?[./]\d\d?[./]\d\d$"
)
"""A month's name, or a date whose year comes last."""


def split(examples: Examples, settings: SplitSettings, seed: int) -> Splits:
    """Split by the settings, and by the splits that the source itself assigns.

    Which source examples train and validate depends on their classes, their groups and the seed
    alone, unless `val_domains` or `label_shift` ask for domains. Every validation example has a
    label; a test example may lack one. The domains seen in training come first in `domains`.
    A class that no source has comes last in the test split's `classes`, and is not in the others'.
    """
    # A stream per choice, so that no choice shifts another.
    streams = np.random.default_rng(seed).spawn(6)
    for_val, for_train, for_labels, for_shift, for_test, for_share = streams
    sources, test = _source_classes_first(*_sources_and_test(examples, settings))
    train, val = _train_and_val(sources, settings, for_val)
    if settings.train_fraction < 1:
        count = round(settings.train_fraction * len(sources))
        train = train.take(stratified(train.y, count, for_train))
    if settings.label_shift:
        train = shift_sources(train, settings.label_shift, for_shift)
    if settings.test_fraction < 1 and len(test):
        test = test.take(stratified(test.y, round(settings.test_fraction * len(test)), for_share))
    if settings.test_shares:
        test = shift_test(test, settings.test_shares, for_test)
    if settings.labels_per_class:
        is_shown = ranks_in_class(train.y, for_labels) < settings.labels_per_class
        train = replace(train, y=np.where(is_shown, train.y, UNKNOWN))
    for name, held_out in (("validation", val), ("test", test)):
        _warn_of_unseen_classes(train, held_out, name)
    _warn_of_leaks(sources, test)
    return _training_domains_first(train, _without_duplicates(train, val), test)


def warn_of_leaks(examples: Examples, settings: SplitSettings) -> None:
    """What `split` would say of groups and inputs that both the sources and the test data have."""
    _warn_of_leaks(*_sources_and_test(examples, settings))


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
    if unsortable := [name for name in periods if _UNSORTABLE_DATE.search(name)]:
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


def _sources_and_test(examples: Examples, settings: SplitSettings) -> tuple[Examples, Examples]:
    is_marked = examples.splits == "test"
    is_test = in_domains(examples, settings.test_domains) if settings.test_domains else is_marked
    if settings.source_domains:
        in_domains(examples, settings.source_domains + settings.val_domains)
    is_source = source_mask(examples, settings)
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
    return examples.take(is_source), examples.take(is_test)


def _source_classes_first(sources: Examples, test: Examples) -> tuple[Examples, Examples]:
    """The networks get a place for each class of the sources, whatever the test data holds."""
    known = sources.present_classes
    scored = tuple(dict.fromkeys(known + test.present_classes))
    return sources.with_classes(known), test.with_classes(scored)


def _train_and_val(
    sources: Examples, settings: SplitSettings, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    if settings.val_domains:
        is_val = in_domains(sources, settings.val_domains)
    elif not (is_val := sources.splits == "val").any():
        is_val = hold_out(sources.y, sources.groups, settings.val_fraction, rng)
    train = sources.take(~is_val)
    val = sources.take(is_val & sources.is_labelled)
    if not train.is_labelled.any():
        raise InputError(
            "No labelled examples are left to train on. Give labels for the source domains, "
            "or hold out less for validation and test."
        )
    is_shared = _in_groups_of(train, val)
    if is_shared.any():
        log.warning(
            "Left %d examples out of validation, since their groups are in training too: %s.",
            *(is_shared.sum(), listed(np.unique(val.groups[is_shared]))),
        )
        val = val.take(~is_shared)
    if not len(val) and (settings.val_fraction or is_val.any()):
        log.warning(
            "There is no validation set: no labelled example or whole group can be spared "
            "from training. Add examples or groups."
        )
    return train, val


def _in_groups_of(train: Examples, others: Examples) -> np.ndarray:
    """Synthetic sets are exempt: showing one digit in several domains is their protocol."""
    is_real = (others.groups != "") & (others.schemes == UNKNOWN)
    return is_real & np.isin(others.groups, train.groups)


def _warn_of_unseen_classes(train: Examples, others: Examples, name: str) -> None:
    unseen = [others.classes[y] for y in np.setdiff1d(others.y, train.y) if y != UNKNOWN]
    if unseen:
        log.warning(
            "These %s classes have no training example, so theirs count as errors: %s.",
            *(name, listed(unseen)),
        )


def _duplicates(known: Examples, others: Examples) -> dict[int, str]:
    """For each of `others` whose input is among the `known` too, the path that it has there."""
    seen = dict(zip(input_digests(known), known.paths, strict=True)) if len(others) else {}
    return {row: seen[digest] for row, digest in enumerate(input_digests(others)) if digest in seen}


def _without_duplicates(train: Examples, val: Examples) -> Examples:
    """Equal images are copies. Equal vectors may be chance, and dropping them would be a bias."""
    duplicates = _duplicates(train, val) if val.kind == "image" else {}
    if not duplicates:
        return val
    row, path = next(iter(duplicates.items()))
    if len(duplicates) == len(val):
        log.warning(
            "Every validation image is in training too: %s equals %s.", val.paths[row], path
        )
        return val
    log.warning(
        "Left %d of %d images out of validation, since they are in training too: %s equals %s.",
        *(len(duplicates), len(val), val.paths[row], path),
    )
    return val.take(np.setdiff1d(np.arange(len(val)), list(duplicates)))


def _warn_of_leaks(sources: Examples, test: Examples) -> None:
    """Validation data counts too, since it chooses the epoch and the temperature."""
    if (is_shared := _in_groups_of(sources, test)).any():
        log.warning(
            "The same groups are in source and test data, which flatters the test result: %s.",
            listed(np.unique(test.groups[is_shared])),
        )
    if duplicates := _duplicates(sources, test):
        row, path = next(iter(duplicates.items()))
        log.warning(
            "The same %s is in source and test data, for %d of %d test examples: %s equals %s.",
            *(test.kind, len(duplicates), len(test), test.paths[row], path),
        )


def _training_domains_first(train: Examples, val: Examples, test: Examples) -> Splits:
    domains = tuple(dict.fromkeys(train.present_domains + train.domains))
    parts = (train, val, test)
    return Splits(
        *(replace(s, d=renumbered(s.d, s.domains, domains), domains=domains) for s in parts)
    )
