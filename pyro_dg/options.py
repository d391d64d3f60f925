"""The base of every group of typed settings."""

import ast
import inspect
import operator
import re
import textwrap
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from pyro_dg.errors import InputError

_CURES = {
    "int_": "Give a whole number",
    "float_|finite_": "Give a number, such as 0.5",
    "bool_": "Give true or false",
    "string_type": "Give a single name or text",
    "path_": "Give a path",
    "tuple_|list_": "Give a list",
    "dict_|model_": "Give names with their values",
    "too_long": "Give at most {max_length} values",
    "too_short": "Give {min_length} or more values",
    "missing": "Give more values",
    "literal_": "Give {expected}",
    "greater_than$": "Give more than {gt:.10g}",
    "greater_than_equal": "Give {ge:.10g} or more",
    "less_than$": "Give less than {lt:.10g}",
    "less_than_equal": "Give {le:.10g} or less",
}
"""By how the type of pydantic's error begins. Its own words speak of tuples and of parsing."""


class Options(BaseModel):
    """Immutable, checked settings. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # a command uses few of the many kinds
    )

    @model_validator(mode="before")
    @classmethod
    def _with_plain_values(cls, values: Any) -> Any:
        return _plain(values)


class DataOptions(Options):
    """A group of settings for the data, which reading resolves step by step."""

    def updated(self, **values: Any) -> Self:
        """A copy with these values, which are not checked."""
        return self.model_copy(update=values)


def reason_of(fault: Any) -> str:
    """One of a ValidationError's `errors()`, as a sentence for a user."""
    for kind, cure in _CURES.items():
        if re.match(kind, fault["type"]):
            return f"{cure.format(**fault.get('ctx', {}))}."
    return f"{fault['msg'].removeprefix('Value error, ').rstrip('.')}."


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

Group = TypeVar("Group", bound=Options)


def own_values(group: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in group.model_fields}


def given_values(*groups: Options) -> dict[str, Any]:
    """Without the settings that were left to their defaults."""
    return {name: getattr(group, name) for group in groups for name in group.model_fields_set}


def describe(group: type[Options]) -> dict[str, str]:
    """Each setting's help text. A subclass that only changes a default inherits the text."""
    texts = {}
    for base in reversed(group.__mro__):
        if issubclass(base, Options):
            docstrings = _docstrings_of_fields(base)
            for name, field in base.model_fields.items():
                if text := docstrings.get(name) or field.description:
                    texts[name] = " ".join(text.split())
    return texts


def _docstrings_of_fields(group: type[Options]) -> dict[str, str]:
    """Pydantic's `use_attribute_docstrings` reads them at import, which slows every command."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(group))).body
    except (OSError, TypeError, SyntaxError):  # a user's class may have no source, as in a notebook
        return {}
    docstrings = {}
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name] = text
    return docstrings


def parse_group(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Check the group's share of flat `values`. Text is converted to each setting's type."""
    fields, own = group.model_fields, own_values(group, values)
    for name, value in own.items():
        says_none = isinstance(value, str) and value.lower() == "none"
        if says_none and type(None) in get_args(fields[name].annotation):
            own[name] = None
    try:
        return group(**own)
    except ValidationError as error:
        raise InputError(" ".join(_explain(group, fault) for fault in error.errors())) from error


def _explain(group: type[Options], fault: Any) -> str:
    reason = reason_of(fault)
    if not fault["loc"]:
        return reason
    name = fault["loc"][0]
    help_text = describe(group).get(name)
    meaning = f" ({name}: {help_text})" if help_text else ""
    return f"Setting {name} cannot be {fault['input']!r}. {reason}{meaning}"
