"""The table of parameters, and the configs that people really write."""

import inspect
import json
from pathlib import Path

import catboost
import numpy as np
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool

import ternplug
from ternplug import TernplugWarning, UnsupportedConfigError
from ternplug_catboost import HOST
from ternplug_catboost.config.parameters import RULE_OF, RULES
from tests.catboost.training import CATEGORICAL, QUIET, generated, plan_of
from tests.tables import outside_file

X, Y = generated(200)


def test_the_table_has_each_parameter_of_the_installed_host_once():
    kinds = CatBoostClassifier, CatBoostRegressor
    methods = [CatBoost.fit, *(kind.fit for kind in kinds), *(kind.__init__ for kind in kinds)]
    names = {name for method in methods for name in inspect.signature(method).parameters}
    fitted = CatBoostRegressor(iterations=1, **QUIET).fit(X, Y, CATEGORICAL)
    names |= fitted.get_all_params().keys()
    listed = [name for rule in RULES for spellings in rule.spellings for name in spellings]
    assert sorted(listed) == sorted(names - {"self", "X", "y"})


def documented_rows():
    """The rules as the docs show them, after one row for all that are simply honoured."""
    plain, rows = [], []
    for rule in RULES:
        names = ", ".join("/".join(f"`{n}`" for n in names) for names in rule.spellings)
        notes = [rule.note] if rule.note else []
        notes += [f"`{value}` is honoured" for value in rule.exact]
        notes += [f"`{old}` trains as `{new}`" for old, new in rule.substitutes.items()]
        if notes or rule.treatment != "honoured":
            rows.append(f"| {names} | {rule.treatment} | {'; '.join(notes)} |")
        else:
            plain.append(names)
    return [f"| {', '.join(plain)} | honoured | |", *rows]


def test_the_manual_shows_the_table():
    page = (Path(__file__).parents[2] / "docs" / "catboost.md").read_text(encoding="utf-8")
    table = page.partition("| parameters | treatment | note |\n| --- | --- | --- |\n")[2]
    assert table.partition("\n\n")[0].splitlines() == documented_rows()


def test_settings_list_each_given_parameter():
    host = CatBoostClassifier(n_estimators=2, used_ram_limit="1gb", boosting_type="Plain", **QUIET)
    settings = plan_of(host, X, Y, metric_period=2, plot=None).settings
    assert {setting[:3] for setting in settings} == {
        ("n_estimators", 2, "honoured"),
        ("used_ram_limit", "1gb", "without effect"),
        ("boosting_type", "Plain", "honoured"),
        ("thread_count", 1, "honoured"),
        ("verbose", 0, "honoured"),
        ("allow_writing_files", False, "without effect"),
        ("metric_period", 2, "honoured"),
    }


def test_approximated_parameters_train_as_plain_boosting_with_one_warning():
    plain = QUIET | {"iterations": 3, "learning_rate": 0.1, "subsample": 0.5}
    exotic = {"task_type": "GPU", "boosting_type": "Ordered", "posterior_sampling": True}
    host = CatBoostClassifier(**plain, **exotic, devices="0", bootstrap_type="Poisson")
    with pytest.warns(TernplugWarning) as caught:
        model = ternplug.wrap(host).fit(X, Y)
    (warning,) = caught
    assert all(name in str(warning.message) for name in [*exotic, "trains as Bernoulli"])
    expected = ternplug.wrap(CatBoostClassifier(**plain, bootstrap_type="Bernoulli")).fit(X, Y)
    np.testing.assert_array_equal(model.predict_margin(X), expected.predict_margin(X))


@pytest.mark.filterwarnings("ignore:approximated")
def test_values_that_only_a_gpu_takes():
    host = CatBoostClassifier(
        task_type="GPU",
        score_function="NewtonL2",
        leaf_estimation_backtracking="Armijo",
        simple_ctr=["FeatureFreq:CtrBorderType=Median", "FloatTargetMeanValue:Prior=0"],
    )
    plan = plan_of(host, X, Y)
    assert (plan.tree.score, plan.leaves.backtracks) == ("NewtonL2", True)
    assert [type(s).__name__ for s in plan.encoding.statistics] == ["RelativeCount", "TargetRate"]


@pytest.mark.parametrize("name", [n for n, rule in RULE_OF.items() if rule.treatment == "refused"])
def test_a_refused_parameter_is_named_with_the_way_out(name):
    with pytest.raises(UnsupportedConfigError) as caught:
        plan_of(CatBoostClassifier().set_params(**{name: [1]}), X, Y)
    assert str(caught.value) == f"{name} is not supported: {RULE_OF[name].note}"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"dept": 3}, "dept .* did you mean depth"),
        ({"depth": 3, "max_depth": 4}, "depth and max_depth"),
        ({"verbose": 1, "silent": True}, "verbose and silent"),
        ({"depth": 17}, "^CatBoost refuses this: Maximum tree depth is 16 \\(given depth=17\\)$"),
        ({"iterations": "many"}, "iterations"),
        ({"auto_class_weights": "balanced"}, "balanced"),
        ({"class_weights": [1, 2, 3]}, "class weights"),
        ({"scale_pos_weight": 2, "class_weights": [1, 2]}, "scale_pos_weight"),
        ({"loss_function": "LambdaMart"}, "'LambdaMart' is not supported; choose from"),
        ({"loss_function": "YetiRank"}, "Invalid loss_function='YetiRank'"),
        ({"loss_function": "Logloss:border=0.3"}, "border=0.3"),
        ({"loss_function": "RMSE"}, "RMSE"),
        ({"eval_metric": "Nonsense"}, "Nonsense"),
        ({"use_best_model": True}, "eval_set"),
        ({"thread_count": 0}, "thread_count"),
        ({"verbose": -1}, "verbose"),
        ({"metric_period": 0}, "metric_period"),
        ({"logging_level": "Loud"}, "logging_level"),
        ({"nan_mode": "Forbidden"}, "'debt' has missing values"),
        ({"monotone_constraints": {"shop": 1}}, "cannot hold on 'shop': categories have no order"),
        ({"monotone_constraints": {"height": 1}}, "height"),
        ({"ignored_features": ["height"]}, "height"),
    ],
    ids=str,
)
def test_a_bad_config_is_refused_by_name(parameters, message):
    with pytest.raises(UnsupportedConfigError, match=message):
        plan_of(HOST.new_estimator("classification", parameters), X, Y)


