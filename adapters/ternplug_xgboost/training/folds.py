"""The folds of a DMatrix, drawn as `xgboost.cv` draws them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost
from sklearn.model_selection import KFold, StratifiedKFold

from ternplug.arrays import Ints
from ternplug_xgboost.errors import plain_errors


def split_matrix(
    matrix: xgboost.DMatrix, n_folds: int, folds: Any, *, stratified: bool, shuffle: bool, seed: int
) -> list[tuple[xgboost.DMatrix, xgboost.DMatrix]]:
    """Return the training rows and the test rows of each fold.

    `folds` is a splitter, pairs of positions, or None to draw `n_folds` folds.
    """
    if not isinstance(matrix, xgboost.DMatrix):
        raise TypeError(f"dtrain must be a DMatrix, not {type(matrix).__name__}")
    if isinstance(matrix, xgboost.QuantileDMatrix):
        raise ValueError("a QuantileDMatrix cannot be cut into folds; give cv a DMatrix")
    sizes = matrix.get_group()
    if folds is None and stratified:
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
    if folds is None:
        parts = _random_parts(len(sizes) or matrix.num_row(), n_folds, shuffle, seed)
    elif len(sizes):
        raise ValueError("folds and stratified would cut through query groups; use nfold")
    else:
        labels = matrix.get_label()
        parts = folds.split(labels, labels) if hasattr(folds, "split") else folds
    with plain_errors():
        pairs = [(_part(matrix, train), _part(matrix, test)) for train, test in parts]
    if not pairs:
        raise ValueError("folds is empty")
    return pairs


def _random_parts(
    n_units: int, n_folds: int, shuffle: bool, seed: int
) -> Iterator[tuple[Ints, Ints]]:
    """Return each fold's training and test positions among `n_units` rows or query groups."""
    # XGBoost seeds numpy's global generator, and only the legacy class gives the same order.
    order = np.random.RandomState(seed).permutation(n_units) if shuffle else np.arange(n_units)
    return ((order[train], order[test]) for train, test in KFold(n_folds).split(order))


def _part(matrix: xgboost.DMatrix, units: Ints) -> xgboost.DMatrix:
    """Return the rows at these positions or, if the matrix has query groups, those groups."""
    sizes = matrix.get_group().astype(np.int64)
    if not len(sizes):
        positions = np.asarray(units)
        last = matrix.num_row() - 1
        # XGBoost reads whatever memory a position points to.
        if positions.dtype.kind not in "iu" or ((positions < 0) | (positions > last)).any():
            raise ValueError(f"each part of a fold must list positions from 0 to {last}")
        return matrix.slice(positions)
    starts = sizes.cumsum() - sizes
    rows = np.concatenate([np.arange(starts[g], starts[g] + sizes[g]) for g in units])
    part = matrix.slice(rows, allow_groups=True)
    part.set_group(sizes[units])
    # There is one weight for each group, which `slice` does not expect.
    if len(weights := matrix.get_weight()):
        part.set_weight(weights[units])
    return part
