"""The predictor's second half: from channels to leaves, and from leaves to margins.

Leaves are numbered so that a row's leaf is the sum of a step from each split on its path. In an
oblivious tree the step is a digit of the leaf index. In the other kind leaves go from left to
right, and the step is the number of leaves under the branches that the row passes over.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices
from ternplug.compute.aligned import aligned_empty
from ternplug.compute.kernels import inlined, lean_kernel, merged, subroutine
from ternplug.model.conditions import Condition
from ternplug.model.predictor_channels import BYTE_TEST, ByteTest, joined, spans
from ternplug.model.trees import NodeTree, ObliviousTree, Tree
from ternplug.model.tuning import MIN_ROWS_TO_SWEEP

# A binary split gets a second condition that never holds.
_NEVER = ByteTest(channel=0, mask=0, threshold=0)
_LEAVES_IN_A_BYTE = 256
# `_add_leaves` is written out for this many trees, so that a margin is loaded once for them all.
_TREES_PER_PASS = 4

_TREE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("is_oblivious", "first_split", "n_splits"),
            *("first_value", "n_leaves", "first_output", "width"),
        )
    ]
)


class _Paths(NamedTuple):
    """The paths through one tree.

    `steps` and `successors` hold the step and the next split, by split and branch. At a leaf, the
    next split is past the last one. `first_leaves` holds the sum of the steps that lead to each
    split. `values` are in the order of the sums that lead to the leaves.
    """

    steps: list[list[int]]
    successors: list[list[int]]
    first_leaves: list[int]
    values: Floats  # (leaves, width)


class Forest:
    """Trees as flat arrays."""

    def __init__(self, trees: Sequence[Tree], tests: Mapping[Condition, ByteTest]) -> None:
        splits = [split for tree in trees for split in tree.splits]
        paths = [_node_paths(t) if isinstance(t, NodeTree) else _oblivious_paths(t) for t in trees]
        pairs = [(*(tests[c] for c in split.conditions), _NEVER)[:2] for split in splits]
        branches = np.array([(s.branch_of * 2)[:4] for s in splits], np.intp).reshape(-1, 4)

        def by_outcome(by_branch: list[list[int]]) -> Indices:
            return np.take_along_axis(np.array(by_branch, np.uint32).reshape(-1, 3), branches, 1)

        # Each split has a step for each of its four outcomes, and then its first leaf.
        self._steps = np.column_stack(
            [
                by_outcome([steps for path in paths for steps in path.steps]),
                joined([path.first_leaves for path in paths], np.uint32),
            ]
        )
        self._units = joined([_byte_units(tree) for tree in trees], np.uint32)
        self._byte_steps = (self._steps // self._units[:, None]).astype(np.uint8)
        self._tests = np.array([test for pair in pairs for test in pair], BYTE_TEST).reshape(-1, 2)
        self._successors = by_outcome([each for path in paths for each in path.successors])
        values = [path.values.T.ravel() for path in paths]
        self._values = joined(values, np.float64)
        self._trees = np.zeros(len(trees), _TREE)
        self._trees["is_oblivious"] = [isinstance(tree, ObliviousTree) for tree in trees]
        self._trees["first_split"], self._trees["n_splits"] = spans([t.splits for t in trees])
        self._trees["first_value"] = spans(values)[0]
        self._trees["n_leaves"] = [tree.n_leaves for tree in trees]
        self._trees["first_output"] = [tree.first_output for tree in trees]
        self._trees["width"] = [tree.values.shape[1] for tree in trees]

    def add(self, trees: slice, channels: Bytes, margins: Floats) -> None:
        """Add the leaves of some trees, in order, to `margins (outputs, rows)`."""
        _add_trees(
            self._trees[trees],
            self._tests,
            self._steps,
            self._byte_steps,
            self._units,
            self._successors,
            self._values,
            channels,
            margins,
            aligned_empty((_TREES_PER_PASS + 2, margins.shape[1]), np.uint32),
            aligned_empty(margins.shape[1:], np.uint8),
        )


def _byte_units(tree: Tree) -> list[int]:
    """Return the unit of each split's steps, in which those of a run of splits add up in a byte.

    An oblivious tree starts a new run at each level that would overflow it. Other trees have one.
    """
    units, unit, n_leaves = [], 1, 1
    for split in tree.splits:
        if isinstance(tree, ObliviousTree):
            if n_leaves * split.n_branches > unit * _LEAVES_IN_A_BYTE:
                unit = n_leaves
            n_leaves *= split.n_branches
        units.append(unit)
    return units


def _oblivious_paths(tree: Tree) -> _Paths:
    levels = range(len(tree.splits))
    place_values = list(accumulate((split.n_branches for split in tree.splits), mul, initial=1))
    steps = [[0, place_values[level], 2 * place_values[level]] for level in levels]
    successors = [[level + 1] * 3 for level in levels]
    return _Paths(steps, successors, first_leaves=[0] * len(levels), values=tree.values)


def _node_paths(tree: NodeTree) -> _Paths:
    n_splits, children = len(tree.splits), tree.children.tolist()
    branches = [row[: split.n_branches] for row, split in zip(children, tree.splits, strict=True)]
    n_leaves = [0] * n_splits
    steps = [[0, 0, 0] for _ in range(n_splits)]
    for node in reversed(range(n_splits)):
        for branch, child in enumerate(branches[node]):
            steps[node][branch] = n_leaves[node]
            n_leaves[node] += n_leaves[child] if child >= 0 else 1

    first_leaves, leaf_order = [0] * n_splits, [0] * tree.n_leaves
    for node in range(n_splits):
        for step, child in zip(steps[node], branches[node], strict=False):
            if child >= 0:
                first_leaves[child] = first_leaves[node] + step
            else:
                leaf_order[first_leaves[node] + step] = ~child
    successors = np.where(tree.children > 0, tree.children, n_splits).tolist()
    return _Paths(steps, successors, first_leaves, tree.values[leaf_order])


@lean_kernel
def _add_trees(
    trees: NDArray[Any],
    tests: NDArray[Any],
    steps: Indices,
    byte_steps: Bytes,
    units: Indices,
    successors: Indices,
    values: Floats,
    channels: Bytes,
    margins: Floats,
    scratch: Indices,
    byte_leaves: Bytes,
) -> None:
    """Add the values of each row's leaf in each of `trees` to `margins (outputs, rows)`.

    Each record of `trees` names a span of the flat `values`, and a span of the splits in
    `tests (splits, 2)`, `steps (splits, 5)` and `successors (splits, 4)`. `byte_steps` is `steps`
    over `units (splits,)`, in uint8. The tests read `channels (channels, rows)`.
    `scratch (_TREES_PER_PASS + 2, rows)` and `byte_leaves (rows,)` are overwritten.

    A sweep puts every split to every row, but takes 32 rows in an instruction if leaf numbers fit
    in a byte. That beats walking unless the rows are few or the tree is large and not oblivious.
    """
    n_rows, active, first = margins.shape[1], scratch[_TREES_PER_PASS:], 0
    for index in range(len(trees)):
        tree, leaves = trees[index], scratch[index - first]
        splits = slice(tree["first_split"], tree["first_split"] + tree["n_splits"])
        is_oblivious, has_many_rows = tree["is_oblivious"] != 0, n_rows >= MIN_ROWS_TO_SWEEP
        if has_many_rows and (is_oblivious or tree["n_leaves"] <= _LEAVES_IN_A_BYTE):
            _sweep_runs(
                tests[splits], byte_steps[splits], units[splits], is_oblivious, channels,
                byte_leaves, leaves,
            )  # fmt: skip
        elif is_oblivious:
            _add_up_levels(tests[splits], steps[splits], channels, leaves)
        else:
            _walk(tests[splits], steps[splits], successors[splits], channels, active, leaves)
        stop = index + 1
        is_like_next = (
            stop < len(trees)
            and trees[stop]["first_output"] == tree["first_output"]
            and trees[stop]["width"] == tree["width"]
        )
        if stop - first == _TREES_PER_PASS or not is_like_next:
            _add_leaves(trees[first:stop], values, scratch, margins)
            first = stop


@subroutine
def _sweep_runs(
    tests: NDArray[Any],
    byte_steps: Bytes,
    units: Indices,
    is_oblivious: bool,
    channels: Bytes,
    digits: Bytes,
    leaves: Indices,
) -> None:
    """Write each row's leaf in one tree to `leaves (rows,)`.

    Each run of splits with equal `units (splits,)` is swept by itself into the scratch
    `digits (rows,)`, and the leaf is `Σ unit * digit` over the runs.
    """
    for row in range(0 if len(tests) else len(leaves)):
        leaves[row] = 0
    first = 0
    for stop in range(1, len(tests) + 1):
        if stop == len(tests) or units[stop] != units[first]:
            _sweep(tests[first:stop], byte_steps[first:stop], is_oblivious, channels, digits)
            unit = units[first]
            for row in range(len(leaves)):
                leaves[row] = leaves[row] + unit * digits[row] if first else digits[row]
            first = stop


@subroutine
def _sweep(
    tests: NDArray[Any],
    steps: Bytes,
    is_oblivious: bool,
    channels: Bytes,
    leaves: Bytes,
) -> None:
    """Write each row's leaf in one tree to `leaves (rows,)`, by putting every split to every row.

    A split's two `tests (splits, 2)` on `channels (channels, rows)` give the outcome
    `first + 2 * second`. A row's leaf is the sum of `steps[split, outcome]` over the splits that it
    reaches. `steps (splits, 5)` holds each split's first leaf last.

    A row reaches every split of an oblivious tree. In other trees parents come before children, so
    a row is at a split just when its sum so far is that split's first leaf.
    """
    for row in range(len(leaves)):
        leaves[row] = 0
    for split in range(len(tests)):
        a, b = tests[split, 0], tests[split, 1]
        first, first_mask, first_threshold = channels[a["channel"]], a["mask"], a["threshold"]
        second, second_mask, second_threshold = channels[b["channel"]], b["mask"], b["threshold"]
        if_neither, if_first = steps[split, 0], steps[split, 1]
        if_second, if_both, first_leaf = steps[split, 2], steps[split, 3], steps[split, 4]
        if not second_mask:  # A binary split takes half the work.
            for row in range(len(leaves)):
                step = if_first if first[row] & first_mask > first_threshold else if_neither
                leaves[row] += step * (is_oblivious | (leaves[row] == first_leaf))
            continue
        for row in range(len(leaves)):
            first_holds = first[row] & first_mask > first_threshold
            second_holds = second[row] & second_mask > second_threshold
            with_second = if_both if first_holds else if_second
            without_second = if_first if first_holds else if_neither
            step = with_second if second_holds else without_second
            leaves[row] += step * (is_oblivious | (leaves[row] == first_leaf))


@inlined
def _outcome(tests: NDArray[Any], split: int, channels: Bytes, row: int) -> np.uint32:
    """Return `first + 2 * second` for a split's two `tests (splits, 2)` on one row."""
    a, b = tests[split, 0], tests[split, 1]
    first_holds = channels[a["channel"], row] & a["mask"] > a["threshold"]
    second_holds = channels[b["channel"], row] & b["mask"] > b["threshold"]
    return np.uint32(first_holds + 2 * second_holds)


