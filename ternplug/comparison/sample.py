"""The rows of a comparison, read and typed once so that all folds see the same columns."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints
from ternplug.data.schema import Schema
from ternplug.data.table import Categories, Dataset, Targets
from ternplug.data.targets import QUERY_COLUMN, read_time
from ternplug.errors import warn
from ternplug.host import FitCall, Host, RawRows
from ternplug.reading.problems import read_problem
from ternplug.reading.request import FitArguments
from ternplug.reading.roles import Roles, check_roles


@dataclass(frozen=True, eq=False)
class ComparedRows:
    """All the rows of a comparison, with those of a fixed test set last.

    `X` has float32 and category columns. `time`, `timestamps` and `groups` do not cover a fixed
    test set. `timestamps` come from a host's container and, unlike the user's `time`, cut no folds.
    The rows are in time order if the config says so or if they have `timestamps`. `set_aside` names
    the columns that gave the time, the groups or the offset.
    """

    X: pd.DataFrame
    schema: Schema
    targets: Targets
    classes: NDArray[Any] | None
    n_fixed_test: int = 0
    time: NDArray[Any] | None = None
    groups: Indices | None = None
    set_aside: tuple[str, ...] = ()
    is_in_time_order: bool = False
    timestamps: NDArray[Any] | None = None
    baseline: Floats | None = None  # (rows, outputs)

    def targets_at(self, rows: Ints) -> Targets:
        return self.targets.take(rows)

    def rows(self, rows: Ints) -> RawRows:
        """Return the rows at these positions as a user would pass them.

        They keep the whole table's category dtypes. A host that takes categories by code would
        otherwise have to read unseen ones as missing, which can cost it far more accuracy.
        """
        X, targets = self.X.iloc[rows], self.targets_at(rows)
        y = targets.values if self.classes is None else self.classes[targets.values.astype(np.intp)]
        weights = None if (targets.weights == 1).all() else targets.weights
        baseline = None if self.baseline is None else self.baseline[rows]
        return RawRows(X, y, weights, baseline, queries=targets.queries)

    def time_at(self, rows: Ints) -> NDArray[Any] | None:
        """Return these rows' `time`, or else their `timestamps`, or None if there is neither."""
        known = self.timestamps if self.time is None else self.time
        return None if known is None else known[rows]

    def in_order(self, rows: Ints) -> Ints:
        """Sort positions by the rows' time if it is known, and otherwise by position."""
        rows = np.sort(rows)
        time = self.time_at(rows)
        return rows if time is None else rows[np.argsort(time, kind="stable")]

    def require_classes(self, rows: Ints, least: int, where: str) -> None:
        """Raise an error unless each class has `least` of these rows, which `where` describes."""
        if self.classes is None:
            return
        counts = np.bincount(self.targets.values[rows].astype(np.intp), minlength=len(self.classes))
        if counts.min() < least:
            raise ValueError(
                f"class {self.classes.tolist()[counts.argmin()]!r} has too few rows in {where} "
                f"({counts.min()}) to train, stop and test on; merge it with another or "
                "leave it out"
            )

    def require_whole_queries(self, rows: Ints) -> None:
        """Raise an error if these rows hold only a part of some query."""
        if (queries := self.targets.queries) is None:
            return
        starts = self.targets_at(rows).query_starts
        if (np.diff(starts) != np.bincount(queries)[queries[rows[starts[:-1]]]]).any():
            raise ValueError(
                "a fold parts the rows of a query; give cv as a number or a splitter by group, "
                "and all the rows of a query one time"
            )

    def fingerprint(self) -> str:
        """Return the SHA-256 of the rows as they were read, whatever container they came in."""
        digest = hashlib.sha256(json.dumps([str(name) for name in self.X]).encode())
        for _, column in self.X.items():
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        targets = self.targets
        for values in (
            targets.values,
            targets.weights,
            self.time,
            self.groups,
            targets.queries,
            self.baseline,
        ):
            if values is not None:
                digest.update(pd.util.hash_array(values.ravel()).tobytes())
        return digest.hexdigest()


