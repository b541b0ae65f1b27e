"""The candidates of a portfolio. Each changes the fast mode's plan where the user set nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from ternplug.data.table import Table
from ternplug.encoding.features import CategoryFeature, ColumnFeature, Kind, NumericFeature
from ternplug.encoding.settings import EncodingSettings, Scheme
from ternplug.encoding.statistics import choose_borders
from ternplug.plan import Choice, TrainingPlan
from ternplug.tree.leaves import EasedLeaves, LeafMethod, NewtonLeaves
from ternplug.tree.path_leaves import PathLeaves
from ternplug.tree.sampling import BernoulliSampler
from ternplug.tree.settings import TreeSettings

COARSE_BORDERS, FINE_BORDERS = 24, 768  # the fine ones are beside the host's
MAX_ONE_HOT = 250  # categories
PATH_L2 = 4.0  # over the leaves' own, since each node of a path adds a step
DECAY = 0.01
MAX_OBLIVIOUS_LEVELS = 8  # binary ones, of a config whose own trees grow node by node
_MAX_SUMS_TO_GROW = 100_000  # in a node's histograms

Borders = Literal["host's", "coarse", "fine"]
Categories = Literal["as in fast", "one-hot", "no combinations", "ordered"]


class _Variation(NamedTuple):
    # "mixed" takes three branches wherever they gain at all, until the exported levels run out.
    shape: Literal["auto", "binary", "mixed"]
    more_levels: int = 0
    l2: float = 1.0  # a factor
    is_along_path: bool = False  # leaves are pulled towards their parents: see `PathLeaves`
    decay: float = 0.0
    columns_per_tree: float = 1.0  # a share
    columns_per_level: float = 1.0
    rows_per_tree: float = 1.0  # if below 1, a plain random share takes the place of the sample
    borders: Borders = "host's"
    categories: Categories = "as in fast"
    is_oblivious: bool = False  # even if the host's are not; deep ones would double the export


# In the order in which they are tried, which matters under a time limit.
_VARIATIONS = (
    _Variation("auto"),
    _Variation("binary", 2, is_along_path=True, decay=DECAY),
    _Variation("mixed", -1, l2=0.3, categories="one-hot"),
    _Variation(
        "auto", l2=0.4, decay=DECAY, columns_per_tree=0.6, categories="ordered", is_oblivious=True
    ),
    _Variation("binary", -3, l2=0.3, borders="fine", is_oblivious=True),
    _Variation("binary", 1, l2=0.15, columns_per_level=0.25),
    _Variation("auto", l2=0.5, is_along_path=True, decay=DECAY, borders="fine", is_oblivious=True),
    _Variation("mixed", -2, l2=0.2, categories="no combinations"),
    _Variation("binary", 2),
    _Variation("binary", l2=0.3, borders="coarse", categories="one-hot"),
    _Variation("mixed", -1, l2=5.0, columns_per_level=0.3, categories="ordered"),
    _Variation("auto", -1, rows_per_tree=0.35, is_oblivious=True),
)
# The choices of the user's that rule out a treatment of categories.
_RULED_OUT_BY: dict[Categories, set[Choice]] = {
    "as in fast": set(),
    "one-hot": {"one-hot", "sets", "statistics"},
    "no combinations": {"combinations"},
    "ordered": {"permutations"},
}


@dataclass(frozen=True, eq=False)
class Candidate:
    plan: TrainingPlan
    # Of the rows, for statistics. Two versions of one scheme differ by chance, which averages out.
    arrangement: tuple[Scheme, int]
    about: dict[str, object]  # for people


def make_candidates(plan: TrainingPlan, table: Table) -> list[Candidate]:
    """Where the user's settings leave two alike, they still differ by their seeds."""

    @cache
    def with_borders(feature: ColumnFeature, borders: Borders) -> ColumnFeature:
        return _with_borders(feature, borders, table)

    one_hot = {feature.column: feature for feature in _one_hot_features(plan, table)}
    candidates = []
    for number, recipe in enumerate(_within_choices(each, plan) for each in _VARIATIONS):
        tree, base = _shaped(plan.tree, recipe), plan.encoding
        features = tuple(with_borders(each, recipe.borders) for each in base.features)
        encoding = _with_categories(replace(base, features=features), recipe.categories, one_hot)
        leaves = (recipe.is_along_path and _along_path(plan.leaves)) or plan.leaves
        own = replace(
            plan,
            tree=replace(tree, penalty=tree.penalty.scaled(recipe.l2)),
            leaves=leaves.with_l2_scaled(recipe.l2),
            decay=recipe.decay,
            sampler=BernoulliSampler(share)
            if (share := recipe.rows_per_tree) < 1
            else plan.sampler,
            encoding=encoding,
            seed=plan.seed * len(_VARIATIONS) + number,
        )
        has_same_categories = all(
            getattr(encoding, name) == getattr(base, name)
            for name in ("statistic_columns", "max_combination_size", "scheme")
        )
        about: dict[str, object] = {
            "shape": _name_of_shape(tree),
            "growth": tree.growth,
            "depth": tree.depth,
            "l2_factor": recipe.l2,
            "leaves": "along the path" if isinstance(leaves, PathLeaves) else "as in fast",
            "decay": recipe.decay,
            "column_share": tree.features_per_tree * tree.features_per_level,
            "rows": "random" if recipe.rows_per_tree < 1 else "as in fast",
            "borders": "host's" if features == base.features else recipe.borders,
            "categories": "as in fast" if has_same_categories else recipe.categories,
        }
        version = number % 2 if encoding.scheme == "out_of_fold" else 0
        candidates.append(Candidate(own, (encoding.scheme, version), about))
    return candidates