@inlined
def _add_up_levels(tests: NDArray[Any], steps: Indices, channels: Bytes, leaves: Indices) -> None:
    """Write `leaves (rows,)` of an oblivious tree as `Σ steps[level, outcome]`, row by row.

    Unlike in a walk no level waits for the one before, so this is the quickest way for a few rows.
    """
    for row in range(len(leaves)):
        leaf = 0
        for level in range(len(tests)):
            leaf += steps[level, _outcome(tests, level, channels, row)]
        leaves[row] = leaf


@inlined
def _walk(
    tests: NDArray[Any],
    steps: Indices,
    successors: Indices,
    channels: Bytes,
    active: Indices,
    leaves: Indices,
) -> None:
    """Write the same `leaves (rows,)` as `_sweep`, but visit only the splits on each row's path.

    `successors (splits, 4)` holds the next split for each outcome, which at a leaf is past the
    last. `active (2, rows)` is scratch space for each row that is under way, and its split. All
    those rows take a step before any takes the next, so that their loads overlap.
    """
    for slot in range(len(leaves)):
        leaves[slot], active[0, slot], active[1, slot] = 0, slot, 0
    n_active = len(leaves) if len(tests) else 0
    while n_active:
        n_left = np.uint32(0)
        for slot in range(n_active):
            row, split = active[0, slot], active[1, slot]
            outcome = _outcome(tests, split, channels, row)
            leaves[row] += steps[split, outcome]
            active[0, n_left], active[1, n_left] = row, successors[split, outcome]
            n_left += np.uint32(successors[split, outcome] < len(tests))
        n_active = int(n_left)


