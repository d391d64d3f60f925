"""Whether groups of one name in different domains are the same patient, or only numbered alike."""

import re
from pathlib import PurePath
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import Examples, names_of, natural_order
from pyro_dg.datasets.likeness import outlines

_NUMBER = re.compile(r"([0-9]{1,18})[^0-9]*$")
_LEAST_DENSITY = 0.25
"""Of the numbers from the lowest to the highest, the share that a numbering uses."""
_BY_CHANCE = 1e-3
_SIGNIFICANT = 3.5
"""In standard errors."""
_ALIKE = 0.5
"""A cosine that is too high to dismiss, even where it is not significant."""
_FEWEST_LABELS = 3
_MOST_GROUPS = 200
_MOST_EXAMPLES = 16
"""Of each group, on each side."""


class Members(NamedTuple):
    """Each example's group, domain and label by name, with "" for one that is not known."""

    groups: np.ndarray
    domains: np.ndarray
    labels: np.ndarray
    examples: Examples | None = None

    @classmethod
    def of(cls, examples: Examples) -> Self:
        domains = names_of(examples.d, examples.domains)
        return cls(examples.groups, domains, names_of(examples.y, examples.classes), examples)

    def take(self, mask: np.ndarray) -> Self:
        examples = None if self.examples is None else self.examples.take(mask)
        return type(self)(self.groups[mask], self.domains[mask], self.labels[mask], examples)

    def named_as(self, known: Self) -> np.ndarray:
        return (self.groups != "") & pd.Index(self.groups, dtype=object).isin(known.groups)

    def named_as_in_their_domain(self, known: Self) -> np.ndarray:
        ours, theirs = (pd.MultiIndex.from_arrays([m.groups, m.domains]) for m in (self, known))
        return (self.groups != "") & ours.isin(theirs)


def files_as_groups(examples: Examples) -> np.ndarray:
    """For a window whose group is only named after its file or its place in a list: that. Else "".

    Another file of the same name is another recording.
    """

    def is_named_after(place: str, group: str) -> bool:
        return place == group if place.isdigit() else PurePath(place).name in group

    places = (path.rpartition("#")[0] for path in examples.paths.tolist())
    pairs = list(zip(places, examples.groups.tolist(), strict=True))
    found = {
        (place, group): place if is_named_after(place, group) else "" for place, group in set(pairs)
    }
    return np.array([found[pair] for pair in pairs], object)


def is_overlap(examples: Examples) -> np.ndarray:
    """A mask of the windows that were grouped since they overlap. Other data reuses their names."""
    return np.char.startswith(examples.groups, "overlap ")


def are_the_same(known: Members, others: Members) -> bool | None:
    """Whether the names that both sides have mean the same groups. None if nothing tells."""
    ours, theirs = (set(side.groups.tolist()) - {""} for side in (known, others))
    shared = sorted(ours & theirs, key=natural_order)
    # Two numberings have most of the shorter one in common.
    if 2 * len(shared) < min(len(ours), len(theirs)):
        return True
    verdicts = {_inputs_match(known, others, shared), _labels_match(known, others, shared)}
    if not _is_numbering(shared):
        return verdicts != {False}
    return max(verdicts - {None}, default=None, key=bool)


def _is_numbering(names: list[str]) -> bool:
    matches = [_NUMBER.search(name) for name in names]
    numbers = {int(match[1]) for match in matches if match}
    return all(matches) and len(numbers) >= _LEAST_DENSITY * (max(numbers) - min(numbers) + 1)


def _labels_match(known: Members, others: Members, shared: list[str]) -> bool | None:
    """Where a group has one label, the same patient has it on both sides."""
    from scipy.stats import binom

    pairs = pd.concat([_only_labels(known), _only_labels(others)], axis=1).reindex(shared).dropna()
    if len(pairs) < max(_FEWEST_LABELS, len(shared) / 2):
        return None
    ours, theirs = pairs.to_numpy().T
    shares = [pd.Series(labels).value_counts(normalize=True) for labels in (ours, theirs)]
    chance, agreed = (shares[0] * shares[1]).sum(), (ours == theirs).sum()
    if agreed / len(pairs) < (1 + chance) / 2:
        return False
    is_striking = binom.sf(agreed - 1, len(pairs), chance) < _BY_CHANCE
    return True if is_striking and not _follow_the_numbers(ours) else None


def _only_labels(side: Members) -> pd.Series:
    """By group, for those that have just one."""
    table = pd.DataFrame({"group": side.groups, "label": side.labels})[side.labels != ""]
    return table.drop_duplicates().drop_duplicates("group", keep=False).set_index("group")["label"]


def _follow_the_numbers(labels: np.ndarray) -> bool:
    """Any site may number its classes one after the other, or in turn."""
    count = len(set(labels))
    return bool((labels[1:] != labels[:-1]).sum() < count or all(labels[count:] == labels[:-count]))


def _inputs_match(known: Members, others: Members, shared: list[str]) -> bool | None:
    """The same patient stands out from their domain and class in the same way on both sides."""
    if known.examples is None or others.examples is None:
        return None
    shared = shared[:: len(shared) // _MOST_GROUPS + 1]
    ours, theirs = (_directions(side, shared) for side in (known.examples, others.examples))
    is_usable = ours.any(1) & theirs.any(1)
    if (count := is_usable.sum()) < 2:
        return None
    cosines = ours[is_usable] @ theirs[is_usable].T
    namesakes, strangers = cosines.diagonal().mean(), cosines[~np.eye(count, dtype=bool)].mean()
    if namesakes - strangers > _SIGNIFICANT * cosines.std() / np.sqrt(count - 1):
        return True
    return None if namesakes > _ALIKE else False


def _directions(examples: Examples, groups: list[str]) -> np.ndarray:
    """[groups, values], of length 1 or 0: the mean rank of each within its domain and class."""
    shuffled = examples.take(np.random.default_rng(0).permutation(len(examples)))
    names = pd.Series(shuffled.groups)
    is_chosen = names.isin(groups) & (names.groupby(names).cumcount() < _MOST_EXAMPLES)
    sample = shuffled.take(is_chosen.to_numpy())
    x = np.concatenate([outlines(chunk.inputs()) for chunk in sample.in_chunks(64)])
    cells = [sample.d, sample.strata]
    ranks = pd.DataFrame(x).groupby(cells).rank(pct=True)
    centred = (ranks - ranks.groupby(cells).transform("mean")).fillna(0)
    means = centred.groupby(sample.groups).mean().reindex(groups).to_numpy()
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    return np.divide(means, lengths, out=np.zeros_like(means), where=lengths > 1e-9)
