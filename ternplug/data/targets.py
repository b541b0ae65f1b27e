"""Reading what comes with a row's features: its target, weight, baseline, time, group and query."""

from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from sklearn.utils.validation import column_or_1d

from ternplug.arrays import Floats, Indices, Mask
from ternplug.data.columns import RawColumn, some_of
from ternplug.data.labels import label_of
from ternplug.data.sources import as_series, open_table
from ternplug.data.table import Pairs, Targets

_LARGEST_TARGET = float(np.finfo(np.float32).max)  # Both hosts hold targets in float32.
_OFFSET = "the offset (baseline, base_margin)"

# A ranker takes each row's query from a column of this name, if it is not given otherwise.
QUERY_COLUMN = "qid"

# The kind says what `y` may hold. "labels" are columns of 0 or 1, and "shares" may lie between.
TargetKind = Literal["single", "several", "several with gaps", "labels", "shares", "bounds"]


class Target:
    """The target of some rows: one value for each, none of them missing."""

    def __init__(self, y: Any, n_rows: int) -> None:
        _require(y)
        name = getattr(y, "name", None)
        self._subject = f"the target {name!r}" if name else "the target y"
        self._values = _per_row(y, n_rows, self._subject)
        self._column = RawColumn(self._values, self._subject)
        _refuse(self._values.isna().to_numpy(), f"{self._subject} is missing (NaN)")

    def numbers(self) -> Floats:
        """Return the values as finite numbers that fit in float32."""
        values = _finite_numbers(self._column, self._subject)
        _refuse(np.abs(values) > _LARGEST_TARGET, f"{self._subject} is too large for float32")
        return values

    def has_fractions(self) -> bool:
        """Return whether the values are floats, of which some are not whole."""
        values = self._values
        distinct = values.cat.categories if values.dtype == "category" else values
        is_float = infer_dtype(distinct) in ("floating", "mixed-integer-float")
        return is_float and not np.array_equal(numbers := self.numbers(), numbers.round())

    def probabilities(self) -> Floats:
        """Return the values as numbers from 0 to 1."""
        values = self.numbers()
        _refuse((values < 0) | (values > 1), f"{self._subject} is a probability outside 0 to 1")
        return values

    def classes(self) -> NDArray[Any]:
        """Return the distinct values, sorted, in the plainest dtype that holds them."""
        if self.has_fractions():
            fraction = self.numbers()[(self.numbers() % 1).argmax()]
            raise ValueError(
                f"Unknown label type: {self._subject} is continuous (it holds {fraction}), "
                "and a classifier needs classes; use a regressor"
            )
        first_rows = pd.Series(self._column.labelled().codes).drop_duplicates().index
        distinct = self._values.iloc[first_rows].tolist()
        if others := [value for value in distinct if not isinstance(value, str | Real | np.bool_)]:
            raise ValueError(
                f"Unknown label type: {self._subject} holds {some_of(others)}, "
                "and classes must be text, numbers or booleans"
            )
        if len({isinstance(value, str) for value in distinct}) > 1:
            raise ValueError(f"{self._subject} mixes text and numbers: {some_of(distinct)}")
        dtype = self._values.dtype
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return np.sort(np.array(distinct, dtype if is_plain else None))

    def class_numbers(self, classes: NDArray[Any]) -> Floats:
        """Return the position of each row's value in `classes`."""
        codes, text = self._column.labelled()
        labels = text.to_pylist()
        number_of = {label_of(value): number for number, value in enumerate(classes.tolist())}
        numbers = np.array([number_of.get(label, -1) for label in labels], np.float64)[codes]
        if (numbers < 0).any():
            unknown = [labels[code] for code in np.unique(codes[numbers < 0])]
            raise ValueError(
                f"{self._subject} holds {some_of(unknown)}, "
                f"but the classes are {some_of(classes.tolist())}"
            )
        return numbers

    def require_two_classes(self, numbers: Floats, weights: Floats) -> None:
        """Refuse class numbers that are all the same among the rows with a weight."""
        counted = numbers[weights > 0]
        if counted.min() == counted.max():
            (only,) = self._values.iloc[[int(weights.argmax())]].tolist()
            among = "" if weights.all() else " among the rows with a weight"
            raise ValueError(
                f"{self._subject} has only one class{among}, {only!r}; a classifier needs two"
            )


def count_columns(y: Any) -> int:
    """Return the number of columns of a target, which is 1 unless it is a table."""
    shape = _shape(y)
    return shape[1] if len(shape) == 2 else 1


