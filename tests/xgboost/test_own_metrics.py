"""The metrics that are measured without XGBoost, against XGBoost's own on the exported model."""

import numpy as np
import pytest
import xgboost

import ternplug


@pytest.mark.parametrize(("n_classes", "metric"), [(0, "rmse"), (2, "logloss"), (4, "mlogloss")])
def test_the_history_is_what_xgboost_measures_of_the_export(n_classes, metric):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 3)), rng.uniform(0, 3, 900)
    y = X[:, 0] + rng.normal(size=900)
    kind = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    y = np.digitize(y, np.linspace(-1, 1, n_classes - 1)) if n_classes else y
    more = {"scale_pos_weight": 3} if n_classes == 2 else {}
    model = ternplug.wrap(kind(n_estimators=6, **more)).fit(
        X[:600],
        y[:600],
        eval_set=[(X[:600], y[:600]), (X[600:], y[600:])],
        sample_weight_eval_set=[np.ones(600), weights[600:]],
        verbose=False,
    )
    matrices = (
        xgboost.DMatrix(X[:600], y[:600]),
        xgboost.DMatrix(X[600:], y[600:], weight=weights[600:]),
    )
    for history, matrix in zip(model.evals_result().values(), matrices, strict=True):
        line = model.get_booster().eval(matrix, "rows")
        assert line.startswith(f"[0]\trows-{metric}:")
        assert history[metric][-1] == pytest.approx(float(line.rpartition(":")[2]), rel=1e-5)
