"""Reading domain, class and split from the folders that files lie in."""

import re
from collections.abc import Iterable
from pathlib import Path

from pyro_dg.console import log
from pyro_dg.datasets.examples import natural_order
from pyro_dg.datasets.layouts import folder_names, levels
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.layouts.tree import REPEAT, Folders, Tree
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.names import Spelling, folded, one_spelling
from pyro_dg.errors import InputError, listed, quoted

_MOST_STRAYS = 0.2
"""A larger share of the files may be a class or a domain that is laid out in another way."""


def read_layout(
    root: Path,
    files: list[File],
    schema: Schema,
    skipped: list[Skipped],
    what: str,
) -> Collected:
    """Label files by the levels of their folders, which `folders` names or their names show.

    Wrapper folders are looked through, and folders named train, val and test give the split.
    """
    if not schema.has_label_folders:
        raise InputError(
            f"The {what} in {root} have no outcome, and this run took none from folders. Give a "
            "manifest (a CSV with the columns path and label). If the folders are named by the "
            "numbers, use --set folders=class or --set folders=domain,class."
        )
    files = without_second_copies(files, skipped)
    tree = Tree.of(files, schema, unwrap=not schema.folders)
    given = schema.folder_levels(tree.depth - tree.shared)
    meanings: Folders = given
    if not given:
        written = Tree.of(files, schema, unwrap=False)
        tree = written if written.is_even else tree  # A patient's one class is no wrapper.
        meanings = _inferred(tree, schema, f"The {what} in {root}")
    if "class" not in meanings:
        raise InputError(f"folders={','.join(meanings)} names no class. Add its level.")
    if tree.depth < len(meanings):
        raise InputError(
            f"folders={','.join(meanings)} needs {len(meanings)} levels of folders, but the "
            f"{what} in {root} lie {tree.depth} deep. Correct the setting."
        )

    records, strays = [], []
    for file in files:
        folders, split = tree.places.get(file.folders, ((), ""))
        if split == REPEAT:
            skipped.append(Skipped(file.path, "in full/, which repeats train/ and crossval/"))
        elif len(folders) < tree.depth:
            strays.append(Skipped(file.path, "outside the class folders"))
        else:
            records.append(_record(file, folders[: tree.depth], meanings, split, schema))
    if strays:
        log.warning(
            "Left out %d of %d %s that lie outside the class folders, such as %s.",
            *(len(strays), len(files), what, strays[0].path),
        )
    skipped += strays
    labels = one_spelling([record.label for record in records], "class", schema)
    records = [r._replace(label=label) for r, label in zip(records, labels, strict=True)]
    may_be_patients = not given and "group" not in meanings
    if may_be_patients and levels.are_patients({(r.domain, r.label) for r in records}, schema):
        records = [record._replace(group=record.domain) for record in records]
    layout = {"folders": meanings} if tree.is_as_written else {}
    return Collected(in_order(records), skipped, layout=layout)


def _inferred(tree: Tree, schema: Schema, subject: str) -> Folders:
    if tree.depth == 0:
        raise InputError(
            f"{subject} are not in class folders, so their labels are unknown. Lay "
            "them out as class/file or domain/class/file, or give a manifest (a CSV with the "
            "columns path and label) as the data."
        )
    meanings = levels.inferred(tree.paths, schema)
    if meanings is None:
        columns = [sorted(set(names), key=natural_order) for names in zip(*tree.paths, strict=True)]
        cure = f"{_examples(len(columns))}. If none is the class, give a manifest"
        if columns[-1] == ["class"]:  # which stands in for the label column of recordings
            columns.pop()
            cure = f"folders=domain{',group' * (len(columns) > 1)}"
        raise InputError(
            f"{subject} lie in folders whose meaning is not clear: "
            f"{', then '.join(f'({listed(names, 3)})' for names in columns)}. Name each level as "
            "domain, class, group (a patient), split or other, as in --set "
            f"{cure}."
        )
    odd = tree.deeper_levels()
    if "domain" not in meanings and tree.share_above() > _MOST_STRAYS:
        odd = tree.above()
    if odd:
        raise InputError(
            f"{subject} lie at different depths, as in {'/'.join(min(odd))} and "
            f"{'/'.join(tree.usual())}. Give them all the same levels, or list them in a manifest. "
            "To leave out those above the deeper levels, name these, as in --set "
            f"{_examples(len(meanings) + (odd != tree.above()))}."
        )
    return meanings


