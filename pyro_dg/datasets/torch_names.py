"""The names of a torch Dataset's classes and files, followed through whatever wraps it.

torchvision's data sets number their labels, each by its own list of `classes`.
"""

from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

from torch.utils.data import ChainDataset, ConcatDataset, DataLoader, Dataset, Subset

from pyro_dg.console import log
from pyro_dg.datasets.tables.names import folded, one_spelling
from pyro_dg.errors import InputError, listed

_8_BIT_LOADERS = ("default_loader", "pil_loader")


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


def chained(source: Any) -> Iterator[Any]:
    """The Datasets that a ChainDataset reads in turn. Any other is its own only part."""
    if isinstance(source, ChainDataset):
        for part in source.datasets:
            yield from chained(part)
    else:
        yield source


def origins_of(source: Any, count: int) -> list[Origin]:
    """One for each of the `count` items of `source`."""
    return _origins(source, count, (), {})


def _origins(
    source: Any, count: int, outer: tuple[Any, ...], seen: dict[tuple[int, bool], list[Origin]]
) -> list[Origin]:
    """`source` lies within the `outer` Datasets. Parts may refer to those, and to each other."""
    path, inner = (*outer, source), []
    for part in _parts(source, count):
        if not _leads_back(part, path):
            if (key := (id(part), any(map(_has_classes, path)))) not in seen:
                seen[key] = _origins(part, len(part), path, seen)
            inner += seen[key]
    if isinstance(source, Subset):
        inner = [inner[index] for index in source.indices]
    if _has_classes(source):
        own = _own_origins(source, count)
        if len(inner) != count:
            return own
        return [o._replace(held=i.held or i) for o, i in zip(own, inner, strict=True)]
    # A user's own wrapper may reorder or relabel, which only the targets would show.
    is_checkable = len(inner) == count and all(origin.target is not None for origin in inner)
    if is_checkable or isinstance(source, Subset | ConcatDataset):
        return inner
    if _class_lists(inner) and not any(map(_has_classes, outer)):
        _require_one_numbering(inner)
        _warn_of_numbers()
    return [Origin()] * count


def corrected(labels: list[str], origins: list[Origin]) -> list[Origin]:
    """A wrapper's `classes` give way to those of its parts, if it passes on numbers that differ."""
    overruled = set()
    for classes in _class_lists([origin for origin in origins if origin.held]):
        pairs = zip(labels, origins, strict=True)
        own = [(n, o.held) for n, o in pairs if n.isdecimal() and o.classes == classes and o.held]
        numbers, held = [n for n, _ in own], [origin for _, origin in own]
        if numbers == [origin.target for origin in held] and _contradict(held, classes):
            overruled.add(classes)
        elif _are_passed_on(numbers, held):
            _require_one_numbering(held)
    return [o.held if o.held and o.classes in overruled else o for o in origins]


def named(labels: list[str], origins: list[Origin]) -> list[str]:
    """Each number as the name that it has where it comes from. "" stays unknown."""
    numbered = [(n, origin) for n, origin in zip(labels, origins, strict=True) if n.isdecimal()]
    numbers, theirs = [n for n, _ in numbered], [origin for _, origin in numbered]
    if not (lists := _class_lists(theirs)):
        return labels
    if were_changed(labels, origins):
        if _are_passed_on(numbers, theirs):
            _require_one_numbering(theirs)
        _warn_of_numbers()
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


def _parts(source: Any, count: int) -> list[Any]:
    """The Datasets right inside `source`."""
    if isinstance(source, Subset):
        return [source.dataset]
    if isinstance(source, ConcatDataset):
        return source.datasets
    values = getattr(source, "__dict__", {}).values()
    held = [part for v in values for part in (v if isinstance(v, list | tuple) else [v])]
    if sum(map(len, _datasets_among(held))) == count:
        return _datasets_among(held)
    # Dicts and loaders come second, since they often hold the same data once more.
    held = [part for v in held for part in (v.values() if isinstance(v, dict) else [v])]
    parts = _datasets_among([v.dataset if isinstance(v, DataLoader) else v for v in held])
    return list({id(part): part for part in parts}.values())


def _leads_back(part: Any, path: tuple[Any, ...]) -> bool:
    """Whether it is one of `path` or a view of one, as a wrapper's own `random_split` is."""
    if any(part is each for each in path):
        return True
    is_view = isinstance(part, Subset | ConcatDataset)
    return is_view and any(_leads_back(own, (*path, part)) for own in _parts(part, len(part)))


def _has_classes(source: Any) -> bool:
    return type(source) not in (Subset, ConcatDataset) and hasattr(source, "classes")


def _classes_of(source: Any) -> tuple[str, ...]:
    """A subclass of ImageFolder that lacks some classes may still number them as the others do."""
    names = {index: name for name, index in getattr(source, "class_to_idx", {}).items()}
    names = names or dict(enumerate(source.classes if isinstance(source.classes, Sized) else ()))  # type: ignore[arg-type]
    return tuple(str(names.get(index, index)) for index in range(max(names, default=-1) + 1))


def _own_origins(source: Any, count: int) -> list[Origin]:
    classes = _classes_of(source)
    targets, samples = (getattr(source, name, None) for name in ("targets", "samples"))
    if _has_length(samples, count) and hasattr(source, "loader"):  # an ImageFolder
        is_cut = getattr(source.loader, "__name__", "") in _8_BIT_LOADERS
        return [Origin(classes, str(target), str(path), is_cut) for path, target in samples or ()]
    if _has_length(targets, count):
        numbers: Any = targets.tolist() if hasattr(targets, "tolist") else targets  # type: ignore[union-attr]
        return [Origin(classes, str(target)) for target in numbers]
    return [Origin(classes)] * count


def _class_lists(origins: list[Origin]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(origin.classes for origin in origins if origin.classes))


def _are_passed_on(numbers: list[str], origins: list[Origin]) -> bool:
    """Whether the labels are the parts' own numbers, in whatever order."""
    return sorted(numbers) == sorted(origin.target or "" for origin in origins)


def _contradict(origins: list[Origin], classes: tuple[str, ...]) -> bool:
    """Whether the parts number `classes` otherwise, rather than having other words for them."""
    own, lists = [*map(folded, classes)], _class_lists(origins)
    return any(
        any(name in own and own[k : k + 1] != [name] for k, name in enumerate(part))
        for part in ([*map(folded, names)] for names in lists)
        if _disagree(lists) or set(part) <= set(own)
    )


def _disagree(lists: list[tuple[str, ...]]) -> bool:
    """Whether one number has several names."""
    meanings = {(k, folded(name)) for names in lists for k, name in enumerate(names)}
    return len(meanings) > max(map(len, lists), default=0)


def _require_one_numbering(origins: list[Origin]) -> None:
    if _disagree(lists := _class_lists(origins)):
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


def _datasets_among(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, Dataset) and isinstance(value, Sized)]


def _has_length(values: Any, count: int) -> bool:
    return isinstance(values, Sized) and len(values) == count


def _warn_of_numbers() -> None:
    log.warning(
        "The Dataset changes the labels, the order or the number of the items that it wraps, so "
        "its classes keep their numbers. To name them, return names as labels."
    )
