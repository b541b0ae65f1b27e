"""The commands that train from a host config: `compare` and `fit`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ternplug.boosting.options import Options
from ternplug.cli import demo, reading
from ternplug.cli.options import FileOptions, TrainingOptions
from ternplug.cli.output import check_outputs, save_estimator
from ternplug.cli.quality import quality_text, warn_of_leaks
from ternplug.cli.sheets import Sheet, read_sheet
from ternplug.cli.training_rows import (
    ROLE_OPTIONS,
    TrainingRows,
    new_estimator,
    read_like,
    read_roles,
    read_training_file,
    role_columns_of,
    with_dates_settled,
)
from ternplug.cli.tuning import DEFAULT_HOST_PARAMETERS, DEMO_HOST_PARAMETERS
from ternplug.comparison.api import compare
from ternplug.comparison.tuning import EARLY_STOPPING_SHARE
from ternplug.data.schema import Column
from ternplug.estimators.api import estimator_of
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.parameters import unfitted_copy
from ternplug.fitting.api import fit
from ternplug.host import Host, load_host
from ternplug.model.describe import summary_text
from ternplug.model.ensemble import Task
from ternplug.model.wording import printable
from ternplug.reading.request import FitArguments, Request
from ternplug.reading.roles import Roles
from ternplug.support.progress import progress_bar

if TYPE_CHECKING:
    from ternplug.cli.scheduler import RemoteSheet


def run_compare(
    data: Path | None,
    file: FileOptions,
    training: TrainingOptions,
    compare_arguments: dict[str, Any],
    test: Path | None,
    json_path: Path | None,
    html_path: Path | None,
) -> None:
    """Compare the host and ternplug on a file, or on the demo's table if `data` is None.

    `compare_arguments` are passed on to `compare`.
    """
    check_outputs([json_path, html_path], [data, test, training.config])
    host = load_host(training.host)
    role_columns = role_columns_of(training)
    parameters = _read_parameters(
        training, DEFAULT_HOST_PARAMETERS if data else DEMO_HOST_PARAMETERS
    )
    if data is None:
        described = training.target, training.cat, training.task, role_columns, test
        if any(described) or file != FileOptions():
            raise ValueError("options that describe a file were given, but no DATA")
        X, y = demo.generate_loans()
        rows = TrainingRows(X, y, "classification")
        notes = demo.NOTICE.split("\n")
    else:
        sheet, rows, roles = read_training_file(read_sheet(data, file), training, parameters)
        compare_arguments |= roles
        notes = list(sheet.notes)
    X = rows.X
    if test is not None:
        test_sheet = with_dates_settled(read_sheet(test, file, sheet.notation), training)
        # The test rows need offsets and queries too, so these are passed as columns of both tables.
        needed = ("offset", "groups") if rows.task == "ranking" else ("offset",)
        shared = {role: name for role, name in role_columns.items() if role in needed}
        X_test, y_test = read_like(test_sheet, rows, list(shared.values()))
        for role, values in read_roles(test_sheet, shared).items():
            X = X.assign(**{shared[role]: compare_arguments[role]})
            X_test[shared[role]] = values
        compare_arguments |= {"test": (X_test, y_test), **shared}
        notes += [f"In the test set: {note}" for note in test_sheet.notes]
    estimator = _configured(host, rows.task, parameters, training.threads)
    _print_columns(rows, notes)

    comparison = compare(
        estimator,
        X,
        rows.y,
        mode=training.mode.value,
        missing_values=file.missing_words,
        **compare_arguments,
    )
    print(comparison)
    for path, write in ((json_path, comparison.to_json), (html_path, comparison.to_html)):
        if path is not None:
            write(path)
    if data is None and training.config is None:
        print(f"\n{demo.race(host, training.threads)}", flush=True)
        print(f"\n{demo.one_page(host, training.threads)}")


def run_fit(
    data: Path,
    file: FileOptions,
    training: TrainingOptions,
    given: Mapping[str, Any],
    holdout: float | None,
    scheduler: str | None,
    output: Path,
) -> None:
    """Train a model on a file, here or on the cluster at `scheduler`, and save it.

    `given` holds arguments of `wrap`.
    """
    check_outputs([output], [data, training.config])
    given = {**given, "mode": training.mode.value}
    options = Options(**given, missing_values=file.missing_words)
    host = load_host(training.host)
    parameters = _read_parameters(training, DEFAULT_HOST_PARAMETERS)
    has_folds = options.has_folds  # Folds decide when to stop, and have their own progress bar.
    stops = parameters.get("early_stopping_rounds") and not has_folds
    if stops and holdout is None:
        options = replace(options, holdout=EARLY_STOPPING_SHARE)
    with ExitStack() as stack:
        remote = None
        if scheduler is None:
            sheet = read_sheet(data, file)
            n_rows = len(sheet.cells)
        else:
            from ternplug.cli.scheduler import open_remotely

            remote = stack.enter_context(open_remotely(scheduler, data, file))
            sheet, n_rows = remote.sample()
        sheet, rows, roles = read_training_file(sheet, training, parameters)
        estimator = _configured(host, rows.task, parameters, training.threads)
        _print_columns(rows, sheet.notes)

        values = {"X": rows.X, "y": rows.y, **roles}
        if remote is not None:
            values = _on_workers(
                replace(remote, options=sheet.options), rows, role_columns_of(training), values
            )
        X, y = values.pop("X"), values.pop("y")
        named = {"sample_weight": values.pop("sample_weight")} if training.weight else {}
        arguments = FitArguments.of(
            estimator, X, y, roles=Roles(**values), named=named, holdout=holdout or None
        )
        bar = stack.enter_context(progress_bar("preparing", is_wanted=not has_folds))

        def on_stage(done: int, most: int) -> bool:
            bar.show(f"{done:,} of at most {most:,} trees", done, most)
            return False

        result = fit(Request(host, arguments, options, on_stage=None if has_folds else on_stage))
    model = FittedModel.of(result).changed(offset_column=training.offset)
    notation = replace(sheet.notation, targets=tuple(pd.DataFrame(rows.y)))
    save_estimator(estimator_of(model, unfitted_copy(estimator), given), output, notation)
    warn_of_leaks(result.row_sets[0], rows.task)
    if n_held := n_rows - result.n_rows:
        is_timed = training.time or host.read_fit_call(estimator, rows.X, rows.y).is_in_time_order
        which = "latest" if is_timed else "other"
        role = "were only measured" if has_folds else "decided when to stop"
        print(f"Trained on {result.n_rows:,} rows; the {which} {n_held:,} {role}.")
    print(summary_text(result.ensemble), flush=True)
    # A further fit would break a time limit, and the user may have asked to hold out nothing.
    may_refit = remote is None and holdout is None and options.time_limit is None
    print(f"\n{quality_text(result, Request(host, arguments, options) if may_refit else None)}")


def _print_columns(rows: TrainingRows, notes: Sequence[str]) -> None:
    description = reading.describe(rows.X, rows.y, rows.task, rows.ignored)
    print(*map(printable, dict.fromkeys(notes)), description, sep="\n", end="\n\n", flush=True)


def _on_workers(
    remote: "RemoteSheet",
    rows: TrainingRows,
    role_columns: Mapping[str, str],
    sample: Mapping[str, Any],
) -> dict[str, Any]:
    """Return each of a fit's arguments as a Dask collection, read as the sample was read."""
    targets = list(pd.DataFrame(rows.y))
    columns = reading.columns_of(rows.X, rows.ignored)
    known_classes = reading.text_classes(rows.y)
    readers = {
        "X": partial(_features_of, columns, targets),
        "y": partial(_target_of, targets, rows.task, known_classes),
    }
    for role, name in role_columns.items():
        readers[role] = partial(reading.read_plain, name=name, option=ROLE_OPTIONS[role])
    return {name: remote.as_collection(read, sample[name]) for name, read in readers.items()}


