"""CatBoost's methods that change a model. Each changes ternplug's model, and exports follow."""

from collections.abc import Iterator, MutableMapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from catboost import CatBoost

from ternplug.adapter_kit import (
    FittedModel,
    TernaryEstimator,
    estimator_task,
    fitted_model,
    set_fitted_model,
)
from ternplug.arrays import Floats
from ternplug.data.names import refuse_repeats
from ternplug.host import host_of
from ternplug.model.ensemble import Link
from ternplug.model.trees import scaled_trees
from ternplug_catboost.config.estimators import new_estimator
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.estimator.predicting import Predicting
from ternplug_catboost.exchange.export_info import RESERVED_KEYS
from ternplug_catboost.exchange.exporting import export
from ternplug_catboost.exchange.importing import import_model


class Editing(Predicting):
    """The methods that load, copy and change a fitted model."""

    def copy(self) -> Self:
        """Return an independent estimator with the same config and model."""
        return deepcopy(self)

    def load_model(
        self, fname: Any = None, format: str = "cbm", stream: Any = None, blob: Any = None
    ) -> Self:
        """Replace the model and the config by those of a CatBoost file."""
        with host_refusals():
            native = CatBoost().load_model(fname, format, stream, blob)
        ensemble, task = import_model(native), estimator_task(self)
        # A regressor and a ranker can load each other's model, if it predicts the margin itself.
        is_other_task = {ensemble.task, task} == {"regression", "ranking"}
        if is_other_task and ensemble.link in ("identity", "ranking"):
            link: Link = "ranking" if task == "ranking" else "identity"
            ensemble = replace(ensemble, link=link)
        if ensemble.task != task:
            raise ValueError(f"the model is not for {task}; use ternplug.rewrite to load it")
        self.host = new_estimator(task, host_of(native).parameters_of(native))
        set_fitted_model(
            self, FittedModel(ensemble, native.get_best_iteration(), native.get_evals_result())
        )
        return self

    def shrink(self, ntree_end: int, ntree_start: int = 0) -> None:
        """Keep only the trees from `ntree_start` up to `ntree_end`."""
        if not ntree_start < ntree_end:
            raise ValueError(f"ntree_start={ntree_start} must be less than ntree_end={ntree_end}")
        part = self._part(ntree_start, ntree_end) or self.ensemble_
        _change_model(self, trees=part.trees, bias=part.bias)

    def drop_unused_features(self) -> None:
        """Ignore the columns that no split reads, so that a named table need not have them."""
        schema = self.ensemble_.schema
        used = {column for split in self.ensemble_.splits() for column in split.columns}
        columns = (
            column
            if position in used
            else replace(column, is_ignored=True, had_missing=True, unseen_share=None)
            for position, column in enumerate(schema.columns)
        )
        _change_model(self, schema=replace(schema, columns=tuple(columns)))

    def set_feature_names(self, feature_names: Sequence[str]) -> None:
        """Rename the columns."""
        schema, names = self.ensemble_.schema, list(map(str, feature_names))
        if len(names) != len(schema.inputs):
            raise ValueError(f"{len(names)} feature_names for {len(schema.inputs)} columns")
        # A part of a date keeps what follows its column's name.
        names = [
            names[number] + column.name.removeprefix(schema.inputs[number].name)
            for number, column in zip(schema.input_numbers, schema.columns, strict=True)
        ]
        refuse_repeats(names, names)
        columns = (replace(c, name=name) for c, name in zip(schema.columns, names, strict=True))
        _change_model(self, schema=replace(schema, columns=tuple(columns), is_named=True))

    def get_scale_and_bias(self) -> tuple[float, Any]:
        """Return `scale` and `bias`. A margin is `scale` times the leaves' sum, plus `bias`."""
        bias = self.ensemble_.bias.tolist()
        return self._scale, bias if len(bias) > 1 else bias[0]

    def set_scale_and_bias(self, scale: float, bias: Any) -> None:
        """Set what `get_scale_and_bias` returns."""
        ensemble, biases = self.ensemble_, np.array(bias, np.float64, ndmin=1)
        if biases.shape != ensemble.bias.shape or not np.isfinite([scale, *biases]).all():
            raise ValueError(f"scale must be a number, and bias {ensemble.n_outputs} number(s)")
        if scale == 0:
            raise ValueError("scale=0 would erase the trees; use a constant instead of the model")
        _change_model(
            self,
            trees=scaled_trees(ensemble.trees, scale / self._scale),
            bias=biases,
            host_settings={**ensemble.host_settings, "scale": float(scale)},
        )

    def get_leaf_values(self) -> Floats:
        """Return the export's leaves, tree after tree, before the scale and the bias."""
        return self._plain_export().get_leaf_values()

    def set_leaf_values(self, new_leaf_values: Any) -> None:
        """Set what `get_leaf_values` returns. Each ternary split becomes two binary ones."""
        native = self._plain_export()
        with host_refusals():
            native.set_leaf_values(np.array(new_leaf_values, np.float64))
        _change_model(self, trees=scaled_trees(import_model(native).trees, self._scale))

    def get_metadata(self) -> MutableMapping[str, str]:
        """Return the text that is saved in the model. Your own entries may be set and deleted."""
        return _Metadata(self)

    @property
    def _scale(self) -> float:
        """The scale that the user set. The values of our leaves include it already."""
        return self.ensemble_.host_settings.get("scale", 1.0)

    def _plain_export(self) -> CatBoost:
        """Return an export whose leaves include neither the scale nor the bias."""
        ensemble = self.ensemble_
        trees = scaled_trees(ensemble.trees, 1 / self._scale)
        return export(replace(ensemble, trees=trees, bias=np.zeros_like(ensemble.bias)))


class EditingThreshold(Editing):
    """The methods of `Editing`, and those for a classifier's threshold."""

    def get_probability_threshold(self) -> float:
        """Return the probability above which `predict` gives the second of two classes."""
        return self.ensemble_.class_threshold

    def set_probability_threshold(
        self, binclass_probability_threshold: float | None = None
    ) -> None:
        """Set what `get_probability_threshold` returns. None stands for 0.5."""
        threshold = binclass_probability_threshold
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"binclass_probability_threshold must be 0 to 1, not {threshold!r}")
        _change_model(self, class_threshold=0.5 if threshold is None else float(threshold))


def _change_model(estimator: TernaryEstimator, **fields: Any) -> None:
    set_fitted_model(estimator, fitted_model(estimator).changed(**fields))


class _Metadata(MutableMapping[str, str]):
    """A mapping that reads the export's entries, and writes to the model behind the export."""

    def __init__(self, estimator: TernaryEstimator) -> None:
        self._estimator = estimator

    def __getitem__(self, key: str) -> str:
        return self._entries()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def __setitem__(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"metadata holds text, not {key!r}: {value!r}")
        self._store(self._user_entries(key) | {key: value})

    def __delitem__(self, key: str) -> None:
        own = self._user_entries(key)
        del own[key]
        self._store(own)

    def _entries(self) -> dict[str, str]:
        return dict(fitted_model(self._estimator).export.get_metadata())

    def _user_entries(self, key: str) -> dict[str, str]:
        """Return a copy of the user's own entries, or raise if `key` cannot be one of them."""
        if key in RESERVED_KEYS:
            raise ValueError(f"the metadata {key!r} describes the model; change it on to_host()")
        return dict(self._estimator.ensemble_.host_settings.get("metadata", {}))

    def _store(self, own: dict[str, str]) -> None:
        settings = self._estimator.ensemble_.host_settings
        _change_model(self._estimator, host_settings={**settings, "metadata": own})
