"""From a name, `FILE.py:Class` or a class to the method or guide, and where its code came from."""

import hashlib
import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from pyro_dg.errors import InputError, listed, unknown_name
from pyro_dg.guides.base import Guide
from pyro_dg.models.base import Model, Problem
from pyro_dg.usercode import blaming, is_file_reference, object_in, split_reference
from pyro_dg.zoo import (
    BUILT_IN_METHODS,
    GUIDES,
    built_in_method,
    find_method,
    guides_for,
    is_built_in,
)
from pyro_dg.zoo.method import Method

Role = Literal["method", "guide"]
MethodLike = str | type[Method]
GuideLike = str | type[Guide]


class CodeRecord(BaseModel):
    """A user's class, as `config.json` records it."""

    name: str
    file: str | None
    """None for a class of a notebook, a script or a function: no file can be run to get it."""
    sha256: str | None = Field(pattern="^[0-9a-f]{64}$")
    """The digest of the file, or else of the class's functions, if Python has kept their source."""


@dataclass(frozen=True)
class Choice:
    """A method's or a guide's class. Only a user's own has a `record`."""

    cls: Any
    name: str
    record: CodeRecord | None = None
    source: bytes | None = None
    """The content of the record's file."""


Choices = Mapping[Role, Choice]
"""The method, and the guide if it is not the method's own."""


def choose(method: MethodLike, guide: GuideLike | None) -> dict[Role, Choice]:
    choices: dict[Role, Choice] = {"method": choose_method(method)}
    if guide is not None:
        choices["guide"] = choose_guide(guide, choices["method"].cls)
    return choices


def built_in_choices(method: str) -> Choices:
    """Whatever a user has registered under that name."""
    return {"method": Choice(built_in_method(method), method)}


def choose_method(method: MethodLike) -> Choice:
    if isinstance(method, str) and not _is_a_file(method):
        cls = find_method(method)
        return Choice(cls, method) if is_built_in(method) else _of_class(cls, method)
    choice = _users("method", method)
    for name, cls in BUILT_IN_METHODS.items():
        if cls is choice.cls:
            return Choice(cls, name)
    return choice


def choose_guide(guide: GuideLike, method: type[Method]) -> Choice:
    if isinstance(guide, str) and not _is_a_file(guide):
        if guide not in GUIDES:
            raise unknown_name("guide", guide, [*GUIDES, "FILE.py:Class"])
        if guide not in (fitting := guides_for(method.model)):
            raise InputError(
                f"The guide {guide!r} was not written for {method.model.__name__}. "
                f"Choose from: {listed([*fitting, 'FILE.py:Class'])}."
            )
        return Choice(GUIDES[guide], guide)
    choice = _users("guide", guide)
    for name in guides_for(method.model):
        if GUIDES[name] is choice.cls:
            return Choice(choice.cls, name)
    return choice


def from_source(role: Role, path: Path, source: bytes, name: str) -> Choice:
    """Execute `source`, which was read from `path`."""
    cls = _checked(role, object_in(path, source, name))
    record = CodeRecord(name=name, file=str(path.absolute()), sha256=digest(source))
    return Choice(cls, name, record, source)


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def build_networks(method: Method, chosen: Choice | None, problem: Problem) -> tuple[Model, Guide]:
    """The method's model, and the `chosen` guide or else the method's own."""
    guide = method.guide if chosen is None else chosen.cls
    with blaming(f"{method.model.__name__} could not be built", method.model, type(method)):
        model = method.model(problem, method.for_kind(problem.kind))
    hint = _hint_at_another_model(guide, method.model)
    with blaming(f"{guide.__name__} could not be built", guide, method.model, hint=hint):
        return model, guide(model)


def _hint_at_another_model(guide: type[Guide], model: type[Model]) -> str:
    """Empty unless `guide` extends a built-in one that belongs to other models."""
    bases = [name for name, base in GUIDES.items() if issubclass(guide, base)]
    if not bases or set(bases) & set(guides_for(model)):
        return ""
    return (
        f"It extends {GUIDES[bases[0]].__name__}, which was not written for {model.__name__}. "
        "Choose another method, or extend pyro_dg.Guide"
    )


def _is_a_file(text: str) -> bool:
    if text.endswith(".py"):
        raise InputError(f"Name the class in {text} too, as {text}:ClassName.")
    return is_file_reference(text)


def _users(role: Role, given: Any) -> Choice:
    if isinstance(given, str):
        path, name = split_reference(given)
        return from_source(role, path, path.read_bytes(), name)
    return _of_class(_checked(role, given), given.__name__)


def _checked(role: Role, cls: Any) -> Any:
    base = Method if role == "method" else Guide
    if not (isinstance(cls, type) and issubclass(cls, base)):
        found = getattr(cls, "__name__", f"an instance of {type(cls).__name__}")
        raise InputError(
            f"The {role} must be a subclass of pyro_dg.{base.__name__}, but got {found}. "
            "Give such a class itself, or FILE.py:Class."
        )
    if issubclass(cls, Method):
        model = getattr(cls, "model", None)
        if not (isinstance(model, type) and issubclass(model, Model)):
            raise InputError(
                f"{cls.__name__} names no model. In its body, set `model` to a subclass of "
                "pyro_dg.Model."
            )
        _checked("guide", cls.guide)
    return cls


def _of_class(cls: type, name: str) -> Choice:
    module = sys.modules.get(cls.__module__)
    file = Path(getattr(module, "__file__", None) or "")
    # Running a script again to get its class would also run its training.
    is_importable = cls.__module__ != "__main__" and getattr(module, cls.__name__, None) is cls
    if is_importable and file.suffix == ".py" and file.is_file():
        source = file.read_bytes()
        record = CodeRecord(name=cls.__name__, file=str(file.absolute()), sha256=digest(source))
        return Choice(cls, name, record, source)
    return Choice(cls, name, CodeRecord(name=cls.__name__, file=None, sha256=_digest_of(cls)))


def _digest_of(cls: type) -> str | None:
    """Python finds the source of a notebook's functions, but not of its classes."""
    functions = [
        value
        for value in vars(cls).values()
        if inspect.isfunction(value) and value.__module__ == cls.__module__
    ]
    try:
        return digest("".join(map(inspect.getsource, functions)).encode())
    except OSError:
        return None
