"""The methods that predict, with CatBoost's arguments."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostError, Pool
from numpy.typing import NDArray

from ternplug.adapter_kit import (
    TernaryEstimator,
    by_partition,
    fitted_model,
    squeezed,
    warn_of_lacking_offset,
)
from ternplug.arrays import Floats
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import apply_link, class_probabilities, likeliest_classes
from ternplug_catboost.exchange.pool_screening import screen_of

_PREDICTION_TYPES = (
    "Class",
    "RawFormulaVal",
    "Probability",
    "LogProbability",
    "Exponent",
    "RMSEWithUncertainty",
)


class Predicting(TernaryEstimator):
    """The methods that predict for every task. Most of the other mixins build on this one."""

    @by_partition
    def predict(
        self,
        X: Any = None,
        prediction_type: str | None = None,
        ntree_start: int = 0,
        ntree_end: int = 0,
        thread_count: int = -1,
        verbose: Any = None,
        task_type: str = "CPU",
        *,
        data: Any = None,
        offset: Any = None,
        lazy: bool = False,
    ) -> Any:
        """Return each row's class or value, or the `prediction_type` given, as in CatBoost.

        `X`, or `data`, is a table, a `Pool`, or one row as a list. The trees are those from
        `ntree_start` up to `ntree_end`, where 0 is the end. `offset` is added to the margin.
        `verbose` and `task_type` change nothing. For a Dask table, `lazy` gives a Dask collection.
        """
        rows, is_one_row = as_table(X if data is None else data)
        margins = self._margins_of(rows, ntree_start, ntree_end, thread_count, offset)
        predictions = self._of_type(prediction_type, margins)
        return predictions[0] if is_one_row else predictions

    def staged_predict(
        self,
        X: Any = None,
        prediction_type: str | None = None,
        ntree_start: int = 0,
        ntree_end: int = 0,
        eval_period: int = 1,
        thread_count: int = -1,
        verbose: Any = None,
        *,
        data: Any = None,
        offset: Any = None,
    ) -> Iterator[Any]:
        """Yield the result of `predict` after every `eval_period` trees, and after the last."""
        if eval_period < 1:
            raise ValueError(f"eval_period must be 1 or more, not {eval_period!r}")
        rows, is_one_row = as_table(X if data is None else data)
        part = self._part(ntree_start, ntree_end)
        last = (part or self.ensemble_).n_stages
        return (
            self._of_type(prediction_type, margins)[0 if is_one_row else slice(None)]
            for stage, margins in enumerate(
                fitted_model(self).staged_margins(rows, offset=offset, part=part), start=1
            )
            if stage % eval_period == 0 or stage == last
        )

    @by_partition
    def predict_margin(self, X: Any, *, offset: Any = None, lazy: bool = False) -> Floats:
        """Return the raw scores: `(rows,)`, or `(rows, outputs)` if there are several outputs."""
        return Predicting.predict(self, X, "RawFormulaVal", offset=offset)

    def _margins_of(
        self, rows: Any, start: int, end: int, thread_count: int, offset: Any
    ) -> Floats:
        """Return the margins `(rows, outputs)` of the trees from `start` up to `end`."""
        part, model = self._part(start, end), fitted_model(self)
        threads = model.n_threads if thread_count == -1 else thread_count
        if offset is None and self._export_reads(rows) and model.ensemble.trees:
            # A Pool hides its values from us. If it does not suit the export, our reader says why.
            with suppress(CatBoostError):
                end = end or model.ensemble.n_stages
                if rows.is_quantized():
                    margins = CatBoost.predict(
                        model.export,
                        rows,
                        "RawFormulaVal",
                        ntree_start=start,
                        ntree_end=end,
                        thread_count=threads,
                    )
                else:
                    margins = screen_of(model.ensemble).margins(rows, start, end, threads)
                if margins is not None:
                    if not rows.get_baseline().size:
                        warn_of_lacking_offset(model.ensemble)
                    return margins.reshape(rows.num_row(), model.ensemble.n_outputs)
        return model.margins(rows, offset=offset, part=part, n_threads=threads)

    def _export_reads(self, rows: Any) -> bool:
        """Return whether `rows` is a Pool that the export can read as it is.

        The export must find its columns, and there must be no markers of missing values to look
        for.
        """
        if not isinstance(rows, Pool):
            return False
        schema = self.ensemble_.schema
        is_matched = schema.is_named and all(rows.get_feature_names())
        return not schema.missing_values and (is_matched or rows.num_col() == len(schema.columns))

    def _part(self, start: int, end: int) -> Ensemble | None:
        """Return the model of a range of trees, or None for the whole model.

        As in CatBoost, the bias belongs to the first tree.
        """
        ensemble = self.ensemble_
        if start == end == 0:
            return None
        if not 0 <= start <= (end or ensemble.n_stages) <= ensemble.n_stages:
            raise ValueError(
                f"ntree_start={start} and ntree_end={end} are no range of {ensemble.n_stages} trees"
            )
        part = ensemble.truncated(end or ensemble.n_stages, start)
        return replace(part, bias=np.zeros_like(part.bias)) if start else part

    def _of_type(self, prediction_type: str | None, margins: Floats) -> NDArray[Any]:
        """Return the margins `(rows, outputs)` as predictions of one of CatBoost's types."""
        match prediction_type:
            case None:
                return fitted_model(self).predictions(margins)
            case "RawFormulaVal":
                return squeezed(margins)
            case "Exponent":
                return squeezed(np.exp(margins))
            case "RMSEWithUncertainty" if margins.shape[1] != 2:
                raise ValueError(
                    "prediction_type='RMSEWithUncertainty' is for the two outputs of the loss of "
                    f"that name, but this model has {margins.shape[1]}"
                )
            case "RMSEWithUncertainty":
                return apply_link("normal", margins)
            case "Probability":
                return class_probabilities(self.ensemble_.link, margins)
            case "LogProbability":
                return np.log(class_probabilities(self.ensemble_.link, margins))
            case "Class" if self.ensemble_.link == "multilabel":
                return fitted_model(self).predictions(margins)
            case "Class" if self.ensemble_.classes is None:
                return likeliest_classes(margins)
            case "Class":  # CatBoost gives a column if there are several outputs.
                classes = fitted_model(self).predictions(margins)
                return classes.reshape((-1, 1) if margins.shape[1] > 1 else -1)
        raise ValueError(
            f"prediction_type must be one of {', '.join(_PREDICTION_TYPES)}, "
            f"not {prediction_type!r}"
        )


