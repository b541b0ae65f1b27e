"""The methods and attributes that all of XGBoost's fitted estimators have, for ternplug's."""

import os
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import xgboost
from numpy.typing import NDArray

from ternplug.adapter_kit import (
    GIVEN_TWICE,
    Deployment,
    FittedModel,
    atomic_write,
    by_partition,
    checked_import,
    class_for_mlflow,
    estimator_task,
    fitted_model,
    for_onnx,
    read_offset,
    set_fitted_model,
    squeezed,
    warn_of_differences,
    warn_of_misread_input,
    write_onnx,
)
from ternplug.arrays import Floats
from ternplug.data.columns import read_markers
from ternplug.data.lazy import with_polars_collected
from ternplug.data.sources import open_table, values_of
from ternplug.data.sparse import with_names
from ternplug.host import load_host
from ternplug.model.file import is_model_file
from ternplug.objectives.monitor import History
from ternplug_xgboost.config.estimators import (
    HOST_NAME,
    max_threads_of,
    new_estimator,
    parameters_of,
)
from ternplug_xgboost.estimator.attributes import HostParameters
from ternplug_xgboost.exchange import records
from ternplug_xgboost.exchange.containers import unwrap
from ternplug_xgboost.exchange.queries import split_off_ids
from ternplug_xgboost.exchange.saving import load_as, saved_bytes
from ternplug_xgboost.exchange.scoring import native_leaves
from ternplug_xgboost.internals import XGBoostError

IterationRange = tuple[int, int]

# A model file has none of these, so the estimator that loads it keeps its own.
_SCORING_PARAMETERS = ("missing", "n_jobs", "nthread", "importance_type")
# A user may hold an export's booster and change it, so that export is kept while the model lives.
_USER_EXPORTS: WeakKeyDictionary[FittedModel, Deployment] = WeakKeyDictionary()


