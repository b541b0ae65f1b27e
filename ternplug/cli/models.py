"""The commands that start from a trained model: `predict`, `export`, `rewrite` and `show`."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd

from ternplug.cli import reading
from ternplug.cli.options import FileOptions
from ternplug.cli.output import check_outputs, save_estimator
from ternplug.cli.parquet import PARQUET_SUFFIXES
from ternplug.cli.predictions import predictions_of, with_kept_columns
from ternplug.cli.remembering import (
    refuse_garbled_text,
    with_checked_marks,
    with_date_order,
    with_remembered,
)
from ternplug.cli.sheets import WORKBOOK_SUFFIXES, Sheet, read_sheet
from ternplug.data.notation import Notation
from ternplug.data.schema import Schema
from ternplug.errors import held_warnings, warn
from ternplug.estimators.explaining import write_card
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.offsets import warn_of_lacking_offset
from ternplug.estimators.record import read_record
from ternplug.evaluation.tables import as_lines
from ternplug.explaining.effects import band_tables, base_text
from ternplug.export.api import export_to_file
from ternplug.model.describe import summary_text, tree_text
from ternplug.model.file import load_model
from ternplug.model.terms import term_trees
from ternplug.model.wording import printable
from ternplug.rewriting.api import rewrite
from ternplug.rewriting.originals import Original, load_trained
from ternplug.support.files import atomic_write
from ternplug.support.progress import progress_bar

_OTHER_TABLES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, ".tsv")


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
    """Write a model's predictions as CSV, to `output` or else to standard output."""
    check_outputs([output], [model, data])
    if output is not None and output.suffix.lower() in _OTHER_TABLES:
        raise ValueError(f"predictions are written as CSV, so {output} should end in .csv")
    fitted = _load(model)
    ensemble = fitted.ensemble
    if offset is None:
        warn_of_lacking_offset(ensemble, "name its column with --offset")
    for_terminal = output is None and sys.stdout.isatty()
    predict = partial(_predict, FittedModel(ensemble), keep, offset, n_reasons, for_terminal)
    options = with_remembered(file, ensemble.schema.notation)
    check = partial(_checked_sheet, ensemble.schema, file, [offset] if offset else [])
    with ExitStack() as stack:
        parts: Iterable[pd.DataFrame]
        if scheduler is None:
            sheet = check(read_sheet(data, options, keeps_empty_rows=True))
            parts = [predict(sheet)]
            for note in sheet.notes:
                print(note, file=sys.stderr)
        else:
            from ternplug.cli.scheduler import open_remotely

            remote = stack.enter_context(open_remotely(scheduler, data, options))
            parts = remote.map_files(lambda sheet: predict(check(sheet)))
        target = sys.stdout if output is None else stack.enter_context(atomic_write(output))
        is_first = True
        for part in parts:
            part.to_csv(target, mode="a", header=is_first, index=False, lineterminator="\n")
            is_first = False
        if is_first:
            raise ValueError(f"{data} has no rows")


def _predict(
    model: FittedModel,
    keep: list[str] | None,
    offset: str | None,
    n_reasons: int,
    for_terminal: bool,
    sheet: Sheet,
) -> pd.DataFrame:
    ensemble, kept = model.ensemble, sheet.listed(keep, "--keep")
    markers = ensemble.schema.missing_values
    offsets = None if offset is None else reading.read_plain(sheet, offset, "--offset", markers)
    X = _read_features(sheet, ensemble.schema, [offset] if offset else [])
    predictions = predictions_of(model, X, offsets, n_reasons, for_terminal)
    return with_kept_columns(predictions, sheet, kept, for_terminal)


def run_export(model: Path, output: Path) -> None:
    """Write a model in its host's format, and say whether the host predicts the same."""
    check_outputs([output], [model])
    fitted = _load(model)
    ensemble = fitted.ensemble
    with progress_bar("exporting and checking"), held_warnings() as differences:
        export_to_file(fitted.adapter, ensemble, output, fitted.record)
    for difference in differences:
        warn(difference)
    verdict = (
        ", but its predictions can differ from ternplug's: see the warning(s)"
        if differences
        else " and predicts as ternplug does"
    )
    print(f"Wrote {printable(output)}. {ensemble.host} loads it{verdict}.")


