"""`config.json`: all that is needed to rebuild a run's networks and to find its data."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, PositiveInt, PrivateAttr, model_validator

import pyro_dg
from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.sources import NAMED
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from pyro_dg.models.base import Problem
from pyro_dg.nets.backbones import Backbone
from pyro_dg.runs.choices import Choice, CodeRecord, Role, choose_guide, choose_method
from pyro_dg.runs.folder import CONFIG, RunFolder
from pyro_dg.runs.settings import Settings
from pyro_dg.runs.trust import Consent, Trust, copy_name, has_changed, reopen
from pyro_dg.training.parallel.process_group import process_count
from pyro_dg.training.setup.experiment import Experiment
from pyro_dg.usercode import is_file_reference
from pyro_dg.zoo import GUIDES, METHODS, find_method

FORMAT = 1
_LIBRARIES = ("torch", "torchvision", "pyro-ppl", "funsor", "numpy")


class SplitSummary(BaseModel):
    n: int
    domains: tuple[str, ...]

    @classmethod
    def of(cls, examples: Examples) -> Self:
        return cls(n=len(examples), domains=examples.present_domains)


class RunConfig(BaseModel):
    format: PositiveInt = FORMAT
    method: str
    guide: str | None = None
    """None for the method's own."""
    code: dict[Role, CodeRecord] = {}
    """The method and the guide, where a user wrote them."""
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
    hardware: dict[str, str | int] = {}
    """What the run began on."""

    # Private attributes are never read from the file.
    _run: Path = PrivateAttr(Path())
    _choices: dict[Role, Choice] | None = PrivateAttr(None)
    _changed: list[Role] = PrivateAttr([])

    @model_validator(mode="after")
    def _describes_one_problem(self) -> Self:
        problem = self.problem
        if self.classes != problem.classes or len(self.classes) != len(problem.class_counts):
            raise ValueError("its lists of classes disagree")
        if not {"train", "val", "test"} <= self.splits.keys():
            raise ValueError("it lacks a split")
        for shape in (self.data_shape, problem.input_shape, problem.x_shape):
            if len(shape) not in (1, 3) or min(shape) < 1:
                raise ValueError(f"{list(shape)} is not the shape of an image or a vector")
        return self

    @classmethod
    def of(cls, experiment: Experiment, data: Any, data_dir: str | Path | None) -> Self:
        splits = experiment.splits
        backbones = [m for m in experiment.predictor.modules() if isinstance(m, Backbone)]
        choices = dict(experiment.choices)
        config = cls(
            method=choices["method"].name,
            guide=choices["guide"].name if "guide" in choices else None,
            code={role: choice.record for role, choice in choices.items() if choice.record},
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
            versions=_versions(),
            hardware=_hardware(experiment),
        )
        config._choices = choices
        return config

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        content = folder.read_json(CONFIG)
        with folder.reading(CONFIG):
            if content["format"] > FORMAT:
                raise InputError(
                    f"The run in {folder.path} has format {content['format']}, and this pyro-dg "
                    f"reads formats up to {FORMAT}. Upgrade pyro-dg to open it."
                )
            config = cls(**content)
        config._run = folder.path
        return config

    def write(self, folder: RunFolder) -> None:
        for role, choice in (self._choices or {}).items():
            if choice.record and choice.source is not None:
                folder.write_bytes(copy_name(role, choice.record), choice.source)
        folder.write_json(CONFIG, self.model_dump(mode="json"))

    def parsed_settings(self) -> Settings:
        """For a user's own method, call `require_trust` first."""
        method = self._choices["method"] if self._choices else self._method(Consent())
        try:
            return Settings.parse(method.kind, self.settings)
        except InputError as error:
            if "method" in self._changed:
                raise
            raise RunFolder(self._run).damaged(CONFIG, str(error).rstrip(".")) from error

    def warn_of_other_arithmetic(self, experiment: Experiment) -> None:
        """Sums are rounded differently on other threads, devices and libraries."""
        then, now = self.hardware | self.versions, _hardware(experiment) | _versions()
        changes = [f"{k} {then[k]} (now {now[k]})" for k in now if then.get(k, now[k]) != now[k]]
        if changes:
            log.warning(
                f"This run began with {', '.join(changes)}. It goes on, but will not equal an "
                "unbroken run bit for bit."
            )

    @property
    def changed_code(self) -> list[Role]:
        """The classes that the user has named, and that differ from those that were trained."""
        return self._changed

    def require_trust(self, trust_code: Trust) -> dict[Role, Choice]:
        """The run's classes. Refuses to execute a file without the user's consent."""
        if self._choices is None:
            consent = Consent.of(trust_code)
            for file in self._backbone_files():
                consent.require(file)
            choices: dict[Role, Choice] = {"method": self._method(consent)}
            if guide := self._guide(consent, choices["method"]):
                choices["guide"] = guide
            self._choices = choices
        return self._choices

    def _backbone_files(self) -> list[str]:
        recipe, backbone = self.backbone_recipe or {}, str(self.settings.get("backbone"))
        files = {backbone} if is_file_reference(backbone) else set()
        return sorted(files | {str(recipe["file"])} if "file" in recipe else files)

    def _method(self, consent: Consent) -> Choice:
        if (record := self.code.get("method")) is None:
            self._pass_over("method", consent.method, self.method)
            try:
                return Choice(find_method(self.method), self.method)
            except InputError as error:
                detail = f"no method is called {self.method!r}"
                raise RunFolder(self._run).damaged(CONFIG, detail) from error
        if consent.method is not None:
            return self._named("method", choose_method(consent.method))
        is_registered = getattr(METHODS.get(self.method), "__name__", None) == record.name
        if is_registered and not (consent.trusts_all and record.file):
            return self._named("method", choose_method(self.method))
        return reopen("method", record, self._run, consent)

    def _guide(self, consent: Consent, method: Choice) -> Choice | None:
        if (record := self.code.get("guide")) is None:
            self._pass_over("guide", consent.guide, self.guide)
            if self.guide is not None and self.guide not in GUIDES:
                raise RunFolder(self._run).damaged(CONFIG, f"no guide is called {self.guide!r}")
            return None if self.guide is None else Choice(GUIDES[self.guide], self.guide)
        if consent.guide is not None:
            return self._named("guide", choose_guide(consent.guide, method.kind))
        return reopen("guide", record, self._run, consent)

    def _named(self, role: Role, choice: Choice) -> Choice:
        record = self.code[role]
        if has_changed(role, record, choice):
            self._changed.append(role)
            copy = f" The run's copy is {self._run / copy_name(role, record)}." * bool(record.file)
            log.warning(f"The code of {record.name} has changed since training.{copy}")
        return choice

    def _pass_over(self, role: Role, named: Any, own: str | None) -> None:
        """Not an error, since one command may open several runs."""
        if named not in (None, own):
            log.warning(f"The run in {self._run} keeps its own {role}, and not the one you named.")


def _versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "pyro-dg": pyro_dg.__version__}
    return own | {name: version(name) for name in _LIBRARIES}


def _hardware(experiment: Experiment) -> dict[str, str | int]:
    device = experiment.predictor.device.type
    return {"device": device, "threads": torch.get_num_threads(), "processes": process_count()}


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
