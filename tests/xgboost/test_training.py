"""`ternplug_xgboost.train` against `xgboost.train`."""

import importlib
import sys
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from xgboost.callback import EarlyStopping, LearningRateScheduler, TrainingCallback

import ternplug
import ternplug_xgboost
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.base import Derivatives
from ternplug_xgboost.training.host_objective import HostObjective
from tests.xgboost.samples import HAS_OLD_XGBOOST, REFERENCE, assert_same, matrix, mixed, numbers

SMALL = {"max_depth": 3, "nthread": 1}


def train_both(parameters, dtrain, n_rounds=5, arguments=dict, **fixed):
    """Assert the same predictions and history. `arguments()` makes those that have a state."""
    parameters, histories = SMALL | parameters, ({}, {})
    common = {"verbose_eval": False, **fixed}
    theirs = xgboost.train(
        parameters, dtrain, n_rounds, evals_result=histories[0], **common, **arguments()
    )
    ours = ternplug_xgboost.train(
        parameters,
        dtrain,
        n_rounds,
        evals_result=histories[1],
        **common,
        **arguments(),
        **REFERENCE,
    )
    assert type(ours) is xgboost.Booster
    assert ours.num_boosted_rounds() == theirs.num_boosted_rounds()
    assert ours.attr("best_iteration") == theirs.attr("best_iteration")
    for output_margin in (True, False):
        assert_same(
            *(model.predict(dtrain, output_margin=output_margin) for model in (ours, theirs))
        )
    expected, actual = ({(s, m): v for s in h for m, v in h[s].items()} for h in histories)
    assert list(actual) == list(expected)
    for key, values in expected.items():
        assert_allclose(actual[key], values, rtol=1e-4)
    return ours


def test_it_takes_every_argument_of_xgboosts():
    ours, theirs = signature(ternplug_xgboost.train).parameters, signature(xgboost.train).parameters
    assert [(p.name, p.default) for p in ours.values()][: len(theirs)] == [
        (p.name, p.default) for p in theirs.values()
    ]


def test_the_default_mode_gives_a_better_ordinary_booster():
    (X, y), (X_new, y_new) = mixed(1000), mixed(1000, seed=2)
    ours, theirs = (f(SMALL, matrix(X, y), 15) for f in (ternplug_xgboost.train, xgboost.train))
    errors = [np.std(model.predict(matrix(X_new)) - y_new) for model in (ours, theirs)]
    assert errors[0] < 1.1 * errors[1] < 0.7 * np.std(y_new)


def test_frames_weights_and_base_margins():
    X, y = mixed()
    rng = np.random.default_rng(0)
    dtrain = matrix(X, y > 2, weight=rng.random(len(y)), base_margin=rng.normal(size=len(y)))
    train_both({"objective": "binary:logistic"}, dtrain, evals=[(dtrain, "train")])


def test_a_base_margin_on_the_eval_set_alone_replaces_the_base_score():
    X, y = numbers()
    train_both({}, matrix(X, y), evals=[(matrix(X, y, base_margin=y / 2), "eval")])


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_classes_with_one_that_no_row_has(objective):
    X, y = numbers()
    dtrain = matrix(X, np.digitize(y, [0, 2]), base_margin=np.c_[X[:, :3], y] / 9)
    train_both({"objective": objective, "num_class": 4}, dtrain, evals=[(dtrain, "train")])


def test_sparse_coded_and_quantised_matrices():
    X, y = numbers()
    train_both({}, matrix(sparse.csr_matrix(np.where(X > 0, X, 0)), y))
    train_both({}, matrix(np.nan_to_num(X, nan=-9), y, missing=-9))
    X[:, 2] = np.arange(len(X)) % 7 * 2
    train_both({}, matrix(X, y + X[:, 2] % 4, feature_types=["q", "q", "c", "q"]))
    X, y = mixed()
    dtrain = xgboost.QuantileDMatrix(X, y, max_bin=32, enable_categorical=True)
    dvalid = xgboost.QuantileDMatrix(
        *mixed(seed=1), ref=dtrain, max_bin=32, enable_categorical=True
    )
    train_both({"max_bin": 32}, dtrain, evals=[(dvalid, "valid")])


