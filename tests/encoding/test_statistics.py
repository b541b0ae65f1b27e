import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.encoding import schemes
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.statistics import Count, SmoothedMean, TargetRate, choose_borders

N_ROWS = 60
seeds = st.integers(0, 2**32 - 1)
scheme_names = st.sampled_from(["ordered", "time", "out_of_fold"])


def sample(seed, scheme, has_groups=False):
    """Rows by their key, their targets, and whether each row may read each other one."""
    rng = np.random.default_rng(seed)
    codes = np.unique(rng.integers(0, 8, N_ROWS), return_inverse=True)[1].astype(np.uint32)
    groups = rng.integers(0, 20, N_ROWS).astype(np.uint32) if has_groups else None
    if scheme == "time":
        time = rng.integers(0, 15, N_ROWS)
        permutation, may_read = schemes.by_time(N_ROWS, time), time[:, None] > time
    elif scheme == "ordered":
        permutation = schemes.shuffled(N_ROWS, rng, groups)
        position = np.argsort(permutation.order)
        may_read = position[:, None] > position
    else:
        permutation = schemes.out_of_fold(N_ROWS, rng, groups)
        fold = permutation.fold_of_row
        may_read = fold[:, None] != fold
    if has_groups:
        may_read &= groups[:, None] != groups
    sharing = Sharing([permutation], rng.integers(1, 4, N_ROWS) / 2, groups, scheme == "time")
    return KeyedRows(codes, sharing), rng.integers(0, 2, N_ROWS).astype(float), may_read


def keyed(codes, weights=None, groups=None):
    permutation = schemes.out_of_fold(len(codes), np.random.default_rng(0), groups)
    weights = np.ones(len(codes)) if weights is None else weights
    return KeyedRows(codes.astype(np.uint32), Sharing([permutation], weights, groups))


@given(seeds, scheme_names, st.booleans())
def test_a_row_reads_exactly_the_rows_that_its_scheme_and_group_allow(seed, scheme, has_groups):
    rows, target, may_read = sample(seed, scheme, has_groups)
    reads = (may_read & (rows.codes[:, None] == rows.codes)) * rows.sharing.weights
    ((sums, sizes),) = rows.histories(target)
    np.testing.assert_array_equal(sums, reads @ target)
    np.testing.assert_array_equal(sizes, reads.sum(axis=1))


@given(seeds, st.booleans())
def test_under_time_a_row_counts_only_earlier_rows(seed, has_groups):
    rows, _, may_read = sample(seed, "time", has_groups)
    expected = (may_read & (rows.codes[:, None] == rows.codes)).sum(axis=1)
    np.testing.assert_array_equal(rows.other_counts, expected)


@given(seeds)
def test_a_group_counts_once(seed):
    rows, _, _ = sample(seed, "out_of_fold", has_groups=True)
    expected = [len(set(rows.sharing.groups[rows.codes == key])) for key in range(rows.n_keys)]
    assert rows.counts.tolist() == expected


@given(seeds, scheme_names, st.integers(0, N_ROWS - 1))
def test_a_rows_statistic_does_not_move_with_its_own_label(seed, scheme, row):
    rows, target, _ = sample(seed, scheme)
    flipped = target.copy()
    flipped[row] = 1 - flipped[row]
    before, after = (TargetRate(0.5, 1.0, 200, y).encode(rows) for y in (target, flipped))
    assert before.rows[0][row] == after.rows[0][row]
    assert before.keys[rows.codes[row]] != after.keys[rows.codes[row]]


@given(seeds)
def test_new_rows_read_all_training_rows_and_unseen_keys_the_prior(seed):
    rows, target, _ = sample(seed, "ordered")
    target, weights = target + np.sqrt(rows.codes), rows.sharing.weights
    prior = np.average(target, weights=weights)
    smoothing = rows.smoothing(target - prior)
    encoded = SmoothedMean(target, 15).encode(rows)
    sums, sizes = np.bincount(rows.codes, weights * target), np.bincount(rows.codes, weights)
    means = (sums + smoothing * prior) / (sizes + smoothing)
    np.testing.assert_array_equal(encoded.keys, encoded.edges.searchsorted(means))
    assert encoded.unseen == encoded.edges.searchsorted(prior)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_targets_scale_changes_no_bin(scale):
    rows, target, _ = sample(0, "out_of_fold")
    plain, scaled = (SmoothedMean((target + rows.codes) * s, 15).encode(rows) for s in (1, scale))
    assert len(set(plain.keys)) > 4
    np.testing.assert_array_equal(plain.rows, scaled.rows)
    np.testing.assert_allclose(plain.edges * scale, scaled.edges)


def test_borders_do_not_cut_between_the_folds_of_keys_that_do_not_differ():
    rng = np.random.default_rng(0)
    rows = keyed(rng.integers(0, 3, 3000))
    assert len(SmoothedMean(rng.normal(size=3000), 15).encode(rows).edges) < 8


def test_an_unseen_key_counts_as_a_key_seen_once_did_in_training():
    counts = np.repeat([1, 2, 3], 20)
    codes = np.arange(60).repeat(counts)
    encoded = Count(15).encode(keyed(codes))
    np.testing.assert_array_equal(encoded.rows[0], counts[codes] - 1)
    np.testing.assert_array_equal(encoded.keys, counts.clip(max=2))
    assert encoded.unseen == 0


def test_a_key_with_a_count_of_its_own_has_the_same_bin_for_new_rows():
    codes = np.arange(4).repeat([250, 251, 252, 400])
    encoded = Count(15).encode(keyed(codes))
    assert encoded.keys.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(encoded.rows[0], codes)


@pytest.mark.parametrize("ratio", [0.5, 4.0, 25.0])
def test_smoothing_is_the_ratio_of_the_variances_within_and_between(ratio):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(3000), rng.integers(1, 40, 3000))
    target = rng.normal(size=3000)[codes] + rng.normal(0, np.sqrt(ratio), len(codes))
    assert keyed(codes).smoothing(target - target.mean()) == pytest.approx(ratio, rel=0.12)


def test_what_the_rows_of_a_group_share_is_not_credited_to_their_key():
    rng = np.random.default_rng(0)
    groups = np.arange(2000, dtype=np.uint32).repeat(5)
    target = rng.normal(size=2000)[groups]
    assert keyed(groups // 4).share_between(target) > 0.15
    assert keyed(groups // 4, groups=groups).share_between(target) < 0.05


def test_borders_see_every_category_of_rows_that_repeat_with_a_period():
    values = (np.arange(200_000) % 10).astype(np.float32)
    np.testing.assert_array_equal(choose_borders(values, 15, 0.5), np.arange(9) + 0.5)