def read_target_columns(y: Any, n_rows: int, kind: TargetKind) -> Floats:
    """Return the target as `(rows, columns)`. The kind may be any but "single"."""
    _require(y)
    if kind == "bounds" and count_columns(y) != 2:
        raise ValueError(
            f"the target y must hold a lower and an upper bound for each row, "
            f"but has shape {_shape(y)}"
        )
    source = open_table(y) if len(_shape(y)) == 2 else None
    names = [""] if source is None else [f", column {label!r}," for label in source.labels]
    columns = []
    for position, name in enumerate(names):
        subject = f"the target y{name}"
        cells = _per_row(y if source is None else source.column(position), n_rows, subject)
        values = RawColumn(cells, subject).exact_numbers().astype(np.float64)
        columns.append(values)
        _refuse(np.isnan(values) & (kind != "several with gaps"), f"{subject} is missing (NaN)")
        is_open = (values == np.inf) & (kind == "bounds" and position == 1)
        _refuse((np.abs(values) > _LARGEST_TARGET) & ~is_open, f"{subject} is infinite in float32")
        if kind in ("labels", "shares"):
            _refuse((values < 0) | (values > 1), f"{subject} is outside 0 to 1")
            _refuse((values % 1 != 0) & (kind == "labels"), f"{subject} is neither 0 nor 1")
    if not columns:
        raise ValueError("the target y has no columns")
    return np.column_stack(columns)


def check_bounds(bounds: Floats, open_end: float | None = None) -> None:
    """Refuse `(rows, 2)` bounds on a time that are negative, both 0, or in the wrong order.

    An open end is 0 or infinity. A host may have one more number for it, which is `open_end`.
    """
    lower, upper = np.where(bounds == open_end, [0, np.inf], bounds).T
    _refuse((lower < 0) | (upper <= 0), "a bound of the target is a negative time, or both are 0,")
    _refuse(lower > upper, "the target's lower bound is above its upper bound")


def check_events(targets: Targets) -> None:
    """Refuse a survival target in which every time is censored."""
    if not (targets.values > 0).any():
        raise ValueError("the target has no event: for Cox that is a time above 0")


def check_rankable(targets: Targets) -> None:
    """Refuse targets unless some query has two rows that differ. Other queries teach nothing."""
    differs = np.append(False, np.diff(targets.values) != 0)
    differs[targets.query_starts[:-1]] = False
    if not differs.any():
        raise ValueError(
            "no query (group) has two rows whose targets differ, so none can be ranked"
        )


def read_weights(weight: Any, n_rows: int, subject: str = "sample_weight") -> Floats:
    """Return a weight for each row. They must be finite, not negative, and not all zero."""
    weights = read_any_weights(weight, n_rows, subject)
    if weight is not None:
        require_weight(weights, subject)
    return weights


def read_any_weights(weight: Any, n_rows: int, subject: str = "sample_weight") -> Floats:
    """Return a weight for each row, even if all are zero, as they may be in a part of a table."""
    if weight is None:
        return np.ones(n_rows)
    per_row = np.full(n_rows, weight) if np.isscalar(weight) else weight
    weights = _finite_numbers(RawColumn(_per_row(per_row, n_rows, subject), subject), subject)
    _refuse(weights < 0, f"{subject} is negative")
    return weights


def require_weight(weights: Floats, subject: str = "sample_weight") -> None:
    """Refuse weights that are all zero."""
    if not weights.any():
        raise ValueError(f"{subject} is zero in every row")


def weights_by_row(weight: Any, queries: Indices | None) -> Any:
    """Return a ranker's weights by row, if they were given as one for each query."""
    if queries is None or np.ndim(weight) != 1 or len(weight) == len(queries):
        return weight
    n_queries = queries.max(initial=0) + 1
    if len(weight) != n_queries:
        raise ValueError(f"sample_weight has {len(weight):,} values for {n_queries:,} queries")
    return np.asarray(weight)[queries]


def read_baseline(baseline: Any, n_rows: int) -> Floats | None:
    """Return the offsets as `(outputs, rows)`.

    They may come as `(rows,)`, as `(rows, outputs)`, or with the rows of that laid end to end.
    """
    if baseline is None:
        return None
    values = np.asarray(baseline, np.float64)
    if values.ndim == 1 and len(values) > n_rows > 0 and len(values) % n_rows == 0:
        values = values.reshape(n_rows, -1)
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise ValueError(f"{_OFFSET} has shape {values.shape}, but X has {n_rows:,} rows")
    values = np.atleast_2d(values.T).copy()
    _refuse(~np.isfinite(values.sum(axis=0)), f"{_OFFSET} is NaN or infinite")
    return values


