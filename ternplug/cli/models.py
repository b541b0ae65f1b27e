"""The commands that start from a trained model: `predict`, `export`, `rewrite` and `show`."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from ternplug.cli import reading
from ternplug.cli.options import FileOptions
from ternplug.cli.output import as_text, check_outputs
from ternplug.cli.sheets import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, Sheet, read_sheet
from ternplug.comparison.terminal import progress_bar
from ternplug.data.frames import read_table
from ternplug.data.table import Schema
from ternplug.exporting import export_to_file
from ternplug.files import atomic_write
from ternplug.host import Host, Task, host_names, load_host
from ternplug.model.describe import summary_text, tree_text
from ternplug.model.ensemble import Ensemble
from ternplug.model.file import load_model
from ternplug.model.links import apply_link, class_probabilities, likeliest_classes
from ternplug.model.scorer import Scorer
from ternplug.model.wording import printable
from ternplug.rewriting.api import rewrite

_OTHER_TABLES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, ".tsv")


def run_predict(model: Path, data: Path, file: FileOptions, output: Path | None) -> None:
    check_outputs([output], [model, data])
    if output is not None and output.suffix.lower() in _OTHER_TABLES:
        raise ValueError(f"predictions are written as CSV, so {output} should end in .csv")
    ensemble, _ = load_model(model)
    sheet = read_sheet(data, file)
    X = _read_features(sheet, ensemble.schema)
    for note in sheet.notes:
        print(note, file=sys.stderr)
    predictions = _predictions(ensemble, X, for_terminal=output is None and sys.stdout.isatty())
    if output is None:
        predictions.to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    with atomic_write(output) as temporary:
        predictions.to_csv(temporary, index=False, lineterminator="\n")


def _predictions(ensemble: Ensemble, X: pd.DataFrame, for_terminal: bool) -> pd.DataFrame:
    margins = Scorer(ensemble).margins(read_table(X, ensemble.schema, warns=True))
    if ensemble.classes is None:
        suffixes = [""] if ensemble.n_outputs == 1 else [f"_{i}" for i in range(ensemble.n_outputs)]
        names = [f"prediction{suffix}" for suffix in suffixes]
        return pd.DataFrame(apply_link(ensemble.link, margins), columns=names)
    labels = pd.Index(map(printable if for_terminal else str, ensemble.classes), dtype=object)
    frame = pd.DataFrame(
        class_probabilities(ensemble.link, margins), columns="probability_" + labels
    )
    frame.insert(
        0, "prediction", labels.map(as_text)[likeliest_classes(margins, ensemble.class_threshold)]
    )
    return frame


def run_export(model: Path, output: Path) -> None:
    check_outputs([output], [model])
    ensemble, _ = load_model(model)
    with progress_bar("exporting and checking"):
        export_to_file(ensemble, output)
    print(f"Wrote {printable(output)}. {ensemble.host} loads it and predicts as ternplug does.")


def run_rewrite(
    host_model: Path, data: Path | None, target: str | None, file: FileOptions, output: Path
) -> None:
    check_outputs([output], [host_model, data])
    if (data is None) != (target is None):
        raise ValueError("give both DATA and --target to refine the model, or neither")
    host, native = _load_native(host_model)
    X = y = None
    if data is not None and target is not None:
        sheet, ensemble = read_sheet(data, file), host.import_model(native)
        task: Task = "regression" if ensemble.classes is None else "classification"
        y, _ = reading.read_target(sheet, target, task)
        X = _read_features(sheet, ensemble.schema, target)
        print(*sheet.notes, reading.describe(X, y, task), sep="\n", end="\n\n", flush=True)
    with progress_bar("rewriting"):
        rewritten = rewrite(native, X, y)
    rewritten.save(output)
    print(rewritten.rewrite_report_)


def _load_native(path: Path) -> tuple[Host, Any]:
    """Hosts share suffixes such as .json, so each that has the file's is asked in turn."""
    failures = []
    for name in host_names():
        try:
            host = load_host(name)
            if path.suffix in host.model_suffixes:
                return host, host.load_native(path)
            failures.append(f"{name} models end in {' or '.join(host.model_suffixes)}")
        except (ValueError, ModuleNotFoundError) as error:
            failures.append(str(error))
    raise ValueError(f"cannot read {path} as a host's model: {'; '.join(failures)}")


def run_show(model: Path, tree: int) -> None:
    ensemble, _ = load_model(model)
    print(summary_text(ensemble), tree_text(ensemble, tree), sep="\n\n")


def _read_features(sheet: Sheet, schema: Schema, target: str | None = None) -> pd.DataFrame:
    return reading.read_features(
        sheet, schema.columns, schema.is_named, schema.missing_values, target
    )
