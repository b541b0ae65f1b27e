"""What a fitted estimator offers."""

import pickle

import joblib
import numpy as np
import pytest
from catboost import Pool
from sklearn.exceptions import NotFittedError
from xgboost import DMatrix

import ternplug
from ternplug import wrap
from ternplug.estimators.api import estimator_of
from ternplug.estimators.fitted import FittedModel
from ternplug.model.file import save_model
from tests.estimators.cases import START, config, loan_classes, loans, on_both_hosts

X, SCORE = loans()
NEW_X, NEW_SCORE = loans(60, seed=1)
TARGETS = {
    "binary": SCORE > 0,
    "multiclass": np.array(["low", "middle", "high"])[np.digitize(SCORE, [-1, 1])],
    "regression": SCORE,
}


@pytest.fixture(scope="module", params=[(h, t) for h in START for t in TARGETS], ids="-".join)
def model(request):
    host, target = request.param
    task = "regression" if target == "regression" else "classification"
    estimator = wrap(config(host, task), arity=3, missing_values=["?"])
    return estimator.fit(X, TARGETS[target], eval_set=[(X, TARGETS[target])])


def test_the_export_predicts_the_same(model):
    native, rows = model.to_host(), model.to_host_input(NEW_X)
    assert type(native) is type(model.host)
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(
            native.predict_proba(rows), model.predict_proba(NEW_X), atol=1e-6
        )
        # XGBoost's classes are always numbers from 0, which are positions in ours.
        label_of = dict(zip(native.classes_, model.classes_, strict=True))
        predicted = [label_of[each] for each in native.predict(rows).ravel()]
        assert predicted == model.predict(NEW_X).tolist()
    else:
        np.testing.assert_allclose(native.predict(rows), model.predict(NEW_X), atol=1e-5)


def test_each_stage_is_the_model_cut_there(model):
    for method in ("predict", "predict_margin", "predict_proba"):
        if hasattr(model, method):
            stages = list(getattr(model, f"staged_{method}")(NEW_X))
            assert len(stages) == model.ensemble_.n_stages > 3
            shorter = estimator_of(FittedModel(model.ensemble_.truncated(3)), None, {})
            np.testing.assert_array_equal(stages[2], getattr(shorter, method)(NEW_X))
            np.testing.assert_array_equal(stages[-1], getattr(model, method)(NEW_X))


def test_shap_values_sum_to_the_margin(model):
    values = model.shap_values(NEW_X)
    assert values.shape[-1] == 5
    np.testing.assert_allclose(values.sum(axis=-1), model.predict_margin(NEW_X), atol=1e-5)


def test_a_row_scores_the_same_alone(model):
    alone = [model.predict_margin(NEW_X.to_numpy()[[row]])[0] for row in range(20)]
    np.testing.assert_array_equal(alone, model.predict_margin(NEW_X[:20]))


def test_no_rows_give_no_predictions(model):
    assert model.predict(X[:0]).shape == (0,)
    for method in (model.predict_margin, model.shap_values):
        assert method(X[:0]).shape == (0, *method(X[:2]).shape[1:])


def test_attributes_describe_the_trees(model):
    assert model.feature_names_in_.tolist() == list(X)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[3] < 0.1 < model.feature_importances_[0]  # noise and age
    assert model.ternary_share_ > 0.5
    assert len(model.splits()) == len(list(model.ensemble_.as_grown().splits()))
    settings = model.settings_.set_index("name")
    assert settings.loc["learning_rate", ["value", "treatment"]].tolist() == [0.4, "honoured"]


def through_pickle(model, _path):
    return pickle.loads(pickle.dumps(model))


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_our_file(model, path):
    model.save(path)
    return ternplug.load(path)


@pytest.mark.parametrize("round_trip", [through_pickle, through_joblib, through_our_file])
def test_round_trips_keep_predictions_options_and_attributes(model, round_trip, tmp_path):
    back = round_trip(model, tmp_path / "model")
    assert type(back) is type(model)
    np.testing.assert_array_equal(back.predict_margin(NEW_X), model.predict_margin(NEW_X))
    np.testing.assert_array_equal(back.predict(NEW_X), model.predict(NEW_X), strict=True)
    np.testing.assert_equal(back.get_params() | {"host": 0}, model.get_params() | {"host": 0})
    assert (back.best_iteration_, back.evals_result_) == (
        model.best_iteration_,
        model.evals_result_,
    )
    assert back.settings_.equals(model.settings_)


def test_a_pickle_leaves_out_the_predictor_and_the_export():
    model = wrap(config("catboost", "regression")).fit(X, SCORE)
    size = len(pickle.dumps(model))
    model.predict(X), model.shap_values(X[:2])
    assert len(pickle.dumps(model)) < size + 500


