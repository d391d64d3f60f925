"""Opening an experiment or a run for inspection. Nothing is written, and no lock is taken."""

from pathlib import Path
from typing import Any, overload

from torch import nn

from pyro_dg.errors import InputError
from pyro_dg.host import isolated
from pyro_dg.inspection.inspector import Inspector
from pyro_dg.inspection.probe import Probe
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.prediction.loading import rebuild_predictor
from pyro_dg.prediction.own_data import past_frozen_backbone, stored_splits
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.run import Run, load
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.choices import GuideLike, MethodLike
from pyro_dg.runs.folder import CHECKPOINT, RunFolder
from pyro_dg.runs.saved import SavedRun
from pyro_dg.runs.trust import Consent, Trust
from pyro_dg.training.setup.experiment import Experiment, prepare_again

_FROM_PYTHON = (
    "The run's data was passed from Python: give it again, as in pyro_dg.inspect(run, data)."
)
_HAS_MOVED = "If it has moved, point --data or --data-dir at it (in Python, data or data_dir)."


@overload
def inspect(subject: Experiment) -> Inspector: ...
@overload
def inspect(subject: Run | str | Path, data: Any = None, **options: Any) -> RunInspector: ...
@isolated()
def inspect(subject: Any, data: Any = None, **options: Any) -> Inspector:
    """Look inside an experiment, a run, or a run's folder, even while it trains.

    `data` is the run's own data, needed only if it has moved or came from Python before `load`.
    The options are `data_dir`, and those of `load`.
    """
    if not isinstance(subject, Experiment):
        return open_run(subject, data, **options)
    if data is not None or options:
        raise InputError("An experiment has its data and device already. Give it alone.")
    probe = Probe(subject.predictor, subject.sampled_sites)
    return Inspector(probe, subject.settings, subject.dataset.schema, subject.splits)


def open_run(
    run: Run | str | Path,
    data: Any = None,
    *,
    data_dir: str | Path | None = None,
    device: str | None = None,
    trust_code: Trust = False,
    guide: GuideLike | None = None,
    method: MethodLike | None = None,
    with_data: bool = True,
) -> RunInspector:
    """Data that was named and does not fit is an error; data that cannot be found is a note."""
    device, consent = device or "auto", Consent.of(trust_code, method, guide)
    if not isinstance(run, Run | str | Path):
        raise InputError(f"Cannot inspect a {type(run).__name__}. Give a run or its folder.")
    if not isinstance(run, Run) and RunFolder(run).is_finished:
        run = load(run, device=device, trust_code=consent)
    if isinstance(run, Run):
        saved, predictor = run.finished.saved, run.predictor
        data = run.own_data.data if data is None else data
    else:
        saved = SavedRun.open(RunFolder(run), consent)
        predictor = rebuild_predictor(saved, device)
    folder, config = saved.folder, saved.config

    stored, splits, why_no_data = None, None, _FROM_PYTHON
    is_named = data is not None or config.data is not None
    try:
        if isinstance(run, Run):
            if is_named and with_data:
                stored = stored_splits(saved, data, data_dir)
                splits = past_frozen_backbone(stored, predictor)
        elif is_named:
            # A checkpoint has neither the features' scale nor a frozen backbone.
            experiment = prepare_again(saved, data, data_dir, device)
            predictor, splits = experiment.predictor, experiment.splits
    except InputError as error:
        if data is not None:
            raise
        why_no_data = f"The run's data is not at hand. {error} {_HAS_MOVED}"
    metrics = run.metrics if isinstance(run, Run) else None
    epoch = metrics["selected_epoch"] if metrics else _load_checkpoint(predictor, folder)
    return RunInspector(
        Probe(predictor, config.sampled_sites),
        saved.settings,
        config.data_schema,
        splits,
        why_no_data,
        is_usable=isinstance(run, Run)
        or splits is not None
        or not predictor.preprocessor.is_fitted_to_data,
        folder=folder,
        config=config,
        metrics=metrics,
        weights_epoch=epoch,
        run=run if isinstance(run, Run) else None,
        stored=stored,
        found_by={"data": data, "data_dir": data_dir},
    )


def _load_checkpoint(predictor: Predictor, folder: RunFolder) -> int:
    """Returns how many epochs of the last phase the weights have behind them."""
    checkpoint = Checkpoint.read(folder)
    if not (latest := checkpoint.networks):
        return 0
    networks = nn.ModuleDict({"model": predictor.model, "guide": predictor.guide})
    try:
        networks.load_state_dict({name: latest[name] for name in networks.state_dict()})
        predictor.preprocessor.load_state_dict(checkpoint.scaling, strict=False)
    except (KeyError, RuntimeError) as error:
        raise folder.damaged(CHECKPOINT, "its weights do not fit the run's networks") from error
    return checkpoint.position.epoch if checkpoint.best else 0
