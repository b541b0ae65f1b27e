"""A readable model from the command line."""

from pathlib import Path

import ternplug
from tests.cli.lines import FIT, predictions


def test_from_a_file_to_a_table_a_card_and_reasons(run, loans):
    run("fit loans.csv --target defaulted --mode additive --max-bands 9 --pairs 1 -o model.tern")
    model = ternplug.load("model.tern")
    assert len(model.effects()) <= 9
    shown = run("show model.tern").out
    assert all(band in shown for band in model.effects().band if "{" not in band)
    assert "points" in shown
    run("show model.tern --html card.html")
    assert "Model card" in Path("card.html").read_text(encoding="utf-8")
    written = predictions(run("predict model.tern loans.csv --reasons 2"))
    assert written.band_1.fillna("").tolist() == model.reasons(loans).band_1.fillna("").tolist()


def test_reasons_of_any_model_and_options_of_another_mode(run):
    run(FIT)
    assert predictions(run("predict model.tern loans.csv --reasons 1")).reason_1.notna().any()
    assert "needs mode='additive'" in run(f"{FIT} --max-bands 9", status=2).err
