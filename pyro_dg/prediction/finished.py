"""A finished run's folder and predictor: what predicting, evaluating and adapting take."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.reader import chunk_size
from pyro_dg.datasets.reading import for_new_data, read_inputs
from pyro_dg.datasets.schema import Schema
from pyro_dg.errors import InputError
from pyro_dg.kinds import KINDS
from pyro_dg.prediction.decisions.rules import Decisions
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.prediction.saved_predictions import calibration_split
from pyro_dg.runs import tensor_files
from pyro_dg.runs.folder import ADAPTATION, MODEL, RunFolder
from pyro_dg.runs.outputs import data_paths, paths_in
from pyro_dg.runs.saved import SavedRun, has_records, read_metrics

T = TypeVar("T")


class FinishedRun:
    def __init__(self, saved: SavedRun, predictor: Predictor):
        self.saved, self.config, self.settings = saved, saved.config, saved.settings
        self.predictor = predictor.eval()
        self.outcome = saved.config.outcome
        self.kind = KINDS[saved.config.kind]
        """The kind of the inputs as they are read, before any frozen backbone."""
        self._stamp = tensor_files.stamp(self.path / MODEL)
        self._cache: dict[str, Any] = {}

    @property
    def path(self) -> Path:
        return self.saved.folder.path

    @property
    def folder(self) -> RunFolder:
        """Files are read as they are needed, and must belong to the weights in memory."""
        if tensor_files.stamp(self.path / MODEL) not in (self._stamp, None):
            raise InputError(
                f"Another run has replaced the one in {self.path} since it was opened. "
                "Open it again with pyro_dg.load."
            )
        return self.saved.folder

    @property
    def metrics(self) -> dict[str, Any]:
        return read_metrics(self.folder)

    @property
    def plain_metrics(self) -> dict[str, Any]:
        """Those from before any adapting."""
        metrics = self.metrics
        return metrics.get("before_adapting", metrics)

    @property
    def validation(self) -> dict[str, Any] | None:
        """The figures on held-out examples of the training domains, before any adapting.

        After cross-validation they are those of the folds' networks.
        """
        plain = self.plain_metrics
        return plain["unseen"]["familiar"] if "unseen" in plain else plain["val"]

    @property
    def is_calibrated(self) -> bool:
        return self.plain_metrics[calibration_split(self.config)] is not None

    @property
    def has_records(self) -> bool:
        return has_records(self.folder)

    @property
    def decisions(self) -> Decisions:
        return Decisions.read(self.folder, self.config.classes)

    @property
    def adaptation(self) -> dict[str, Any] | None:
        return self.folder.read_json(ADAPTATION) if self.predictor.adapted else None

    @property
    def adapted_to(self) -> list[str]:
        with suppress(InputError):  # predicting needs no adaptation.json
            return (self.adaptation or {}).get("adapted_to", [])
        return []

    def sources(self, *inputs: Any) -> list[Path]:
        """The files and folders that it learnt from and of `inputs`, which no output may spoil."""
        trained_on = data_paths(self.config.data, self.config.data_dir)
        return [*trained_on, *paths_in(*self.adapted_to, *inputs)]

    def has(self, file: str) -> bool:
        """In memory, or else in its folder."""
        return file in self._cache or self.folder.has(file)

    def cached(self, file: str, get: Callable[[], T]) -> T:
        """The content of one of its files, which is read or made anew only once."""
        if file not in self._cache:
            self._cache[file] = get()
        return self._cache[file]

    def read(self, inputs: Any, reading: Mapping[str, Any] | None = None) -> Iterator[Examples]:
        """Chunks of `inputs` before any frozen backbone, with the labels and domains they name."""
        schema = for_new_data(self.config.data_schema, reading) if reading else self._usual_schema
        return map(self._with_flags_of_gaps, read_inputs(inputs, schema))

    @cached_property
    def _usual_schema(self) -> Schema:
        return for_new_data(self.config.data_schema, {})

    def in_chunks(self, examples: Examples) -> Iterator[Examples]:
        """Examples that were read whole, as `read` would have given them."""
        return map(self._with_flags_of_gaps, examples.in_chunks(chunk_size(examples.shape)))

    def with_gaps(self, chunk: Examples) -> np.ndarray:
        """Its inputs, with a gap for each value that the run does not know."""
        return self.kind.with_gaps(chunk.inputs(), self.config.data_schema)

    def _with_flags_of_gaps(self, chunk: Examples) -> Examples:
        if not getattr(self.config.data_schema, "categories", None):
            return chunk
        return replace(chunk, flags=self.predictor.flags(chunk.with_inputs(self.with_gaps(chunk))))
