"""Our splits in conditions that CatBoost can store, with the outcomes that a row can have.

CatBoost's SHAP values need the training weight behind each outcome of each condition, and we know
only that of each branch. The two agree once each branch has a single possible outcome.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from ternplug.arrays import Floats
from ternplug.model.conditions import (
    Condition,
    Exceeds,
    IsIn,
    Lookup,
    LookupExceeds,
    Projection,
    Split,
)
from ternplug.model.key_sets import projected_keys, union


@dataclass(frozen=True)
class NativeSplit:
    """A split whose `IsIn` conditions hold one key each, as CatBoost's one-hot splits do."""

    conditions: tuple[Condition, ...]
    branch_of: tuple[int, ...]
    outcomes: tuple[int, ...]  # the possible ones, as `first + 2 * second`

    @property
    def shares(self) -> Floats:
        """Each outcome's part of its branch's weight. Outcomes that share a branch halve it."""
        is_possible = np.bincount(self.outcomes, minlength=len(self.branch_of))
        per_branch = np.bincount(self.branch_of, is_possible)
        return is_possible / per_branch.clip(min=1)[list(self.branch_of)]


class SplitTranslator:
    """Makes each derived lookup once, however many splits need it."""

    def __init__(self) -> None:
        self._membership = cache(_membership)
        self._with_top_bin = cache(_with_top_bin)

    def __call__(self, split: Split) -> NativeSplit:
        conditions = tuple(
            self._membership(c) if isinstance(c, IsIn) and len(c.keys) != 1 else c
            for c in split.conditions
        )
        split = self._as_interval(Split(conditions, split.branch_of))
        return NativeSplit(split.conditions, split.branch_of, _possible_outcomes(split.conditions))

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
    keys = projected_keys(condition)
    bins = np.ones(len(keys), np.uint16)
    lookup = Lookup(Projection((condition.column,)), keys, bins, 0, "membership", np.array([0.5]))
    return LookupExceeds(lookup, 0)


def _with_top_bin(lookup: Lookup, group: LookupExceeds, outcome: bool) -> Lookup:
    """The lookup with one more bin, for the keys on which `group` has the given outcome."""
    keys = union([lookup.keys, group.lookup.keys])
    bins, group_bins = (np.append(x.bins_of(keys), x.unseen_bin) for x in (lookup, group.lookup))
    bins[(group_bins > group.threshold) == outcome] = len(lookup.edges) + 1
    bins, edges = bins.astype(np.uint16), np.append(lookup.edges, np.inf)
    return Lookup(lookup.projection, keys, bins[:-1], int(bins[-1]), lookup.name, edges)


def _source(condition: Condition) -> Projection | int:
    """What a condition reads."""
    if isinstance(condition, LookupExceeds):
        return condition.lookup.projection
    return Projection((condition.column,)) if isinstance(condition, IsIn) else condition.column


def _possible_outcomes(conditions: tuple[Condition, ...]) -> tuple[int, ...]:
    outcomes = set(range(2 ** len(conditions)))
    if len(conditions) == 2 and _source(conditions[0]) == _source(conditions[1]):
        first, second = conditions
        outcomes -= {1 + 2 * (not holds) for holds in _implied(first, second)}
        outcomes -= {2 + (not holds) for holds in _implied(second, first)}
    return tuple(sorted(outcomes))


def _implied(given: Condition, other: Condition) -> Iterator[bool]:
    """The outcome of `other`, which reads the same thing, if `given` holding settles it."""
    match given, other:
        case Exceeds(), Exceeds():
            if given.threshold >= other.threshold and given.if_missing <= other.if_missing:
                yield True
        case LookupExceeds(), LookupExceeds():
            if given.lookup is other.lookup and given.threshold >= other.threshold:
                yield True
        case IsIn(), IsIn():
            yield given == other
        case IsIn(), LookupExceeds():
            yield other.lookup.bins_of(projected_keys(given)).item() > other.threshold
