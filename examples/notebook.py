"""One ordinary CatBoost notebook, run twice. Only the line that makes the model differs."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, Pool
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import ternplug


def make_customers(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    town = rng.integers(60, size=n_rows)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 85, n_rows),
            "spend": np.where(rng.random(n_rows) < 0.1, np.nan, rng.gamma(2, 30, n_rows)),
            "town": np.char.add("town ", town.astype(str)).astype(object),
            "plan": rng.choice(["basic", "plus", "family"], n_rows).astype(object),
        }
    )
    risk = 1.5 * ~X.age.between(28, 60) + X.spend.isna() + np.sin(town) - (X.plan == "family") - 1
    return X, np.where(rng.logistic(size=n_rows) < risk, "leaves", "stays")


def notebook(make_model, folder: Path) -> None:
    X, y = make_customers(4000, seed=0)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    categorical = ["town", "plan"]
    train, test = Pool(X_train, y_train, categorical), Pool(X_test, y_test, categorical)
    settings = {"learning_rate": 0.1, "eval_metric": "AUC", "allow_writing_files": False}

    model = make_model(CatBoostClassifier(iterations=300, **settings))
    model.fit(train, eval_set=test, early_stopping_rounds=30, verbose=100)

    print("trees:", model.tree_count_, "best:", model.get_best_score()["validation"])
    print("accuracy:", model.score(test))
    print("AUC of ten trees:", roc_auc_score(y_test, model.predict_proba(test, ntree_end=10)[:, 1]))
    print("F1:", model.eval_metrics(test, ["F1"], tmp_dir=folder)["F1"][-1])
    print(model.get_feature_importance(prettified=True))
    print("SHAP of one row:", model.get_feature_importance(test, type="ShapValues")[0].round(2))
    print("one customer:", model.predict([24, 55.0, "town 3", "plus"]))

    model.set_probability_threshold(0.6)
    model.save_model(folder / "churn.cbm")
    served = CatBoostClassifier().load_model(folder / "churn.cbm")
    assert (served.predict(X_test) == model.predict(X_test)).all()

    next_week = Pool(*make_customers(1000, seed=1), categorical)
    updated = make_model(CatBoostClassifier(iterations=20, **settings))
    updated.fit(next_week, init_model=model, verbose=False)
    print("trees after next week:", updated.tree_count_)


if __name__ == "__main__":
    for title, make_model in (("CatBoost", lambda host: host), ("ternplug", ternplug.wrap)):
        print(f"\n===== {title} =====")
        with tempfile.TemporaryDirectory() as folder:
            notebook(make_model, Path(folder))
