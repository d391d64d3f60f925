"""Finding, among some examples, those that a run has learnt from and others of the same groups."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.splitting.copies import match_by_chance
from pyro_dg.datasets.splitting.namesakes import Members, are_the_same, files_as_groups, is_overlap
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.newdomain.adaptation.embedded import keys_of
from pyro_dg.runs.rows import Rows, short_digests

FITTED = ("train", "adapt")
LEARNT = (*FITTED, "val", "leak")
_BY_CHANCE = 1e-3


class Matcher:
    """Compares one set of examples with the records of any run."""

    def __init__(self, examples: Examples, settings: SplitSettings):
        self.examples, self.members = examples, Members.of(examples)
        self.scope, self.equal_inputs = settings.group_scope, settings.equal_inputs

    def known(
        self,
        rows: Rows,
        uses: tuple[str, ...] = LEARNT,
        inputs: Callable[[], Examples | None] = lambda: None,
        trusts_names: bool = True,
    ) -> np.ndarray:
        """A mask of the examples that are, or share a group with, `rows` of one of these `uses`.

        `inputs` gives the examples behind the `rows`, if they are at hand. With `trusts_names`, a
        group's name within a domain's name is enough. Otherwise the data must bear it out.
        """
        is_used = np.isin(rows.splits, uses)
        if not is_used.any():
            return np.zeros(len(self.examples), bool)
        ours, theirs = self._tables(rows)
        is_copy = self._copies(ours, theirs, rows, is_used)
        # The run has settled already that these are in none of its groups.
        is_held_out = np.isin(rows.splits, ("val", "test")) & ~is_used
        is_settled = _has_row_of(ours, theirs[is_held_out], ["input", "group"])
        if self.scope == "split" or (ours["group"][~is_copy & ~is_settled] == "").all():
            return is_copy
        # A copy shows whose group it is, unless it is a placeholder that several groups have.
        is_telling = is_copy & (ours.groupby("input")["group"].transform("nunique") == 1)
        with_copy = _has_row_of(ours, ours[is_telling & (ours["group"] != "")], ["domain", "group"])
        by_name = self._in_groups(rows, is_used, ~is_settled, inputs, trusts_names)
        return is_copy | (~is_settled & (with_copy | by_name))

    def shares_inputs(self, rows: Rows) -> bool:
        every = np.ones(len(rows.splits), bool)
        return bool(self._copies(*self._tables(rows), rows, every).any())

    def _copies(
        self, ours: pd.DataFrame, theirs: pd.DataFrame, rows: Rows, is_used: np.ndarray
    ) -> np.ndarray:
        unique = theirs["input"][is_used & ~rows.may_recur]
        is_copy = ours["input"].isin(unique).to_numpy()
        if self.equal_inputs == "auto" and match_by_chance(
            self.examples, is_copy.sum(), len(unique)
        ):
            is_copy = np.zeros_like(is_copy)
        return is_copy | _is_among(ours, theirs, is_used) if rows.may_recur.any() else is_copy

    def _in_groups(
        self,
        rows: Rows,
        is_used: np.ndarray,
        is_open: np.ndarray,
        inputs: Callable[[], Examples | None],
        trusts_names: bool,
    ) -> np.ndarray:
        known, ours = Members(rows.groups, rows.domains, rows.labels).take(is_used), self.members
        is_made_up = (files_as_groups(self.examples) != "") | is_overlap(self.examples)
        is_open = is_open & ~is_made_up & (self.examples.schemes == UNKNOWN)
        has_name = is_open & ours.named_as(known)
        is_in_domain = ours.named_as_in_their_domain(known) & (ours.domains != "")
        is_certain = has_name & is_in_domain & trusts_names
        lacks_domain = (ours.domains == "") | (known.domains == "").all()
        if self.scope == "data":
            return has_name
        if self.scope == "domain":
            is_open = is_open & (lacks_domain | is_in_domain)
        if not (is_doubtful := has_name & is_open & ~is_certain).any():
            return is_certain
        if (own := inputs()) is not None and own.shape == self.examples.shape:
            known = known._replace(examples=own.take(is_used))
        are_same = are_the_same(known, ours.take(is_open & ~is_certain))
        return is_certain | (
            is_doubtful & (lacks_domain & trusts_names if are_same is None else are_same)
        )

    def _tables(self, rows: Rows) -> tuple[pd.DataFrame, pd.DataFrame]:
        digests = self._keys if (rows.splits == "adapt").any() else self._digests
        sides = ((digests, self.members), (rows.digests, rows))
        ours, theirs = (
            pd.DataFrame(
                {
                    "input": np.ascontiguousarray(own[:, :8]).view(np.int64)[:, 0],
                    "label": self._comparable(side.labels),
                    "domain": side.domains,
                    "group": side.groups,
                }
            )
            for own, side in sides
        )
        return ours, theirs

    def _comparable(self, labels: np.ndarray) -> np.ndarray:
        """A number is the same however it is written."""
        if self.examples.outcome == "class":
            return labels
        return pd.to_numeric(labels, errors="coerce").astype(np.float32).astype(str)

    @cached_property
    def _digests(self) -> np.ndarray:
        return short_digests(self.examples)

    @cached_property
    def _keys(self) -> np.ndarray:
        """As an adapted run has them."""
        keys = [keys_of(chunk.inputs()) for chunk in self.examples.in_chunks(256)]
        return np.concatenate(keys).view(np.uint8).reshape(-1, 8)


def _has_row_of(ours: pd.DataFrame, theirs: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(ours[columns]).isin(pd.MultiIndex.from_frame(theirs[columns]))


def _is_among(ours: pd.DataFrame, theirs: pd.DataFrame, is_used: np.ndarray) -> np.ndarray:
    """In a coarse table one equal row tells nothing, but a whole domain of them does."""
    from scipy.stats import binom

    if (ours["domain"] == "").all() or (theirs["domain"] == "").all():
        ours, theirs = ours.assign(domain=""), theirs.assign(domain="")
    key = ["input", "label", "domain"]
    recurring = theirs.duplicated(key, keep=False).groupby(theirs["domain"])
    ours, theirs = (t[key].assign(turn=t.groupby(key).cumcount()) for t in (ours, theirs))
    use = ours.merge(theirs.assign(use=is_used), how="left")["use"]
    matches = use.notna().groupby(ours["domain"].to_numpy())
    count, size = matches.sum(), matches.size()
    chance, their_size = (of.reindex(size.index) for of in (recurring.mean(), recurring.size()))
    is_striking = (count / size > (1 + chance) / 2) & (
        binom.sf(count - 1, size, chance) < _BY_CHANCE
    )
    is_theirs = is_striking | ((count == size) & (size == their_size))
    return use.eq(True).to_numpy() & is_theirs[ours["domain"]].to_numpy()
