"""One run of a table, and what makes two runs the same."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pyro_dg.bench.planning.grid import Point, concerns_yardsticks, describe
from pyro_dg.errors import InputError
from pyro_dg.runs.choices import Choice, Role
from pyro_dg.runs.folder import MODEL
from pyro_dg.runs.settings import Settings
from pyro_dg.training.folds.yardsticks import is_yardstick
from pyro_dg.usercode import is_file_reference, split_reference

Row = dict[str, str]

_WITHOUT_EFFECT = ("device", "checkpoint_seconds", "tensorboard")
_LONGEST_STEM = 60


@dataclass(frozen=True)
class Place:
    """Where in the tables a run counts."""

    data: str
    condition: Point
    method: str
    point: Point
    test_domain: str
    seed: int

    def __str__(self) -> str:
        parts = [f"{self.method} on {self.data}", describe(self.condition + self.point)]
        parts += [self.test_domain and f"test domain {self.test_domain}", f"seed {self.seed}"]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Job:
    place: Place
    arguments: dict[str, Any]
    """The arguments of `pyro_dg.train`."""
    identity: Row
    """The cells by which a row of the results is known to be this run's."""
    defaults: Row
    """The default settings, assumed for a row that was saved before a setting existed."""
    metric: str
    """The one that its table shows."""
    with_bounds: bool = False
    divisions: int = 1
    """About how many workers its folds and candidates can keep busy."""

    @property
    def fixed_settings(self) -> Row:
        """The settings that the spec gives, without those that vary within a table."""
        varied = dict(self.place.condition + self.place.point)
        others = {"method", "guide", "data", "seed", "test_domains", *varied}
        given = self.arguments.keys() - others
        return {name: cell for name, cell in self.identity.items() if name in given}

    @cached_property
    def name(self) -> str:
        """The name of the run's folder and of its log."""
        identity = self.identity
        own = {name: cell for name, cell in identity.items() if cell != self.defaults.get(name)}
        digest = hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:10]
        words = [identity["method"], identity["data"], *json.loads(identity["test_domains"])]
        stem = "_".join(re.sub(r"[^A-Za-z0-9]+", "-", word).strip("-") for word in words)
        return f"{stem[:_LONGEST_STEM]}_seed{identity['seed']}_{digest}"


def identify(
    choices: Mapping[Role, Choice], data: str, fingerprint: str | None, settings: Settings
) -> Row:
    """A user's files count by name and content, so that a table can move with them."""
    values = settings.flat()
    digests = [fingerprint, *(c.record.sha256 for c in choices.values() if c.record)]
    files = {name: Path(values[name]) for name in ("backbone_weights", "init_from") if values[name]}
    if is_file_reference(values["backbone"]):
        files["backbone"], _ = split_reference(values["backbone"])
    for name, path in files.items():
        digests.append(_digest_of(path / MODEL if name == "init_from" else path))
        values[name] = Path(values[name]).name
    joined = "".join(filter(None, digests))
    if is_yardstick(choices["method"].name):
        values = {name: value for name, value in values.items() if concerns_yardsticks(name)}
    return {
        "method": choices["method"].name,
        "guide": choices["guide"].name if "guide" in choices else "",
        "data": Path(data).name,
        "own_files": joined and f"sha256:{hashlib.sha256(joined.encode()).hexdigest()[:16]}",
    } | as_cells(values)


def as_cells(settings: Mapping[str, Any]) -> Row:
    return {name: _cell(value) for name, value in settings.items() if name not in _WITHOUT_EFFECT}


def _cell(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _digest_of(path: Path) -> str:
    files = sorted(part for part in path.iterdir() if part.is_file()) if path.is_dir() else [path]
    digests = []
    for part in files:
        try:
            with part.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read {part}: {error.strerror}. Check the path.") from error
    return "".join(digests)
