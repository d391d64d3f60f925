"""The settings that a spec gives to each method on each data set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pyro_dg.bench.planning.spec import Axes, DataEntry, MethodEntry, Spec
from pyro_dg.datasets.reading import data_settings
from pyro_dg.errors import InputError
from pyro_dg.runs.settings import require_known, setting_names
from pyro_dg.training.folds.candidates import AUTO_SETTINGS
from pyro_dg.usercode import is_file_reference
from pyro_dg.zoo import METHODS
from pyro_dg.zoo.method import Method

Point = tuple[tuple[str, str], ...]
"""A value of each axis, as text."""

_SET_ELSEWHERE = {
    "seed": "Use `seeds`",
    "test_domains": "Use the key `test_domains`",
    "guide": 'List the method as { method = "hduva", guide = "..." }',
    "data_dir": "Use --data-dir",
    **dict.fromkeys(Spec.model_fields.keys() - {"test_domains"}, "Move it above the first [table]"),
}
# The others change which examples are scored, or with what labels.
_TUNABLE_DATA_SETTINGS = {"augment", "image_size", "channels", "bands", "window"}
_NOT_FOR_YARDSTICKS = {"augment", "scaling", "val_fraction", "val_domains"}
SCALE_OF_THE_ELBO = {"decoder_size", "pixel_likelihood", "freeze", "preset", "backbone"} | (
    _TUNABLE_DATA_SETTINGS - {"augment"}
)
"""The settings that can change what the likelihood explains."""


@dataclass(frozen=True)
class Variant:
    """One candidate of one method, under one condition."""

    condition: Point
    point: Point
    settings: dict[str, Any]


def check_names(spec: Spec, kinds: Mapping[str, type[Method]]) -> None:
    """A setting that is given to all methods must be one that some method has."""
    shared = [spec.settings, spec.grid, spec.conditions, *(entry.settings for entry in spec.data)]
    tables = [(table, list(kinds.values())) for table in shared]
    for entry in spec.methods:
        tables += [(table, [kinds[entry.label]]) for table in (entry.settings, entry.grid)]
    for table, owners in tables:
        for name in table.keys() & _SET_ELSEWHERE.keys():
            raise InputError(f"{name!r} is no setting of a spec. {_SET_ELSEWHERE[name]}.")
        require_known(table, [*owners, *METHODS.values()])
        for name in table.keys() - {name for owner in owners for name in setting_names(owner)}:
            raise InputError(f"{name} is given to methods of which none has it. Take it out.")

    for entry in (entry for entry in spec.methods if entry.is_yardstick):
        for name in [*entry.grid, *(n for n in entry.settings if not concerns_yardsticks(n))]:
            raise InputError(f"The yardstick {entry.label} is not tuned. Take {name} out.")

    grids = [spec.grid, *(entry.grid for entry in spec.methods)]
    for name in (name for grid in grids for name in grid):
        _require_tunable(name, spec)
    fixed = [spec.settings, *(e.settings for e in spec.data), *(e.settings for e in spec.methods)]
    clashes = [(spec.conditions, table) for table in (*fixed, *grids)]
    clashes += [(spec.grid, spec.settings), *((e.grid, e.settings) for e in spec.methods)]
    for axes, table in clashes:
        for name in axes.keys() & table.keys():
            raise InputError(f"{name} is given in two tables that contradict each other. Keep one.")


def variants(
    spec: Spec, data: DataEntry, method: MethodEntry, kind: type[Method], home: Path
) -> Iterator[Variant]:
    """A setting that the method lacks is passed over, and one that an entry fixes is not tuned."""
    known, own = setting_names(kind), data.settings | method.settings
    grid = {k: v for k, v in spec.grid.items() if k in known and k not in own} | method.grid
    if method.is_yardstick:
        known, grid = [name for name in known if concerns_yardsticks(name)], {}
    for condition, point in product(_points(spec.conditions), _points(grid)):
        given = spec.settings | own | condition | point
        settings = {k: _anchored_setting(k, v, home) for k, v in given.items() if k in known}
        if method.reads_as_erm:  # and so trains on all sources
            settings |= AUTO_SETTINGS
        yield Variant(_as_text(condition), _as_text(point), settings)


def concerns_yardsticks(setting: str) -> bool:
    """Whether it decides which examples and features there are."""
    is_of_data = setting in data_settings().values and setting not in _NOT_FOR_YARDSTICKS
    return is_of_data or setting.startswith(("backbone", "freeze", "seed"))


def anchored(reference: str, home: Path) -> str:
    """FILE.py:name with its file taken from the spec's folder. Other names stay as they are."""
    return str(home / Path(reference).expanduser()) if is_file_reference(reference) else reference


def describe(point: Point) -> str:
    return ", ".join(f"{name}={value}" for name, value in point)


def _require_tunable(name: str, spec: Spec) -> None:
    if name in data_settings().values.keys() - _TUNABLE_DATA_SETTINGS:
        raise InputError(
            f"{name} changes the data, so validation cannot choose among its values. "
            "Move it from [grid] to [conditions]."
        )
    if spec.select_by == "elbo" and name in SCALE_OF_THE_ELBO:
        raise InputError(
            f"{name} can change what the likelihood explains, so ELBOs cannot choose among its "
            'values. Use select_by = "validation", or move it to [conditions].'
        )


def _points(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _as_text(point: Mapping[str, Any]) -> Point:
    return tuple((name, _text(value)) for name, value in point.items())


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _anchored_setting(name: str, value: Any, home: Path) -> Any:
    if not isinstance(value, str) or value.lower() == "none":
        return value
    if name in ("backbone_weights", "init_from"):
        return str(home / Path(value).expanduser())
    return anchored(value, home) if name == "backbone" else value
