"""The folders of a data set, without wrappers and those named train, val and test."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.names import SPLITS

Folders = tuple[str, ...]

REPEAT = "full"
"""VLCS's folder that holds `train` and `crossval` once more."""


@dataclass(frozen=True)
class Tree:
    places: dict[Folders, tuple[Folders, str]]
    """For each folder of files, its levels and its split."""
    sizes: Counter[Folders]
    """How many files lie at the end of each path of levels."""
    depth: int
    """That of most files."""
    shared: int
    """How many outer levels have one name."""
    is_as_written: bool

    @classmethod
    def of(cls, files: list[File], schema: Schema, *, unwrap: bool) -> Self:
        named, leaves = set(schema.named_domains), {file.folders for file in files}
        places = _places(leaves, named, unwrap=unwrap)
        for leaf in _unlabelled_splits(leaves, schema.classes):
            del places[leaf]
        sizes = Counter(places[file.folders][0] for file in files if file.folders in places)
        depths = Counter(map(len, sizes.elements()))
        depth = max(depths, key=lambda d: (d >= len(schema.folders), depths[d], d))
        shared = _shared_levels([path for path in sizes if len(path) >= depth], depth, named)
        return cls(places, sizes, depth, shared, _are_as_written(leaves, places, named))

    @property
    def paths(self) -> set[Folders]:
        """The levels that may have a meaning."""
        return {path[self.shared : self.depth] for path in self.sizes if len(path) >= self.depth}

    @property
    def is_even(self) -> bool:
        return len(set(map(len, self.sizes)) - {0}) == 1

    def usual(self) -> Folders:
        return min(path for path in self.sizes if len(path) == self.depth)

    def above(self) -> set[Folders]:
        """The folders of files that have too few levels."""
        return {path for path in self.sizes if 0 < len(path) < self.depth}

    def share_above(self) -> float:
        return sum(self.sizes[path] for path in self.above()) / self.sizes.total()

    def deeper_levels(self) -> set[Folders]:
        """Those below the usual depth that look like classes: they recur, with no file beside."""
        end = self.depth
        deeper = {p[: end + 1] for p in self.sizes if len(p) > end and p[:end] not in self.sizes}
        uses = Counter(path[-1] for path in deeper)
        recurring = {path for path in deeper if uses[path[-1]] > 1}
        return recurring if len({path[-1] for path in recurring}) > 1 else set()


def _places(
    leaves: set[Folders], named: set[str], *, unwrap: bool
) -> dict[Folders, tuple[Folders, str]]:
    """For each folder of files: its path without split and wrapper folders, and its split."""
    children = defaultdict(set)
    for folders in leaves:
        for level, name in enumerate(folders):
            children[folders[:level]].add(name.casefold())
    places = {}
    for folders in leaves:
        kept: list[str] = []
        split, follows_split = "", False
        for level, name in enumerate(folders[:-1]):
            siblings = children[folders[:level]]
            is_split = siblings - {REPEAT} <= SPLITS.keys() and siblings != {REPEAT}
            is_split = is_split and not siblings & {name.casefold() for name in named}
            is_wrapper = unwrap and len(siblings) == 1 and not follows_split and name not in named
            if is_split:
                is_repeat = name.casefold() == REPEAT and "train" in siblings
                # A lone test/ is how someone hands over data, not a split of it.
                given = SPLITS.get(name.casefold(), "") if len(siblings) > 1 or kept else ""
                split = REPEAT if is_repeat else given
            elif not is_wrapper:
                kept.append(name)
            follows_split = is_split
        places[folders] = ((*kept, *folders[-1:]), split)
    return places


def _are_as_written(
    leaves: set[Folders], places: dict[Folders, tuple[Folders, str]], named: set[str]
) -> bool:
    """Whether no wrapper lies within the levels, so that the setting `folders` can name them."""
    written = _places(leaves, named, unwrap=False)
    pairs = [(written[leaf][0], path) for leaf, (path, _) in places.items()]
    wrappers = {len(whole) - len(path) for whole, path in pairs}
    return len(wrappers) == 1 and all(w[len(w) - len(p) :] == p for w, p in pairs)


def _shared_levels(paths: list[Folders], depth: int, named: set[str]) -> int:
    """How many outer folders all paths have in common. The class folder never counts."""
    for level in range(depth - 1):
        names = {path[level] for path in paths}
        if len(names) > 1 or (level == depth - 2 and names & named):
            return level
    return max(depth - 1, 0)


def _unlabelled_splits(leaves: set[Folders], classes: Collection[str]) -> set[Folders]:
    """Those such as a test/ that holds files, beside a train/ that holds class folders."""
    beside_a_split = {
        folders[:level]
        for folders in leaves
        for level, name in enumerate(folders[:-1])
        if SPLITS.get(name.casefold()) == "train"
    }
    return {
        folders
        for folders in leaves
        if folders and folders[:-1] in beside_a_split
        if folders[-1].casefold() in SPLITS and folders[-1] not in classes
    }