def test_category_names_beyond_ascii_work_or_are_refused():
    X = pd.DataFrame({"town": pd.Categorical(["Köln", "Bonn", "Zürich"] * 20)})
    dtrain = matrix(X, [0, 1, 3] * 20)
    if HAS_OLD_XGBOOST:
        with pytest.raises(ValueError, match=r"'town'.*not ASCII.*ternplug\.wrap"):
            ternplug_xgboost.train({}, dtrain)
    else:
        train_both({}, dtrain)


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "survival:cox"},
        {"objective": "survival:aft", "aft_loss_distribution": "logistic"},
        {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 4},
        {"objective": "rank:pairwise"},
        {"objective": "rank:map"},
        {"objective": "reg:squaredlogerror"},
        {"objective": "binary:hinge"},
    ],
    ids=lambda parameters: parameters["objective"],
)
def test_objectives_whose_derivatives_come_from_xgboost(parameters):
    X, y = mixed()
    rng, time = np.random.default_rng(0), np.exp(y / 3)
    is_censored = rng.random(len(y)) < 0.3
    bounds = {"label_lower_bound": time, "label_upper_bound": np.where(is_censored, np.inf, time)}
    facts = {
        "survival:cox": {"label": np.where(is_censored, -time, time), "weight": 1 + is_censored},
        "survival:aft": bounds,
        "reg:squaredlogerror": {"label": time},
        "binary:hinge": {"label": y > 2},
    }.get(
        parameters["objective"], {"label": y > 2, "group": [20] * 20, "weight": 1 + rng.random(20)}
    )
    dtrain = xgboost.DMatrix(X, enable_categorical=True, **facts)
    booster = train_both(parameters, dtrain, 3, evals=[(dtrain, "train")])
    assert len(np.unique(booster.predict(dtrain, output_margin=True))) > 5


@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 5, 8, 100])
def test_the_hosts_derivatives_reach_the_right_rows(n_rows):
    rng = np.random.default_rng(n_rows)
    targets = Targets(rng.random(n_rows), 1 + rng.random(n_rows))
    logistic = {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}
    objective = HostObjective(logistic, {"label": targets.values, "weight": targets.weights}, 0)
    for margin in rng.normal(size=(2, 1, n_rows)):
        objective.derive(margin, targets, out := Derivatives.like(margin), Workers())
        assert_same(out.gradient, targets.weights * (expit(margin) - targets.values))
        assert_same(out.hessian, targets.weights * expit(margin) * expit(-margin))


def test_a_custom_objective_and_metric_get_margins_and_the_users_matrices():
    X, y = numbers()
    dtrain, dvalid = matrix(X, np.digitize(y, [0, 2])), matrix(X[:99], np.digitize(y[:99], [0, 2]))

    def objective(margin, rows):
        assert rows is dtrain
        assert margin.dtype == np.float32
        p = softmax(margin, axis=1)
        return p - np.eye(3)[rows.get_label().astype(int)], p * (1 - p)

    def metric(margin, rows):
        assert rows is dvalid
        return [("spread", margin.std()), ("top", margin.max())]

    train_both(
        {"num_class": 3}, dtrain, obj=objective, custom_metric=metric, evals=[(dvalid, "valid")]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"early_stopping_rounds": 2},
        lambda: {"early_stopping_rounds": 2, "maximize": False},
        lambda: {"callbacks": [EarlyStopping(rounds=2, save_best=True, metric_name="logloss")]},
        lambda: {"callbacks": [EarlyStopping(rounds=2, data_name="train", min_delta=0.02)]},
    ],
)
def test_early_stopping(arguments):
    (X, y), (X_new, y_new) = numbers(), numbers(seed=1)
    evals = [(matrix(X, y > 1), "train"), (matrix(X_new, y_new > 1), "valid")]
    parameters = {"objective": "binary:logistic", "eta": 0.8, "eval_metric": ["logloss", "auc"]}
    booster = train_both(parameters, evals[0][0], 40, arguments, evals=evals)
    assert booster.best_iteration < booster.num_boosted_rounds() < 40


