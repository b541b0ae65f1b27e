"""Numeric columns, cut at CatBoost's own borders."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from catboost import Pool
from scipy import sparse

from ternplug.adapter_kit import atomic_write
from ternplug.arrays import Numbers
from ternplug.data.columns import some_of
from ternplug.data.sparse import SparseNumbers, stacked
from ternplug.data.table import Categories, Table
from ternplug.encoding.features import NumericFeature
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.model.conditions import Exceeds
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import numbers_among
from ternplug_catboost.config.resolving import ResolvedOptions
from ternplug_catboost.internals import calculate_quantization_grid

MAX_ROWS = 200_000  # beyond these CatBoost too takes its borders from a sample
_QUANTILES_PER_BORDER = 64
_CELLS_PER_POOL = 1 << 25
LARGEST = np.finfo(np.float32).max  # as a border, it parts missing values from numbers


class _Quantization(NamedTuple):
    border_count: int
    border_type: str
    nan_mode: str


def numeric_features(
    table: Table, n_rows: int, resolved: ResolvedOptions, input_borders: str | Path | None
) -> dict[int, NumericFeature]:
    """By column. NaN takes up one of the borders, and is low in a column that has none.

    The table may be a sample of `n_rows`.
    """
    numeric = [p for p, column in enumerate(table.schema.columns) if not column.is_categorical]
    given = {} if input_borders is None else read_borders(input_borders)
    if strays := given.keys() - numeric:
        raise UnsupportedConfigError(f"input_borders: column {min(strays)} is not a numeric column")
    rows = sample_rows(table.n_rows, resolved["random_seed"])
    default = {
        "border_count": resolved["border_count"],
        "border_type": resolved["feature_border_type"],
        "nan_mode": resolved["nan_mode"],
    }
    cut_alike = defaultdict(list)
    for position in numeric:
        if position not in given and not table.schema.columns[position].is_ignored:
            options = resolved.quantization.get(position, default)
            cut_alike[
                _Quantization(**{name: options[name] for name in _Quantization._fields})
            ].append(position)
    features = (
        feature
        for recipe, positions in cut_alike.items()
        for feature in _features(table, positions, rows, n_rows > MAX_ROWS, recipe)
    )
    own = {feature.column: feature for feature in sorted(features, key=lambda f: f.column)}
    left_out = [table.schema.columns[p].name for p, feature in own.items() if len(feature.borders)]
    if input_borders is not None and left_out:
        warn(
            f"input_borders leaves out {some_of(left_out)}. They are cut as the config says, where "
            "CatBoost would disregard the config and take 32 borders"
        )
    return given | own


def with_nan_beside_markers(
    features: Mapping[int, NumericFeature], table: Table, start: Ensemble | None
) -> dict[int, NumericFeature]:
    """Missing values go above the numbers where their markers are, so that the export stays small.

    In a column that a model to continue has cut, they stay on that model's side.
    """
    markers = numbers_among(table.schema.missing_values).values()
    if not markers and start is None:
        return dict(features)
    conditions = [c for split in (start.splits() if start else ()) for c in split.conditions]
    cuts = [c for c in conditions if isinstance(c, Exceeds)]
    settled = {cut.column: cut.if_missing for cut in cuts if cut.threshold < np.inf}

    def placed(column: int, feature: NumericFeature) -> NumericFeature:
        is_above = len(feature.borders) > 0 and min(markers, default=-np.inf) > feature.borders[-1]
        if not settled.get(column, is_above):
            return feature
        borders = feature.borders[feature.borders != -LARGEST]
        if len(borders) == len(feature.borders):  # it has no missing values
            return replace(feature, missing="high")
        return _with_nan_border(column, borders, "Max")

    return {column: placed(column, feature) for column, feature in features.items()}


def sample_rows(n_rows: int, seed: int) -> Any:
    """An index to the rows from which borders are taken."""
    if n_rows <= MAX_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, MAX_ROWS, replace=False))


def host_borders(values: Numbers, count: int, border_type: str) -> Numbers:
    """At most `count` ascending borders between those of `values` that are not NaN."""
    numbers = np.sort(values[~np.isnan(values)])  # CatBoost is several times faster on sorted input
    if count < 1 or len(numbers) == 0 or numbers[0] == numbers[-1]:
        return np.empty(0, np.float32)
    borders = np.array(calculate_quantization_grid(numbers, count, border_type), np.float32)
    return np.unique(borders[~np.isnan(borders)])  # even steps between infinities are NaN


def _thinned_borders(sample: Numbers, count: int, border_type: str) -> Numbers:
    """From evenly spaced quantiles of a sample, which is quicker, if they fill all the bins."""
    numbers = np.sort(sample[~np.isnan(sample)])
    step = max(len(numbers) // (_QUANTILES_PER_BORDER * max(count, 1)), 1)
    borders = host_borders(np.append(numbers[::step], numbers[-1:]), count, border_type)
    return borders if len(borders) == count else host_borders(numbers, count, border_type)


def _features(
    table: Table, positions: Sequence[int], rows: Any, is_large: bool, recipe: _Quantization
) -> Iterator[NumericFeature]:
    """Of columns that are cut alike. A sparse one costs by its filled cells."""
    choose, with_zeros = _thinned_borders if is_large else host_borders, {}
    for position in positions:
        stored = table.columns[position]
        assert not isinstance(stored, Categories)
        values = stored.values_then_absent() if isinstance(stored, SparseNumbers) else stored
        nan_mode = _nan_mode(values, recipe, table.schema.columns[position].name)
        if not isinstance(stored, SparseNumbers):
            values = values[rows]
        elif recipe.border_type == "GreedyLogSum" and len(np.unique(values)) <= recipe.border_count:
            values = np.unique(values)  # it parts them all, however often each occurs
        elif stored.absent == 0:
            with_zeros[position] = nan_mode
            continue
        elif not np.isnan(stored.absent):
            values = table.numbers(position)[rows]
        borders = choose(values, recipe.border_count - (nan_mode is not None), recipe.border_type)
        yield _with_nan_border(position, borders, nan_mode)
    found = _sparse_borders([table.columns[p] for p in with_zeros], table.n_rows, rows, recipe)
    yield from map(_with_nan_border, with_zeros, found, with_zeros.values())


def _nan_mode(values: Numbers, recipe: _Quantization, name: str) -> str | None:
    """None for a column without missing values."""
    if not np.isnan(values).any():
        return None
    if recipe.nan_mode == "Forbidden":
        raise UnsupportedConfigError(
            f"column {name!r} has missing values, and nan_mode is 'Forbidden'; "
            "choose 'Min' or 'Max'"
        )
    return recipe.nan_mode


def _sparse_borders(
    columns: Sequence[Any], n_rows: int, rows: Any, recipe: _Quantization
) -> Iterator[Numbers]:
    """CatBoost counts a sparse Pool's zeros without listing them, but may give each a byte."""
    step = _CELLS_PER_POOL // min(n_rows, MAX_ROWS)
    for start in range(0, len(columns), step):
        matrix = stacked(columns[start : start + step], n_rows)[rows]
        found = quantize(
            Pool(sparse.csc_matrix(matrix), thread_count=1),
            border_count=recipe.border_count,
            feature_border_type=recipe.border_type,
            nan_mode=recipe.nan_mode,
        )
        for column in range(matrix.shape[1]):
            borders = found[column].borders if column in found else np.empty(0, np.float32)
            yield borders[~np.isnan(borders)]


