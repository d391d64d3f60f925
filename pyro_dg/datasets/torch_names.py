"""The names of a torch Dataset's classes.

torchvision's data sets number their labels, each by its own list of `classes`.
"""

from typing import NamedTuple

from pyro_dg.console import log
from pyro_dg.datasets.tables.names import folded, one_spelling
from pyro_dg.errors import InputError, listed


class Origin(NamedTuple):
    """What the innermost Dataset knows of an item."""

    classes: tuple[str, ...] = ()
    target: str | None = None
    """Its label there, before any transform or wrapper could change it."""
    path: str = ""
    is_cut_to_bytes: bool = False
    """Whether torchvision's own loader reads the file, which clips deeper pixels."""
    held: "Origin | None" = None
    """Where `classes` are a wrapper's own, what the data inside it says."""


def corrected(labels: list[str], origins: list[Origin]) -> list[Origin]:
    """A wrapper's `classes` give way to those of its parts, if it passes on numbers that differ."""
    overruled = set()
    for classes in class_lists([origin for origin in origins if origin.held]):
        pairs = zip(labels, origins, strict=True)
        own = [(n, o.held) for n, o in pairs if n.isdecimal() and o.classes == classes and o.held]
        numbers, held = [n for n, _ in own], [origin for _, origin in own]
        if numbers == [origin.target for origin in held] and _contradict(held, classes):
            overruled.add(classes)
        elif _are_passed_on(numbers, held):
            require_one_numbering(held)
    return [o.held if o.held and o.classes in overruled else o for o in origins]


def named(labels: list[str], origins: list[Origin]) -> list[str]:
    """Each number as the name that it has where it comes from. "" stays unknown."""
    numbered = [(n, origin) for n, origin in zip(labels, origins, strict=True) if n.isdecimal()]
    numbers, theirs = [n for n, _ in numbered], [origin for _, origin in numbered]
    if not (lists := class_lists(theirs)):
        return labels
    if were_changed(labels, origins):
        if _are_passed_on(numbers, theirs):
            require_one_numbering(theirs)
        warn_of_numbers()
        return labels
    if len(lists) > 1 and not all(origin.classes for origin in theirs):
        raise _ambiguous(lists, "one has no `classes`. Give it that list of names")
    if any(int(n) >= len(origin.classes or lists[0]) for n, origin in numbered):
        return labels
    names = [
        (origin.classes or lists[0])[int(n)] if n.isdecimal() else n
        for n, origin in zip(labels, origins, strict=True)
    ]
    # One list may hold both a and A, as that of handwritten letters does.
    is_case_sensitive = any(len(set(map(folded, classes))) < len(classes) for classes in lists)
    return names if is_case_sensitive else one_spelling(names, "class")


def were_changed(labels: list[str], origins: list[Origin]) -> bool:
    """Whether something renumbered or reordered the labels. Hiding some is no change."""
    pairs = zip(labels, origins, strict=True)
    return any(n.isdecimal() and origin.target not in (None, n) for n, origin in pairs)


def class_lists(origins: list[Origin]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(origin.classes for origin in origins if origin.classes))


def _are_passed_on(numbers: list[str], origins: list[Origin]) -> bool:
    """Whether the labels are the parts' own numbers, in whatever order."""
    return sorted(numbers) == sorted(origin.target or "" for origin in origins)


def _contradict(origins: list[Origin], classes: tuple[str, ...]) -> bool:
    """Whether the parts number `classes` otherwise, rather than having other words for them."""
    own, lists = [*map(folded, classes)], class_lists(origins)
    return any(
        any(name in own and own[k : k + 1] != [name] for k, name in enumerate(part))
        for part in ([*map(folded, names)] for names in lists)
        if _disagree(lists) or set(part) <= set(own)
    )


def _disagree(lists: list[tuple[str, ...]]) -> bool:
    """Whether one number has several names."""
    meanings = {(k, folded(name)) for names in lists for k, name in enumerate(names)}
    return len(meanings) > max(map(len, lists), default=0)


def require_one_numbering(origins: list[Origin]) -> None:
    if _disagree(lists := class_lists(origins)):
        raise _ambiguous(
            lists,
            "their wrapper does not show which is meant. Return names as labels, or join the "
            "parts with a + b",
        )


def _ambiguous(lists: list[tuple[str, ...]], cause_and_cure: str) -> InputError:
    return InputError(
        "The parts of the Dataset number their classes in different ways "
        f"({'; '.join(map(listed, lists[:3]))}), and {cause_and_cure}."
    )


def warn_of_numbers() -> None:
    log.warning(
        "The Dataset changes the labels, the order or the number of the items that it wraps, so "
        "its classes keep their numbers. To name them, return names as labels."
    )
