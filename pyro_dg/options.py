"""The base of every group of typed settings."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Options(BaseModel):
    """Immutable, checked settings. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


def _as_sequence(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


CommaSeparated = BeforeValidator(_as_sequence)
"""Lets a tuple setting be given as `a,b` or as a single value."""

Names = Annotated[tuple[str, ...], CommaSeparated]