@inlined
def _add_leaves(trees: NDArray[Any], values: Floats, leaves: Indices, margins: Floats) -> None:
    """Add the values of the `leaves (trees, rows)` of some trees that have the same outputs.

    For each tree in turn, and each of its `width` outputs, `margins[first_output + output, row]`
    gains `values[first_value + output * n_leaves + leaves[tree, row]]`.
    """
    for output in range(trees[0]["width"]):
        margin = margins[trees[0]["first_output"] + output]
        if len(trees) == _TREES_PER_PASS:
            a, b = _of_output(trees[0], values, output), _of_output(trees[1], values, output)
            c, d = _of_output(trees[2], values, output), _of_output(trees[3], values, output)
            for row in range(len(margin)):
                total = margin[row] + a[leaves[0, row]] + b[leaves[1, row]]
                margin[row] = total + c[leaves[2, row]] + d[leaves[3, row]]
        else:
            for index in range(len(trees)):
                own = _of_output(trees[index], values, output)
                for row in range(len(margin)):
                    margin[row] += own[leaves[index, row]]


@merged
def _of_output(tree: Any, values: Floats, output: int) -> Floats:
    """Return the flat `values` from the first leaf of one of a tree's outputs on."""
    return values[tree["first_value"] + output * tree["n_leaves"] :]
