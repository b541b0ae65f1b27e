"""How the training rows were spread in each column, to compare later rows with."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Ints
from ternplug.data.table import Table
from ternplug.model.bands import Bands, NumberBands
from ternplug.model.cuts import coarse_bands
from ternplug.model.tuning import MAX_PROFILED_COLUMNS, PROFILE_BANDS, PROFILE_ROWS


class Profile(NamedTuple):
    """A column's bands, and the number of sampled training rows in each."""

    bands: Bands
    n_rows: Ints


def profiles_of(table: Table, used: Iterable[int]) -> tuple[Profile, ...]:
    """Return a profile of each column but dates, which always move on.

    Of a wide table, only some of the `used` columns get one.
    """
    described = table.schema.columns
    is_wide = len(described) > MAX_PROFILED_COLUMNS
    listed = dict.fromkeys(used) if is_wide else range(len(described))
    columns = [at for at in listed if not (described[at].is_ignored or described[at].date_part)]
    columns = sorted(columns[:MAX_PROFILED_COLUMNS])
    sample = table.dense_sample(PROFILE_ROWS, set(columns))
    axes = (_with_own_bands(coarse_bands(sample, column, PROFILE_BANDS)) for column in columns)
    return tuple(
        Profile(axis, np.bincount(axis.of(sample), minlength=axis.n_bands)) for axis in axes
    )


def _with_own_bands(axis: Bands) -> Bands:
    """Give missing numbers a band even if training had none, and keep only common categories."""
    if isinstance(axis, NumberBands):
        return replace(axis, missing_band=axis.n_ordered)
    if axis.n_ordered < PROFILE_BANDS:
        return replace(axis, unseen_band=axis.n_bands)
    is_named = axis.band_of_key != axis.n_ordered - 1
    keys, bands = axis.keys[is_named], axis.band_of_key[is_named]
    return replace(axis, keys=keys, band_of_key=bands, unseen_band=axis.n_ordered - 1)
