"""The commands that start from a trained model: `export`, `rewrite` and `show`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ternplug.cli import reading
from ternplug.cli.options import FileOptions, SqlOptions
from ternplug.cli.output import check_outputs, save_estimator
from ternplug.cli.scoring import load_fitted, read_model_columns, read_true_values
from ternplug.cli.sheets import read_sheet
from ternplug.data.notation import Notation
from ternplug.errors import held_warnings, warn
from ternplug.estimators.explaining import write_card
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.portable import for_onnx, query_of
from ternplug.evaluation.tables import as_lines
from ternplug.explaining.effects import band_tables, base_text
from ternplug.export.api import export_to_file
from ternplug.export.portable import can_check_onnx, sql_tables, write_onnx
from ternplug.model.describe import summary_text, tree_text
from ternplug.model.ensemble import Ensemble
from ternplug.model.terms import term_trees
from ternplug.model.wording import printable
from ternplug.rewriting.api import rewrite
from ternplug.rewriting.originals import Original, load_trained
from ternplug.support.files import atomic_write
from ternplug.support.progress import progress_bar


def run_export(model: Path, output: Path, sql: SqlOptions) -> None:
    """Write a model in the format that the suffix names, and say whether it predicts the same."""
    suffix = output.suffix.lower()
    tables = output.with_suffix(".tables.sql") if sql.lookups else None
    check_outputs([output, tables], [model])
    if suffix != ".sql" and sql != SqlOptions():
        raise ValueError("--dialect, --table and the like are for a file that ends in .sql")
    fitted = load_fitted(model)
    ensemble = fitted.ensemble
    if suffix == ".onnx":
        write_onnx(for_onnx(ensemble), output)
        checked = (
            "onnxruntime predicts as ternplug does"
            if can_check_onnx()
            else "It is unchecked: install onnxruntime"
        )
        print(f"Wrote {printable(output)}. {checked}.")
    elif suffix == ".sql":
        _write_sql(ensemble, output, tables, sql)
    else:
        _write_native(fitted, output)


def _write_sql(ensemble: Ensemble, output: Path, tables: Path | None, sql: SqlOptions) -> None:
    if not (sql.dialect and sql.table):
        raise ValueError("SQL needs --dialect, and the --table to score")
    keep = [name.strip() for listed in sql.keep or () for name in listed.split(",")]
    table = [sql.schema, sql.table] if sql.schema else sql.table
    files = {output: [query_of(ensemble, table, sql.dialect.value, keep, sql.offset, sql.lookups)]}
    if tables is not None and sql.lookups:
        files[tables] = sql_tables(ensemble, sql.dialect.value, sql.lookups)
    with ExitStack() as stack:
        for path, statements in files.items():
            text = "".join(f"{statement};\n" for statement in statements)
            stack.enter_context(atomic_write(path)).write_bytes(text.encode())
    print(
        f"Wrote {printable(' and '.join(map(str, files)))}. In SQLite the query predicts as "
        "ternplug does."
    )


def _write_native(fitted: FittedModel, output: Path) -> None:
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
    if (target or groups or offset) and not (data and target):
        raise ValueError("give both DATA and --target to refine the model")
    model = load_trained(host_model)
    ensemble = Original.of(model).ensemble
    notation = ensemble.schema.notation
    X = y = group_ids = offsets = None
    if data is not None:
        sheet = read_sheet(data, file, notation)
        targets = sheet.listed(target, "--target")
        X = read_model_columns(sheet, ensemble.schema, [*targets, *filter(None, (groups, offset))])
        if targets:
            y = read_true_values(sheet, targets, ensemble)
            group_ids = reading.read_plain(sheet, groups, "--groups") if groups else None
            offsets = reading.read_plain(sheet, offset, "--offset") if offset else None
            ignored = [column.name for column in ensemble.schema.columns if column.is_ignored]
            description = reading.describe(X, y, ensemble.task, ignored)
            print(*sheet.notes, description, sep="\n", end="\n\n", flush=True)
        if notation == Notation() or file.decimal or file.thousands or file.encoding:
            notation = replace(sheet.notation, targets=tuple(targets))
    with progress_bar("rewriting"):
        rewritten = rewrite(model, X, y, groups=group_ids, offset=offsets)
    save_estimator(rewritten, output, notation, file.missing_words)
    print(rewritten.rewrite_report_)


def run_show(model: Path, tree: int | None, html: Path | None) -> None:
    """Print the summary, with the tables of an additive model or else a tree. Or write the card."""
    check_outputs([html], [model])
    fitted = load_fitted(model)
    ensemble = fitted.ensemble
    if html is not None:
        write_card(fitted, html, table=None, results=None)
        parts = [f"Wrote {printable(html)}."]
    elif tree is None and term_trees(ensemble):
        parts = [base_text(ensemble), *map(as_lines, band_tables(ensemble))]
    else:
        parts = [tree_text(ensemble, tree or 0)]
    print(summary_text(ensemble), *parts, sep="\n\n")
