import numpy as np
import pytest

from ternplug.encoding.binned import BinnedRows
from ternplug.objectives.base import Derivatives
from ternplug.tree.channels import fill_channels
from ternplug.tree.histogram import NO_SLOT, Histograms
from ternplug.tree.words import Words
from ternplug.workers import ROWS_PER_BLOCK, Workers

N_BINS = np.array([3, 256, 16, 7, 2, 300, 40, 5, 9, 257, 600, 11, 1000, 258, 4])
N_ROWS = ROWS_PER_BLOCK + 500


def make_channels(rng, lanes):
    derivatives = Derivatives(rng.normal(size=(1, N_ROWS)), rng.random((1, N_ROWS)))
    factors = rng.choice(np.float32([0, 1, 1.5]), N_ROWS)
    weights = rng.choice([0, 0.5, 2], N_ROWS)
    channels = fill_channels(lanes, derivatives, weights, factors, Workers())
    assert channels.rows.tolist() == np.flatnonzero(factors).tolist()
    factors = factors * (weights > 0)
    expected = [*(part[0] * factors for part in derivatives), weights * factors, factors > 0]
    return channels, np.array(expected)


def unpack(cells, scales):
    if cells.dtype == np.int64:
        cells = np.array([half for lane in cells for half in (lane >> 32, lane & 0xFFFFFFFF)])
    return cells * scales[:, None]


@pytest.mark.parametrize(("lane_type", "n_lanes"), [(np.float64, 4), (np.int64, 2)])
def test_every_open_node_holds_the_sums_of_its_rows(lane_type, n_lanes):
    rng = np.random.default_rng(0)
    columns = [
        rng.integers(0, n, N_ROWS).astype(np.uint8 if n < 257 else np.uint16) for n in N_BINS
    ]
    (bins,) = BinnedRows.gather([[column] for column in columns], N_ROWS, 1)
    channels, by_row = make_channels(rng, np.empty((n_lanes, N_ROWS), lane_type))
    histograms = Histograms(N_BINS, channels.lanes, Workers())
    node_of_row = np.zeros(N_ROWS, np.uint32)
    slots = histograms.open_root(channels)
    words = Words.pack(bins, np.arange(len(N_BINS)), channels.rows)

    for shares in ([0.2, 0.7, 0.1], [0.5, 0.0, 0.5], [0.9, 0.1]):
        histograms.update(words)
        parents = np.flatnonzero(slots != NO_SLOT)
        children = parents[:, None] + len(slots) * np.arange(len(shares))
        node_of_row += np.uint32(len(slots) * rng.choice(len(shares), N_ROWS, p=shares))
        counts = histograms.follow(lambda _: None, node_of_row, len(slots) * len(shares))
        sampled = node_of_row[channels.rows]
        assert counts.tolist() == np.bincount(sampled, minlength=len(counts)).tolist()
        slots = histograms.open_children(slots[parents], children, counts)
    histograms.update(words)

    assert np.flatnonzero(slots != NO_SLOT).tolist() == np.unique(node_of_row).tolist()
    for node in np.unique(node_of_row):
        rows = node_of_row == node
        for column, n_bins, offset in zip(columns, N_BINS, histograms.offsets, strict=False):
            cells = histograms.cells[:, slots[node], offset : offset + n_bins]
            expected = [np.bincount(column[rows], channel[rows], n_bins) for channel in by_row]
            tolerance = 1e-9 if lane_type is np.float64 else 0.02
            np.testing.assert_allclose(unpack(cells, channels.scales), expected, atol=tolerance)


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e100])
def test_packed_sums_cannot_overflow_at_any_scale(scale):
    derivatives = Derivatives(np.full((1, 5000), -scale), np.full((1, 5000), scale))
    ones = np.ones(5000)
    lanes = np.empty((1, 5000), np.int64)
    channels = fill_channels(lanes, derivatives, ones, ones.astype(np.float32), Workers())
    totals = unpack(lanes.sum(axis=1, keepdims=True), channels.scales)[:, 0]
    np.testing.assert_allclose(totals, [-5000 * scale, 5000 * scale], rtol=1e-5)


@pytest.mark.parametrize(("share", "factor"), [(0.25, 4), (0.25, 1), (1.0, 1)])
def test_the_noise_in_a_gain_is_what_useless_cuts_add_under_the_sample(share, factor):
    rng = np.random.default_rng(0)
    gradient, hessian = rng.normal(0, 3, 4000), rng.uniform(0.5, 2, 4000)
    factors = np.float32((rng.random(4000) < share) * factor)
    derivatives, lanes = Derivatives(gradient[None], hessian[None]), np.empty((1, 4000), np.int64)
    channels = fill_channels(lanes, derivatives, np.ones(4000), factors, Workers())
    g, h = gradient * factors, hessian * factors
    cuts = rng.random((1500, 4000)) < 0.4
    added = sum((side @ g) ** 2 / (side @ h) for side in (cuts, ~cuts)) - g.sum() ** 2 / h.sum()
    assert channels.gain_noise == pytest.approx(added.mean(), rel=0.15)
