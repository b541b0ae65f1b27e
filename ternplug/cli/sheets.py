"""A file as named columns of cells. What the cells mean is decided in `columns`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ternplug.arrays import Mask
from ternplug.cli.delimited import DelimitedFile
from ternplug.cli.options import FileOptions
from ternplug.cli.parquet import is_parquet, list_files, read_files
from ternplug.data.columns import some_of
from ternplug.data.notation import Notation

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_QUOTE_HINT = "use --no-quotes if its unclosed quote is an ordinary character"
_HEADER_HINT = (
    "use --skip-rows if lines are above the header, --no-header if there is none, --sep or --sheet"
)


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    options: FileOptions
    cells: pd.DataFrame  # text, but for Parquet's typed columns; indexed by data row, from 1
    notes: tuple[str, ...]  # what was left out
    separator: str | None = None  # of delimited text

    @property
    def notation(self) -> Notation:
        told = self.options
        return Notation(told.decimal_mark, told.thousands, told.text_encoding, self.separator)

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


def read_sheet(path: Path, options: FileOptions, keeps_empty_rows: bool = False) -> Sheet:
    """A row without any value has nothing to teach, but is owed a prediction."""
    # The start of a text file is read more than once, which a pipe would not survive.
    if not (path.is_file() or path.is_dir()):
        raise ValueError(f"cannot read {path}: {'not a' if path.exists() else 'no such'} file")
    _check_marks(options)
    cells, separator, notes = _read(path, options)
    if not is_parquet(path):
        cells = _named(path, cells, options, notes)
        if not keeps_empty_rows and (is_blank := _blank_rows(cells)).any():
            notes.insert(0, f"Empty rows skipped: {is_blank.sum():,}.")
            cells = cells[~is_blank]
    if cells.empty:
        raise ValueError(f"{path} has no rows")
    if repeated := [name for name, count in Counter(cells.columns).items() if count > 1]:
        raise ValueError(f"{path} has several columns named {some_of(repeated)}; {_HEADER_HINT}")
    return Sheet(path, options, cells.set_axis(range(1, len(cells) + 1)), tuple(notes), separator)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def _check_marks(options: FileOptions) -> None:
    if len(options.decimal_mark) != 1 or len(options.thousands or " ") != 1:
        raise ValueError("--decimal and --thousands take one character each")
    if options.decimal_mark == options.thousands:
        raise ValueError(f"--thousands and --decimal are both {options.thousands!r}")


def _read(path: Path, options: FileOptions) -> tuple[pd.DataFrame, str | None, list[str]]:
    """The cells, their separator if they have one, and notes."""
    with reading_errors(path, options):
        if is_parquet(path):
            return read_files(list_files(path, options), path.is_dir()), None, []
        if is_workbook(path):
            return _read_workbook(path, options), None, []
        return DelimitedFile(path, options).read()


@contextmanager
def reading_errors(path: Path, options: FileOptions) -> Iterator[None]:
    """Whatever a reader raises, in words that name the file."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.text_encoding} text; give its --encoding, such as utf-8, "
            "cp1252 or utf-16"
        ) from None
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} has no rows") from None
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        cure = _QUOTE_HINT if "inside string" in cause else _HEADER_HINT
        raise ValueError(f"cannot read {path}: {cause}; mend that line, or {cure}") from None
    except Exception as error:  # each format and compression has its own for a damaged file
        raise ValueError(f"cannot read {path}: {error}") from error


def _read_workbook(path: Path, options: FileOptions) -> pd.DataFrame:
    def as_text(cell: object) -> str:
        if isinstance(cell, float):
            return "" if pd.isna(cell) else repr(cell).replace(".", options.decimal_mark)
        return str(cell)

    return pd.read_excel(
        path,
        sheet_name=options.sheet or 0,
        header=None,
        dtype=object,
        na_filter=False,
        skiprows=options.skip_rows,
    ).map(as_text)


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
    header = int(_blank_rows(cells).argmin())
    names, rows = cells.iloc[header].str.strip(), cells.iloc[header + 1 :]
    for position in names.index[names == ""]:
        if _is_blank(rows[position]).all():
            continue
        if position > 0:
            raise ValueError(f"column {position + 1} of {path} has no name; {_HEADER_HINT}")
        notes.append("Left out the first column, which has no name: it is taken for row numbers.")
    return rows.loc[:, names != ""].set_axis(names[names != ""].tolist(), axis=1)
