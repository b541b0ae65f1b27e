"""A binary split with one of its branches cut in two, as one ternary split."""

from dataclasses import replace
from typing import NamedTuple

from ternplug.model.conditions import Condition, Exceeds, Split, implied


class Nested(NamedTuple):
    """A ternary split that does the work of an outer binary split and an inner one.

    `uncut` is the branch of the rows that do not reach the inner split. The other rows take
    `if_false` or `if_true`, by its condition.
    """

    split: Split
    uncut: int
    if_false: int
    if_true: int

    @property
    def branches(self) -> list[int]:
        return [self.uncut, self.if_false, self.if_true]


def nest(outer: Condition, side: bool, inner: Condition) -> Nested:
    """Return the split in which only the rows for which `outer` is `side` go on to `inner`.

    Two thresholds on one value become an interval split, and disjoint sets a split into sets.
    """
    if isinstance(outer, Exceeds) and isinstance(inner, Exceeds) and outer.if_missing != side:
        inner = replace(inner, if_missing=outer.if_missing)  # No missing value reaches `inner`.
    if side and implied(inner, outer):
        return Nested(Split.ladder(outer, inner), uncut=0, if_false=1, if_true=2)
    if side:
        return Nested(Split((outer, inner), branch_of=(2, 0, 2, 1)), uncut=2, if_false=0, if_true=1)
    if implied(outer, inner):
        return Nested(Split.ladder(inner, outer), uncut=2, if_false=0, if_true=1)
    if implied(outer, inner) is False:
        return Nested(Split((outer, inner), branch_of=(0, 1, 2, 1)), uncut=1, if_false=0, if_true=2)
    return Nested(Split((outer, inner), branch_of=(0, 2, 1, 2)), uncut=2, if_false=0, if_true=1)
