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

from ternplug.arrays import Floats, Ints, Mask
from ternplug.backends.dask.tasks import Cluster


class Place(NamedTuple):
    number: int
    first_row: int
    n_rows: int
    sampled: Ints  # the positions, within the partition, of its rows in the client's sample
    in_sample: slice  # where they are there

    @property
    def positions(self) -> Ints:
        return np.arange(self.first_row, self.first_row + self.n_rows)


@dataclass(frozen=True, eq=False)
class Partitions:
    cluster: Cluster
    futures: Sequence[Future]
    starts: Ints  # the first row of each, and then the end
    sampled: Ints  # ascending

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    @property
    def is_sample_whole(self) -> bool:
        return len(self.sampled) == self.n_rows

    def places(self) -> Iterator[Place]:
        return (self.place(number, *ends) for number, ends in enumerate(pairwise(self.starts)))

    def place(self, number: int, start: int, stop: int) -> Place:
        """Of any run of the rows."""
        own = slice(*self.sampled.searchsorted([start, stop]).tolist())
        return Place(number, int(start), int(stop - start), self.sampled[own] - start, own)

    def between(self, start: int, stop: int) -> tuple[list[Future], list[slice]]:
        """The partitions that hold these rows, and the rows of each."""
        first, last = self.starts.searchsorted(start, "right") - 1, self.starts.searchsorted(stop)
        offsets = self.starts[first:last].tolist()
        cuts = [slice(max(start - offset, 0), stop - offset) for offset in offsets]
        return list(self.futures[int(first) : int(last)]), cuts

    def map(self, function: Callable[..., Any], *inputs: Future | Sequence[Future]) -> list[Future]:
        """`function(place, partition, *inputs)`, where a list has one input for each partition."""
        return [
            self.cluster.submit(
                partial(function, place),
                future,
                *(each if isinstance(each, Future) else each[place.number] for each in inputs),
            )
            for place, future in zip(self.places(), self.futures, strict=True)
        ]

    def mapped(self, function: Callable[..., Any], *inputs: Future | Sequence[Future]) -> Self:
        return replace(self, futures=self.map(function, *inputs))

    def split(self, held_out: Ints, share: float, seed: int) -> list[Self]:
        """The rows that are kept, and those held out. Each partition must have a `take`.

        `held_out` are positions in the sample. Any other row is held out by a chance of `share`.
        """
        is_held_out = np.zeros(len(self.sampled), np.bool_)
        is_held_out[held_out] = True
        choice = self.cluster.constant(_Choice(is_held_out, share, seed))
        return [self._side(side, choice) for side in (False, True)]

    def _side(self, side: bool, choice: Future) -> Self:
        found = self.cluster.gather(self.map(partial(_measure_side, side), choice))
        starts = np.cumsum([0, *(n_rows for n_rows, _ in found)])
        sampled = [start + own for start, (_, own) in zip(starts, found, strict=False)]
        futures = self.map(partial(_take_side, side), choice)
        kept = [future for future, (n_rows, _) in zip(futures, found, strict=True) if n_rows]
        return type(self)(self.cluster, kept, np.unique(starts), np.concatenate(sampled))


def draws(keys: Ints, seed: int) -> Floats:
    """Uniform from 0 to 1, and the same for the same key wherever it is."""
    salt = pd.util.hash_array(np.array([seed % 2**64], np.uint64))
    return (pd.util.hash_array(keys.view(np.uint64) + salt) >> np.uint64(11)) * 2.0**-53


class Unit(NamedTuple):
    """Numbers as whole multiples of a unit. Their sums are exact, so no grouping changes them."""

    largest: float
    size: float

    @classmethod
    def of(cls, largest: float, n_rows: int) -> Self:
        return cls(largest, math.ldexp(1.0, max(math.frexp(largest * n_rows)[1] - 62, -1000)))

    def sum_by(self, codes: Ints, values: Floats, n_codes: int) -> Ints:
        sums, bounded = np.zeros(n_codes, np.int64), values.clip(-self.largest, self.largest)
        np.add.at(sums, codes, np.rint(bounded / self.size).astype(np.int64))
        return sums


class _Choice(NamedTuple):
    is_held_out: Mask  # for the sample
    share: float
    seed: int

    def of(self, place: Place) -> Mask:
        is_held_out = draws(place.positions, self.seed) < self.share
        is_held_out[place.sampled] = self.is_held_out[place.in_sample]
        return is_held_out


def _measure_side(side: bool, place: Place, _: Any, choice: _Choice) -> tuple[int, Ints]:
    is_taken = choice.of(place) == side
    return int(is_taken.sum()), (is_taken.cumsum() - 1)[place.sampled[is_taken[place.sampled]]]


def _take_side(side: bool, place: Place, partition: Any, choice: _Choice) -> Any:
    return partition.take(np.flatnonzero(choice.of(place) == side))
