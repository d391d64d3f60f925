"""The files of adaptation in a run's folder: what training leaves, and an adapted run."""

import shutil
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, names_of
from pyro_dg.prediction.adaptation.evidence import Evidence, keys_of
from pyro_dg.prediction.adaptation.fitting import Adaptation, Part
from pyro_dg.prediction.adaptation.head import LEAST_PROBABILITY, within
from pyro_dg.prediction.adaptation.knowledge import Knowledge
from pyro_dg.prediction.adaptation.posterior import Posterior
from pyro_dg.prediction.labelled import saved_predictions
from pyro_dg.prediction.predictor import Outputs, Predictor
from pyro_dg.runs import folder as names
from pyro_dg.runs.folder import RunFolder

_TEXT = ("domains", "paths")


def learn_for_adapting(predictor: Predictor, splits: Splits, folder: RunFolder) -> Knowledge | None:
    """A run is whole without it, so a failure is only a warning."""
    try:
        knowledge = Knowledge.learnt(predictor, splits)
        knowledge.write(folder)
    except Exception as error:
        log.warning(f"The run is whole, but it will need its data in order to adapt: {error}")
        return None
    return knowledge


def keep_test_evidence(outputs: Outputs, test: Examples, folder: RunFolder) -> None:
    try:
        evidence = _evidence_of(outputs, test).without_labels()
        _write_evidence(folder, names.TEST_EMBEDDINGS, evidence, {})
    except Exception as error:
        log.warning(f"The run is whole, but it will need its data for adapted figures: {error}")


def embedded(predictor: Predictor, knowledge: Knowledge, examples: Examples) -> Evidence:
    """Examples whose classes are numbered as the run's."""
    outputs = predictor.outputs(examples, labels_only=True, embed=knowledge.embedder)
    return _evidence_of(outputs, examples)


def _evidence_of(outputs: Outputs, examples: Examples) -> Evidence:
    keys = np.concatenate([keys_of(chunk.inputs()) for chunk in examples.in_chunks(256)])
    domains = names_of(examples.d, examples.domains)
    return as_evidence(outputs, y=examples.y, keys=keys, domains=domains, paths=examples.paths)


def as_evidence(outputs: Outputs, **columns: np.ndarray) -> Evidence:
    assert outputs.embeddings is not None and outputs.plain is not None
    if outputs.topics is not None:
        columns["topics"] = outputs.topics
    log_p = np.log(np.maximum(outputs.plain, LEAST_PROBABILITY))
    return Evidence.of(outputs.embeddings, log_p, **columns)


def read_test_evidence(folder: RunFolder, classes: tuple[str, ...]) -> tuple[Evidence, np.ndarray]:
    """The test split, with the labels that `predictions.csv` gives it, and its groups."""
    evidence, columns = _read_evidence(folder, names.TEST_EMBEDDINGS)[0], saved_predictions(folder)
    places = {name: place for place, name in enumerate(classes)} | {"": UNKNOWN}
    with folder.reading(names.PREDICTIONS):
        rows = columns["split"] == "test"
        y = np.array([places[label] for label in columns["true_label"][rows].tolist()])
        if len(y) != len(evidence):
            raise ValueError(f"{names.TEST_EMBEDDINGS} counts other test examples")
        return replace(evidence, y=y), columns["group"][rows]


def write_adapted_run(
    source: RunFolder,
    out: RunFolder,
    weights: dict[str, Tensor],
    adaptation: Adaptation,
    found: dict[str, Any],
    overwrite: bool,
) -> None:
    """The source's files, and those of the adaptation. After a failure, none is left."""
    parts = adaptation.parts
    tensors = {"part": torch.zeros(len(adaptation.evidence), dtype=torch.int64)}
    for number, part in enumerate(parts):
        tensors["part"][part.rows] = number
    for field in fields(Posterior):
        stacked = np.stack([getattr(part.posterior, field.name) for part in parts])
        tensors[f"posterior.{field.name}"] = torch.from_numpy(stacked)
    known = adaptation.knowledge.known_shares
    notes = {
        "parts": [{"sharpness": part.sharpness, "caution": part.caution} for part in parts],
        "known_shares": None if known is None else known.tolist(),
    }
    copies = [p for p in source.files() if p.name not in (names.CHECKPOINT, names.METRICS)]
    with out.locked():
        out.make_free(overwrite)
        before = set(out.path.iterdir())
        try:
            for path in copies:
                shutil.copyfile(path, out.path / path.name)
            out.write_tensors(names.MODEL, weights)
            adaptation.knowledge.write(out)
            _write_evidence(out, names.EVIDENCE, adaptation.evidence, tensors, **notes)
            out.write_json(names.ADAPTATION, found)
            out.write_json(names.METRICS, source.read_json(names.METRICS))
        except BaseException:
            for path in set(out.path.iterdir()) - before:
                path.unlink()
            raise


def read_adaptation(folder: RunFolder, knowledge: Knowledge) -> Adaptation:
    evidence, tensors, notes = _read_evidence(folder, names.EVIDENCE)
    with folder.reading(names.EVIDENCE):
        posteriors = within(tensors, "posterior")
        parts = [
            Part(
                np.flatnonzero(tensors["part"].numpy() == number),
                Posterior(**{name: values[number].numpy() for name, values in posteriors.items()}),
                **part,
            )
            for number, part in enumerate(notes["parts"])
        ]
        if notes["known_shares"]:
            knowledge = replace(knowledge, known_shares=np.array(notes["known_shares"]))
    return Adaptation(knowledge.taught_by(evidence), evidence, parts)


def _write_evidence(
    folder: RunFolder, name: str, evidence: Evidence, more: dict[str, Tensor], **notes: Any
) -> None:
    """Text goes into tensors too, since a safetensors file's notes have a limit of size."""
    columns = dict(vars(evidence))
    for text in _TEXT:
        joined = "\0".join(columns[text].tolist()).encode(errors="surrogatepass")
        columns[text] = np.frombuffer(joined, np.uint8)
    tensors = {f"evidence.{column}": torch.tensor(values) for column, values in columns.items()}
    folder.write_tensors(name, tensors | more, **notes)


def _read_evidence(
    folder: RunFolder, name: str
) -> tuple[Evidence, dict[str, Tensor], dict[str, Any]]:
    tensors, notes = folder.read_tensors(name)
    with folder.reading(name):
        columns = {key: values.numpy() for key, values in within(tensors, "evidence").items()}
        for text in _TEXT:
            joined = columns[text].tobytes().decode(errors="surrogatepass")
            columns[text] = np.array(joined.split("\0"))
        return Evidence(**columns), tensors, notes
