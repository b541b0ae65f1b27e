"""Our splits in conditions that CatBoost can store, with the outcomes that a row can have.

CatBoost's SHAP values need the training weight behind each outcome of each condition, and we know
only that of each branch. The two agree once each branch has a single possible outcome.
"""

from functools import cache

import numpy as np

from ternplug.model.conditions import (
    Condition,
    IsIn,
    Lookup,
    LookupExceeds,
    Projection,
    Split,
    implied,
)
from ternplug.model.key_sets import projected_keys, union
from ternplug.model.lowering import SplitOutcomes


class SplitTranslator:
    """A function from a split to its `SplitOutcomes`, in conditions that CatBoost can store.

    CatBoost's one-hot splits hold one key, so a set of several keys becomes a lookup. Each such
    lookup is made once, however many splits need it.
    """

    def __init__(self) -> None:
        self._membership = cache(_membership)
        self._with_top_bin = cache(_with_top_bin)

    def __call__(self, split: Split) -> SplitOutcomes:
        conditions = tuple(
            self._membership(c) if isinstance(c, IsIn) and len(c.keys) != 1 else c
            for c in split.conditions
        )
        split = self._as_interval(Split(conditions, split.branch_of))
        return SplitOutcomes.of(split, _outcome_after)

    def _as_interval(self, split: Split) -> Split:
        """Fold a group of keys that is set apart, such as the rare ones, into the other lookup."""
        lookups = [c for c in split.conditions if isinstance(c, LookupExceeds)]
        if len({c.lookup for c in lookups}) != 2 or len({_source(c) for c in lookups}) != 1:
            return split
        by_outcome = np.reshape(split.branch_of, (2, 2))
        for (group, cut), branches in ((lookups, by_outcome.T), (lookups[::-1], by_outcome)):
            for outcome in (True, False):
                (apart, also_apart), (low, high) = branches[[int(outcome), 1 - outcome]].tolist()
                if apart == also_apart:
                    lookup = self._with_top_bin(cut.lookup, group, outcome)
                    cuts = (cut.threshold, len(cut.lookup.edges))
                    conditions = tuple(LookupExceeds(lookup, threshold) for threshold in cuts)
                    return Split(conditions, (low, high, apart, apart))
        return split


def _membership(condition: IsIn) -> LookupExceeds:
    """Return a condition on a lookup that holds for the same keys as the set."""
    keys = projected_keys(condition)
    bins = np.ones(len(keys), np.uint16)
    lookup = Lookup(Projection((condition.column,)), keys, bins, 0, "membership", np.array([0.5]))
    return LookupExceeds(lookup, 0)


def _with_top_bin(lookup: Lookup, group: LookupExceeds, outcome: bool) -> Lookup:
    """Return the lookup with one more bin, for the keys on which `group` has this outcome."""
    keys = union([lookup.keys, group.lookup.keys])
    bins, group_bins = (np.append(x.bins_of(keys), x.unseen_bin) for x in (lookup, group.lookup))
    bins[(group_bins > group.threshold) == outcome] = len(lookup.edges) + 1
    bins, edges = bins.astype(np.uint16), np.append(lookup.edges, np.inf)
    return Lookup(lookup.projection, keys, bins[:-1], int(bins[-1]), lookup.name, edges)


def _source(condition: Condition) -> Projection | int:
    """Return the projection, or else the numeric column, that a condition reads."""
    if isinstance(condition, LookupExceeds):
        return condition.lookup.projection
    return Projection((condition.column,)) if isinstance(condition, IsIn) else condition.column


def _outcome_after(given: Condition, other: Condition) -> bool | None:
    """Return the outcome of `other` wherever `given` holds, or None if it may go either way.

    Unlike `implied`, this also looks up a set, which must have one key, in a statistic.
    """
    is_looked_up = _source(given) == _source(other)
    if is_looked_up and isinstance(given, IsIn) and isinstance(other, LookupExceeds):
        return other.lookup.bins_of(projected_keys(given)).item() > other.threshold
    return implied(given, other)
