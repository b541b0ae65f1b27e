"""Which features the learner gets."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from ternplug.arrays import Floats, Ints, Mask
from ternplug.encoding.features import ColumnFeature
from ternplug.encoding.levels import LevelFeature
from ternplug.encoding.statistics import Statistic

Scheme = Literal["ordered", "time", "out_of_fold"]


@dataclass(frozen=True, eq=False)
class EncodingSettings:
    # Read straight from one column each. In a tie the earlier wins, and statistics come last.
    features: tuple[ColumnFeature, ...]
    # What the ordered categories would be if they kept their order, which no host heeds.
    levels: tuple[LevelFeature, ...] = field(default=(), kw_only=True)

    # The categorical columns that may get statistics, and the host's recipe for them, if any.
    statistic_columns: tuple[int, ...] = ()
    statistics: tuple[Statistic, ...] = ()
    combination_statistics: tuple[Statistic, ...] = ()
    max_combination_size: int = 1
    # Whether a combination is on offer only below a split on all its columns, or all but one.
    combinations_grow_in_tree: bool = True
    can_export_combinations: bool = True
    routes_missing_by_split: bool = True  # or else a column's NaN goes to one end throughout
    max_statistic_keys: int | None = None  # keys beyond the commonest so many read as unseen
    scheme: Scheme = "ordered"
    n_permutations: int = 1
    # CatBoost's `model_size_reg`: until it is first used, a statistic's score is multiplied by
    # `(1 + its keys / the most keys of any) ** -size_penalty`.
    size_penalty: float = 0.0

    # Ours, set from the user's options.
    # Whether to guard against what the hosts do not: statistics heed weights and count copies once,
    # counts keep to the order of time, and trees are prepared for unseen keys.
    is_guarded: bool = False
    n_own_branches: int = 0  # categories per column, the rare ones aside, offered their own branch
    combinations_per_tree: float = 1.0  # the share of the pool on offer to one tree
    combination_penalty: float = 0.0  # if all its keys are common; see `Feature.penalty`
    # For fits that share one encoding: each of these adds as many permutations again.
    further_schemes: tuple[Scheme, ...] = ()

    @property
    def main_target(self) -> Floats | Mask | None:
        """What the first statistic that has a target averages."""
        return next((s.target for s in self.statistics if s.target is not None), None)

    def take(self, rows: Ints) -> Self:
        """For the training rows at these positions."""
        taken = {s: s.take(rows) for s in (*self.statistics, *self.combination_statistics)}
        return replace(
            self,
            statistics=tuple(taken[each] for each in self.statistics),
            combination_statistics=tuple(taken[each] for each in self.combination_statistics),
        )
