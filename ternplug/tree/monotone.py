"""Moving leaf values until they keep to monotone constraints."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Ints
from ternplug.compute.kernels import kernel
from ternplug.tree.state import NONE, Record, Records

_SWEEPS = 200

# For each split, the branches whose values must not fall, in order. Empty if it is free.
Orders = Sequence[Sequence[int]]


def constrain_outputs(
    values: Floats, masses: Floats, orders: Orders, constrain: Callable[..., Floats]
) -> Floats:
    """Apply `constrain(values, masses, orders)` to each output of `(leaves, outputs)` arrays."""
    if not any(len(order) > 1 for order in orders):
        return values
    # A floor under the masses keeps empty leaves from slowing the projection down.
    masses = np.maximum(masses, 1e-3 * abs(masses.mean()) or 1.0)
    outputs = zip(values.T, masses.T, strict=True)
    return np.column_stack(
        [constrain(value.copy(), mass.copy(), orders) for value, mass in outputs]
    )


@kernel
def project_onto_order(values: Floats, masses: Floats, pairs: Ints) -> Floats:
    """The nearest `values (leaves,)`, by mass, that do not fall from any `pairs[i, 0]` to `[i, 1]`.

    Hildreth's method comes close. What is still out of order is then raised, so the result holds.
    """
    values, forces = values.copy(), np.zeros(len(pairs))
    for _ in range(_SWEEPS):
        has_moved = False
        for pair in range(len(pairs)):
            low, high = pairs[pair, 0], pairs[pair, 1]
            gap = (values[low] - values[high]) / (1.0 / masses[low] + 1.0 / masses[high])
            push = max(gap, -forces[pair])
            forces[pair] += push
            values[low] -= push / masses[low]
            values[high] += push / masses[high]
            has_moved |= push != 0
        if not has_moved:
            break
    has_moved = True
    while has_moved:
        has_moved = False
        for pair in range(len(pairs)):
            if values[pairs[pair, 0]] > values[pairs[pair, 1]]:
                values[pairs[pair, 1]], has_moved = values[pairs[pair, 0]], True
    return values


def clip_subtrees(
    values: Floats, masses: Floats, children: NDArray[np.int32], orders: Orders
) -> Floats:
    """Put a bound between the subtrees of each constrained split, and clip the leaves to theirs."""
    branches = [row if row[2] else row[:2] for row in children.tolist()]
    mass = {~leaf: float(leaf_mass) for leaf, leaf_mass in enumerate(masses)}
    mean = {~leaf: float(value) for leaf, value in enumerate(values)}
    for split in reversed(range(len(branches))):
        mass[split] = sum(mass[child] for child in branches[split])
        mean[split] = sum(mass[child] * mean[child] for child in branches[split]) / mass[split]

    bounds = {0: (-np.inf, np.inf)}
    for split, order in enumerate(orders):
        low, high = bounds[split]
        bounds |= dict.fromkeys(branches[split], (low, high))
        for child, following in pairwise(branches[split][branch] for branch in order):
            # In order, the bound lies halfway. Out of order, both meet at their common mean.
            pooled = mass[child] / (mass[child] + mass[following])
            share = 0.5 if mean[child] <= mean[following] else pooled
            bound = min(max(share * mean[child] + (1 - share) * mean[following], low), high)
            bounds[child], bounds[following], low = (low, bound), (bound, high), bound
    lows, highs = np.array([bounds[~leaf] for leaf in range(len(values))]).T
    return values.clip(lows, highs)


def orders_of(splits: Records, branches: Bytes, features: Records) -> Orders:
    """A grown split's branches ascend with the number. That of a free missing bin is left out."""

    def order(split: Record) -> list[int]:
        feature, ranked = features[split["feature"]], list(range(split["n_branches"]))
        if feature["missing_bin"] != NONE:
            of_bin = branches[split["start"] :][: feature["n_bins"]]
            ranked = np.unique(np.delete(of_bin, feature["missing_bin"])).tolist()
        return ranked[:: feature["monotone"]] if feature["monotone"] else []

    return list(map(order, splits))
