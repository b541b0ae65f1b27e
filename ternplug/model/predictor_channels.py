"""The predictor's first half: from a block of rows to bytes that answer every condition.

A channel is one byte per row. It holds either the rank of a number or of a lookup's bin among up
to 255 thresholds, or the membership of up to eight category sets. Whatever its kind, a condition
is then the comparison `channel & mask > threshold`, which a processor makes for many rows at once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Indices, Ints, Keys, Numbers
from ternplug.compute.aligned import aligned_empty
from ternplug.compute.kernels import kernel, lean_kernel, subroutine
from ternplug.data.table import Table
from ternplug.model.conditions import (
    KEY_MULTIPLIER,
    Condition,
    Exceeds,
    IsIn,
    LookupExceeds,
    Projection,
)
from ternplug.model.key_sets import projected_keys, union
from ternplug.model.tuning import MAX_CHANNELS_PER_KEY_TABLE

_Item = TypeVar("_Item")

# A byte holds a rank among 255 thresholds, or a bit for each of 8 sets.
_THRESHOLDS_PER_CHANNEL = 255
_SETS_PER_CHANNEL = 8
# The loop in `_rank_numbers` is written out for this many thresholds.
_THRESHOLDS_PER_PASS = 8


class ByteTest(NamedTuple):
    """A condition as `channels[channel] & mask > threshold`."""

    channel: int
    mask: int
    threshold: int


class _KeyTable(NamedTuple):
    """The bytes of some consecutive channels, for each key of a projection.

    `keys` are sorted. The last row of `answers` is for all other keys.
    """

    projection: Projection
    keys: Keys
    answers: Bytes  # (keys + 1, channels)
    first_channel: int


BYTE_TEST = np.dtype([("channel", "u4"), ("mask", "u1"), ("threshold", "u1")], align=True)
_RANKING = np.dtype([(name, np.int32) for name in ("source", "start", "stop", "rank_of_missing")])
_TABLE = np.dtype(
    [
        (name, np.int64)
        for name in (
            # A row's key is mixed from some columns and some tests.
            *("first_source", "n_sources", "first_test", "n_tests"),
            # The key is searched for in a hash table.
            *("first_bucket", "bucket_bits", "first_key", "n_keys"),
            # Its answers are copied to the channels.
            *("first_answer", "first_channel", "n_channels"),
        )
    ]
)


class Channels:
    """The channels of some conditions, and in `tests` the comparison that stands for each."""

    def __init__(self, conditions: Iterable[Condition]) -> None:
        distinct = dict.fromkeys(conditions)
        on_lookups = [c for c in distinct if isinstance(c, LookupExceeds)]
        distinct |= {part: None for c in on_lookups for part in c.lookup.projection.conditions}

        self.tests: dict[Condition, ByteTest] = {}
        self.count = 0
        self._lay_out_numbers([c for c in distinct if isinstance(c, Exceeds)])
        # Lookups come last, because their keys are made from the earlier channels.
        set_tables = list(self._set_tables([c for c in distinct if isinstance(c, IsIn)]))
        self._lay_out_tables([*set_tables, *self._lookup_tables(on_lookups)])

    def read(self, table: Table, rows: slice) -> Bytes:
        """Return the bytes `(channels, rows)` for a slice of rows that lies within the table."""
        channels = aligned_empty((self.count, rows.stop - rows.start), np.uint8)
        below = aligned_empty(channels.shape[1:], np.int32)
        if self._numeric and isinstance(table.columns, np.ndarray):
            numbers = aligned_empty((len(table.columns), len(below)), np.float32)
            numbers[:] = table.columns[:, rows]
            _rank_numbers(numbers, self._by_column, self._thresholds, below, channels)
        elif self._numeric:
            numbers = np.array([table.numbers(column, rows) for column in self._numeric])
            _rank_numbers(numbers, self._rankings, self._thresholds, below, channels)
        if self._categorical:
            columns = map(table.categories, self._categorical)
            column_keys = np.array([column.keys.take(column.codes[rows]) for column in columns])
            _look_up(
                column_keys,
                self._tables,
                self._key_sources,
                self._key_tests,
                self._buckets,
                self._keys,
                self._answers,
                channels,
            )
        return channels

    def _lay_out_numbers(self, conditions: list[Exceeds]) -> None:
        groups = defaultdict(list)
        for condition in sorted(conditions, key=lambda c: c.threshold):
            groups[condition.column, condition.if_missing].append(condition)
        source_of = _numbered(column for column, _ in groups)
        rankings, thresholds = [], list[float]()
        for (column, if_missing), group in groups.items():
            for batch in _batches(group, _THRESHOLDS_PER_CHANNEL):
                start = len(thresholds)
                thresholds += [condition.threshold for condition in batch]
                thresholds += [np.inf] * (-len(batch) % _THRESHOLDS_PER_PASS)
                rank_of_missing = if_missing * len(batch)
                rankings.append((source_of[column], start, len(thresholds), rank_of_missing))
                self._add_ranked_channel(batch)
        self._numeric = list(source_of)
        self._rankings = np.array(rankings, _RANKING)
        # These are the same records for a whole table, in which a column is its own source.
        self._by_column = self._rankings.copy()
        self._by_column["source"] = np.array(self._numeric, np.int32)[self._rankings["source"]]
        self._thresholds = np.array(thresholds, np.float32)

    def _add_ranked_channel(self, ascending: Sequence[Condition]) -> None:
        for rank, condition in enumerate(ascending):
            self.tests[condition] = ByteTest(self.count, mask=0xFF, threshold=rank)
        self.count += 1

    def _set_tables(self, conditions: list[IsIn]) -> Iterator[_KeyTable]:
        groups = defaultdict(list)
        for condition in conditions:
            groups[condition.column].append(condition)
        for column, group in groups.items():
            for batch in _batches(group, _SETS_PER_CHANNEL * MAX_CHANNELS_PER_KEY_TABLE):
                members = [projected_keys(condition) for condition in batch]
                keys = union(members)
                answers = np.zeros((len(keys) + 1, -(-len(batch) // _SETS_PER_CHANNEL)), np.uint8)
                for index, condition in enumerate(batch):
                    channel, bit = divmod(index, _SETS_PER_CHANNEL)
                    answers[keys.searchsorted(members[index]), channel] |= 1 << bit
                    self.tests[condition] = ByteTest(
                        self.count + channel, mask=1 << bit, threshold=0
                    )
                yield _KeyTable(Projection((column,)), keys, answers, self.count)
                self.count += answers.shape[1]

    def _lookup_tables(self, conditions: list[LookupExceeds]) -> Iterator[_KeyTable]:
        by_lookup = defaultdict(list)
        for condition in sorted(conditions, key=lambda c: c.threshold):
            by_lookup[condition.lookup].append(condition)
        by_projection: dict[Projection, list[list[LookupExceeds]]] = defaultdict(list)
        for lookup, group in by_lookup.items():
            by_projection[lookup.projection] += _batches(group, _THRESHOLDS_PER_CHANNEL)
        for projection, channels in by_projection.items():
            for batch in _batches(channels, MAX_CHANNELS_PER_KEY_TABLE):
                keys = union(channel[0].lookup.keys for channel in batch)
                answers = np.column_stack([_ranks(channel, keys) for channel in batch])
                yield _KeyTable(projection, keys, answers, self.count)
                for channel in batch:
                    self._add_ranked_channel(channel)

    def _lay_out_tables(self, tables: list[_KeyTable]) -> None:
        projections = [table.projection for table in tables]
        source_of = _numbered(column for p in projections for column in p.categorical)
        sources = [[source_of[column] for column in p.categorical] for p in projections]
        tests = [[self.tests[condition] for condition in p.conditions] for p in projections]
        # The largest key ends every search, and its answers are those of unseen keys.
        keys = [np.append(table.keys, np.iinfo(np.int64).max) for table in tables]
        bucket_bits = [len(table_keys).bit_length() + 1 for table_keys in keys]
        buckets = list(map(_bucket_starts, keys, bucket_bits))
        answers = [table.answers.ravel() for table in tables]

        records = np.zeros(len(tables), _TABLE)
        records["first_source"], records["n_sources"] = spans(sources)
        records["first_test"], records["n_tests"] = spans(tests)
        records["first_bucket"], records["bucket_bits"] = spans(buckets)[0], bucket_bits
        records["first_key"], records["n_keys"] = spans(keys)
        records["first_answer"] = spans(answers)[0]
        records["first_channel"] = [table.first_channel for table in tables]
        records["n_channels"] = [table.answers.shape[1] for table in tables]
        self._categorical = list(source_of)
        self._tables = records
        self._key_sources = joined(sources, np.uint32)
        self._key_tests = np.array(list(chain(*tests)), BYTE_TEST)
        self._buckets = joined(buckets, np.uint32)
        self._keys = joined(keys, np.int64)
        self._answers = joined(answers, np.uint8)


def spans(parts: Sequence[Any]) -> tuple[Ints, Ints]:
    """Return where each part starts once the parts are joined, and each part's length."""
    lengths = np.array([len(part) for part in parts], np.int64)
    return lengths.cumsum() - lengths, lengths