def check_baseline(baseline: Floats | None, n_outputs: int) -> None:
    """Refuse a baseline that does not have one offset for each output."""
    if baseline is not None and len(baseline) != n_outputs:
        raise ValueError(
            f"{_OFFSET} has {len(baseline)} value(s) per row, but the "
            f"model has {n_outputs} output(s) and needs an offset for each"
        )


def read_time(time: Any, n_rows: int) -> NDArray[Any] | None:
    """Return numbers, dates or ISO 8601 text as an array that sorts in the order of time."""
    if time is None:
        return None
    values = _per_row(time, n_rows, "time")
    _refuse(values.isna().to_numpy(), "time is missing")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if values.dtype.kind in "iufm":
        return values.to_numpy()
    if infer_dtype(values) in ("integer", "floating", "mixed-integer-float"):
        return pd.to_numeric(values).to_numpy()
    dates = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    if dates.isna().any():
        unknown = values[dates.isna()].unique().tolist()
        raise ValueError(f"time must hold numbers or dates (2024-01-31), not {some_of(unknown)}")
    return dates.dt.tz_localize(None).to_numpy()


def read_groups(groups: Any, n_rows: int) -> Indices | None:
    """Return each row's group as a number from 0. The labels may be of any kind."""
    if groups is None:
        return None
    codes, _ = pd.factorize(_per_row(groups, n_rows, "groups"), sort=True)
    _refuse(codes < 0, "groups is missing")
    return codes.astype(np.uint32)


def read_queries(queries: Any, n_rows: int) -> Indices | None:
    """Return each row's query as a number that counts up from 0. The labels may be of any kind."""
    if queries is None:
        return None
    subject = "the query (group) id"
    codes, labels = pd.factorize(_per_row(queries, n_rows, subject))
    _refuse(codes < 0, f"{subject} is missing")
    returns = np.flatnonzero(np.diff(codes) < 0) + 1
    if len(returns):
        raise ValueError(
            f"the rows of each query (group) must be contiguous, but "
            f"{labels.tolist()[codes[returns[0]]]!r} comes back at position {returns[0]}; "
            "sort the rows by query"
        )
    return codes.astype(np.uint32)


def read_pairs(pairs: Any, weights: Any, queries: Indices | None) -> Pairs | None:
    """Return the pairs, of which each is given as the positions of its winner and its loser."""
    if pairs is None:
        return None
    ends = np.asarray(pairs)
    if queries is None:
        raise ValueError("pairs need each row's query (group) id")
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu":
        raise ValueError("pairs must hold the positions of a winner and a loser in each row")
    _refuse(
        (ends.min(axis=1) < 0) | (ends.max(axis=1) >= len(queries)),
        "pairs lists a row that X lacks",
    )
    _refuse(queries[ends[:, 0]] != queries[ends[:, 1]], "pairs joins two queries")
    return Pairs.sorting(ends[:, 0], ends[:, 1], read_weights(weights, len(ends), "pairs_weight"))


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(values.shape if hasattr(values, "shape") else np.shape(np.asarray(values)))


def _per_row(values: Any, n_rows: int, subject: str) -> pd.Series:
    """Return the values as a series, if there is one for each row. Errors call them `subject`."""
    shape = _shape(values)
    if len(shape) == 2 and shape[1] == 1:
        column_or_1d(np.empty(shape), warn=True)  # This gives scikit-learn's own warning.
        series = open_table(values).column(0)
    elif len(shape) == 1:
        series = as_series(values)
    else:
        found = f"has shape {shape}" if shape else f"is {some_of([values])}"
        raise ValueError(f"{subject} must hold one value per row, but {found}")
    if len(series) != n_rows:
        raise ValueError(f"{subject} has {len(series):,} values, but X has {n_rows:,} rows")
    return series


def _finite_numbers(column: RawColumn, subject: str) -> Floats:
    values = column.exact_numbers().astype(np.float64)
    _refuse(np.isnan(values), f"{subject} is missing (NaN)")
    _refuse(np.isinf(values), f"{subject} is infinite")
    return values


def _refuse(is_bad: Mask, complaint: str) -> None:
    if is_bad.any():
        raise ValueError(
            f"{complaint} in {is_bad.sum():,} of {len(is_bad):,} rows, "
            f"first at position {is_bad.argmax()}"
        )
