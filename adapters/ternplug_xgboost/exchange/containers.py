"""The rows that a DMatrix or a sparse matrix holds, in the form that the core reads."""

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
from ternplug_xgboost.exchange.codebook import MAX_CODE
from ternplug_xgboost.exchange.naming import named_for
from ternplug_xgboost.exchange.queries import split_off_ids
from ternplug_xgboost.internals import HOST_VERSION
from ternplug_xgboost.losses.matrices import BOUNDS
from ternplug_xgboost.tuning import MAX_SPARSE_DENSITY


def unwrap(X: Any, ensemble: Ensemble | None = None) -> RawRows:
    """Return the contents of a DMatrix, or any other table as it is.

    `ensemble` is the model that will score the rows, if there is one. To XGBoost, an entry that a
    sparse matrix does not store is missing. A model may read it as zero.
    """
    if not isinstance(X, xgboost.DMatrix):
        if ensemble is not None and ensemble.task == "ranking":
            X, _ = split_off_ids(X)
        cells = SparseCells(X, absent=np.nan) if sparse.issparse(X) else X
        return named_for(ensemble, RawRows(cells))
    rows = named_for(ensemble, _matrix_rows(X))
    if ensemble is None or rows.baseline is None:
        return rows
    # A base margin takes the place of the bias, whereas a baseline is added to the bias.
    return replace(rows, baseline=rows.baseline - ensemble.bias)


def target_of(X: Any) -> Any:
    """Return the labels that a DMatrix holds, or None for any other table."""
    return unwrap(X).y


def with_coded_columns(
    cells: NDArray[Any], feature_types: Sequence[str], names: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return an array as a frame, whose columns of type "c" have the categories 0, 1, 2, ..."""
    if cells.shape[1:] != (len(feature_types),):
        raise ValueError(f"feature_types has {len(feature_types)} entries for X of {cells.shape}")
    frame = pd.DataFrame(cells, columns=names, copy=False)
    for position in np.flatnonzero(np.array(feature_types) == "c").tolist():
        values = cells[:, position].astype(np.float64)
        present = values[~np.isnan(values)]
        bad = present[(present < 0) | (present >= MAX_CODE) | (present % 1 != 0)]
        if len(bad):
            raise ValueError(
                f"column {frame.columns[position]!r} has the feature type 'c', so it must hold "
                f"whole numbers from 0 to {MAX_CODE - 1:,}, not {bad[0]:g}"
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
    """Return the rows with the label bounds of `X` as their target, if it is a DMatrix with any."""
    bounds = [X.get_float_info(field) for field in BOUNDS] if isinstance(X, xgboost.DMatrix) else []
    return replace(rows, y=np.column_stack(bounds)) if bounds and all(map(len, bounds)) else rows


def _matrix_rows(matrix: xgboost.DMatrix) -> RawRows:
    n_rows = matrix.num_row()

    def per_row(values: NDArray[Any]) -> NDArray[Any] | None:
        if not len(values):
            return None
        return values if len(values) == n_rows else values.reshape(n_rows, -1)

    labels, weights, groups = matrix.get_label(), matrix.get_weight(), matrix.get_group()
    if not len(labels):  # Under survival:aft there are bounds instead, which `with_bounds` reads.
        labels = np.zeros(len(matrix.get_float_info(BOUNDS[0])))
    if len(groups) and len(weights):  # In ranking, XGBoost has a weight for each query.
        weights = np.repeat(weights, groups)
    baseline = per_row(matrix.get_base_margin())
    queries = np.repeat(np.arange(len(groups)), groups) if len(groups) else None
    return RawRows(
        X=_matrix_features(matrix),
        y=per_row(labels),
        weight=per_row(weights),
        baseline=baseline,
        queries=queries,
    )


def _guess_left_out(matrix: xgboost.DMatrix, stored: sparse.csr_matrix) -> LeftOut:
    """Guess what the user's table held in the cells that the matrix does not store.

    A DMatrix drops NaN just as it drops a sparse matrix's zeros, so only the stored cells hint at
    which it was. A QuantileDMatrix does not even show whether it stores a zero.
    """
    is_mostly_empty = stored.nnz < MAX_SPARSE_DENSITY * matrix.num_row() * matrix.num_col()
    has_values = not isinstance(matrix, xgboost.QuantileDMatrix)
    return "likely zeros" if is_mostly_empty and has_values and stored.data.all() else "unknown"


def _raise_lowest_bins(stored: sparse.csr_matrix, matrix: xgboost.QuantileDMatrix) -> None:
    """Move the values of the lowest bin to its top, in place, in each column that has gaps.

    XGBoost's value for that bin lies below zero, where it would pass for an entry that is left out.
    """
    starts, cuts = matrix.get_quantile_cut()
    tops = np.nextafter(cuts.take(starts[:-1].astype(np.intp) + 1, mode="clip"), -np.inf)
    has_gaps = np.bincount(stored.indices, minlength=matrix.num_col()) < matrix.num_row()
    stored.data = np.maximum(stored.data, np.where(has_gaps, tops, -np.inf)[stored.indices])


def _matrix_features(matrix: xgboost.DMatrix) -> Any:
    """Return the features of a matrix, as sparse cells or, if it has categories, as a frame.

    A QuantileDMatrix gives only some value in each row's bin, which is enough to train and to score
    alike.
    """
    stored = matrix.get_data()
    types = matrix.feature_types or []
    if isinstance(matrix, xgboost.QuantileDMatrix) and "c" not in types:
        _raise_lowest_bins(stored, matrix)
    cells = SparseCells(stored, absent=np.nan, left_out=_guess_left_out(matrix, stored))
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
