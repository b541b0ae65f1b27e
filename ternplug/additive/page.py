"""The best model of a limited number of bands.

It is fitted to the full model's margins, which are less noisy than the targets. Every band has a
price. Each term in turn takes the bands that pay for themselves on what the others leave, and the
price rises until few enough remain. So a column that drops out hands its part to those like it.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ternplug.additive.fitted_terms import FittedTerms
from ternplug.additive.merging import CellSums, Merger, compacted, without_empty_bands
from ternplug.additive.rounding import RowAims, with_round_cuts
from ternplug.additive.shapes import shaped
from ternplug.additive.tuning import (
    FALLING_PRICE_FACTOR,
    FAR_PRICE_FACTOR,
    MIN_BAND_ROWS,
    MIN_BAND_SHARE,
    MIN_ROWS_PER_REFITTED_CATEGORY,
    N_FALLING_SWEEPS,
    N_REFIT_SWEEPS,
    NEAR_PRICE_FACTOR,
    ROUNDING_PRICE_SHARE,
    TERMS_PER_BAND,
)
from ternplug.arrays import Floats, Ints
from ternplug.model.bands import CategoryBands
from ternplug.model.terms import Term


def fit_page(full: FittedTerms, max_bands: int) -> FittedTerms:
    """Return a model of at most `max_bands` cells, with round cuts and newly fitted effects."""
    search = _PageSearch(full, max_bands)
    search.run()
    search.round_cuts()
    page = full.of_terms([each.term for each in search.kept], full.constant + search.constant)
    for _, number in product(range(N_REFIT_SWEEPS), range(len(page.terms))):
        page.step(number, 1.0 if _can_refit(page.terms[number], page.train.n_rows) else 0.0)
    # A shape may have left neighbours level.
    price, sums = 1e-9 * full.noise, map(page.sums_of, page.terms)
    return page.of_terms(
        [compacted(t, s, price) for t, s in zip(page.terms, sums, strict=True)], page.constant
    )


def _can_refit(term: Term, n_rows: int) -> bool:
    n_keys = max(len(axis.keys) if isinstance(axis, CategoryBands) else 0 for axis in term.axes)
    return n_keys * MIN_ROWS_PER_REFITTED_CATEGORY <= n_rows


@dataclass(eq=False)
class _PageTerm:
    """A term of the full model, and what the page has of it."""

    fine: Term
    cells: Ints
    sums: CellSums
    # The page's term, with the merger that made it, and its effects in the fine cells.
    term: Term
    merger: Merger | None
    effects: Floats

    @property
    def n_bands(self) -> int:
        return 0 if self.merger is None else self.term.effects.size


class _PageSearch:
    """The terms of a page, and the part of the full model's margins that they leave."""

    def __init__(self, full: FittedTerms, max_bands: int) -> None:
        self._full, self._max_bands, self._price = full, max_bands, 0.0
        self._table, self._hessians = full.train.rows.table, full.derivatives.hessian
        n_rows = np.count_nonzero(self._hessians)
        self._min_rows = int(min(np.clip(MIN_BAND_SHARE * n_rows, *MIN_BAND_ROWS), n_rows // 4))
        self._residuals, self.constant = np.zeros(self._table.n_rows), 0.0
        terms = [without_empty_bands(term, full.sums_of(term)) for term in full.terms]
        sums = list(map(full.sums_of, terms))
        gains = np.array([each.gain for each in sums])
        strongest = np.argsort(-gains, kind="stable")[: TERMS_PER_BAND * max_bands].tolist()
        for number in set(range(len(terms))).difference(strongest):
            self._residuals += terms[number].of(self._table)
        # The weakest terms go first, so that the strongest can take over their parts.
        self._candidates = [self._candidate(terms[at], sums[at]) for at in reversed(strongest)]

    @property
    def kept(self) -> list[_PageTerm]:
        kept = (each for each in self._candidates if each.merger is not None)
        return sorted(kept, key=lambda each: (len(each.term.axes), each.term.axes[0].column))

    @property
    def n_bands(self) -> int:
        return sum(each.n_bands for each in self._candidates)

    def run(self) -> None:
        total = sum(each.sums.gain for each in self._candidates)
        self._price = max(self._full.noise, 1e-12 * total)
        self._sweep(limit=math.inf)
        while self.n_bands > self._max_bands:
            is_far = self.n_bands > 1.5 * self._max_bands
            self._price *= FAR_PRICE_FACTOR if is_far else NEAR_PRICE_FACTOR
            self._sweep(limit=math.inf)
        highest = self._price
        for _ in range(N_FALLING_SWEEPS):
            self._sweep(limit=self._max_bands)
            if self.n_bands < self._max_bands:
                self._price = max(FALLING_PRICE_FACTOR * self._price, self._full.noise)
        self._price = highest

    def round_cuts(self) -> None:
        tolerance = max(self._full.noise, ROUNDING_PRICE_SHARE * self._price)
        for each in self.kept:
            for dimension in range(len(each.term.axes)):
                aims = self._residuals + each.term.of(self._table)
                rows = RowAims(self._table, aims, self._hessians)
                each.term = with_round_cuts(each.term, dimension, rows, tolerance, self._min_rows)
                self._residuals = aims - each.term.of(self._table)

    def _candidate(self, term: Term, sums: CellSums) -> _PageTerm:
        same = Merger(tuple(np.arange(axis.n_bands) for axis in term.axes))
        cells = term.cells(self._table)
        return _PageTerm(term, cells, sums, term, same, term.effects)

    def _sweep(self, limit: float) -> None:
        for each in self._candidates:
            mean = self._hessians @ self._residuals / self._hessians.sum()
            self._residuals -= mean
            self.constant += mean
            self._visit(each, limit - self.n_bands + each.n_bands)

    def _visit(self, each: _PageTerm, room: float) -> None:
        """Give a term its best bands at the present price, or keep its own if those lack room."""
        fine, masses = each.fine, each.sums.masses
        moments = masses * each.effects + fine.sum_by_cell(
            each.cells, self._hessians * self._residuals
        )
        aims = shaped(replace(fine, effects=moments / masses), masses, self._full.shapes)
        sums = each.sums._replace(moments=masses * aims.effects)
        best = Merger.best(fine.axes, sums, self._price, self._min_rows)
        merged = best.sums_of(sums)
        merger: Merger | None = best
        is_table = min(merged.masses.shape) > 1
        if not is_table or merged.gain <= self._price * merged.masses.size:
            merger = None
        elif merged.masses.size > room:
            merger = each.merger
        effects = np.zeros_like(masses)
        if merger is not None:
            each.term = merger.term_of(fine.axes, sums)
            effects = merger.spread(each.term.effects)
        self._residuals -= (effects - each.effects).ravel()[each.cells]
        each.merger, each.effects = merger, effects
