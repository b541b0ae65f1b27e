"""`ternplug_xgboost.cv` against `xgboost.cv`."""

import signal
import threading
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.model_selection import TimeSeriesSplit
from xgboost.callback import EarlyStopping, LearningRateScheduler, TrainingCallback

import ternplug_xgboost
from tests.xgboost.samples import REFERENCE, assert_same, matrix, mixed, numbers

SMALL = {"max_depth": 2, "nthread": 1}
X, Y = numbers()


def cv_both(parameters, dtrain, n_rounds=4, arguments=dict):
    """Assert the same results. `arguments()` makes the arguments anew, as some have a state."""
    theirs = xgboost.cv(SMALL | parameters, dtrain, n_rounds, **arguments())
    ours = ternplug_xgboost.cv(SMALL | parameters, dtrain, n_rounds, **arguments(), **REFERENCE)
    assert type(ours) is type(theirs)
    pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs), atol=1e-5)
    return ours


def squared_error(margin, rows):
    return margin - rows.get_label(), np.ones(len(margin))


def balanced(dtrain, dtest, parameters):
    return dtrain, dtest, parameters | {"scale_pos_weight": 1 / dtrain.get_label().mean()}


def test_it_takes_every_argument_of_xgboosts_and_the_options_of_train():
    ours, theirs, of_train = (
        [(p.name, p.default) for p in signature(function).parameters.values()]
        for function in (ternplug_xgboost.cv, xgboost.cv, ternplug_xgboost.train)
    )
    assert ours == theirs + of_train[len(signature(xgboost.train).parameters) :]


@pytest.mark.parametrize(
    "arguments",
    [
        {"seed": 3, "nfold": 2, "as_pandas": False},
        {"shuffle": False, "metrics": "auc"},
        {"stratified": True, "metrics": ["error", "logloss"]},
        {"folds": TimeSeriesSplit(2)},
        {"folds": [(np.arange(300), np.arange(300, 400))]},
        {"fpreproc": balanced},
        {"obj": squared_error, "custom_metric": lambda margin, rows: ("top", margin.max())},
        {"callbacks": [LearningRateScheduler([0.9, 0.1, 0.5, 0.2])]},
    ],
    ids=lambda arguments: "-".join(arguments),
)
def test_results_are_xgboosts(arguments):
    parameters = {"objective": "binary:logistic", "eval_metric": "aucpr"}
    cv_both(parameters, matrix(X, Y > 1, weight=1 + (Y > 2)), arguments=lambda: arguments)


def test_categories_classes_and_query_groups():
    frame, y = mixed()
    cv_both({"objective": "multi:softprob", "num_class": 3}, matrix(frame, np.digitize(y, [1, 3])))
    cv_both({"objective": "rank:ndcg"}, matrix(X, Y > 1, group=[10, 30] * 10), 2)


def test_query_groups_take_their_weights_along():
    def check(dtrain, dtest, parameters):
        for part in (dtrain, dtest):
            assert_same(part.get_weight(), part.get_group())
        return dtrain, dtest, parameters

    sizes = [10, 30, 60] * 4
    dtrain = matrix(X, Y > 1, group=sizes, weight=sizes)
    assert len(ternplug_xgboost.cv({"objective": "rank:map"}, dtrain, 1, fpreproc=check)) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"early_stopping_rounds": 2},
        lambda: {"callbacks": [EarlyStopping(rounds=2, data_name="train", min_delta=0.05)]},
    ],
)
def test_early_stopping_goes_by_the_mean(arguments):
    assert 1 < len(cv_both({"eta": 0.8}, matrix(X, Y), 50, arguments)) < 20


def test_progress_lines_are_xgboosts(capsys):
    cv_both({}, matrix(X, Y), 4, lambda: {"verbose_eval": 2})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 6
    assert lines[:3] == lines[3:]


@pytest.mark.parametrize("stopping", [{}, {"early_stopping_rounds": 1}])
def test_a_callback_gets_the_folds_boosters_at_the_end(stopping):
    kept = []

    class Keeper(TrainingCallback):
        def after_training(self, model):
            kept.append([fold.bst for fold in model.cvfolds])
            return model

    cv_both({"eta": 1}, matrix(X, Y), 8, lambda: {"callbacks": [Keeper()], **stopping})
    for theirs, ours in zip(*kept, strict=True):
        assert_same(ours.predict(matrix(X)), theirs.predict(matrix(X)))
        assert ours.attr("best_iteration") == theirs.attr("best_iteration")


def test_the_default_mode_learns_and_leaves_numpys_generator_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    losses = ternplug_xgboost.cv(SMALL, matrix(*mixed()), 8, seed=5)["test-rmse-mean"]
    assert losses.iloc[-1] < 0.8 * losses.iloc[0]
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def fail():
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("mishap", "error"),
    [
        (fail, ZeroDivisionError),
        (
            lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT),
            KeyboardInterrupt,
        ),
    ],
)
def test_a_mishap_in_one_fold_ends_them_all(mishap, error, ctrl_c):
    calls, threads = [], threading.active_count()

    def objective(margin, rows):
        calls.append(rows)
        if len(calls) == 5:
            mishap()
        return squared_error(margin, rows)

    with pytest.raises(error):
        ternplug_xgboost.cv(SMALL, matrix(X, Y), 1000, obj=objective, **REFERENCE)
    assert len(calls) < 9
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("dtrain", "arguments", "message"),
    [
        (xgboost.QuantileDMatrix(X, Y), {}, "give cv a DMatrix"),
        (matrix(X, Y, group=[200, 200]), {"folds": TimeSeriesSplit(2)}, "query groups"),
        (matrix(X, Y), {"folds": []}, "folds is empty"),
        (matrix(X, Y), {"folds": [([0, 1], [400])]}, "positions from 0 to 399"),
        (matrix(X, Y), {"metrics": "nonsense"}, "nonsense"),
        (matrix(X, Y), {"arity": 4}, "arity"),
    ],
)
def test_mistakes_are_named(dtrain, arguments, message):
    with pytest.raises(ValueError, match=message):
        ternplug_xgboost.cv(SMALL, dtrain, **arguments)
