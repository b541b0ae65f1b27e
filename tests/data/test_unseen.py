"""When a batch's unseen categories are a surprise."""

import numpy as np
import pandas as pd
import pytest
from catboost import Pool
from xgboost import DMatrix

from ternplug import TernplugWarning, wrap
from ternplug.data.frames import read_table, read_training_table
from ternplug.data.table import Dataset, Targets
from ternplug.data.unseen import describe_excess_unseen, with_unseen_shares
from tests.estimators.cases import config, loans, on_both_hosts
from tests.tables import real_table


def surprises(trained, scored):
    table = read_training_table(trained, categorical=list(trained), key_function="city64")
    targets = Targets(np.zeros(table.n_rows), np.ones(table.n_rows))
    return describe_excess_unseen(
        read_table(scored, with_unseen_shares(Dataset(table, targets), None))
    )


@pytest.mark.parametrize(
    ("n_trained", "n_new", "n_scored", "is_surprise"),
    [(5000, 30, 1000, True), (40, 30, 1000, False), (5000, 5, 1000, False), (5000, 1, 3, False)],
)
def test_a_few_new_rows_count_only_after_much_training(n_trained, n_new, n_scored, is_surprise):
    trained, scored = (pd.DataFrame({"x": np.arange(n) % 4}) for n in (n_trained, n_scored))
    scored.iloc[:n_new] = 9
    assert bool(surprises(trained, scored)) == is_surprise


def test_rows_from_the_same_source_are_no_surprise():
    rng = np.random.default_rng(0)
    for n_trained in (30, 300, 3000):
        for n_scored in (5, 100, 5000):
            rows = pd.DataFrame(rng.zipf(np.linspace(1.1, 5, 20), (n_trained + n_scored, 20)))
            assert not surprises(rows[:n_trained], rows[n_trained:])


@pytest.mark.parametrize("name", ["amazon", "ames", "employee_salaries"])
def test_held_out_rows_of_real_tables_are_no_surprise(name):
    X, _, categorical = real_table(name, 2900)
    assert not surprises(X[categorical][:1000], X[categorical][1000:])


@on_both_hosts
def test_the_hosts_container_is_told_of_both_kinds_of_news(host):
    X, y = loans()
    X["town"] = X["town"].fillna("nowhere")
    model = wrap(config(host, "regression")).fit(X, y)
    X.loc[:29, ["town", "age"]] = "new town", np.nan
    X = X.astype({"town": "category"})
    rows = Pool(X, None, ["town"]) if host == "catboost" else DMatrix(X, enable_categorical=True)
    with pytest.warns(TernplugWarning) as caught:
        model.predict(rows)
    missing, unseen = (str(each.message) for each in caught)
    assert "'age' (30 rows)" in missing
    assert "'town' (8% of rows" in unseen
