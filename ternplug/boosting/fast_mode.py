"""All that `mode="fast"` changes in a plan, as one table. It leaves alone whatever the user chose.

Before there is a plan, `Problem.needs_parity` frees an adapter from its host's known quirks.
`ternplug.boosting.scale` has then suited the plan to the size of the targets.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.statistic_recipe import choose_statistics
from ternplug.data.table import Targets
from ternplug.encoding.features import CategoryFeature, ColumnFeature, Kind
from ternplug.encoding.levels import LevelFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.objectives.normal import BalancedNormal, Normal, mean_and_log_deviation
from ternplug.plan import Choice, TrainingPlan
from ternplug.tree.leaves import EasedLeaves, NewtonLeaves, ScaledLeaves
from ternplug.tree.quantile_leaves import QuantileLeaves
from ternplug.tree.sampling import GradientSampler

COMBINATIONS_PER_TREE = 0.3  # of the pool; the user's own columns are never thinned out
COMBINATION_PENALTY = 3.0
MAX_COMBINATION_SIZE = 4
N_OWN_BRANCHES = 2
MAX_LEVELS = 254  # an ordered column with more is taken for ids that someone sorted
FREE_SET_BINS, MAX_SET_BINS = 32, 1024
SET_PENALTY_PER_BIN = 0.35
SET_DEPTH = 2
MIN_ROWS_TO_SAMPLE = 3000
MIN_SAMPLE = 0.25  # of the rows
SEARCH_L2 = 0.3  # of the leaves'
L2_PER_DISPERSION = 4.0  # log loss has a dispersion of 1
# See `TreeSettings.relative_noise`. More would help other trees too, but they would take longer.
MAX_NOISE, MAX_OBLIVIOUS_NOISE = 4.0, 6.0
NOISE_PER_TOTAL_RATE = 0.25  # which is the learning rate times the number of stages


def make_fast(plan: TrainingPlan, train: TrainingSet) -> TrainingPlan:
    """Apply each change in turn, unless the user has made the choice that stands beside it."""
    changes: list[tuple[Callable[[TrainingPlan], TrainingPlan], Choice | None]] = [
        (_levels, None),
        (_free_missing, None),
        (_quantile_order, None),
        (_search, None),
        (_search_l2, "l2"),
        (_score, "score"),
        (_noise, None),
        (partial(_leaf_steps, targets=train.targets), "leaf steps"),
        (partial(_balance, targets=train.targets), "leaf steps"),
        (partial(_l2, targets=train.targets), "l2"),
        (_quantile_leaves, None),
        (partial(_sample, n_rows=train.n_rows), "sample"),
        (_guards, None),
        (partial(_statistics, targets=train.targets), "statistics"),
        (_scheme, "permutations"),
        (_own_branches, None),
        (_combination_size, "combinations"),
        (_combination_share, None),
        (_size_penalty, "size penalty"),
    ]
    for change, choice in changes:
        plan = plan if choice in plan.chosen else change(plan)
    return plan


def _search(plan: TrainingPlan) -> TrainingPlan:
    """Integer sums, and few pairs of cuts, are far quicker."""
    return replace(plan, tree=replace(plan.tree, exhaustive=False, quantised=True))


def _score(plan: TrainingPlan) -> TrainingPlan:
    if plan.tree.is_newton:
        return plan
    plan = replace(plan, tree=replace(plan.tree, score="NewtonL2"))
    return plan.noting("score", "NewtonL2", "hessians weigh leaves as the loss does")


def _search_l2(plan: TrainingPlan) -> TrainingPlan:
    """The cosine score, which is about to be replaced, all but ignores `l2`."""
    if plan.tree.score != "Cosine" or "score" in plan.chosen:
        return plan
    penalty = replace(plan.tree.penalty, l2=SEARCH_L2 * plan.tree.penalty.l2)
    return replace(plan, tree=replace(plan.tree, penalty=penalty))


def _noise(plan: TrainingPlan) -> TrainingPlan:
    """Noise slows a fit down, so one that is too short to overfit, or is constrained, gets less."""
    if plan.tree.score != "NewtonL2" or plan.quantiles:  # which are slow enough to converge
        return plan
    strength = plan.tree.random_strength if "noise" in plan.chosen else 1.0
    most = MAX_OBLIVIOUS_NOISE if plan.tree.growth == "oblivious" else MAX_NOISE
    noise = min(most, NOISE_PER_TOTAL_RATE * plan.n_stages * plan.learning_rate)
    n_columns = len({*(f.column for f in plan.encoding.features), *plan.encoding.statistic_columns})
    noise *= max(1 - len(plan.tree.monotone) / max(n_columns, 1), 0)
    if not strength * noise:
        return plan
    tree = replace(plan.tree, random_strength=strength, relative_noise=noise)
    reason = f"scores get noise of {strength * noise:.3g} times the spread of a useless split's"
    return replace(plan, tree=tree).noting("noise", strength, reason)


def _leaf_steps(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    leaves = plan.leaves
    if not (isinstance(leaves, NewtonLeaves) and leaves.n_steps > 1):
        return plan
    if plan.objective.is_ranking:  # A step moves a leaf's rivals too.
        plan = replace(plan, leaves=NewtonLeaves(leaves.penalty))
        return plan.noting("leaf steps", 1, "further steps would overshoot in a ranking")
    if not leaves.uses_hessian:
        return plan
    if plan.tree.monotone:  # a constraint takes back part of each step, and one falls short
        return plan
    if not plan.objective.is_pure:  # a hook is called only when its host would call it
        plan = replace(plan, leaves=replace(leaves, n_steps=1))
        return plan.noting("leaf steps", 1, "each step would call the custom loss again")
    gradient, _ = plan.objective.unweighted_derivatives(plan.whole_bias, targets)
    variance = _variance(gradient, targets.weights)
    eased = EasedLeaves(leaves.penalty, leaves.n_steps, variance)
    reason = f"one Newton step, whose l2 falls to 1/{leaves.n_steps} of itself as the fit improves"
    return replace(plan, leaves=eased).noting("leaf steps", 1, reason)


def _l2(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    """Claims and costs vary far more than their hessians say, so `l2` rises with the dispersion."""
    leaves, weights = plan.leaves, targets.weights
    if not (isinstance(leaves, NewtonLeaves) and leaves.uses_hessian and leaves.n_steps == 1):
        return plan
    if not (plan.link == "exp" and plan.objective.has_noisy_hessian):
        return plan
    means = np.atleast_1d(np.average(targets.values, axis=0, weights=weights))
    if not (means > 0).all():
        return plan
    gradient, hessian = plan.objective.unweighted_derivatives(np.log(means), targets)
    variance = _variance(gradient, weights)
    l2, least = float(L2_PER_DISPERSION * variance / np.mean(hessian * weights)), leaves.penalty.l2
    if not l2 > least > 0:
        return plan
    eased = EasedLeaves(replace(leaves.penalty, l2=l2), l2 / least, variance)
    penalty = replace(plan.tree.penalty, l2=l2) if plan.tree.is_newton else plan.tree.penalty
    tree = replace(plan.tree, penalty=penalty)
    reason = f"the target varies more than its loss assumes; it falls to {least:.3g} during the fit"
    return replace(plan, tree=tree, leaves=eased).noting("l2", l2, reason)


def _variance(gradient: Floats, weights: Floats) -> float:
    """The mean square of the weighted gradient, once the best constant has centred it."""
    centred = gradient - np.average(gradient, axis=1, weights=weights, keepdims=True)
    return float(np.mean((centred * weights) ** 2)) or 1.0


def _quantile_leaves(plan: TrainingPlan) -> TrainingPlan:
    """One outlier must not set a small leaf."""
    if not isinstance(plan.leaves, QuantileLeaves):
        return plan
    return replace(plan, leaves=replace(plan.leaves, limits_small_leaves=True))


def _quantile_order(plan: TrainingPlan) -> TrainingPlan:
    """Sorted predictions never cross."""
    return replace(plan, sorts_quantiles=True) if plan.quantiles else plan


def _balance(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    """The steps of a normal's spread are damped, since it overfits before the mean does."""
    if not (isinstance(plan.objective, Normal) and isinstance(plan.leaves, NewtonLeaves)):
        return plan
    unit = float(np.exp(mean_and_log_deviation(targets)[1]))
    leaves = ScaledLeaves(NewtonLeaves(plan.leaves.penalty), (unit, 1.0))
    return replace(plan, objective=BalancedNormal(unit), leaves=leaves)


