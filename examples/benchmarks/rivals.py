"""What a careful user of CatBoost does by hand: a bag over folds, or a search with Optuna."""

from dataclasses import dataclass

import numpy as np
import optuna
from catboost import Pool
from scipy.special import expit, softmax
from sklearn.model_selection import KFold, StratifiedKFold

from learners import host_config
from protocol import FOLDS, MAX_TREES, PATIENCE, PROTOCOLS, Dataset, Fold


def _config(data: Dataset, fold: Fold):
    return host_config(PROTOCOLS["CatBoost default"], data, fold.seed)


def _pool(data: Dataset, rows: np.ndarray) -> Pool:
    return Pool(data.X.iloc[rows], data.y[rows], data.categorical)


@dataclass
class Bag:
    """The mean margin of some models."""

    models: list

    def predict(self, X) -> np.ndarray:
        return np.mean([m.predict(X, prediction_type="RawFormulaVal") for m in self.models], axis=0)

    def predict_proba(self, X) -> np.ndarray:
        margins = self.predict(X)
        return expit(margins) if margins.ndim == 1 else softmax(margins, axis=1)


def fit_bag(data: Dataset, fold: Fold) -> Bag:
    """Default CatBoost five times, each kept up to its best tree on the rows that it left out."""
    rows = np.union1d(fold.train, fold.stop)
    splitter = (KFold if data.is_regression else StratifiedKFold)(
        FOLDS, shuffle=True, random_state=fold.seed
    )
    return Bag(
        [
            _config(data, fold).fit(_pool(data, rows[train]), eval_set=_pool(data, rows[stop]))
            for train, stop in splitter.split(rows, data.y[rows])
        ]
    )


def fit_tuned(data: Dataset, fold: Fold, seconds: float):
    """Search for so long, judged on the stopping rows. Then fit the best config on all rows."""
    train, stop = _pool(data, fold.train), _pool(data, fold.stop)

    def loss(trial: optuna.Trial) -> float:
        model = _config(data, fold).set_params(
            iterations=MAX_TREES,
            learning_rate=trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            depth=trial.suggest_int("depth", 4, 10),
            l2_leaf_reg=trial.suggest_float("l2_leaf_reg", 0.5, 30, log=True),
            random_strength=trial.suggest_float("random_strength", 0.1, 10, log=True),
            rsm=trial.suggest_float("rsm", 0.3, 1),
            one_hot_max_size=trial.suggest_categorical("one_hot_max_size", [2, 10, 50]),
        )
        model.fit(train, eval_set=stop, early_stopping_rounds=PATIENCE)
        trial.set_user_attr("trees", model.tree_count_)
        return min(*model.get_best_score()["validation"].values(), np.inf)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=fold.seed, n_startup_trials=5)
    study = optuna.create_study(sampler=sampler)
    usual = {"learning_rate": 0.06, "depth": 6, "l2_leaf_reg": 3, "random_strength": 1, "rsm": 1}
    study.enqueue_trial(usual | {"one_hot_max_size": 2})
    study.optimize(loss, timeout=seconds)
    rows = np.union1d(fold.train, fold.stop)
    n_trees = round(study.best_trial.user_attrs["trees"] * len(rows) / len(fold.train))
    model = _config(data, fold).set_params(iterations=n_trees, **study.best_params)
    return model.fit(_pool(data, rows))
