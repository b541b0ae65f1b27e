"""Reading a sheet as features and a target.

For training, the columns' types are inferred. For a trained model, they are the model's own.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ternplug.cli.columns import Cells
from ternplug.cli.parquet import is_parquet
from ternplug.cli.problems import Problems
from ternplug.cli.sheets import Sheet
from ternplug.cli.tuning import (
    MAX_CLASSES,
    MAX_LABEL_CHARACTERS,
    MAX_LISTED_VALUES,
    MAX_NUMBERED_CLASSES,
    TOTALS_MIN_VALUES,
    TOTALS_TOLERANCE,
)
from ternplug.data.columns import Markers, some_of, to_float32
from ternplug.data.dates import choose_parts, holds_dates
from ternplug.data.schema import Column
from ternplug.model.ensemble import Task
from ternplug.model.wording import printable
from ternplug.support.text_tables import table

Target: TypeAlias = pd.Series | pd.DataFrame


def type_features(
    sheet: Sheet, listed: Sequence[str], others: Sequence[str], ignored: Sequence[str] = ()
) -> pd.DataFrame:
    """Return every column but the dropped ones and `others`, as numbers, dates or categories.

    The `listed` columns are categories, and the types of the rest are inferred. An ignored column
    is left empty. It keeps its place, since a config may list columns by position.
    """

    def read(name: str) -> Any:
        cells = Cells(sheet, name)
        if name in ignored:
            return _empty(len(sheet.cells), name in listed or cells.holds_words())
        if name not in listed and cells.holds_dates():
            return cells.dates()
        column = Column(name, name in listed or cells.is_categorical(), had_missing=False)
        return _read(cells, column, sheet.options.missing_words)

    names = [name for name in sheet.kept() if name not in others]
    if set(names) <= set(ignored):
        raise ValueError(f"{sheet.path} has no columns left to learn from")
    return _frame({name: partial(read, name) for name in names})


def _frame(readers: Mapping[str, Callable[[], Any]]) -> pd.DataFrame:
    """Read each column, and raise the problems of all together."""
    columns = {}
    with Problems() as problems:
        for name, read in readers.items():
            with problems.noting():
                columns[name] = read()
    return pd.DataFrame(columns)


def columns_of(features: pd.DataFrame, ignored: Sequence[str] = ()) -> list[Column]:
    """Describe typed features as a model would, so that other files can be read like them."""
    columns: list[Column] = []
    for name, values in features.items():
        is_categorical = values.dtype == "category"
        labels = tuple(values.cat.categories) if is_categorical else ()
        column = Column(name, is_categorical, had_missing=False, labels=labels)
        if not is_categorical and holds_dates(values):
            first_part = next(iter(choose_parts(values.dropna()[:1], len(columns), name)))
            column = replace(column, date_part=first_part)
        columns.append(replace(column, is_ignored=name in ignored))
    return columns


def read_features(
    sheet: Sheet, columns: Sequence[Column], is_named: bool, markers: Markers, others: Sequence[str]
) -> pd.DataFrame:
    """Return the columns that a model needs, each read as it was in training.

    `others` names the sheet's columns that are not features.
    """
    sources = find_sources(sheet, columns, is_named, others)
    markers = (*markers, *sheet.options.missing_words)

    def read(column: Column, source: str) -> Any:
        if column.is_ignored:
            return _empty(len(sheet.cells), column.is_categorical)
        return _read(Cells(sheet, source, markers), column, markers)

    return _frame({c.name: partial(read, c, s) for c, s in zip(columns, sources, strict=True)})


def find_sources(
    sheet: Sheet, columns: Sequence[Column], is_named: bool, others: Sequence[str]
) -> list[str]:
    """Return the sheet's name for each of a model's columns, matched by name or by position."""
    sources = [column.name for column in columns]
    present = [name for name in sheet.kept() if name not in others]
    if not is_named or (sheet.options.no_header and len(present) == len(columns)):
        if len(present) != len(columns):
            raise ValueError(
                f"the model's {len(columns)} columns go by position, but {sheet.path} has "
                f"{len(present)}; leave the others out with --drop"
            )
        sources = present
    needed = [source for source, c in zip(sources, columns, strict=True) if not c.is_ignored]
    sheet.require(needed, "that the model needs")
    if lost := set(needed).difference(present):
        raise ValueError(f"the model needs {some_of(sorted(lost))} as a feature")
    if not (is_named or sheet.options.no_header or is_parquet(sheet.path)):
        _refuse_row_as_header(sheet, sources, columns)
    return sources


def _refuse_row_as_header(sheet: Sheet, names: Sequence[str], columns: Sequence[Column]) -> None:
    """Raise an error if the header looks like a row of numbers.

    Where columns are matched by position any names would do, so a first row could be lost as names.
    """
    is_numbered = all(name in map(str, (at, at + 1)) for at, name in enumerate(names))
    numeric = [n for n, column in zip(names, columns, strict=True) if not column.is_categorical]
    cells = Cells(replace(sheet, cells=pd.DataFrame({"names": numeric}, dtype=object)), "names")
    if numeric and cells.is_all_numbers() and not is_numbered:
        raise ValueError(
            f"the first line of {sheet.path} looks like a row, not like names: {some_of(names)}; "
            "use --no-header, and --skip-rows 1 too if they are names"
        )


def _empty(n_rows: int, is_categorical: bool) -> Any:
    if is_categorical:
        return pd.Categorical.from_codes(np.full(n_rows, -1), pd.Index([], dtype=object))
    return np.full(n_rows, np.nan, np.float32)


def _read(cells: Cells, column: Column, markers: Markers) -> Any:
    if column.is_categorical:
        return cells.categories(column.labels)
    if column.date_part is not None:
        return cells.dates(are_durations=column.date_part.name == "seconds")
    return to_float32(cells.numbers(), markers)


def read_target(
    sheet: Sheet, names: Sequence[str], task: Task | None, known_classes: Sequence[str] = ()
) -> tuple[Target, Task]:
    """Return the target, and the task, which is inferred unless it is given.

    Several targets are numbers, or labels if all are 0 or 1. The loss decides later whether they
    may have missing values. `known_classes` are the `text_classes` of other rows of the same table.
    If there are any, these rows' classes are text too, even if they look like numbers.
    """
    if len(set(names)) < len(names):
        raise ValueError(f"--target lists a column twice: {some_of(names)}")
    if len(names) == 1:
        return _read_one_target(sheet, names[0], task, known_classes)
    frame = pd.DataFrame({name: _cells(sheet, name, "--target").numbers() for name in names})
    return frame, task or ("classification" if frame.isin([0, 1]).all(axis=None) else "regression")


def text_classes(target: Target) -> list[str]:
    """Return the classes if they were read as text, and otherwise an empty list."""
    is_text = isinstance(target, pd.Series) and target.dtype.kind == "O"
    return target.unique().tolist() if is_text else []


def _read_one_target(
    sheet: Sheet, name: str, task: Task | None, known_classes: Sequence[str]
) -> tuple[pd.Series, Task]:
    cells = _cells(sheet, name, "--target")
    if task is None:
        task = "classification" if _has_classes(cells) else "regression"
    read = _labels(cells, known_classes) if task == "classification" else cells.numbers()
    values = pd.Series(read, name=name)
    _refuse_missing(cells, values, "the target")
    if task == "classification" and values.nunique() > MAX_CLASSES:
        raise ValueError(
            f"the target {name!r} has {values.nunique():,} classes; the limit is {MAX_CLASSES:,}"
        )
    return values, task


def read_plain(sheet: Sheet, name: str, option: str, markers: Markers = ()) -> pd.Series:
    """Read the column that `option` names, which is neither a feature nor a target.

    Offsets and weights are numbers, groups are text, and times may be either, or dates. No value
    may be missing.
    """
    cells = _cells(sheet, name, option, markers)
    if option == "--time" and cells.holds_dates():
        values = cells.dates()
    elif option in ("--offset", "--weight") or (option == "--time" and cells.is_all_numbers()):
        values = pd.Series(cells.numbers())
    else:
        values = pd.Series(cells.categories().astype(object))
    _refuse_missing(cells, values, option)
    return values


def cells_of(sheet: Sheet, names: Iterable[str], markers: Markers = ()) -> Iterator[Cells]:
    """Yield the cells of those of these columns that the sheet has."""
    return (_cells(sheet, name, "", markers) for name in names if name in sheet.cells)


def _cells(sheet: Sheet, name: str, option: str, markers: Markers = ()) -> Cells:
    sheet.require([name], f"for {option}")
    return Cells(sheet, name, markers)


def _has_classes(cells: Cells) -> bool:
    if cells.is_categorical(remedy="if it holds classes, use --task classification"):
        return True
    distinct = pd.Series(cells.numbers()).dropna().unique()
    return len(distinct) <= MAX_NUMBERED_CLASSES and _are_whole(distinct)


def _labels(cells: Cells, known_classes: Sequence[str]) -> Any:
    """Return whole numbers as integers, and any other labels as they are written."""
    labels = cells.categories(known_classes)
    is_text = known_classes or labels.categories.str.match(r"0\d|[TtFf]").any()
    if cells.is_all_numbers() and not is_text:
        numbers = cells.numbers()
        if np.isnan(numbers).any():
            return numbers
        if _are_whole(numbers):
            return numbers.astype(np.int64)
    return labels.astype(object)


def _are_whole(numbers: Any) -> bool:
    """Return whether all the numbers are whole, and small enough to be exact in a float64."""
    return bool((np.abs(numbers) < 2**53).all() and not (numbers % 1).any())


def _refuse_missing(cells: Cells, values: pd.Series, role: str) -> None:
    if (is_missing := values.isna().to_numpy()).any():
        raise ValueError(
            f"{role} {cells.name!r} is missing (NaN) in {is_missing.sum():,} of {len(values):,} "
            f"rows, first in data row {cells.first_row(is_missing):,}; fill or remove those rows"
        )


def refuse_totals(sheet: Sheet, features: pd.DataFrame, target: Target) -> None:
    """Refuse a spreadsheet's last row of sums, which would be learnt as one enormous row."""
    for name, values in (*features.items(), *pd.DataFrame(target).items()):
        if values.dtype.kind not in "if":
            continue
        last = values.iloc[-1]
        above = values.iloc[:-1].dropna().to_numpy(np.float64)
        stands_out = (
            np.count_nonzero(above) >= TOTALS_MIN_VALUES and abs(last) > np.abs(above).max()
        )
        if (
            stands_out
            and np.isfinite(above).all()
            and math.isclose(last, above.sum(), rel_tol=TOTALS_TOLERANCE)
        ):
            raise ValueError(
                f"the last row of {sheet.path} holds totals: in column {name!r} it is the sum of "
                "the rows above; remove it"
            )


def describe(
    features: pd.DataFrame, target: Target, task: Task, ignored: Sequence[str] = ()
) -> str:
    """Return a table that shows the user how each column was read."""
    rows = [["column", "read as", "missing", "values"]]
    rows += [
        [printable(name), "ignored", "", ""] if name in ignored else _described(values)
        for name, values in features.items()
    ]
    for _, values in pd.DataFrame(target).items():
        shown = values.astype("category") if task == "classification" else values
        rows.append(_described(shown, role=f"target: {task}"))
    return table(rows, alignments="<<><")


def _described(values: pd.Series, role: str = "") -> list[str]:
    if values.dtype == "category":
        kind = "categories"
        labels = [str(label)[:MAX_LABEL_CHARACTERS] for label in values.value_counts().index]
        content = some_of(labels, MAX_LISTED_VALUES)
    elif holds_dates(values):
        known = values.dropna()
        kind = "dates"
        content = f"{known.min()} to {known.max()}".replace(" 00:00:00", "") if len(known) else ""
    else:
        kind = "numbers"
        content = f"{values.min():.7g} to {values.max():.7g}" if values.notna().any() else ""
    return [printable(values.name), role or kind, f"{values.isna().sum():,}", printable(content)]
