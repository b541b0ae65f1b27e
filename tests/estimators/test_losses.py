"""Every loss through the whole product: training, stopping, saving, rewriting and exporting."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

import ternplug
from ternplug import UnsupportedConfigError, wrap
from tests.losses import CASES, rows_for

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
rankers = pytest.mark.parametrize("name", ["QueryRMSE", "YetiRank", "ndcg"])
quantiles = pytest.mark.parametrize("name", ["MultiQuantile:alpha=0.9,0.1,0.5", "quantiles"])


def fit(case, rows, config=None, **options):
    groups = rows.queries if case.ranks else None
    return wrap(config or case.config(), **options).fit(rows.X, rows.y, groups=groups)


def native_margins(case, native, X):
    if not case.is_catboost:
        return native.predict(X, output_margin=True)
    return native.predict(X) if case.ranks else native.predict(X, "RawFormulaVal")


@every_case
def test_a_model_stops_early_saves_and_exports(case, tmp_path):
    train, stop = (rows_for(case.target, seed=seed) for seed in (0, 1))
    config = case.config(n_estimators=400, learning_rate=0.5, early_stopping_rounds=4)
    model = wrap(config, arity=3).fit(
        case.container(train), eval_set=[case.container(stop)], verbose=False
    )
    assert model.ensemble_.n_stages == model.best_iteration_ + 1 < 300
    assert model.ternary_share_ > 0
    assert model.feature_importances_[3] > 0

    model.save(tmp_path / "model")
    for twin in (ternplug.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(twin) is type(model)
        assert_array_equal(twin.predict(stop.X), model.predict(stop.X))
    model.save_model(path := tmp_path / ("model.cbm" if case.is_catboost else "model.ubj"))
    (native := case.kind()).load_model(path)
    assert type(model.to_host()) is case.kind
    X, margins = model.to_host_input(stop.X), model.predict_margin(stop.X)
    assert_allclose(native_margins(case, native, X), margins, atol=1e-4)
    assert_allclose(ternplug.rewrite(path).predict_margin(stop.X), margins, atol=1e-4)
    assert type(ternplug.rewrite(path)) is type(model)
    if not model.ensemble_.quantiles:
        assert_allclose(native.predict(X), model.predict(stop.X), rtol=1e-4, atol=1e-4)
    explained = model.shap_values(stop.X).sum(axis=-1)
    assert_allclose(
        explained, margins[:, 0] if explained.ndim < margins.ndim else margins, atol=1e-4
    )


@every_case
def test_a_model_goes_on_from_another(case):
    rows = rows_for(case.target)
    first = fit(case, rows)
    start = {"init_model" if case.is_catboost else "xgb_model": first}
    longer = clone(first).fit(case.container(rows, False), **start)
    staged = list(longer.staged_predict_margin(rows.X))
    assert len(staged) == 24
    assert_allclose(staged[11], first.predict_margin(rows.X), atol=1e-9)


@every_case
def test_a_pilot_and_a_holdout_work_and_threads_change_no_bit(case):
    rows, threads = rows_for(case.target, 900), "thread_count" if case.is_catboost else "n_jobs"
    configs = (case.config(n_estimators=50, learning_rate=None, **{threads: n}) for n in (1, 2))
    one, two = (fit(case, rows, config, holdout=0.2) for config in configs)
    assert "learning_rate" in set(one.settings_["name"])
    assert_array_equal(one.predict(rows.X), two.predict(rows.X))


@every_case
def test_copies_rows_without_weight_and_a_constraint(case):
    rows = rows_for(case.target, 320)
    X, y, weights, queries = (np.take(part, np.arange(640) // 2, axis=0) for part in rows)
    config = (
        case.config(monotone_constraints={"debt": -1}) if not case.is_catboost else case.config()
    )
    weights, groups = weights * (queries % 4 > 0), queries if case.ranks else None
    assert np.isfinite(
        wrap(config).fit(X, y, sample_weight=weights, groups=groups).predict(X)
    ).all()


@every_case
def test_a_hosts_short_model_is_refined(case):
    train, new = (rows_for(case.target, n, seed, False) for n, seed in ((400, 0), (3000, 1)))
    short = case.config(n_estimators=3, learning_rate=0.1, max_depth=2)
    native = fit(case, train, short, arity=2, mode="reference").to_host()
    model = ternplug.rewrite(native, case.container(new))
    (trial,) = model.rewrite_report_.trials
    assert trial.clear_gain > 0 or case.ranks  # an order gains less from larger leaves
    assert type(model.to_host()) is case.kind


@quantiles
def test_quantiles_never_cross_where_the_trees_would(name):
    case, rng = CASES[name], np.random.default_rng(0)
    model = fit(case, rows_for("number", 200), case.config(n_estimators=150))
    X = rows_for("number", 3000, 1).X
    X[["age", "debt"]] *= rng.choice([1, 100], (3000, 2))
    order = np.argsort(model.ensemble_.quantiles)
    assert np.diff(model.predict_margin(X)[:, order]).min() < 0
    assert_array_equal(model.predict(X)[:, order], np.sort(model.predict_margin(X)))
    assert all(np.diff(stage[:, order]).min() >= 0 for stage in model.staged_predict(X[:200]))


@quantiles
def test_refined_quantiles_are_sorted_and_fused_ones_are_the_hosts(name):
    case = CASES[name]
    train, new = (rows_for("number", n, seed, False) for n, seed in ((30, 0), (3000, 1)))
    native = case.config(learning_rate=0.5).fit(train.X, train.y)
    assert_allclose(ternplug.rewrite(native).predict(new.X), native.predict(new.X), atol=1e-5)
    model = ternplug.rewrite(native, new.X, new.y)
    order, margins = np.argsort(model.ensemble_.quantiles), model.predict_margin(new.X)
    assert np.diff(margins[:, order]).min() < 0
    assert_array_equal(model.predict(new.X)[:, order], np.sort(margins))


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e6])
def test_a_spread_is_found_apart_from_the_mean_at_any_scale(scale):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (6000, 4))
    deviation = np.where(X[:, 1] > 0, 1.0, 0.25)
    config = CASES["RMSEWithUncertainty"].config(n_estimators=100, learning_rate=0.1)
    model = wrap(config).fit(X[:3000], scale * rng.normal(2 * X[:, 0], deviation)[:3000])
    mean, variance = model.predict(X[3000:]).T
    assert np.abs(mean / scale - 2 * X[3000:, 0]).mean() < 0.08
    # One deviation for all rows would miss by 0.69.
    assert np.abs(np.log(np.sqrt(variance) / scale / deviation[3000:])).mean() < 0.15


@rankers
def test_a_query_does_not_give_its_rows_their_labels(name):
    """Twins share a query, a label and a category that no other row has."""
    case, rng = CASES[name], np.random.default_rng(0)
    twin = np.arange(4000) // 2
    X = pd.DataFrame({"twin": pd.Categorical(twin), "signal": rng.normal(size=2000)[twin]})
    y = (X.signal + rng.normal(size=2000)[twin] > 0).astype(int)
    config = case.config() if case.is_catboost else case.config(max_cat_threshold=2)
    given = {"group_id" if case.is_catboost else "qid": twin // 5}
    X["noise"] = rng.normal(size=4000)
    assert wrap(config).fit(X, y, **given).feature_importances_[0] < 0.02


@rankers
def test_queries_of_one_row_or_with_nothing_relevant_are_accepted(name):
    X, y, _, queries = rows_for("grades")
    queries = np.r_[np.arange(-40, 0), queries[40:]]
    model = wrap(CASES[name].config()).fit(X, y * (queries % 3 > 0), groups=queries)
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.5


X, GRADES, _, QUERIES = rows_for("grades", 64)
SEVERAL, BOUNDS = rows_for("several", 64).y, rows_for("bounds", 64).y


@pytest.mark.parametrize(
    ("name", "y", "arguments", "message"),
    [
        ("YetiRank", GRADES, {}, "a ranker needs each row's query"),
        ("ndcg", GRADES, {}, "a ranker needs each row's query"),
        (
            "YetiRank",
            GRADES,
            {"group_id": np.arange(64) % 5},
            "contiguous, but 0 comes back at position 5",
        ),
        ("ndcg", GRADES, {"qid": ["a", "b"] * 32}, "contiguous, but 'a' comes back at position 2"),
        ("ndcg", GRADES, {"group": [30, 30]}, "has 60 values, but X has 64 rows"),
        ("ndcg", GRADES, {"group": [65, -1]}, "group must hold the number of rows"),
        ("ndcg", GRADES, {"qid": QUERIES, "group": [64]}, "only one of qid, group"),
        ("ndcg", GRADES, {"qid": QUERIES, "sample_weight": [1, 2]}, "2 values for 8 queries"),
        (
            "ndcg",
            GRADES,
            {"qid": QUERIES, "sample_weight": np.arange(64.0)},
            "must not change within",
        ),
        ("ndcg", GRADES + 0.5, {"qid": QUERIES}, "label must be either 0 or positive integer"),
        (
            "ndcg",
            GRADES,
            {"qid": QUERIES, "eval_set": [(X, GRADES)]},
            "in eval_set 0: a ranker needs",
        ),
        (
            "YetiRank",
            GRADES,
            {"group_id": np.arange(64)},
            "no query .* has two rows whose targets differ",
        ),
        (
            "YetiRank",
            GRADES,
            {"group_id": QUERIES, "groups": np.arange(64)},
            "groups parts the rows of a query",
        ),
        (
            "QueryRMSE",
            GRADES,
            {"group_id": QUERIES, "group_weight": np.arange(64)},
            "changes within a group",
        ),
        (
            "QuerySoftMax",
            GRADES - 1,
            {"group_id": QUERIES},
            "holds -1, and QuerySoftMax needs 0 or more",
        ),
        ("PairLogit", GRADES, {"group_id": QUERIES, "pairs": [[0, 63]]}, "pairs joins two queries"),
        ("PairLogit", GRADES, {"group_id": QUERIES, "pairs": [[0, 64]]}, "a row that X lacks"),
        ("Cox", -1.0 - GRADES, {}, "no event"),
        ("Cox", BOUNDS, {}, r"shape \(64, 2\), but loss_function 'Cox' takes one value per row"),
        ("SurvivalAft", GRADES, {}, "a lower and an upper bound for each row"),
        ("aft", SEVERAL, {}, "a lower and an upper bound for each row"),
        ("SurvivalAft", np.full((64, 2), -2), {}, "negative time"),
        ("aft", np.full((64, 2), -1), {}, "negative time"),
        ("aft", np.tile([3, 2], (64, 1)), {}, "lower bound is above its upper"),
        ("MultiRMSE", rows_for("gaps", 64).y, {}, r"column '0', is missing \(NaN\)"),
        ("targets", rows_for("gaps", 64).y, {}, r"column '0', is missing \(NaN\)"),
        ("MultiRMSE", SEVERAL, {"eval_set": (X, SEVERAL[:, :2])}, "2 column.*in training 3"),
        ("MultiLogloss", rows_for("shares", 64).y, {}, "neither 0 nor 1"),
        ("labels", SEVERAL, {}, "outside 0 to 1"),
        ("quantiles", SEVERAL, {}, "(?i)multi-target|quantile"),
    ],
)
def test_bad_input_is_named(name, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        wrap(CASES[name].config()).fit(X, y, **arguments)


def test_what_catboost_does_not_hand_out_is_refused():
    numbers = X.drop(columns="shop")
    with pytest.raises(UnsupportedConfigError, match="pairs of a Pool; give them to fit"):
        wrap(CatBoostRanker()).fit(Pool(numbers, GRADES, group_id=QUERIES, pairs=[[0, 1]]))
    with pytest.raises(UnsupportedConfigError, match="'QueryCrossEntropy' is not supported"):
        wrap(CatBoostRanker(loss_function="QueryCrossEntropy")).fit(X, GRADES, QUERIES)
    rows, case = rows_for("labels"), CASES["MultiLogloss"]
    with pytest.raises(UnsupportedConfigError, match="'MultiLogloss' gives each target a table"):
        ternplug.rewrite(case.config().fit(case.container(rows)))


def test_labels_keep_their_names_and_the_target_decides_an_unset_loss():
    rows = rows_for("labels")
    config = CatBoostClassifier(iterations=3, class_names=["a", "b", "c"], verbose=0)
    model = wrap(config).fit(rows.X, rows.y)
    assert model.classes_.tolist() == model.to_host().classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba(rows.X).shape == rows.y.shape
    unset = CatBoostRegressor(iterations=3, loss_function=None, verbose=0)
    assert wrap(unset).fit(rows.X, rows.y).get_all_params()["loss_function"] == "MultiRMSE"


def test_a_ranker_is_searched_by_query():
    case, rows = CASES["QueryRMSE"], rows_for("grades")
    model = wrap(case.config(eval_metric="NDCG"))
    found = model.grid_search({"depth": [1, 3]}, case.container(rows), verbose=False)
    assert model.get_param("depth") == found["params"]["depth"]
    assert model.score(case.container(rows)) > 0.9


def test_a_model_of_one_output_has_no_uncertainty_to_predict():
    case, rows = CASES["Cox"], rows_for("signed times")
    model = fit(case, rows)
    for table in (rows.X, case.container(rows)):
        with pytest.raises(ValueError, match=r"is for the two outputs .* this model has 1"):
            model.predict(table, prediction_type="RMSEWithUncertainty")


@quantiles
@pytest.mark.parametrize("mode", ["fast", "reference"])
def test_quantiles_are_scored_by_the_middle_one(name, mode):
    case, rows = CASES[name], rows_for("number")
    ours = fit(case, rows, mode=mode)
    for model in (ours, ternplug.rewrite(ours.to_host())):
        middle = model.predict(rows.X)[:, 2 if case.is_catboost else 1]
        assert model.score(rows.X, rows.y) == r2_score(rows.y, middle)


def test_missing_targets_are_left_out_of_the_score():
    case, (X, y, weights, _) = CASES["MultiRMSEWithMissingValues"], rows_for("gaps")
    search = GridSearchCV(wrap(case.config()), {"max_depth": [2]}, cv=2, error_score="raise")
    model = search.fit(X, y).best_estimator_
    each = [
        r2_score(y[has, at], model.predict(X)[has, at], sample_weight=weights[has])
        for at, has in enumerate(~np.isnan(y.T))
    ]
    assert model.score(X, pd.DataFrame(y), weights) == pytest.approx(np.mean(each))
    assert model.score(X, y * [1, 1, np.nan], weights) == pytest.approx(np.mean(each[:2]))


@rankers
def test_groups_take_a_weight_for_each_query(name):
    X, y, weights, queries = rows_for("grades")
    each = weights[np.unique(queries, return_index=True)[1]]
    by_row, by_query = (
        wrap(CASES[name].config()).fit(X, y, groups=queries, sample_weight=given).predict(X)
        for given in (weights, each)
    )
    assert_array_equal(by_row, by_query)


@pytest.mark.parametrize("name", ["QueryRMSE", "ndcg"])
@pytest.mark.parametrize(("function", "others"), [("rewrite", "eval_set"), ("compare", "test")])
def test_a_lack_of_queries_is_told_in_the_callers_terms(name, function, others):
    case, rows = CASES[name], rows_for("grades", categorical=False)
    native, run = fit(case, rows).to_host(), getattr(ternplug, function)
    with pytest.raises(ValueError, match="query: give groups="):
        run(native, rows.X, rows.y)
    with pytest.raises(ValueError, match="too: groups= may name a column of both"):
        run(native, rows.X, rows.y, groups=rows.queries, **{others: (rows.X, rows.y)})
    named = rows.X.assign(search=rows.queries)
    run(native, named, rows.y, groups="search", **{others: (named, rows.y)})
    run(native, rows.X, rows.y, groups=rows.queries, **{others: case.container(rows, False)})


@pytest.mark.parametrize("name", ["MultiRMSE", "quantiles"])
@pytest.mark.parametrize("function", [ternplug.rewrite, ternplug.compare])
def test_each_output_needs_its_own_offset(name, function):
    rows = rows_for(CASES[name].target, categorical=False)
    with pytest.raises(ValueError, match=r"the offset .* 3 output.* needs an offset for each"):
        function(fit(CASES[name], rows).to_host(), rows.X, rows.y, offset=rows.weights)


@pytest.mark.parametrize("choice", ["mode=ERR", "mode=MRR", "noise=Pink"])
def test_yeti_rank_names_what_it_lacks(choice):
    with pytest.raises(UnsupportedConfigError, match=f"{choice} is not supported; choose from"):
        wrap(CatBoostRanker(loss_function=f"YetiRank:{choice}")).fit(X, GRADES, QUERIES)
