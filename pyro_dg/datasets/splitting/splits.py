"""Dividing examples into training, source validation and test."""

from dataclasses import dataclass, field, replace

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, renumbered
from pyro_dg.datasets.splitting.copies import copy_numbers
from pyro_dg.datasets.splitting.holdout import hold_out, ranks_in_class, stratified
from pyro_dg.datasets.splitting.leaks import copies_of, in_groups_of, units_of
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.shift import shift_sources, shift_test
from pyro_dg.datasets.splitting.sources import in_domains, sources_and_test
from pyro_dg.datasets.storage.fingerprint import input_digests
from pyro_dg.errors import InputError, listed

_TITLES = {"val": "validation", "test": "test"}


@dataclass(frozen=True)
class LeftOut:
    """The held-out examples that are not scored, since training has their group or a copy."""

    counts: dict[str, int] = field(default_factory=dict)
    """Under val and test, where there are any."""
    of_source_groups: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """The store's rows of the test examples whose group is among the sources."""


def split(examples: Examples, settings: SplitSettings, seed: int) -> Splits:
    """The splits of a user's own data, for a run that starts afresh."""
    return split_without_leaks(examples, settings, seed)[0]


def split_without_leaks(
    examples: Examples,
    settings: SplitSettings,
    seed: int,
    earlier: np.ndarray | None = None,
) -> tuple[Splits, LeftOut]:
    """Split by the settings and by what the source assigns, with no group or copy on two sides.

    Which source examples train and validate depends on their classes, groups and copies and on the
    seed alone, unless `val_domains` or `label_shift` ask for domains. Every validation example has
    a label; a test example may lack one. The domains seen in training come first in `domains`.
    A class that no source has comes last in the test split's `classes`, and is not in the others'.
    """
    is_source, is_test = sources_and_test(examples, settings)
    by_group, by_copy = _test_leaks(examples, is_source, is_test, settings)
    sources = examples.take(is_source)
    copies = copy_numbers(sources, settings.equal_inputs)
    earlier = _of_sources(earlier, is_source)

    def leaking(is_val: np.ndarray) -> np.ndarray:
        is_leak = copies_of(copies, ~is_val) | (earlier == "train")
        train, val = sources.take(~is_val), sources.take(is_val)
        is_leak[is_val] |= in_groups_of(train, val, settings.group_scope)
        return is_leak & is_val & sources.is_labelled

    is_val = _given_val(sources, settings)
    if not settings.val_domains and not (is_val & ~leaking(is_val)).any():
        if is_val.any():
            log.warning("The data's own validation set overlaps training, so another is drawn.")
        is_val = _drawn_val(sources, units_of(sources, copies), earlier, settings, seed)
    is_leak = leaking(is_val)
    counts = {"val": int(is_leak.sum()), "test": int((by_group | by_copy).sum())}
    left_out = LeftOut({name: n for name, n in counts.items() if n}, examples.rows[by_group])
    for name, count in left_out.counts.items():
        log.warning(left_out_in_words(name, count))
    test = examples.take(is_test & ~by_group & ~by_copy)
    return _as_asked(sources, is_val, is_leak, test, settings, seed), left_out


def split_as_published(
    examples: Examples,
    settings: SplitSettings,
    seed: int,
    earlier: np.ndarray | None = None,
) -> Splits:
    """As `split`, but the test set stays whole, and copies have no say in what validates.

    Published figures and stored runs rest on exactly this split.
    """
    is_source, is_test = sources_and_test(examples, settings)
    sources, earlier = examples.take(is_source), _of_sources(earlier, is_source)
    if not (is_val := _given_val(sources, settings)).any() and not settings.val_domains:
        is_val = _drawn_val(sources, sources.groups, earlier, settings, seed)
    is_leak = in_groups_of(sources.take(~is_val), sources, "data") | (earlier == "train")
    splits = _as_asked(sources, is_val, is_leak, examples.take(is_test), settings, seed)
    if examples.kind != "image":
        return splits
    trained = set(input_digests(splits.train))
    is_new = np.array([digest not in trained for digest in input_digests(splits.val)], bool)
    return replace(splits, val=splits.val.take(is_new)) if is_new.any() else splits


def left_out_in_words(split: str, count: int) -> str:
    return (
        f"Left {count:,} {_TITLES[split]} example{'s' * (count > 1)} out of the score, since the "
        "run learns from the same group, or from a copy."
    )


def _of_sources(earlier: np.ndarray | None, is_source: np.ndarray) -> np.ndarray:
    return np.full(is_source.sum(), "") if earlier is None else earlier[is_source]


