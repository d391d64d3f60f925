"""What a new run records of its experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.splitting.sources import source_mask
from pyro_dg.datasets.storage.fingerprint import domain_digests, fingerprint
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones import Backbone, BackboneRecipe
from pyro_dg.nets.backbones.from_file import responds_alike
from pyro_dg.prediction.frozen import digest_of_weights
from pyro_dg.runs import environment
from pyro_dg.runs.config import RunConfig, SplitSummary
from pyro_dg.runs.data_place import data_reference
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.rows import Rows
from pyro_dg.training.setup.experiment import Experiment
from pyro_dg.usercode import is_file_reference


def config_of(experiment: Experiment, data: Any, data_dir: str | Path | None) -> RunConfig:
    splits, choices = experiment.splits, experiment.choices
    frozen = experiment.predictor.frozen_backbone
    return RunConfig(
        method=choices["method"].name,
        guide=choices["guide"].name if "guide" in choices else None,
        code={role: choice.record for role, choice in choices.items() if choice.record},
        data=data_reference(data),
        data_dir=None if data_dir is None else _absolute(data_dir),
        working_dir=_working_dir(data, data_dir),
        fingerprint=fingerprint(experiment.examples),
        source_digests=_source_digests(experiment),
        kind=experiment.examples.kind,
        data_shape=experiment.examples.shape,
        classes=experiment.model.problem.classes,
        test_only_classes=splits.test.classes[len(splits.train.classes) :],
        domains=splits.train.domains,
        splits={name: SplitSummary.of(part) for name, part in vars(splits).items()},
        not_scored=experiment.left_out.counts,
        settings=_with_absolute_paths(experiment.settings.flat()),
        data_schema=experiment.dataset.schema,
        problem=experiment.model.problem,
        backbone_recipe=_backbone_recipe(experiment),
        encoder_choice=experiment.encoder_choice,
        frozen_weights=None if frozen is None else digest_of_weights(frozen),
        sampled_sites=tuple(sorted(experiment.sampled_sites)),
        single_row_sites=tuple(sorted(experiment.single_row_sites)),
        versions=environment.versions(),
        hardware=environment.hardware(experiment.predictor.device),
    )


def with_winner(config: RunConfig, first: Experiment, chosen: Sequence[int]) -> RunConfig:
    """Once `auto` has chosen among its candidates. `first` is that of the first one `chosen`."""
    own = {
        "method": first.choices["method"].name,
        "chosen": tuple(chosen),
        "splits": {name: SplitSummary.of(part) for name, part in vars(first.splits).items()},
        "settings": _with_absolute_paths(first.settings.flat()),
        "problem": first.model.problem,
        "sampled_sites": tuple(sorted(first.sampled_sites)),
        "single_row_sites": tuple(sorted(first.single_row_sites)),
    }
    return config.model_copy(update=own)


def require_same_backbone(config: RunConfig, experiment: Experiment) -> None:
    """Before a run goes on."""
    frozen = experiment.predictor.frozen_backbone
    has_its_weights = frozen is None or config.frozen_weights in (None, digest_of_weights(frozen))
    then, now = config.backbone_recipe or {}, _backbone_recipe(experiment) or {}
    if not (has_its_weights and responds_alike(then, now)):
        raise InputError(
            f"The code or the weights of the backbone {then['name']} have changed since this run "
            "began. Restore them, or start a new run."
        )


def _backbone_recipe(experiment: Experiment) -> BackboneRecipe | None:
    backbones = (m for m in experiment.predictor.modules() if isinstance(m, Backbone))
    return next((backbone.recipe for backbone in backbones), None)


def write_rows(experiment: Experiment, folder: RunFolder) -> None:
    equal_inputs = experiment.settings.data.split.equal_inputs
    leaks = experiment.left_out.of_source_groups
    rows = Rows.of(experiment.examples, experiment.as_split, leaks, equal_inputs)
    rows.write(folder, experiment.inheritance.rows)


def _source_digests(experiment: Experiment) -> tuple[str, ...]:
    examples = experiment.examples
    own = domain_digests(examples.take(source_mask(examples, experiment.dataset.settings.split)))
    return tuple(sorted({*own.values(), *experiment.inheritance.source_digests}))


def _working_dir(data: Any, data_dir: str | Path | None) -> str | None:
    place = data_dir if isinstance(data, str) and data in NAMED else data
    is_relative = isinstance(place, str | Path) and not Path(place).expanduser().is_absolute()
    return str(Path.cwd()) if is_relative else None


def _with_absolute_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Absolute paths let `resume` work from any working directory."""
    names = ["backbone_weights", "init_from"]
    if is_file_reference(settings["backbone"]):
        names.append("backbone")
    return settings | {name: _absolute(settings[name]) for name in names if settings[name]}


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())
