"""What ties examples together across a split: a group, or being copies of one another."""

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.splitting.namesakes import Members, are_the_same, files_as_groups, is_overlap
from pyro_dg.datasets.splitting.settings import GroupScope
from pyro_dg.errors import InputError, listed


def units_of(examples: Examples, copies: np.ndarray) -> np.ndarray:
    """A name for each set of examples that must stay together, or "" for one that stands alone.

    Copies join their groups only where these are mostly copies. Otherwise one placeholder image
    that every patient has would make all patients one.
    """
    if (copies == UNKNOWN).all():
        return examples.groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, groups = len(examples), pd.factorize(examples.groups)[0]
    own = np.where(examples.groups == "", np.arange(count), count + groups)
    is_copy = copies != UNKNOWN
    joins = is_copy & (2 * np.bincount(own, is_copy)[own] > np.bincount(own)[own])
    links = (own[joins], 2 * count + copies[joins])
    graph = coo_array((np.ones(joins.sum(), bool), links), (3 * count,) * 2)
    return connected_components(graph, directed=False)[1][own].astype(str)


def copies_of(copies: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """A mask of the examples that have a copy among the known ones. Takes `copy_numbers`."""
    return (copies != UNKNOWN) & np.isin(copies, copies[is_known])


def in_groups_of(known: Examples, others: Examples, scope: GroupScope) -> np.ndarray:
    """A mask of the `others` whose patient, or other group, is among the `known` too.

    Synthetic sets are exempt: showing one digit in several domains is their protocol.
    """
    ours, theirs = Members.of(known), Members.of(others)
    has_name = theirs.named_as(ours) & (others.schemes == UNKNOWN) & (scope != "split")
    if scope == "data" or not has_name.any():
        return has_name
    files = files_as_groups(others)
    is_certain = theirs.named_as_in_their_domain(ours) | is_overlap(others)
    is_certain &= has_name & pd.Index(files).isin({"", *files_as_groups(known)})
    is_open = has_name & ~is_certain & (files == "")
    if scope == "domain" or not is_open.any():
        return is_certain
    return is_certain | (is_open & _are_the_same(known, others.take(~is_certain)))


def are_numbered_by_domain(examples: Examples) -> bool:
    """Whether several domains use the same names for different groups."""
    members = examples.take((examples.groups != "") & (examples.schemes == UNKNOWN))
    is_shared = pd.Series(members.d).groupby(members.groups).transform("nunique").to_numpy() > 1
    if not is_shared.any():
        return False
    is_one = members.d == pd.Series(members.d[is_shared]).mode()[0]
    return not _are_the_same(members.take(~is_one), members.take(is_one))


def _are_the_same(known: Examples, others: Examples) -> bool:
    ours, theirs = Members.of(known), Members.of(others)
    if (verdict := are_the_same(ours, theirs)) is None:
        raise InputError(
            f"The groups {listed(np.unique(others.groups[theirs.named_as(ours)]), most=5)} are in "
            "several domains, and the data does not tell whether they are the same there. If each "
            "domain numbers its own, use --set group_scope=domain. If they are the same, use "
            "--set group_scope=data, which leaves them out of the score."
        )
    return verdict
