"""Our graphs, run by onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings

import ternplug
from ternplug.data.date_parts import DatePart
from ternplug.export import portable
from ternplug.export.dates import part_of
from ternplug.export.onnx import model as graphs
from ternplug.export.sql.query import QueryRequest
from tests.export.models import KINDS, NEW, X, Y, fitted
from tests.hosts import both_hosts, classifier, regressor
from tests.model.ensembles import ensembles

pytestmark = pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")


def run(graph, feeds):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return dict(
        zip([each.name for each in session.get_outputs()], session.run(None, feeds), strict=True)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_graph_predicts_as_the_model_does(kind):
    model = fitted(kind)
    graph = model.to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    for rows in (NEW, NEW[:1], NEW[:0]):
        outputs = run(graph, model.to_onnx_input(rows))
        np.testing.assert_allclose(
            outputs["margin"], model.predict_margin(rows), rtol=0, atol=1e-5, strict=True
        )
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(
                outputs["probabilities"], model.predict_proba(rows), atol=1e-9
            )
            assert outputs["prediction"].tolist() == model.predict(rows).tolist()
        else:
            np.testing.assert_allclose(outputs["prediction"], model.predict(rows), rtol=1e-9)


@both_hosts
def test_raw_columns_need_no_ternplug(host):
    columns = {"job": "margin", "debt": "/1", "shop": "shop"}
    rows, new = (each[list(columns)].rename(columns=columns) for each in (X, NEW))
    model = ternplug.wrap(regressor(host), missing_values=[-999, "?"]).fit(
        rows, Y, cat_features=["shop"]
    )
    feeds = {
        "margin_": new["margin"].fillna("(missing)").to_numpy(object),
        "/1": new["/1"].to_numpy(np.float32),
        "shop": new["shop"].to_numpy(),
    }
    np.testing.assert_allclose(
        run(model.to_onnx(), feeds)["prediction"], model.predict(new), atol=1e-9
    )


@settings(max_examples=15)
@given(ensembles())
def test_any_model_passes_the_checks_of_both_formats(drawn):
    ensemble, *_ = drawn
    assert portable.onnx_model(ensemble).graph.output[0].name == "margin"
    assert portable.sql_query(ensemble, "sqlite", QueryRequest(("t",))).startswith("WITH")


@both_hosts
def test_save_model_writes_our_graph_for_categories(host, tmp_path):
    model = ternplug.wrap(classifier(host)).fit(X[["x", "job"]], Y > 0)
    model.save_model(tmp_path / "m.onnx", format="onnx")
    assert onnx.load(tmp_path / "m.onnx") == model.to_onnx()


def test_a_graph_that_is_wrong_or_too_large_is_not_written(tmp_path, monkeypatch):
    model, path = fitted("classes"), tmp_path / "m.onnx"
    monkeypatch.setattr(graphs, "MAX_ONNX_BYTES", 1000)
    with pytest.raises(ValueError, match=r"about \d+ MB, and the limit"):
        model.save_model(path, format="onnx")
    monkeypatch.undo()
    monkeypatch.setattr("ternplug.export.onnx.features.factors_of", lambda p: [1] * len(p.columns))
    with pytest.raises(RuntimeError, match="refused"):
        model.save_model(path, format="onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_that_catboost_trained():
    rows, new = (each[["x", "job", "shop"]].fillna({"job": "nan"}) for each in (X, NEW))
    host = classifier("catboost", max_depth=6, n_estimators=220, cat_features=["job", "shop"]).fit(
        rows, Y > 0
    )
    with pytest.raises(ValueError, match=r"rewrite\(model, X\)"):
        ternplug.rewrite(host).to_onnx()
    with pytest.warns(ternplug.TernplugWarning, match="3 of 20 in 'shop'"):
        ternplug.rewrite(host, rows[rows.shop > 2])
    model = ternplug.rewrite(host, rows)
    assert "did not name: 0" in repr(model.rewrite_report_)
    assert any(len(split.columns) > 1 for split in model.ensemble_.splits())
    outputs = run(model.to_onnx(), model.to_onnx_input(new))
    np.testing.assert_allclose(outputs["probabilities"], host.predict_proba(new), atol=1e-9)


def test_a_model_that_xgboost_trained():
    rows = (
        X[["x", "job", "shop"]]
        .replace({"größe": "big"})
        .astype({"job": "category", "shop": "category"})
    )
    host = regressor("xgboost").fit(rows, Y)
    model = ternplug.rewrite(host)
    np.testing.assert_allclose(
        run(model.to_onnx(), model.to_onnx_input(rows))["prediction"], host.predict(rows), atol=1e-5
    )


@pytest.mark.parametrize("name", ["hour", "weekday", "day", "month", "day_of_year"])
def test_the_arithmetic_of_dates_is_the_calendars(name):
    times = pd.date_range("1599-12-01", "2401-04-01", freq="23h", unit="us")
    part = DatePart(name, 0)
    np.testing.assert_array_equal(part_of(part, times.asi8), part.of(times))


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("model/saved/*.ternplug")), ids=lambda p: p.stem
)
def test_models_of_earlier_releases_export(path):
    model = ternplug.load(path)
    assert model.to_onnx().graph.input
    assert model.to_sql("rows", dialect="duckdb")
