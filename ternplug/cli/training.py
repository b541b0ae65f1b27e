"""The commands that train from a host config: `compare` and `fit`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ternplug import fitting
from ternplug.boosting.options import Options
from ternplug.cli import demo, reading
from ternplug.cli.options import FileOptions, TrainingOptions
from ternplug.cli.output import check_outputs, save_estimator
from ternplug.cli.sheets import Sheet, read_sheet
from ternplug.comparison.api import compare
from ternplug.comparison.stopping import STOP_SHARE
from ternplug.estimators import from_ensemble
from ternplug.host import Host, load_host
from ternplug.model.describe import summary_text
from ternplug.model.ensemble import Task
from ternplug.progress import progress_bar
from ternplug.roles import ON_OFFSET
from ternplug.tree.settings import Arity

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
    output: Path,
) -> None:
    check_outputs([output], [data, training.config])
    options = Options(arity=arity, mode=training.mode.value, time_limit=time_limit)
    host, parameters = load_host(training.host), _read_parameters(training, STANDARD_PARAMETERS)
    has_folds = options.mode == "best"  # they decide when to stop, and have their own bar
    sheet = read_sheet(data, file)
    named = _roles(training)
    roles = _read_roles(sheet, named)
    rows = _read_training_rows(sheet, training, parameters, list(named.values()))
    estimator = _new_estimator(host, rows.task, parameters)
    print(*sheet.notes, reading.describe(*rows), sep="\n", end="\n\n", flush=True)

    call = host.read_fit_call(estimator, rows.X, rows.y)
    stops = parameters.get("early_stopping_rounds") and not has_folds
    if holdout is None and not call.holdout and stops:
        holdout = STOP_SHARE
    train = replace(call.train, baseline=roles.get("offset"))
    call = replace(call, train=train, holdout=holdout or call.holdout)
    with progress_bar("preparing", not has_folds) as bar:

        def on_stage(done: int, most: int) -> bool:
            bar.show(f"{done:,} of at most {most:,} trees", done, most)
            return False

        ensemble, plan = fitting.fit(
            host,
            call,
            options,
            file.missing_words,
            groups=roles.get("groups"),
            on_stage=None if has_folds else on_stage,
        )
    plan = plan.noting(ON_OFFSET) if training.offset else plan
    save_estimator(from_ensemble(ensemble, estimator, options=options, plan=plan), output)
    n_trained = len(plan.targets.values)
    if n_held := len(rows.y) - n_trained:
        which = "latest" if call.is_in_time_order else "other"
        role = "were only measured" if has_folds else "decided when to stop"
        print(f"Trained on {n_trained:,} rows; the {which} {n_held:,} {role}.")
    print(summary_text(ensemble))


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
    return TrainingRows(reading.type_features(sheet, listed, others, ignored), y, task, ignored)


def _read_like(
    sheet: Sheet, rows: TrainingRows, others: Sequence[str]
) -> tuple[pd.DataFrame, reading.Target]:
    targets = list(pd.DataFrame(rows.y))
    y, _ = reading.read_target(sheet, targets, rows.task)
    columns = reading.columns_of(rows.X, rows.ignored)
    return reading.read_features(sheet, columns, True, (), [*targets, *others]), y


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
