"""CatBoost's own `sum_models` and `init_model`, given our exports."""

from functools import cache

import catboost
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ternplug

CATEGORICAL = ["shop", "item", "side"]


def rows(seed, n_rows=800):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"shop": rng.integers(9, size=n_rows), "item": rng.integers(7, size=n_rows)})
    X = X.assign(side=rng.integers(2, size=n_rows), x=rng.normal(size=n_rows))
    y = 2 * ((X["shop"] + X["item"]) % 3) + X["shop"] % 2 + X["x"] * X["side"]
    return X, y + rng.normal(size=n_rows)


def config(seed=0, **given):
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    shape = {"iterations": 15, "depth": 4, "learning_rate": 0.3, "max_ctr_complexity": 3}
    return catboost.CatBoostRegressor(random_seed=seed, **shape, **quiet, **given)


@cache
def fitted(data, seed=0, **given):
    return ternplug.wrap(config(seed, **given)).fit(*rows(data), cat_features=CATEGORICAL)


def own(**given):
    return config(**given).fit(*rows(5), cat_features=CATEGORICAL)


NEW = rows(9)[0].assign(shop=lambda X: X["shop"].where(X.index > 20, 99))


@pytest.mark.parametrize(
    "members",
    [
        lambda: [fitted(data).to_host() for data in (0, 1, 2)],
        lambda: [fitted(0, seed).to_host() for seed in (0, 1)],
        lambda: [fitted(0).to_host(), fitted(0).to_host()],
        lambda: [fitted(data, grow_policy="Depthwise").to_host() for data in (0, 1)],
        lambda: [own(), fitted(0).to_host()],
        lambda: [fitted(0).to_host(), own(simple_ctr="Buckets", combinations_ctr="Buckets")],
    ],
    ids=[
        "other rows",
        "other seeds",
        "itself",
        "node by node",
        "CatBoost's own",
        "tables of our type",
    ],
)
def test_a_sum_has_the_weighted_margins(members, tmp_path):
    models = members()
    weights = [0.7, -0.2, 1.5][: len(models)]
    expected = np.dot(weights, [model.predict(NEW) for model in models])
    total = catboost.sum_models(models, weights)
    total.save_model(path := str(tmp_path / "sum.cbm"))
    reloaded, imported = catboost.CatBoost().load_model(path), ternplug.rewrite(path)
    for model in (total, reloaded, imported, imported.to_host()):
        assert_allclose(model.predict(NEW), expected, atol=1e-9)


@pytest.mark.parametrize("growth", ["SymmetricTree", "Depthwise"])
def test_catboost_continues_an_export_without_changing_its_trees(growth):
    start = fitted(0, grow_policy=growth).to_host()
    more = config(simple_ctr="Buckets", grow_policy=growth)
    longer = more.fit(*rows(1), cat_features=CATEGORICAL, init_model=start)
    assert_allclose(longer.predict(NEW, ntree_end=start.tree_count_), start.predict(NEW), atol=1e-9)


def test_the_signature_is_repeatable_and_changes_no_explanation(tmp_path):
    model, again = fitted(0), fitted.__wrapped__(0)
    model.save_model(tmp_path / "one.cbm")
    again.save_model(tmp_path / "two.cbm")
    assert (tmp_path / "one.cbm").read_bytes() == (tmp_path / "two.cbm").read_bytes()

    native, pool = model.to_host(), catboost.Pool(NEW, cat_features=CATEGORICAL)
    assert_allclose(native.get_feature_importance(pool, "ShapValues"), model.shap_values(NEW))
    assert_allclose(native.feature_importances_, model._model.export.feature_importances_)
    combinations = {split.columns for split in ternplug.rewrite(native).ensemble_.splits()}
    assert (0, 1) in combinations
    assert "#" not in "".join(ternplug.rewrite(native).splits()["feature"].astype(str))