class PredictingProbabilities(Predicting):
    """The methods of `Predicting`, and a classifier's methods for probabilities."""

    @by_partition
    def predict_proba(
        self,
        X: Any,
        ntree_start: int = 0,
        ntree_end: int = 0,
        thread_count: int = -1,
        verbose: Any = None,
        task_type: str = "CPU",
        *,
        offset: Any = None,
        lazy: bool = False,
    ) -> Floats:
        """Return the probabilities `(rows, classes)`, in the order of `classes_`.

        The arguments are those of `predict`.
        """
        return self.predict(X, "Probability", ntree_start, ntree_end, thread_count, offset=offset)

    def predict_log_proba(self, data: Any, *trees: Any, **named: Any) -> Floats:
        """Return the logarithm of `predict_proba`, with the same arguments."""
        return self.predict(data, "LogProbability", *trees, **named)

    def staged_predict_proba(self, X: Any = None, *trees: Any, **named: Any) -> Iterator[Floats]:
        """Yield the result of `predict_proba` stage by stage.

        The arguments are those of `staged_predict`, without `prediction_type`.
        """
        return self.staged_predict(X, "Probability", *trees, **named)

    def staged_predict_log_proba(self, data: Any, *trees: Any, **named: Any) -> Iterator[Floats]:
        """Yield the logarithm of `staged_predict_proba`, with the same arguments."""
        return self.staged_predict(data, "LogProbability", *trees, **named)


def as_table(rows: Any) -> tuple[Any, bool]:
    """Return the rows as a table, and whether they were given as a single row.

    A flat array of numbers is not taken for a row, since scikit-learn demands that it be refused.
    """
    if isinstance(rows, pd.Series):
        return pd.DataFrame([rows.to_numpy(object)], columns=rows.index, dtype=object), True
    is_list = isinstance(rows, list | tuple) or (
        isinstance(rows, np.ndarray) and rows.dtype == object
    )
    if is_list and len(rows) and np.ndim(rows[0]) == 0:
        return [list(rows)], True
    return rows, False
