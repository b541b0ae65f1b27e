"""Boosting small trees on folds until they stop gaining, and the fits that make up the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ternplug.additive.tuning import MAX_TREES, TREES_PER_ROUND
from ternplug.arrays import Floats, Ints
from ternplug.backends.memory.store import MemoryStore
from ternplug.boosting.booster import Booster, GrownTree
from ternplug.boosting.folds import TrialFold
from ternplug.boosting.held_out import FoldStore, HeldOutFit
from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.tuning import PilotEffort
from ternplug.compute.workers import Workers
from ternplug.encoding.features import Feature
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.tree.leaves import EasedLeaves, NewtonLeaves


class FoldFit(NamedTuple):
    """The trees of one fit at its best, with the features that they read."""

    features: Sequence[Feature]
    trees: Sequence[GrownTree]
    # These are the margins of the rows that it trained on, and of those that it held out.
    margins: tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class Folds:
    """The training rows with their folds, and all else that fitting on them needs."""

    train: TrainingSet
    folds: Sequence[TrialFold]
    # Folds in time leave out the latest rows, so the model is then a further fit on all.
    follows_time: bool
    workers: Workers
    deadline: Deadline
    on_round: Callable[[], object]

    @property
    def sides(self) -> list[tuple[Ints, ...]]:
        """For each fit, the positions of the rows that it trains on, and of any held out."""
        whole = [(np.arange(self.train.n_rows),)] if self.follows_time else []
        return [*self.folds, *whole]

    @property
    def members(self) -> slice:
        """The fits whose mean is the model."""
        return slice(-1, None) if self.follows_time else slice(None)

    def fit(
        self, plan: TrainingPlan, stores: Sequence[MemoryStore], effort: PilotEffort
    ) -> list[FoldFit]:
        """Train on a store for each of `sides`, up to the round with the least held-out loss."""
        if "learning rate" in plan.chosen:
            effort = effort._replace(rate_range=(plan.learning_rate,) * 2)
        held_out = [self.train.targets.take(fold.held_out) for fold in self.folds]
        judged = HeldOutFit(plan, list(map(FoldStore, stores, held_out)), effort, self.workers)
        further = [Booster(plan, store, self.workers) for store in stores[len(held_out) :]]
        boosters = [*judged.boosters, *further]

        def state() -> list[FoldFit]:
            return [
                FoldFit(
                    store.encoding.features,
                    booster.grown[:],
                    tuple(
                        each.margin.copy()
                        for each in (booster.rows.permutations[-1], *booster.rows.evals)
                    ),
                )
                for store, booster in zip(stores, boosters, strict=True)
            ]

        judged.add_stages(0)
        best = state()
        while (n_left := plan.n_stages - boosters[0].n_stages) > 0 and not judged.has_passed_best:
            before, n_trees = judged.total_rate, min(TREES_PER_ROUND, n_left)
            judged.add_stages(n_trees)
            for booster, _ in product(further, range(n_trees)):
                booster.add_planned_stage((judged.total_rate - before) / n_trees)
            if judged.best_total == judged.total_rate:
                best = state()
            self.on_round()
            if not self.deadline.allows():
                break
        return best


def small_trees(plan: TrainingPlan, depth: int, noise: float, **changes: Any) -> TrainingPlan:
    """Return the plan with trees of this depth, each of whose nodes has its own split."""
    tree = replace(
        plan.tree,
        growth="depthwise",
        depth=depth,
        max_leaves=None,
        random_strength=plan.tree.random_strength if "noise" in plan.chosen else 1.0,
        relative_noise=noise,
        **changes,
    )
    # A number of trees from the user counts for each column, as one stump does so little.
    n_columns = len({*(f.column for f in plan.encoding.features), *plan.encoding.statistic_columns})
    n_stages = plan.n_stages * max(n_columns, 1) if "stages" in plan.chosen else MAX_TREES
    # The leaves of so small a tree are large, and need no easing of their `l2`.
    leaves = (
        NewtonLeaves(plan.leaves.penalty) if isinstance(plan.leaves, EasedLeaves) else plan.leaves
    )
    return replace(plan, tree=tree, leaves=leaves, n_stages=n_stages)