def test_early_stopping_counts_the_rounds_of_a_continued_model():
    dtrain, dvalid = matrix(*numbers()), matrix(*numbers(seed=1))
    first = xgboost.train(SMALL, dtrain, 3)

    def arguments():
        return {"callbacks": [EarlyStopping(rounds=2, save_best=True)]}

    booster = train_both({}, dtrain, 40, arguments, xgb_model=first, evals=[(dvalid, "valid")])
    assert 3 < booster.num_boosted_rounds() == booster.best_iteration + 1


def test_a_learning_rate_schedule():
    schedule = LearningRateScheduler(lambda stage: 1 / (stage + 1))
    train_both({}, matrix(*numbers()), callbacks=[schedule])


@pytest.mark.parametrize("n_rounds", [0, 5])
@pytest.mark.parametrize("last", [0, 3])
def test_callbacks_are_called_as_xgboost_calls_them(n_rounds, last):
    logs = []

    class Recorder(TrainingCallback):
        def before_training(self, model):
            logs.append([])
            return model

        def before_iteration(self, model, epoch, evals_log):
            logs[-1].append(("before", epoch, model.num_boosted_rounds()))
            return epoch == last

        def after_iteration(self, model, epoch, evals_log):
            logs[-1].append(("after", epoch, model.num_boosted_rounds()))
            return False

        def after_training(self, model):
            logs[-1].append("done")
            return model

    train_both({"base_score": 0.5}, matrix(*numbers()), n_rounds, callbacks=[Recorder()])
    assert logs[0] == logs[1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda model: model.predict(matrix(numbers()[0])), "reads the model's trees"),
        (lambda model: model.copy(), "reads the model's trees"),
        (lambda model: model.set_param({"max_depth": 2}), "sets max_depth"),
    ],
)
def test_a_callback_that_needs_more_than_metrics_is_refused(action, message):
    class Meddler(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            return action(model)

    with pytest.raises(UnsupportedConfigError, match=message):
        ternplug_xgboost.train(SMALL, matrix(*numbers()), callbacks=[Meddler()])


def test_progress_lines_are_xgboosts(capsys):
    dtrain = matrix(*numbers())
    parameters = [*SMALL.items(), ("eval_metric", "mae"), ("eval_metric", "rmse")]
    xgboost.train(parameters, dtrain, 6, evals=[(dtrain, "train")], verbose_eval=4)
    expected = capsys.readouterr().out
    ternplug_xgboost.train(parameters, dtrain, 6, [(dtrain, "train")], verbose_eval=4, **REFERENCE)
    assert capsys.readouterr().out == expected
    assert expected.count("train-mae") == 3


def test_mistakes_are_named():
    X, y = numbers()
    with pytest.raises(TypeError, match="must be a DMatrix, not ndarray"):
        ternplug_xgboost.train({}, X)
    with pytest.raises(ValueError, match="validation dataset for early stopping"):
        ternplug_xgboost.train({}, matrix(X, y), early_stopping_rounds=3)
    with pytest.raises(ValueError, match="label must be"):
        ternplug_xgboost.train({"objective": "multi:softprob", "num_class": 2}, matrix(X, y // 1))
    first = xgboost.train(SMALL, matrix(X, y), 1)
    with pytest.raises(ValueError, match="xgb_model has 1 outputs"):
        ternplug_xgboost.train({"num_class": 2}, matrix(X, y > 1), xgb_model=first)


def test_without_xgboost_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(ModuleNotFoundError, match="pip install xgboost"):
        importlib.reload(ternplug_xgboost)


@pytest.mark.parametrize("options", [{}, {"scheme": "ordered"}, {"holdout": 0.2}])
def test_train_gives_the_model_of_wrap_under_the_same_seed_and_options(options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=700), "shop": pd.Categorical(rng.integers(0, 40, 700))})
    y = X.x + X.shop.cat.codes % 3 + rng.normal(size=700)
    rows = xgboost.DMatrix(X, y, enable_categorical=True)
    booster = ternplug_xgboost.train({"seed": 5, "nthread": 1}, rows, 60, verbose_eval=0, **options)
    host = xgboost.XGBRegressor(n_estimators=60, random_state=5, n_jobs=1)
    model = ternplug.wrap(host, **options).fit(X, y.astype(np.float32), verbose=False)
    np.testing.assert_allclose(booster.predict(rows), model.predict(X), atol=1e-4)