def _test_leaks(
    examples: Examples, is_source: np.ndarray, is_test: np.ndarray, settings: SplitSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the labelled test examples in a source's group, and of those that copy a source.

    Validation data counts too, since it chooses the epoch and the temperature.
    """
    is_scored = is_test & examples.is_labelled
    by_group, by_copy = np.zeros((2, len(examples)), bool)
    if not is_scored.any():
        return by_group, by_copy
    sources, test = examples.take(is_source), examples.take(is_scored)
    by_group[is_scored] = in_groups_of(sources, test, settings.group_scope)
    by_copy = is_scored & copies_of(copy_numbers(examples, settings.equal_inputs), is_source)
    if not (by_group | by_copy)[is_scored].all():
        return by_group, by_copy
    if not by_group.any():
        raise InputError(
            f"Every test example equals a source example, as {test.paths[0]} does, so nothing is "
            "left to test on. Hold out other data. If they are separate cases that agree by "
            "chance, use --set equal_inputs=chance."
        )
    groups = listed(np.unique(examples.groups[by_group]), most=5)
    shares_domain = np.isin(test.d, sources.d).any()
    cure, scope = (
        ("Put each group into one split", "split")
        if shares_domain
        else ("Keep the groups of the test domain out of the sources", "domain")
    )
    as_feature = " If they are a category, such as a treatment, use --set category_columns=NAME."
    raise InputError(
        f"The test examples belong to groups that the sources have too ({groups}), so nothing is "
        f"left to test on. {cure}. If each {scope} numbers its own groups, or if you mean to test "
        f"on known ones, use --set group_scope={scope}."
        + as_feature
        * (examples.kind == "vector" and bool(examples.features))
    )


def _given_val(sources: Examples, settings: SplitSettings) -> np.ndarray:
    if settings.val_domains:
        return in_domains(sources, settings.val_domains)
    return sources.splits == "val"


def _drawn_val(
    sources: Examples,
    units: np.ndarray,
    earlier: np.ndarray,
    settings: SplitSettings,
    seed: int,
) -> np.ndarray:
    """What an earlier run fitted cannot validate. What validated beside that does so again."""
    is_fitted = earlier == "train"
    is_kept = (earlier == "val") & np.isin(sources.d, sources.d[is_fitted])
    is_fitted, is_kept = (
        mask | ((units != "") & np.isin(units, units[mask])) for mask in (is_fitted, is_kept)
    )
    is_val, is_free = is_kept & ~is_fitted & (settings.val_fraction > 0), ~is_fitted & ~is_kept
    rng = _streams(seed)[0]
    is_val[is_free] = hold_out(sources.strata[is_free], units[is_free], settings.val_fraction, rng)
    return is_val


def _streams(seed: int) -> list[np.random.Generator]:
    """A stream per choice, so that no choice shifts another."""
    return np.random.default_rng(seed).spawn(6)


def _as_asked(
    sources: Examples,
    is_val: np.ndarray,
    is_leak: np.ndarray,
    test: Examples,
    settings: SplitSettings,
    seed: int,
) -> Splits:
    """Thin the splits as the settings say, and number their classes and domains."""
    _, for_train, for_labels, for_shift, for_test, for_share = _streams(seed)
    sources, test = _source_classes_first(sources, test)
    train, val = sources.take(~is_val), sources.take(is_val & ~is_leak & sources.is_labelled)
    if not train.is_labelled.any():
        raise InputError(
            "No labelled examples are left to train on. Give labels for the source domains, "
            "or hold out less for validation and test."
        )
    if not len(val) and (settings.val_fraction or is_val.any()):
        log.warning(
            "There is no validation set: no labelled example or whole group can be spared "
            "from training. Add examples or groups."
        )
    if settings.train_fraction < 1:
        count = round(settings.train_fraction * len(sources))
        train = train.take(stratified(train.strata, count, for_train))
    if settings.label_shift:
        train = shift_sources(train, settings.label_shift, for_shift)
    if settings.test_fraction < 1 and len(test):
        count = round(settings.test_fraction * len(test))
        test = test.take(stratified(test.strata, count, for_share))
    if settings.test_shares:
        test = shift_test(test, settings.test_shares, for_test)
    if settings.labels_per_class:
        is_shown = ranks_in_class(train.y, for_labels) < settings.labels_per_class
        train = replace(train, y=np.where(is_shown, train.y, UNKNOWN))
    for name, held_out in (("validation", val), ("test", test)):
        _warn_of_unseen_classes(train, held_out, name)
    return training_domains_first(train, val, test)


def _source_classes_first(sources: Examples, test: Examples) -> tuple[Examples, Examples]:
    """The networks get a place for each class of the sources, whatever the test data holds."""
    known = sources.present_classes
    scored = tuple(dict.fromkeys(known + test.present_classes))
    return sources.with_classes(known), test.with_classes(scored)


def _warn_of_unseen_classes(train: Examples, others: Examples, name: str) -> None:
    trained = set(train.present_classes)
    unseen = [name for name in others.present_classes if name not in trained]
    if unseen:
        log.warning(
            "These %s classes have no training example, so theirs count as errors: %s.",
            *(name, listed(unseen)),
        )


def training_domains_first(train: Examples, val: Examples, test: Examples) -> Splits:
    domains = tuple(dict.fromkeys(train.present_domains + train.domains))
    parts = (train, val, test)
    return Splits(
        *(replace(s, d=renumbered(s.d, s.domains, domains), domains=domains) for s in parts)
    )
