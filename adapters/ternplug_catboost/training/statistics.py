"""CatBoost's recipe for categorical columns: one-hot splits, or target statistics and counts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ternplug.adapter_kit import MAX_ROWS
from ternplug.arrays import Floats, Keys, Numbers
from ternplug.data.table import Categories, Table, Targets
from ternplug.encoding.features import CategoryFeature, NumericFeature
from ternplug.encoding.levels import level_features
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import RelativeCount, Statistic, TargetOf, TargetRate
from ternplug_catboost.config.borders import host_borders, sample_rows
from ternplug_catboost.config.resolving import ResolvedOptions

# As in CatBoost, three permutations take turns to choose splits, and the last gives the leaves.
_N_PERMUTATIONS = 4


class StatisticsRecipe:
    """The maker of our statistics from CatBoost's descriptions of its own, which it calls ctrs.

    CatBoost's statistics read a target as classes: its labels or, if `n_classes` is None, the bins
    of its values.
    """

    def __init__(self, targets: Targets, n_classes: int | None, seed: int) -> None:
        self._targets, self._n_classes, self._seed = targets, n_classes, seed
        self._rated: dict[tuple[Any, ...], list[tuple[Floats, str, TargetOf]]] = {}

    def statistics(self, descriptions: Sequence[Mapping[str, Any]]) -> tuple[Statistic, ...]:
        """Return a statistic for each description, each value it averages and each prior."""
        return tuple(statistic for each in descriptions for statistic in self._statistics(each))

    def _statistics(self, description: Mapping[str, Any]) -> Iterator[Statistic]:
        n_borders = description["ctr_binarization"]["border_count"]
        # A prior is a numerator and a weight, which is 1 if it is left out.
        priors = [(*prior, 1.0)[:2] for prior in description["priors"]]
        if description["ctr_type"] == "Counter":
            yield from (RelativeCount(prior, weight, n_borders) for prior, weight in priors)
            return
        binning = description["target_binarization"]
        kind = description["ctr_type"]
        count, border_type = binning["border_count"], binning["border_type"]
        key = kind, count, border_type
        if key not in self._rated:
            n_columns = self._targets.n_columns
            self._rated[key] = [
                (
                    target_of(self._targets),
                    f"{name} (target {number})" if n_columns > 1 else name,
                    target_of,
                )
                for number in range(n_columns)
                for target_of, name in self._rated_targets(number, kind, count, border_type)
            ]
        for target, name, target_of in self._rated[key]:
            for prior, weight in priors:
                yield TargetRate(prior, weight, n_borders, target, name, target_of)

    def _rated_targets(
        self, number: int, kind: str, count: int, border_type: str
    ) -> list[tuple[Callable[[Targets], Floats], str]]:
        """Return a function and a name for each value that a statistic of this kind averages.

        The function gives that value for every row. `number` picks one of several targets, and a
        numeric target is cut into classes at up to `count` borders.
        """
        if self._n_classes is None:
            target = np.atleast_2d(self._targets.values.T)[number]
            sample = target[sample_rows(len(target), self._seed)].astype(np.float32)
            borders = host_borders(sample, count, border_type)
            names = [f"rate of target > {border:g}" for border in borders]
        else:
            borders = np.arange(self._n_classes - 1, dtype=np.float32)
            names = [f"rate of class > {border:g}" for border in borders]
        classes = np.arange(len(borders) + 1)
        if kind == "BinarizedTargetMeanValue":
            rated = [(classes / max(len(borders), 1), "mean target class")]
        elif kind == "Buckets":
            rated = [(np.where(classes == k, 1.0, 0.0), f"rate of class {k}") for k in classes]
        else:
            names = ["target rate"] if self._n_classes == 2 else names
            rated = [(np.where(classes > k, 1.0, 0.0), name) for k, name in enumerate(names)]
        return [(partial(_by_class, number, borders, values), name) for values, name in rated]


def _by_class(number: int, borders: Numbers, value_of_class: Floats, targets: Targets) -> Floats:
    """Return the value of each row's class in the target `number`. A gap counts as class 0."""
    target = np.atleast_2d(targets.values.T)[number]
    return value_of_class[np.searchsorted(borders, target) * ~np.isnan(target)]


def encoding_settings(
    table: Table,
    numeric: Mapping[int, NumericFeature],
    recipe: StatisticsRecipe,
    resolved: ResolvedOptions,
) -> EncodingSettings:
    """Return the features and the statistics that CatBoost would make of the table's columns."""
    options, ignored = resolved.statistics, set(resolved.get("ignored_features", ()))
    numbers = [numeric[position] for position in sorted(numeric.keys() - ignored)]
    one_hot, statistic_columns = [], []
    for position, column in enumerate(table.columns):
        if isinstance(column, Categories) and position not in ignored:
            # Two categories may share a key, since hashes can collide.
            keys = pd.unique(column.keys[column.counts() > 0])
            if len(keys) > max(options["one_hot_max_size"], 1):
                statistic_columns.append(position)
            else:
                keys = _in_host_order(column, np.sort(keys))
                # A set would be exported as a table, which some of the host's formats lack.
                one_hot.append(CategoryFeature(position, keys, allows_sets=False))

    # CatBoost tries features with two values last, and the first of equal scores wins.
    features = (
        *(feature for feature in numbers if len(feature.borders) > 1),
        *(feature for feature in one_hot if len(feature.keys) > 2),
        *(feature for feature in numbers if len(feature.borders) == 1),
        *(feature for feature in one_hot if len(feature.keys) == 2),
    )
    if not statistic_columns:
        return EncodingSettings(
            features, levels=level_features(table), routes_missing_by_split=False
        )
    limit = options["ctr_leaf_count_limit"]
    return EncodingSettings(
        features,
        statistic_columns=tuple(statistic_columns),
        statistics=recipe.statistics(options["simple_ctrs"]),
        combination_statistics=recipe.statistics(options["combinations_ctrs"]),
        levels=level_features(table),
        routes_missing_by_split=False,
        max_combination_size=max(options["max_ctr_complexity"], 1),
        scheme="time" if resolved["has_time"] else "ordered",
        n_permutations=1 if resolved["has_time"] else _N_PERMUTATIONS,
        size_penalty=resolved["model_size_reg"],
        max_statistic_keys=limit if limit < MAX_ROWS else None,
    )


def _in_host_order(column: Categories, keys: Keys) -> Keys:
    """Return the sorted `keys` in the order in which CatBoost tries them.

    CatBoost numbers the keys as they appear, and swaps the most frequent with the first. Of two
    keys it tries only the second, which decides where an unseen category goes.
    """
    rank_of_row = np.searchsorted(keys, column.keys)[column.codes]
    first_row = np.full(len(keys), len(rank_of_row))
    np.minimum.at(first_row, rank_of_row, np.arange(len(rank_of_row)))
    order = first_row.argsort()
    most_frequent = int(np.bincount(rank_of_row, minlength=len(keys))[order].argmax())
    order[[0, most_frequent]] = order[[most_frequent, 0]]
    return keys[order[::-1] if len(keys) == 2 else order]
