"""Merging a term's neighbouring bands, where they differ by less than a band's price.

The loss is taken as a parabola about the model: a cell with the mass `H`, which is the sum of its
rows' hessians, costs `H d²` if its effect is `d` away from the best.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.kernels import kernel
from ternplug.model.bands import Bands, NumberBands
from ternplug.model.terms import Term


class CellSums(NamedTuple):
    """Three tables of a term's shape."""

    masses: Floats
    # This is the mass times the best effect.
    moments: Floats
    n_rows: Floats

    def merged(self, dimension: int, new_band: Ints) -> Self:
        """Return the sums after each band of one axis has become its `new_band`."""

        def added(values: Floats) -> Floats:
            values = values.swapaxes(0, dimension)
            sums = np.zeros((new_band.max() + 1, *values.shape[1:]))
            np.add.at(sums, new_band, values)
            return sums.swapaxes(0, dimension)

        return type(self)(*map(added, self))

    @property
    def best_effects(self) -> Floats:
        return self.moments / self.masses

    @property
    def gain(self) -> float:
        """How much the best effects lower the cost, against one effect for all cells."""
        whole = self.moments.sum() ** 2 / self.masses.sum()
        return float((self.moments * self.best_effects).sum() - whole)


def cell_sums(term: Term, cells: Ints, hessians: Floats) -> CellSums:
    """Return sums whose best effects are the term's own, even in cells that have no rows."""
    masses = term.sum_by_cell(cells, hessians) + 1e-9 * hessians.mean()
    return CellSums(masses, masses * term.effects, term.sum_by_cell(cells[hessians > 0]))


class Merger(NamedTuple):
    """The band that each band of each axis becomes."""

    new_bands: tuple[Ints, ...]

    @classmethod
    def best(cls, axes: Sequence[Bands], sums: CellSums, price: float, min_rows: int) -> Self:
        """Return the merger with the least cost and price, one axis at a time.

        Each cell of two ordered bands keeps at least `min_rows`, if that can be done.
        """
        new_bands = [np.arange(axis.n_bands) for axis in axes]
        n_ordered = [axis.n_ordered for axis in axes]
        # With two axes, the first merges among a few broad bands of the second, and then again.
        if len(axes) == 2 and min_rows > 1:
            new_bands[1] = _halved(axes[1], sums.n_rows.sum(axis=0))
            n_ordered[1] = int(new_bands[1][axes[1].n_ordered - 1]) + 1
        for dimension in (0, 1, 0) if len(axes) == 2 else (0,):
            own, axis = sums, axes[dimension]
            if len(axes) == 2:
                own = sums.merged(1 - dimension, new_bands[1 - dimension])
            masses, moments, n_rows = (
                np.ascontiguousarray(
                    each.swapaxes(0, dimension).reshape(axis.n_bands, -1)[: axis.n_ordered]
                )
                for each in own
            )
            counted = n_rows[:, : n_ordered[1 - dimension] if len(axes) == 2 else 1].copy()
            bands = _segment(masses, moments, counted, price * masses.shape[1], float(min_rows))
            n_ordered[dimension] = int(bands[-1]) + 1
            others = n_ordered[dimension] + np.arange(axis.n_bands - axis.n_ordered)
            new_bands[dimension] = np.append(bands, others)
        return cls(tuple(new_bands))

    def sums_of(self, sums: CellSums) -> CellSums:
        for dimension, new_band in enumerate(self.new_bands):
            sums = sums.merged(dimension, new_band)
        return sums

    def term_of(self, axes: Sequence[Bands], sums: CellSums) -> Term:
        """Return the merged term, with the best effects."""
        merged = (axis.merged(new) for axis, new in zip(axes, self.new_bands, strict=True))
        return Term(tuple(merged), self.sums_of(sums).best_effects)

    def spread(self, effects: Floats) -> Floats:
        """Return a merged term's effects in the cells of the original."""
        return effects[np.ix_(*self.new_bands)]


def compacted(term: Term, sums: CellSums, price: float) -> Term:
    """Return the term with its like neighbours merged. Every ordered band then has rows."""
    min_rows = 1 if len(term.axes) == 1 else 0
    return Merger.best(term.axes, sums, price, min_rows).term_of(term.axes, sums)


def without_empty_bands(term: Term, sums: CellSums) -> Term:
    """Return the term in which missing or unseen values, if no row had them, share a band.

    That is the band of the median or, for categories, the one of the nearest effect.
    """
    new_bands = []
    for dimension, axis in enumerate(term.axes):
        masses, moments, n_rows = (
            each.swapaxes(0, dimension).reshape(axis.n_bands, -1).sum(axis=1) for each in sums
        )
        is_kept = (n_rows > 0) | (np.arange(axis.n_bands) < axis.n_ordered)
        new_band, effects = is_kept.cumsum() - 1, moments / masses
        for band in np.flatnonzero(~is_kept):
            if isinstance(axis, NumberBands):
                new_band[band] = n_rows.cumsum().searchsorted(n_rows.sum() / 2)
            else:
                new_band[band] = np.abs(effects[: axis.n_ordered] - effects[band]).argmin()
        new_bands.append(new_band)
    return Merger(tuple(new_bands)).term_of(term.axes, sums)


def _halved(axis: Bands, n_rows: Floats) -> Ints:
    ordered = n_rows[: axis.n_ordered]
    bands = np.unique(ordered.cumsum() - ordered / 2 > ordered.sum() / 2, return_inverse=True)[1]
    return np.append(bands, bands[-1] + 1 + np.arange(axis.n_bands - axis.n_ordered))


@kernel
def _segment(
    masses: Floats, moments: Floats, n_rows: Floats, price: float, min_rows: float
) -> Ints:
    """Return the new band `(bands,)` of each band, by dynamic programming.

    `masses` and `moments` are `(bands, cells)`. The new bands maximise `Σ moment² / mass` over
    their cells, less `price` for each. Each has `min_rows` in every column of `n_rows (bands, k)`,
    unless there is only one.
    """
    n_bands, n_cells = masses.shape
    best, first = np.zeros(n_bands + 1), np.zeros(n_bands + 1, np.int64)
    sums = np.empty((3, n_cells))
    for end in range(1, n_bands + 1):
        best[end] = -np.inf
        for cell in range(n_cells):
            sums[0, cell] = sums[1, cell] = sums[2, cell] = 0.0
        for start in range(end - 1, -1, -1):
            value = best[start] - price
            for cell in range(n_cells):
                sums[0, cell] += masses[start, cell]
                sums[1, cell] += moments[start, cell]
                value += sums[1, cell] * sums[1, cell] / sums[0, cell]
            for cell in range(n_rows.shape[1]):
                sums[2, cell] += n_rows[start, cell]
                value = value if sums[2, cell] >= min_rows else -np.inf
            if value > best[end]:
                best[end], first[end] = value, start
    # The bands are found from the last back, so they are numbered downwards at first.
    bands, end, number = np.empty(n_bands, np.int64), n_bands, 0
    while end:
        for band in range(first[end], end):
            bands[band] = number
        end, number = int(first[end]), number - 1
    for band in range(n_bands):
        bands[band] -= number + 1
    return bands
