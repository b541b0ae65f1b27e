"""A file as named columns of cells. What the cells mean is decided in `columns`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from ternplug.arrays import Mask
from ternplug.cli.delimited import DelimitedFile
from ternplug.cli.header import count_title_rows
from ternplug.cli.numbers import NumberTexts
from ternplug.cli.options import FileOptions
from ternplug.cli.parquet import is_parquet, list_files, read_files
from ternplug.cli.tuning import (
    ENCODING_CHECK_CELLS,
    HEADER_SEARCH_LINES,
    MARK_SAMPLE_ROWS,
    MAX_LISTED_COLUMNS,
    MAX_QUOTED_CHARACTERS,
)
from ternplug.data.columns import some_of
from ternplug.data.notation import Notation, NumberFormat
from ternplug.support.caching import cached_property

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_QUOTE_HINT = "use --no-quotes if its unclosed quote is an ordinary character"
_HEADER_HINT = (
    "use --skip-rows if lines are above the header, --no-header if there is none, --sep or --sheet"
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's cells, and the options with which they were read.

    The cells are text, except in Parquet's typed columns, and are indexed by data row, from 1.
    `notes` tell the user what was left out or inferred. Only delimited text has a `separator`.
    """

    path: Path
    options: FileOptions
    cells: pd.DataFrame
    notes: list[str]
    separator: str | None = None
    # In these columns a workbook held numbers as such, so their text has a known decimal mark.
    with_stored_numbers: frozenset[str] = frozenset()
    # This is the notation of the file that a model was trained on, if the rows are for one.
    trained: Notation | None = None
    # Each column of text that has been read as numbers is noted here.
    formats: dict[str, NumberFormat] = field(default_factory=dict)

    @property
    def decimal_mark(self) -> str:
        """The decimal mark that the user gave, or else that of most columns read so far."""
        marks = [each.decimal for each in self.formats.values() if each.decimal]
        return self.options.decimal or self.options.given_decimal or max(".,", key=marks.count)

    @cached_property
    def proven_marks(self) -> set[str]:
        """The decimal marks that the file's columns of numbers prove, in their first rows."""
        proven = set()
        for name in set(self.kept()).difference(self.with_stored_numbers):
            cells = self.cells[name].iloc[:MARK_SAMPLE_ROWS]
            if infer_dtype(cells) == "string":
                labels = cells.dropna().str.strip().unique().tolist()
                texts = NumberTexts(pa.array(labels, pa.large_string()))
                for mark in ".,":
                    if texts.proofs[mark].any() and texts.is_number(mark).mean() > 0.5:
                        proven.add(mark)
        return proven

    def trained_format(self, name: str) -> NumberFormat | None:
        return self._trained_formats.get(name)

    @cached_property
    def _trained_formats(self) -> dict[str, NumberFormat]:
        return {each.column: each for each in self.trained.numbers} if self.trained else {}

    @property
    def notation(self) -> Notation:
        """How the file is written, as far as it has been read."""
        options, decimal = self.options, self.decimal_mark
        return Notation(
            decimal=decimal,
            thousands=options.thousands,
            # A later file with a byte-order mark says so itself.
            encoding="utf-8" if self.is_unicode else options.text_encoding,
            separator=self.separator,
            date_order=options.date_order.value if options.date_order else None,
            numbers=tuple(
                each._replace(decimal=each.decimal or decimal) for each in self.formats.values()
            ),
        )

    @property
    def is_unicode(self) -> bool:
        return self.options.text_encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")

    def require(self, names: Iterable[str], purpose: str) -> None:
        """Raise an error unless the sheet has these columns. `purpose` goes into its message."""
        present = self.cells.columns.tolist()
        if not (absent := [name for name in names if name not in self.cells]):
            return
        shown = some_of(present, MAX_LISTED_COLUMNS)
        hint = f"Its columns are {shown}; if those are not names, {_HEADER_HINT}"
        if alike := [name for name in present if name.casefold() == absent[0].casefold()]:
            hint = f"It has {alike[0]!r}, but upper and lower case must match"
        raise ValueError(f"{self.path} has no column {some_of(absent)} {purpose}. {hint}")

    def listed(self, values: Iterable[str] | None, option: str) -> list[str]:
        """Return the columns that an option lists. A column's name may itself hold a comma."""
        lists = ([value] if value in self.cells else value.split(",") for value in values or ())
        names = [name.strip() for names in lists for name in names if name.strip()]
        self.require(names, f"for {option}")
        return names

    def kept(self) -> list[str]:
        """Return the names of the columns that `--drop` does not list."""
        dropped = set(self.listed(self.options.drop, "--drop"))
        return [name for name in self.cells if name not in dropped]


