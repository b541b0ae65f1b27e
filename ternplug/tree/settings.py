"""How a tree is grown."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ternplug.model.ensemble import MAX_EXPORTED_LEVELS

Arity = Literal[2, 3, "auto"]
Score = Literal["L2", "Cosine", "NewtonL2", "NewtonCosine"]
Growth = Literal["oblivious", "depthwise", "lossguide"]


@dataclass(frozen=True)
class Penalty:
    """What shapes a leaf value: `-soft_threshold(G, l1) / (H + l2)`, clipped to `max_step`."""

    l2: float
    l1: float = 0.0
    max_step: float = float("inf")
    min_hessian: float = 0.0  # that each branch of a split must hold, in the mean of its outputs
    min_output_hessian: float = 0.0  # with less, a leaf gives that output nothing

    @property
    def is_ridge(self) -> bool:
        """Whether `l2` alone shapes the value of a leaf."""
        return math.isinf(self.max_step) and not self.l1

    def scaled(self, factor: float) -> "Penalty":
        return replace(self, l2=factor * self.l2)

    def in_hessians_of(self, unit: float) -> "Penalty":
        """Return the same limits for rows whose hessian is `unit`, and not 1."""
        return replace(
            self,
            l2=unit * self.l2,
            min_hessian=unit * self.min_hessian,
            min_output_hessian=unit * self.min_output_hessian,
        )


@dataclass(frozen=True)
class TreeSettings:
    growth: Growth
    depth: int | None  # None, for no limit, is for node-by-node trees
    penalty: Penalty
    score: Score
    max_leaves: int | None = None  # node-by-node trees only
    gamma: float = 0.0  # the price of a leaf, in units of the loss
    min_gain: float = 0.0  # a node is split only if its score rises by more than this
    min_node_rows: int = 1  # a node with fewer sampled rows is not split
    min_branch_rows: int = 1  # in each branch of a ternary split

    # The share of features on offer to a tree; of those, to a level; and of those, to a node.
    features_per_tree: float = 1.0
    features_per_level: float = 1.0
    features_per_node: float = 1.0
    random_strength: float = 0.0  # scales the noise on scores, which fades as boosting goes on

    monotone: Mapping[int, int] = field(default_factory=dict)  # column to +1 or -1
    frees_missing: bool = False  # a branch of missing values alone is outside such a constraint
    # The columns on a path must all lie in one of these groups. A column in none stands alone.
    interactions: tuple[frozenset[int], ...] | None = None

    # CatBoost's rule for oblivious trees: delete a level that parts no rows, and end the tree.
    drops_redundant_levels: bool = True

    # Two rules on which versions of a host differ.
    l1_in_clipped_score: bool = True  # whether a score under `max_step` pays for `l1`
    light_categories_sort_as_zero: bool = False  # those under `min_hessian`, in a set search

    # Ours, set from the user's options.
    arity: Arity = 2
    max_exported_levels: int = MAX_EXPORTED_LEVELS  # oblivious trees only
    # What a third branch must gain, in units of the noise in a gain: see `boosting.options`.
    third_branch_per_split: float = 0.0
    third_branch_per_node: float = 0.0
    third_branch_in_small_nodes: float = 0.0
    third_branch_per_search: float = 0.0
    # If not 0, the noise at `random_strength=1`, in standard deviations of a useless split's score.
    relative_noise: float = 0.0
    exhaustive: bool = True  # search every pair of thresholds
    quantised: bool = False  # sum a gradient and a hessian as one integer

    @property
    def is_newton(self) -> bool:
        """Whether the score weighs a leaf by its hessian, and not by its weight."""
        return self.score.startswith("Newton")

    @property
    def exported_depth(self) -> int:
        """The binary levels that a full tree needs at least, or 0 if its depth has no limit."""
        return (self.depth or 0) * (2 if self.arity == 3 else 1)

    def score_noise(self, n_rows: int, total_rate: float) -> float:
        """CatBoost's `random_strength` fades once the learning rates add up to `log(n_rows)`."""
        rows_left = n_rows * math.exp(-total_rate)
        is_left = rows_left > 0.01  # a search without noise is quicker
        return self.random_strength * rows_left / (1 + rows_left) if is_left else 0.0
