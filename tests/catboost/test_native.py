"""The host's arm of a comparison."""

from dataclasses import replace

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor

from ternplug.reading.problems import read_problem
from ternplug_catboost import HOST
from tests.catboost.training import CATEGORICAL, QUIET, generated


def fit_native(estimator, X, y, on_stage=lambda: None, time=None, **arguments):
    problem = read_problem(HOST, HOST.read_fit_call(estimator, X, y, **arguments))
    train, stop = replace(problem.train, time=time), next(iter(problem.evals), None)
    native = HOST.fit_native(estimator, train, stop, classes=problem.classes, on_stage=on_stage)
    return native, train.table


def test_it_is_the_model_that_the_user_would_get(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (X, y), (new_X, new_y) = (generated(300, seed, "classes") for seed in (0, 1))
    labels, stages = np.array(["b", "c", "a"]), []
    config = {"n_estimators": 99, "eta": 0.9, "od_wait": 3, "cat_features": CATEGORICAL}
    config |= {"class_weights": {"c": 1, "a": 3, "b": 2}, "thread_count": 1}
    rows, stop = (X, labels[y]), (new_X, labels[new_y])
    host = CatBoostClassifier(**config, task_type="GPU", devices="0", verbose=1)
    native, table = fit_native(host, *rows, lambda: stages.append(1), eval_set=stop)
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])

    expected = CatBoostClassifier(**config | QUIET | {"class_weights": [3, 2, 1]}).fit(
        *rows, eval_set=stop
    )
    margins = expected.predict(X, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(HOST.native_margins(native, table), margins)
    assert HOST.native_facts(native).n_stages == expected.tree_count_ < len(stages) < 99


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_facts_refit_the_same_model_and_stages_add_up(policy):
    X, y = generated(300, target="number")
    host = CatBoostRegressor(6, max_depth=3, grow_policy=policy, use_best_model=True, **QUIET)
    native, table = fit_native(host, X, y + 5)
    facts = HOST.native_facts(native)
    assert (len(facts.leaves), facts.depth) == (6, 3)
    assert 1 < max(facts.leaves) <= 8
    again, _ = fit_native(HOST.new_estimator("regression", facts.parameters), X, y + 5)
    np.testing.assert_array_equal(
        HOST.native_margins(again, table), HOST.native_margins(native, table)
    )

    staged = list(HOST.native_staged_margins(native, table, [1, 4, 6]))
    expected = [native.predict(X, ntree_end=end)[:, None] for end in (1, 4, 6)]
    np.testing.assert_allclose(staged, expected)


def test_rows_with_a_time_keep_their_order():
    native, _ = fit_native(CatBoostClassifier(2, **QUIET), *generated(200), time=np.arange(200))
    assert native.get_all_params()["has_time"]


def test_a_seed_and_a_depth_replace_their_synonyms():
    host = CatBoostClassifier(random_state=1, max_depth=2, rsm=0.5)
    assert HOST.common_parameters(host, seed=7, depth=4) == {
        "random_seed": 7,
        "depth": 4,
        "rsm": 0.5,
    }
