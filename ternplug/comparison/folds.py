"""Which rows train, which decide when to stop, and which are tested."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection

from ternplug.arrays import Indices, Ints
from ternplug.comparison.sample import ComparedRows
from ternplug.comparison.stopping import split_off_stop
from ternplug.comparison.tuning import DEFAULT_FOLDS, N_JACKKNIFE_BLOCKS, N_SEED_CHECKS
from ternplug.data.holdout import without_shared_time
from ternplug.errors import warn

# Each pair holds the positions of a fold's training part, and those of its test rows.
Parts = list[tuple[Ints, Ints]]


@dataclass(frozen=True, eq=False)
class Fold:
    """The positions of the rows to train on, to stop on and to test, in one fold of one repeat.

    `seed` is for the models, and None leaves the config's own. The baselines are fitted again with
    each of the `check_seeds`, to show what the seed alone changes.
    """

    number: int
    repeat: int
    train: Ints
    stop: Ints
    test: Ints
    seed: int | None
    check_seeds: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class FoldDesign:
    """All the folds of a comparison, listed repeat by repeat.

    `reshuffles` says whether each repeat has other test rows. If there is only one test set,
    `blocks` gives each test row's block for the jackknife.
    """

    folds: list[Fold]
    description: str
    n_repeats: int
    reshuffles: bool
    blocks: Ints | None
    stops_on_latest: bool

    @property
    def n_folds(self) -> int:
        """The number of folds in one repeat."""
        return len(self.folds) // self.n_repeats

    @property
    def test_to_train(self) -> float:
        """The mean ratio of a fold's test rows to the rows of its whole training part."""
        return float(np.mean([len(f.test) / (len(f.train) + len(f.stop)) for f in self.folds]))


def design_folds(sample: ComparedRows, cv: Any, repeats: int, seed: int) -> FoldDesign:
    """Cut the rows into folds, and draw the seeds. The arguments are those of `compare`."""
    _require_whole("repeats", repeats, least=1)
    _require_whole("seed", seed, least=0)
    parts, description = _parts(sample, cv, seed)
    reshuffles = isinstance(cv, Integral) and sample.time is None and not sample.n_fixed_test
    if reshuffles and sample.is_in_time_order:
        warn(
            "the rows have an order in time, but the folds are shuffled and so train on the "
            "future of their test rows; give the time to test on later rows only"
        )
    is_in_order = sample.is_in_time_order or (
        not reshuffles and _all_test_later_rows(sample, parts)
    )
    rng = np.random.default_rng(seed)
    # The seeds are drawn at random, since counting up could hit the config's own seed.
    check_seeds = rng.integers(2**31, size=N_SEED_CHECKS).tolist()
    blocks = _jackknife_blocks(sample, parts[0][1], is_in_order, rng) if len(parts) == 1 else None

    folds = []
    for repeat in range(repeats):
        if repeat and reshuffles:
            parts, _ = _parts(sample, cv, seed + repeat)
        model_seed = int(rng.integers(2**31)) if repeat else None
        for number, (rest, test) in enumerate(parts):
            train, stop = split_off_stop(sample, rest, seed + repeat, is_in_order)
            for rows in (train, stop, test):
                sample.require_whole_queries(rows)
            folds.append(Fold(number, repeat, train, stop, test, seed=model_seed))
    folds = [
        replace(fold, check_seeds=tuple(check_seeds[position :: len(folds)]))
        for position, fold in enumerate(folds)
    ]
    stops_on_latest = is_in_order or sample.time is not None
    return FoldDesign(
        folds=folds,
        description=description,
        n_repeats=repeats,
        reshuffles=reshuffles,
        blocks=blocks,
        stops_on_latest=stops_on_latest,
    )


def _all_test_later_rows(sample: ComparedRows, parts: Parts) -> bool:
    """Return whether every fold tests only rows after its training rows, as if in time order.

    One such fold among others says nothing, since the last of any unshuffled K-fold is one. Nor
    does a fixed test set, which is last only because it was put there.
    """
    return not sample.n_fixed_test and all(rest.max() < test.min() for rest, test in parts)


