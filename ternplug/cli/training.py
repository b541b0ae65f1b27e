"""The commands that train from a host config: `compare` and `fit`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ternplug.boosting.options import Options
from ternplug.cli import demo, reading
from ternplug.cli.options import FileOptions, TrainingOptions
from ternplug.cli.output import check_outputs, save_estimator
from ternplug.cli.remembering import with_checked_marks
from ternplug.cli.sheets import Sheet, read_sheet
from ternplug.comparison.api import compare
from ternplug.comparison.stopping import STOP_SHARE
from ternplug.data.notation import Notation
from ternplug.data.table import Column
from ternplug.estimators.api import estimator_of
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.parameters import unfitted_copy
from ternplug.fitting.api import fit
from ternplug.host import Host, load_host
from ternplug.model.describe import summary_text
from ternplug.model.ensemble import Task
from ternplug.reading.request import FitArguments, Request
from ternplug.reading.roles import Roles
from ternplug.support.progress import progress_bar
from ternplug.tree.settings import Arity

if TYPE_CHECKING:
    from ternplug.cli.scheduler import RemoteSheet

# Under names that both hosts know.
STANDARD_PARAMETERS = {"n_estimators": 2000, "learning_rate": 0.08, "early_stopping_rounds": 100}


class TrainingRows(NamedTuple):
    X: pd.DataFrame
    y: reading.Target
    task: Task
    ignored: Sequence[str] = ()  # by the config


def run_compare(
    data: Path | None,
    file: FileOptions,
    training: TrainingOptions,
    protocol: dict[str, Any],
    time: str | None,
    test: Path | None,
    json_path: Path | None,
    html_path: Path | None,
) -> None:
    """`protocol` holds arguments of `compare`."""
    check_outputs([json_path, html_path], [data, test, training.config])
    host, named = load_host(training.host), _roles(training, time)
    parameters = _read_parameters(training, STANDARD_PARAMETERS if data else demo.PARAMETERS)
    if data is None:
        described = training.target, training.cat, training.task, named, test
        if any(described) or file != FileOptions():
            raise ValueError("options that describe a file were given, but no DATA")
        rows, notes = TrainingRows(*demo.generate_loans(), "classification"), [demo.NOTICE]
    else:
        sheet = read_sheet(data, file)
        protocol |= _read_roles(sheet, named)
        rows = _read_training_rows(sheet, training, parameters, list(named.values()))
        notes = list(sheet.notes)
    X = rows.X
    if test is not None:
        test_sheet = read_sheet(test, file)
        notes += [f"In the test set: {note}" for note in test_sheet.notes]
        # The test rows need these too, so they go as columns of both tables.
        needed = ("offset", "groups") if rows.task == "ranking" else ("offset",)
        shared = {role: name for role, name in named.items() if role in needed}
        _refuse_unclear_marks(test_sheet, rows, sheet.notation)
        X_test, y_test = _read_like(test_sheet, rows, list(shared.values()))
        for role, values in _read_roles(test_sheet, shared).items():
            X, X_test[shared[role]] = X.assign(**{shared[role]: protocol[role]}), values
        protocol |= {"test": (X_test, y_test), **shared}
    estimator = _new_estimator(host, rows.task, parameters)
    print(*notes, reading.describe(*rows), sep="\n", end="\n\n", flush=True)

    comparison = compare(
        estimator,
        X,
        rows.y,
        mode=training.mode.value,
        missing_values=file.missing_words,
        **protocol,
    )
    print(comparison)
    for path, write in ((json_path, comparison.to_json), (html_path, comparison.to_html)):
        if path is not None:
            write(path)


def run_fit(
    data: Path,
    file: FileOptions,
    training: TrainingOptions,
    arity: Arity,
    holdout: float | None,
    time_limit: float | None,
    scheduler: str | None,
    output: Path,
) -> None:
    check_outputs([output], [data, training.config])
    given: dict[str, Any] = {"arity": arity, "mode": training.mode.value, "time_limit": time_limit}
    options = Options(**given, missing_values=file.missing_words)
    host, parameters = load_host(training.host), _read_parameters(training, STANDARD_PARAMETERS)
    has_folds = options.mode == "best"  # they decide when to stop, and have their own bar
    stops = parameters.get("early_stopping_rounds") and not has_folds
    if stops and holdout is None:
        options = replace(options, holdout=STOP_SHARE)
    with ExitStack() as stack:
        remote = None
        if scheduler is None:
            sheet = read_sheet(data, file)
            n_rows = len(sheet.cells)
        else:
            from ternplug.cli.scheduler import open_remotely

            remote = stack.enter_context(open_remotely(scheduler, data, file))
            sheet, n_rows = remote.sample()
        named = _roles(training)
        roles = _read_roles(sheet, named)
        rows = _read_training_rows(sheet, training, parameters, list(named.values()))
        estimator = _new_estimator(host, rows.task, parameters)
        print(*sheet.notes, reading.describe(*rows), sep="\n", end="\n\n", flush=True)

        values = {"X": rows.X, "y": rows.y, **roles}
        if remote is not None:
            values = _on_workers(remote, rows, named, values)
        X, y = values.pop("X"), values.pop("y")
        arguments = FitArguments.of(estimator, X, y, roles=Roles(**values), holdout=holdout or None)
        bar = stack.enter_context(progress_bar("preparing", not has_folds))

        def on_stage(done: int, most: int) -> bool:
            bar.show(f"{done:,} of at most {most:,} trees", done, most)
            return False

        result = fit(Request(host, arguments, options, None if has_folds else on_stage))
    trained = estimator_of(FittedModel.of(result), unfitted_copy(estimator), given)
    save_estimator(trained, output, sheet.notation)
    if n_held := n_rows - result.n_rows:
        is_timed = host.read_fit_call(estimator, rows.X, rows.y).is_in_time_order
        which = "latest" if is_timed else "other"
        role = "were only measured" if has_folds else "decided when to stop"
        print(f"Trained on {result.n_rows:,} rows; the {which} {n_held:,} {role}.")
    print(summary_text(result.ensemble))


def _on_workers(
    remote: "RemoteSheet", rows: TrainingRows, named: Mapping[str, str], sample: Mapping[str, Any]
) -> dict[str, Any]:
    """Each of a fit's arguments as a Dask collection, whose files are read as the sample was."""
    targets, columns = list(pd.DataFrame(rows.y)), reading.columns_of(rows.X, rows.ignored)
    words = reading.text_classes(rows.y)
    readers = {
        "X": partial(_features_of, columns, [*targets, *named.values()]),
        "y": partial(_target_of, targets, rows.task, words),
        **{r: partial(reading.read_plain, name=name, option=f"--{r}") for r, name in named.items()},
    }
    return {name: remote.lazily(read, sample[name]) for name, read in readers.items()}