def _features_of(columns: Sequence[Column], others: Sequence[str], sheet: Sheet) -> pd.DataFrame:
    """Read one file's features. Categories are sorted, so that no file decides their order."""
    X = reading.read_features(sheet, columns, is_named=True, markers=(), others=others)
    for name, values in X.select_dtypes("category").items():
        if not values.cat.ordered:
            X[name] = values.cat.reorder_categories(values.cat.categories.sort_values())
    return X


def _target_of(
    names: Sequence[str], task: Task, known_classes: Sequence[str], sheet: Sheet
) -> reading.Target:
    return reading.read_target(sheet, names, task, known_classes)[0]


def _configured(host: Host, task: Task, parameters: Mapping[str, Any], threads: int | None) -> Any:
    estimator = new_estimator(host, task, parameters)
    return (
        host.new_estimator(task, host.common_parameters(estimator, threads=threads))
        if threads
        else estimator
    )


def _read_parameters(training: TrainingOptions, default: dict[str, Any]) -> dict[str, Any]:
    """Return the host parameters in `--config`, or else the default ones."""
    if (path := training.config) is None:
        # A default would be imposed on every fit of a mode that stops by itself.
        return {} if Options(mode=training.mode.value).has_folds else default
    try:
        parameters = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read the config {path}: {error}") from None
    if not isinstance(parameters, dict):
        raise ValueError(f'the config {path} must be a JSON object, such as {{"max_depth": 6}}')
    return parameters
