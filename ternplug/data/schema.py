"""What a model knows of its columns, and the rules by which a table is read for it."""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.codes import Spellings
from ternplug.data.date_parts import DatePart
from ternplug.data.notation import Notation
from ternplug.data.tuning import DEFAULT_UNSEEN_BASIS
from ternplug.support.caching import cached_property


@dataclass(frozen=True, eq=False)
class Column:
    """The facts that a model keeps about one input column."""

    name: str
    is_categorical: bool
    had_missing: bool
    # The labels are those of training, as in `Categories` but without the missing one. They are
    # empty where they are unknown: a model imported from CatBoost holds only keys.
    labels: tuple[str, ...] = ()
    # Categories that came as whole numbers keep their dtype, for a host that tells 2 from "2".
    integer_type: str | None = None
    # Some of `labels` may have been in no training row.
    unused_labels: tuple[str, ...] = ()
    # This share of new rows is expected to have an unseen category. None means that it is unknown.
    unseen_share: float | None = None
    # The column's many gaps may have been zeros, as `ternplug.data.left_out` explains.
    lacks_zeros: bool = False
    # An ignored column is never read, need not be there, and is missing in every row.
    is_ignored: bool = False
    # `unseen_share` was estimated from this many rows, or groups.
    unseen_basis: int = DEFAULT_UNSEEN_BASIS
    # A user's column of dates is its first part. The other parts follow all the user's columns.
    date_part: DatePart | None = None

    @cached_property
    def seen_labels(self) -> frozenset[str]:
        return frozenset(self.labels).difference(self.unused_labels)

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.labels)


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a model, and the rules by which a table is read for it."""

    columns: tuple[Column, ...]
    # The key function is named as in `ternplug.data.keys.KEY_FUNCTIONS`.
    key_function: str
    # Columns without names are called "0", "1" and so on, and are matched by position.
    is_named: bool
    missing_values: tuple[str | float, ...] = ()
    # Unless a table is read as the host reads it, the entries that a scipy matrix leaves out are
    # zeros, and codes are recognised without their leading zeros.
    reads_as_host: bool = True
    # Zeros score as missing values in a model that was trained on sparse rows, if the host takes
    # their zeros for missing.
    zero_is_missing: bool = False
    notation: Notation = Notation()  # noqa: RUF009

    @cached_property
    def markers(self) -> tuple[str | float, ...]:
        """All the values that are read as missing."""
        return (*self.missing_values, 0) if self.zero_is_missing else self.missing_values

    @cached_property
    def lacks_zeros(self) -> bool:
        return any(column.lacks_zeros for column in self.columns)

    @property
    def absent_is_zero(self) -> bool:
        """True if an entry that a scipy matrix leaves out is zero, whatever it is to the host."""
        return not (self.reads_as_host or self.lacks_zeros)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        """For each column, the position of the one that stands for the user's column behind it."""
        numbered = enumerate(self.columns)
        return tuple(at if c.date_part is None else c.date_part.source for at, c in numbered)

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that the user gives, which are all but the further parts of dates."""
        return tuple(c for at, c in enumerate(self.columns) if self.sources[at] == at)

    @cached_property
    def input_numbers(self) -> tuple[int, ...]:
        """For each column, the position in `inputs` of the one that it is read from."""
        number_of = {source: number for number, source in enumerate(dict.fromkeys(self.sources))}
        return tuple(number_of[source] for source in self.sources)

    def by_input(self, values: Floats) -> Floats:
        """Return values `(..., columns)` summed into `(..., inputs)`.

        Any entries after those of the columns, such as SHAP's expected value, stay at the end.
        """
        if len(self.inputs) == len(self.columns):
            return values
        own, further = np.split(values, [len(self.columns)], axis=-1)
        sums = np.zeros((*values.shape[:-1], len(self.inputs)))
        np.add.at(sums.T, list(self.input_numbers), own.T)
        return np.concatenate([sums, further], axis=-1)

    def part_name(self, position: int) -> str:
        """Return a column's name, which for elapsed time also says that it is only that part."""
        column = self.columns[position]
        is_elapsed = column.date_part is not None and column.date_part.name == "elapsed"
        return f"{column.name}.elapsed" if is_elapsed else column.name

    @cached_property
    def has_dates(self) -> bool:
        return any(column.date_part for column in self.columns)

    @cached_property
    def has_categories(self) -> bool:
        return any(column.is_categorical for column in self.columns)
