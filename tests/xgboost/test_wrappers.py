"""The host's methods and attributes on the wrapper, against the host's own."""

import pickle
import pydoc
from inspect import Parameter, signature

import numpy as np
import pytest
import sklearn
import xgboost
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ternplug
from ternplug import TernplugWarning, UnsupportedConfigError
from tests.xgboost.samples import (
    assert_same,
    classifier,
    matrix,
    mixed,
    numbers,
    reference,
    regressor,
)

X, Z = mixed()
X_NEW, Z_NEW = mixed(200, seed=2)
TASKS = {
    "regression": (regressor, lambda z: z),
    "binary": (classifier, lambda z: (z > 2).astype(int)),
    "multiclass": (classifier, lambda z: np.digitize(z, [1, 3])),
}


@pytest.fixture(scope="module", params=TASKS)
def pair(request):
    """The host and the wrapper, both stopped early."""
    make, target = TASKS[request.param]
    host = make(n_estimators=40, early_stopping_rounds=2, eta=0.7)
    watched = {"eval_set": [(X_NEW, target(Z_NEW))], "verbose": False}
    model = reference(host).fit(X, target(Z), **watched)
    return host.fit(X, target(Z), **watched), model


def test_every_public_name_of_the_hosts_works(pair, tmp_path):
    host, fitted = pair
    fitted.save(tmp_path / "model.ternplug")
    model, y, path = ternplug.load(tmp_path / "model.ternplug"), host.predict(X), tmp_path / "m.ubj"
    host.save_model(path)
    arguments = {"apply": [X], "predict": [X], "predict_proba": [X], "score": [X, y]}
    arguments |= {"save_model": [tmp_path / "ours.ubj"], "load_model": [path], "fit": [X, y]}
    names = [name for name in dir(host) if not name.startswith("_")]
    assert {"max_depth", "get_booster", "evals_result_"} <= set(names) <= set(dir(model))
    model.set_params(early_stopping_rounds=None, n_estimators=2)
    with sklearn.config_context(enable_metadata_routing=True):
        for name in sorted(names, key=lambda name: name in ("fit", "load_model")):
            if callable(value := getattr(model, name)):
                value(*arguments.get(name, ()))
    with pytest.raises(AttributeError, match="use feature_importances_"):
        _ = model.coef_
    assert "get_booster(self)" in pydoc.render_doc(model.__class__, renderer=pydoc.plaintext)


def test_methods_take_the_hosts_arguments(pair):
    host, model = pair
    names = ["predict", "predict_proba", "apply", "save_model", "load_model"]
    for name in filter(lambda name: hasattr(host, name), names):
        ours, theirs = (
            [(p.name, p.default, p.kind) for p in signature(getattr(m, name)).parameters.values()]
            for m in (model, host)
        )
        own = [("offset", None, Parameter.KEYWORD_ONLY), ("lazy", False, Parameter.KEYWORD_ONLY)]
        own = own if name.startswith("predict") else []
        own += [("format", None, Parameter.KEYWORD_ONLY)] if name == "save_model" else []
        assert ours == theirs + own


def test_attributes_have_the_hosts_values(pair):
    host, model = pair
    assert model.best_iteration == host.best_iteration < 35
    assert_same(model.best_score, host.best_score)
    assert_same(model.intercept_, host.intercept_)
    assert_same(*([*m.evals_result()["validation_0"].values()] for m in (model, host)))
    for name in ("objective", "max_depth", "n_estimators", "subsample", "kwargs", "n_classes_"):
        assert getattr(model, name, "absent") == getattr(host, name, "absent")
    assert model.get_num_boosting_rounds() == 40


@pytest.mark.parametrize("rounds", [None, (0, 1), (1, 2), (2, 2), (2, 0)])
def test_predictions_are_the_hosts(pair, rounds):
    host, model = pair
    margin = host.predict(X_NEW, output_margin=True)[::-1].copy()
    for arguments in ({}, {"base_margin": margin}):
        arguments["iteration_range"] = rounds
        for raw in (True, False):
            assert_same(*(m.predict(X_NEW, output_margin=raw, **arguments) for m in (model, host)))
        if hasattr(host, "predict_proba"):
            assert_same(*(m.predict_proba(X_NEW, **arguments) for m in (model, host)))


