"""Derivatives of XGBoost's own objectives, for those that have no kernel of ours.

No call of XGBoost's returns them. But refreshing a tree writes each leaf's hessian `H` and its
value `-G / (H + lambda)`, so both derivatives can be read from a tree with a leaf for every row.
"""

from itertools import count

import numpy as np
import xgboost

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.base import Derivatives, Objective
from ternplug_xgboost.exchange.documents import (
    encode,
    learner_document,
    learner_of,
    model_of,
    tree_document,
)
from ternplug_xgboost.internals import HOST_VERSION, Document
from ternplug_xgboost.losses.matrices import MetaInfo

MAX_ROWS = 1 << 24  # Rows are told apart by their number, which XGBoost holds in float32.

# With these parameters, a refreshed leaf has the value `-G / (H + 1)`.
_REFRESH = {
    "process_type": "update",
    "updater": "refresh",
    "eta": 1,
    "lambda": 1,
    "min_child_weight": 0,
    "nthread": 1,
    "verbosity": 0,
}


class HostObjective(Objective):
    """One of XGBoost's objectives with one output, which works on the training rows only."""

    def __init__(self, objective: Document, info: MetaInfo, seed: int) -> None:
        n_rows = len(info["label"])
        if n_rows > MAX_ROWS:
            raise UnsupportedConfigError(
                f"objective={objective['name']!r} takes up to {MAX_ROWS:,} rows, not {n_rows:,}; "
                "give it as a function, or train on a sample"
            )
        tree, places = _leaf_per_row(n_rows)
        self._model = encode(
            learner_document(objective, base_score=[0.5], n_features=1, trees=[tree])
        )
        self._matrix = xgboost.DMatrix(places[:, None], nthread=1, **info)
        self._seed = seed
        self.is_ranking = objective["name"].startswith("rank:")
        self._rounds = count()

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._matrix.set_base_margin(margin[0])
        number = next(self._rounds)
        # Ranking draws its pairs by the round's number in 3.2, and later from the seeded stream.
        seeded = {"seed": self._seed + (number if HOST_VERSION >= (3, 3) else 0)}
        with xgboost.config_context(verbosity=0):  # XGBoost warns of any updater that is named.
            booster = xgboost.Booster(_REFRESH | seeded, model_file=self._model)
            booster.update(self._matrix, number)
            (tree,) = model_of(learner_of(booster))["trees"]
        leaves = slice(margin.shape[1] - 1, None)
        out.hessian[0] = tree["sum_hessian"][leaves]
        out.gradient[0] = -tree["split_conditions"][leaves] * (out.hessian[0] + 1)


def _leaf_per_row(n_rows: int) -> tuple[Document, np.ndarray]:
    """Return a tree on one feature with a leaf for each row, and each row's value of that feature.

    The tree is laid out as a heap, whose last `n_rows` nodes are the leaves. The value of row `i`
    leads to the `i`-th of those nodes.
    """
    nodes, first_leaf = np.arange(2 * n_rows - 1), n_rows - 1
    # From left to right come the leaves of the deepest level, and then those of the one above.
    places = (nodes - ((1 << first_leaf.bit_length()) - 1)) % n_rows
    # A node's threshold is the place of the leftmost leaf under its right child.
    leftmost = 2 * nodes[:first_leaf] + 2
    while (is_inner := leftmost < first_leaf).any():
        leftmost[is_inner] = 2 * leftmost[is_inner] + 1
    left = np.where(nodes < first_leaf, 2 * nodes + 1, -1)
    tree = tree_document(
        n_features=1, left=left, values=np.append(places[leftmost], np.zeros(n_rows))
    )
    return tree, places[first_leaf:].astype(np.float32)
