"""Where unseen categories go at the splits that no training row decided it for.

A row should get its node's mean there, but the hosts' models send it down one branch. So each
split takes the branch that best cancels what earlier splits gave beyond their nodes' means.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints
from ternplug.encoding.features import Feature
from ternplug.kernels import lean_kernel
from ternplug.tree.structure import Structure

_NO_SOURCE = -1


class UnseenRouter:
    """Keeps, for each column or combination, how far its unseen keys now score from the mean."""

    def __init__(self, features: Sequence[Feature], n_outputs: int) -> None:
        self._features = features
        sources: dict[tuple[int, ...], int] = {}
        self._source_of = [
            sources.setdefault(f.columns, len(sources)) if f.has_unseen_bin else _NO_SOURCE
            for f in features
        ]
        self._excess = np.zeros((len(sources), n_outputs))

    def route(
        self, structure: Structure, values: Floats, covers: Floats, outputs: slice
    ) -> Structure:
        """The structure with a branch for unseen keys at each split. No training row moves."""
        choices = list(structure.choices)
        sources = np.array([self._source_of[choice.feature] for choice in choices], np.int64)
        splits = np.flatnonzero(sources != _NO_SOURCE).tolist()
        if not splits:
            return structure
        options = np.zeros((len(choices), 3), np.int64)
        for split in splits:
            choice = choices[split]
            branches = self._features[choice.feature].unseen_options(choice.branch_of_bin)
            options[split] = (*branches, *branches[:1] * 2)[:3]
        children, first_nodes = structure.nodes()
        n_nodes = len(children)
        means = np.concatenate([np.zeros((n_nodes, values.shape[1])), values])
        covers = np.concatenate([np.zeros(n_nodes), covers])
        excess = self._excess[:, outputs].copy()
        scratch = np.empty(len(covers)), np.empty((3, values.shape[1]))
        _average(children, means, covers)
        _balance(children, first_nodes, means, covers, sources, excess, *scratch, options)
        self._excess[:, outputs] = excess
        for split, branch in zip(splits, options[splits, 0].tolist(), strict=True):
            choice = choices[split]
            routed = self._features[choice.feature].route_unseen(choice.branch_of_bin, branch)
            choices[split] = choice._replace(branch_of_bin=routed)
        return replace(structure, choices=tuple(choices))


@lean_kernel
def _average(children: NDArray[np.int32], means: Floats, covers: Floats) -> None:
    """Fill the nodes' `means (nodes + leaves, outputs)` and `covers` from those of the leaves."""
    for node in range(len(children) - 1, -1, -1):
        for branch in range(3):
            child = children[node, branch]
            if child:
                covers[node] += covers[child]
                for output in range(means.shape[1]):
                    means[node, output] += covers[child] * means[child, output]
        for output in range(means.shape[1]):
            means[node, output] /= covers[node] if covers[node] > 0 else 1.0


@lean_kernel
def _balance(
    children: NDArray[np.int32],
    first_nodes: Ints,
    means: Floats,
    covers: Floats,
    sources: Ints,
    excess: Floats,
    reach: Floats,
    sums: Floats,
    options: Ints,
) -> None:
    """Move the best of each split's `options (splits, 3)` to the front, and update `excess`.

    `reach` is the chance that a row with an unseen key comes to a node: it follows the chosen
    branch at the splits of its own source, and the training rows at all others.
    """
    for source in range(len(excess)):
        for node in range(len(reach)):
            reach[node] = node == 0
        for split in range(len(sources)):
            nodes = range(first_nodes[split], first_nodes[split + 1])
            if sources[split] != source:
                for node in nodes:
                    for branch in range(3):
                        if children[node, branch] and covers[node] > 0:
                            child = children[node, branch]
                            reach[child] = reach[node] * covers[child] / covers[node]
                continue
            best, least = 0, np.inf
            for option in range(3):
                size = 0.0
                for output in range(means.shape[1]):
                    total = excess[source, output]
                    for node in nodes:
                        child = children[node, options[split, option]]
                        total += reach[node] * (means[child, output] - means[node, output])
                    sums[option, output] = total
                    size += total * total
                if size < least:
                    best, least = option, size
            options[split, 0] = options[split, best]
            for output in range(means.shape[1]):
                excess[source, output] = sums[best, output]
            for node in nodes:
                reach[children[node, options[split, 0]]] = reach[node]