def test_leaves_have_the_hosts_numbers(pair):
    host, model = pair
    for rounds in (None, (0, 1)):
        assert np.array_equal(model.apply(X, rounds), host.apply(X, rounds))
    with pytest.raises(ValueError, match="slice its result"):
        model.apply(X, (1, 2))


def test_leaves_of_trees_that_grow_by_gain():
    host = regressor(grow_policy="lossguide", max_leaves=9, max_depth=0)
    assert np.array_equal(reference(host).fit(X, Z).apply(X), host.fit(X, Z).apply(X))


@pytest.mark.parametrize("rounds", [(0, 41), (3, 2), (-1, 2), (0, 1.5), 3])
def test_a_range_outside_the_model_is_refused(pair, rounds):
    with pytest.raises(ValueError, match=r"iteration_range .* the rounds that the model kept"):
        pair[1].predict(X, iteration_range=rounds)


def test_columns_go_by_position_without_validation(pair):
    host, model = pair
    swapped = X[["b", "a", *X.columns[2:]]]
    assert_same(model.predict(swapped), host.predict(X))
    assert_same(*(m.predict(swapped, validate_features=False) for m in (model, host)))


def test_a_base_margin_beside_a_dmatrix_replaces_the_one_in_it():
    model = ternplug.wrap(regressor()).fit(X, Z)
    expected = model.predict(X) - model.intercept_ + Z
    assert_same(model.predict(matrix(X, base_margin=-Z), base_margin=Z), expected)
    with pytest.raises(ValueError, match="X has 400 rows"):
        model.predict(X, base_margin=Z[:3])


def test_the_best_round_is_known_without_early_stopping_and_costs_no_trees():
    host = regressor(n_estimators=12, eta=1, eval_metric=["rmse", "mae"])
    model = reference(host).fit(X, Z, eval_set=[(X, Z), (X_NEW, Z_NEW)], verbose=False)
    assert model.best_iteration_ == np.argmin(model.evals_result()["validation_1"]["mae"]) < 11
    assert_same(model.to_host().predict(X), host.fit(X, Z).predict(X))
    with pytest.raises(AttributeError, match="see best_iteration_"):
        _ = model.best_iteration
    rising = reference(classifier(eval_metric="auc"))
    assert rising.fit(X, Z > 2, eval_set=[(X, Z > 2)], verbose=False).best_iteration_ == 4
    assert rising.fit(X, Z > 2).best_iteration_ is None
    with pytest.raises(ValueError, match="give fit an eval_set"):
        rising.evals_result()


def test_an_unfitted_wrapper_has_parameters_and_no_results():
    host = classifier(gamma=3)
    model = ternplug.wrap(host)
    assert model.get_xgb_params() == host.get_xgb_params()
    assert model.gamma is None
    assert not any(hasattr(model, name) for name in ("best_score", "intercept_", "n_classes_"))
    with pytest.raises(NotFittedError):
        model.get_booster()
    model.n_estimators = 2
    assert (model.fit(X, Z > 2).n_trees_, host.n_estimators) == (2, 5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("eta", "learning_rate"),
        ("seed", "random_state"),
        ("nthread", "n_jobs"),
        ("lambda", "reg_lambda"),
        ("alpha", "reg_alpha"),
    ],
)
def test_a_name_replaces_its_synonym(first, second):
    for old, new in ((first, second), (second, first)):
        given = ternplug.wrap(xgboost.XGBRegressor(**{old: 2})).set_params(**{new: 1}).get_params()
        assert (given.get(f"host__{old}"), given[f"host__{new}"]) == (None, 1)


def test_files_go_both_ways(pair, tmp_path):
    host, model = pair
    model.save_model(tmp_path / "ours.json")
    host.save_model(tmp_path / "theirs.ubj")
    native, loaded = type(host)(), ternplug.wrap(type(host)())
    native.load_model(tmp_path / "ours.json")
    loaded.load_model(tmp_path / "theirs.ubj")
    for each in (native, loaded):
        assert_same(each.predict(X_NEW), host.predict(X_NEW))
        assert (each.best_iteration, each.objective) == (host.best_iteration, host.objective)
        assert_same(each.best_score, host.best_score)