def run_rewrite(
    host_model: Path,
    data: Path | None,
    target: list[str] | None,
    groups: str | None,
    offset: str | None,
    file: FileOptions,
    output: Path,
) -> None:
    """Fuse a trained model's splits, refine it if `data` is given, and save the result."""
    check_outputs([output], [host_model, data])
    if (data is None) != (target is None) or ((groups or offset) and data is None):
        raise ValueError("give both DATA and --target to refine the model, or neither")
    model = load_trained(host_model)
    ensemble = Original.of(model).ensemble
    notation = ensemble.schema.notation
    X = y = group_ids = offsets = None
    if data is not None:
        sheet = read_sheet(data, with_remembered(file, notation))
        targets = sheet.listed(target, "--target")
        others = [*targets, *filter(None, (groups, offset))]
        sheet = _checked_sheet(ensemble.schema, file, others, sheet)
        if notation == Notation() or file.decimal or file.thousands or file.encoding:
            notation = sheet.notation
        y, task = reading.read_target(sheet, targets, ensemble.task)
        group_ids = reading.read_plain(sheet, groups, "--groups") if groups else None
        offsets = reading.read_plain(sheet, offset, "--offset") if offset else None
        X = _read_features(sheet, ensemble.schema, others)
        ignored = [column.name for column in ensemble.schema.columns if column.is_ignored]
        print(*sheet.notes, reading.describe(X, y, task, ignored), sep="\n", end="\n\n", flush=True)
    with progress_bar("rewriting"):
        rewritten = rewrite(model, X, y, groups=group_ids, offset=offsets)
    save_estimator(rewritten, output, notation, file.missing_words)
    print(rewritten.rewrite_report_)


def run_show(model: Path, tree: int | None, html: Path | None) -> None:
    """Print the summary, with the tables of an additive model or else a tree. Or write the card."""
    check_outputs([html], [model])
    fitted = _load(model)
    ensemble = fitted.ensemble
    if html is not None:
        write_card(fitted, html, table=None, results=None)
        parts = [f"Wrote {printable(html)}."]
    elif tree is None and term_trees(ensemble):
        parts = [base_text(ensemble), *map(as_lines, band_tables(ensemble))]
    else:
        parts = [tree_text(ensemble, tree or 0)]
    print(summary_text(ensemble), *parts, sep="\n\n")


def _load(model: Path) -> FittedModel:
    ensemble, extras = load_model(model)
    try:
        return read_record(extras, ensemble)[-1]
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load the settings in {model}: {error}") from None


def _checked_sheet(schema: Schema, given: FileOptions, others: list[str], sheet: Sheet) -> Sheet:
    """Check that the model's remembered encoding and marks suit the sheet, and return the sheet.

    The sheet's marks are changed if its numbers prove to have others. `others` names the columns
    that are not features.
    """
    if given.encoding is None:
        refuse_garbled_text(sheet)
    sources = reading.find_sources(sheet, schema.inputs, schema.is_named, others)
    read = {name: c for name, c in zip(sources, schema.inputs, strict=True) if not c.is_ignored}
    numeric = [name for name, c in read.items() if not (c.is_categorical or c.date_part)]
    dated = reading.cells_of(sheet, (n for n in read if read[n].date_part), schema.missing_values)
    sheet = with_date_order(sheet, dated, schema.notation.date_order)
    return with_checked_marks(sheet, [*numeric, *others], given, schema.notation)


def _read_features(sheet: Sheet, schema: Schema, others: list[str]) -> pd.DataFrame:
    return reading.read_features(
        sheet, schema.inputs, schema.is_named, markers=schema.missing_values, others=others
    )