def _examples(depth: int) -> str:
    usual = {
        1: ["class"],
        2: ["domain,class", "class,group", "class,domain", "group,class"],
    }.get(depth, ["domain,class,group" + ",other" * (depth - 3)])
    return " or ".join(f"folders={value}" for value in usual)


def _record(file: File, folders: Folders, meanings: Folders, split: str, schema: Schema) -> Record:
    """The `meanings` are those of the innermost folders."""
    names = dict(zip(reversed(meanings), reversed(folders), strict=False))
    if name := names.get("split"):
        given = {folded(code): meant for code, meant in schema.split_names.items()}
        split = given.get(folded(name)) or folder_names.split_of(name) or ""
        if not split:
            raise InputError(
                f"The folder {name} does not say which split it is. Say what each is, as in "
                f"--set {quoted(f'split_names={name}=train,OTHER=test')}."
            )
    label, domain, group = (names.get(level, "") for level in ("class", "domain", "group"))
    return Record(file, label, domain, group, split)


def named_like_classes(files: list[File], schema: Schema, site: str) -> list[Record]:
    """Label new files, which may be laid out in any way, unless `folders` says how.

    Folders are labels where one of them, or of their siblings, is named like a known class.
    Domain and group lie beside the label as in the run's own folders. Otherwise the folder above
    the label is the domain; `site` stands for the folder that was listed.
    """
    if schema.folders:
        return [_record(file, file.folders, schema.folders, "", schema) for file in files]
    known = {name.casefold() for name in schema.classes}
    leaves = {file.folders for file in files}
    parents = {
        folders[:level]
        for folders in leaves
        for level, name in enumerate(folders)
        if name.strip().casefold() in known
    }
    own = tuple(schema.layout.get("folders", ("class",)))
    have_ids = "group" in own and folder_names.suggested({f[-1] for f in leaves if f}) == "group"
    spell = Spelling(schema)

    def record(file: File) -> Record:
        folders = file.folders
        if not (found := [level for level in range(len(folders)) if folders[:level] in parents]):
            return Record(file, group=folders[-1] if folders and have_ids else "")
        level = found[-1]
        start = level - own.index("class")
        names = {own[k - start]: n for k, n in enumerate(folders) if 0 <= k - start < len(own)}
        is_free = level and not (start < level and own[level - start - 1] == "group")
        domain = names.get("domain") or (folders[level - 1] if is_free else "")
        domain = spell([domain])[0] if domain else site
        return Record(file, folders[level].strip(), domain, names.get("group", ""))

    return list(map(record, files))


def in_order(records: Iterable[Record]) -> list[Record]:
    """By class and file name, so that moving a file to another domain changes no split."""
    return sorted(
        records, key=lambda r: [natural_order(name) for name in (r.label, r.file.name, r.domain)]
    )


def with_groups(records: list[Record], pattern: str | None) -> list[Record]:
    """Take each group from the file's name: the pattern's first bracket, or all that it matches.

    If it matches no name at all, the folders are searched, from the innermost outwards.
    """
    if not pattern:
        return records
    compiled = re.compile(pattern)
    matches = [compiled.search(record.file.name) for record in records]
    if not any(match and match[0] for match in matches):
        matches = [_search_path(compiled, record.file) for record in records]
    grouped = [
        record._replace(group=(match and match[min(compiled.groups, 1)]) or record.group)
        for record, match in zip(records, matches, strict=True)
    ]
    return grouped


def _search_path(pattern: re.Pattern[str], file: File) -> re.Match[str] | None:
    parts = Path(file.path).parts
    for start in reversed(range(len(parts) - 1)):
        for text in (parts[start], "/".join(parts[start:])):
            if (match := pattern.search(text)) and match[0]:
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