def test_two_different_lists_of_categorical_columns_are_refused():
    with pytest.raises(UnsupportedConfigError, match=r"\['visits'\], but in fit \['shop'\]"):
        plan_of(CatBoostClassifier(cat_features=["visits"]), X, Y, cat_features=["shop"])


def test_targets_that_the_loss_cannot_take():
    with pytest.raises(UnsupportedConfigError, match="two classes, and the target has 3"):
        plan_of(CatBoostClassifier(loss_function="Logloss"), X, np.arange(len(X)) % 3)
    with pytest.raises(ValueError, match="holds -1, and Poisson needs"):
        plan_of(CatBoostRegressor(loss_function="Poisson"), X, Y - 1)


@pytest.mark.parametrize(
    ("estimator", "task", "loss"),
    [
        (CatBoost(), "regression", "RMSE"),
        (CatBoost({"loss_function": "Logloss"}), "classification", "Logloss"),
        (CatBoostRegressor(objective="Poisson"), "regression", "Poisson"),
        (CatBoostRegressor(loss_function=catboost.metrics.MAE()), "regression", "MAE"),
    ],
)
def test_ways_to_name_the_loss(estimator, task, loss):
    assert HOST.task_of(estimator) == task
    plan = plan_of(estimator, X, Y)
    assert plan.describe(plan, {})["loss_function"].partition(":")[0] == loss


def test_what_the_user_chose_is_marked():
    assert plan_of(CatBoostClassifier(has_time=False), X, Y).chosen == set()
    host = CatBoostClassifier(score_function="L2", max_ctr_complexity=2, has_time=True)
    assert plan_of(host, X, Y).chosen == {"score", "combinations"}


def test_threads_are_capped_at_the_cores():
    everything = plan_of(CatBoostClassifier(), X, Y).n_threads
    assert plan_of(CatBoostClassifier(thread_count=10_000), X, Y).n_threads == everything
    assert plan_of(CatBoostClassifier(thread_count=1), X, Y).n_threads == 1


PLACEHOLDERS = {
    "<int>": 3,
    "<ratio>": 2.5,
    "<columns>": CATEGORICAL,
    "<sign list>": [1, 0, -1, 0, 0],
}
FIT_ARGUMENTS = {
    "cat_features": CATEGORICAL,
    "sample_weight": np.linspace(1, 2, len(X)),
    "early_stopping_rounds": 3,
    "use_best_model": True,
    "verbose": 100,
    "group_id": np.arange(len(X)) // 10,
}
POOL_ARGUMENTS = {
    "Pool.weight": {"weight": FIT_ARGUMENTS["sample_weight"]},
    "Pool.baseline": {"baseline": np.linspace(-1, 1, len(X))},
    "Pool.group_id": {"group_id": FIT_ARGUMENTS["group_id"]},
    "Pool.feature_names": {"feature_names": list(X)},
}


def fit_real_config(entry):
    parameters = {k: PLACEHOLDERS.get(str(v), v) for k, v in entry["params"].items()}
    parameters |= {name: 4 for name in ("iterations", "n_estimators") if name in parameters}
    parameters |= {} if "n_estimators" in parameters else {"iterations": 4}
    host = getattr(catboost, entry["estimator"])(**parameters)
    target = "positive" if isinstance(host, CatBoostRegressor) else "binary"
    _, y = generated(200, target="classes" if "MultiClass" in parameters.values() else target)
    arguments = {name: FIT_ARGUMENTS[name] for name in entry["fit"] if name in FIT_ARGUMENTS}
    rows = X, y
    if "Pool" in entry["fit"]:
        extra = {k: v for name in entry["fit"] for k, v in POOL_ARGUMENTS.get(name, {}).items()}
        rows = (Pool(X, y, cat_features=CATEGORICAL, **extra),)
    if "eval_set" in entry["fit"]:
        arguments["eval_set"] = rows if len(rows) == 2 else rows[0]
    return ternplug.wrap(host).fit(*rows, **arguments)


@pytest.mark.filterwarnings("ignore:approximated")
@pytest.mark.parametrize("position", range(28))
def test_real_configs_train_and_export_without_litter(position, tmp_path, monkeypatch):
    entries = json.loads(outside_file("configs/real-configs.json").read_text())
    entries = [entry for entry in entries if entry["host"] == "catboost"]
    assert len(entries) == 28
    entry = entries[position]
    monkeypatch.chdir(tmp_path)
    if entry["params"].get("auto_class_weights") == "balanced":  # as CatBoost does
        with pytest.raises(UnsupportedConfigError, match="balanced"):
            fit_real_config(entry)
        return
    model = fit_real_config(entry)
    exported = catboost.CatBoost.predict(model.to_host(), model.to_host_input(X), "RawFormulaVal")
    assert np.ptp(exported) > 0
    np.testing.assert_allclose(exported, model.predict_margin(X), atol=1e-6)
    assert list(tmp_path.iterdir()) == []
