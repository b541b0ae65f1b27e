"""The settings that decide which features the learner gets."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from ternplug.arrays import Floats, Ints, Mask
from ternplug.encoding.features import ColumnFeature
from ternplug.encoding.levels import LevelFeature
from ternplug.encoding.statistics import Statistic

Scheme = Literal["ordered", "time", "out_of_fold"]


@dataclass(frozen=True, eq=False)
class EncodingSettings:
    """The host's features and its recipe for statistics, followed by ternplug's own options."""

    # Each of these features reads one column directly. In a tie the earlier feature wins, and
    # statistics come last.
    features: tuple[ColumnFeature, ...]
    # The ordered categories become these features if they keep their order, which no host heeds.
    levels: tuple[LevelFeature, ...] = field(default=(), kw_only=True)

    # These categorical columns may get statistics, by the host's recipe if it has one.
    statistic_columns: tuple[int, ...] = ()
    statistics: tuple[Statistic, ...] = ()
    combination_statistics: tuple[Statistic, ...] = ()
    max_combination_size: int = 1
    # A growing combination is used only below a split on all its columns, or on all but one.
    combinations_grow_in_tree: bool = True
    can_export_combinations: bool = True
    # Unless each split routes missing values, a column's NaN goes to the same end in all of them.
    routes_missing_by_split: bool = True
    # Only this many of a projection's commonest keys are kept. The others read as unseen.
    max_statistic_keys: int | None = None
    scheme: Scheme = "ordered"
    n_permutations: int = 1
    # Until a statistic is first used, CatBoost's `model_size_reg` multiplies its score by
    # `(1 + its keys / the most keys of any) ** -size_penalty`.
    size_penalty: float = 0.0

    # The remaining fields are ternplug's own, and are set from the user's options.

    # A guarded encoding does what the hosts do not: statistics heed weights and count copies once,
    # counts keep to the order of time, and trees are prepared for unseen keys.
    is_guarded: bool = False
    # If the rows have an order in time, categories that come and go follow it, whatever the scheme.
    follows_time: bool = False
    # This many categories of a column may each take their own branch, besides the rare ones.
    n_own_branches: int = 0
    # Each tree may use this share of the pool of combinations.
    combinations_per_tree: float = 1.0
    # A combination whose keys are all common gets this `Feature.penalty`.
    combination_penalty: float = 0.0
    # For fits that share one encoding, each further scheme adds as many permutations again.
    further_schemes: tuple[Scheme, ...] = ()

    @property
    def main_target(self) -> Floats | Mask | None:
        """The values that are averaged by the first statistic that has a target."""
        return next((s.target for s in self.statistics if s.target is not None), None)

    def take(self, rows: Ints) -> Self:
        """Return the settings for the training rows at these positions."""
        taken = {s: s.take(rows) for s in (*self.statistics, *self.combination_statistics)}
        return replace(
            self,
            statistics=tuple(taken[each] for each in self.statistics),
            combination_statistics=tuple(taken[each] for each in self.combination_statistics),
        )
