"""Layouts: every kind of split as one or two cuts in a line of bins.

A feature has a few layouts. Each puts its bins in an order and joins neighbours into *segments*.
Cut `j` falls after segment `j`. The search scores cuts, and knows nothing else of the feature.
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

# What a layout may be used for, as bits.
BINARY, TERNARY, FIRST_CUT_FIXED = 1, 2, 4

_ORDERED, _ONE_HOT, _SETS, _GROUPED = (int(kind) for kind in Kind)
_RESIDUE = 1e-10  # what subtracting float histograms may leave in an empty bin


@inlined
def count_layouts(feature: Record, allows_ternary: bool) -> int:
    """Layouts for ternary splits alone come last."""
    if feature.kind == _ORDERED:
        return 1 + feature.has_missing_bin
    if feature.kind == _ONE_HOT:
        return _count_categories(feature) + int(allows_ternary)
    if feature.kind == _SETS:
        return 2 + int(allows_ternary)
    return feature.n_bins // feature.width if allows_ternary else 1


@inlined
def is_repeat(feature: Record, layout: int, histograms: NDArray[Any], slots: Ints) -> bool:
    """Whether the layout only sends missing values the other way, and these nodes have none."""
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
    """The bins before that of unknown keys, which is followed by that of missing values, if any."""
    return feature.n_bins - 1 - feature.has_missing_bin


@subroutine
def lay_out(
    feature: Record, layout: int, histograms: NDArray[Any], slots: Ints, units: Floats,
    params: TreeParams, scan: Scan,
) -> tuple[int, int]:  # fmt: skip
    """Fill `scan.line`. Return the number of segments, and what the layout may be used for."""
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
    """Missing values come last, so they join the high numbers or, descending, the low ones."""
    n_bins = feature.n_bins
    _count_up(line[0, :n_bins])
    _count_up(line[1, :n_bins])
    for position in range(n_bins - 1 if descends else 0):
        line[0, position] = n_bins - 2 - position
    # Missing values alone are a cut of the other layout too. Only a constraint tells the two apart.
    if descends and not feature.monotone:
        line[1, n_bins - 1] = n_bins - 2
    return int(line[1, n_bins - 1]) + 1


@inlined
def _count_up(numbers: Indices) -> None:
    for position in range(len(numbers)):
        numbers[position] = position


@inlined
def _line_up_groups(feature: Record, set_apart: int, line: Indices) -> int:
    """One group first, unless that is group 0; then the others, by their statistic."""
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
    """One bin, then another unless it is the same, then the rest."""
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
    """The first and the last category with rows in a sorted line, then the rest."""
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
    segment = 0
    for position in range(feature.n_bins):
        line[1, position] = segment
        segment += position < feature.width or position >= feature.n_bins - 1 - feature.width
    return int(line[1, feature.n_bins - 1]) + 1


@inlined
def _cut_near_one_end(feature: Record, from_the_top: bool, line: Indices) -> int:
    """Up to `WIDTH` sorted categories against the rest. Unknown keys go with those from the top."""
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
    """Order bins by leaf value, as the hosts do, or for three sets by `-G / H`, which is optimal.

    For two sets the bins after the categories stay where they are. Each bin's hessian is left in
    `scan.terms[1]`.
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
    """Fill `branch_of_bin (bins,)`, numbering branches as the feature's `split` expects them."""
    layout, first_cut, last_cut = candidate.layout, candidate.first_cut, candidate.last_cut
    last = 1 + (last_cut > first_cut)
    for position in range(feature.n_bins):
        part = int(line[1, position] > first_cut) + int(last == 2 and line[1, position] > last_cut)
        if feature.kind == _ORDERED and layout:
            part = last - part  # branches ascend with the number
        elif feature.kind == _GROUPED and layout:
            part = (part + 2) % 3  # the group set apart comes last
        branch_of_bin[line[0, position]] = part
    if feature.kind == _ONE_HOT or feature.kind == _SETS:
        unknown = branch_of_bin[_count_categories(feature)]  # must be branch 0
        for index in range(feature.n_bins):
            branch = branch_of_bin[index]
            branch_of_bin[index] = 0 if branch == unknown else unknown if branch == 0 else branch


@subroutine
def cumulate(
    feature: Record, n_segments: int, histograms: NDArray[Any], slots: Ints, units: Floats,
    params: TreeParams, scan: Scan,
) -> int:  # fmt: skip
    """Fill `scan.sums[node, statistic, j]` with the sum over segments `0..j` of the line.

    A single node's empty segments are left out, since cutting after one changes nothing. Return
    how many are kept, and list them in `scan.line[2]`.
    """
    line, running, sums = scan.line, scan.running, scan.sums
    order, segment_of, kept_segments = line[0, : feature.n_bins], line[1], line[2, :n_segments]
    n_kept, counts = n_segments, running[-1]
    _count_up(kept_segments)
    for node in range(len(slots)):
        for pack in range(len(running)):
            entries, totals = histograms[slots[node], pack, feature.offset :], running[pack]
            total = entries[0] - entries[0]
            if n_segments == len(order):  # as for numbers, where it is worth sparing a load
                for position in range(len(order)):
                    totals[position] = total = total + entries[order[position]]
            else:
                for position in range(len(order)):
                    totals[segment_of[position]] = total = total + entries[order[position]]
        if not params.is_oblivious:
            # The last pack counts rows in some way, so it grows just where a segment has any.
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
