"""Rows out of a DMatrix or a sparse matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray
from scipy import sparse

from ternplug.data.sparse import LeftOut, SparseCells, as_array, with_names
from ternplug.host import RawRows
from ternplug.model.ensemble import Ensemble
from ternplug_xgboost.exchange.naming import named_for
from ternplug_xgboost.exchange.queries import split_off_ids
from ternplug_xgboost.internals import HOST_VERSION
from ternplug_xgboost.losses.matrices import BOUNDS

_MAX_CODE = 1 << 24  # XGBoost's own limit


def unwrap(X: Any, ensemble: Ensemble | None = None) -> RawRows:
    """To XGBoost, what a sparse matrix does not store is missing. A model may read it as zero."""
    if not isinstance(X, xgboost.DMatrix):
        if ensemble is not None and ensemble.task == "ranking":
            X, _ = split_off_ids(X)
        return named_for(
            ensemble, RawRows(SparseCells(X, absent=np.nan) if sparse.issparse(X) else X)
        )
    rows = named_for(ensemble, _matrix_rows(X))
    if ensemble is None or rows.baseline is None:
        return rows
    return replace(rows, baseline=rows.baseline - ensemble.bias)  # it takes the bias's place


def target_of(X: Any) -> Any:
    return unwrap(X).y


def with_coded_columns(
    cells: NDArray[Any], feature_types: Sequence[str], names: Sequence[str] | None = None
) -> pd.DataFrame:
    """An array as a frame, in which a column of type "c" has the categories 0, 1, 2 and so on."""
    if cells.shape[1:] != (len(feature_types),):
        raise ValueError(f"feature_types has {len(feature_types)} entries for X of {cells.shape}")
    frame = pd.DataFrame(cells, columns=names, copy=False)
    for position in np.flatnonzero(np.array(feature_types) == "c").tolist():
        values = cells[:, position].astype(np.float64)
        present = values[~np.isnan(values)]
        if len(bad := present[(present < 0) | (present >= _MAX_CODE) | (present % 1 != 0)]):
            raise ValueError(
                f"column {frame.columns[position]!r} has the feature type 'c', so it must hold "
                f"whole numbers from 0 to {_MAX_CODE - 1:,}, not {bad[0]:g}"
            )
        codes = np.nan_to_num(values, nan=-1).astype(np.int64)
        categories = np.arange(codes.max(initial=-1) + 1)
        frame.isetitem(position, pd.Categorical.from_codes(codes, categories))
    return frame


def garbled_names_error(column: str) -> ValueError:
    return ValueError(
        f"column {column!r} has category names that are not ASCII, which XGBoost 3.2 garbles as it "
        "reads them; use a newer XGBoost from the start, or give the data frame to ternplug.wrap"
    )


def with_bounds(rows: RawRows, X: Any) -> RawRows:
    """With the bounds that a DMatrix holds, in place of its labels."""
    bounds = [X.get_float_info(field) for field in BOUNDS] if isinstance(X, xgboost.DMatrix) else []
    return replace(rows, y=np.column_stack(bounds)) if bounds and all(map(len, bounds)) else rows


def _matrix_rows(matrix: xgboost.DMatrix) -> RawRows:
    n_rows = matrix.num_row()

    def per_row(values: NDArray[Any]) -> NDArray[Any] | None:
        if not len(values):
            return None
        return values if len(values) == n_rows else values.reshape(n_rows, -1)

    labels, weights, groups = matrix.get_label(), matrix.get_weight(), matrix.get_group()
    if not len(labels):  # survival:aft has bounds instead, and reads them from the matrix
        labels = np.zeros(len(matrix.get_float_info(BOUNDS[0])))
    if len(groups) and len(weights):  # ranking weighs groups, not rows
        weights = np.repeat(weights, groups)
    baseline = per_row(matrix.get_base_margin())
    queries = np.repeat(np.arange(len(groups)), groups) if len(groups) else None
    rows = _matrix_features(matrix), per_row(labels), per_row(weights), baseline
    return RawRows(*rows, queries=queries)


def _left_out(matrix: xgboost.DMatrix, stored: sparse.csr_matrix) -> LeftOut:
    """A DMatrix drops NaN as it drops a sparse matrix's zeros, so only its looks tell which it was.

    A QuantileDMatrix does not even show whether it stores a zero.
    """
    is_mostly_empty = 2 * stored.nnz < matrix.num_row() * matrix.num_col()
    has_values = not isinstance(matrix, xgboost.QuantileDMatrix)
    return "likely zeros" if is_mostly_empty and has_values and stored.data.all() else "unknown"


def _raise_lowest_bins(stored: sparse.csr_matrix, matrix: xgboost.QuantileDMatrix) -> None:
    """The lowest bin's value lies below zero, where it would pass for an entry that is left out."""
    starts, cuts = matrix.get_quantile_cut()
    tops = np.nextafter(cuts.take(starts[:-1].astype(np.intp) + 1, mode="clip"), -np.inf)
    has_gaps = np.bincount(stored.indices, minlength=matrix.num_col()) < matrix.num_row()
    stored.data = np.maximum(stored.data, np.where(has_gaps, tops, -np.inf)[stored.indices])


def _matrix_features(matrix: xgboost.DMatrix) -> Any:
    """Of a QuantileDMatrix, a value in each row's bin: enough to train and to score alike."""
    stored, types = matrix.get_data(), matrix.feature_types or []
    if isinstance(matrix, xgboost.QuantileDMatrix) and "c" not in types:
        _raise_lowest_bins(stored, matrix)
    cells = SparseCells(stored, absent=np.nan, left_out=_left_out(matrix, stored))
    if "c" not in types:
        names = matrix.feature_names
        return cells if names is None else with_names(cells, names)
    frame = with_coded_columns(as_array(cells), types, matrix.feature_names)
    named = matrix.get_categories(export_to_arrow=True).to_arrow()
    for position, (column, labels) in enumerate(named):
        if labels is None:
            continue
        is_text = labels.type == "string"
        if is_text and HOST_VERSION < (3, 3) and not labels.buffers()[-1].to_pybytes().isascii():
            raise garbled_names_error(column)
        codes = frame.iloc[:, position].cat.codes
        frame.isetitem(position, pd.Categorical.from_codes(codes, labels.to_pandas()))
    return frame
