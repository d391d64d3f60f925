"""Reading domain, class and split from the folders that files lie in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from pyro_dg.console import log
from pyro_dg.datasets.examples import natural_order
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.names import SPLITS, Spelling, folded, one_spelling
from pyro_dg.errors import InputError

Folders = tuple[str, ...]

_REPEAT = "full"
"""VLCS's folder that holds `train` and `crossval` once more."""


def read_layout(
    root: Path,
    files: list[File],
    schema: Schema,
    skipped: list[Skipped],
    what: str,
) -> Collected:
    """Label files laid out as class/file or domain/class/file, or as `folders` says.

    Wrapper folders are looked through, and folders named train, val and test give the split.
    """
    files = without_second_copies(files, skipped)
    named = set(schema.named_domains)
    places = _places({file.folders for file in files}, named, unwrap=not schema.folders)
    depths = Counter(len(places[file.folders][0]) for file in files)
    depth = max(depths, key=lambda depth: (depths[depth], depth))
    shared = _shared_levels([f for f, _ in places.values() if len(f) >= depth], depth, named)
    meanings = schema.folders or _meanings(root, depth - shared, files, what)
    if "class" not in meanings:
        raise InputError(f"folders={','.join(meanings)} names no class. Add its level.")
    if depth < len(meanings):
        raise InputError(
            f"folders={','.join(meanings)} needs {len(meanings)} levels of folders, but the "
            f"{what} in {root} lie {depth} deep. Correct the setting."
        )

    records, strays = [], []
    for file in files:
        folders, split = places[file.folders]
        if split == _REPEAT:
            skipped.append(Skipped(file.path, "in full/, which repeats train/ and crossval/"))
        elif len(folders) < depth:
            strays.append(Skipped(file.path, "outside the class folders"))
        else:
            names = dict(zip(meanings, folders[depth - len(meanings) : depth], strict=True))
            domain, group = names.get("domain", ""), names.get("group", "")
            records.append(Record(file, names["class"], domain, group, split))
    if strays:
        log.warning(
            "Left out %d of %d %s that lie outside the class folders, such as %s.",
            *(len(strays), len(files), what, strays[0].path),
        )
    skipped += strays
    labels = one_spelling([record.label for record in records], "class")
    records = [r._replace(label=label) for r, label in zip(records, labels, strict=True)]
    _warn_if_classes_look_like_groups(records)
    layout = {"folders": meanings} if _are_as_written(places, named) else {}
    return Collected(in_order(records), skipped, layout=layout)


def named_like_classes(files: list[File], schema: Schema, site: str) -> list[Record]:
    """Label new files, which may be laid out in any way.

    Folders are labels where one of them, or of their siblings, is named like a known class.
    The folder above a label is the domain; `site` stands for the folder that was listed.
    """
    known = {name.casefold() for name in schema.classes}
    parents = {
        folders[:level]
        for folders in {file.folders for file in files}
        for level, name in enumerate(folders)
        if name.strip().casefold() in known
    }
    spell = Spelling()

    def record(file: File) -> Record:
        folders = file.folders
        if not (levels := [level for level in range(len(folders)) if folders[:level] in parents]):
            return Record(file)
        level = levels[-1]
        return Record(
            file, folders[level].strip(), spell([folders[level - 1]])[0] if level else site
        )

    return list(map(record, files))


def in_order(records: Iterable[Record]) -> list[Record]:
    """By class and file name, so that moving a file to another domain changes no split."""
    return sorted(
        records, key=lambda r: [natural_order(name) for name in (r.label, r.file.name, r.domain)]
    )


def with_groups(records: list[Record], pattern: str | None, *, quiet: bool = False) -> list[Record]:
    """Take each group from the file's name: the pattern's first bracket, or all that it matches.

    If it matches no name at all, the folders are searched, from the innermost outwards.
    """
    if not pattern:
        return records
    compiled = re.compile(pattern)
    matches = [compiled.search(record.file.name) for record in records]
    if not any(matches):
        matches = [_search_path(compiled, record.file) for record in records]
    grouped = [
        record._replace(group=(match and match[min(compiled.groups, 1)]) or record.group)
        for record, match in zip(records, matches, strict=True)
    ]
    if not quiet and (loose := [record.file.name for record in grouped if not record.group]):
        log.warning(
            "group_pattern finds no group in %d of %d paths, such as %s.",
            *(len(loose), len(records), loose[0]),
        )
    if not quiet:
        _warn_if_groups_span_domains(r for r, match in zip(grouped, matches, strict=True) if match)
    return grouped


