"""What a column is for, judged by its name and the settings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError, listed, unknown_name

# For each role: its own name, which wins; its synonyms; and names too short to trust when
# anything else fits (the y of x, y, z is a feature).
_ROLE_NAMES = {
    "path": (
        "path",
        "paths filepath file filename image imagepath imagefile imagename img imgpath",
        "",
    ),
    "label": (
        "label",
        "labels class classes classname classlabel labelname target targets category diagnosis",
        "y",
    ),
    "domain": ("domain", "domains domainname domainid site siteid hospital hospitalid", ""),
    "group": ("group", "groups groupid patient patientid subject subjectid", ""),
    "split": ("split", "splits subset partition", "set"),
}
_BOOKKEEPING = {
    name for own, synonyms, _ in _ROLE_NAMES.values() for name in (own, *synonyms.split())
}
_IDENTIFIER = re.compile(
    r"(?i:|#|ids?|idx|index|no\.?|nr\.?|row|name|uu?id|mrn|fold|unnamed: \d+|.*[ _.-](id|idx))"
    r"|.*[a-z](Id|ID)|(?i:(sample|case|row|record|class|label|image|slide|study)id)"
)


def loose(name: str) -> str:
    """A name without the case, spaces and punctuation that vary from one export to the next."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def header_names(settings: TableSettings) -> set[str]:
    """Loose names that mark a row as the header."""
    named = [getattr(settings, f"{role}_column") or "" for role in _ROLE_NAMES]
    named += [*settings.feature_columns, *settings.ignore_columns, "y"]
    return (_BOOKKEEPING | {loose(name) for name in named}) - {""}


def is_bookkeeping(name: str) -> bool:
    """Whether a column identifies or labels a row, and so would leak as a feature."""
    return loose(name) in _BOOKKEEPING or _IDENTIFIER.fullmatch(name) is not None


class Columns:
    """The column names of one file, or the variables of a .npz or .mat file."""

    def __init__(self, path: Path | str, names: Sequence[str], settings: TableSettings) -> None:
        self.path, self.names, self.settings = path, tuple(names), settings
        self._by_loose_name: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._by_loose_name[loose(name)].append(index)
        self.ignored = {i for name in settings.ignore_columns for i in self.matches(name)}

    def matches(self, name: str) -> list[int]:
        similar = self._by_loose_name.get(loose(name), [])
        return [index for index in similar if self.names[index] == name] or similar

    def index(self, name: str) -> int:
        """The one column of this name."""
        found = self.matches(name)
        if not found:
            raise unknown_name(f"column of {self.path}:", name, filter(None, self.names))
        if len(found) > 1:
            raise InputError(
                f"{self.path} has {len(found)} columns named {name!r}. Give each its own name."
            )
        return found[0]

    def roles(self, *, strict: bool) -> dict[str, int]:
        """The column of each role that has one. If `strict`, those the settings name must exist."""
        named = {role: getattr(self.settings, f"{role}_column") for role in _ROLE_NAMES}
        roles = {
            role: self.index(name)
            for role, name in named.items()
            if name and (strict or self.matches(name))
        }
        taken = self.ignored | set(roles.values())
        taken.update(i for name in self.settings.feature_columns for i in self.matches(name))
        for role, name in named.items():
            if not name and (guess := self._guess(role, taken)) is not None:
                roles[role] = guess
        return roles

    def _guess(self, role: str, taken: set[int]) -> int | None:
        for names in _ROLE_NAMES[role]:
            found = [i for name in names.split() for i in self.matches(name) if i not in taken]
            if len(found) > 1:
                raise self.ambiguous(role, found)
            if found:
                return found[0]
        return None

    def missing(self, role: str) -> InputError:
        return InputError(
            f"{self.path} has no {role} column among: {listed(filter(None, self.names))}. "
            f"Name one {role!r} in a header row, or choose one with --set {role}_column=NAME."
        )

    def ambiguous(self, role: str, found: Iterable[int]) -> InputError:
        return InputError(
            f"In {self.path}, each of {listed(self.names[index] for index in sorted(found))} "
            f"could be the {role}. Choose one with --set {role}_column=NAME."
        )
