"""The rows that CatBoost itself would read, in its order: by timestamp, or in the folds of `cv`.

No call returns them. But a metric is shown each row's weight, so the weights number the rows.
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

MAX_ROWS = 1 << 24  # weights are float32
_QUIET_ROUNDS = 3  # orders in a row that show no further tie

_ONE_STUMP = QUIET | {
    **{"iterations": 1, "depth": 1, "border_count": 1, "max_ctr_complexity": 1},
    **{"has_time": True, "allow_const_label": True, "bootstrap_type": "No"},
}


def time_ranks(pool: Pool) -> Ints | None:
    """Each row's place in the order of the Pool's timestamps, or None if that is its position."""
    if pd.isna(pool.get_label()).any():
        warn(
            "CatBoost does not hand out the timestamps of a Pool whose targets have gaps, so "
            "has_time follows the order of the rows; give any other order as time="
        )
        return None
    numbered = pool.slice(np.arange(pool.num_row()))
    numbered.set_weight(_numbers(pool.num_row()))
    if pool.get_group_id_hash() is not None:
        numbered.set_group_weight(np.ones(pool.num_row()))
    order = _weights_seen(numbered)[0].astype(np.int64) - 1
    return None if (np.diff(order) == 1).all() else order.argsort()


def times_of(pool: Pool, ranks: Ints | None) -> Ints | None:
    """As `ranks`, from `time_ranks`, but equal for rows of equal timestamp.

    CatBoost's order among such rows depends on how they come. So time moves on only at the places
    that no row crosses when they come in other orders. A Pool with groups cannot be reordered.
    """
    if pool.get_group_id_hash() is not None or pd.isna(pool.get_label()).any():
        return ranks
    places, rng = np.arange(pool.num_row()), np.random.default_rng(0)
    order = places if ranks is None else ranks.argsort()
    ends_a_time, mixed, n_quiet = np.ones(len(places), np.bool_), places[::-1], 0
    while n_quiet < _QUIET_ROUNDS and ends_a_time[:-1].any():
        again = time_ranks(pool.slice(order[mixed]))
        resorted = mixed if again is None else mixed[again.argsort()]
        is_uncrossed = np.maximum.accumulate(resorted) == places
        n_quiet = 0 if (ends_a_time & ~is_uncrossed).any() else n_quiet + 1
        ends_a_time, mixed = ends_a_time & is_uncrossed, rng.permutation(places)
    if ends_a_time.all() or not ends_a_time[:-1].any():  # no ties, or no timestamps
        return ranks
    return (ends_a_time.cumsum() - ends_a_time)[order.argsort()]


def group_weights(pool: Pool) -> Floats:
    """The weight of each row's group, which no call returns either."""
    plain = pool.slice(np.arange(pool.num_row())).set_weight(np.ones(pool.num_row()))
    return _weights_seen(plain, eval_set=plain)[-1]


def has_subgroups(pool: Pool) -> bool:
    """Whether rows share a `subgroup_id`, which shows only in PFound: it counts one row of each."""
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
    """The training and test rows of each fold, given the arguments of `catboost.cv` for that."""
    numbers, witness, queries = _numbers(pool.num_row()), _Witness(), pool.get_group_id_hash()
    labels = np.reshape(pool.get_label(), (len(numbers), -1))[:, 0]
    strata = np.unique(labels, return_inverse=True)[1]
    stand_in = Pool(numbers[:, None], strata, weight=numbers, group_id=queries)
    with TemporaryDirectory() as folder, host_refusals(), one_at_a_time():
        parameters = {"loss_function": "RMSE", "eval_metric": witness, "train_dir": folder}
        catboost.cv(stand_in, _ONE_STUMP | parameters, **splitting)
    parts = [weights.astype(np.int64) - 1 for weights in witness.seen]
    parts = parts if queries is None else list(map(np.sort, parts))  # as `Pool.slice` needs them
    return list(zip(parts[::2], parts[1::2], strict=True))


def _weights_seen(pool: Pool, eval_set: Pool | None = None) -> list[Floats]:
    labels, loss, witness = np.asarray(pool.get_label()), "RMSE", _Witness()
    if labels.ndim > 1:
        loss, witness = "MultiRMSE", _WitnessOfSeveral()
    elif labels.dtype.kind not in "fiub" and pool.get_group_id_hash() is None:
        loss = "MultiClass"
    stump = CatBoost(_ONE_STUMP | {"loss_function": loss, "eval_metric": witness})
    with host_refusals(), one_at_a_time():
        stump.fit(pool, eval_set=eval_set)
    return witness.seen


def _numbers(n_rows: int) -> Any:
    if n_rows > MAX_ROWS:
        raise UnsupportedConfigError(
            f"CatBoost's order can be followed for up to {MAX_ROWS:,} rows, not {n_rows:,}; give a "
            "data frame, with time= or a splitter of scikit-learn's"
        )
    return np.arange(1, n_rows + 1, dtype=np.float32)


class _Witness:
    """A metric that notes which rows it was shown."""

    no_jit = True

    def __init__(self) -> None:
        self.seen: list[Floats] = []

    def __deepcopy__(self, memo: Any) -> "_Witness":  # CatBoost trains with a copy
        return self

    def is_max_optimal(self) -> bool:
        return False

    def get_final_error(self, error: float, weight: float) -> float:
        return 0.0

    def evaluate(self, margins: Any, target: Any, weights: Any) -> tuple[float, float]:
        self.seen.append(np.ones(len(margins[0])) if weights is None else np.array(weights))
        return 0.0, 1.0


class _WitnessOfSeveral(_Witness, MultiTargetCustomMetric):
    pass
