"""The candidates of a portfolio. Each changes the fast mode's plan where the user set nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ternplug.data.table import Table
from ternplug.encoding.features import CategoryFeature, ColumnFeature, Kind, NumericFeature
from ternplug.encoding.settings import EncodingSettings, Scheme
from ternplug.encoding.statistics import choose_borders
from ternplug.plan import Choice, TrainingPlan
from ternplug.portfolio.tuning import (
    BINARY_LEVELS_FOR_MIXED,
    MAX_HISTOGRAM_SUMS_TO_GROW,
    MAX_OBLIVIOUS_LEVELS,
    MAX_ONE_HOT_CATEGORIES,
    MIN_BORDERS_TO_VARY,
    MIN_FINE_BORDER_RATIO,
    N_COARSE_BORDERS,
    N_FINE_BORDERS,
    PATH_L2_FACTOR,
    VARIATIONS,
    Borders,
    CategoryTreatment,
    Variation,
)
from ternplug.tree.leaves import EasedLeaves, LeafMethod, NewtonLeaves
from ternplug.tree.path_leaves import PathLeaves
from ternplug.tree.sampling import BernoulliSampler
from ternplug.tree.settings import TreeSettings

# Any of these choices of the user's rules out a treatment of categories.
_RULED_OUT_BY: dict[CategoryTreatment, set[Choice]] = {
    "as in fast": set(),
    "one-hot": {"one-hot", "sets", "statistics"},
    "no combinations": {"combinations"},
    "ordered": {"permutations"},
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """One plan that a portfolio tries."""

    plan: TrainingPlan
    # An arrangement of the rows for statistics is a scheme and a version of it. Two versions differ
    # by chance, which averages out.
    arrangement: tuple[Scheme, int]
    # Users see the description in `members_`.
    description: dict[str, object]


def make_candidates(plan: TrainingPlan, table: Table) -> list[Candidate]:
    """Return a candidate for each variation.

    Where the user's settings leave two candidates alike, they still differ by their seeds.
    """

    @cache
    def with_borders(feature: ColumnFeature, borders: Borders) -> ColumnFeature:
        return _with_borders(feature, borders, table)

    one_hot = {feature.column: feature for feature in _one_hot_features(plan, table)}
    candidates = []
    for number, variation in enumerate(_within_choices(each, plan) for each in VARIATIONS):
        tree, base = _shaped(plan.tree, variation), plan.encoding
        features = tuple(with_borders(each, variation.borders) for each in base.features)
        encoding = _with_categories(replace(base, features=features), variation.categories, one_hot)
        leaves = (variation.is_along_path and _along_path(plan.leaves)) or plan.leaves
        row_share = variation.rows_per_tree
        varied = replace(
            plan,
            tree=replace(tree, penalty=tree.penalty.scaled(variation.l2_factor)),
            leaves=leaves.with_l2_scaled(variation.l2_factor),
            decay=variation.decay,
            sampler=BernoulliSampler(row_share) if row_share < 1 else plan.sampler,
            encoding=encoding,
            seed=plan.seed * len(VARIATIONS) + number,
        )
        has_same_categories = all(
            getattr(encoding, name) == getattr(base, name)
            for name in ("statistic_columns", "max_combination_size", "scheme")
        )
        description: dict[str, object] = {
            "shape": _name_of_shape(tree),
            "growth": tree.growth,
            "depth": tree.depth,
            "l2_factor": variation.l2_factor,
            "leaves": "along the path" if isinstance(leaves, PathLeaves) else "as in fast",
            "decay": variation.decay,
            "column_share": tree.features_per_tree * tree.features_per_level,
            "rows": "random" if row_share < 1 else "as in fast",
            "borders": "host's" if features == base.features else variation.borders,
            "categories": "as in fast" if has_same_categories else variation.categories,
        }
        version = number % 2 if encoding.scheme == "out_of_fold" else 0
        candidates.append(Candidate(varied, (encoding.scheme, version), description))
    return candidates


def _within_choices(variation: Variation, plan: TrainingPlan) -> Variation:
    """Return the variation without whatever the user's choices or the table's width rule out.

    Under `arity=2`, binary trees with about as many leaves stand in for the mixed ones.
    """
    chosen, levels = plan.chosen, variation.more_levels
    if plan.tree.arity == 2 and variation.shape == "mixed":
        levels += BINARY_LEVELS_FOR_MIXED
    elif plan.tree.arity == 3:
        levels = round(levels / 2)
    borders = variation.borders
    if _is_wide(plan):
        levels = min(levels, 0)
        borders = "host's" if borders == "fine" else borders
    is_ruled_out = chosen & _RULED_OUT_BY[variation.categories]
    return Variation(
        shape=variation.shape,
        more_levels=0 if "depth" in chosen else levels,
        l2_factor=1.0 if "l2" in chosen else variation.l2_factor,
        is_along_path=variation.is_along_path and not chosen & {"l2", "leaf steps"},
        decay=0.0 if "decay" in chosen else variation.decay,
        columns_per_tree=1.0 if "column sample" in chosen else variation.columns_per_tree,
        columns_per_level=1.0 if "column sample" in chosen else variation.columns_per_level,
        rows_per_tree=1.0 if "sample" in chosen else variation.rows_per_tree,
        borders="host's" if "borders" in chosen else borders,
        categories="as in fast" if is_ruled_out else variation.categories,
        is_oblivious=variation.is_oblivious and _may_become_oblivious(plan),
    )


def _may_become_oblivious(plan: TrainingPlan) -> bool:
    """Return whether the trees are shallow, grow node by node, and have no rule for each node."""
    tree = plan.tree
    has_limits = tree.max_leaves or tree.gamma or tree.features_per_node < 1
    is_shallow = 0 < tree.exported_depth <= MAX_OBLIVIOUS_LEVELS
    is_free = not (has_limits or tree.monotone or tree.interactions or "growth" in plan.chosen)
    return is_free and is_shallow and tree.growth != "oblivious"


def _along_path(leaves: LeafMethod) -> PathLeaves | None:
    """Return leaves that are fitted along the path, or None if they cannot replace these.

    They can replace only Newton steps whose sole penalty is `l2`, and which have no limit that the
    leaves alone enforce.
    """
    if not isinstance(leaves, NewtonLeaves | EasedLeaves):
        return None
    if not leaves.penalty.is_ridge or leaves.penalty.min_output_hessian:
        return None
    is_newton = isinstance(leaves, EasedLeaves) or leaves.uses_hessian
    return (
        PathLeaves(PATH_L2_FACTOR * leaves.penalty.l2) if is_newton and leaves.penalty.l2 else None
    )


def _is_wide(plan: TrainingPlan) -> bool:
    """Return whether the histograms are too large for more levels or finer borders."""
    n_bins = sum(feature.info.n_bins for feature in plan.encoding.features)
    return n_bins * plan.outputs_per_tree > MAX_HISTOGRAM_SUMS_TO_GROW


def _shaped(tree: TreeSettings, variation: Variation) -> TreeSettings:
    """Return the settings with the variation's depth, column shares, growth and arity."""
    tree = replace(
        tree,
        depth=tree.depth and max(tree.depth + variation.more_levels, 1),
        features_per_tree=tree.features_per_tree * variation.columns_per_tree,
        features_per_level=tree.features_per_level * variation.columns_per_level,
    )
    if variation.is_oblivious:
        # A light leaf cannot forbid the split of its whole level, so it merely gains nothing.
        least = max(tree.penalty.min_hessian, tree.penalty.min_output_hessian)
        penalty = replace(tree.penalty, min_hessian=0.0, min_output_hessian=least)
        tree = replace(tree, growth="oblivious", penalty=penalty)
    if tree.arity != "auto" or variation.shape == "auto":
        return tree
    if variation.shape == "binary":
        return replace(tree, arity=2)
    return replace(
        tree,
        third_branch_per_split=0.0,
        third_branch_per_node=0.0,
        third_branch_in_small_nodes=0.0,
        third_branch_per_search=0.0,
    )


