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
from ternplug.boosting.tuning import (
    COMBINATION_PENALTY,
    COMBINATIONS_PER_TREE,
    L2_PER_DISPERSION,
    MAX_COMBINATION_SIZE,
    MAX_FREE_SET_BINS,
    MAX_OBLIVIOUS_SCORE_NOISE,
    MAX_ORDERED_LEVELS,
    MAX_SCORE_NOISE,
    MAX_SET_BINS,
    MAX_SET_DEPTH,
    MIN_ROWS_TO_SAMPLE,
    MIN_SAMPLE_SHARE,
    N_OWN_BRANCHES,
    SAMPLE_SHARE_POWER,
    SAMPLE_SHARE_ROWS,
    SCORE_NOISE_PER_TOTAL_RATE,
    SEARCH_L2_SHARE,
    SET_PENALTY_PER_BIN,
)
from ternplug.data.table import Targets
from ternplug.encoding.features import CategoryFeature, ColumnFeature, Kind
from ternplug.encoding.levels import LevelFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.objectives.normal import BalancedNormal, Normal, mean_and_log_deviation
from ternplug.plan import Choice, TrainingPlan
from ternplug.tree.leaves import EasedLeaves, NewtonLeaves, ScaledLeaves
from ternplug.tree.quantile_leaves import QuantileLeaves
from ternplug.tree.sampling import GradientSampler


def make_fast(plan: TrainingPlan, train: TrainingSet) -> TrainingPlan:
    """Apply each change in turn, unless the user has made the choice that stands beside it."""
    changes: list[tuple[Callable[[TrainingPlan], TrainingPlan], Choice | None]] = [
        (_keep_category_order, None),
        (_free_missing_branch, None),
        (_sort_quantiles, None),
        (_speed_up_search, None),
        (_lower_search_l2, "l2"),
        (_use_newton_score, "score"),
        (_add_score_noise, None),
        (partial(_take_one_leaf_step, targets=train.targets), "leaf steps"),
        (partial(_damp_spread, targets=train.targets), "leaf steps"),
        (partial(_raise_l2_with_dispersion, targets=train.targets), "l2"),
        (_limit_quantile_leaves, None),
        (partial(_sample_by_gradient, n_rows=train.n_rows), "sample"),
        (_guard_categories, None),
        (partial(_suit_statistics_to_loss, targets=train.targets), "statistics"),
        (partial(_use_out_of_fold, has_times=train.rows.time is not None), "permutations"),
        (_limit_own_branches, None),
        (_allow_combinations, "combinations"),
        (_sample_combinations, None),
        (_drop_size_penalty, "size penalty"),
    ]
    for change, choice in changes:
        if choice not in plan.chosen:
            plan = change(plan)
    return plan


def _speed_up_search(plan: TrainingPlan) -> TrainingPlan:
    """Use integer sums and try few pairs of cuts, which is far quicker."""
    return replace(plan, tree=replace(plan.tree, exhaustive=False, quantised=True))


def _use_newton_score(plan: TrainingPlan) -> TrainingPlan:
    if plan.tree.is_newton:
        return plan
    plan = replace(plan, tree=replace(plan.tree, score="NewtonL2"))
    return plan.with_choice("score", "NewtonL2", "hessians weigh leaves as the loss does")


def _lower_search_l2(plan: TrainingPlan) -> TrainingPlan:
    """Lower the search's `l2` if a cosine score, which all but ignores it, is to be replaced."""
    if plan.tree.score != "Cosine" or "score" in plan.chosen:
        return plan
    penalty = replace(plan.tree.penalty, l2=SEARCH_L2_SHARE * plan.tree.penalty.l2)
    return replace(plan, tree=replace(plan.tree, penalty=penalty))


def _add_score_noise(plan: TrainingPlan) -> TrainingPlan:
    """Add noise to the scores of splits, so that early trees differ and average out their errors.

    Noise slows a fit down, so one that is too short to overfit, or is constrained, gets less.
    """
    # Several quantiles converge slowly even without noise.
    if plan.tree.score != "NewtonL2" or plan.quantiles:
        return plan
    strength = plan.tree.random_strength if "noise" in plan.chosen else 1.0
    max_noise = MAX_OBLIVIOUS_SCORE_NOISE if plan.tree.growth == "oblivious" else MAX_SCORE_NOISE
    noise = min(max_noise, SCORE_NOISE_PER_TOTAL_RATE * plan.n_stages * plan.learning_rate)
    n_columns = len({*(f.column for f in plan.encoding.features), *plan.encoding.statistic_columns})
    noise *= max(1 - len(plan.tree.monotone) / max(n_columns, 1), 0)
    if not strength * noise:
        return plan
    tree = replace(plan.tree, random_strength=strength, relative_noise=noise)
    reason = f"scores get noise of {strength * noise:.3g} times the spread of a useless split's"
    return replace(plan, tree=tree).with_choice("noise", strength, reason)


