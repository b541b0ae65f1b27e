"""Our conditions as the features, borders and statistics tables of CatBoost's JSON model."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ternplug.data.schema import Schema
from ternplug.model.conditions import Condition, Exceeds, IsIn, Lookup, LookupExceeds, Projection
from ternplug.model.key_sets import union
from ternplug_catboost.exchange.saving import BEYOND_FLOAT32

_Json = dict[str, Any]

_TINY = 2.0**-32  # It scales the priors, so that they matter only where all counts are 0.


class ExportedFeatures:
    """The `info` and `tables` of the JSON model, and the `split_index` of each condition.

    CatBoost numbers all float borders, then all one-hot values, then all borders of statistics.
    """

    def __init__(self, schema: Schema, conditions: Iterable[Condition]) -> None:
        self._schema = schema
        self._on_column: dict[int, list[Any]] = defaultdict(list)
        on_lookup: dict[Lookup, list[LookupExceeds]] = defaultdict(list)
        for condition in dict.fromkeys(conditions):
            if isinstance(condition, LookupExceeds):
                on_lookup[condition.lookup].append(condition)
            else:
                self._on_column[condition.column].append(condition)
        lookups_of: dict[Projection, list[Lookup]] = defaultdict(list)
        for lookup in on_lookup:
            lookups_of[lookup.projection].append(lookup)
        for projection in lookups_of:
            for part in projection.conditions:
                self._on_column[part.column].append(part)

        numeric, categorical = (
            [index for index, column in enumerate(schema.columns) if column.is_categorical == kind]
            for kind in (False, True)
        )
        self._index_in_kind = {c: i for kind in (numeric, categorical) for i, c in enumerate(kind)}
        self._n_splits = 0
        self.split_index: dict[Condition, int] = {}
        self.tables: _Json = {}
        self.info = {
            "float_features": [self._float_feature(column) for column in numeric],
            "categorical_features": [self._categorical_feature(column) for column in categorical],
            "ctrs": [
                statistic
                for projection in sorted(lookups_of, key=_catboost_order)
                for statistic in self._statistics([on_lookup[x] for x in lookups_of[projection]])
            ],
        }

    def _number(self, conditions: list[Any], values: list[Any]) -> list[Any]:
        """Give each condition the split index of its value, and return the distinct values.

        `values` has one for each condition. The distinct values take the next indices, in ascending
        order.
        """
        distinct = sorted(set(values))
        index_of = {value: index for index, value in enumerate(distinct, self._n_splits)}
        self.split_index |= {c: index_of[v] for c, v in zip(conditions, values, strict=True)}
        self._n_splits += len(distinct)
        return distinct

    def _feature(self, column: int) -> _Json:
        return {
            "feature_index": self._index_in_kind[column],
            "flat_feature_index": column,
            # Without names, CatBoost matches the columns of a data frame by position.
            "feature_id": self._schema.columns[column].name if self._schema.is_named else "",
        }

    def _float_feature(self, column: int) -> _Json:
        conditions, about = self._on_column[column], self._schema.columns[column]
        # CatBoost reads NaN as one of the infinities, the same one throughout a column.
        is_high = any(c.if_missing for c in conditions)
        if is_high and any(c.if_missing != (c.threshold < np.inf) for c in conditions):
            raise ValueError(
                f"CatBoost cannot hold this model: in column {about.name!r} missing values are "
                "neither always below nor always above the numbers. A model that is continued "
                "must keep its nan_mode"
            )
        treatment = "AsTrue" if is_high else "AsFalse" if about.had_missing else "AsIs"
        return self._feature(column) | {
            "borders": self._number(conditions, [_border(c) for c in conditions]),
            "has_nans": treatment != "AsIs",
            "nan_value_treatment": treatment,
        }

    def _categorical_feature(self, column: int) -> _Json:
        conditions = self._on_column[column]
        values = self._number(conditions, [c.keys[0] for c in conditions])
        return self._feature(column) | ({"values": values} if values else {})

    def _statistics(self, conditions_by_lookup: list[list[LookupExceeds]]) -> list[_Json]:
        """Add one projection's table, and describe a statistic for each of its lookups.

        A `Buckets` statistic is `scale * (count + prior) / (row's total + prior's denominator)`.
        Each lookup has a column of counts, and a last column brings every row to one total, which
        `scale` cancels. The prior is tiny: it decides only an unseen key, whose counts are 0.
        """
        lookups = [conditions[0].lookup for conditions in conditions_by_lookup]
        thresholds = [self._number(cs, [c.threshold for c in cs]) for cs in conditions_by_lookup]
        keys = union(lookup.keys for lookup in lookups)
        # Bins that no threshold tells apart are merged, which lets more keys go as unseen ones do.
        pairs = list(zip(lookups, thresholds, strict=True))
        ranks = np.column_stack([np.searchsorted(cuts, x.bins_of(keys)) for x, cuts in pairs])
        unseen = [int(np.searchsorted(cuts, x.unseen_bin)) for x, cuts in pairs]
        differs = (ranks != unseen).any(axis=1)
        keys, ranks = keys[differs], ranks[differs]
        # CatBoost divides by the number of keys when it writes JSON, so a table needs one.
        if not len(keys):
            keys, ranks = np.zeros(1, np.int64), np.array([unseen])

        total = 1 << sum(map(len, thresholds)).bit_length()
        rows = np.empty((len(keys), len(lookups) + 2), object)
        rows[:, 0] = list(map(str, keys.view(np.uint64).tolist()))
        rows[:, 1:-1], rows[:, -1] = ranks, total - ranks.sum(axis=1)
        elements = self._elements(lookups[0].projection)
        self.tables[json.dumps({"identifier": elements, "type": "Buckets"})] = {
            "hash_stride": rows.shape[1],
            "counter_denominator": 0,
            "hash_map": rows.ravel().tolist(),
        }
        return [
            {
                "elements": elements,
                "ctr_type": "Buckets",
                "target_border_idx": index,
                "prior_numerator": unseen[index] * _TINY,
                "prior_denomerator": total * _TINY,  # CatBoost spells the key so.
                "shift": 0,
                "scale": total,
                "borders": [rank + 0.5 for rank in range(len(cuts))],
            }
            for index, cuts in enumerate(thresholds)
        ]

    def _elements(self, projection: Projection) -> list[_Json]:
        """Return the parts of a projection as CatBoost's JSON lists them."""
        index = self._index_in_kind
        _, borders, values = _catboost_order(projection)
        return [
            *(
                {"combination_element": "cat_feature_value", "cat_feature_index": index[column]}
                for column in projection.categorical
            ),
            *(
                {"combination_element": "float_feature", "float_feature_index": index[column]}
                | {"border": border}
                for column, border in borders
            ),
            *(
                {"combination_element": "cat_feature_exact_value"}
                | {"cat_feature_index": index[column], "value": key}
                for column, key in values
            ),
        ]


def _border(condition: Exceeds) -> float:
    """Return the condition's threshold in float32, with a finite number for an infinite one."""
    border = float(np.float32(condition.threshold))
    return min(max(border, -BEYOND_FLOAT32), BEYOND_FLOAT32)


def _catboost_order(
    projection: Projection,
) -> tuple[tuple[int, ...], list[tuple[int, float]], list[tuple[int, int]]]:
    """Return a projection's columns, borders and one-hot values.

    CatBoost mixes the parts of a key in that order, and sorts projections by it.
    """
    borders = [c for c in projection.conditions if isinstance(c, Exceeds)]
    values = [c for c in projection.conditions if isinstance(c, IsIn) and len(c.keys) == 1]
    if (*borders, *values) != projection.conditions:
        raise ValueError(
            "CatBoost cannot hold this model: a combination must end with its numeric conditions "
            "and then its single categories"
        )
    return (
        projection.categorical,
        [(c.column, _border(c)) for c in borders],
        [(c.column, c.keys[0]) for c in values],
    )
