"""`config.json`: all that is needed to rebuild a run's networks and to find its data."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

import pyro_dg
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.fingerprint import fingerprint
from pyro_dg.datasets.sources import NAMED
from pyro_dg.errors import InputError
from pyro_dg.models.base import Problem
from pyro_dg.nets.backbones import Backbone
from pyro_dg.training.experiment import Experiment
from pyro_dg.training.folder import CONFIG, RunFolder
from pyro_dg.training.settings import Settings
from pyro_dg.usercode import is_file_reference
from pyro_dg.zoo import find_method

FORMAT = 1
_LIBRARIES = ("torch", "torchvision", "pyro-ppl", "funsor", "numpy")


class SplitSummary(BaseModel):
    n: int
    domains: tuple[str, ...]

    @classmethod
    def of(cls, examples: Examples) -> Self:
        return cls(n=len(examples), domains=examples.present_domains)


class RunConfig(BaseModel):
    format: int = FORMAT
    method: str
    data: str | None
    """A data set's name or path; None for data that was passed from Python."""
    data_dir: str | None
    fingerprint: str
    data_shape: tuple[int, ...]
    """Of one input as it is read, before any frozen backbone."""
    classes: tuple[str, ...]
    domains: tuple[str, ...]
    splits: dict[str, SplitSummary]
    settings: dict[str, Any]
    problem: Problem
    backbone_recipe: dict[str, Any] | None
    sampled_sites: tuple[str, ...]
    versions: dict[str, str]

    @classmethod
    def of(cls, experiment: Experiment, data: Any, data_dir: str | Path | None) -> Self:
        splits = experiment.splits
        backbones = [m for m in experiment.predictor.modules() if isinstance(m, Backbone)]
        versions = {"python": platform.python_version(), "pyro-dg": pyro_dg.__version__}
        return cls(
            method=experiment.method_name,
            data=_data_reference(data),
            data_dir=None if data_dir is None else _absolute(data_dir),
            fingerprint=fingerprint(experiment.examples),
            data_shape=experiment.examples.shape,
            classes=splits.train.classes,
            domains=splits.train.domains,
            splits={name: SplitSummary.of(part) for name, part in vars(splits).items()},
            settings=_with_absolute_paths(experiment.settings.flat()),
            problem=experiment.model.problem,
            backbone_recipe=backbones[0].recipe if backbones else None,
            sampled_sites=tuple(sorted(experiment.sampled_sites)),
            versions=versions | {name: version(name) for name in _LIBRARIES},
        )

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        content = folder.read_json(CONFIG)
        with folder.reading(CONFIG):
            if content["format"] > FORMAT:
                raise InputError(
                    f"The run in {folder.path} has format {content['format']}, and this pyro-dg "
                    f"reads formats up to {FORMAT}. Upgrade pyro-dg to open it."
                )
            return cls(**content)

    def write(self, folder: RunFolder) -> None:
        folder.write_json(CONFIG, self.model_dump(mode="json"))

    def parsed_settings(self) -> Settings:
        return Settings.parse(find_method(self.method), self.settings)

    def require_trust(self, trust_code: bool) -> None:
        """Refuse to go on if opening the run would execute a file without the user's consent."""
        references = [self.settings["backbone"], (self.backbone_recipe or {}).get("file", "")]
        files = sorted({reference for reference in references if is_file_reference(reference)})
        if files and not trust_code:
            raise InputError(
                f"Opening this run executes {' and '.join(files)}. If you trust that code, "
                "add --trust-code (in Python, trust_code=True)."
            )


def _data_reference(data: Any) -> str | None:
    if not isinstance(data, str | Path):
        return None
    return data if isinstance(data, str) and data in NAMED else _absolute(data)


def _with_absolute_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """So that `resume` works from any working directory."""
    names = ["backbone_weights", "init_from"]
    if is_file_reference(settings["backbone"]):
        names.append("backbone")
    return settings | {name: _absolute(settings[name]) for name in names if settings[name]}


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())
