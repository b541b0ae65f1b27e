"""Our queries, run by SQLite, DuckDB and PostgreSQL."""

import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ternplug
from ternplug.data.frames import read_table
from ternplug.export.portable import sql_query
from ternplug.export.sql.query import QueryRequest
from ternplug.model.conditions import Exceeds
from ternplug.model.predictor import Predictor
from tests.export.models import KINDS, NEW, X, Y, fitted
from tests.hosts import classifier, regressor
from tests.model.ensembles import ensemble_of, table_of

pytestmark = pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")


def assert_predicts(scored, model, rows):
    predictions = scored.filter(regex="^prediction").squeeze(axis=1).to_numpy()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(
            scored.filter(regex="^probability"), model.predict_proba(rows), atol=1e-9, rtol=0
        )
        assert predictions.tolist() == model.predict(rows).tolist()
    else:
        np.testing.assert_allclose(predictions, model.predict(rows), rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_query_predicts_as_the_model_does(engine, kind):
    model, rows = fitted(kind), NEW[:250].assign(id=range(250))
    engine.store("step_inputs", rows)
    scored = engine.score(model.to_sql("step_inputs", dialect=engine.dialect, keep=["id"]))
    assert scored["id"].tolist() == list(range(250))
    assert_predicts(scored, model, rows)


def test_lookups_may_be_tables(engine):
    model, prefix = fitted("oblivious"), f"m{uuid.uuid4().hex[:6]}'s "
    engine.store("rows", NEW[:200].astype({"shop": float}))
    for statement in model.to_sql_tables(prefix, dialect=engine.dialect):
        engine.run(statement)
    query = model.to_sql("rows", dialect=engine.dialect, lookups=prefix)
    assert "größe" not in query
    assert_predicts(engine.score(query), model, NEW[:200])


def test_a_model_that_catboost_trained(engine):
    rows, new = (each[["x", "job", "shop"]].fillna({"job": "nan"}) for each in (X, NEW[:200]))
    host = classifier("catboost", n_estimators=220, cat_features=["job", "shop"]).fit(
        rows, 1 * (Y > 0)
    )
    engine.store("rows", NEW[:200])
    assert_predicts(
        engine.score(ternplug.rewrite(host, rows).to_sql("rows", dialect=engine.dialect)), host, new
    )


PIECES = st.sampled_from([*"'\"\\;%?:$\n\r\t aA,{}ß住", "--", "/*", "*/", "''", "\\'", "NULL"])
TEXTS = st.lists(
    PIECES | st.characters(exclude_categories=["Cs"], min_codepoint=1), max_size=5
).map("".join)


@settings(max_examples=12)
@given(st.lists(TEXTS, min_size=6, max_size=6, unique=True), st.sampled_from(["fast", "additive"]))
def test_names_and_labels_stay_text(engine, texts, mode):
    table, column, kept = (f"{number}{text}" for number, text in enumerate(texts[:3]))
    rows = pd.DataFrame({column: np.resize(np.array(texts, object), 240)})
    y = np.array([f"0{texts[0]}", f"1{texts[1]}"])[np.resize([0, 1, 1, 0, 0, 1], 240)]
    model = ternplug.wrap(classifier("xgboost", n_estimators=8), mode=mode).fit(
        rows, y, cat_features=[column]
    )
    engine.store(table, rows[:6].assign(**{kept: texts}))
    scored = engine.score(model.to_sql(table, dialect=engine.dialect, keep=kept))
    assert list(scored) == [
        kept,
        "prediction",
        *(f"probability_{label}" for label in model.classes_),
    ]
    assert scored[kept].tolist() == texts
    assert scored["prediction"].tolist() == y[:6].tolist()


def test_doubles_at_the_edge_of_a_float32_go_the_models_way(engine):
    thresholds = np.float32([0.1, 0.35, -2.5, 2**24, 2**24 + 2, 1e30])
    ensemble = ensemble_of([Exceeds(0, float(t)) for t in thresholds], table_of(x=[0.0]))
    edges = (thresholds.astype(float) + np.nextafter(thresholds, np.float32("inf"))) / 2
    rows = pd.DataFrame(
        {"x": np.concatenate([edges * (1 - 1e-14), edges * (1 + 1e-14), edges[3:5]])}
    )
    engine.store("rows", rows)
    scored = engine.score(sql_query(ensemble, engine.dialect, QueryRequest(("rows",))))
    expected = Predictor(ensemble).margins(read_table(rows, ensemble.schema))[:, 0]
    np.testing.assert_allclose(scored["prediction"], expected)


def test_an_additive_query_can_be_read():
    model = fitted("page")
    query = model.to_sql("rows", dialect="postgres")
    assert all(f"-- {band}\n" in query for band in model.effects().band if "{" not in band)
    assert "JOIN" not in query


def test_what_sql_cannot_hold_is_refused():
    rows = pd.DataFrame({"a": Y, "A": Y[::-1], "text": np.where(Y > 0, "a\0a", "b")})
    numbers = ternplug.wrap(regressor("xgboost")).fit(rows[["a", "A"]], Y + Y[::-1])
    for model, arguments, message in [
        (numbers, {"dialect": "duckdb"}, "cannot tell the columns 'a' and 'A' apart"),
        (numbers, {"dialect": "mysql"}, "dialect must be"),
        (numbers, {"dialect": "postgres", "keep": ["prediction"]}, "cannot keep"),
        (ternplug.wrap(regressor("catboost")).fit(rows[["text"]], Y), {"dialect": "sqlite"}, "NUL"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.to_sql("rows", **arguments)
