"""`train`, `resume` and `finish`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pyro_dg.console import log
from pyro_dg.devices import process_count, process_rank
from pyro_dg.errors import InputError
from pyro_dg.host import isolated
from pyro_dg.memory import TRAINING_CURE, explaining_memory
from pyro_dg.prediction.own_data import OwnData
from pyro_dg.run import Run, load
from pyro_dg.runs import claiming
from pyro_dg.runs.choices import GuideLike, MethodLike, choose
from pyro_dg.runs.environment import warn_of_other_arithmetic
from pyro_dg.runs.folder import CHECKPOINT, FOLDS, RunFolder, fresh_folder
from pyro_dg.runs.outputs import paths_in, require_room_for_run
from pyro_dg.runs.saved import SavedRun
from pyro_dg.runs.tensorboard import require_tensorboard
from pyro_dg.runs.trust import Consent, Trust
from pyro_dg.training.fit.job import TrainingJob
from pyro_dg.training.fit.own_loop import FinishingJob, copy_to_finish
from pyro_dg.training.folds.candidates import candidates_for, prepare_auto
from pyro_dg.training.folds.job import CrossValidationJob
from pyro_dg.training.folds.yardsticks import is_yardstick
from pyro_dg.training.setup.experiment import Experiment, prepare_again, set_up_experiment
from pyro_dg.training.setup.record import config_of, require_same_backbone, write_rows
from pyro_dg.training.setup.warm_start import warm_start
from pyro_dg.zoo import is_auto


@isolated()
def train(
    method: MethodLike,
    data: Any = "digits",
    *,
    guide: GuideLike | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    data_dir: str | Path | None = None,
    **settings: Any,
) -> Run:
    """Train `method` on `data`: a name, a path, `from_arrays(...)` or a torch Dataset.

    `method` and `guide` are each a name, a class or "FILE.py:Class". Other keywords are settings.
    The method "auto" compares candidates on source domains that are held out in turn.
    The run is saved in `out`, by default a new folder in `runs/`. `overwrite` replaces a run
    that is there, once the new one has finished.
    """
    set_up = partial(new_job, method, data, guide, out, overwrite, data_dir, settings)
    return _holding(data, _fit(set_up))


def new_job(
    method: MethodLike,
    data: Any,
    guide: GuideLike | None,
    out: str | Path | None,
    overwrite: bool,
    data_dir: str | Path | None,
    settings: dict[str, Any],
) -> TrainingJob:
    _require_room(out, overwrite, data, settings)
    if isinstance(method, str) and is_yardstick(method):
        raise InputError(
            f"{method} is a yardstick, and gives no run. Train auto, whose table has it, or "
            "name it in the spec of a bench."
        )
    if is_auto(method):
        experiment = prepare_auto(data, guide=guide, data_dir=data_dir, **settings)
    else:
        choices = choose(method, guide)
        experiment = set_up_experiment(choices, data, data_dir, settings, may_fold=True)
    if experiment.settings.training.tensorboard:
        require_tensorboard()
    warm_start(experiment)
    config = config_of(experiment, data, data_dir)
    if is_auto(method):
        config.candidates = candidates_for(experiment)
    return _job_type(experiment)(experiment, config, partial(_new_folder, out, overwrite))


@isolated()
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
    folder, consent = claiming.to_resume(path), Consent.of(trust_code, method, guide)
    if folder.is_finished and claiming.destination(folder) is folder:
        if process_rank() == 0:
            log.info(f"The run in {folder.path} has already finished.")
        return _holding(data, load(folder.path, device=device or "auto", trust_code=consent))
    return _holding(data, _fit(partial(stopped_job, folder, consent, data, data_dir, device)))


def stopped_job(
    folder: RunFolder, consent: Consent, data: Any, data_dir: str | Path | None, device: str | None
) -> TrainingJob:
    saved = SavedRun.open(folder, consent)
    for role in saved.changed_code:
        raise InputError(
            f"A run cannot go on with a changed {role}. Give {saved.config.code[role].name} as "
            "it was when the run began, or start a new run."
        )
    recorded = Path(saved.config.data or "")
    if data is None and recorded.is_absolute() and not recorded.exists():
        raise InputError(
            f"The run's data is no longer at {recorded}. "
            "Give its new place with --data (in Python, data)."
        )
    experiment = prepare_again(saved, data, data_dir, device)
    require_same_backbone(saved.config, experiment)
    return _job_type(experiment)(experiment, saved.config, partial(_stopped_folder, folder))


def _holding(data: Any, run: Run) -> Run:
    """A run finds a name or a path again by itself."""
    return run if run.config.data is not None else Run(run.finished, OwnData(data))


@isolated()
def finish(
    experiment: Experiment, out: str | Path | None = None, *, overwrite: bool = False
) -> Run:
    """Make a run of an experiment that your own loop has trained: calibrate, test and save it.

    The experiment stays as it is. `out` and `overwrite` are as for `train`.
    """
    place = experiment.place
    _require_room(out, overwrite, place.data, experiment.settings.flat())
    copy = copy_to_finish(experiment)
    config = config_of(copy, place.data, place.data_dir)
    return FinishingJob(copy, config, partial(_new_folder, out, overwrite)).fit()


def _require_room(
    out: str | Path | None, overwrite: bool, data: Any, settings: Mapping[str, Any]
) -> None:
    if out is not None:
        RunFolder(out).require_apart_from(data)
        sources = paths_in(data, settings.get("init_from"), settings.get("backbone_weights"))
        require_room_for_run(RunFolder(out), overwrite, sources)


def _job_type(experiment: Experiment) -> type[TrainingJob]:
    return CrossValidationJob if experiment.settings.training.cross_validate else TrainingJob


def _fit(set_up: Callable[[], TrainingJob]) -> Run:
    with explaining_memory(TRAINING_CURE):
        if process_count() == 1:
            return set_up().fit()
        from pyro_dg.training.parallel.distributed import fit_together

        return fit_together(set_up)


@contextmanager
def _new_folder(out: str | Path | None, overwrite: bool, job: TrainingJob) -> Iterator[RunFolder]:
    name = f"{job.config.title}-{Path(job.config.data or 'arrays').stem}"
    folder = fresh_folder(name) if out is None else RunFolder(out)
    with claiming.for_training(folder, overwrite) as claimed:
        write_rows(job.experiment, claimed)
        job.saved_in(claimed).write()
        yield claimed


@contextmanager
def _stopped_folder(folder: RunFolder, job: TrainingJob) -> Iterator[RunFolder]:
    with claiming.for_resuming(folder):
        if folder.has(CHECKPOINT):
            warn_of_other_arithmetic(job.config, job.experiment.predictor.device)
        else:
            if not (folder.path / FOLDS).is_dir():
                log.info(f"The run has no {CHECKPOINT}, and so starts from the beginning.")
            warm_start(job.experiment)
        yield folder
