"""From a folder of data sets to finished runs, each with some domains held out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyro_dg.assignments import read_toml
from pyro_dg.console import log, quietly
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.reading import data_settings, sniff
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.api import train

MOST_FOLDS = 4
WEAK = {"train_fraction": 0.15, "epochs": 4}
_FOLDS_WITH_ONE_SOURCE = 2

Domains = tuple[str, ...]


@dataclass(frozen=True)
class DataSet:
    """A file or a folder that `train` reads, with the settings of a TOML file of its name."""

    name: str
    data: str | Path
    method: str
    folds: list[Domains]
    """The domains that are held out in turn. Empty where the data decides."""
    settings: dict[str, Any]

    @classmethod
    def of(cls, path: Path) -> "DataSet":
        beside = path.with_suffix(".toml")
        settings = read_toml(beside, 'kind = "signal"') if beside.is_file() else {}
        data = settings.pop("data", path.name)
        method, folds = settings.pop("method", "erm"), settings.pop("folds", [])
        folds = [tuple(map(str, fold)) for fold in folds]
        return cls(
            path.stem, data if data in NAMED else path.parent / data, method, folds, settings
        )

    def runs(self, out: Path, seeds: int, data_dir: Path | None) -> Iterator[Path]:
        """For each fold: a run of each seed, a weak one, and for some one with a single source."""
        try:
            with quietly():
                dataset = sniff(self.data, data_settings(**self.settings), data_dir=data_dir)
        except InputError as error:
            raise InputError(f"The data set {self.name!r} cannot be read. {error}") from error
        self._claim(out / self.name, fingerprint(dataset.examples))
        domains = dataset.examples.present_domains
        for number, fold in enumerate(self.folds or self._folds_of(domains)):
            variants: dict[str, Any] = {f"seed{seed}": {"seed": seed} for seed in range(seeds)}
            variants["weak"] = WEAK
            sources = [name for name in domains if name not in fold]
            if number < _FOLDS_WITH_ONE_SOURCE and len(sources) > 1:
                variants["one-source"] = {"source_domains": sources[:1], "train_fraction": 1}
            for variant, own in variants.items():
                folder = out / self.name / f"fold{number}-{variant}"
                settings = self.settings | own | {"test_domains": fold, "data_dir": data_dir}
                if self._is_trained(folder, settings, is_needed=variant.startswith("seed")):
                    yield folder

    def _claim(self, folder: Path, digest: str) -> None:
        """Its runs are used again only for the same data and settings."""
        recipe = repr((digest, self.method, self.folds, sorted(self.settings.items())))
        folder.mkdir(parents=True, exist_ok=True)
        if not (record := folder / "recipe.txt").exists():
            record.write_text(recipe, encoding="utf-8")
        if record.read_text(encoding="utf-8") != recipe:
            raise InputError(
                f"{folder} holds runs on other data or settings than {self.name!r} has now. "
                "Delete it, or choose other --runs."
            )

    def _folds_of(self, domains: Domains) -> list[Domains]:
        if len(domains) < 2:
            raise InputError(f"{self.data} has no domain to hold out. Give it two or more.")
        named = NAMED.get(str(self.data))
        count = min(MOST_FOLDS, len(domains))
        if named and named.folds:  # a copy may lack some domains
            return [fold for fold in named.folds if set(fold) & set(domains)]
        return [domains[first::count] for first in range(count)]

    def _is_trained(self, folder: Path, settings: dict[str, Any], is_needed: bool) -> bool:
        if RunFolder(folder).is_finished:
            return True
        log.info(f"Training {folder}")
        try:
            with quietly():
                train(self.method, self.data, out=folder, overwrite=True, **settings)
        except InputError as error:
            if is_needed:
                raise
            log.info(f"Left out: {error}")  # one source may well lack all classes but one
        return RunFolder(folder).is_finished


def entries_of(folder: Path, without: Collection[str] = ()) -> list[Path]:
    """One for each name. A TOML file stands for its data set only if nothing lies beside it."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give one that holds data sets or runs.")
    paths = sorted(folder.iterdir(), key=lambda path: (path.stem, path.suffix != ".toml"))
    by_name = {p.stem: p for p in paths if not p.name.startswith(".") and p.suffix != ".md"}
    for name in set(without) - by_name.keys():
        raise unknown_name("data set", name, by_name)
    return [path for name, path in by_name.items() if name not in without]
