"""A file as named columns of cells. What the cells mean is decided in `columns`."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ternplug.arrays import Mask
from ternplug.cli.options import FileOptions
from ternplug.cli.parquet import is_parquet, list_files, read_files
from ternplug.data.columns import some_of
from ternplug.errors import warn

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_SEPARATORS = "\t;,|"  # in a tie the earlier wins: names hold commas more often than tabs
_LINES_PER_CHUNK = 50_000
_HEADER_HINT = (
    "use --skip-rows if lines are above the header, --no-header if there is none, --sep or --sheet"
)


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    options: FileOptions
    cells: pd.DataFrame  # text, but for Parquet's typed columns; indexed by data row, from 1
    notes: tuple[str, ...]  # what was left out

    def require(self, names: Iterable[str], purpose: str) -> None:
        present = self.cells.columns.tolist()
        if not (absent := [name for name in names if name not in self.cells]):
            return
        hint = f"Its columns are {some_of(present, 25)}; if those are not names, {_HEADER_HINT}"
        if alike := [name for name in present if name.casefold() == absent[0].casefold()]:
            hint = f"It has {alike[0]!r}, but upper and lower case must match"
        raise ValueError(f"{self.path} has no column {some_of(absent)} {purpose}. {hint}")

    def listed(self, values: Iterable[str] | None, option: str) -> list[str]:
        """The columns that an option lists. A name may itself hold a comma."""
        lists = ([value] if value in self.cells else value.split(",") for value in values or ())
        names = [name.strip() for names in lists for name in names if name.strip()]
        self.require(names, f"for {option}")
        return names

    def kept(self) -> list[str]:
        dropped = set(self.listed(self.options.drop, "--drop"))
        return [name for name in self.cells if name not in dropped]


def read_sheet(path: Path, options: FileOptions) -> Sheet:
    # The start of a text file is read more than once, which a pipe would not survive.
    if not (path.is_file() or path.is_dir()):
        raise ValueError(f"cannot read {path}: {'not a' if path.exists() else 'no such'} file")
    _check_marks(options)
    cells, notes = _read(path, options), []
    if not is_parquet(path):
        is_blank = _blank_rows(cells)
        if is_blank.any():
            notes.append(f"Empty rows skipped: {is_blank.sum():,}.")
        cells = _named(path, cells[~is_blank], options, notes)
    if cells.empty:
        raise ValueError(f"{path} has no rows")
    if repeated := [name for name, count in Counter(cells.columns).items() if count > 1]:
        raise ValueError(f"{path} has several columns named {some_of(repeated)}; {_HEADER_HINT}")
    return Sheet(path, options, cells.set_axis(range(1, len(cells) + 1)), tuple(notes))


def _check_marks(options: FileOptions) -> None:
    if len(options.decimal) != 1 or len(options.thousands or " ") != 1:
        raise ValueError("--decimal and --thousands take one character each")
    if options.decimal == options.thousands:
        raise ValueError(f"--thousands and --decimal are both {options.decimal!r}")


def _read(path: Path, options: FileOptions) -> pd.DataFrame:
    with reading_errors(path, options):
        if is_parquet(path):
            return read_files(list_files(path, options), path.is_dir())
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _read_workbook(path, options)
        return _read_text(path, options)


@contextmanager
def reading_errors(path: Path, options: FileOptions) -> Iterator[None]:
    """Whatever a reader raises, in words that name the file."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding} text; give its --encoding, such as cp1252 or utf-16"
        ) from None
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} has no rows") from None
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise ValueError(
            f"cannot read {path}: {cause}; mend that line, or {_HEADER_HINT}"
        ) from None
    except Exception as error:  # each format and compression has its own for a damaged file
        raise ValueError(f"cannot read {path}: {error}") from error


def _read_workbook(path: Path, options: FileOptions) -> pd.DataFrame:
    def as_text(cell: object) -> str:
        if isinstance(cell, float):
            return "" if pd.isna(cell) else repr(cell).replace(".", options.decimal)
        return str(cell)

    return pd.read_excel(
        path,
        sheet_name=options.sheet or 0,
        header=None,
        dtype=object,
        na_filter=False,
        skiprows=options.skip_rows,
    ).map(as_text)


def _read_text(path: Path, options: FileOptions) -> pd.DataFrame:
    read = partial(
        pd.read_csv,
        path,
        header=None,
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
        skiprows=options.skip_rows,
        encoding=options.encoding,
    )
    sep = "\t" if options.sep in (r"\t", "tab") else options.sep
    if sep is None:
        widths = {each: read(sep=each, nrows=1).shape[1] for each in _SEPARATORS}
        if max(widths.values()) == 1:
            # One column, or a title. Below a title some separator finds more, and the read fails.
            for each in _SEPARATORS:
                read(sep=each, nrows=3)
        sep = max(widths, key=widths.__getitem__)
    if len(sep) != 1:
        raise ValueError(f"--sep takes one character, or 'tab', not {sep!r}")
    cells = read(sep=sep)
    _warn_of_short_lines(path, options, sep, cells)
    return cells


def _warn_of_short_lines(path: Path, options: FileOptions, sep: str, cells: pd.DataFrame) -> None:
    """pandas pads them, and leaves no trace. A field lost midway shifts all that follow it."""
    width = cells.shape[1]
    while width > 1 and (cells[width - 1] == "").all():  # separators at the ends of lines
        width -= 1
    if not (cells[width - 1] == "").any():
        return
    lines = csv.reader(_lines(path, options.encoding), delimiter=sep, skipinitialspace=True)
    short = [
        lines.line_num
        for fields in islice(lines, options.skip_rows, None)
        if len(fields) < width and "".join(fields).strip("\ufeff \t")
    ]
    if short:
        warn(
            f"{path} has {len(short):,} line(s) with fewer than {width} fields, first line "
            f"{short[0]:,}; their last columns are read as missing"
        )


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line as one field, so that pandas unpacks and decodes the file as it did the cells."""
    with pd.read_csv(
        path,
        sep="\0",
        names=["line"],
        usecols=[0],
        dtype=object,
        na_filter=False,
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        encoding=encoding,
        chunksize=_LINES_PER_CHUNK,
    ) as chunks:
        for chunk in chunks:
            yield from chunk["line"]


def _is_blank(cells: pd.Series) -> Mask:
    return (cells.str.strip() == "").to_numpy(np.bool_)


def _blank_rows(cells: pd.DataFrame) -> Mask:
    is_blank = np.ones(len(cells), np.bool_)
    for _, column in cells.items():
        is_blank[is_blank] = _is_blank(column[is_blank])
    return is_blank


def _named(path: Path, cells: pd.DataFrame, options: FileOptions, notes: list[str]) -> pd.DataFrame:
    if options.no_header or cells.empty:
        return cells.rename(columns=str)
    names, rows = cells.iloc[0].str.strip(), cells.iloc[1:]
    for position in names.index[names == ""]:
        if _is_blank(rows[position]).all():
            continue
        if position > 0:
            raise ValueError(f"column {position + 1} of {path} has no name; {_HEADER_HINT}")
        notes.append("Left out the first column, which has no name: it is taken for row numbers.")
    return rows.loc[:, names != ""].set_axis(names[names != ""].tolist(), axis=1)
