"""The data sets that have a name, each with its protocol."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pyro_dg.datasets.named import (
    cmapss,
    colours,
    digits,
    emg_gestures,
    gas_drift,
    malaria,
    mnist,
    office_caltech,
    pacs,
    spoken_digits,
    vlcs,
)
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.splitting.settings import SplitSettings


@dataclass(frozen=True)
class NamedSet:
    kind: str
    collect: Callable[[Path, Any, int], Collected]
    """Takes the data folder, the kind's schema and the seed."""
    protocol: Mapping[str, Any]
    """The defaults of the settings that the user does not give."""
    folds: tuple[tuple[str, ...], ...] = ()
    """The test domains that `bench` holds out in turn. By default, each by itself."""
    resolve: Callable[[SplitSettings, set[str]], SplitSettings] | None = None
    """For a protocol that depends on the settings, or on which domains a copy has."""


_COLOUR_MNIST = {"test_domains": ("1",), "val_fraction": 0.5, "augment": ("colour", "crops")}

NAMED: dict[str, NamedSet] = {
    "digits": NamedSet(
        "image",
        digits.collect,
        {"test_domains": ("3",), "augment": ("colour",)},
    ),
    "malaria": NamedSet(
        "image",
        malaria.collect,
        {
            "test_domains": ("C1",),
            "train_fraction": 0.2,
            "val_fraction": 0.15,
            "image_size": 64,
            "augment": ("flips", "stain"),
        },
        resolve=malaria.with_the_papers_sources,
    ),
    "mnist-hierarchical": NamedSet(
        "image",
        partial(mnist.collect_coloured, colours.NESTED),
        _COLOUR_MNIST,
    ),
    "mnist-vlag": NamedSet(
        "image",
        partial(mnist.collect_coloured, colours.VLAG),
        _COLOUR_MNIST,
    ),
    "mnist-red": NamedSet(
        "image",
        partial(mnist.collect_coloured, colours.RED),
        _COLOUR_MNIST,
    ),
    "mnist-rotated": NamedSet(
        "image",
        mnist.collect_rotated,
        {"test_domains": ("75",), "val_fraction": 0.1, "augment": ("crops",)},
    ),
    "pacs": NamedSet(
        "image",
        pacs.collect,
        {"test_domains": ("sketch",), "val_fraction": 0.1, "augment": ("crops",)},
    ),
    "vlcs": NamedSet(
        "image",
        vlcs.collect_photos,
        {"test_domains": ("VOC2007",), "augment": ("crops",)},
    ),
    "vlcs-decaf": NamedSet(
        "vector",
        vlcs.collect_decaf,
        {"test_domains": ("VOC2007",), "val_fraction": 0.3, "test_fraction": 0.3},
    ),
    "office-caltech": NamedSet(
        "vector",
        office_caltech.collect,
        {"test_domains": ("caltech",), "val_fraction": 0.1},
    ),
    "gas-drift": NamedSet(
        "vector",
        gas_drift.collect,
        {"test_domains": ("batch9",), "earlier_only": True, "val_fraction": 0.1},
        gas_drift.FOLDS,
        gas_drift.with_batch_names,
    ),
    "emg-gestures": NamedSet(
        "signal",
        emg_gestures.collect,
        {"test_domains": emg_gestures.FOLDS[0], "val_fraction": 0.1, "window_length": 200},
        emg_gestures.FOLDS,
        emg_gestures.without_absent_people,
    ),
    "cmapss": NamedSet(
        "signal",
        cmapss.collect,
        {
            "outcome": "number",
            "window_length": cmapss.WINDOW,
            "window_step": 1,
            "marked_test_only": True,
            "val_fraction": 0.1,
        },
        resolve=cmapss.within_subsets,
    ),
    "spoken-digits": NamedSet(
        "signal",
        spoken_digits.collect,
        {"test_domains": ("george",), "val_fraction": 0.1},
    ),
}
