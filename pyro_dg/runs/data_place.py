"""Where a run's data lies, seen from the present working directory."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.named import NAMED
from pyro_dg.runs.config import RunConfig


def data_reference(data: Any) -> str | None:
    """How a run records its data: a name, an absolute path, or None for Python's objects."""
    if not isinstance(data, str | Path):
        return None
    is_named = isinstance(data, str) and data in NAMED
    return str(data if is_named else Path(data).expanduser().absolute())


@dataclass(frozen=True)
class DataPlace:
    data: Any
    data_dir: str | Path | None
    way_back: str = ""
    """What has been put before a relative path, so that it starts where the run began."""

    @classmethod
    def of(cls, config: RunConfig, data: Any, data_dir: str | Path | None) -> Self:
        """What the user gives now, or else what the run was given."""
        place = cls(config.data if data is None else data, data_dir or config.data_dir)
        is_named = config.data in NAMED
        if config.working_dir and data is None and not (is_named and data_dir):
            with suppress(ValueError):  # no relative path leads to another drive
                way_back = os.path.relpath(config.working_dir)
                recorded = Path(str(config.data_dir if is_named else config.data))
                path = way_back / recorded.relative_to(config.working_dir)
                moved = replace(place, data_dir=path) if is_named else replace(place, data=path)
                return replace(moved, way_back=way_back + os.sep)
        return place

    def named_as_at_first(self, splits: Splits) -> Splits:
        def renamed(examples: Examples) -> Examples:
            paths = [path.removeprefix(self.way_back) for path in examples.paths.tolist()]
            return replace(examples, paths=np.array(paths, object))

        return Splits(*map(renamed, (splits.train, splits.val, splits.test)))
