"""Trees grown from the sums of several runs of rows, against those grown on the rows themselves."""

from itertools import pairwise

import numpy as np
import pytest

from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.objectives.base import Derivatives
from ternplug.tree.grower import NextTree
from ternplug.tree.run_sums import RunSums
from ternplug.tree.sums_grower import SumsGrower
from tests.learner import Given, dataset, plan_for, store_for, with_options

N_ROWS = 20_000


class SumsInProcess:
    """`RowSums` whose runs are slices of one table."""

    most_threads, n_rows = 1, N_ROWS

    def __init__(self, bins, derivatives, first_blocks):
        self.bins, self.derivatives = bins, derivatives
        self.ends = [Blocks.of(N_ROWS).size * block for block in first_blocks] + [N_ROWS]

    def prepare(self, fit):
        self.runs = [
            RunSums(
                fit,
                bins=self.bins.take(np.arange(start, stop)),
                derivatives=Derivatives(*(each[:, start:stop].copy() for each in self.derivatives)),
                weights=np.ones(stop - start),
                first_row=start,
                n_table_rows=N_ROWS,
                workers=Workers(),
            )
            for start, stop in pairwise(self.ends)
        ]

    def __getattr__(self, question):
        return lambda *arguments: [getattr(run, question)(*arguments) for run in self.runs]


@pytest.mark.parametrize("first_blocks", [[0], [0, 1], [0, 2, 3]])
@pytest.mark.parametrize(
    ("growth", "arity", "n_outputs"),
    [("oblivious", "auto", 1), ("oblivious", 3, 2), ("depthwise", 3, 1), ("lossguide", 2, 2)],
)
def test_sums_of_any_runs_give_the_trees_of_rows_in_memory(first_blocks, growth, arity, n_outputs):
    rng = np.random.default_rng(0)
    x, noise = rng.integers(40, size=(3, N_ROWS)), rng.normal(size=(n_outputs, N_ROWS))
    columns = {"a": x[0], "b": np.where(x[1] < 4, np.nan, x[1]), "c": (x[2] % 9).astype(str)}
    gradient = noise + (abs(x[0] - 20) < 6) + np.sin(x[1] / 5) * (x[2] % 3)
    derivatives, data = Derivatives(gradient, 0.5 + rng.random(gradient.shape)), dataset(columns)
    shape = {"growth": growth, "depth": 4, "max_leaves": 9 if growth == "lossguide" else None}
    plan = plan_for(data, objective=Given(*derivatives), bias=np.zeros(n_outputs), tree=shape)
    plan = with_options(plan, data, arity=arity)
    assert plan.sampler is not None

    store = store_for(plan, data)
    in_memory = store.begin(plan, np.random.default_rng(1), Workers())
    in_memory.permutations[0].derive()
    from_sums = SumsGrower(
        sums=SumsInProcess(store.encoding.permutations[0], derivatives, first_blocks),
        features=store.encoding.features,
        settings=plan.growth,
        permutations=store.encoding.permutations,
        n_outputs=n_outputs,
        sample_weights=data.targets.weights,
        rng=np.random.default_rng(1),
        workers=Workers(),
    )

    next_tree = NextTree(permutation=0, outputs=slice(0, n_outputs), random_strength=1.0)
    for _ in range(3):  # Each tree has another sample of the rows.
        expected, grown = in_memory.grower.grow(next_tree), from_sums.grow(next_tree)
        assert len(expected.splits) > 1
        assert grown.splits.tolist() == expected.splits.tolist()
        assert grown.branches.tolist() == expected.branches.tolist()
