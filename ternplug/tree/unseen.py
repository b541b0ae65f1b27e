"""Where unseen categories go at the splits that no training row decided it for.

A row should get its node's mean there, but the hosts' models send it down one branch. So each
split takes the branch that best cancels what earlier splits gave beyond their nodes' means.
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
    """Keeps, for each column or combination, how far its unseen keys now score from the mean."""

    def __init__(self, features: Records, n_outputs: int) -> None:
        self._features = features
        self._is_needed = bool((features["unseen_bin"] != NONE).any())
        self._excess = np.zeros((features["source"].max(initial=0) + 1, n_outputs))

    def route(self, structure: Structure, values: Floats, covers: Floats, outputs: slice) -> None:
        """Set the branch of unseen keys at each split. No training row moves."""
        if self._is_needed and len(structure.splits):
            tree = self._features, structure.splits, structure.branches, *structure.nodes()
            _route(*tree, np.ascontiguousarray(values), covers, self._excess, outputs.start)


@kernel
def _route(
    features: Records, splits: Records, branches: Bytes, children: NDArray[np.int32],
    first_nodes: Ints, values: Floats, leaf_covers: Floats, excess: Floats, first_output: int,
) -> None:  # fmt: skip
    """Choose the branches, and update `excess (sources, all outputs)`.

    `reach` is the chance that a row with an unseen key comes to a node: it follows the chosen
    branch at the splits of its own source, and the training rows at all others.
    """
    n_nodes, n_outputs = len(children), values.shape[1]
    means = np.empty((n_nodes + len(values), n_outputs))
    covers, reach = np.empty(len(means)), np.empty(len(means))
    _average(children, values, leaf_covers, means, covers)
    for first in range(len(splits)):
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
            best, n_options = _options(feature, table, splits[index].n_branches)
            plainest, least = best, np.inf
            for option in range(-1, n_options):
                branch, size = plainest if option < 0 else option, 0.0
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
    feature = features[splits[index].feature]
    return NONE if feature.unseen_bin == NONE else feature.source


@inlined
def _options(feature: Record, branch_of_bin: Bytes, n_branches: int) -> tuple[int, int]:
    """The plainest branch for unseen keys, and how many of the first branches are open to them."""
    if feature.kind == _ONE_HOT or feature.kind == _SETS:
        # They come on branch 0. If they leave it, it must be named by its keys.
        n_others = -1
        for entry in range(feature.n_bins):
            n_others += branch_of_bin[entry] == 0
        return 0, n_branches if n_others == 1 or (n_others > 1 and feature.allows_sets) else 0
    plain = int(np.int64(branch_of_bin[feature.neutral_bin]))
    n_by_statistic = int(np.int64(branch_of_bin[feature.width - 1])) + 1
    return plain, n_by_statistic if plain < n_by_statistic else 0  # else with the rare keys


@inlined
def _average(
    children: NDArray[np.int32], values: Floats, leaf_covers: Floats, means: Floats, covers: Floats
) -> None:
    """Fill `means (nodes + leaves, outputs)` and `covers`, from the leaves upwards."""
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
