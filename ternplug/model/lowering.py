"""The ways to write one split as binary nodes, for `ternplug.model.binary`.

`by_conditions` suits a format that can store our conditions, and lowers any split. `by_intervals`
and `by_sets` suit one that can test only a column's value. They go by where the split sends each
kind of value, whatever it was made of, so they cannot lower a combination of columns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Numbers
from ternplug.data.schema import Schema
from ternplug.data.table import Categories, Table
from ternplug.model.binary import BinaryNode, BranchEnd, LoweredSplit
from ternplug.model.conditions import Condition, Exceeds, Split, implied

_LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class SplitOutcomes:
    """A split's conditions and branches, and the outcomes that a row can really have.

    Each outcome is `first + 2 * second`, given the outcomes of the two conditions.
    """

    conditions: tuple[Condition, ...]
    branch_of: tuple[int, ...]
    outcomes: tuple[int, ...]

    @classmethod
    def of(
        cls, split: Split, outcome_after: Callable[[Condition, Condition], bool | None] = implied
    ) -> Self:
        """Leave out each outcome that one condition rules out for the other, as `implied` tells."""
        outcomes = set(range(2 ** len(split.conditions)))
        if len(split.conditions) == 2:
            first, second = split.conditions
            if (holds := outcome_after(first, second)) is not None:
                outcomes.discard(1 + 2 * (not holds))
            if (holds := outcome_after(second, first)) is not None:
                outcomes.discard(2 + (not holds))
        return cls(split.conditions, split.branch_of, tuple(sorted(outcomes)))

    @property
    def shares(self) -> Floats:
        """Each outcome's part of its branch's weight. Outcomes that share a branch halve it."""
        is_possible = np.bincount(self.outcomes, minlength=len(self.branch_of))
        per_branch = np.bincount(self.branch_of, is_possible)
        return is_possible / per_branch.clip(min=1)[list(self.branch_of)]


class ValueTest(NamedTuple):
    """A test of one column's value.

    Numbers below `threshold` go left or, if there are `codes`, those categories go right. A missing
    value goes left if `default_left` is set.
    """

    column: int
    default_left: bool
    threshold: float = 0.0
    codes: NDArray[np.int32] | None = None


def by_conditions(split: SplitOutcomes) -> LoweredSplit[Condition]:
    """Return nodes that each test one condition, and send the rows for which it holds right."""
    shares = split.shares

    def n_branches(outcomes: Sequence[int]) -> int:
        return len({split.branch_of[outcome] for outcome in outcomes})

    def tell_apart(outcomes: Sequence[int]) -> LoweredSplit[Condition]:
        if n_branches(outcomes) == 1:
            return BranchEnd(split.branch_of[outcomes[0]], float(shares[list(outcomes)].sum()))
        sides = {
            bit: [[each for each in outcomes if each >> bit & 1 == side] for side in (0, 1)]
            for bit in range(len(split.conditions))
        }
        # Asked in the right order, the conditions reach each branch once.
        useful = [bit for bit in sides if all(sides[bit])]
        bit = min(useful, key=lambda bit: sum(map(n_branches, sides[bit])))
        return BinaryNode(split.conditions[bit], *map(tell_apart, sides[bit]))

    return tell_apart(split.outcomes)


def by_intervals(split: Split, schema: Schema) -> LoweredSplit[ValueTest]:
    """Return nodes that each send one interval of a numeric column left, from the lowest up."""
    (column,) = split.columns
    # Each interval is tried at its top, which belongs to it.
    thresholds = [each.threshold for each in split.conditions if isinstance(each, Exceeds)]
    tops = np.unique(np.array([*thresholds, np.inf], np.float32))
    values = np.append(tops, np.float32(np.nan))
    *of_interval, of_missing = branches_of_values(split, schema, values, len(values)).tolist()
    with np.errstate(over="ignore"):
        ends = np.nextafter(tops, np.float32(np.inf)).tolist()  # `x <= t` is `x < next(t)`.
    end_of = dict(zip(of_interval, ends, strict=True))
    if len(end_of) < len(list(groupby(of_interval))):
        raise ValueError("the format cannot hold a branch that is made of two separate intervals")

    *first, last = end_of
    cuts = [
        (ValueTest(column, default_left=b == of_missing, threshold=end_of[b]), BranchEnd(b))
        for b in first
    ]
    if of_missing not in end_of:
        # Only missing values go left at a cut that no number is below. JSON has no infinity, so
        # that is the cut just made. Without one, a first cut takes -inf out of the way.
        if not cuts:
            lowest = ValueTest(column, default_left=False, threshold=_LOWEST)
            cuts.append((lowest, BranchEnd(last, share=0.0)))
        cuts.insert(1, (cuts[0][0]._replace(default_left=True), BranchEnd(of_missing)))
    lowered: LoweredSplit[ValueTest] = BranchEnd(last)
    for test, end in reversed(cuts):
        lowered = BinaryNode(test, left=end, right=lowered)
    return lowered


def by_sets(
    column: int, sets: Mapping[int, NDArray[np.int32]], *, last_branch: int, of_missing: int
) -> LoweredSplit[ValueTest]:
    """Return nodes that each send one branch's set of codes right, and all others to the last."""
    lowered: LoweredSplit[ValueTest] = BranchEnd(last_branch)
    for branch, codes in reversed(list(sets.items())):
        test = ValueTest(column, default_left=branch != of_missing, codes=codes)
        lowered = BinaryNode(test, left=lowered, right=BranchEnd(branch))
    return lowered


def branches_of_values(
    split: Split, schema: Schema, values: Numbers | Categories, n_rows: int
) -> Bytes:
    """Return the branch to which a split of one column sends each of these values."""
    return split.branches(Table(schema, (values,) * (split.columns[0] + 1), n_rows))