def _take_one_leaf_step(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    """Replace several Newton steps for each leaf by one, where that does as well."""
    leaves = plan.leaves
    if not (isinstance(leaves, NewtonLeaves) and leaves.n_steps > 1):
        return plan
    if plan.objective.is_ranking:  # A step moves a leaf's rivals too.
        plan = replace(plan, leaves=NewtonLeaves(leaves.penalty))
        return plan.with_choice("leaf steps", 1, "further steps would overshoot in a ranking")
    if not leaves.uses_hessian:
        return plan
    if plan.tree.monotone:  # A constraint takes back part of each step, so one step falls short.
        return plan
    if not plan.objective.is_pure:  # A hook is called only when its host would call it.
        plan = replace(plan, leaves=replace(leaves, n_steps=1))
        return plan.with_choice("leaf steps", 1, "each step would call the custom loss again")
    gradient, _ = plan.objective.unweighted_derivatives(plan.whole_bias, targets)
    variance = _gradient_variance(gradient, targets.weights)
    eased = EasedLeaves(leaves.penalty, leaves.n_steps, variance)
    reason = f"one Newton step, whose l2 falls to 1/{leaves.n_steps} of itself as the fit improves"
    return replace(plan, leaves=eased).with_choice("leaf steps", 1, reason)


def _raise_l2_with_dispersion(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    """Raise `l2` for targets, such as claims and costs, that vary more than their hessians say."""
    leaves, weights = plan.leaves, targets.weights
    if not (isinstance(leaves, NewtonLeaves) and leaves.uses_hessian and leaves.n_steps == 1):
        return plan
    if not (plan.link == "exp" and plan.objective.has_noisy_hessian):
        return plan
    means = np.atleast_1d(np.average(targets.values, axis=0, weights=weights))
    if not (means > 0).all():
        return plan
    gradient, hessian = plan.objective.unweighted_derivatives(np.log(means), targets)
    variance = _gradient_variance(gradient, weights)
    l2 = float(L2_PER_DISPERSION * variance / np.mean(hessian * weights))
    least = leaves.penalty.l2
    if not l2 > least > 0:
        return plan
    eased = EasedLeaves(
        replace(leaves.penalty, l2=l2), max_steps=l2 / least, start_variance=variance
    )
    penalty = replace(plan.tree.penalty, l2=l2) if plan.tree.is_newton else plan.tree.penalty
    tree = replace(plan.tree, penalty=penalty)
    reason = f"the target varies more than its loss assumes; it falls to {least:.3g} during the fit"
    return replace(plan, tree=tree, leaves=eased).with_choice("l2", l2, reason)


def _gradient_variance(gradient: Floats, weights: Floats) -> float:
    """Return the mean square of the weighted gradient, once the best constant has centred it."""
    centred = gradient - np.average(gradient, axis=1, weights=weights, keepdims=True)
    return float(np.mean((centred * weights) ** 2)) or 1.0


def _limit_quantile_leaves(plan: TrainingPlan) -> TrainingPlan:
    """Keep one outlier from setting the value of a small leaf."""
    if not isinstance(plan.leaves, QuantileLeaves):
        return plan
    return replace(plan, leaves=replace(plan.leaves, limits_small_leaves=True))


def _sort_quantiles(plan: TrainingPlan) -> TrainingPlan:
    """Sort each row's predicted quantiles, so that they never cross."""
    return replace(plan, sorts_quantiles=True) if plan.quantiles else plan


def _damp_spread(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    """Damp the steps of a normal distribution's spread, which overfits before its mean does."""
    if not (isinstance(plan.objective, Normal) and isinstance(plan.leaves, NewtonLeaves)):
        return plan
    unit = float(np.exp(mean_and_log_deviation(targets)[1]))
    leaves = ScaledLeaves(NewtonLeaves(plan.leaves.penalty), units=(unit, 1.0))
    return replace(plan, objective=BalancedNormal(unit), leaves=leaves)


def _free_missing_branch(plan: TrainingPlan) -> TrainingPlan:
    """Exempt missing values from monotone constraints, since they have no place in an order."""
    features, monotone = plan.encoding.features, plan.tree.monotone
    if not any(each.column in monotone and each.info.missing_bin >= 0 for each in features):
        return plan
    return replace(plan, tree=replace(plan.tree, frees_missing=True))


def _keep_category_order(plan: TrainingPlan) -> TrainingPlan:
    """Cut an ordered categorical column in its order, in place of statistics, which ignore it."""
    encoding = plan.encoding

    def keeps_order(feature: LevelFeature) -> bool:
        is_one_hot = "one-hot" in plan.chosen and feature.column not in encoding.statistic_columns
        is_scale = 2 <= feature.n_levels <= MAX_ORDERED_LEVELS and not is_one_hot
        return is_scale or feature.column in plan.tree.monotone

    levels = {each.column: each for each in encoding.levels if keeps_order(each)}
    if not levels:
        return plan
    features = *(f for f in encoding.features if f.column not in levels), *levels.values()
    columns = tuple(column for column in encoding.statistic_columns if column not in levels)
    encoding = replace(encoding, features=features, statistic_columns=columns)
    return replace(plan, encoding=encoding)


def _sample_by_gradient(plan: TrainingPlan, n_rows: int) -> TrainingPlan:
    if n_rows < MIN_ROWS_TO_SAMPLE:
        return plan
    share = max(MIN_SAMPLE_SHARE, (SAMPLE_SHARE_ROWS / n_rows) ** SAMPLE_SHARE_POWER)
    reason = "this share of the rows, drawn by gradient, finds the splits; all rows fit the leaves"
    return replace(plan, sampler=GradientSampler(share)).with_choice("sample", share, reason)


def _guard_categories(plan: TrainingPlan) -> TrainingPlan:
    """Guard the categories against copies of rows, and prepare them for unseen ones."""
    has_categories = any(isinstance(each, CategoryFeature) for each in plan.encoding.features)
    if not (has_categories or plan.encoding.statistic_columns):
        return plan
    return replace(plan, encoding=replace(plan.encoding, is_guarded=True))


def _suit_statistics_to_loss(plan: TrainingPlan, targets: Targets) -> TrainingPlan:
    if not plan.encoding.statistic_columns:
        return plan
    statistics = choose_statistics(plan, targets)
    reason = "means of the loss's gradient, and counts, take its place"
    return _with_encoding(
        plan.with_choice("statistics", value=None, reason=reason),
        features=tuple(_restrict_sets(plan.encoding)),
        statistics=statistics,
        combination_statistics=tuple(each for each in statistics if each.output is None),
    )


def _use_out_of_fold(plan: TrainingPlan, has_times: bool) -> TrainingPlan:
    """Take statistics out of fold, so that each row reads most others and needs only one margin."""
    follows_time = has_times or plan.encoding.scheme == "time"
    return _with_encoding(plan, scheme="out_of_fold", follows_time=follows_time)


def _limit_own_branches(plan: TrainingPlan) -> TrainingPlan:
    """Let only the commonest categories take a branch of their own, as others seldom earn one."""
    if plan.encoding.n_own_branches <= N_OWN_BRANCHES:
        return plan
    return _with_encoding(plan, n_own_branches=N_OWN_BRANCHES)


def _allow_combinations(plan: TrainingPlan) -> TrainingPlan:
    if not plan.encoding.can_export_combinations:
        return plan
    return with_combination_size(plan, MAX_COMBINATION_SIZE, "combinations are chosen only once")


def with_combination_size(plan: TrainingPlan, size: int, reason: str) -> TrainingPlan:
    """Return the plan with combinations of at most `size` columns, and `reason` in its settings."""
    if not plan.encoding.statistic_columns or plan.encoding.max_combination_size == size:
        return plan
    return _with_encoding(plan.with_choice("combinations", size, reason), max_combination_size=size)


def _sample_combinations(plan: TrainingPlan) -> TrainingPlan:
    if plan.encoding.max_combination_size < 2:
        return plan
    return _with_encoding(
        plan,
        combinations_per_tree=COMBINATIONS_PER_TREE,
        combination_penalty=COMBINATION_PENALTY,
        combinations_grow_in_tree=False,
    )


def _drop_size_penalty(plan: TrainingPlan) -> TrainingPlan:
    if not (plan.encoding.statistic_columns and plan.encoding.size_penalty):
        return plan
    reason = "the number of combinations is fixed before training, which bounds the size"
    return _with_encoding(plan.with_choice("size penalty", 0.0, reason), size_penalty=0.0)


def _with_encoding(plan: TrainingPlan, **changes: Any) -> TrainingPlan:
    """Return the plan with these changes to its encoding, if any column has statistics."""
    if not plan.encoding.statistic_columns:
        return plan
    return replace(plan, encoding=replace(plan.encoding, **changes))


def _restrict_sets(encoding: EncodingSettings) -> Iterator[ColumnFeature]:
    """Yield the columns' own features, with the search for sets restricted beside statistics.

    A search among the sets of many categories overfits, but it alone can tell apart categories
    whose means the trees have used up. So it pays a penalty, and is open only near the root.
    """
    for feature in encoding.features:
        n_bins = feature.info.n_bins
        is_large = feature.info.kind == Kind.SETS and n_bins > MAX_FREE_SET_BINS
        if not (is_large and feature.column in encoding.statistic_columns):
            yield feature
        elif n_bins <= MAX_SET_BINS and isinstance(feature, CategoryFeature):
            yield replace(feature, penalty=SET_PENALTY_PER_BIN * n_bins, max_depth=MAX_SET_DEPTH)
