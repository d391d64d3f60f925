"""Settings for reading, splitting and augmenting data."""

from typing import Annotated, Literal

from pydantic import Field

from pyro_dg.options import CommaSeparated, Names, Options

Augmentation = Literal["none", "flips", "crops", "stain", "colour"]


class DataSettings(Options):
    test_domains: Names = ()
    """Domains held out for the test. A named data set has a default."""
    source_domains: Names = ()
    """Domains to train on. By default, all others."""
    val_domains: Names = ()
    """Source domains held out whole for validation, in place of `val_fraction`."""
    val_fraction: float = Field(0.2, ge=0, lt=1)
    """Share of the source examples held out for validation. No group is divided."""
    train_fraction: float = Field(1.0, gt=0, le=1)
    """Train on at most this share of the source examples."""
    labels_per_class: int | None = Field(None, ge=1)
    """Hide all training labels but this many of each class."""
    image_size: int | None = Field(None, ge=8, le=2048)
    """Side, in pixels, to which images are resized."""
    augment: Annotated[tuple[Augmentation, ...], CommaSeparated] = ()
    """Augmentations of training images: none, or any of flips, crops, stain and colour."""
