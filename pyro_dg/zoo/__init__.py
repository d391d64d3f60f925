"""The registry: each name's model, guide, site weights and presets."""

from collections.abc import Callable
from typing import TypeVar

from pyro_dg.errors import InputError, unknown_name
from pyro_dg.guides.base import Guide
from pyro_dg.guides.diva import DIVAGuide
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.guides.ladder import LadderGuide
from pyro_dg.guides.vbcls import LabelPriorGuide
from pyro_dg.models.base import Model
from pyro_dg.zoo import baselines, diva, hduva, vbcls
from pyro_dg.zoo.method import Method

M = TypeVar("M", bound=type[Method])

METHODS: dict[str, type[Method]] = {
    "hduva": hduva.HDUVA,
    "hduva-no-zx": hduva.HDUVANoZx,
    "lhduva": hduva.LHDUVA,
    "whduva": hduva.WHDUVA,
    "hduva-ctr": hduva.HDUVACTR,
    "diva": diva.DIVA,
    "vbcls": vbcls.VBCLS,
    "erm": baselines.ERM,
    "matchdg": baselines.MatchDG,
    "jigen": baselines.JiGen,
}
ALIASES = {"deep-all": "erm"}
BUILT_IN = frozenset([*METHODS, *ALIASES])

GUIDES: dict[str, type[Guide]] = {
    "hierarchical": HierarchicalGuide,
    "ladder": LadderGuide,
    "independent": DIVAGuide,
    "label-prior": LabelPriorGuide,
}


def register(name: str) -> Callable[[M], M]:
    """A class decorator that makes a `Method` available under `name`."""
    if not isinstance(name, str):
        raise InputError('register needs a name. Write @register("my-method").')
    if name in BUILT_IN:
        raise InputError(f"{name!r} is a built-in method. Register yours under another name.")

    def add(method: M) -> M:
        METHODS[name] = method
        return method

    return add


def find_method(name: str) -> type[Method]:
    try:
        return METHODS[ALIASES.get(name, name)]
    except KeyError:
        raise unknown_name("method", name, [*METHODS, *ALIASES]) from None


def guides_for(model: type[Model]) -> list[str]:
    """The names of the built-in guides that some method pairs with this model."""
    paired = {method.guide for method in METHODS.values() if issubclass(model, method.model)}
    return [name for name, guide in GUIDES.items() if guide in paired]