def _features_of(columns: Sequence[Column], others: Sequence[str], sheet: Sheet) -> pd.DataFrame:
    """With categories sorted, so that their order does not depend on the files."""
    X = reading.read_features(sheet, columns, True, (), others)
    for name, values in X.select_dtypes("category").items():
        if not values.cat.ordered:
            X[name] = values.cat.reorder_categories(values.cat.categories.sort_values())
    return X


def _target_of(
    names: Sequence[str], task: Task, words: Sequence[str], sheet: Sheet
) -> reading.Target:
    return reading.read_target(sheet, names, task, words)[0]


def _roles(training: TrainingOptions, time: str | None = None) -> dict[str, str]:
    """The columns that are neither features nor targets, by `compare`'s names for them."""
    roles = {"time": time, "groups": training.groups, "offset": training.offset}
    return {role: name for role, name in roles.items() if name}


def _read_roles(sheet: Sheet, named: Mapping[str, str]) -> dict[str, pd.Series]:
    return {role: reading.read_plain(sheet, name, f"--{role}") for role, name in named.items()}


def _read_training_rows(
    sheet: Sheet,
    training: TrainingOptions,
    parameters: Mapping[str, Any],
    others: Sequence[str] = (),
) -> TrainingRows:
    host, targets = load_host(training.host), sheet.listed(training.target, "--target")
    if not targets:
        raise ValueError("name the column to predict with --target")
    asked: Task | None = None if training.task is None else training.task.value
    y, task = reading.read_target(sheet, targets, asked or host.task_of_loss(parameters))
    if task == "ranking" and not training.groups:
        raise ValueError("ranking needs the column of queries; name it with --groups")
    others = [*targets, *others]
    names = [name for name in sheet.kept() if name not in others]
    # A config may list categorical columns too. Read as numbers first, long ids would merge.
    call = host.read_fit_call(_new_estimator(host, task, parameters), sheet.cells[names], y)
    listed, ignored = (
        [name for at, name in enumerate(names) if name in in_config or at in in_config]
        for in_config in (list(call.train.categorical), list(call.ignored))
    )
    listed += sheet.listed(training.cat, "--cat")
    rows = TrainingRows(reading.type_features(sheet, listed, others, ignored), y, task, ignored)
    _refuse_unclear_marks(sheet, rows, Notation())
    reading.refuse_totals(sheet, rows.X, y)
    return rows


def _refuse_unclear_marks(sheet: Sheet, rows: TrainingRows, trained: Notation) -> None:
    numeric = [name for name in rows.X.select_dtypes("number") if name not in rows.ignored]
    with_checked_marks(sheet, [*numeric, *pd.DataFrame(rows.y)], sheet.options, trained)


def _read_like(
    sheet: Sheet, rows: TrainingRows, others: Sequence[str]
) -> tuple[pd.DataFrame, reading.Target]:
    targets = list(pd.DataFrame(rows.y))
    y, _ = reading.read_target(sheet, targets, rows.task)
    columns = reading.columns_of(rows.X, rows.ignored)
    X = reading.read_features(sheet, columns, True, (), [*targets, *others])
    reading.refuse_totals(sheet, X, y)
    return X, y


def _read_parameters(training: TrainingOptions, default: dict[str, Any]) -> dict[str, Any]:
    if (path := training.config) is None:
        return {} if training.mode == "best" else default  # which would bind every member
    try:
        parameters = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read the config {path}: {error}") from None
    if not isinstance(parameters, dict):
        raise ValueError(f'the config {path} must be a JSON object, such as {{"max_depth": 6}}')
    return parameters


def _new_estimator(host: Host, task: Task, parameters: Mapping[str, Any]) -> Any:
    try:
        return host.new_estimator(task, parameters)
    except TypeError as error:
        raise ValueError(f"in the config: {error}") from None
