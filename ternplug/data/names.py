"""Finding columns by name or by position."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from numbers import Integral

import pandas as pd

from ternplug.data.columns import some_of
from ternplug.data.schema import Schema
from ternplug.data.sources import Source
from ternplug.data.tuning import MAX_QUOTED_COLUMNS


def listed_positions(
    listed: Iterable[int | str], names: Sequence[str], parameter: str = "cat_features"
) -> set[int]:
    """Return the positions of the columns that a parameter lists by name or by position.

    A tuple is a name of several levels.
    """
    position_of = {name: position for position, name in enumerate(names)}
    positions = set()
    for column in [listed] if isinstance(listed, str | Integral) else listed:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if is_position and 0 <= int(column) < len(names):
            positions.add(int(column))
        elif isinstance(column, str | tuple) and str(column) in position_of:
            positions.add(position_of[str(column)])
        else:
            raise ValueError(
                f"{parameter} lists {column!r}, which is neither the name nor the position of "
                f"one of the {len(names)} columns of X ({some_of(names)})"
            )
    return positions


def match_columns(source: Source, schema: Schema) -> Sequence[int | None]:
    """Return the position in the source from which each of the schema's columns is read.

    An ignored column may be absent, and its position is then None.
    """
    names = source.names if schema.is_named and source.names else _as_numbered(source, schema)
    if names is None:
        if source.n_columns != len(schema.inputs):
            raise ValueError(
                f"X has {source.n_columns} features, but ternplug is expecting "
                f"{len(schema.inputs)} features as input, and without names they go by position"
            )
        return schema.input_numbers
    read_from = [schema.columns[at].name for at in schema.sources]
    pairs = zip(read_from, schema.columns, strict=True)
    wanted = dict.fromkeys(name for name, column in pairs if not column.is_ignored)
    position_of = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in position_of]:
        quoted = some_of(absent, MAX_QUOTED_COLUMNS)
        raise ValueError(f"X lacks columns that the model was trained on: {quoted}")
    refuse_repeats(names, wanted)
    return [position_of.get(name) for name in read_from]


def _as_numbered(source: Source, schema: Schema) -> Sequence[str] | None:
    """Return a frame's labels if they and the model's are 0, 1, 2 and so on, in another order."""
    if not isinstance(source.cells, pd.DataFrame) or not (schema.is_named or source.names):
        return None
    labels = list(map(str, source.cells.columns))
    return labels if sorted(labels) == sorted(column.name for column in schema.inputs) else None


def refuse_repeats(names: Sequence[str], wanted: Iterable[str]) -> None:
    """Refuse a table in which a wanted name is on several columns."""
    counts = Counter(names)
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise ValueError(f"X has duplicate column names: {some_of(repeated)}")


def unused_text(wanted: str, taken: Container[str]) -> str:
    """Return the text, with as many underscores after it as make it new."""
    while wanted in taken:
        wanted += "_"
    return wanted
