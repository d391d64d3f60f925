"""The registry: each name's model, guide, site weights and presets."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TypeVar

from pyro_dg import catalogue
from pyro_dg.catalogue import AUTO
from pyro_dg.console import log
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.guides.base import Guide
from pyro_dg.models.base import Model
from pyro_dg.zoo.method import Method

M = TypeVar("M", bound=type[Method])

METHODS: dict[str, type[Method]] = {
    name: resolve_name(f"pyro_dg.zoo.{entry.place}") for name, entry in catalogue.METHODS.items()
}
ALIASES = {"deep-all": "erm"}
BUILT_IN_METHODS = dict(METHODS)
"""What each name means before a user registers anything."""
BUILT_IN = frozenset([*METHODS, *ALIASES])

GUIDES: dict[str, type[Guide]] = {
    name: resolve_name(f"pyro_dg.guides.{entry.place}") for name, entry in catalogue.GUIDES.items()
}


def register(name: str) -> Callable[[M], M]:
    """A class decorator that makes a `Method` available under `name`.

    It may take a built-in method's name, so that no new built-in method breaks a program.
    """
    if not isinstance(name, str):
        raise InputError('register needs a name. Write @register("my-method").')

    def add(method: M) -> M:
        if name in BUILT_IN and built_in_method(name) is not method:
            log.warning(f"In this program, {name!r} now means your method, not the built-in one.")
        METHODS[name] = method
        return method

    return add


def find_method(name: str) -> type[Method]:
    if name in METHODS:
        return METHODS[name]
    if name in ALIASES:
        return built_in_method(name)
    if name == AUTO:
        raise InputError("auto chooses a method as it trains. Here, name one, such as erm.")
    raise unknown_name("method", name, [AUTO, *METHODS, *ALIASES])


def built_in_method(name: str) -> type[Method]:
    return BUILT_IN_METHODS[ALIASES.get(name, name)]


def is_built_in(name: str) -> bool:
    """Whether `name` means a built-in method, and no user's method has taken its place."""
    return name in BUILT_IN and find_method(name) is built_in_method(name)


def is_auto(method: object) -> bool:
    """Whether it asks for a choice among candidates. A user's method may have taken the name."""
    return method == AUTO and AUTO not in METHODS


def guides_for(model: type[Model]) -> list[str]:
    """The names of the built-in guides that some method pairs with this model."""
    methods = [*BUILT_IN_METHODS.values(), *METHODS.values()]
    paired = {method.guide for method in methods if issubclass(model, method.model)}
    return [name for name, guide in GUIDES.items() if guide in paired]
