"""Reading a Parquet file, or a folder of them."""

import re
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from ternplug.cli.options import FileOptions
from ternplug.data.columns import some_of
from ternplug.errors import warn

PARQUET_SUFFIXES = (".parquet", ".pq")

_UNNAMED_INDEX = (None, "", "__null_dask_index__")


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def list_files(path: Path, options: FileOptions) -> list[str]:
    """Return the paths of the Parquet files in order of name, with part.2 before part.10.

    Raise an error unless all the files have the same columns.
    """
    if options.skip_rows or options.no_header:
        raise ValueError("--skip-rows and --no-header are not for Parquet")
    if not path.is_dir():
        return [str(path.absolute())]
    inside = (each.relative_to(path) for each in path.rglob("*") if each.is_file())
    # Parquet writers keep their metadata under names that begin with "." or "_".
    listed = [each for each in inside if not any(part[0] in "._" for part in each.parts)]
    names = sorted(
        (each for each in listed if each.suffix.lower() in PARQUET_SUFFIXES), key=_natural_order
    )
    if not names:
        raise ValueError(f"it is a folder without a file that ends in {PARQUET_SUFFIXES[0]}")
    if others := sorted(map(str, set(listed).difference(names))):
        warn(f"left out of {path}, since they are not Parquet: {some_of(others)}")
    columns = [set(pq.read_schema(path / name).names) for name in names]
    for name, own in zip(names, columns, strict=True):
        if unshared := sorted(own ^ columns[0]):
            raise ValueError(
                f"only one of {names[0]} and {name} has the column {some_of(unshared)}"
            )
    return [str((path / name).absolute()) for name in names]


def read_files(files: list[str], is_in_folder: bool) -> pd.DataFrame:
    """Read files as one frame. A subfolder with a name like `year=2024` adds that column."""
    # Nullable types keep long ids exact where some are missing.
    cells = pd.read_parquet(files if is_in_folder else files[0], dtype_backend="numpy_nullable")
    named = [name for name in cells.index.names if name not in _UNNAMED_INDEX and name not in cells]
    return (cells.reset_index(named) if named else cells).rename(columns=str)


def _natural_order(path: Path) -> list[str | int]:
    return [int(s) if at % 2 else s for at, s in enumerate(re.split(r"([0-9]+)", str(path)))]
