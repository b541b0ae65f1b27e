"""Choosing a branch for unseen categories, at the splits where no training row decided it.

A row should get its node's mean there, but the hosts' models send it down one branch. So each split
takes the branch that best cancels what earlier splits gave beyond their nodes' means.
"""

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Ints
from ternplug.compute.kernels import inlined, kernel
from ternplug.encoding.features import Kind
from ternplug.tree.state import NONE, Record, Records
from ternplug.tree.structure import Structure

_ONE_HOT, _SETS = int(Kind.ONE_HOT), int(Kind.SETS)


class UnseenRouter:
    """A tally, for each column or combination, of how far its unseen keys score from the mean."""

    def __init__(self, features: Records, n_outputs: int) -> None:
        self._features = features
        self._is_needed = bool((features["unseen_bin"] != NONE).any())
        self._excess = np.zeros((features["source"].max(initial=0) + 1, n_outputs))

    def route(self, structure: Structure, values: Floats, covers: Floats, outputs: slice) -> None:
        """Set the branch of unseen keys at each split of `structure`. No training row moves.

        `values (leaves, outputs of the tree)` and `covers (leaves,)` describe the tree's leaves.
        """
        if self._is_needed and len(structure.splits):
            children, first_nodes = structure.nodes()
            _route(
                self._features, structure.splits, structure.branches, children, first_nodes,
                np.ascontiguousarray(values), covers, self._excess, outputs.start,
            )  # fmt: skip


@kernel
def _route(
    features: Records, splits: Records, branches: Bytes, given: NDArray[np.int32],
    first_nodes: Ints, values: Floats, leaf_covers: Floats, excess: Floats, first_output: int,
) -> None:  # fmt: skip
    """Write the branch of unseen keys into `branches`, and update `excess (sources, all outputs)`.

    `given` and `first_nodes` come from `Structure.nodes`, and `values` is `(leaves, outputs)`.
    Each source is taken by itself, and its splits from the root down. A split takes the branch that
    leaves the least sum of squares, over the outputs, of the new excess

        excess + Σ reach[node] * (mean[child of node on that branch] - mean[node])

    The sum is over the nodes that share the split. `reach` is the chance that a row with an unseen
    key comes to a node. Such a row follows the chosen branch at the splits of its own source, and
    is spread like the training rows at all others.
    """
    n_nodes, n_outputs = len(given), values.shape[1]
    children = np.empty_like(given)  # Here the leaves are numbered after the nodes.
    for node in range(n_nodes):
        for branch in range(3):
            child = given[node, branch]
            children[node, branch] = n_nodes + ~child if child < 0 else child
    means = np.empty((n_nodes + len(values), n_outputs))
    covers, reach = np.empty(len(means)), np.empty(len(means))
    _fill_node_means(children, values, leaf_covers, means, covers)
    for first in range(len(splits)):
        # Each source is handled once, at its first split.
        source, is_new = _source(features, splits, first), True
        for earlier in range(first):
            is_new &= _source(features, splits, earlier) != source
        if source == NONE or not is_new:
            continue
        own = excess[source, first_output:]
        for node in range(len(reach)):
            reach[node] = node == 0
        for index in range(len(splits)):
            nodes = range(first_nodes[index], first_nodes[index + 1])
            if _source(features, splits, index) != source:
                for node in nodes:
                    for child in children[node]:
                        if child and covers[node] > 0:
                            reach[child] = reach[node] * covers[child] / covers[node]
                continue
            feature, table = features[splits[index].feature], branches[splits[index].start :]
            best, n_options = _branch_options(feature, table, splits[index].n_branches)
            default, least = best, np.inf
            # The default is tried first, so that it wins a tie.
            for option in range(-1, n_options):
                branch, size = default if option < 0 else option, 0.0
                for output in range(n_outputs):
                    total = own[output]
                    for node in nodes:
                        total += reach[node] * (
                            means[children[node, branch], output] - means[node, output]
                        )
                    size += total * total
                if size < least:
                    best, least = branch, size
            table[feature.unseen_bin] = best
            for node in nodes:
                child = children[node, best]
                reach[child] = reach[node]
                for output in range(n_outputs):
                    own[output] += reach[node] * (means[child, output] - means[node, output])


@inlined
def _source(features: Records, splits: Records, index: int) -> int:
    """Return the source of split `index`, or NONE if its feature has no bin for unseen keys."""
    feature = features[splits[index].feature]
    return NONE if feature.unseen_bin == NONE else feature.source


@inlined
def _branch_options(feature: Record, branch_of_bin: Bytes, n_branches: int) -> tuple[int, int]:
    """Return the default branch for unseen keys, and the number `n` of branches to choose from.

    They may take the default, or any of the branches `0..n - 1`.
    """
    if feature.kind == _ONE_HOT or feature.kind == _SETS:
        # Unseen keys start on branch 0. If they leave it, the model must name that branch by its
        # keys, so it needs one key, or several if sets are allowed.
        n_others = -1
        for entry in range(feature.n_bins):
            n_others += branch_of_bin[entry] == 0
        return 0, n_branches if n_others == 1 or (n_others > 1 and feature.allows_sets) else 0
    plain = int(np.int64(branch_of_bin[feature.neutral_bin]))
    n_by_statistic = int(np.int64(branch_of_bin[feature.width - 1])) + 1
    # If the default is the branch of the rare keys, unseen keys stay with those.
    return plain, n_by_statistic if plain < n_by_statistic else 0


@inlined
def _fill_node_means(
    children: NDArray[np.int32], values: Floats, leaf_covers: Floats, means: Floats, covers: Floats
) -> None:
    """Fill `means (nodes + leaves, outputs)` and `covers (nodes + leaves,)`, from the leaves up.

    A node's cover is the sum of its children's, and its mean is their mean, weighted by cover.
    """
    for node in range(len(means) - 1, -1, -1):
        leaf = node - len(children)
        covers[node] = leaf_covers[leaf] if leaf >= 0 else 0.0
        for output in range(means.shape[1]):
            means[node, output] = values[leaf, output] if leaf >= 0 else 0.0
        for branch in range(3 if leaf < 0 else 0):
            child = children[node, branch]
            if child and covers[child] > 0:
                covers[node] += covers[child]
                for output in range(means.shape[1]):
                    step = means[child, output] - means[node, output]
                    means[node, output] += step * covers[child] / covers[node]
