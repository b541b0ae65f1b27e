"""The classes of a target, and the class of an estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import ternplug
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
GRADE = np.digitize(X[:, 0], [-0.5, 0.5])


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], ["bad", "good"], ["5", "10", "20"]])
def test_the_order_of_a_dict_of_weights_changes_nothing(labels):
    y = np.array(labels)[GRADE % len(labels)]
    pairs = [(label, 1.0 + 3 * number) for number, label in enumerate(labels)]
    as_list = ternplug.wrap(classifier("catboost", class_weights=[w for _, w in pairs])).fit(X, y)
    model = ternplug.wrap(classifier("catboost", class_weights=dict(pairs[::-1]))).fit(X, y)
    for scorer in (model, model.to_host()):
        assert list(scorer.classes_) == labels
        np.testing.assert_allclose(scorer.predict_proba(X), as_list.predict_proba(X), atol=1e-9)


def test_in_reference_mode_the_dict_orders_the_classes_as_in_catboost():
    config = classifier("catboost", class_weights={1: 3.0, 0: 1.0}, n_estimators=2)
    ours = ternplug.wrap(config, mode="reference").fit(X, GRADE % 2)
    assert list(ours.classes_) == list(config.fit(X, GRADE % 2).classes_) == [1, 0]


@both_hosts
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("label", [0, 1])
def test_a_continued_model_takes_a_batch_of_one_class(host, n_classes, label):
    y = GRADE % n_classes
    first = ternplug.wrap(classifier(host, n_estimators=5)).fit(X, y)
    given = {"init_model" if host == "catboost" else "xgb_model": first}
    longer = ternplug.wrap(classifier(host, n_estimators=3)).fit(
        X[y == label], y[y == label], **given
    )
    assert list(longer.classes_) == list(range(n_classes))
    assert (longer.predict_proba(X)[:, label] > first.predict_proba(X)[:, label]).mean() > 0.5


@both_hosts
@pytest.mark.parametrize(("n_distinct", "n_columns"), [(6, 1), (40, 6)])
def test_a_few_distinct_rows_that_each_repeat_are_learned(host, n_distinct, n_columns):
    rng = np.random.default_rng(1)
    distinct = np.unique(rng.integers(0, 6, (4 * n_distinct, n_columns)), axis=0)
    rows = rng.integers(0, min(n_distinct, len(distinct)), 1500)
    table, y = pd.DataFrame(distinct[rows]).astype("category"), (rows % 2).astype(float)
    model = ternplug.wrap(regressor(host, max_depth=6)).fit(table, y)
    assert np.abs(model.predict(table) - y).mean() < 0.01


class Clipped(ternplug.TernaryRegressor):
    def predict(self, X, **arguments):
        return super().predict(X, **arguments).clip(min=0)


@both_hosts
def test_a_subclass_keeps_its_own_methods_and_gains_the_hosts(host):
    model = Clipped(regressor(host, n_estimators=5)).fit(X, X[:, 0])
    first_tree = {"ntree_end": 1} if host == "catboost" else {"iteration_range": (0, 1)}
    for twin in (model, pickle.loads(pickle.dumps(model)), clone(model).fit(X, X[:, 0])):
        assert isinstance(twin, Clipped)
        assert hasattr(twin, "get_booster") == (host == "xgboost")
        assert twin.predict(X).min() == 0
        assert twin.predict(X, **first_tree).max() < twin.predict(X).max()


def test_a_subclass_follows_a_change_of_host():
    model = Clipped(regressor("catboost")).set_params(host=regressor("xgboost"))
    assert hasattr(type(model), "get_booster")
    assert not hasattr(type(model), "get_all_params")
