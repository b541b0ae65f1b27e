"""If one of these fails on a new XGBoost, something in `ternplug_xgboost.internals` has moved."""

import signal

import numpy as np
import pytest
import xgboost
from xgboost.callback import EarlyStopping, TrainingCallback

import ternplug
from ternplug_xgboost import internals
from tests.xgboost.samples import classifier, matrix, numbers, regressor

X, Y = numbers()


def test_the_layout_of_a_boosters_configuration():
    given = {"objective": "multi:softprob", "num_class": 3, "seed": 4, "max_depth": 2}
    given |= {"eval_metric": "merror", "disable_default_eval_metric": 1, "num_parallel_tree": 2}
    found = internals.Configuration.of(xgboost.Booster(given | {"num_feature": 1}))
    assert (found.objective["name"], found.n_outputs, found.seed) == ("multi:softprob", 3, 4)
    assert (found.metric_names, found.disables_default_metric) == (["merror"], True)
    assert found.ensemble_params == {"booster": "gbtree", "num_parallel_tree": "2"}
    assert found.tree_params["max_depth"] == "2"


def test_where_an_estimator_keeps_its_kind_and_its_history(tmp_path):
    native = classifier(n_estimators=1).fit(X, Y > 1)
    native.save_model(path := tmp_path / "model.ubj")
    assert internals.saved_estimator_type(xgboost.Booster(model_file=path)) == "classifier"
    with pytest.raises(internals.XGBoostError):
        native.evals_result()
    internals.set_evals_result(native, history := {"rows": {"loss": [1.0]}})
    assert native.evals_result() == history


def test_the_form_of_a_line_of_scores():
    rows = matrix(X, np.full(len(X), 2.5))
    booster = xgboost.Booster({"eval_metric": ["mae", "rmse"], "base_score": 0.5}, [rows])
    assert internals.scores_in(booster.eval_set([(rows, "")])) == [("mae", 2.0), ("rmse", 2.0)]


@pytest.mark.parametrize("metric", ["auc", "aucpr", "map@3-", "mape", "ndcg", "pre@2", "mae"])
def test_the_metrics_that_early_stopping_wants_to_rise(metric):
    booster, stopping = xgboost.Booster({"num_feature": 1}), EarlyStopping(rounds=5)
    for number, scores in enumerate([[0.0], [0.0, 1.0]]):
        stopping.after_iteration(booster, number, {"rows": {metric: scores}})
    assert internals.is_maximized(metric) == (booster.best_iteration == 1)


def test_what_the_callbacks_of_a_cross_validation_are_given():
    class Fold:
        def __init__(self, score):
            self.scores = f"[0]\ttest-mae:{score}"

    class Inspector(TrainingCallback):
        def after_training(self, model):
            names = {name for name in dir(model) if not name.startswith("_")} - {"update"}
            assert names <= set(dir(internals.PackedFolds([])))
            return model

    container = internals.CallbackContainer([], is_cv=True)
    container.after_iteration(internals.PackedFolds([Fold(1), Fold(3)]), 0, None, None)
    assert internals.fold_summary(container) == [("test-mae", 2.0, 1.0)]
    xgboost.cv({"nthread": 1}, matrix(X, Y), 1, callbacks=[Inspector()])


def test_a_version_that_was_not_checked_gives_a_warning(monkeypatch):
    monkeypatch.setattr(internals, "HOST_VERSION", (3, 5))
    with pytest.warns(ternplug.TernplugWarning, match=r"checked against XGBoost 3\.2 to 3\.4"):
        ternplug.wrap(regressor(n_estimators=1)).fit(X, Y)


@pytest.mark.parametrize(
    "run",
    [lambda host: ternplug.wrap(host).fit(X, Y), lambda host: ternplug.compare(host, X, Y, cv=2)],
    ids=["fit", "compare"],
)
def test_ctrl_c_while_xgboost_reads_rows_through_a_callback(run, monkeypatch, ctrl_c):
    set_info, handler = xgboost.DMatrix.set_info, signal.getsignal(signal.SIGINT)

    def interrupted(matrix, **facts):
        if type(matrix) is not xgboost.DMatrix:  # the proxy that feeds a QuantileDMatrix
            signal.raise_signal(signal.SIGINT)
        set_info(matrix, **facts)

    monkeypatch.setattr(xgboost.DMatrix, "set_info", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(regressor())
    assert signal.getsignal(signal.SIGINT) is handler
