"""How deep and how large a model's trees are."""

from dataclasses import dataclass
from typing import Self

from ternplug.model.ensemble import Ensemble


@dataclass(frozen=True)
class Size:
    """The size of a model. `depth` is the mean over its trees, and the rest are totals."""

    splits: int
    ternary_splits: int
    depth: float
    leaves: int

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        branches = [split.n_branches for split in ensemble.splits()]
        depth = sum(tree.depth for tree in ensemble.trees) / max(len(ensemble.trees), 1)
        leaves = sum(tree.n_leaves for tree in ensemble.trees)
        return cls(len(branches), branches.count(3), depth, leaves)