def test_files_of_another_kind_are_refused(tmp_path):
    fitted, model = ternplug.wrap(classifier()).fit(X, Z > 2), ternplug.wrap(regressor())
    fitted.save(tmp_path / "ours")
    with pytest.raises(ValueError, match=r"ternplug\.load"):
        model.load_model(tmp_path / "ours")
    with pytest.raises(TypeError, match="wrapped XGBClassifier"):
        model.load_model(fitted.get_booster().save_raw())
    with pytest.raises(ValueError, match="not an XGBoost model"):
        model.load_model(bytearray(b"{nothing"))


def test_saving_says_when_the_file_has_positions_for_labels(tmp_path):
    model = ternplug.wrap(classifier()).fit(X, np.where(Z > 2, "high", "low"))
    with pytest.warns(TernplugWarning, match="cannot predict these labels"):
        model.save_model(tmp_path / "model.ubj")


def test_changes_to_the_booster_reach_the_file_and_the_model_only_by_loading(tmp_path):
    rows, y = numbers()
    model = ternplug.wrap(regressor()).fit(rows, y)
    before, booster = model.predict(rows), model.get_booster()
    booster.set_attr(owner="me")
    booster.update(matrix(rows, y), 5)
    model.save_model(tmp_path / "model.ubj")
    assert xgboost.Booster(model_file=tmp_path / "model.ubj").attr("owner") == "me"
    assert_same(model.shap_values(rows).sum(axis=1), before)
    model.load_model(booster.save_raw())
    assert_same(pickle.loads(pickle.dumps(model)).predict(rows), booster.predict(matrix(rows)))
    assert model.get_booster().attr("owner") == "me"


def test_fit_wants_names_for_its_later_arguments():
    with pytest.raises(TypeError, match="as in sample_weight=w"):
        ternplug.wrap(regressor()).fit(X, Z, np.ones(len(Z)))


def test_the_hosts_arguments_are_routed():
    rows, y = numbers()
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_val_predict(
                each.set_fit_request(base_margin=True, verbose=True),
                rows,
                y,
                cv=2,
                params={"base_margin": rows[:, 1], "verbose": False},
            )
            for each in (reference(regressor(base_score=0)), regressor(base_score=0))
        )
        assert_same(ours, theirs)
        pipeline = make_pipeline(reference(regressor()).set_predict_request(output_margin=True))
        pipeline.set_params(ternaryregressor__objective="count:poisson").fit(rows, np.abs(y))
        assert_same(np.exp(pipeline.predict(rows, output_margin=True)), pipeline.predict(rows))


def test_a_holdout_stops_a_search_in_a_pipeline(capsys):
    rows, y = numbers()
    model = ternplug.wrap(classifier(n_estimators=99, early_stopping_rounds=2), holdout=0.3)
    grid = {"ternaryclassifier__eta": [0.9]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2, error_score="raise")
    best = search.fit(rows, y > 1).best_estimator_[-1]
    assert best.n_trees_ == best.best_iteration + 1 < 20
    assert "validation_0-logloss" in capsys.readouterr().out


def test_held_out_rows_keep_their_weights_and_follow_the_seed():
    rows, y, seen = numbers()[0], np.arange(400.0), []

    def spy(y_true, _predicted, sample_weight):
        assert_same(sample_weight, y_true + 1)
        seen.append(set(y_true))
        return 0.0

    def objective(y_true, margin, sample_weight):
        assert len(y_true) == len(margin) == 300
        return sample_weight * (margin - y_true), sample_weight

    for seed, arguments in [
        ({"seed": 1}, (matrix(rows, y, weight=y + 1),)),
        ({"random_state": 1}, (matrix(rows, y, weight=y + 1, base_margin=y),)),
        ({"random_state": 2}, (xgboost.QuantileDMatrix(rows, y, weight=y + 1),)),
    ]:
        host = regressor(n_estimators=1, objective=objective, eval_metric=spy, **seed)
        ternplug.wrap(host, holdout=0.25).fit(*arguments, verbose=False)
    assert len(seen[0]) == 100
    assert seen[0] == seen[1] != seen[2]


def test_a_holdout_is_refused_where_it_would_leave_bounds_behind():
    facts = {"label_lower_bound": Z, "label_upper_bound": Z + 1}
    with pytest.raises(UnsupportedConfigError, match=r"holdout cannot divide .* give an eval_set"):
        ternplug.wrap(regressor(), holdout=0.2).fit(matrix(X, Z, **facts))