def joined(parts: Sequence[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """Return the parts end to end as one array, which is empty if there are none."""
    return np.concatenate([np.empty(0, dtype), *(np.asarray(part, dtype) for part in parts)])


def _batches(items: list[_Item], size: int) -> list[list[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _numbered(columns: Iterable[int]) -> dict[int, int]:
    return {column: number for number, column in enumerate(dict.fromkeys(columns))}


def _ranks(ascending: list[LookupExceeds], keys: Keys) -> Bytes:
    """Count the conditions on one lookup that hold, for each key and then for an unseen key."""
    lookup = ascending[0].lookup
    bins = np.append(lookup.bins_of(keys), lookup.unseen_bin)
    return np.searchsorted([c.threshold for c in ascending], bins).astype(np.uint8)


def _bucket_starts(keys: Keys, bits: int) -> Indices:
    """Return the position in `keys` at which each of `2**bits` buckets starts.

    The keys are hashes and are sorted, so their top bits cut them into the buckets of a hash table.
    """
    lowest_keys = np.arange(-(1 << bits - 1), 1 << bits - 1, dtype=np.int64) << 64 - bits
    return keys.searchsorted(lowest_keys).astype(np.uint32)


@lean_kernel
def _rank_numbers(
    numbers: Numbers,
    rankings: NDArray[Any],
    thresholds: Numbers,
    below: NDArray[np.int32],
    channels: Bytes,
) -> None:
    """Write each number's rank among some thresholds to the first rows of `channels`.

    `numbers` is `(sources, rows)`, and `channels` is `(channels, rows)`. Record `c` of
    `rankings` names a source and a span of `thresholds`, which is padded with infinities to whole
    passes. `channels[c, row]` becomes the count of those thresholds that lie below
    `numbers[source, row]`, or the record's `rank_of_missing` if the number is NaN.
    `below (rows,)` is scratch.
    """
    for channel in range(len(rankings)):
        ranking = rankings[channel]
        values = numbers[ranking["source"]]
        for row in range(len(values)):
            below[row] = 0
        for start in range(ranking["start"], ranking["stop"], _THRESHOLDS_PER_PASS):
            own = thresholds[start:]
            some = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
            for row in range(len(values)):
                value, count = values[row], below[row]
                for place in range(_THRESHOLDS_PER_PASS):
                    count = np.int32(count + (value > some[place]))
                below[row] = count
        # NaN exceeds no threshold, so its count is 0 until its rank is added here.
        rank_of_missing, out = ranking["rank_of_missing"], channels[channel]
        for row in range(len(values)):
            out[row] = below[row] + rank_of_missing * np.isnan(values[row])


@kernel
def _look_up(
    column_keys: Keys,
    tables: NDArray[Any],
    sources: Indices,
    tests: NDArray[Any],
    buckets: Indices,
    keys: Keys,
    answers: Bytes,
    channels: Bytes,
) -> None:
    """Write the answers of each key table to its rows of `channels (channels, rows)`.

    `column_keys (sources, rows)` holds the keys of the categorical columns. Each record of `tables`
    names its own spans of the flat arrays `sources`, `tests`, `buckets`, `keys` and `answers`. A
    row's key is mixed from those sources and tests, which read earlier channels. If the key is
    found at `entry`, then `channels[first_channel + c, row]` becomes
    `answers[first_answer + entry * n_channels + c]`. An unseen key takes the last entry.
    """
    n_rows = channels.shape[1]
    row_keys, entries = np.empty(n_rows, np.int64), np.empty(n_rows, np.uint64)
    for index in range(len(tables)):
        table = tables[index]
        _mix_keys(
            column_keys,
            sources[table["first_source"] :][: table["n_sources"]],
            channels,
            tests[table["first_test"] :][: table["n_tests"]],
            row_keys,
        )
        table_keys = keys[table["first_key"] :][: table["n_keys"]]
        _find(row_keys, buckets[table["first_bucket"] :], table["bucket_bits"], table_keys, entries)
        width = np.uint64(table["n_channels"])
        for channel in range(table["n_channels"]):
            column = answers[table["first_answer"] + channel :]
            out = channels[table["first_channel"] + channel]
            for row in range(n_rows):
                out[row] = column[entries[row] * width]


@subroutine
def _mix_keys(
    column_keys: Keys, sources: Indices, channels: Bytes, tests: NDArray[Any], out: Keys
) -> None:
    """Write each row's key, as `Projection.keys` defines it, to `out (rows,)`.

    From 0, each part updates the key to `M * (key + M * part)` modulo 2**64, where `M` is
    `KEY_MULTIPLIER`. The parts are the `sources` of `column_keys (sources, rows)`, and then the
    outcomes, 0 or 1, of the `tests` on `channels (channels, rows)`.
    """
    for row in range(len(out)):
        out[row] = 0
    for source in sources:
        for row in range(len(out)):
            out[row] = KEY_MULTIPLIER * (out[row] + KEY_MULTIPLIER * column_keys[source, row])
    for test in tests:
        channel, mask, threshold = test["channel"], test["mask"], test["threshold"]
        for row in range(len(out)):
            holds = channels[channel, row] & mask > threshold
            out[row] = KEY_MULTIPLIER * (out[row] + KEY_MULTIPLIER * holds)


@subroutine
def _find(wanted: Keys, buckets: Indices, bits: int, keys: Keys, out: NDArray[np.uint64]) -> None:
    """Write the position in `keys` of each of `wanted (rows,)` to `out (rows,)`.

    `keys` are sorted and end with the largest int64, whose position is given to any key that is not
    found. The search starts at the entry of `buckets` for the key's top `bits` bits.
    """
    # A pass of its own, without a branch, lets the cache misses of many rows overlap.
    for row in range(len(wanted)):
        position = np.uint64(buckets[np.uint64((wanted[row] >> 64 - bits) + (1 << bits - 1))])
        out[row] = position + np.uint64(keys[position] < wanted[row])
    for row in range(len(wanted)):
        position = out[row]
        while keys[position] < wanted[row]:
            position += np.uint64(1)
        out[row] = position if keys[position] == wanted[row] else np.uint64(len(keys) - 1)