def read_sample(
    host: Host, estimator: Any, data: RawRows, test: Any, missing_values: Any, roles: Roles
) -> ComparedRows:
    """Read the user's rows, and the fixed test set if there is one."""
    call = _read_call(host, estimator, data, test, roles)
    check_roles(call, "the test set")
    if call.holdout:
        warn("compare holds out its own rows to stop on, in place of the config's share")
    # The user's times cut the folds, so they are kept apart from those of a container.
    time, groups = call.train.time, call.train.groups
    call = replace(call, train=replace(call.train, time=None), holdout=0.0)
    problem = read_problem(host, call, missing_values)
    parts = [problem.train, *problem.evals]
    n_rows = problem.train.table.n_rows
    targets = _joined_targets([part.targets for part in parts])
    baselines = [part.baseline.T for part in parts if part.baseline is not None]
    if call.task == "classification" and (targets.values % 1).any():
        raise ValueError("compare needs a class for each row, but the target holds probabilities")
    # Folds by time keep each query whole by themselves.
    is_by_time = time is not None and (groups is None or call.task == "ranking")
    return ComparedRows(
        X=_joined_frame(parts),
        schema=problem.train.table.schema,
        targets=targets,
        classes=problem.classes,
        n_fixed_test=len(targets.values) - n_rows,
        time=read_time(time, n_rows),
        groups=None if is_by_time else problem.train.groups,
        set_aside=roles.set_aside(data.X),
        is_in_time_order=call.is_in_time_order or problem.train.time is not None,
        timestamps=problem.train.time,
        baseline=np.concatenate(baselines) if baselines else None,
    )


def _read_call(host: Host, estimator: Any, data: RawRows, test: Any, roles: Roles) -> FitCall:
    """Read the rows as the arguments of a fit, with a fixed test set as its eval set."""
    is_pair = isinstance(test, tuple | list) and len(test) == 2
    if not (test is None or is_pair or type(test).__module__.partition(".")[0] == host.name):
        raise ValueError("test must be a pair (X_test, y_test), or the host's own container")
    named = {
        "sample_weight": data.weight,
        "cat_features": data.categorical if len(data.categorical) else None,
        "eval_set": None if test is None else [tuple(test) if is_pair else test],
    }
    arguments = FitArguments.of(estimator, data.X, data.y, roles=roles, named=named)
    # A column that gave a role is made constant. It is then never split on and, unlike a dropped
    # column, moves no other's position. The column of a ranker's queries is left to the host, which
    # reads it and makes no feature of it.
    left_to_host = (QUERY_COLUMN,) if arguments.task == "ranking" else ()
    constants = {name: 0 for name in arguments.ignored if name not in left_to_host}
    return arguments.with_frames(lambda X: X.assign(**constants) if constants else X).read()


def _joined_targets(parts: Sequence[Targets]) -> Targets:
    """Concatenate targets, and renumber their queries so that no two parts share one."""
    known = [part.queries for part in parts if part.queries is not None]
    if 0 < len(known) < len(parts):
        raise ValueError("give queries for both X and the test set, or for neither")
    renumbered = [
        queries + np.uint32(number * len(known[0])) for number, queries in enumerate(known)
    ]
    return Targets(
        values=np.concatenate([part.values for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        queries=np.concatenate(renumbered) if known else None,
    )


def _joined_frame(parts: Sequence[Dataset]) -> pd.DataFrame:
    schema = parts[0].table.schema
    columns = {}
    values = [part.table.dense_columns() for part in parts]
    for position, column in enumerate(schema.columns):
        pieces: list[Any] = [each[position] for each in values]
        join = _joined_categories if column.is_categorical else np.concatenate
        columns[column.name if schema.is_named else position] = join(pieces)
    return pd.DataFrame(columns)


def _joined_categories(pieces: Sequence[Categories]) -> pd.Categorical:
    joined = pd.api.types.union_categoricals(list(map(_categorical, pieces)))
    return joined.as_ordered() if pieces[0].is_ordered else joined


def _categorical(values: Categories) -> pd.Categorical:
    is_missing = values.keys == values.missing_key
    codes = np.where(is_missing[values.codes], -1, values.codes.astype(np.int64))
    return pd.Categorical.from_codes(codes, pd.Index(values.labels[:-1], dtype=object))
