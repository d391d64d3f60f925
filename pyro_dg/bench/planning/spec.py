"""The TOML file that describes a table."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from pyro_dg.assignments import read_toml
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.options import Names, Options, reason_of
from pyro_dg.training.folds.yardsticks import is_yardstick
from pyro_dg.zoo import is_auto

Metric = Literal["accuracy", "balanced_accuracy", "auroc", "auprc", "rmse", "mae", "r2"]
METRICS_OF = {"class": get_args(Metric)[:4], "number": get_args(Metric)[4:]}
"""By outcome, the default first."""

_AsList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Axes = dict[str, Annotated[list[Any], Field(min_length=1)]]
HeldOut = Annotated[list[Names], _AsList, Field(min_length=1)]


class MethodEntry(Options):
    method: str
    name: str | None = None
    guide: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: Axes = Field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.name or _short(self.method) + (f" + {_short(self.guide)}" if self.guide else "")

    @property
    def is_yardstick(self) -> bool:
        return is_yardstick(self.method)

    @property
    def reads_as_erm(self) -> bool:
        """`auto` and the yardsticks have no class of their own."""
        return self.is_yardstick or is_auto(self.method)

    @model_validator(mode="after")
    def _takes_its_guide(self) -> Self:
        if self.guide and self.reads_as_erm:
            raise ValueError(f"{self.method} takes no guide. Take it out")
        return self


class DataEntry(Options):
    data: str
    name: str | None = None
    test_domains: HeldOut | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    paper: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Published figures, by method and then by test domain."""

    @property
    def label(self) -> str:
        return self.name or self.data


class Spec(Options):
    methods: Annotated[list[MethodEntry], Field(min_length=1)]
    data: Annotated[list[DataEntry], Field(min_length=1)]
    test_domains: HeldOut | None = None
    seeds: Annotated[tuple[StrictInt, ...], Field(min_length=1)] = (0, 1, 2)
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: Axes = Field(default_factory=dict)
    conditions: Axes = Field(default_factory=dict)
    metric: Metric | None = None
    """By default, each data set has that of its outcome."""
    select_by: Literal["validation", "elbo"] = "validation"
    baseline: str | None = None
    adapt: bool = False
    """Whether the tables also show each figure after adapting to the test domain's inputs."""
    bounds: bool = False
    """Whether each run's bounds on its validation data are measured, and get a table."""
    slurm: dict[str, Any] = Field(default_factory=dict)

    @field_validator("methods", "data", mode="before")
    @classmethod
    def _names_as_entries(cls, entries: Any, info: Any) -> Any:
        key = "method" if info.field_name == "methods" else "data"
        entries = entries if isinstance(entries, list) else [entries]
        return [{key: entry} if isinstance(entry, str) else entry for entry in entries]

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_as_seeds(cls, seeds: Any) -> Any:
        return list(range(seeds)) if type(seeds) is int else seeds

    @model_validator(mode="after")
    def _names_are_clear(self) -> Self:
        labels = [entry.label for entry in self.methods]
        rename = "Give each entry a name of its own"
        _require_distinct("methods", labels, rename)
        _require_distinct("data", [entry.label for entry in self.data], rename)
        _require_distinct("seeds", self.seeds)
        for axes in (self.conditions, self.grid, *(entry.grid for entry in self.methods)):
            for name, values in axes.items():
                _require_distinct(name, [str(value) for value in values])
        for entry in self.data:
            _require_distinct("test_domains", self.held_out(entry) or [])
        named = [name for entry in self.data for name in entry.paper]
        for name in [*named, *([self.baseline] if self.baseline else [])]:
            if name not in labels:
                raise unknown_name("entry of methods:", name, labels)
        return self

    def held_out(self, entry: DataEntry) -> list[tuple[str, ...]] | None:
        """None stands for each domain in turn."""
        return entry.test_domains or self.test_domains

    @property
    def baseline_label(self) -> str | None:
        plain = [entry.label for entry in self.methods if entry.method in ("erm", "deep-all")]
        return self.baseline or next(iter(plain), None)


def read_spec(path: Path) -> Spec:
    content = read_toml(path, 'methods = ["hduva", "erm"]')
    try:
        return Spec(**content)
    except ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(f"In {path}: {_explain(faults[0])}") from error


def _explain(fault: Any) -> str:
    *within, key = fault["loc"] or [""]
    if fault["type"] == "extra_forbidden":
        table: type[Options] = Spec
        if within:
            table = MethodEntry if within[0] == "methods" else DataEntry
        return f"{unknown_name('key', key, table.model_fields)} A setting goes under `settings`."
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    if fault["type"] == "missing":
        example = {"methods": '["hduva", "erm"]', "method": '"hduva"', "data": '"digits"'}[key]
        return f"{place} is missing. Add a line such as {key} = {example}, above any [table]."
    reason = reason_of(fault)
    return f"{place} cannot be {fault['input']!r}. {reason}" if place else reason


def _require_distinct(key: str, values: Sequence[Any], cure: str = "List each once") -> None:
    for value, count in Counter(values).items():
        if count > 1:
            shown = ",".join(value) if isinstance(value, tuple) else value
            raise ValueError(f"{key} has {shown!r} {count} times. {cure}")


def _short(reference: str) -> str:
    """The class of FILE.py:Class."""
    return reference.rpartition(":")[2]
