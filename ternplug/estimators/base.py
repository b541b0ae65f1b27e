"""What the classifier, the regressor and the ranker share."""

from collections.abc import Iterator
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ternplug.arrays import Floats
from ternplug.errors import warn
from ternplug.estimators.calibrating import calibrated
from ternplug.estimators.fitted import FittedModel, squeezed
from ternplug.estimators.parameters import adapter_or_none
from ternplug.estimators.partitioned import by_partition
from ternplug.estimators.portable import Portable
from ternplug.estimators.record import write_record
from ternplug.estimators.subclasses import class_for_host, declared_class, new_instance
from ternplug.export.caveats import warn_of_differences
from ternplug.fitting.api import fit
from ternplug.host import host_of
from ternplug.model.describe import splits_frame
from ternplug.model.ensemble import Ensemble, Task
from ternplug.model.file import save_model
from ternplug.model.importance import gain_shares
from ternplug.objectives.monitor import History
from ternplug.plan import Setting
from ternplug.reading.request import FitArguments, Request
from ternplug.reading.roles import Roles


class TernaryEstimator(Portable):
    """The base of ternplug's estimators, with the methods that every task has."""

    _fitted: FittedModel | None = None
    # A search that routes `groups` to its splitter then hands them on to `fit`, and does not raise.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __setattr__(self, name: str, value: Any) -> None:
        """Set the attribute, and take the class that has the host's methods, for `help` too."""
        super().__setattr__(name, value)
        if name in ("host", "_fitted"):
            adapter = self._fitted.adapter if self._fitted else adapter_or_none(self.host)
            if adapter is not None:
                self.__class__ = class_for_host(type(self), adapter.wrapper_class(self._task))

    def __reduce__(self) -> tuple[Any, ...]:
        return new_instance, (declared_class(type(self)),), self.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the state, and set the host again so that the estimator takes its class."""
        super().__setstate__(state)
        self.host = self.host

    def fit(
        self,
        X: Any,
        y: Any = None,
        *host_positional: Any,
        sample_weight: Any = None,
        cat_features: Any = None,
        eval_set: Any = None,
        time: Any = None,
        groups: Any = None,
        offset: Any = None,
        **host_arguments: Any,
    ) -> Self:
        """Train the model. This takes what the host's `fit` takes, its own containers included.

        `cat_features` lists categorical columns by name or position; text and category columns
        need no listing. `time` gives each row's time, so that any rows that are held out are the
        latest. `groups` gives each row's group, such as its customer, if the model is
        for new groups: a row's statistics then come from other groups only. `offset` is added to
        each row's margin, as the logarithm of an exposure is. Each of the three may name a column
        of X, which is then no feature, except that dates still give their parts.

        Dask frames and arrays are trained on where they are, on the current client's workers.
        """
        options, host = self._options(), host_config(self)
        adapter = host_of(host)
        if (task := adapter.task_of(host)) != self._task:
            raise TypeError(f"{type(self).__name__} cannot wrap a host for {task}; use wrap(host)")
        common = {
            "sample_weight": sample_weight,
            "cat_features": cat_features,
            "eval_set": eval_set,
        }
        given = {name: value for name, value in common.items() if value is not None}
        arguments = FitArguments.of(
            host,
            X,
            y,
            roles=Roles(time=time, groups=groups, offset=offset),
            positional=host_positional,
            named=given | host_arguments,
        )
        model = FittedModel.of(fit(Request(adapter, arguments, options)))
        self._fitted = model.changed(offset_column=offset if isinstance(offset, str) else None)
        return self

    @by_partition
    def predict(self, X: Any, *, offset: Any = None, lazy: bool = False) -> NDArray[Any]:
        """Return each row's class or value. For a Dask table, `lazy` gives a Dask collection.

        `offset` is added to the margin. It is an array, or the name of a column of X.
        """
        return self._model.predictions(self._model.margins(X, offset=offset))

    @by_partition
    def predict_margin(self, X: Any, *, offset: Any = None, lazy: bool = False) -> Floats:
        """Return the raw scores: `(rows,)`, or `(rows, outputs)` if there are several outputs."""
        return squeezed(self._model.margins(X, offset=offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[NDArray[Any]]:
        """Yield the result of `predict` after each stage."""
        return map(self._model.predictions, self._model.staged_margins(X, offset=offset))

    def staged_predict_margin(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """Yield the result of `predict_margin` after each stage."""
        return map(squeezed, self._model.staged_margins(X, offset=offset))

    def calibrate(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Return a new estimator whose intervals cover, or whose probabilities hold, on these rows.

        They must be rows that the fit did not see, such as the latest month. Quantiles are shifted,
        a variance is scaled, and the margins of classes are scaled and shifted. The change is in
        the leaves, so every export has it.
        """
        model = calibrated(self._model, X, y, sample_weight, offset)
        estimator = copy(self)
        estimator._fitted = model
        return estimator

    def shap_values(self, X: Any) -> Floats:
        """Return the host's SHAP values for the export. The last axis sums to the margin.

        The shape is `(rows, columns + 1)`, or `(rows, outputs, columns + 1)` if there are several
        outputs. After the columns comes the expected margin.
        """
        table, baseline = self._model.read(X)
        values = self._model.shap_values(table)
        if baseline is not None:
            # A host may explain only the first output.
            values[:, :, -1] += baseline[:, : values.shape[1]]
        return squeezed(values)

    def splits(self) -> pd.DataFrame:
        """Return all the splits of all the trees, in terms of the user's columns."""
        return splits_frame(self.ensemble_)

    def plot_tree(self, index: int, ax: Any = None) -> Any:
        """Draw one tree with matplotlib, and return the axes."""
        from ternplug.model.plot import plot_tree  # Importing matplotlib is slow.

        return plot_tree(self.ensemble_, index, ax)

    def to_host(self) -> Any:
        """Return the model as a native estimator of the host's, checked to predict the same."""
        deployment = self._model.deploy()
        warn_of_differences(deployment, self.ensemble_)
        return deployment.native

    def to_host_input(self, X: Any) -> Any:
        """Return a table in the form that the estimator from `to_host` needs."""
        table, baseline = self._model.read(X)
        if baseline is not None:
            warn("the result has no baseline (base_margin); give that to the host's predict too")
        return self._model.adapter.native_input(table)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file of plain data, for `ternplug.load`."""
        model, options = self._model, self.get_params(deep=False)
        host = options.pop("host")
        if (suffix := Path(path).suffix) in model.adapter.model_suffixes:
            warn(f"save writes ternplug's own file; for the host's {suffix} file use save_model")
        host_parameters = {} if host is None else host_of(host).parameters_of(host)
        save_model(model.ensemble, path, write_record(options, host_parameters, model))

    @property
    def ensemble_(self) -> Ensemble:
        """The trees as plain arrays. Their form is not part of the public interface."""
        return self._model.ensemble

    @property
    def n_trees_(self) -> int:
        """The number of trees that were kept."""
        return len(self.ensemble_.trees)

    @property
    def best_iteration_(self) -> int | None:
        """The stage that did best on the last eval set, from 0, or None without one."""
        return self._model.best_iteration

    @property
    def evals_result_(self) -> History:
        """The value of each metric at each stage, under the host's names for the sets of rows."""
        return self._model.history

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the gain of all splits. They sum to 1."""
        return self.ensemble_.schema.by_input(gain_shares(self.ensemble_))

    @property
    def ternary_share_(self) -> float:
        """The share of splits that are three-way."""
        return self.ensemble_.ternary_share

    @property
    def settings_(self) -> pd.DataFrame:
        """The parameters that the host was given, and then the values that ternplug chose.

        The columns are `name`, `value`, `treatment` and `note`.
        """
        return pd.DataFrame(list(self._model.settings), columns=Setting._fields, dtype=object)

    @property
    def members_(self) -> pd.DataFrame:
        """Each candidate's shape, out-of-fold loss, weight and time, after `mode="best"`."""
        if self._model.portfolio is None:
            raise AttributeError("members_ needs a fit with mode='best'")
        return pd.DataFrame(list(self._model.portfolio.members))

    @property
    def oof_predictions_(self) -> Floats:
        """The training rows' predictions from fits that never saw them, after `mode="best"`.

        They are shaped as those of `predict_proba` or, without that method, of `predict`. A row
        that no fold held out, such as the earliest under `time`, has NaN.
        """
        if (record := self._model.portfolio) is None or record.margins is None:
            raise AttributeError("oof_predictions_ needs a fit with mode='best', and is not saved")
        model, margins = self._model, record.margins.copy()
        has_classes = self._task == "classification"
        return model.probabilities(margins) if has_classes else model.predictions(margins)

    @property
    def rewrite_report_(self) -> object:
        """The report of what `ternplug.rewrite` did. It prints as a few lines."""
        if self._model.rewrite_report is None:
            raise AttributeError("only a model straight from ternplug.rewrite has a report")
        return self._model.rewrite_report

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return len(self.ensemble_.schema.inputs)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns in training, if they had any."""
        schema = self.ensemble_.schema
        if not schema.is_named:
            raise AttributeError("the model was trained on columns without names")
        return np.array([column.name for column in schema.inputs], object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @property
    def _model(self) -> FittedModel:
        if self._fitted is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fitted


# An adapter's wrappers reach an estimator's state only through the functions below, so that the
# estimator needs no public attribute for that state.


def fitted_model(estimator: TernaryEstimator) -> FittedModel:
    """Return the estimator's model, or raise `NotFittedError`."""
    return estimator._model


def set_fitted_model(estimator: TernaryEstimator, model: FittedModel) -> None:
    estimator._fitted = model


def host_config(estimator: TernaryEstimator) -> Any:
    """Return the estimator's `host` or, if that is None, its class's default."""
    return estimator._or_default(estimator.host)


def estimator_task(estimator: TernaryEstimator) -> Task:
    return estimator._task