def _within_choices(recipe: _Variation, plan: TrainingPlan) -> _Variation:
    """Under `arity=2`, binary trees with about as many leaves stand in for the mixed ones."""
    chosen, levels = plan.chosen, recipe.more_levels
    if plan.tree.arity == 2 and recipe.shape == "mixed":
        levels += 2
    elif plan.tree.arity == 3:
        levels = round(levels / 2)
    borders = recipe.borders
    if _is_wide(plan):
        levels, borders = min(levels, 0), "host's" if borders == "fine" else borders
    return _Variation(
        recipe.shape,
        0 if "depth" in chosen else levels,
        1.0 if "l2" in chosen else recipe.l2,
        recipe.is_along_path and not chosen & {"l2", "leaf steps"},
        0.0 if "decay" in chosen else recipe.decay,
        1.0 if "column sample" in chosen else recipe.columns_per_tree,
        1.0 if "column sample" in chosen else recipe.columns_per_level,
        1.0 if "sample" in chosen else recipe.rows_per_tree,
        "host's" if "borders" in chosen else borders,
        "as in fast" if chosen & _RULED_OUT_BY[recipe.categories] else recipe.categories,
        recipe.is_oblivious and _may_become_oblivious(plan),
    )


def _may_become_oblivious(plan: TrainingPlan) -> bool:
    """Unless they are already, or something was asked of each node."""
    tree = plan.tree
    has_limits = tree.max_leaves or tree.gamma or tree.features_per_node < 1
    is_shallow = 0 < tree.exported_depth <= MAX_OBLIVIOUS_LEVELS
    is_free = not (has_limits or tree.monotone or tree.interactions or "growth" in plan.chosen)
    return is_free and is_shallow and tree.growth != "oblivious"


def _along_path(leaves: LeafMethod) -> PathLeaves | None:
    """In place of Newton steps whose only penalty is `l2`, and no limit that leaves alone keep."""
    if not isinstance(leaves, NewtonLeaves | EasedLeaves):
        return None
    if not leaves.penalty.is_ridge or leaves.penalty.min_output_hessian:
        return None
    is_newton = isinstance(leaves, EasedLeaves) or leaves.uses_hessian
    return PathLeaves(PATH_L2 * leaves.penalty.l2) if is_newton and leaves.penalty.l2 else None


def _is_wide(plan: TrainingPlan) -> bool:
    """Two more levels, or fine borders, would make histograms that are large four times larger."""
    n_bins = sum(feature.info.n_bins for feature in plan.encoding.features)
    return n_bins * plan.outputs_per_tree > _MAX_SUMS_TO_GROW


def _shaped(tree: TreeSettings, recipe: _Variation) -> TreeSettings:
    tree = replace(
        tree,
        depth=tree.depth and max(tree.depth + recipe.more_levels, 1),
        features_per_tree=tree.features_per_tree * recipe.columns_per_tree,
        features_per_level=tree.features_per_level * recipe.columns_per_level,
    )
    if recipe.is_oblivious:  # a light leaf cannot bar its whole level, so it only gains nothing
        least = max(tree.penalty.min_hessian, tree.penalty.min_output_hessian)
        penalty = replace(tree.penalty, min_hessian=0.0, min_output_hessian=least)
        tree = replace(tree, growth="oblivious", penalty=penalty)
    if tree.arity != "auto" or recipe.shape == "auto":
        return tree
    if recipe.shape == "binary":
        return replace(tree, arity=2)
    prices = ("per_split", "per_node", "in_small_nodes", "per_search")
    free: dict = {f"third_branch_{name}": 0.0 for name in prices}
    return replace(tree, **free)


def _name_of_shape(tree: TreeSettings) -> str:
    if tree.arity != "auto":
        return "binary" if tree.arity == 2 else "ternary"
    if tree.third_branch_per_node:
        return "auto"
    has_room = tree.growth != "oblivious" or 2 * (tree.depth or 0) <= tree.max_exported_levels
    return "ternary" if has_room else "mixed"


def _with_borders(feature: ColumnFeature, borders: Borders, table: Table) -> ColumnFeature:
    if not isinstance(feature, NumericFeature) or len(own := feature.borders) < 2 * COARSE_BORDERS:
        return feature
    if borders == "coarse":  # an end may be the border of missing values
        kept = np.linspace(0, len(own) - 1, COARSE_BORDERS).round().astype(np.intp)
        return replace(feature, borders=own[kept])
    if borders == "fine":
        values = table.numbers(feature.column)
        more = choose_borders(values[np.abs(values) < 1e38], FINE_BORDERS, evenness=0.0)
        if len(more) > 1.25 * len(own):  # else the host's part nearly all values already
            return replace(feature, borders=np.union1d(own, more))
    return feature


def _one_hot_features(plan: TrainingPlan, table: Table) -> Iterator[CategoryFeature]:
    """For each column with statistics and few enough categories, what may replace them."""
    own = {each.column: each for each in plan.encoding.features if each.info.kind == Kind.SETS}
    for column in plan.encoding.statistic_columns:
        categories = table.categories(column)
        if len(keys := np.unique(categories.keys[categories.counts() > 0])) <= MAX_ONE_HOT:
            if isinstance(sets := own.get(column), CategoryFeature):
                yield replace(sets, max_set_size=None, penalty=0.0, max_depth=None)
            else:
                yield CategoryFeature(column, keys, allows_sets=False)


def _with_categories(
    encoding: EncodingSettings, categories: Categories, one_hot: dict[int, CategoryFeature]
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
