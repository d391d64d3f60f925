"""The files of adaptation in a run's folder: what training leaves, and an adapted run."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.models.new_domain import DomainPrior, Posterior
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs, keys_of
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.numbers.fitting import NumberAdaptation
from pyro_dg.newdomain.adaptation.numbers.source_model import NumberSourceModel
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.prediction.heads import LEAST_PROBABILITY, within
from pyro_dg.prediction.predictor import Outputs, Predictor
from pyro_dg.prediction.saved_predictions import SCORED, saved_predictions
from pyro_dg.runs import folder as names
from pyro_dg.runs.claiming import copy_files
from pyro_dg.runs.folder import RunFolder

_STORED = ("e", "log_p", "topics", "y", "weights", "keys")
"""No name is stored beside an embedding, from which a narrow table's values can be recovered."""
_PREFIX = "evidence."


def save_test_embeddings(outputs: Outputs, test: Examples, folder: RunFolder) -> None:
    _write_embedded(folder, names.TEST_EMBEDDINGS, _with_names(outputs, test).without_labels(), {})


def embed(
    predictor: Predictor, source_model: SourceModel | NumberSourceModel, examples: Examples
) -> EmbeddedInputs:
    """Examples whose classes are numbered as the run's."""
    outputs = predictor.outputs(examples, labels_only=True, embed=source_model.embedder)
    return _with_names(outputs, examples)


def _with_names(outputs: Outputs, examples: Examples) -> EmbeddedInputs:
    keys = np.concatenate([keys_of(chunk.inputs()) for chunk in examples.in_chunks(256)])
    domains = names_of(examples.d, examples.domains)
    y = examples.y if examples.outcome == "class" else np.full(len(examples), np.nan)
    return as_embedded(outputs, y=y, keys=keys, domains=domains, paths=examples.paths)


def as_embedded(outputs: Outputs, **columns: np.ndarray) -> EmbeddedInputs:
    assert outputs.embeddings is not None and outputs.plain is not None
    if outputs.topics is not None:
        columns["topics"] = outputs.topics
    is_number = columns["y"].dtype.kind == "f"
    log_p = outputs.plain if is_number else np.log(np.maximum(outputs.plain, LEAST_PROBABILITY))
    return EmbeddedInputs.of(outputs.embeddings, log_p, **columns)


def read_test_embeddings(folder: RunFolder, outcome: Outcome) -> tuple[EmbeddedInputs, np.ndarray]:
    """The test split, with the labels that `predictions.csv` gives it, and its groups."""
    embedded, columns = _read_embedded(folder, names.TEST_EMBEDDINGS)[0], saved_predictions(folder)
    with folder.reading(names.PREDICTIONS):
        test = {name: values[columns["split"] == "test"] for name, values in columns.items()}
        if len(is_known := test["true_label"] != "") != len(embedded):
            raise ValueError(f"{names.TEST_EMBEDDINGS} counts other test examples")
        known = {name: values[is_known] for name, values in test.items()}
        y, labels = embedded.without_labels().y, outcome.from_table(known, known["true_label"]).y
        y[is_known] = outcome.standardized(labels) if isinstance(outcome, Numbers) else labels
        return replace(embedded, y=y, domains=test["domain"]), test["group"]


def write_adapted_run(
    source: RunFolder,
    out: RunFolder,
    weights: dict[str, Tensor],
    adaptation: Adaptation | NumberAdaptation,
    found: dict[str, Any],
) -> None:
    """The source's files, and those of the adaptation."""
    tensors = {"part": torch.zeros(len(adaptation.embedded), dtype=torch.int64)}
    notes: dict[str, Any] = {}
    if isinstance(adaptation, Adaptation):
        for number, part in enumerate(adaptation.parts):
            tensors["part"][part.rows] = number
        for field in fields(Posterior):
            values = [getattr(part.posterior, field.name)[0] for part in adaptation.parts]
            tensors[f"posterior.{field.name}"] = torch.cat(values)
        known = adaptation.source_model.prior.known_shares
        notes = {"known_shares": None if known is None else known.tolist()}
    rewritten = (names.CHECKPOINT, names.MODEL, names.EVIDENCE, names.TEST_EMBEDDINGS)
    copy_files((path for path in source.files() if path.name not in rewritten), out)
    out.write_tensors(names.MODEL, weights)
    adaptation.source_model.write(out)
    if source.has(names.TEST_EMBEDDINGS):
        test, *_ = _read_embedded(source, names.TEST_EMBEDDINGS)
        _write_embedded(out, names.TEST_EMBEDDINGS, test, {})
    _write_embedded(out, names.EVIDENCE, adaptation.embedded, tensors, **notes)
    out.write_json(names.ADAPTATION, found)
    metrics = source.read_json(names.METRICS)
    plain = {split: metrics[split] for split in SCORED if split in metrics}
    out.write_json(names.METRICS, {"before_adapting": plain} | metrics | dict.fromkeys(plain))


def copy_without_inputs(source: RunFolder, out: RunFolder) -> None:
    """An adapted run's posteriors alone."""
    embedded, tensors, notes = _read_embedded(source, names.EVIDENCE)
    kept = {name: values for name, values in tensors.items() if name.startswith("posterior.")}
    kept["part"] = tensors["part"][:0]
    _write_embedded(out, names.EVIDENCE, embedded.take(np.arange(0)), kept, **notes)


def read_adapted_to(folder: RunFolder) -> EmbeddedInputs:
    return _read_evidence(folder)[0]


def _read_evidence(folder: RunFolder) -> tuple[EmbeddedInputs, dict[str, Tensor], dict[str, Any]]:
    embedded, tensors, notes = _read_embedded(folder, names.EVIDENCE)
    found = folder.read_json(names.ADAPTATION)
    with folder.reading(names.ADAPTATION):
        domains = np.array([part["domain"] for part in found["parts"]])
        return replace(embedded, domains=domains[tensors["part"].numpy()]), tensors, notes


def read_parts(
    folder: RunFolder, prior: DomainPrior
) -> Iterator[tuple[DomainPrior, EmbeddedInputs, Posterior]]:
    """What an adapted run has inferred of each part, and from what."""
    embedded, tensors, notes = _read_evidence(folder)
    with folder.reading(names.EVIDENCE):
        if notes["known_shares"]:
            prior = replace(prior, known_shares=np.array(notes["known_shares"]))
        stacked = within(tensors, "posterior")
        for number in range(len(stacked["b"])):
            posterior = Posterior(
                **{name: own[number, None, None] for name, own in stacked.items()}
            )
            yield prior, embedded.take(tensors["part"].numpy() == number), posterior


def _write_embedded(
    folder: RunFolder, name: str, embedded: EmbeddedInputs, more: dict[str, Tensor], **notes: Any
) -> None:
    tensors = {_PREFIX + column: torch.tensor(getattr(embedded, column)) for column in _STORED}
    folder.write_tensors(name, tensors | more, **notes)


def _read_embedded(
    folder: RunFolder, name: str
) -> tuple[EmbeddedInputs, dict[str, Tensor], dict[str, Any]]:
    tensors, notes = folder.read_tensors(name)
    with folder.reading(name):
        columns = {column: tensors[_PREFIX + column].numpy() for column in _STORED}
        return EmbeddedInputs.of(**columns, paths=np.full(len(columns["e"]), "")), tensors, notes
