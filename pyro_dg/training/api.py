"""`train` and `resume`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pyro_dg.console import log
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from pyro_dg.memory import TRAINING_CURE, explaining_memory
from pyro_dg.prediction.run import Run, load
from pyro_dg.runs.choices import GuideLike, MethodLike
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import CHECKPOINT, RunFolder, fresh_folder
from pyro_dg.runs.tensorboard import require_tensorboard
from pyro_dg.runs.trust import Consent, Trust
from pyro_dg.training.fit.allocator import keeping_freed_memory
from pyro_dg.training.fit.finish import finish
from pyro_dg.training.fit.interrupts import stopping_at_signals
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.supervise import supervise
from pyro_dg.training.parallel.distributed import dismiss, follow, require_agreement
from pyro_dg.training.parallel.process_group import ProcessGroup, joined
from pyro_dg.training.setup.experiment import Experiment, prepare, prepare_chosen
from pyro_dg.training.setup.warm_start import warm_start


def train(
    method: MethodLike,
    data: Any = "digits",
    *,
    guide: GuideLike | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    **settings: Any,
) -> Run:
    """Train `method` on `data`: a name, a path, `from_arrays(...)` or a torch Dataset.

    `method` and `guide` are each a name, a class or "FILE.py:Class". Other keywords are settings.
    The run is saved in `out`, by default a new folder in `runs/`.
    """
    with joined() as team, explaining_memory(TRAINING_CURE):
        if out is not None:
            RunFolder(out).require_free()
            RunFolder(out).require_apart_from(data)
        experiment = prepare(method, data, guide=guide, data_dir=data_dir, **settings)
        if experiment.settings.training.tensorboard:
            require_tensorboard()
        warm_start(experiment)
        config = RunConfig.of(experiment, data, data_dir)
        require_agreement(team, experiment, config)
        if not team.leads:
            return _follow(team, experiment, config)
        data_name = Path(config.data or "arrays").stem
        folder = fresh_folder(f"{config.method}-{data_name}") if out is None else RunFolder(out)
        with folder.locked():
            folder.require_free()  # another process may have been faster
            config.write(folder)
            return _lead(team, experiment, config, folder)


def resume(
    path: str | Path,
    data: Any = None,
    *,
    data_dir: str | Path | None = None,
    device: str | None = None,
    trust_code: Trust = False,
    guide: GuideLike | None = None,
    method: MethodLike | None = None,
) -> Run:
    """Continue a run from its checkpoint. Give `data` if it has moved, or came from Python.

    `trust_code`, `guide` and `method` are as for `load`.
    """
    folder, consent = RunFolder(path), Consent.of(trust_code, method, guide)
    with joined() as team, explaining_memory(TRAINING_CURE):
        config = RunConfig.read(folder)
        if folder.is_finished:
            log.info(f"The run in {folder.path} has already finished.")
            return load(path, device=device or "auto", trust_code=consent)
        config.require_trust(consent)
        for role in config.changed_code:
            raise InputError(
                f"A run cannot go on with a changed {role}. Give {config.code[role].name} as it "
                "was when the run began, or start a new run."
            )
        recorded = Path(config.data or "")
        if data is None and recorded.is_absolute() and not recorded.exists():
            raise InputError(
                f"The run's data is no longer at {recorded}. "
                "Give its new place with --data (in Python, data)."
            )
        with folder.locked() if team.leads else nullcontext():
            experiment = prepare_again(config, data, data_dir, device, consent)
            require_agreement(team, experiment, config)
            if not team.leads:
                return _follow(team, experiment, config)
            if folder.has(CHECKPOINT):
                config.warn_of_other_arithmetic(experiment)
            else:
                log.info(f"The run has no {CHECKPOINT}, and so starts from the beginning.")
                warm_start(experiment)
            return _lead(team, experiment, config, folder)


def prepare_again(
    config: RunConfig, data: Any, data_dir: str | Path | None, device: str | None, trust_code: Trust
) -> Experiment:
    """The experiment that a run began with. Data that has changed since is refused."""
    choices = config.require_trust(trust_code)
    config.parsed_settings()  # blames the file for a bad setting, and not the user
    data = config.data if data is None else data
    if data is None:
        raise InputError(
            "This run's data was passed from Python, so the run cannot find it. "
            "Pass the same data again, as in pyro_dg.resume(run, data)."
        )
    settings = config.settings | ({"device": device} if device else {})
    experiment = prepare_chosen(choices, data, data_dir or config.data_dir, settings)
    if fingerprint(experiment.examples) != config.fingerprint:
        raise InputError(
            "The data has changed since this run began: its inputs, labels or domains differ. "
            "Point --data at the original, or start a new run."
        )
    return experiment


def _lead(team: ProcessGroup, experiment: Experiment, config: RunConfig, folder: RunFolder) -> Run:
    with stopping_at_signals(f"Stopped. Continue with: {folder.resume_command}"):
        trainer = Trainer(experiment, folder, team)
        others = f" with {team.size} processes" if team.size > 1 else ""
        device = experiment.predictor.device
        log.info(f"Training {config.method} on {device}{others} into {folder.path}")
        with folder.noting_failure(), explaining_memory(TRAINING_CURE):
            with keeping_freed_memory():
                supervise(trainer)
            finish(experiment, folder, trainer.position)
    dismiss(team, experiment, folder.path)
    return Run(folder, config, experiment.predictor)


def _follow(team: ProcessGroup, experiment: Experiment, config: RunConfig) -> Run:
    return Run(RunFolder(follow(team, experiment)), config, experiment.predictor)
