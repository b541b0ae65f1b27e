import time

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

import ternplug
from ternplug.comparison import arms
from ternplug.comparison.intervals import corrected_resampled_t

ARMS = ["host", "binary", "ternary", "auto"]
QUICK = {"iterations": 6, "learning_rate": 0.4, "depth": 3, "thread_count": 1}


def folds_by_hand(X, y):
    for rest, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        yield *train_test_split(rest, test_size=0.15, stratify=y[rest], random_state=0), test


def fitted_by_hand(model, X, y, train, stop):
    eval_set = (X.iloc[stop], y[stop])
    return model.fit(X.iloc[train], y[train], cat_features=["city"], eval_set=eval_set, verbose=0)


def plain_host(config, **changes):
    return CatBoostClassifier(**config.get_params() | changes | {"allow_writing_files": False})


def difference(summary, arm, baseline, metric="loss"):
    wanted = {"arm": arm, "baseline": baseline, "metric": metric}
    return next(d for d in summary["differences"] if wanted.items() <= d.items())


@pytest.mark.parametrize(
    ("arm", "arity"), [("host", None), ("binary", 2), ("ternary", 3), ("auto", "auto")]
)
def test_each_arm_is_what_a_user_would_get_by_hand(comparison, config, loans, arm, arity):
    X, y, _ = loans
    rows = comparison.to_frame().query("arm == @arm")
    for row, (train, stop, test) in zip(rows.itertuples(), folds_by_hand(X, y), strict=True):
        model = plain_host(config) if arity is None else ternplug.wrap(config, arity=arity)
        probabilities = fitted_by_hand(model, X, y, train, stop).predict_proba(X.iloc[test])
        assert row.loss == pytest.approx(log_loss(y[test], probabilities))
        assert row.auc == pytest.approx(roc_auc_score(y[test], probabilities[:, 1]))
        assert row.trees == (model.tree_count_ if arity is None else model.n_trees_)
        assert row.ternary_share == (0 if arity is None else model.ternary_share_)


def test_xgboost_meets_unseen_categories_as_it_would_by_hand(loans):
    xgboost = pytest.importorskip("xgboost")
    X, y = loans[0].astype({"city": "category"}), (loans[1] == "good").astype(int)
    host = xgboost.XGBClassifier(n_estimators=6, n_jobs=1, enable_categorical=True)
    losses = ternplug.compare(host, X, y, cv=3).to_frame().query("arm == 'host'")["loss"]
    for loss, (train, _, test) in zip(losses, folds_by_hand(X, y), strict=True):
        probabilities = host.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])
        assert loss == pytest.approx(log_loss(y[test], probabilities), rel=1e-5)


def test_the_seed_alone_is_the_host_refitted(comparison, config, loans, figures):
    (X, y, _), summary, gaps = loans, figures(comparison), []
    for seed, (*rows, test) in zip(
        summary["protocol"]["check_seeds"], folds_by_hand(X, y), strict=True
    ):
        hosts = plain_host(config), plain_host(config, random_seed=seed)
        models = [fitted_by_hand(host, X, y, *rows) for host in hosts]
        gaps.append(np.diff([log_loss(y[test], m.predict_proba(X.iloc[test])) for m in models]))
    spread = difference(summary, "auto", "host")["seed_spread"]
    assert spread == pytest.approx(np.mean(np.square(gaps)) ** 0.5)
    assert spread > 0


def test_differences_are_paired_by_fold(comparison, figures):
    losses = comparison.to_frame().pivot(index="fold", columns="arm", values="loss")
    for arm, baseline in [("auto", "host"), ("ternary", "binary"), ("auto", "host_matched")]:
        found = difference(figures(comparison), arm, baseline)
        expected = corrected_resampled_t(losses[arm] - losses[baseline], 1 / 2)
        assert (found["mean"], found["low"], found["high"]) == pytest.approx(expected)
        assert found["verdict"] == expected.verdict()


def test_the_table_shows_every_arm_and_both_baselines(comparison):
    lines = {line.split("  ")[0]: line for line in str(comparison).splitlines()}
    for arm, loss in comparison.to_frame().groupby("arm")["loss"].mean().items():
        assert f"{loss:.4f}" in lines[arm]
    assert {"auto against host", "ternary against binary"} <= lines.keys()


def test_curves_end_at_each_arms_loss_and_within_its_time(comparison, figures):
    summary = figures(comparison)
    for arm, curve in summary["curves"].items():
        assert curve["loss"][-1] == pytest.approx(summary["arms"][arm]["loss"])
        assert curve["loss"][0] > curve["loss"][-1]
        assert 0 < curve["seconds"][0] < curve["seconds"][-1] <= summary["arms"][arm]["fit_seconds"]


