"""CatBoost's methods for looking at a model. Most are answered by its export."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostError, Pool

from ternplug.adapter_kit import (
    TernaryEstimator,
    atomic_write,
    class_for_mlflow,
    estimator_task,
    fitted_model,
    for_onnx,
    host_config,
    warn_of_differences,
    write_onnx,
    write_whole,
)
from ternplug.arrays import Floats
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.model.importance import value_change_shares
from ternplug.model.markers import labels_among
from ternplug.objectives.monitor import History
from ternplug_catboost.config.estimators import ESTIMATORS
from ternplug_catboost.config.parameters import MAIN_NAME, spellings
from ternplug_catboost.estimator.plotting import Plotting
from ternplug_catboost.estimator.predicting import as_table
from ternplug_catboost.exchange.deploying import converts_to_onnx, format_caveats
from ternplug_catboost.exchange.export_info import best_scores
from ternplug_catboost.exchange.row_order import group_weights, has_subgroups
from ternplug_catboost.exchange.saving import save_as
from ternplug_catboost.exchange.scoring import native_input, table_pool

_BY_VALUE_CHANGE = ("FeatureImportance", "PredictionValuesChange")
_BY_COLUMN = (*_BY_VALUE_CHANGE, "LossFunctionChange", "ShapValues")


def _of_export(method: Callable[..., Any], *tables: str) -> Callable[..., Any]:
    """Return a method that calls CatBoost's own `method` on the estimator's export.

    `tables` names the arguments that hold rows.
    """

    @wraps(method)
    def call(self: "Inspecting", *positional: Any, **named: Any) -> Any:
        bound = signature(method).bind(fitted_model(self).export, *positional, **named)
        for name, value in bound.arguments.items():
            if name in tables:
                bound.arguments[name] = self._host_rows(value)
            elif isinstance(value, TernaryEstimator):
                bound.arguments[name] = fitted_model(value).export
        return method(*bound.args, **bound.kwargs)

    return call


def _once_fitted(read: Callable[[Any], Any]) -> property:
    """Return a property that, as in CatBoost, is None before the fit."""
    return property(lambda self: read(self) if self.is_fitted() else None, doc=read.__doc__)


class Inspecting(Plotting):
    """The methods and attributes that describe or save a fitted model."""

    # MLflow's flavour knows only CatBoost's own classes.
    __class__ = class_for_mlflow("mlflow.catboost", lambda self: ESTIMATORS[estimator_task(self)])

    calc_feature_statistics = _of_export(CatBoost.calc_feature_statistics)
    calc_leaf_indexes = _of_export(CatBoost.calc_leaf_indexes, "data")
    compare = _of_export(CatBoost.compare, "data")
    create_metric_calcer = _of_export(CatBoost.create_metric_calcer)
    eval_metrics = _of_export(CatBoost.eval_metrics, "data")
    get_borders = _of_export(CatBoost.get_borders)
    get_cat_feature_indices = _of_export(CatBoost.get_cat_feature_indices)
    get_embedding_feature_indices = _of_export(CatBoost.get_embedding_feature_indices)
    get_leaf_weights = _of_export(CatBoost.get_leaf_weights)
    get_object_importance = _of_export(CatBoost.get_object_importance, "pool", "train_pool")
    get_text_feature_indices = _of_export(CatBoost.get_text_feature_indices)
    get_tree_leaf_counts = _of_export(CatBoost.get_tree_leaf_counts)
    iterate_leaf_indexes = _of_export(CatBoost.iterate_leaf_indexes, "data")
    virtual_ensembles_predict = _of_export(CatBoost.virtual_ensembles_predict, "data")
    _exported_importance = _of_export(CatBoost.get_feature_importance, "data", "reference_data")

    def get_feature_importance(
        self,
        data: Any = None,
        type: Any = "FeatureImportance",
        prettified: bool = False,
        *positional: Any,
        **named: Any,
    ) -> Any:
        """Return CatBoost's importances of any `type`, with its further arguments.

        Without `data`, a combination of columns is credited to them by what each adds to it, where
        CatBoost credits them equally. The parts of a date are credited to its column.
        """
        kind = named.get("fstr_type") or type
        kind, schema = getattr(kind, "name", kind), self.ensemble_.schema
        has_combinations = any(len(split.columns) > 1 for split in self.ensemble_.splits())
        if data is None and kind in _BY_VALUE_CHANGE and has_combinations:
            values = 100 * value_change_shares(self.ensemble_)
        elif schema.has_dates and kind in _BY_COLUMN:
            values = self._exported_importance(data, type, False, *positional, **named)
        else:
            return self._exported_importance(data, type, prettified, *positional, **named)
        values = schema.by_input(values)
        if kind == "ShapValues":
            return pd.DataFrame(values) if prettified else values
        if not prettified:
            return values
        frame = pd.DataFrame({"Feature Id": self.feature_names_, "Importances": values})
        return frame.sort_values("Importances", ascending=False, kind="stable", ignore_index=True)

    def plot_tree(
        self, index: Any = None, ax: Any = None, *, tree_idx: int | None = None, pool: Any = None
    ) -> Any:
        """Draw one tree on matplotlib's axes or, given a `pool`, as CatBoost's graph."""
        if tree_idx is not None:
            index = tree_idx
        if isinstance(ax, Pool):  # CatBoost takes the pool as its second argument.
            pool = ax
        if pool is None:
            return super().plot_tree(index, ax)
        return fitted_model(self).export.plot_tree(index, self._pool(pool))

    def save_model(
        self,
        fname: str | PathLike[str],
        format: str = "cbm",
        export_parameters: dict[str, Any] | None = None,
        pool: Any = None,
    ) -> None:
        """Write CatBoost's own file, in any of its formats. It is written whole or not at all.

        Where CatBoost cannot write ONNX, as for categories, the file has the graph of `to_onnx`.
        """
        ensemble = self.ensemble_
        if format.lower() == "onnx" and not converts_to_onnx(ensemble):
            if export_parameters:
                raise ValueError(
                    "export_parameters are for CatBoost's own graph; edit that of to_onnx()"
                )
            write_onnx(for_onnx(ensemble), fname)
            return
        deployment = fitted_model(self).deploy()
        with atomic_write(fname) as temporary:
            try:
                names = self._pool_of_names(pool)
                save_as(deployment.native, temporary, format, export_parameters, pool=names)
            except CatBoostError as error:
                raise CatBoostError(f"cannot write {fname} as {format}: {error}") from None
        warn_of_differences(deployment, ensemble)
        for caveat in format_caveats(ensemble, format):
            warn(caveat)

    def save_borders(self, fname: str | PathLike[str]) -> None:
        """Write the borders that the trees use, whole or not at all."""
        with atomic_write(fname) as temporary:
            write_whole(temporary, lambda path: fitted_model(self).export.save_borders(str(path)))

    def is_fitted(self) -> bool:
        """Return whether the estimator has a model."""
        return self.__sklearn_is_fitted__()

    def get_param(self, key: str) -> Any:
        """Return a parameter of the host's config by any of its names, or None if it is not set."""
        given = host_config(self).get_params(deep=False)
        return next((given[name] for name in spellings(key) if name in given), None)

    def get_all_params(self) -> dict[str, Any]:
        """Return the config as CatBoost resolves it, with the values that ternplug chose.

        `settings_` lists those values. `depth` is the config's, and not the export's.
        """
        parameters = fitted_model(self).export.get_all_params()
        trees = self.ensemble_.host_settings.get("options", {}).get("tree_learner_options", {})
        parameters |= {name: trees[name] for name in ("depth", "max_leaves") if name in trees}
        settings = (each for each in fitted_model(self).settings if each.name in MAIN_NAME)
        return parameters | {s.name: s.value for s in settings if s.treatment == "chosen"}

    def get_evals_result(self) -> History:
        """Return the values of each metric on each set of rows, stage by stage."""
        return self.evals_result_ if self.is_fitted() else {}

    def get_best_iteration(self) -> int | None:
        """Return the stage, from 0, that did best on the last eval set, or None without one."""
        return self.best_iteration_ if self.is_fitted() else None

    def get_best_score(self) -> dict[str, dict[str, float]]:
        """Return the best value of each metric on each set of rows."""
        settings = self.ensemble_.host_settings if self.is_fitted() else {}
        return best_scores(self.get_evals_result(), settings)

    best_score_ = property(get_best_score)

    def get_n_features_in(self) -> int:
        """Return the number of columns in training."""
        return self.n_features_in_

    @staticmethod
    def get_sklearn_estimator_xfail_checks(estimator: Any = None) -> dict[str, str]:
        """Return the checks of scikit-learn's that the estimator is expected to fail, and why."""
        checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
        return dict.fromkeys(checks, "borders, the row sample and the penalty count rows")

    def get_test_evals(self) -> list[Floats]:
        """Raise an error, since the eval sets' predictions are not kept."""
        raise UnsupportedConfigError(
            "the eval sets' predictions are not kept; use predict(eval rows, 'RawFormulaVal')"
        )

    get_test_eval = get_test_evals

    @_once_fitted
    def tree_count_(self) -> int:
        """The number of trees that were kept."""
        return self.n_trees_

    @_once_fitted
    def feature_names_(self) -> list[str]:
        """The names of the columns in training, or else their positions as text."""
        return [column.name for column in self.ensemble_.schema.inputs]

    @_once_fitted
    def learning_rate_(self) -> float:
        """The learning rate, as given or as it was chosen."""
        return fitted_model(self).export.learning_rate_

    @_once_fitted
    def random_seed_(self) -> int:
        """The seed of the fit."""
        return fitted_model(self).export.random_seed_

    def _pool_of_names(self, rows: Any) -> Pool | None:
        """Return the Pool from which a model saved as source code learns its categories' names.

        A row is added for each marker of missing values, so that the code knows the markers too.
        """
        if rows is None or not self.ensemble_.schema.missing_values:
            return self._pool(rows)
        table = fitted_model(self).read(rows)[0]
        frame, labels = native_input(table), labels_among(table.schema.missing_values)
        categorical = [at for at, c in enumerate(table.schema.columns) if c.is_categorical]
        marked = frame.iloc[[0] * len(labels)].assign(
            **dict.fromkeys(frame.columns[categorical], labels)
        )
        return Pool(pd.concat([frame, marked]), cat_features=categorical)

    def _host_rows(self, rows: Any) -> Any:
        """Return a `Pool` or, for one row, a list, so that CatBoost answers as it does for one."""
        rows, is_one_row = as_table(rows)
        if is_one_row:
            return native_input(fitted_model(self).read(rows)[0]).iloc[0].tolist()
        return self._pool(rows)

    def _pool(self, rows: Any) -> Pool | None:
        """Return the rows as the export needs them, read as `predict` reads them."""
        if rows is None or self._export_reads(rows):
            return rows
        table, baseline = fitted_model(self).read(rows)
        if not (isinstance(rows, Pool) and rows.has_label()):
            return table_pool(table, baseline=baseline)
        if rows.num_pairs() or has_subgroups(rows):
            raise UnsupportedConfigError(
                "this Pool must be read anew, and CatBoost does not hand out its pairs and "
                "subgroups; call the method on to_host(), with the columns in their training order"
            )
        queries = rows.get_group_id_hash()
        pool = table_pool(table, baseline=baseline, label=rows.get_label(), group_id=queries)
        pool.set_weight(np.array(rows.get_weight()))
        return pool if queries is None else pool.set_group_weight(group_weights(rows))
