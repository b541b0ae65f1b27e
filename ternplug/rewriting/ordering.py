"""Keeping a refitted tree to its monotone constraints."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise, product

import numpy as np

from ternplug.arrays import Floats
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Tree
from ternplug.rewriting.shapes import leaves_below
from ternplug.tree.monotone import constrain_outputs, project_onto_order


def in_order(tree: Tree, values: Floats, masses: Floats, monotone: Mapping[int, int]) -> Floats:
    """The nearest leaf values that keep to the constraints. Both are `(leaves, outputs)`."""
    pairs = np.array(list(_ordered_leaves(tree, monotone)), np.int64)
    if not len(pairs):
        return values
    return constrain_outputs(values, masses, partial(project_onto_order, pairs=pairs))


def _ordered_leaves(tree: Tree, monotone: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """Pairs of leaves, the second of which must not be lower than the first."""
    for index, split in enumerate(tree.splits):
        for low, high in pairwise(_rising_branches(split, monotone)):
            lower, higher = leaves_below(tree, index, low), leaves_below(tree, index, high)
            # An oblivious tree asks the same other questions on both sides.
            is_aligned = tree.children is None
            yield from zip(lower, higher, strict=True) if is_aligned else product(lower, higher)


def _rising_branches(split: Split, monotone: Mapping[int, int]) -> list[int]:
    """The branches that numbers can take, in the order in which the constraint ranks them."""
    thresholds = [c.threshold for c in split.conditions if isinstance(c, Exceeds)]
    if not thresholds or not (direction := monotone.get(split.columns[0])):
        return []
    outcomes = (
        sum((number > threshold) << bit for bit, threshold in enumerate(thresholds))
        for number in (*sorted(thresholds), np.inf)
    )
    return list(dict.fromkeys(split.branch_of[outcome] for outcome in outcomes))[::direction]
