"""The columns and binary features of a CatBoost model's JSON, as a schema and conditions.

CatBoost calls a statistic of categories a ctr.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ternplug.arrays import Keys, Numbers
from ternplug.data.schema import Column, Schema
from ternplug.model.conditions import Condition, Exceeds, IsIn, Lookup, LookupExceeds, Projection
from ternplug_catboost.config.estimators import KEY_FUNCTION
from ternplug_catboost.exchange.signatures import unsigned

Json = Mapping[str, Any]

# Each type of ctr is named for what it measures.
_STATISTIC_NAMES = {
    "Borders": "target rate",
    "Buckets": "class share",
    "BinarizedTargetMeanValue": "mean target class",
    "FloatTargetMeanValue": "mean target",
    "Counter": "relative count",
    "FeatureFreq": "frequency",
}
# The tables of these types hold a sum and a count for each key.
MEAN_TYPES = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")

# An empty slot of a hash table has every bit set, and is written out with another key's counts.
_EMPTY_SLOT = -1
# In training a ctr is cut just below each whole number up to its scale.
_GRID_OFFSET = np.float32(0.999999)
_MAX_GRID = 255  # CatBoost keeps a ctr's bin in one byte.


def read_schema(features: Json) -> Schema:
    """Return the columns that a model's `features_info` describes."""
    listed = [(feature, False) for feature in features.get("float_features", ())]
    listed += [(feature, True) for feature in features.get("categorical_features", ())]
    by_position = {feature["flat_feature_index"]: (feature, kind) for feature, kind in listed}
    columns = []
    for position in range(max(by_position, default=-1) + 1):
        # `drop_unused_features` leaves gaps.
        feature, is_categorical = by_position.get(position, ({}, False))
        name = feature.get("feature_id") or str(position)
        # Only of a numeric column does CatBoost record whether it had missing values.
        columns.append(Column(name, is_categorical, had_missing=feature.get("has_nans", True)))
    is_named = any(column.name != str(position) for position, column in enumerate(columns))
    return Schema(tuple(columns), KEY_FUNCTION, is_named)


def read_conditions(document: Json) -> list[Condition]:
    """Return every condition, in the order in which a tree's `split_index` counts them."""
    return list(_ImportedFeatures(document).conditions())


class _ImportedFeatures:
    def __init__(self, document: Json) -> None:
        features = document["features_info"]
        self._numeric = {f["feature_index"]: f for f in features.get("float_features", ())}
        self._categorical = {
            f["feature_index"]: f for f in features.get("categorical_features", ())
        }
        self._ctrs = features.get("ctrs", ())
        self._tables = {
            identifier: _CtrTable(table)
            for identifier, table in (document.get("ctr_data") or {}).items()
        }

    def conditions(self) -> Iterator[Condition]:
        for index, feature in self._numeric.items():
            yield from (self._exceeds(index, border) for border in feature.get("borders") or ())
        for index, feature in self._categorical.items():
            yield from (self._equals(index, key) for key in feature.get("values") or ())
        for ctr in self._ctrs:
            borders = _borders(ctr)
            lookup = self._lookup(ctr, borders)
            for threshold in borders.searchsorted(np.array(ctr["borders"], np.float32)).tolist():
                yield LookupExceeds(lookup, threshold)

    def _exceeds(self, index: int, border: float) -> Exceeds:
        feature = self._numeric[index]
        # JSON holds an infinite border as a huge one.
        with np.errstate(over="ignore"):
            threshold = float(np.float32(border))
        # CatBoost reads a high NaN as infinity, which does not exceed itself.
        is_high = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
        if_missing = is_high and threshold < np.inf
        return Exceeds(feature["flat_feature_index"], threshold, if_missing)

    def _equals(self, index: int, key: int) -> IsIn:
        return IsIn(self._categorical[index]["flat_feature_index"], (key,))

    def _projection(self, elements: list[Json]) -> Projection:
        columns: list[int] = []
        conditions: list[Exceeds | IsIn] = []
        for element in elements:
            match element["combination_element"]:
                case "cat_feature_value":
                    feature = self._categorical[element["cat_feature_index"]]
                    columns.append(feature["flat_feature_index"])
                case "float_feature":
                    index = element["float_feature_index"]
                    conditions.append(self._exceeds(index, element["border"]))
                case _:
                    conditions.append(self._equals(element["cat_feature_index"], element["value"]))
        return Projection(tuple(columns), tuple(conditions))

    def _lookup(self, ctr: Json, borders: Numbers) -> Lookup:
        if ctr["identifier"] not in self._tables:
            raise ValueError(
                "the model has no statistics tables, so CatBoost cannot score it either; "
                "train it without final_ctr_computation_mode='Skip'"
            )
        table = self._tables[ctr["identifier"]]
        bins = borders.searchsorted(table.values(ctr)).astype(np.uint16)
        name, edges = _STATISTIC_NAMES[ctr["ctr_type"]], borders.astype(np.float64)
        if (borders % 1 == 0.5).all():  # The model is one of our exports, whose tables hold bins.
            name = "bin of a statistic"
        else:
            edges = edges / ctr["scale"] - ctr["shift"]
        projection = self._projection(ctr["elements"])
        lookup = Lookup(
            projection, table.keys, bins=bins[:-1], unseen_bin=int(bins[-1]), name=name, edges=edges
        )
        return unsigned(lookup)


def _borders(ctr: Json) -> Numbers:
    """Return the borders that the trees use and, for refining to choose from, those they could."""
    used = np.array(ctr["borders"], np.float32)
    grid = np.arange(min(int(ctr["scale"]), _MAX_GRID), dtype=np.float32) + _GRID_OFFSET
    return grid if np.isin(used, grid).all() else used


class _CtrTable:
    """The counts behind all ctrs of one type on one projection."""

    def __init__(self, table: Json) -> None:
        cells = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
        keys = cells[:, 0].astype(np.uint64).view(np.int64)
        order = np.argsort(keys)
        order = order[keys[order] != _EMPTY_SLOT]
        self.keys: Keys = keys[order]
        # A last row of zeros stands for unseen keys.
        self._counts = np.pad(cells[order, 1:].astype(np.float64), ((0, 1), (0, 0)))
        self._denominator = table["counter_denominator"]

    def values(self, ctr: Json) -> Numbers:
        """Return the ctr of each key and then of an unseen one, with CatBoost's roundings."""
        part, whole = (np.asarray(side, np.float32) for side in self._ratio(ctr))
        part = part + np.float32(ctr["prior_numerator"])
        whole = whole + np.float32(ctr["prior_denomerator"])
        return (part / whole + np.float32(ctr["shift"])) * np.float32(ctr["scale"])

    def _ratio(self, ctr: Json) -> tuple[Any, Any]:
        """Return the ctr's numerators and denominators, before its prior is added."""
        counts, target_class = self._counts, ctr["target_border_idx"]
        if ctr["ctr_type"] in MEAN_TYPES:
            return counts[:, 0], counts[:, 1]
        if ctr["ctr_type"] == "Buckets":
            return counts[:, target_class], counts.sum(axis=1)
        if ctr["ctr_type"] == "Borders":
            return counts[:, target_class + 1 :].sum(axis=1), counts.sum(axis=1)
        return counts[:, 0], self._denominator
