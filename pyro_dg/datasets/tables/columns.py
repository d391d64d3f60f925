"""What a column is for, judged by its name and the settings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError, listed, unknown_name

_OUTCOMES = "outcome activity gesture fault species"
# For each role: its own name, which wins; its synonyms; and names that count only if nothing else
# fits, since they may as well be features.
_ROLE_NAMES: dict[str, tuple[str, ...]] = {
    "path": (
        "path",
        "paths filepath file filename image imagepath imagefile imagename img imgpath",
        "",
    ),
    "label": (
        "label",
        "labels class classes classname classlabel labelname target targets category diagnosis",
        "y",
        _OUTCOMES,
    ),
    "domain": ("domain", "domains domainname domainid site siteid hospital hospitalid", ""),
    "group": ("group", "groups groupid patient patientid subject subjectid", ""),
    "split": ("split", "splits subset partition", "set"),
}
_BOOKKEEPING = {
    name for own, synonyms, *_ in _ROLE_NAMES.values() for name in (own, *synonyms.split())
} - {"category"}
_IDENTIFIER = re.compile(
    r"(?i:|#|ids?|idx|index|no\.?|nr\.?|row|name|uu?id|mrn|fold|.*[ _.-](id|idx))"
    r"|Unnamed: [\d._]+|(?i:unnamed: \d+)|level_0|__index_level_\d+__"
    r"|.*[a-z](Id|ID)|(?i:(sample|case|row|record|class|label|image|slide|study)id)"
)
_CELL_PROFILER = re.compile(
    r"(Image_)?(Metadata|FileName|PathName|URL|MD5Digest|ExecutionTime)_.*|Group_(Index|Number)"
    r"|(.*_)?(Image|Object|Table)_?Number"
)


def loose(name: str) -> str:
    """A name without the case, spaces and punctuation that vary from one export to the next."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def header_names(settings: TableSettings) -> set[str]:
    """Loose names that mark a row as the header."""
    named = [getattr(settings, f"{role}_column") or "" for role in _ROLE_NAMES]
    named += (settings.domain_column or "").split(",")
    named += [*settings.feature_columns, *settings.ignore_columns, "y", "category"]
    named += [] if settings.labels_as_written else _OUTCOMES.split()
    return (_BOOKKEEPING | {loose(name) for name in named}) - {""}


def bookkeeping(name: str) -> str | None:
    """What a column is, if it identifies or labels a row, and so would leak as a feature."""
    if loose(name) in _BOOKKEEPING and loose(name) in ("label", *_ROLE_NAMES["label"][1].split()):
        return "a second label"
    if loose(name) in _BOOKKEEPING or _IDENTIFIER.fullmatch(name):
        return "an identifier"
    return "CellProfiler's bookkeeping" if _CELL_PROFILER.fullmatch(name) else None


def could_be_the_label(name: str) -> bool:
    return loose(name) in _OUTCOMES.split()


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

    def roles(self, *, strict: bool, has_coordinates: bool = True) -> dict[str, int]:
        """The column of each role that has one. Nested domains add "outer domain 1" and so on.

        If `strict`, the columns that the settings name must exist, and a doubt is an error.
        """
        named = {role: getattr(self.settings, f"{role}_column") for role in _ROLE_NAMES}
        if named["domain"] and not self.matches(named["domain"]):
            *outer, named["domain"] = (name.strip() for name in named["domain"].split(","))
            named |= {f"outer domain {level}": name for level, name in enumerate(outer, 1)}
        roles = {
            role: self.index(name)
            for role, name in named.items()
            if name and (strict or len(self.matches(name)) == 1)
        }
        if any(role not in roles for role in named if role.startswith("outer")):
            roles.pop("domain", None)
        taken = self.ignored | set(roles.values())
        if has_coordinates and not self.settings.labels_as_written:
            taken.update(self._y_as_a_coordinate(taken))
        taken.update(i for name in self.settings.feature_columns for i in self.matches(name))
        for role in _ROLE_NAMES:
            found = [] if named[role] else self._named_like(role, taken)
            if len(found) > 1 and strict:
                raise self.ambiguous(role, found)
            if len(found) == 1:
                roles[role] = found[0]
        return roles

    def _named_like(self, role: str, taken: set[int]) -> list[int]:
        for names in _ROLE_NAMES[role]:
            if found := [i for name in names.split() for i in self.matches(name) if i not in taken]:
                return found
        return []

    def _y_as_a_coordinate(self, taken: set[int]) -> list[int]:
        """The y of x, y, z, or of x, y beside another column that can be the label."""
        x, y, z = (set(self.matches(name)) - taken for name in "xyz")
        if x and self.settings.reads_signals:  # a recording may take its label from a folder
            return list(y)
        has_outcome = any(map(could_be_the_label, self.names))
        return [i for i in y if i - 1 in x and (i + 1 in z or has_outcome)]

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