def test_a_file_keeps_parameters_that_json_would_change(tmp_path):
    host = config("catboost", class_weights={0: 1, 1: 2.5}, ignored_features=("noise",))
    back = through_our_file(wrap(host).fit(X, (SCORE > 0) * 1), tmp_path / "model")
    assert back.host.get_params() == host.get_params()


def test_a_loaded_model_is_not_refitted_without_its_hook(tmp_path):
    def objective(y, margin):
        return margin - y, np.ones_like(y)

    model = wrap(config("xgboost", "regression", objective=objective)).fit(X, SCORE)
    back = through_our_file(model, tmp_path / "model")
    np.testing.assert_array_equal(back.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="objective"):
        back.fit(X, SCORE)


@pytest.mark.parametrize("extras", [{"options": {"depth": 3}}, {"settings": [1]}])
def test_a_file_with_malformed_settings_says_so(extras, tmp_path):
    ensemble = wrap(config("catboost", "regression")).fit(X, SCORE).ensemble_
    save_model(ensemble, tmp_path / "model", extras)
    with pytest.raises(ValueError, match="cannot load the settings in"):
        ternplug.load(tmp_path / "model")


def test_a_combinations_gain_is_shared_equally():
    rng = np.random.default_rng(0)
    pairs = rng.integers(0, 6, (2000, 2))
    host = config("catboost", "regression", max_ctr_complexity=2)
    model = wrap(host).fit(pairs, pairs.sum(axis=1) % 2, cat_features=[0, 1])
    np.testing.assert_allclose(model.feature_importances_, [0.5, 0.5], atol=0.05)


def test_plot_tree_returns_the_axes_it_drew_on():
    from matplotlib.figure import Figure

    axes = Figure().add_subplot()
    model = wrap(config("catboost", "regression")).fit(X, SCORE)
    assert model.plot_tree(0, axes) is axes
    assert any("age" in text.get_text() for text in axes.texts)


@pytest.mark.parametrize(("host", "loss"), [("catboost", "Poisson"), ("xgboost", "count:poisson")])
def test_predictions_are_on_the_targets_scale(host, loss):
    model = wrap(config(host, "regression", objective=loss)).fit(X, np.exp(SCORE / 3))
    np.testing.assert_allclose(model.predict(X), np.exp(model.predict_margin(X)))
    np.testing.assert_allclose(
        model.to_host().predict(model.to_host_input(X)), model.predict(X), 1e-5
    )


def test_one_against_all_gives_catboosts_probabilities():
    host = config("catboost", loss_function="MultiClassOneVsAll")
    model = wrap(host).fit(X, TARGETS["multiclass"])
    expected = model.to_host().predict_proba(model.to_host_input(X))
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_a_pools_baseline_counts_as_it_does_for_catboost():
    numeric = X.drop(columns="town")
    pool = Pool(numeric, SCORE, baseline=np.linspace(-1, 1, len(X)))
    model = wrap(config("catboost", "regression")).fit(pool)
    np.testing.assert_allclose(model.predict(pool), model.to_host().predict(pool), atol=1e-6)
    np.testing.assert_allclose(model.shap_values(pool).sum(axis=1), model.predict(pool))
    with pytest.raises(ValueError, match=r"offset .* has 3 value.* per row"):
        model.predict(Pool(numeric, baseline=np.ones((len(X), 3))))


def test_a_dmatrixs_base_margin_counts_as_it_does_for_xgboost():
    numeric = X.drop(columns="town")
    model = wrap(config("xgboost", "regression")).fit(numeric, SCORE)
    matrix = DMatrix(numeric, base_margin=np.linspace(-1, 1, len(X)))
    expected = model.to_host().get_booster().predict(matrix)
    np.testing.assert_allclose(model.predict(matrix), expected, atol=1e-5)


@on_both_hosts
def test_early_stopping_keeps_the_best_stage(host):
    estimator = config(host, "regression", n_stages=200, early_stopping_rounds=3)
    model = wrap(estimator).fit(X, SCORE, eval_set=[(NEW_X, NEW_SCORE)])
    (losses,) = list(model.evals_result_.values())[-1].values()
    assert model.best_iteration_ == np.argmin(losses) == len(losses) - 4
    assert model.n_trees_ == model.best_iteration_ + 1
    assert np.sqrt(np.mean((model.predict(NEW_X) - NEW_SCORE) ** 2)) == pytest.approx(min(losses))


def test_a_failed_fit_leaves_the_last_model():
    model = wrap(config("catboost")).fit(*loan_classes())
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, np.zeros(len(X)))
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("method", ["predict", "staged_predict", "shap_values", "save"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError, match="call fit first"):
        getattr(ternplug.TernaryClassifier(), method)(X)