def _warn_if_groups_span_domains(records: Iterable[Record]) -> None:
    """Sites often number their patients alike, and a pattern then merges strangers."""
    domains: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if record.group and record.domain:
            domains[record.group].add(folded(record.domain))
    if shared := [group for group, found in domains.items() if len(found) > 1]:
        log.warning(
            "group_pattern finds %d of %d groups in several domains, such as %s, and each counts "
            "as one patient. If each domain numbers its own, let the pattern take in the domain's "
            r"folder, as in [^/]+/patient\d+, or give a manifest with a group column.",
            *(len(shared), len(domains), shared[0]),
        )


def _search_path(pattern: re.Pattern[str], file: File) -> re.Match[str] | None:
    parts = Path(file.path).parts
    for start in reversed(range(len(parts) - 1)):
        if match := pattern.search(parts[start]) or pattern.search("/".join(parts[start:])):
            return match
    return None


def without_second_copies(files: list[File], skipped: list[Skipped]) -> list[File]:
    """Drop repeats: a zip beside its unpacked folder, or Kaggle's malaria folder in itself."""
    by_parts = {file.parts: file for file in files}

    def is_copy(file: File) -> bool:
        shorter = (file.parts[:i] + file.parts[i + 1 :] for i in range(len(file.folders) - 1))
        others = (by_parts.get(parts, file) for parts in (file.parts, *shorter))
        return any(other is not file and _same_content(file, other) for other in others)

    kept = []
    for file in files:
        if is_copy(file):
            skipped.append(Skipped(file.path, "a second copy"))
        else:
            kept.append(file)
    return kept


def _same_content(one: File, other: File) -> bool:
    try:
        return one.checksum() == other.checksum()
    except OSError:
        return False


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
            is_split = siblings - {_REPEAT} <= SPLITS.keys() and siblings != {_REPEAT}
            is_split = is_split and not siblings & {name.casefold() for name in named}
            is_wrapper = unwrap and len(siblings) == 1 and not follows_split and name not in named
            if is_split:
                is_repeat = name.casefold() == _REPEAT and "train" in siblings
                # A lone test/ is how someone hands over data, not a split of it.
                given = SPLITS.get(name.casefold(), "") if len(siblings) > 1 or kept else ""
                split = _REPEAT if is_repeat else given
            elif not is_wrapper:
                kept.append(name)
            follows_split = is_split
        places[folders] = ((*kept, *folders[-1:]), split)
    return places


def _are_as_written(places: dict[Folders, tuple[Folders, str]], named: set[str]) -> bool:
    """Whether no wrapper lies within the levels, so that the setting `folders` can name them."""
    written = _places(set(places), named, unwrap=False)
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


def _meanings(root: Path, depth: int, files: list[File], what: str) -> Folders:
    if depth == 0:
        raise InputError(
            f"The {what} in {root} are not in class folders, so their labels are unknown. Lay "
            "them out as class/file or domain/class/file, or give a manifest (a CSV with the "
            "columns path and label) as the data."
        )
    if depth > 2:
        deepest = max(files, key=lambda file: len(file.parts))
        raise InputError(
            f"The {what} in {root} lie {depth} folders deep, as {'/'.join(deepest.parts)} does. "
            "Say what the levels mean, as in --set folders=domain,class,group."
        )
    return ("domain", "class")[-depth:]


def _warn_if_classes_look_like_groups(records: list[Record]) -> None:
    pairs = {(record.domain, record.label) for record in records}
    domains, classes = ({pair[side] for pair in pairs} for side in (0, 1))
    if len(domains) > 1 and len(pairs) == len(classes):
        log.warning(
            "The folders were read as domain/class, but no two domains share a class. "
            "If they are class/patient, add --set folders=class,group."
        )
