"""Setting some of the training rows aside, to watch the fit on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ternplug.arrays import Indices, Ints
from ternplug.data.table import Dataset


@dataclass(frozen=True)
class Holdout:
    """A share of the rows: the latest if they have times, else a random part.

    Groups stay whole, so with times it is a share of the groups: those that begin last.
    """

    share: float
    seed: int = 0
    stratifies: bool = False  # by class; not if the rows have times or groups
    rows_are_in_order: bool = False  # of time

    def split(self, rows: Dataset) -> tuple[Dataset, Dataset, Ints]:
        """The rows to train on, those held out, and where each was. No group is on both sides."""
        train, held_out = self.positions(rows)
        for part, name in ((train, "left to train on"), (held_out, "held out")):
            if not rows.targets.weights[part].any():
                raise ValueError(f"sample_weight is zero in every row that is {name}")
        return rows.take(train), rows.take(held_out), np.append(train, held_out)

    def follows_time(self, rows: Dataset) -> bool:
        return rows.time is not None or self.rows_are_in_order

    def positions(self, rows: Dataset) -> tuple[Ints, Ints]:
        """Of those two parts."""
        from sklearn.model_selection import train_test_split  # slow to import, and seldom needed

        positions = np.arange(rows.table.n_rows)
        is_timed = self.follows_time(rows)
        in_order = positions if rows.time is None else np.argsort(rows.time, kind="stable")
        units: Ints | Indices = in_order
        if rows.groups is not None:  # in the order in which they begin
            units = rows.groups[in_order]
            units = units[np.sort(np.unique(units, return_index=True)[1])]
            if len(units) < 2:
                raise ValueError("groups has one value only, so no group can be held out")
        elif self.stratifies and not is_timed:
            return self._of_each_class(rows)
        train, held_out = train_test_split(
            units, test_size=self.share, shuffle=not is_timed, random_state=self.seed % 2**32
        )
        if rows.groups is None:
            return train, held_out
        is_held_out = np.isin(rows.groups, held_out)
        return positions[~is_held_out], positions[is_held_out]

    def _of_each_class(self, rows: Dataset) -> tuple[Ints, Ints]:
        """The share is rounded, which leaves the smallest classes whole."""
        classes = pd.Series(rows.targets.values)
        drawn = classes.groupby(classes).sample(frac=self.share, random_state=self.seed % 2**32)
        if drawn.empty:
            raise ValueError(f"{len(classes)} rows are too few to hold out {self.share:.0%}")
        return np.setdiff1d(classes.index, drawn.index), np.sort(drawn.index)