def test_subgroups_are_counted_against_each_folds_training_rows(comparison, loans, figures):
    X, y, _ = loans
    seen = pd.concat(
        X["city"].iloc[test].map(X["city"].iloc[train].value_counts()).fillna(0)
        for train, _, test in folds_by_hand(X, y)
    )
    assert {group["name"]: group["rows"] for group in figures(comparison)["subgroups"]} == {
        "missing": X["debt"].isna().sum(),
        "rare": seen.between(1, 9).sum(),
        "unseen": (seen == 0).sum(),
        "ordinary": ((seen >= 10) & X["debt"].notna()).sum(),
    }


def test_the_planted_band_is_the_most_valuable_split(comparison, loans, figures):
    X, y, _ = loans
    *_, test = next(folds_by_hand(X, y))
    young, band, old = figures(comparison)["splits"]["ternary"][0]["branches"]
    # A fold has few rows of any one age, so the band may end a year off.
    oldest = {f"25.5 < age ≤ {age}.5": age for age in (60, 61, 62)}[band["text"]]
    inside = test[X["age"].iloc[test].between(26, oldest)]
    assert band["rows"] == len(inside)
    assert band["observed"] == pytest.approx(np.mean(y[inside] == "good"))
    assert band["effect"] > 0 > max(young["effect"], old["effect"])


def test_the_matched_host_has_room_for_our_leaves(config, loans):
    frame = ternplug.compare(
        config, *loans[:2], cv=2, levels=3, extra_arms="host_matched"
    ).to_frame()
    per_tree = (frame["leaves"] / frame["trees"]).groupby(frame["arm"]).mean()
    assert per_tree["host"] <= 8 < 16 < per_tree["host_matched"] <= 32


def test_the_indicator_arm_keeps_the_plain_fits_defaults(comparison, config, loans, figures):
    (X, y, _), resolved = loans, figures(comparison)["settings"]["resolved"][0]
    wider = X.assign(indicator=X["debt"].isna().astype(float))
    *rows, test = next(folds_by_hand(X, y))
    model = fitted_by_hand(plain_host(config, **resolved), wider, y, *rows)
    loss = comparison.to_frame().query("arm == 'host_indicators'")["loss"].iloc[0]
    assert "leaf_estimation_iterations" in resolved
    assert loss == pytest.approx(log_loss(y[test], model.predict_proba(wider.iloc[test])))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("library", ["catboost", "xgboost"])
def test_under_parity_the_binary_arm_is_the_host(loans, figures, tmp_path, library, task):
    X, labels, risk = loans
    y = {"binary": labels, "multiclass": np.digitize(risk, [-2, 1]), "regression": risk}[task]
    if library == "catboost":
        kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
        host = kind(**QUICK, bootstrap_type="No", random_strength=0, leaf_estimation_iterations=1)
    else:
        xgboost = pytest.importorskip("xgboost")
        kind = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
        host = kind(n_estimators=6, max_depth=3, n_jobs=1, early_stopping_rounds=2)
    weights = np.linspace(0.5, 2, len(X))
    result = ternplug.compare(
        host, X[["age", "debt"]], y, cv=2, mode="reference", sample_weight=weights,
        extra_arms=["host_matched", "host_indicators"],
    )  # fmt: skip
    means = figures(result)["arms"]
    for key in ("loss", "trees", "leaves", "mae" if task == "regression" else "brier"):
        assert means["binary"][key] == pytest.approx(means["host"][key], rel=1e-4)
    result.to_html(tmp_path / "report.html")
    assert ("RMSE" if task == "regression" else "Brier") in (tmp_path / "report.html").read_text()


def test_a_fixed_test_set_decides_nothing(loans, figures):
    X, _, risk = loans
    host, seen, new = CatBoostRegressor(**QUICK), slice(600), slice(600, None)
    results = [
        ternplug.compare(host, X[seen], risk[seen], test=(X[new], y), repeats=2)
        for y in (risk[new], -risk[new])
    ]
    true, flipped = map(figures, results)
    assert true["changes"]["pairs"] == flipped["changes"]["pairs"]
    assert true["data"]["sha256"] != flipped["data"]["sha256"]

    train, stop = train_test_split(np.arange(600), test_size=0.15, random_state=0)
    model = fitted_by_hand(ternplug.wrap(host), X, risk, train, stop)
    first, second = results[0].to_frame().query("arm == 'auto'")["loss"]
    assert first == pytest.approx(root_mean_squared_error(risk[new], model.predict(X[new])))
    assert first != second
    found = difference(true, "auto", "host")
    assert found["low"] < found["mean"] < found["high"]


