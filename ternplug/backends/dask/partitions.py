"""Rows in the user's own partitions, each of which knows its place in the whole table."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from distributed import Future

from ternplug.arrays import Floats, Ints, Mask, as_plain_array
from ternplug.backends.dask.tasks import Cluster
from ternplug.compute.kernels import lean_kernel


class Place(NamedTuple):
    """Where a partition, or any other run of rows, lies in the whole table.

    `sampled` holds the positions, within the run, of its rows that are in the client's sample.
    `in_sample` says where those rows are in the sample.
    """

    number: int
    first_row: int
    n_rows: int
    sampled: Ints
    in_sample: slice

    @property
    def positions(self) -> Ints:
        return np.arange(self.first_row, self.first_row + self.n_rows)


@dataclass(frozen=True, eq=False)
class Partitions:
    """A table on the workers, as one future for each partition.

    `starts` holds the first row of each partition, and then the number of rows. `sampled` holds the
    ascending positions of the rows in the client's sample.
    """

    cluster: Cluster
    futures: Sequence[Future]
    starts: Ints
    sampled: Ints

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    @property
    def is_sample_whole(self) -> bool:
        return len(self.sampled) == self.n_rows

    def places(self) -> Iterator[Place]:
        for number, (start, stop) in enumerate(pairwise(self.starts)):
            yield self.place(number, start, stop)

    def place(self, number: int, start: int, stop: int) -> Place:
        """Return the place of the rows from `start` to `stop`, which need not be a partition."""
        first, end = self.sampled.searchsorted([start, stop]).tolist()
        return Place(
            number=number,
            first_row=int(start),
            n_rows=int(stop - start),
            sampled=self.sampled[first:end] - start,
            in_sample=slice(first, end),
        )

    def between(self, start: int, stop: int) -> tuple[list[Future], list[slice]]:
        """Return the partitions that hold these rows, and the slice of the rows in each."""
        first, last = self.starts.searchsorted(start, "right") - 1, self.starts.searchsorted(stop)
        offsets = self.starts[first:last].tolist()
        cuts = [slice(max(start - offset, 0), stop - offset) for offset in offsets]
        return list(self.futures[int(first) : int(last)]), cuts

    def map(self, function: Callable[..., Any], *inputs: Future | Sequence[Future]) -> list[Future]:
        """Submit `function(place, partition, *inputs)` for each partition.

        An input is either one future for all the partitions, or a list with a future for each.
        """
        return [
            self.cluster.submit(
                partial(function, place),
                future,
                *(each if isinstance(each, Future) else each[place.number] for each in inputs),
            )
            for place, future in zip(self.places(), self.futures, strict=True)
        ]

    def mapped(self, function: Callable[..., Any], *inputs: Future | Sequence[Future]) -> Self:
        """Return the results of `map` as partitions of the same rows."""
        return replace(self, futures=self.map(function, *inputs))

    def split(self, held_out: Ints, share: float, seed: int) -> list[Self]:
        """Return the rows that are kept and those held out. Each partition must have a `take`.

        `held_out` holds positions in the sample. Any other row is held out with a chance of
        `share`.
        """
        is_held_out = np.zeros(len(self.sampled), np.bool_)
        is_held_out[held_out] = True
        rule = self.cluster.constant(_HoldoutRule(is_held_out, share, seed))
        return [self._side(rule, is_held_out=False), self._side(rule, is_held_out=True)]

    def _side(self, rule: Future, is_held_out: bool) -> Self:
        """Return one side of a split, without the partitions that have no row on that side."""
        found = self.cluster.gather(self.map(partial(_measure_side, is_held_out), rule))
        starts = np.cumsum([0, *(n_rows for n_rows, _ in found)])
        sampled = [start + within for start, (_, within) in zip(starts, found, strict=False)]
        futures = self.map(partial(_take_side, is_held_out), rule)
        kept = [future for future, (n_rows, _) in zip(futures, found, strict=True) if n_rows]
        return type(self)(self.cluster, kept, np.unique(starts), np.concatenate(sampled))


def draws(keys: Ints, seed: int) -> Floats:
    """Return a uniform number from 0 to 1 for each key, which is the same on any worker."""
    salt = pd.util.hash_array(np.array([seed % 2**64], np.uint64))
    return (pd.util.hash_array(keys.view(np.uint64) + salt) >> np.uint64(11)) * 2.0**-53


class Unit(NamedTuple):
    """A fixed-point format, in which numbers are whole multiples of `size`.

    Their sums are exact, so no grouping of the rows changes them. Numbers beyond `largest`, in
    either direction, are clipped.
    """

    largest: float
    size: float

    @classmethod
    def of(cls, largest: float, n_rows: int) -> Self:
        """Return the power of two that suits sums of `n_rows` numbers of up to `largest`."""
        # A sum stays within 2**62 units, and the unit stays clear of underflow.
        _, exponent = math.frexp(largest * n_rows)
        return cls(largest, size=math.ldexp(1.0, max(exponent - 62, -1000)))

    def sum_by(self, codes: Ints, values: Floats, n_codes: int) -> Ints:
        """Return the sum of the values with each code, in units."""
        sums = np.zeros(n_codes, np.int64)
        _add_in_units(codes, as_plain_array(values, float), self.largest, 1 / self.size, sums)
        return sums


@lean_kernel
def _add_in_units(codes: Ints, values: Floats, largest: float, per_unit: float, sums: Ints) -> None:
    """Add each of `values (rows,)`, clipped and rounded to whole units, to its code's `sums`."""
    for row in range(len(codes)):
        sums[codes[row]] += np.int64(np.rint(min(max(values[row], -largest), largest) * per_unit))


class _HoldoutRule(NamedTuple):
    """The rule that holds out rows: by `is_held_out` within the sample, and by chance elsewhere."""

    is_held_out: Mask
    share: float
    seed: int

    def held_out_in(self, place: Place) -> Mask:
        is_held_out = draws(place.positions, self.seed) < self.share
        is_held_out[place.sampled] = self.is_held_out[place.in_sample]
        return is_held_out


def _measure_side(is_held_out: bool, place: Place, _: Any, rule: _HoldoutRule) -> tuple[int, Ints]:
    """Return a partition's number of rows on one side, and the sampled rows' positions there."""
    is_taken = rule.held_out_in(place) == is_held_out
    return int(is_taken.sum()), (is_taken.cumsum() - 1)[place.sampled[is_taken[place.sampled]]]


def _take_side(is_held_out: bool, place: Place, partition: Any, rule: _HoldoutRule) -> Any:
    return partition.take(np.flatnonzero(rule.held_out_in(place) == is_held_out))
