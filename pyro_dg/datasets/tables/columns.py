"""What a column is for, judged by its name and the settings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field

from pyro_dg.datasets.tables.identifiers import is_named_for_people, is_part_of_a_name
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError, listed, unknown_name

OUTCOMES = "outcome activity gesture fault species"
_AMOUNTS = "rul remainingusefullife remaininglife"
MASK = r"(masks?|seg|segmentations?|gt|ground[-_ ]?truths?|labels?|annotations?)"
_MASK_IN_COLUMN = re.compile(rf"(?<![a-z]){MASK}(path|file|filename|name|id)?s?(?![a-z])")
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
        OUTCOMES,
    ),
    "domain": ("domain", "domains domainname domainid site siteid hospital hospitalid", ""),
    "group": ("group", "groups groupid patient patientid subject subjectid", ""),
    "split": ("split", "splits subset partition", "set"),
}
_BOOKKEEPING = {
    name for own, synonyms, *_ in _ROLE_NAMES.values() for name in (own, *synonyms.split())
} - {"category"}
_IDENTIFIER = re.compile(
    r"(?i:|#|ids?|idx|index|no\.?|nr\.?|row([ _.]?(names?|num|number|no|nr))?"
    r"|name|uu?id|mrn|fold|.*[ _.-](id|idx))"
    r"|Unnamed: [\d._]+|(?i:unnamed: \d+)|level_0|__index_level_\d+__"
    r"|.*[a-z](Id|ID)|(?i:(sample|case|row|record|class|label|image|slide|study)id)"
)
_CELL_PROFILER = re.compile(
    r"(Image_)?(Metadata|FileName|PathName|URL|MD5Digest|ExecutionTime)_.*|Group_(Index|Number)"
    r"|(.*_)?(Image|Object|Table)_?Number"
)

Content = Literal["examples", "time steps", "variables"]
"""What the rows of a table are, or that its columns are the variables of a file."""


def loose(name: str) -> str:
    """A name without the case, spaces and punctuation that vary from one export to the next."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


