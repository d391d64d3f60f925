"""Choosing the rate, the channels and the length of sounds, from a sample of the source files."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pyro_dg.datasets.layouts.records import Record, Unreadable, unreadable_error
from pyro_dg.datasets.signals import mixing, spectra
from pyro_dg.datasets.signals.lengths import loudest_start
from pyro_dg.datasets.signals.resampling import resampled
from pyro_dg.datasets.signals.schema import HIGHEST_RATE, LONGEST_WINDOW, SignalSchema
from pyro_dg.datasets.signals.sound_files import Header, excerpt_of, header_of
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.errors import InputError

_USUAL_RATE = 16_000
_HEADROOM = 2.1
"""A rate is at least this many times the highest frequency, for the resampler's roll-off."""
_SHARE_THAT_FITS = 0.95
_FILES_SAMPLED = 200
_FILES_OF_A_CLASS = (4, 24)
_FEWEST_ERRORS_SAVED = 3
_NEGLIGIBLE_ERRORS = 0.02
_ERRORS_BY_CHANCE = 0.04
_NEGLIGIBLE_POWER = 0.002
_MOSTLY = 0.8


class _Source(NamedTuple):
    file: File
    label: str
    header: Header


def fit_sounds(records: list[Record], schema: SignalSchema) -> SignalSchema:
    sources = _with_headers(records)
    by_class = defaultdict(list)
    for source in sources:
        by_class[source.label].append(source)
    count = int(np.clip(_FILES_SAMPLED // len(by_class), *_FILES_OF_A_CLASS))
    rng = np.random.default_rng(0)
    sample = [own[i] for own in by_class.values() for i in rng.permutation(len(own))[:count]]

    # Above the rate of one class's recorder, a frequency's mere presence would tell the class.
    shared_rate = min(_quantile([s.header.rate for s in own], 0.5) for own in by_class.values())
    usual_rate = rate = min(_USUAL_RATE, int(shared_rate))
    frequency, least_power = _band_and_power(sample, shared_rate / 2)
    recorded_rate = min(HIGHEST_RATE, max(source.header.rate for source in sources))
    while rate < min(_HEADROOM * frequency, recorded_rate):
        rate = min(2 * rate, recorded_rate)
    if schema.sample_rate:
        usual_rate = rate = schema.sample_rate

    seconds = np.array([source.header.seconds for source in sources])
    usual_seconds = float(np.quantile(seconds, _SHARE_THAT_FITS, method="higher"))
    length = schema.window_length or _length(1 if schema.window_step else usual_seconds, rate)
    if not (schema.window_length or schema.window_step):
        _require_short(usual_seconds, usual_rate)
    clip = length / rate
    if schema.window_length and usual_seconds >= 2 * clip and not schema.window_step:
        clip = clip if _rest_tells_more(sample, rate, length) else usual_seconds
    channels = _channels(sample, rate)
    return schema.updated(
        sample_rate=rate,
        window_length=length,
        clip_seconds=schema.clip_seconds or clip,
        highest_frequency=frequency,
        least_power=least_power,
        **channels,
        shape=(_rows(**channels), length),
    )


def _with_headers(records: list[Record]) -> list[_Source]:
    sources, broken = [], []
    for record in records:
        try:
            sources.append(_Source(record.file, record.label, header_of(record.file)))
        except Unreadable as error:
            broken.append(Skipped(record.file.path, str(error)))
    if not sources:
        raise unreadable_error(broken, "sound")
    return sources


def _excerpts(sample: list[_Source]) -> Iterator[tuple[_Source, np.ndarray]]:
    for source in sample:
        with suppress(Unreadable):  # it is named when all the files are read
            yield source, excerpt_of(source.file)


def _quantile(values: Any, share: float) -> float:
    return float(np.quantile(values, share, method="lower"))


def _length(seconds: float, rate: int) -> int:
    return min(max(2, round(seconds * rate)), LONGEST_WINDOW)


def _require_short(seconds: float, rate: int) -> None:
    if round(seconds * rate) > LONGEST_WINDOW:
        raise InputError(
            f"The sounds last up to {seconds:,.0f} s, but an example has at most "
            f"{LONGEST_WINDOW:,} samples. Cut them into windows, as in "
            f"--set window_length={rate} --set window_step={rate}."
        )


def _band_and_power(sample: list[_Source], shared_limit: float) -> tuple[float, float]:
    """The highest frequency that matters, and the power of the quietest sound.

    A frequency matters if it stands out in a quarter of a class, or tells the classes apart.
    """
    labels, highest, powers, variances = [], [], [], []
    for source, samples in _excerpts(sample):
        labels.append(source.label)
        variances.append(float(samples.var(1).mean()))
        highest.append(spectra.highest_frequency(samples, source.header.rate))
        powers.append(spectra.band_powers(samples, source.header.rate).sum(0))
    of_classes = (np.array(highest)[np.array(labels) == label] for label in set(labels))
    frequency = max((_quantile(own, 0.75) for own in of_classes), default=0.0)

    def errors_below(limit: float) -> int:
        is_below = spectra.BAND_EDGES[1:] <= limit
        return _errors(labels, [spectra.levels(each[is_below]) for each in powers])

    limit, fewest = _USUAL_RATE / 4, errors_below(shared_limit)
    while limit < shared_limit and _are_far_fewer(fewest, errors_below(limit)):
        frequency, limit = max(frequency, 1.1 * limit), 2 * limit
    return frequency, min(variances, default=0.0)


def _rest_tells_more(sample: list[_Source], rate: int, length: int) -> bool:
    """Whether the class of a long sound lies outside its loudest part."""
    labels, of_loudest, of_rest = [], [], []
    for source, recorded in _excerpts(sample):
        samples = resampled(mixing.mixed(recorded), Fraction(rate, source.header.rate))
        if samples.shape[1] >= 2 * length:
            loudest = np.arange(length) + loudest_start(samples, length)
            labels.append(source.label)
            of_loudest.append(spectra.levels(spectra.band_powers(samples[:, loudest], rate)))
            samples[:, loudest] = samples.mean()
            of_rest.append(spectra.levels(spectra.band_powers(samples, rate)))
    if len(set(labels)) < 2:
        return True  # the classes cannot be compared, and windows lose nothing
    return _are_far_fewer(_errors(labels, of_rest), _errors(labels, of_loudest))


def _channels(sample: list[_Source], rate: int) -> dict[str, Any]:
    """They stay apart if they differ, and their mix does not already tell the classes apart.

    Several microphones on one sound stay apart only if that helps: a new domain places its own.
    """
    counts = [source.header.channels for source in sample if source.header.channels > 1]
    if not counts:
        return {}
    count = max(sorted(set(counts)), key=counts.count)
    labels, of_mix, powers, are_one, spread = [], [], [], [], np.zeros((count, count))
    for source, recorded in _excerpts(sample):
        ratio = Fraction(rate, source.header.rate)
        samples = resampled(mixing.with_channels(recorded, count), ratio)
        labels.append(source.label)
        of_mix.append(spectra.levels(spectra.band_powers(mixing.mixed(samples), rate)))
        powers.append(spectra.band_powers(mixing.with_differences(samples), rate))
        are_one.append(spectra.is_one_sound(samples, rate))
        covariance = np.cov(samples, bias=True)
        spread += covariance / (covariance.trace() + 1e-30)
    mixed = _errors(labels, of_mix)
    are_copies = np.linalg.eigvalsh(spread)[:-1].sum() <= _NEGLIGIBLE_POWER * spread.trace()
    if are_copies or mixed <= _NEGLIGIBLE_ERRORS * len(labels):
        return {}

    def errors_with(rows: int) -> int:
        by_band = [spectra.levels(each[:rows]) for each in powers]
        balance = [spectra.levels(each[:rows].sum(1)) for each in powers]
        return min(mixed, _errors(labels, by_band), _errors(labels, balance))

    apart, with_phase = errors_with(count), errors_with(2 * count - 1)
    fewest = min(apart, with_phase)
    helps = 3 * fewest <= 2 * mixed and mixed - fewest > max(2, _ERRORS_BY_CHANCE * len(labels))
    if np.mean(are_one) >= _MOSTLY and not helps:
        return {}
    return {
        "sound_channels": count,
        "has_differences": _are_far_fewer(with_phase, apart),
        "needs_channels": _are_far_fewer(fewest, mixed),
    }


def _rows(sound_channels: int = 1, has_differences: bool = False, **_: Any) -> int:
    return 2 * sound_channels - 1 if has_differences else sound_channels


def _errors(labels: list[str], features: list[np.ndarray]) -> int:
    """How many files have a nearest neighbour of another class. A tie counts as an error."""
    if len(labels) < 2:
        return 0
    from scipy.spatial.distance import cdist

    distances = cdist(features, features)
    np.fill_diagonal(distances, np.inf)
    is_same = np.array(labels)[:, None] == np.array(labels)
    own, other = (np.where(mask, distances, np.inf).min(1) for mask in (is_same, ~is_same))
    return int((own > other - 1e-3).sum())


def _are_far_fewer(errors: int, others: int) -> bool:
    return 3 * errors <= others and others - errors >= _FEWEST_ERRORS_SAVED
