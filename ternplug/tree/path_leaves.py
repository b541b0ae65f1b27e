"""Leaves that are pulled towards their parents, where `l2` alone pulls them towards zero."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.compute.kernels import lean_kernel
from ternplug.tree.leaf_problem import LeafSums
from ternplug.tree.leaves import SummedLeaves


@dataclass(frozen=True)
class PathLeaves(SummedLeaves):
    """Leaves for which each node takes a Newton step from its parent's value `v`.

    The step is `-(G + H v) / (H + l2)`. So a leaf of few rows keeps what the larger nodes above it
    found, and a deep tree wastes little.
    """

    l2: float

    def values(self, problem: LeafSums) -> Floats:
        children, _ = problem.structure.nodes()
        gradient, hessian, _ = problem.sums
        nodes = np.zeros((gradient.shape[1], 3, len(children) + len(gradient)))
        nodes[:, 0, len(children) :], nodes[:, 1, len(children) :] = gradient.T, hessian.T
        for of_output in nodes:
            _step_down(children, self.l2, of_output)
        return nodes[:, 2, len(children) :].T

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, l2=factor * self.l2)


@lean_kernel
def _step_down(children: NDArray[np.int32], l2: float, nodes: Floats) -> None:
    """Sum the leaves' derivatives up a tree, and then compute the values down it.

    `children (nodes, 3)` is as `Structure.nodes` gives it. `nodes (3, nodes + leaves)` holds `G`,
    `H` and the value. It comes with the leaves' sums and zeros elsewhere, and this fills in the
    rest. A child of a node with the value `v` gets `v - (G + H v) / (H + l2)`, where a negative `H`
    counts as 0. The root stays at 0, unless it is the only leaf.
    """
    gradient, hessian, value = nodes[0], nodes[1], nodes[2]
    for node in range(len(children) - 1, -1, -1):
        for given in children[node]:
            child = len(children) + ~given if given < 0 else given
            if given:
                gradient[node] += gradient[child]
                hessian[node] += hessian[child]
    if len(children) == 0:
        value[0] = -gradient[0] / (max(hessian[0], 0.0) + l2)
    for node in range(len(children)):
        for given in children[node]:
            child = len(children) + ~given if given < 0 else given
            if given:
                mass = max(hessian[child], 0.0)
                value[child] = value[node] - (gradient[child] + mass * value[node]) / (mass + l2)
