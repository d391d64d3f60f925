"""Labels such as mass|nodule, which give one example several classes."""

import re
from collections import defaultdict
from collections.abc import Sequence

from pyro_dg.errors import InputError

_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*)\)", re.DOTALL)
_ITEM = re.compile(r"""'[^']*'|"[^"]*"|[^,\s]+""")
_GRADE = re.compile(r"-?\d+(,(0|5|25|75))?")


def refuse_several_labels(labels: Sequence[str]) -> None:
    if found := _list_among(labels) or _combination_among(labels):
        raise InputError(
            f"The label {found!r} names several classes, but a run predicts one class for each "
            "example. Give each example one label, or train a run for each class on a column of "
            "yes and no. If each combination is a class, use --set labels_as_written=true."
        )


def _list_among(labels: Sequence[str]) -> str | None:
    """As Python, NumPy and JSON write lists."""
    if not all(map(_LIST.fullmatch, labels)):
        return None
    parts = {label: _ITEM.findall(label[1:-1]) for label in labels}
    return None if _are_fields(parts) else _longest(parts)


def _combination_among(labels: Sequence[str]) -> str | None:
    """The likelier a mark is within one name, as in "tench, Tinca tinca", the more must show."""
    alone = set(labels)
    for mark in "|;,+/& ":
        if mark == "," and all(map(_GRADE.fullmatch, labels)):
            continue
        parts = {label: [p.strip() for p in label.split(mark) if p.strip()] for label in labels}
        joined = {label: names for label, names in parts.items() if len(names) > 1}
        of_labels = [label for label, names in joined.items() if alone.issuperset(names)]
        if mark == "|" and not _are_fields(parts):
            found = _longest(parts)
        elif mark in ";,":
            known = alone | _in_several_places(joined)
            shows = any if mark == ";" else all
            found = next((k for k, v in joined.items() if shows(n in known for n in v)), None)
        else:
            found = of_labels[0] if len(of_labels) > 1 else None
        if found:
            return found
    return None


def _are_fields(parts: dict[str, list[str]]) -> bool:
    """Whether each place has values of its own, as in animal|cat and plant|oak."""
    return len(set(map(len, parts.values()))) == 1 and not _in_several_places(parts)


def _in_several_places(parts: dict[str, list[str]]) -> set[str]:
    places = defaultdict(set)
    for names in parts.values():
        for place, name in enumerate(names):
            places[name].add(place)
    return {name for name, found in places.items() if len(found) > 1}


def _longest(parts: dict[str, list[str]]) -> str | None:
    several = [label for label, names in parts.items() if len(names) > 1]
    return max(several, key=lambda label: len(parts[label]), default=None)
