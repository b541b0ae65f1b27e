"""The settings that decide how a tree is grown."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ternplug.model.ensemble import MAX_EXPORTED_LEVELS
from ternplug.tree.tuning import MIN_NOISE_SHARE

Arity = Literal[2, 3, "auto"]
Score = Literal["L2", "Cosine", "NewtonL2", "NewtonCosine"]
Growth = Literal["oblivious", "depthwise", "lossguide"]


@dataclass(frozen=True)
class Penalty:
    """The limits on a leaf's value, `-soft_threshold(G, l1) / (H + l2)` clipped to `max_step`."""

    l2: float
    l1: float = 0.0
    max_step: float = float("inf")
    # Each branch of a split must have this much hessian, in the mean of its outputs.
    min_hessian: float = 0.0
    # A leaf with less hessian than this in one output gives that output nothing.
    min_output_hessian: float = 0.0

    @property
    def is_ridge(self) -> bool:
        """Whether `l2` alone shapes the value of a leaf."""
        return math.isinf(self.max_step) and not self.l1

    def scaled(self, factor: float) -> "Penalty":
        """Return the same limits, with only `l2` multiplied by `factor`."""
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
    """The shape of a fit's trees, and the rules by which their splits are chosen."""

    growth: Growth
    depth: int | None  # None means no limit, which only node-by-node trees allow.
    penalty: Penalty
    score: Score
    max_leaves: int | None = None  # It applies only to node-by-node trees.
    gamma: float = 0.0  # Each added leaf costs this much, in units of the loss.
    min_gain: float = 0.0  # A node is split only if its score rises by more than this.
    min_node_rows: int = 1  # A node with fewer sampled rows is not split.
    min_branch_rows: int = 1  # Each branch of a ternary split needs this many sampled rows.

    # A tree draws a share of the features, a level a share of those, and a node a share of those.
    features_per_tree: float = 1.0
    features_per_level: float = 1.0
    features_per_node: float = 1.0
    random_strength: float = 0.0  # It scales the noise on scores, which fades as boosting goes on.

    # Each constrained column maps to +1 if the prediction must rise with it, or -1 if it must fall.
    monotone: Mapping[int, int] = field(default_factory=dict)
    frees_missing: bool = False  # If set, a branch of missing values alone is not constrained.
    # The columns on a path must all lie in one of these groups. A column in none stands alone.
    interactions: tuple[frozenset[int], ...] | None = None

    # CatBoost deletes a level of an oblivious tree that separates no rows, and ends the tree.
    drops_redundant_levels: bool = True

    # Versions of a host differ on two rules. One is whether a score pays for `l1` when `max_step`
    # is set. The other is whether a search for sets sorts a category under `min_hessian` as 0.
    l1_in_clipped_score: bool = True
    light_categories_sort_as_zero: bool = False

    # The remaining settings are ternplug's own, and follow from the user's options.
    arity: Arity = 2
    unused_columns: frozenset[int] = frozenset()  # No split reads one of these columns.
    max_exported_levels: int = MAX_EXPORTED_LEVELS  # It applies only to oblivious trees.
    # These make up what a third branch must gain: see `gain.third_branch_min_gain`.
    third_branch_per_split: float = 0.0
    third_branch_per_node: float = 0.0
    third_branch_in_small_nodes: float = 0.0
    third_branch_per_search: float = 0.0
    # Unless it is 0, this replaces the host's scale of noise. It is the noise at
    # `random_strength=1`, in standard deviations of a useless split's score.
    relative_noise: float = 0.0
    exhaustive: bool = True  # The search tries every pair of thresholds that could win.
    quantised: bool = False  # Histograms sum a gradient and a hessian as one integer.

    @property
    def is_newton(self) -> bool:
        """Whether the score weighs a leaf by its hessian, and not by its weight."""
        return self.score.startswith("Newton")

    @property
    def exported_depth(self) -> int:
        """The binary levels that a full tree needs at least, or 0 if its depth has no limit."""
        return (self.depth or 0) * (2 if self.arity == 3 else 1)

    def score_noise(self, n_rows: int, total_rate: float) -> float:
        """Return `random_strength`, faded for a tree after learning rates that sum to `total_rate`.

        As in CatBoost, the noise fades once that sum passes `log(n_rows)`.
        """
        rows_left = n_rows * math.exp(-total_rate)
        has_noise = rows_left > MIN_NOISE_SHARE
        return self.random_strength * rows_left / (1 + rows_left) if has_noise else 0.0
