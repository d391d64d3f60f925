"""A set of examples, as every reader returns it."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

UNKNOWN = -1
"""Stands in `y` or `d` for a label or domain that is not known."""

STRATA_OF_NUMBERS = 5
_LONGEST_NAME = 1000

Shape = tuple[int, ...]


@lru_cache(maxsize=1024)  # the folders of a path come up for each of their files
def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts "C2" before "C10"."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def number_names(values: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Number the names in natural order, with UNKNOWN for ""."""
    if values.dtype.kind == "U" and not np.count_nonzero(values):
        return np.full(len(values), UNKNOWN, np.int64), ()
    names = tuple(sorted(set(values.tolist()) - {""}, key=natural_order))
    codes = {"": UNKNOWN} | {name: code for code, name in enumerate(names)}
    return np.array([codes[value] for value in values.tolist()], dtype=np.int64), names


def names_of(indices: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """The name of each class or domain index, and "" for an unknown one."""
    return np.array([*names, ""])[indices]


def renumbered(indices: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """Indices into `old` as indices into `new`, with UNKNOWN for a name that `new` lacks."""
    places = {name: place for place, name in enumerate(new)}
    return np.array([*(places.get(name, UNKNOWN) for name in old), UNKNOWN])[indices]


def _shortened(name: str) -> str:
    """In an array of text, every entry takes the room of the longest."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:40]}...{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"


def indices_by(values: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct value, from the lowest value up."""
    if len(values) == 1 or (len(values) and (values == values[0]).all()):
        return [np.arange(len(values))]
    order = np.argsort(values, kind="stable")
    return np.split(order, np.unique(values[order], return_index=True)[1])[1:]


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs with their labels and domains. Subsets share one store, which may lie on disk."""

    kind: str
    """The name of the kind of input, such as "image"."""
    store: np.ndarray
    """[rows, *shape], in float32: signals [C, time], or vectors. Images [C, H, W] are uint8."""
    rows: np.ndarray
    """Each example's row in the store. This and the next six have one entry per example."""
    y: np.ndarray
    """Index into `classes`, or UNKNOWN. A numeric outcome is in `values`."""
    d: np.ndarray
    """Index into `domains`, or UNKNOWN."""
    paths: np.ndarray
    """What to call the example in predictions and messages."""
    groups: np.ndarray
    """The patient or digit that no split may divide, or ""."""
    splits: np.ndarray
    """The split that the source itself assigns: "train", "val", "test" or ""."""
    schemes: np.ndarray
    """The hidden colour scheme of a synthetic image, or UNKNOWN. For evaluation only."""
    classes: tuple[str, ...]
    """The distinct labels. Where the outcome is a number, each is one as text."""
    domains: tuple[str, ...]
    features: tuple[str, ...] = ()
    """The name of each column of the vectors, or of each channel, if the source gives them."""
    lengths: np.ndarray | None = None
    """For signals that were filled up to one length: the true length of each row of the store."""
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For columns of text that are not yet encoded: the values whose places the store holds."""
    flags: np.ndarray | None = None
    """For each example, why no model can judge it, or "". None if its reader saw no reason."""
    texts: np.ndarray | None = None
    """Each example's text, where the inputs were made of texts."""
    digests: np.ndarray | None = None
    """Of what each input was made of, where another machine would round the input otherwise."""
    is_minus_one: np.ndarray | None = None
    """From `from_arrays`: the rows of the store whose label was given as -1, if any were."""
    outcome: str = "class"
    """What the labels are: "class" or "number"."""

    @classmethod
    def from_names(
        cls,
        store: np.ndarray,
        kind: str,
        *,
        labels: Sequence[str] | None = None,
        domains: Sequence[str] | None = None,
        paths: Sequence[str | int] | None = None,
        groups: Sequence[str] | None = None,
        splits: Sequence[str] | None = None,
    ) -> Self:
        """One example per row of `store`, with "" for a label or domain that is not known."""
        count = len(store)

        def column(values: Sequence[str] | None) -> np.ndarray:
            return np.zeros(count, "U1") if values is None else np.array(values, dtype=str)

        y, class_names = number_names(column(labels))
        d, domain_names = number_names(column(domains))
        return cls(
            kind=kind,
            store=store,
            rows=np.arange(count),
            y=y,
            d=d,
            paths=np.fromiter(map(str, range(count) if paths is None else paths), object),
            groups=column(None if groups is None else list(map(_shortened, groups))),
            splits=column(splits),
            schemes=np.full(count, UNKNOWN),
            classes=class_names,
            domains=domain_names,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All of the parts in one new store, with classes and domains matched by name."""

        def column(of: Callable[[Self], np.ndarray]) -> list[str]:
            return np.concatenate([of(part) for part in parts]).tolist()

        examples = cls.from_names(
            np.concatenate([part.inputs() for part in parts]),
            parts[0].kind,
            labels=column(lambda part: names_of(part.y, part.classes)),
            domains=column(lambda part: names_of(part.d, part.domains)),
            paths=column(lambda part: part.paths),
            groups=column(lambda part: part.groups),
            splits=column(lambda part: part.splits),
        )
        flags = np.concatenate([part.flags_or_blanks for part in parts])
        shared: dict[str, Any] = {"features": parts[0].features, "outcome": parts[0].outcome}
        for name in ("texts", "digests") if parts[0].digests is not None else ():
            shared[name] = np.concatenate([getattr(part, name) for part in parts])
        return replace(examples, flags=flags if flags.any() else None, **shared)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> Shape:
        """The shape of one input."""
        return self.store.shape[1:]

    @property
    def is_labelled(self) -> np.ndarray:
        return self.y != UNKNOWN

    @property
    def values(self) -> np.ndarray:
        """A numeric outcome in float64, with NaN where it is unknown."""
        if not self.classes:
            return np.full(len(self), np.nan)
        present, places = np.unique(self.y, return_inverse=True)
        numbers = (np.nan if y == UNKNOWN else float(self.classes[y]) for y in present.tolist())
        return np.fromiter(numbers, float)[places]

    @property
    def strata(self) -> np.ndarray:
        """The class; or which of a few equally full ranges holds the number. Else UNKNOWN."""
        if self.outcome == "class" or not self.is_labelled.any():
            return self.y
        values = self.values
        edges = np.nanquantile(values, np.arange(1, STRATA_OF_NUMBERS) / STRATA_OF_NUMBERS)
        ranges = np.searchsorted(edges, values)
        # Where one value fills most ranges, the lowest still differs from the highest.
        ranges[values == np.nanmax(values)] = len(edges)
        return np.where(self.is_labelled, ranges, UNKNOWN)

    @property
    def flags_or_blanks(self) -> np.ndarray:
        return np.full(len(self), "", object) if self.flags is None else self.flags.astype(object)

    def labelled(self) -> Self:
        return self.take(self.is_labelled)

    @property
    def present_domains(self) -> tuple[str, ...]:
        return tuple(self.domains[d] for d in np.unique(self.d) if d != UNKNOWN)

    @property
    def present_classes(self) -> tuple[str, ...]:
        """None where the outcome is a number."""
        if self.outcome == "number":
            return ()
        return tuple(self.classes[y] for y in np.unique(self.y) if y != UNKNOWN)

    def with_classes(self, classes: tuple[str, ...]) -> Self:
        """The same examples, numbered by `classes`. Any other class becomes unknown."""
        if self.outcome == "number":
            return self
        return replace(self, y=renumbered(self.y, self.classes, classes), classes=classes)

    def with_names(
        self, y: Sequence[str] | None, d: Sequence[str] | None, groups: Sequence[str] | None
    ) -> Self:
        """The same inputs, with these labels, domains and groups."""
        named = self.from_names(self.rows, self.kind, labels=y, domains=d, groups=groups)
        columns = ("y", "d", "groups", "classes", "domains")
        return replace(self, **{name: getattr(named, name) for name in columns})

    def inputs(self, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Copy the chosen examples' inputs into memory."""
        return np.ascontiguousarray(self.store[self.rows[index]])

    def take(self, index: np.ndarray | slice) -> Self:
        """The examples that a mask, indices or a slice choose."""
        names = ("rows", "y", "d", "paths", "groups", "splits", "schemes")
        columns = {name: getattr(self, name) for name in (*names, "flags", "texts", "digests")}
        return replace(self, **{k: v[index] for k, v in columns.items() if v is not None})

    def in_chunks(self, size: int) -> Iterator[Self]:
        if 0 < len(self) <= size:
            return iter([self])
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def with_inputs(self, inputs: np.ndarray, kind: str | None = None) -> Self:
        """The same examples, each with its row of `inputs`, which may be of another `kind`."""
        rows = np.arange(len(inputs))
        return replace(self, kind=kind or self.kind, store=inputs, rows=rows, lengths=None)


@dataclass(frozen=True)
class Splits:
    """Training, source validation and test examples. The last two may be empty."""

    train: Examples
    val: Examples
    test: Examples

    def with_store_of(self, other: Examples) -> "Splits":
        """The same examples, with the inputs that the store of `other` has in their rows."""
        parts = (self.train, self.val, self.test)
        return Splits(*(replace(part, kind=other.kind, store=other.store) for part in parts))
