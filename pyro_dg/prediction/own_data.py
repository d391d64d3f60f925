"""Finding the data that a finished run was trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import quietly
from pyro_dg.datasets.examples import Splits
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.frozen import extract_features
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.own_data import read_own_data
from pyro_dg.runs.saved import SavedRun


@quietly()  # training has said all that there is to say of this data
def stored_splits(saved: SavedRun, data: Any = None, data_dir: str | Path | None = None) -> Splits:
    """As they were read, before any frozen backbone. `data` is for data that has moved."""
    return read_own_data(saved, data, data_dir)[1]


@dataclass(frozen=True)
class OwnData:
    """Where the user says that a run's training data lies, if not where the run recorded it."""

    data: Any = None
    data_dir: str | Path | None = None

    def splits(self, saved: SavedRun, command: str) -> Splits:
        """For a run whose folder lacks what `command` needs."""
        cause = "It was passed from Python."
        if self.data is not None or saved.config.data is not None:
            try:
                return stored_splits(saved, self.data, self.data_dir)
            except InputError as error:
                cause = str(error)
        raise InputError(
            f"The run in {saved.folder.path} did not save what {command}ing needs, and its "
            f"training data is not at hand. {cause} Name that data, as in `pyro-dg {command} RUN "
            f"INPUT --data PATH` or run.{command}(inputs, data=...), or train again."
        )


AS_RECORDED = OwnData()


def own_batch(run: FinishedRun, split: str, size: int, own_data: OwnData) -> Batch:
    """One row, in a fixed random order. For a model with a latent of the domain, of one domain."""
    if split not in run.config.splits:
        raise unknown_name("split", str(split), run.config.splits)
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError(f"A batch's size must be a whole number above 0, and not {size!r}.")
    if not run.config.splits[split].n:
        raise InputError(f"The {split} split is empty. Choose another.")
    splits = run.cached("splits", lambda: stored_splits(run.saved, **vars(own_data)))
    examples, predictor = getattr(splits, split), run.predictor
    order = np.random.default_rng(0).permutation(len(examples))
    if predictor.domain_sites:
        order = order[examples.d[order] == examples.d[order[0]]]
    chosen = predictor.past_frozen_backbone(examples.take(order[:size]))
    index = np.arange(len(chosen))[None]
    return predictor.feed(chosen).batch(index, by_domain=bool(predictor.domain_sites))


def past_frozen_backbone(stored: Splits, predictor: Predictor) -> Splits:
    if (backbone := predictor.frozen_backbone) is None:
        return stored
    return stored.with_store_of(extract_features(stored.train, backbone, predictor.device))
