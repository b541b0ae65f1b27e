"""Columns that alone predict the target almost perfectly, as one that is filled in later does."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Ints, Numbers
from ternplug.data.table import Table
from ternplug.evaluation.tuning import (
    LEAK_BANDS,
    LEAK_MIN_ROWS,
    LEAK_MIN_SHARE,
    LEAK_SAMPLE_ROWS,
    MAX_CONFUSION_CLASSES,
)
from ternplug.model.cuts import coarse_bands


def leaking_columns(table: Table, y: NDArray[Any], has_classes: bool) -> list[str]:
    """Return the columns whose bands, learned on half the rows, explain the other half's target."""
    rows = np.random.default_rng(0).permutation(table.sampled_rows(LEAK_SAMPLE_ROWS))
    if len(rows) < LEAK_MIN_ROWS:
        return []
    sample, target = table.take(rows), pd.Series(y[rows])
    # Ranks keep a long tail from deciding. Of many classes, the commonest stand for all.
    values = target.rank().to_frame()
    if has_classes:
        common = target.value_counts().index[:MAX_CONFUSION_CLASSES]
        values = pd.DataFrame({at: target == label for at, label in enumerate(common)}, dtype=float)
    learned, tested = values.iloc[::2], values.iloc[1::2]
    spread = ((tested - tested.mean()) ** 2).to_numpy().sum()

    def leaks(column: int) -> bool:
        readings = [coarse_bands(sample, column, LEAK_BANDS).of(sample)]
        if has_classes and not table.schema.columns[column].is_categorical:
            readings.append(_by_runs_of_class(sample.numbers(column), target))
        for bands in readings:
            means = learned.groupby(bands[::2]).mean().reindex(bands[1::2]).fillna(learned.mean())
            if ((tested.to_numpy() - means.to_numpy()) ** 2).sum() < (1 - LEAK_MIN_SHARE) * spread:
                return True
        return False

    columns = table.schema.columns
    found = [at for at, column in enumerate(columns) if not column.is_ignored and leaks(at)]
    return list(dict.fromkeys(columns[table.schema.sources[at]].name for at in found))


def _by_runs_of_class(numbers: Numbers, target: pd.Series) -> Ints:
    """Return bands that end where a class does in the rows to learn from, however rare it is."""
    known = pd.Series(numbers[::2]).groupby(target.to_numpy()[::2]).agg(["min", "max"]).dropna()
    ends = np.unique(known.to_numpy(np.float64))
    return np.where(np.isnan(numbers), -1, ((ends[1:] + ends[:-1]) / 2).searchsorted(numbers))
