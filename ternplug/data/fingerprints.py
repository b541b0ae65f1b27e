"""Hashes of some training rows, by which those rows are known if they come again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Ints
from ternplug.data.table import Categories, Table
from ternplug.data.tuning import FINGERPRINT_COLUMNS, FINGERPRINT_ROWS, MAX_TRAINED_ON_SHARE


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The hashes of a sample of the training rows, and the number of all those rows."""

    hashes: NDArray[np.uint64]
    n_rows: int

    @classmethod
    def of(cls, table: Table, n_rows: int) -> Self:
        """`table` holds the `n_rows` training rows, or a sample of them."""
        return cls(_hashes(table, table.sampled_rows(FINGERPRINT_ROWS)), n_rows)

    def are_in(self, table: Table) -> bool:
        """Return whether many of the table's rows were trained on.

        A new row may equal a training row by chance, as often as training rows equal each other.
        """
        found = np.isin(_hashes(table, np.arange(table.n_rows)), self.hashes).sum()
        chance = pd.Series(self.hashes).duplicated(keep=False).mean()
        # If all were training rows, the sample would hold this many more of them.
        further = min(table.n_rows, self.n_rows) * len(self.hashes) / self.n_rows * (1 - chance)
        # The rate of chance is itself measured on the sample, and may be a few rows short.
        expected = table.n_rows * (chance + 3 / len(self.hashes) * bool(chance))
        noise = 4 * np.sqrt(expected * (1 + table.n_rows / len(self.hashes)))
        return bool(found > expected + noise + MAX_TRAINED_ON_SHARE * further)


def _hashes(table: Table, rows: Ints) -> NDArray[np.uint64]:
    """Return a hash of each of these rows. Of a wide table, only some columns are read."""
    read = [at for at, column in enumerate(table.schema.columns) if not column.is_ignored]
    hashes = np.zeros(len(rows), np.uint64)
    for at in read[:: len(read) // FINGERPRINT_COLUMNS + 1]:
        values = table.columns[at]
        if isinstance(values, Categories):
            cells = values.keys[values.codes[rows]]
        else:
            cells = np.nan_to_num(table.sampled_numbers(at, rows), nan=np.inf)
        hashes = pd.util.hash_array(hashes) ^ pd.util.hash_array(cells)
    return hashes
