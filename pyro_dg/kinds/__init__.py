"""Kinds of input. Each owns its scaling, augmentation, encoders, likelihood, recipe and picture."""

from pyro_dg.datasets.examples import Shape, kind_name
from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.image import ImageKind
from pyro_dg.kinds.signal import SignalKind
from pyro_dg.kinds.vector import VectorKind

KINDS: dict[str, Kind] = {kind.name: kind for kind in (ImageKind(), SignalKind(), VectorKind())}


def kind_of(shape: Shape) -> Kind:
    """The kind of an input of this shape."""
    return KINDS[kind_name(shape)]
