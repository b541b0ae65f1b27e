"""Writing a table of predictions as CSV, Parquet or a workbook, with users' text kept as text."""

import math
import re
import sys
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl.cell import WriteOnlyCell

from ternplug.cli.parquet import PARQUET_SUFFIXES
from ternplug.cli.sheets import Sheet, is_workbook
from ternplug.data.columns import some_of
from ternplug.errors import warn
from ternplug.model.wording import printable
from ternplug.support.files import atomic_write

_MAX_SHEET_ROWS, _MAX_CELL_CHARACTERS = 1_048_576, 32_767
# A workbook spells these characters, and any underscore that could be taken for such a spelling.
_UNFIT_FOR_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")


def as_text(label: object) -> str:
    """Return a label as text, after an apostrophe if a spreadsheet would run it as a formula."""
    text = str(label)
    is_formula = text.lstrip().startswith(tuple("=+-@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text.strip(" ")) else text


class CsvStyle(NamedTuple):
    """The marks and the encoding of a CSV file to write."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"

    @classmethod
    def like(cls, sheet: Sheet) -> Self:
        """Return the style that whatever wrote this sheet will read."""
        decimal = sheet.decimal_mark
        is_shown = sheet.options.given_decimal or any(
            each.decimal for each in sheet.formats.values()
        )
        if not is_shown and sheet.trained and sheet.separator == sheet.trained.separator:
            decimal = sheet.trained.decimal
        separator = sheet.separator or (";" if decimal == "," else ",")
        # A spreadsheet that does not write plain UTF-8 reads it only after a byte-order mark.
        return cls(
            separator, decimal, "utf-8" if sheet.options.text_encoding == "utf-8" else "utf-8-sig"
        )


def check_suffix(output: Path | None) -> None:
    if output is not None and is_workbook(output) and output.suffix.lower() != ".xlsx":
        raise ValueError(f"cannot write {output}: a workbook is written as .xlsx")


def write_table(
    parts: Iterable[pd.DataFrame], output: Path | None, style: CsvStyle, kept: Container[str]
) -> None:
    """Write the parts as one table, by the suffix of `output`, or as CSV to standard output."""
    if output is None:
        _write_csv(parts, sys.stdout, style, kept, printable if sys.stdout.isatty() else str)
        return
    suffix = output.suffix.lower()
    with atomic_write(output) as temporary:
        if suffix in PARQUET_SUFFIXES:
            _write_parquet(parts, temporary)
        elif suffix == ".xlsx":
            _write_workbook(parts, temporary)
        else:
            _write_csv(
                parts,
                temporary,
                style._replace(separator="\t") if suffix == ".tsv" else style,
                kept,
                str,
            )


def _write_csv(
    parts: Iterable[pd.DataFrame],
    target: Any,
    style: CsvStyle,
    kept: Container[str],
    spell: Callable[[Any], str],
) -> None:
    def written(name: str, cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in "iuf":
            return cells

        def text(cell: Any) -> str:
            return (
                repr(cell).replace(".", style.decimal) if isinstance(cell, float) else spell(cell)
            )

        plain = cells.astype(object).map(text, na_action="ignore").fillna("")
        safe = plain.map(as_text)
        if name in kept and (n_marked := (safe != plain).sum()):
            # Such ids will not match those in other tables.
            warn(
                f"{n_marked:,} value(s) in column {name!r} got a leading apostrophe, so that a "
                "spreadsheet does not run them as formulas"
            )
        return safe

    for number, part in enumerate(parts):
        pd.DataFrame({name: written(name, cells) for name, cells in part.items()}).to_csv(
            target,
            mode="a",
            header=number == 0 and [as_text(spell(name)) for name in part],
            index=False,
            lineterminator="\n",
            sep=style.separator,
            decimal=style.decimal,
            encoding=style.encoding,
        )


def _write_parquet(parts: Iterable[pd.DataFrame], path: Path) -> None:
    with ExitStack() as stack:
        writer = None
        for part in parts:
            # A reason's value is a number in one row and a label in the next.
            mixed = [name for name in part if re.fullmatch(r"(reason|value|band)_\d+", name)]
            table = pa.Table.from_pandas(
                part.astype(dict.fromkeys(mixed, "string")), preserve_index=False
            )
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))


def _write_workbook(parts: Iterable[pd.DataFrame], path: Path) -> None:
    table = pd.concat(parts)
    if len(table) >= _MAX_SHEET_ROWS:
        raise ValueError(
            f"a workbook holds {_MAX_SHEET_ROWS - 1:,} rows, not {len(table):,}; write .csv or "
            ".parquet"
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")

    def cell(value: Any) -> Any:
        # A workbook's numbers have 15 digits, so a longer id goes in as text.
        is_exact = isinstance(value, int) and abs(value) < 10**15
        if value is None or is_exact or (isinstance(value, float) and math.isfinite(value)):
            return value
        text = _UNFIT_FOR_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        if len(text) > _MAX_CELL_CHARACTERS:
            raise ValueError(
                f"a workbook's cell cannot hold {some_of([value])}; write .csv or .parquet"
            )
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"  # Otherwise a leading "=" would make it a formula.
        return made

    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    for row in (list(table), *rows):
        sheet.append(list(map(cell, row)))
    workbook.save(path)
