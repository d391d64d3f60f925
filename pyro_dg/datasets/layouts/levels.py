"""Which level of folders holds the classes, the domains and the patients."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from pyro_dg.datasets.layouts import folder_names
from pyro_dg.datasets.layouts.tree import Folders
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.tables.names import folded

_MANY = 12
"""So many folders are more likely patients than sites."""
_FEWEST_PATIENTS = 3


@dataclass(frozen=True)
class _Level:
    children: list[set[str]]
    """Its names, under each of the folders above it."""
    meaning: str | None
    is_certain: bool
    """Whether the settings or the run's classes gave the meaning, and not a look at the names."""

    @property
    def names(self) -> set[str]:
        return set().union(*self.children)

    @property
    def uses(self) -> Counter[str]:
        return Counter(name for names in self.children for name in names)

    @property
    def is_nested(self) -> bool:
        """Whether each parent has names of its own, as it has patients. Classes recur."""
        uses = self.uses
        own = [sum(uses[name] == 1 for name in names) for names in self.children]
        has_own = all(2 * n > len(names) for n, names in zip(own, self.children, strict=True))
        return len(own) > 1 and has_own and 4 * sum(own) > 3 * uses.total()

    @property
    def has_ids(self) -> bool:
        return self.meaning == "group" or folder_names.are_ids(self.names)


def inferred(paths: Collection[Folders], schema: Schema) -> Folders | None:
    """The value for `folders` that paths of one depth call for, or None if several may."""
    levels = _levels(paths, schema)
    splits = [level for level in levels if level.meaning == "split"]
    if len(splits) > 1 or any(not folder_names.split_of(n) for s in splits for n in s.names):
        return None
    rest = [level for level in levels if level.meaning not in ("split", "other")]
    found = _one(*rest) if len(rest) == 1 else _two(*rest) if len(rest) == 2 else _several(*rest)
    if not found:
        return None
    meanings = iter(found)
    return tuple(
        level.meaning if level.meaning in ("split", "other") else next(meanings) for level in levels
    )


def are_patients(pairs: Collection[tuple[str, str]], schema: Schema) -> bool:
    """Whether the domains among these pairs of domain and class must stay whole in any split."""
    classes_in = Counter(domain for domain, _ in pairs)
    suggestion = folder_names.suggested(classes_in)
    if suggestion == "domain" or set(map(folded, classes_in)) & _named(schema):
        return False
    count, classes = len(classes_in), len({label for _, label in pairs})
    have_one_class = count > 2 * classes and len(pairs) < 1.25 * count and classes > 1
    return count >= (_FEWEST_PATIENTS if suggestion == "group" or have_one_class else _MANY)


def _named(schema: Schema) -> set[str]:
    return {folded(name.partition("/")[0]) for name in schema.named_domains}


def _levels(paths: Collection[Folders], schema: Schema) -> list[_Level]:
    columns = [set(column) for column in zip(*paths, strict=True)]
    keys = [set(map(folded, column)) for column in columns]
    places, known = range(len(columns)), set(map(folded, schema.classes))
    certain = {}
    best = max(reversed(places), key=lambda k: len(keys[k] & known) / len(keys[k] | known))
    if keys[best] & known:
        certain[best] = "class"
    named = [k for k in places if keys[k] & _named(schema) and k not in certain]
    if named and schema.domain_by != "patient":
        certain[named[0]] = "domain"

    levels: list[_Level] = []
    for k in places:
        children = defaultdict(set)
        for path in paths:
            children[path[:k]].add(folded(path[k]))
        meaning = certain.get(k) or folder_names.suggested(columns[k])
        # A wrapper has one name throughout, or stands alone with one for each parent.
        is_alone = len(keys[k]) == len(children) == sum(map(len, children.values()))
        repeats_parent = k > 0 and is_alone and meaning in (None, levels[-1].meaning)
        if k < places[-1] and k not in certain and (len(keys[k]) == 1 or repeats_parent):
            meaning = "other"
        levels.append(_Level(list(children.values()), meaning, k in certain))
    return levels


def _one(level: _Level) -> Folders | None:
    """Speakers may be the classes. Patients are not."""
    are_patients = level.meaning == "group" and min(level.names).startswith(("pa", "case"))
    return None if are_patients else ("class",)


def _two(outer: _Level, inner: _Level) -> Folders | None:
    if inner.is_certain:
        return ("domain", "class") if inner.meaning == "class" else ("class", "domain")
    if outer.is_certain and outer.meaning == "domain":
        return None if inner.meaning == "group" and inner.is_nested else ("domain", "class")
    if inner.is_nested:
        if outer.meaning in (None, "class") and inner.meaning != "domain" and inner.has_ids:
            return None if (outer.meaning, inner.meaning) == (None, "class") else ("class", "group")
        return ("domain", "class") if inner.meaning == "class" != outer.meaning else None
    if inner.meaning == "class" and not outer.is_certain:
        return "domain", "class"
    if outer.meaning == "class":
        return ("class", inner.meaning) if inner.meaning in ("domain", "group") else None
    if inner.meaning == "domain":
        return None
    # Patients who have images of several classes recur too, though fewer of them do.
    everywhere = sum(uses == len(inner.children) for uses in inner.uses.values())
    is_complete_somewhere = inner.names in inner.children
    fewest = everywhere * (2 if is_complete_somewhere else 1.25)
    are_many_ids = inner.has_ids and len(inner.names) >= max(_MANY, fewest)
    if outer.meaning is None and (inner.meaning == "group" or are_many_ids):
        return None
    return "domain", "class"


def _several(*levels: _Level) -> Folders | None:
    """At most one level may be left to follow from the others."""
    meanings: list[str | None] = []
    for level in levels:
        if "group" in meanings and level.is_nested and not level.is_certain:
            meanings.append("other")  # a patient's studies
        elif level.is_nested and level.has_ids and not level.is_certain:
            meanings.append(level.meaning if level.meaning == "domain" else "group")
        else:
            meanings.append(level.meaning)
    if meanings.count(None) == 1 and "group" in meanings[meanings.index(None) :]:
        missing = {"domain", "class"}.difference(meanings)
        meanings[meanings.index(None)] = missing.pop() if len(missing) == 1 else None
    counts = Counter(meaning for meaning in meanings if meaning != "other")
    is_clear = None not in counts and "class" in counts and max(counts.values()) == 1
    return tuple(map(str, meanings)) if is_clear else None
