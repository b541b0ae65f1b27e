"""The commands that score a file with a trained model: `predict` and `evaluate`."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from ternplug.cli import reading
from ternplug.cli.date_order import with_date_order
from ternplug.cli.options import FileOptions
from ternplug.cli.output import check_outputs
from ternplug.cli.predictions import predictions_of, with_kept_columns
from ternplug.cli.problems import Problems
from ternplug.cli.sheets import Sheet, read_sheet
from ternplug.cli.writing import CsvStyle, check_suffix, write_table
from ternplug.data.schema import Schema
from ternplug.estimators.evaluating import labelled_rows, results_on
from ternplug.estimators.explaining import write_card
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.offsets import warn_of_lacking_offset
from ternplug.estimators.record import read_record
from ternplug.evaluation.tables import as_lines, result_tables
from ternplug.model.ensemble import Ensemble
from ternplug.model.file import load_model
from ternplug.model.wording import printable
from ternplug.support.files import atomic_write


def load_fitted(model: Path) -> FittedModel:
    """Load a model without making an estimator of its host's."""
    ensemble, extras = load_model(model)
    try:
        return read_record(extras, ensemble)[-1]
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load the settings in {model}: {error}") from None


def run_predict(
    model: Path,
    data: Path,
    file: FileOptions,
    keep: list[str] | None,
    offset: str | None,
    n_reasons: int,
    scheduler: str | None,
    output: Path | None,
) -> None:
    """Write a model's predictions to `output`, or else as CSV to standard output."""
    check_outputs([output], [model, data])
    check_suffix(output)
    ensemble = load_fitted(model).ensemble
    predict = partial(_predict, FittedModel(ensemble), keep, offset, n_reasons)
    kept = {name.strip() for listed in keep or () for name in (listed, *listed.split(","))}
    if scheduler is None:
        sheet = read_sheet(data, file, ensemble.schema.notation, keeps_empty_rows=True)
        predictions = predict(sheet)
        _print_notes(sheet)
        write_table([predictions], output, CsvStyle.like(sheet), kept)
        return
    from ternplug.cli.scheduler import open_remotely

    with open_remotely(scheduler, data, file) as remote:
        parts = remote.map_files(predict)
        if (first := next(parts, None)) is None:
            raise ValueError(f"{data} has no rows")
        write_table(chain([first], parts), output, CsvStyle(), kept)


def run_evaluate(
    model: Path,
    data: Path,
    file: FileOptions,
    target: list[str] | None,
    roles: Mapping[str, str | None],
    json_path: Path | None,
    html_path: Path | None,
) -> None:
    """Print a model's results on a labelled file. `roles` are the columns that options name."""
    check_outputs([json_path, html_path], [model, data])
    fitted = load_fitted(model)
    ensemble = fitted.ensemble
    sheet = read_sheet(data, file, ensemble.schema.notation)
    targets = sheet.listed(target or ensemble.schema.notation.targets, "--target")
    if not targets:
        raise ValueError("name the column of true values with --target")
    named = {**roles, "offset": _offset_column(ensemble, sheet, roles["offset"])}
    given = {}
    with Problems() as problems:
        for role, name in named.items():
            with problems.noting():
                given[role] = (
                    reading.read_plain(sheet, name, f"--{role}", ensemble.schema.missing_values)
                    if name
                    else None
                )
        with problems.noting():
            y = read_true_values(sheet, targets, ensemble)
        X = read_model_columns(sheet, ensemble.schema, [*targets, *filter(None, named.values())])
    reading.refuse_totals(sheet, X, y)
    _print_notes(sheet)
    rows = labelled_rows(fitted, X, y, **given)
    results = results_on(fitted, rows)
    print(*map(as_lines, result_tables(results)), sep="\n\n")
    if json_path is not None:
        with atomic_write(json_path) as temporary:
            temporary.write_text(json.dumps(results, indent=1), encoding="utf-8")
    if html_path is not None:
        write_card(fitted, html_path, rows.table, results)


def read_model_columns(sheet: Sheet, schema: Schema, others: Sequence[str]) -> pd.DataFrame:
    """Return the columns that a model needs. `others` names those that are no features."""
    sources = reading.find_sources(sheet, schema.inputs, schema.is_named, others)
    dated = [
        name
        for name, c in zip(sources, schema.inputs, strict=True)
        if c.date_part and not c.is_ignored
    ]
    with Problems() as problems:
        with problems.noting():
            sheet = with_date_order(sheet, reading.cells_of(sheet, dated, schema.missing_values))
        return reading.read_features(
            sheet, schema.inputs, schema.is_named, schema.missing_values, others
        )


def read_true_values(sheet: Sheet, targets: Sequence[str], ensemble: Ensemble) -> reading.Target:
    """Return the target, with classes spelt as the model has them."""
    classes = () if ensemble.classes is None else ensemble.classes.tolist()
    known = [label for label in classes if isinstance(label, str)]
    if classes and not known:  # True and False are then read as 1 and 0.
        return reading.read_target(sheet, targets, "regression")[0]
    return reading.read_target(sheet, targets, ensemble.task, known)[0]


def _predict(
    model: FittedModel, keep: list[str] | None, offset: str | None, n_reasons: int, sheet: Sheet
) -> pd.DataFrame:
    ensemble, schema = model.ensemble, model.ensemble.schema
    sheet, kept = replace(sheet, trained=schema.notation), sheet.listed(keep, "--keep")
    if (offset := _offset_column(ensemble, sheet, offset)) is None:
        warn_of_lacking_offset(ensemble, "name its column with --offset")
    with Problems() as problems:
        with problems.noting():
            offsets = (
                reading.read_plain(sheet, offset, "--offset", schema.missing_values)
                if offset
                else None
            )
        X = read_model_columns(sheet, schema, [offset] if offset else [])
    return with_kept_columns(predictions_of(model, X, offsets, n_reasons), sheet, kept)


def _offset_column(ensemble: Ensemble, sheet: Sheet, given: str | None) -> str | None:
    return given or (ensemble.offset_column if ensemble.offset_column in sheet.kept() else None)


def _print_notes(sheet: Sheet) -> None:
    for note in dict.fromkeys(sheet.notes):
        print(printable(note), file=sys.stderr)
