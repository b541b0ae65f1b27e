"""Write down all that a range of fits gives, through public names only. See `same-model`."""

import inspect
import io
import json
import pickle
import re
import struct
import subprocess
import sys
import warnings
from contextlib import chdir, redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xgboost
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool
from distributed import Client, LocalCluster
from scipy import sparse
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import ternplug
import ternplug_catboost
import ternplug_xgboost

KINDS = {
    "catboost": (CatBoostClassifier, CatBoostRegressor, CatBoostRanker),
    "xgboost": (XGBClassifier, XGBRegressor, XGBRanker),
}
CLASSIFIER, REGRESSOR, RANKER = range(3)
SHORT = {"n_estimators": 8, "learning_rate": 0.3, "max_depth": 4}
PILOTED = {"n_estimators": 50, "max_depth": 3}
# A loss of each family, with the kind of estimator and the target that it takes.
LOSSES = {
    "catboost": [
        ("MultiClass", CLASSIFIER, "classes"),
        ("MultiLogloss", CLASSIFIER, "labels"),
        ("Poisson", REGRESSOR, "positive"),
        ("MAE", REGRESSOR, "number"),
        ("Huber:delta=1", REGRESSOR, "number"),
        ("MultiQuantile:alpha=0.9,0.1", REGRESSOR, "number"),
        ("RMSEWithUncertainty", REGRESSOR, "number"),
        ("MultiRMSE", REGRESSOR, "several"),
        ("Cox", REGRESSOR, "signed times"),
        ("SurvivalAft", REGRESSOR, "bounds"),
        ("QuerySoftMax", RANKER, "classes"),
        ("PairLogit", RANKER, "classes"),
        ("YetiRank", RANKER, "classes"),
    ],
    "xgboost": [
        ("multi:softprob", CLASSIFIER, "classes"),
        ("binary:logistic", CLASSIFIER, "labels"),
        ("reg:tweedie", REGRESSOR, "positive"),
        ("reg:absoluteerror", REGRESSOR, "number"),
        ("reg:pseudohubererror", REGRESSOR, "number"),
        ("reg:squarederror", REGRESSOR, "several"),
        ("survival:cox", REGRESSOR, "signed times"),
        ("survival:aft", REGRESSOR, "bounds"),
        ("rank:ndcg", RANKER, "classes"),
    ],
}


def table(n_rows, seed=0):
    """Return numbers with gaps and categories that interact, and targets of each kind."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, 300))
    age, debt, noise = rng.normal(size=(3, n_rows))
    shop, region, ware = rng.integers(300, size=n_rows), *rng.integers(12, size=(2, n_rows))
    X = pd.DataFrame({"age": np.where(noise > 1.3, np.nan, age), "debt": debt, "noise": noise})
    for name, codes in {"shop": shop, "region": region, "ware": ware}.items():
        X[name] = pd.Categorical.from_codes(codes, [f"{name}{n}" for n in range(codes.max() + 1)])
    number = np.sin(2 * age) + debt / 2 + effects[0, shop] + effects[1, 12 * region + ware]
    number += rng.normal(size=n_rows)
    several, positive = np.column_stack([number, debt**2 - 1]), np.exp(number / 2)
    return X, {
        "number": number,
        "positive": positive,
        "label": (number > 0.5).astype(int),
        "classes": np.digitize(number, [-1, 1]),
        "several": several,
        "labels": (several > 0).astype(int),
        "signed times": np.where(noise > 0.5, -1, 1) * np.ceil(10 * positive),
        "bounds": np.column_stack([positive, positive * np.where(noise > 0, 2, 1)]),
    }


def config(host, kind, **given):
    own = {"allow_writing_files": False} if host == "catboost" else {"enable_categorical": True}
    return KINDS[host][kind](**own, **given)


def without_seconds(value):
    if isinstance(value, dict):
        is_time = re.compile("seconds|speed").search
        return {key: without_seconds(item) for key, item in value.items() if not is_time(key)}
    return list(map(without_seconds, value)) if isinstance(value, list) else value


def saved_file(path):
    """Return a model file's description, without the members' times, and its arrays."""
    content = Path(path).read_bytes()
    _, version, n_bytes, _ = struct.unpack_from("<8sQQQ", content)
    description = without_seconds(json.loads(content[32 : 32 + n_bytes]))
    return {
        "description": f"{version} {json.dumps(description, indent=1)}",
        "arrays": content[32 + n_bytes : -32],
    }


def results_of(model, X):
    """Return what a fitted estimator predicts, knows, saves and exports."""
    is_catboost = hasattr(model, "calc_leaf_indexes")
    native = "model.cbm" if is_catboost else "model.ubj"
    model.save("model.ternplug")
    model.save_model(native)
    return saved_file("model.ternplug") | {
        "margins": model.predict_margin(X),
        "loaded": ternplug.load("model.ternplug").predict(X),
        "pickled": pickle.loads(pickle.dumps(model)).predict(X),
        "history": json.dumps([model.best_iteration_, model.evals_result_], indent=1),
        "settings": model.settings_.to_csv(),
        "native": Path(native).read_bytes(),
        "leaves": model.calc_leaf_indexes(X[:50]) if is_catboost else model.apply(X[:50]),
        "shap": model.shap_values(X[:3]),
        "out of fold": getattr(model, "oof_predictions_", ""),
    }


def fitted(host, target, n_rows=3000, options=(), watched=False, change=None, **arguments):
    (X, targets), (X_new, new_targets) = table(n_rows), table(500, seed=1)
    if change is not None:
        X, X_new = change(X), change(X_new)
    if watched:
        arguments["eval_set"] = [(X_new, new_targets[target])]
    model = ternplug.wrap(host, **dict(options)).fit(X, targets[target], **arguments)
    return results_of(model, X_new)


def with_roles(X):
    rows = np.arange(len(X))
    return X.assign(day=rows // 30, customer=rows % 211, exposure=np.cos(rows) / 3)


def as_sparse(X):
    return sparse.csr_array(X[["age", "debt", "noise"]].where(lambda cells: cells > 0.3, 0.0))


def with_markers(X):
    return X.assign(age=X.age.fillna(-999))


def continued(host, mode):
    X, targets = table(2000, seed=2)
    first = ternplug.wrap(config(host, REGRESSOR, **SHORT)).fit(X, targets["number"])
    start = {"init_model" if host == "catboost" else "xgb_model": first}
    return fitted(config(host, REGRESSOR, **SHORT), "number", options={"mode": mode}, **start)


def rewritten(host, has_roles):
    (X, targets), (X_new, new_targets) = table(3000), table(1000, seed=1)
    listed = {"cat_features": ["shop", "region", "ware"]} if host == "catboost" else {}
    native = config(host, REGRESSOR, **SHORT, **listed).fit(X, targets["number"], verbose=False)
    roles = {"groups": "customer", "offset": "exposure"} if has_roles else {}
    rows = with_roles(X_new).drop(columns="day") if has_roles else X_new
    model = ternplug.rewrite(native, rows, new_targets["number"], **roles)
    return results_of(model, X) | {"report": str(model.rewrite_report_)}


def compared(host, kind, target, has_test=False, **roles):
    def rows(n_rows, seed):
        X, targets = table(n_rows, seed)
        return with_roles(X).assign(customer=np.arange(n_rows) // 10), targets[target]

    design = {"test": rows(600, seed=1)} if has_test else {"cv": 2}
    comparison = ternplug.compare(
        config(host, kind, **SHORT), *rows(1500, seed=0), progress=False, **design, **roles
    )
    comparison.to_json("comparison.json")
    summary = without_seconds(json.loads(Path("comparison.json").read_text()))
    summary.pop("verdict")  # It tells the times too.
    return {"summary": json.dumps(summary, indent=1)}


class Tracer(xgboost.callback.TrainingCallback):
    """Print each call of a callback, under both hosts' conventions."""

    def before_training(self, model):
        print("before training")
        return model

    def before_iteration(self, model, epoch, evals_log):
        print("before", epoch)

    def after_iteration(self, model, epoch=None, evals_log=None):
        print("after", epoch, evals_log or model.metrics)
        return epoch is None  # CatBoost goes on after True, and XGBoost after False.

    def after_training(self, model):
        for fold in getattr(model, "cvfolds", ()):
            print(fold.bst.attributes(), fold.bst.predict(fold.dtest)[:5])
        print("after training")
        return model

    def __repr__(self):
        return "Tracer()"


def xgboost_functions(mode):
    X, targets = table(2000)
    matrix = xgboost.DMatrix(X, targets["label"], enable_categorical=True)
    parameters = {"objective": "binary:logistic", "eta": 0.9, "eval_metric": ["auc", "logloss"]}
    common = {"early_stopping_rounds": 3, "verbose_eval": 2, "mode": mode}
    booster = ternplug_xgboost.train(
        parameters, matrix, 9, [(matrix, "all")], callbacks=[Tracer()], holdout=0.2, **common
    )
    tables = [
        ternplug_xgboost.cv(parameters, matrix, n_rounds, callbacks=[Tracer()], **common)
        for n_rounds in (2, 30)
    ]
    return {"booster": bytes(booster.save_raw()), "cv": pd.concat(tables).to_csv()}


def catboost_functions(mode):
    X, targets = table(2000)
    pool = Pool(X, targets["label"], cat_features=["shop", "region", "ware"])
    parameters = SHORT | {"loss_function": "Logloss"}
    native = ternplug_catboost.train(pool, parameters, eval_set=pool, mode=mode)
    model = ternplug.wrap(config("catboost", CLASSIFIER, **SHORT), mode=mode)
    return {
        "train": native.predict(pool),
        "cv": ternplug_catboost.cv(pool, parameters, mode=mode).to_csv(),
        "search": str(model.grid_search({"l2_leaf_reg": [1, 9]}, pool)),
        "pool": model.predict(pool, "RawFormulaVal", 2, 6),
    }


def on_dask(host, kind, target, parameters, **options):
    X, targets = table(250_000)
    y, X_new = pd.Series(targets[target]), table(500, seed=1)[0]
    model = ternplug.wrap(config(host, kind, **parameters), **options)
    model.fit(dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3))
    return results_of(model, X_new) | {"by partition": model.predict(dd.from_pandas(X_new, 2))}


def command_line(host):
    X, targets = table(2000)
    with_roles(X).assign(y=targets["label"]).to_csv("rows.csv", index=False)
    Path("config.json").write_text(json.dumps(SHORT | {"early_stopping_rounds": 3}))
    fit = f"fit rows.csv --target y --host {host} --config config.json --groups customer"
    for command in (f"{fit} --offset exposure -o m.ternplug", "predict m.ternplug rows.csv"):
        words = [sys.executable, "-m", "ternplug.cli", *command.split()]
        print(subprocess.run(words, capture_output=True, text=True, check=True).stdout)
    return saved_file("m.ternplug")


def public_names():
    lines = []
    for host, kind in product(KINDS, range(3)):
        wrapper = type(ternplug.wrap(config(host, kind)))
        for name in (name for name in dir(wrapper) if not name.startswith("_")):
            member = getattr(wrapper, name)
            parameters = inspect.signature(member).parameters.values() if callable(member) else ()
            described = [(each.name, each.kind.name, each.default) for each in parameters]
            lines.append(f"{host} {wrapper.__name__}.{name} {described}")
    return {"signatures": "\n".join(lines)}


def cases_of(host):
    """Yield a name and a function for each case of one host."""
    classifier, regressor = partial(config, host, CLASSIFIER), partial(config, host, REGRESSOR)
    for mode, arity in product(("reference", "fast"), (2, 3, "auto")):
        traced = {"callbacks": [Tracer()]}
        of_config, of_fit = ({}, traced) if host == "catboost" else (traced, {})
        stopped = classifier(**SHORT, early_stopping_rounds=2, **of_config)
        given = {"options": {"mode": mode, "arity": arity}, "watched": True, **of_fit}
        yield f"{mode} {arity}", partial(fitted, stopped, "label", **given)
    for mode, n_rows in product(("reference", "fast"), (20_000, 140_000)):
        options = {"mode": mode}
        yield f"{mode} {n_rows}", partial(fitted, regressor(**SHORT), "number", n_rows, options)
    for (loss, kind, target), mode in product(LOSSES[host], ("reference", "fast")):
        named = {"loss_function" if host == "catboost" else "objective": loss}
        of_loss = config(host, kind, **named, **SHORT)
        queries = {"groups": np.arange(3000) // 10} if kind == RANKER else {}
        yield f"{loss} {mode}", partial(fitted, of_loss, target, options={"mode": mode}, **queries)

    rows = np.arange(3000)
    roles = {
        "plain": {},
        "weights": {"sample_weight": 1 + rows % 3},
        "time": {"time": rows // 30},
        "groups": {"groups": rows % 211},
        "offset": {"offset": np.cos(rows)},
        "named offset": {"offset": "exposure", "change": with_roles, "watched": True},
    }
    for name, given in roles.items():
        yield f"pilot {name}", partial(fitted, classifier(**PILOTED), "label", **given)
    for name in ("plain", "time", "named offset"):
        options = {"mode": "best", "holdout": 0.2}
        best = regressor(n_estimators=12, max_depth=3)
        yield f"best {name}", partial(fitted, best, "number", options=options, **roles[name])

    short = partial(fitted, regressor(**SHORT), "number")
    yield "sparse", partial(short, change=as_sparse)
    yield "markers", partial(short, change=with_markers, options={"missing_values": [-999]})
    yield "holdout", partial(short, options={"holdout": 0.25}, time=rows // 30)
    for policy in ("Depthwise", "Lossguide"):
        growth = {"grow_policy": policy if host == "catboost" else policy.lower()}
        yield policy, partial(fitted, regressor(**SHORT, **growth), "number")
    monotone = regressor(**SHORT, monotone_constraints={"debt": 1})
    yield "monotone", partial(fitted, monotone, "number")
    for mode in ("reference", "fast"):
        yield f"continued {mode}", partial(continued, host, mode)
        functions = catboost_functions if host == "catboost" else xgboost_functions
        yield f"functions {mode}", partial(functions, mode)
    for has_roles in (False, True):
        yield f"rewrite {has_roles}", partial(rewritten, host, has_roles)
    yield "compare", partial(compared, host, CLASSIFIER, "label", groups="customer")
    yield "compare time", partial(compared, host, REGRESSOR, "number", time="day")
    yield "compare test", partial(compared, host, REGRESSOR, "number", True, offset="exposure")
    yield "compare ranker", partial(compared, host, RANKER, "classes", True, groups="customer")
    yield "command line", partial(command_line, host)


def record(folder, name, run):
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(io.StringIO()) as log:
        warnings.simplefilter("always")
        results = run()
    own = (str(each.message) for each in caught if each.category is ternplug.TernplugWarning)
    results |= {"warnings": "\n".join(own), "log": re.sub("\ttotal: .*", "", log.getvalue())}
    for part, value in results.items():
        if isinstance(value, str):
            (folder / f"{name} - {part}.txt").write_text(value)
        else:
            content = value.tobytes() if isinstance(value, np.ndarray) else value
            (folder / f"{name} - {part}.bin").write_bytes(content)


def main():
    source, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    for package in (ternplug, ternplug_catboost, ternplug_xgboost):
        if not Path(package.__file__).is_relative_to(source):
            sys.exit(f"{package.__name__} was imported from {package.__file__}, not from {source}")
    folder.mkdir()
    (scratch := folder.with_suffix(".scratch")).mkdir()
    with chdir(scratch):
        record(folder, "public names", public_names)
        for host in KINDS:
            for name, run in cases_of(host):
                record(folder, f"{host} {name}", run)
        any_port = {"dashboard_address": "127.0.0.1:0"}
        where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": any_port}
        with LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster, Client(cluster):
            for host in KINDS:
                piloted = partial(on_dask, host, CLASSIFIER, "label", PILOTED)
                record(folder, f"{host} dask pilot", piloted)
                held_out = partial(on_dask, host, REGRESSOR, "number", SHORT, holdout=0.2)
                record(folder, f"{host} dask holdout", held_out)


if __name__ == "__main__":
    main()