def _require_whole(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")


def _parts(sample: ComparedRows, cv: Any, seed: int) -> tuple[Parts, str]:
    """Return the folds of one repeat, and their description for the report."""
    n_rows = len(sample.X) - sample.n_fixed_test
    if sample.n_fixed_test:
        if cv != DEFAULT_FOLDS:
            raise ValueError("give either cv or a fixed test set, not both")
        return [(np.arange(n_rows), np.arange(n_rows, len(sample.X)))], "a fixed test set"
    if hasattr(cv, "split") and not isinstance(cv, str):
        parts = _checked(sample, cv.split(sample.X, sample.targets.values, sample.groups))
        return parts, f"{len(parts)} from {type(cv).__name__}"
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        parts = _checked(sample, cv)
        return parts, f"{len(parts)} given"
    _require_whole("cv", cv, least=2)
    if sample.time is not None:
        parts = _out_of_time(sample, cv)
        if sample.groups is None:
            return parts, f"{cv} out of time"
        return _of_new_groups(sample.groups, parts, seed), f"{cv} out of time, by group"
    return _shuffled(sample, cv, seed)


def _shuffled(sample: ComparedRows, n_folds: int, seed: int) -> tuple[Parts, str]:
    """Return shuffled folds and their description. They respect any classes and groups."""
    n_units = len(sample.X) if sample.groups is None else sample.groups.max() + 1
    if n_units < n_folds:
        units = "rows" if sample.groups is None else "groups"
        raise ValueError(f"{n_units} {units} are too few for {n_folds} folds")
    sample.require_classes(np.arange(len(sample.X)), least=3, where="the table")
    kind, description = {
        (False, False): (model_selection.KFold, "shuffled"),
        (True, False): (model_selection.StratifiedKFold, "stratified"),
        (False, True): (model_selection.GroupKFold, "by group"),
        (True, True): (model_selection.StratifiedGroupKFold, "stratified, by group"),
    }[sample.classes is not None, sample.groups is not None]
    splitter = kind(n_folds, shuffle=True, random_state=seed)
    parts = splitter.split(sample.X, sample.targets.values, sample.groups)
    return _checked(sample, parts), f"{n_folds} {description}"


def _out_of_time(sample: ComparedRows, n_folds: int) -> Parts:
    """Cut the rows into periods of about equal size, and test each one after the first.

    A period's training part is all the rows before it. Rows of equal time are never parted.
    """
    assert sample.time is not None
    order = np.argsort(sample.time, kind="stable")
    starts = np.unique(sample.time[order], return_index=True)[1].tolist()
    # The first two times are needed to train and to stop.
    if len(starts) < n_folds + 2:
        raise ValueError(
            f"time has {len(starts)} distinct values, and {n_folds} folds need {n_folds + 2}"
        )
    cuts = [1]
    for fold in range(n_folds):
        wanted = int(np.searchsorted(starts, len(order) * (fold + 1) / (n_folds + 1)))
        cuts.append(min(max(wanted, cuts[-1] + 1), len(starts) - n_folds + fold))
    bounds = [*(starts[cut] for cut in cuts[1:]), len(order)]
    return [(order[:start], order[start:end]) for start, end in pairwise(bounds)]


def _of_new_groups(groups: Indices, periods: Parts, seed: int) -> Parts:
    """Return folds in time that test only groups on which they do not train.

    Where few groups begin in a period, as in a panel, it also holds out a share of the others.
    """
    if (n_groups := int(groups.max()) + 1) < 2 * len(periods):
        raise ValueError(f"{n_groups} groups are too few for {len(periods)} folds in time")
    turn = np.random.default_rng(seed).permutation(n_groups)[groups] % len(periods)
    parts = []
    for number, (rest, test) in enumerate(periods):
        if np.isin(groups[test], groups[rest]).mean() > 1 - 1 / len(periods):
            rest = rest[turn[rest] != number]
        if not len(test := test[~np.isin(groups[test], groups[rest])]):
            raise ValueError(f"fold {number} has no new group to test on; use fewer folds")
        parts.append((rest, test))
    return parts


def _checked(sample: ComparedRows, pairs: Iterable[tuple[Any, Any]]) -> Parts:
    """Check a splitter's pairs of training and test rows, and return them as positions."""
    all_rows = np.arange(len(sample.X))
    try:
        parts = [(all_rows[rest], all_rows[test]) for rest, test in pairs]
    except IndexError as error:
        raise ValueError(f"cv must give positions of rows: {error}") from None
    if sample.targets.queries is not None:  # The rows of a query must stay adjacent.
        parts = [(np.sort(rest), np.sort(test)) for rest, test in parts]
    if not parts:
        raise ValueError("cv gave no folds")
    for number, (rest, test) in enumerate(parts):
        if not (len(rest) and sample.targets.weights[test].any()):
            raise ValueError(f"fold {number} has no training rows or no test rows")
        if np.isin(test, rest).any():
            raise ValueError(f"fold {number} tests rows that it trains on")
        if sample.time is not None and sample.time[test].min() < sample.time[rest].max():
            raise ValueError(
                f"fold {number} trains on rows that are later than its test rows; sort the rows "
                "by time, or give cv as a number"
            )
    time = sample.time_at(all_rows)
    return [(without_shared_time(rest, test, time), test) for rest, test in parts]


def _jackknife_blocks(
    sample: ComparedRows, test: Ints, is_in_order: bool, rng: np.random.Generator
) -> Ints:
    """Return each test row's block.

    Rows that may depend on each other, by time or by group, stay in one block.
    """
    known = sample.groups if sample.time is None else sample.time
    if known is not None and not sample.n_fixed_test:
        units = known[test]
    elif sample.targets.queries is not None:
        units = sample.targets.queries[test]
    elif is_in_order:
        units = test
    else:
        return rng.permutation(len(test)) % N_JACKKNIFE_BLOCKS
    rank = np.unique(units, return_inverse=True)[1]
    return rank * N_JACKKNIFE_BLOCKS // (rank.max() + 1)
