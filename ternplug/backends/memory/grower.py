"""Growing trees on rows in memory."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import Blocks, rows_per_task, shortened, total
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature
from ternplug.objectives.base import Derivatives
from ternplug.tree import state, steps
from ternplug.tree.grower import GrowthSettings, NextTree, TreeSearch
from ternplug.tree.leaf_problem import sum_squares
from ternplug.tree.structure import Structure

AfterStep = Callable[[state.Workspace, int], None]


class MemoryGrower:
    """A `Grower` whose search reads the rows itself, so that a small tree is one compiled call."""

    def __init__(
        self,
        *,
        features: Sequence[Feature],
        settings: GrowthSettings,
        permutations: Sequence[BinnedRows],
        derivatives: Derivatives,
        weights: Floats,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        """Set up the search on the rows of the permutations.

        `derivatives` holds the outputs of each permutation in turn, and each stage rewrites it.
        """
        rows = state.Rows(
            bins=permutations[0],
            first_row=0,
            n_rows=len(weights),
            per_block=rows_per_task(len(weights)),
            gradients=derivatives.gradient,
            hessians=derivatives.hessian,
            weights=shortened(weights),
            mean_weight=float(weights.mean()),
        )
        self.search = TreeSearch(
            features=features,
            settings=settings,
            permutations=permutations,
            rows=rows,
            rng=rng,
            workers=workers,
        )

    def grow(self, next_tree: NextTree, after_step: AfterStep | None = None) -> Structure:
        """Grow a tree. `after_step(workspace, step)` sees each step, and changes no result."""
        take_all_steps = partial(self._take_all_steps, after_step)
        return self.search.grow(
            next_tree, sum_squares=self._sum_squares, take_all_steps=take_all_steps
        )

    def _sum_squares(self, outputs: slice) -> Floats:
        rows = self.search.rows
        return total(sum_squares(rows.gradients[outputs], Blocks.of(rows.n_rows)))

    def _take_all_steps(self, after_step: AfterStep | None) -> int:
        pauses = self.search.is_long or after_step is not None
        step = steps.START
        while step < steps.DONE:
            step = self.search.take_steps(with_helpers=True, pauses=pauses)
            if after_step is not None:
                after_step(self.search.space, step)
        return step
