"""The rows of a comparison, read and typed once so that all folds see the same columns."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Indices, Ints
from ternplug.data.columns import some_of
from ternplug.data.table import Categories, Dataset, Schema, Targets
from ternplug.data.targets import read_groups, read_time
from ternplug.errors import warn
from ternplug.fitting import read_problem
from ternplug.host import Host, RawRows


@dataclass(frozen=True, eq=False)
class Sample:
    """All rows, those of a fixed test set last. Times and `groups` cover only the others."""

    X: pd.DataFrame  # float32 and category columns
    schema: Schema
    targets: Targets
    classes: NDArray[Any] | None
    n_fixed_test: int = 0
    time: NDArray[Any] | None = None
    groups: Indices | None = None
    set_aside: tuple[str, ...] = ()  # columns that gave the time or the groups
    is_in_time_order: bool = False  # the config says so, or the rows have `timestamps`
    timestamps: NDArray[Any] | None = None  # from their container; unlike `time`, they cut no folds

    def targets_at(self, rows: Ints) -> Targets:
        return Targets(self.targets.values[rows], self.targets.weights[rows])

    def rows(self, rows: Ints) -> RawRows:
        """Some rows as a user would pass them.

        They keep the whole table's category dtypes. A host that takes categories by code would
        otherwise have to read unseen ones as missing, which can cost it far more than they do.
        """
        X, targets = self.X.iloc[rows], self.targets_at(rows)
        y = targets.values if self.classes is None else self.classes[targets.values.astype(np.intp)]
        return RawRows(X, y, None if (targets.weights == 1).all() else targets.weights)

    def time_at(self, rows: Ints) -> NDArray[Any] | None:
        known = self.timestamps if self.time is None else self.time
        return None if known is None else known[rows]

    def in_order(self, rows: Ints) -> Ints:
        """By their time if it is known, and otherwise as they came."""
        rows = np.sort(rows)
        time = self.time_at(rows)
        return rows if time is None else rows[np.argsort(time, kind="stable")]

    def require_classes(self, rows: Ints, least: int, where: str) -> None:
        if self.classes is None:
            return
        counts = np.bincount(self.targets.values[rows].astype(np.intp), minlength=len(self.classes))
        if counts.min() < least:
            raise ValueError(
                f"class {self.classes.tolist()[counts.argmin()]!r} has too few rows in {where} "
                f"({counts.min()}) to train, stop and test on; merge it with another or "
                "leave it out"
            )

    def fingerprint(self) -> str:
        """SHA-256 of the rows as they were read, whatever container they came in."""
        digest = hashlib.sha256(json.dumps([str(name) for name in self.X]).encode())
        for _, column in self.X.items():
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        for values in (self.targets.values, self.targets.weights, self.time, self.groups):
            if values is not None:
                digest.update(pd.util.hash_array(values).tobytes())
        return digest.hexdigest()


def read_sample(
    host: Host,
    estimator: Any,
    data: RawRows,
    *,
    test: tuple[Any, Any] | None,
    time: Any,
    groups: Any,
    missing_values: Any,
) -> Sample:
    names = tuple(value for value in (time, groups) if isinstance(value, str))
    time, groups = (_column(data.X, v) if isinstance(v, str) else v for v in (time, groups))
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise ValueError("test must be a pair (X_test, y_test)")
    call = host.read_fit_call(
        estimator,
        _blanked(data.X, names),
        data.y,
        sample_weight=data.weight,
        cat_features=data.categorical if len(data.categorical) else None,
        eval_set=None if test is None else [(_blanked(test[0], names), test[1])],
    )
    if call.holdout:
        warn("compare holds out its own rows to stop on, in place of the config's share")
    problem = read_problem(host, replace(call, holdout=0.0), missing_values)
    parts, n_rows = [problem.train, *problem.evals], problem.train.table.n_rows
    targets = Targets(
        np.concatenate([part.targets.values for part in parts]),
        np.concatenate([part.targets.weights for part in parts]),
    )
    if problem.train.baseline is not None:
        raise ValueError("compare takes no baseline; pass the rows without one")
    if problem.classes is not None and (targets.values % 1).any():
        raise ValueError("compare needs a class for each row, but the target holds probabilities")
    return Sample(
        _frame(parts),
        problem.train.table.schema,
        targets,
        problem.classes,
        len(targets.values) - n_rows,
        read_time(time, n_rows),
        read_groups(groups, n_rows),
        names,
        call.is_in_time_order or problem.train.time is not None,
        problem.train.time,
    )


def _column(X: Any, name: str) -> pd.Series:
    if not isinstance(X, pd.DataFrame):
        raise ValueError(f"X is not a pandas frame, so pass the values of {name!r}, not its name")
    if name not in X:
        raise ValueError(f"X has no column {name!r}; it has {some_of(X.columns.tolist())}")
    return X[name]


def _blanked(X: Any, names: Sequence[str]) -> Any:
    """A constant is never split on and, unlike a dropped column, moves no other's position."""
    return X.assign(**dict.fromkeys(names, 0)) if names else X


def _frame(parts: Sequence[Dataset]) -> pd.DataFrame:
    schema, columns = parts[0].table.schema, {}
    values = [part.table.dense_columns() for part in parts]
    for position, column in enumerate(schema.columns):
        pieces: list[Any] = [each[position] for each in values]
        columns[column.name if schema.is_named else position] = (
            pd.api.types.union_categoricals(list(map(_categorical, pieces)))
            if column.is_categorical
            else np.concatenate(pieces)
        )
    return pd.DataFrame(columns)


def _categorical(values: Categories) -> pd.Categorical:
    is_missing = values.keys == values.missing_key
    codes = np.where(is_missing[values.codes], -1, values.codes.astype(np.int64))
    return pd.Categorical.from_codes(codes, pd.Index(values.labels[:-1], dtype=object))
