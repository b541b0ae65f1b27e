"""Bands that read no labels, with cuts at the roundest places that give the same bands."""

import numpy as np

from ternplug.arrays import Floats, Numbers
from ternplug.data.table import Categories, Table
from ternplug.model.bands import Bands, CategoryBands, MissingSide, NumberBands
from ternplug.model.tuning import CUT_SAMPLE_ROWS

_LARGEST = float(np.finfo(np.float32).max)
# Round numbers are multiples of 5, 1, 0.5, 0.1 and so on, times a value's order of magnitude.
_FACTORS = np.tile([5, 1], 7)[:, None]
_DIVISORS = 10.0 ** np.arange(7).repeat(2)[:, None]


def quantile_cuts(values: Numbers, n_bands: int) -> Numbers:
    """Return cuts that part all distinct values or, if there are too many, their quantiles."""
    values = np.sort(values[np.isfinite(values)])
    distinct = np.unique(values)
    below = distinct[:-1]
    if len(distinct) > n_bands:
        at_quantiles = values[len(values) * np.arange(1, n_bands) // n_bands]
        # A common value, such as 0, is parted from its neighbours on both sides.
        common = at_quantiles[1:][np.diff(at_quantiles) == 0]
        before_common = distinct[(distinct.searchsorted(common) - 1).clip(min=0)]
        below = np.intersect1d(below, np.append(at_quantiles, before_common))
    return roundest(below, distinct[distinct.searchsorted(below, "right")])


def roundest(low: Numbers, high: Numbers) -> Numbers:
    """Return the number with the fewest digits in each range `[low, high)`."""
    candidates = np.vstack([round_numbers_near((low.astype(np.float64) + high) / 2), low])
    fits = (low <= candidates) & (candidates < high)
    fits[-1] = True
    return candidates[fits.argmax(axis=0), np.arange(len(low))]


def round_numbers_near(values: Floats) -> Numbers:
    """Return `(candidates, values)`: round numbers on both sides of each, the roundest first."""
    magnitudes = 10.0 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-30)))
    steps = magnitudes * _FACTORS / _DIVISORS
    nearer = np.round(values / steps)
    multiples = np.stack([nearer, nearer + np.sign(values / steps - nearer)], axis=1)
    found = (multiples * steps[:, None]).clip(-_LARGEST, _LARGEST).astype(np.float32)
    # Adding 0 turns -0 into 0.
    return np.vstack([np.zeros(len(values), np.float32), *found]) + np.float32(0)


def coarse_bands(table: Table, column: int, n_bands: int, side: MissingSide = "apart") -> Bands:
    """Return bands that read no labels: quantiles, or the commonest categories and the rest."""
    values, had_missing = table.columns[column], table.schema.columns[column].had_missing
    if not isinstance(values, Categories):
        numbers = table.sampled_numbers(column, table.sampled_rows(CUT_SAMPLE_ROWS))
        cuts, known = quantile_cuts(numbers, n_bands), numbers[~np.isnan(numbers)]
        missing_band = (
            len(cuts) + 1 if had_missing or not len(known) else (cuts < np.median(known)).sum()
        )
        return NumberBands(column, cuts, int(missing_band), side)
    counts = values.counts() * (values.keys != values.missing_key)
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    bands = np.arange(len(ranked)).clip(max=n_bands - 1)
    n_ordered, keys = min(max(len(ranked), 1), n_bands), values.keys[ranked]
    if had_missing:
        keys, bands = np.append(keys, values.missing_key), np.append(bands, n_ordered)
    keys, firsts = np.unique(keys, return_index=True)
    unseen_band = n_ordered - 1 if len(ranked) > n_bands else 0
    return CategoryBands(column, keys, bands[firsts], unseen_band, n_ordered)
