"""The rows that CatBoost itself would read, in its order: by timestamp, or in the folds of `cv`.

No call returns them. But a metric is shown each row's weight, so the weights number the rows.
"""

from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
from catboost import CatBoost, Pool

from ternplug.arrays import Ints
from ternplug.errors import UnsupportedConfigError
from ternplug_catboost.defaults import QUIET, one_at_a_time
from ternplug_catboost.errors import host_refusals

MAX_ROWS = 1 << 24  # weights are float32

_ONE_STUMP = QUIET | {
    **{"iterations": 1, "depth": 1, "border_count": 1, "max_ctr_complexity": 1},
    **{"has_time": True, "allow_const_label": True, "bootstrap_type": "No"},
}


def time_ranks(pool: Pool, has_classes: bool) -> Ints | None:
    """Each row's place in the order of the Pool's timestamps, or None if that is its position."""
    numbered, witness = pool.slice(np.arange(pool.num_row())), _Witness()
    numbered.set_weight(_numbers(pool.num_row()))
    loss = "MultiClass" if has_classes else "RMSE"
    with host_refusals(), one_at_a_time():
        CatBoost(_ONE_STUMP | {"loss_function": loss, "eval_metric": witness}).fit(numbered)
    order = witness.seen[0]
    return None if (np.diff(order) == 1).all() else order.argsort()


def cv_folds(labels: Any, **splitting: Any) -> list[tuple[Ints, Ints]]:
    """The training and test rows of each fold, given the arguments of `catboost.cv` for that."""
    numbers, witness = _numbers(len(labels)), _Witness()
    pool = Pool(numbers[:, None], np.unique(labels, return_inverse=True)[1], weight=numbers)
    with TemporaryDirectory() as folder, host_refusals(), one_at_a_time():
        parameters = {"loss_function": "RMSE", "eval_metric": witness, "train_dir": folder}
        catboost.cv(pool, _ONE_STUMP | parameters, **splitting)
    return list(zip(witness.seen[::2], witness.seen[1::2], strict=True))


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
        self.seen: list[Ints] = []

    def __deepcopy__(self, memo: Any) -> "_Witness":  # CatBoost trains with a copy
        return self

    def is_max_optimal(self) -> bool:
        return False

    def get_final_error(self, error: float, weight: float) -> float:
        return 0.0

    def evaluate(self, margins: Any, target: Any, weights: Any) -> tuple[float, float]:
        self.seen.append(np.array([1] if weights is None else weights, np.int64) - 1)
        return 0.0, 1.0
