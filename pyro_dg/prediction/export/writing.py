"""Exporting a run: trace it, check the result against `predict`, and only then write it."""

import io
import json
import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.files import replacing
from pyro_dg.outcomes.numbers.outcome import COLUMNS
from pyro_dg.prediction.export.formats import FORMATS, Runner
from pyro_dg.prediction.export.graph import INPUT, trace
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.heads import AdaptedHead
from pyro_dg.prediction.loading import with_weights
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.outputs import require_harmless
from pyro_dg.usercode import explained
from pyro_dg.version import __version__

TOLERANCE = 1e-4
_FILE_ENDING = re.compile(r"\.([a-z]+|h5)")
_BATCH_SIZES = (1, 2, 13)
_TRACED = 3  # not among the sizes checked, so that a graph that is tied to it fails the check
_OTHERWISE = "Or predict with the run itself"


def names_a_file(path: str | Path) -> bool:
    """Whether it ends like one, as model.onnx or model.pth do, and unlike v1.2 or model.v2/."""
    is_folder = str(path).endswith(("/", os.sep)) or Path(path).expanduser().is_dir()
    ending = Path(path).suffix.lower()
    return ending in FORMATS or (not is_folder and _FILE_ENDING.fullmatch(ending) is not None)


def export(run: FinishedRun, path: Path) -> Path:
    """Write the model and its description."""
    notes_path = path.with_name(f"{path.name}.json")
    if (form := FORMATS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path} names no format. End it with {' or '.join(FORMATS)}, or give a folder's name "
            "without an ending."
        )
    for written in (path, notes_path):
        require_harmless(written, run.sources())
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is no writable folder. Choose another.")
    _require_single_inputs(run)
    form.require_libraries()

    run = with_weights(run.saved, "cpu", run.predictor.state_dict())  # tracing may alter it
    inputs = run.kind.made_up(sum(_BATCH_SIZES), run.config.data_shape, run.predictor.preprocessor)
    with _quiet():
        _, expected = predict(run.predictor, run.read(inputs))
    notes = json.dumps(_description(run, inputs, expected), indent=2) + "\n"
    with _explaining_failure(run, path.suffix), _quiet():
        content = form.serialize(trace(run, inputs[:_TRACED]), run.outcome.exported_as, notes)
        difference = _largest_difference(form.runner(content), inputs, expected)
    numbers = run.config.problem.numbers
    if not difference <= TOLERANCE * (numbers.scale if numbers else 1):
        raise InputError(
            f"The exported {_culprit(run)} differs from predict by {difference:.2g} in a "
            f"{'value' if numbers else 'probability'}, so nothing was written. "
            "Make each answer depend on its own input alone, "
            f"and not on chance or on the rest of the batch. {_OTHERWISE}."
        )

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(notes_path) as notes_scratch, replacing(path) as scratch:
        notes_scratch.write_text(notes, encoding="utf-8")
        scratch.write_bytes(content)
    log.info(
        f"Wrote {path}, and its description to {notes_path.name}. On {len(inputs)} made-up inputs, "
        f"its {'values' if numbers else 'probabilities'} lie within {difference:.1g} of predict's."
    )
    return path


def _require_single_inputs(run: FinishedRun) -> None:
    if reason := run.kind.why_no_graph:
        raise InputError(
            f"This run cannot be exported as one file: {reason}. Give --out a folder's name, for a "
            "copy of the run that holds no record of an example."
        )
    if sites := run.predictor.transductive_sites:
        raise InputError(
            f"This run cannot be exported: its guide infers site {min(sites)!r} from all inputs "
            "of a domain together, but an exported model answers each input alone. Train with "
            f"that site in batch.example_plate() too. {_OTHERWISE}."
        )


def _description(run: FinishedRun, inputs: np.ndarray, made: Predictions) -> dict[str, Any]:
    config, head, prior, p = run.config, run.predictor.adapted, made.class_prior, made.p
    has_cutoffs = True
    if isinstance(head, AdaptedHead):  # cutoffs do not hold at another prevalence
        shares = torch.tensor(list(prior.values()))
        has_cutoffs = torch.allclose(head.at_trained_shares(shares), shares, atol=1e-5)
    output = run.outcome.exported_as
    return {
        "pyro_dg": __version__,
        "method": config.method,
        "adapted": head is not None,
        "kind": config.kind,
        "input": {"name": INPUT, "dtype": inputs.dtype.name, "shape": ["batch", *inputs.shape[1:]]},
        "output": {"name": output, "dtype": p.dtype.name, "shape": ["batch", p.shape[1]]},
        **({"classes": config.classes, "class_prior": prior} if prior else {"columns": COLUMNS}),
        **run.kind.input_notes(config.data_schema),
        "decisions": run.decisions.model_dump(exclude_none=True)["per"] if has_cutoffs else {},
    }


def _largest_difference(runner: Runner, inputs: np.ndarray, expected: Predictions) -> float:
    batches = np.split(inputs, np.cumsum(_BATCH_SIZES)[:-1])
    differences = np.abs(np.concatenate([runner(batch) for batch in batches]) - expected.p)
    # The degrees of freedom have other units, and show in the interval.
    return float((differences if expected.classes else differences[:, :-1]).max())


def _culprit(run: FinishedRun) -> str:
    """The name of the code that a user chose, or else of the method."""
    names = [record.name for record in run.config.code.values()]
    if recipe := run.config.backbone_recipe:
        names.append(f"backbone {recipe['name']}")
    return " with ".join(names) or run.config.method


@contextmanager
def _explaining_failure(run: FinishedRun, suffix: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Exporters raise errors of every type.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        other_format = " The format .pt2 knows more operations." * (suffix.lower() == ".onnx")
        raise InputError(
            f"{_culprit(run)} cannot be exported{explained(cause)} Prediction must consist of "
            "torch operations: no NumPy, no .item(), no `if` on a tensor's value, and x.shape[0] "
            f"in place of len(x).{other_format} {_OTHERWISE}; --debug shows the traceback."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide notes on made-up inputs, exporters' warnings, and the graph that a failure prints."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
