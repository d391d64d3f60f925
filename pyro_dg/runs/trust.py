"""Getting a run's own classes back. No file is executed that the user has not named or confirmed.

Anyone may have written the run folder, so nothing in it counts as consent.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.runs.choices import (
    Choice,
    Choices,
    CodeRecord,
    GuideLike,
    MethodLike,
    Role,
    choose_guide,
    choose_method,
    digest,
    from_source,
)
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import CONFIG, RunFolder
from pyro_dg.usercode import is_file_reference
from pyro_dg.zoo import BUILT_IN, GUIDES, METHODS, built_in_method, is_built_in


@dataclass(frozen=True)
class Consent:
    """What the user lets a run execute. Every `trust_code` parameter takes one, or a bool."""

    trusts_all: bool = False
    method: MethodLike | None = None
    guide: GuideLike | None = None
    ask: Callable[[str], bool] | None = None
    """Asks the user whether one file may be executed."""

    @classmethod
    def of(
        cls,
        trust_code: bool | Self,
        method: MethodLike | None = None,
        guide: GuideLike | None = None,
    ) -> Self:
        given = trust_code if isinstance(trust_code, cls) else cls(trust_code is True)
        return replace(given, method=method or given.method, guide=guide or given.guide)

    def require(self, file: str, other_way: str = "") -> None:
        if not (self.trusts_all or (self.ask and self.ask(file))):
            raise InputError(
                f"Opening this run executes {file}. If you trust that code, add --trust-code "
                f"(in Python, trust_code=True).{other_way}"
            )


Trust = bool | Consent


def copy_name(role: Role, record: CodeRecord) -> str:
    """The run's copy of a file is named by its content, so it never replaces the user's own."""
    return f"{role}-{(record.sha256 or '')[:12]}.py"


def trusted_code(
    config: RunConfig, folder: RunFolder, consent: Consent
) -> tuple[Choices, tuple[Role, ...]]:
    """A run's classes, and those among them that have changed since training."""
    for file in _backbone_files(config):
        consent.require(file)
    choices: dict[Role, Choice] = {"method": _method(config, folder, consent)}
    if guide := _guide(config, folder, consent, choices["method"]):
        choices["guide"] = guide
    changed = tuple(r for r, record in config.code.items() if _has_changed(r, record, choices[r]))
    for role in changed:
        record = config.code[role]
        copy = f" The run's copy is {folder.path / copy_name(role, record)}." * bool(record.file)
        log.warning(f"The code of {record.name} has changed since training.{copy}")
    return choices, changed


def _backbone_files(config: RunConfig) -> list[str]:
    recipe, backbone = config.backbone_recipe or {}, str(config.settings.get("backbone"))
    files = {backbone} if is_file_reference(backbone) else set()
    return sorted(files | {str(recipe["file"])} if "file" in recipe else files)


def _method(config: RunConfig, folder: RunFolder, consent: Consent) -> Choice:
    if (record := config.code.get("method")) is None:
        _warn_if_ignored("method", consent.method, config.method, folder)
        if config.method not in BUILT_IN:
            raise folder.damaged(CONFIG, f"no method is called {config.method!r}")
        return Choice(built_in_method(config.method), config.method)
    if consent.method is not None:
        return choose_method(consent.method)
    registered = None if is_built_in(config.method) else METHODS.get(config.method)
    is_registered = registered is not None and registered.__name__ == record.name
    if is_registered and not (consent.trusts_all and record.file):
        return choose_method(config.method)
    return _reopen("method", record, folder.path, consent)


def _guide(config: RunConfig, folder: RunFolder, consent: Consent, method: Choice) -> Choice | None:
    if (record := config.code.get("guide")) is None:
        _warn_if_ignored("guide", consent.guide, config.guide, folder)
        if config.guide is not None and config.guide not in GUIDES:
            raise folder.damaged(CONFIG, f"no guide is called {config.guide!r}")
        return None if config.guide is None else Choice(GUIDES[config.guide], config.guide)
    if consent.guide is not None:
        return choose_guide(consent.guide, method.cls)
    return _reopen("guide", record, folder.path, consent)


def _warn_if_ignored(role: Role, named: object, own: str | None, folder: RunFolder) -> None:
    """Naming code that a run does not use is no error: one command may open several runs."""
    if named not in (None, own):
        log.warning(f"The run in {folder.path} keeps its own {role}, and not the one you named.")


def _reopen(role: Role, record: CodeRecord, run: Path, consent: Consent) -> Choice:
    """The recorded class: from its file if that is unchanged, or else from the run's copy."""
    by_name = f"--{role} FILE.py:{record.name} (in Python, {role}={record.name})"
    if record.file is None:
        raise InputError(
            f"This run's {role} is the class {record.name}, which was defined in a notebook or "
            f"script. Give it again with {by_name}."
        )
    original = Path(record.file)
    for path in (original, run / copy_name(role, record)):
        source = _content(path)
        if source is not None and digest(source) == record.sha256:
            consent.require(str(path), f" Or name the {role} with {by_name}.")
            if path != original and _content(original) is not None:
                log.warning(f"{original} has changed since training. Using the run's copy, {path}.")
            return from_source(role, path, source, record.name)
    raise InputError(
        f"This run's {role} came from {record.file}. That file and the run's copy, "
        f"{copy_name(role, record)}, have both changed or gone. Name the file to use "
        f"with {by_name}."
    )


def _has_changed(role: Role, record: CodeRecord, given: Choice) -> bool:
    """Whether the class that the user has named differs from the one that was trained."""
    now = given.record
    if now is None or now.name != record.name:
        raise InputError(
            f"This run was trained with the {role} {record.name}, not {given.name}. "
            f"Give {record.name}, or train a new run."
        )
    is_comparable = record.sha256 and now.sha256 and (record.file is None) == (now.file is None)
    return bool(is_comparable) and now.sha256 != record.sha256


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.suffix == ".py" and path.is_file() else None
    except (OSError, ValueError):
        return None
