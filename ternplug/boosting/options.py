"""The user's own options, and what they change in a host's plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from ternplug.boosting.fast_mode import make_fast, with_combination_size
from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.scale import suit_scale
from ternplug.boosting.tuning import (
    AUTO_EXPORTED_LEVELS,
    AUTO_EXTRA_EXPORTED_LEVELS,
    THIRD_BRANCH_IN_SMALL_NODES,
    THIRD_BRANCH_PER_NODE,
    THIRD_BRANCH_PER_SEARCH,
    THIRD_BRANCH_ROWS_PER_PRICE,
    THIRD_BRANCH_SMALL_TABLE_ROWS,
)
from ternplug.data.schema import Schema
from ternplug.encoding.settings import Scheme
from ternplug.errors import warn
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS
from ternplug.plan import TrainingPlan
from ternplug.tree.settings import Arity, Score, TreeSettings

# With the rare categories and the rest, these make 16 groups of 16 bins, which fill a byte.
_REFERENCE_OWN_BRANCHES = 14

Mode = Literal["fast", "reference", "best", "additive"]
Shape = Literal["rising", "falling", "valley", "peak"]


@dataclass(frozen=True)
class Options:
    """The options of `ternplug.wrap`, whose docstring explains them."""

    arity: Arity = "auto"
    levels: Literal["round", "floor"] | int = "round"
    mode: Mode = "fast"
    split_score: Score | None = None
    gamma: float | None = None
    scheme: Scheme | None = None
    missing_values: Any = None
    holdout: float | None = None
    time_limit: float | None = None
    pairs: int = 0
    max_bands: int | None = None
    shapes: Mapping[str | int, Shape] | None = None

    def __post_init__(self) -> None:
        _check_among("arity", self.arity, (2, 3, "auto"))
        _check_among("mode", self.mode, get_args(Mode))
        _check_among("split_score", self.split_score, (None, *get_args(Score)))
        _check_among("scheme", self.scheme, (None, *get_args(Scheme)))
        if not (_is_number(self.levels, Integral) and int(self.levels) >= 1):
            _check_among("levels", self.levels, ("round", "floor"), " or a positive integer")
        if self.gamma is not None and not (
            _is_number(self.gamma, Real) and 0 <= self.gamma < math.inf
        ):
            raise ValueError(f"gamma must be None or a finite number from 0, not {self.gamma!r}")
        share, limit = self.holdout, self.time_limit
        if share is not None and not (_is_number(share, Real) and 0 <= share < 1):
            raise ValueError(f"holdout must be None or a share below 1, not {share!r}")
        if limit is not None and not (_is_number(limit, Real) and limit > 0):
            raise ValueError(f"time_limit must be None or seconds above 0, not {limit!r}")
        self._check_additive()

    @property
    def has_folds(self) -> bool:
        """Whether the fit stops on folds of its own, and only reports on eval sets."""
        return self.mode in ("best", "additive")

    def _check_additive(self) -> None:
        if not (_is_number(self.pairs, Integral) and self.pairs >= 0):
            raise ValueError(f"pairs must be a whole number from 0, not {self.pairs!r}")
        most = self.max_bands
        if most is not None and not (_is_number(most, Integral) and most >= 2):
            raise ValueError(f"max_bands must be None or a whole number from 2, not {most!r}")
        if not isinstance(self.shapes, Mapping | None):
            raise ValueError(f"shapes must be a dict from columns to shapes, not {self.shapes!r}")
        for column, shape in (self.shapes or {}).items():
            _check_among(f"shapes[{column!r}]", shape, get_args(Shape))
        given = [name for name in ("pairs", "max_bands", "shapes") if getattr(self, name)]
        if given and self.mode != "additive":
            raise ValueError(f"{given[0]} needs mode='additive'")
        if self.mode == "additive" and not isinstance(self.levels, str):
            raise ValueError(
                "levels has no meaning with mode='additive'; for interactions, give pairs"
            )

    def given_depth(self, tree: TreeSettings) -> int | None:
        """Return the depth that the user asked for, through `levels` or the host's config."""
        return tree.depth if isinstance(self.levels, str) else int(self.levels)


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _check_among(name: str, value: Any, allowed: tuple[Any, ...], others: str = "") -> None:
    if not (isinstance(value, str | Integral | None) and value in allowed):
        listed = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be one of {listed}{others}, not {value!r}")


