"""What `mode="fast"` changes in a plan. It leaves alone whatever the user chose."""

from collections.abc import Iterator
from dataclasses import replace

from ternplug.boosting.statistic_recipe import choose_statistics
from ternplug.encoding.features import CategoryFeature, ColumnFeature, Kind
from ternplug.encoding.settings import EncodingSettings
from ternplug.plan import TrainingPlan
from ternplug.tree.leaves import LeafMethod, NewtonLeaves
from ternplug.tree.quantile_leaves import QuantileLeaves
from ternplug.tree.sampling import GradientSampler, RowSampler
from ternplug.tree.settings import Score, TreeSettings

COMBINATIONS_PER_TREE = 0.3  # of the pool; the user's own columns are never thinned out
COMBINATION_PENALTY = 3.0
MAX_COMBINATION_SIZE = 4
N_OWN_BRANCHES = 2
FREE_SET_BINS, MAX_SET_BINS = 32, 1024
SET_PENALTY_PER_BIN = 0.35
SET_DEPTH = 2
MIN_ROWS_TO_SAMPLE = 3000
MIN_SAMPLE = 0.25  # of the rows
_NEWTON_SCORES: dict[Score, Score] = {"L2": "NewtonL2", "Cosine": "NewtonCosine"}


def make_fast(plan: TrainingPlan) -> TrainingPlan:
    return replace(
        plan,
        tree=_tree(plan),
        leaves=_leaves(plan),
        sampler=_sampler(plan),
        encoding=_encoding(plan),
    )


def _tree(plan: TrainingPlan) -> TreeSettings:
    tree = replace(plan.tree, exhaustive=False, quantised=True)
    # Dividing by a noisy hessian rewards a split for gathering rows in which it is small by luck.
    if "score" not in plan.chosen and not plan.objective.has_noisy_hessian:
        tree = replace(tree, score=_NEWTON_SCORES.get(tree.score, tree.score))
    return tree


def _leaves(plan: TrainingPlan) -> LeafMethod:
    if isinstance(plan.leaves, QuantileLeaves):
        return replace(plan.leaves, limits_small_leaves=True)
    if isinstance(plan.leaves, NewtonLeaves) and "leaf steps" not in plan.chosen:
        return replace(plan.leaves, n_steps=1) if plan.leaves.uses_hessian else plan.leaves
    return plan.leaves


def _sampler(plan: TrainingPlan) -> RowSampler | None:
    """The more rows there are, the smaller the share that suffices to choose splits."""
    n_rows = len(plan.targets.weights)
    if "sample" in plan.chosen or n_rows < MIN_ROWS_TO_SAMPLE:
        return plan.sampler
    return GradientSampler(max(MIN_SAMPLE, (1000 / n_rows) ** 0.25))


def _encoding(plan: TrainingPlan) -> EncodingSettings:
    encoding = replace(plan.encoding, is_guarded=True)
    if not encoding.statistic_columns:
        return encoding
    if "statistics" not in plan.chosen:
        features = tuple(_beside_statistics(encoding))
        statistics = choose_statistics(plan)
        shared = tuple(statistic for statistic in statistics if statistic.output is None)
        encoding = replace(
            encoding, features=features, statistics=statistics, combination_statistics=shared
        )
    if "combinations" not in plan.chosen and encoding.can_export_combinations:
        encoding = replace(encoding, max_combination_size=MAX_COMBINATION_SIZE)
    scheme = encoding.scheme if "permutations" in plan.chosen else "out_of_fold"
    return replace(
        encoding,
        scheme=scheme,
        n_own_branches=min(encoding.n_own_branches, N_OWN_BRANCHES),
        combinations_per_tree=COMBINATIONS_PER_TREE,
        combination_penalty=COMBINATION_PENALTY,
        combinations_grow_in_tree=False,
        size_penalty=encoding.size_penalty if "size penalty" in plan.chosen else 0.0,
    )


def _beside_statistics(encoding: EncodingSettings) -> Iterator[ColumnFeature]:
    """The columns' own features, where categories also have statistics.

    A search among the sets of many categories overfits, but it alone can tell apart categories
    whose means the trees have used up. So it must earn a split, and only near the root.
    """
    for feature in encoding.features:
        n_bins = feature.shape.n_bins
        is_large = feature.shape.kind == Kind.SETS and n_bins > FREE_SET_BINS
        if not (is_large and feature.column in encoding.statistic_columns):
            yield feature
        elif n_bins <= MAX_SET_BINS and isinstance(feature, CategoryFeature):
            yield replace(feature, penalty=SET_PENALTY_PER_BIN * n_bins, max_depth=SET_DEPTH)
