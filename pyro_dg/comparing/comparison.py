"""`pyro_dg.compare`."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from pyro_dg.comparing.training import fit_guide, new_guide
from pyro_dg.console import log, quietly
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.host import isolated
from pyro_dg.inference.importance import LEAST_SAMPLES_FOR_K
from pyro_dg.inspection.inspector import sample
from pyro_dg.inspection.judging.figures import IMPORTANCE_SAMPLES, Judgement, by_seed, closeness
from pyro_dg.inspection.judging.units import latent_use
from pyro_dg.inspection.probe import Probe
from pyro_dg.inspection.run_inspector import plain
from pyro_dg.options import Options, parse_group
from pyro_dg.outcomes.intervals import crossed_interval, independent_units
from pyro_dg.run import Run, load
from pyro_dg.runs.choices import Choices, GuideLike, MethodLike, choose_guide
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.saved import read_config
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.runs.trust import Consent, Trust
from pyro_dg.training.setup.experiment import prepare_again

BOUNDS = ("elbo", "importance_weighted_bound")
LEAST_STEPS = 1000
_ONE_IN = 5
"""Of the training examples, held out where the run has no validation data."""


class Protocol(Options):
    seeds: int = Field(3, ge=2)
    steps: int | None = Field(None, ge=1)
    """By default as many as the run's epochs have, and at least LEAST_STEPS."""
    learning_rate: float | None = Field(None, gt=0)
    """By default the run's."""
    examples: int = Field(512, ge=2)
    samples: int = Field(IMPORTANCE_SAMPLES, ge=LEAST_SAMPLES_FOR_K)


@dataclass(frozen=True)
class _Trial:
    """One guide, trained from one seed."""

    judgement: Judgement
    latents: dict[str, dict[str, Any]]
    seconds: float


@isolated()
def compare(
    run: Run | str | Path,
    guides: GuideLike | Sequence[GuideLike] = (),
    data: Any = None,
    *,
    data_dir: str | Path | None = None,
    device: str | None = None,
    trust_code: Trust = False,
    method: MethodLike | None = None,
    **protocol: Any,
) -> dict[str, Any]:
    """Train the run's guide and the `guides` anew for its fixed model, and judge them.

    The other keywords are `seeds`, `steps`, `learning_rate`, `examples` and `samples`.
    `data` is the run's own, if it has moved or came from Python. The run is not changed.
    """
    for name in protocol.keys() - Protocol.model_fields.keys():
        raise unknown_name("option of compare", name, Protocol.model_fields)
    asked = parse_group(Protocol, protocol)
    guides = [guides] if isinstance(guides, str | type) else list(guides)
    if not isinstance(run, Run):
        run = load(
            run, device=device or "auto", trust_code=_consent(run, guides, trust_code, method)
        )
    saved, fixed = run.finished.saved, run.predictor
    as_saved = Probe(fixed, saved.config.sampled_sites)
    if not as_saved.roles.latents:
        raise InputError(
            f"{saved.config.method} has no ELBO, so its guides cannot be compared. "
            "Train a generative method, such as hduva."
        )
    if not set(as_saved.roles.bound) - {*as_saved.roles.latents, *as_saved.roles.unscored}:
        raise InputError(
            f"The ELBO of {saved.config.method} would hold no data, and so favour the guide that "
            "is nearest to the prior: every observed site is auxiliary, as 'y' is by default. For "
            "a bound on log p(y | x), set auxiliary = frozenset() in the model's class."
        )
    rivals: list[Choices] = [saved.choices]
    rivals += [
        {**saved.choices, "guide": choose_guide(g, saved.choices["method"].cls)} for g in guides
    ]
    with quietly():
        experiment = prepare_again(saved, data, data_dir, str(fixed.device))
    # All are checked before any trains.
    names = _numbered(
        [type(new_guide(experiment, fixed, each, 0).guide).__name__ for each in rivals]
    )

    own = saved.settings.training
    train, held_out = _divided(experiment.splits)
    held_out = sample(held_out, asked.examples)
    steps = asked.steps or max(LEAST_STEPS, own.epochs * math.ceil(len(train) / own.batch_size))
    settings = TrainingSettings.model_validate(
        own.model_dump(include={"batch_size", "backbone_lr_factor"})
        | {"learning_rate": asked.learning_rate or own.learning_rate}
    )

    def trial(name: str, choices: Choices, seed: int) -> _Trial:
        log.info(f"Training {name} for {steps:,} steps, seed {seed + 1} of {asked.seeds}")
        with quietly():
            probe = new_guide(experiment, fixed, choices, seed)
        seconds = fit_guide(probe, train, settings.model_copy(update={"seed": seed}), steps, name)
        judgement = Judgement.of(probe, held_out, asked.samples, seed)
        return _Trial(judgement, latent_use(probe, held_out), seconds)

    trials: dict[str, list[_Trial]] = {name: [] for name in names}
    for seed in range(asked.seeds):  # in turns, so that a busy machine slows all guides alike
        for name, choices in zip(names, rivals, strict=True):
            trials[name].append(trial(name, choices, seed))
    terms = as_saved.terms(held_out)
    result = {
        "run": str(run.path),
        "method": saved.config.method,
        "split": "val" if len(experiment.splits.val) else "train",
        "n": len(held_out),
        "seeds": asked.seeds,
        "steps": steps,
        "learning_rate": settings.learning_rate,
        "samples": asked.samples,
        "saved_elbo": -sum(terms[site].mean(dtype=float) for site in as_saved.roles.bound),
        "guides": [
            {"name": name} | _figures(each, trials[names[0]], held_out.groups)
            for name, each in trials.items()
        ],
    }
    return plain(result)


