"""One pass of a predictor over chunks of inputs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from pyro_dg.memory import explaining_memory
from pyro_dg.prediction.embedding import Embed
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.predictor import Outputs, Predictor


def predict(
    predictor: Predictor,
    stored: Iterable[Examples],
    labels_only: bool = True,
    batch_size: int | None = None,
    embed: Embed | None = None,
    samples: int | None = None,
) -> tuple[Outputs, Predictions]:
    """`stored` is as it was read, before any frozen backbone."""
    if batch_size is not None and batch_size < 1:
        raise InputError(f"The batch size is {batch_size}. Give 1 or more.")
    flags: list[np.ndarray] = []

    def as_the_model_takes(chunk: Examples) -> Examples:
        flags.append(predictor.flags(chunk))
        return predictor.past_frozen_backbone(chunk)

    chunks: Iterable[Examples] = map(as_the_model_takes, stored)
    if predictor.frozen_backbone is None:  # whose features mean nothing to a user
        chunks = predictor.preprocessor.noting_oddities(chunks, "the inputs")
    paths: list[str] = []
    parts: list[Outputs] = []
    names: list[tuple[np.ndarray, np.ndarray]] = []
    with explaining_memory("Use a lower --batch-size, or give fewer inputs at a time."):
        if predictor.transductive_sites and (chunks := list(chunks)):
            chunks = [Examples.joined(chunks)]
        for chunk in chunks:
            paths += chunk.paths.tolist()
            names.append((names_of(chunk.d, chunk.domains), chunk.groups))
            parts.append(
                predictor.outputs(
                    chunk,
                    labels_only=labels_only,
                    batch_size=batch_size,
                    embed=embed,
                    samples=samples,
                )
            )
    if not paths:
        raise InputError("There is nothing to predict. Give at least one input.")
    domains, groups = map(np.concatenate, zip(*names, strict=True))
    outputs = _joined(parts)
    predictions = Predictions.of(predictor, outputs, paths)
    return outputs, replace(
        predictions,
        domains=domains,
        groups=groups,
        flags=np.concatenate(flags),
        uncertainty=outputs.uncertainty,
    )


def _joined(parts: list[Outputs]) -> Outputs:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    joined: list[Any] = [None if rows[0] is None else np.concatenate(rows) for rows in columns]
    return Outputs(*joined)
