"""Layouts, which turn every kind of split into one or two cuts in a line of bins.

A feature has a few layouts. Each puts its bins in an order, and joins neighbours into *segments*.
Cut `j` falls after segment `j`. The search scores cuts, and knows nothing else of the feature.

`Scan.line[0]` holds the bin at each position of the line, and `Scan.line[1]` holds its segment. A
number with the bins 0 to 3, and a bin 4 for missing values, has two layouts:

                     layout 0           layout 1
    line[0], bin     0  1  2  3  4      3  2  1  0  4
    line[1], segment 0  1  2  3  4      0  1  2  3  3

Cut 1 divides the bins into `0 1 | 2 3 4` in layout 0, and into `3 2 | 1 0 4` in layout 1, so
missing values can take either side. The cuts 1 and 3 of layout 0 give them a branch of their own.

The layouts of each `Kind` of feature are these:

- ORDERED has its bins ascending and, if it has a missing bin, also descending.
- ONE_HOT singles out each category in turn. A last, ternary layout singles out the two extremes.
- SETS sorts its categories, and is cut near the low end, near the high end or, for a ternary split,
  near both.
- GROUPED is ordered by its statistic. Each further layout sets one group of keys apart.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.sorting import stable_sort
from ternplug.encoding.features import Kind
from ternplug.tree.gain import leaf_value
from ternplug.tree.gradients import unpack
from ternplug.tree.params import TreeParams
from ternplug.tree.state import Record, Scan

# These bits say what a layout may be used for. A fixed first cut always falls after segment 0.
BINARY, TERNARY, FIRST_CUT_FIXED = 1, 2, 4

_ORDERED, _ONE_HOT, _SETS, _GROUPED = (int(kind) for kind in Kind)
# Subtracting float histograms may leave up to this much hessian in an empty bin.
_RESIDUE = 1e-10


@inlined
def count_layouts(feature: Record, allows_ternary: bool) -> int:
    """Return how many layouts a feature has. Those that serve only ternary splits come last."""
    if feature.kind == _ORDERED:
        return 1 + feature.has_missing_bin
    if feature.kind == _ONE_HOT:
        return _count_categories(feature) + int(allows_ternary)
    if feature.kind == _SETS:
        return 2 + int(allows_ternary)
    return feature.n_bins // feature.width if allows_ternary else 1


@inlined
def is_repeat(feature: Record, layout: int, histograms: NDArray[Any], slots: Ints) -> bool:
    """Return whether a layout would only repeat the splits of layout 0, for the nodes in `slots`.

    That is so if it differs only in where it sends missing values and unknown keys, and the nodes
    have no such rows.
    """
    n_last = 1 if feature.kind == _ORDERED else 1 + feature.has_missing_bin
    has_all_cuts = feature.kind == _SETS and feature.width >= _count_categories(feature) - 1
    if layout != 1 or not (has_all_cuts or (feature.kind == _ORDERED and not feature.monotone)):
        return False
    n_filled, end = 0, feature.offset + feature.n_bins
    for slot in slots:
        for entry in range(end - n_last, end):
            n_filled += histograms[slot, -1, entry] != 0
    return n_filled == 0


@inlined
def _count_categories(feature: Record) -> int:
    """Return the number of known categories. Unknown keys and any missing values come next."""
    return feature.n_bins - 1 - feature.has_missing_bin


@subroutine
def lay_out(
    feature: Record, layout: int, histograms: NDArray[Any], slots: Ints, units: Floats,
    params: TreeParams, scan: Scan,
) -> tuple[int, int]:  # fmt: skip
    """Fill `scan.line[:2]` with one layout of a feature, for the nodes in `slots`.

    Return the number of segments, and the bits that say what the layout may be used for.
    """
    line = scan.line
    if feature.kind == _ORDERED:
        return _line_up_numbers(feature, layout == 1, line), BINARY | TERNARY
    if feature.kind == _GROUPED:
        uses = TERNARY | FIRST_CUT_FIXED if layout else BINARY | TERNARY
        return _line_up_groups(feature, layout, line), uses
    if feature.kind == _ONE_HOT and layout < _count_categories(feature):
        second = feature.n_bins - 1 if feature.has_missing_bin else layout
        return _single_out(feature, layout, second, line), BINARY | TERNARY

    is_for_ternary = feature.kind == _ONE_HOT or layout == 2
    _sort_categories(feature, is_for_ternary, histograms, slots, units, params, scan)
    if feature.kind == _ONE_HOT:
        return _single_out_extremes(feature, scan.terms[1], line), TERNARY
    if is_for_ternary:
        return _cut_near_both_ends(feature, line), TERNARY
    return _cut_near_one_end(feature, layout == 1, line), BINARY


@inlined
def _line_up_numbers(feature: Record, descends: bool, line: Indices) -> int:
    """Fill `line` with an ordered feature's bins, and return the number of segments.

    Missing values come last, so they join the high numbers or, if the line descends, the low ones.
    """
    n_bins = feature.n_bins
    _count_up(line[0, :n_bins])
    _count_up(line[1, :n_bins])
    for position in range(n_bins - 1 if descends else 0):
        line[0, position] = n_bins - 2 - position
    # Layout 0 also has the cut that sets missing values apart. Only a constraint makes them differ.
    if descends and not feature.monotone:
        line[1, n_bins - 1] = n_bins - 2
    return int(line[1, n_bins - 1]) + 1


@inlined
def _count_up(numbers: Indices) -> None:
    """Fill `numbers` with 0, 1, 2 and so on."""
    for position in range(len(numbers)):
        numbers[position] = position


@inlined
def _line_up_groups(feature: Record, set_apart: int, line: Indices) -> int:
    """Fill `line` with a GROUPED feature's bins, and return the number of segments.

    The group `set_apart` is the first segment, unless it is group 0. The other groups' bins then
    make one segment for each value of the statistic. Three groups of two bins give:

                         set_apart = 0          set_apart = 1
        line[0], bin     0  2  4  1  3  5       2  3  0  4  1  5
        line[1], segment 0  0  0  1  1  1       0  0  1  1  2  2
    """
    width, position = feature.width, 0
    if set_apart:
        for position in range(width):
            line[0, position], line[1, position] = set_apart * width + position, 0
        position = width
    for statistic in range(width):
        for group in range(feature.n_bins // width):
            if group == 0 or group != set_apart:
                line[0, position] = group * width + statistic
                line[1, position] = statistic + (set_apart > 0)
                position += 1
    return width + (set_apart > 0)


@subroutine
def _single_out(feature: Record, first: int, second: int, line: Indices) -> int:
    """Fill `line` with the bin `first`, the bin `second` if it is another, and then all the rest.

    Each of those parts is one segment. Return their number, which is 2 or 3.
    """
    n_singles = position = 1 + (second != first)
    line[0, 0], line[1, 0] = first, 0
    line[0, n_singles - 1], line[1, n_singles - 1] = second, n_singles - 1
    for other in range(feature.n_bins):
        if other != first and other != second:
            line[0, position], line[1, position] = other, n_singles
            position += 1
    return n_singles + 1


@inlined
def _single_out_extremes(feature: Record, hessians: Floats, line: Indices) -> int:
    """Single out the first and the last category that has rows, in a `line` that is sorted.

    `hessians` is `(bins,)`. This rewrites `line`, and returns the number of segments.
    """
    first = last = -1
    for position in range(feature.n_bins):
        if (
            line[0, position] < _count_categories(feature)
            and hessians[line[0, position]] >= _RESIDUE
        ):
            last = int(line[0, position])
            first = last if first < 0 else first
    return _single_out(feature, max(first, 0), max(last, 0), line)


@inlined
def _cut_near_both_ends(feature: Record, line: Indices) -> int:
    """Fill `line[1]` so that a sorted line can be cut within `feature.width` bins of either end.

    Seven bins with a width of 2 get the segments 0 1 2 2 2 3 4. Return the number of segments.
    """
    segment = 0
    for position in range(feature.n_bins):
        line[1, position] = segment
        segment += position < feature.width or position >= feature.n_bins - 1 - feature.width
    return int(line[1, feature.n_bins - 1]) + 1


@inlined
def _cut_near_one_end(feature: Record, from_the_top: bool, line: Indices) -> int:
    """Fill `line` so that a cut divides up to `feature.width` sorted categories from the rest.

    Unknown keys go with the high categories, and missing values with the rest. Return the number of
    segments. With categories that sort as 2 0 3 1, unknown keys in bin 4, missing values in bin 5
    and a width of 2, the lines are:

                         from the bottom        from the top
        line[0], bin     2  0  3  1  4  5       4  1  3  0  2  5
        line[1], segment 0  1  2  2  2  2       0  0  1  2  2  2
    """
    n_categories = _count_categories(feature)
    n_cuts = min(feature.width, n_categories)
    if from_the_top:
        for low in range((n_categories + 1) // 2):
            high = n_categories - low
            line[0, low], line[0, high] = line[0, high], line[0, low]
    for position in range(feature.n_bins):
        line[1, position] = min(max(position - from_the_top, 0), n_cuts)
    return int(line[1, feature.n_bins - 1]) + 1


@subroutine
def _sort_categories(
    feature: Record, is_for_ternary: bool, histograms: NDArray[Any], slots: Ints, units: Floats,
    params: TreeParams, scan: Scan,
) -> None:  # fmt: skip
    """Fill `scan.line[0]` with a feature's bins, sorted by their sums over the nodes in `slots`.

    For two sets the categories are sorted by leaf value, as the hosts do, and the bins after them
    stay where they are. For three sets all the bins are sorted by `-G / H`, which is optimal. Only
    the first output counts, and an empty bin sorts as 0.

    Each bin's sort key is left in `scan.terms[0]`, and its hessian in `scan.terms[1]`.
    """
    keys, order = scan.terms[0, : feature.n_bins], scan.line[0]
    for index in range(len(keys)):
        gradient = hessian = 0.0
        for slot in slots:
            packs = histograms[slot, :, feature.offset + index]
            first, second = unpack(packs[0]) if params.is_quantised else (packs[0], packs[1])
            gradient += first * units[0]
            hessian += second * units[1]
        order[index], scan.terms[1, index] = index, hessian
        if hessian < _RESIDUE:
            keys[index] = 0.0
        elif is_for_ternary:
            keys[index] = -gradient / hessian
        else:
            keys[index] = (
                leaf_value(gradient, hessian, params) if hessian >= params.min_sorted_hessian else 0
            )
    stable_sort(keys, order[: len(keys) if is_for_ternary else _count_categories(feature)])


@subroutine
def assign_branches(
    feature: Record, candidate: Record, line: Indices, branch_of_bin: Bytes
) -> None:
    """Fill `branch_of_bin (bins,)` from a candidate's cuts, given the `line` of its layout.

    The branches are numbered as the feature's `split` method expects them.
    """
    layout, first_cut, last_cut = candidate.layout, candidate.first_cut, candidate.last_cut
    last = 1 + (last_cut > first_cut)
    for position in range(feature.n_bins):
        part = int(line[1, position] > first_cut) + int(last == 2 and line[1, position] > last_cut)
        if feature.kind == _ORDERED and layout:
            part = last - part  # Branches ascend with the number.
        elif feature.kind == _GROUPED and layout:
            part = (part + 2) % 3  # The group that is set apart comes last.
        branch_of_bin[line[0, position]] = part
    if feature.kind == _ONE_HOT or feature.kind == _SETS:
        # Unknown keys must take branch 0, so their branch swaps numbers with it.
        unknown = branch_of_bin[_count_categories(feature)]
        for index in range(feature.n_bins):
            branch = branch_of_bin[index]
            branch_of_bin[index] = 0 if branch == unknown else unknown if branch == 0 else branch


@subroutine
def cumulate(
    feature: Record, n_segments: int, histograms: NDArray[Any], slots: Ints, units: Floats,
    params: TreeParams, scan: Scan,
) -> int:  # fmt: skip
    """Fill `scan.sums[node, statistic, j]` with the sum over the segments `0..j` of the line.

    The nodes are those in `slots`. The packs are first summed in `scan.running`, and then unpacked
    and multiplied by their `units`.

    Unless the tree is oblivious, empty segments are left out, since a cut after one changes
    nothing. Return how many segments are kept, and list them in `scan.line[2]`. For example:

        segment             0     1      2    3
        its gradient        3     empty  -1   2
        sums[0, 0, :3]      3            2    4
        line[2, :3]         0            2    3
    """
    line, running, sums = scan.line, scan.running, scan.sums
    order, segment_of, kept_segments = line[0, : feature.n_bins], line[1], line[2, :n_segments]
    n_kept, counts = n_segments, running[-1]
    _count_up(kept_segments)
    for node in range(len(slots)):
        for pack in range(len(running)):
            entries, totals = histograms[slots[node], pack, feature.offset :], running[pack]
            total = entries[0] - entries[0]  # This zero has the type of a pack.
            # If each bin is a segment, as with most numbers, the loop can spare a load.
            if n_segments == len(order):
                for position in range(len(order)):
                    totals[position] = total = total + entries[order[position]]
            else:
                for position in range(len(order)):
                    totals[segment_of[position]] = total = total + entries[order[position]]
        if not params.is_oblivious:
            # Every row with weight adds to the last pack, which so changes only where a segment has
            # rows.
            count, before = np.uint64(0), counts[0] - counts[0]
            for segment in range(len(kept_segments)):
                kept_segments[count], total = segment, counts[segment]
                count, before = count + np.uint64(total != before), total
            n_kept = int(np.int64(count))
            for pack in range(len(running) if n_kept < n_segments else 0):
                totals = running[pack]
                for kept in range(n_kept):
                    totals[kept] = totals[kept_segments[kept]]
        for pack in range(len(running)):
            if params.is_quantised:
                high_unit, low_unit = units[2 * pack], units[2 * pack + 1]
                for kept in range(n_kept):
                    high, low = unpack(running[pack, kept])
                    sums[node, 2 * pack, kept] = high * high_unit
                    sums[node, 2 * pack + 1, kept] = low * low_unit
            else:
                for kept in range(n_kept):
                    sums[node, pack, kept] = running[pack, kept]
    return n_kept
