import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ternplug
from ternplug.cli import main
from tests.cluster.clusters import SHORT, table

pytestmark = pytest.mark.slow

X, Y = table(6000)
ROWS = X.assign(amount=Y, bought=np.where(Y > 0, "yes", "no"), id=np.arange(len(X)) + 10**17)
FIT = "fit sales --target bought --drop amount,id --config short.json"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    dd.from_pandas(ROWS, npartitions=12).to_parquet("sales", write_metadata_file=True)
    Path("short.json").write_text(json.dumps(SHORT))

    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.fixture
def scheduler(two_processes):
    return f"--scheduler {two_processes.scheduler_address}"


def described(said):
    """Return what fit says before its metrics, for which only a fit in memory is run twice."""
    return said.out.rpartition("\n\n")[0]


def test_a_folder_gives_the_same_with_a_scheduler_and_without(run, scheduler):
    assert described(run(f"{FIT} -o here.tp")) == described(run(f"{FIT} -o there.tp {scheduler}"))
    run("predict here.tp sales --keep id -o here.csv")
    assert run(f"predict there.tp sales --keep id {scheduler}").out == Path("here.csv").read_text()
    found = pd.read_csv("here.csv")
    assert found["id"].equals(ROWS["id"])
    expected = ternplug.load("there.tp").predict_proba(X)[:, 1]
    np.testing.assert_allclose(found["probability_yes"], expected)


def test_a_large_table_is_typed_by_a_sample_and_its_files_do_not_matter(
    run, scheduler, small_sample
):
    ROWS.to_parquet("one.parquet")
    options = f"--target amount --offset income --drop id,bought --holdout 0.2 {scheduler}"
    options += " --host xgboost --config short.json"
    said = run(f"fit sales -o many.tp {options}")
    assert ("of 6,000 rows" in said.out, "Trained on 4," in said.out, said.err) == (True, True, "")
    run(f"fit one.parquet -o one.tp {options}")
    np.testing.assert_array_equal(*(ternplug.load(f).predict(X) for f in ("many.tp", "one.tp")))


def test_local_starts_a_cluster_and_folders_name_their_columns(run):
    ROWS.to_parquet("by_product", partition_cols=["product"])
    run(f"{FIT.replace('sales', 'by_product')} -o model.tp --scheduler local")
    assert set(ternplug.load("model.tp").feature_names_in_) == set(X)


def test_mistakes_are_named(run, scheduler):
    ROWS.to_csv("sales.csv")
    assert "not sales.csv" in run(f"fit sales.csv --target id -o m.tp {scheduler}", 2).err
    Path("empty").mkdir()
    assert "without a file that ends in .parquet" in run("fit empty --target id -o m.tp", 2).err
    run(f"{FIT} -o model.tp")
    ROWS[:9].assign(income="much").to_parquet("sales/part.12.parquet", index=False)
    said = run(f"predict model.tp sales -o out.csv {scheduler}", 2).err
    assert "part.12.parquet has the column" in said
    assert not Path("out.csv").exists()


def test_files_that_are_not_read_are_named(run):
    Path("sales/more.csv").write_text("a\n1\n")
    assert "not Parquet: 'more.csv'" in run(f"{FIT} -o model.tp").err


def test_a_file_whose_classes_all_spell_numbers_keeps_them_as_text(run, scheduler):
    Path("coded").mkdir()
    X[:200].assign(code="1").to_parquet("coded/a.parquet")
    X[200:400].assign(code="02").to_parquet("coded/b.parquet")
    fit = "fit coded --target code --config short.json -o model.tp"
    assert described(run(f"{fit} {scheduler}")) == described(run(fit))


def test_files_may_order_their_columns_differently(run, scheduler):
    Path("mixed").mkdir()
    rows = ROWS[["shop", "region", "amount"]]
    rows[:200].astype({"shop": "category"}).to_parquet("mixed/a.parquet")
    rows[["amount", "region", "shop"]][200:400].to_parquet("mixed/b.parquet")
    fit = "fit mixed --target amount --config short.json -o model.tp"
    rows[:400].to_parquet("one.parquet")
    assert described(run(f"{fit} {scheduler}")) == described(
        run(fit.replace("mixed", "one.parquet"))
    )
