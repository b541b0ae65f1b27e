"""What a plan takes from CatBoost: defaults, borders, weights and constraints."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool

import ternplug
from ternplug.data.table import Targets
from ternplug.reading.problems import read_problem
from ternplug.tree.sampling import BayesianSampler, BernoulliSampler, GradientSampler
from ternplug_catboost import HOST
from ternplug_catboost.config import borders
from tests.catboost.training import (
    CATEGORICAL,
    DETERMINISTIC,
    QUIET,
    assert_same_margins,
    fit_both,
    generated,
    plan_of,
)
from tests.learner import with_options

X, Y = generated()
FEW_TREES = DETERMINISTIC | {"iterations": 8, "learning_rate": 0.3, "depth": 3}


class StopAtOnce:
    def after_iteration(self, info):
        return False


@pytest.mark.parametrize("extra", [None, "eval_set", "baseline"])
@pytest.mark.parametrize(
    ("target", "n_rows", "n_columns", "parameters"),
    [
        ("binary", 3000, 0, {}),
        ("binary", 99, 0, {"n_estimators": 199}),
        ("binary", 100, 20, {"num_trees": 199}),
        ("binary", 500, 0, {"reg_lambda": 5, "grow_policy": "Lossguide"}),
        ("binary", 500, 0, {"boost_from_average": False, "one_hot_max_size": 5}),
        ("binary", 500, 0, {"use_best_model": False}),
        ("classes", 700, 0, {}),
        ("number", 2000, 0, {"iterations": 5000}),
        ("positive", 500, 0, {"loss_function": "Poisson"}),
    ],
    ids=str,
)
def test_hidden_defaults_are_those_of_a_real_fit(target, n_rows, n_columns, parameters, extra):
    X, y = generated(n_rows, target=target)
    X = X.assign(**{f"copy {index}": X["age"] for index in range(n_columns)})
    kind = CatBoostClassifier if target in ("binary", "classes") else CatBoostRegressor
    extras = {"eval_set": (X, y), "baseline": np.zeros((n_rows, 3 if target == "classes" else 1))}
    arguments = {"cat_features": CATEGORICAL} | ({extra: extras[extra]} if extra else {})
    host = kind(**parameters, **QUIET)
    plan = plan_of(host, X, y, **arguments)
    real = host.fit(X, y, callbacks=[StopAtOnce()], **arguments).get_all_params()
    assert plan.learning_rate == np.float32(real["learning_rate"])
    assert plan.n_stages == real["iterations"]
    assert plan.leaves.n_steps == real["leaf_estimation_iterations"]
    assert plan.encoding.max_combination_size == real["max_ctr_complexity"]
    assert plan.new_monitor(Targets(np.zeros(1), np.ones(1))).keeps_best == real["use_best_model"]
    assert getattr(plan.sampler, "share", 1) == real.get("subsample", 1)
    np.testing.assert_array_equal(plan.bias, host.get_scale_and_bias()[1])


@pytest.mark.parametrize(
    ("parameters", "sampler"),
    [
        ({"bootstrap_type": "No"}, None),
        ({"subsample": 0.5, "mvs_reg": 2}, GradientSampler(0.5, 2)),
        ({"bootstrap_type": "Bernoulli", "subsample": 0.25}, BernoulliSampler(0.25)),
        ({"subsample": 0.001}, GradientSampler(0.001)),
        ({"bootstrap_type": "Bayesian"}, BayesianSampler(1)),
        ({"bootstrap_type": "Bayesian", "bagging_temperature": 0}, None),
    ],
)
def test_bootstrap_types(parameters, sampler):
    assert plan_of(CatBoostClassifier(**parameters), X, Y).sampler == sampler


@pytest.mark.parametrize(
    "parameters",
    [{}, {"subsample": 0.8}, {"bootstrap_type": "No"}, {"mvs_reg": 1}, {"min_data_in_leaf": 5}],
)
def test_the_fast_mode_thins_the_sample_unless_the_config_speaks_of_it(parameters):
    rows = np.arange(16_000)
    problem = read_problem(
        HOST, HOST.read_fit_call(CatBoostRegressor(**parameters), rows[:, None], rows)
    )
    plan = HOST.plan(problem)
    expected = plan.sampler if parameters else GradientSampler(0.5)
    assert with_options(plan, problem.train).sampler == expected
    assert with_options(plan, problem.train, mode="reference").sampler == plan.sampler
    assert with_options(plan, problem.train, gamma=3).sampler == plan.sampler


def awkward_numbers(n_rows=1500):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "normal": normal,
            "gaps": np.where(normal > 1, np.nan, rng.gamma(1.0, size=n_rows)),
            "mostly zero": np.where(normal > 1.5, normal, 0.0),
            "few": rng.integers(-2, 3, n_rows),
            "constant": 1.0,
            "constant with gaps": np.where(normal > 0, np.nan, 1.0),
            "empty": np.nan,
            "huge": normal * 1e37,
            "infinite": np.where(abs(normal) > 2, np.sign(normal) * np.inf, normal),
        }
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"border_count": 1},
        {"max_bin": 16, "nan_mode": "Max"},
        {"per_float_feature_quantization": ["1:border_count=9,nan_mode=Max", "3:border_count=2"]},
        *(
            {"border_count": 20, "feature_border_type": kind}
            for kind in ("Median", "MinEntropy", "MaxLogSum", "UniformAndQuantiles", "Uniform")
        ),
    ],
    ids=str,
)
def test_borders_are_those_of_a_real_fit(parameters, tmp_path):
    X = awkward_numbers()
    pool = Pool(X)
    pool.quantize(**parameters)
    pool.save_quantization_borders(str(tmp_path / "host.tsv"))
    host = CatBoostRegressor(**parameters, output_borders=str(tmp_path / "ours.tsv"))
    plan = plan_of(host, X, X["normal"])
    expected, written = (
        pd.read_csv(tmp_path / name, sep="\t", names=["column", "border", "nan_mode"])
        for name in ("host.tsv", "ours.tsv")
    )
    expected = expected.dropna(subset="border", ignore_index=True)
    pd.testing.assert_frame_equal(written, expected, rtol=1e-9)
    for feature in plan.encoding.features:
        own = expected["border"][expected["column"] == feature.column]
        np.testing.assert_array_equal(feature.borders, own.astype(np.float32))


def test_a_columns_own_quantization_counts_categorical_columns():
    host = CatBoostClassifier(**FEW_TREES, per_float_feature_quantization=["2:border_count=3"])
    assert_same_margins(*fit_both(host, X, Y, cat_features=CATEGORICAL), X)


def test_input_borders(tmp_path):
    (path := tmp_path / "borders.tsv").write_text("0\t-0.5\n0\t0.25\n0\t1\n")
    host = CatBoostClassifier(**FEW_TREES, input_borders=str(path))
    complete = X.drop(columns="debt")
    assert_same_margins(*fit_both(host, complete, Y, cat_features=CATEGORICAL), complete)
    path.write_text("1\t0.5\n")
    with pytest.raises(ternplug.UnsupportedConfigError, match="column 1 is not a numeric"):
        plan_of(host, X, Y)


def test_a_long_column_is_sampled_but_its_one_gap_is_not_missed(monkeypatch):
    monkeypatch.setattr(borders, "MAX_ROWS", 500)
    values = np.append(np.nan, np.arange(20_000.0))
    plan = plan_of(CatBoostRegressor(border_count=4), values[:, None], np.arange(len(values)))
    (feature,) = plan.encoding.features
    assert feature.borders[0] == -borders.LARGEST
    np.testing.assert_allclose(feature.borders[1:], [5_000, 10_000, 15_000], atol=1500)
    assert "rows=20001" in plan.parity_obstacles


def test_thinning_a_long_column_keeps_its_quantiles_and_its_rare_values(monkeypatch):
    monkeypatch.setattr(borders, "MAX_ROWS", 19_999)
    rows = np.arange(20_000.0)
    table = np.column_stack([rows, np.maximum(rows - 19_991, 0) // 2])
    even, rare = plan_of(CatBoostRegressor(border_count=7), table, rows).encoding.features
    np.testing.assert_allclose(even.borders, 2500 * np.arange(1, 8), atol=100)
    assert rare.borders.tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("labels", "parameters"),
    [
        ([0, 1], {"class_weights": [1, 3]}),
        ([0, 1], {"class_weights": {0: 0.5, 1: 3}}),
        ([0, 1], {"class_weights": {1: 3, 0: 1}}),
        ([0, 1], {"scale_pos_weight": 3}),
        (["yes", "no"], {"class_names": ["yes", "no"], "class_weights": {"no": 3, "yes": 1}}),
        (["b", "c", "a"], {"class_weights": {"c": 1, "a": 3, "b": 2}}),
        (["b", "c", "a"], {"auto_class_weights": "Balanced"}),
        ([0, 1, 2], {"classes_count": 3, "class_weights": (1, 2, 3)}),
    ],
    ids=str,
)
def test_classes_and_their_weights(labels, parameters):
    X, y = generated(target="binary" if len(labels) == 2 else "classes")
    estimator = CatBoostClassifier(**FEW_TREES, **parameters)
    host, ours = fit_both(estimator, X, np.array(labels)[y], cat_features=CATEGORICAL)
    assert ours.classes_.tolist() == host.classes_.tolist()
    assert_same_margins(host, ours, X)


def test_class_weights_from_json_match_numeric_labels():
    host = CatBoostClassifier(class_weights={"0": 1, "1": 4})
    np.testing.assert_array_equal(
        plan_of(host, X, Y).prepare(Targets(1.0 * Y, np.ones(len(Y)))).weights, 1 + 3 * Y
    )


def test_target_border():
    X, y = generated(target="number")
    host = CatBoostClassifier(**FEW_TREES, target_border=0.7)
    assert_same_margins(*fit_both(host, X, y, cat_features=CATEGORICAL, eval_set=(X, y)), X)


@pytest.mark.parametrize("target", ["binary", "classes"])
def test_baseline(target):
    X, y = generated(target=target, categorical=False)
    baseline = np.random.default_rng(0).normal(size=(len(y), 3 if target == "classes" else 1))
    host = CatBoostClassifier(**FEW_TREES)
    assert_same_margins(*fit_both(host, X, y, baseline=baseline.astype(np.float32)), X)


def test_init_model():
    X, y = generated(target="number", categorical=False)
    start = CatBoostRegressor(**FEW_TREES).fit(X, y)
    assert_same_margins(*fit_both(CatBoostRegressor(**FEW_TREES), X, y, init_model=start), X)


@pytest.mark.parametrize("ignored", [[0, 1], ["age", "shop"], np.array([0, 1])], ids=str)
def test_ignored_features(ignored):
    host = CatBoostClassifier(**FEW_TREES, ignored_features=ignored)
    host, ours = fit_both(host, X, Y, cat_features=CATEGORICAL)
    assert_same_margins(host, ours, X)
    assert not ours.feature_importances_[:2].any()


@pytest.mark.parametrize(
    "constraints",
    [
        [-1, 0, 0, 0, 1],
        (-1, 0, 0, 0, 1),
        np.array([-1, 0, 0, 0, 1]),
        "(-1,0,0,0,1)",
        "0:-1,4:1",
        "age:-1,visits:1",
        {"age": -1, "visits": 1},
        {0: -1, 4: 1},
    ],
    ids=str,
)
def test_spellings_of_monotone_constraints(constraints):
    host = CatBoostClassifier(monotone_constraints=constraints)
    assert plan_of(host, X, Y).tree.monotone == {0: -1, 4: 1}


@pytest.mark.parametrize(
    "constraints", [[1, 0, 0, 0, 0, -1], "(1, 0,0,0,0,-1)", "0:1, 5:-1", {5: 1}, {"5": 1}], ids=str
)
def test_a_constraint_past_the_last_column_is_refused(constraints):
    with pytest.raises(ternplug.UnsupportedConfigError, match="column 5, which is not among the 5"):
        plan_of(CatBoostClassifier(monotone_constraints=constraints), X, Y)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_a_depth_of_zero_is_not_taken_for_no_limit(policy):
    with pytest.raises(ternplug.UnsupportedConfigError, match="depth=0"):
        plan_of(CatBoostClassifier(depth=0, grow_policy=policy), X, Y)


def test_monotone_constraints_hold_in_the_export():
    y = np.sin(2 * X["age"]) + 0.5 * X["age"] + Y
    host = CatBoostRegressor(20, 0.3, 4, monotone_constraints={"age": 1}, **QUIET)
    model = ternplug.wrap(host, arity=3).fit(X, y)
    sweep = X.loc[np.repeat(range(20), 40)].assign(age=np.tile(np.linspace(-3, 3, 40), 20))
    steps = np.diff(model.to_host().predict(model.to_host_input(sweep)).reshape(20, 40))
    assert model.ternary_share_ > 0
    assert steps.min() >= -1e-9
    assert steps.max() > 0.1


@pytest.mark.parametrize("loss", ["Huber:delta=20", "LogCosh"])
def test_the_fast_mode_copes_with_targets_far_from_the_start(loss):
    X, y = generated(1000, target="positive", categorical=False)
    y = 100 + 30 * y
    host = CatBoostRegressor(60, 0.15, 3, loss_function=loss, **QUIET)
    ours, theirs = (
        np.abs(model.fit(X[:700], y[:700]).predict(X[700:]) - y[700:]).mean()
        for model in (ternplug.wrap(host), host)
    )
    assert ours < 1.15 * theirs


def test_the_fast_mode_checks_its_steps_towards_large_counts():
    X, y = generated(target="positive", categorical=False)
    host = CatBoostRegressor(200, 0.05, 2, loss_function="Poisson", **QUIET)
    assert ternplug.wrap(host).fit(X, 100 * y).predict(X).mean() == pytest.approx(
        100 * y.mean(), 0.05
    )


def test_outside_reference_mode_exact_leaves_follow_the_weights():
    X, y = np.repeat([[0.0], [1.0]], 3, axis=0), np.array([0.0, 1, 2, 10, 11, 12])
    host = CatBoostRegressor(1, 1.0, 1, loss_function="MAE", **DETERMINISTIC)
    weights = [1, 1, 5, 5, 1, 1]
    fast = ternplug.wrap(host).fit(X, y, sample_weight=weights)
    assert fast.predict([[0], [1]]) == pytest.approx([2, 10], abs=1e-5)
    host, _ = fit_both(host, X, y, sample_weight=weights)
    assert host.predict([[0], [1]]) == pytest.approx([1, 11], abs=1e-5)


@pytest.mark.parametrize("has_time", [False, True])
def test_eval_fraction_holds_rows_out(has_time):
    host = CatBoostClassifier(eval_fraction=0.25, has_time=has_time)
    call = HOST.read_fit_call(host, X, Y, sample_weight=np.arange(len(Y)) + 1.0)
    problem = read_problem(HOST, call)
    train, held_out = (
        rows.targets.weights.astype(int) - 1 for rows in (problem.train, *problem.evals)
    )
    assert (len(held_out), sorted([*train, *held_out])) == (150, list(range(600)))
    assert (held_out.min() > train.max()) == has_time
    np.testing.assert_array_equal(problem.evals[0].targets.values, Y[held_out])
