"""Splits that keep each part, and every copy of a photo, on one side."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Indices: TypeAlias = NDArray[np.int64]


def group_ids(*keys: Sequence[Hashable | None]) -> Indices:
    """Number the groups that photos form when any shared key (a part, a digest) links them."""
    count = len(keys[0])
    links = []
    for key in keys:
        first: dict[Hashable, int] = {}
        links += [(i, i if name is None else first.setdefault(name, i)) for i, name in enumerate(key)]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def assign_folds(groups: Indices, strata: Indices, folds: int, seed: int) -> Indices:
    """A fold number for each photo. Groups are dealt out stratum by stratum, so every fold gets its share.

    A group whose photos differ in stratum (a defect shows on one face) counts under the rarest.
    """
    names, members = np.unique(groups, return_inverse=True)
    rarity = np.bincount(strata)[strata] * (strata.max() + 1) + strata
    rarest = np.full(len(names), rarity.max())
    np.minimum.at(rarest, members, rarity)
    order = np.lexsort((np.random.default_rng(seed).permutation(len(names)), rarest))
    fold = np.empty(len(names), np.int64)
    fold[order] = np.arange(len(names)) % folds
    return fold[members]


def hold_out(groups: Indices, strata: Indices, share: float, seed: int) -> tuple[Indices, Indices]:
    """Indices to fit on, and about `share` of the groups to validate on. No stratum is left unfitted."""
    held = assign_folds(groups, strata, max(2, round(1 / share)), seed) == 0
    unfitted = ~np.isin(strata, strata[~held])
    held &= ~np.isin(groups, groups[unfitted])
    return np.flatnonzero(~held), np.flatnonzero(held)


def in_turn(strata: Indices, seed: int) -> Indices:
    """All photos in an order that takes the strata in turn, so that any first few keep the rare ones."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    turn = np.empty(len(strata), int)
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        turn[members] = np.arange(len(members))
    return np.argsort(turn, kind="stable")
