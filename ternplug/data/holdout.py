"""Setting some of the training rows aside, so that a fit can be evaluated on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Indices, Ints
from ternplug.data.table import Dataset
from ternplug.data.tuning import HOLDOUT_MIN_TRAIN_SHARE, PANEL_MAX_RATIO_CHANGE


@dataclass(frozen=True)
class Holdout:
    """A share of the rows to hold out: the latest if they have times, or else a random part.

    Groups stay whole, so with times the share counts groups, and takes those that begin last. The
    share is adjusted so that rows of one time, or groups that begin at one time, stay together.

    `stratifies` holds out the same share of each class, unless the rows have times or groups.
    `rows_are_in_order` says that the rows come in the order of time.
    """

    share: float
    seed: int = 0
    stratifies: bool = False
    rows_are_in_order: bool = False

    def split(self, rows: Dataset) -> tuple[Dataset, Dataset, Ints]:
        """Return the training rows, the held-out rows, and the positions of both in `rows`.

        No group is on both sides.
        """
        train, held_out = self.positions(rows)
        for part, name in ((train, "left to train on"), (held_out, "held out")):
            if not rows.targets.weights[part].any():
                raise ValueError(f"sample_weight is zero in every row that is {name}")
        return rows.take(train), rows.take(held_out), np.append(train, held_out)

    def follows_time(self, rows: Dataset) -> bool:
        """Return whether the latest rows are held out, and not random ones."""
        return rows.time is not None or self.rows_are_in_order

    def positions(self, rows: Dataset) -> tuple[Ints, Ints]:
        """Return the positions of the training rows and of the held-out rows."""
        # This module is slow to import, and seldom needed.
        from sklearn.model_selection import train_test_split

        positions = np.arange(rows.table.n_rows)
        is_timed = self.follows_time(rows)
        in_order = positions if rows.time is None else np.argsort(rows.time, kind="stable")
        units: Ints | Indices = in_order
        if rows.groups is not None:
            # Whole groups are divided, in the order in which they begin.
            in_order = in_order[np.sort(np.unique(rows.groups[in_order], return_index=True)[1])]
            units = rows.groups[in_order]
            if len(units) < 2:
                raise ValueError("groups has one value only, so no group can be held out")
        elif self.stratifies and not is_timed:
            return self._of_each_class(rows)
        train, held_out = train_test_split(
            units, test_size=self.share, shuffle=not is_timed, random_state=self.seed % 2**32
        )
        if rows.time is not None:
            cut = self._cut(rows.time[in_order], len(train), forms_panel(rows.groups, rows.time))
            train, held_out = units[:cut], units[cut:]
        if rows.groups is None:
            return train, held_out
        is_held_out = np.isin(rows.groups, held_out)
        return positions[~is_held_out], positions[is_held_out]

    def _cut(self, times: NDArray[Any], wanted: int, is_panel: bool) -> int:
        cut = cut_between_times(times, wanted, is_panel)
        if cut is None:
            raise ValueError(
                "time has one value only, so no later rows can be held out; give an eval_set, or "
                "leave out time"
            )
        if cut < wanted * HOLDOUT_MIN_TRAIN_SHARE:
            raise ValueError(
                f"rows of equal time stay together, so holding out the latest {self.share:.0%} "
                f"would leave only {cut / len(times):.0%} to train on; give an eval_set, finer "
                "times, or no time"
            )
        return cut

    def _of_each_class(self, rows: Dataset) -> tuple[Ints, Ints]:
        """Hold out the share of each class. Rounding leaves the smallest classes whole."""
        classes = pd.Series(rows.targets.values)
        drawn = classes.groupby(classes).sample(frac=self.share, random_state=self.seed % 2**32)
        if drawn.empty:
            raise ValueError(f"{len(classes)} rows are too few to hold out {self.share:.0%}")
        return np.setdiff1d(classes.index, drawn.index), np.sort(drawn.index)


def cut_between_times(times: NDArray[Any], wanted: int, is_panel: bool = False) -> int | None:
    """Return the position nearest to `wanted` at which the sorted times change.

    Nearness is measured by the ratio of the two sides, so that neither shrinks to a few rows if
    that can be helped. In a panel, the times are those at which groups begin, and the cut stays at
    `wanted` unless a change of time is near. Otherwise, equal times throughout give None.
    """
    cuts = np.flatnonzero(times[1:] != times[:-1]) + 1
    gaps = np.abs(np.log(cuts / (len(times) - cuts) * (len(times) - wanted) / wanted))
    if is_panel and not (gaps < np.log(PANEL_MAX_RATIO_CHANGE)).any():
        return wanted
    return int(cuts[gaps.argmin()]) if len(cuts) else None


def forms_panel(groups: Indices | None, time: NDArray[Any]) -> bool:
    """Return whether the rows form a panel, in which some group has rows at several times."""
    return groups is not None and bool(pd.Series(time).groupby(groups).nunique().max() > 1)


def without_shared_time(train: Ints, test: Ints, time: NDArray[Any] | None) -> Ints:
    """Return a fold's training rows, less those of their last time if its test rows begin then."""
    if time is None or (last := time[train].max()) != time[test].min():
        return train
    if not len(earlier := train[time[train] < last]):
        raise ValueError(
            "a fold's training rows all have the time at which its test rows begin; use fewer "
            "folds, or finer times"
        )
    return earlier
