"""A credit scorecard: from a table to points, reasons, a model card and a native file."""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import ternplug

rng, n = np.random.default_rng(0), 8000
X = pd.DataFrame(
    {
        "age": rng.integers(18, 80, n),
        "income": rng.lognormal(10.6, 0.5, n).round(-2),
        "debt_ratio": np.where(rng.random(n) < 0.1, np.nan, rng.beta(2, 5, n).round(2)),
        "purpose": rng.choice(["car", "home", "study", "travel"], n),
    }
)
risk = -2.5 + ((X.age - 48) / 25) ** 2 - np.log(X.income / 40_000) + 0.7 * (X.purpose == "travel")
y = pd.Series(rng.random(n) < expit(risk + (4 * X.debt_ratio - 1).fillna(1.5)), name="defaulted")
X_train, y_train, X_test, y_test = X[:6000], y[:6000], X[6000:], y[6000:]

shapes = {"age": "valley", "income": "falling", "debt_ratio": "rising"}
card = ternplug.wrap(CatBoostClassifier(verbose=0), mode="additive", max_bands=20, shapes=shapes)
card.fit(X_train, y_train)

print(card.scorecard()[["band", "rows", "mean_target", "points"]].to_string(index=False))
print(card.settings_.note.iloc[-1])
print(f"AUC on new rows: {roc_auc_score(y_test, card.predict_proba(X_test)[:, 1]):.3f}")
declined = X_test[card.predict(X_test)]
print(card.reasons(declined, top=2)[["band_1", "band_2"]].head())

card.to_html("card.html", X_test, y_test)
card.save_model("card.cbm")