def _figures(trials: list[_Trial], first: list[_Trial], groups: np.ndarray) -> dict[str, Any]:
    ours, theirs = ([trial.judgement for trial in each] for each in (trials, first))
    figures: dict[str, Any] = {}
    differences = {}
    for name in BOUNDS:
        nats = by_seed(ours, name)
        figures[name], figures[f"{name}_interval"] = crossed_interval(nats, groups)
        difference, interval = crossed_interval(nats - by_seed(theirs, name), groups)
        differences[name] = {"difference": difference, "interval": interval}
    sites = {site: [trial.latents[site] for trial in trials] for site in trials[0].latents}
    figures |= closeness(ours, groups) | {
        "elbo_by_seed": by_seed(ours, "elbo").mean(1),
        "kl": {site: np.mean([use["kl"] for use in uses], 0) for site, uses in sites.items()},
        "active_units": {
            site: np.mean([use["active_units"] for use in uses]) for site, uses in sites.items()
        },
        "seconds": np.mean([trial.seconds for trial in trials]),
    }
    if trials is first:
        return figures | {"minus_first": None, "verdict": None}
    return figures | {"minus_first": differences, "verdict": _verdict(differences["elbo"])}


def _verdict(difference: dict[str, Any]) -> str:
    if difference["interval"] is None:
        return "unknown"
    low, high = difference["interval"]
    return "ahead" if low > 0 else "behind" if high < 0 else "tie"


def _divided(splits: Splits) -> tuple[Examples, Examples]:
    """The examples that train the guides, and those that judge them."""
    if len(splits.val):
        return splits.train, splits.val
    units = independent_units(splits.train.groups)
    is_held = np.random.default_rng(0).permutation(units.max() + 1)[units] % _ONE_IN == 0
    if min(is_held.sum(), (~is_held).sum()) < 2:
        raise InputError("The run has too few examples or groups to hold some out. Give it more.")
    return splits.train.take(np.flatnonzero(~is_held)), splits.train.take(np.flatnonzero(is_held))


def _consent(
    run: str | Path, guides: list[GuideLike], trust_code: Trust, method: MethodLike | None
) -> Consent:
    """To name the run's own guide among the `guides` allows it, as `--guide` does elsewhere."""
    consent, folder = Consent.of(trust_code, method), RunFolder(run)
    folder.require_finished()
    record = read_config(folder).code.get("guide")
    if record is None or (consent.trusts_all and record.file):
        return consent
    named = (g for g in guides if getattr(g, "__name__", str(g)).rpartition(":")[2] == record.name)
    return Consent.of(consent, guide=next(named, None))


def _numbered(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered
