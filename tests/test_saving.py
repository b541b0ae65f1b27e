"""The hosts' files: whole or not at all, with infinite borders too, and honest about outputs."""

import signal
from contextlib import contextmanager
from functools import cache, partial

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

import ternplug
from ternplug import TernplugWarning
from ternplug.support.files import write_whole
from tests.hosts import export_to_host_file

QUIET = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
Y = X[:, 0] + RNG.normal(size=300)


def config(name, **given):
    if name == "xgboost":
        return xgboost.XGBRegressor(n_estimators=8, n_jobs=1, **given)
    return catboost.CatBoostRegressor(iterations=8, learning_rate=0.5, **QUIET, **given)


@cache
def fitted(name):
    return ternplug.wrap(config(name)).fit(X, Y)


@contextmanager
def size_limit(n_bytes):
    resource = pytest.importorskip("resource")
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(
    ("name", "way"),
    [
        *(("catboost", way) for way in ("cbm", "json", "onnx", "python", "cpp", "pmml", "coreml")),
        *(("catboost", way) for way in ("borders", "export")),
        *(("xgboost", way) for way in ("ubj", "json", "export")),
    ],
)
def test_a_cut_file_is_an_error_and_the_old_one_stays(name, way, tmp_path):
    model, path = fitted(name), tmp_path / ("model.ubj" if way == "ubj" else "model.json")
    if way == "export":
        write = partial(export_to_host_file, model.ensemble_)
    elif way == "borders":
        write = model.save_borders
    else:
        write = partial(model.save_model, **({"format": way} if name == "catboost" else {}))
    write(path)
    size = path.stat().st_size
    path.write_text("in production")
    with size_limit(size - 1), pytest.raises((OSError, catboost.CatBoostError), match="too large"):
        write(path)
    assert path.read_text() == "in production"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("sizes", [(7, 0), (7, 10), (10, 3)], ids=["full", "freed", "filled"])
def test_a_writer_that_a_full_disk_cut_short_is_found_out(sizes, tmp_path):
    left = iter(sizes)
    with pytest.raises(OSError, match="cut short"):
        write_whole(tmp_path / "model", lambda path: path.write_bytes(b"x" * next(left)))


def with_infinities():
    rng = np.random.default_rng(0)
    numbers = [-np.inf, np.inf, np.nan, -1.0, 0.0, 2.0]
    frame = pd.DataFrame(
        {"word": rng.choice([*"abcd"], 600), "x": rng.choice(numbers[:1] + numbers[3:], 600)}
    )
    frame = frame.assign(gaps=rng.choice(numbers, 600), ends=rng.choice(numbers[:2], 600))
    is_low = np.isneginf(frame["x"])
    y = (
        4.0 * is_low * (frame["word"] < "c")
        + is_low
        + (frame["ends"] > 0)
        + np.isinf(frame["gaps"])
    )
    return frame, y


@pytest.mark.parametrize(
    "given", [{"max_ctr_complexity": 3}, {"nan_mode": "Max"}, {"grow_policy": "Depthwise"}], ids=str
)
def test_a_catboost_model_with_an_infinite_border_goes_round(given, tmp_path):
    frame, y = with_infinities()
    frame = frame.drop(columns="ends")  # on which CatBoost's own fit may fail
    native = config("catboost", **given).fit(frame, y, cat_features=["word"])
    assert np.isinf(native.get_borders()[1]).any()
    lowest = frame.assign(x=np.finfo(np.float32).min)
    rows, model = pd.concat([frame, lowest]), ternplug.rewrite(native)
    model.save_model(path := tmp_path / "model.json", format="json")
    reloaded = catboost.CatBoost().load_model(str(path), format="json")
    for same in (model, model.to_host(), reloaded, ternplug.rewrite(path)):
        assert_allclose(same.predict(rows), native.predict(rows), atol=1e-9)

    longer = ternplug.wrap(config("catboost", **given)).fit(frame, y, init_model=native)
    for later in (longer, ternplug.rewrite(native, frame, y)):
        export_to_host_file(later.ensemble_, path)
        assert_allclose(ternplug.rewrite(path).predict(rows), later.predict(rows), atol=1e-9)


def test_python_source_with_an_infinite_border_runs(tmp_path):
    frame, y = with_infinities()
    rows = frame[["x", "ends"]].to_numpy()
    model = ternplug.rewrite(config("catboost").fit(rows, y))
    model.save_model(tmp_path / "model.py", format="python")
    exec((tmp_path / "model.py").read_text(), source := {})
    assert_allclose(list(map(source["apply_catboost_model"], rows)), model.predict(rows))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_xgboost_models_of_extreme_numbers_go_round(suffix, tmp_path):
    frame, y = with_infinities()
    frame, path = frame.drop(columns="word"), tmp_path / f"model{suffix}"
    finite = frame.clip(-3e38, 3e38)  # XGBoost trains on no infinity, but scores it
    native = config("xgboost").fit(finite, y)
    assert_allclose(ternplug.rewrite(native).predict(frame), native.predict(frame), atol=1e-5)
    longer = ternplug.wrap(config("xgboost")).fit(frame, y, xgb_model=native)
    for model in (longer, ternplug.wrap(config("xgboost")).fit(frame, y)):
        model.save_model(path)
        native.load_model(path)
        for same in (native, ternplug.rewrite(path), ternplug.rewrite(path).to_host()):
            assert_allclose(same.predict(frame), model.predict(frame), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("catboost", {"loss_function": "MultiQuantile:alpha=0.2,0.8"}),
        ("xgboost", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
    ],
)
def test_every_way_out_says_that_quantiles_may_cross(name, loss, tmp_path, recwarn):
    model, path = ternplug.wrap(config(name, **loss)).fit(X, Y), tmp_path / "model.json"
    model.shap_values(X)
    assert not [each for each in recwarn if each.category is TernplugWarning]
    for export in (
        model.to_host,
        partial(model.save_model, path),
        partial(export_to_host_file, model.ensemble_, path),
    ):
        with pytest.warns(TernplugWarning, match="cannot sort each row's quantiles"):
            export()


def test_a_format_without_the_link_says_so(tmp_path):
    model = ternplug.wrap(config("catboost", loss_function="Poisson")).fit(X, np.exp(X[:, 0]))
    with pytest.warns(TernplugWarning, match="the onnx file gives margins"):
        model.save_model(tmp_path / "model.onnx", format="onnx")
