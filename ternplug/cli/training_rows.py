"""Reading a file to train on: its target, its features, and the columns that have a role."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ternplug.cli import reading
from ternplug.cli.date_order import with_date_order
from ternplug.cli.options import TrainingOptions
from ternplug.cli.problems import Problems
from ternplug.cli.sheets import Sheet
from ternplug.host import Host, load_host
from ternplug.model.ensemble import Task

# Each role has the name of `compare`'s argument, and its option.
ROLE_OPTIONS = {
    "time": "--time",
    "groups": "--groups",
    "offset": "--offset",
    "sample_weight": "--weight",
}


class TrainingRows(NamedTuple):
    """A file's typed features and target, with the names of the columns that the config ignores."""

    X: pd.DataFrame
    y: reading.Target
    task: Task
    ignored: Sequence[str] = ()


def role_columns_of(training: TrainingOptions) -> dict[str, str]:
    """Return the names of the columns that have a role, keyed by `compare`'s arguments."""
    roles = {
        "time": training.time,
        "groups": training.groups,
        "offset": training.offset,
        "sample_weight": training.weight,
    }
    return {role: name for role, name in roles.items() if name}


def with_dates_settled(
    sheet: Sheet, training: TrainingOptions, unread: Sequence[str] = ()
) -> Sheet:
    """Return the sheet with the order of its dates, as far as training will read them."""
    as_text = {
        *sheet.listed(training.cat, "--cat"),
        *(training.target or ()),
        training.groups,
        *unread,
    }
    names = [name for name in sheet.kept() if name not in as_text] + [training.time or ""]
    columns = (cells for cells in reading.cells_of(sheet, names) if cells.holds_dates())
    return with_date_order(sheet, columns)


def read_roles(sheet: Sheet, role_columns: Mapping[str, str]) -> dict[str, pd.Series]:
    return {
        role: reading.read_plain(sheet, name, ROLE_OPTIONS[role])
        for role, name in role_columns.items()
    }


def read_like(
    sheet: Sheet, rows: TrainingRows, others: Sequence[str]
) -> tuple[pd.DataFrame, reading.Target]:
    """Read a test file's features and target with the types of the training rows."""
    targets = list(pd.DataFrame(rows.y))
    y, _ = reading.read_target(sheet, targets, rows.task)
    columns = reading.columns_of(rows.X, rows.ignored)
    X = reading.read_features(sheet, columns, is_named=True, markers=(), others=[*targets, *others])
    reading.refuse_totals(sheet, X, y)
    return X, y


def new_estimator(host: Host, task: Task, parameters: Mapping[str, Any]) -> Any:
    try:
        return host.new_estimator(task, parameters)
    except TypeError as error:
        raise ValueError(f"in the config: {error}") from None


def read_training_file(
    sheet: Sheet, training: TrainingOptions, parameters: Mapping[str, Any]
) -> tuple[Sheet, TrainingRows, dict[str, pd.Series]]:
    """Return the sheet as it was read, its rows, and the values of each role.

    Whatever is wrong with one column is noted, and the others are still read.
    """
    host, columns, roles = load_host(training.host), role_columns_of(training), dict[str, Any]()
    if not training.target:
        raise ValueError("name the column to predict with --target")
    targets, cat = sheet.listed(training.target, "--target"), sheet.listed(training.cat, "--cat")
    asked: Task | None = None if training.task is None else training.task.value
    task = asked or host.task_of_loss(parameters)
    if task == "ranking" and not training.groups:
        raise ValueError("ranking needs the column of queries; name it with --groups")
    # Dates that give the time are a feature too, as in Python.
    dated = [c.name for c in reading.cells_of(sheet, [training.time or ""]) if c.holds_dates()]
    others = [*targets, *(name for name in columns.values() if name not in dated)]
    names = [name for name in sheet.kept() if name not in others]
    listed, ignored = list[str](), list[str]()

    with Problems() as problems:
        with problems.noting():
            y, task = reading.read_target(sheet, targets, task)
            # A config may list categorical columns too. Read as numbers first, long ids would
            # merge.
            call = host.read_fit_call(new_estimator(host, task, parameters), sheet.cells[names], y)
            listed, ignored = (
                [name for at, name in enumerate(names) if name in in_config or at in in_config]
                for in_config in (list(call.train.categorical), list(call.ignored))
            )
        with problems.noting():
            sheet = with_dates_settled(sheet, training, [*listed, *ignored])
        for role, name in columns.items():
            with problems.noting():
                roles |= read_roles(sheet, {role: name})
        X = reading.type_features(sheet, [*listed, *cat], others, ignored)
    reading.refuse_totals(sheet, X, y)
    return sheet, TrainingRows(X, y, task, ignored), roles