class TableSchema(TableSettings):
    """The part of a schema that parsing a table needs."""

    usual_sheet: str | None = Field(default=None, exclude=True)
    """The sheet to take if a workbook has it, as a run's own is for new data."""
    has_optional_roles: bool = Field(default=False, exclude=True)
    """True of inputs to predict: they may lack any role, and no such cell is worth stopping for."""
    is_new_data: bool = Field(default=False, exclude=True)
    """True of all that a run was not trained on."""
    classes: tuple[str, ...] = ()
    """New labels are spelt like these, and a new folder that is named like one is a label."""
    missing_codes: tuple[float, ...] = ()
    """Numbers such as -999 that stand for an unknown outcome."""
    is_settled: bool = False
    """True once sniffing has ended."""
    found_groups: tuple[str, ...] = ()
    """The columns that showed the groups in training, though they were not named for that."""

    @property
    def is_draft(self) -> bool:
        """Whether the data is being sniffed, which alone may ask what it means."""
        return not (self.is_settled or self.classes or self.is_new_data or self.has_optional_roles)

    def split_codes(self) -> Mapping[str, str]:
        return self.split_names

    fills_merged_cells: ClassVar[bool] = True

    def for_inputs(self) -> Self:
        return self.updated(has_optional_roles=True)

    def header_names(self) -> set[str]:
        """Loose names that mark a row as the header."""
        named = [getattr(self, f"{role}_column") or "" for role in _ROLE_NAMES]
        named += (self.domain_column or "").split(",")
        named += [*self.feature_columns, *self.ignore_columns, "y", "category"]
        return (_BOOKKEEPING | {loose(name) for name in named + self.outcome_names()}) - {""}

    def text_names(self) -> tuple[str, ...]:
        """Of columns of prose. Such a cell names no row, and may hold commas if it stands alone."""
        return ()

    def other_group_columns(self, columns: "Columns", holds: Content) -> list[int]:
        """Where none is named as the group. A table of examples is judged by its values too."""
        if holds == "examples" or self.found_groups:
            return [i for name in self.found_groups for i in columns.matches(name)]
        taken = {i for name in self.feature_columns for i in columns.matches(name)}
        names = enumerate(columns.names)
        return [i for i, name in names if i not in taken and is_named_for_people(name)]

    def names_of_role(self, role: str, holds: Content) -> tuple[str, ...]:
        """From the surest down, as in `_ROLE_NAMES`."""
        if role != "label" or self.classes:
            return _ROLE_NAMES[role]
        amounts = _AMOUNTS if holds == "time steps" else f"{_AMOUNTS} score response"
        if self.outcome == "number" and self.is_new_data:  # a class or a category is no number
            own = loose(getattr(self, "layout", {}).get("label_column", ""))
            return own, "label", "labels target targets", "y", "outcome", amounts
        return *_ROLE_NAMES[role], amounts

    def outcome_names(self) -> list[str]:
        """Names of a label column that is not called one."""
        return OUTCOMES.split()

    def coordinates(self, columns: "Columns", taken: set[int], is_recording: bool) -> list[int]:
        """The y of x, y, z, or of x, y beside another column that can be the label."""
        x, y, z = (set(columns.matches(name)) - taken for name in "xyz")
        if x and is_recording:  # which may take its label from a folder
            return list(y)
        has_outcome = any(map(could_be_the_label, columns.names))
        return [i for i in y if i - 1 in x and (i + 1 in z or has_outcome)]

    def is_mask_column(self, name: str) -> bool:
        """Whether a column is named like mask_path or lesionMask."""
        return bool(_MASK_IN_COLUMN.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def bookkeeping(name: str) -> str | None:
    """What a column is, if it identifies or labels a row, and so would leak as a feature."""
    if loose(name) in _BOOKKEEPING and loose(name) in ("label", *_ROLE_NAMES["label"][1].split()):
        return "a second label"
    if loose(name) in _BOOKKEEPING or _IDENTIFIER.fullmatch(name):
        return "an identifier"
    return "CellProfiler's bookkeeping" if _CELL_PROFILER.fullmatch(name) else None


def could_be_the_label(name: str) -> bool:
    return loose(name) in OUTCOMES.split()


class Columns:
    """The column names of one file, or the variables of a .npz or .mat file."""

    def __init__(self, path: Path | str, names: Sequence[str], schema: TableSchema) -> None:
        self.path, self.names, self.schema = path, tuple(names), schema
        self._by_loose_name: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._by_loose_name[loose(name)].append(index)
        self.ignored = {i for name in schema.ignore_columns for i in self.matches(name)}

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

    def roles(self, holds: Content = "examples") -> dict[str, int]:
        """The column of each role that has one. Nested domains add "outer domain 1" and so on.

        Unless roles are optional, the columns that the settings name must exist, and a doubt is
        an error.
        """
        return self._roles(holds, required=not self.schema.has_optional_roles)

    def likely_roles(self) -> dict[str, int]:
        """For a first look, which refuses nothing."""
        return self._roles("examples", required=False)

    def candidates(self, roles: dict[str, int]) -> list[int]:
        """The columns that no role, setting or name keeps from being features."""
        taken = self.ignored | set(roles.values())
        named = {i for name in self.schema.category_columns for i in self.matches(name)}
        return [
            column
            for column, name in enumerate(self.names)
            if column not in taken and (column in named or not bookkeeping(name))
        ]

    def _roles(self, holds: Content, *, required: bool) -> dict[str, int]:
        named = {role: getattr(self.schema, f"{role}_column") for role in _ROLE_NAMES}
        if named["domain"] and not self.matches(named["domain"]):
            *outer, named["domain"] = (name.strip() for name in named["domain"].split(","))
            named |= {f"outer domain {level}": name for level, name in enumerate(outer, 1)}
        if self.schema.is_new_data and not self.matches(named["label"] or ""):
            del named["label"]  # another column's values may show that it holds the labels
        roles = {
            role: self.index(name)
            for role, name in named.items()
            if name and (required or len(self.matches(name)) == 1)
        }
        if any(role not in roles for role in named if role.startswith("outer")):
            roles.pop("domain", None)
        taken = self.ignored | set(roles.values())
        if holds != "variables":
            taken.update(self.schema.coordinates(self, taken, holds == "time steps"))
        features = (*self.schema.feature_columns, *self.schema.category_columns)
        taken.update(i for name in features for i in self.matches(name))
        for role in _ROLE_NAMES:
            is_named = getattr(self.schema, f"{role}_column")
            found = [] if is_named else self._named_like(role, holds, taken)
            if len(found) > 1 and required:
                raise self.ambiguous(role, found)
            if len(found) == 1:
                roles[role] = found[0]
        others = self.schema.other_group_columns(self, holds)
        free = [i for i in others if i not in {*self.ignored, *roles.values()}]
        if free and "group" not in roles:
            roles["group"] = free[0]
            if len(free) > 1 and all(is_part_of_a_name(self.names[i]) for i in free[:2]):
                roles["rest of the name"] = free[1]
        return roles

    def _named_like(self, role: str, holds: Content, taken: set[int]) -> list[int]:
        for names in self.schema.names_of_role(role, holds):
            if found := [i for name in names.split() for i in self.matches(name) if i not in taken]:
                return found
        return []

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