def _free_missing(plan: TrainingPlan) -> TrainingPlan:
    """A missing value has no place in an order, so no constraint binds its branch."""
    features, monotone = plan.encoding.features, plan.tree.monotone
    if not any(each.column in monotone and each.info.missing_bin >= 0 for each in features):
        return plan
    return replace(plan, tree=replace(plan.tree, frees_missing=True))


def _levels(plan: TrainingPlan) -> TrainingPlan:
    """A statistic knows nothing of order, so such a column has none."""
    encoding = plan.encoding

    def keeps_order(feature: LevelFeature) -> bool:
        is_one_hot = "one-hot" in plan.chosen and feature.column not in encoding.statistic_columns
        is_scale = 2 <= feature.n_levels <= MAX_LEVELS and not is_one_hot
        return is_scale or feature.column in plan.tree.monotone

    if not (levels := {each.column: each for each in encoding.levels if keeps_order(each)}):
        return plan
    features = *(f for f in encoding.features if f.column not in levels), *levels.values()
    columns = tuple(column for column in encoding.statistic_columns if column not in levels)
    encoding = replace(encoding, features=features, statistic_columns=columns)
    return replace(plan, encoding=encoding)


def _sample(plan: TrainingPlan, n_rows: int) -> TrainingPlan:
    if n_rows < MIN_ROWS_TO_SAMPLE:
        return plan
    share = max(MIN_SAMPLE, (1000 / n_rows) ** 0.25)
    reason = "this share of the rows, drawn by gradient, finds the splits; all rows fit the leaves"
    return replace(plan, sampler=GradientSampler(share)).noting("sample", share, reason)


