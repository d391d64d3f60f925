"""The base of every group of typed settings."""

import operator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


class Options(BaseModel):
    """Immutable, checked settings. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,  # a command uses few of the many kinds
    )

    @model_validator(mode="before")
    @classmethod
    def _with_plain_values(cls, values: Any) -> Any:
        return _plain(values)


def _plain(value: Any) -> Any:
    """Arrays, tensors and their elements as Python's own lists and numbers."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    return value.tolist() if hasattr(value, "tolist") else value


def _as_sequence(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


CommaSeparated = BeforeValidator(_as_sequence)
"""Lets a tuple setting be given as `a,b` or as a single value."""

Names = Annotated[tuple[str, ...], CommaSeparated]
