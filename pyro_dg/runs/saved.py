"""Reading and writing a run's description: its config, its code and its metrics."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from pyro_dg.errors import InputError
from pyro_dg.kinds.recipe import Candidate
from pyro_dg.runs.choices import Choices, Role, built_in_choices
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import CONFIG, METRICS, RunFolder
from pyro_dg.runs.migrations.config import migrated
from pyro_dg.runs.settings import Settings, of_method
from pyro_dg.runs.trust import Consent, copy_name, trusted_code


@dataclass(frozen=True)
class SavedRun:
    """A run, finished or not, with its classes and its settings, but without any network."""

    folder: RunFolder
    config: RunConfig
    choices: Choices
    settings: Settings
    changed_code: tuple[Role, ...] = ()
    """The classes that the user has named, and that differ from those that were trained."""

    @classmethod
    def open(cls, folder: RunFolder, consent: Consent) -> Self:
        """Executes no file without the user's consent."""
        config = read_config(folder)
        choices, changed = trusted_code(config, folder, consent)
        try:
            settings = Settings.parse(choices["method"].cls, config.settings)
        except InputError as error:
            if "method" in changed:
                raise
            raise folder.damaged(CONFIG, str(error).rstrip(".")) from error
        return cls(folder, config, choices, settings.for_kind(config.problem.kind), changed)

    @property
    def members(self) -> list[tuple[Choices, Settings]]:
        """An entry for each of the networks whose predictions the run averages."""
        others = (of_candidate(c, self.settings) for c in self.config.chosen_candidates[1:])
        averaged = [(self.choices, self.settings), *others]
        return [member for member in averaged for _ in range(member[1].training.ensemble)]

    def write(self) -> None:
        for role, choice in self.choices.items():
            if choice.record and choice.source is not None:
                self.folder.write_bytes(copy_name(role, choice.record), choice.source)
        self.folder.write_json(CONFIG, self.config.model_dump(mode="json", by_alias=True))


def of_candidate(candidate: Candidate, run: Settings) -> tuple[Choices, Settings]:
    choices = built_in_choices(candidate.method)
    method = choices["method"].cls
    settings = Settings.parse(method, of_method(run.flat(), method) | candidate.settings)
    return choices, settings.for_kind(run.method.input_kind)


def read_config(folder: RunFolder) -> RunConfig:
    content = folder.read_json(CONFIG)
    with folder.reading(CONFIG):
        config = RunConfig(**migrated(content, folder))
        recipe = config.backbone_recipe or {}
        if "file" in recipe:  # an exported run holds the file itself, and names it without folders
            recipe["file"] = config.settings["backbone"] = str(folder.path / recipe["file"])
    return config


class _OfClasses(BaseModel, strict=True):
    n: int
    accuracy: float


class _OfNumbers(BaseModel, strict=True):
    n: int
    rmse: float


_Figures = _OfClasses | _OfNumbers


class _Metrics(BaseModel, strict=True):
    """The part of `metrics.json` that commands rely on."""

    selected_epoch: int
    epochs: int
    train_seconds: float
    val: _Figures | None
    test: _Figures | None
    unseen: _Figures | None = None


def read_metrics(folder: RunFolder) -> dict[str, Any]:
    metrics = folder.read_json(METRICS)
    with folder.reading(METRICS):
        _Metrics(**metrics)
    return metrics


def has_records(folder: RunFolder) -> bool:
    """False for a finished run that was exported without its records of examples."""
    return bool(read_metrics(folder).get("has_records", True))