def apply_options(plan: TrainingPlan, options: Options, train: TrainingSet) -> TrainingPlan:
    """Return the plan to train, from one that describes the host's own method."""
    if options.mode == "reference" and options.arity == 2 and plan.parity_obstacles:
        warn(
            "predictions will agree with the host's only statistically, because of "
            + ", ".join(plan.parity_obstacles)
        )
    plan = _without_calendar_of_constrained_dates(plan, train.rows.table.schema)
    chosen = set(plan.chosen)
    are_stumps = options.given_depth(plan.tree) == 1 or plan.tree.max_leaves == 2
    if options.mode != "reference" and are_stumps:
        # A host combines a column only with those above it in the tree, so its stumps are additive.
        plan = with_combination_size(plan, size=1, reason="a tree of one split reads one column")
        chosen.add("combinations")
    encoding = replace(
        plan.encoding,
        scheme=options.scheme or plan.encoding.scheme,
        n_own_branches=0 if options.arity == 2 else _REFERENCE_OWN_BRANCHES,
    )
    if options.split_score:
        chosen.add("score")
        plan = plan.with_choice("score", options.split_score, "split_score sets it")
    if options.gamma:
        # A thinner sample inflates gains, so gamma would prune less.
        chosen.add("sample")
    if not isinstance(options.levels, str):
        chosen.add("depth")
        plan = plan.with_choice("depth", int(options.levels), "levels sets it")
    if options.scheme:
        chosen.add("permutations")
    plan = replace(
        plan,
        tree=_shape_trees(plan.tree, options, train.n_rows),
        encoding=encoding,
        chosen=frozenset(chosen),
    )
    return plan if options.mode == "reference" else make_fast(suit_scale(plan, train), train)


def _without_calendar_of_constrained_dates(plan: TrainingPlan, schema: Schema) -> TrainingPlan:
    """Leave a date with a monotone constraint only its elapsed time, as other parts go round."""
    constrained, sources = plan.tree.monotone, schema.sources
    features = tuple(
        feature
        for feature in plan.encoding.features
        if feature.column in constrained or sources[feature.column] not in constrained
    )
    return replace(plan, encoding=replace(plan.encoding, features=features))


def _shape_trees(tree: TreeSettings, options: Options, n_rows: int) -> TreeSettings:
    """Return the settings with the options' arity, depth, score and prices of a split."""
    depth = options.given_depth(tree)
    if isinstance(options.levels, str) and options.arity == 3 and depth:
        depth = ternary_depth(depth, options.levels)
    is_auto = options.arity == "auto"
    per_split = min(
        (THIRD_BRANCH_SMALL_TABLE_ROWS / n_rows) ** 2, n_rows / THIRD_BRANCH_ROWS_PER_PRICE
    )
    auto_levels = max(AUTO_EXPORTED_LEVELS, (depth or 0) + AUTO_EXTRA_EXPORTED_LEVELS)
    budget = auto_levels if is_auto else MAX_EXPORTED_LEVELS
    return replace(
        tree,
        arity=options.arity,
        depth=depth,
        max_exported_levels=min(budget, MAX_EXPORTED_LEVELS),
        third_branch_per_split=per_split if is_auto else 0.0,
        third_branch_per_node=THIRD_BRANCH_PER_NODE if is_auto else 0.0,
        third_branch_in_small_nodes=THIRD_BRANCH_IN_SMALL_NODES if is_auto else 0.0,
        third_branch_per_search=THIRD_BRANCH_PER_SEARCH if is_auto else 0.0,
        score=options.split_score or tree.score,
        gamma=tree.gamma if options.gamma is None else float(options.gamma),
    )


def ternary_depth(binary_depth: int, rule: Literal["round", "floor"]) -> int:
    """Return the number of ternary levels that give about as many leaves as the binary ones."""
    exact = binary_depth * math.log(2, 3)
    return max(1, round(exact) if rule == "round" else math.floor(exact))