def _name_of_shape(tree: TreeSettings) -> str:
    if tree.arity != "auto":
        return "binary" if tree.arity == 2 else "ternary"
    if tree.third_branch_per_node:
        return "auto"
    has_room = tree.growth != "oblivious" or 2 * (tree.depth or 0) <= tree.max_exported_levels
    return "ternary" if has_room else "mixed"


def _with_borders(feature: ColumnFeature, borders: Borders, table: Table) -> ColumnFeature:
    if not isinstance(feature, NumericFeature) or len(feature.borders) < MIN_BORDERS_TO_VARY:
        return feature
    given = feature.borders
    if borders == "coarse":
        # Both ends are kept, since either may be the border of missing values.
        kept = np.linspace(0, len(given) - 1, N_COARSE_BORDERS).round().astype(np.intp)
        return replace(feature, borders=given[kept])
    if borders == "fine":
        values = table.numbers(feature.column)
        # The bound leaves out NaN, the infinities and the numbers near the ends of float32.
        fine = choose_borders(values[np.abs(values) < 1e38], N_FINE_BORDERS, evenness=0.0)
        if len(fine) > MIN_FINE_BORDER_RATIO * len(given):
            return replace(feature, borders=np.union1d(given, fine))
    return feature


def _one_hot_features(plan: TrainingPlan, table: Table) -> Iterator[CategoryFeature]:
    """Yield a feature that may replace the statistics of each column with few enough categories."""
    sets_of = {each.column: each for each in plan.encoding.features if each.info.kind == Kind.SETS}
    for column in plan.encoding.statistic_columns:
        categories = table.categories(column)
        keys = np.unique(categories.keys[categories.counts() > 0])
        if len(keys) > MAX_ONE_HOT_CATEGORIES:
            continue
        sets = sets_of.get(column)
        if isinstance(sets, CategoryFeature):
            yield replace(sets, max_set_size=None, penalty=0.0, max_depth=None)
        else:
            yield CategoryFeature(column, keys, allows_sets=False)


def _with_categories(
    encoding: EncodingSettings, categories: CategoryTreatment, one_hot: dict[int, CategoryFeature]
) -> EncodingSettings:
    if categories == "no combinations" and len(encoding.statistic_columns) > 1:
        return replace(encoding, max_combination_size=1)
    if categories == "ordered" and encoding.statistic_columns:
        return replace(encoding, scheme="ordered")
    if categories != "one-hot":
        return encoding
    return replace(
        encoding,
        features=(*(f for f in encoding.features if f.column not in one_hot), *one_hot.values()),
        statistic_columns=tuple(c for c in encoding.statistic_columns if c not in one_hot),
    )
