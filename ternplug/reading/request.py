"""What a caller asks of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from ternplug.boosting.options import Options
from ternplug.data.collecting import eval_tables
from ternplug.data.lazy import replace_lazy, with_polars_collected
from ternplug.data.sources import values_of
from ternplug.host import FitCall, Host, host_of
from ternplug.model.ensemble import Task
from ternplug.objectives.monitor import OnStage
from ternplug.reading.roles import Roles, named_in, with_offset


@dataclass(frozen=True, eq=False)
class FitArguments:
    """The arguments of an estimator's `fit`, before its host has sorted them into a `FitCall`.

    They stay unsorted for as long as they may be Dask collections, which a host cannot read.
    """

    # The estimator is the host's own.
    estimator: Any
    # Anything that may hold rows is among the values. `of` lists their keys.
    values: Mapping[str, Any]
    # These columns gave a role its values, and so are no features.
    ignored: tuple[str, ...] = ()
    # A share that is given here replaces the one that the config holds out.
    holdout: float | None = None

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        roles: Roles,
        positional: tuple[Any, ...] = (),
        named: Mapping[str, Any] | None = None,
        holdout: float | None = None,
    ) -> Self:
        """Take each role's values from the column that it names, in X and in the eval sets.

        `positional` and `named` are the further arguments of the host's `fit`.
        """
        given = X, y, dict(vars(roles)), positional, dict(named or {})
        X, y, of_roles, positional, by_name = with_polars_collected(given)
        tables = eval_tables(by_name.get("eval_set"))
        is_ranking = host_of(estimator).task_of(estimator) == "ranking"
        values = {
            "X": X,
            "y": y,
            **{role: values_of(X, value) for role, value in of_roles.items()},
            "eval_offsets": named_in(tables, roles.offset),
            "eval_queries": named_in(tables, roles.groups) if is_ranking else [],
            "positional": positional,
            "named": by_name,
        }
        return cls(estimator, values, roles.set_aside(X), holdout)

    @property
    def task(self) -> Task:
        return host_of(self.estimator).task_of(self.estimator)

    def with_frames(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """Return the arguments with `change` applied to X and the eval sets, if they are frames.

        The result ignores no column, so `change` must drop or blank those that gave a role.
        """
        tables = self.values["X"], *eval_tables(self.values["named"].get("eval_set"))

        def is_frame(value: Any) -> bool:
            return isinstance(value, pd.DataFrame) and any(value is table for table in tables)

        return replace(self, values=replace_lazy(self.values, change, is_frame), ignored=())

    def read(self) -> FitCall:
        """Have the host sort the arguments, and put the roles' values beside their rows."""
        values, host = self.values, host_of(self.estimator)
        call = host.read_fit_call(
            self.estimator, values["X"], values["y"], *values["positional"], **values["named"]
        )
        train = replace(call.train, time=values["time"], groups=values["groups"])
        evals = list(call.evals)
        for number, offset in enumerate(values["eval_offsets"][: len(evals)]):
            evals[number] = with_offset(evals[number], offset)
        for number, queries in enumerate(values["eval_queries"][: len(evals)]):
            if evals[number].queries is None:
                evals[number] = replace(evals[number], queries=queries)

        start = call.start
        if values["offset"] is not None and start is not None and start.has_offset is False:
            start = start.with_bias_in_trees()  # It was trained with its bias, which must stay.
        return replace(
            call,
            train=with_offset(train, values["offset"]),
            evals=tuple(evals),
            start=start,
            ignored=(*call.ignored, *self.ignored),
            holdout=call.holdout if self.holdout is None else self.holdout,
        )


@dataclass(frozen=True, eq=False)
class Request:
    """All that `ternplug.fitting.api.fit` needs."""

    host: Host
    # A caller that has sorted its rows already gives a `FitCall`.
    call: FitArguments | FitCall
    options: Options
    # This function is told of each stage, in place of the host's log.
    on_stage: OnStage | None = None

    @property
    def values(self) -> Mapping[str, Any]:
        """The arguments that may hold Dask collections."""
        return self.call.values if isinstance(self.call, FitArguments) else {}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Return the request with other `values`, such as the same ones collected into memory."""
        assert isinstance(self.call, FitArguments)
        return replace(self, call=replace(self.call, values=values))

    def read_call(self) -> FitCall:
        """Return the call with the `holdout` option, unless it has rows to stop on already."""
        call = self.call.read() if isinstance(self.call, FitArguments) else self.call
        if call.evals or call.holdout:
            return call
        return replace(call, holdout=float(self.options.holdout or 0))