def quantize(pool: Pool, **options: Any) -> dict[int, NumericFeature]:
    """The borders that CatBoost chooses. The Pool loses its values."""
    with TemporaryDirectory() as folder:
        pool.quantize(**options)
        pool.save_quantization_borders(path := Path(folder, "borders.tsv"))
        return read_borders(path)


def _with_nan_border(position: int, borders: Numbers, nan_mode: str | None) -> NumericFeature:
    if nan_mode in ("Min", "Max"):
        borders = borders[borders < np.inf]  # in CatBoost's model not even NaN exceeds infinity
        borders = np.union1d(borders, [LARGEST if nan_mode == "Max" else -LARGEST])
    return NumericFeature(position, borders, "high" if nan_mode == "Max" else "low")


def read_borders(path: str | Path) -> dict[int, NumericFeature]:
    """CatBoost's file of borders. A line is a column's position, a border and any NaN mode."""
    types = {"column": int, "border": np.float32, "nan_mode": str}
    lines = pd.read_csv(path, sep="\t", names=list(types), dtype=types)
    return {
        position: _with_nan_border(position, np.unique(own["border"]), own["nan_mode"].iloc[0])
        for position, own in lines.groupby("column")
    }


def write_borders(features: Mapping[int, NumericFeature], path: str | Path) -> None:
    lines = []
    for position, feature in features.items():
        has_nan = np.isin(feature.borders, [-LARGEST, LARGEST]).any()
        nan_mode = "" if not has_nan else "\tMax" if feature.missing == "high" else "\tMin"
        lines += [f"{position}\t{border:.10g}{nan_mode}\n" for border in feature.borders]
    with atomic_write(Path(path)) as temporary:
        temporary.write_text("".join(lines))
