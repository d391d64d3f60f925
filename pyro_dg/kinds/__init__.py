"""Kinds of input. Each owns its reader, scaling, augmentation, networks, recipe and picture."""

from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.image import ImageKind
from pyro_dg.kinds.signal import SignalKind
from pyro_dg.kinds.text import TextKind
from pyro_dg.kinds.vector import VectorKind

KINDS: dict[str, Kind] = {
    kind.name: kind for kind in (VectorKind(), TextKind(), ImageKind(), SignalKind())
}
