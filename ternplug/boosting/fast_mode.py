"""All that `mode="fast"` changes in a plan, as one table. It leaves alone whatever the user chose.

Before there is a plan, `Problem.needs_parity` frees an adapter from its host's known quirks.
`ternplug.boosting.scale` has then suited the plan to the size of the targets.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.statistic_recipe import choose_statistics
from ternplug.encoding.features import CategoryFeature, ColumnFeature, Kind
from ternplug.encoding.levels import LevelFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.objectives.normal import BalancedNormal, Normal, mean_and_log_deviation
from ternplug.plan import Choice, Setting, TrainingPlan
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

# A changed plan and the value to show for it, or None if the change does not apply.
_Outcome = tuple[TrainingPlan, Any] | None


class _Change(NamedTuple):
    name: str
    unless_chosen: Choice | None
    apply: Callable[[TrainingPlan], _Outcome]
    reason: str


def make_fast(plan: TrainingPlan) -> TrainingPlan:
    for name, choice, apply, reason in _CHANGES:
        if choice not in plan.chosen and (outcome := apply(plan)):
            plan = outcome[0].noting(Setting(name, outcome[1], "chosen", reason))
    return plan


def _search(plan: TrainingPlan) -> _Outcome:
    return replace(plan, tree=replace(plan.tree, exhaustive=False, quantised=True)), "quick"


def _score(plan: TrainingPlan) -> _Outcome:
    if plan.tree.is_newton:
        return None
    return replace(plan, tree=replace(plan.tree, score="NewtonL2")), "NewtonL2"


def _search_l2(plan: TrainingPlan) -> _Outcome:
    if plan.tree.score != "Cosine" or "score" in plan.chosen:
        return None
    penalty = replace(plan.tree.penalty, l2=SEARCH_L2 * plan.tree.penalty.l2)
    return replace(plan, tree=replace(plan.tree, penalty=penalty)), round(penalty.l2, 3)


def _noise(plan: TrainingPlan) -> _Outcome:
    """Noise slows a fit down, so one that is too short to overfit, or is constrained, gets less."""
    if plan.tree.score != "NewtonL2" or plan.quantiles:  # which are slow enough to converge
        return None
    strength = plan.tree.random_strength if "noise" in plan.chosen else 1.0
    most = MAX_OBLIVIOUS_NOISE if plan.tree.growth == "oblivious" else MAX_NOISE
    noise = min(most, NOISE_PER_TOTAL_RATE * plan.n_stages * plan.learning_rate)
    n_columns = len({*(f.column for f in plan.encoding.features), *plan.encoding.statistic_columns})
    noise *= max(1 - len(plan.tree.monotone) / max(n_columns, 1), 0)
    if not strength * noise:
        return None
    tree = replace(plan.tree, random_strength=strength, relative_noise=noise)
    return replace(plan, tree=tree), round(strength * noise, 3)


def _leaf_steps(plan: TrainingPlan) -> _Outcome:
    leaves = plan.leaves
    if not (isinstance(leaves, NewtonLeaves) and leaves.n_steps > 1):
        return None
    if plan.objective.is_ranking:  # a step moves a leaf's rivals too, so further ones overshoot
        return replace(plan, leaves=NewtonLeaves(leaves.penalty)), 1
    if not leaves.uses_hessian:
        return None
    if plan.tree.monotone:  # a constraint takes back part of each step, and one falls short
        return None
    if not plan.objective.is_pure:  # a hook is called only when its host would call it
        return replace(plan, leaves=replace(leaves, n_steps=1)), 1
    variance = _variance(plan.start_derivatives().gradient, plan.targets.weights)
    eased = EasedLeaves(leaves.penalty, leaves.n_steps, variance)
    return replace(plan, leaves=eased), f"1 to {leaves.n_steps}"


def _l2(plan: TrainingPlan) -> _Outcome:
    """Claims and costs vary far more than their hessians say, so `l2` rises with the dispersion."""
    leaves, weights = plan.leaves, plan.targets.weights
    if not (isinstance(leaves, NewtonLeaves) and leaves.uses_hessian and leaves.n_steps == 1):
        return None
    if not (plan.link == "exp" and plan.objective.has_noisy_hessian):
        return None
    means = np.atleast_1d(np.average(plan.targets.values, axis=0, weights=weights))
    if not (means > 0).all():
        return None
    gradient, hessian = plan.start_derivatives(np.log(means))
    variance = _variance(gradient, weights)
    l2, least = float(L2_PER_DISPERSION * variance / np.mean(hessian * weights)), leaves.penalty.l2
    if not l2 > least > 0:
        return None
    eased = EasedLeaves(replace(leaves.penalty, l2=l2), l2 / least, variance)
    penalty = replace(plan.tree.penalty, l2=l2) if plan.tree.is_newton else plan.tree.penalty
    tree = replace(plan.tree, penalty=penalty)
    return replace(plan, tree=tree, leaves=eased), f"{l2:.3g} to {least:.3g}"


def _variance(gradient: Floats, weights: Floats) -> float:
    """The mean square of the weighted gradient, once the best constant has centred it."""
    centred = gradient - np.average(gradient, axis=1, weights=weights, keepdims=True)
    return float(np.mean((centred * weights) ** 2)) or 1.0


def _quantile_leaves(plan: TrainingPlan) -> _Outcome:
    if not isinstance(plan.leaves, QuantileLeaves):
        return None
    return replace(plan, leaves=replace(plan.leaves, limits_small_leaves=True)), "limited"


def _quantile_order(plan: TrainingPlan) -> _Outcome:
    return (replace(plan, sorts_quantiles=True), "sorted") if plan.quantiles else None


def _balance(plan: TrainingPlan) -> _Outcome:
    if not (isinstance(plan.objective, Normal) and isinstance(plan.leaves, NewtonLeaves)):
        return None
    unit = float(np.exp(mean_and_log_deviation(plan.targets)[1]))
    leaves = ScaledLeaves(NewtonLeaves(plan.leaves.penalty), (unit, 1.0))
    return replace(plan, objective=BalancedNormal(unit), leaves=leaves), "balanced"


def _free_missing(plan: TrainingPlan) -> _Outcome:
    features, monotone = plan.encoding.features, plan.tree.monotone
    if not any(each.column in monotone and each.info.missing_bin >= 0 for each in features):
        return None
    return replace(plan, tree=replace(plan.tree, frees_missing=True)), "free"


def _levels(plan: TrainingPlan) -> _Outcome:
    """A statistic knows nothing of order, so such a column has none."""
    encoding = plan.encoding

    def keeps_order(feature: LevelFeature) -> bool:
        is_one_hot = "one-hot" in plan.chosen and feature.column not in encoding.statistic_columns
        is_scale = 2 <= feature.n_levels <= MAX_LEVELS and not is_one_hot
        return is_scale or feature.column in plan.tree.monotone

    if not (levels := {each.column: each for each in encoding.levels if keeps_order(each)}):
        return None
    features = *(f for f in encoding.features if f.column not in levels), *levels.values()
    columns = tuple(column for column in encoding.statistic_columns if column not in levels)
    encoding = replace(encoding, features=features, statistic_columns=columns)
    return replace(plan, encoding=encoding), list(levels)


def _sample(plan: TrainingPlan) -> _Outcome:
    if (n_rows := plan.n_rows) < MIN_ROWS_TO_SAMPLE:
        return None
    share = max(MIN_SAMPLE, (1000 / n_rows) ** 0.25)
    return replace(plan, sampler=GradientSampler(share)), round(share, 3)


def _guards(plan: TrainingPlan) -> _Outcome:
    has_categories = any(isinstance(each, CategoryFeature) for each in plan.encoding.features)
    if not (has_categories or plan.encoding.statistic_columns):
        return None
    return replace(plan, encoding=replace(plan.encoding, is_guarded=True)), "guarded"


def _statistics(plan: TrainingPlan) -> _Outcome:
    if not plan.encoding.statistic_columns:
        return None
    statistics = choose_statistics(plan)
    return _with_statistics(
        plan,
        "suited to the loss",
        features=tuple(_beside_statistics(plan.encoding)),
        statistics=statistics,
        combination_statistics=tuple(each for each in statistics if each.output is None),
    )


def _scheme(plan: TrainingPlan) -> _Outcome:
    return _with_statistics(plan, "out_of_fold", scheme="out_of_fold")


def _own_branches(plan: TrainingPlan) -> _Outcome:
    if plan.encoding.n_own_branches <= N_OWN_BRANCHES:
        return None
    return _with_statistics(plan, N_OWN_BRANCHES, n_own_branches=N_OWN_BRANCHES)


def _combination_size(plan: TrainingPlan) -> _Outcome:
    size = MAX_COMBINATION_SIZE
    if not plan.encoding.can_export_combinations or plan.encoding.max_combination_size == size:
        return None
    return _with_statistics(plan, size, max_combination_size=size)


def _combination_share(plan: TrainingPlan) -> _Outcome:
    if plan.encoding.max_combination_size < 2:
        return None
    return _with_statistics(
        plan,
        COMBINATIONS_PER_TREE,
        combinations_per_tree=COMBINATIONS_PER_TREE,
        combination_penalty=COMBINATION_PENALTY,
        combinations_grow_in_tree=False,
    )


def _size_penalty(plan: TrainingPlan) -> _Outcome:
    return _with_statistics(plan, 0.0, size_penalty=0.0) if plan.encoding.size_penalty else None


_CHANGES = (
    _Change("ordered columns", None, _levels, "these categories are cut in their order"),
    _Change("missing branch", None, _free_missing, "a missing value has no place in an order"),
    _Change("quantiles", None, _quantile_order, "so that predictions never cross"),
    _Change("split search", None, _search, "integer sums, and few pairs of cuts, are far quicker"),
    _Change("split l2", "l2", _search_l2, "the cosine, which is replaced, all but ignores l2"),
    _Change("split score", "score", _score, "hessians weigh leaves as the loss does"),
    _Change("split noise", None, _noise, "early trees that differ average out their errors"),
    _Change("leaf steps", "leaf steps", _leaf_steps, "as l2 over this, rising as the fit improves"),
    _Change("spread", "leaf steps", _balance, "its steps are damped, since it overfits first"),
    _Change("l2", "l2", _l2, "the target varies more than its loss assumes"),
    _Change("quantile leaves", None, _quantile_leaves, "one outlier must not set a small leaf"),
    _Change("row sample", "sample", _sample, "this share, drawn by gradient, finds the splits"),
    _Change("categories", None, _guards, "against copies of rows, and for unseen categories"),
    _Change("statistics", "statistics", _statistics, "they average what the loss asks of a row"),
    _Change("scheme", "permutations", _scheme, "each row reads most others, and needs one margin"),
    _Change("own branches", None, _own_branches, "rarer categories seldom earn a third branch"),
    _Change("combination size", "combinations", _combination_size, "from a pool chosen once"),
    _Change("combinations per tree", None, _combination_share, "a share of the pool is enough"),
    _Change("size penalty", "size penalty", _size_penalty, "the pool already bounds the size"),
)


def _with_statistics(plan: TrainingPlan, shown: Any, **changes: Any) -> _Outcome:
    """A change to the encoding, if any column has statistics."""
    if not plan.encoding.statistic_columns:
        return None
    return replace(plan, encoding=replace(plan.encoding, **changes)), shown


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
