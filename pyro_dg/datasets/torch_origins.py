"""Following each item of a torch Dataset through whatever wraps it, to its class and file."""

from collections.abc import Iterator, Sized
from typing import Any

from torch.utils.data import ChainDataset, ConcatDataset, DataLoader, Dataset, Subset

from pyro_dg.datasets.torch_names import Origin, class_lists, require_one_numbering, warn_of_numbers

_8_BIT_LOADERS = ("default_loader", "pil_loader")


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
    if class_lists(inner) and not any(map(_has_classes, outer)):
        require_one_numbering(inner)
        warn_of_numbers()
    return [Origin()] * count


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


def _datasets_among(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, Dataset) and isinstance(value, Sized)]


def _has_length(values: Any, count: int) -> bool:
    return isinstance(values, Sized) and len(values) == count
