"""A model reads new files as its training file was read, and misreads none from elsewhere."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor

import ternplug
from tests.cli.lines import QUICK

FIT = "fit german.csv --target y --config quick.json -o model.tern"
GERMAN = "--decimal , --thousands . --encoding cp1252 --na -9,5"


def in_german(number):
    return f"{number:,.10g}".translate(str.maketrans(".,", ",."))


@pytest.fixture
def model(run):
    rng = np.random.default_rng(0)
    size, town = np.exp(rng.uniform(-1, 9, 200)).round(2), rng.choice(["Köln", "Bonn"], 200)
    rows = pd.DataFrame({"size": size, "town": town, "y": np.log(size) + 3 * (town == "Köln")})
    rows.loc[:30, ["size", "y"]] = -9.5, 20
    rows.to_csv("german.csv", sep=";", index=False, float_format=in_german, encoding="cp1252")
    run(f"{FIT} {GERMAN}")
    return ternplug.load("model.tern")


def assert_scored(result, model, sizes, town="Bonn"):
    expected = model.predict(pd.DataFrame({"size": sizes, "town": town}))
    written = [float(line.strip('"').replace(",", ".")) for line in result.out.splitlines()[1:]]
    np.testing.assert_allclose(written, expected)


def write(sep, *sizes, town="Bonn", encoding="cp1252"):
    lines = "".join(f"{size}{sep}{town}\n" for size in sizes)
    Path("new.csv").write_text(f"size{sep}town\n{lines}", encoding)


def test_the_notation_survives_loading_and_saving(run, model):
    model.save("again.tern")
    write(";", "1.250", "2,5", "-9,5", town="Köln")
    result = run("predict again.tern new.csv")
    assert_scored(result, model, [1250, 2.5, np.nan], "Köln")
    assert result.err == ""


def test_the_notation_survives_rewriting_and_continuing(run, model):
    run("rewrite model.tern -o fused.tern")
    run("rewrite model.tern german.csv --target y -o refined.tern")
    ternplug.rewrite(model).save("python.tern")
    rows = pd.DataFrame({"size": np.arange(40.0), "town": "Bonn"})
    further = ternplug.wrap(CatBoostRegressor(**QUICK, verbose=0))
    further.fit(rows, np.log1p(rows["size"]), init_model=model).save("continued.tern")
    write(";", "1.250", "2,5", town="Köln")
    for name in ("fused.tern", "refined.tern", "python.tern", "continued.tern"):
        assert_scored(run(f"predict {name} new.csv"), ternplug.load(name), [1250, 2.5], "Köln")


def test_each_file_is_read_rightly_or_refused(run, model):
    for sep, cells, options, sizes in [
        (";", ["1.250", "7"], "", [1250, 7]),
        (";", ["1.250", "7"], "--decimal .", [1.25, 7]),
        (";", ["1.5", "0.250"], "", [1.5, 0.25]),
        (";", ["1.250", "2.500", "1.25"], "", None),
        ("\t", ["1.250", "2,5"], "", [1250, 2.5]),
        (",", ["1.250", "2.500", "1.25", "-9.5"], "", [1.25, 2.5, 1.25, np.nan]),
        (",", ["1.250", "7"], "", None),
        (",", ["1.250", "7"], "--decimal ,", [1250, 7]),
        (",", ['"1,250"', "7"], "", None),
        (",", ['"1,250"', "7"], "--thousands ,", [1250, 7]),
        (",", ['"1,250.5"', "7"], "", [1250.5, 7]),
    ]:
        write(sep, *cells)
        result = run(f"predict model.tern new.csv {options}", status=0 if sizes else 2)
        if sizes:
            assert_scored(result, model, sizes)
        else:
            assert "'size'" in result.err
            assert "--decimal" in result.err


def test_marks_do_not_apply_to_typed_numbers(run, model):
    rows = pd.DataFrame({"size": [1.125, 2.375], "town": "Köln"})
    rows.to_parquet("floats.parquet")
    rows.to_excel("floats.xlsx", index=False)
    rows.assign(size=rows["size"].map(Decimal)).to_parquet("decimals.parquet")
    for name in ("floats.parquet", "floats.xlsx", "decimals.parquet"):
        assert_scored(run(f"predict model.tern {name}"), model, rows["size"], "Köln")
    rows.astype(str).to_parquet("text.parquet")
    assert "'1.125' in column 'size'" in run("predict model.tern text.parquet", status=2).err


def test_text_in_another_encoding_is_not_garbled(run, model):
    write(";", "7", town="Köln", encoding="utf-8")
    assert "--encoding" in run("predict model.tern new.csv", status=2).err
    assert_scored(run("predict model.tern new.csv --encoding utf-8"), model, [7], "Köln")


def test_a_comma_in_a_lone_column_is_the_remembered_mark(run, model):
    run(f"{FIT} {GERMAN} --drop town")
    Path("new.csv").write_text("size\n2,5\n1.250\n")
    assert_scored(run("predict model.tern new.csv"), ternplug.load("model.tern"), [2.5, 1250])


def test_rewrite_remembers_how_its_rows_were_read(run, model):
    run("export model.tern -o model.cbm")
    run(f"rewrite model.cbm german.csv --target y {GERMAN} -o refined.tern")
    write(";", "1.250", "-9,5", town="Köln")
    result = run("predict refined.tern new.csv")
    assert_scored(result, ternplug.load("refined.tern"), [1250, np.nan], "Köln")


def test_fit_does_not_guess_what_a_point_between_semicolons_means(run):
    Path("german.csv").write_text("size;y\n" + "1.250;1\n980;0\n" * 10)
    assert "--decimal . or --decimal , --thousands ." in run(FIT, status=2).err
    assert "1.25 to 980" in run(f"{FIT} --decimal .").out
    assert run("predict model.tern german.csv").err == ""