class HostMethods(HostParameters):
    """The part of XGBoost's interface that its classifier, regressor and ranker share."""

    # A user's subclass has no `load_model` until it is given a host, so MLflow is told ours.
    __class__ = class_for_mlflow(
        "mlflow.utils", lambda self: load_host(HOST_NAME).wrapper_class(estimator_task(self))
    )
    # `fit` takes the host's arguments as `**`, where scikit-learn cannot find them for routing.
    __metadata_request__fit = dict.fromkeys(
        (
            "base_margin",
            "verbose",
            "xgb_model",
            "sample_weight_eval_set",
            "base_margin_eval_set",
            "feature_weights",
        )
    )

    @by_partition
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
        offset: Any = None,
        lazy: bool = False,
    ) -> NDArray[Any]:
        """Return each row's class or value, or with `output_margin` its raw score.

        Without `validate_features`, columns go by position whatever their names. `base_margin`
        takes the place of the intercept, and `offset` is added to the intercept.
        `iteration_range=(a, b)` uses the rounds `a` to `b - 1`. For a Dask table, `lazy` gives a
        Dask collection.
        """
        margins = self._scores(
            X,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
            offset=offset,
        )
        return squeezed(margins) if output_margin else fitted_model(self).predictions(margins)

    @by_partition
    def predict_margin(
        self, X: Any, *, base_margin: Any = None, offset: Any = None, lazy: bool = False
    ) -> Floats:
        """Return raw scores, `(rows,)` or `(rows, outputs)`. The arguments are as in `predict`."""
        return squeezed(self._scores(X, base_margin=base_margin, offset=offset))

    def apply(self, X: Any, iteration_range: IterationRange | None = None) -> NDArray[np.float32]:
        """Return each row's leaf in each tree, as the number of its node in `get_booster()`."""
        first, stop = self._rounds(iteration_range)
        if first:
            raise ValueError("apply takes an iteration_range from 0; slice its result instead")
        return native_leaves(self._user_export.native, fitted_model(self).read(X)[0], stop)

    def get_booster(self) -> xgboost.Booster:
        """Return the model as an ordinary Booster, the same one on every call until the next fit.

        Changes to the Booster reach `save_model`. To predict with them, call
        `load_model(booster.save_raw())`.
        """
        warn_of_misread_input(self._user_export, self.ensemble_)
        return self._user_export.native.get_booster()

    def evals_result(self) -> History:
        """Return each metric round by round, for each eval set."""
        if not self.evals_result_:
            raise XGBoostError("nothing was measured: give fit an eval_set, or wrap a holdout")
        return self.evals_result_

    def save_model(self, fname: str | os.PathLike[str], *, format: str | None = None) -> None:
        """Write XGBoost's own file, whole or not at all: JSON for `.json`, and otherwise UBJSON.

        With `format="onnx"` or that suffix, the file has the graph of `to_onnx`.
        """
        if format not in (None, "onnx"):
            raise ValueError(
                f"format must be None or 'onnx', not {format!r}; the suffix chooses others"
            )
        if format or Path(fname).suffix.lower() == ".onnx":
            write_onnx(for_onnx(self.ensemble_), Path(fname).expanduser())
            return
        deployment = self._user_export
        with atomic_write(Path(fname).expanduser()) as temporary:
            temporary.write_bytes(saved_bytes(deployment.native, temporary.suffix))
        warn_of_differences(deployment, self.ensemble_)

    def load_model(self, fname: str | os.PathLike[str] | bytearray) -> None:
        """Load the model in one of XGBoost's files or buffers, up to its best iteration."""
        source = fname if isinstance(fname, bytearray) else Path(fname).expanduser()
        if isinstance(source, Path) and is_model_file(source):
            raise ValueError(f"{source} is ternplug's own file; read it with ternplug.load")
        given = parameters_of(self._config)
        kept = {name: given[name] for name in _SCORING_PARAMETERS if name in given}
        native = load_as(estimator_task(self), source, kept)
        ensemble = checked_import(native)
        if ensemble.task != estimator_task(self):
            other = type(new_estimator(ensemble.task, {})).__name__
            raise TypeError(
                f"this model is not for {estimator_task(self)}; load it into a wrapped {other}"
            )
        markers = read_markers(self.missing_values) + ensemble.schema.missing_values
        ensemble = replace(ensemble, schema=replace(ensemble.schema, missing_values=markers))
        best = getattr(native, "best_iteration", None)
        set_fitted_model(
            self, FittedModel(ensemble, best_iteration=best, max_threads=max_threads_of(given))
        )
        self.set_params(host__objective=native.objective)

    def to_host_input(self, X: Any) -> Any:
        """Return a table in the form that the estimator from `to_host`, or the Booster, needs."""
        table = super().to_host_input(X)
        if self.ensemble_.schema.is_named:
            table.columns = records.exported_names(self.ensemble_)
        return table

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, counted from 0."""
        return int(self._early_stopping_attribute("best_iteration"))

    @property
    def best_score(self) -> float:
        """The metric that early stopping watched, in the round that it chose."""
        return float(self._early_stopping_attribute("best_score"))

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The `base_score` of each output."""
        return fitted_model(self).export.intercept_

    @property
    def coef_(self) -> NDArray[np.float32]:
        """Raise `AttributeError`, as XGBoost does, since trees have no coefficients."""
        raise AttributeError("trees have no coefficients; use feature_importances_")

    @property
    def _user_export(self) -> Deployment:
        model = fitted_model(self)
        if model not in _USER_EXPORTS:
            _USER_EXPORTS[model] = model.deploy()
        return _USER_EXPORTS[model]

    def _early_stopping_attribute(self, name: str) -> str:
        noted = records.attributes_of(self.ensemble_, fitted_model(self).record)
        if name not in noted:
            raise AttributeError(
                f"{name} needs early stopping; without it, see best_iteration_ and evals_result_"
            )
        return noted[name]

    def _scores(
        self,
        X: Any,
        *,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
        offset: Any = None,
    ) -> Floats:
        """Return the margins `(rows, outputs)`. The arguments are those of `predict`."""
        model = fitted_model(self)
        first, stop = self._rounds(iteration_range)
        ensemble = model.ensemble
        X, base_margin, offset = with_polars_collected((X, base_margin, offset))
        rows = unwrap(X)
        part = None if (first, stop) == (0, ensemble.n_stages) else ensemble.truncated(stop, first)
        cells = rows.X if validate_features else self._by_position(rows.X)
        if base_margin is None:
            base_margin = rows.baseline
        if base_margin is None:
            return model.margins(cells, offset=values_of(X, offset), part=part)
        if offset is not None:
            raise ValueError(GIVEN_TWICE)
        margins = model.table_margins(model.read(cells)[0], part=part)
        return margins + (read_offset(ensemble, base_margin, len(margins)) - ensemble.bias)

    def _by_position(self, X: Any) -> Any:
        """Return the table with the model's names on its columns, so that position decides."""
        X = split_off_ids(X)[0] if self.ensemble_.task == "ranking" else X
        source = open_table(X)
        names = [column.name for column in self.ensemble_.schema.inputs]
        if source.names is None:
            return X
        labels = names if source.n_columns == len(names) else range(source.n_columns)
        return with_names(source.cells, labels)

    def _rounds(self, iteration_range: IterationRange | None) -> IterationRange:
        """Return the first round to use and the one after the last.

        As in XGBoost's estimators, a range that ends at 0 stands for the whole model.
        """
        n_rounds = self.ensemble_.n_stages
        ends = (0, 0) if iteration_range is None else iteration_range
        if np.shape(ends) == (2,) and all(isinstance(end, Integral) for end in ends):
            first, stop = map(int, ends)
            if stop == 0 or 0 <= first <= stop <= n_rounds:
                return (first, stop) if stop else (0, n_rounds)
        raise ValueError(
            f"iteration_range must be two ascending numbers from 0 to {n_rounds}, the rounds that "
            f"the model kept, not {iteration_range!r}"
        )