def read_sheet(
    path: Path,
    options: FileOptions,
    trained: Notation | None = None,
    keeps_empty_rows: bool = False,
) -> Sheet:
    """Read delimited text, a workbook or Parquet.

    Empty rows are skipped for training. Prediction sets `keeps_empty_rows`, since every row needs
    its line of output.
    """
    # The start of a text file is read more than once, which a pipe would not survive.
    if not (path.is_file() or path.is_dir()):
        raise ValueError(f"cannot read {path}: {'not a' if path.exists() else 'no such'} file")
    _check_marks(options)
    given, options = options, _with_encoding(path, options, trained)
    cells, separator, notes = _read(path, options)
    stored: frozenset[str] = frozenset()
    if not is_parquet(path):
        has_floats = cells.attrs.pop("has_floats", ())
        cells, positions = _with_header(path, cells, options, notes)
        stored = frozenset(
            name for name, at in zip(cells, positions, strict=True) if at in has_floats
        )
        if not keeps_empty_rows and (is_blank := _blank_rows(cells)).any():
            notes.insert(0, f"Empty rows skipped: {is_blank.sum():,}.")
            cells = cells[~is_blank]
    if cells.empty:
        raise ValueError(f"{path} has no rows")
    if repeated := [name for name, count in Counter(cells.columns).items() if count > 1]:
        raise ValueError(f"{path} has several columns named {some_of(repeated)}; {_HEADER_HINT}")
    cells = cells.set_axis(range(1, len(cells) + 1))
    sheet = Sheet(path, options, cells, notes, separator, stored, trained)
    if given.encoding is None and trained and options.encoding == trained.encoding:
        _refuse_garbled_text(sheet)
    return sheet


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def _with_encoding(path: Path, options: FileOptions, trained: Notation | None) -> FileOptions:
    """Return the options with the encoding that a byte-order mark declares, or else the model's."""
    if options.encoding or is_parquet(path) or is_workbook(path):
        return options
    with path.open("rb") as file:
        declared = json.detect_encoding(file.read(4))
    return replace(
        options, encoding=trained.encoding if trained and declared == "utf-8" else declared
    )


def _check_marks(options: FileOptions) -> None:
    if len(options.decimal_mark) != 1 or len(options.thousands or " ") != 1:
        raise ValueError("--decimal and --thousands take one character each")
    if options.decimal_mark == options.thousands:
        raise ValueError(f"--thousands and --decimal are both {options.thousands!r}")


def _read(path: Path, options: FileOptions) -> tuple[pd.DataFrame, str | None, list[str]]:
    """Return the cells, their separator if they have one, and notes on what was left out."""
    with reading_errors(path, options):
        if is_parquet(path):
            return read_files(list_files(path, options), path.is_dir()), None, []
        if is_workbook(path):
            return _read_workbook(path, options)
        return DelimitedFile(path, options).read()


@contextmanager
def reading_errors(path: Path, options: FileOptions) -> Iterator[None]:
    """Turn whatever a reader raises into a `ValueError` that names the file."""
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
        remedy = _QUOTE_HINT if "inside string" in cause else _HEADER_HINT
        raise ValueError(f"cannot read {path}: {cause}; mend that line, or {remedy}") from None
    except Exception as error:  # Each format and compression has its own error for a damaged file.
        raise ValueError(f"cannot read {path}: {error}") from error


def _read_workbook(path: Path, options: FileOptions) -> tuple[pd.DataFrame, None, list[str]]:
    """Return a sheet's cells as text. Their `attrs` list the columns that held floats."""

    def as_text(cell: object) -> str:
        if isinstance(cell, float):
            return "" if pd.isna(cell) else repr(cell).replace(".", options.decimal_mark)
        return str(cell)

    stored = pd.read_excel(
        path,
        sheet_name=options.sheet or 0,
        header=None,
        dtype=object,
        na_filter=False,
        skiprows=options.skip_rows,
    )
    cells, n_titles = stored.map(as_text), 0
    if not (options.no_header or options.skip_rows):
        n_titles = count_title_rows(cells[:HEADER_SEARCH_LINES].to_numpy().tolist())
    cells = cells[n_titles:]
    cells.attrs["has_floats"] = {at for at, own in stored.items() if float in set(map(type, own))}
    return cells, None, [f"Lines skipped above the header: {n_titles}."] * bool(n_titles)


def _is_blank(cells: pd.Series) -> Mask:
    return (cells.str.strip() == "").to_numpy(np.bool_)


def _blank_rows(cells: pd.DataFrame) -> Mask:
    is_blank = np.ones(len(cells), np.bool_)
    for _, column in cells.items():
        is_blank[is_blank] = _is_blank(column[is_blank])
    return is_blank


def _with_header(
    path: Path, cells: pd.DataFrame, options: FileOptions, notes: list[str]
) -> tuple[pd.DataFrame, pd.Index]:
    """Return the rows below the first that is not blank, named by it, and the columns' positions.

    A column without a name is left out if it is empty, or if it is the first. The latter adds to
    `notes`.
    """
    if options.no_header or cells.empty:
        return cells.rename(columns=str), cells.columns
    header = int(_blank_rows(cells).argmin())
    names, rows = cells.iloc[header].str.strip(), cells.iloc[header + 1 :]
    for position in names.index[names == ""]:
        if _is_blank(rows[position]).all():
            continue
        if position > 0:
            raise ValueError(f"column {position + 1} of {path} has no name; {_HEADER_HINT}")
        notes.append("Left out the first column, which has no name: it is taken for row numbers.")
    return rows.loc[:, names != ""].set_axis(names[names != ""].tolist(), axis=1), names.index[
        names != ""
    ]


def _refuse_garbled_text(sheet: Sheet) -> None:
    """Raise an error if the sheet seems to be UTF-8 that was read in the model's encoding.

    An encoding such as cp1252 decodes any file without an error, so the text itself must be
    checked.
    """
    encoding = sheet.options.text_encoding
    if sheet.separator is None or encoding == Notation.encoding:
        return
    columns = [sheet.cells.columns.to_series(), *(cells for _, cells in sheet.cells.items())]
    samples = (
        cells[cells.str.contains(r"[^\x00-\x7f]")][:ENCODING_CHECK_CELLS] for cells in columns
    )
    text = "\n".join(cell for sample in samples for cell in sample)
    as_utf8 = text.encode(encoding).decode("utf-8-sig", errors="replace")
    if as_utf8 != text and "\N{REPLACEMENT CHARACTER}" not in as_utf8 and "\0" not in as_utf8:
        raise ValueError(
            f"the model was trained on {encoding} text, but read so, {sheet.path} has "
            f"{text.splitlines()[0][:MAX_QUOTED_CHARACTERS]!r}; give its --encoding, such as utf-8"
        )
