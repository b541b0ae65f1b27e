"""The order in which CatBoost reads a Pool's rows: by timestamp, or in the folds of `cv`.

No call returns it. But a user's metric is shown each row's weight, so we number the rows by
their weights and let CatBoost fit one stump with a metric that records them. The weights of groups
and the presence of subgroups are found by such a fit too.
"""

from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd
from catboost import CatBoost, MultiTargetCustomMetric, Pool
from catboost.utils import eval_metric

from ternplug.arrays import Floats, Ints
from ternplug.errors import UnsupportedConfigError, warn
from ternplug_catboost.config.resolving import QUIET, one_at_a_time
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.tuning import TIMESTAMP_TIE_PATIENCE

MAX_ROWS = 1 << 24  # Weights are float32, which holds every whole number only up to this one.

_ONE_STUMP = QUIET | {
    "iterations": 1,
    "depth": 1,
    "border_count": 1,
    "max_ctr_complexity": 1,
    "has_time": True,
    "allow_const_label": True,
    "bootstrap_type": "No",
}


def time_ranks(pool: Pool) -> Ints | None:
    """Return each row's place in the order of the Pool's timestamps.

    None means that the rows are in that order already, or that it cannot be read.
    """
    if pd.isna(pool.get_label()).any():
        warn(
            "CatBoost does not hand out the timestamps of a Pool whose targets have gaps, so "
            "has_time follows the order of the rows; give any other order as time="
        )
        return None
    numbered = pool.slice(np.arange(pool.num_row()))
    numbered.set_weight(_row_numbers(pool.num_row()))
    if pool.get_group_id_hash() is not None:
        numbered.set_group_weight(np.ones(pool.num_row()))
    order = _weights_seen(numbered)[0].astype(np.int64) - 1
    return None if (np.diff(order) == 1).all() else order.argsort()


def times_of(pool: Pool, ranks: Ints | None) -> Ints | None:
    """Return a time for each row, in the order of `ranks` but equal for equal timestamps.

    `ranks` comes from `time_ranks`. CatBoost's order among rows of equal timestamp depends on how
    they come. So time moves on only at the places that no row crosses when they come in other
    orders. A Pool with groups cannot be reordered, and keeps its `ranks`.
    """
    if pool.get_group_id_hash() is not None or pd.isna(pool.get_label()).any():
        return ranks
    places, rng = np.arange(pool.num_row()), np.random.default_rng(0)
    order = places if ranks is None else ranks.argsort()
    ends_a_time = np.ones(len(places), np.bool_)
    mixed = places[::-1]
    n_without_tie = 0
    while n_without_tie < TIMESTAMP_TIE_PATIENCE and ends_a_time[:-1].any():
        again = time_ranks(pool.slice(order[mixed]))
        resorted = mixed if again is None else mixed[again.argsort()]
        is_uncrossed = np.maximum.accumulate(resorted) == places
        n_without_tie = 0 if (ends_a_time & ~is_uncrossed).any() else n_without_tie + 1
        ends_a_time = ends_a_time & is_uncrossed
        mixed = rng.permutation(places)
    # If every place ends a time there are no ties, and if none does there are no timestamps.
    if ends_a_time.all() or not ends_a_time[:-1].any():
        return ranks
    return (ends_a_time.cumsum() - ends_a_time)[order.argsort()]


def group_weights(pool: Pool) -> Floats:
    """Return the weight of each row's group, which no call of CatBoost's returns."""
    plain = pool.slice(np.arange(pool.num_row())).set_weight(np.ones(pool.num_row()))
    return _weights_seen(plain, eval_set=plain)[-1]


def has_subgroups(pool: Pool) -> bool:
    """Return whether any rows share a `subgroup_id`.

    That shows only in PFound, which counts one row of each subgroup.
    """
    if (queries := pool.get_group_id_hash()) is None or np.ndim(pool.get_label()) != 1:
        return False
    labels = pd.to_numeric(pool.get_label(), errors="coerce").astype(np.float64)
    if not ((labels >= 0) & (labels <= 1)).all():  # PFound refuses any others.
        return False
    metric = "PFound:use_weights=false"
    with host_refusals(), one_at_a_time():
        stump = CatBoost(_ONE_STUMP | {"loss_function": "RMSE"}).fit(pool)
        ((with_them,),) = stump.eval_metrics(pool, [metric], thread_count=1).values()
        margins = stump.predict(pool, thread_count=1)
        (without,) = eval_metric(labels, margins, metric, group_id=queries)
    return not np.isclose(with_them, without, rtol=1e-9)


def cv_folds(pool: Pool, **splitting: Any) -> list[tuple[Ints, Ints]]:
    """Return the training and test rows of each fold. `splitting` goes to `catboost.cv`."""
    numbers, queries = _row_numbers(pool.num_row()), pool.get_group_id_hash()
    recorder = _WeightRecorder()
    labels = np.reshape(pool.get_label(), (len(numbers), -1))[:, 0]
    strata = np.unique(labels, return_inverse=True)[1]
    stand_in = Pool(numbers[:, None], strata, weight=numbers, group_id=queries)
    with TemporaryDirectory() as folder, host_refusals(), one_at_a_time():
        parameters = {"loss_function": "RMSE", "eval_metric": recorder, "train_dir": folder}
        catboost.cv(stand_in, _ONE_STUMP | parameters, **splitting)
    parts = [weights.astype(np.int64) - 1 for weights in recorder.seen]
    if queries is not None:  # `Pool.slice` needs the rows of groups in their order.
        parts = list(map(np.sort, parts))
    return list(zip(parts[::2], parts[1::2], strict=True))


def _weights_seen(pool: Pool, eval_set: Pool | None = None) -> list[Floats]:
    """Return the weights that a fit shows its metric: the training rows', then any eval set's."""
    labels = np.asarray(pool.get_label())
    loss, recorder = "RMSE", _WeightRecorder()
    if labels.ndim > 1:
        loss, recorder = "MultiRMSE", _MultiTargetWeightRecorder()
    elif labels.dtype.kind not in "fiub" and pool.get_group_id_hash() is None:
        loss = "MultiClass"
    stump = CatBoost(_ONE_STUMP | {"loss_function": loss, "eval_metric": recorder})
    with host_refusals(), one_at_a_time():
        stump.fit(pool, eval_set=eval_set)
    return recorder.seen


def _row_numbers(n_rows: int) -> Any:
    """Return the numbers from 1 to `n_rows`, to serve as weights."""
    if n_rows > MAX_ROWS:
        raise UnsupportedConfigError(
            f"CatBoost's order can be followed for up to {MAX_ROWS:,} rows, not {n_rows:,}; give a "
            "data frame, with time= or a splitter of scikit-learn's"
        )
    return np.arange(1, n_rows + 1, dtype=np.float32)


class _WeightRecorder:
    """A metric that records the weights of each set of rows that it is shown."""

    no_jit = True

    def __init__(self) -> None:
        self.seen: list[Floats] = []

    def __deepcopy__(self, memo: Any) -> "_WeightRecorder":
        # CatBoost trains with a copy of the metric, and we must see what that copy records.
        return self

    def is_max_optimal(self) -> bool:
        return False

    def get_final_error(self, error: float, weight: float) -> float:
        return 0.0

    def evaluate(self, margins: Any, target: Any, weights: Any) -> tuple[float, float]:
        self.seen.append(np.ones(len(margins[0])) if weights is None else np.array(weights))
        return 0.0, 1.0


class _MultiTargetWeightRecorder(_WeightRecorder, MultiTargetCustomMetric):
    """The same metric for several targets, which CatBoost tells by its base class."""
