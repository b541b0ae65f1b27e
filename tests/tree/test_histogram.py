"""What the steps leave in the workspace, against plain sums over the rows."""

import numpy as np
import pytest

from ternplug.tree import steps
from ternplug.tree.sampling import BayesianSampler, BernoulliSampler
from tests.learner import dataset, dense_bins, grower_for

N_ROWS = 33_000


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    sizes = [2, 5, 256, 257, 700, *[9] * 8]  # narrow and wide, in several groups
    columns = {f"x{i}": rng.integers(size, size=N_ROWS) for i, size in enumerate(sizes)}
    data = dataset(columns, weights=rng.choice([0, 0.5, 2], N_ROWS))
    gradient = rng.normal(size=N_ROWS) + sum(np.sin(column) for column in columns.values())
    return data, gradient, rng.uniform(0.1, 1, N_ROWS)


@pytest.mark.parametrize("growth", ["oblivious", "depthwise", "lossguide"])
@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize("sampler", [BernoulliSampler(0.6), BayesianSampler(1.0)])
def test_each_open_node_holds_the_sums_of_its_own_rows(case, growth, quantised, sampler):
    data, gradient, hessian = case
    limit = 7 if growth == "lossguide" else None
    settings = {"growth": growth, "arity": 3, "quantised": quantised, "max_leaves": limit}
    grow, bins = grower_for(data, gradient, hessian, tree=settings, sampler=sampler)
    checked, all_bins = [], dense_bins(bins)

    def check(space, step):
        sample, nodes = space.sample, space.nodes
        for node in nodes.open[: space.tree[0].n_open] if step == steps.FIND else ():
            own = np.concatenate([nodes.indices[a:b] for a, b in nodes.slices[:, node]])
            rows = sample.rows[own]
            assert (np.diff(rows.astype(int)) > 0).all()
            factors = sample.factors[rows] * (data.targets.weights[rows] > 0)
            for index, feature in enumerate(space.search.features):
                entries = nodes.histograms[nodes.table[node].slot, :, feature.offset :]
                entries = entries[:, : feature.n_bins]
                sums = np.divmod(entries[0], 1 << 32) if quantised else entries[:2]
                for found, unit, values in zip(
                    sums, sample.units, (gradient, hessian), strict=False
                ):
                    expected = np.bincount(
                        all_bins[index][rows], values[rows] * factors, len(found)
                    )
                    np.testing.assert_allclose(
                        found * unit, expected, atol=0.02 if quantised else 1e-8
                    )
            checked.append(node)

    grow(after_step=check)
    assert len(checked) > 4


@pytest.mark.parametrize("growth", ["oblivious", "depthwise"])
def test_step_by_step_gives_the_tree_of_one_call_even_if_the_workspace_must_grow(case, growth):
    settings = {"growth": growth, "depth": 10, "arity": "auto", "quantised": True}
    seen = []
    whole = grower_for(*case, tree=settings)[0]()
    stepwise = grower_for(*case, tree=settings)[0](after_step=lambda _, step: seen.append(step))
    assert {steps.TOO_FEW_NODES, steps.TOO_FEW_SLOTS} <= set(seen)
    assert whole.splits.tobytes() == stepwise.splits.tobytes()
    np.testing.assert_array_equal(whole.branches, stepwise.branches)
