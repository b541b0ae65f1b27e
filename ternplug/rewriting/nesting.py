"""A binary split with one of its branches cut in two, as one ternary split."""

from dataclasses import replace
from typing import NamedTuple

from ternplug.model.conditions import Condition, Exceeds, Split, implied


class Nested(NamedTuple):
    """A ternary split, and which of its branches each part of the two binary ones became."""

    split: Split
    uncut: int
    if_false: int
    if_true: int


def nest(outer: Condition, side: bool, inner: Condition) -> Nested:
    """The rows for which `outer` is `side` go on to `inner`, and the others do not.

    Two thresholds on one value become an interval split, and disjoint sets a split into sets.
    """
    if isinstance(outer, Exceeds) and isinstance(inner, Exceeds) and outer.if_missing != side:
        inner = replace(inner, if_missing=outer.if_missing)  # no missing value reaches it
    if side and implied(inner, outer):
        return Nested(Split.ladder(outer, inner), 0, 1, 2)
    if side:
        return Nested(Split((outer, inner), (2, 0, 2, 1)), 2, 0, 1)
    if implied(outer, inner):
        return Nested(Split.ladder(inner, outer), 2, 0, 1)
    if implied(outer, inner) is False:
        return Nested(Split((outer, inner), (0, 1, 2, 1)), 1, 0, 2)
    return Nested(Split((outer, inner), (0, 2, 1, 2)), 2, 0, 1)
