"""`decide`: fitting a run's rules, and saving them in its folder."""

from pyro_dg.errors import InputError, unknown_name
from pyro_dg.files import replacing
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.decisions.fitting import Targets, fit_rules
from pyro_dg.prediction.decisions.rules import Decisions, Rules, Unit
from pyro_dg.prediction.saved_predictions import calibration_rows, calibration_split
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import ADAPTATION, DECISIONS, RunFolder
from pyro_dg.runs.saved import read_metrics


def unscored_classes(config: RunConfig, rows: Labelled) -> list[str]:
    """Those that no fold both learnt and held out, and that so have no part in decisions."""
    if calibration_split(config) != "unseen":
        return []
    return [name for k, name in enumerate(rows.classes) if k not in rows.y]


def decide(folder: RunFolder, config: RunConfig, targets: Targets, per: Unit) -> Rules:
    """Fit rules to the held-out sources' predictions, and save them over those for that unit."""
    if per not in ("input", "group"):
        raise unknown_name("unit", per, ("input", "group"))
    if not config.classes and folder.has(ADAPTATION):
        raise InputError(
            "This run is adapted, and rules from its sources would not describe its intervals. "
            "Decide on the plain run, or take any coverage from predictions.distribution."
        )
    val = calibration_rows(folder, config)
    if val is None:
        raise InputError(
            "This run has no labelled validation data to fit decisions on. Train with a "
            "val_fraction above 0."
        )
    if str(targets.positive) in unscored_classes(config, val):
        raise InputError(
            f"No held-out example of {targets.positive!r} was scored by a model that knew that "
            "class, as happens when only one domain has it. Add examples of it from another "
            "domain, or train without cross_validate."
        )
    rules = fit_rules(val, targets, per, read_metrics(folder).get("width_percentiles", {}).get(per))
    decisions = Decisions(per=Decisions.read(folder, config.classes).per | {per: rules})
    try:
        with replacing(folder.path / DECISIONS) as scratch:
            scratch.write_text(decisions.model_dump_json(indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder.path}: {error.strerror}. Copy the run to a writable folder."
        ) from error
    return rules
