"""Every parameter has a treatment, and real configs run."""

import json
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import xgboost

import ternplug
import ternplug_xgboost
from ternplug.errors import TernplugWarning, UnsupportedConfigError
from ternplug_xgboost.config.parameters import RULES
from tests.tables import outside_file
from tests.xgboost.samples import assert_same, matrix, mixed, numbers, regressor

OBJECTIVES = [
    *("count:poisson", "reg:tweedie", "reg:pseudohubererror", "reg:quantileerror"),
    *("survival:aft", "rank:ndcg"),
]


def names_in(config, is_group=False):
    for name, value in config.items():
        if isinstance(value, dict):
            yield from names_in(value, name.endswith("_param"))
        elif isinstance(value, list):
            yield from (n for item in value if isinstance(item, dict) for n in names_in(item))
        elif is_group:
            yield name


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_table_has_every_parameter_of_the_installed_xgboost():
    names = {*xgboost.XGBClassifier().get_params(), *xgboost.XGBRegressor().get_params()}
    configs = [{"objective": objective} for objective in OBJECTIVES]
    for config in [*configs, {"booster": "dart"}, {"booster": "gblinear"}]:
        booster = xgboost.Booster({"num_feature": 1, "quantile_alpha": 0.5, **config})
        names |= set(names_in(json.loads(booster.save_config())))
    assert {"lambdarank_pair_method", "max_cached_hist_node", "one_drop", "gamma"} <= names
    assert names - {name for rule in RULES for name in rule.all_names} == set()


def test_every_value_of_a_parameter_meets_a_rule():
    for name in {name for rule in RULES for name in rule.all_names}:
        assert any(rule.matches(name, "some other value") for rule in RULES), name


def markdown_table():
    """The rules as the docs show them, after one row for all that are simply honoured."""

    def code(words):
        return ", ".join(f"`{word}`" for word in words)

    treatments = defaultdict(list)
    for rule in RULES:
        earlier = treatments[code(rule.all_names)]
        values = code(rule.values.split()) or ("Other values" if earlier else "")
        text = f"{rule.treatment} ({rule.note})" if rule.note else rule.treatment
        earlier.append(f"{values}: {text}" if values else text)
    plain = [names for names, texts in treatments.items() if texts == ["honoured"]]
    rows = {", ".join(plain): "honoured"}
    rows |= {names: ". ".join(texts) for names, texts in treatments.items() if names not in plain}
    lines = [f"| {names} | {text} |" for names, text in rows.items()]
    return "\n".join(["| parameters | treatment |", "| --- | --- |", *lines])


def test_the_docs_show_the_table():
    assert markdown_table() in (Path(__file__).parents[2] / "docs/xgboost.md").read_text("utf-8")


def test_settings_list_what_was_given_and_one_warning_covers_the_doubtful():
    host = regressor(device="cuda", tree_method="exact", verbosity=0, max_dept=4, eta=0.1)
    with pytest.warns(TernplugWarning) as caught:
        model = ternplug.wrap(host).fit(*numbers())
    assert len(caught) == 1
    assert all(name in str(caught[0].message) for name in ("device", "tree_method", "max_dept="))
    treatments = dict(model.settings_[["name", "treatment"]].values)
    treatments.pop("enable_categorical", None)  # the default in newer versions
    assert treatments == {
        **dict.fromkeys(["n_estimators", "max_depth", "n_jobs", "eta"], "honoured"),
        **dict.fromkeys(["device", "tree_method"], "approximated"),
        **dict.fromkeys(["verbosity", "max_dept"], "without effect"),
    }


def test_train_does_not_read_the_estimators_parameters():
    with pytest.warns(TernplugWarning, match="n_estimators=9 is without effect"):
        booster = ternplug_xgboost.train({"n_estimators": 9}, matrix(*numbers()), 2)
    assert booster.num_boosted_rounds() == 2


@pytest.mark.parametrize(
    "parameters",
    [
        {"booster": "gblinear"},
        {"num_parallel_tree": 4},
        {"process_type": "update"},
        {"updater": "grow_colmaker"},
        {"max_bin": 100_000},
        {"multi_strategy": "sideways"},
        {"callbacks": [xgboost.callback.TrainingCheckPoint("nowhere")]},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_refusals_name_the_parameter(parameters):
    with pytest.raises(UnsupportedConfigError, match=next(iter(parameters)).removesuffix("s")):
        ternplug.wrap(regressor(**parameters)).fit(*numbers())


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": -2},
        {"subsample": 3},
        {"learning_rate": "fast"},
        {"grow_policy": "sideways"},
        {"n_estimators": -1},
        {"n_jobs": "all"},
        {"objective": "reg:nothing"},
        {"eval_metric": "nothing"},
        {"max_depth": 0, "max_leaves": -1},
    ],
    ids=str,
)
def test_a_bad_value_gives_one_line_that_names_it(parameters):
    name, value = list(parameters.items())[-1]
    with pytest.raises(ValueError, match=f"{name}|{value}") as raised:
        ternplug.wrap(regressor(**parameters)).fit(*numbers())
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("name", ["XGBRFClassifier", "XGBRFRegressor"])
def test_other_estimators_are_refused_by_name(name):
    with warnings.catch_warnings(action="ignore"):
        host = getattr(xgboost, name)()
    with pytest.raises(UnsupportedConfigError, match=name):
        ternplug.wrap(host)


def filled_in(parameters, X):
    signs = [1, -1] + [0] * (X.shape[1] - 2)
    placeholders = {
        "<int>": 1,
        "<ratio>": 2.5,
        "<sign tuple>": tuple(signs),
        "<sign by column name>": dict(zip(X.columns, signs, strict=True)),
        "<one group per column name>": [[name] for name in X.columns],
    }
    return {name: placeholders.get(str(value), value) for name, value in parameters.items()}


@pytest.mark.filterwarnings("ignore::ternplug.errors.TernplugWarning")
@pytest.mark.parametrize("index", range(14))
def test_real_configs_train_and_export(index):
    entries = json.loads(outside_file("configs/real-configs.json").read_text())
    entries = [entry for entry in entries if entry["host"] == "xgboost"]
    assert len(entries) == 14
    kind, given = entries[index]["estimator"], entries[index]["fit"]
    X, y = mixed()
    parameters = filled_in(entries[index]["params"], X)
    if "num_class" in parameters:
        y = np.digitize(y, [1, 3])
    elif kind == "XGBClassifier" or "binary" in parameters.get("objective", ""):
        y = (y > 2).astype(int)

    if kind == "train":
        predictions = ternplug_xgboost.train(parameters, matrix(X, y), 5).predict(matrix(X))
        assert np.corrcoef(predictions.reshape(len(y), -1)[:, -1], y)[0, 1] > 0.5
        return
    model = ternplug.wrap(getattr(xgboost, kind)(**parameters | {"n_estimators": 5}))
    values = {"eval_set": [(X, y)], "verbose": False, "sample_weight": np.linspace(1, 2, len(y))}
    arguments = {name: values[name] for name in given if name in values}
    if "early_stopping_rounds" in given:  # XGBoost refuses it too
        with pytest.raises(TypeError, match=r"early_stopping_rounds.*constructor"):
            model.fit(X, y, early_stopping_rounds=5, **arguments)
    margins = model.fit(X, y, **arguments).predict_margin(X)
    assert np.corrcoef(margins, y)[0, 1] > 0.3
    assert_same(model.to_host().predict(X, output_margin=True), margins)
