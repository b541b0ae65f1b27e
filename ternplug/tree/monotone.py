"""Moving leaf values until they keep to monotone constraints."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Ints
from ternplug.compute.kernels import kernel
from ternplug.tree.state import NONE, Record, Records
from ternplug.tree.tuning import MAX_PROJECTION_SWEEPS, MIN_PROJECTION_MASS_SHARE

# Each split has a list of branches, along which the values must not fall. A free split's is empty.
Orders = Sequence[Sequence[int]]


def constrain_outputs(
    values: Floats, masses: Floats, orders: Orders, constrain: Callable[..., Floats]
) -> Floats:
    """Apply `constrain(values, masses, orders)` to each output of `(leaves, outputs)` arrays."""
    if not any(len(order) > 1 for order in orders):
        return values
    # A floor under the masses keeps empty leaves from slowing the projection down.
    masses = np.maximum(masses, MIN_PROJECTION_MASS_SHARE * abs(masses.mean()) or 1.0)
    outputs = zip(values.T, masses.T, strict=True)
    return np.column_stack(
        [constrain(value.copy(), mass.copy(), orders) for value, mass in outputs]
    )


@kernel
def project_onto_order(values: Floats, masses: Floats, pairs: Ints) -> Floats:
    """Return the values nearest to `values (leaves,)` that keep every pair of leaves in order.

    They minimise `Σ masses * (new - values)²`, subject to `new[low] <= new[high]` for each row
    `low, high` of `pairs (pairs, 2)`. Hildreth's method comes close to that minimum. Any value that
    is still out of order is then raised, so the constraints hold exactly.
    """
    values, multipliers = values.copy(), np.zeros(len(pairs))
    for _ in range(MAX_PROJECTION_SWEEPS):
        has_moved = False
        for pair in range(len(pairs)):
            low, high = pairs[pair, 0], pairs[pair, 1]
            gap = (values[low] - values[high]) / (1.0 / masses[low] + 1.0 / masses[high])
            push = max(gap, -multipliers[pair])
            multipliers[pair] += push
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
    """Return `values (leaves,)` clipped to bounds that keep a node-by-node tree monotone.

    From the root down, each constrained split puts a bound between its neighbouring subtrees.
    """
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
            # Between means that are in order, the bound lies halfway. Otherwise it is their pooled
            # mean.
            pooled = mass[child] / (mass[child] + mass[following])
            share = 0.5 if mean[child] <= mean[following] else pooled
            bound = min(max(share * mean[child] + (1 - share) * mean[following], low), high)
            bounds[child], bounds[following] = (low, bound), (bound, high)
            low = bound
    lows, highs = np.array([bounds[~leaf] for leaf in range(len(values))]).T
    return values.clip(lows, highs)


def orders_of(splits: Records, branches: Bytes, features: Records) -> Orders:
    """Return the `Orders` of a grown tree's splits, from their features' constraints.

    A split's branches ascend with the number. A branch that holds only a free missing bin is left
    out.
    """

    def order(split: Record) -> list[int]:
        feature, ranked = features[split["feature"]], list(range(split["n_branches"]))
        if feature["missing_bin"] != NONE:
            of_bin = branches[split["start"] :][: feature["n_bins"]]
            ranked = np.unique(np.delete(of_bin, feature["missing_bin"])).tolist()
        return ranked[:: feature["monotone"]] if feature["monotone"] else []

    return list(map(order, splits))