def _guards(plan: TrainingPlan) -> TrainingPlan:
    """Categories are guarded against copies of rows, and prepared for unseen ones."""
    has_categories = any(isinstance(each, CategoryFeature) for each in plan.encoding.features)
    if not (has_categories or plan.encoding.statistic_columns):
        return plan
    return replace(plan, encoding=replace(plan.encoding, is_guarded=True))


def _statistics(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    if not plan.encoding.statistic_columns:
        return plan
    statistics = choose_statistics(plan, targets)
    return _with_statistics(
        plan.noting("statistics", None, "means of the loss's gradient, and counts, take its place"),
        features=tuple(_beside_statistics(plan.encoding)),
        statistics=statistics,
        combination_statistics=tuple(each for each in statistics if each.output is None),
    )


def _scheme(plan: TrainingPlan) -> TrainingPlan:
    """Out of fold, each row reads most others, and needs only one margin."""
    return _with_statistics(plan, scheme="out_of_fold")


def _own_branches(plan: TrainingPlan) -> TrainingPlan:
    """Rarer categories seldom earn a third branch."""
    if plan.encoding.n_own_branches <= N_OWN_BRANCHES:
        return plan
    return _with_statistics(plan, n_own_branches=N_OWN_BRANCHES)


def _combination_size(plan: TrainingPlan) -> TrainingPlan:
    if not plan.encoding.can_export_combinations:
        return plan
    return with_combination_size(plan, MAX_COMBINATION_SIZE, "combinations are chosen only once")


def with_combination_size(plan: TrainingPlan, size: int, reason: str) -> TrainingPlan:
    if not plan.encoding.statistic_columns or plan.encoding.max_combination_size == size:
        return plan
    return _with_statistics(plan.noting("combinations", size, reason), max_combination_size=size)


def _combination_share(plan: TrainingPlan) -> TrainingPlan:
    if plan.encoding.max_combination_size < 2:
        return plan
    return _with_statistics(
        plan,
        combinations_per_tree=COMBINATIONS_PER_TREE,
        combination_penalty=COMBINATION_PENALTY,
        combinations_grow_in_tree=False,
    )


def _size_penalty(plan: TrainingPlan) -> TrainingPlan:
    if not (plan.encoding.statistic_columns and plan.encoding.size_penalty):
        return plan
    reason = "the number of combinations is fixed before training, which bounds the size"
    return _with_statistics(plan.noting("size penalty", 0.0, reason), size_penalty=0.0)


def _with_statistics(plan: TrainingPlan, **changes: Any) -> TrainingPlan:
    """A change to the encoding, if any column has statistics."""
    if not plan.encoding.statistic_columns:
        return plan
    return replace(plan, encoding=replace(plan.encoding, **changes))


def _beside_statistics(encoding: EncodingSettings) -> Iterator[ColumnFeature]:
    """The columns' own features, where categories also have statistics.

    A search among the sets of many categories overfits, but it alone can tell apart categories
    whose means the trees have used up. So it must earn a split, and only near the root.
    """
    for feature in encoding.features:
        n_bins = feature.info.n_bins
        is_large = feature.info.kind == Kind.SETS and n_bins > FREE_SET_BINS
        if not (is_large and feature.column in encoding.statistic_columns):
            yield feature
        elif n_bins <= MAX_SET_BINS and isinstance(feature, CategoryFeature):
            yield replace(feature, penalty=SET_PENALTY_PER_BIN * n_bins, max_depth=SET_DEPTH)
