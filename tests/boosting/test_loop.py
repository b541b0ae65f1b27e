from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.boosting.booster import Booster
from ternplug.boosting.options import Options
from ternplug.compute.sizes import ROWS_PER_BLOCK
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import RelativeCount, TargetRate
from ternplug.model.predictor import Predictor
from ternplug.objectives import pointwise
from ternplug.objectives.softmax import Softmax
from ternplug.tree.sampling import BayesianSampler, GradientSampler
from tests.learner import Given, boost, column_features, dataset, plan_for, store_for, with_options


def mixed_rows(seed, n_rows, n_classes=2):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 30, n_rows).astype(float)
    codes = rng.geometric([[0.08], [0.3]], (2, n_rows))
    signal = np.sin(x / 4) + np.sin(codes[0] * codes[1]) + 2.0 * (codes[0] > 30)
    y = np.digitize(signal + rng.normal(0, 0.5, n_rows), np.linspace(0, 1, n_classes - 1))
    x[rng.random(n_rows) < 0.1] = np.nan
    labels = [[None if code == 2 else f"v{code}" for code in column] for column in codes]
    return dataset({"x": x, "a": labels[0], "b": labels[1]}, y, rng.uniform(0.5, 2, n_rows))


def full_plan(data, options, growth="oblivious", n_classes=2, **changes):
    """With every kind of feature and every source of randomness."""
    statistics = TargetRate(0.5, 1.0, 15, 1.0 * (data.targets.values > 0)), RelativeCount(0, 1, 15)
    features = column_features(data.table, max_set_size=None if growth == "oblivious" else 8)
    plan = plan_for(
        data,
        objective=pointwise.logistic() if n_classes == 2 else Softmax(),
        encoding=EncodingSettings(features, (1, 2), statistics, statistics, 2, n_permutations=3),
        tree={"growth": growth, "random_strength": 1.0, "features_per_level": 0.8},
        bias=np.zeros(1 if n_classes == 2 else n_classes),
        sampler=GradientSampler(0.7),
        learning_rate=0.3,
        **{"n_stages": 6} | changes,
    )
    return with_options(plan, data, **vars(options))


@given(
    st.integers(0, 1000),
    st.sampled_from([2, 3, "auto"]),
    st.sampled_from(["fast", "reference"]),
    st.sampled_from(["oblivious", "depthwise"]),
    st.sampled_from([(2, False), (3, False), (3, True)]),
)
def test_the_model_scores_an_eval_set_as_training_did(seed, arity, mode, growth, outputs):
    n_classes, tree_per_output = outputs
    train, new = mixed_rows(seed, 400, n_classes), mixed_rows(seed + 1, 200, n_classes)
    options = Options(arity=arity, mode=mode)
    plan = full_plan(train, options, growth, n_classes, tree_per_output=tree_per_output)
    booster = Booster(plan, store_for(plan, train, [new]), Workers())
    for _ in range(plan.n_stages):
        booster.add_stage(plan.learning_rate)
    margins = Predictor(boost(plan, train, (), None)).margins(new.table, 1)
    np.testing.assert_allclose(margins, booster.rows.evals[0].margin.T, atol=1e-12)


@pytest.mark.parametrize("n_stages", [1, 4])
def test_decay_shrinks_earlier_trees_and_not_the_start(n_stages):
    data = dataset({"x": [0.0, 0.0, 1.0, 1.0]}, [3, 3, 9, 9])
    plan = plan_for(data, l2=0.0, bias=np.ones(1), learning_rate=0.5, decay=0.4, n_stages=n_stages)
    added = np.zeros(4)
    for _ in range(n_stages):
        added *= np.exp(-0.4 * 0.5)
        added += 0.5 * (data.targets.values - 1 - added)
    margins = Predictor(boost(plan, data)).margins(data.table, 1)
    np.testing.assert_allclose(margins[:, 0], 1 + added)


@pytest.mark.parametrize("growth", ["oblivious", "lossguide"])
@pytest.mark.parametrize("mode", ["fast", "reference"])
def test_a_seed_gives_the_same_bits_at_any_thread_count(mode, growth, monkeypatch):
    monkeypatch.setattr("ternplug.compute.thread_count._count_cores", lambda: 5)
    data = mixed_rows(0, 2 * ROWS_PER_BLOCK + 77)

    def leaves(**changes):
        plan = full_plan(data, Options(mode=mode), growth, n_stages=3, **changes)
        return [tree.values.tobytes() for tree in boost(plan, data, (), None).trees]

    alone = leaves(max_threads=1)
    assert alone == leaves(max_threads=2) == leaves(max_threads=5)
    assert alone != leaves(seed=1)


def test_continuing_a_model_is_training_on():
    mixed = mixed_rows(0, 300)
    data = dataset({"x": mixed.table.numbers(0)}, mixed.targets.values)
    plan = plan_for(data, learning_rate=0.3, bias=np.array([0.4]), n_stages=3)
    whole = boost(replace(plan, n_stages=6), data, (), None)
    continued = boost(
        replace(plan, start=boost(plan, data, (), None), bias=np.zeros(1)), data, (), None
    )
    expected = Predictor(whole).margins(data.table, 1)
    np.testing.assert_allclose(Predictor(continued).margins(data.table, 1), expected)


def test_a_weight_is_that_many_copies_of_the_row():
    rng = np.random.default_rng(0)
    x, y, copies = rng.integers(0, 9, (2, 200)), rng.normal(size=200), rng.integers(0, 4, 200)
    weighted = dataset({"a": x[0], "b": x[1]}, y, copies.astype(float))
    repeated = dataset({"a": x[0].repeat(copies), "b": x[1].repeat(copies)}, y.repeat(copies))
    margins = [
        Predictor(boost(plan_for(data, n_stages=5, tree={"arity": 3}), data, (), None)).margins(
            weighted.table, 1
        )
        for data in (weighted, repeated)
    ]
    np.testing.assert_allclose(*margins, atol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_derivatives_that_are_not_finite_are_an_error_that_names_the_stage(bad):
    data = dataset({"x": [1.0, 2, 3]})
    plan = plan_for(data, objective=Given(np.array([1, bad, 1]), np.ones(3)))
    with pytest.raises(ValueError, match=r"at stage 0, .* not finite"):
        boost(plan, data, (), None)


def test_the_labels_of_rows_without_weight_change_nothing_in_fast_mode():
    data = mixed_rows(0, 500)
    weights = 1.0 * (np.arange(500) % 5 > 0)

    def leaves(hidden_label):
        targets = Targets(np.where(weights, data.targets.values, hidden_label), weights)
        rows = replace(data, targets=targets)
        return [t.values.tolist() for t in boost(full_plan(rows, Options()), rows, (), None).trees]

    assert leaves(0.0) == leaves(1.0)


def test_sampling_weights_may_span_the_whole_range_of_float32():
    data = mixed_rows(0, 20_000)
    ensemble = boost(plan_for(data, sampler=BayesianSampler(10.0), n_stages=3), data, (), None)
    assert [len(tree.splits) > 0 for tree in ensemble.trees] == [True] * 3
