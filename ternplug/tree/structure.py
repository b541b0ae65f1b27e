"""A grown tree before it has leaf values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints
from ternplug.encoding.binned import BinnedRows
from ternplug.tree.splitter import Choice
from ternplug.workers import Workers


@dataclass(frozen=True, eq=False)
class Structure(ABC):
    """Splits and leaves are numbered as in `ternplug.model.ensemble.Tree`."""

    choices: tuple[Choice, ...]
    directions: tuple[int, ...]  # the monotone constraint on each split's feature, or 0
    children: NDArray[np.int32] | None

    @property
    @abstractmethod
    def n_leaves(self) -> int: ...

    @abstractmethod
    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        """Each node's children `(nodes, 3)`, and the first node of each split, then their count.

        Leaves are numbered after the nodes, and 0 is no child.
        """

    @abstractmethod
    def leaf_of_row(self, bins: BinnedRows, workers: Workers) -> Indices: ...

    @abstractmethod
    def make_monotone(self, values: Floats, masses: Floats) -> Floats:
        """Values near `values (leaves,)` that keep to the directions. Heavy leaves move least."""
