"""Explaining a run's answers: for given inputs, or for a sample of its own."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from pyro_dg.console import log, track
from pyro_dg.datasets.examples import Examples, indices_by, names_of
from pyro_dg.errors import InputError
from pyro_dg.explaining.attribution import Attributions, Attributor, domain_latents
from pyro_dg.explaining.explanation import MOST_SHOWN, Explanation
from pyro_dg.kinds.parts.base import Parts
from pyro_dg.memory import explaining_memory
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.own_data import stored_splits

_SAMPLED_VALUES = 2**19
_FEWEST_SAMPLED, _MOST_SAMPLED = 2 * MOST_SHOWN, 256


def explain(run: FinishedRun, inputs: Any, reading: Mapping[str, Any], sample: bool) -> Explanation:
    if run.kind.parts is None:
        raise InputError(f"Answers for {run.kind.plural} cannot be explained.")
    parts, shape = run.kind.parts(run.config.data_schema), run.config.data_shape
    is_slow = run.config.backbone_recipe is not None
    parts = parts.coarser() if is_slow else parts if inputs is None else parts.finer()
    usual = np.clip(_SAMPLED_VALUES // math.prod(shape), _FEWEST_SAMPLED, _MOST_SAMPLED)
    size = MOST_SHOWN if is_slow or parts.is_costly else int(usual)
    if inputs is not None:
        stored, basis = run.read(inputs, reading), "inputs"
    elif reading:
        raise InputError("Settings for reading files apply to inputs. Name some.")
    else:
        own, basis = _own_inputs(run, parts)
        stored = own.in_chunks(size)

    with explaining_memory("Give fewer inputs at a time."):
        held = {}
        if run.predictor.transductive_sites and (chunks := list(stored)):
            held, stored = _latents_by_domain(run, Examples.joined(chunks)), iter(chunks)
        count = None
        if sample or inputs is None:
            stored, count = _sampled(stored, size)
        attributor = Attributor(run.predictor, parts, shape, is_slow)
        found = _explained(run, attributor, stored, held)
    found = replace(found, basis=basis, count=count or found.count, sources=run.sources(inputs))
    if inputs is None:
        return found.without_inputs()
    if flagged := np.count_nonzero(found.flags):
        log.warning(f"The model cannot judge {flagged:,} of {len(found):,} inputs: see their flag.")
    return found


def _own_inputs(run: FinishedRun, parts: Parts) -> tuple[Examples, str]:
    """With what they are, in words."""
    cause = "It was passed from Python, or this is an exported copy."
    if run.config.data is not None and run.has_records:
        try:
            splits = stored_splits(run.saved)
        except InputError as error:
            cause = str(error)
        else:
            if len(splits.val):
                return splits.val, "validation inputs"
            return splits.train, "training inputs"
    if not run.kind.has_features:
        raise InputError(
            f"What matters overall is measured on {run.kind.plural}, and the run's training data "
            f"is not at hand. {cause} Give any typical inputs, as in `pyro-dg explain RUN "
            "INPUT...` or run.explain(inputs): the result begins with what matters over them."
        )
    log.info("The training data is not at hand, so inputs are made up from the run's scaling.")
    scaling = copy.deepcopy(run.predictor.preprocessor).cpu()
    made_up = parts.realistic(
        run.kind.made_up(_MOST_SAMPLED, run.config.data_shape, scaling), scaling
    )
    return Examples.from_names(made_up, run.kind.name), "made-up inputs"


def _latents_by_domain(run: FinishedRun, stored: Examples) -> dict[str, list[Tensor]]:
    names = names_of(stored.d, stored.domains)
    return {
        names[rows[0]]: domain_latents(run.predictor, stored.take(rows))
        for rows in indices_by(stored.d)
    }


def _sampled(stored: Iterable[Examples], size: int) -> tuple[Iterator[Examples], int]:
    """A random sample in the inputs' order, and how many there were. Only the sample is kept."""
    rng, count = np.random.default_rng(0), 0
    kept: list[Examples] = []
    keys = np.empty(0)
    for chunk in stored:
        count, own = count + len(chunk), rng.random(len(chunk))
        limit = np.sort(np.r_[keys, own])[:size].max(initial=0)
        stays = [*(part.take(keys <= limit) for part in kept), chunk.take(own <= limit)]
        kept, keys = [Examples.joined(stays)], np.r_[keys[keys <= limit], own[own <= limit]]
    return iter(kept), count


def _explained(
    run: FinishedRun,
    attributor: Attributor,
    stored: Iterable[Examples],
    held: Mapping[str, list[Tensor]],
) -> Explanation:
    """Of the inputs themselves, only those that a picture shows are kept."""
    parts, flags, values, found = attributor.parts, [], [], []
    paths: list[str] = []
    shown: list[np.ndarray] = []
    for chunk in stored:
        steps = list(chunk.in_chunks(attributor.inputs_at_once))
        for step in track(
            steps, f"Explaining inputs {len(paths) + 1:,} to {len(paths) + len(chunk):,}"
        ):
            inputs = parts.inputs(step)
            paths += step.paths.tolist()
            flags.append(run.predictor.flags(step))
            if own := parts.values(inputs):
                values.append(own)
            shown += [row.copy() for row in inputs[: MOST_SHOWN - len(shown)]]
            found.append(_by_domain(attributor, step, inputs, held) if held else attributor(inputs))
    if not paths:
        raise InputError("There is nothing to explain. Give at least one input.")
    p, scores, baseline_scores, contributions = _joined(found)
    if not (is_finite := np.isfinite(contributions).all(1)).all():
        raise InputError(
            f"The networks overflow on input {paths[is_finite.argmin()]}. Check its values and "
            "units, or leave it out."
        )
    contributions = contributions.reshape(-1, *parts.shape)
    return Explanation(
        paths=paths,
        answers=run.outcome.answers(p),
        flags=np.concatenate(flags),
        scores=scores,
        baseline_scores=baseline_scores,
        contributions=contributions,
        importance=np.abs(contributions).mean(0),
        outcome=run.outcome,
        explained=len(paths),
        count=len(paths),
        parts=parts,
        values=replace(own, values=np.concatenate([v.values for v in values])) if own else None,
        shown=shown,
    )


def _by_domain(
    attributor: Attributor, stored: Examples, inputs: np.ndarray, held: Mapping[str, list[Tensor]]
) -> Attributions:
    names, groups = names_of(stored.d, stored.domains), indices_by(stored.d)
    found = _joined([attributor(inputs[rows], held[names[rows[0]]]) for rows in groups])
    back = np.argsort(np.concatenate(groups))
    return Attributions(*(column[back] for column in found))


def _joined(found: list[Attributions]) -> Attributions:
    return Attributions(*map(np.concatenate, zip(*found, strict=True)))
