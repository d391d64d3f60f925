"""`from_arrays`: examples that are in memory."""

from typing import Any

from pyro_dg.datasets.array_names import as_names
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.labels.classes import with_minus_one_unknown
from pyro_dg.datasets.labels.outcome import with_plain_numbers
from pyro_dg.datasets.reading import READERS, check_kind
from pyro_dg.datasets.text.strings import are_strings
from pyro_dg.errors import InputError
from pyro_dg.host import isolated


@isolated()
def from_arrays(
    x: Any, y: Any = None, domains: Any = None, groups: Any = None, kind: str | None = None
) -> Examples:
    """Examples from NumPy arrays, tensors or lists.

    Args:
        x: Vectors as [N, features], or images as [N, C, H, W], [N, H, W, C] or [N, H, W].
            Images are uint8, or floats in [0, 1]. Those in uint8 are not copied,
            so they may be mapped from disk. Vectors may be sparse, and NaN in them is missing.
            A DataFrame's columns name the features, and may hold categories. Strings are texts.
        y: One label per example, of any type. None, NaN and "" mean unknown. So does -1, unless
            the other labels or the run's classes show it to be a class. In doubt, training asks.
            Measured floats are numbers to predict, and among those -1 is one like any other.
        domains: One domain per example. None, NaN, "" and -1 mean unknown.
        groups: One patient, or other unit that no split may divide, per example.
        kind: With "signal", x is [N, channels, time], or [N, time] for one channel, or a list
            of recordings [channels, time] of any lengths. With "text", a DataFrame's text joins
            its other features.
    """
    check_kind(kind)
    examples = READERS[kind or ("text" if are_strings(x) else "vector")].from_array(x)
    if kind and examples.kind != kind:
        raise InputError(
            f"x has the shape of {READERS[examples.kind].plural}, but kind is {kind!r}. "
            "Reshape it, or leave kind out."
        )
    named = {"y": y, "domains": domains, "groups": groups}
    names = (as_names(v, what, len(examples), are_labels=what == "y") for what, v in named.items())
    return with_minus_one_unknown(with_plain_numbers(examples.with_names(*names)))
