"""`TreeSettings` as the scalars that kernels read. They hold for a whole fit.

`ternplug.compute.kernels` compiles these definitions in.
"""

import math
from dataclasses import dataclass
from typing import Self

from ternplug.compute.structs import Struct
from ternplug.tree.settings import TreeSettings

NO_LIMIT = 1 << 30
# Added to a divisor, this keeps an empty leaf's 0 / 0 at 0.
TINY = 1e-100


@dataclass(frozen=True, eq=False)
class TreeParams(Struct):
    """The settings of a fit's trees. `TreeSettings` and `Penalty` explain the fields they share."""

    n_outputs: int  # One tree serves this many outputs.
    has_counts: bool  # Histograms also sum the rows' weights, and count the rows.
    is_quantised: bool

    is_oblivious: bool
    is_best_first: bool
    drops_redundant_levels: bool
    max_depth: int
    max_leaves: int
    # An oblivious tree may have this many ternary levels. Other trees have 0 or `NO_LIMIT`.
    max_ternary: int
    min_node_rows: int
    min_branch_rows: int
    min_gain: float
    gamma: float

    is_newton: bool  # Scores weigh a leaf by its hessian, and not by its weight.
    is_cosine: bool
    is_ridge: bool  # The only penalty on a leaf is `l2`.
    l2: float
    l1: float
    scored_l1: float  # A leaf's score pays this much for each unit of its value: `l1`, or 0.
    max_step: float
    min_hessian: float
    min_leaf_mass: float  # A leaf with no more mass than this has the value 0.
    min_sorted_hessian: float  # A category with a smaller hessian is sorted as if its value were 0.

    is_screened: bool
    is_exhaustive: bool
    prefers_ternary: bool  # The arity is 3, and not "auto" or 2.
    third_branch_per_split: float
    third_branch_per_node: float
    third_branch_in_small_nodes: float
    third_branch_per_search: float

    relative_noise: float
    features_per_level: float
    features_per_node: float

    @classmethod
    def of(cls, settings: TreeSettings, n_outputs: int) -> Self:
        penalty, is_oblivious = settings.penalty, settings.growth == "oblivious"
        depth = NO_LIMIT if settings.depth is None else settings.depth
        # A ternary level exports as two binary ones.
        max_ternary = settings.max_exported_levels - depth if is_oblivious else NO_LIMIT
        # A sum that should equal the limit may have been rounded down.
        min_hessian = penalty.min_hessian * (1 - 1e-9)
        is_clipped = math.isfinite(penalty.max_step)
        return cls(
            n_outputs=n_outputs,
            has_counts=needs_counts(settings),
            is_quantised=settings.quantised,
            is_oblivious=is_oblivious,
            is_best_first=settings.growth == "lossguide",
            drops_redundant_levels=settings.drops_redundant_levels,
            max_depth=int(depth),
            max_leaves=int(settings.max_leaves or NO_LIMIT),
            max_ternary=0 if settings.arity == 2 else int(max_ternary),
            min_node_rows=int(settings.min_node_rows),
            min_branch_rows=int(settings.min_branch_rows),
            min_gain=-math.inf if is_oblivious else float(settings.min_gain),
            gamma=float(settings.gamma),
            is_newton=settings.is_newton,
            is_cosine=settings.score.endswith("Cosine"),
            is_ridge=penalty.is_ridge,
            l2=float(penalty.l2),
            l1=float(penalty.l1),
            scored_l1=0.0 if is_clipped and not settings.l1_in_clipped_score else float(penalty.l1),
            max_step=float(penalty.max_step),
            min_hessian=min_hessian or -math.inf,
            min_leaf_mass=max(penalty.min_output_hessian * (1 - 1e-9), TINY),
            min_sorted_hessian=min_hessian if settings.light_categories_sort_as_zero else 0.0,
            is_screened=_can_screen(settings),
            is_exhaustive=settings.exhaustive,
            prefers_ternary=settings.arity == 3,
            third_branch_per_split=float(settings.third_branch_per_split),
            third_branch_per_node=float(settings.third_branch_per_node),
            third_branch_in_small_nodes=float(settings.third_branch_in_small_nodes),
            third_branch_per_search=float(settings.third_branch_per_search),
            relative_noise=float(settings.relative_noise),
            features_per_level=float(settings.features_per_level),
            features_per_node=float(settings.features_per_node),
        )


@dataclass(frozen=True)
class SamplerParams(Struct):
    """A `RowSampler` as the scalars that kernels read. By default it draws every row."""

    kind: int = 0
    share: float = 1.0
    temperature: float = 0.0
    regulariser: float = math.nan  # NaN asks for the default of `GradientSampler`.


def _can_screen(settings: TreeSettings) -> bool:
    """Return whether screening can compute the score, and the best single cut is a fair guide."""
    penalty, is_oblivious = settings.penalty, settings.growth == "oblivious"
    is_known = math.isinf(penalty.max_step) and not (is_oblivious and penalty.min_hessian)
    is_guide = settings.arity != 3 and not settings.exhaustive
    return settings.quantised and settings.is_newton and is_known and is_guide


def needs_counts(settings: TreeSettings) -> bool:
    """Return whether histograms must sum the rows' weights and count the rows.

    A quantised hessian is at least 1 for each row, so it shows an empty branch by itself.
    """
    return not settings.quantised or not settings.is_newton or settings.min_branch_rows > 1


def count_packs(settings: TreeSettings, n_outputs: int) -> int:
    """Return how many numbers a row adds to a histogram entry: see `ternplug.tree.gradients`."""
    return (n_outputs + needs_counts(settings)) * (1 if settings.quantised else 2)