def test_a_time_column_orders_the_folds_and_is_no_feature(loans, figures):
    X, _, risk = loans
    days = np.random.default_rng(0).permutation(len(X))
    dated = X.assign(day=days)
    result = ternplug.compare(CatBoostRegressor(**QUICK), dated, risk, cv=2, time="day")
    last = result.to_frame().query("fold == 1").set_index("arm")["loss"]

    train, stop, test = np.split(np.argsort(days), [510, 600])
    blank = X.assign(day=0)
    host = CatBoostRegressor(**QUICK, has_time=True, allow_writing_files=False)
    ours = ternplug.wrap(CatBoostRegressor(**QUICK, has_time=True))
    for arm, model in {"host": host, "auto": ours}.items():
        predictions = fitted_by_hand(model, blank, risk, train, stop).predict(blank.iloc[test])
        assert last[arm] == pytest.approx(root_mean_squared_error(risk[test], predictions))
    assert figures(result)["data"]["set_aside"] == ["day"]
    assert (dated["day"] == days).all()


def test_repeats_of_the_same_folds_are_not_new_evidence(loans, figures):
    X, _, risk = loans
    result = ternplug.compare(CatBoostRegressor(**QUICK), X, risk, cv=KFold(2), repeats=2)
    losses = result.to_frame().pivot_table(index="fold", columns="arm", values="loss")
    expected = corrected_resampled_t(losses["auto"] - losses["host"], 1)
    assert difference(figures(result), "auto", "host")["high"] == pytest.approx(expected.high)


def test_containers_give_the_same_result(loans, figures):
    X, _, risk = loans
    ids = X.assign(city=X["city"].str[1:].astype(int))
    summaries = [
        figures(ternplug.compare(CatBoostRegressor(**QUICK, **listed), *data, cv=2, **more))
        for listed, data, more in [
            ({}, (ids.to_numpy(), risk), {"cat_features": np.array([2])}),
            ({"cat_features": ["city"]}, (ids, risk), {}),
            ({}, (Pool(ids[["age", "debt"]], risk),), {}),
            ({}, (ids[["age", "debt"]], risk), {}),
        ]
    ]
    losses = [[arm["loss"] for arm in summary["arms"].values()] for summary in summaries]
    assert losses[0] == losses[1]
    assert losses[2] == pytest.approx(losses[3], rel=1e-4)
    assert summaries[1]["data"]["categorical"] == ["city"]


def test_it_is_quiet_warns_once_and_leaves_nothing_behind(loans, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    host = CatBoostClassifier(**QUICK, verbose=1)
    with pytest.warns(ternplug.TernplugWarning, match="bootstrap_type") as caught:
        ternplug.compare(host, *loans[:2], cv=2, mode="reference")
    assert len(caught) == 1
    assert capfd.readouterr() == ("", "")
    assert not host.is_fitted()
    assert not list(tmp_path.iterdir())


def test_a_slow_first_fit_is_not_on_any_arms_clock(loans, figures, monkeypatch):
    real_fit, compiled, offset = arms.fit, set(), [0.0]

    def fit(request):
        offset[0] += 1000 * (request.options.arity not in compiled)
        compiled.add(request.options.arity)
        return real_fit(request)

    monkeypatch.setattr(arms, "fit", fit)
    for module in ("arms", "running"):
        target = f"ternplug.comparison.{module}.perf_counter"
        monkeypatch.setattr(target, lambda: time.perf_counter() + offset[0])
    result = ternplug.compare(CatBoostClassifier(**QUICK), *loans[:2], cv=2)
    assert result.to_frame()["fit_seconds"].between(0, 1000).all()
    assert figures(result)["protocol"]["warm_up_seconds"] > 3000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.zeros(900)}, "only one class"),
        ({"y": np.append(np.arange(899) % 2, np.nan)}, "target y is missing"),
        ({"groups": "branch"}, "no column 'branch'"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"extra_arms": ["deeper"]}, "unknown extra arm 'deeper'"),
        ({"repeats": 0}, "repeats must be"),
        ({"mode": "quick"}, "mode"),
        ({"test": 0.2}, "test must be a pair"),
    ],
)
def test_mistakes_are_named(config, loans, arguments, message):
    with pytest.raises(ValueError, match=message):
        ternplug.compare(config, **{"X": loans[0], "y": loans[1]} | arguments)


@pytest.mark.slow
def test_folds_run_on_a_dask_cluster(comparison, config, loans):
    distributed = pytest.importorskip("distributed")
    # Even without a dashboard the scheduler serves a health page, by default on a fixed port.
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, **local
        ) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        frame = ternplug.compare(config, *loans[:2], cv=3, n_jobs=2).to_frame()
    assert any("run_fold" in str(task["key"]) for task in stream.data)
    assert frame["loss"].tolist() == comparison.to_frame().query("arm in @ARMS")["loss"].tolist()
